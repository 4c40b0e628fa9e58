"""Traps that depend on what is known about columns: their names, types and NULLs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dqgate import dqdl
from dqgate.dqdl import RULE_TYPES, Analyzer, AnyRule, Rule, Text
from dqgate.dqdl.analysis.queries import (
    ON_EACH_VALUE,
    columns_in,
    parameters_by_role,
    passes_null,
    required_parts,
    split_columns,
)
from dqgate.dqdl.analysis.ranges import SHARE, as_fixed, samples
from dqgate.dqdl.rule_types import ALL_COLUMNS
from dqgate.dqdl.source import shorten
from dqgate.dqdl.strings import quote
from dqgate.errors import Location
from dqgate.lint.context import LintContext, Problem, Problems, Statement, error, warning
from dqgate.lint.embedded import columns_in_sql
from dqgate_runtime.errors import did_you_mean

_WHOLE = ("tinyint", "smallint", "int", "integer", "bigint", "long", "short", "byte")
_KINDS = {
    **dict.fromkeys((*_WHOLE, "float", "double", "real", "decimal", "numeric"), "number"),
    **dict.fromkeys(("string", "char", "varchar"), "string"),
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz", "timestamptz"), "date"),
    **dict.fromkeys(("array", "list", "map", "struct"), "nested"),
    "boolean": "boolean",
    "binary": "binary",
}


def is_whole(column_type: str | None) -> bool:
    return _base(column_type) in _WHOLE


def unknown_columns(statement: Statement, context: LintContext) -> Problems:
    if context.schema is not None:
        for name, location in (*_named(statement), *columns_in_sql(statement)):
            yield from missing_column(name, location, context)


def missing_column(name: str, location: Location, context: LintContext) -> Problems:
    schema = context.schema
    if (
        schema is not None
        and name.lower() not in schema
        and re.split(r"[.\[]", name.lower())[0] not in schema
    ):
        hint = did_you_mean(name, schema) or " Correct the name, or add the column to the table."
        yield error("unknown-column", location, f"The table has no column `{shorten(name)}`.{hint}")


def column_types(statement: Statement, context: LintContext) -> Problems:
    known = RULE_TYPES.get(statement.type)
    if statement.type == "DetectAnomalies":
        known = RULE_TYPES.get(statement.arguments[0])
    if known is None or statement.type == "ColumnExists":
        return
    for name, location in _named(statement):
        column_type = context.type_of(name)
        kind = _KINDS.get(_base(column_type))
        said = f"`{shorten(name)}` is of type {shorten(column_type or '')}"
        if kind == "nested" or "." in name:
            message = (
                "Glue cannot check a nested or list column, or a name with a dot. Name the field under `columns`, "
                "as in `address.city` or `items[].sku`, or use CustomSql."
            )
            yield warning("nested-column", location, message)
        elif kind and known.column_types and kind not in known.column_types:
            wanted = " or ".join(known.column_types)
            message = f"`{known.name}` needs a {wanted} column, but {said}. Use CustomSql with a cast."
            yield error("column-type", location, message)
        elif kind and isinstance(statement, Rule) and (problem := _comparison(statement, kind, said)):
            yield problem


def untyped_columns(statement: Statement, context: LintContext) -> Problems:
    """Finds a rule on numbers whose column is text, because it comes from CSV with no declared type."""
    known = RULE_TYPES.get(statement.type)
    condition = statement.condition if isinstance(statement, Rule) and not statement.threshold else None
    orders_numbers = (
        statement.type == "ColumnValues"
        and condition is not None
        and condition.kind == "number"
        and condition.operator in ("=", "<", "<=", ">", ">=")
    )
    if context.is_csv and (orders_numbers or (known and known.column_types == ("number",))):
        for name, location in _named(statement):
            if context.type_of(name) is None and "." not in name:
                message = (
                    f"From CSV `{shorten(name)}` is text, not a number. Give it a `type` under `columns`."
                )
                yield warning("untyped-column", location, message)


def comma_in_name(statement: Statement, context: LintContext) -> Problems:
    for role, parameter in parameters_by_role(statement):
        name = parameter.value.lower()
        if (
            role == "column"
            and "," in name
            and name not in context.columns
            and name not in (context.schema or ())
        ):
            known = RULE_TYPES[statement.type]
            apart = " ".join(map(quote, split_columns(parameter.value.strip("[]{}()"))))
            takes_several = any(signature.repeats for signature in known.signatures)
            advice = (
                f"For several columns, write `{shorten(apart)}`."
                if takes_several
                else "Write a rule for each column."
            )
            message = f"Glue takes `{shorten(parameter.value)}` for the name of one column. {advice}"
            yield warning("comma-in-name", parameter.location, message)


def null_fails(rule: AnyRule, optional: dict[str, str]) -> Problems:
    """Finds rules that NULL fails in a column that may be NULL. `optional` is from `optional_columns`."""
    for leaf in required_parts(rule):
        if leaf.type not in ON_EACH_VALUE or leaf.threshold:
            continue
        name = leaf.arguments[0]
        filtered = leaf.where is not None and name.lower() in leaf.where.lower()
        if name.lower() in optional and not filtered and not passes_null(leaf):
            column = name if name.isidentifier() else f"`{name}`"
            message = (
                f"NULL fails this rule, but {optional[name.lower()]}. "
                f'Add `where "{shorten(column)} IS NOT NULL"`, or make the column required.'
            )
            yield warning("null-fails", leaf.location, message)


def optional_columns(context: LintContext) -> dict[str, str]:
    """Returns the columns in which NULL is expected, with how that is known."""
    optional = {key: f"`{shorten(column.name)}` is not `required`" for key, column in context.columns.items()}
    required = {key for key, column in context.columns.items() if column.required}
    for rule in (
        leaf for entry in context.rules for leaf in required_parts(entry.node) if leaf.where is None
    ):
        names = [name.lower() for name in dqdl.columns(rule)]
        test = as_fixed(rule.condition)
        if rule.type == "Completeness" and test:
            if any(test.passes(share) for share in samples([test], SHARE) if share != 1):
                optional.setdefault(names[0], "a `Completeness` rule allows it in this column")
                continue
            required.update(names)
        elif rule.type in ("IsComplete", "IsPrimaryKey") or (
            rule.type == "ColumnValues"
            and test
            and test.operator in ("!=", "not in")
            and not test.passes(None)
        ):
            required.update(names)
    return {name: why for name, why in optional.items() if name not in required}


def _comparison(rule: Rule, kind: str, said: str) -> Problem | None:
    condition = rule.condition
    if rule.type != "ColumnValues" or condition is None or condition.kind in (kind, "null"):
        return None
    message = f"This compares with a {condition.kind}, but {said}. Change the values, or the column's type."
    if {kind, condition.kind} == {"number", "date"}:
        return error("column-type", condition.location, message)
    texts = [operand.value for operand in condition.operands if isinstance(operand, Text)]
    # Spark casts, so these work: dates kept as strings, a pattern on anything, "true", and "1" for a number.
    castable = {"boolean": r"(?i)true|false", "number": r"-?[\d.]+", "date": r"\d{4}-.*"}.get(kind)
    if (kind, condition.kind) == ("string", "date") or condition.operator.endswith("matches"):
        return None
    if texts and castable and all(re.fullmatch(castable, text) for text in texts):
        return None
    return warning("column-type", condition.location, message)


def _named(statement: Statement) -> Iterator[tuple[str, Location]]:
    for role, parameter in parameters_by_role(statement):
        for name in columns_in(role, parameter.value):
            if not (isinstance(statement, Analyzer) and name == ALL_COLUMNS):
                yield name, parameter.location


def _base(column_type: str | None) -> str:
    """Turns `decimal(10,2)` into `decimal`, and `array<int>` into `array`."""
    return re.split(r"[(<\s]", (column_type or "").strip().lower())[0]
