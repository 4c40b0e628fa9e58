"""Stops synth on what could not work. The checks that need no CDK are in `dqgate.deployable`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from aws_cdk import Annotations, Duration, Stack, Token
from constructs import Construct, IConstruct

from dqgate import Contract
from dqgate.deployable import contracts, settings
from dqgate.deployable.places import UNKNOWN, Places
from dqgate.deployable.targets import Load, conflicts, inside_source
from dqgate.errors import ContractError, Finding
from dqgate.lint import lint_contract
from dqgate_cdk.contracts.chains import dataset_of
from dqgate_cdk.core.environment import require_deployed_in
from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.core.naming import short_hash
from dqgate_cdk.core.props import as_timedelta, refuse_all, refusing_at
from dqgate_cdk.datasets.source import SourceKind
from dqgate_cdk.datasets.target import TargetKind
from dqgate_glue.deployment import Deployment, S3SourceSettings
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan

# For each app, what its contracts load, and what each is deployed as.
_LOADS: WeakKeyDictionary[IConstruct, Places[tuple[Load, object]]] = WeakKeyDictionary()
_TOKEN = re.compile(r"\$\{.*?\}")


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
    stack = Stack.of(scope)
    spell = partial(_TOKEN.sub, lambda token: _meaning(stack, token[0]))
    read, written = dataset_of(source, spell), dataset_of(target, spell)
    problems = [
        *contracts.etl_problems(contract, plan, judges_files=file_format is not None),
        *target.problems(plan, reads_text=file_format in ("csv", "json")),
        *inside_source(read, written),
    ]
    refuse_all(scope.node.path, problems)
    rows, catalog = None if deployment.transform else read, (spell(stack.account), spell(stack.region))
    _refuse_conflicts(stack, Load(scope.node.path, rows, written, plan.enforce, plan.on_failure, catalog))
    if file_format == "csv":
        report(scope, contracts.untyped_csv_columns(contract, enforce=plan.enforce))


def _meaning(stack: Stack, token: str) -> str:
    """Names a token's value. Only a reference surely means the same in another stack, as an account's id may not."""
    value = str(stack.resolve(token))
    is_reference = re.match(r"\{'Ref': '(?!AWS::)", value)
    return token if is_reference else f"{UNKNOWN}{short_hash(stack.node.path + value)}}}"


def _refuse_conflicts(stack: Stack, load: Load) -> None:
    """Refuses a target that conflicts with that of an earlier contract of the app."""
    # An app may define one stack twice, such as by itself and in a pipeline's stage.
    deployed_as = stack.environment, stack.stack_name, load.name.removeprefix(stack.node.path)
    loads = _LOADS.setdefault(stack.node.root, Places())
    for other in (other for other, theirs in loads.near(load.target) if theirs != deployed_as):
        for blamed, _, message in conflicts(other, load):
            raise InputError(f"{blamed.name}: {_TOKEN.sub('...', message)}")
    loads.add(load.target, (load, deployed_as))
