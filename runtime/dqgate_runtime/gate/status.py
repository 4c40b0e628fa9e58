"""Works out whether a gate is open, and why. Whatever is not known to be good reads as closed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Literal, get_args

from dqgate_runtime.gate import holds, rollbacks
from dqgate_runtime.gate.record import (
    FailedRule,
    GateRecord,
    GateSettings,
    GateState,
    Hold,
    Override,
    Rollback,
    RootCause,
    VerdictSummary,
    clipped,
)

_ClosedReason = Literal[
    "breached",
    "breach_landed",
    "run_failed",
    "stale",
    "no_verdict",
    "unjudged",
    "upstream_closed",
    "closed_by_hand",
    "migrated",
    "unmigrated",
]
Reason = Literal["passed", "warned", "tolerated", "released", "waived", "overridden", _ClosedReason]
CLOSED_REASONS = get_args(_ClosedReason)

_JUST_NOW = timedelta(minutes=10)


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
    halts: bool = False
    """Whether running executions are stopped. A gate that is only new or `unjudged` stops none."""
    closed_by: tuple[str, ...] = ()
    """The ids of the gates above that are closed for a reason of their own."""
    halted_above: bool = False
    """Whether one of those stops executions, which a gate that is not enforced passes on to the gates below."""
    rollbacks: tuple[Rollback, ...] = ()
    """The recent rollbacks whose rows were in its data. A gate below that may have read them closes."""
    is_being_judged: bool = False
    """Whether another account has answered that a verdict is on its way."""

    @property
    def awaits_verdict(self) -> bool:
        """Whether it is closed only until its data, or the data above it, has been judged."""
        return not (self.open or self.halts) and self.reason in ("unjudged", "upstream_closed")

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
        if self.reason == "upstream_closed":
            return f"upstream_closed:{'halts' if self.halts else 'waits'}"
        # Glue's event says `breached` a moment before the job says that the breach lands.
        if self.reason in ("breached", "breach_landed"):
            return "breached:refused" if self.verdict and self.verdict.refused else "breached:landed"
        return self.reason


def read(
    record: GateRecord, settings: GateSettings, now: datetime, asked_at: datetime | None = None
) -> GateStatus:
    """Returns how the record reads at this moment.

    To someone who has waited since `asked_at`, a verdict whose run began after that covers later changes too.
    Otherwise a table that is always being written would never be open.
    """
    state = record.state
    if asked_at and _is_answered(state, asked_at, now):
        state = replace(state, holds=tuple(hold for hold in state.holds if hold.cause != "change"))
    if successor := record.decisions.successor:
        status = GateStatus(False, "migrated", successor.explanation)
    else:
        status = _on_its_merits(state, record.waived(now), settings, now)
    is_new = status.reason == "no_verdict" and not state.closings
    status = replace(status, halts=not (status.open or is_new or status.reason == "unjudged"))
    status = _below(state.above, status)
    # A closing replaces any opening, so an opening that follows one in the list was made over it.
    for override in record.decisions.overrides:
        if not override.active(now):
            continue
        until = f" until {timestamp(override.expires_at)}" if override.expires_at else ""
        by_whom = f"by {override.by}{until}: {override.reason}"
        if override.kind == "close" and status.reason != "migrated":
            status = GateStatus(
                False, "closed_by_hand", f"Closed {by_whom}", status.verdict, override, halts=True
            )
        elif override.kind == "open" and not status.open and not is_overtaken(override, state, settings):
            status = GateStatus(True, "overridden", f"Opened {by_whom}", status.verdict, override)
    if status.reason != "overridden":
        halted_above = any(root.halts for root in state.above)
        status = replace(
            status, closed_by=tuple(root.gate_id for root in state.above), halted_above=halted_above
        )
    status = replace(status, rollbacks=rollbacks.reaching_below(state, now))
    return status if settings.enforce else replace(status, open=True, enforced=False, halts=False)


def is_overtaken(opening: Override, state: GateState, settings: GateSettings) -> bool:
    """Tells whether an opening has been ended by bad news, here or above, or was made for other data."""
    is_same_data = opening.subject is None or settings.subject in (None, opening.subject)
    is_known_above = all(root.incident in opening.incidents_above for root in state.above if root.halts)
    return opening.closings != state.closings or not is_known_above or not is_same_data


def mismatch(verdict: VerdictSummary, settings: GateSettings) -> str | None:
    """Says why a verdict is not about the contract that is deployed now. Returns None if it is."""
    if settings.subject not in (None, verdict.subject) or verdict.selector not in (None, settings.selector):
        return "The contract has been pointed at other data, on which no run has given a verdict yet."
    if settings.terms not in (None, verdict.terms):
        return "The contract has changed since the last verdict."
    return None


def timestamp(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).strftime("%Y-%m-%d %H:%M UTC")


def failure_text(hold: Hold) -> str:
    part = f" on the partitions where {clipped(hold.predicate)}" if hold.predicate else ""
    return f"Run {hold.origin}{part} {hold.what}."


def _is_answered(state: GateState, asked_at: datetime, now: datetime) -> bool:
    """Tells whether a catalog verdict covers later changes too, for a consumer that has waited since `asked_at`.

    Its run must have begun after that. And it must be fresh, unless the table was written even as it ran.
    """
    verdict = state.verdict
    if not (verdict and verdict.terms and verdict.started_at and asked_at <= verdict.started_at):
        return False
    return now - verdict.at < _JUST_NOW or any(hold.at <= verdict.at for hold in state.holding("change"))


def _below(roots: tuple[RootCause, ...], own: GateStatus) -> GateStatus:
    """Returns `upstream_closed` if a gate above is closed, unless this one halts for a reason of its own.

    A stale verdict is no such reason while a gate above halts, since nothing could be loaded meanwhile.
    """
    halts = any(root.halts for root in roots)
    if not roots or (own.halts and not (own.reason == "stale" and halts)):
        return own
    root, others = roots[0], len(roots) - 1
    whose = f" Its gatekeeper is {root.owners[0]}." if root.owners else ""
    more = f" So {'is 1 other gate' if others == 1 else f'are {others} other gates'} above." if others else ""
    text = f"Gate {root.gate_id}, above this one, is closed. {root.explanation}{whose}{more}"
    return GateStatus(False, "upstream_closed", text, own.verdict, halts=halts)


def _on_its_merits(
    state: GateState, waived: frozenset[str], settings: GateSettings, now: datetime
) -> GateStatus:
    """Reads the verdict and the holds, the gravest first. It leaves out overrides and the gates above."""
    # Waivers are applied here and not stored, so that the gate closes again when one expires.
    breaches = [
        (hold, _with_waivers(hold.verdict, waived))
        for hold in state.holds
        if hold.verdict and _concerns(hold, hold.verdict, settings)
    ]
    standing = [
        (hold, verdict)
        for hold, verdict in breaches
        if hold.cause == "landed_breach" or not _wholly_waived(verdict)
    ]
    # An early warning covers only some rules, so waiving those does not make it a verdict.
    shown = [verdict for hold, verdict in breaches if hold.cause != "warning"]
    verdict = _with_waivers(state.verdict, waived) if state.verdict else None

    if predecessors := state.holding("predecessor"):
        return GateStatus(False, "unmigrated", predecessors[0].what, verdict)
    in_data = [
        breach
        for hold, breach in standing
        if hold.cause == "landed_breach" or (hold.cause == "breach" and hold.predicate is not None)
    ]
    if in_data:
        return GateStatus(False, "breach_landed", _what_landed(in_data), in_data[-1])
    if failures := state.holding("failed_run"):
        return GateStatus(
            False, "run_failed", failure_text(failures[-1]), standing[-1][1] if standing else verdict
        )
    # On trial a breach lands and holds nothing, but the reading says that it would.
    on_trial = [verdict] if verdict and verdict.breaches and not (settings.enforce or shown) else []
    if closing := [*on_trial, *(breach for _, breach in standing)]:
        what = "The batch was refused" if closing[-1].refused else "The data breaches the contract"
        if by := closing[-1].rolled_back_by:
            what = f"The batch was rolled back by {by}, and waits to be mended, released or discarded"
        return GateStatus(False, "breached", " ".join((f"{what}.", *closing[-1].causes)), closing[-1])

    if shown and shown[-1].refused and not (verdict and mismatch(verdict, settings)):
        verdict = shown[-1]
    if verdict is None:
        if reloads := state.holding("reload"):
            return _unjudged(reloads[0], None)
        if any(end.result == "verdict" and end.run.predicate for end in state.ended):
            return GateStatus(False, "unjudged", "No run has judged the whole table yet.")
        return GateStatus(False, "no_verdict", "No run has given a verdict yet.")
    # Whatever breach is left has been waived, which the reading shows.
    last = shown[-1] if shown else verdict
    return _gap(state, verdict, settings, now) or GateStatus(True, *_why_open(last), last)


def _concerns(hold: Hold, verdict: VerdictSummary, settings: GateSettings) -> bool:
    """Tells whether a breach bears on the deployed contract."""
    if hold.cause == "landed_breach":
        return verdict.closes or settings.enforce
    is_whole_table = hold.cause == "breach" and hold.predicate is None
    return not is_whole_table or settings.subject in (None, verdict.subject)


def _gap(
    state: GateState, verdict: VerdictSummary, settings: GateSettings, now: datetime
) -> GateStatus | None:
    """Returns a closed reading unless the verdict covers the data that is there now."""
    max_age = settings.verdict_max_age_seconds
    if max_age is not None and now - verdict.at > timedelta(seconds=max_age):
        text = f"The last verdict, of {timestamp(verdict.at)}, is older than verdict_max_age."
        return GateStatus(False, "stale", text, verdict)
    if other_contract := mismatch(verdict, settings):
        return GateStatus(False, "unjudged", other_contract, verdict)
    for hold in state.holding(*holds.UNSEEN):
        allowed = settings.max_unjudged_seconds if hold.cause == "change" else 0
        if not allowed or now - hold.at > timedelta(seconds=allowed):
            return _unjudged(hold, verdict)
    return None


def _unjudged(hold: Hold, verdict: VerdictSummary | None) -> GateStatus:
    text = f"{hold.what} on {timestamp(hold.at)}, and no verdict covers that yet."
    return GateStatus(False, "unjudged", text, verdict)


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
    if newest.is_loss:
        return f"The target has lost rows. {newest.causes[0]}"
    if newest.is_from_above:
        return f"Bad rows landed above on {timestamp(newest.at)}. {newest.causes[0]}"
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
        and not verdict.rolled_back_by
        and verdict.failed_count == len(rules)
        and any(rule.waived for rule in rules)
        and all(rule.waived for rule in rules if rule.closes)
        and sum(rule.waived for rule in rules if rule.scored) >= verdict.score_shortfall
    )
