"""Stops synth on what could not work. The checks that need no CDK are in `dqgate.deployable`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from weakref import WeakKeyDictionary

from aws_cdk import Annotations, Duration, Stack, Token
from constructs import Construct, IConstruct

from dqgate import Contract
from dqgate.deployable import contracts, settings
from dqgate.errors import ContractError, Finding
from dqgate.lint import lint_contract
from dqgate_cdk.core.environment import require_deployed_in
from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.core.naming import resolves_same
from dqgate_cdk.core.props import as_timedelta, refuse_all, refusing_at
from dqgate_cdk.datasets.source import SourceKind
from dqgate_cdk.datasets.target import TargetKind
from dqgate_glue.deployment import Deployment, IcebergTargetSettings, S3SourceSettings, TargetSettings
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan

# For each app, the contracts that merge into each table, with their settings.
_MERGES: WeakKeyDictionary[IConstruct, dict[tuple[str, ...], dict[str, IcebergTargetSettings]]] = (
    WeakKeyDictionary()
)


def check_contract(
    scope: Construct,
    contract: Contract,
    references: Mapping[str, object] | None,
    schema: Mapping[str, str] | None,
) -> None:
    """Lints the contract, and checks that each alias in its rules has a dataset, if synth knows of them."""
    unbound = [] if references is None else contracts.unbound_aliases(contract, references)
    report(scope, [*lint_contract(contract, schema=schema), *unbound])


def report(scope: Construct, findings: Sequence[Finding]) -> None:
    """Raises if any finding is an error, and else makes each a CDK warning."""
    if errors := [finding for finding in findings if finding.level == "error"]:
        raise ContractError(errors)
    for finding in findings:
        Annotations.of(scope).add_warning_v2(
            f"dqgate:{finding.code}", f"{finding.location}: {finding.message}"
        )


def check_plain_text(scope: Construct, plan: Plan) -> None:
    refuse_all(scope.node.path, contracts.text_problems(plan))
    if Token.is_unresolved(plan.to_json()):
        raise InputError(
            f"{scope.node.path}: the contract holds a CDK token, which would be replaced in the ruleset but not "
            "in the job. For a path in a file rule, use file_locations=."
        )


def require_own_catalog(scope: Construct, *tables: CatalogTable | None) -> None:
    """Refuses a table of another account, region or catalog, in whose place Glue would read the local one."""
    fix = (
        "Name a resource link to it in this account. A CatalogContract can also read another account's "
        "table of the same region directly, if its stack has an `env`."
    )
    for table in filter(None, tables):
        if table.table_bucket:
            raise InputError(
                f"{scope.node.path}: {table.database}.{table.name} is in S3 Tables, which dqgate's job cannot "
                "read or write. Use a job of your own with a JobContract, or judge the table with a CatalogContract."
            )
        require_deployed_in(
            scope, "a table that it names", account=table.account, region=table.region, fix=fix
        )


def timeout_minutes(scope: Construct, timeout: Duration) -> int:
    with refusing_at(scope.node.path):
        return settings.timeout_minutes(as_timedelta(timeout))


def retention_days(scope: Construct, retention: Duration | None) -> int | None:
    with refusing_at(scope.node.path):
        return settings.retention_days(as_timedelta(retention)) if retention else None


def check_load(
    scope: Construct,
    contract: Contract,
    plan: Plan,
    source: SourceKind,
    target: TargetKind,
    deployment: Deployment,
) -> None:
    """Refuses a contract, a source and a target that do not fit each other."""
    files = deployment.source if isinstance(deployment.source, S3SourceSettings) else None
    file_format = files.format if files and not deployment.transform else None
    problems = [
        *contracts.etl_problems(contract, plan, judges_files=file_format is not None),
        *target.problems(plan, reads_text=file_format in ("csv", "json")),
        *_shared_merges(scope, deployment.target),
    ]
    read, written = source.folder, target.folder
    if (
        files
        and read
        and written.prefix.startswith(read.prefix)
        and resolves_same(scope, read.bucket.bucket_name, written.bucket.bucket_name)
    ):
        problems.append(contracts.TARGET_INSIDE_SOURCE)
    refuse_all(scope.node.path, problems)
    if file_format == "csv":
        report(scope, contracts.untyped_csv_columns(contract, enforce=plan.enforce))


def _shared_merges(scope: Construct, target: TargetSettings) -> Iterator[str]:
    if not isinstance(target, IcebergTargetSettings) or target.mode != "merge":
        return
    stack = Stack.of(scope)
    table = (stack.account, stack.region, target.database, target.table, target.uri)
    merges = _MERGES.setdefault(scope.node.root, {}).setdefault(table, {})
    for other, theirs in merges.items():
        yield from contracts.shared_merge(
            other, f"{target.database}.{target.table}", vars(target), vars(theirs)
        )
    merges[scope.node.path] = target
