"""Records a verdict that the hub has made from a result stored in Glue."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda import succession
from dqgate_lambda.services import HubContract
from dqgate_runtime import glue_results, metrics
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.gate.record import Run, VerdictSummary
from dqgate_runtime.plan import Plan
from dqgate_runtime.verdict import Verdict

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient

log = logging.getLogger(__name__)


def summary_of(
    plan: Plan, verdict: Verdict, result: Mapping[str, Any], run_id: str, at: datetime
) -> VerdictSummary:
    """Returns the verdict as the gate keeps it, with Glue's anomalies if the contract asks for them."""
    anomalies = glue_results.anomalous_statistics(result) if plan.notify_on_anomaly else ()
    summary = VerdictSummary.of(
        verdict, run_id=run_id, at=at, contract_version=plan.version, anomalies=anomalies
    )
    return replace(summary, saw_no_rows=saw_no_rows(result))


def saw_no_rows(result: Mapping[str, Any]) -> bool:
    """Tells whether the result proves that there was no row. A rule that counts only some rows does not."""
    total = result.get("AggregatedMetrics", {}).get("TotalRowsProcessed")
    rows, proofs = [total], [total]
    for part in (*result.get("RuleResults", ()), *result.get("AnalyzerResults", ())):
        measured = part.get("EvaluatedMetrics", {})
        rows.append(measured.get("Dataset.*.RowCount"))
        if not re.search(r"(?i)\bwhere\b", part.get("Description", "")):
            proofs += [rows[-1], measured.get("Dataset.*.ColumnCount")]
    return 0 in proofs and not any(rows)


def record(
    contract: HubContract,
    glue: GlueClient,
    plan: Plan,
    run: Run,
    verdict: Verdict,
    summary: VerdictSummary,
    result: Mapping[str, Any],
) -> None:
    """Writes the verdict to the gate, publishes its metrics once, and keeps a breach out of Glue's history."""
    registration = contract.registration
    succession.check_if_new(contract)
    before = contract.gate.state()
    contract.gate.record_verdict(run, summary)
    if not before.has_judged(run.id):
        with tolerated(f"publish the metrics of run {run.id}"):
            metrics.publish_verdict(
                contract.services.aws.cloudwatch,
                registration.hub_id,
                registration.gate_id,
                verdict,
                per_rule=registration.rule_metrics,
            )
        with tolerated(f"settle the place of run {run.id} in Glue's history"):
            Baseline(contract.gate, plan, glue).settle(run.id, verdict, result.get("ProfileId"))


@contextmanager
def tolerated(what: str) -> Iterator[None]:
    """Logs an AWS error in work that a verdict does not depend on. `dqgate doctor` shows the gap."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        log.warning("Could not %s: %s", what, error)
