"""Inspects metrics, event rules and Iceberg tables, for the checks of hubs and of contracts."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from dqgate.operate import row_tables
from dqgate.operate.account import Account
from dqgate.operate.doctor.findings import REDEPLOY, WINDOW, DoctorFinding
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.record import utc_now
from dqgate_runtime.gate.registry import HubRegistration

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import DimensionTypeDef

Dimensions = Mapping[str, str]


def dimensions_of(described: Mapping[str, Any]) -> dict[str, str]:
    return {dimension["Name"]: dimension["Value"] for dimension in described.get("Dimensions", ())}


def as_pairs(dimensions: Dimensions) -> list[DimensionTypeDef]:
    return [{"Name": name, "Value": value} for name, value in dimensions.items()]


def listed(
    account: Account, namespace: str, name: str, having: Dimensions | None = None
) -> list[dict[str, str]]:
    """Returns the dimensions of each metric of this name that has at least the dimensions in `having`."""
    narrowed: dict[str, Any] = {"Dimensions": as_pairs(having)} if having else {}
    pages = account.clients.cloudwatch.get_paginator("list_metrics")
    return [
        dimensions_of(metric)
        for metric in pages.paginate(Namespace=namespace, MetricName=name, **narrowed).search("Metrics[]")
        if metric
    ]


def metric_exists(account: Account, namespace: str, name: str, dimensions: Dimensions) -> bool:
    return dimensions in listed(account, namespace, name, dimensions)


def total(account: Account, namespace: str, name: str, dimensions: Dimensions, span: timedelta) -> int:
    now = utc_now()
    reply = account.clients.cloudwatch.get_metric_statistics(
        Namespace=namespace,
        MetricName=name,
        Dimensions=as_pairs(dimensions),
        StartTime=now - span,
        EndTime=now,
        Period=3600,
        Statistics=["Sum"],
    )
    return round(sum(point["Sum"] for point in reply.get("Datapoints", ())))


def rule_problem(account: Account, hub: HubRegistration, name: str) -> DoctorFinding | None:
    """Returns what keeps an event rule from invoking the hub's handler, if anything does."""
    events = account.clients.events
    try:
        state = events.describe_rule(Name=name)["State"]
    except events.exceptions.ResourceNotFoundException:
        return DoctorFinding("failed", f"The event rule {name} is gone. {REDEPLOY}")
    if state == "DISABLED":
        return DoctorFinding(
            "failed", f"The event rule is disabled. Run: aws events enable-rule --name {name}"
        )
    targets = events.list_targets_by_rule(Rule=name).get("Targets", ())  # a rule has at most five
    if not any(target["Arn"].endswith(f":function:{hub.handler_name}") for target in targets):
        return DoctorFinding("failed", f"The event rule {name} does not invoke the hub's handler. {REDEPLOY}")
    if lost := total(account, "AWS/Events", "FailedInvocations", {"RuleName": name}, timedelta(days=1)):
        return DoctorFinding(
            "failed",
            f"In the last day, the event rule {name} could not deliver {lost} of its events. "
            "Their messages in the dead-letter queue say why.",
        )
    return None


def invocations(account: Account, rule_name: str) -> int:
    return total(account, "AWS/Events", "Invocations", {"RuleName": rule_name}, WINDOW)


def iceberg_table(
    account: Account, database: str, name: str, *, expected: bool, columns: Collection[str] = ()
) -> DoctorFinding:
    """Follows a table from the catalog to its current snapshot, as a query engine would. It reads no row."""
    full_name = f"{database}.{name}"
    try:
        table = row_tables.find(account.clients, database, name)
    except UnfinishedError as error:
        return DoctorFinding("failed", str(error))
    if table is None:
        if expected:
            return DoctorFinding("failed", f"{full_name} does not exist, although a run should have made it.")
        return DoctorFinding("untested", f"No run has made {name} yet.")
    location = table.metadata_uri
    try:
        metadata = row_tables.read_metadata(account.clients.s3, location)
        if snapshot := row_tables.current_snapshot(metadata):
            location = snapshot["manifest-list"]
            bucket, key = S3Uri.parse(location)
            account.clients.s3.get_object(Bucket=bucket, Key=key)["Body"].close()
    except account.clients.s3.exceptions.NoSuchKey:
        return DoctorFinding(
            "failed", f"{full_name} needs {location}, which is gone. Look for a lifecycle rule on the bucket."
        )
    except ValueError:
        return DoctorFinding("failed", f"{full_name} points at {location}, which is not Iceberg metadata.")
    if metadata.get("format-version", 1) > 2:
        return DoctorFinding(
            "failed",
            f"{full_name} has Iceberg format {metadata['format-version']}, which Athena cannot read.",
        )
    if missing := sorted(set(columns) - set(row_tables.column_names(metadata))):
        return DoctorFinding(
            "failed", f"{full_name} lacks {', '.join(missing)}, which the saved queries need."
        )
    return DoctorFinding("ok", f"{full_name} is readable.")
