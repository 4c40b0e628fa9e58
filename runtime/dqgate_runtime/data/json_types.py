"""Chooses the types of JSON columns from the values that a batch has, so that every value is kept as sent."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import reduce
from typing import Any, TypeAlias

from dqgate_runtime.data.json_records import JsonNumber, to_json

JsonType: TypeAlias = "str | list[JsonType] | dict[str, JsonType]"
"""The name of a scalar type, a list of the elements' type, or the type of each field."""

# The kinds of value that each type keeps exactly, narrowest type first. Any other mix is text.
_KINDS_OF = {
    "boolean": {"boolean"},
    "long": {"short integer", "long integer"},
    "decimal(38,0)": {"short integer", "long integer", "huge integer"},
    "double": {"short integer", "double"},
}
_KIND_BY_CLASS = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?", re.ASCII)
_EXACT_DIGITS = 15
_PRINTED_DIGITS = 17


class OtherShapeError(ValueError):
    """A value cannot be one of its column's type, as text cannot be a struct."""


def kind_of(value: Any) -> str:
    """Names a value's kind. A number that no type keeps exactly is a string."""
    return _KIND_BY_CLASS.get(type(value)) or _number_kind(value)


class JsonShape:
    """Counts the kinds of value that were seen at one place in a batch's records, and at each place below it."""

    def __init__(self) -> None:
        self.kinds: dict[str, int] = defaultdict(int)
        self.children: dict[str | None, JsonShape] = defaultdict(JsonShape)
        """By key, as it was spelt. The elements of arrays are under None."""

    def add(self, value: Any, times: int = 1) -> None:
        """Counts a value. With `times=0` it only notes the kinds, for a value that was counted before."""
        kind = kind_of(value)
        self.kinds[kind] += times
        if kind == "object":
            for key, child in value.items():
                self.children[key].add(child, times)
        elif kind == "array":
            for child in value:
                self.children[None].add(child, times)

    def merge(self, other: JsonShape) -> JsonShape:
        """Adds the counts of another shape to this one, and returns this one."""
        for kind, count in other.kinds.items():
            self.kinds[kind] += count
        for key, child in other.children.items():
            self.children[key].merge(child)
        return self


class JsonSchema:
    """The columns of a batch of JSON records.

    :param text_paths: The places to read as text whatever they hold, as lower-case keys, with "[]" for elements.
    :param expected: The types that the target has. They settle what the batch's own values leave in dispute.
    :param untyped: The type of a place that has no value yet.
    """

    def __init__(
        self,
        shape: JsonShape,
        text_paths: Collection[tuple[str, ...]] = (),
        expected: Mapping[str, JsonType] | None = None,
        untyped: str = "string",
    ) -> None:
        self._text_paths, self._untyped = text_paths, untyped
        self.is_regular = True
        """Whether every record has these keys and shapes as it stands, so that none needs `conformed`."""
        self.fractions_as_text: list[tuple[str, ...]] = []
        """The places that are read as text and have a number such as 1.10, whose spelling must be kept."""
        self.columns = self._fields(shape, (), expected or {})

    def _fields(
        self, shape: JsonShape, path: tuple[str, ...], expected: Mapping[str, JsonType]
    ) -> dict[str, JsonType]:
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for key, child in shape.children.items():
            if key is not None:
                # Nulls have no vote, as `check` cannot tell them from absent keys.
                spellings[key.lower()][key] = sum(child.kinds.values()) - child.kinds.get("null", 0)
        known = {key.lower(): child for key, child in expected.items()}
        fields = {}
        for folded, keys in sorted(spellings.items()):
            self.is_regular &= len(keys) == 1
            merged = reduce(JsonShape.merge, (shape.children[key] for key in keys), JsonShape())
            # No file format can store a struct without fields, and it holds no value.
            if found := self._type(merged, (*path, folded), known.get(folded)):
                fields[max(sorted(keys), key=keys.__getitem__)] = found
        return fields

    def _type(self, shape: JsonShape, path: tuple[str, ...], expected: JsonType | None) -> JsonType | None:
        kinds = {kind: count for kind, count in shape.kinds.items() if kind != "null"}
        form = "scalar" if path in self._text_paths else _form(kinds, expected)
        if form == "scalar":
            self.is_regular &= not {"object", "array"} & kinds.keys()
            scalar = "string" if path in self._text_paths else self._scalar(set(kinds), expected)
            if scalar != "double" and "double" in kinds:
                self.fractions_as_text.append(path)
            return scalar
        has_other_forms = bool(kinds.keys() - {form})
        self.is_regular &= not has_other_forms
        found: JsonType | None
        if form == "object":
            found = self._fields(shape, path, expected if isinstance(expected, dict) else {})
        else:
            inner = expected[0] if isinstance(expected, list) else None
            element = self._type(shape.children[None], (*path, "[]"), inner)
            found = [element] if element else None
        # Even if every object is empty, the other values in its place need a column.
        return (found or expected or "string") if has_other_forms else found

    def _scalar(self, kinds: set[str], expected: JsonType | None) -> str:
        if not kinds:
            return self._untyped
        found = next((name for name, kept in _KINDS_OF.items() if kinds <= kept), "string")
        if expected == "string":  # 1.10 would land in a text column as 1.1
            return "string"
        if not isinstance(expected, str) or expected not in _KINDS_OF:
            return found
        if found == "string" or (found == "boolean") != (expected == "boolean"):
            self.is_regular = False
            return expected
        return found


def conformed(value: Any, wanted: JsonType) -> Any:
    """Returns the value with its keys spelt as its type has them, and each scalar as text.

    Raises OtherShapeError if some part of it is not of its type.
    """
    if value is None:
        return None
    if isinstance(wanted, dict) and isinstance(value, dict):
        given = {key.lower(): child for key, child in value.items()}
        return {key: conformed(given.get(key.lower()), child) for key, child in wanted.items()}
    if isinstance(wanted, list) and isinstance(value, list):
        return [conformed(child, wanted[0]) for child in value]
    if isinstance(wanted, str):
        text = value if isinstance(value, str) else to_json(value)
        if wanted == "string" or _kind_of_text(text) in _KINDS_OF[wanted]:
            return text
    raise OtherShapeError


def _form(kinds: Mapping[str, int], expected: JsonType | None) -> str:
    """Says whether a place holds objects, arrays or scalars: as in the target, or else as most values do."""
    forms: Counter[str] = Counter()
    for kind, count in kinds.items():
        forms[kind if kind in ("object", "array") else "scalar"] += count
    # A text column takes anything, so it need settle only a mix.
    if forms and expected and (expected != "string" or len(forms) > 1):
        return "object" if isinstance(expected, dict) else "array" if isinstance(expected, list) else "scalar"
    return max(("object", "array", "scalar"), key=forms.__getitem__) if forms else "scalar"


def _kind_of_text(text: str) -> str:
    if _NUMBER.fullmatch(text) or text in ("NaN", "Infinity", "-Infinity"):
        return _number_kind(JsonNumber(text))
    return "boolean" if text in ("true", "false") else "string"


def _number_kind(number: JsonNumber) -> str:
    digits = number.lstrip("-")
    if digits.isdigit():
        if len(digits) <= _EXACT_DIGITS:
            return "short integer"
        if len(digits) > 38:
            return "string"
        return "long integer" if -(2**63) <= int(number) < 2**63 else "huge integer"
    nearest = float(number)
    if repr(nearest) == number or digits in ("NaN", "Infinity"):
        return "double"
    # It is a double if printing the nearest double to as many digits gives the same number.
    count = len(re.split("[eE]", digits)[0].replace(".", "").strip("0")) or 1
    if count > _PRINTED_DIGITS or math.isinf(nearest) or len(digits) > 100:
        return "string"
    return "double" if Decimal(f"{nearest:.{count - 1}e}") == Decimal(number) else "string"
