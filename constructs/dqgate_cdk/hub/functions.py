"""The hub's two Lambda functions, their permissions and what triggers them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as event_sources
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk.core import assets
from dqgate_cdk.core.nag import acknowledge
from dqgate_cdk.core.naming import Arns
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.interface import GateFunctionHome, IContractHub
from dqgate_cdk.hub.rules import HandlerRules
from dqgate_cdk.iam.permissions import ROLE_PATH, GranteePermissions, Permissions, PolicyPermissions
from dqgate_runtime import names, readings
from dqgate_runtime.gate.executions import places_partition
from dqgate_runtime.gate.sharing import halts_partition
from dqgate_runtime.gate.table import HUB_ATTRIBUTES, RECORD_KEY

RUNTIME = lambda_.Runtime("python3.14", lambda_.RuntimeFamily.PYTHON)
PINNED_RUNTIME = "The runtime is pinned, so that upgrading CDK does not change it unasked."
HANDLER_TAG = ("dqgate:role", "hub-handler")
"""The tag on the handler's role, by which the halts of an imported gate trust it without knowing its ARN."""
# With an external id, a function could pass for a gatekeeper.
_NO_EXTERNAL_ID = {"Null": {"sts:ExternalId": "true"}}


class HubFunctions:
    """Makes the hub's functions.

    `handler` reacts to events. `workflow_handler` answers the steps in users' state machines, which
    may send it anything, so it has no way to notify or to stop an execution. Each caller reaches
    it through an alias that stands for one gate.
    """

    def __init__(self, hub: IContractHub, sweep_interval: Duration, removal_policy: RemovalPolicy) -> None:
        self._hub = hub
        self._removal_policy = removal_policy
        self._plan_buckets: list[Any] = []
        self._reaches_other_accounts = False
        self.handler, self._handler_may = self._function(
            "Handler",
            "handler.handle",
            description="dqgate: closes gates, halts and resumes executions, notifies",
            timeout=Duration.minutes(15),
            dead_letter_queue=hub.dead_letter_queue,
            environment={"TOPIC_ARN": hub.topic.topic_arn},
        )
        self.workflow_handler, self._workflow_may = self._function(
            "WorkflowHandler",
            "workflow.handle",
            description="dqgate: answers require_open() and run_task()",
            timeout=Duration.minutes(1),
        )
        cast(lambda_.CfnFunction, self.handler.node.default_child).tags.set_tag(*HANDLER_TAG)
        self._allow_handling()
        self._watch_gate_table()
        # One permission for every rule, as a function's policy holds only 20 kB.
        invoke_by_rules = lambda_.CfnPermission(
            hub,
            "InvokeByRules",
            action="lambda:InvokeFunction",
            function_name=self.handler.function_name,
            principal="events.amazonaws.com",
            source_arn=Arns(hub).of("events", f"rule/{names.rule_name(hub.hub_id, '*')}"),
        )
        self.rules = HandlerRules(
            hub.hub_id, self.handler.function_arn, hub.dead_letter_queue.queue_arn, [invoke_by_rules]
        )
        sweep = events.Schedule.rate(sweep_interval).expression_string
        self.sweep_rule = self.rules.add(hub, "Sweep", "sweep", schedule=sweep, payload='{"action":"sweep"}')
        job_ended = {
            "source": ["aws.glue"],
            "detail-type": ["Glue Job State Change"],
            "detail": {"jobName": [{"prefix": names.JOB_PREFIX}]},
        }
        self.rules.add(hub, "JobEnded", "job-ended", pattern=job_ended)
        deployed = {
            "source": ["aws.ssm"],
            "detail-type": ["Parameter Store Change"],
            "detail": {"name": [{"prefix": f"{names.GATES_PATH}/"}]},
        }
        self.rules.add(hub, "GateDeployed", "gate-deployed", pattern=deployed)
        dropped = {
            "source": ["aws.glue"],
            "detail-type": ["Glue Data Catalog Database State Change"],
            "detail": {"typeOfChange": ["DeleteTable", "BatchDeleteTable", "DeleteDatabase"]},
        }
        self.rules.add(hub, "TableDropped", "table-dropped", pattern=dropped)

    def allow_reading_plans(self, bucket_name: str) -> None:
        """Grants once for each asset bucket, so that the policies do not grow with the contracts."""
        bucket = Stack.of(self._hub).resolve(bucket_name)
        if bucket not in self._plan_buckets:
            self._plan_buckets.append(bucket)
            for permissions in (self._handler_may, self._workflow_may):
                plans = permissions.arns.bucket(bucket_name) + "/*.json"
                permissions.allow(
                    ["s3:GetObject"], [plans], wildcard="A plan's key is the hash of its content."
                )

    def connect_evaluator(self, machine: sfn.StateMachine) -> None:
        self._handler_may.allow(["states:StartExecution"], [machine.state_machine_arn])
        # A policy of its own, as the machine depends on the function, and that on its default policy.
        start = iam.PolicyStatement(actions=["states:StartExecution"], resources=[machine.state_machine_arn])
        assert self.workflow_handler.role
        iam.Policy(self._hub, "StartEvaluator", roles=[self.workflow_handler.role], statements=[start])

    def new_gate_function_home(self) -> GateFunctionHome:
        """Makes the role of the named gates' functions. It can write no verdict and stop no execution."""
        hub, table = self._hub, [self._hub.gate_table.table_arn]
        document = iam.PolicyDocument()
        role = iam.Role(
            hub,
            "GateFunctionRole",
            assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
            inline_policies={"ServeGates": document},
        )
        log_group = self.workflow_handler.log_group
        may = PolicyPermissions(role, document)
        may.allow(["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn])
        may.allow(["dynamodb:GetItem", "dynamodb:Query", "dynamodb:ConditionCheckItem"], table)
        written = [places_partition("*"), halts_partition("*")]
        may.allow(
            ["dynamodb:UpdateItem"],
            table,
            conditions={"ForAllValues:StringLike": {"dynamodb:LeadingKeys": written}},
        )
        may.allow(
            ["ssm:GetParameter"],
            [may.arns.parameter(f"{names.GATES_PATH}/*")],
            wildcard="Contracts register themselves from other stacks, which the hub does not know.",
        )
        may.allow(["lambda:InvokeFunction"], [self.handler.function_arn])
        grants.allow_reading_chains(may)
        may.allow_key(hub.encryption_key, write=True)
        assert self.handler.role
        cast(iam.CfnRole, self.handler.role.node.default_child).tags.set_tag(*HANDLER_TAG)
        return GateFunctionHome(role.role_arn, log_group.log_group_name)

    def allow_other_accounts(self) -> None:
        if not self._reaches_other_accounts:
            self._reaches_other_accounts = True
            self._handler_may.allow(
                ["sts:AssumeRole"],
                [f"arn:{self._handler_may.arns.partition}:iam::*:role{ROLE_PATH}*"],
                conditions=_NO_EXTERNAL_ID,
                wildcard="One statement serves every account that a gate is shared with. Each role must trust the hub.",
            )

    def connect_chat(self, topic: sns.ITopic) -> None:
        self.handler.add_environment("CHAT_TOPIC_ARN", topic.topic_arn)
        self._allow_publishing(topic)

    def log_group(self, construct_id: str, *, vended: bool = False) -> logs.LogGroup:
        hub = self._hub
        return logs.LogGroup(
            hub,
            construct_id,
            # Step Functions' log groups share one small resource policy unless they lie under this prefix.
            log_group_name=f"/aws/vendedlogs/states/{hub.database_name}-{hub.hub_id}" if vended else None,
            retention=logs.RetentionDays.THREE_MONTHS,
            encryption_key=hub.encryption_key,
            # Retained, a named group would block the next try of a deployment that rolled back.
            removal_policy=RemovalPolicy.DESTROY if vended else self._removal_policy,
        )

    def _function(
        self, construct_id: str, entry: str, environment: Mapping[str, str] | None = None, **props: Any
    ) -> tuple[lambda_.Function, Permissions]:
        hub = self._hub
        role = iam.Role(hub, f"{construct_id}Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group = self.log_group(f"{construct_id}Logs")
        may = GranteePermissions(role, hub)
        may.allow(["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn])
        may.allow(
            ["dynamodb:GetItem", "dynamodb:Query", "dynamodb:ConditionCheckItem"], [hub.gate_table.table_arn]
        )
        may.allow(
            ["dynamodb:UpdateItem"],
            [hub.gate_table.table_arn],
            conditions={"ForAllValues:StringEquals": {"dynamodb:Attributes": list(HUB_ATTRIBUTES)}},
        )
        may.allow(
            ["ssm:GetParameter", "ssm:GetParametersByPath"],
            [may.arns.parameter("/dqgate/*")],
            wildcard="Contracts and halts register themselves from other stacks, which the hub does not know.",
        )
        may.allow(
            ["ssm:PutParameter", "ssm:DeleteParameter"],
            [may.arns.parameter(f"{names.SUBJECTS_PATH}/*")],
            wildcard="A marker is named after a gate and its data, which other stacks define.",
        )
        may.allow(
            ["sts:AssumeRole"],
            [f"arn:{may.arns.partition}:iam::{may.arns.account}:role{ROLE_PATH}*"],
            conditions=_NO_EXTERNAL_ID,
            wildcard="These roles are made in other stacks, and each must name this role in its trust policy.",
        )
        may.allow(
            ["glue:GetJobRuns", "glue:StartJobRun"],
            [may.arns.glue(f"job/{names.JOB_PREFIX}*")],
            wildcard="The contracts' jobs are made in other stacks, and share this prefix.",
        )
        grants.allow_reading_other_apps_plans(may, hub)
        grants.allow_reading_chains(may)
        may.allow(
            ["lambda:InvokeFunction"],
            [may.arns.of("lambda", "function:*")],
            conditions={"StringEquals": {f"aws:ResourceTag/{HANDLER_TAG[0]}": HANDLER_TAG[1]}},
            wildcard="A condition limits this to the handlers of the account's hubs, which keep the gates above.",
        )
        may.allow_metrics(names.METRIC_NAMESPACE)
        may.allow_key(hub.encryption_key, write=True)
        function = lambda_.Function(
            hub,
            construct_id,
            runtime=RUNTIME,
            architecture=lambda_.Architecture.ARM_64,
            code=lambda_.Code.from_asset(str(assets.runtime_archive("dqgate_lambda"))),
            handler=f"dqgate_lambda.{entry}",
            memory_size=512,
            role=role,
            log_group=log_group,
            environment={"HUB_ID": hub.hub_id, **(environment or {})},
            **props,
        )
        acknowledge(function, "L1", PINNED_RUNTIME)
        return function, may

    def _allow_handling(self) -> None:
        hub, may = self._hub, self._handler_may
        may.allow(["dynamodb:BatchGetItem"], [hub.gate_table.table_arn])
        may.allow(
            ["dynamodb:DeleteItem"],
            [hub.gate_table.table_arn],
            conditions={"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["*#stops"]}},
        )
        may.allow(
            ["glue:GetDataQualityResult"],
            [may.arns.glue("dataQualityRuleset/*")],
            wildcard="Glue documents no narrower resource for a result.",
        )
        may.allow(["events:PutEvents"], [may.arns.of("events", "event-bus/default")])
        may.allow(["s3:PutObject"], [hub.results_bucket.arn_for_objects(readings.key(hub.hub_id))])
        may.allow_key(hub.results_bucket.encryption_key, write=True)
        self._allow_publishing(hub.topic)
        if hub.encryption_key and self.handler.role:
            for action in ("kms:GenerateDataKey*", "kms:ReEncrypt*"):
                reason = (
                    "CDK's own grant for sending to the encrypted dead-letter queue, on the hub's key alone."
                )
                acknowledge(self.handler.role, "IAM5", reason, f"Action::{action}")

    def _allow_publishing(self, topic: sns.ITopic) -> None:
        self._handler_may.allow(["sns:Publish"], [topic.topic_arn])
        self._handler_may.allow_key(topic.master_key, write=True)

    def _watch_gate_table(self) -> None:
        hub, stream = self._hub, self._hub.gate_table.table_stream_arn
        assert stream
        self._handler_may.allow(
            ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"], [stream]
        )
        self._handler_may.allow(
            ["dynamodb:ListStreams"], ["*"], wildcard="These actions have no resource type."
        )
        only_records = {"dynamodb": {"Keys": {"sk": {"S": [RECORD_KEY]}}}}
        self.handler.add_event_source_mapping(
            "GateChanges",
            event_source_arn=stream,
            starting_position=lambda_.StartingPosition.TRIM_HORIZON,
            filters=[lambda_.FilterCriteria.filter(only_records)],
            batch_size=10,
            bisect_batch_on_error=True,
            parallelization_factor=10,
            retry_attempts=3,
            on_failure=event_sources.SqsDlq(hub.dead_letter_queue),
        )
