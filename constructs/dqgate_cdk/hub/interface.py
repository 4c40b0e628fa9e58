"""What a hub offers to users (`IContractHub`) and to its contracts (`HubBinding`)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jsii
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as cloudwatch_actions
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct, IConstruct

from dqgate_cdk.core.locations import S3Folder
from dqgate_cdk.hub.rules import HandlerRules
from dqgate_runtime import names

HUB_TAG = "dqgate:hub"
"""A hub's gate table, and a named hub's jobs, carry its id under this key, for policies that cannot name them."""


class IContractHub(Construct, metaclass=jsii.JSIIAbstractClass):
    """The interface of a hub, whether this app defines it or imports it.

    :ivar hub_id: The id that the hub's metrics and rules carry.
    :ivar hub_name: The name by which other apps import it, if it has one.
    :ivar encryption_key: The customer key of all that the hub stores, if it has one.
    :ivar results_bucket: Holds the result tables, and each contract's batch records and row tables.
    :ivar database_name: The Glue database of those tables.
    :ivar gate_table: The DynamoDB table that holds the gates.
    :ivar topic: Receives the notices. Nothing is subscribed to it until you do so.
    :ivar chat_topic: Receives them in the format for chat, if this app gave the hub one.
    :ivar dead_letter_queue: Holds the events that the handler gave up on.
    :ivar handler: The function that closes gates, halts and resumes executions, and notifies.
    :ivar workflow_handler: The function that answers `require_open()` and `run_task()`.
    """

    hub_id: str
    hub_name: str | None
    encryption_key: kms.IKey | None
    results_bucket: s3.IBucket
    database_name: str
    gate_table: dynamodb.ITable
    topic: sns.ITopic
    chat_topic: sns.ITopic | None = None
    dead_letter_queue: sqs.IQueue
    handler: lambda_.IFunction
    workflow_handler: lambda_.IFunction

    def metric(self, metric_name: str, **props: Any) -> cloudwatch.Metric:
        """Returns a metric of the hub's sweep.

        :param metric_name: Such as `ClosedGates`.
        :param props: Those of `cloudwatch.Metric`.
        """
        props = {"dimensions_map": {"Hub": self.hub_id}, "statistic": "Maximum", **props}
        return cloudwatch.Metric(namespace=names.METRIC_NAMESPACE, metric_name=metric_name, **props)

    def metric_closed_gates(self, **props: Any) -> cloudwatch.Metric:
        """Returns the metric of how many gates are closed.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("ClosedGates", **props)

    def metric_stale_gates(self, **props: Any) -> cloudwatch.Metric:
        """Returns the metric of how many verdicts are older than their contract's `verdict_max_age`.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("StaleGates", **props)

    def metric_failed_runs(self, **props: Any) -> cloudwatch.Metric:
        """Returns the metric of how many contracts' latest run failed, timed out or died before any verdict.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("FailedRuns", **props)

    @abstractmethod
    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allows `dqgate status`, `anomalies` and `doctor` on all of the hub's contracts. They change nothing.

        :param grantee: A role, user or group of the hub's account, such as that of whoever is on call.
        """

    @abstractmethod
    def grant_override(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allows the operating commands on all of the hub's contracts, in far less policy than a grant from each.

        :param grantee: A role, user or group of the hub's account.
        """

    @abstractmethod
    def bind(self, scope: Construct) -> HubBinding:
        """Returns what a contract needs to attach itself to the hub.

        :meta private:
        """


@dataclass(frozen=True)
class GateFunctionHome:
    """The role and the log group that the functions of all a hub's named gates share."""

    role_arn: str
    log_group_name: str


class HubBinding(ABC):
    """The parts of a hub that its contracts use, and users do not."""

    def __init__(
        self, hub: IContractHub, key: str, rules: HandlerRules, topics: Sequence[sns.ITopic]
    ) -> None:
        self.hub = hub
        self.key = key
        """Tells this hub from others in construct ids, which cannot hold a token."""
        self.rules = rules
        self.functions: Sequence[IConstruct] = ()
        """The hub's functions, if this app deploys them. They are upgraded before any registration that they read."""
        self._topics = topics
        self.shared_tables = S3Folder(hub.results_bucket, names.SHARED_TABLES_PREFIX)

    def own_folder(self, gate_id: str) -> S3Folder:
        """Returns the folder of the hub's bucket that only this contract can touch."""
        return S3Folder(self.hub.results_bucket, names.own_prefix(gate_id))

    @property
    def job_tags(self) -> dict[str, str] | None:
        return {HUB_TAG: self.hub.hub_id} if self.hub.hub_name else None

    def notify_on(self, alarm: cloudwatch.Alarm) -> None:
        alarm.add_alarm_action(*map(cloudwatch_actions.SnsAction, self._topics))

    def trusted(self, *, workflows: bool) -> iam.IPrincipal:
        """Returns the handler, or both functions, as the principal that may assume a role under ROLE_PATH."""
        functions = [self.hub.handler, *([self.hub.workflow_handler] if workflows else [])]
        roles = [function.role for function in functions if function.role]
        return iam.CompositePrincipal(*(iam.ArnPrincipal(role.role_arn) for role in roles))

    @property
    @abstractmethod
    def evaluator(self) -> sfn.IStateMachine:
        """The state machine that runs the scheduled evaluations of all catalog contracts."""

    @abstractmethod
    def security_configuration(self, scope: Construct) -> str | None:
        """Returns the name of the Glue security configuration that encrypts the jobs' logs with the hub's key."""

    @property
    @abstractmethod
    def gate_function_home(self) -> GateFunctionHome: ...

    @abstractmethod
    def allow_other_accounts(self) -> None:
        """Lets the handler assume the roles of halts in the accounts that a gate is shared with."""

    @abstractmethod
    def add_plans(self, scope: Construct, bucket_name: str) -> None:
        """Lets the hub's functions read the plans in the asset bucket of a contract's stack."""

    @abstractmethod
    def add_job(self, job_name: str) -> None:
        """Lets the hub's gatekeepers start a contract's job."""
