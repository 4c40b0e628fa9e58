"""A contract's table of landed breaches: their rows as they were judged, each with the rules that it broke."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.frames import FAILED_RULES
from dqgate_glue.journal.records import Batch
from dqgate_glue.tables import row_tables
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.row_tables import BATCH_ID, RECORDED_AT, RowTables, as_stored
from dqgate_runtime.gate.record import VerdictSummary


class LandedBreaches:
    """`dqgate rows --landed` shows these rows, and a rollback holds them, whatever has become of their files."""

    def __init__(self, tables: RowTables) -> None:
        self._tables = tables

    def keep(self, batch: Batch, rows: DataFrame) -> None:
        """Copies a batch before it lands: all of it if it has a verdict that closes the gate, or else its bad rows.

        A contract on trial may breach for weeks, and no rollback can take the batch of a team's job.
        """
        rows = rows if batch.summary and batch.summary.closes else rows.where(F.size(FAILED_RULES) > 0)
        self._table.delete(f"{BATCH_ID} = :value", batch.id)
        row_tables.append(self._table, as_stored(rows).withColumn(BATCH_ID, F.lit(batch.id)))

    def copy_of(self, batch: Batch) -> DataFrame | None:
        """Returns the batch's stored rows, if the table has all of them."""
        if not (batch.kind == "batch" and batch.summary and batch.summary.closes and self._table.exists()):
            return None
        rows = self._table.read().where(F.col(BATCH_ID) == batch.id)
        return None if rows.isEmpty() else rows

    def keep_only(self, breaches: Iterable[VerdictSummary], since: datetime | None) -> None:
        """Deletes the rows of every other batch, and any from before a time."""
        batch_ids = (breach.batch_id for breach in breaches if breach.batch_id)
        self._table.delete(f"NOT array_contains(split(:value, ' '), {BATCH_ID})", " ".join(("-", *batch_ids)))
        if since:
            self._table.delete(f"{RECORDED_AT} < timestamp(:value)", since.isoformat())

    @property
    def _table(self) -> IcebergTable:
        return self._tables.table("landed")
