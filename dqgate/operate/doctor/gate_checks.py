"""The checks of one contract. Each function's name is the check's name in the output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dqgate.operate import glue_history
from dqgate.operate.doctor import probes
from dqgate.operate.doctor.probes import REDEPLOY, ContractEvidence, DoctorFinding, worst
from dqgate_runtime import glue_results, names
from dqgate_runtime.gate.record import UNLISTED
from dqgate_runtime.gate.table import ANNOUNCED_KEY, hub_partition, item_key

_NO_RUN = DoctorFinding("untested", "Glue has no result between 20 minutes and two weeks old.")
_NO_VERDICT = DoctorFinding("untested", "The gate has no verdict between 20 minutes and two weeks old.")
_NODE_IS_SILENT = DoctorFinding(
    "warning",
    "The job's quality node sends no metrics or events, so a breach shows only when the run ends. "
    "Tick its box to publish results to CloudWatch.",
)
_TREND_COLUMNS = (
    "ruleset_name",
    "database_name",
    "table_name",
    "dq_result_id",
    "rule_result",
    "completed_on",
)


def ruleset(evidence: ContractEvidence) -> DoctorFinding | None:
    if not evidence.contract.registration.ruleset_saved:
        return None
    name = evidence.contract.registration.ruleset_name
    if evidence.ruleset is None:
        return DoctorFinding("failed", f"The ruleset {name} is gone. {REDEPLOY}")
    deployed = _rule_lines(evidence.ruleset.get("Ruleset", ""))
    agreed = _rule_lines(evidence.contract.plan.ruleset)
    if deployed == agreed:
        return DoctorFinding("ok", "The deployed ruleset equals the contract.")
    differences = [
        *(f"it lacks `{line}`" for line in agreed if line not in deployed),
        *(f"it adds `{line}`" for line in deployed if line not in agreed),
    ]
    effect = (
        "The job still goes by the contract."
        if evidence.contract.runner.has_row_tables
        else "A rule that is missing or unknown closes the gate."
    )
    edit = "; ".join(differences[:6]) or "its order differs"
    return DoctorFinding("failed", f"The ruleset {name} was edited: {edit}. {effect} Undo the edit in Glue.")


def job(evidence: ContractEvidence) -> DoctorFinding | None:
    contract, glue = evidence.contract, evidence.account.clients.glue
    job_name = contract.runner.job_name
    if not (job_name and contract.runner.commands):
        return None
    try:
        found = glue.get_job(JobName=job_name)["Job"]
    except glue.exceptions.EntityNotFoundException:
        return DoctorFinding("failed", f"The job {job_name} is gone. {REDEPLOY}")
    changes = {
        "reads another plan": found.get("NonOverridableArguments", {}).get("--plan")
        != contract.registration.plan_uri,
        "may run twice at once": found.get("ExecutionProperty", {}).get("MaxConcurrentRuns", 1) != 1,
        "is retried by Glue": bool(found.get("MaxRetries")),
    }
    if changed := [change for change, is_so in changes.items() if is_so]:
        return DoctorFinding("failed", f"The job was edited: it {' and '.join(changed)}. {REDEPLOY}")
    return DoctorFinding("ok", "The job reads this contract's plan, one run at a time.")


def results(evidence: ContractEvidence) -> DoctorFinding:
    """Checks that Glue prints the rules in a form that dqgate knows, as an unknown rule closes the gate."""
    plan = evidence.contract.plan
    if not evidence.results:
        if evidence.verdict and evidence.verdict.rows_total != 0 and plan.batch_ruleset:
            return DoctorFinding(
                "failed",
                f"Glue lists no result of run {evidence.verdict.run_id}. Dynamic rules and anomalies have no history "
                "without one. Look in the run's log for a refused glue:PublishDataQuality.",
            )
        return _NO_RUN
    newest = evidence.results[0]
    changed_at = evidence.ruleset.get("LastModifiedOn") if evidence.ruleset else None
    if changed_at and changed_at > newest.get("StartedOn", changed_at):
        return DoctorFinding("untested", "The rules have changed since Glue's last result.")
    texts = [
        outcome.rule
        for outcome in glue_results.rule_outcomes(newest)
        if len(outcome.rule) < glue_results.LONGEST_REPORTED_RULE
    ]
    if unknown := [text for text in texts if not plan.rules_for(text)]:
        return DoctorFinding(
            "failed", f"Glue reported `{unknown[0]}`, which matches no rule of the contract."
        )
    return DoctorFinding("ok", "Glue publishes results, and their rules match the contract's.")


def alarm(evidence: ContractEvidence) -> DoctorFinding:
    wanted = evidence.contract.registration.alarm_names
    found = evidence.account.clients.cloudwatch.describe_alarms(AlarmNames=wanted)["MetricAlarms"]
    gone = set(wanted) - {described["AlarmName"] for described in found}
    parts = [
        *(DoctorFinding("failed", f"The alarm {name} is gone. {REDEPLOY}") for name in sorted(gone)),
        *(_watches_a_metric(evidence, described) for described in found),
    ]
    return worst(parts, "The alarm's dimensions match a metric that Glue publishes.")


def glue_events(evidence: ContractEvidence) -> DoctorFinding:
    rule = evidence.contract.registration.event_rule_name
    if problem := probes.rule_problem(evidence.account, evidence.contract.hub, rule):
        return problem
    if probes.invocations(evidence.account, rule):
        return DoctorFinding("ok", "Glue's events reach the handler.")
    failing = [result for result in evidence.results if result.get("Score", 1) < 1]
    if not failing:
        return DoctorFinding(
            "untested", "The rule is in place. No rule has failed lately, so Glue had no event for it."
        )
    if _is_quality_node(evidence):
        return _NODE_IS_SILENT
    return DoctorFinding(
        "failed",
        f"Rules failed in run {glue_history.run_id(failing[0])}, and no event matched the rule {rule}. "
        "The gate still closes, but only when the run ends.",
    )


def metrics(evidence: ContractEvidence) -> DoctorFinding:
    own = {"Hub": evidence.contract.registration.hub_id, "Gate": evidence.contract.id}
    if probes.metric_exists(evidence.account, names.METRIC_NAMESPACE, "Score", own):
        return DoctorFinding("ok", "Verdicts reach CloudWatch.")
    if evidence.verdict is None:
        return _NO_VERDICT
    return DoctorFinding(
        "failed",
        f"Run {evidence.verdict.run_id} gave a verdict, and CloudWatch has no Score. "
        "A job in a VPC needs an endpoint for CloudWatch.",
    )


def notices(evidence: ContractEvidence) -> DoctorFinding:
    gate = evidence.contract.gate
    cursor = gate.table.get(item_key(hub_partition(gate.id), ANNOUNCED_KEY)) or {}
    done = int(cursor.get("done", {"N": "0"})["N"])
    waiting = next(gate.table.history(gate.id, after=done), None)
    if waiting and evidence.is_old_enough(waiting.at):
        return DoctorFinding(
            "failed",
            f"The hub has sent no event or notice since revision {done} of the gate. See its handler's log.",
        )
    if not done:
        return DoctorFinding("untested", "The gate has had nothing to announce.")
    return DoctorFinding("ok", "The hub announces the gate's changes.")


def exclusions(evidence: ContractEvidence) -> DoctorFinding | None:
    if not evidence.contract.plan.exclude_breached_runs:
        return None
    breached = {
        verdict.run_id
        for verdict in evidence.verdicts
        if verdict.status == "breached" and verdict.disposition != "split"
    }
    result = next((result for result in evidence.results if glue_history.run_id(result) in breached), None)
    points = glue_history.statistics(evidence.contract, result) if result else []
    if result is None or not points:
        return DoctorFinding("untested", "No run with statistics has breached lately.")
    if all(glue_history.annotation(point) == "EXCLUDE" for point in points):
        return DoctorFinding("ok", "Breached runs are kept out of what Glue learns.")
    exclude = f"dqgate anomalies {evidence.contract.id} --exclude {glue_history.run_id(result)}"
    return DoctorFinding(
        "warning", f"Glue is learning from a breached run. Unless someone included it on purpose: {exclude}"
    )


def tables(evidence: ContractEvidence) -> DoctorFinding | None:
    contract, database = evidence.contract, evidence.contract.hub.database
    if contract.runner.has_row_tables:  # a run makes each only when it has a row for it
        wanted = dict.fromkeys(
            (names.row_table(contract.id, kind) for kind in ("quarantine", "holding")), False
        )
    else:  # of Glue's, only the rule results are sure to have rows
        written = _table_names(contract.registration.request.get("AdditionalRunOptions", {}))
        wanted = {name: name == names.CATALOG_TABLES["rules"] for name in written}
    parts = [
        probes.iceberg_table(
            evidence.account,
            database,
            name,
            expected=has_rows and evidence.verdict is not None,
            columns=_TREND_COLUMNS if has_rows else (),
        )
        for name, has_rows in wanted.items()
    ]
    made = [part for part in parts if part.outcome != "untested"]
    if not made:
        return DoctorFinding("untested", "No run has made its tables yet.") if wanted else None
    return worst(made, "Its tables are readable.")


def halts(evidence: ContractEvidence) -> DoctorFinding | None:
    """Checks that each halted state machine exists and can be stopped, which synth cannot see in an import."""
    arns = [halt.state_machine_arn for halt in evidence.account.registry.halts(evidence.contract.id)]
    if not arns:
        return None
    pages = evidence.account.clients.stepfunctions.get_paginator("list_state_machines").paginate()
    types = {
        machine["stateMachineArn"]: machine["type"] for page in pages for machine in page["stateMachines"]
    }
    problems = {None: "is not in this account and region", "EXPRESS": "is an Express workflow"}
    parts = [
        DoctorFinding("failed", f"{arn} {problems[types.get(arn)]}, so halts() cannot stop it.")
        for arn in arns
        if types.get(arn) in problems
    ]
    return worst(parts, "Each state machine in halts() can be stopped.")


def writes(evidence: ContractEvidence) -> DoctorFinding | None:
    """Reports a catalog table whose writes the hub cannot see."""
    table = evidence.contract.gate.record().state.table
    if table is None or table.files != UNLISTED:
        return None
    return DoctorFinding(
        "failed",
        f"The gate stays open when {table.location} is written, as the bucket sends no events and the hub cannot "
        "list all the files. Have the bucket send its events to EventBridge, or judge the table after each write.",
    )


CHECKS = (ruleset, job, results, alarm, writes, glue_events, metrics, notices, exclusions, tables, halts)


def _is_quality_node(evidence: ContractEvidence) -> bool:
    return evidence.contract.registration.kind == "quality_node"


def _rule_lines(text: str) -> list[str]:
    return [line.strip().removesuffix(",") for line in text.splitlines() if line.strip()]


def _watches_a_metric(evidence: ContractEvidence, described: Mapping[str, Any]) -> DoctorFinding:
    namespace, name = described.get("Namespace", ""), described.get("MetricName", "")
    watched = probes.dimensions_of(described)
    if not name:
        return DoctorFinding("failed", f"The alarm {described['AlarmName']} was edited. {REDEPLOY}")
    # Whether Glue publishes a zero is not documented, and its two metrics share their dimensions.
    published = [
        dimensions
        for sibling in (name, name.replace(".failed", ".passed"))
        for dimensions in probes.listed(evidence.account, namespace, sibling)
    ]
    if watched in published:
        return DoctorFinding("ok", "")
    ours = [
        dimensions
        for dimensions in published
        if {evidence.contract.runner.job_name, evidence.contract.registration.ruleset_name}
        & set(dimensions.values())
    ]
    if not ours and not evidence.results:
        return _NO_RUN
    if not ours and _is_quality_node(evidence):
        return _NODE_IS_SILENT
    return DoctorFinding(
        "failed",
        f"The alarm can never fire: it watches {_dimensions_text(watched)}, and Glue publishes "
        f"{_dimensions_text(ours[0]) if ours else 'nothing for this contract'}. The gate does not depend on it.",
    )


def _dimensions_text(dimensions: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(dimensions.items()))


def _table_names(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if key == "CatalogTableConfig":
            yield value["TableName"]
        elif isinstance(value, Mapping):
            yield from _table_names(value)
