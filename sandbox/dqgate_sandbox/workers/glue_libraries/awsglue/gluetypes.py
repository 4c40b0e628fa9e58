"""The types in which `DynamicFrame.schema()` describes a frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class DataType:
    @classmethod
    def typeName(cls) -> str:
        name = cls.__name__.removesuffix("Type").lower()
        return "int" if name == "integer" else name

    def jsonValue(self) -> dict[str, Any]:
        parts = {name: _described(value) for name, value in vars(self).items()}
        return {"dataType": self.typeName(), "properties": {}, **parts}


class AtomicType(DataType): ...


class BinaryType(AtomicType): ...


class BooleanType(AtomicType): ...


class ByteType(AtomicType): ...


class DateType(AtomicType): ...


class DoubleType(AtomicType): ...


class FloatType(AtomicType): ...


class IntegerType(AtomicType): ...


class LongType(AtomicType): ...


class NullType(AtomicType): ...


class ShortType(AtomicType): ...


class StringType(AtomicType): ...


class TimestampType(AtomicType): ...


class UnknownType(AtomicType): ...


@dataclass
class DecimalType(AtomicType):
    precision: int = 10
    scale: int = 2


@dataclass
class ArrayType(DataType):
    elementType: DataType = field(default_factory=UnknownType)


@dataclass
class MapType(DataType):
    valueType: DataType = field(default_factory=UnknownType)


@dataclass
class ChoiceType(DataType):
    choices: dict[str, DataType]

    def __init__(self, choices: Iterable[DataType] = ()) -> None:
        self.choices = {choice.typeName(): choice for choice in choices}


@dataclass
class Field:
    name: str
    dataType: DataType

    def jsonValue(self) -> dict[str, Any]:
        return {"name": self.name, "container": self.dataType.jsonValue(), "properties": {}}


@dataclass
class StructType(DataType):
    fields: list[Field] = field(default_factory=list)

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    @property
    def field_map(self) -> dict[str, Field]:
        return {member.name: member for member in self.fields}

    def hasField(self, field: str) -> bool:
        return field in self.field_map

    def getField(self, field: str) -> Field:
        return self.field_map[field]


def _described(value: Any) -> Any:
    if isinstance(value, list | dict):
        return [part.jsonValue() for part in (value.values() if isinstance(value, dict) else value)]
    return value.jsonValue() if isinstance(value, DataType) else value
