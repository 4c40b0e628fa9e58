"""Finds what a contract promises that its way of being deployed cannot keep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from dqgate import dqdl
from dqgate.contract import Contract
from dqgate.deployable.settings import require_choice
from dqgate.errors import Finding, Location
from dqgate_runtime.data.column_names import fault_in_names
from dqgate_runtime.errors import did_you_mean
from dqgate_runtime.glue_results import LONGEST_REPORTED_RULE
from dqgate_runtime.plan import Plan

NOTHING_ARRIVES = (
    "run_on_arrival needs a source of files, or a contract above that it follows. Make that contract the "
    "source, or use a schedule."
)
NEEDS_TABLE = "A catalog run reads only catalog tables. Name a table, or use EtlContract."
NEEDS_ROLE = "enforce() needs permissions on the job's role. Give `role`, or else an `evaluation_context`."

# Any kind of contract


def unbound_aliases(contract: Contract, references: Collection[str]) -> list[Finding]:
    """Finds each alias in the rules that is not among `references`."""
    users = [(rule.tree, rule.location) for rule in contract.rules]
    users += [(analyzer, contract.location_of("analyzers")) for analyzer in contract.analyzers]  # type: ignore[misc]
    return [
        Finding(
            "unbound-reference",
            "error",
            f"The rule reads `{alias}`, and no such dataset is deployed with it.{did_you_mean(alias, references)} "
            "Give it one under `references`.",
            location,
        )
        for tree, location in users
        for alias in dqdl.reference_aliases(tree)
        if alias not in references
    ]


def text_problems(plan: Plan) -> Iterator[str]:
    if "{{resolve:" in plan.ruleset:
        yield "A rule holds `{{resolve:`, which CloudFormation would replace in the ruleset but not in the job."


def as_prefix(path: str) -> str:
    return path.rstrip("/") + "/"


def mapped_prefix(path: str, prefixes: Iterable[str]) -> str | None:
    """Returns the prefix of `file_locations` that a file rule's path takes: the longest that it begins with."""
    return max(filter(f"{path}/".startswith, prefixes), key=len, default=None)


def unused_locations(contract: Contract, file_locations: Collection[str]) -> Iterator[str]:
    prefixes, used = set(map(as_prefix, file_locations)), set()

    def note(path: str) -> str:
        used.add(mapped_prefix(path, prefixes))
        return path

    if prefixes:
        contract.plan(rewrite_path=note)
    for prefix in sorted(prefixes - used):
        yield f"file_locations maps {prefix}, and no file rule has a path under it."


# On dqgate's job


def etl_problems(contract: Contract, plan: Plan, *, judges_files: bool) -> Iterator[str]:
    """`judges_files` is False if the source is a table, or if a transform changes its rows."""
    if fault := fault_in_names(list(contract.columns)):
        yield f"The contract {fault}"
    if plan.infers_files and not judges_files:
        yield "A file rule with no path needs a source of files and no transform. Give the rule a path."
    if plan.infers_files and plan.on_failure == "write_audit_publish":
        yield "write_audit_publish would show a file rule with no path the table's files. Give the rule a path."


def untyped_csv_columns(contract: Contract, *, enforce: bool) -> list[Finding]:
    """Finds each rule that needs a number in a column with no declared type, which in CSV is text.

    That is an error, or a warning if the rule cannot stop a batch.
    """
    typed = {name.lower() for name, column in contract.columns.items() if column.type}
    findings = [
        Finding(
            "untyped-csv-column",
            "error" if enforce and rule.severity != "warn" else "warning",
            f"`{leaf.type}` needs a number in `{name}`. In CSV, a column is text unless the contract declares its "
            "type. Give the column a `type`, such as long or double.",
            rule.location,
        )
        for rule in contract.rules
        for leaf in dqdl.leaves(rule.tree)
        if _needs_number(leaf)
        for name in dqdl.columns(leaf)
        if name.lower() not in typed
    ]
    return list(dict.fromkeys(findings))


def _needs_number(rule: dqdl.Rule) -> bool:
    if rule.type == "ColumnValues":
        test = rule.condition
        return test is not None and test.kind == "number" and test.operator not in ("=", "!=", "in", "not in")
    known = dqdl.RULE_TYPES.get(rule.type)
    return known is not None and tuple(known.column_types or ()) == ("number",)


# On a catalog table

RowResults = Literal["FAILED_ONLY", "PASSED_ONLY", "ALL"]


@dataclass(frozen=True, kw_only=True)
class CatalogResults:
    """Which Iceberg tables Glue writes, in the hub's database, when it evaluates a catalog contract.

    :param rules: Each rule's outcome, in `catalog_rule_results`.
    :param rows: Which rows go into the contract's own `<gate id>_row_results`: `FAILED_ONLY`, `PASSED_ONLY`
        or `ALL`. Default: none.
    :param max_rows: The most rows that one run writes there. Default: no limit.
    :param profiling: Column statistics, in `catalog_profiling`.
    :param distributions: Histograms, in `catalog_distributions`. Needs `profiling`.
    :param observations: Anomalies, in `catalog_observations`. Needs `anomalies` in the contract.
    """

    rules: bool = True
    rows: RowResults | None = None
    max_rows: int | None = None
    profiling: bool = False
    distributions: bool = False
    observations: bool = False


def unsupported_in_catalog(contract: Contract) -> list[Finding]:
    return [
        Finding(
            "needs-etl", "error", f"A catalog contract cannot have {what}. Use EtlContract, or {fix}.", where
        )
        for what, fix, where in _unsupported(contract)
    ]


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


def catalog_problems(plan: Plan, results: CatalogResults, query: str | None) -> Iterator[str]:
    """Yields each way in which the props do not fit the contract or each other."""
    if results.rows:
        require_choice("rows", results.rows, RowResults)
    if not any(rule.kind == "dqdl" for rule in plan.rules):
        yield "The contract has no rule for Glue to evaluate."
    if query and plan.column_types:
        yield "Column types are checked against the table, which a preprocessing_query changes. Remove `type`."
    if results.max_rows is not None and (not results.rows or results.max_rows < 1):
        yield "max_rows must be 1 or more, and needs `rows`."
    if results.distributions and not results.profiling:
        yield "`distributions` needs `profiling`."
    if results.observations and plan.anomalies == "off":
        yield "`observations` needs `anomalies: trend` or `anomalies: fixed` in the contract."


# On a team's own job


def enforce_problems(plan: Plan) -> Iterator[str]:
    """Yields what a script that calls `enforce` cannot do."""
    if plan.on_failure == "write_audit_publish":
        yield (
            "on_failure: write_audit_publish needs dqgate to write a branch of the target, and your job does "
            "the writing. fail_without_loading also judges the batch before any row is written."
        )
    if plan.infers_files:
        yield "enforce() is given rows, not files, so each file rule must name its s3:// path."


def node_problems(plan: Plan) -> Iterator[str]:
    """Yields what a job's own Evaluate Data Quality node cannot do."""
    fix = "or call enforce() in the script and leave out evaluation_context"
    if plan.on_failure not in ("continue", "halt_downstream", "quarantine"):
        yield (
            f"on_failure: {plan.on_failure} cannot work on a job that is left unchanged, whose rows land "
            "whatever the verdict is. Choose continue, halt_downstream, or quarantine if the job sets its "
            f"bad rows aside itself, {fix}."
        )
    for rule in plan.rules:
        if rule.kind != "dqdl":
            yield f"The job's own node cannot evaluate {rule.text}, which is not DQDL. Remove it, {fix}."
        elif len(rule.text) >= LONGEST_REPORTED_RULE:
            yield f"Glue's result cannot repeat a rule of {LONGEST_REPORTED_RULE} characters. Split it, {fix}."
