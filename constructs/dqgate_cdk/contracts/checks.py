"""Stops synth on what could not work, for any kind of contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aws_cdk import Annotations, Token
from constructs import Construct

from dqgate import Contract, dqdl
from dqgate.errors import ContractError, Finding
from dqgate.lint import lint_contract
from dqgate_cdk.core.environment import require_deployed_in
from dqgate_cdk.core.locations import CatalogTable
from dqgate_runtime.errors import InputError, did_you_mean
from dqgate_runtime.plan import Plan


def check_contract(
    scope: Construct,
    contract: Contract,
    references: Mapping[str, object] | None,
    schema: Mapping[str, str] | None,
) -> None:
    """Lints the contract, and checks that each alias in its rules has a dataset, if synth knows of them."""
    unbound = [] if references is None else _unbound_aliases(scope, contract, references)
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
    if "{{resolve:" in plan.ruleset or Token.is_unresolved(plan.to_json()):
        raise InputError(
            f"{scope.node.path}: the contract holds a CDK token or `{{{{resolve:`, which would be replaced in the "
            "ruleset but not in the job. For a path in a file rule, use file_locations=."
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


def _unbound_aliases(scope: Construct, contract: Contract, references: Mapping[str, object]) -> list[Finding]:
    users = [(rule.tree, rule.location) for rule in contract.rules]
    users += [(analyzer, contract.location_of("analyzers")) for analyzer in contract.analyzers]  # type: ignore[misc]
    return [
        Finding(
            "unbound-reference",
            "error",
            f"The rule reads `{alias}`, and {scope.node.path} has no such dataset.{did_you_mean(alias, references)} "
            f'Pass references={{"{alias}": Source.table(...)}}.',
            location,
        )
        for tree, location in users
        for alias in dqdl.reference_aliases(tree)
        if alias not in references
    ]
