"""Internal. Converts the text columns of one Arrow table to their types.

Arrow's cast is many times faster than the SQL of `conversion`, and agrees with it on plainly written values. So a
column goes to the SQL only if Arrow refuses one of its values, or might misread one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dqgate.local.database import Database
from dqgate.local.dataset import UNCONVERTED_PREFIX
from dqgate.local.reading.conversion import failed_text, from_text, if_it_fits, typed_field
from dqgate_runtime.data.column_types import (
    FLOATING_TYPES,
    INTEGER_TYPES,
    NUMERIC_TYPES,
    base_type,
    decimal_digits,
)
from dqgate_runtime.data.text_values import ValueForm, ValueForms

GUESSABLE = {
    # A leading zero or plus makes a code, such as a postcode or a phone number, and not a number.
    "long": r"-?(?:0|[1-9]\d*)",
    "double": r"-?(?:(?:0|[1-9]\d{0,14})(?:[.,]\d+)*|[.,]\d+)(?:[eE][+-]?\d+)?",
    "boolean": "(?i:true|false)",
    "date": r"[^:]*\d[^:]*",
    "timestamp": r".*\d[-/:. ].*",
}
"""The types that can be guessed, in order, and how every value must look for that."""

_ARROW_NAMES = {"int": "int32", "long": "int64", "date": "date32", "timestamp": "timestamp[us]"}
_MAX_DECIMAL_LENGTH = 38
_FIRST_COLON = len("2026-03-01T10")


def arrow_type(declared: str) -> pa.DataType:
    digits = decimal_digits(declared)
    return pa.decimal128(*digits) if digits else pa.type_for_alias(_ARROW_NAMES.get(declared, declared))


def convert_columns(
    db: Database,
    table: pa.Table,
    types: Mapping[str, str],
    forms: ValueForms,
    guessed: Collection[str],
) -> pa.Table:
    """Converts the columns of `types`, and adds for each a column with the text that did not convert.

    The keys of `types` and `guessed` are in lower case. A guessed type takes only values that look like it.
    """
    columns = dict(zip(table.column_names, table.columns, strict=True))
    failures, nothing = {}, pa.nulls(len(table), pa.string())
    for_sql: dict[tuple[str, ValueForm, bool], list[str]] = defaultdict(list)
    for column, values in columns.items():
        if (declared := types.get(column.lower())) is None:
            continue
        if declared != "string":
            failures[column] = nothing
        if values.type != arrow_type(declared):
            columns[column] = values.cast(pa.string())
            form, is_guessed = forms.of(column), column.lower() in guessed
            if (plain := _plain_cast(columns[column], declared, form, is_guessed)) is None:
                for_sql[declared, form, is_guessed].append(column)
            else:
                columns[column] = plain

    # One query for all columns of a type, since DuckDB's time to plan a query grows faster than its width.
    for (declared, form, is_guessed), names in for_sql.items():
        value = from_text("original", typed_field("", declared), form)
        value = if_it_fits("original", rf"\s*(?:{GUESSABLE[declared]})\s*", value) if is_guessed else value
        stacked = pa.concat_tables(pa.table({"original": columns[column]}) for column in names)
        query = (
            f"SELECT value, {failed_text('original', 'value')} FROM (SELECT *, {value} AS value FROM input)"
        )
        result = db.query_arrow(stacked, query)
        for position, column in enumerate(names):
            columns[column], failures[column] = result.slice(position * len(table), len(table)).columns
    return pa.table(columns | {UNCONVERTED_PREFIX + column: texts for column, texts in failures.items()})


def _plain_cast(
    texts: pa.ChunkedArray, declared: str, form: ValueForm, is_guessed: bool
) -> pa.ChunkedArray | None:
    """Returns None unless every value is written plainly."""
    kind, target = base_type(declared), arrow_type(declared)
    if form.changes_plain(kind):
        return None
    # Arrow takes 0x1F for an integer, and a guessed type must not take 007 or +44.
    if kind in (NUMERIC_TYPES if is_guessed else INTEGER_TYPES):
        unusual = pc.unique(texts.filter(pc.less(texts, "1")))
        if pc.any(pc.match_substring_regex(unusual, r"^\+|^-?0[^.]")).as_py():
            return None
    if kind == "decimal" and (pc.max(pc.binary_length(texts)).as_py() or 0) > _MAX_DECIMAL_LENGTH:
        return None
    for attempt in _arrow_types_to_try(texts, target):
        with suppress(pa.ArrowInvalid):
            texts[:32].cast(attempt)  # Arrow is slow to fail on many values
            values = texts.cast(attempt).cast(target)
            if kind not in FLOATING_TYPES or pc.all(pc.less(pc.abs(values), 1e15), min_count=0).as_py():
                return values
    return None


def _arrow_types_to_try(texts: pa.ChunkedArray, target: pa.DataType) -> Iterator[pa.DataType]:
    yield target
    # Arrow takes a zone after the hour alone, and Spark only after the minutes.
    if (
        pa.types.is_timestamp(target)
        and pc.all(pc.equal(pc.find_substring(texts, ":"), _FIRST_COLON)).as_py()
    ):
        yield pa.timestamp("us", "UTC")
