"""A contract's quarantine table: the bad rows of batches whose good rows landed."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.frames import FILE_HASH, ROW_ID, SOURCE_FILE, note, small_frame
from dqgate_glue.journal.records import Batch
from dqgate_glue.tables import row_tables, schema_alignment
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.row_tables import BATCH_ID, RECORDED_AT, SUPERSEDED_BY, RowTables, as_stored

RUN_ID = "dqgate_run_id"
REPLAYED_BY = "dqgate_replayed_by"
_SAME_ROW = f"ON kept.{ROW_ID} = changes.{ROW_ID}"


class Quarantine:
    """Before its commit, a batch only adds rows and marks rows, which `undo` can take back."""

    def __init__(self, tables: RowTables, contract_version: str | None, kind: str = "quarantine") -> None:
        self._tables = tables
        self._kind = kind
        self._contract_version = contract_version

    def add(self, batch: Batch, rows: DataFrame) -> None:
        self.append_stored(
            as_stored(rows).withColumns(
                {
                    ROW_ID: F.concat(F.lit(f"{batch.id}_"), F.monotonically_increasing_id().cast("string")),
                    BATCH_ID: F.lit(batch.id),
                    RUN_ID: F.lit(batch.run.id),
                    "dqgate_contract_version": F.lit(self._contract_version).cast("string"),
                }
            )
        )

    def append_stored(self, rows: DataFrame) -> None:
        """Appends rows that have the quarantine's own columns already."""
        # Bad rows are few and scattered. Gathered, they make one file, and not one for each task.
        row_tables.append(self._table, rows.hint("rebalance"))

    def last_added(self) -> int:
        """Returns how many rows the table says that its last commit added."""
        return self._table.last_commit()[1]

    def waiting(self) -> DataFrame | None:
        """Returns the stored rows that no batch has superseded."""
        if not self._table.exists():
            return None
        stored = self._table.read()
        return stored.where(F.col(SUPERSEDED_BY).isNull()) if SUPERSEDED_BY in stored.columns else stored

    def of_batch(self, batch: Batch) -> DataFrame | None:
        """Returns the stored rows that a batch has added, without the columns that only this table has."""
        if not self._table.exists():
            return None
        rows = self._table.read().where(F.col(BATCH_ID) == batch.id)
        return rows.drop(ROW_ID, RUN_ID, SUPERSEDED_BY, "dqgate_contract_version")

    def undo(self, batch: Batch, *, only_files: Collection[str] | None = None) -> None:
        """Takes back what a batch that did not land has added and marked."""
        if only_files is None:
            self._table.delete(f"{BATCH_ID} = :value", batch.id)
        else:
            self._remove_by_file(only_files, batch.id)
        if self._has_marks():
            marker = small_frame(self._table.spark, [{"id": batch.id}], "id:string")
            self._table.merge(
                marker,
                f"ON kept.{SUPERSEDED_BY} = changes.id WHEN MATCHED THEN UPDATE SET {SUPERSEDED_BY} = NULL",
            )
        if batch.kind == "replay":
            self._replayed.delete(f"{REPLAYED_BY} = :value", batch.id)

    def mark_superseded(self, batch: Batch, rows: DataFrame) -> bool:
        """Marks these stored rows as the batch's to remove. Returns whether there were any."""
        marks = rows.select(ROW_ID, F.lit(batch.id).alias(SUPERSEDED_BY)).distinct().localCheckpoint()
        if marks.isEmpty():
            return False
        if not self._has_marks():
            self._table.add_columns(schema_alignment.widened(self._table.schema(), marks.schema))
        update = f"WHEN MATCHED THEN UPDATE SET {SUPERSEDED_BY} = changes.{SUPERSEDED_BY}"
        self._table.merge(marks, f"{_SAME_ROW} {update}", is_materialized=True)
        return True

    def settle(self, batch: Batch) -> None:
        """Removes the rows that a batch which stands has replayed, superseded or read again. It can be repeated."""
        if batch.kind == "replay" and batch.rows_total != batch.rows_quarantined and self._replayed.exists():
            self._table.merge(
                self._replayed_by(batch).select(ROW_ID), f"{_SAME_ROW} WHEN MATCHED THEN DELETE"
            )
        if batch.kind == "replay" and self._has_marks():
            self._table.delete(f"{SUPERSEDED_BY} IS NOT NULL")
        if not ((batch.supersedes or batch.rereads) and self._table.exists()):
            return
        replaced = self._replaced_by(batch).localCheckpoint()
        if replaced.isEmpty():
            return
        # A rollback puts them back. A table that is read whole would add all its bad rows in every run.
        if any(file.content for file in batch.objects):
            self.note_replayed(batch, replaced)
        self._table.merge(replaced, f"{_SAME_ROW} WHEN MATCHED THEN DELETE", is_materialized=True)

    def remove_files(self, versions: Collection[tuple[str, str | None]]) -> None:
        """Removes the rows of files, each given as its URI and its hash."""
        files = small_frame(
            self._table.spark,
            ({"uri": uri, "hash": found} for uri, found in versions),
            "uri:string,hash:string",
        )
        same_hash = f"AND kept.{FILE_HASH} <=> changes.hash" * (FILE_HASH in self._table.schema().names)
        self._table.merge(files, f"ON kept.{SOURCE_FILE} = changes.uri {same_hash} WHEN MATCHED THEN DELETE")

    def note_replayed(self, batch: Batch, rows: DataFrame) -> None:
        """Copies the rows that a batch replays or replaces, so that a later run can remove them or put them back."""
        leaving = self._table.read().join(rows.select(ROW_ID), ROW_ID, "left_semi")
        row_tables.append(self._replayed, leaving.withColumn(REPLAYED_BY, F.lit(batch.id)))

    def restore(self, batch: Batch) -> None:
        """Puts back the rows that a batch which was rolled back has replayed or replaced. It can be repeated."""
        if not self._replayed.exists():
            return
        rows = self._replayed_by(batch).drop(REPLAYED_BY, SUPERSEDED_BY).dropDuplicates([ROW_ID])
        if not rows.isEmpty():
            self.append_stored(rows.join(self._table.read().select(ROW_ID), ROW_ID, "left_anti"))
        # Nor may the rollback of a later batch bring back this one's own rows.
        self._replayed.delete(f"{REPLAYED_BY} = :value OR {BATCH_ID} = :value", batch.id)

    def forget_before(self, moment: datetime) -> None:
        for table in (self._table, self._replayed):
            table.delete(f"{RECORDED_AT} < timestamp(:value)", moment.isoformat())

    @property
    def _table(self) -> IcebergTable:
        return self._tables.table(self._kind)

    @property
    def _replayed(self) -> IcebergTable:
        return self._tables.table("replayed")

    def _replayed_by(self, batch: Batch) -> DataFrame:
        return self._replayed.read().where(F.col(REPLAYED_BY) == batch.id)

    def _has_marks(self) -> bool:
        return self._table.exists() and SUPERSEDED_BY in self._table.schema().names

    def _remove_by_file(self, uris: Collection[str], batch_id: str) -> None:
        if not uris or not self._table.exists():
            return
        files = small_frame(self._table.spark, ({"uri": uri} for uri in uris), "uri:string")
        self._table.merge(
            files.withColumn("id", F.lit(batch_id)),
            f"ON changes.uri = kept.{SOURCE_FILE} AND kept.{BATCH_ID} = changes.id WHEN MATCHED THEN DELETE",
        )

    def _replaced_by(self, batch: Batch) -> DataFrame:
        """Returns the ids of the rows that a batch has marked, and of the earlier ones of the files that it read again.

        A file that has not changed replaces only its own version's rows, so yesterday's `latest.csv` keeps its.
        """
        stored, rereads = self._table.read(), set(batch.rereads)
        unchanged = rereads & batch.unchanged
        same = [file for file in batch.objects if file.content and file.uri in unchanged]
        is_marked = F.col(SUPERSEDED_BY).isNotNull() if SUPERSEDED_BY in stored.columns else F.lit(False)
        is_restated = F.col(SOURCE_FILE).isin(list(rereads - {file.uri for file in same}))
        is_same = note(stored, FILE_HASH).isin([file.content for file in same])
        earlier = stored.where(F.col(BATCH_ID) != batch.id)
        ids = (
            stored.where(is_marked).select(ROW_ID).union(earlier.where(is_restated | is_same).select(ROW_ID))
        )
        if same:  # a row with no hash is of this version if it was set aside after the version came
            times = ({"uri": file.uri, "since": str(file.modified_at)} for file in same)
            known = small_frame(self._table.spark, times, "uri:string,since:string")
            is_since = (F.col(SOURCE_FILE) == known.uri) & (
                F.col(RECORDED_AT) >= known.since.cast("timestamp")
            )
            unhashed = earlier.where(note(stored, FILE_HASH).isNull()).join(known, is_since, "left_semi")
            ids = ids.union(unhashed.select(ROW_ID))
        return ids.distinct()
