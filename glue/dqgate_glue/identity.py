"""Gives each row its identity: its file's content and its position in that file. Its file's time orders it.

While a batch is in Spark's cache, a row carries only its file's name and a number that rises through the file.
The rest is joined on where it is needed, as for the few rows that are set aside.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from dqgate_glue.formats.files import readable_uri
from dqgate_glue.frames import ARRIVAL, FILE_HASH, POSITION, SOURCE_FILE, note, small_frame
from dqgate_glue.objects import SourceObject

# `monotonically_increasing_id` counts in its low bits, and has the Spark partition above them.
_COUNTING_BITS = 33


def numbered(rows: DataFrame) -> DataFrame:
    """Numbers the rows in the order in which they are read. Spark reads the pieces of one file in order."""
    return rows.withColumns({SOURCE_FILE: note(rows, SOURCE_FILE), POSITION: F.monotonically_increasing_id()})


def file_of(rows: DataFrame) -> Column:
    """Returns the URI of a row's file. It is NULL if a transform has dropped it."""
    return readable_uri(note(rows, SOURCE_FILE))


def is_from(rows: DataFrame, uris: Collection[str]) -> Column:
    return F.coalesce(file_of(rows).isin(list(uris)), F.lit(False))


def with_arrival(rows: DataFrame, files: Sequence[SourceObject]) -> DataFrame:
    """Adds the `ARRIVAL` of each row's file. A row that has lost its file's name counts as of the newest."""
    if len(files) < 2:
        return rows.withColumn(ARRIVAL, _newest_arrival(files))
    return _with_notes(rows, files).drop(FILE_HASH)


def identified(rows: DataFrame, batch_rows: DataFrame, files: Sequence[SourceObject]) -> DataFrame:
    """Gives some of a batch's numbered rows their file's hash and time, and their position in it, from 1."""
    if FILE_HASH in rows.columns:
        return rows
    piece = F.shiftright(POSITION, _COUNTING_BITS)
    pieces = batch_rows.groupBy(SOURCE_FILE, piece.alias("dqgate_piece")).agg(
        F.min(POSITION).alias("first"), F.max(POSITION).alias("last")
    )
    up_to_here = Window.partitionBy(SOURCE_FILE).orderBy("dqgate_piece")
    shift = F.sum(F.col("last") - F.col("first") + 1).over(up_to_here) - F.col("last")
    # The notes go onto the few pieces, so that the many rows need only one join.
    notes = _with_notes(pieces.select(SOURCE_FILE, "dqgate_piece", shift.alias("dqgate_shift")), files)
    notes = notes.withColumnRenamed(SOURCE_FILE, "dqgate_file").drop(*{ARRIVAL}.intersection(rows.columns))
    same_piece = F.col(SOURCE_FILE).eqNullSafe(F.col("dqgate_file")) & (piece == F.col("dqgate_piece"))
    placed = rows.join(F.broadcast(notes), same_piece, "left")
    placed = placed.withColumn(POSITION, F.col(POSITION) + F.col("dqgate_shift"))
    return placed.drop("dqgate_file", "dqgate_piece", "dqgate_shift")


def _with_notes(rows: DataFrame, files: Sequence[SourceObject]) -> DataFrame:
    """Adds the `ARRIVAL` and the `FILE_HASH` of each row's file."""
    notes = ({"dqgate_uri": file.uri, ARRIVAL: file.arrival, FILE_HASH: file.content} for file in files)
    known = small_frame(rows.sparkSession, notes, f"dqgate_uri:string,{ARRIVAL}:string,{FILE_HASH}:string")
    joined = rows.join(F.broadcast(known), file_of(rows) == F.col("dqgate_uri"), "left").drop("dqgate_uri")
    return joined.withColumn(ARRIVAL, F.coalesce(ARRIVAL, _newest_arrival(files)))


def _newest_arrival(files: Sequence[SourceObject]) -> Column:
    return F.lit(max((file.arrival for file in files), default=""))
