"""Converts frozen dataclasses to and from plain JSON, and validates what it reads.

Keys that a class does not know are ignored, so that a hub can read what a slightly newer job wrote.
A change that an older reader could misread raises the format version instead. A field's metadata can
hold `key`, the name under which it is stored, and `if_absent`, its value in a record from before the field.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import types
import typing
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Literal, TypeVar, cast

from dqgate_runtime.errors import InputError

T = TypeVar("T")

_SCALARS: Mapping[object, tuple[str, tuple[type, ...]]] = {
    str: ("text", (str,)),
    bool: ("true or false", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
}


class _Mismatch(Exception):
    """Names the place and never the value, which may come from a row."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"`{path.lstrip('.')}` {problem}" if path else f"it {problem}")


def encode(value: Any) -> Any:
    """Returns the value as dicts, lists and scalars."""
    if value is None or type(value) in _SCALARS:
        return value
    if dataclasses.is_dataclass(value):
        return {
            key: encode(getattr(value, field.name)) for key, field in _fields_by_key(value.__class__).items()
        }
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return value


def dumps(value: Any) -> str:
    """Returns the value as compact JSON."""
    return json.dumps(encode(value), ensure_ascii=False, separators=(",", ":"))


def digest(value: Any) -> str:
    """Returns a short hash that is equal for equal values."""
    return hashlib.sha256(json.dumps(encode(value), sort_keys=True).encode()).hexdigest()[:16]


def decode(kind: type[T], data: Any, what: str = "A stored record") -> T:
    """Builds a `kind` from parsed JSON, or raises an InputError that names `what` and the key at fault."""
    try:
        return cast(T, _decode(kind, data, ""))
    except _Mismatch as mismatch:
        raise InputError(
            f"{what} cannot be read: {mismatch}. If a newer dqgate wrote it, upgrade dqgate."
        ) from None


def decode_stored(kind: type[T], data: Any, newest: int, what: str) -> T:
    """Decodes a record that names its own format, unless that format is newer than `newest`."""
    require_format(decode(_Versioned, data, what).format, newest, what)
    return decode(kind, data, what)


def parse(text: str | bytes, what: str) -> Any:
    """Parses stored JSON, or raises an InputError that names `what`."""
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None


def require_format(found: int, newest: int, what: str) -> None:
    if found > newest:
        raise InputError(f"{what} has format {found}, and this dqgate reads up to {newest}. Upgrade dqgate.")


@dataclasses.dataclass(frozen=True)
class _Versioned:
    format: int


_field_types = cache(typing.get_type_hints)


@cache
def _fields_by_key(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.metadata.get("key", field.name): field for field in dataclasses.fields(kind)}


def _decode(kind: Any, data: Any, path: str) -> Any:
    if scalar := _SCALARS.get(kind):
        _require(type(data) in scalar[1], path, scalar[0])
        return data
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None and type(None) in arguments else _decode_union(arguments, data, path)
    if origin is Literal:
        if data not in arguments:
            raise _Mismatch(path, "must be one of " + ", ".join(map(str, arguments)))
    elif origin in (tuple, Sequence):
        _require(isinstance(data, list | tuple), path, "a list")
        return tuple(_decode(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(data))
    elif origin is Mapping:
        _require(isinstance(data, Mapping), path, "an object")
        return {key: _decode(arguments[1], item, f"{path}.{key}") for key, item in data.items()}
    elif kind is datetime:
        try:
            return datetime.fromisoformat(data)
        except (TypeError, ValueError):
            raise _Mismatch(path, "must be a time in ISO 8601") from None
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _decode_dataclass(kind, data, path)
    return data


def _decode_union(kinds: tuple[Any, ...], data: Any, path: str) -> Any:
    """Returns the first of the kinds that fits."""
    mismatches = []
    for kind in kinds:
        if kind is not type(None):
            try:
                return _decode(kind, data, path)
            except _Mismatch as mismatch:
                mismatches.append(mismatch)
    raise mismatches[0]


def _decode_dataclass(kind: Any, data: Any, path: str) -> Any:
    _require(isinstance(data, Mapping), path, "an object")
    values = {}
    for key, field in _fields_by_key(kind).items():
        if key in data:
            values[field.name] = _decode(_field_types(kind)[field.name], data[key], f"{path}.{key}")
        elif "if_absent" in field.metadata:
            values[field.name] = field.metadata["if_absent"]
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise _Mismatch(f"{path}.{key}", "is missing")
    return kind(**values)


def _require(holds: bool, path: str, expected: str) -> None:
    if not holds:
        raise _Mismatch(path, f"must be {expected}")
