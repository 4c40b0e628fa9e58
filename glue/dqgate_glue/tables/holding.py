"""A contract's holding table: a copy of the refused batch, and what is left of earlier ones.

A table property names the refused batch, because an id in every row would take longer to write than the rows
do. Only the rows of earlier batches carry their batch's id.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dqgate_glue.frames import FILE_HASH, SOURCE_FILE, column, data_columns, note, small_frame
from dqgate_glue.journal.records import HeldBatch
from dqgate_glue.tables import row_tables
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.row_tables import BATCH_ID, RECORDED_AT, SUPERSEDED_BY, RowTables, as_stored
from dqgate_glue.tables.schema_alignment import OWN_VALUES, storable

BATCH_PROPERTY = "dqgate.batch"
_NO_BATCH = ""


class Holding:
    def __init__(self, tables: RowTables) -> None:
        self._tables = tables

    def batch_id(self) -> str | None:
        """Returns the id of the refused batch that the table has a copy of."""
        return self._table.property(BATCH_PROPERTY) or None

    def batch_ids(self) -> set[str]:
        """Returns the ids of all the batches that the table has a copy of."""
        return set(filter(None, (self.batch_id(), *self.row_counts())))

    def hold(self, batch_id: str, rows: DataFrame, earlier: DataFrame | None) -> int:
        """Replaces the table's rows with a batch's judged rows and with `earlier`. Returns how many it holds."""
        stored = as_stored(rows)
        if earlier is None:
            self._table.replace(_storable(stored), {BATCH_PROPERTY: batch_id})
            return self._table.last_commit()[1]
        self._table.replace(row_tables.union(earlier, stored), {BATCH_PROPERTY: batch_id})
        return self._table.read().where(F.col(BATCH_ID).isNull()).count()

    def keep_only(self, rows: DataFrame | None, batch_id: str | None) -> None:
        """Removes every row but those that `rows_of` returned. `batch_id` is the refused batch among them."""
        if rows is not None:
            self._table.replace(rows, {BATCH_PROPERTY: batch_id or _NO_BATCH})
        elif self._table.property(BATCH_PROPERTY) is not None:
            self._table.clear(BATCH_PROPERTY)

    def rows_of(self, batches: Sequence[HeldBatch], refused_id: str | None) -> DataFrame | None:
        """Returns the stored rows that came from these batches' files, each with its batch's id."""
        if not batches or not self._table.exists():
            return None
        return of_batches(self._table.read(self._table.snapshot_id()), batches, refused_id)

    def rewrite(self, batches: Sequence[HeldBatch], refused_id: str | None, rows: DataFrame) -> None:
        """Puts these rows in place of what `rows_of` returned. All else stays as it is."""
        others = of_batches(self._table.read(self._table.snapshot_id()), batches, refused_id, "left_anti")
        rows = rows.unionByName(others, allowMissingColumns=True)
        self._table.replace(rows, {BATCH_PROPERTY: self.batch_id() or _NO_BATCH})

    def add_earlier(self, rows: DataFrame, batch_ids: Collection[str]) -> None:
        """Adds stored rows that have their batches' ids, in place of any that the table has of those batches."""
        if self._table.exists():
            stored = self._table.read(self._table.snapshot_id())
            rows = row_tables.union(
                stored.where(~_batch_id(stored).isin(list(batch_ids)).eqNullSafe(True)), rows
            )
        self._table.replace(rows, {BATCH_PROPERTY: self.batch_id() or _NO_BATCH})

    def remove(self, batch_ids: Collection[str]) -> None:
        if self._table.exists() and BATCH_ID in self._table.schema().names:
            for batch_id in batch_ids:
                self._table.delete(f"{BATCH_ID} = :value", batch_id)

    def remove_superseded(self, batch_id: str) -> None:
        if self._table.exists() and SUPERSEDED_BY in self._table.schema().names:
            self._table.delete(f"{SUPERSEDED_BY} = :value", batch_id)

    def row_counts(self) -> dict[str, int]:
        """Returns how many rows each earlier batch has."""
        if not self._table.exists():
            return {}
        stored = self._table.read()
        return {row[0]: row[1] for row in stored.groupBy(_batch_id(stored)).count().collect() if row[0]}

    def forget_before(self, moment: datetime, batch_ids: Collection[str]) -> None:
        """Deletes those rows of these earlier batches that were held before a time."""
        if batch_ids and self._table.exists() and BATCH_ID in self._table.schema().names:
            for batch_id in batch_ids:
                old = f"{RECORDED_AT} < timestamp('{moment.isoformat()}')"
                self._table.delete(f"{BATCH_ID} = :value AND {old}", batch_id)

    @property
    def _table(self) -> IcebergTable:
        return self._tables.table("holding")


def of_batches(
    stored: DataFrame, batches: Sequence[HeldBatch], refused_id: str | None, how: str = "left_semi"
) -> DataFrame:
    """Picks from a holding table's rows those of these batches' files, and gives each its batch's id.

    A row without an id is the refused batch's. With "left_anti", it picks the other rows.
    """
    owners = small_frame(
        stored.sparkSession,
        (
            {"dqgate_owner": batch.id, "dqgate_uri": uri, "dqgate_hash": content}
            for batch in batches
            # A transform can drop the file's name. Such rows stay for as long as any file of their batch does.
            for uri, content in (*((file.uri, file.content) for file in batch.objects), (None, None))
        ),
        "dqgate_owner:string,dqgate_uri:string,dqgate_hash:string",
    )
    rows = stored.withColumn(BATCH_ID, F.coalesce(_batch_id(stored), F.lit(refused_id))).drop(SUPERSEDED_BY)
    is_owner = (
        (F.col(BATCH_ID) == F.col("dqgate_owner"))
        & F.col(SOURCE_FILE).eqNullSafe(F.col("dqgate_uri"))
        & F.coalesce(note(rows, FILE_HASH) == F.col("dqgate_hash"), F.lit(True))
    )
    return rows.join(F.broadcast(owners), is_owner, how)


def filled_columns(rows: DataFrame) -> tuple[int, list[str]]:
    """Counts stored rows, and finds the columns in which one has a value. The others may be another batch's."""
    names = data_columns(rows)
    kept_beside = F.json_object_keys(OWN_VALUES) if OWN_VALUES in rows.columns else F.array()
    filled = (
        F.count_if(column(name).isNotNull() | F.array_contains(kept_beside.cast("array<string>"), name))
        for name in names
    )
    total, *counts = rows.agg(F.count("*"), *filled).collect()[0]
    return total, [name for name, count in zip(names, counts, strict=True) if count]


def _storable(rows: DataFrame) -> DataFrame:
    """Gives a type to the fields that have none, which Iceberg cannot store."""
    return rows.select(
        *(column(field.name).cast(field.dataType).alias(field.name) for field in storable(rows.schema))
    )


def _batch_id(stored: DataFrame) -> Column:
    return F.col(BATCH_ID) if BATCH_ID in stored.columns else F.lit(None).cast("string")
