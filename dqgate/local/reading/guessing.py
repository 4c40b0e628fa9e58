"""Internal. Works out from a sample how a text file writes numbers and dates, and what types its columns have."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from dqgate.local import casts
from dqgate.local.database import Database
from dqgate.local.dataset import UNCONVERTED_PREFIX
from dqgate.local.reading.text_conversion import GUESSABLE, convert_columns
from dqgate_runtime.data.column_types import NUMERIC_TYPES, base_type
from dqgate_runtime.data.text_values import BLANKS, ValueForms
from dqgate_runtime.errors import InputError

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
