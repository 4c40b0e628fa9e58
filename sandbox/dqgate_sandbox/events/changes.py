"""Sends the events of the Data Catalog and of Parameter Store, which ministack does not."""

from __future__ import annotations

import jmespath

from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.events.delivery import Events

# For each operation, where its request names what it changes.
_TABLES = {"CreateTable": "[TableInput.Name]", "DeleteTable": "[Name]", "BatchDeleteTable": "TablesToDelete"}
_PARTITIONS = {
    "UpdateTable": "`[]`",
    "CreatePartition": "[PartitionInput.Values]",
    "BatchCreatePartition": "PartitionInputList[*].Values",
    "UpdatePartition": "[PartitionValueList]",
    "BatchUpdatePartition": "Entries[*].PartitionValueList",
    "DeletePartition": "[PartitionValues]",
    "BatchDeletePartition": "PartitionsToDelete[*].Values",
}


def announce_change(events: Events, call: AwsCall) -> None:
    """Emits the event that AWS sends after this call, if it sends one."""
    operation, params = call.operation, call.params
    if call.service == "ssm" and operation in ("PutParameter", "DeleteParameter"):
        kind = (
            "Delete" if operation == "DeleteParameter" else "Update" if params.get("Overwrite") else "Create"
        )
        events.emit(
            call.env, "aws.ssm", "Parameter Store Change", {"operation": kind, "name": params["Name"]}
        )
    if call.service == "glue" and operation == "DeleteDatabase":
        dropped = {"databaseName": params["Name"], "typeOfChange": operation, "changedTables": []}
        events.emit(call.env, "aws.glue", "Glue Data Catalog Database State Change", dropped)
    if call.service != "glue" or operation not in (*_TABLES, *_PARTITIONS):
        return
    owner = call.env._replace(account=params.get("CatalogId", call.env.account))
    detail = {"databaseName": params["DatabaseName"], "typeOfChange": operation}
    if operation in _TABLES:
        detail["changedTables"] = jmespath.search(_TABLES[operation], params)
        events.emit(owner, "aws.glue", "Glue Data Catalog Database State Change", detail)
    else:
        partitions = jmespath.search(_PARTITIONS[operation], params)
        detail["tableName"] = params.get("TableName") or params["TableInput"]["Name"]
        detail["changedPartitions"] = [f"[{', '.join(values)}]" for values in partitions]
        events.emit(owner, "aws.glue", "Glue Data Catalog Table State Change", detail)
