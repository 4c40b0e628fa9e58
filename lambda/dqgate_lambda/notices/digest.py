"""Tells a producer once a day of the rows that keep going to quarantine.

Such a feed reads `tolerated` run after run, so only its first run gets a notice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dqgate_runtime.gate.record import HistoryEntry, VerdictSummary
from dqgate_runtime.gate.status import timestamp

HEADLINE = "daily digest of quarantined rows"
_INTERVAL = timedelta(hours=24)
_MAX_LISTED = 20


@dataclass(frozen=True)
class Backlog:
    """How far a producer has heard of quarantined rows."""

    revision: int
    at: datetime
    has_more: bool = False
    """Whether rows have been quarantined since, with no notice."""

    def is_due(self, now: datetime) -> bool:
        return self.has_more and now - self.at >= _INTERVAL


def after(backlog: Backlog | None, entry: HistoryEntry, *, has_notice: bool) -> Backlog | None:
    """Returns the backlog once this entry has been announced."""
    if not (entry.recorded and entry.recorded.rows_quarantined):
        return backlog
    if has_notice and not (backlog and backlog.has_more):
        return Backlog(entry.revision, entry.at)
    return replace(backlog or Backlog(entry.revision - 1, entry.at), has_more=True)


def lines(since: datetime, verdicts: Sequence[VerdictSummary]) -> Iterator[str]:
    """Sums up the verdicts since the last notice. They come oldest first."""
    split = [verdict for verdict in verdicts if verdict.rows_quarantined]
    quarantined = sum(verdict.rows_quarantined or 0 for verdict in split)
    read = sum(verdict.rows_total or 0 for verdict in verdicts)
    yield (
        f"Since {timestamp(since)}, {quarantined:,} of {read:,} rows went to quarantine, "
        f"from {len(split):,} of {len(verdicts):,} batches."
    )
    by_rule: Counter[str] = Counter()
    for rule in (rule for verdict in split for rule in verdict.failed_rules):
        if rule.severity != "warn" and not rule.waived:
            by_rule[rule.rule] += rule.rows or 0
    for text, rows in by_rule.most_common(_MAX_LISTED):
        yield f"- {text}{row_count(rows)}"
    files = [file for verdict in reversed(split) for file in verdict.files]
    yield from file_lines(files, sum(verdict.file_count for verdict in split))


def row_count(rows: int | None) -> str:
    return f": {rows:,} {'row' if rows == 1 else 'rows'}" if rows else ""


def file_lines(files: Sequence[str], count: int) -> Iterator[str]:
    """Lists the first of `count` files."""
    listed = files[:_MAX_LISTED]
    if listed:
        yield "Files:"
        yield from (f"- {file}" for file in listed)
    if listed and count > len(listed):
        yield f"- and {count - len(listed):,} more"
