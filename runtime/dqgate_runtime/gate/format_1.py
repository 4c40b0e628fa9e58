"""Reads a gate's state as the first releases stored it. Nothing else knows format 1."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from dqgate_runtime import codec
from dqgate_runtime.gate import holds
from dqgate_runtime.gate.record import EndedRun, GateSettings, GateState, Hold, Run, VerdictSummary

if TYPE_CHECKING:
    from dqgate_runtime.gate.table import GateTable


@dataclass(frozen=True)
class _Stamp:
    run_id: str
    at: datetime
    what: str = ""
    predicate: str | None = None


@dataclass(frozen=True)
class _State:
    lease: Run | None = None
    verdict: VerdictSummary | None = None
    before_refusal: VerdictSummary | None = None
    before_warning: VerdictSummary | None = None
    landed_breach: VerdictSummary | None = None
    earlier_landed: tuple[VerdictSummary, ...] | None = None
    """None where the last writer knew only the newest landed breach."""
    fault: _Stamp | None = None
    judged: _Stamp | None = None
    judged_finally: bool = False
    ended: _Stamp | None = None
    closings: int = 0
    order_done: str | None = None
    condition: str = "no_verdict"
    backlog: str | None = None
    last_news: int | None = None


@dataclass(frozen=True)
class _Entry:
    verdict: VerdictSummary | None = None
    landed_breaches: tuple[VerdictSummary, ...] | None = None


def upgraded(stored: Any, revision: int, history: Iterable[Any], what: str) -> GateState:
    """Returns a state that reads as the stored one did. `history` has the stored entries, newest first."""
    old = codec.decode(_State, stored, what)
    landed = _landed(old, (codec.decode(_Entry, entry, what) for entry in history))
    is_warning = bool(old.verdict and old.judged and old.verdict.run_id == old.judged.run_id) and (
        not old.judged_finally
    )
    warning = old.verdict if is_warning else None
    newest = (old.before_warning or old.before_refusal) if is_warning else old.verdict
    verdict = old.before_refusal if newest and newest.refused else newest

    def start_of(summary: VerdictSummary) -> datetime:
        return old.judged.at if old.judged and old.judged.run_id == summary.run_id else summary.at

    held = [
        Hold("landed_breach" if breach.predicate is None else "breach", breach.run_id, breach.at, breach)
        for breach in landed
    ]
    listed = {breach.run_id for breach in landed}
    if newest and newest.refused:
        held.append(Hold("refusal", newest.run_id, start_of(newest), newest))
    # Rows that landed on trial were accepted in format 1, and stay so.
    if (
        verdict
        and verdict.breaches
        and verdict.run_id not in listed
        and (verdict.closes or verdict.rows_total is None)
    ):
        held.append(Hold("breach", verdict.run_id, start_of(verdict), verdict))
    if warning and warning.breaches and warning.run_id not in listed:
        held.append(Hold("warning", warning.run_id, start_of(warning), warning))
    elif warning and warning.released_by:
        verdict = warning
    held = [replace(hold, predicate=hold.verdict.predicate if hold.verdict else None) for hold in held]
    if fault := old.fault:
        held.append(Hold("failed_run", fault.run_id, fault.at, what=fault.what, predicate=fault.predicate))

    return GateState(
        # Without its start, the verdict clears none of the holds that stood beside it.
        verdict=verdict,
        holds=holds.bounded(held),
        running=(old.lease,) if old.lease else (),
        ended=tuple(_ended(old, warning)),
        inherited=verdict is not None,
        closings=old.closings,
        command_done=old.order_done,
        backlog=old.backlog,
        condition=old.condition,
        last_news=revision if old.last_news is None else old.last_news,
    )


def with_subject(state: GateState, settings: GateSettings) -> GateState:
    """Fills in the subject and terms that a verdict of format 1 lacks, from the contract as it is deployed."""

    def filled(verdict: VerdictSummary | None) -> VerdictSummary | None:
        if verdict is None or (verdict.subject and (verdict.terms or not settings.terms)):
            return verdict
        # A job's verdict counts rows, and is never about the table of a catalog contract.
        if settings.terms is not None and verdict.rows_total is not None:
            return replace(verdict, subject=verdict.subject or "a job")
        return replace(
            verdict, subject=verdict.subject or settings.subject, terms=verdict.terms or settings.terms
        )

    return replace(
        state,
        verdict=filled(state.verdict),
        inherited=state.inherited or filled(state.verdict) != state.verdict,
        holds=tuple(
            replace(hold, verdict=filled(hold.verdict)) if hold.verdict else hold for hold in state.holds
        ),
    )


def earlier_gates(table: GateTable, job_or_table: str) -> list[str]:
    """Returns the gates that judged a team's job or a catalog table in format 1, which had no markers."""
    return [item["sk"]["S"] for item in table.partition(f"#judges#{job_or_table}")]


def _landed(old: _State, newest_first: Iterable[_Entry]) -> list[VerdictSummary]:
    """Returns the landed breaches, oldest first.

    Where the record has only the newest, the history has the rest. While any breach is landed, every entry's
    verdict is the newest one, back to an entry that holds the whole list or has none.
    """
    if old.landed_breach is None or old.earlier_landed is not None:
        return [*(old.earlier_landed or ()), old.landed_breach] if old.landed_breach else []
    found = {old.landed_breach.run_id: old.landed_breach}
    for entry in newest_first:
        if entry.landed_breaches is not None:
            for breach in reversed(entry.landed_breaches):
                found.setdefault(breach.run_id, breach)
            break
        if not (entry.verdict and entry.verdict.closes and entry.verdict.landed):
            break
        found.setdefault(entry.verdict.run_id, entry.verdict)
    return list(reversed(found.values()))


def _ended(old: _State, warning: VerdictSummary | None) -> Iterator[EndedRun]:
    """Yields the runs that the state knew to have ended, so that their reports cannot count again.

    They are given no start, as the holds that they had not cleared must stand.
    """
    never = datetime.fromtimestamp(0, timezone.utc)
    if old.judged and not warning:
        yield EndedRun(Run(old.judged.run_id, never, never), old.judged.at, "verdict")
    if old.ended and not (old.judged and not warning and old.judged.run_id == old.ended.run_id):
        yield EndedRun(Run(old.ended.run_id, never, never), old.ended.at, "nothing_judged")
    if old.fault:
        yield EndedRun(Run(old.fault.run_id, never, never), old.fault.at, "failure")
