"""Fits a contract to Glue's catalog runs: adds the rules that they lack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dqgate import Contract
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
