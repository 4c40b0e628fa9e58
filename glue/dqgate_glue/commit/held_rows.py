"""Keeps a refused batch's rows until they land, come again in a later batch, or are discarded.

The next run takes a refused batch's files again, so its copy can usually go. But a file can vanish meanwhile,
as under a lifecycle rule, or be overwritten by the next delivery. Then the copy is all that is left of its rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue import identity
from dqgate_glue.commit import superseded
from dqgate_glue.commit.superseded import GOES
from dqgate_glue.frames import SOURCE_FILE, column, data_columns
from dqgate_glue.journal.records import Batch, HeldBatch
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import SourceObject
from dqgate_glue.tables.holding import Holding, filled_columns
from dqgate_glue.tables.row_tables import BATCH_ID, SUPERSEDED_BY
from dqgate_glue.targets.base import BatchTarget
from dqgate_glue.targets.partitions import Partitioning


@dataclass(frozen=True)
class HeldRows:
    journal: Journal
    holding: Holding
    target: BatchTarget
    primary_key: Sequence[str]

    def hold(self, batch: Batch, rows: DataFrame) -> int:
        """Copies a refused batch to the holding table, in place of the files that it has read again."""
        refused = self.journal.refused()
        left = left_over(self.journal.held(), refused, batch)
        earlier = self._marked(left, batch, rows) or self.holding.rows_of(
            left, refused.id if refused else None
        )
        return self.holding.hold(batch.id, rows, earlier)

    def mark_superseded(self, batch: Batch, rows: DataFrame, landing: DataFrame | None = None) -> None:
        """Marks the held rows that come again in a batch which is not copied itself. It may never be committed."""
        refused = self.journal.refused()
        left = left_over(self.journal.held(), refused, batch)
        if marked := self._marked(left, batch, rows, landing):
            self.holding.rewrite(left, refused.id if refused else None, marked)

    def copy_of(self, batch: Batch, needed: Sequence[str]) -> DataFrame | None:
        """Returns a refused batch's stored rows, without the columns that only other batches have filled."""
        refused = self.journal.refused()
        rows = self.holding.rows_of([_as_held(batch)], refused.id if refused else None)
        if rows is None:
            return None
        total, filled = filled_columns(rows)
        if not (total or batch.is_taken_back or self.holding.batch_id() == batch.id):
            return None
        unused = {*data_columns(rows), BATCH_ID} - {*filled, *needed}
        return rows.select(*(column(name) for name in rows.columns if name not in unused))

    def settle(self, batch: Batch) -> None:
        """Lets go of the held rows that a finished batch has dealt with. It can be repeated."""
        earlier, refused = self.journal.held(), self.journal.refused()
        if not (earlier or refused or batch.refused or self.holding.batch_id()):
            return
        left, refused_id = left_over(earlier, refused, batch), refused.id if refused else None
        still_refused = batch if batch.refused else None
        if refused and not batch.settles_refusal:
            still_refused = replace(refused, objects=_not_taken(refused.objects, batch))
        if left and batch.kind != "discard":  # which has the id of a release that may have died
            self.holding.remove_superseded(batch.id)
        if not (batch.refused and batch.has_copy):
            staying = still_refused if still_refused and still_refused.has_copy else None
            batches = [*left, *([_as_held(staying)] if staying else [])]
            self.holding.keep_only(self.holding.rows_of(batches, refused_id), staying.id if staying else None)
        left = self._recounted(left)
        self._drop_branches([*earlier, refused], [*left, still_refused])
        if left != earlier:
            self.journal.set_held(left)
        self.journal.set_refused(still_refused)

    def take_back(self, rollback: Batch) -> None:
        """Records the rows that a rollback has copied as those of refused batches. It can be repeated."""
        assert rollback.removal
        removal = rollback.removal
        for kept in removal.kept:
            assert rollback.summary
            batch = Batch(
                kept.id,
                rollback.run,
                state="refused",
                objects=kept.objects,
                rereads=rollback.rereads,
                resent=rollback.resent,
                passed=rollback.passed,
                judged_in=rollback.judged_in,
                previous_etags=rollback.previous_etags,
                backlog=rollback.backlog,
                summary=replace(rollback.summary, batch_id=kept.id),
                rows_total=kept.rows,
                rows_held=kept.rows,
                decided_at=rollback.decided_at,
            )
            self.journal.save_finished(batch)
            if kept is removal.refused:
                self.journal.set_refused(batch)
        if removal.held:
            held = {kept.id: kept for kept in (*self.journal.held(), *removal.held)}
            self.journal.set_held(list(held.values()))

    def expire(self, before: datetime | None) -> None:
        """Deletes the rows of earlier batches that were held before a time. The refused batch keeps all of its."""
        earlier = self.journal.held()
        if before:
            self.holding.forget_before(before, [batch.id for batch in earlier])
        if (left := self._recounted(earlier)) != earlier:
            self._drop_branches(earlier, left)
            self.journal.set_held(left)

    def _recounted(self, batches: Sequence[HeldBatch]) -> tuple[HeldBatch, ...]:
        counts = self.holding.row_counts() if batches else {}
        return tuple(replace(batch, rows=counts[batch.id]) for batch in batches if batch.id in counts)

    def _drop_branches(
        self, before: Sequence[Batch | HeldBatch | None], after: Sequence[Batch | HeldBatch | None]
    ) -> None:
        old, new = ({batch.branch for batch in part if batch and batch.branch} for part in (before, after))
        self.target.drop_branches(old - new)

    def _marked(
        self, left: Sequence[HeldBatch], batch: Batch, rows: DataFrame, landing: DataFrame | None = None
    ) -> DataFrame | None:
        """Returns the held rows, with marks on those that the batch supersedes. Returns None if it can have none."""
        if not left:
            return None
        refused, names = self.journal.refused(), {file.uri for kept in left for file in kept.objects}
        refused_id, new = refused.id if refused else None, _first_judged(batch, refused)
        # The files that have just left the refused batch may have come again under other names.
        leaving = {file.uri for kept in left if kept.id == refused_id for file in kept.objects}
        may_come = leaving | (names & new) if batch.kind == "batch" else set()
        sent = batch.uris - batch.unchanged
        lands_keys = landing and self.primary_key and not batch.is_late
        resent = names & sent if lands_keys else set()
        stored = self.holding.rows_of(left, refused_id) if may_come or resent else None
        if stored is None:
            return None

        stored = stored.withColumn(GOES, F.lit(False))
        is_read_whole = self.target.write_mode.replaces_rows and any(file.is_table for file in batch.objects)
        if may_come and is_read_whole and (landed := self.target.read(rows.schema)):
            stored = superseded.in_target(stored, landed)
        if may_come:
            # A row that has lost its file's name may be from any file of its batch.
            owners = [kept.id for kept in left if any(file.uri in may_come for file in kept.objects)]
            is_old = F.coalesce(F.col(SOURCE_FILE).isin(list(may_come)), F.col(BATCH_ID).isin(owners))
            flagged = superseded.sent_again(stored.where(is_old), _rows_from(rows, sent), new)
            stored = flagged.unionByName(stored.where(~is_old))
        if landing and resent:
            stored = superseded.replaced_by_key(stored, _rows_from(landing, resent), self._key)
        return stored.withColumn(SUPERSEDED_BY, F.when(F.col(GOES), batch.id)).drop(GOES)

    @property
    def _key(self) -> list[str]:
        """The next day's snapshot has the same primary keys, and is no mended version of this one's rows."""
        mode = self.target.write_mode
        partition = Partitioning(mode.partition_by).columns if mode.kind == "overwrite_partitions" else []
        return [*self.primary_key, *partition, *filter(None, [mode.sequence_by])]


def left_over(earlier: Sequence[HeldBatch], refused: Batch | None, batch: Batch) -> tuple[HeldBatch, ...]:
    """Returns the held batches, the refused one included, less the files that a new batch has taken."""
    held = {kept.id: kept for kept in earlier}
    if refused and refused.has_copy and batch.settles_refusal and refused.id != batch.id:
        # A file that was only being read again has its rows in the target.
        unchanged = refused.unchanged
        files = tuple(file for file in refused.objects if file.uri not in unchanged)
        held.setdefault(refused.id, replace(_as_held(refused), objects=files))
    narrowed = (replace(kept, objects=_not_taken(kept.objects, batch)) for kept in held.values())
    return tuple(kept for kept in narrowed if kept.objects)


def _first_judged(batch: Batch, refused: Batch | None) -> set[str]:
    """Returns the names of the batch's new files. One that is judged again would stand twice for a held row."""
    judged, unchanged = {file.uri: file for file in (refused.objects if refused else ())}, batch.unchanged
    files = (file for file in batch.objects if file.uri not in unchanged)
    return {file.uri for file in files if not (file.uri in judged and file.is_version(judged[file.uri]))}


def _rows_from(rows: DataFrame, uris: set[str]) -> DataFrame:
    """Returns the rows that may be from these files, with their files named as the holding table names them."""
    named = rows.withColumn(SOURCE_FILE, identity.file_of(rows))
    return named.where(F.coalesce(F.col(SOURCE_FILE).isin(list(uris)), F.lit(True)))


def _not_taken(files: Sequence[SourceObject], batch: Batch) -> tuple[SourceObject, ...]:
    """Leaves out the files that the batch has. An ordinary batch may have found one under a new name."""
    taken = {file.uri: file for file in batch.objects}
    contents = {file.content for file in batch.objects if file.content and batch.kind == "batch"}
    return tuple(
        file
        for file in files
        if file.content not in contents
        and batch.includes.get(file.uri) != file.etag
        and not (file.uri in taken and file.is_version(taken[file.uri]))
    )


def _as_held(batch: Batch) -> HeldBatch:
    held_at = batch.decided_at or batch.run.started_at
    return HeldBatch(batch.id, batch.rows_total or 0, held_at, batch.objects, batch.branch)
