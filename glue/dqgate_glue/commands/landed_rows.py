"""Finds the rows of a batch that has landed, and the file of each, so that a rollback can hold them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from urllib.parse import quote

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from dqgate_glue import identity
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.errors import OrderRefused
from dqgate_glue.frames import FAILED_RULES, FILE_HASH, SOURCE_FILE, column, data_of
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import digest
from dqgate_glue.tables import row_tables, schema_alignment
from dqgate_glue.tables.landed import LandedBreaches
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.row_tables import as_stored

_SAME_ROW = _VALUES, _COPY = ["dqgate_values", "dqgate_copy"]


@dataclass(frozen=True)
class LandedRows:
    reader: BatchReader
    breaches: LandedBreaches
    quarantine: Quarantine

    def of(self, batch: Batch) -> DataFrame:
        """Returns a batch's rows as a row table stores them: as they were judged, or else as they landed."""
        if copy := self.breaches.copy_of(batch):
            return copy
        source, replaces_rows = self.reader.source, self.reader.target.write_mode.replaces_rows
        # The rows of a release may have been mended in the holding table.
        if (batch.kind == "batch" or replaces_rows) and source.can_read_again(batch.objects):
            rows = self._read_again(batch)
            if rows.count() >= (batch.rows_loaded or 0) + (batch.rows_quarantined or 0):
                return _stored(rows)
        if replaces_rows:
            raise OrderRefused(
                f"The files of batch {batch.id} have changed or gone, or the transform now drops some of their rows, "
                "and the target alone does not tell what they said. Nothing was changed. Send a file that restates "
                "those rows."
            )
        landed = self.reader.target.rows_of(batch)
        parts = [_stored(self._with_files(data_of(landed), batch))] if landed else []
        if (batch.rows_quarantined or batch.rows_uncounted) and (
            quarantined := self.quarantine.of_batch(batch)
        ):
            parts.append(quarantined)
        if not parts:  # all its rows were repeats
            return _stored(SparkSession.active().range(0).select())
        return reduce(row_tables.union, parts)

    def _read_again(self, batch: Batch) -> DataFrame:
        rows = self.reader.read(batch)[0].frame.localCheckpoint()
        self.reader.source.require_unchanged(batch.objects)
        return identity.identified(rows, rows, batch.objects)

    def _with_files(self, landed: DataFrame, batch: Batch) -> DataFrame:
        """Gives the target's rows their files, by reading those that are left. The other rows are from the rest."""
        files = batch.objects
        gone = set(self.reader.source.changed(files)) if len(files) > 1 else batch.uris
        rest = [file for file in files if file.uri in gone]
        only = rest[0] if len(rest) == 1 else None
        notes = {SOURCE_FILE: only and quote(only.uri), FILE_HASH: only and only.content}
        otherwise = {name: F.lit(value).cast("string") for name, value in notes.items()}
        if len(rest) == len(files):
            return landed.withColumns(otherwise)
        read = self._read_again(replace(batch, objects=tuple(file for file in files if file.uri not in gone)))
        aligned = schema_alignment.align(read.schema, landed.schema)
        read = read.select(*(part.value.alias(name) for name, part in aligned.items()), *notes)
        known = _numbered(read, landed.columns).select(*_SAME_ROW, *notes)
        rows = _numbered(landed, landed.columns).join(known, _SAME_ROW, "left").drop(*_SAME_ROW)
        return rows.withColumns({name: F.coalesce(name, value) for name, value in otherwise.items()})


def _numbered(rows: DataFrame, names: list[str]) -> DataFrame:
    """Knows each row by its values, and by which copy of those values it is."""
    copy = F.row_number().over(Window.partitionBy(_VALUES).orderBy(_VALUES))
    return rows.withColumn(_VALUES, digest(map(column, names))).withColumn(_COPY, copy)


def _stored(rows: DataFrame) -> DataFrame:
    return as_stored(rows.withColumn(FAILED_RULES, F.array().cast("array<string>")))
