"""Internal. Converts the text columns of an Arrow table to their types, and guesses types and formats from a sample.

Arrow's cast is many times faster than the SQL of `conversion`, and agrees with it on plainly written values. So a
column goes to the SQL only if Arrow refuses one of its values, or might misread one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dqgate.local import casts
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
from dqgate_runtime.data.text_values import BLANKS, ValueForm, ValueForms
from dqgate_runtime.errors import InputError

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

TextSample = dict[str, pa.Array]
"""Some values of each text column, trimmed and without blanks, by its name in lower case."""

_SAMPLE_ROWS = 20_000
_DAYS = (
    "d/M/yyyy", "M/d/yyyy", "d.M.yyyy", "d-M-yyyy", "M-d-yyyy", "yyyy/M/d",
    "d-MMM-yyyy", "d MMM yyyy", "MMM d, yyyy", "d MMMM yyyy", "MMMM d, yyyy",
)  # fmt: skip
_TIMES = ("H:mm:ss", "H:mm", "h:mm:ss a", "h:mm a")
_FORMATS = {"date": _DAYS, "timestamp": tuple(f"{day} {time}" for day in _DAYS for time in _TIMES)}
_WITH_COMMA = r"[+-]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+"
_MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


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


def take_sample(tables: Iterable[pa.Table]) -> TextSample:
    chunks: dict[str, list[pa.Array]] = {}
    rows = 0
    for table in tables:
        for column, values in zip(table.column_names, table[: _SAMPLE_ROWS - rows].columns, strict=True):
            if values.type == pa.string() and not column.startswith("dqgate:"):
                chunks.setdefault(column.lower(), []).extend(values.chunks)
        if (rows := rows + len(table)) >= _SAMPLE_ROWS:
            break
    trimmed = {
        column: pc.ascii_trim(pa.chunked_array(parts, pa.string()), BLANKS)
        for column, parts in chunks.items()
    }
    return {
        column: values.filter(pc.not_equal(values, "")).combine_chunks() for column, values in trimmed.items()
    }


def guess_csv_options(
    db: Database,
    uri: str,
    sample: TextSample,
    types: Mapping[str, str],
    untyped: Collection[str],
    given: Mapping[str, object],
) -> dict[str, object]:
    """Adds `decimal_comma` and the formats of dates and timestamps to the options, where they were not given."""

    def columns_for(*kinds: str) -> TextSample:
        return {
            key: values
            for key, values in sample.items()
            if key in untyped or base_type(types.get(key, "")) in kinds
        }

    options = dict(given)
    if "decimal_comma" not in options:
        numbers = {
            column: values
            for column, values in columns_for(*NUMERIC_TYPES).items()
            if column in types or len(_matching(values, "[-+0-9.,]+")) == len(values)
        }
        options["decimal_comma"] = _has_decimal_commas(uri, numbers, options["delimiter"])
    for kind in _FORMATS:
        if f"{kind}_format" not in options and (found := _time_format(db, uri, kind, columns_for(kind))):
            options[f"{kind}_format"] = found
    return options


def guess_types(db: Database, sample: TextSample, kinds: Iterable[str], forms: ValueForms) -> dict[str, str]:
    """Returns for each column the first of `kinds` that all its values have. A column with no values has any."""
    guessed: dict[str, str] = {}
    for kind in kinds:
        likely = {
            column: values
            for column, values in sample.items()
            if column not in guessed
            and all(len(_matching(part, GUESSABLE[kind])) == len(part) for part in (values[:32], values))
        }
        rows = max(map(len, likely.values()), default=0)
        padded = {
            key: pa.chunked_array([values, pa.nulls(rows - len(values), values.type)])
            for key, values in likely.items()
        }
        result = convert_columns(db, pa.table(padded), dict.fromkeys(likely, kind), forms, likely)
        guessed |= {
            column: kind for column in likely if result[UNCONVERTED_PREFIX + column].null_count == rows
        }
    return guessed


def _matching(values: pa.Array, pattern: str) -> pa.Array:
    return values.filter(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def _has_decimal_commas(uri: str, columns: TextSample, delimiter: object) -> bool:
    commas = {column: _matching(values, _WITH_COMMA) for column, values in columns.items()}
    commas = {column: values for column, values in commas.items() if len(values)}
    # Where commas separate the fields, a few of them in numbers are bad values and not a dialect.
    if not any(
        delimiter != "," or len(values) * 2 > len(columns[column]) for column, values in commas.items()
    ):
        return False

    def count_certain(groups: Iterable[pa.Array]) -> int:
        return sum(len(values) - len(_matching(values, _MAYBE_THOUSANDS)) for values in groups)

    points = count_certain(_matching(values, r"[+-]?\d*\.\d+") for values in columns.values())
    if sum(map(len, commas.values())) <= points:
        return False
    if not count_certain(commas.values()):
        column, values = next(iter(commas.items()))
        raise InputError(
            f"{uri}: `{values[0]}` in `{column}` could have a decimal comma or a thousands separator. "
            "Pass --csv decimal_comma=true, or save the numbers without separators."
        )
    return True


def _time_format(db: Database, uri: str, kind: str, columns: TextSample) -> str | None:
    """Returns the one format that reads most values of those columns that have dates, and none in ISO 8601."""
    dated = [
        pa.table({"name": pa.repeat(column, len(values)), "value": values})
        for column, values in columns.items()
        if len(_matching(values[:200], r".*[-/. ]\d{4}.*|\d{4}/.*")) * 2 > len(values[:200])
        and not len(_matching(values, r"\d{4}-.*"))
    ]
    if not dated:
        return None
    counts = ", ".join(f"count({casts.parse_time('value', form)})" for form in _FORMATS[kind])
    query = f"SELECT name, min(value) AS example, count(*) AS total, [{counts}] AS read FROM input"
    rows = db.query_arrow(pa.concat_tables(dated), f"{query} GROUP BY 1 ORDER BY 1").to_pylist()
    rows = [row for row in rows if max(row["read"]) * 2 > row["total"]]
    if not rows:
        return None
    read = {form: sum(row["read"][position] for row in rows) for position, form in enumerate(_FORMATS[kind])}
    best = [form for form in read if read[form] == max(read.values())]
    if len(best) > 1 and "MMM" not in best[0]:  # May is as short in full, and no name is ambiguous
        choices = " or ".join(f"--csv '{kind}_format={form}'" for form in best)
        raise InputError(
            f"{uri}: `{rows[0]['example']}` in `{rows[0]['name']}` could have the day or the month first. "
            f"Pass {choices}."
        )
    return best[0]
