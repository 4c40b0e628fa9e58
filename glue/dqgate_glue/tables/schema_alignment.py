"""Aligns a batch with a table's schema, by name and at any depth, and flags each value that would change."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue import matching
from dqgate_glue.formats.conversion import as_text, is_nested
from dqgate_glue.frames import (
    EXACT_JSON,
    UNCONVERTED,
    any_of,
    column,
    data_of,
    literal,
    texts_by_name,
    try_cast,
)

OWN_TYPES = "dqgate_own_types"
OWN_VALUES = "dqgate_own_values"

ScalarChoice = Callable[[T.DataType, T.DataType], T.DataType]

_TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)


@dataclass(frozen=True)
class AlignedColumn:
    value: Column
    misfit: Column | None = None
    """True where the value would not survive. None when every value does."""


def storable(schema: T.StructType) -> T.StructType:
    """Returns the schema for a new table. It requires nothing, as the contract says which NULLs may land."""
    return T.StructType([T.StructField(field.name, _nullable(field.dataType)) for field in schema.fields])


def widened(table: T.StructType, batch: T.StructType, choose: ScalarChoice | None = None) -> T.StructType:
    """Returns the table's schema with the batch's new fields. A scalar keeps its type, unless there is a `choose`."""
    of_batch, known = _by_name(batch), _by_name(table)
    fields = [
        T.StructField(
            field.name,
            _widened(field.dataType, of_batch[key].dataType, choose),
            field.nullable,
            field.metadata,
        )
        if key in of_batch
        else field
        for key, field in known.items()
    ]
    return T.StructType(
        [*fields, *(field for key, field in _by_name(storable(batch)).items() if key not in known)]
    )


def new_fields(table: T.DataType, batch: T.DataType, path: str = "") -> Iterator[str]:
    """Yields the path of each field that the batch has and the table lacks."""
    if isinstance(table, T.StructType) and isinstance(batch, T.StructType):
        known = _by_name(table)
        for key, field in _by_name(batch).items():
            if key in known:
                yield from new_fields(known[key].dataType, field.dataType, f"{path}{field.name}.")
            else:
                yield path + field.name
    elif isinstance(table, T.ArrayType) and isinstance(batch, T.ArrayType):
        yield from new_fields(table.elementType, batch.elementType, path)
    elif isinstance(table, T.MapType) and isinstance(batch, T.MapType):
        yield from new_fields(table.valueType, batch.valueType, path)


def align(batch: T.StructType, table: T.StructType) -> dict[str, AlignedColumn]:
    """Returns a value for each column of the table: NULL if the batch lacks it. Other columns are left out."""
    of_batch = _by_name(batch)
    return {
        field.name: _aligned(column(of_batch[key].name), of_batch[key].dataType, field.dataType)
        if key in of_batch
        else _null(field.dataType)
        for key, field in _by_name(table).items()
    }


def texts_alike(old: DataFrame, new: DataFrame, names: Iterable[str]) -> Callable[[DataFrame], list[Column]]:
    """Gives rows of either frame texts that are equal for equal values. Another file can have widened a column."""
    newer, older = (typed_fields(data_of(rows).schema) for rows in (new, old))
    common, names = widened(newer, older), list(names)

    def of(rows: DataFrame) -> list[Column]:
        aligned = {name.lower(): part for name, part in align(rows.schema, common).items()}

        def text(name: str, own: Column) -> Column:
            if (part := aligned.get(name.lower())) is None:
                return own
            value = part.value.cast("string")
            return value if part.misfit is None else F.when(part.misfit, own).otherwise(value)

        return list(map(text, names, matching.texts(rows, names)))

    return of


def align_keeping_text(rows: DataFrame, table: T.StructType) -> DataFrame:
    """Returns the rows in a row table's schema, in such a way that `with_own_types` can undo it.

    A value that does not fit is shown as text in `UNCONVERTED`, and kept with its type in `OWN_VALUES`.
    """
    values, own_types, own_values = _keeping_text(rows, table)
    if own_types:
        schema = F.lit(T.StructType(own_types).json())
        values[OWN_TYPES] = F.coalesce(values[OWN_TYPES], schema)
        values[OWN_VALUES] = F.coalesce(values[OWN_VALUES], F.to_json(F.struct(*own_values), EXACT_JSON))
    return rows.select(*(value.alias(name) for name, value in values.items()))


def with_own_types(rows: DataFrame, own_types: str) -> DataFrame:
    """Gives stored rows that share a value of `OWN_TYPES` the types that they had before they were stored."""
    own = T.StructType.fromJson(json.loads(own_types))
    kept, by_name = F.from_json(OWN_VALUES, own, EXACT_JSON), _by_name(own)
    wanted = T.StructType([by_name.get(key, field) for key, field in _by_name(rows.schema).items()])
    values, _, _ = _keeping_text(rows, wanted)
    # The column comes first, as someone may have mended it.
    values |= {name: F.coalesce(values[name], kept[name]) for name in own.names}
    restored = F.array(*(F.when(kept[name].isNotNull(), F.lit(name.lower())) for name in own.names))
    notes = F.map_filter(
        values[UNCONVERTED], lambda name, _: ~F.array_contains(F.array_compact(restored), F.lower(name))
    )
    values[UNCONVERTED] = F.when(F.size(notes) > 0, notes)
    return rows.select(*(value.alias(name) for name, value in values.items()))


def typed_fields(schema: T.StructType) -> T.StructType:
    """Leaves out the fields that have no type yet, because every value so far was NULL."""

    def typed(data_type: T.DataType) -> T.DataType | None:
        if isinstance(data_type, T.StructType):
            return struct if (struct := typed_fields(data_type)).fields else None
        if isinstance(data_type, T.ArrayType):
            return None if (element := typed(data_type.elementType)) is None else T.ArrayType(element)
        return None if isinstance(data_type, T.NullType) else data_type

    types = {field.name: typed(field.dataType) for field in schema.fields}
    return T.StructType([T.StructField(name, kind) for name, kind in types.items() if kind is not None])


def _keeping_text(
    rows: DataFrame, table: T.StructType
) -> tuple[dict[str, Column], list[T.StructField], list[Column]]:
    """Returns the aligned values, the fields whose type changes, and their values where those do not survive."""
    fields, values, texts, own_types, own_values = _by_name(rows.schema), {}, {}, [], []
    for name, aligned in align(rows.schema, table).items():
        values[name], field = aligned.value, fields.get(name.lower())
        if field is None or isinstance(field.dataType, T.NullType):
            continue
        value, is_lost = column(field.name), aligned.misfit
        if is_lost is not None:
            values[name] = F.when(~is_lost.eqNullSafe(True), aligned.value)
            texts[name] = F.when(is_lost, as_text(value, field.dataType))
        elif is_nested(field.dataType) and not is_nested(table[name].dataType):
            is_lost = F.lit(True)
        if is_lost is not None:
            own_types.append(T.StructField(name, _nullable(field.dataType)))
            own_values.append(F.when(is_lost, value).alias(name))
    if texts:
        none = literal({}, "map<string,string>")
        earlier, added = F.coalesce(values[UNCONVERTED], none), F.coalesce(texts_by_name(texts), none)
        both = F.map_zip_with(earlier, added, lambda _, old, new: F.coalesce(new, old))
        values[UNCONVERTED] = F.when(F.size(both) > 0, both)
    return values, own_types, own_values


def _aligned(value: Column, have: T.DataType, want: T.DataType) -> AlignedColumn:
    if _nullable(have) == _nullable(want):
        # What has only been NULL counts as text, but no file can store it without that type.
        return AlignedColumn(value.cast(_nullable(want)) if "void" in have.simpleString() else value)
    if isinstance(have, T.StructType) and isinstance(want, T.StructType):
        known = _by_name(have)
        parts = {
            field.name: _aligned(value[known[key].name], known[key].dataType, field.dataType)
            if key in known
            else _null(field.dataType)
            for key, field in _by_name(want).items()
        }
        misfits = [part.misfit for part in parts.values() if part.misfit is not None]
        struct = F.struct(*(part.value.alias(name) for name, part in parts.items()))
        return AlignedColumn(F.when(value.isNotNull(), struct), any_of(misfits) if misfits else None)
    if isinstance(have, T.ArrayType) and isinstance(want, T.ArrayType):
        inner = have.elementType, want.elementType
        return AlignedColumn(
            F.transform(value, lambda element: _aligned(element, *inner).value), _any_misfit(value, *inner)
        )
    if isinstance(have, T.MapType) and isinstance(want, T.MapType) and have.keyType == want.keyType:
        inner = have.valueType, want.valueType
        values = F.transform_values(value, lambda _, item: _aligned(item, *inner).value)
        return AlignedColumn(values, _any_misfit(F.map_values(value), *inner))
    if is_nested(have) and isinstance(want, T.StringType):
        return AlignedColumn(F.to_json(value))
    if _may_convert(have, want):
        converted = try_cast(value, want)
        return AlignedColumn(converted, ~try_cast(converted, have).eqNullSafe(value))
    # JSON gives a column that is NULL throughout no type to go by.
    return AlignedColumn(_null(want).value, value.isNotNull())


def _any_misfit(values: Column, have: T.DataType, want: T.DataType) -> Column:
    def misfit(value: Column) -> Column:
        found = _aligned(value, have, want).misfit
        return F.lit(False) if found is None else found

    return F.exists(values, misfit)


def _may_convert(have: T.DataType, want: T.DataType) -> bool:
    # Spark would also cast a number to a timestamp and back, but they do not mean the same.
    if is_nested(have) or is_nested(want) or isinstance(have, T.NullType):
        return False
    is_text = isinstance(have, T.StringType) or isinstance(want, T.StringType)
    return is_text or any(
        isinstance(have, kind) and isinstance(want, kind) for kind in (T.NumericType, _TIMES)
    )


def _null(data_type: T.DataType) -> AlignedColumn:
    return AlignedColumn(F.lit(None).cast(data_type))


def _by_name(schema: T.StructType) -> dict[str, T.StructField]:
    return {field.name.lower(): field for field in schema.fields}


def _widened(table: T.DataType, batch: T.DataType, choose: ScalarChoice | None) -> T.DataType:
    if isinstance(table, T.StructType) and isinstance(batch, T.StructType):
        return widened(table, batch, choose)
    if isinstance(table, T.ArrayType) and isinstance(batch, T.ArrayType):
        return T.ArrayType(_widened(table.elementType, batch.elementType, choose), table.containsNull)
    if isinstance(table, T.MapType) and isinstance(batch, T.MapType):
        return T.MapType(
            table.keyType, _widened(table.valueType, batch.valueType, choose), table.valueContainsNull
        )
    return choose(table, batch) if choose else table


def _nullable(data_type: T.DataType) -> T.DataType:
    if isinstance(data_type, T.StructType):
        return storable(data_type)
    if isinstance(data_type, T.ArrayType):
        return T.ArrayType(_nullable(data_type.elementType))
    if isinstance(data_type, T.MapType):
        return T.MapType(data_type.keyType, _nullable(data_type.valueType))
    return T.StringType() if isinstance(data_type, T.NullType) else data_type
