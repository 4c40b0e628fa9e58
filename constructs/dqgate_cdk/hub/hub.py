"""What contracts share: the result tables, the gate table, the functions, the topic and the alarms."""

from __future__ import annotations

from typing import Any, cast

from aws_cdk import Aws, Duration, Fn, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dqgate.deployable.settings import check_sweep_interval, require_name, require_standard_topic
from dqgate_cdk.core.environment import require_beside_hub, require_deployed_in
from dqgate_cdk.core.nag import acknowledge
from dqgate_cdk.core.naming import Arns, path_hash, top_stack
from dqgate_cdk.core.props import as_timedelta, refusing_at
from dqgate_cdk.core.registration import register
from dqgate_cdk.datasets.catalog import GlueDatabase, table_in
from dqgate_cdk.hub import gates_view, grants, keys, monitoring, saved_queries
from dqgate_cdk.hub.binding import OwnHubBinding
from dqgate_cdk.hub.functions import HubFunctions
from dqgate_cdk.hub.imported import ImportedHub
from dqgate_cdk.hub.interface import HUB_TAG, HubBinding, IContractHub
from dqgate_cdk.iam.permissions import GranteePermissions
from dqgate_runtime import names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.registry import HubRegistration

_DEFAULT_ID = "DqgateHub"


class ContractHub(IContractHub):
    """The gate table, result tables, functions, topic and alarms that contracts share.

    A stack gets one by itself, whose props `ContractHub.configure` sets. Make one to share it between
    stacks, and pass it to each contract as `hub=`.

    :param hub_name: A name, unique in the account and region, by which other apps and stages import the hub
        with `from_hub_name`. Adding one replaces nothing. Default: it cannot be imported.
    :param encryption_key: Encrypts all that the hub stores, and the logs of its functions and jobs.
        Default: keys that AWS manages, and a new key for the topic.
    :param results_bucket: Holds the result tables and the contracts' own folders. Default: a new bucket.
    :param results_database: A Glue database, or the name for a new one. Default: a new one with a unique name.
    :param topic: A standard SNS topic for the notices. Default: a new topic.
    :param chat_topic: A standard SNS topic that also gets each notice, in the format of AWS Chatbot, and the
        alarms that notify `topic`. Default: none.
    :param removal_policy: What happens to the hub's own bucket, database, gate table and logs when it is
        deleted. `DESTROY` also empties the bucket, so quarantined rows and batch records go with it.
    :param sweep_interval: How often every gate is looked over, from 1 to 60 minutes. Default: 5 minutes.
    :param notify_on_gate_alarms: Whether the alarms on closed gates, stale gates and failed runs notify
        the topic. Each gate sends its own notice anyway.
    :param dashboard: Whether to make a CloudWatch dashboard, which AWS charges for.
    :param athena_workgroup: Where the saved queries go. Default: `primary`.
    :ivar alarms: The hub-wide alarms, by name.
    :ivar dashboard: The CloudWatch dashboard, if there is one.
    :ivar gates_view: The name of the Athena view of the gates.
    :ivar saved_queries: The saved Athena queries, by name.
    """

    gate_table: dynamodb.Table
    dead_letter_queue: sqs.Queue
    handler: lambda_.Function
    workflow_handler: lambda_.Function

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        hub_name: str | None = None,
        encryption_key: kms.IKey | None = None,
        results_bucket: s3.IBucket | None = None,
        results_database: GlueDatabase | str | None = None,
        topic: sns.ITopic | None = None,
        chat_topic: sns.ITopic | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.RETAIN,
        sweep_interval: Duration | None = None,
        notify_on_gate_alarms: bool = False,
        dashboard: bool = True,
        athena_workgroup: str | None = None,
    ) -> None:
        super().__init__(scope, id)
        sweep_interval = sweep_interval or Duration.minutes(5)
        with refusing_at(self.node.path):
            check_sweep_interval(as_timedelta(sweep_interval))
            require_standard_topic(is_fifo=any(given.fifo for given in (topic, chat_topic) if given))
            if hub_name is not None:
                require_name("hub_name", hub_name)
        self.hub_id, self.hub_name = path_hash(self), hub_name
        self.encryption_key, self.chat_topic = encryption_key, chat_topic
        self._removal_policy = removal_policy
        self._arns = Arns(self)
        self._gatekeepers = grants.HubGatekeepers(self)
        if encryption_key:
            keys.allow_logs_and_events(encryption_key, self._arns)

        self.results_bucket = results_bucket or self._new_bucket()
        self.database_name = self._database(results_database)
        self.gate_table = self._new_gate_table()
        self.topic = topic or self._new_topic()
        self.dead_letter_queue = self._new_queue()
        topics = [self.topic, *([chat_topic] if chat_topic else [])]
        for notified in topics:
            keys.allow_alarms(notified, self._arns)

        functions = HubFunctions(self, sweep_interval, removal_policy)
        self.handler, self.workflow_handler = functions.handler, functions.workflow_handler
        if chat_topic:
            functions.connect_chat(chat_topic)
        self._binding = OwnHubBinding(self, functions, self._gatekeepers, topics)
        self.alarms = monitoring.create_alarms(
            self._binding, sweep_interval, functions.sweep_rule, notify_on_gates=notify_on_gate_alarms
        )
        self.dashboard = (
            monitoring.create_dashboard(self, sweep_interval, list(self.alarms.values()))
            if dashboard
            else None
        )
        self.saved_queries = saved_queries.create(self, athena_workgroup)
        owns_database = results_database is None or isinstance(results_database, str)
        self.gates_view = gates_view.create(self, sweep_interval, owns_database=owns_database)

        registration = HubRegistration(
            hub_id=self.hub_id,
            stack=top_stack(self).stack_name,
            gate_table=self.gate_table.table_name,
            database=self.database_name,
            bucket=self.results_bucket.bucket_name,
            topic_arn=self.topic.topic_arn,
            chat_topic_arn=chat_topic.topic_arn if chat_topic else None,
            handler_name=self.handler.function_name,
            workflow_handler_name=self.workflow_handler.function_name,
            dead_letter_queue_url=self.dead_letter_queue.queue_url,
        )
        register(self, "Registration", names.hub_parameter(self.hub_id), registration)
        if hub_name:
            self._binding.publish(hub_name)

    @staticmethod
    def from_hub_name(scope: Construct, id: str, hub_name: str) -> IContractHub:
        """Refers to a hub that another app or stage has deployed in this account and region.

        Nothing is looked up at synth. CloudFormation reads the hub's details when it deploys this stack.

        :param hub_name: The `hub_name` that the hub was given.
        """
        return ImportedHub(scope, id, hub_name)

    @staticmethod
    def of(scope: Construct) -> ContractHub:
        """Returns the hub that the contracts in this scope's stack use when they are given none."""
        stack = Stack.of(scope)
        existing = stack.node.try_find_child(_DEFAULT_ID)
        return existing if isinstance(existing, ContractHub) else ContractHub(stack, _DEFAULT_ID)

    @staticmethod
    def configure(scope: Construct, **props: Any) -> ContractHub:
        """Makes the stack's own hub with these props. Call it before the stack's first contract.

        A hub that is already deployed keeps its identity, and with it its gates. A hub made under
        another id is a new, empty one.

        :param props: Those of `ContractHub`.
        """
        stack = Stack.of(scope)
        if stack.node.try_find_child(_DEFAULT_ID):
            raise InputError(
                f"{stack.node.path} already has its hub. Call ContractHub.configure() once, before the "
                "stack's first contract."
            )
        return ContractHub(stack, _DEFAULT_ID, **props)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        permissions = GranteePermissions(grantee, self)
        grants.allow_reading_hub(permissions, self)
        return permissions.grant

    def grant_override(self, grantee: iam.IGrantable) -> iam.Grant:
        permissions = GranteePermissions(grantee, self)
        self._gatekeepers.add(permissions)
        return permissions.grant

    def bind(self, scope: Construct) -> HubBinding:
        require_beside_hub(scope, self)
        return self._binding

    def _new_bucket(self) -> s3.Bucket:
        key = self.encryption_key
        bucket = s3.Bucket(
            self,
            "Results",
            encryption=s3.BucketEncryption.KMS if key else s3.BucketEncryption.S3_MANAGED,
            encryption_key=key,
            bucket_key_enabled=True if key else None,
            enforce_ssl=True,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            lifecycle_rules=[s3.LifecycleRule(abort_incomplete_multipart_upload_after=Duration.days(7))],
            removal_policy=self._removal_policy,
            # CloudFormation cannot delete a bucket that holds objects.
            auto_delete_objects=self._removal_policy == RemovalPolicy.DESTROY,
        )
        acknowledge(
            bucket, "S1", "Where access logs go is the account's choice: pass a results_bucket that has them."
        )
        return bucket

    def _database(self, given: GlueDatabase | str | None) -> str:
        if given is not None and not isinstance(given, str):
            named = table_in(given, "")
            fix = "Pass a database of the hub's own account and region."
            require_deployed_in(self, "results_database", account=named.account, region=named.region, fix=fix)
            return named.database
        # A retained database outlives its stack. With part of the stack's id in its name, it does not
        # block the next stack of the same name.
        stack_guid = Fn.select(2, Fn.split("/", Aws.STACK_ID))
        name = given or f"dqgate_{self.hub_id}_{Fn.select(0, Fn.split('-', stack_guid))}"
        database = glue.CfnDatabase(
            self,
            "Database",
            catalog_id=self._arns.account,
            database_input={
                "name": name,
                "description": "Results of the data contracts that dqgate enforces",
            },
        )
        database.apply_removal_policy(self._removal_policy)
        return database.ref

    def _new_gate_table(self) -> dynamodb.Table:
        table = dynamodb.Table(
            self,
            "Gates",
            partition_key=dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING),
            sort_key=dynamodb.Attribute(name="sk", type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            encryption_key=self.encryption_key,
            point_in_time_recovery_specification={"point_in_time_recovery_enabled": True},
            stream=dynamodb.StreamViewType.KEYS_ONLY,
            time_to_live_attribute="expires",
            removal_policy=self._removal_policy,
        )
        cast(dynamodb.CfnTable, table.node.default_child).tags.set_tag(HUB_TAG, self.hub_id)
        return table

    def _new_topic(self) -> sns.Topic:
        # CloudWatch cannot publish to a topic under the key that AWS manages for SNS.
        key = self.encryption_key or kms.Key(
            self, "TopicKey", enable_key_rotation=True, removal_policy=RemovalPolicy.DESTROY
        )
        return sns.Topic(self, "Topic", display_name="dqgate", master_key=key, enforce_ssl=True)

    def _new_queue(self) -> sqs.Queue:
        key = self.encryption_key
        queue = sqs.Queue(
            self,
            "DeadLetters",
            encryption=sqs.QueueEncryption.KMS if key else sqs.QueueEncryption.SQS_MANAGED,
            encryption_master_key=key,
            enforce_ssl=True,
            retention_period=Duration.days(14),
        )
        own_rules = self._arns.of("events", f"rule/{names.rule_name(self.hub_id, '*')}")
        queue.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("events.amazonaws.com")],
                actions=["sqs:SendMessage"],
                resources=[queue.queue_arn],
                conditions={"ArnLike": {"aws:SourceArn": own_rules}},
            )
        )
        return queue
