"""Compiles `columns` to DQDL that means the same on Glue, whose defaults are the opposite."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from dqgate import dqdl
from dqgate.contract.document import Node
from dqgate.contract.keys import SEVERITIES
from dqgate.contract.nested import is_nested, optional_parent
from dqgate.contract.parts import Column, CompiledRule
from dqgate.dqdl.analysis.patterns import literal_pattern, matches_empty_text
from dqgate.dqdl.nodes import Operator
from dqgate.dqdl.sql import identifier
from dqgate.errors import Location

_LARGEST_FLOAT = Decimal("3.4e38")
_UNSAFE_IN_SQL = re.compile(r"['\\\x00-\x1f]")


def compile_columns(columns: Mapping[str, Column], nodes: Mapping[str, Node]) -> Iterator[CompiledRule]:
    key = {name: column for name, column in columns.items() if column.primary_key}
    for name, column in columns.items():
        places = {word: node.place for word, node in nodes[name].entries.items()}
        if name == next(iter(key), None):
            severity = max((part.severity for part in key.values()), key=SEVERITIES.index)
            scopes = {part.scope for part in key.values()}
            tree = _placed(rule_on("IsPrimaryKey", *key), places["primary_key"])
            yield CompiledRule(
                tree,
                severity,
                "table" if "table" in scopes else "batch",
                tree.location,
                "primary_key",
                batch_only=scopes - {None} == {"batch"},
            )
        trees = list(column_rules(name, column, is_whole_key=list(key) == [name]))
        for word, tree in trees:
            if word == "required" and (parent := optional_parent(name, columns)):
                tree = replace(tree, where=f"{identifier(parent)} IS NOT NULL")
            scope = column.scope if word == "unique" else None
            yield CompiledRule(
                _placed(tree, places[word]),
                column.severity,
                scope or "batch",
                places[word],
                word,
                batch_only=scope == "batch",
            )
        is_optional_parent = column.required is False and any(
            other.startswith(f"{name}.") for other in columns
        )
        if not (trees or column.primary_key or column.type or is_optional_parent or is_nested(name, column)):
            yield presence_rule(name, column, nodes[name].place)


def presence_rule(name: str, column: Column, location: Location) -> CompiledRule:
    tree = _placed(rule_on("ColumnExists", name), location)
    return CompiledRule(tree, column.severity, "batch", location, "columns")


def column_rules(name: str, column: Column, *, is_whole_key: bool = False) -> Iterator[tuple[str, dqdl.Rule]]:
    """Yields each key of the shorthand with its rule, apart from `primary_key` and `type`."""
    if column.type == "float":
        column = _with_float_bounds(column)
    present = None if column.required or column.primary_key else f"{identifier(name)} IS NOT NULL"
    if column.required and not column.primary_key:
        yield "required", rule_on("IsComplete", name)
    if column.unique and not is_whole_key:
        yield "unique", replace(rule_on("IsUnique", name), where=present)
    if column.values is not None:
        yield "values", _one_of(name, column.values, present)
    # Two comparisons, since `between` leaves out both ends.
    if column.min is not None:
        yield "min", comparison("ColumnValues", name, ">=", column.min, present)
    if isinstance(column.max, date) and column.type == "timestamp" and column.max < date.max:
        # The whole of the last day is allowed, whether the engine compares days or instants.
        yield "max", comparison("ColumnValues", name, "<", column.max + timedelta(days=1), present)
    elif column.max is not None:
        yield "max", comparison("ColumnValues", name, "<=", column.max, present)
    if column.min_length is not None:
        yield "min_length", comparison("ColumnLength", name, ">=", column.min_length, present)
    if column.max_length is not None:
        yield "max_length", comparison("ColumnLength", name, "<=", column.max_length, present)
    if column.pattern is not None:
        yield "pattern", _matching(name, column.pattern, present)


def _with_float_bounds(column: Column) -> Column:
    """Widens the bounds of a float. Glue compares it as a double, where 0.1 is 0.10000000149."""
    return replace(
        column,
        min=min(column.min, _as_stored_float(column.min)) if column.min else column.min,
        max=max(column.max, _as_stored_float(column.max)) if column.max else column.max,
        values=column.values and tuple(map(_as_stored_float, column.values)),
    )


def _as_stored_float(value: Any) -> Any:
    if not isinstance(value, Decimal) or abs(value) > _LARGEST_FLOAT:
        return value
    (stored,) = struct.unpack("f", struct.pack("f", value))
    return value if stored == float(value) else Decimal(repr(stored))


def rule_on(rule_type: str, *parameters: str) -> dqdl.Rule:
    return dqdl.Rule(rule_type, tuple(map(dqdl.Parameter, parameters)))


def comparison(rule_type: str, name: str, operator: Operator, value: object, where: str | None) -> dqdl.Rule:
    return replace(
        rule_on(rule_type, name), condition=dqdl.Condition(operator, (_operand(value),)), where=where
    )


def _operand(value: object) -> dqdl.Operand:
    if isinstance(value, str):
        return dqdl.Text(value) if value else dqdl.Keyword("EMPTY")
    return dqdl.Date(value.isoformat()) if isinstance(value, date) else dqdl.Number(Decimal(str(value)))


def _one_of(name: str, values: Sequence[object], where: str | None) -> dqdl.Rule:
    if any(isinstance(value, str) and _UNSAFE_IN_SQL.search(value) for value in values):
        # The engine pastes listed strings into Spark SQL, which loses apostrophes and backslashes.
        return _matching(name, "|".join(literal_pattern(str(value)) for value in values), where)
    condition = dqdl.Condition("in", tuple(map(_operand, values)))
    return replace(rule_on("ColumnValues", name), condition=condition, where=where)


def _matching(name: str, pattern: str, where: str | None) -> dqdl.Rule:
    if matches_empty_text(pattern):
        # The engine takes an empty match for no match, so it would fail '' whatever the pattern says.
        where = " AND ".join(filter(None, (where, f"{identifier(name)} <> ''")))
    # The engine anchors both ends without grouping, so `a|b` would mean `^a` or `b$`.
    return comparison("ColumnValues", name, "matches", f"(?:{pattern})", where)


def _placed(rule: dqdl.Rule, location: Location) -> dqdl.Rule:
    """Returns the rule with every node at the key that made it, so that lint's findings point there."""
    condition = rule.condition and replace(
        rule.condition,
        operands=tuple(replace(operand, location=location) for operand in rule.condition.operands),
        location=location,
    )
    parameters = tuple(replace(parameter, location=location) for parameter in rule.parameters)
    return replace(rule, parameters=parameters, condition=condition, location=location)
