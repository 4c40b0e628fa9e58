"""Compares rows by their values, and narrows a table to the part that could hold some of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats.nested import sql_text
from dqgate_glue.frames import EXACT_JSON, MALFORMED, UNCONVERTED, any_of, column, note, quoted

# Iceberg skips no file for a longer list.
_LONGEST_LIST = 200
_ORDERED = (T.IntegralType, T.DecimalType, T.StringType, T.DateType, T.TimestampType, T.TimestampNTZType)
_SAMENESS, _COPIES, _NTH = "dqgate_sameness", "dqgate_copies", "dqgate_nth"
SAME_COPY = [_SAMENESS, _NTH]
"""The columns that `numbered_copies` adds. A join on them pairs equal rows one to one."""


MissingFrom = Callable[..., DataFrame | None]
"""Given frames, returns the rows of its own whose key none of them has, or None if there are none."""


def digest(values: Iterable[Column]) -> Column:
    """Returns a hash that is equal only for equal values of equal types."""
    return F.sha2(F.to_json(as_one(values), EXACT_JSON), 256)


def comparable(values: Iterable[Column], schema: T.StructType) -> Column:
    """Returns the values of these fields as one. It tells rows apart as `digest` does, and is far quicker to make."""
    parts = (
        value if isinstance(field.dataType, _ORDERED) else F.to_json(F.struct(value.alias("_")), EXACT_JSON)
        for value, field in zip(values, schema.fields, strict=True)
    )
    return as_one(parts)


def as_one(values: Iterable[Column]) -> Column:
    return F.struct(*(value.alias(f"_{index}") for index, value in enumerate(values)))


def texts(rows: DataFrame, names: Iterable[str]) -> list[Column]:
    """Returns columns as text, so that frames with other types compare. A column that the rows lack is NULL."""
    return [(column(name) if has_columns(rows, [name]) else F.lit(None)).cast("string") for name in names]


def unread_texts(rows: DataFrame) -> list[Column]:
    """Returns the texts that a row has in place of values."""
    return [note(rows, UNCONVERTED).cast("string"), note(rows, MALFORMED)]


def has_unread_text(rows: DataFrame) -> Column:
    """Is true of a malformed record, and of a row with a value that failed its type."""
    return any_of(text.isNotNull() for text in unread_texts(rows))


def has_columns(rows: DataFrame, names: Iterable[str]) -> bool:
    return {name.lower() for name in names} <= {name.lower() for name in rows.columns}


def is_complete(values: Iterable[Column]) -> Column:
    return ~any_of(value.isNull() for value in values)


def numbered_copies(rows: DataFrame, sameness: Column) -> DataFrame:
    """Knows each row by a value that equal rows share, and by which copy of that value it is."""
    nth = F.row_number().over(Window.partitionBy(_SAMENESS).orderBy(_SAMENESS))
    return rows.withColumn(_SAMENESS, sameness).withColumn(_NTH, nth)


def flag_recurring(
    old: DataFrame, new: DataFrame, flag: str, sameness: Callable[[DataFrame], Column], *first: Column
) -> DataFrame:
    """Adds a column that is true of the old rows that come again. Each new row stands for one old row.

    :param sameness: Gives a value that two rows share if they count as the same, or NULL for a row like no other.
    :param first: Sorts the old rows, where there are more of them than of the new.
    """
    copies = new.groupBy(sameness(new).alias(_SAMENESS)).agg(F.count("*").alias(_COPIES))
    nth = F.row_number().over(Window.partitionBy(_SAMENESS).orderBy(*first, F.lit(0)))
    joined = old.withColumn(_SAMENESS, sameness(old)).join(copies, _SAMENESS, "left")
    return joined.withColumn(flag, nth <= F.coalesce(_COPIES, F.lit(0))).drop(_SAMENESS, _COPIES)


def within_range(rows: DataFrame, name: str, *, alias: str = "", slack: str | None = None) -> str:
    """Returns a SQL condition that each of a column's values meets, and by which a table can skip files.

    :param alias: The name of the table in the query, if it needs one.
    :param slack: An interval by which to widen the range at both ends.
    """
    values, subject = rows.select(column(name).alias("value")), f"{alias}.{quoted(name)}".lstrip(".")
    data_type = values.schema[0].dataType
    if not isinstance(data_type, _ORDERED):
        return "true"

    def constant(text: str) -> str:
        return f"cast({sql_text(text)} AS {data_type.simpleString()})"

    ends = (end("value").cast("string") for end in (F.min, F.max))
    least, most, count, has_null = values.agg(
        *ends, F.count("value"), F.count_if(F.isnull("value"))
    ).collect()[0]
    if not count:
        condition = "false"
    elif count <= _LONGEST_LIST and not slack:
        listed = {text for (text,) in values.dropna().select(F.col("value").cast("string")).collect()}
        condition = f"{subject} IN ({', '.join(map(constant, sorted(listed)))})"
    else:
        less, more = (f" - INTERVAL {slack}", f" + INTERVAL {slack}") if slack else ("", "")
        condition = f"{subject} BETWEEN {constant(least)}{less} AND {constant(most)}{more}"
    return f"({condition} OR {subject} IS NULL)" if has_null else condition
