"""Internal. Gives columns their declared types in SQL, by the rules of `dqgate_runtime.data.text_values`.

A value that does not convert becomes NULL, and its text is kept so that the column's type rule can fail the row.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from dqgate.local import casts
from dqgate.local.database import Database, name, text
from dqgate.local.dataset import Dataset, Field
from dqgate_runtime.data import text_values
from dqgate_runtime.data.column_types import FLOATING_TYPES, base_type, decimal_digits
from dqgate_runtime.data.text_values import PLAIN, ValueForm, ValueForms

_BLANKS = text(text_values.BLANKS)


def typed_field(column: str, declared: str) -> Field:
    return Field(column, casts.duckdb_type(declared) or declared)


def with_types(db: Database, data: Dataset, types: Mapping[str, str], forms: ValueForms) -> Dataset:
    """Converts the columns that lack their declared type, and adds absent ones as NULLs."""
    declared = {column.lower(): typed_field(column, kind) for column, kind in types.items()}
    fields, selected, hidden = [], list(data.hidden), list(data.hidden)
    unconverted, counts = {}, {"*": data.counts["*"]}
    for position, found in enumerate(data.fields):
        wanted, value = declared.pop(found.name.lower(), found), found.sql
        if found.spark_type == wanted.spark_type:
            wanted = replace(wanted, type=found.type)
            if found.sql in data.counts:
                counts[wanted.sql] = data.counts[found.sql]
            if found.name in data.unconverted:
                unconverted[wanted.name] = data.unconverted[found.name]
        else:
            original = name(f"dqgate:original:{position}")
            value = converted(found.sql, found.type, wanted, forms.of(found.name))
            selected.append(f"{as_text(found.sql, found.type)} AS {original}")
            hidden.append(original)
            unconverted[wanted.name] = failed_text(original, wanted.sql)
        fields.append(wanted)
        selected.append(f"{value} AS {wanted.sql}")
    selected += (f"NULL::{absent.type} AS {absent.sql}" for absent in declared.values())
    fields += declared.values()
    if tuple(fields) == data.fields:
        return data
    return replace(
        data,
        relation=db.view(f"SELECT {', '.join(selected)} FROM {data.relation}"),
        fields=tuple(fields),
        hidden=tuple(hidden),
        unconverted=unconverted,
        counts=counts,
        absent=tuple(absent.name for absent in declared.values()),
    )


def as_text(value: str, source: str) -> str:
    """Returns SQL for a value of the DuckDB type `source` as text. A nested value becomes JSON."""
    return (
        f"to_json({value})::VARCHAR"
        if Field("", source).kind == "nested"
        else casts.cast(value, source, "VARCHAR")
    )


def failed_text(original: str, value: str) -> str:
    """Returns SQL for the original text where it is not blank and yet gave no value, and otherwise NULL."""
    return (
        f"CASE WHEN {value} IS NULL THEN CASE WHEN trim({original}, {_BLANKS}) <> '' THEN {original} END END"
    )


def converted(value: str, source: str, wanted: Field, form: ValueForm) -> str:
    """Returns SQL for a value of the DuckDB type `source` as the wanted type, or NULL if that would change it."""
    found = Field("", source)
    if found.is_numeric and wanted.kind == "integer":
        return f"CASE WHEN {value} = trunc({value}) THEN TRY_CAST({value} AS {wanted.type}) END"
    if found.kind == "integer" and wanted.is_numeric:
        return f"TRY_CAST({value} AS {wanted.type})"
    if found.kind == "number" and wanted.kind == "timestamp":  # DuckDB writes a large double with an exponent
        return from_text(
            f"TRY_CAST({as_text(value, source)} AS DECIMAL(38, 6))::VARCHAR", wanted, form.without_csv()
        )
    # By way of its text, the float 0.1 stays 0.1.
    return from_text(as_text(value, source), wanted, form if found.kind == "string" else form.without_csv())


def from_text(value: str, wanted: Field, form: ValueForm) -> str:
    """Returns SQL for text as the wanted type."""
    kind = base_type(wanted.spark_type)
    if kind not in text_values.FORMS:
        return value if kind == "string" else f"TRY_CAST({value} AS {wanted.type})"
    trimmed = f"trim({value}, {_BLANKS})"
    if kind == "timestamp":
        return _timestamp(value, form)
    if kind == "date" and form.date_format:
        return f"({casts.parse_time(trimmed, form.date_format)})::DATE"
    if wanted.is_numeric and form.decimal_comma:
        pattern = f"{text_values.NUMBER_WITH_DECIMAL_COMMA}|{text_values.NOT_FINITE}"
        return _from_trimmed(if_it_fits(trimmed, pattern, f"translate({trimmed}, ',.', '.')"), wanted)
    if kind not in PLAIN:
        return _from_trimmed(trimmed, wanted)
    # Not coalesce: DuckDB would hoist the trimming out of it, and do that for every value.
    return if_it_fits(
        value, PLAIN[kind], f"TRY_CAST({value} AS {wanted.type})", _from_trimmed(trimmed, wanted)
    )


def if_it_fits(value: str, pattern: str, then: str, otherwise: str = "NULL") -> str:
    return f"CASE WHEN regexp_full_match({value}, {text(pattern)}) THEN {then} ELSE {otherwise} END"


def _from_trimmed(value: str, wanted: Field) -> str:
    kind = base_type(wanted.spark_type)
    result = f"TRY_CAST({value} AS {wanted.type})"
    if kind in FLOATING_TYPES:  # a number that is too large must not pass as infinity
        result = if_it_fits(
            value, text_values.NOT_FINITE, result, f"CASE WHEN isfinite({result}) THEN {result} END"
        )
    elif digits := decimal_digits(wanted.spark_type):
        wide = (
            f"TRY_CAST({value} AS DECIMAL(38, {digits[1]}))"  # DuckDB refuses 100e-2 where 100 would not fit
        )
        result = (
            f"CASE WHEN {_decimal_places(value)} <= {digits[1]} THEN TRY_CAST({wide} AS {wanted.type}) END"
        )
    elif not wanted.is_numeric:
        result = casts.cast(value, "VARCHAR", wanted.type)
    return if_it_fits(value, text_values.FORMS[kind], result)


def _timestamp(original: str, form: ValueForm) -> str:
    value = f"trim({original}, {_BLANKS})"
    if form.timestamp_format:
        result = casts.parse_time(value, form.timestamp_format)
    else:
        with_seconds = rf"regexp_replace({value}, '([T ]\d\d?:\d\d)( *[A-Za-z+-].*)$', '\1:00\2')"
        moment = casts.existing_moment(with_seconds)
        result = if_it_fits(value, text_values.TIMESTAMP, moment)
        result = if_it_fits(original, PLAIN["timestamp"], f"TRY_CAST({original} AS TIMESTAMP)", result)
    if form.is_exact:
        result = if_it_fits(value, f".*{text_values.BELOW_MICROSECOND}.*", "NULL", result)
    if not form.epoch:
        return result
    count = f"(TRY_CAST({value} AS DECIMAL(28, 9)) * {text_values.MICROSECONDS_IN[form.epoch]})"
    fits = "{} BETWEEN {} AND {}".format(count, *text_values.EPOCH_RANGE)
    if form.is_exact:
        fits += f" AND {count} = floor({count})"
    return if_it_fits(
        value, text_values.EPOCH, f"CASE WHEN {fits} THEN make_timestamp(floor({count})::BIGINT) END", result
    )


def _decimal_places(number: str) -> str:
    """Returns SQL for how many places after the point a number needs, without its trailing zeros."""
    whole, mantissa, exponent = (
        f"regexp_extract({number}, {text(pattern)}, 1)"
        for pattern in (r"^[+-]?(\d*)", r"([\d.]+)", "[eE](.+)")
    )
    digits = f"rtrim(replace({mantissa}, '.', ''), '0')"
    places = f"length({digits}) - length({whole}) - coalesce(TRY_CAST({exponent} AS DOUBLE), 0)"
    return f"CASE WHEN {digits} = '' THEN 0 ELSE {places} END"
