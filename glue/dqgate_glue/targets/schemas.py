"""Fits a batch to a target's schema, and refuses what that would change. Nothing here writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue.tables import schema_alignment
from dqgate_runtime.data.column_names import partition_field, shown
from dqgate_runtime.errors import InputError

_LISTED_COLUMNS = 20


def fitted(target: str, rows: DataFrame, schema: StructType, is_stored: Column | None = None) -> list[Column]:
    """Returns the rows' value for each column of the schema. `is_stored` is false for a row that only deletes."""
    columns, doubts = schema_alignment.align(rows.schema, schema), {}
    for name, aligned in columns.items():
        subject = f"Column {shown(name)} of {target}"
        if aligned.misfit is not None:
            problem = f"{subject} is {schema[name].dataType.simpleString()}, which would change"
            fix = "Declare that type in the contract, so that such rows fail a rule, or replace the column."
            doubts[problem, fix] = aligned.misfit
        if not schema[name].nullable:
            fix = "Make it required in the contract, or alter the table."
            is_null = aligned.value.isNull()
            doubts[f"{subject} is NOT NULL, which rules out", fix] = (
                is_null if is_stored is None else is_null & is_stored
            )
    counts = rows.agg(*map(F.count_if, doubts.values())).collect()[0] if doubts else ()
    for (problem, fix), count in zip(doubts, counts, strict=True):
        if count:
            raise InputError(f"{problem} {count} of the batch's values. {fix}")
    return [aligned.value.alias(name) for name, aligned in columns.items()]


def require_no_new_fields(target: str, table: StructType, batch: StructType) -> None:
    if not (new := list(schema_alignment.new_fields(table, batch))):
        return
    # Where most columns are new, the header may be a record, whose values must not be told.
    known = {name.lower() for name in table.names}
    has_header = 2 * sum(name.lower() in known for name in batch.names) > len(batch.names)
    listed = (
        ", ".join(map(shown, new[:_LISTED_COLUMNS]))
        if has_header
        else f"{len(new)}, as when a header is missing"
    )
    raise InputError(
        f"The batch has columns that {target} lacks: {listed}. "
        "Add them to the table, or set new_columns to 'add' or 'ignore'."
    ) from ValueError(f"The new columns are {new}.")


def require_partition_columns(target: str, schema: StructType, partition_by: Sequence[str]) -> None:
    names = {name.lower() for name in schema.names}
    for _, name, _ in map(partition_field, partition_by):
        if name.lower() not in names:
            raise InputError(
                f"{target} is to be partitioned by {name!r}, which the batch lacks. A transform must keep it."
            )


def require_distinct_paths(schema: StructType) -> None:
    def paths(struct: StructType, prefix: str) -> Iterator[str]:
        for field in struct.fields:
            yield prefix + field.name
            if isinstance(field.dataType, StructType):
                yield from paths(field.dataType, f"{prefix}{field.name}.")

    for path, count in Counter(paths(schema, "")).items():
        if count > 1:
            raise InputError(
                f"{shown(path)} is both a name with a dot and a nested field, and Iceberg cannot tell those apart. "
                "Have the producer rename one, or do so in a transform."
            )
