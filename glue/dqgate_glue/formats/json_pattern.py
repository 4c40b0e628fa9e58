"""Writes a Java pattern for the JSON lines that are like a sample, so that only the others need a look in Python.

A line that matches is one sound record, and has no key, shape or kind of value that could change the sample's
columns. Any doubt makes a line differ, which costs time and changes nothing.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import Column

from dqgate_runtime.data.json_types import kind_of

_MAX_LENGTH = 150_000
_GAP = r"[ \t]*+"
# Java tests a list of characters faster than a range.
_CONTROLS = "".join(f"\\x{code:02x}" for code in range(32))
_HEX = "[0-9a-fA-F]"
_CHARACTER = rf"u(?:(?![dD][89a-fA-F]){_HEX}{{4}}|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
_SHORT_INTEGER = r"(?:-?[1-9]\d{0,14}+|0)"
_SHORT_FRACTION = r"-?(?![\d.]{17})(?:[1-9]\d*+|0)\.\d++"
_BY_KIND = {
    "string": rf'"(?:[^"\\{_CONTROLS}]++|\\(?:["\\/bfnrt]|{_CHARACTER}))*+"',
    "boolean": "true|false",
    "short integer": _SHORT_INTEGER,
    "long integer": r"-?(?:[1-8]\d{18}|[1-9]\d{0,17}+)|0",
    "double": f"{_SHORT_FRACTION}|{_SHORT_INTEGER}",
}


def is_like(line: Column, sample: Sequence[Mapping[str, Any]]) -> Column:
    """Tells whether a line is like the sample's records. None is, if the sample is empty or has too many keys."""
    pattern = rf"\A{_GAP}{_object(sample)}{_GAP}\z"
    return line.rlike(pattern if sample and len(pattern) < _MAX_LENGTH else "(?!)") & ~line.contains("\ufffd")


def _value(seen: Sequence[Any]) -> str:
    kinds = {kind_of(value) for value in seen}
    choices = [pattern for kind, pattern in _BY_KIND.items() if kind in kinds]
    if "object" in kinds:
        choices.append(_object([value for value in seen if isinstance(value, dict)]))
    if "array" in kinds:
        element = _value([child for value in seen if isinstance(value, list) for child in value])
        choices.append(rf"\[{_GAP}(?:{element}{_separator(']')})*+\]")
    return f"(?:{'|'.join([*choices, 'null'])})"


def _object(seen: Sequence[Mapping[str, Any]]) -> str:
    """Returns the pattern of an object like those seen.

    Each key may come once, in its usual place. Keys that differ only in letter case must not both come.
    """
    keys = _in_order(seen)
    members = (
        f"(?:{re.escape(json.dumps(key, ensure_ascii=False))}{_GAP}:{_GAP}"
        f"{_value([found[key] for found in seen if key in found])}{_separator('}')})?+"
        for key in {key.lower(): key for key in keys}.values()
    )
    return rf"\{{{_GAP}{''.join(members)}\}}"


def _separator(end: str) -> str:
    return rf"{_GAP}(?:,{_GAP}(?!\{end})|(?=\{end}))"


def _in_order(objects: Sequence[Mapping[str, Any]]) -> list[str]:
    """Merges the orders of the objects' keys, some of which each may have left out."""
    order: list[str] = []
    for keys in dict.fromkeys(map(tuple, objects)):
        position = 0
        for key in keys:
            if key not in order:
                order.insert(position, key)
            position = order.index(key) + 1
    return order
