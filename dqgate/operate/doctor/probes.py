"""What the doctor's checks share: the facts that they fetch, the probes that they make, and their findings."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dqgate.operate import glue_history, row_tables
from dqgate.operate.account import Account, DeployedContract
from dqgate_runtime import names
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.record import VerdictSummary, utc_now
from dqgate_runtime.gate.registry import HubRegistration

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import DimensionTypeDef
    from types_boto3_glue.type_defs import DataQualityResultTypeDef as GlueResult
    from types_boto3_glue.type_defs import GetDataQualityRulesetResponseTypeDef as GlueRuleset

Grade = Literal["ok", "untested", "warning", "error", "failed"]
"""`untested`: nothing has happened yet that would show. `error`: the check could not be made."""

WINDOW = timedelta(days=13)
"""CloudWatch lists a metric for two weeks after its last point."""
METRIC_DELAY = timedelta(minutes=20)
"""A new metric can take 15 minutes to be listed, so what is younger than this proves nothing."""

REDEPLOY = "`cdk drift` shows what to put back."

_MILDEST_FIRST = ("ok", "untested", "warning", "error", "failed")

_MOST_RESULTS = 100

Dimensions = Mapping[str, str]


class DoctorFinding(NamedTuple):
    outcome: Grade
    message: str


def worst(parts: Iterable[DoctorFinding], if_all_ok: str) -> DoctorFinding:
    """Combines findings into one, with the worst outcome and the messages of the parts that have it."""
    problems = sorted(
        (part for part in parts if part.outcome != "ok"), key=lambda part: -_MILDEST_FIRST.index(part.outcome)
    )
    if not problems:
        return DoctorFinding("ok", if_all_ok)
    return DoctorFinding(
        problems[0].outcome,
        "\n".join(part.message for part in problems if part.outcome == problems[0].outcome),
    )


class ContractEvidence:
    """A contract's recent verdicts and results, and its ruleset, each fetched once.

    Only runs count that are old enough to have left metrics, and recent enough for those to be listed.
    """

    def __init__(self, contract: DeployedContract) -> None:
        self.contract = contract
        self.account = contract.account
        self._now = contract.gate.clock()

    @cached_property
    def verdicts(self) -> list[VerdictSummary]:
        """The gate's verdicts, newest first."""
        history = self.contract.gate.table.history(self.contract.id, newest_first=True)
        recent = takewhile(lambda entry: entry.at > self._now - WINDOW, history)
        return [entry.recorded for entry in recent if entry.recorded and self.is_old_enough(entry.at)]

    @property
    def verdict(self) -> VerdictSummary | None:
        return next(iter(self.verdicts), None)

    @cached_property
    def results(self) -> list[GlueResult]:
        """Glue's results, newest first."""
        recent = glue_history.results(self.contract, self._now - WINDOW, limit=_MOST_RESULTS)
        return [
            result
            for result in recent
            if self.is_old_enough(result.get("CompletedOn") or result.get("StartedOn", self._now))
        ]

    @cached_property
    def ruleset(self) -> GlueRuleset | None:
        glue = self.account.clients.glue
        try:
            return glue.get_data_quality_ruleset(Name=self.contract.registration.ruleset_name)
        except glue.exceptions.EntityNotFoundException:
            return None

    def is_old_enough(self, moment: datetime) -> bool:
        return moment < self._now - METRIC_DELAY


@dataclass(frozen=True)
class HubEvidence:
    """A hub, and those of its contracts that are being checked."""

    account: Account
    hub_id: str
    contracts: Sequence[DeployedContract]

    @property
    def hub(self) -> HubRegistration:
        return self.account.hub(self.hub_id)

    def rule_name(self, name: str) -> str:
        return names.rule_name(self.hub_id, name)

    def has_loaded(self, *, within: timedelta | None = None) -> bool:
        """Whether a job has reached a verdict, long enough ago for its traces to show."""
        states = (
            contract.gate.record().state for contract in self.contracts if contract.runner.has_row_tables
        )
        ages = (utc_now() - end.at for state in states for end in state.ended if end.result == "verdict")
        return any(within is None or METRIC_DELAY < age < within for age in ages)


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
