"""Handles Glue's events. They are best effort and come before the load, so they can only close a gate."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from dqgate_lambda import succession
from dqgate_lambda.reconcile import reconcile
from dqgate_lambda.runners import hub_runner, runners_of_job
from dqgate_lambda.services import Services, do_all
from dqgate_runtime import glue_results
from dqgate_runtime.gate.markers import Marker, Markers
from dqgate_runtime.gate.record import VerdictSummary
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.runners import RunInfo
from dqgate_runtime.verdict import RuleOutcome, Verdict, decide


def on_evaluation(services: Services, event: Mapping[str, Any]) -> None:
    """Closes the gate early if the rules that Glue reports as failed are enough to close it."""
    detail, context = event["detail"], event["detail"]["context"]
    # A catalog contract's ruleset is named GATE_DATABASE_TABLE, and a gate id has no underscore.
    name = context.get("evaluationContext") or detail["rulesetNames"][0]
    contract = services.contract(name.partition("_")[0])
    if contract is None or name != contract.registration.ruleset_name:
        return
    plan = contract.plan()
    waived = hub_runner(contract).waived_in_verdicts()
    started_at = datetime.fromisoformat(event["time"])
    try:
        # Glue's guide misspells several keys, and it is not known that Glue never does.
        result = services.aws.glue.get_data_quality_result(
            ResultId=detail.get("resultId") or detail["resultID"]
        )
    except ClientError:
        verdict = _mildest_verdict(plan, detail.get("numRulesFailed", detail.get("rulesFailed", 0)), waived)
        if verdict.gate == "open":
            raise
    else:
        # The run may have begun under an earlier plan. Its own verdict deals with a rule that is unknown here.
        known = [outcome for outcome in glue_results.rule_outcomes(result) if plan.rules_for(outcome.rule)]
        verdict = decide(plan, known, waived=waived, partial=True)
        started_at = result.get("StartedOn", started_at)

    run_id = context.get("jobId") or context["runId"]
    summary = VerdictSummary.of(verdict, run_id=run_id, at=services.clock(), contract_version=plan.version)
    contract.gate.warn_of_breach(started_at, summary)
    reconcile(contract)


def on_job_ended(services: Services, event: Mapping[str, Any]) -> None:
    """Records a job run that died, and starts the run that was waiting for it to end."""
    detail, at = event["detail"], datetime.fromisoformat(event["time"])
    run = RunInfo(
        detail["jobRunId"], detail["state"], started_at=at, ended_at=at, error=detail.get("message")
    )
    do_all(
        step
        for runner in runners_of_job(services, detail["jobName"])
        for step in (partial(runner.note_run_ended, run), partial(reconcile, runner.contract))
    )


def on_tables_dropped(services: Services, event: Mapping[str, Any]) -> None:
    """Tells the gates of these tables, or of this database. The markers find them, even while they are not deployed."""
    detail, markers = event["detail"], Markers(services.aws.ssm)
    database = f"{detail['databaseName']}."
    if detail.get("typeOfChange") == "DeleteDatabase":
        found = [marker for marker in markers.all() if marker.subject.startswith(database)]
    else:
        found = [
            marker for table in detail.get("changedTables", ()) for marker in markers.on(database + table)
        ]
    for marker in (marker for marker in found if marker.gate_table == services.gate_table):
        contract = services.contract(marker.gate_id)
        if contract and Marker.of(contract.gate) == marker:
            hub_runner(contract).note_data_event(event)
        else:
            succession.void_verdict(services, marker, "The table was dropped")


def _mildest_verdict(plan: Plan, failed_count: int, waived: Collection[str]) -> Verdict:
    """Stands in for a result that cannot be read, by supposing that the rules which matter least failed."""

    def weight(rule: PlanRule) -> tuple[bool, int, bool]:
        return rule.id not in waived, ("warn", "error", "critical").index(rule.severity), not rule.row_level

    mildest = sorted((rule for rule in plan.rules if rule.kind == "dqdl"), key=weight)[:failed_count]
    verdict = decide(
        plan, [RuleOutcome(rule.text, "Failed") for rule in mildest], waived=waived, partial=True
    )
    return replace(
        verdict, results=(), causes=(f"Glue counted {failed_count} failed rules, and did not say which.",)
    )
