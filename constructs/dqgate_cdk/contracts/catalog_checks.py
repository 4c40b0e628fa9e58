"""Fits a contract to Glue's catalog runs: adds the rules that they lack, and marks those that span partitions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal

from dqgate import Contract, dqdl
from dqgate.deployable.contracts import NEEDS_TABLE
from dqgate.dqdl.sql import identifier
from dqgate.dqdl.strings import quote
from dqgate_cdk.datasets.source import SourceKind, TableSourceKind
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan, PlanRule

# Most rules pass on no rows, so a misspelt predicate or a partition that is not registered would open the gate.
_HAS_ROWS = PlanRule("RowCount >= 1", "critical")
_MAY_BE_EMPTY = ("RowCount = 0", "RowCount >= 0")
_TYPES_WITH_NAN = ("float", "double", "string")
# What is true of each part of a table is true of the whole: they judge single rows, files or the schema.
_HOLD_PART_BY_PART = (
    *("IsComplete", "ColumnValues", "ColumnLength", "ColumnDataType", "DataFreshness"),
    *("ColumnExists", "ColumnCount", "ColumnNamesMatchPattern", "SchemaMatch"),
    *("FileFreshness", "FileSize", "FileMatch", "DetectAnomalies"),
)
_SHARES = ("Completeness", "ReferentialIntegrity")
_COUNTS = ("RowCount", "DistinctValuesCount", "ZerosCount")
_COUNT_OF_ROWS = re.compile(r"(?is)\s*select\s+count\((\*|1)\)\s+from\s+primary\b.*")
_SQL_ACROSS_ROWS = re.compile(r"(?is)\b(distinct|group|having|over|join|limit)\b|\bselect\b.*\bselect\b")


def require_table(where: str, source: SourceKind) -> TableSourceKind:
    if not isinstance(source, TableSourceKind):
        raise InputError(f"{where}: {NEEDS_TABLE}")
    return source


def with_implied_rules(plan: Plan, contract: Contract, schema: Mapping[str, str] | None) -> Plan:
    """Adds the rules that close gaps in DQDL. A verdict lists one only when it fails."""
    written = {rule.text for rule in plan.rules}
    implied = [*([] if written.intersection(_MAY_BE_EMPTY) else [_HAS_ROWS]), *_nan_rules(contract, schema)]
    texts = [rule.text for rule in plan.rules if rule.kind == "dqdl"]
    texts += [rule.text for rule in implied if rule.text not in written]
    ruleset = "Rules = [\n  " + ",\n  ".join(texts) + "\n]\n"
    return replace(plan, implied_rules=tuple(implied), ruleset=ruleset)


def with_table_scopes(plan: Plan, contract: Contract) -> Plan:
    """Marks the rules that a table can come to break although each partition that has changed keeps them."""
    trees = {dqdl.emit(rule.tree): rule.tree for rule in contract.rules}

    def scoped(rule: PlanRule) -> PlanRule:
        # Whether a plain key spans partitions depends on the table's columns, which the hub looks up.
        if rule.text not in trees or rule.unique_columns or rule.batch_only:
            return rule
        return rule if _holds_part_by_part(trees[rule.text], rule.row_level) else replace(rule, scope="table")

    return replace(plan, rules=tuple(map(scoped, plan.rules)))


def _holds_part_by_part(rule: dqdl.Rule | dqdl.Composite, row_level: bool) -> bool:
    if isinstance(rule, dqdl.Composite):
        # Each partition may keep another side of an `or`.
        is_plain = row_level or rule.operator == "and"
        return is_plain and all(_holds_part_by_part(part, row_level) for part in rule.operands)
    # A table can keep a share or a mean only thanks to one partition, which is then replaced by fewer rows.
    share = rule.condition if rule.type in _SHARES else rule.threshold
    if share and (share.operator not in ("=", ">=") or share.operands != (dqdl.Number(Decimal(1)),)):
        return False
    if rule.type == "CustomSql":
        query = rule.arguments[0]
        if _SQL_ACROSS_ROWS.search(query):
            return False
        return rule.condition is None or (bool(_COUNT_OF_ROWS.fullmatch(query)) and _adds_up(rule.condition))
    if rule.type in _COUNTS:
        return _adds_up(rule.condition)
    return rule.type in (*_HOLD_PART_BY_PART, *_SHARES)


def _adds_up(test: dqdl.Condition | None) -> bool:
    """Tells whether a test that each of some counts passes is also passed by their sum."""
    return test is not None and (test.operator in (">", ">=") or test.operands == (dqdl.Number(Decimal(0)),))


def terms_of(plan: Plan) -> str:
    """Hashes all of a plan that decides a verdict. Its owners, its description and `enforce` do not."""
    rules = sorted((rule.text, rule.severity) for rule in plan.all_rules)
    return codec.digest([rules, plan.on_failure, plan.min_score, plan.composite, plan.anomalies])


def _nan_rules(contract: Contract, schema: Mapping[str, str] | None) -> Iterator[PlanRule]:
    """Yields as DQDL the rules with which a job keeps NaN from passing a `min`."""
    types = {name.lower(): column_type for name, column_type in (schema or {}).items()}
    for rule in contract.plan().implied_rules:
        if rule.kind == "condition" and types.get(str(rule.column).lower(), "double") in _TYPES_WITH_NAN:
            query = f"SELECT COUNT(*) FROM primary WHERE isnan({identifier(str(rule.column))})"
            yield PlanRule(f"CustomSql {quote(query)} = 0", rule.severity)
