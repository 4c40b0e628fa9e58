"""Creates, updates and deletes each type of resource through its service's API.

It also creates the buckets, databases and topics that an app names but does not define.
"""

from __future__ import annotations

import io
import json
import posixpath
import re
import secrets
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from botocore.exceptions import ClientError

from dqgate_sandbox.arns import Arn, Env, Json
from dqgate_sandbox.cloud.sessions import SandboxClients, fitted_request
from dqgate_sandbox.iam.policies import AWS_MANAGED
from dqgate_sandbox.resources import Resource

_Step = Callable[[SandboxClients, Resource], object]

_BUCKET, _DATABASE, _TOPIC = "AWS::S3::Bucket", "AWS::Glue::Database", "AWS::SNS::Topic"
# Whatever a contract uses is granted to some role, so its ARN stands in a policy.
_ARNS = {
    _BUCKET: r'arn:aws:s3:::(?P<name>[a-z0-9][a-z0-9.-]{1,61}[a-z0-9])["/]',
    _DATABASE: r'arn:aws:glue:(?P<region>[\w-]+):(?P<account>\d{12}):database/(?P<name>[\w-]+)"',
    _TOPIC: r'arn:aws:sns:(?P<region>[\w-]+):(?P<account>\d{12}):(?P<name>[\w-]+)"',
}


def _nothing(aws: SandboxClients, resource: Resource) -> None:
    pass


@dataclass(frozen=True)
class Provider:
    """How one type of resource is created, updated and deleted.

    By default nothing is done, for resources such as roles and functions that the sandbox reads from their stack.
    """

    create: _Step = _nothing
    update: _Step = _nothing
    delete: _Step = _nothing


def _api(service: str, operation: str, extra: Callable[[Resource], Json] = lambda _: {}) -> _Step:
    """Makes a step that sends `extra` and those of the resource's properties that the operation takes."""

    def step(aws: SandboxClients, resource: Resource) -> Any:
        client = aws.client(service)
        return getattr(client, operation)(
            **fitted_request(client, operation, resource.properties | extra(resource))
        )

    return step


def _named(key: str) -> Callable[[Resource], Json]:
    return lambda resource: {key: resource.name}


def _create_bucket(aws: SandboxClients, bucket: Resource) -> None:
    _create_new_bucket(aws, bucket.name)
    _configure_bucket(aws, bucket)


def _create_new_bucket(aws: SandboxClients, name: str) -> None:
    """Fails if the bucket exists, which S3 alone does not for its owner."""
    if name in (bucket["Name"] for bucket in aws.s3.list_buckets()["Buckets"]):
        raise ClientError(
            {"Error": {"Code": "AlreadyExists", "Message": f"{name} already exists"}}, "CreateBucket"
        )
    aws.s3.create_bucket(Bucket=name)


def _configure_bucket(aws: SandboxClients, bucket: Resource) -> None:
    if versioning := bucket.properties.get("VersioningConfiguration"):
        aws.s3.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration=versioning)
    if bucket.find("NotificationConfiguration.EventBridgeConfiguration"):
        _send_events(aws, bucket.name)


def _send_events(aws: SandboxClients, bucket: str) -> None:
    """Has a bucket send its events to EventBridge."""
    aws.s3.put_bucket_notification_configuration(
        Bucket=bucket, NotificationConfiguration={"EventBridgeConfiguration": {}}
    )


def _empty_bucket(aws: SandboxClients, resource: Resource) -> None:
    bucket = resource.properties["BucketName"]
    pages = aws.s3.get_paginator("list_object_versions").paginate(Bucket=bucket)
    for version in list(pages.search("[Versions, DeleteMarkers][]")):
        aws.s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])


def _copy_sources(aws: SandboxClients, deployment: Resource) -> None:
    """Does what the function of CDK's BucketDeployment does, but prunes nothing."""
    properties = deployment.properties
    bucket, prefix = properties["DestinationBucketName"], properties.get("DestinationBucketKeyPrefix", "")
    sources = zip(properties["SourceBucketNames"], properties["SourceObjectKeys"], strict=True)
    all_markers: list[Json] = properties.get("SourceMarkers", [])
    for (source_bucket, key), markers in zip_longest(sources, all_markers):
        files = {key: aws.s3.get_object(Bucket=source_bucket, Key=key)["Body"].read()}
        if properties.get("Extract", True):
            archive = zipfile.ZipFile(io.BytesIO(files[key]))
            files = {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
        for name, content in files.items():
            for marker, value in (markers or {}).items():
                content = content.replace(marker.encode(), str(value).encode())
            aws.s3.put_object(Bucket=bucket, Key=posixpath.join(prefix, name).lstrip("/"), Body=content)


def _table(table: Resource) -> Json:
    stream = table.properties.get("StreamSpecification")
    return {"TableName": table.name, "StreamSpecification": stream and stream | {"StreamEnabled": True}}


def _put_rule(aws: SandboxClients, rule: Resource) -> None:
    _remove_targets(aws, rule)
    _api("events", "put_rule", _named("Name"))(aws, rule)
    if rule.properties.get("Targets"):
        _api("events", "put_targets", _named("Rule"))(aws, rule)


def _remove_targets(aws: SandboxClients, rule: Resource) -> None:
    which = {"Rule": rule.name, "EventBusName": rule.properties.get("EventBusName", "default")}
    with suppress(aws.events.exceptions.ResourceNotFoundException):
        if targets := aws.events.list_targets_by_rule(**which)["Targets"]:
            aws.events.remove_targets(Ids=[target["Id"] for target in targets], **which)


def _machine(aws: SandboxClients, machine: Resource) -> Json:
    properties = machine.properties
    if location := properties.get("DefinitionS3Location"):
        definition = aws.s3.get_object(Bucket=location["Bucket"], Key=location["Key"])["Body"].read().decode()
    else:
        definition = properties.get("DefinitionString") or json.dumps(properties["Definition"])
    values = properties.get("DefinitionSubstitutions", {})
    definition = re.sub(r"\$\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), definition)
    return {"definition": definition, "roleArn": properties["RoleArn"]}


def _create_machine(aws: SandboxClients, machine: Resource) -> None:
    kind = machine.properties.get("StateMachineType", "STANDARD")
    aws.stepfunctions.create_state_machine(name=machine.name, type=kind, **_machine(aws, machine))


def _update_machine(aws: SandboxClients, machine: Resource) -> None:
    aws.stepfunctions.update_state_machine(stateMachineArn=machine.arn, **_machine(aws, machine))


def _subscription(subscription: Resource) -> Json:
    settings = ("RawMessageDelivery", "FilterPolicy")
    return {"Attributes": {key: value for key, value in subscription.properties.items() if key in settings}}


def _unsubscribe(aws: SandboxClients, subscription: Resource) -> None:
    properties = subscription.properties
    for found in aws.sns.list_subscriptions_by_topic(TopicArn=properties["TopicArn"])["Subscriptions"]:
        if found["Endpoint"] == properties["Endpoint"]:
            aws.sns.unsubscribe(SubscriptionArn=found["SubscriptionArn"])


def _secret(secret: Resource) -> Json:
    recipe, text = secret.properties.get("GenerateSecretString", {}), secrets.token_urlsafe()
    if "SecretStringTemplate" in recipe:
        text = json.dumps(json.loads(recipe["SecretStringTemplate"]) | {recipe["GenerateStringKey"]: text})
    return {"Name": secret.name, "SecretString": secret.properties.get("SecretString", text)}


def _fifo(resource: Resource) -> Json:
    settings = ("FifoQueue", "FifoTopic", "ContentBasedDeduplication")
    attributes = {key: value for key, value in resource.properties.items() if key in settings}
    return {"Name": resource.name, "QueueName": resource.name, "Attributes": attributes or None}


def _in_catalog(kind: str) -> Provider:
    name = _named("Name")
    return Provider(*(_api("glue", f"{verb}_{kind}", name) for verb in ("create", "update", "delete")))


def _upserted(put: _Step, delete: _Step = _nothing) -> Provider:
    return Provider(put, put, delete)


_READ_FROM_STACK = (
    "AWS::CDK::Metadata",
    "AWS::CloudFormation::Stack",
    "AWS::CloudFormation::WaitConditionHandle",
    "AWS::Events::EventBusPolicy",
    "AWS::IAM::ManagedPolicy",
    "AWS::IAM::Policy",
    "AWS::IAM::Role",
    "AWS::IAM::RolePolicy",
    "AWS::KMS::Alias",
    "AWS::KMS::Key",
    "AWS::Lambda::Alias",
    "AWS::Lambda::EventSourceMapping",
    "AWS::Lambda::Function",
    "AWS::Lambda::LayerVersion",
    "AWS::Lambda::Permission",
    "AWS::Lambda::Version",
    "AWS::S3::BucketPolicy",
    "AWS::SNS::TopicPolicy",
    "AWS::SQS::QueuePolicy",
)

PROVIDERS = {
    **dict.fromkeys(_READ_FROM_STACK, Provider()),
    "AWS::CloudWatch::Alarm": _upserted(
        _api("cloudwatch", "put_metric_alarm", _named("AlarmName")),
        lambda aws, alarm: aws.cloudwatch.delete_alarms(AlarmNames=[alarm.name]),
    ),
    "AWS::DynamoDB::Table": Provider(
        _api("dynamodb", "create_table", _table), delete=_api("dynamodb", "delete_table", _table)
    ),
    "AWS::Events::EventBus": Provider(
        _api("events", "create_event_bus"), delete=_api("events", "delete_event_bus")
    ),
    "AWS::Events::Rule": _upserted(_put_rule, _api("events", "delete_rule", _named("Name"))),
    "AWS::Glue::Connection": Provider(
        _api("glue", "create_connection"), delete=_api("glue", "delete_connection", _named("ConnectionName"))
    ),
    "AWS::Glue::Database": _in_catalog("database"),
    "AWS::Glue::DataQualityRuleset": _in_catalog("data_quality_ruleset"),
    "AWS::Glue::Job": Provider(
        _api("glue", "create_job", _named("Name")),
        _api("glue", "update_job", lambda job: {"JobName": job.name, "JobUpdate": job.properties}),
        _api("glue", "delete_job", _named("JobName")),
    ),
    "AWS::Glue::Partition": Provider(_api("glue", "create_partition")),
    "AWS::Glue::SecurityConfiguration": Provider(
        _api("glue", "create_security_configuration"), delete=_api("glue", "delete_security_configuration")
    ),
    "AWS::Glue::Table": _in_catalog("table"),
    "AWS::Logs::LogGroup": Provider(
        _api("logs", "create_log_group", _named("logGroupName")),
        delete=_api("logs", "delete_log_group", _named("logGroupName")),
    ),
    "AWS::S3::Bucket": Provider(
        _create_bucket, _configure_bucket, _api("s3", "delete_bucket", _named("Bucket"))
    ),
    "AWS::SecretsManager::Secret": Provider(
        _api("secretsmanager", "create_secret", _secret),
        delete=_api("secretsmanager", "delete_secret", _named("SecretId")),
    ),
    "AWS::SNS::Subscription": _upserted(_api("sns", "subscribe", _subscription), _unsubscribe),
    "AWS::SNS::Topic": Provider(
        _api("sns", "create_topic", _fifo), delete=lambda aws, topic: aws.sns.delete_topic(TopicArn=topic.arn)
    ),
    "AWS::SQS::Queue": Provider(
        _api("sqs", "create_queue", _fifo), delete=lambda aws, queue: aws.sqs.delete_queue(QueueUrl=queue.ref)
    ),
    "AWS::SSM::Parameter": Provider(
        _api("ssm", "put_parameter", _named("Name")),
        _api("ssm", "put_parameter", lambda parameter: {"Name": parameter.name, "Overwrite": True}),
        _api("ssm", "delete_parameter", _named("Name")),
    ),
    "AWS::StepFunctions::StateMachine": Provider(
        _create_machine,
        _update_machine,
        lambda aws, machine: aws.stepfunctions.delete_state_machine(stateMachineArn=machine.arn),
    ),
    "Custom::CDKBucketDeployment": _upserted(_copy_sources),
    "Custom::S3AutoDeleteObjects": Provider(delete=_empty_bucket),
    "Custom::S3BucketNotifications": _upserted(
        _api(
            "s3",
            "put_bucket_notification_configuration",
            lambda custom: {"Bucket": custom.properties["BucketName"]},
        )
    ),
}


def gaps_of(resource: Resource) -> Iterator[str]:
    """Says what the sandbox does not emulate of a resource."""
    properties = resource.properties
    match resource.type:
        case kind if kind not in PROVIDERS:
            yield "its type is not emulated"
        case "AWS::Lambda::Function" if not properties.get("Runtime", "").startswith("python"):
            if "Custom::S3AutoDeleteObjects" not in resource.path:
                yield "only Python functions run"
        case "AWS::Lambda::EventSourceMapping" if ":dynamodb:" not in properties.get("EventSourceArn", ""):
            yield "only DynamoDB streams are polled"
        case "AWS::SNS::Subscription" if properties["Protocol"] not in ("sqs", "lambda"):
            yield f"nothing is sent by {properties['Protocol']}"
        case "AWS::Glue::Table" if "OpenTableFormatInput" in properties:
            yield "no Iceberg metadata is written for it"
        case "AWS::IAM::Role":
            for policy in map(Arn.parse, properties.get("ManagedPolicyArns", ())):
                if policy.account == "aws" and policy.name not in AWS_MANAGED:
                    yield f"the managed policy {policy.name} is not known, and grants nothing"


class OutsideResources:
    """The resources that would be in the account before the app is deployed."""

    def __init__(self, clients: Callable[[Env], SandboxClients]) -> None:
        self._clients = clients
        self._seen: set[tuple[str, Env | None, str]] = set()
        self._created: set[tuple[str, Env | None, str]] = set()

    def ensure_named_by(self, resources: Iterable[Resource]) -> None:
        for resource in resources:
            text = json.dumps(resource.properties)
            for kind, pattern in _ARNS.items():
                for arn in re.finditer(pattern, text):
                    env = resource.env if kind == _BUCKET else Env(arn["account"], arn["region"])
                    self.ensure(kind, env, arn["name"])

    def ensure_container_of(self, resource: Resource) -> None:
        """Creates the database, bucket or topic to which a resource is about to be added."""
        properties = resource.properties
        if resource.type == "AWS::Glue::Table":
            self.ensure(_DATABASE, resource.env, properties["DatabaseName"])
        elif resource.type == "Custom::S3BucketNotifications":
            self.ensure(_BUCKET, resource.env, properties["BucketName"])
        elif resource.type == "Custom::CDKBucketDeployment":
            self.ensure(_BUCKET, resource.env, properties["DestinationBucketName"])
        elif resource.type == "AWS::SNS::Subscription":
            self.ensure_named_by([resource])

    def ensure(self, kind: str, env: Env, name: str, *, for_assets: bool = False) -> None:
        key = _key(kind, env, name)
        if key in self._seen:
            return
        self._seen.add(key)
        aws = self._clients(env)
        with suppress(ClientError):  # a test has made it already
            if kind == _DATABASE:
                aws.glue.create_database(DatabaseInput={"Name": name})
            elif kind == _TOPIC:
                aws.sns.create_topic(Name=name)
            else:
                _create_new_bucket(aws, name)
                if not for_assets:
                    _send_events(aws, name)  # synth cannot tell whether an imported bucket does
            self._created.add(key)

    def hand_over(self, resource: Resource) -> bool:
        """Notes that a stack defines this resource. Returns whether it exists because another app named it first."""
        key = _key(resource.type, resource.env, resource.name)
        was_created = key in self._created
        self._seen.add(key)
        self._created.discard(key)
        return was_created


def _key(kind: str, env: Env, name: str) -> tuple[str, Env | None, str]:
    return kind, None if kind == _BUCKET else env, name
