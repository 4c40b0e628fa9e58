"""What a Glue job needs to evaluate a contract and record the outcome, whatever it reads and writes."""

from __future__ import annotations

from typing import cast
from urllib.parse import quote_plus

from aws_cdk import Stack, Token
from aws_cdk import aws_iam as iam
from constructs import Construct

from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.core.naming import path_hash, short_hash
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.interface import HubBinding
from dqgate_cdk.iam import data_access, glue_runs
from dqgate_cdk.iam.permissions import Permissions, PolicyPermissions
from dqgate_runtime import names
from dqgate_runtime.baseline import baseline_partition

# Part of the least that Glue's guide gives a job that evaluates, on the job and on every ruleset.
_ANNOTATE = ("glue:PutDataQualityProfileAnnotation", "glue:PutDataQualityStatisticAnnotation")


def allow_own_records(
    permissions: Permissions, binding: HubBinding, gate_id: str, contract_name: str, job_name: str
) -> None:
    """Allows writing one contract's gate, its folder, its row tables and its partition of the result tables."""
    hub = binding.hub
    own_results = binding.shared_tables.subfolder(f"*/data/contract={_as_partition_folder(contract_name)}")
    data_access.allow_folders(permissions, [binding.own_folder(gate_id), own_results], write=True)
    row_tables = [
        CatalogTable(hub.database_name, names.row_table(gate_id, kind)) for kind in names.ROW_TABLES
    ]
    data_access.allow_iceberg_tables(permissions, row_tables)
    own_record = {
        "ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [gate_id, baseline_partition(gate_id)]}
    }
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:Query"], [hub.gate_table.table_arn], conditions=own_record
    )
    grants.allow_writing_gate(permissions, hub, gate_id, as_gatekeeper=False)
    permissions.allow(_ANNOTATE, [permissions.arns.glue(f"job/{job_name}")])


def _as_partition_folder(value: str) -> str:
    """Spells a value as Iceberg does in a path, with Java's URLEncoder. That leaves `*`, which IAM must not expand."""
    return quote_plus(value).replace("~", "%7E").replace("%2A", "?")


def hub_policy(binding: HubBinding) -> iam.ManagedPolicy:
    """Returns `allow_any_job` as one policy for all roles that dqgate makes. It lets 50 contracts fit a template."""
    return _shared_policy(binding.hub, "JobPolicy", binding)


def role_policy(scope: Construct, binding: HubBinding, role: iam.IRole) -> iam.ManagedPolicy:
    """Returns the same for a role of the user's, once for all of a stack's contracts that share it.

    It lies in the contract's stack, so that the role's stack does not come to depend on the hub's.
    """
    role_key = path_hash(role) if Token.is_unresolved(role.role_name) else role.role_name
    policy = _shared_policy(Stack.of(scope), f"DqgateJobPolicy{short_hash(role_key + binding.key)}", binding)
    policy.attach_to_role(role)
    return policy


def _shared_policy(scope: Construct, construct_id: str, binding: HubBinding) -> iam.ManagedPolicy:
    if existing := scope.node.try_find_child(construct_id):
        return cast(iam.ManagedPolicy, existing)
    policy = iam.ManagedPolicy(
        scope, construct_id, description="What the job of every dqgate contract may do"
    )
    allow_any_job(PolicyPermissions(policy, policy.document), binding)
    return policy


def allow_any_job(permissions: Permissions, binding: HubBinding) -> None:
    """Allows evaluating, and committing to the hub's result tables. Their rows are granted by contract."""
    hub = binding.hub
    glue_runs.allow_evaluating(permissions, encrypted_logs=hub.encryption_key is not None)
    permissions.allow_on_any_ruleset(["glue:ListDataQualityResults", *_ANNOTATE])
    permissions.allow_metrics(names.GLUE_METRIC_NAMESPACE, names.METRIC_NAMESPACE)
    metadata = [binding.shared_tables.subfolder(f"{table}/metadata") for table in names.HUB_TABLES]
    data_access.allow_folders(permissions, metadata, write=True)
    result_tables = [CatalogTable(hub.database_name, table) for table in names.HUB_TABLES]
    data_access.allow_iceberg_tables(permissions, result_tables)
    permissions.allow(
        ["ssm:GetParametersByPath"],
        [permissions.arns.parameter(f"{names.SUBJECTS_PATH}/*")],
        wildcard="The folder is named by a hash of the job's name. Its markers only name gates.",
    )
    if hub.encryption_key:
        permissions.allow_key(hub.encryption_key, write=True)
        permissions.allow(
            ["glue:GetSecurityConfiguration"], ["*"], wildcard="These actions have no resource type."
        )
