"""Starts a catalog contract's evaluation in Glue, and turns its end into a verdict."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from dqgate_lambda.runners import results
from dqgate_lambda.runners.base import HubRunner, RunFailed, StillRunning
from dqgate_lambda.runners.column_types import type_outcomes
from dqgate_runtime import glue_results
from dqgate_runtime.aws import error_code
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate.executions import StepVisit
from dqgate_runtime.gate.record import GateState, Run, RunFailure
from dqgate_runtime.gate.registry import load_plan
from dqgate_runtime.runners import RunInfo
from dqgate_runtime.runners.catalog import evaluation_info
from dqgate_runtime.verdict import decide

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient


# A run's timeout does not count the wait for workers, nor the time until the next poll.
_GRACE = timedelta(minutes=20)
_TRANSIENT_ERRORS = (
    "ConcurrentRunsExceededException",
    "InternalServiceException",
    "OperationTimeoutException",
    "ResourceNumberLimitExceededException",
    "ThrottlingException",
)
# The step is retried five times. Its last try must record the failure, or no one would hear of it.
_LAST_RETRY = 5


class CatalogHubRunner(HubRunner):
    """Makes a catalog contract's calls to Glue, as the contract's own starter role."""

    def poll(self, state: GateState) -> None:
        if state.verdict and state.verdict.table is None and state.verdict.rows_total is None:
            self._name_judged_table(state.verdict.run_id)
        if state.lease:  # the workflow that polled it may have been stopped
            with suppress(StillRunning, RunFailed):
                self.finish_evaluation(state.lease.id)

    def waived_in_verdicts(self) -> frozenset[str]:
        # Waivers are applied when the gate is read, so that it closes again when one expires.
        return frozenset()

    def start_evaluation(self, attempt_key: str, visit: StepVisit | None, predicate: str | None) -> str:
        # The items of a Map state can enter the step in the same millisecond.
        key = " ".join(filter(None, (self.gate.id, attempt_key, predicate)))
        token = hashlib.sha256(key.encode()).hexdigest()
        request = _narrowed(self.registration.request, predicate)
        try:
            run_id = _send_start(self._glue, {**request, "ClientToken": token})
        except ClientError as error:
            message = f"The evaluation of {self.registration.contract} could not start: {error}"
            if _is_transient(error) and not (visit and visit.retries >= _LAST_RETRY):
                raise UnfinishedError(message) from error
            what = f"could not start ({error_code(error)})"
            self.gate.record_failure(RunFailure(token[:12], self.gate.clock(), what, self._part_of(request)))
            raise RunFailed(message) from error
        # An evaluation on demand may overlap a scheduled one.
        self.gate.begin_run(self._run(run_id, self.gate.clock()), exclusive=False)
        return run_id

    def finish_evaluation(self, run_id: str) -> None:
        name = self.registration.contract
        reply = self._glue.get_data_quality_ruleset_evaluation_run(RunId=run_id)
        if reply["RulesetNames"] != [self.registration.ruleset_name]:
            raise InputError(f"Run {run_id} is not an evaluation of contract {name}.")
        run = evaluation_info(reply)
        if run.state != "SUCCEEDED" and not run.failure:
            raise StillRunning(f"Run {run_id} is {run.state}.")
        ended_at = run.ended_at or self.gate.clock()
        if run.failure or not reply.get("ResultIds"):
            failed = replace(run, state=run.state if run.failure else "FAILED", ended_at=ended_at)
            assert failed.failure
            self.gate.record_failure(replace(failed.failure, predicate=self._part_of(reply)))
            raise RunFailed(f"Run {run_id} of contract {name} ended as {run.state}, with no result.")
        self._record_verdict(run, ended_at, reply["ResultIds"][0], self._part_of(reply))

    def _record_verdict(
        self, run: RunInfo, ended_at: datetime, result_id: str, predicate: str | None
    ) -> None:
        registration, aws = self.registration, self.contract.services.aws
        before = self.gate.record().state
        started_under = before.lease.plan_uri if before.lease and before.lease.id == run.id else None
        plan = load_plan(aws.s3, started_under or registration.plan_uri, registration.paths)
        result = self._glue.get_data_quality_result(ResultId=result_id)
        baseline = Baseline(self.gate, plan, self._glue)
        outcomes = baseline.review(run.id, run.started_at, glue_results.rule_outcomes(result))
        verdict = decide(plan, [*outcomes, *type_outcomes(self._glue, plan, registration.request)])
        summary = replace(results.summary_of(plan, verdict, result, run.id, ended_at), predicate=predicate)
        results.record(
            self.contract, self._glue, plan, self._run(run.id, run.started_at), verdict, summary, result
        )

    def _part_of(self, request: Mapping[str, Any]) -> str | None:
        """Returns the predicate of a run that judges only a part of the contract's data, and else None."""
        predicate = _predicate_of(request)
        return None if predicate == _predicate_of(self.registration.request) else predicate

    def _name_judged_table(self, run_id: str) -> None:
        """Finds out whether a verdict that names no table is about this one. A ruleset is named after its table."""
        with results.tolerated(f"find the table of run {run_id}"):
            rulesets = self._glue.get_data_quality_ruleset_evaluation_run(RunId=run_id)["RulesetNames"]
            is_this_table = rulesets[0].partition("_")[2] == self.registration.ruleset_name.partition("_")[2]
            self.gate.name_judged_table(
                run_id, str(self.gate.settings.table) if is_this_table else rulesets[0]
            )

    @cached_property
    def _glue(self) -> GlueClient:
        return self.contract.services.as_role(str(self.registration.starter_role_arn), patient=False).glue

    def _run(self, run_id: str, started_at: datetime) -> Run:
        timeout = timedelta(minutes=self.registration.request["Timeout"]) + _GRACE
        return Run(run_id, started_at, started_at + timeout, self.registration.plan_uri)


def _predicate_of(request: Mapping[str, Any]) -> str | None:
    """Returns the partition predicate of a request to start a run, or of Glue's description of one."""
    options = (table.get("AdditionalOptions", {}) for table in request.get("DataSource", {}).values())
    return next((found.get("pushDownPredicate") for found in options), None)


def _narrowed(request: Mapping[str, Any], predicate: str | None) -> Mapping[str, Any]:
    """Returns the request for just those of the contract's partitions that meet the predicate."""
    if not predicate:
        return request
    own = _predicate_of(request)
    ((kind, table),) = request["DataSource"].items()
    options = {"pushDownPredicate": f"({own}) AND ({predicate})" if own else predicate}
    return {**request, "DataSource": {kind: {**table, "AdditionalOptions": options}}}


def _is_transient(error: ClientError) -> bool:
    return (
        error_code(error) in _TRANSIENT_ERRORS or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
    )


def _send_start(glue: GlueClient, request: Mapping[str, Any]) -> str:
    """Sends the request as it is. Lambda's boto3 may be older than its fields, and would refuse them."""

    def use_whole_request(params: dict[str, Any], **_: Any) -> None:
        params["body"] = json.dumps(request).encode()

    glue.meta.events.register("before-call.glue.StartDataQualityRulesetEvaluationRun", use_whole_request)
    return glue.start_data_quality_ruleset_evaluation_run(
        DataSource={"GlueTable": {"DatabaseName": "-", "TableName": "-"}},
        Role=request["Role"],
        RulesetNames=request["RulesetNames"],
    )["RunId"]
