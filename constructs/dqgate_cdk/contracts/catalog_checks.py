"""Fits a contract to Glue's catalog runs: refuses what they do not support, and adds the rules that they lack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dqgate import Contract, dqdl
from dqgate.dqdl.sql import identifier
from dqgate.dqdl.strings import quote
from dqgate.errors import ContractError, Finding, Location
from dqgate_cdk.contracts.catalog_request import CatalogResults, RowResults
from dqgate_cdk.core.props import require_choice
from dqgate_cdk.datasets.source import SourceKind, TableSourceKind
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.glue_results import LONGEST_REPORTED_RULE
from dqgate_runtime.plan import Plan, PlanRule

# Most rules pass on no rows, so a misspelt predicate or a partition that is not registered would open the gate.
_HAS_ROWS = PlanRule("RowCount >= 1", "critical")
_MAY_BE_EMPTY = ("RowCount = 0", "RowCount >= 0")
_TYPES_WITH_NAN = ("float", "double", "string")


def check_contract(contract: Contract) -> None:
    findings = [
        Finding(
            "needs-etl", "error", f"A catalog contract cannot have {what}. Use EtlContract, or {fix}.", where
        )
        for what, fix, where in _unsupported(contract)
    ]
    if findings:
        raise ContractError(findings)


def _unsupported(contract: Contract) -> Iterator[tuple[str, str, Location]]:
    at = contract.location_of
    if contract.on_failure not in ("continue", "halt_downstream"):
        what = f"on_failure: {contract.on_failure}, as its data has already landed"
        yield what, "choose continue or halt_downstream", at("on_failure")
    if contract.extra_columns != "allow":
        yield f"extra_columns: {contract.extra_columns}", "remove the key", at("extra_columns")
    if contract.analyzers:
        yield "analyzers", "remove them", at("analyzers")
    if contract.filtered_rows != "passed":
        yield "filtered_rows: skipped", "remove the key", at("filtered_rows")
    for rule in contract.rules:
        if dqdl.is_dynamic(rule.tree):
            yield "a dynamic rule", "compare with a fixed number", rule.location
        if dqdl.without_labels(rule.tree) != rule.tree:
            yield "labels", "remove them", rule.location
        if len(dqdl.emit(rule.tree)) >= LONGEST_REPORTED_RULE:
            what = f"a rule of {LONGEST_REPORTED_RULE} characters or more, which Glue's result cannot repeat whole"
            yield what, "split the rule", rule.location


def require_table(where: str, source: SourceKind) -> TableSourceKind:
    if not isinstance(source, TableSourceKind):
        raise InputError(
            f"{where}: A catalog run reads only catalog tables. Use Source.table, or EtlContract."
        )
    return source


def problems(plan: Plan, results: CatalogResults, query: str | None) -> Iterator[str]:
    """Yields each way in which the props do not fit the contract or each other."""
    if results.rows:
        require_choice("rows", results.rows, RowResults)
    if not any(rule.kind == "dqdl" for rule in plan.rules):
        yield "The contract has no rule for Glue to evaluate."
    if query and plan.column_types:
        yield "Column types are checked against the table, which a preprocessing_query changes. Remove `type`."
    if results.max_rows is not None and (not results.rows or results.max_rows < 1):
        yield "max_rows must be 1 or more, and needs rows=."
    if results.distributions and not results.profiling:
        yield "distributions=True needs profiling=True."
    if results.observations and plan.anomalies == "off":
        yield "observations=True needs `anomalies: trend` or `anomalies: fixed` in the contract."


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
