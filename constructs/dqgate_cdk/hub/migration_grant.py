"""What `dqgate migrate` needs beyond a gatekeeper's rights."""

from __future__ import annotations

from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.hub.interface import IContractHub
from dqgate_cdk.iam import data_access
from dqgate_cdk.iam.permissions import Permissions
from dqgate_runtime import migration, names
from dqgate_runtime.baseline import baseline_partition
from dqgate_runtime.gate.executions import places_partition, stops_partition
from dqgate_runtime.gate.table import EXECUTION_ATTRIBUTES, GATEKEEPER_ATTRIBUTES

_ANY_HUB = "The old gate's hub may be gone from every app, so its resources are found by searching."


def allow_migrating(permissions: Permissions, hub: IContractHub, gate_id: str, old_id: str) -> None:
    _allow_reaching_old_gate(permissions, old_id)
    executions = {
        "dynamodb:LeadingKeys": [places_partition(gate_id), stops_partition(gate_id)],
        "dynamodb:Attributes": list(EXECUTION_ATTRIBUTES),
    }
    permissions.allow(
        ["dynamodb:UpdateItem"],
        [hub.gate_table.table_arn],
        conditions={"ForAllValues:StringEquals": executions},
    )
    permissions.allow(
        ["s3:PutObject", "s3:AbortMultipartUpload"],
        [hub.results_bucket.arn_for_objects(f"{names.own_prefix(gate_id)}{migration.COPIES}*")],
        wildcard="The copy holds every file of the old gate's folder.",
    )
    permissions.allow_key(hub.results_bucket.encryption_key, write=True)


def _allow_reaching_old_gate(permissions: Permissions, old_id: str) -> None:
    arns, folder = permissions.arns, names.own_prefix(old_id)
    permissions.allow(["ssm:GetParameter"], [arns.parameter(names.gate_parameter(old_id))])
    permissions.allow(["dynamodb:ListTables"], ["*"], wildcard=_ANY_HUB)
    partitions = [old_id, places_partition(old_id), stops_partition(old_id), baseline_partition(old_id)]
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:Query"],
        [arns.of("dynamodb", "table/*Gates*")],
        conditions={"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": partitions}},
        wildcard=_ANY_HUB,
    )
    own_record = {"dynamodb:LeadingKeys": [old_id], "dynamodb:Attributes": list(GATEKEEPER_ATTRIBUTES)}
    permissions.allow(
        ["dynamodb:UpdateItem"],
        [arns.of("dynamodb", "table/*Gates*")],
        conditions={"ForAllValues:StringEquals": own_record},
        wildcard=_ANY_HUB,
    )
    tables = ["verdicts", *(names.row_table(old_id, kind) for kind in names.ROW_TABLES)]
    permissions.allow(
        ["glue:GetDatabases", "glue:GetTable"],
        data_access.table_arns(permissions, [CatalogTable("*", name) for name in tables]),
        wildcard=_ANY_HUB,
    )
    permissions.allow(
        ["s3:ListBucket"],
        [arns.bucket("*")],
        conditions={"StringEquals": {"s3:prefix": folder}},
        wildcard=_ANY_HUB,
    )
    permissions.allow(["s3:GetObject"], [arns.bucket(f"*/{folder}*")], wildcard=_ANY_HUB)
