"""Makes a verdict from the Evaluate Data Quality node of a job that knows nothing of dqgate."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from dqgate_lambda.runners import results
from dqgate_lambda.runners.script_order import stops_only_before_writing
from dqgate_lambda.runners.team_job import TeamJobHubRunner
from dqgate_runtime import glue_results
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.gate.history import NO_NEW_DATA
from dqgate_runtime.gate.record import Run, RunFailure, VerdictSummary, clipped
from dqgate_runtime.plan import Plan
from dqgate_runtime.runners import RunInfo
from dqgate_runtime.runners.jobs import uses_bookmarks
from dqgate_runtime.verdict import RuleOutcome, RuleResult, Verdict, decide

GlueResult = Mapping[str, Any]

# Glue promises no time by which a result is listed.
_WAIT_FOR_A_RESULT = timedelta(minutes=30)
_NAMED_RULES = 5
# Studio's own assertion, an exit with a message or a code, or a plain exception that speaks of the rules.
_STOPPED_ITSELF = re.compile(
    r"(^|; )(AssertionError\b|SystemExit: (?!0$|None$)."
    r"|(Exception|RuntimeError|ValueError): .*(?i:quality|\bdq|\brules?\b))"
)
# The metrics that are the share of rows which keep a rule.
_SHARES = (".Compliance", ".Completeness", ".Uniqueness", ".ReferentialIntegrity", ".DatasetMatch")


class QualityNodeHubRunner(TeamJobHubRunner):
    """Reads the node's result when a run ends. Only the job itself can keep rows from landing."""

    def _take_ended_run(self, run: RunInfo) -> bool:
        ended_at = run.ended_at or self.gate.clock()
        gate_run = Run(run.id, run.started_at, ended_at)
        published = self._published_by(run)
        found = self._of_the_node(published)
        if not found:
            self._end_without_result(run, gate_run, other_nodes_ran=bool(published))
            return self.gate.clock() - ended_at > _WAIT_FOR_A_RESULT
        if self._had_nothing_new(run, found):
            # Studio's assertion fails on the rules that an empty frame breaks.
            if run.failure and not _stopped_itself(run):
                self.gate.record_failure(run.failure)
            else:
                self.gate.end_run(gate_run, recovered=False, note=NO_NEW_DATA)
            baseline = Baseline(self.gate, self._plan, self._clients.glue)
            is_left_out = all(baseline.leave_out_idle(run.id, result.get("ProfileId")) for result in found)
            return is_left_out or self.gate.clock() - ended_at > _WAIT_FOR_A_RESULT

        verdict = self._verdict(run, found)
        if run.failure and verdict.gate == "open" and not verdict.would_close:
            self.gate.record_failure(run.failure)
            return True
        if verdict.gate == "closed" and _stopped_itself(run):
            if self._stops_before_writing(run):
                causes = ("The job stopped itself on the breach.", *verdict.causes)
                verdict = replace(verdict, disposition="refuse", causes=causes)
            else:
                causes = (*verdict.causes, "The job stopped itself, but it may have written its rows first.")
                verdict = replace(verdict, causes=causes)
        summary = results.summary_of(self._plan, verdict, found[0], run.id, ended_at)
        if summary.breaches and not summary.refused:  # even a run that failed may have written its rows
            self.gate.close_before_load(gate_run, summary)
        results.record(self.contract, self._clients.glue, self._plan, gate_run, verdict, summary, found[0])
        return True

    def _take_active_run(self, run: RunInfo) -> None:
        found = self._of_the_node(self._published_by(run))
        if found and not self._had_nothing_new(run, found):
            summary = VerdictSummary.of(
                self._verdict(run, found),
                run_id=run.id,
                at=self.gate.clock(),
                contract_version=self._plan.version,
            )
            if (
                summary.closes
            ):  # as a run that is going, so that no later one clears its warning while it writes
                timeout = timedelta(minutes=self.job.settings.timeout_minutes)
                self.gate.begin_run(Run.starting(run.id, run.started_at, timeout), exclusive=False)
            self.gate.warn_of_breach(run.started_at, summary)

    def _end_without_result(self, run: RunInfo, gate_run: Run, *, other_nodes_ran: bool) -> None:
        """Records the end of a run that left no result for this contract's node.

        A run that evaluated nothing was idle. One that had data for other nodes has bypassed this one.
        """
        if run.failure:
            self.gate.record_failure(run.failure)
        elif other_nodes_ran:
            what = f"published no Data Quality result with the context {self.job.settings.evaluation_context}"
            self.gate.record_failure(RunFailure(run.id, gate_run.expires_at, what))
        else:
            self._note_nothing_judged(run)

    def _had_nothing_new(self, run: RunInfo, found: list[GlueResult]) -> bool:
        return all(map(results.saw_no_rows, found)) and uses_bookmarks(self._arguments_of(run))

    def _stops_before_writing(self, run: RunInfo) -> bool:
        """Goes by the script that the run had. If that cannot be read, only a visual job's nodes can tell."""
        job = self._definition
        timings = _stop_timings(job)
        if not job or "AfterDataLoad" in timings.values() or "--scriptLocation" in run.arguments:
            return False
        if self._script_changed_at() > run.started_at:
            return False
        with results.tolerated(f"read the script of job {self.job.job_name}"):
            bucket, key = S3Uri.parse(job["Command"]["ScriptLocation"])
            return stops_only_before_writing(
                self._clients.s3.get_object(Bucket=bucket, Key=key)["Body"].read()
            )
        return timings.get(str(self.job.settings.evaluation_context)) == "Immediate"

    def _published_by(self, run: RunInfo) -> list[GlueResult]:
        return list(glue_results.of_job_run(self._clients.glue, self.job.job_name, run.id))

    def _of_the_node(self, published: list[GlueResult]) -> list[GlueResult]:
        """Returns the results from this contract's node. A script that loops has several."""
        context = str(self.job.settings.evaluation_context)
        return [result for result in published if glue_results.is_from(result, context)]

    def _verdict(self, run: RunInfo, found: list[GlueResult]) -> Verdict:
        outcomes = [outcome for result in found for outcome in glue_results.rule_outcomes(result)]
        outcomes = Baseline(self.gate, self._plan, self._clients.glue).review(
            run.id, run.started_at, outcomes
        )
        return node_verdict(self._plan, outcomes, found, self.waived_in_verdicts())

    @cached_property
    def _plan(self) -> Plan:
        return self.contract.plan()


def node_verdict(
    plan: Plan, outcomes: list[RuleOutcome], found: list[GlueResult], waived: frozenset[str]
) -> Verdict:
    """Judges a run by its node's results. Under `quarantine`, the job has set the rows that failed aside."""
    # A rule that only one side has is a critical error to `decide`, so drift closes the gate.
    verdict = decide(replace(plan, lands_rows=plan.on_failure == "quarantine"), outcomes, waived=waived)
    verdict = replace(verdict, causes=(*_drift(plan, outcomes), *verdict.causes))
    if verdict.disposition == "split":
        excess = [cause for result in found for cause in _excess(plan, result, waived)]
        if not excess:
            return verdict
        closing = tuple(result.rule.id for result in verdict.results if result.breaches)
        verdict = replace(
            verdict, gate="closed", would_close=True, closing_rules=closing, causes=(excess[0],)
        )
    return replace(verdict, disposition="load")  # what dqgate's job would have held, this one has written


def _excess(plan: Plan, result: GlueResult, waived: frozenset[str]) -> Iterator[str]:
    """Says why the job may have set more rows aside than the contract allows."""
    limit = 1 if plan.max_quarantined is None else plan.max_quarantined
    counts = result.get("AggregatedMetrics", {})
    if (total := counts.get("TotalRowsProcessed")) and "TotalRowsFailed" in counts:
        failed = counts["TotalRowsFailed"]
        if failed >= total:
            yield "No good row is left."
        elif failed / total > limit:
            yield f"{failed:.0f} of {total:.0f} rows failed, above max_quarantined {limit:g}."
        return
    # Without Glue's counts, only each rule's own share is known. Their sum is the most that can have failed.
    judged = decide(plan, glue_results.rule_outcomes(result), waived=waived, partial=True)
    shares = [_failing_share(rule) for rule in judged.results if rule.breaches]
    most = round(sum(filter(None, shares)), 9)
    if 1 in shares:
        yield "No good row is left."
    elif limit < 1 and None in shares:
        yield (
            f"Glue did not say how many rows failed, so they may be above max_quarantined {limit:g}. Set the "
            "node's publishAggregatedMetrics.status to ENABLED, or max_quarantined to 1."
        )
    elif limit < min(most, 1):
        yield f"Up to {min(most, 1):.1%} of the rows failed, above max_quarantined {limit:g}."


def _failing_share(result: RuleResult) -> float | None:
    """Returns the most of the rows that can have broken a rule, or None if its metrics do not tell."""
    kept = [value for name, value in result.metrics.items() if name.endswith(_SHARES) and value is not None]
    is_composite = result.rule.text.startswith("(")  # an operand may report no share
    return sum(1 - share for share in kept) if kept and not is_composite else None


def _stopped_itself(run: RunInfo) -> bool:
    return run.state == "FAILED" and bool(_STOPPED_ITSELF.search(run.error or ""))


def _stop_timings(job: Mapping[str, Any]) -> dict[str, str | None]:
    """Returns when each node of a visual job fails the run, by its evaluation context."""
    return {
        node.get("PublishingOptions", {}).get("EvaluationContext", key): options.get("StopJobOnFailureTiming")
        for key, entry in job.get("CodeGenConfigurationNodes", {}).items()
        for node in entry.values()
        if (options := node.get("StopJobOnFailureOptions"))
    }


def _drift(plan: Plan, outcomes: list[RuleOutcome]) -> list[str]:
    """Says which rules the job and the contract do not share."""
    evaluated = {rule for outcome in outcomes for rule in plan.rules_for(outcome.rule)}
    differences = {
        "Only the contract has": [rule.text for rule in plan.rules if rule not in evaluated],
        "Only the job has": [outcome.rule for outcome in outcomes if not plan.rules_for(outcome.rule)],
    }
    sentences = [f"{side}: {_listed(rules)}." for side, rules in differences.items() if rules]
    return ["The job's rules have drifted from the contract.", *sentences] if sentences else []


def _listed(rules: list[str]) -> str:
    distinct = list(dict.fromkeys(rules))
    unnamed = len(distinct) - _NAMED_RULES
    named = "; ".join(clipped(rule, 100) for rule in distinct[:_NAMED_RULES])
    return f"{named}; and {unnamed} more" if unnamed > 0 else named
