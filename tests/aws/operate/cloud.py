"""moto, with the app in it and IAM at its door. Making it anew for each test would take most of their time."""

import functools
import io
import json
from types import SimpleNamespace

import boto3
from botocore.awsrequest import AWSResponse
from moto.backends import get_backend

from dqgate.cli.aws import _new_session
from dqgate_runtime.errors import DqgateError
from tests.support import iam
from tests.support.environment import ACCOUNT, REGION
from tests.support.stores import deploy


class Cloud:
    def __init__(self, assembly):
        self.assembly = assembly
        self.session = _keeping_clients(boto3.Session())
        """The tests' own, which no policy limits."""
        self.session_of_commands = functools.cache(self._new_session_of_commands)
        self.throttled = {}
        """How many times to throttle each of moto's operations that read."""
        self._statements, self._calls = [], []
        deploy(assembly, self.session)

    def assume(self, statements):
        """Commands may now do just this. Returns the list in which their calls are noted."""
        self._statements, self._calls = statements, []
        return self._calls

    def reset(self, hub):
        """Back to how `deploy` left it."""
        dynamodb, s3, sns, sqs, ssm = map(self.session.client, ("dynamodb", "s3", "sns", "sqs", "ssm"))
        table = dynamodb.delete_table(TableName=hub.gate_table)["TableDescription"]
        schema = {key: table[key] for key in ("TableName", "KeySchema", "AttributeDefinitions")}
        dynamodb.create_table(**schema, BillingMode="PAY_PER_REQUEST")
        for stored in s3.list_objects_v2(Bucket=hub.bucket).get("Contents", ()):
            s3.delete_object(Bucket=hub.bucket, Key=stored["Key"])
        for subscription in sns.list_subscriptions()["Subscriptions"]:
            sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])
        for message in sqs.receive_message(QueueUrl=hub.dead_letter_queue_url).get("Messages", ()):
            sqs.delete_message(QueueUrl=hub.dead_letter_queue_url, ReceiptHandle=message["ReceiptHandle"])
        deployed = {parameter.name for parameter in self.assembly.resources("AWS::SSM::Parameter")}
        pages = ssm.get_paginator("get_parameters_by_path").paginate(Path="/dqgate", Recursive=True)
        for name in set(pages.search("Parameters[].Name")) - deployed:
            ssm.delete_parameter(Name=name)
        for service in ("cloudwatch", "events", "stepfunctions"):
            backend = get_backend(service)[ACCOUNT][REGION]
            backend.__init__(REGION, ACCOUNT)
        self.throttled = {}

    def _new_session_of_commands(self, profile, region):
        session = _new_session(profile, region)
        session.events.register("provide-client-params", self._note)
        session.events.register("before-call", self._authorize)
        session.events.register_last("before-call", self._answer_for_lambda)
        session.events.register_first("before-send", self._throttle)
        return _keeping_clients(session)

    def _note(self, params, model, context, **_):
        context["call"] = (model.service_model.signing_name, model.name, dict(params))
        self._calls.append(context["call"])

    def _authorize(self, context, **_):
        if iam.denied(self._statements, [context["call"]]):
            return AWSResponse("", 403, {}, None), {"Error": {"Code": "AccessDenied", "Message": "Denied"}}
        return None

    def invoke(self, request):
        """Is replaced to stand in for the hub's function, which moto would run in Docker."""

    def _answer_for_lambda(self, model, context, **_):
        if model.name != "Invoke":
            return None
        try:
            answer, failed = self.invoke(json.loads(context["call"][2]["Payload"])), {}
        except DqgateError as error:
            answer = {"errorType": type(error).__name__, "errorMessage": str(error)}
            failed = {"FunctionError": "Unhandled"}
        return AWSResponse("", 200, {}, None), {"Payload": io.StringIO(json.dumps(answer)), **failed}

    def _throttle(self, request, event_name, **_):
        operation = event_name.rpartition(".")[2]
        if not self.throttled.get(operation):
            return None
        self.throttled[operation] -= 1
        body = SimpleNamespace(stream=lambda: [b'{"__type": "ThrottlingException"}'])
        return AWSResponse(request.url, 400, {}, body)


def _keeping_clients(session):
    """But for Glue's, as each test has a Glue of its own."""
    new, kept = session.client, functools.cache(session.client)
    session.client = lambda service, **options: (new if service == "glue" else kept)(service, **options)
    return session
