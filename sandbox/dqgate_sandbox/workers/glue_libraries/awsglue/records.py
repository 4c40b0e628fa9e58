"""Converts between Glue's self-describing records and Spark's rows.

A choice is held as a struct with a field for each type. A mark on those fields tells it from a real struct.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeGuard

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from . import gluetypes

_MARK = {"choice": True}
_SCALARS: dict[type, T.DataType] = {
    bool: T.BooleanType(),
    float: T.DoubleType(),
    str: T.StringType(),
    bytes: T.BinaryType(),
    bytearray: T.BinaryType(),
    date: T.DateType(),
    datetime: T.TimestampType(),
}


class DynamicRecord(dict[str, Any]):
    """What the function of a `Filter` or a `Map` is given."""

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def is_choice(kind: T.DataType) -> TypeGuard[T.StructType]:
    return isinstance(kind, T.StructType) and any(field.metadata == _MARK for field in kind)


def choice_of(members: Mapping[str, Column]) -> Column:
    """Returns a choice of these values, by their types' names. At most one of them is not NULL."""
    given = F.greatest(*(value.isNotNull() for value in members.values()))
    return F.when(given, F.struct(*(value.alias(name, metadata=_MARK) for name, value in members.items())))


def unmarked(frame: DataFrame) -> DataFrame:
    """Turns each choice into a plain struct, which a cast does to every level at once."""
    marked = {
        field.name: field.dataType for field in frame.schema if '"choice":true' in field.dataType.json()
    }
    plain = {name: F.col(quoted(name)).cast(_without_marks(kind)) for name, kind in marked.items()}
    return frame.withColumns(plain) if plain else frame


def _without_marks(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, _without_marks(field.dataType)) for field in kind])
    return T.ArrayType(_without_marks(kind.elementType)) if isinstance(kind, T.ArrayType) else kind


def glue_type(kind: T.DataType) -> Any:
    if isinstance(kind, T.StructType):
        fields = [gluetypes.Field(field.name, glue_type(field.dataType)) for field in kind]
        choices = (field.dataType for field in fields)
        return gluetypes.ChoiceType(choices) if is_choice(kind) else gluetypes.StructType(fields)
    if isinstance(kind, T.ArrayType):
        return gluetypes.ArrayType(glue_type(kind.elementType))
    if isinstance(kind, T.MapType):
        return gluetypes.MapType(glue_type(kind.valueType))
    if isinstance(kind, T.DecimalType):
        return gluetypes.DecimalType(kind.precision, kind.scale)
    return getattr(gluetypes, type(kind).__name__.replace("NTZ", ""), gluetypes.UnknownType)()


def type_name(kind: T.DataType) -> str:
    return str(glue_type(kind).typeName())


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def steps_of(path: str) -> list[str]:
    """Splits a path at its dots, except those between backticks."""
    return [step.strip("`") for step in re.findall(r"`[^`]*`|[^.]+", path)]


def as_record(value: Any, kind: T.DataType) -> Any:
    """Returns a row, or any value in it, as a script's function sees it."""
    if value is None:
        return None
    if isinstance(kind, T.StructType):
        parts = {
            field.name: as_record(part, field.dataType) for field, part in zip(kind, value, strict=False)
        }
        chosen = (part for part in parts.values() if part is not None)
        return next(chosen, None) if is_choice(kind) else DynamicRecord(parts)
    return [as_record(part, kind.elementType) for part in value] if isinstance(kind, T.ArrayType) else value


def frame_of(spark: SparkSession, records: Sequence[Mapping[str, Any]]) -> DataFrame:
    """Works the schema out from the records, as Glue does."""
    schema = _type_of(records)
    if not isinstance(schema, T.StructType):
        return spark.range(0).select()
    return spark.createDataFrame([_as_row(record, schema) for record in records], schema)


def _type_of(values: Iterable[Any]) -> T.DataType:
    by_type: dict[str, list[Any]] = {}
    for value in values:
        if value is not None:
            by_type.setdefault(_name_of(value), []).append(value)
    kinds = {name: _shared_type(alike) for name, alike in sorted(by_type.items())}
    if len(kinds) > 1:
        return T.StructType([T.StructField(name, kind, metadata=_MARK) for name, kind in kinds.items()])
    return next(iter(kinds.values()), T.NullType())


def _shared_type(alike: Sequence[Any]) -> T.DataType:
    first = alike[0]
    if isinstance(first, Mapping):
        names = dict.fromkeys(name for value in alike for name in value)
        return T.StructType(
            [T.StructField(name, _type_of(value.get(name) for value in alike)) for name in names]
        )
    if isinstance(first, list | tuple):
        return T.ArrayType(_type_of(element for value in alike for element in value))
    if isinstance(first, Decimal):
        return T.DecimalType(38, max(0, *(-value.as_tuple().exponent for value in alike)))
    if type(first) is int:
        return T.IntegerType() if -(2**31) <= first < 2**31 else T.LongType()
    return _SCALARS[type(first)]


def _name_of(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "struct" if isinstance(value, Mapping) else "array"
    return type_name(_shared_type([value]))


def _as_row(value: Any, kind: T.DataType) -> Any:
    if value is None:
        return None
    if isinstance(kind, T.StructType):
        parts = {_name_of(value): value} if is_choice(kind) else value
        return tuple(_as_row(parts.get(field.name), field.dataType) for field in kind)
    return [_as_row(part, kind.elementType) for part in value] if isinstance(kind, T.ArrayType) else value
