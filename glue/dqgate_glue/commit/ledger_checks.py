"""Makes sure that the ledger and the target agree before the ledger decides what is new."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from dqgate_glue.deployment import Deployment
from dqgate_glue.frames import FILE_HASH, SOURCE_FILE, note
from dqgate_glue.journal.ledger import Ledger, LedgerHead
from dqgate_glue.journal.records import Batch, LandedBatch
from dqgate_glue.journal.store import Journal
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.targets.base import BatchTarget, TargetHistory
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Run

log = logging.getLogger(__name__)

EVERYTHING = ("/",)
"""The backfill that starts over, if the target has lost what the job loaded."""


@dataclass(frozen=True)
class TargetCheck:
    """Compares the job's commits with the target's history."""

    run: Run
    gate: Gate
    journal: Journal
    source: BatchSource
    target: BatchTarget
    quarantine: Quarantine
    has_key: bool
    """Whether a row that the target has already is left out."""

    def reconcile(self, *, is_vouched_for: bool) -> str | None:
        """Lets the batches that were rolled back wait again. Returns the cause if the target is beyond that.

        :param is_vouched_for: Whether the gatekeeper says that the target has the rows that it should.
        """
        ledger = self.journal.ledger
        head = ledger.head
        if head.target_id is None:
            return None
        history, cause = trace_commits(head, self.target)
        if history is None:
            return cause
        if cause := self._returned_rows(history.undone):
            if is_vouched_for:
                return cause
            raise InputError(cause)  # starting over would leave those rows in
        self._reopen(history.undone)
        ledger.record_checked(
            history.snapshot_id
            if head.commits and history.snapshot_id != head.commits[-1].snapshot_id
            else None
        )
        return None

    def start_over(self, row_tables: RowTables) -> None:
        """Lets all that is in the source wait again. Its files will bring their bad rows again too."""
        self._require_none_doubled()
        log.warning("Starting over. The rows of files that have left the source cannot be loaded again.")
        ledger = self.journal.ledger
        self._note_moved_files()
        if stored := self.quarantine.waiting():
            origins = (
                stored.select(SOURCE_FILE, note(stored, FILE_HASH))
                .dropna(subset=SOURCE_FILE)
                .distinct()
                .collect()
            )
            by_name, by_content = (
                ledger.landed({uri for uri, _ in origins}),
                ledger.landed_as(found for _, found in origins),
            )
            present = {
                (uri, content): file
                for uri, content in origins
                if (file := by_content.get(content) or by_name.get(uri)) and content in (None, file.content)
            }
            changed = set(self.source.changed(list(present.values())))
            self.quarantine.remove_files(
                [origin for origin, file in present.items() if file.uri not in changed]
            )
        if (versions := row_tables.table("versions")).exists():
            versions.clear()
        ledger.start_over(self.run)

    def accept(self) -> None:
        """Takes the target as it is, since the gatekeeper says that it has the rows that it should."""
        history = self.target.history((), None)
        snapshot_id = history.snapshot_id if history else None
        self.journal.ledger.take_target_as_it_is(self.target.id if snapshot_id else None, snapshot_id)

    def _require_none_doubled(self) -> None:
        """Refuses to append all again to a table that still has some of it, unless a key tells which."""
        target = self.target
        if self.has_key or target.write_mode.replaces_rows or target.last_load() is None:
            return
        if (schema := target.schema()) and (rows := target.read(schema)) and not rows.isEmpty():
            raise InputError(
                f"{target.id} may still have rows of this source, which starting over would double. Delete its rows "
                "first, or give the contract a primary key."
            )

    def _returned_rows(self, undone: Sequence[LandedBatch]) -> str | None:
        """Explains if the target was moved back to where it has rows that `dqgate rollback` took out."""
        for commit in undone:
            batch = self.journal.finished(commit.id)
            removal = batch.removal if batch else None
            history = self.target.history(removal.commits, None) if removal else None
            if removal and history and len(history.undone) < len(removal.commits):
                return (
                    f"{self.target.id} was moved back to a snapshot that has the rows of batch "
                    f"{', '.join(removal.batch_ids)}, which was rolled back. Move it to snapshot {commit.snapshot_id}, "
                    "or to one from before that batch. Or mend it yourself, and use `dqgate discard --waiting`."
                )
        return None

    def _note_moved_files(self) -> None:
        """A file that has only moved is not lost, and keeps its time."""
        while copies := self.source.copies():
            self.journal.ledger.record_copies(copies)

    def _reopen(self, undone: Sequence[LandedBatch]) -> None:
        ledger = self.journal.ledger
        if undone:
            self._note_moved_files()
        restated: set[str] = set()
        for commit in reversed(undone):
            if (batch := self.journal.finished(commit.id)) is None:
                raise InputError(
                    f"Batch {commit.id} was rolled back, and its record is missing. Restore {self.journal.uri}batches/."
                )
            if batch.removal:  # the batches that it took out have gone with it
                ledger.record_rollback(replace(batch, objects=(), partitions={}), {})
                continue
            self._let_wait(batch, is_replaced=bool(batch.partitions) and batch.partitions.keys() <= restated)
            restated.update(batch.partitions if batch.restates else ())

    def _let_wait(self, batch: Batch, *, is_replaced: bool) -> None:
        """Lets a batch's files wait again, with the gate closed.

        :param is_replaced: Whether a later batch, which waits again too, had replaced all its rows.
        """
        log.warning("Batch %s was rolled back out of the target. Its rows wait to be loaded again.", batch.id)
        ledger, unchanged = self.journal.ledger, batch.unchanged
        present = {
            file.uri: ledger.present_version(file) for file in batch.objects if file.uri not in unchanged
        }
        lost = set(self.source.lost(list(present.values()), batch.previous_etags))
        # The rows of a late release came from their copy, which has gone with it.
        missing = batch.uris if batch.is_late else lost
        self.gate.note_undone(self.run, batch.id, [] if is_replaced else sorted(missing))
        self.target.undo(batch)
        self.quarantine.restore(batch)
        # Files that are judged again will bring their bad rows again.
        again = {uri for uri, file in present.items() if file.uri not in lost}
        # Files that it only read again have just had their earlier bad rows put back.
        again |= {file.uri for file in batch.objects if file.content and file.uri in unchanged}
        self.quarantine.undo(batch, only_files=None if again == batch.uris else again)
        names = {file.uri for file in present.values()}
        previous = {uri: batch.previous_etags.get(uri) for uri in batch.uris}
        self.journal.save_finished(replace(batch, state="rolled_back"))
        ledger.record_rollback(batch, {**dict.fromkeys(names), **previous})


def trace_commits(head: LedgerHead, target: BatchTarget) -> tuple[TargetHistory | None, str | None]:
    """Returns what has become of the job's commits, or else why that cannot be told."""
    if head.target_id != target.id:
        return None, f"The job has loaded {head.target_id}, and its target is now {target.id}."
    history = target.history(head.commits, head.checked_snapshot)
    if history is None:
        return None, f"The target, {target.id}, has been dropped since the job loaded it."
    if not history.is_traced:
        return (
            None,
            f"The history of {target.id} does not show the job's last commit, so the table may lack its rows.",
        )
    if head.has_earlier_commits and len(history.undone) == len(head.commits) > 0:
        return None, f"{target.id} was rolled back to before all the commits that the job remembers."
    return history, None


def lost_target_error(cause: str, gate_id: str) -> InputError:
    return InputError(
        f"{cause} To load all that is in the source again, use `dqgate run {gate_id} --backfill /`. If the target has "
        f'every row that it should have, say so with: dqgate discard {gate_id} --waiting --reason "..."'
    )


def require_same_hub(ledger: Ledger, deployment: Deployment) -> None:
    """Refuses a ledger whose verdicts are in another gate table, as when a new hub takes over the old one's bucket."""
    if ledger.head.gate_table not in (None, deployment.gate_table):
        raise _must_migrate(
            f"another hub (gate table {ledger.head.gate_table})", deployment.gate_id, deployment
        )


def require_current_ledger(
    ledger: Ledger, target: BatchTarget, deployment: Deployment, *, is_read_whole: bool
) -> None:
    """Refuses to go on if the target has had a load from this source that the ledger does not know of."""
    last_load, known_until = target.last_load(), ledger.head.known_until
    if last_load is None or (known_until and known_until >= last_load.at):
        return
    if last_load.journal != deployment.own_uri:
        old_gate_id = PurePosixPath(last_load.journal).name
        other = "another hub" if old_gate_id == deployment.gate_id else "another gate"
        raise _must_migrate(other, old_gate_id, deployment)
    if not is_read_whole:
        raise InputError(
            "The target has rows from this source that this job's ledger does not know of, so it would load them "
            f"again. Restore {ledger.uri}, or skip all that is now in the source with "
            f'dqgate discard {deployment.gate_id} --waiting --reason "..."'
        )


def _must_migrate(other: str, old_gate_id: str, deployment: Deployment) -> InputError:
    return InputError(
        f"This source was last loaded into the target under {other}, which has its verdicts and its ledger. "
        f"Carry them over with: dqgate migrate {old_gate_id} {deployment.gate_id}"
    )
