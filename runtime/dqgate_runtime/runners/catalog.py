"""Runs a catalog contract, which Glue evaluates on a table where it lies."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from dqgate_runtime import names
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.record import Command, CommandKind
from dqgate_runtime.gate.registry import Registry
from dqgate_runtime.runners.base import Narrowing, RunInfo, Runner, verb

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import (
        DataQualityResultFilterCriteriaTypeDef,
        DataSourceTypeDef,
        GetDataQualityRulesetEvaluationRunResponseTypeDef,
    )


class CatalogRunner(Runner):
    """Runs the hub's evaluator, a state machine that starts Glue's evaluation and polls it to its end."""

    def start(self, clients: Clients, command: Command | None = None, *, predicate: str | None = None) -> str:
        gate_id = self.registration.gate_id
        return clients.stepfunctions.start_execution(
            stateMachineArn=str(self.registration.evaluator_arn),
            name=f"{gate_id}-{uuid.uuid4().hex[:12]}",
            input=json.dumps({"gate": gate_id, **({"predicate": predicate} if predicate else {})}),
        )["executionArn"]

    def start_as_user(self, clients: Clients, command: Command | None = None) -> str:
        """Has the hub start the evaluator, since whoever may start that directly can run any contract."""
        if command:
            self.require_command(command.kind)
        return self._start_through_hub(clients, {})

    def start_narrowed(self, clients: Clients, narrowing: Narrowing) -> str:
        if narrowing.backfill or not narrowing.predicate:
            raise InputError(
                f"{self.registration.contract} judges a table where it lies, and has no files to take. Use --predicate."
            )
        predicates.narrowed(None, narrowing.predicate)  # raises now for what the hub would refuse
        return self._start_through_hub(clients, {"predicate": narrowing.predicate})

    def _start_through_hub(self, clients: Clients, fields: Mapping[str, str]) -> str:
        gate_id = self.registration.gate_id
        function = Registry(clients.ssm).hub(self.registration.hub_id).workflow_handler_name
        reply = clients.lambda_.invoke(
            FunctionName=f"{function}:{names.run_alias(gate_id)}",
            Payload=json.dumps({"action": "start", "gate": gate_id, **fields}),
        )
        answer = json.load(reply["Payload"])
        if "FunctionError" in reply:
            raise UnfinishedError(f"The hub started no run of {gate_id}. {answer.get('errorMessage')}")
        return str(answer["run_id"])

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
