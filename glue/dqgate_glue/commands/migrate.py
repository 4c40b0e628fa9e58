"""Takes over the ledger, batches and rows of a renamed or moved gate, from the copy that `dqgate migrate` made.

Each step can be repeated. From the first to the last, the journal names the migration as unfinished and no
other run does anything, so a run that is killed halfway cannot lead to a row being loaded twice.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from dqgate_glue.commands.migrate_rows import CopiedRows
from dqgate_glue.commit.held_rows import left_over
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import tolerated
from dqgate_glue.journal.records import Batch, Migrations
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.targets.base import BatchTarget
from dqgate_runtime import codec, migration
from dqgate_runtime.errors import InputError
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
        committer.gate.complete_command(committer.run, command, note=note)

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
        replace(self.committer, target=self.target_of(origin.gate_id)).recover(pending_in)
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
            else:
                self._add_held(old, rows)
        rows.add_quarantine(committer.quarantine, journal)
        rows.copy_table("replayed")
        rows.add_tombstones()

    def _add_held(self, old: Journal, rows: CopiedRows) -> None:
        """Keeps, beside this gate's own, the old gate's held rows whose files this gate has not taken since."""
        journal, refused = self.committer.journal, old.refused()
        old_batches = list(filter(None, (*old.held(), refused)))
        old_ids = {batch.id for batch in old_batches}
        own_held = [batch for batch in journal.held() if batch.id not in old_ids]
        uris = [file.uri for batch in old_batches for file in batch.objects]
        taken = {
            *journal.ledger.look_up("landed", uris),
            *journal.ledger.look_up("discarded", uris),
            *(file.uri for batch in filter(None, (*own_held, journal.refused())) for file in batch.objects),
        }
        since = Batch("", self.committer.run, objects=tuple(SourceObject(uri, "") for uri in taken))
        if left := left_over(old.held(), refused, since):
            counts = rows.add_held(left)
            counted = [replace(batch, rows=counts.get(batch.id, batch.rows)) for batch in left]
            journal.set_held([*counted, *own_held])
