"""Writes the hub's result tables, which the jobs of all contracts share.

A job's role reaches only the files of its own contract's partition, so every read here names that partition.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import functions as F

from dqgate_glue.frames import small_frame
from dqgate_glue.journal.records import Batch, BatchDetails
from dqgate_glue.tables import schema_alignment
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.result_rows import SCHEMAS, Row, rows_of
from dqgate_runtime.plan import Plan

# Every job can read the manifests, whose bounds would otherwise quote other contracts' results.
_BOUNDS = {
    "write.metadata.metrics.default": "counts",
    "write.metadata.metrics.column.gate_id": "full",
    "write.metadata.metrics.column.recorded_at": "full",
}


@dataclass
class ResultTables:
    catalog: IcebergCatalog
    database: str
    uri: str
    """Each table lies at {uri}{table}."""
    gate_id: str
    plan: Plan

    def existing(self) -> list[IcebergTable]:
        return [table for table in self._tables.values() if table.exists()]

    def write(self, batch: Batch, report: BatchDetails | None, *, again: bool = False) -> None:
        """Appends a decided batch's results. With `again`, it skips the tables that an earlier run has written."""
        # Even an empty table is made, so that a query on it works from the first verdict on.
        is_first = not self._tables["verdicts"].exists()
        for name, rows in rows_of(self.plan, self.gate_id, batch, report).items():
            table = self._tables[name]
            if (rows or is_first) and not (again and self._has(table, batch)):
                _append(table, rows, ",".join(f"{column}:{kind}" for column, kind in SCHEMAS[name].items()))

    @cached_property
    def _tables(self) -> dict[str, IcebergTable]:
        return {name: self.catalog.table(self.database, name, self.uri + name) for name in SCHEMAS}

    def _has(self, table: IcebergTable, batch: Batch) -> bool:
        same = (F.col("recorded_at") == batch.decided_at) & (F.col("run_id") == batch.run.id)
        own = (F.col("contract") == self.plan.name) & (F.col("gate_id") == self.gate_id)
        return table.exists() and not table.read().where(same & own).isEmpty()


def _append(table: IcebergTable, rows: list[Row], fields: str) -> None:
    frame = small_frame(table.spark, rows, fields)
    if not table.exists():
        table.create(schema_alignment.storable(frame.schema), ["contract", "day(recorded_at)"])
    if not rows:
        return
    table.ensure_properties(_BOUNDS)
    # Jobs of different dqgate versions share the table, and the newer may know more columns.
    schema = table.schema()
    if any(schema_alignment.new_fields(schema, frame.schema)):
        table.add_columns(schema_alignment.widened(schema, frame.schema))
        schema = table.schema()
    if schema.names != frame.columns:
        columns = schema_alignment.align(frame.schema, schema)
        frame = frame.select(*(aligned.value.alias(name) for name, aligned in columns.items()))
    table.append(frame)
