"""Works out whether a gate is open, and why. Whatever is not known to be good reads as closed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Literal, get_args

from dqgate_runtime.gate.record import (
    FailedRule,
    GateRecord,
    GateSettings,
    GateState,
    Override,
    RunFailure,
    VerdictSummary,
    clipped,
)

_ClosedReason = Literal[
    "breached", "breach_landed", "run_failed", "stale", "no_verdict", "closed_by_hand", "migrated"
]
Reason = Literal["passed", "warned", "tolerated", "released", "waived", "overridden", _ClosedReason]
CLOSED_REASONS = get_args(_ClosedReason)


@dataclass(frozen=True)
class GateStatus:
    """A gate at one moment."""

    open: bool
    """Whether the data may be read."""
    reason: Reason
    """Why, as a code such as `passed` or `breach_landed`."""
    explanation: str
    """Why, in words."""
    verdict: VerdictSummary | None = None
    """The verdict that the reading rests on: a breach that landed, or else the newest."""
    override: Override | None = None
    """The opening or closing by hand that decides the reading, if one does."""
    enforced: bool = True
    """When False, the gate is open whatever `reason` says."""
    closed_by: tuple[str, ...] = ()
    """For `upstream_closed`, the ids of the gates above that are closed for a reason of their own."""

    @property
    def failed_rules(self) -> tuple[FailedRule, ...]:
        """The rules that failed in `verdict`, breaches first."""
        return self.verdict.failed_rules if self.verdict else ()

    @property
    def condition(self) -> str:
        """Equal for two readings between which the owners need no new notice."""
        if self.reason in ("warned", "tolerated"):
            rules = ",".join(sorted(rule.id for rule in self.failed_rules))
            return f"{self.reason}:{hashlib.sha256(rules.encode()).hexdigest()[:8]}"
        # Glue's event says `breached` a moment before the job says that the breach lands.
        if self.reason in ("breached", "breach_landed"):
            return "breached:refused" if self.verdict and self.verdict.refused else "breached:landed"
        return self.reason


def with_lease_expired(state: GateState, now: datetime) -> GateState:
    """Turns a lease that has run out into a failed run."""
    lease = state.lease
    if lease is None or now < lease.expires_at:
        return state
    failure = RunFailure(lease.id, lease.expires_at, "gave no verdict within its timeout")
    return replace(state, lease=None, failure=failure, closings=state.closings + 1)


def read(record: GateRecord, settings: GateSettings, now: datetime) -> GateStatus:
    """Returns how the record reads at this moment."""
    state = with_lease_expired(record.state, now)
    if successor := record.decisions.successor:
        status = GateStatus(False, "migrated", successor.explanation)
    else:
        status = _on_its_merits(state, record.waived(now), settings, now)
    # A closing replaces any opening, so an opening that follows one in the list was made over it.
    for override in record.decisions.overrides:
        if not override.active(now):
            continue
        until = f" until {timestamp(override.expires_at)}" if override.expires_at else ""
        by_whom = f"by {override.by}{until}: {override.reason}"
        if override.kind == "close" and status.reason != "migrated":
            status = GateStatus(False, "closed_by_hand", f"Closed {by_whom}", status.verdict, override)
        elif override.kind == "open" and not status.open and override.closings == state.closings:
            status = GateStatus(True, "overridden", f"Opened {by_whom}", status.verdict, override)
    return status if settings.enforce else replace(status, open=True, enforced=False)


def stops_executions(record: GateRecord, status: GateStatus) -> bool:
    """Tells whether halts apply. A gate that has never had a verdict or a failed run stops nothing."""
    is_new = status.reason == "no_verdict" and record.state.judged is None and not record.state.closings
    return not status.open and not is_new


def timestamp(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).strftime("%Y-%m-%d %H:%M UTC")


def _on_its_merits(
    state: GateState, waived: frozenset[str], settings: GateSettings, now: datetime
) -> GateStatus:
    # A catalog verdict is stored without waivers, so that the gate closes again when one expires.
    breaches = [
        breach
        for breach in state.landed_breaches
        if breach.predicate is None or not _wholly_waived(_with_waivers(breach, waived))
    ]
    if breaches:
        return GateStatus(False, "breach_landed", _what_landed(breaches), breaches[-1])
    verdict = _with_waivers(state.verdict, waived) if state.verdict else None
    # An early warning covers only some rules, so waiving those does not make it a pass.
    if verdict and state.is_warning and _wholly_waived(verdict) and not verdict.released_by:
        previous = state.before_warning or state.before_refusal
        verdict = _with_waivers(previous, waived) if previous else None
    if failure := state.failure:
        part = f" on the partitions where {clipped(failure.predicate)}" if failure.predicate else ""
        return GateStatus(False, "run_failed", f"Run {failure.run_id}{part} {failure.what}.", verdict)
    if verdict is None:
        return GateStatus(False, "no_verdict", "No run has given a verdict yet.")
    # A catalog verdict of an older dqgate names no table. A job's verdict counts rows.
    if verdict.table != settings.table and (verdict.table or verdict.rows_total is not None):
        text = "The contract has been pointed at other data, on which no run has given a verdict yet."
        return GateStatus(False, "no_verdict", text)
    # Rows that landed while a contract was on trial are accepted. A table that breached then still does.
    closes = verdict.closes or (verdict.would_close and (not settings.enforce or verdict.rows_total is None))
    if closes and not verdict.released_by and not _wholly_waived(verdict):
        what = "The batch was refused" if verdict.refused else "The data breaches the contract"
        return GateStatus(False, "breached", " ".join((f"{what}.", *verdict.causes)), verdict)
    max_age = settings.verdict_max_age_seconds
    if max_age is not None and now - verdict.at > timedelta(seconds=max_age):
        text = f"The last verdict, of {timestamp(verdict.at)}, is older than verdict_max_age."
        return GateStatus(False, "stale", text, verdict)
    if state.landed_breaches:  # only waivers can have let these pass
        verdict = _with_waivers(state.landed_breaches[-1], waived)
    return GateStatus(True, *_why_open(verdict), verdict)


def _what_landed(breaches: list[VerdictSummary]) -> str:
    newest, earlier = breaches[-1], sum(1 + breach.earlier_batches for breach in breaches) - 1
    if newest.predicate is not None:
        rows = (
            f"The partitions where {clipped(newest.predicate)} breach"
            if newest.predicate
            else "The table breaches"
        )
        others = f" So {'does 1 other part' if earlier == 1 else f'do {earlier} other parts'} of the table."
        return f"{rows} the contract, as of {timestamp(newest.at)}.{others if earlier else ''}"
    text = f"Rows that breach the contract landed in the target on {timestamp(newest.at)}."
    return f"{text} So did {earlier} earlier {'batch' if earlier == 1 else 'batches'}." if earlier else text


def _why_open(verdict: VerdictSummary) -> tuple[Reason, str]:
    if verdict.released_by:
        return "released", f"The breach was released by {verdict.released_by}."
    if verdict.status == "breached" and not verdict.closes and not _wholly_waived(verdict):
        handling = "Its bad rows were quarantined" if verdict.disposition == "split" else "It was let through"
        return "tolerated", f"The data breaches the contract. {handling}."
    if any(rule.waived for rule in verdict.failed_rules):
        return "waived", "Rules failed, and those that would close the gate are waived."
    if verdict.status == "warned":
        return "warned", "Only rules of severity warn failed."
    return "passed", "Every rule passed."


def _with_waivers(verdict: VerdictSummary, waived: frozenset[str]) -> VerdictSummary:
    rules = tuple(replace(rule, waived=True) if rule.id in waived else rule for rule in verdict.failed_rules)
    return replace(verdict, failed_rules=rules)


def _wholly_waived(verdict: VerdictSummary) -> bool:
    """Tells whether the waivers take away every ground on which this verdict closes the gate."""
    rules = verdict.failed_rules
    return (
        (verdict.closes or verdict.would_close)
        and verdict.failed_count == len(rules)
        and any(rule.waived for rule in rules)
        and all(rule.waived for rule in rules if rule.closes)
        and sum(rule.waived for rule in rules if rule.scored) >= verdict.score_shortfall
    )
