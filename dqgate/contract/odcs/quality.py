"""Translates the entries of `quality` and `slaProperties`. Of the latter, only freshness can be read from the data."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from dqgate import dqdl
from dqgate.contract.columns import column_rules, read_column, rule_on
from dqgate.contract.document import Node, from_python, refuse
from dqgate.contract.keys import SCOPE
from dqgate.contract.kinds import as_number, choice, read_text
from dqgate.contract.odcs import queries
from dqgate.contract.odcs.draft import TableDraft, UnsupportedError
from dqgate.contract.odcs.queries import NONE_AT_ALL, FieldAddress, Limit, read_limit
from dqgate.contract.odcs.relationships import resolve
from dqgate.contract.odcs.vocabulary import (
    ENGINE,
    MILD_SEVERITIES,
    OPERATORS,
    clause_name,
    entries_of,
    listed,
    need,
    read_custom,
    text_of,
)
from dqgate.contract.parts import Column
from dqgate.contract.rule_list import WHOLE_RULESET
from dqgate.dqdl.analysis import patterns
from dqgate.dqdl.sql import identifier
from dqgate.errors import Location
from dqgate_runtime.errors import did_you_mean

_TYPE = choice("library", "sql", "custom", "text")
_METRICS = ("nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount")
_OLD_METRIC_NAMES = {"duplicateCount": "duplicateValues", "validValues": "invalidValues"}

_UNITS = {
    r"s|secs?|seconds?": 1,
    r"m|mins?|minutes?": 60,
    r"h|hrs?|hours?": 3600,
    r"d|days?": 86400,
    r"w|weeks?": 7 * 86400,
    r"y|yrs?|years?": 365 * 86400,
}
_ISO_DURATION = re.compile(r"P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?", re.ASCII)


def severity_of(rule: Node) -> str:
    severity = (text_of(rule, "severity") or "").strip().lower()
    return "warn" if severity in MILD_SEVERITIES else "critical" if severity == "critical" else "error"


def is_prose(rule: Node) -> bool:
    says_how = rule.entries.keys() & {"metric", "rule", "query", "engine", "implementation"}
    return text_of(rule, "type") == "text" or not (
        says_how or any(key.startswith("must") for key in rule.entries)
    )


@dataclass(frozen=True)
class QualityTarget:
    """The property that quality rules are on."""

    address: FieldAddress
    type: str | None
    take_as_shorthand: Callable[[str, str, Mapping[str, Node]], bool]
    """Given a clause, its severity and keys of the shorthand, tells whether the property has taken them on."""


def add_quality(draft: TableDraft, owner: Node, path: str, target: QualityTarget | None = None) -> None:
    address = target.address if target else None
    for position, node in enumerate(listed(owner.entries, "quality"), start=1):
        name, severity = clause_name(node, f"{path}.quality.{position}"), severity_of(node)
        with draft.attempt(name, node.location, severity):
            entries = entries_of("quality rule", node)
            implied = "sql" if "query" in entries else "custom" if "engine" in entries else "library"
            kind = _TYPE.read("type", entries["type"]) if "type" in entries else implied
            if is_prose(node) and ("type" not in entries or kind == "text"):
                draft.inform(name, node.location, "It is prose.")
                continue
            if address and address.is_nested:
                draft.refuse_if_allowed(name)
            if kind == "custom":
                _add_custom(draft, name, node, severity)
            elif kind == "sql":
                if address and address.is_nested:
                    raise UnsupportedError("A query cannot be on a nested property. Move it to the table.")
                query = queries.to_spark(
                    read_text("query", need("quality rule", node, "query")),
                    draft,
                    address.path if address else None,
                )
                draft.enforce(
                    name, node.location, read_limit(node).applied_to(queries.custom_sql(query)), severity
                )
            else:
                if rules := _library_rules(draft, node, name, target):
                    draft.enforce(name, node.location, rules, severity)


def _add_custom(draft: TableDraft, name: str, node: Node, severity: str) -> None:
    engine = read_text("engine", need("quality rule", node, "engine"))
    code = need("quality rule", node, "implementation")
    if engine.strip().lower() != ENGINE:
        raise UnsupportedError(f"It is written for the engine `{engine}`. dqgate runs `engine: {ENGINE}`.")
    custom = read_custom(node, ["scope"])
    scope = SCOPE.read("scope", custom["scope"]) if custom else None
    text, allowed = read_text("implementation", code), draft.allowed_types
    if WHOLE_RULESET.search(text):
        lines_before = "\n" * (code.location.line - 1)
        ruleset = dqdl.parse(lines_before + text, file=code.location.file, allow_rule_types=allowed)
        trees = [replace(rule, labels=tuple(ruleset.labels_of(rule).items())) for rule in ruleset.rules]
        draft.analyzers += (Node(dqdl.emit(analyzer), analyzer.location) for analyzer in ruleset.analyzers)
    else:
        trees = [dqdl.parse_rule(text, at=code.location, allow_rule_types=allowed)]
    draft.enforce(name, code.location, trees, severity, scope)


def _library_rules(
    draft: TableDraft, node: Node, clause: str, target: QualityTarget | None
) -> list[dqdl.AnyRule]:
    entries = node.entries
    key = "rule" if "rule" in entries and "metric" not in entries else "metric"
    written = read_text(key, need("quality rule", node, key))
    metric = _OLD_METRIC_NAMES.get(written, written)
    if metric not in _METRICS:
        raise UnsupportedError(
            f"`{written}` is not a metric of the standard.{did_you_mean(written, _METRICS)}"
        )
    arguments = entries_of("arguments", entries["arguments"]) if "arguments" in entries else {}
    # ODCS 3.0 lists the valid values in the rule itself, which then needs no operator.
    if "validValues" in entries:
        arguments = {"validValues": entries["validValues"]}
    limit = NONE_AT_ALL if "validValues" in entries and not entries.keys() & OPERATORS else read_limit(node)
    percent = (text_of(node, "unit") or "").strip().lower() in ("percent", "percentage", "%")
    if percent and metric in ("rowCount", "duplicateValues") and not limit.forbids_any(percent=True):
        raise UnsupportedError(f"The standard does not say what a percentage of `{metric}` is. Count rows.")
    if metric == "rowCount":
        return limit.applied_to(rule_on("RowCount"))
    if target is None:
        if metric == "duplicateValues":
            return _duplicates(_key_columns(draft, arguments), limit, draft)
        raise UnsupportedError(f"`{metric}` counts the values of one column. Move the rule to a property.")
    valid = _valid_column(node, target.type, arguments) if metric == "invalidValues" else None
    listed_markers = listed(arguments, "missingValues") if metric == "missingValues" else []
    markers = [read_text("missingValues", marker) for marker in listed_markers if marker.value is not None]
    if target.address.is_nested:
        keys = (
            _as_shorthand(metric, valid, node.location)
            if limit.forbids_any(percent=percent) and not markers
            else {}
        )
        if keys and target.take_as_shorthand(clause, severity_of(node), keys):
            return []
        return _nested_count(metric, target.address, valid, markers, limit, percent)
    column = str(target.address.path)
    if metric == "duplicateValues":
        return _duplicates([column], limit, draft)
    if valid:
        return _invalid(column, valid, limit, percent, draft)
    if markers:
        return _missing(column, markers, limit, percent)
    if limit.forbids_any(percent=percent):
        return [rule_on("IsComplete", column)]
    if percent:
        return limit.on_the_rest().applied_to(rule_on("Completeness", column))
    return limit.applied_to(queries.counting(f"{identifier(column)} is null"))


def _as_shorthand(metric: str, valid: Column | None, at: Location) -> dict[str, Node]:
    if valid:
        return from_python({"values": valid.values, "pattern": valid.pattern}, at).entries
    return from_python({"unique" if metric == "duplicateValues" else "required": True}, at).entries


def _nested_count(
    metric: str, address: FieldAddress, valid: Column | None, markers: list[str], limit: Limit, percent: bool
) -> list[dqdl.AnyRule]:
    if metric == "duplicateValues" or (address.arrays and not limit.forbids_any(percent=percent)):
        raise UnsupportedError(
            f"dqgate cannot count `{metric}` in this nested property. Write a `sql` rule on the table."
        )
    at_fault = (
        _is_invalid(address.sql, valid)
        if valid
        else _is_marker(address.sql, markers)
        if markers
        else address.is_missing
    )
    return limit.applied_to(queries.counting(address.anywhere(at_fault), percent=percent))


def _is_marker(value: str, markers: list[str]) -> str:
    return f"{value} is null or cast({value} as string) in ({', '.join(map(queries.literal, markers))})"


def _is_invalid(value: str, valid: Column) -> str:
    tests = []
    if valid.values:
        tests.append(f"{value} in ({', '.join(map(queries.literal, valid.values))})")
    if valid.pattern is not None:
        tests.append(f"{value} rlike {queries.literal(patterns.to_search(valid.pattern))}")
    return f"not ({' and '.join(tests)})"


def _key_columns(draft: TableDraft, arguments: dict[str, Node]) -> list[str]:
    names = [read_text("properties", item) for item in listed(arguments, "properties")]
    if not names:
        raise UnsupportedError("On a table, `duplicateValues` needs the argument `properties`.")
    return [draft.column_named(name) or name for name in names]


def _duplicates(columns: list[str], limit: Limit, draft: TableDraft) -> list[dqdl.AnyRule]:
    """Counts the keys that repeat, as datacontract-cli does. A key with a NULL in it repeats no other."""
    present = " AND ".join(f"{identifier(column)} IS NOT NULL" for column in columns)
    if limit.forbids_any(percent=False):
        return [
            replace(
                rule_on("IsUnique", *columns), where=None if draft.never_null >= set(columns) else present
            )
        ]
    key = ", ".join(map(identifier, columns))
    repeated = f"select 1 as one from primary where {present} group by {key} having count(*) > 1"
    return limit.applied_to(queries.custom_sql(f"select count(*) from ({repeated}) as repeated"))


def _missing(column: str, markers: list[str], limit: Limit, percent: bool) -> list[dqdl.AnyRule]:
    if limit.forbids_any(percent=percent) and not any(re.search(r"['\\\n]", marker) for marker in markers):
        operands = (
            dqdl.Keyword("NULL"),
            *(dqdl.Text(marker) if marker else dqdl.Keyword("EMPTY") for marker in markers),
        )
        return [replace(rule_on("ColumnValues", column), condition=dqdl.Condition("not in", operands))]
    return limit.applied_to(queries.counting(_is_marker(identifier(column), markers), percent=percent))


def _valid_column(node: Node, type: str | None, arguments: dict[str, Node]) -> Column:
    if not arguments.keys() & {"validValues", "pattern"}:
        refuse(node.location, "missing-key", "`invalidValues` needs the argument `validValues` or `pattern`.")
    valid = Column()
    if "validValues" in arguments:
        valid = listed_values(type, arguments["validValues"])
    if "pattern" in arguments:
        valid = replace(valid, pattern=patterns.from_search(read_text("pattern", arguments["pattern"])))
    return valid


def listed_values(type: str | None, values: Node) -> Column:
    if type in ("boolean", "timestamp"):
        raise UnsupportedError(f"DQDL cannot list the values of a {type} column.")
    return read_column("value", from_python({"type": type, "values": values}, values.location))


def _invalid(
    column: str, valid: Column, limit: Limit, percent: bool, draft: TableDraft
) -> list[dqdl.AnyRule]:
    """Limits invalid values. NULL is not one, but counts among the rows that a percentage is taken of."""
    rules = [rule for _, rule in column_rules(column, replace(valid, primary_key=column in draft.never_null))]
    if limit.forbids_any(percent=percent):
        return [*rules]
    condition = rules[0].condition
    if (
        percent
        and limit.operator in ("<", "<=")
        and len(rules) == 1
        and condition
        and condition.operator == "in"
    ):
        allowed = dqdl.Condition("in", (*condition.operands, dqdl.Keyword("NULL")))
        return [replace(rules[0], condition=allowed, where=None, threshold=limit.on_the_rest().condition())]
    return limit.applied_to(queries.counting(_is_invalid(identifier(column), valid), percent=percent))


def add_service_levels(draft: TableDraft) -> None:
    for node in listed(draft.root.entries, "slaProperties"):
        kind = text_of(node, "property") or ""
        name = text_of(node, "id") or f"sla.{kind}"
        with draft.attempt(name, node.location):
            entries_of("service level", node, required=["property", "value"])
            elements = text_of(node, "element") or text_of(draft.root, "slaDefaultElement")
            if kind.lower() not in ("latency", "ly", "freshness"):
                draft.inform(name, node.location, "It is a promise about the service, not about the rows.")
            elif not elements:
                draft.inform(
                    name, node.location, "It has no `element`, so no column says how old the data is."
                )
            else:
                for element in elements.split(","):
                    _add_freshness(draft, name, node, element.strip())


def _add_freshness(draft: TableDraft, name: str, node: Node, element: str) -> None:
    table, column = resolve(draft, element)
    if table is draft.table:
        # DataFreshness would judge every row, and so fail any table that has a history.
        newest = f"unix_seconds(cast(max({identifier(column)}) as timestamp))"
        age = queries.custom_sql(f"select unix_seconds(current_timestamp()) - {newest} from primary")
        draft.enforce(name, node.location, Limit("<=", (_seconds(node),)).applied_to(age))


def _seconds(node: Node) -> Decimal:
    amount, unit = as_number(node.entries["value"]), (text_of(node, "unit") or "d").strip().lower()
    size = next((size for spellings, size in _UNITS.items() if re.fullmatch(spellings, unit)), None)
    if amount is not None and size:
        return amount * size
    iso = _ISO_DURATION.fullmatch(text_of(node, "value") or "")
    if not iso or not any(iso.groups()):
        raise UnsupportedError("Give the value as a number with a `unit` such as `h` or `d`, or as `PT6H`.")
    return Decimal(
        sum(int(n or 0) * size for n, size in zip(iso.groups(), (604800, 86400, 3600, 60, 1), strict=True))
    )
