"""Translates a table's properties to column shorthand, and to rules where there is no shorthand."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from dqgate.contract.columns import column_rules, comparison, family_of, read_bound, read_column
from dqgate.contract.document import Node, from_python
from dqgate.contract.keys import SEVERITY
from dqgate.contract.kinds import (
    as_boolean,
    as_number,
    items,
    read_boolean,
    read_count,
    read_name,
    read_text,
    wrong,
)
from dqgate.contract.nested import breaks_rule
from dqgate.contract.odcs import queries
from dqgate.contract.odcs.draft import TableDraft, UnsupportedError
from dqgate.contract.odcs.quality import (
    QualityTarget,
    add_quality,
    listed_values,
)
from dqgate.contract.odcs.queries import NONE_AT_ALL, FieldAddress
from dqgate.contract.odcs.vocabulary import (
    entries_of,
    listed,
    need,
    physical_name,
    read_custom,
    spark_type,
    text_of,
)
from dqgate.contract.parts import Clause
from dqgate.dqdl.analysis import patterns
from dqgate.dqdl.nodes import Operator
from dqgate_runtime.data.column_types import INTEGER_TYPES

FLAGS = {"primaryKey": "primary_key", "required": "required", "unique": "unique"}
OPTIONS = {
    "minimum": "min", "maximum": "max", "minLength": "min_length", "maxLength": "max_length",
    "pattern": "pattern",
}  # fmt: skip
_BOUNDS: dict[str, Operator] = {
    "minimum": ">=",
    "maximum": "<=",
    "exclusiveMinimum": ">",
    "exclusiveMaximum": "<",
}
_OF_STRUCTURES = ("minItems", "maxItems", "uniqueItems", "required", "minProperties", "maxProperties")
_COUNTS = {"minItems": "<", "maxItems": ">", "minProperties": "<", "maxProperties": ">"}


def add_properties(draft: TableDraft) -> None:
    def key_position(node: Node) -> Any:
        return as_number(node.entries.get("primaryKeyPosition", node)) or 0

    nodes = listed(draft.table.entries, "properties")
    # The shorthand's key follows the order of the columns, so the key's columns trade places.
    key = iter(sorted(filter(_is_key, nodes), key=key_position))
    for node in [next(key) if _is_key(node) else node for node in nodes]:
        with draft.attempt(f"{draft.name}.{text_of(node, 'name')}", node.location):
            entries_of("property", node, required=["name"])
            clause = f"{draft.name}.{read_name('name', node.entries['name'])}"
            _Property(draft, node, clause, FieldAddress.of_column(physical_name(node))).translate()


def _is_key(node: Node) -> bool:
    return bool(as_boolean(node.entries.get("primaryKey", node)))


class _Property:
    """A column, or a property inside one. `clause` is what the names of its clauses start with."""

    def __init__(
        self,
        draft: TableDraft,
        node: Node,
        clause: str,
        address: FieldAddress,
        owner: _Property | None = None,
    ) -> None:
        self.draft, self.node, self.clause, self.address, self.owner = draft, node, clause, address, owner
        self.entries = entries_of("property", node)
        self.type = spark_type(node, text_of(draft.root, "apiVersion") or "")
        self.shorthand = read_custom(node, ["severity", "scope", "epoch", "listed"])
        self.is_listed = read_boolean("listed", self.shorthand.pop("listed", Node("true", node.location)))
        self.severity = SEVERITY.read(
            "severity", self.shorthand.get("severity") or Node("error", node.location)
        )

    def translate(self) -> None:
        draft, at = self.draft, self.node.location
        if text_of(self.node, "semanticType") == "measure":
            draft.inform(self.clause, at, "A measure is worked out from columns, and is not stored.")
            return
        if not self.address.is_nested:
            self._add_column()
        self._add_type()
        for key, word in FLAGS.items():
            if key in self.entries and read_boolean(key, self.entries[key]):
                with self._attempt(key, self.entries[key]):
                    self._set(key, word, self.entries[key])
        if self.shorthand.keys() & {"primary_key", "required"}:
            draft.never_null.add(str(self.address.path))
        if "enum" in self.entries:
            with self._attempt("enum", self.entries["enum"]):
                self._add_enum(self.entries["enum"])
        inner = self._inner_properties()
        if "logicalTypeOptions" in self.entries:
            options = entries_of("logicalTypeOptions", self.entries["logicalTypeOptions"])
            for key, node in _with_old_exclusive_bounds(options).items():
                with self._attempt(key, node):
                    self._add_option(key, node, inner)
        if description := text_of(self.node, "description"):
            self.shorthand["description"] = Node(description, at)
        add_quality(
            draft, self.node, self.clause, QualityTarget(self.address, self.type, self._take_as_shorthand)
        )
        if self.address.is_nested and "relationships" in self.entries:
            with self._attempt("relationships", self.entries["relationships"]):
                raise UnsupportedError("A foreign key is made of top-level columns.")
        for child in inner.values():
            with draft.problems:
                child.translate()

    def _attempt(self, key: str, node: Node) -> AbstractContextManager[None]:
        return self.draft.attempt(f"{self.clause}.{key}", node.place, self.severity)

    def _add_column(self) -> None:
        name, at = str(self.address.path), self.node.location
        if "." in name:
            raise UnsupportedError("Glue Data Quality cannot check a column with a dot in its name.")
        if name in self.draft.columns:
            self.draft.problems.add(at, "duplicate-key", f"The column `{name}` is listed twice. Keep one.")
        if self.is_listed:
            self.draft.clauses.append(Clause(self.clause, "enforced", "It is a column of the contract.", at))
            self._list()

    def _list(self) -> None:
        self.draft.columns[str(self.address.path)] = Node(self.shorthand, self.node.location)

    def _inner_properties(self) -> dict[str, _Property]:
        def inner(name: str, node: Node, address: FieldAddress, owner: _Property | None = None) -> _Property:
            return _Property(self.draft, node, f"{self.clause}.{name}", address, owner)

        found = {}
        for node in listed(self.entries, "properties"):
            entries_of("property", node, required=["name"])
            name = physical_name(node)
            found[name] = inner(name, node, self.address.field(name), self)
        if "items" in self.entries:
            found["[]"] = inner("items", self.entries["items"], self.address.elements())
        for part, node in (self.entries["map"].entries if "map" in self.entries else {}).items():
            if part in ("key", "value"):
                found[f"[{part}]"] = inner(part, node, self.address.map_part(part))
        return found

    def _set(self, key: str, word: str, node: Node, *, clause: str | None = None) -> None:
        """Enforces a clause through a key of the shorthand, or through SQL where that cannot name the field."""
        address, clause = self.address, clause or f"{self.clause}.{key}"
        if address.is_nested:
            self.draft.refuse_if_allowed(clause)
            if word == "primary_key" or (word == "unique" and (address.arrays or not address.path)):
                raise UnsupportedError(
                    "A key cannot be nested, and `unique` cannot be inside an array or a map."
                )
        if address.path is None:
            column = read_column("value", from_python({"type": self.type, word: node}, node.location))
            _, rule = next(column_rules("value", column))
            breaks = breaks_rule(rule, address.sql, None) if rule.condition else address.is_missing
            self._forbid(clause, node, breaks)
            return
        self.shorthand[word] = node
        self._list()
        if word == "required" and self.owner:
            self.owner._excuse_if_optional()
        detail = f"`{word}` of the column `{address.path}`"
        self.draft.clauses.append(Clause(clause, "enforced", detail, node.place, self.severity != "warn"))

    def _excuse_if_optional(self) -> None:
        """Marks this object `required: false`, so that a row without it does not break its required fields."""
        is_element = self.address.is_nested and self.owner is None
        if self.address.path in self.draft.never_null and self.owner:
            self.owner._excuse_if_optional()
        elif self.address.path not in self.draft.never_null and self.is_listed and not is_element:
            self.shorthand["required"] = Node("false", self.node.location, bare=True)
            self._list()

    def _take_as_shorthand(self, clause: str, severity: str, keys: Mapping[str, Node]) -> bool:
        if not self.address.path or severity != self.severity or self.shorthand.keys() & keys:
            return False
        for word, node in keys.items():
            self._set(word, word, node, clause=clause)
        return True

    def _add_type(self) -> None:
        node = self.entries.get("logicalType") or self.entries.get("physicalType")
        if node and self.type and self.address.path:
            self._set("type", "type", replace(node, value=self.type))
        elif node:
            self.draft.inform(
                f"{self.clause}.type", node.place, f"dqgate has no check for {node.describe()} here."
            )

    def _add_enum(self, node: Node) -> None:
        values = [
            member.value["value"] if isinstance(member.value, dict) and "value" in member.value else member
            for member in listed(self.entries, "enum")
        ]
        for value in values:
            if isinstance(value.value, dict):
                need("enum value", value, "value")
        allowed = replace(node, value=[value for value in values if value.value is not None])
        listed_values(self.type, allowed)
        self._set("enum", "values", allowed)

    def _add_option(self, key: str, node: Node, inner: dict[str, _Property]) -> None:
        clause = f"{self.clause}.{key}"
        if key in _OF_STRUCTURES and as_boolean(node) is not False:
            self.draft.refuse_if_allowed(clause)
            self._add_structure_option(key, node, inner)
        elif key in _BOUNDS:
            self._add_bound(key, node)
        elif key in OPTIONS and family_of(self.type) not in (None, "string"):
            raise UnsupportedError(f"`{key}` applies to text, and the column is {self.type}.")
        elif key in OPTIONS:
            value = patterns.from_search(read_text(key, node)) if key == "pattern" else node.value
            self._set(key, OPTIONS[key], replace(node, value=value))
        elif key == "multipleOf":
            step = as_number(node)
            if not step or step < 0:
                wrong(key, node, "a number above 0")
            # Decimals, since 0.3 is no multiple of 0.1 in floating point.
            self._forbid(clause, node, f"cast({self.address.sql} as decimal(38,9)) % {step:f} <> 0")
        else:
            self.draft.inform(clause, node.place, "It describes the values, and sets no limit.")

    def _add_structure_option(self, key: str, node: Node, inner: dict[str, _Property]) -> None:
        clause, value = f"{self.clause}.{key}", self.address.sql
        if key == "required":
            for name in (read_text(key, item) for item in items(node)):
                field = inner.get(name) or _Property(
                    self.draft, Node({}, node.location), clause, self.address.field(name), self
                )
                field._set(key, "required", replace(node, value="true", bare=True), clause=clause)
        elif key == "uniqueItems":
            self._forbid(clause, node, f"size(array_distinct({value})) < size({value})")
        elif key.endswith("Items") or "map" in self.entries:
            self._forbid(
                clause, node, f"{value} is not null and size({value}) {_COUNTS[key]} {read_count(key, node)}"
            )
        else:
            raise UnsupportedError("An object is read as a struct, which always has all of its fields.")

    def _add_bound(self, key: str, node: Node) -> None:
        text, operator, clause, address = (
            read_text(key, node),
            _BOUNDS[key],
            f"{self.clause}.{key}",
            self.address,
        )
        if as_number(node) is None and not re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            raise UnsupportedError(f"DQDL compares with numbers and ISO dates, not with {node.describe()}.")
        if as_number(node) is None and len(text) > len("YYYY-MM-DD"):
            try:
                instant = queries.literal(datetime.fromisoformat(text).isoformat(" "))
            except ValueError:
                raise UnsupportedError(f"{node.describe()} is not an ISO 8601 time.") from None
            self._forbid(clause, node, f"not ({address.sql} {operator} cast({instant} as timestamp))")
            return
        if key in OPTIONS:
            self._set(key, OPTIONS[key], node)
            return
        bound, word = read_bound(key, node, self.type), "min" if operator == ">" else "max"
        present = None if address.path in self.draft.never_null else f"{address.sql} IS NOT NULL"
        rule = comparison("ColumnValues", str(address.path), operator, bound, present)
        has_both = f"{word}imum" in _with_old_exclusive_bounds(self.entries["logicalTypeOptions"].entries)
        if not address.is_nested:
            self.draft.enforce(clause, node.place, [rule], self.severity)
        elif self.type in INTEGER_TYPES and isinstance(bound, Decimal) and not has_both:
            # The next whole number, since the shorthand names the rows at fault and a count does not.
            self._set(
                key,
                word,
                replace(node, value=str(math.floor(bound) + 1 if word == "min" else math.ceil(bound) - 1)),
            )
        else:
            self._forbid(clause, node, breaks_rule(rule, address.sql, None))

    def _forbid(self, clause: str, node: Node, predicate: str) -> None:
        if self.address.is_nested:
            self.draft.refuse_if_allowed(clause)
        rules = NONE_AT_ALL.applied_to(queries.counting(self.address.anywhere(predicate)))
        self.draft.enforce(clause, node.place, rules, self.severity)


def _with_old_exclusive_bounds(options: dict[str, Node]) -> dict[str, Node]:
    """Rewrites ODCS 3.0's `exclusiveMinimum: true`, which is a switch on `minimum`, as a bound."""
    options = dict(options)
    for switch, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        is_on = as_boolean(options[switch]) if switch in options else None
        if is_on is not None:
            del options[switch]
        if is_on and bound in options:
            options[switch] = options.pop(bound)
    return options
