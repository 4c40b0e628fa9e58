"""Finds the rows of a batch that has landed, and the file of each, so that a rollback can hold them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from urllib.parse import quote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from dqgate_glue import identity
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.errors import OrderRefused
from dqgate_glue.frames import FAILED_RULES, FILE_HASH, POSITION, SOURCE_FILE, column, data_of, quoted
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import SAME_COPY, digest, has_columns, numbered_copies
from dqgate_glue.objects import SourceObject
from dqgate_glue.tables import row_tables, schema_alignment
from dqgate_glue.tables.landed import LandedBreaches
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.row_tables import as_unjudged

_IDENTITY = [FILE_HASH, POSITION]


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
        quarantined = (
            self.quarantine.of_batch(batch) if batch.rows_quarantined or batch.rows_uncounted else None
        )
        # The rows of a release may have been mended in the holding table. A late one had only some of its files' rows.
        is_as_read = batch.kind == "batch" or (replaces_rows and not batch.is_late)
        if is_as_read and source.can_read_again(batch.objects):
            rows = self._read_again(batch)
            if rows.count() >= (batch.rows_loaded or 0) + (batch.rows_quarantined or 0):
                return _with_rules_of(quarantined, as_unjudged(rows))
        if replaces_rows:
            raise OrderRefused(
                f"The source no longer gives the rows of batch {batch.id} as they were, and the target alone does not "
                "tell what they said. Nothing was changed. Send a file that restates those rows."
            )
        landed = self.reader.target.rows_of(batch)
        named = landed and as_unjudged(self._with_files(data_of(landed), batch, quarantined))
        parts = list(filter(None, (named, quarantined)))
        if not parts:  # all its rows were repeats
            return as_unjudged(SparkSession.active().range(0).select())
        return reduce(row_tables.union, parts)

    def _read_again(self, batch: Batch) -> DataFrame:
        rows = self.reader.read(batch)[0].frame.localCheckpoint()
        self.reader.source.require_unchanged(batch.objects)
        return identity.identified(rows, rows, batch.objects)

    def _with_files(self, landed: DataFrame, batch: Batch, quarantined: DataFrame | None) -> DataFrame:
        """Gives the target's rows their files, by reading those that are left. A row's file is never guessed."""
        if len(batch.objects) == 1:
            return landed.withColumns(_origin(batch.objects[0]))
        gone = set(self.reader.source.changed(batch.objects))
        left = tuple(file for file in batch.objects if file.uri not in gone)
        if not left:
            return landed
        read = self._read_again(replace(batch, objects=left))
        aligned = schema_alignment.align(read.schema, landed.schema)
        read = read.select(
            *(part.value.alias(name) for name, part in aligned.items()), SOURCE_FILE, FILE_HASH
        )
        values = digest(map(column, landed.columns))
        known = numbered_copies(read, values).select(*SAME_COPY, SOURCE_FILE, FILE_HASH)
        rows = numbered_copies(landed, values).join(known, SAME_COPY, "left").drop(*SAME_COPY)
        if len(gone) != 1 or self.reader.transform:
            return rows
        # If each row that was read has been found, the others are from the one file that has gone.
        set_aside = quarantined.where(~F.col(SOURCE_FILE).isin(list(gone))).count() if quarantined else 0
        if rows.dropna(subset=SOURCE_FILE).count() + set_aside < read.count():
            return rows
        (other,) = (file for file in batch.objects if file.uri in gone)
        return rows.withColumns({name: F.coalesce(name, value) for name, value in _origin(other).items()})


def _with_rules_of(quarantined: DataFrame | None, rows: DataFrame) -> DataFrame:
    """Gives the bad rows the rules that they broke, by which a mended version of them is known."""
    if quarantined is None or not has_columns(quarantined, _IDENTITY):
        return rows
    broken = quarantined.select(*_IDENTITY, F.col(FAILED_RULES).alias("dqgate_broken"))
    joined = rows.join(broken.dropDuplicates(_IDENTITY), _IDENTITY, "left")
    joined = joined.withColumn(FAILED_RULES, F.coalesce("dqgate_broken", FAILED_RULES))
    return joined.select(*map(quoted, rows.columns))


def _origin(file: SourceObject) -> dict[str, Column]:
    return {SOURCE_FILE: F.lit(quote(file.uri)), FILE_HASH: F.lit(file.content).cast("string")}
