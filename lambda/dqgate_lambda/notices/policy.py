"""Decides which changes of a gate people hear of. Programs get an event for every one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dqgate_lambda.notices.digest import Backlog
from dqgate_runtime.gate.record import HistoryEntry
from dqgate_runtime.gate.status import GateStatus

REMIND_AFTER = timedelta(hours=24)
HOLD_BACK = timedelta(hours=6)
AWAIT_JOB = timedelta(minutes=2)
_REMEMBER = timedelta(hours=24)
_MAX_REMEMBERED = 20

HALTED_ABOVE = "upstream_closed:halts"
SILENT = "no new data for a long time"
_SILENT_AFTER_GAPS = 4
_SHORTEST_SILENCE = timedelta(days=1)
# Until a feed has shown its rhythm, it may be a monthly one.
_SILENCE_OF_A_NEW_FEED = timedelta(days=35)
_BATCHES_OF_A_RHYTHM = 3
_REMEMBER_GAP = timedelta(days=35)

HEADLINES = {
    "passed": "passed",
    "warned": "passed with warnings",
    "tolerated": "breached",
    "released": "breach released",
    "waived": "failed rules waived",
    "overridden": "opened by hand",
    "breached": "breached",
    "breach_landed": "breached",
    "run_failed": "run failed",
    "stale": "verdict too old",
    "no_verdict": "no verdict",
    "unjudged": "not judged",
    "upstream_closed": "a gate above is closed",
    "unmigrated": "waiting to be migrated",
    "closed_by_hand": "closed by hand",
    "migrated": "migrated to another gate",
}
# Changes that people hear of although the gate reads as it did.
_DECISIONS = {
    "override_open": "overrides changed",
    "override_close": "overrides changed",
    "override_waive": "overrides changed",
    "clear_overrides": "overrides changed",
    "release": "breach released",
    "rollback": "batch rolled back",
    "pause": "runs paused",
    "unpause": "pause ended",
    "migrate": "state migrated",
}


@dataclass(frozen=True)
class PastNotice:
    condition: str
    at: datetime


@dataclass(frozen=True)
class Rhythm:
    """How often a feed brings a batch."""

    last_batch_at: datetime
    batches: int = 1
    longest_gap_seconds: float = 0
    """The longest recent gap between batches, so that a night or a weekend is not taken for silence."""
    gap_ended_at: datetime | None = None

    def with_batch(self, at: datetime) -> Rhythm:
        gap, later = (
            (at - self.last_batch_at).total_seconds(),
            replace(self, last_batch_at=at, batches=self.batches + 1),
        )
        is_forgotten = self.gap_ended_at is None or at - self.gap_ended_at > _REMEMBER_GAP
        if gap >= self.longest_gap_seconds or is_forgotten:
            return replace(later, longest_gap_seconds=gap, gap_ended_at=at)
        return later

    def is_silent(self, now: datetime) -> bool:
        shortest = _SHORTEST_SILENCE if self.batches >= _BATCHES_OF_A_RHYTHM else _SILENCE_OF_A_NEW_FEED
        return now - self.last_batch_at > max(
            shortest, timedelta(seconds=_SILENT_AFTER_GAPS * self.longest_gap_seconds)
        )


@dataclass(frozen=True)
class Told:
    """What a gate's owners have been told, as of one revision."""

    revision: int
    open: bool
    """How the gate read at that revision."""
    condition: str
    """The condition that the last notice gave."""
    told_open: bool
    """Whether the last notice called the gate open."""
    at: datetime
    """When the last notice was sent."""
    run_id: str | None = None
    """The run behind the last notice."""
    recent: tuple[PastNotice, ...] = ()
    """The changes of condition that were announced in the last day."""
    held_since: datetime | None = None
    """When the gate came to a condition whose notice is being held back."""
    rhythm: Rhythm | None = None
    quarantine: Backlog | None = None

    @classmethod
    def of(cls, entry: HistoryEntry, now: datetime) -> Told:
        """Returns the state in which this entry is the last that people heard of."""
        return cls(
            entry.revision,
            entry.open,
            entry.condition,
            entry.open,
            now,
            entry.verdict.run_id if entry.verdict else None,
        )


def consider(
    told: Told, entry: HistoryEntry, now: datetime, *, is_told_above: bool, job_will_add: bool = False
) -> tuple[str | None, Told]:
    """Returns the headline of the entry's notice, or None if it gets none, and what has then been told.

    `is_told_above` says that the owners hear from elsewhere of the gate above that has closed this one.
    `job_will_add` says that Glue has reported a breach of which the job is about to give the files and the rows.
    """
    # A catalog run gives a verdict whether or not data has come, so it shows no rhythm.
    if (batch := entry.recorded) and not batch.terms:
        told = replace(told, rhythm=told.rhythm.with_batch(batch.at) if told.rhythm else Rhythm(batch.at))
    quiet = replace(told, revision=entry.revision, open=entry.open)
    if entry.change == "rollback" and entry.reason == "upstream_closed":  # it follows the one above
        return None, replace(
            quiet, held_since=None, condition=told.condition if told.told_open else entry.condition
        )
    if entry.change == "rollback" and entry.reason == "unjudged" and told.held_since:
        return None, replace(quiet, held_since=entry.at)
    is_told = (entry.condition, entry.open) == (told.condition, told.told_open)
    if is_told_above and has_rows_from_above(entry) and not is_told:
        quiet = replace(quiet, held_since=entry.at)  # until the gates above reopen, and its turn has come
    elif is_told_above or is_told:
        quiet = replace(quiet, held_since=None)
    elif job_will_add:
        return None, replace(quiet, held_since=entry.at)
    elif not _is_held_back(told, entry):
        headline = _DECISIONS["rollback"] if entry.change == "rollback" else HEADLINES[entry.reason]
        return headline, after_notice(told, entry, now)
    elif entry.condition != entry.previous_condition:
        quiet = replace(quiet, held_since=entry.at)

    landed = entry.verdict and entry.verdict.landed and entry.verdict.closes
    if landed and entry.verdict and entry.verdict.run_id != told.run_id and not entry.by:
        headline = "breached again"
    elif entry.by and entry.change in _DECISIONS:
        headline = _DECISIONS[entry.change]
    elif entry.recorded and entry.recorded.anomalies:
        headline = "anomaly observed"
    else:
        return None, quiet
    return headline, after_notice(told, entry, now)


def has_rows_from_above(reading: HistoryEntry | GateStatus) -> bool:
    return reading.reason == "breach_landed" and bool(reading.verdict and reading.verdict.is_from_above)


def is_closed_from_above(reading: HistoryEntry | GateStatus) -> bool:
    """Tells whether the reading is part of an incident at a gate above."""
    return reading.reason == "upstream_closed" or has_rows_from_above(reading)


def overdue_headline(told: Told, status: GateStatus, now: datetime, *, is_reminded_above: bool) -> str | None:
    """Returns the headline of a notice that the passing of time has made due, if there is one."""
    if told.held_since and has_rows_from_above(status):
        return None if is_reminded_above else HEADLINES[status.reason]
    if told.held_since and now - told.held_since >= (AWAIT_JOB if status.reason == "breached" else HOLD_BACK):
        return HEADLINES[status.reason]
    if status.halts and not (is_reminded_above or told.held_since) and now - told.at >= REMIND_AFTER:
        return f"reminder, {HEADLINES[status.reason]}"
    if status.open and told.rhythm and told.rhythm.is_silent(now):
        return SILENT
    return None


def after_notice(told: Told, entry: HistoryEntry, now: datetime) -> Told:
    recent = told.recent
    is_the_feeds_doing = not entry.by and told.condition not in ("no_verdict", "closed_by_hand")
    if entry.condition != told.condition and is_the_feeds_doing:
        recent = (*recent, PastNotice(entry.condition, entry.at))[-_MAX_REMEMBERED:]
    return replace(Told.of(entry, now), recent=recent, rhythm=told.rhythm, quarantine=told.quarantine)


def is_alternating(told: Told, entry: HistoryEntry) -> bool:
    """Tells whether the pass after this run's entry would be held back, so that its notice can say so."""
    return entry.condition != "passed" and not entry.by and _is_worn_out(told, "passed", entry.at)


def _is_held_back(told: Told, entry: HistoryEntry) -> bool:
    """Tells whether this is an open reading that keeps coming and going, and has not yet lasted two runs.

    Bad news is never held back, nor is the end of a pass. So the last notice can be worse than the truth,
    but never calls failing data good. Two closed readings are announced only if they last, as the next run
    mends them: a table that waits to be judged, and a verdict that grew old while a gate above was closed.
    """
    has_aged_below = entry.reason == "stale" and (
        entry.previous_condition == HALTED_ABOVE or (entry.previous_condition == "stale" and told.held_since)
    )
    if (entry.reason == "unjudged" or has_aged_below) and not entry.by:
        return True
    has_lasted = entry.recorded is not None and entry.condition == entry.previous_condition
    is_routine = entry.reason in ("passed", "warned", "tolerated") and not entry.by
    return (
        is_routine
        and told.condition != "passed"
        and not has_lasted
        and _is_worn_out(told, entry.condition, entry.at)
    )


def _is_worn_out(told: Told, condition: str, at: datetime) -> bool:
    times = sum(past.condition == condition and at - past.at < _REMEMBER for past in told.recent)
    # Between two open readings a pass gives way first, so that the last word is the warning.
    return times >= (1 if condition == "passed" and told.told_open else 2)
