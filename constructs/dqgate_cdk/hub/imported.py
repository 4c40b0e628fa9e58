"""A hub that another app deploys. See `ContractHub.from_hub_name`."""

from __future__ import annotations

import json
from functools import cached_property

from aws_cdk import Annotations, Aws, CfnCondition, Fn, Stack, Token
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate.deployable.settings import require_name
from dqgate_cdk.core.environment import require_beside_hub
from dqgate_cdk.core.props import refusing_at
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.interface import GateFunctionHome, HubBinding, IContractHub
from dqgate_cdk.hub.published import NONE, PublishedHub
from dqgate_cdk.hub.rules import HandlerRules
from dqgate_cdk.iam.permissions import GranteePermissions


class ImportedHub(IContractHub):
    """Its attributes are tokens. If the hub has no key, `encryption_key` names one that does not exist."""

    def __init__(self, scope: Construct, id: str, hub_name: str) -> None:
        super().__init__(scope, id)
        with refusing_at(self.node.path):
            require_name("hub_name", hub_name)
        published = PublishedHub.read(self, hub_name)
        self.hub_name, self.hub_id = hub_name, published.hub_id
        self.encryption_key = kms.Key.from_key_arn(self, "Key", published.key_arn)
        self.results_bucket = s3.Bucket.from_bucket_attributes(
            self,
            "Results",
            bucket_name=published.bucket_name,
            encryption_key=kms.Key.from_key_arn(self, "BucketKey", published.bucket_key_arn),
        )
        self.database_name = published.database_name
        self.gate_table = dynamodb.Table.from_table_name(self, "Gates", published.table_name)
        self.topic = sns.Topic.from_topic_arn(self, "Topic", published.topic_arn)
        self.dead_letter_queue = sqs.Queue.from_queue_arn(self, "DeadLetters", published.queue_arn)
        self.handler = self._function("Handler", published.handler_arn, published.handler_role_arn)
        self.workflow_handler = self._function(
            "WorkflowHandler", published.workflow_handler_arn, published.workflow_role_arn
        )
        self._binding = _ImportedBinding(self, hub_name, published)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        permissions = GranteePermissions(grantee, self)
        grants.allow_reading_hub(permissions, self)
        return permissions.grant

    def grant_override(self, grantee: iam.IGrantable) -> iam.Grant:
        permissions = GranteePermissions(grantee, self)
        grants.HubGatekeepers(self).add(permissions)
        grants.allow_any_evaluation(permissions, self._binding.evaluator)
        return permissions.grant

    def bind(self, scope: Construct) -> HubBinding:
        require_beside_hub(scope, self)
        return self._binding

    def _function(self, construct_id: str, arn: str, role_arn: str) -> lambda_.IFunction:
        role = iam.Role.from_role_arn(self, f"{construct_id}Role", role_arn, mutable=False)
        return lambda_.Function.from_function_attributes(
            self, construct_id, function_arn=arn, role=role, skip_permissions=True
        )


class _ImportedBinding(HubBinding):
    """Adds nothing to the hub, which already has all that any contract could need."""

    def __init__(self, hub: IContractHub, hub_name: str, published: PublishedHub) -> None:
        rules = HandlerRules(published.hub_id, published.handler_arn, published.queue_arn)
        super().__init__(hub, hub_name, rules, [hub.topic])
        self._published = published

    @cached_property
    def evaluator(self) -> sfn.IStateMachine:
        return sfn.StateMachine.from_state_machine_arn(self.hub, "Evaluator", self._published.evaluator_arn)

    @property
    def gate_function_home(self) -> GateFunctionHome:
        return GateFunctionHome(
            self._published.gate_function_role_arn, self._published.gate_function_log_group
        )

    def security_configuration(self, scope: Construct) -> str:
        name = self._published.security_configuration
        if Stack.of(scope) is not Stack.of(self.hub):  # a condition cannot hold another stack's value
            name = PublishedHub.read(Construct(scope, "Hub"), self.key).security_configuration
        lacks_one = CfnCondition(scope, "HubHasNoKey", expression=Fn.condition_equals(name, NONE))
        return Token.as_string(Fn.condition_if(lacks_one.logical_id, Aws.NO_VALUE, name))

    def add_plans(self, scope: Construct, bucket_name: str) -> None:
        bucket = json.dumps(Stack.of(scope).resolve(bucket_name))
        if '"cdk-' not in bucket or "-assets-" not in bucket:
            Annotations.of(scope).add_warning_v2(
                "dqgate:asset-bucket",
                "The hub reads plans from its own stack's asset bucket and from those named cdk-*-assets-*. If "
                "this stack's is neither, grant both of the hub's functions s3:GetObject on its *.json.",
            )

    def add_job(self, job_name: str) -> None:
        """Does nothing, as a named hub's gatekeepers know its jobs by their tag."""

    def allow_other_accounts(self) -> None:
        """Does nothing, as a named hub is always ready for them."""
