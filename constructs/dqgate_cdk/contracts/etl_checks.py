"""Stops synth on a pairing of contract, source and target that cannot keep its promise."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from aws_cdk import Duration, Stack
from constructs import Construct, IConstruct

from dqgate import Contract, dqdl
from dqgate.errors import Finding
from dqgate_cdk.contracts.checks import report
from dqgate_cdk.core.naming import resolves_same
from dqgate_cdk.datasets.source import SourceKind
from dqgate_cdk.datasets.target import TargetKind
from dqgate_glue.deployment import Deployment, IcebergTargetSettings, S3SourceSettings, TargetSettings
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan

# For each app, the contracts that merge into each table, and whether they delete.
_MERGES: WeakKeyDictionary[IConstruct, dict[tuple[str, ...], dict[str, bool]]] = WeakKeyDictionary()


def problems(
    scope: Construct,
    plan: Plan,
    source: SourceKind,
    target: TargetKind,
    deployment: Deployment,
) -> Iterator[str]:
    """Yields each way in which the contract, the source and the target do not fit each other."""
    yield from target.problems(plan, reads_text=file_format(deployment) in ("csv", "json"))
    yield from _shared_deletes(scope, deployment.target)
    if plan.infers_files and (deployment.transform or source.table):
        yield "A file rule with no path needs a Source.s3 and no transform. Give the rule a path."
    if plan.infers_files and plan.on_failure == "write_audit_publish":
        yield "write_audit_publish would show a file rule with no path the table's files. Give the rule a path."
    read, written = source.folder, target.folder
    if (
        read
        and not source.table
        and written.prefix.startswith(read.prefix)
        and resolves_same(scope, read.bucket.bucket_name, written.bucket.bucket_name)
    ):
        yield "The target lies inside the source, so each run would read what the last one wrote."


def _shared_deletes(scope: Construct, target: TargetSettings) -> Iterator[str]:
    """Yields a problem if contracts share a merge target and one of them deletes rows.

    Each contract remembers its own deletes, so an older row from another one would bring a deleted key back.
    """
    if not isinstance(target, IcebergTargetSettings) or target.mode != "merge":
        return
    stack = Stack.of(scope)
    table = (stack.account, stack.region, target.database, target.table, target.uri)
    merges = _MERGES.setdefault(scope.node.root, {}).setdefault(table, {})
    deletes = target.delete_when is not None
    if other := next((path for path, theirs in merges.items() if deletes or theirs), None):
        yield (
            f"{other} merges into {target.database}.{target.table} too, and two contracts cannot share their deletes. "
            "Let one contract take all the files: a full load needs no delete column."
        )
    merges[scope.node.path] = deletes


def check_untyped_columns(scope: Construct, contract: Contract, *, enforce: bool) -> None:
    """Refuses a rule that needs a number in a CSV column with no declared type, as such a column is text.

    A rule that cannot stop a batch gets a warning instead.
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
    report(scope, list(dict.fromkeys(findings)))


def _needs_number(rule: dqdl.Rule) -> bool:
    if rule.type == "ColumnValues":
        test = rule.condition
        return test is not None and test.kind == "number" and test.operator not in ("=", "!=", "in", "not in")
    known = dqdl.RULE_TYPES.get(rule.type)
    return known is not None and tuple(known.column_types or ()) == ("number",)


def retention_days(scope: Construct, retention: Duration | None) -> int | None:
    days = retention.to_days(integral=False) if retention else None
    if days is not None and (days < 1 or days % 1):
        raise InputError(f"{scope.node.path}: row_retention must be whole days, and at least one.")
    return None if days is None else int(days)


def file_format(deployment: Deployment) -> str | None:
    """Returns the format of the files that the contract judges, unless a transform or a catalog sets the types."""
    source = deployment.source
    return source.format if isinstance(source, S3SourceSettings) and not deployment.transform else None
