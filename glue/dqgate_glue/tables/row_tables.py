"""Finds a contract's own tables of rows, stores rows in them, and reads those rows back."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import nested
from dqgate_glue.formats.conversion import with_types
from dqgate_glue.formats.files import readable_uri
from dqgate_glue.frames import (
    ARRIVAL,
    AS_SENT,
    EXACT_JSON,
    FAILED_RULES,
    FILE_HASH,
    MALFORMED,
    POSITION,
    SOURCE_FILE,
    UNCONVERTED,
    column,
    data_columns,
    note,
    quoted,
)
from dqgate_glue.tables import schema_alignment
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.schema_alignment import OWN_TYPES, OWN_VALUES
from dqgate_runtime import names
from dqgate_runtime.data.column_types import Steps
from dqgate_runtime.data.text_values import ValueForms
from dqgate_runtime.gate.record import utc_now
from dqgate_runtime.plan import Plan

ROW_FORMAT = 1

BATCH_ID = "dqgate_batch_id"
RECORDED_AT = "dqgate_recorded_at"
SUPERSEDED_BY = "dqgate_superseded_by"
"""The batch that has brought the row again. The row goes once that batch stands."""


@dataclass
class RowTables:
    catalog: IcebergCatalog
    database: str
    uri: str
    """Each table lies at {uri}{kind}."""
    gate_id: str
    _opened: dict[str, IcebergTable] = field(default_factory=dict, init=False)

    def table(self, kind: str) -> IcebergTable:
        """Returns the table of one of the kinds in `names.ROW_TABLES`, which need not exist yet."""
        if kind not in self._opened:
            name = names.row_table(self.gate_id, kind)
            self._opened[kind] = self.catalog.table(self.database, name, self.uri + kind)
        return self._opened[kind]

    def existing(self) -> list[IcebergTable]:
        return [table for table in map(self.table, names.ROW_TABLES) if table.exists()]


def as_stored(rows: DataFrame) -> DataFrame:
    """Returns judged rows with the columns that a row table keeps beside their values."""
    notes = (UNCONVERTED, MALFORMED, ARRIVAL, FILE_HASH, POSITION, AS_SENT)
    return rows.select(
        *map(quoted, data_columns(rows)),
        FAILED_RULES,
        readable_uri(note(rows, SOURCE_FILE)).alias(SOURCE_FILE),
        *(note(rows, name).alias(name) for name in notes),
        F.lit(utc_now()).alias(RECORDED_AT),
        F.lit(ROW_FORMAT).alias("dqgate_format_version"),
        *(F.lit(None).cast("string").alias(name) for name in (OWN_TYPES, OWN_VALUES)),
    )


def as_unjudged(rows: DataFrame) -> DataFrame:
    """Returns rows as `as_stored` does, where the rules that they broke are not known."""
    return as_stored(rows.withColumn(FAILED_RULES, F.array().cast("array<string>")))


def append(table: IcebergTable, rows: DataFrame) -> None:
    """Appends stored rows of any shape: a new column is added, and a value of another type is kept beside it."""
    if not table.exists():
        table.create(schema_alignment.storable(rows.schema), [f"day({RECORDED_AT})"])
    schema = table.schema()
    rows = _with_own_type_columns(rows)
    if any(schema_alignment.new_fields(schema, schema_alignment.typed_fields(rows.schema))):
        schema = schema_alignment.widened(schema, rows.schema)
        table.add_columns(schema)
    table.append(schema_alignment.align_keeping_text(rows, schema))


def union(rows: DataFrame, more: DataFrame, choose: schema_alignment.ScalarChoice | None = None) -> DataFrame:
    """Joins two sets of stored rows, in the types of the first unless there is a `choose`."""
    rows = _with_own_type_columns(rows)
    schema = schema_alignment.widened(schema_alignment.storable(rows.schema), more.schema, choose)
    first, second = (schema_alignment.align_keeping_text(part, schema) for part in (rows, more))
    return first.union(second)


def as_read(stored: DataFrame, plan: Plan, forms: ValueForms) -> DataFrame:
    """Returns a row table's rows as the reader would give them today, under the contract's present types.

    A value that had a type gets it back first, so that it is never taken for the source's text.
    """
    notes = [name for name in (FILE_HASH, POSITION) if name not in stored.columns]
    stored = _with_own_type_columns(stored).select("*", *(note(stored, name).alias(name) for name in notes))
    parts = []
    for own_types in [row[0] for row in stored.select(OWN_TYPES).distinct().sort(OWN_TYPES).collect()] or [
        None
    ]:
        part = stored.where(F.col(OWN_TYPES).eqNullSafe(own_types))
        part = schema_alignment.with_own_types(part, own_types) if own_types else part
        part = with_types(_with_nested_as_sent(part, plan), plan.column_types, forms, plan.nested_fields)
        parts.append(part)
    if len(parts) > 1:  # Spark takes minutes to plan such a union, and plans it again after each write
        parts = [part.localCheckpoint() for part in parts]
    rows = reduce(partial(union, choose=_with_fraction), parts).drop(
        FAILED_RULES, OWN_TYPES, OWN_VALUES, SUPERSEDED_BY
    )
    # Spark gives a file's path percent-encoded.
    return rows.withColumn(SOURCE_FILE, F.regexp_replace(SOURCE_FILE, "%", "%25"))


def _with_fraction(first: T.DataType, second: T.DataType) -> T.DataType:
    return second if isinstance(first, T.IntegralType) and isinstance(second, T.FractionalType) else first


def _with_nested_as_sent(rows: DataFrame, plan: Plan) -> DataFrame:
    """Puts back the nested columns of the rows in which a nested field failed its type, with such fields as text."""
    if AS_SENT not in rows.columns:
        return rows
    for parent in rows.schema.fields:
        fields = [
            field
            for field in plan.nested_fields
            if field.type and field.steps[0].lower() == parent.name.lower()
        ]
        if not fields:
            continue
        paths = [field.path for field in fields]
        as_text: dict[Steps, nested.Expression] = {
            field.steps[1:]: lambda value, _: f"cast({value} AS string)" for field in fields
        }
        stored = nested.sql_column(nested.replaced(quoted(parent.name), parent.dataType, as_text))
        shape = rows.select(stored.alias(parent.name)).schema
        sent = F.from_json(AS_SENT, schema_alignment.storable(shape), EXACT_JSON)[parent.name]
        is_retried = F.arrays_overlap(F.map_keys(UNCONVERTED), F.lit(paths)) & sent.isNotNull()
        notes = F.map_filter(UNCONVERTED, lambda name, _: ~name.isin(paths))  # noqa: B023 (called at once)
        changed = {
            parent.name: F.when(is_retried, sent).otherwise(stored),
            UNCONVERTED: F.when(is_retried, notes).otherwise(F.col(UNCONVERTED)),
        }
        rows = rows.select(*(changed.get(name, column(name)).alias(name) for name in rows.columns))
    return rows


def _with_own_type_columns(rows: DataFrame) -> DataFrame:
    absent = [name for name in (OWN_TYPES, OWN_VALUES) if name not in rows.columns]
    return rows.select("*", *(F.lit(None).cast("string").alias(name) for name in absent))
