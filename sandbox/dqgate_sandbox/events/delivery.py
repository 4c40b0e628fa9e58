"""Delivers events to their targets: those of EventBridge rules, SNS topics, buckets and DynamoDB streams."""

from __future__ import annotations

import json
import uuid
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import jmespath
from botocore.exceptions import ClientError

from dqgate_sandbox.arns import Arn, Env, Json, function_arn, queue_url
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.cloud import emulator
from dqgate_sandbox.cloud.calls import AwsCall, HttpResponse
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.cloudformation.stacks import Stacks
from dqgate_sandbox.errors import AwsError, NotEmulated
from dqgate_sandbox.events.functions import FunctionFailed, Functions
from dqgate_sandbox.iam.actions import bus_arn
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.iam.statements import AccessRequest
from dqgate_sandbox.resources import Resource

# Lambda tries an event three times.
_TRIES = 3
_DEAD_LETTERS = "DeadLetterConfig.TargetArn"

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


@dataclass(frozen=True)
class SentNotice:
    """A message that was published to an SNS topic.

    :param subject: The subject, or an empty string.
    :param message: The text that an e-mail subscriber would get.
    :param topic_arn: The topic.
    """

    subject: str
    message: str
    topic_arn: str


@dataclass(frozen=True)
class FailedDelivery:
    message: str
    was_denied: bool


class Events:
    """One sandbox's event buses, topics and streams. It is the emulator's `Listener`."""

    def __init__(
        self, endpoint: Endpoint, scheduler: Scheduler, stacks: Stacks, functions: Functions
    ) -> None:
        self._endpoint, self._scheduler, self._stacks, self._functions = (
            endpoint,
            scheduler,
            stacks,
            functions,
        )
        self.published_messages: list[SentNotice] = []
        self.failures: list[FailedDelivery] = []
        self._unread_records: dict[str, list[Json]] = defaultdict(list)

    def emit(
        self, env: Env, source: str, detail_type: str, detail: Json, resources: list[str] | None = None
    ) -> None:
        """Puts an AWS service's event on an account's default bus."""
        self._endpoint.emulator.match_rules(
            env, "default", _event(env, source, detail_type, detail, resources)
        )

    def fire(self, rule: Resource) -> None:
        """Does what a rule's schedule would do. A disabled rule does nothing."""
        events = self._endpoint.admin(rule.env).events
        if events.describe_rule(Name=rule.name)["State"] != "DISABLED":
            event = _event(rule.env, "aws.events", "Scheduled Event", {}, [rule.arn])
            for target in events.list_targets_by_rule(Rule=rule.name)["Targets"]:
                self.rule_matched(rule.arn, dict(target), event)

    # EventBridge's PutEvents and Lambda's Invoke

    def put_events(self, call: AwsCall) -> Json:
        if len(call.params["Entries"]) > 10:
            raise AwsError("ValidationException", "PutEvents takes at most 10 entries.")
        accepted = []
        for entry in call.params["Entries"]:
            bus = Arn.parse(bus_arn(call.env, entry.get("EventBusName")))
            detail = json.loads(entry["Detail"])
            event = _event(call.env, entry["Source"], entry["DetailType"], detail, entry.get("Resources"))
            self._endpoint.emulator.match_rules(bus.env, bus.name, event)
            accepted.append({"EventId": event["id"]})
        return {"FailedEntryCount": 0, "Entries": accepted}

    def invoke(self, call: AwsCall) -> HttpResponse:
        arn = function_arn(call.env, call.params["FunctionName"], call.params.get("Qualifier"))
        function = self._functions.find(arn)
        event = json.loads(call.params["Payload"] or "{}")
        if call.params["InvocationType"] == "Event":
            self._scheduler.add_event(partial(self._invoke, function, event, function.find(_DEAD_LETTERS)))
            return HttpResponse(202, {}, b"")
        try:
            return HttpResponse(200, {}, json.dumps(self._functions.call(function, event, arn)).encode())
        except FunctionFailed as error:
            return HttpResponse(
                200, {"X-Amz-Function-Error": "Unhandled"}, json.dumps(error.details).encode()
            )

    # What the emulator reports

    def rule_matched(self, rule_arn: str, target: Json, event: Json) -> None:
        event = event | {"time": f"{event['time'][:19]}Z"}  # AWS gives only whole seconds
        self._scheduler.add_event(partial(self._invoke_target, rule_arn, target, event))

    def published(self, topic_arn: str, subject: str | None, message: str) -> None:
        self.published_messages.append(SentNotice(subject or "", message, topic_arn))

    def notify(self, source_arn: str, target_arn: str, payload: str) -> None:
        self._scheduler.add_event(partial(self._deliver, source_arn, {"Arn": target_arn}, payload))

    def item_changed(self, record: Json) -> None:
        table = record["eventSourceARN"].partition("/stream/")[0]
        for mapping in self._stacks.resources("AWS::Lambda::EventSourceMapping"):
            patterns = mapping.find("FilterCriteria.Filters[].Pattern")
            is_wanted = not patterns or any(emulator.matches(json.loads(one), record) for one in patterns)
            if is_wanted and mapping.properties.get("EventSourceArn", "").startswith(f"{table}/stream/"):
                self._unread_records[mapping.arn].append(record)
                self._scheduler.add_event(partial(self._poll_stream, mapping))

    # Delivery

    def _invoke_target(self, rule_arn: str, target: Json, event: Json) -> None:
        deployed = {resource.arn for resource in self._stacks.resources()}
        if Arn.parse(target["Arn"]).service == "lambda" and deployed.isdisjoint((rule_arn, target["Arn"])):
            return  # a deployment has removed both while the event waited
        if "InputTransformer" in target:
            payload = emulator.transformed(target["InputTransformer"], event)
        elif "InputPath" in target:
            payload = json.dumps(jmespath.search(target["InputPath"].replace("$", "@", 1), event))
        else:
            payload = target.get("Input") or json.dumps(event)
        rule = Arn.parse(rule_arn)
        self._endpoint.emulator.count(rule.env, "AWS/Events", "Invocations", 1, {"RuleName": rule.name})
        if not self._deliver(rule_arn, target, payload):
            self._endpoint.emulator.count(
                rule.env, "AWS/Events", "FailedInvocations", 1, {"RuleName": rule.name}
            )

    def _deliver(self, source_arn: str, target: Json, payload: str) -> bool:
        source, denials = Arn.parse(source_arn), len(self._endpoint.denials)
        owner = self._endpoint.owner_of_bucket(source.resource) or source.env
        sender = Principal(owner.account, service=f"{source.service}.amazonaws.com", source_arn=source_arn)
        try:
            role = target.get("RoleArn")
            self._send(
                self._endpoint.assume_for("events", role, source_arn) if role else sender,
                target["Arn"],
                payload,
            )
        except (AwsError, ClientError) as error:
            # An account may well refuse what another sends it. That shows only in `denials`.
            if Arn.parse(target["Arn"]).account == owner.account:
                self._give_up(f"{source_arn} could not deliver to {target['Arn']}: {error}", denials)
            self._dead_letter(sender, target.get("DeadLetterConfig", {}).get("Arn"), payload)
            return False
        return True

    def _send(self, sender: Principal, target_arn: str, payload: str) -> None:
        target = Arn.parse(target_arn)
        if target.service == "lambda":
            self._endpoint.authorize(
                sender, AccessRequest("lambda:InvokeFunction", target_arn), target.region
            )
            function = self._functions.find(target_arn)
            self._invoke(function, json.loads(payload), function.find(_DEAD_LETTERS))
        elif target.resource.startswith("event-bus/"):
            self._endpoint.authorize(sender, AccessRequest("events:PutEvents", target_arn), target.region)
            self._endpoint.emulator.match_rules(target.env, target.name, json.loads(payload))
        elif target.service == "sqs":
            sqs = self._endpoint.clients(sender, target.region).sqs
            sqs.send_message(QueueUrl=queue_url(target_arn), MessageBody=payload)
        elif target.service == "sns":
            self._endpoint.clients(sender, target.region).sns.publish(TopicArn=target_arn, Message=payload)
        elif target.service == "states":
            states = self._endpoint.clients(sender, target.region).stepfunctions
            states.start_execution(stateMachineArn=target_arn, input=payload)
        else:
            raise NotEmulated(f"delivering events to {target.service}")

    def _poll_stream(self, mapping: Resource) -> None:
        unread, size = self._unread_records[mapping.arn], int(mapping.properties.get("BatchSize", 100))
        records = [unread.pop(0) for _ in unread[:size]]
        if not records or mapping.arn not in {
            resource.arn for resource in self._stacks.resources(mapping.type)
        }:
            return
        denials = len(self._endpoint.denials)
        try:
            function = self._functions.find(function_arn(mapping.env, mapping.properties["FunctionName"]))
            reading = AccessRequest("dynamodb:GetRecords", mapping.properties["EventSourceArn"])
            self._endpoint.authorize(
                Principal.of_role(function.properties["Role"]), reading, mapping.env.region
            )
            self._invoke(
                function, {"Records": records}, mapping.find("DestinationConfig.OnFailure.Destination")
            )
        except AwsError as error:
            self._give_up(f"{mapping} could not deliver: {error}", denials)

    def _invoke(self, function: Resource, event: Json, dead_letter_arn: str | None) -> None:
        for tries_left in reversed(range(_TRIES)):
            denials = len(self._endpoint.denials)
            try:
                self._functions.call(function, event)
                return
            except FunctionFailed as error:
                if not tries_left:
                    self._give_up(f"{function} failed {_TRIES} times on one event: {error}", denials)
        self._dead_letter(Principal.of_role(function.properties["Role"]), dead_letter_arn, json.dumps(event))

    def _dead_letter(self, sender: Principal, queue_arn: str | None, payload: str) -> None:
        denials = len(self._endpoint.denials)
        try:
            if queue_arn:
                self._send(sender, queue_arn, payload)
        except ClientError as error:
            self._give_up(f"An event was lost on its way to {queue_arn}: {error}", denials)

    def _give_up(self, message: str, earlier_denials: int) -> None:
        was_denied = len(self._endpoint.denials) > earlier_denials
        self.failures.append(
            FailedDelivery(self._endpoint.with_denials(message, earlier_denials), was_denied)
        )


def _event(env: Env, source: str, detail_type: str, detail: Json, resources: list[str] | None) -> Json:
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": detail_type,
        "source": source,
        "account": env.account,
        "time": f"{iso_time()[:19]}Z",
        "region": env.region,
        "resources": resources or [],
        "detail": detail,
    }


def announce_change(events: Events, call: AwsCall) -> None:
    """Emits the event that the Data Catalog or Parameter Store sends after this call. ministack sends neither."""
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
