"""Glue's transform classes, each of which calls a method of its frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyspark.sql.types import NullType

from . import fields
from .dynamicframe import takes_context
from .missing import MissingFromLibrary


class _Transform:
    """Can be called as `Name.apply(...)` and as `Name()(...)`."""

    def __init__(self, apply: Callable[..., Any]) -> None:
        self.apply = apply

    def __call__(self) -> Callable[..., Any]:
        return self.apply


def _method(name: str) -> _Transform:
    return _Transform(lambda frame, *arguments, **named: getattr(frame, name)(*arguments, **named))


def _missing(name: str) -> _Transform:
    def apply(*_: Any, **__: Any) -> None:
        raise MissingFromLibrary(name)

    return _Transform(apply)


def _drop_null_fields(frame: Any) -> Any:
    return frame.drop_fields([field.sql for field in fields.walk(frame._frame) if field.kind == NullType()])


ApplyMapping = _method("apply_mapping")
Coalesce = _method("coalesce")
DropFields = _method("drop_fields")
DropNullFields = _Transform(takes_context(_drop_null_fields))
Filter = _method("filter")
Join = _Transform(takes_context(lambda frame1, frame2, keys1, keys2: frame1.join(keys1, keys2, frame2)))
Map = _method("map")
RenameField = _Transform(
    takes_context(lambda frame, old_name, new_name: frame.rename_field(old_name, new_name))
)
Repartition = _method("repartition")
ResolveChoice = _method("resolveChoice")
SelectFields = _method("select_fields")
SelectFromCollection = _Transform(takes_context(lambda dfc, key: dfc.select(key)))
Union = _Transform(takes_context(lambda frame1, frame2: frame1.union(frame2)))

ErrorsAsDynamicFrame = _missing("ErrorsAsDynamicFrame")
FlatMap = _missing("FlatMap")
MapToCollection = _missing("MapToCollection")
Relationalize = _missing("Relationalize")
Spigot = _missing("Spigot")
SplitFields = _missing("SplitFields")
SplitRows = _missing("SplitRows")
Unbox = _missing("Unbox")
UnnestFrame = _missing("UnnestFrame")

__all__ = [name for name, value in list(globals().items()) if isinstance(value, _Transform)]
