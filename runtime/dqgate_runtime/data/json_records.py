"""Cuts JSON text into records. A number keeps the text that it was sent as, so that no digit is lost."""

from __future__ import annotations

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

MAX_DEPTH = 64
"""A record that is nested deeper is malformed."""

_DOCUMENT_START = re.compile(r"\s*(?:\[\s*[{\]]|\{[ \t]*[\r\n])")
_END_OF_VALUE = re.compile(r"\s*(?=[{\[]|\Z)")
_END_OF_OBJECT = re.compile(r"\}\s*(?=\{)|\Z")
_ARRAY_START = re.compile(r"\[\s*(\]\s*)?")
_END_OF_ELEMENT = re.compile(r"\s*(?:,|(\]))\s*")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonNumber(str):
    """A number, as it was written."""

    __slots__ = ()


class JsonRecord(NamedTuple):
    """One row of a JSON file."""

    text: str
    fields: dict[str, Any] | None
    """None if the record is malformed."""


class BrokenArrayError(ValueError):
    """An array of records is cut short or has a syntax error, after which its records cannot be told apart."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line

    def __str__(self) -> str:
        return f"is a JSON array that is cut short or broken, at or after line {self.line}."


def is_document(start: str) -> bool:
    """Tells from a file's start that its records are in an array or span lines, so it must be read whole."""
    if _DOCUMENT_START.match(start):
        return True
    text = start.lstrip()
    try:
        return "\n" in text[: _LENIENT.raw_decode(text)[1]]
    except (ValueError, RecursionError):
        return False


def json_records(text: str, *, document: bool = False) -> Iterator[JsonRecord]:
    """Cuts a line, or a whole document, into records. Objects may follow each other, as Firehose writes them."""
    start = len(text) - len(text.lstrip())
    while start < len(text):
        if document and text[start] == "[":
            start = yield from _elements(text, start)
            continue
        try:
            record, end = _record_at(text, start)
            gap = _END_OF_VALUE.match(text, end)
        except (ValueError, RecursionError):
            gap = None
        if gap is None:
            gap = _END_OF_OBJECT.search(text, start)
            assert gap
            record = JsonRecord(text[start : gap.end()].rstrip(), None)
        yield record
        start = gap.end()


def to_json(value: Any) -> str:
    """Writes a part of a record as JSON again, with each number as it was sent."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{to_json(key)}:{to_json(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(to_json, value)) + "]"
    return str(value) if isinstance(value, JsonNumber) else json.dumps(value, ensure_ascii=False)


def _elements(text: str, start: int) -> Generator[JsonRecord, None, int]:
    """Yields the records of the array at `start`, and returns where the text goes on after it."""
    gap = _ARRAY_START.match(text, start)
    while gap and not gap[1]:
        try:
            record, end = _record_at(text, gap.end())
        except (ValueError, RecursionError):
            break
        yield record
        start, gap = end, _END_OF_ELEMENT.match(text, end)
    if not (gap and gap[1]):
        raise BrokenArrayError(text.count("\n", 0, start) + 1)
    return gap.end()


def _record_at(text: str, start: int) -> tuple[JsonRecord, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except _ConflictingKeysError:
        value, end = None, _LENIENT.raw_decode(text, start)[1]
    written = text[start:end]
    # U+FFFD is what a decoder leaves for bytes that are not of its encoding.
    is_sound = isinstance(value, dict) and "\ufffd" not in written
    if is_sound and written.count("{") + written.count("[") > MAX_DEPTH:
        is_sound = _is_within(value, MAX_DEPTH)
    # UTF-8 cannot hold half of an emoji, as a log leaves it when it cuts text short.
    if is_sound and _ESCAPED_SURROGATE.search(written):
        is_sound = not _SURROGATE.search(to_json(value))
    return JsonRecord(written, value if is_sound else None), end


def _is_within(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    children = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_within(child, depth - 1) for child in children)


class _ConflictingKeysError(Exception):
    """An object has two values for one key, letter case aside, and a column could keep only one."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(set(map(str.lower, fields))) < len(pairs):
        kept = {key.lower(): value for key, value in pairs}
        if any(kept[key.lower()] != value for key, value in pairs):
            raise _ConflictingKeysError
    return fields


_LENIENT = json.JSONDecoder(parse_int=str)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=JsonNumber
)
