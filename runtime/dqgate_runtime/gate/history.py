"""Makes the entries of a gate's history, and picks those that a person wants to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime

from dqgate_runtime.gate.record import GateRecord, HistoryEntry, VerdictSummary, clipped
from dqgate_runtime.gate.status import GateStatus, failure_text

NO_NEW_DATA = "No new data."
NOTHING_JUDGED = "The run judged nothing."

_EARLY_WARNINGS = ("warn_of_breach", "close_before_load")
_ALWAYS_NEWS = ("record_fault", "close_before_load", "deployed")


def entry_for(
    change: str,
    old: GateRecord,
    new: GateRecord,
    status: GateStatus,
    now: datetime,
    by: str | None = None,
    note: str | None = None,
    recorded: VerdictSummary | None = None,
) -> HistoryEntry:
    """Describes the change from one record to the next. `status` is how the new one reads."""
    before, after = old.state, new.state
    # A graver reason, such as a closing by hand, may hide a failure from the reading.
    if after.failure and after.failure != before.failure and status.reason != "run_failed":
        note = note or failure_text(after.holding("failed_run")[-1])
    return HistoryEntry(
        revision=new.revision,
        at=now,
        change=change,
        open=status.open,
        reason=status.reason,
        explanation=status.explanation,
        condition=after.condition,
        previous_condition=before.condition,
        verdict=status.verdict,
        recorded=recorded if recorded and not before.has_judged(recorded.run_id) else None,
        by=by,
        note=note and clipped(note, 2000),
        previous_news=before.last_news,
    )


def is_news(entry: HistoryEntry) -> bool:
    """Tells whether the entry says more than that a run began, or ended with nothing to do."""
    has_changed = entry.condition != entry.previous_condition or entry.change in _ALWAYS_NEWS
    return bool(has_changed or entry.recorded or entry.by or entry.note not in (None, NO_NEW_DATA))


def news(newest_first: Iterable[HistoryEntry]) -> Iterator[HistoryEntry]:
    """Yields the entries that are news, less a run's early warning once its verdict is in."""
    judged = set()
    for entry in filter(is_news, newest_first):
        if entry.recorded:
            judged.add(entry.recorded.run_id)
        elif entry.change in _EARLY_WARNINGS and entry.verdict and entry.verdict.run_id in judged:
            continue
        yield entry
