"""The columns that the job adds to a batch, and small helpers for frames whose names can be anything."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pyspark import SparkContext
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from dqgate_runtime.data.reserved_columns import OWN_PREFIX

SOURCE_FILE = "dqgate_source_file"
MALFORMED = "dqgate_malformed"
UNCONVERTED = "dqgate_unconverted"
FAILED_RULES = "dqgate_failed_rules"
ROW_ID = "dqgate_row_id"
ARRIVAL = "dqgate_arrival"
"""Text that sorts rows by their files' own times."""
FILE_HASH = "dqgate_file_hash"
POSITION = "dqgate_position"
AS_SENT = "dqgate_as_sent"
"""The JSON of a row's nested columns before they had their types. Only a row with an unconverted value has it."""
REPEATS = "dqgate_repeats"
"""True in a row that the job has dealt with before. A frame without such rows lacks the column."""

NOTE_TYPES = {
    SOURCE_FILE: "string",
    UNCONVERTED: "map<string,string>",
    MALFORMED: "string",
    ARRIVAL: "string",
    FILE_HASH: "string",
    POSITION: "long",
    AS_SENT: "string",
    REPEATS: "boolean",
}
"""What the job knows of a row besides its values. A frame has only the notes that can apply to it."""

EXACT_JSON = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
"""Options for JSON and CSV that keep microseconds, which Spark's defaults drop."""


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """Returns the column of this exact name. `F.col` would read a dot as a step into a struct."""
    return F.col(quoted(name))


def data_columns(frame: DataFrame) -> list[str]:
    return [name for name in frame.columns if not name.startswith(OWN_PREFIX)]


def data_of(frame: DataFrame) -> DataFrame:
    return frame.select(*map(quoted, data_columns(frame)))


def note(frame: DataFrame, name: str) -> Column:
    """Returns one of the columns of `NOTE_TYPES`, or NULL if the frame lacks it."""
    return F.col(name) if name in frame.columns else F.lit(None).cast(NOTE_TYPES[name])


def is_repeat(frame: DataFrame) -> Column:
    return F.coalesce(note(frame, REPEATS), F.lit(False))


def literal(value: Any, data_type: str) -> Column:
    """Returns a list or a dict as a constant."""
    return F.from_json(F.lit(json.dumps(value, default=str)), data_type)


def small_frame(spark: SparkSession, rows: Iterable[Mapping[str, Any]], fields: str) -> DataFrame:
    """Makes a frame of one partition. Unlike `createDataFrame`, it needs no Python worker."""
    values = F.inline(literal(list(rows), f"array<struct<{fields}>>"))
    return spark.sql(f"SELECT 1 AS {OWN_PREFIX}one").select(values)


def any_of(conditions: Iterable[Column]) -> Column:
    """Tells whether any is true, counting NULL as false. Flat, as a chain of ORs would overflow on a wide table."""
    known = [F.coalesce(condition, F.lit(False)) for condition in conditions]
    return F.greatest(*known) if len(known) > 1 else known[0] if known else F.lit(False)


def texts_by_name(texts: Mapping[str, Column]) -> Column:
    """Returns a map of those texts that are not NULL. It is NULL itself where all are, as for nearly every row."""
    pairs = [part for name, text in texts.items() for part in (F.lit(name), text)]
    present = any_of(text.isNotNull() for text in texts.values())
    return F.when(present, F.map_filter(F.create_map(*pairs), lambda _, text: text.isNotNull()))


def try_cast(value: Column, data_type: DataType) -> Column:
    """Casts a value, giving NULL where that fails, whether or not ANSI mode is on."""
    if hasattr(Column, "try_cast"):
        return value.try_cast(data_type)  # type: ignore[operator,no-any-return]
    # Spark 3.5 has TRY_CAST in SQL alone, where it cannot take a Column.
    jvm: Any = SparkContext._jvm
    spark_sql, expressions = jvm.org.apache.spark.sql, jvm.org.apache.spark.sql.catalyst.expressions
    wanted = spark_sql.types.DataType.fromJson(data_type.json())
    cast = expressions.Cast(value._jc.expr(), wanted, jvm.scala.Option.empty(), expressions.EvalMode.TRY())
    return Column(spark_sql.Column(cast))


def same_key(left: str, right: str, key: Iterable[str]) -> str:
    """Returns the SQL that compares the keys of two aliased frames. NULL matches NULL."""
    return " AND ".join(f"{left}.{quoted(name)} <=> {right}.{quoted(name)}" for name in key)
