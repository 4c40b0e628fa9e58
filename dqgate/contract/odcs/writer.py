"""Writes a contract as ODCS: in the standard's own terms where they mean the same, and else as DQDL."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from dqgate import dqdl
from dqgate.contract import Column, CompiledRule, Contract
from dqgate.contract.columns import family_of
from dqgate.contract.kinds import spell_seconds
from dqgate.contract.nested import nested_fields
from dqgate.contract.odcs.properties import OPTIONS
from dqgate.contract.odcs.translation import SETTINGS
from dqgate.contract.odcs.vocabulary import ENGINE, OPERATORS, logical_type, property_name
from dqgate.dqdl.analysis import patterns
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.plan import EVERY_ELEMENT, NestedField

API_VERSION = "v3.1.0"
_SEVERITIES = {"warn": "warning", "error": "error", "critical": "critical"}
_DEFAULTS = {
    "composite": "column",
    "filtered_rows": "passed",
    "anomalies": "off",
    "extra_columns": "allow",
    "severity": "error",
}
_OPERATOR_KEYS = {operator: key for key, operator in OPERATORS.items()}


def to_odcs(contract: Contract) -> dict[str, Any]:
    # The standard's schema has no way to say "of any type", so rules on such a column stay DQDL.
    fields = nested_fields(contract.columns)
    typed = {name: column for name, column in contract.columns.items() if column.type and name not in fields}
    key = [name for name, column in contract.columns.items() if column.primary_key]
    rules = _shorthand_rules(contract)
    properties = [
        _property(contract, name, rules[name,], key if typed.keys() >= set(key) else []) for name in typed
    ]
    # DQDL cannot name a nested field either, so what the standard cannot say of one travels as shorthand.
    as_shorthand = {
        name: column
        for name, column in contract.columns.items()
        if (name in fields and not _fits_standard(name, contract, rules[name,]))
        or _is_optional_object(name, contract)
    }
    for path in (path for path in fields if path not in as_shorthand):
        _nest(properties, fields[path].steps, _property(contract, path, rules[path,], []))
    covered = {*typed, *fields, *as_shorthand}
    others = [
        rule for rule in contract.rules if not (rule.shorthand and covered >= set(dqdl.columns(rule.tree)))
    ]
    table = {
        "name": contract.name,
        "logicalType": "object",
        "physicalType": "table",
        "properties": properties,
        "quality": [_quality(rule) for rule in others],
    }
    settings = {key: getattr(contract, key) for key in SETTINGS if key != "deploy"}
    settings |= {
        "analyzers": [dqdl.emit(analyzer) for analyzer in contract.analyzers],
        **vars(contract.owners),
    }
    settings["columns"] = {name: _changed_keys(column, Column()) for name, column in as_shorthand.items()}
    if contract.format:
        csv = contract.format.csv
        settings["format"] = {
            "type": contract.format.type,
            **(_changed_keys(csv, CsvOptions()) if csv else {}),
        }
    return _without_empty(
        {
            "apiVersion": API_VERSION,
            "kind": "DataContract",
            "id": re.sub(r"[^A-Za-z0-9_-]+", "-", contract.name),
            "name": contract.name,
            "version": contract.version or "1.0.0",
            "status": "active",
            "description": contract.description and {"purpose": contract.description},
            "team": contract.owners.producer and {"name": contract.owners.producer},
            "schema": [_without_empty(table)],
            "customProperties": _custom(settings | {"producer": None}),
        }
    )


def _fits_standard(path: str, contract: Contract, rules: list[CompiledRule]) -> bool:
    column, root = contract.columns[path], NestedField(path).steps[0]
    words = (str(rule.shorthand) for rule in rules)
    has_typed_root = root in contract.columns and contract.columns[root].type
    return bool(column.type) and not has_typed_root and all(_has_odcs_form(column, word) for word in words)


def _is_optional_object(name: str, contract: Contract) -> bool:
    has_fields = any(other.startswith(f"{name}.") for other in contract.columns)
    return has_fields and contract.columns[name].required is False and not contract.columns[name].type


def _nest(properties: list[dict[str, Any]], steps: Sequence[str], leaf: dict[str, Any]) -> None:
    """Puts a field into the objects and arrays around it, which are added as needed."""
    inner: dict[str, Any] = {"properties": properties}
    for step, following in zip(steps, (*steps[1:], None), strict=True):
        if step == EVERY_ELEMENT:
            inner = inner.setdefault("items", {})
        else:
            siblings = inner.setdefault("properties", [])
            if all(sibling["name"] != step for sibling in siblings):
                siblings.append({"name": step})
            inner = next(sibling for sibling in siblings if sibling["name"] == step)
        if following:
            inner["logicalType"] = "array" if following == EVERY_ELEMENT else "object"
            inner["customProperties"] = [{"property": property_name("listed"), "value": False}]
    inner |= {key: value for key, value in leaf.items() if key != "name"}


def _changed_keys(given: object, default: object) -> dict[str, Any]:
    changed = {key: value for key, value in vars(given).items() if value != getattr(default, key)}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in changed.items()}


def _property(contract: Contract, name: str, rules: list[CompiledRule], key: list[str]) -> dict[str, Any]:
    column = contract.columns[name]
    fields: dict[str, Any] = {
        "name": name,
        "description": column.description,
        "logicalType": logical_type(str(column.type)),
        "physicalType": column.type,
    }
    if name in key:
        fields |= {"primaryKey": True, "primaryKeyPosition": key.index(name) + 1}
    options: dict[str, Any] = {}
    quality = []
    for rule in rules:
        word = str(rule.shorthand)
        value = getattr(column, word)
        if not _has_odcs_form(column, word):
            quality.append(_quality(rule))
        elif word in ("required", "unique"):
            fields[word] = True
        elif word == "values":
            counted = {
                "metric": "invalidValues",
                "arguments": {"validValues": [_plain(item) for item in value]},
            }
            quality.append({**counted, "mustBe": 0, "severity": _SEVERITIES[rule.severity]})
        else:
            option = next(option for option, own in OPTIONS.items() if own == word)
            options[option] = patterns.to_search(value) if word == "pattern" else _plain(value)
    scope = column.scope if fields.keys() & {"primaryKey", "unique"} else None
    custom = _custom({"severity": column.severity, "scope": scope, "epoch": column.epoch})
    return _without_empty(
        fields | {"logicalTypeOptions": options, "quality": quality, "customProperties": custom}
    )


def _shorthand_rules(contract: Contract) -> dict[tuple[str, ...], list[CompiledRule]]:
    """Returns the rules that the columns' shorthand compiles to, by the columns that they are about."""
    found = defaultdict(list)
    for rule in contract.rules:
        if rule.shorthand not in (None, "primary_key", "columns"):
            found[dqdl.columns(rule.tree)].append(rule)
    return found


def _has_odcs_form(column: Column, word: str) -> bool:
    if column.severity == "warn":
        return False  # Other tools would block on it: only a quality rule has a severity.
    # The standard allows each option only with the logical types that it suits.
    if word in ("min", "max"):
        return family_of(column.type) in ("number", "date")
    return word in ("required", "unique", "values") or column.type == "string"


def _quality(rule: CompiledRule) -> dict[str, Any]:
    tree = rule.tree
    fields: dict[str, Any] = {"type": "custom", "engine": ENGINE}
    fields["implementation"] = "\n".join((dqdl.emit(tree), *tree.comments))
    if (
        isinstance(tree, dqdl.Rule)
        and replace(tree, condition=None) == dqdl.Rule("RowCount")
        and tree.condition
    ):
        operator, operand = tree.condition.operator, tree.condition.operands[0]
        if operator in _OPERATOR_KEYS and isinstance(operand, dqdl.Number) and rule.scope == "batch":
            fields = {"metric": "rowCount", _OPERATOR_KEYS[operator]: operand.value}
    fields |= {"severity": _SEVERITIES[rule.severity], "description": rule.description}
    scope = rule.scope if rule.scope == "table" or rule.batch_only else None
    return _without_empty(fields | {"customProperties": _custom({"scope": scope})})


def _custom(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"property": property_name(key), "value": _plain(value)}
        for key, value in _without_empty(settings).items()
        if value is not False and value != _DEFAULTS.get(key)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, timedelta):
        return spell_seconds(int(value.total_seconds()))
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.isoformat() if isinstance(value, date) else value


def _without_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, "", (), [], {})}
