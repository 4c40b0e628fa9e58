"""Reads one entry of `columns`, and refuses shorthand that contradicts itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Literal

from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.keys import COLUMN_KEYS, TYPE
from dqgate.contract.kinds import as_number, items, read_keys, read_text, wrong
from dqgate.contract.nested import MAX_STEPS, PATH
from dqgate.contract.parts import Column
from dqgate.dqdl.strings import DATE
from dqgate_runtime.plan import NestedField

Family = Literal["string", "number", "date", "boolean"]

_FAMILIES: dict[str, Family] = {"string": "string", "boolean": "boolean", "date": "date", "timestamp": "date"}
# `007` and `+49` are codes, unless the column's type says otherwise.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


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
