"""Runs a catalog contract, which Glue evaluates on a table where it lies."""

from __future__ import annotations

import json
import uuid
from typing import TYPE_CHECKING, cast

from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.record import Command, CommandKind
from dqgate_runtime.runners.base import EVERYTHING, Narrowing, RunInfo, Runner, verb

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import (
        DataQualityResultFilterCriteriaTypeDef,
        DataSourceTypeDef,
        GetDataQualityRulesetEvaluationRunResponseTypeDef,
    )


class CatalogRunner(Runner):
    """Runs the hub's evaluator, a state machine that starts Glue's evaluation and polls it to its end."""

    def start(
        self, clients: Clients, command: Command | None = None, narrowing: Narrowing = EVERYTHING
    ) -> str:
        gate_id, predicate = self.registration.gate_id, narrowing.predicate
        return clients.stepfunctions.start_execution(
            stateMachineArn=str(self.registration.evaluator_arn),
            name=f"{gate_id}-{uuid.uuid4().hex[:12]}",
            input=json.dumps({"gate": gate_id, **({"predicate": predicate} if predicate else {})}),
        )["executionArn"]

    def require_narrowing(self, narrowing: Narrowing) -> None:
        if narrowing.backfill or not narrowing.predicate:
            raise InputError(
                f"{self.registration.contract} judges a table where it lies, and has no files to take. Use --predicate."
            )
        predicates.narrowed(None, narrowing.predicate)  # raises now for what the evaluator would refuse

    def describe(self, clients: Clients, run_id: str) -> RunInfo:
        # `start` returns the evaluator's execution, and the gate's record holds Glue's own run.
        if not run_id.startswith("arn:"):
            return evaluation_info(clients.glue.get_data_quality_ruleset_evaluation_run(RunId=run_id))
        execution = clients.stepfunctions.describe_execution(executionArn=run_id)
        return RunInfo(
            run_id,
            execution["status"],
            execution["startDate"],
            execution.get("stopDate"),
            execution.get("cause"),
        )

    def results_filter(self) -> DataQualityResultFilterCriteriaTypeDef:
        ((kind, table),) = self.registration.request["DataSource"].items()
        source = {kind: {key: table[key] for key in ("DatabaseName", "TableName")}}
        return {"DataSource": cast("DataSourceTypeDef", source)}

    def _instead_of(self, kind: CommandKind) -> str:
        return (
            f"{self.registration.contract} is a catalog contract: it judges a table where it lies, and has no "
            f"batch to {verb(kind)}. To open its gate: "
            f'dqgate override {self.registration.gate_id} --open --for 2h --reason "..."'
        )


def evaluation_info(run: GetDataQualityRulesetEvaluationRunResponseTypeDef) -> RunInfo:
    return RunInfo(
        run["RunId"], run["Status"], run["StartedOn"], run.get("CompletedOn"), run.get("ErrorString")
    )
