"""Records a verdict that the hub has made from a result stored in Glue."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.services import HubContract
from dqgate_runtime import glue_results, metrics
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.gate import predecessors
from dqgate_runtime.gate.record import Run, RunFailure, VerdictSummary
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
    return VerdictSummary.of(
        verdict, run_id=run_id, at=at, contract_version=plan.version, anomalies=anomalies
    )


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
    if old_id := predecessors.unmigrated(contract.gate, registration, partial(_has_left_holds, contract)):
        what = f"was not counted. {predecessors.advice(old_id, registration.gate_id)}"
        contract.gate.record_failure(RunFailure(run.id, summary.at, what, summary.predicate))
        return
    before = contract.gate.record().state
    after = contract.gate.record_verdict(run, summary).state
    if (before.judged, before.judged_finally) != (after.judged, after.judged_finally):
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


def _has_left_holds(contract: HubContract, old_id: str) -> bool:
    """Tells whether a gate has been removed while something held it closed that a new verdict would not lift."""
    record, now = contract.gate.table.load(old_id), contract.gate.clock()
    decisions = record.decisions
    is_closed_by_hand = any(old.kind == "close" and old.active(now) for old in decisions.overrides)
    # A successor may have come by holds of its own.
    is_held = bool(record.state.landed_breaches or is_closed_by_hand or decisions.successor)
    return is_held and contract.services.contract(old_id, fresh=True) is None


@contextmanager
def tolerated(what: str) -> Iterator[None]:
    """Logs an AWS error in work that a verdict does not depend on. `dqgate doctor` shows the gap."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        log.warning("Could not %s: %s", what, error)
