"""Starts a catalog contract's evaluation in Glue, and turns its end into a verdict."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from dqgate_lambda.runners import results
from dqgate_lambda.runners.base import HubRunner, RunFailed, StillRunning
from dqgate_lambda.runners.table_watch import TableWatch, columns_of
from dqgate_runtime import glue_results
from dqgate_runtime.aws import error_code
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.data.column_types import holds
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.executions import StepVisit
from dqgate_runtime.gate.holds import UNSEEN
from dqgate_runtime.gate.record import GateState, Run, RunFailure, Upstream, VerdictSummary
from dqgate_runtime.gate.registry import load_plan
from dqgate_runtime.gate.status import mismatch
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.runners.catalog import evaluation_info
from dqgate_runtime.verdict import RuleOutcome, decide

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient


# A run's timeout does not count the wait for workers, nor the time until the next poll.
_GRACE = timedelta(minutes=20)
_BETWEEN_OWN_RUNS = timedelta(hours=1)
_CLOCK_SKEW = timedelta(seconds=1)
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
        for run in state.running:  # the workflow that polled it may have been stopped
            with suppress(StillRunning, RunFailed):
                self.finish_evaluation(run.id)
        if state.verdict or state.table:
            self._watch.look()

    def catch_up(self) -> None:
        self.poll(self.gate.state())
        self._watch.look_ahead_of_events()

    def note_data_event(self, event: Mapping[str, Any]) -> None:
        self._watch.on_event(event)

    def seek_verdict(self, asked_at: datetime | None) -> bool:
        record, now = self.gate.record(), self.gate.clock()
        if self.gate.status(record, asked_at, Upstream()).reason != "unjudged" or record.pause(now):
            return False
        state = self.gate.state(record)
        if all(run.predicate for run in state.running):
            # Consumers that ask together send the same key, and so share one run.
            last_run = state.ended[-1].run.id if state.ended else ""
            with suppress(RunFailed):  # the gate now says so
                self.start_evaluation(f"{last_run} {self.gate.settings.terms} {now:%F %R}", None, None)
        # At worst a consumer waits for a run that began before it asked, and then for its own.
        return asked_at is not None and now - asked_at < 2 * self._timeout

    def is_due_to_be_judged(self, state: GateState) -> bool:
        settings, verdict = self.gate.settings, state.verdict
        whole_runs = [run for run in (*state.running, *(end.run for end in state.ended)) if not run.predicate]
        last = max(whole_runs, key=lambda run: run.started_at, default=None)
        starts = [moment for moment in (last and last.started_at, verdict and verdict.started_at) if moment]
        if state.running or (starts and self.gate.clock() - max(starts) < _BETWEEN_OWN_RUNS):
            return False
        if verdict is None and last is None:
            is_awaited = state.holding("absence") or (
                state.holding("change") and self.contract.services.registry.below(self.gate.id)
            )
            return bool(is_awaited) or any(end.result == "verdict" for end in state.ended)
        # A run that has failed on the table as it is would only fail again.
        # A warning that outlives its run comes from one that someone else started, and gets no verdict.
        has_changed = any(not starts or max(starts) < hold.at for hold in state.holding(*UNSEEN, "warning"))
        if verdict is None:
            return has_changed
        has_new_terms = mismatch(verdict, settings) and (last is None or last.terms != settings.terms)
        is_unconfirmed = state.inherited and not (state.holds or verdict.released_by)
        return bool(has_changed or has_new_terms or is_unconfirmed)

    def waived_in_verdicts(self) -> frozenset[str]:
        # Waivers are applied when the gate is read, so that it closes again when one expires.
        return frozenset()

    def start_evaluation(self, attempt_key: str, visit: StepVisit | None, predicate: str | None) -> str:
        # The items of a Map state can enter the step in the same millisecond.
        key = " ".join(filter(None, (self.gate.id, attempt_key, predicate)))
        token = hashlib.sha256(key.encode()).hexdigest()
        request, settings = self.registration.request, self.gate.settings
        ((kind, table),) = request["DataSource"].items()
        own = table.get("AdditionalOptions", {}).get("pushDownPredicate")
        try:
            part = predicates.narrowed(own, predicate) if predicate else None
        except InputError as error:
            raise RunFailed(
                f"The evaluation of {self.registration.contract} did not start. {error}"
            ) from error
        if part:
            request = {
                **request,
                "DataSource": {kind: {**table, "AdditionalOptions": {"pushDownPredicate": part}}},
            }
        try:
            self._watch.look(before_a_run=True)
            started_at = self.gate.clock()
            run_id = _send_start(self._clients.glue, {**request, "ClientToken": token})
        except ClientError as error:
            message = f"The evaluation of {self.registration.contract} could not start: {error}"
            if _is_transient(error) and not (visit and visit.retries >= _LAST_RETRY):
                raise UnfinishedError(message) from error
            what = f"could not start ({error_code(error)})"
            self.gate.record_failure(RunFailure(token[:12], self.gate.clock(), what), predicate=part)
            raise RunFailed(message) from error
        run = Run(
            run_id,
            started_at,
            started_at + self._timeout,
            settings.subject,
            settings.terms,
            self.registration.plan_uri,
            predicate=part,
            moves_with_time=predicates.moves_with_time(part or own),
        )
        # An evaluation on demand may overlap a scheduled one.
        self.gate.begin_run(run, exclusive=False)
        return run_id

    def finish_evaluation(self, run_id: str) -> VerdictSummary | None:
        name, state = self.registration.contract, self.gate.state()
        if state.has_judged(run_id):
            return self._recorded_verdict(run_id)
        # Anyone can start a run of this ruleset, on any table. Only what the hub has started counts.
        ended = state.end_of(run_id)
        run = ended.run if ended else next((run for run in state.running if run.id == run_id), None)
        if run is None:  # the record keeps only the latest runs, and a Map state can start many more
            if verdict := self._recorded_verdict(run_id):
                return verdict
            raise InputError(f"Run {run_id} is not an evaluation that the hub started for contract {name}.")
        reply = self._clients.glue.get_data_quality_ruleset_evaluation_run(RunId=run_id)
        info = evaluation_info(reply)
        if info.state != "SUCCEEDED" and not info.failure:
            raise StillRunning(f"Run {run_id} is {info.state}.")
        ended_at = info.ended_at or self.gate.clock()
        if info.failure or not reply.get("ResultIds"):
            failed = replace(info, state=info.state if info.failure else "FAILED", ended_at=ended_at)
            assert failed.failure
            self.gate.record_failure(failed.failure)
            raise RunFailed(f"Run {run_id} of contract {name} ended as {info.state}, with no result.")
        # A retried step is given the run that its first try started.
        run = replace(run, started_at=min(run.started_at, info.started_at + _CLOCK_SKEW))
        return self._record_verdict(run, ended_at, reply["ResultIds"][0])

    def _recorded_verdict(self, run_id: str) -> VerdictSummary | None:
        verdicts = (entry.recorded for entry in self.gate.news())
        return next((verdict for verdict in verdicts if verdict and verdict.run_id == run_id), None)

    def _record_verdict(self, run: Run, ended_at: datetime, result_id: str) -> VerdictSummary:
        registration, glue = self.registration, self._clients.glue
        table = self._watch.look()  # a commit during the run may be one that Glue did not read
        plan = load_plan(
            self.contract.services.aws.s3, run.plan_uri or registration.plan_uri, registration.paths
        )
        if run.predicate:
            run = replace(run, misses_a_rule=_has_rule_across(plan, table.partition_keys))
        result = glue.get_data_quality_result(ResultId=result_id)
        baseline = Baseline(self.gate, plan, glue)
        outcomes = baseline.review(run.id, run.started_at, glue_results.rule_outcomes(result))
        verdict = decide(plan, [*outcomes, *self._type_outcomes(plan)])
        summary = results.summary_of(plan, verdict, result, run.id, ended_at)
        results.record(self.contract, glue, plan, run, verdict, summary, result)
        return summary

    def _type_outcomes(self, plan: Plan) -> list[RuleOutcome]:
        """Judges the declared types, which DQDL cannot. One passes if it holds every value of the catalog's type."""
        rules = {str(rule.column): rule for rule in plan.rules if rule.kind == "type"}
        table = self._watch.definition() if rules else {}
        found = {column["Name"].lower(): column.get("Type", "") for column in columns_of(table)}
        return [
            RuleOutcome(
                rule.text,
                "Passed" if holds(plan.column_types[name], found.get(name.lower(), "")) else "Failed",
            )
            for name, rule in rules.items()
        ]

    @property
    def _watch(self) -> TableWatch:
        return TableWatch(self.contract, self._clients)

    @property
    def _timeout(self) -> timedelta:
        return timedelta(minutes=self.registration.request["Timeout"]) + _GRACE


def _has_rule_across(plan: Plan, partition_keys: Collection[str]) -> bool:
    """Tells whether the table can breach the contract although each partition passes, as by a repeated key."""

    def spans_partitions(rule: PlanRule) -> bool:
        key = {column.lower() for column in rule.unique_columns}
        return not key.issuperset(partition_keys) if key else rule.scope == "table"

    rules = [rule for rule in plan.rules if not rule.batch_only]
    if plan.min_score:  # each partition may lose the point of another rule
        return bool(rules)
    return any(spans_partitions(rule) for rule in rules if rule.severity != "warn")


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
