"""Takes over the ledger, batches and rows of a renamed or moved gate, from the copy that `dqgate migrate` made.

Each step can be repeated. From the first to the last, the journal names the migration as unfinished and no
other run does anything, so a run that is killed halfway cannot lead to a row being loaded twice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.commands.upgrade import Upgrade
from dqgate_glue.commit.held_rows import left_over
from dqgate_glue.commit.ledger_checks import trace_commits
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import tolerated
from dqgate_glue.frames import ROW_ID
from dqgate_glue.journal.records import Batch, HeldBatch, Migrations
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_glue.tables.holding import BATCH_PROPERTY, Holding, of_batches
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.row_tables import BATCH_ID, RowTables
from dqgate_glue.targets.base import BatchTarget
from dqgate_glue.targets.iceberg_merge import add_versions
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import migration
from dqgate_runtime.gate.record import Command


def require_none_unfinished(journal: Journal, gate_id: str) -> None:
    if old_id := journal.migrations().unfinished:
        raise InputError(f"A migration was interrupted. Finish it with: dqgate migrate {old_id} {gate_id}")


@dataclass(frozen=True)
class Migration:
    """Carries out one `migrate` command. `target_of` opens the target with another gate's stamp and branches."""

    committer: Committer
    store: ObjectStore
    row_tables: RowTables
    target_of: Callable[[str], BatchTarget]
    upgrade: Callable[[BatchTarget], Upgrade]

    def carry_out(self, command: Command) -> None:
        committer, (folder,) = self.committer, command.files
        stored = self.store.get(folder + migration.ORIGIN)
        if stored is None or not folder.startswith(committer.journal.uri + migration.COPIES):
            raise OrderRefused(f"{folder} is not a copy that `dqgate migrate` has made. Migrate again.")
        try:
            origin = codec.decode(migration.Origin, codec.parse(stored, folder), folder)
            note = self._take_over(origin, folder)
        finally:
            with tolerated("delete the copy"):
                self.store.delete_under(folder)
        if self._has_target_lost_rows():  # as when its database went with the old stack
            what = "The target was found dropped, replaced or rolled back"
            committer.gate.note_change(committer.run.started_at, what)
        committer.gate.complete_command(committer.run, command, note=note)

    def _has_target_lost_rows(self) -> bool:
        """Tells whether the old gate's pass is about rows that are gone. The next run deals with those."""
        head = self.committer.journal.ledger.head
        if head.target_id is None:
            return False
        history, _ = trace_commits(head, self.committer.target)
        return history is None or bool(history.undone)

    def _take_over(self, origin: migration.Origin, folder: str) -> str:
        journal, old = self.committer.journal, Journal(self.store, folder + migration.RECORDS)
        state, inherited = journal.migrations(), old.migrations()
        if state.unfinished != origin.gate_id or origin.folder is None:
            require_none_unfinished(journal, self.row_tables.gate_id)
        if inherited.unfinished:
            raise OrderRefused(
                f"The migration of {inherited.unfinished} to {origin.gate_id} was never finished. Deploy the "
                f"contract as {origin.gate_id} again, finish that one, and then rename it."
            )
        self._require_predecessor([origin.folder, *inherited.folders])

        self.committer.progress.begin(f"taking over from gate {origin.gate_id}")
        source = f"{origin.folder} {origin.database}"
        has_rows = source in state.sources
        if (has_rows or origin.folder is None) and not state.unfinished:
            # A new hub on the old one's bucket and database has them already, under the old gate table's name.
            journal.ledger.save(replace(journal.ledger.head, gate_table=None))
            return "There was no ledger or row to take over."
        if origin.folder != journal.uri:
            self.upgrade(self.committer.target).when_due()
            self.committer.recover(journal)
        if not has_rows:
            journal.save_migrations(replace(state, unfinished=origin.gate_id))
            self._take_batches_and_rows(origin, old, CopiedRows(self.row_tables, folder, origin))
        # Merged again after a replay, the quarantine would bring back rows that have landed.
        done = Migrations(
            tuple(dict.fromkeys((*state.sources, *inherited.sources, source))),
            tuple(dict.fromkeys(filter(None, (*state.folders, *inherited.folders, origin.folder)))),
        )
        journal.save_migrations(replace(done, unfinished=origin.gate_id))
        journal.ledger.take_over(old.ledger)
        pending_in = journal if origin.folder == journal.uri else old
        old_target = self.target_of(origin.gate_id)
        self.upgrade(old_target).run(pending_in)
        replace(self.committer, target=old_target).recover(pending_in)
        journal.save_migrations(done)
        return "The job has taken over its ledger and rows."

    def _require_predecessor(self, folders: list[str | None]) -> None:
        """Refuses a gate other than the one that loaded the target, whose verdict says nothing of these rows."""
        journal, last_load = self.committer.journal, self.committer.target.last_load()
        known_until = journal.ledger.head.known_until
        if last_load is None or last_load.journal in folders or (known_until and known_until >= last_load.at):
            return
        address = PurePosixPath(last_load.journal)
        raise OrderRefused(
            f"Nothing was taken over, because the target was last loaded by the gate whose ledger is in "
            f"{last_load.journal}. Migrate that one: "
            f"dqgate migrate {address.name} {self.row_tables.gate_id} --from-bucket {address.parts[1]}"
        )

    def _take_batches_and_rows(self, origin: migration.Origin, old: Journal, rows: CopiedRows) -> None:
        committer, journal = self.committer, self.committer.journal
        committer.gate.require_lease(committer.run)
        if origin.folder == journal.uri:  # a new hub on the old one's bucket, so only the tables are new
            rows.copy_table("holding")
        else:
            journal.copy_finished_from(old)
            # The old gate's refused batch stays the refused one only if its verdict is carried too.
            if not (committer.gate.record().state.verdict or journal.refused() or journal.held()):
                rows.copy_table("holding", replacing=True)
                journal.set_refused(old.refused())
                journal.set_held(old.held())
                journal.set_failed(old.failed())
            else:
                self._add_held(old, rows)
        rows.add_quarantine(committer.quarantine, journal)
        rows.copy_table("landed")
        rows.copy_table("replayed")
        rows.copy_table("deleted", replacing=True)  # which the upgrade empties
        rows.add_versions()

    def _add_held(self, old: Journal, rows: CopiedRows) -> None:
        """Keeps, beside this gate's own, the old gate's held rows whose files this gate has not taken since."""
        journal, refused = self.committer.journal, old.refused()
        old_batches = list(filter(None, (*old.held(), refused)))
        old_ids = {batch.id for batch in old_batches}
        own_held = [batch for batch in journal.held() if batch.id not in old_ids]
        uris = [file.uri for batch in old_batches for file in batch.objects]
        discarded = journal.ledger.look_up("discarded", uris)
        taken = (
            *(SourceObject(uri, etag) for uri, etag in discarded.items()),
            *journal.ledger.landed(uris).values(),
            *(file for batch in filter(None, (*own_held, journal.refused())) for file in batch.objects),
        )
        since = Batch("", self.committer.run, objects=taken)
        if left := left_over(old.held(), refused, since):
            counts = rows.add_held(left)
            counted = [replace(batch, rows=counts.get(batch.id, batch.rows)) for batch in left]
            journal.set_held([*counted, *own_held])


@dataclass(frozen=True)
class CopiedRows:
    """The rows that `dqgate migrate` has exported to `folder`. Each method can be repeated."""

    tables: RowTables
    folder: str
    origin: migration.Origin

    def copy_table(self, kind: str, *, replacing: bool = False) -> None:
        """Makes this gate's table a copy of the old one, unless it exists and is not to be replaced."""
        table = self.tables.table(kind)
        if (rows := self._read(kind)) is not None and (replacing or not table.exists()):
            batch_id = self.origin.row_tables[kind].get(BATCH_PROPERTY, "")
            table.replace(rows, {BATCH_PROPERTY: batch_id})

    def add_quarantine(self, quarantine: Quarantine, journal: Journal) -> None:
        if (rows := self._read("quarantine")) is None:
            return
        # The newest batch may have been undone by a job that could not reach the old table.
        (newest_id,) = rows.agg(F.max(BATCH_ID)).collect()[0]
        if newest_id and (newest := journal.finished(newest_id)) and newest.state == "abandoned":
            rows = rows.where(~F.col(BATCH_ID).eqNullSafe(newest_id))
        if (table := self.tables.table("quarantine")).exists():
            rows = rows.join(table.read().select(ROW_ID), ROW_ID, "left_anti")
        quarantine.append_stored(rows)

    def add_held(self, batches: Sequence[HeldBatch]) -> dict[str, int]:
        """Adds the rows of these batches' files to the holding table, and returns each batch's count."""
        holding = Holding(self.tables)
        if (rows := self._read("holding")) is not None:
            refused_id = self.origin.row_tables["holding"].get(BATCH_PROPERTY)
            holding.add_earlier(of_batches(rows, batches, refused_id), [batch.id for batch in batches])
        return holding.row_counts()

    def add_versions(self) -> None:
        if (rows := self._read("versions")) is not None:
            add_versions(self.tables.table("versions"), rows)  # a version that is there twice does no harm

    def _read(self, kind: str) -> DataFrame | None:
        if kind not in self.origin.row_tables:
            return None
        return self.tables.catalog.spark().read.parquet(self.folder + migration.rows_file(kind))
