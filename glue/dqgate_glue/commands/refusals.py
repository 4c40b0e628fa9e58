"""The gatekeeper's commands on rows that have not landed: release them unjudged, or discard them.

A discard only makes the job pass files by. The source keeps them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from dqgate_glue import identity
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.commands.rollback import is_from_a_target
from dqgate_glue.commit.held_rows import HeldRows
from dqgate_glue.commit.keys import Keys
from dqgate_glue.commit.loader import Loader, SortedRows, write_attempts
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.errors import OrderRefused
from dqgate_glue.frames import ARRIVAL
from dqgate_glue.journal.records import FATES, Batch
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources.base import BatchSource
from dqgate_runtime.gate import rollbacks
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Command, VerdictSummary


@dataclass(frozen=True)
class Refusals:
    committer: Committer
    journal: Journal
    source: BatchSource
    held_rows: HeldRows

    def find(self, command: Command, refusal: VerdictSummary | None) -> Batch:
        """Returns the batch that the command names, or else the refused one, or else the oldest that has held rows.

        The command is carried out under that batch's id.
        """
        assert command.kind in ("release", "discard")
        refused_id = refusal.batch_id if refusal and refusal.refused else None
        earlier = {held.id: held for held in self.journal.held()}
        batch_id = command.batch_id or refused_id or next(iter(earlier), None)
        if batch_id is None or (batch_id not in earlier and not refused_id):
            raise OrderRefused(f"No batch is refused, so there is none to {command.kind}.")
        if batch_id != refused_id and batch_id not in earlier:
            raise OrderRefused(
                f"Batch {batch_id} is no longer the refused one: a later run has taken its place. "
                "Look at `dqgate status`, and give the command again."
            )
        judged = self.journal.finished(batch_id)
        # The gate hears of a refusal ahead of its commit, which the run may not have lived to make.
        if judged is None or judged.state != "refused":
            raise OrderRefused(
                f"The run that refused batch {batch_id} ended before it had kept the batch, so nothing was changed. "
                f"Judge its files again first: dqgate run {self.committer.gate.id}"
            )

        counts: dict[str, Any] = dict.fromkeys(FATES, 0)
        batch = replace(
            judged,
            run=self.committer.run,
            kind=command.kind,
            state="open",
            command=command,
            branch=None,
            **counts,
        )
        if held := earlier.get(batch_id):
            batch = replace(
                batch, objects=held.objects, rows_total=held.rows, settles_refusal=False, backlog=False
            )
        elif (refused := self.journal.refused()) and refused.id == batch_id:
            batch = replace(batch, objects=refused.objects)
        return replace(
            batch,
            rereads=() if batch.is_late else tuple(batch.uris.intersection(batch.rereads)),
            resent=() if batch.is_late else tuple(batch.uris.intersection(batch.resent)),
            previous_etags=self.journal.ledger.look_up("landed", batch.uris),
            partitions={},
            restates=self.source.is_read_whole and not batch.is_late,
        )

    def release(self, batch: Batch, reader: BatchReader, keys: Keys, loader: Loader) -> None:
        """Loads the very rows that were judged: from their copy, or else from the source."""
        self._require_not_rolled_back_above(batch)
        if batch.is_late and self.source.is_ahead(batch.objects):
            raise OrderRefused(
                f"A run on {batch.objects[0].uri} may still take the rows of batch {batch.id}, which would then land "
                "twice. Nothing was released. Run that first, and settle it if it is refused."
            )
        copy = self._held_copy(batch, reader)
        rows, given = (copy, 0) if copy else self._read_again(batch, reader)
        frame = rows.frame.persist()
        kept = count = frame.count()
        if distinct := keys.without_copies(batch, frame):
            frame, kept = distinct, distinct.persist().count()
        total = max(given, count)
        batch = replace(batch, rows_total=total, rows_filtered=total - count, rows_repeated=count - kept)
        self.committer.begin(batch)
        for _ in write_attempts():
            flagged = keys.against_target(batch, frame)[0]
            if loader.land(batch, SortedRows(flagged, flagged, kept, from_source=copy is None)):
                return

    def discard(self, batch: Batch) -> None:
        """Drops a batch, unless the next run may load its rows again with no rule to stop them."""
        source, gate_id = self.source, self.committer.gate.id
        comes_again = source.is_read_whole and batch.passed and batch.settles_refusal
        if comes_again and source.still_has(batch.objects, ()):
            raise OrderRefused(
                f"Each run reads all of {source.layout.root}, so the rows of batch {batch.id} that are still there "
                "would land again. Nothing was discarded. Roll them back there, which mends this batch. Or mend "
                f"them there yourself, and then load the table as it is: dqgate run {gate_id} --backfill /"
            )
        self.committer.commit(batch)

    def discard_files(self, command: Command) -> None:
        """Drops files without reading them. The rest of a refused batch stays refused."""
        run, refused = self.committer.run, self.journal.refused()
        batch = Batch(
            Batch.new_id(run),
            run,
            "discard",
            objects=self._versions(command.files),
            command=command,
            rows_loaded=0,
        )
        if refused and batch.has_all(refused.objects):
            batch = replace(
                batch, id=refused.id, summary=refused.summary, backlog=refused.backlog, passed=refused.passed
            )
        else:
            batch = replace(batch, settles_refusal=False)
        self.discard(batch)

    def discard_waiting(self, command: Command, gate: Gate) -> None:
        """Counts all that is now in the source as landed, which also mends a ledger that was lost."""
        if refused := self.journal.refused():
            raise OrderRefused(
                f"Batch {refused.id} is refused, and would be skipped. Release or discard it first."
            )
        waiting, run = list(self.source.waiting()), self.committer.run
        gate.require_lease(run)
        if tables := [version for version in waiting if version.is_table]:
            self.journal.ledger.record_discarded(tables, are_skipped=True)
        self.journal.ledger.record_skipped(waiting, run)
        note = "Dropped all that waited in the source." if waiting else "Nothing waited in the source."
        gate.complete_command(run, command, note=note)

    def _require_not_rolled_back_above(self, batch: Batch) -> None:
        """Refuses rows that may have been taken back where they came from. No gate would close on them again."""
        gate, judged = self.committer.gate, self.journal.finished(batch.id)
        files = [file for file in batch.objects if is_from_a_target(file)]
        assert judged
        began, ended = judged.run.started_at, judged.decided_at or gate.clock()
        if not (files and rollbacks.is_rolled_back_above(gate.state(), gate.id, began, ended)):
            return
        if not files[0].is_table:
            may_have_gone = bool(self.source.changed(files))
        else:  # no run judges a batch that was rolled back here again, so the times alone must not bar it
            may_have_gone = not (judged.is_taken_back and self.source.still_has(files, ()))
        if may_have_gone:
            raise OrderRefused(
                f"Batch {batch.id} may have rows that were rolled back above, so nothing was released. Once the "
                f"gates above are open, judge what is left of it: dqgate run {gate.id}. If this batch is still "
                f"held after that, drop it: dqgate discard {gate.id} --batch {batch.id}"
            )

    def _held_copy(self, batch: Batch, reader: BatchReader) -> TypedRows | None:
        stored = self.held_rows.copy_of(batch, reader.needed_columns)
        if stored is None:
            return None
        judged = self.journal.finished(batch.id)
        # Rows that have lost their file's name may be from a file that is no longer part of the batch.
        is_whole = judged is not None and len(judged.objects) == len(batch.objects)
        if not is_whole and not stored.where(identity.file_of(stored).isNull()).isEmpty():
            return None
        rows = reader.read_stored(stored.drop(ARRIVAL), reader.plan)
        return replace(rows, frame=identity.with_arrival(rows.frame, batch.objects))

    def _read_again(self, batch: Batch, reader: BatchReader) -> tuple[TypedRows, int]:
        if changed := self.source.changed(batch.objects):
            # Such a batch always has its copy, and no run judges it as it is.
            advice = (
                "Its held rows do not all name their file. Send those that you want in a new file, and discard it."
                if batch.is_late or batch.is_taken_back
                else "Run the job to judge the source as it is now."
            )
            raise OrderRefused(
                f"No usable copy of batch {batch.id} is kept, and {changed[0]} has changed or gone since it was "
                f"judged. {advice}"
            )
        return reader.read(batch)

    def _versions(self, uris: tuple[str, ...]) -> tuple[SourceObject, ...]:
        """Returns each file as it was last refused or found unreadable, or else as the source or holding has it.

        What has replaced such a file is its mended version or the next delivery, which nobody has seen yet.
        """
        held = {file.uri: file for batch in self.journal.held() for file in batch.objects}
        landed = self.journal.ledger.look_up("landed", uris)
        batch, unreadable = self.journal.refused(), self.journal.failed().unreadable
        judged = {file.uri: file for file in (*(batch.objects if batch else ()), *unreadable)}
        refused = {uri: file for uri, file in judged.items() if landed.get(uri) != file.etag}
        files = []
        for uri in dict.fromkeys(uris):
            file = refused.get(uri) or self.source.find(uri) or judged.get(uri) or held.get(uri)
            if file is None:
                raise OrderRefused(
                    f"{uri} is not a file of the source, {self.source.layout.root}. Nothing was discarded."
                )
            if landed.get(uri) == file.etag:
                raise OrderRefused(
                    f"{uri} has landed already, and a discard does not change the target. Nothing was discarded."
                )
            files.append(file)
        # A rolled-back batch has a file that was renamed under both names.
        same = {(file.content, file.modified_at) for file in files if file.content}
        twins = [
            file
            for file in refused.values()
            if (file.content, file.modified_at) in same and file not in files
        ]
        return (*files, *(file for file in twins if not self.source.find(file.uri)))
