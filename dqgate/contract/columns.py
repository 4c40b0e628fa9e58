"""Reads the shorthand under `columns`, and compiles it to DQDL.

In the shorthand, bounds are inclusive and NULL is allowed. Glue's defaults are the opposite.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal

from dqgate import dqdl
from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.keys import COLUMN_KEYS, SEVERITIES, TYPE
from dqgate.contract.kinds import as_number, items, read_keys, read_text, wrong
from dqgate.contract.nested import MAX_STEPS, PATH, is_nested, optional_parent
from dqgate.contract.parts import Column, CompiledRule
from dqgate.dqdl.analysis.patterns import literal_pattern, matches_empty_text
from dqgate.dqdl.nodes import Operator
from dqgate.dqdl.sql import identifier
from dqgate.dqdl.strings import DATE
from dqgate.errors import Location
from dqgate_runtime.plan import NestedField

Family = Literal["string", "number", "date", "boolean"]

_FAMILIES: dict[str, Family] = {"string": "string", "boolean": "boolean", "date": "date", "timestamp": "date"}
# `007` and `+49` are codes, unless the column's type says otherwise.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")

_LARGEST_FLOAT = Decimal("3.4e38")
_UNSAFE_IN_SQL = re.compile(r"['\\\x00-\x1f]")


def family_of(column_type: str | None) -> Family | None:
    return _FAMILIES.get(column_type, "number") if column_type else None


def read_column(name: str, node: Node) -> Column:
    _check_name(name, node)
    if node.value is None:
        return Column()
    if isinstance(node.value, str):
        return Column(type=TYPE.read(name, node))

    problems = Problems()
    values = read_keys(f"columns.{name}", node, COLUMN_KEYS, problems)
    for key, entry in node.value.items() if isinstance(node.value, dict) else ():
        if entry.value is None and entry.bare and key in COLUMN_KEYS and key != "description":
            problems.add(entry.place, "bad-value", f"`{key}` is blank. Give it a value, or remove it.")
    problems.raise_any()
    for key, read in (("min", read_bound), ("max", read_bound), ("values", _read_values)):
        if key in values:
            with problems:
                values[key] = read(key, values[key], values.get("type"))
    problems.raise_any()
    column = Column(**values)
    for key, message in (*_contradictions(column, node), *_beyond_nested_fields(name, column)):
        problems.add(node.entries[key].place, "contradictory-column", message)
    problems.raise_any()
    return column


def _check_name(name: str, node: Node) -> None:
    if not name.strip() or not name.isprintable() or "\\" in name:
        message = f"Glue cannot check a column named `{name}`: it is blank, or has a backslash or a control character."
    elif "." in name and not PATH.fullmatch(name):
        message = (
            f"`{name}` is not the path of a nested field. Write `address.city`, or `items[].quantity` for every "
            "element of an array. For one element, write a CustomSql rule."
        )
    elif "." in name and len(NestedField(name).steps) > MAX_STEPS:
        message = f"A path may have at most {MAX_STEPS} steps. Write a CustomSql rule for this field."
    else:
        return
    refuse(node.place, "bad-column-name", message)


def _beyond_nested_fields(name: str, column: Column) -> Iterator[tuple[str, str]]:
    if "." not in name:
        return
    if column.primary_key:
        yield "primary_key", "A primary key is made of top-level columns. Use `required` and `unique`."
    if column.unique and NestedField(name).is_list:
        yield (
            "unique",
            "`unique` cannot judge the elements of an array. Write a CustomSql rule with `explode`.",
        )
    if column.scope == "table":
        yield "scope", "A nested field is judged batch by batch. Remove `scope`."


def _as_date(node: Node) -> date | None:
    if not (isinstance(node.value, str) and DATE.fullmatch(node.value)):
        return None
    try:
        return date.fromisoformat(node.value)
    except ValueError:
        refuse(node.location, "bad-value", f"There is no such day as `{node.value}`. Write YYYY-MM-DD.")


def read_bound(key: str, node: Node, column_type: str | None) -> Decimal | date:
    family = family_of(column_type)
    number, day = as_number(node), _as_date(node)
    if number is not None and family in (None, "number"):
        return number
    if day is not None and family in (None, "date", "string"):
        return day
    if family in ("string", "boolean"):
        hint = f" Did you mean `{key}_length`?" if family == "string" else ""
        refuse(node.place, "contradictory-column", f"`{key}` does not apply to a {family} column.{hint}")
    wanted = {"number": "a number", "date": "a day as YYYY-MM-DD"}
    return wrong(key, node, wanted[family] if family else " or ".join(wanted.values()))


def _read_values(key: str, node: Node, column_type: str | None) -> tuple[str | Decimal | date, ...]:
    listed = [item for item in items(node) if item.value is not None]
    if not isinstance(node.value, list) or not listed:
        wrong(key, node, "a list with at least one value, such as `[NEW, PAID]`")
    texts = [read_text(key, item) for item in listed]
    family = family_of(column_type)
    if family is None and all(item.bare for item in listed):
        if all(map(_PLAIN_NUMBER.fullmatch, texts)):
            family = "number"
        elif all(map(DATE.fullmatch, texts)):
            family = "date"
        elif {text.lower() for text in texts} <= {"true", "false"}:
            family = "boolean"
    if family == "boolean" or column_type == "timestamp":
        message = (
            f"DQDL cannot list the values of a {column_type or family} column. "
            "Use `type` alone or a CustomSql rule; for text, add `type: string`."
        )
        refuse(node.place, "contradictory-column", message)
    if family in ("number", "date"):
        return tuple(dict.fromkeys(read_bound(key, item, column_type) for item in listed))
    return tuple(dict.fromkeys(texts))


def _contradictions(column: Column, node: Node) -> Iterator[tuple[str, str]]:
    if column.epoch and column.type != "timestamp":
        yield "epoch", "`epoch` is the unit of a timestamp. Set `type: timestamp`, or remove `epoch`."
    if column.primary_key and column.required is False:
        yield "required", "A primary key is never NULL. Remove `required`, or use `unique` instead."
    if column.scope == "table" and not (column.primary_key or column.unique):
        yield "scope", "On a column, `scope: table` applies to `primary_key` and `unique`. Set one of them."
    required = column.required or column.primary_key
    if required and column.values and any(item.value is None for item in items(node.entries["values"])):
        yield "values", "A required column cannot allow NULL. If you mean the text, put it in quotes."
    for low_key, high_key in (("min", "max"), ("min_length", "max_length")):
        low, high = getattr(column, low_key), getattr(column, high_key)
        if low is None or high is None:
            continue
        if type(low) is not type(high):
            yield high_key, f"`{low_key}` and `{high_key}` must both be numbers, or both be days."
        elif low > high:
            yield (
                high_key,
                f"No value is at least {low} and at most {high}. Swap `{low_key}` and `{high_key}`.",
            )
    if family_of(column.type) not in (None, "string"):
        for key in ("min_length", "max_length", "pattern"):
            if getattr(column, key) is not None:
                yield (
                    key,
                    f"`{key}` applies to text, and this column is {column.type}. Remove one of the two.",
                )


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
