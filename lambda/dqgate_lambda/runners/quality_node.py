"""Makes a verdict from the Evaluate Data Quality node of a job that knows nothing of dqgate."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from dqgate_lambda.runners import results
from dqgate_lambda.runners.team_job import TeamJobHubRunner
from dqgate_runtime import glue_results
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.gate.record import Run, RunFailure, VerdictSummary, clipped
from dqgate_runtime.plan import Plan
from dqgate_runtime.runners import RunInfo
from dqgate_runtime.verdict import RuleOutcome, Verdict, decide

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import GetDataQualityResultResponseTypeDef as GlueResult

# Glue promises no time by which a result is listed.
_WAIT_FOR_A_RESULT = timedelta(minutes=30)
_NAMED_RULES = 5


class QualityNodeHubRunner(TeamJobHubRunner):
    """Reads the node's result when a run ends. The job's rows land whatever the verdict is."""

    def _take_ended_run(self, run: RunInfo) -> bool:
        ended_at = run.ended_at or self.gate.clock()
        found = self._results_of(run)
        if not found:
            context = self.job.settings.evaluation_context
            missing = RunFailure(
                run.id, ended_at, f"published no Data Quality result with the context {context}"
            )
            self.gate.record_failure(run.failure or missing)
            return bool(run.failure) or self.gate.clock() - ended_at > _WAIT_FOR_A_RESULT

        verdict = self._verdict(run, found)
        summary = results.summary_of(self._plan, verdict, found[0], run.id, ended_at)
        gate_run = Run(run.id, run.started_at, ended_at)
        if summary.closes:  # even a run that failed may have written its rows
            self.gate.close_before_load(gate_run, summary)
        elif run.failure:
            self.gate.record_failure(run.failure)
            return True
        results.record(self.contract, self._clients.glue, self._plan, gate_run, verdict, summary, found[0])
        return True

    def _take_active_run(self, run: RunInfo) -> None:
        if found := self._results_of(run):
            summary = VerdictSummary.of(
                self._verdict(run, found),
                run_id=run.id,
                at=self.gate.clock(),
                contract_version=self._plan.version,
            )
            self.gate.warn_of_breach(run.started_at, summary)

    def _results_of(self, run: RunInfo) -> list[GlueResult]:
        """Returns the run's results from this contract's node. A script that loops has several."""
        context = str(self.job.settings.evaluation_context)
        return list(glue_results.of_job_run(self._clients.glue, self.job.job_name, run.id, context))

    def _verdict(self, run: RunInfo, found: list[GlueResult]) -> Verdict:
        outcomes = [outcome for result in found for outcome in glue_results.rule_outcomes(result)]
        outcomes = Baseline(self.gate, self._plan, self._clients.glue).review(
            run.id, run.started_at, outcomes
        )
        # A rule that only one side has is a critical error to `decide`, so drift closes the gate.
        verdict = decide(self._plan, outcomes, waived=self.waived_in_verdicts())
        return replace(verdict, causes=(*_drift(self._plan, outcomes), *verdict.causes))

    @cached_property
    def _plan(self) -> Plan:
        return self.contract.plan()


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
