"""Commits a batch to the target so that a retry cannot load it twice.

A batch is written to the journal as `open` before it is read, and as `decided` before its one atomic
commit, which stamps the target with its id. Whatever comes before that commit can be undone, and
whatever comes after it can be repeated. So a run that finds a batch pending asks the target which side
of the commit the last run died on. A refused batch goes the same way, and its commit is its copy to the
holding table.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from dqgate_glue.commit.held_rows import HeldRows
from dqgate_glue.failures import Progress, tolerated
from dqgate_glue.journal.records import Batch, BatchDetails, FailedFiles
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import SourceObject
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.results import ResultTables
from dqgate_glue.targets.base import BatchTarget
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.gate import Gate, LeaseLost
from dqgate_runtime.gate.record import Run, utc_now
from dqgate_runtime.verdict import Verdict

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Committer:
    run: Run
    gate: Gate
    journal: Journal
    target: BatchTarget
    quarantine: Quarantine
    held_rows: HeldRows
    results: ResultTables
    publish_metrics: Callable[[Verdict], None]
    progress: Progress
    has_own_task: bool = False
    """Whether the run carries out a command or is narrowed, and so does not look for all that waits."""
    inherited_backlog: bool = False
    """Whether an earlier run left files waiting that this one will not look for."""

    def begin(self, batch: Batch) -> None:
        """Records a batch before anything is written for it, so that a later run can undo that."""
        self.gate.require_lease(self.run)
        self.journal.save_pending(batch)

    def require_lease(self, batch: Batch) -> None:
        """Raises if another run may be at work, after taking back what this one has written for the batch."""
        try:
            self.gate.require_lease(self.run)
        except LeaseLost:
            # The other run has looked for leftovers already. A release or a discard shares its id with others.
            if batch.kind in ("batch", "replay"):
                self._undo(batch)
            raise

    def announce(self, batch: Batch) -> None:
        """Closes the gate before rows that breach the contract are written."""
        if batch.kind == "batch" and batch.rows_loaded and batch.summary and batch.summary.closes:
            self.gate.close_before_load(batch.run, batch.summary)

    def commit(
        self, batch: Batch, report: BatchDetails | None = None, to_hold: DataFrame | None = None
    ) -> Batch | None:
        """Decides, commits and finishes a staged batch. Returns None, with all undone, if it must be staged again."""
        _require_balance(batch)
        self.require_lease(batch)
        batch = replace(batch, state="decided", decided_at=utc_now())
        if report:
            self.journal.save_report(report)
        # A batch with nothing to commit stands from here on, and any other once it is committed.
        self.journal.save_pending(batch)
        if to_hold:
            self.progress.begin("copying the batch to the holding table")
            _require_balance(replace(batch, rows_held=self.held_rows.hold(batch, to_hold)))
        elif batch.commits:
            self.gate.require_lease(self.run)
            if not self.target.commit(batch):
                self._undo(batch)
                return None
        self.finish(batch, report)
        return batch

    def finish(self, batch: Batch, report: BatchDetails | None = None, *, again: bool = False) -> None:
        """Does everything that follows the commit. `again` says that some of it may have been done."""
        self.progress.begin("recording the batch")
        self.gate.require_lease(self.run)
        ledger = self.journal.ledger
        if batch.kind == "discard":
            is_by_name = bool(batch.command and batch.command.files)
            ledger.record_discarded(
                batch.objects if batch.settles_refusal or is_by_name else ledger.not_overtaken(batch.objects),
                sent_by=batch.summary.at if batch.summary and not is_by_name else None,
            )
        elif batch.removal:
            self._forget(batch.removal.batch_ids)
            ledger.record_removal(batch)
        elif not batch.refused:
            ledger.record_landed(batch, self.target.id, keeps_order=self.target.write_mode.kind == "merge")
            self.quarantine.settle(batch)
        self.results.write(batch, report, again=again)

        batch = replace(
            batch, state="refused" if batch.refused else "discarded" if batch.kind == "discard" else "landed"
        )
        self.journal.save_finished(batch)
        self._update_failed(batch)
        if batch.removal:
            self.held_rows.take_back(batch)
        elif batch.kind != "replay":
            self.held_rows.settle(batch)

        self.progress.begin("writing to the gate")
        self._tell_gate(batch)
        if report:
            with tolerated("publish the metrics"):
                self.publish_metrics(report.verdict)
        # The gate has had this run's last word, and the next run can repeat all of the above.
        with tolerated("close the batch's record"):
            self.journal.clear_pending()

    def recover(self, pending_in: Journal) -> Batch | None:
        """Finishes or undoes the batch of a run that died, this gate's or its predecessor's. Returns it if finished."""
        self.progress.begin("looking for an interrupted batch")
        batch = pending_in.pending()
        if batch is None:
            return None
        if not self._stands(batch):
            self.progress.begin(f"undoing batch {batch.id} of run {batch.run.id}")
            self.target.undo(batch)
        # A run that was only slow may have committed just now. With its staged rows gone, it no longer can.
        if self._stands(batch):
            log.info("Run %s committed batch %s and did not finish. Finishing it.", batch.run.id, batch.id)
            self.finish(batch, pending_in.report() if batch.kind == "batch" else None, again=True)
            return batch

        self.quarantine.undo(batch)
        if batch.kind == "batch":
            self._add_failed(batch.objects)
        if batch.removal:
            self.held_rows.holding.remove([kept.id for kept in batch.removal.kept])
        # A rollback takes the rows away, and leaves the target's note that they were loaded.
        last_load = self.target.last_load() if batch.state == "decided" else None
        if last_load and last_load.at == batch.run.started_at:
            self.journal.ledger.record_undone(batch.run)
        # A release has the id of the refused batch, whose record must stay.
        if batch.kind != "release":
            self.journal.save_finished(replace(batch, state="abandoned", rows_loaded=0))
        self.journal.clear_pending()
        return None

    def _update_failed(self, batch: Batch) -> None:
        old, refused, uris = self.journal.failed(), self.journal.refused(), batch.uris
        if batch.kind == "batch":
            may_wait = batch.backlog or batch.refused or self.has_own_task
            new = FailedFiles(tuple(file for file in old.objects if may_wait and file.uri not in uris))
        else:
            new = replace(old, unreadable=()) if batch.has_all(old.unreadable) else old
        if new != old:
            self.journal.set_failed(new)
        if batch.kind == "discard" and refused:
            self._add_failed([file for file in refused.objects if batch.has_all([file])])

    def _add_failed(self, files: Sequence[SourceObject]) -> None:
        old = self.journal.failed()
        by_name = {file.uri: file for file in (*old.objects, *files)}
        self.journal.set_failed(replace(old, objects=tuple(by_name.values())))

    def _stands(self, batch: Batch) -> bool:
        if batch.state != "decided":
            return False
        if batch.refused and batch.has_copy:
            return batch.id in self.held_rows.holding.batch_ids()
        return not batch.commits or self.target.has_landed(batch)

    def _undo(self, batch: Batch) -> None:
        self.target.undo(batch)
        self.quarantine.undo(batch)

    def _forget(self, batch_ids: Sequence[str]) -> None:
        """Removes all that is left of batches whose rows are no longer to count."""
        for batch in filter(None, map(self.journal.finished, reversed(batch_ids))):
            self.quarantine.restore(batch)
            self._undo(batch)
            self.journal.save_finished(replace(batch, state="rolled_back"))

    def _tell_gate(self, batch: Batch) -> None:
        backlog = batch.backlog or self.inherited_backlog
        if batch.command and (removal := batch.removal):
            self.gate.complete_rollback(
                batch.run,
                batch.command,
                batch_ids={*removal.batch_ids, *batch.command.batches},
                refusal=batch.summary if removal.refused else None,
                verdict=removal.verdict,
                note=_outcome_of_command(batch),
            )
        elif batch.command:
            self.gate.complete_command(
                batch.run,
                batch.command,
                note=_outcome_of_command(batch),
                batch_emptied=batch.settles_refusal,
                backlog=backlog,
            )
        elif batch.summary:
            # Another run would only refuse the same files again.
            self.gate.record_verdict(batch.run, batch.summary, backlog=backlog and not batch.refused)


def _require_balance(batch: Batch) -> None:
    """Raises unless each row that was read has gone exactly one way. The parts are counted where they were written."""
    fates = batch.fates
    if batch.kind != "discard" and (sum(fates.values()) != batch.rows_total or min(fates.values()) < 0):
        raise UnfinishedError(
            f"{batch.rows_total} rows were read, and {batch.fates_in_words}, so nothing was committed. "
            "A transform or a rule that gives other results each time it runs can cause this."
        )


def _outcome_of_command(batch: Batch) -> str:
    if batch.command and batch.command.files:
        return f"Discarded {', '.join(sorted(batch.uris))}."
    if removal := batch.removal:
        held = f"{batch.rows_held} {'row is' if batch.rows_held == 1 else 'rows are'} held."
        then = held if removal.kept else "The next run loads what is left of it above."
        return f"Rolled back batch {', '.join(removal.batch_ids)}. {then}"
    if batch.kind == "discard":
        return f"Discarded batch {batch.id}."
    origin = "quarantined rows" if batch.kind == "replay" else f"rows of batch {batch.id}"
    if batch.rows_loaded == batch.rows_total:
        return f"Loaded {batch.rows_loaded} of {batch.rows_total} {origin}."
    return f"Loaded {batch.rows_loaded} of {batch.rows_total} {origin}: {batch.fates_in_words}."
