"""Gives columns their declared types. A value that does not convert becomes NULL, and its text is noted.

The expressions are SQL text because only there does Spark 3.5 have `try_cast`, which ANSI mode does not affect.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import nested
from dqgate_glue.formats.nested import sql_column, sql_text
from dqgate_glue.frames import UNCONVERTED, quoted, texts_by_name
from dqgate_runtime.data import text_values
from dqgate_runtime.data.column_types import (
    FLOATING_TYPES,
    INTEGER_TYPES,
    NUMERIC_TYPES,
    base_type,
    canonical_type,
    decimal_digits,
    holds,
)
from dqgate_runtime.data.reserved_columns import OWN_PREFIX
from dqgate_runtime.data.text_values import ValueForm, ValueForms
from dqgate_runtime.plan import NestedField

_ISO = ValueForm()
_REGION = r"[A-Za-z]+/[A-Za-z][\w/+-]*"


class Conversion(NamedTuple):
    """The SQL for a value in its new type."""

    value: str
    failed_text: str | None = None
    """The SQL for the original's text where it does not convert, and NULL elsewhere. None if all values do."""


def with_types(
    frame: DataFrame, types: Mapping[str, str], forms: ValueForms, fields: Sequence[NestedField] = ()
) -> DataFrame:
    """Converts the columns of `types`, and the nested `fields` that have a type.

    A column of `types` is spelt as it is there, and is added as NULL if the frame lacks it. Quarantined rows come
    with texts that did not convert before. Those of top-level columns are tried again.
    """
    present = {name.lower() for name in frame.columns}
    flattened = {field.path: field.type for field in fields if field.type and field.path.lower() in present}
    types = {**types, **flattened}
    declared = {name.lower(): name for name in types}
    nested_fields = [field for field in fields if field.type and field.path not in flattened]
    has_notes = UNCONVERTED in frame.columns

    values = []
    failures: dict[str, str | None] = {}
    for column in frame.drop(UNCONVERTED).schema.fields:
        name = declared.get(column.name.lower(), column.name)
        conversion = Conversion(quoted(column.name))
        if name in types:
            conversion = converted(conversion.value, column.dataType, types[name], forms.of(name))
        elif inside := [field for field in nested_fields if field.steps[0].lower() == name.lower()]:
            conversion = Conversion(_with_field_types(column, inside, forms))
            failures |= {field.path: _failed_texts(column, field, forms.of(field.path)) for field in inside}
        if has_notes and not name.startswith(OWN_PREFIX):
            conversion = _retried(conversion, column.name, types.get(name), forms.of(name))
        values.append(sql_column(conversion.value).alias(name))
        failures[name] = conversion.failed_text
    values += [
        F.lit(None).cast(types[name]).alias(name) for key, name in declared.items() if key not in present
    ]

    texts = {name: F.expr(text) for name, text in failures.items() if text}
    notes = texts_by_name(texts) if texts else None
    if has_notes:
        notes = _with_nested_notes(notes, frame.columns)
    return frame.select(*values, *([] if notes is None else [notes.alias(UNCONVERTED)]))


def converted(source: str, source_type: T.DataType, wanted: str, form: ValueForm = _ISO) -> Conversion:
    """Converts the SQL expression `source` to the type `wanted`, by the rules of `dqgate_runtime.data`."""
    wanted, found = canonical_type(wanted), canonical_type(source_type.simpleString())
    text = f"to_json({source})" if is_nested(source_type) else f"cast({source} AS string)"
    if wanted == "string":
        return Conversion(text)
    if wanted == "timestamp" and isinstance(source_type, T.TimestampNTZType):
        # Spark moves a time that the session's zone skips to one that exists.
        value = f"cast({source} AS timestamp)"
        is_moved = f"cast({value} AS timestamp_ntz) != {source}"
        return Conversion(f"if({is_moved}, NULL, {value})", f"if({is_moved}, {text}, NULL)")
    is_number = isinstance(source_type, T.NumericType)
    # By way of its text, the float 0.1 becomes the double 0.1.
    is_plain_cast = (holds(wanted, found) or (is_number and wanted == "double")) and found != "float"
    if is_plain_cast or found in (wanted, "void"):
        return Conversion(f"cast({source} AS {wanted})")

    if is_number and wanted in INTEGER_TYPES:
        value = f"if(try_cast({source} AS {wanted}) = {source}, try_cast({source} AS {wanted}), NULL)"
    elif is_number:
        value = _parsed(without_exponent(text) if wanted == "timestamp" else text, wanted, form.without_csv())
    else:
        trimmed = f"btrim({text}, {sql_text(text_values.BLANKS)})"
        form = form if found == "string" else form.without_csv()
        value = _parsed(trimmed, wanted, form)
        if wanted in text_values.PLAIN and not form.changes_plain(wanted):
            value = f"if({_is(text, text_values.PLAIN[wanted])}, try_cast({text} AS {wanted}), {value})"
        return Conversion(value, f"if({value} IS NULL AND {trimmed} != '', {text}, NULL)")
    return Conversion(value, f"if({value} IS NULL, {text}, NULL)")


def without_exponent(text: str) -> str:
    """Rewrites text such as `1.2345678E7` in plain digits, and leaves any other as it is."""
    plain = f"cast({_parsed(text, 'decimal(38,6)', _ISO)} AS string)"
    has_exponent = f"(contains({text}, 'E') OR contains({text}, 'e')) AND {text} RLIKE '[0-9][eE]'"
    return f"coalesce(if({has_exponent}, {plain}, NULL), {text})"


def as_text(value: Column, data_type: T.DataType) -> Column:
    """Gives a value's text, which for a nested one is JSON."""
    return F.to_json(value) if is_nested(data_type) else value.cast("string")


def with_text_for_void(data_type: T.DataType) -> T.DataType:
    """Returns the type with text in each place that has had no value to give it one."""
    if isinstance(data_type, T.StructType):
        return T.StructType(
            [
                T.StructField(part.name, with_text_for_void(part.dataType), part.nullable)
                for part in data_type.fields
            ]
        )
    if isinstance(data_type, T.ArrayType):
        return T.ArrayType(with_text_for_void(data_type.elementType), data_type.containsNull)
    return T.StringType() if isinstance(data_type, T.NullType) else data_type


def is_nested(data_type: T.DataType) -> bool:
    """Tells a struct, an array or a map from a scalar."""
    return isinstance(data_type, T.StructType | T.ArrayType | T.MapType)


def _retried(conversion: Conversion, name: str, wanted: str | None, form: ValueForm) -> Conversion:
    """Fills a NULL from the text that was noted for it. Without a type to try, the note stays."""
    noted = f"if({quoted(name)} IS NULL, {UNCONVERTED}[{sql_text(name)}], NULL)"
    again = converted(noted, T.StringType(), wanted, form) if wanted else Conversion("NULL", noted)
    return Conversion(
        f"coalesce({conversion.value}, {again.value})",
        f"coalesce({conversion.failed_text or 'NULL'}, {again.failed_text or 'string(NULL)'})",
    )


def _with_nested_notes(notes: Column | None, columns: Sequence[str]) -> Column:
    """Keeps the earlier notes on nested fields. Their texts cannot be put back, so only a person clears them."""
    empty = F.expr("cast(map() AS map<string,string>)")
    earlier = F.map_filter(F.coalesce(UNCONVERTED, empty), lambda name, _: ~name.isin(list(columns)))
    present = empty if notes is None else F.coalesce(notes, empty)
    merged = F.map_zip_with(present, earlier, lambda _, text, earlier_text: F.coalesce(text, earlier_text))
    return F.when(F.size(merged) > 0, merged)


def _with_field_types(column: T.StructField, fields: Sequence[NestedField], forms: ValueForms) -> str:
    def value_of(field: NestedField) -> nested.Expression:
        return lambda source, source_type: (
            converted(source, source_type, str(field.type), forms.of(field.path)).value
        )

    expressions = {field.steps[1:]: value_of(field) for field in fields}
    return nested.replaced(quoted(column.name), column.dataType, expressions)


def _failed_texts(column: T.StructField, field: NestedField, form: ValueForm) -> str | None:
    """Gives the field's text where it does not convert. For a path through arrays, it is a JSON list of those."""

    def failed_text(source: str, source_type: T.DataType) -> str:
        return converted(source, source_type, str(field.type), form).failed_text or "string(NULL)"

    texts = nested.values_at(quoted(column.name), column.dataType, field.steps[1:], failed_text)
    return f"nullif(to_json(array_compact({texts})), '[]')" if field.is_list else texts


def _parsed(text: str, wanted: str, form: ValueForm) -> str:
    kind = base_type(wanted)
    if kind == "timestamp":
        return _timestamp(text, form)
    if kind == "date" and form.date_format:
        return f"cast({_by_pattern(text, form.date_format)} AS date)"
    if kind in NUMERIC_TYPES and form.decimal_comma:
        text = (
            f"CASE WHEN {_is(text, text_values.NUMBER_WITH_DECIMAL_COMMA)} THEN translate({text}, ',.', '.')"
            f" WHEN {_is(text, text_values.NOT_FINITE)} THEN {text} END"
        )

    has_form, value = _is(text, text_values.FORMS[kind]), f"try_cast({text} AS {wanted})"
    if kind in INTEGER_TYPES:
        value = f"try_cast(substring_index({text}, '.', 1) AS {wanted})"
    elif kind in FLOATING_TYPES:
        overflows = f"abs({value}) = double('inf') AND {_is(text, text_values.NUMBER)}"
        value = f"if({overflows}, NULL, {value})"
    elif digits := decimal_digits(wanted):
        is_rounded = (
            f"if({text} RLIKE '[eE]', double({value}) != try_cast({text} AS double),"
            f" {text} RLIKE '[.][0-9]{{{digits[1]},}}[1-9]')"
        )
        value = f"if({is_rounded}, NULL, {value})"
    return f"if({has_form}, {value}, NULL)"


def _timestamp(text: str, form: ValueForm) -> str:
    if form.timestamp_format:
        value = _by_pattern(text, form.timestamp_format)
        if "VV" in _without_zone_names(form.timestamp_format):
            value = _unless_skipped(value, text, form.timestamp_format)
    else:
        # Spark reads a zone only after seconds.
        with_seconds = f"regexp_replace({text}, '([T ][0-9]+:[0-9]+)(?=[ A-Z+-])', '$1:00')"
        value = f"try_cast({with_seconds} AS timestamp)"
        # Spark moves a time that a region skips, when its clocks go forward, to one that exists.
        clock, region = (f"regexp_extract({text}, '^(.*?) *([A-Za-z]+/.*)', {group})" for group in (1, 2))
        on_the_clock = f"convert_timezone({region}, cast({value} AS timestamp_ntz))"
        exists = f"CASE WHEN {value} IS NOT NULL THEN {on_the_clock} = try_cast({clock} AS timestamp_ntz) END"
        value = f"if({_is(text, text_values.TIMESTAMP)} AND if(contains({text}, '/'), {exists}, true), {value}, NULL)"
    if form.is_exact:
        value = f"if({text} RLIKE {sql_text(text_values.BELOW_MICROSECOND)}, NULL, {value})"
    if not form.epoch:
        return value
    count = f"(try_cast({text} AS decimal(28,9)) * {text_values.MICROSECONDS_IN[form.epoch]}BD)"
    fits = "{} BETWEEN {} AND {}".format(count, *text_values.EPOCH_RANGE)
    if form.is_exact:
        fits += f" AND {count} = floor({count})"
    counted = f"if({fits}, timestamp_micros(bigint(floor({count}))), NULL)"
    return f"if({_is(text, text_values.EPOCH)}, {counted}, {value})"


def _unless_skipped(value: str, text: str, pattern: str) -> str:
    """Gives NULL where the value, on its region's clocks, is not the time that the text says."""
    region = f"regexp_extract({text}, {sql_text(_REGION)}, 0)"
    clock = _by_pattern(f"regexp_replace({text}, {sql_text(_REGION)}, 'UTC')", pattern)
    return (
        f"CASE WHEN {value} IS NULL OR {region} = '' OR {clock} IS NULL THEN {value}"
        f" WHEN from_utc_timestamp({value}, {region}) = {clock} THEN {value} END"
    )


def _by_pattern(text: str, pattern: str) -> str:
    return f"try_to_timestamp({text}, {sql_text(_without_zone_names(pattern))})"


def _without_zone_names(pattern: str) -> str:
    """Turns `z`, for which Java guesses what BST means, into `VV`, which takes UTC, offsets and regions."""
    parts = pattern.split("'")
    parts[::2] = (re.sub("z+", "VV", part) for part in parts[::2])
    return "'".join(parts)


def _is(text: str, pattern: str) -> str:
    whole = rf"\A(?:{pattern})\z"
    return f"({text}) RLIKE {sql_text(whole)}"
