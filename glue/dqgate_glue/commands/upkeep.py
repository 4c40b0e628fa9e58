"""Once a day: applies the row retention, compacts the contract's tables, and expires their old snapshots."""

from __future__ import annotations

from datetime import datetime, timedelta

from dqgate_glue.commit.protocol import Committer
from dqgate_glue.failures import tolerated
from dqgate_glue.journal.store import Journal
from dqgate_glue.tables.landed import LandedBreaches
from dqgate_glue.tables.results import ResultTables
from dqgate_glue.tables.row_tables import RowTables
from dqgate_runtime.gate.record import utc_now

INTERVAL = timedelta(days=1)
# Far longer than any query or job that may still be reading an old snapshot.
SNAPSHOTS_KEPT = timedelta(days=1)


def when_due(committer: Committer, row_tables: RowTables, retention_days: int | None) -> None:
    """Does the upkeep if a day has passed. It follows the verdict, and cannot change it or fail the run."""
    with tolerated("keep up the tables"):
        if now := due_at(committer.journal):
            committer.progress.begin("keeping up the tables")
            with tolerated("keep up the target"):
                committer.target.maintain(committer.journal.ledger.head.commits)
            with tolerated("apply the row retention"):
                oldest_kept = now - timedelta(days=retention_days) if retention_days else None
                committer.held_rows.expire(oldest_kept)
                LandedBreaches(row_tables).keep_only(committer.gate.state().landed_breaches, oldest_kept)
                if oldest_kept:
                    committer.quarantine.forget_before(oldest_kept)
            compact_and_expire(committer.results, row_tables, now)


def due_at(journal: Journal) -> datetime | None:
    """Returns the present if the upkeep is due, and notes that it has had its turn. A first run has none to do."""
    now, last = utc_now(), journal.last_upkeep()
    # A little early, or a daily job that starts a minute sooner than yesterday would skip its turn.
    if last and now - last < INTERVAL * 0.9:
        return None
    journal.save_upkeep(now)
    return now if last else None


def compact_and_expire(results: ResultTables, row_tables: RowTables, now: datetime) -> None:
    """Compacts the contract's row tables and its part of the result tables, and expires their old snapshots."""
    # Another contract's job may be at the same result table. Then one of the two gives way until tomorrow.
    for tables, part in ((results.existing(), {"contract": results.plan.name}), (row_tables.existing(), {})):
        for table in tables:
            with tolerated(f"keep up table {table.name}"):
                table.compact(part)
                table.expire_snapshots(now - SNAPSHOTS_KEPT, only_of=part)
