"""Carries out Task states: Lambda functions, Glue jobs, nested executions and plain AWS calls."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from botocore import xform_name
from botocore.exceptions import BotoCoreError, ClientError

from dqgate_runtime.aws import error_code
from dqgate_sandbox.arns import Arn, Json, function_arn
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.sessions import fitted_request
from dqgate_sandbox.errors import AwsError, NotEmulated
from dqgate_sandbox.events.functions import FunctionFailed, Functions
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.iam.statements import AccessRequest
from dqgate_sandbox.stepfunctions.data import RUNTIME_ERROR, StateError
from dqgate_sandbox.stepfunctions.interpreter import Steps

# By the name in a task's resource: boto3's name for the service, and how the names of its errors begin.
_OPTIMIZED = {
    "dynamodb": ("dynamodb", "DynamoDB"),
    "events": ("events", "EventBridge"),
    "glue": ("glue", "Glue"),
    "sns": ("sns", "SNS"),
    "sqs": ("sqs", "SQS"),
    "states": ("stepfunctions", "StepFunctions"),
}
_SDK = {
    "cloudwatch": ("cloudwatch", "CloudWatch"),
    "dynamodb": ("dynamodb", "DynamoDb"),
    "eventbridge": ("events", "EventBridge"),
    "glue": ("glue", "Glue"),
    "s3": ("s3", "S3"),
    "secretsmanager": ("secretsmanager", "SecretsManager"),
    "sfn": ("stepfunctions", "Sfn"),
    "sns": ("sns", "Sns"),
    "sqs": ("sqs", "Sqs"),
    "ssm": ("ssm", "Ssm"),
    "sts": ("sts", "Sts"),
}


class TaskRunner:
    """Makes the calls of one task, with its state machine's role or the one that the task names."""

    def __init__(
        self, endpoint: Endpoint, functions: Functions, machine: Json, task_role: str | None
    ) -> None:
        self._endpoint, self._functions = endpoint, functions
        machine_arn = machine["stateMachineArn"]
        self._env = Arn.parse(machine_arn).env
        try:
            self._principal = endpoint.assume_for("states", machine["roleArn"], machine_arn)
            if task_role:
                assuming = AccessRequest("sts:AssumeRole", task_role, {"sts:ExternalId": machine_arn})
                endpoint.authorize(self._principal, assuming, self._env.region)
                self._principal = Principal.of_role(task_role, "states")
        except AwsError as error:
            raise StateError("States.TaskFailed", str(error)) from error

    def run(self, resource: str, arguments: Any) -> Steps:
        if Arn.parse(resource).service == "lambda":
            return self._invoke(resource, arguments)
        integration, _, pattern = Arn.parse(resource).resource.partition(".")
        *kind, action = integration.split(":")
        match kind, pattern.partition(":")[0]:
            case ["lambda"], _:
                function = function_arn(self._env, arguments["FunctionName"])
                result = self._invoke(function, arguments.get("Payload", {}))
                return {"ExecutedVersion": "$LATEST", "Payload": result, "StatusCode": 200}
            case ["glue"], "sync":
                return (yield from self._run_job(arguments))
            case ["states"], "sync":
                return (yield from self._run_machine(arguments, as_json=pattern == "sync:2"))
            case [service], _ if service in _OPTIMIZED:
                return self._call(_OPTIMIZED[service], action, arguments)
            case ["aws-sdk", service], _ if service in _SDK:
                return self._call(_SDK[service], action, arguments)
        raise StateError(RUNTIME_ERROR, str(NotEmulated(f"the task {resource}")))

    def _invoke(self, arn: str, payload: Any) -> Any:
        try:
            with _errors_named("Lambda"):
                self._endpoint.authorize(
                    self._principal, AccessRequest("lambda:InvokeFunction", arn), self._env.region
                )
                return self._functions.call(self._functions.find(arn), payload, arn)
        except FunctionFailed as error:
            raise StateError(error.details["errorType"], json.dumps(error.details)) from error

    def _run_job(self, arguments: Json) -> Steps:
        glue, job = _OPTIMIZED["glue"], {"JobName": arguments["JobName"]}
        run_id = self._call(glue, "startJobRun", arguments)["JobRunId"]
        try:
            while "CompletedOn" not in (
                run := self._call(glue, "getJobRun", job | {"RunId": run_id})["JobRun"]
            ):
                yield None
        except GeneratorExit:  # the execution was stopped
            with suppress(StateError):
                self._call(glue, "batchStopJobRun", job | {"JobRunIds": [run_id]})
            raise
        if run["JobRunState"] != "SUCCEEDED":
            raise StateError("States.TaskFailed", json.dumps(run))
        return run

    def _run_machine(self, arguments: Json, *, as_json: bool) -> Steps:
        states = _OPTIMIZED["states"]
        child = {"ExecutionArn": self._call(states, "startExecution", arguments)["ExecutionArn"]}
        try:
            while (execution := self._call(states, "describeExecution", child))["Status"] == "RUNNING":
                yield None
        except GeneratorExit:
            with suppress(StateError):
                self._call(states, "stopExecution", child)
            raise
        if execution["Status"] != "SUCCEEDED":
            raise StateError("States.TaskFailed", json.dumps(execution))
        return execution | {key: json.loads(execution[key]) for key in ("Input", "Output") if as_json}

    def _call(self, service: tuple[str, str], action: str, arguments: Json) -> Json:
        name, error_prefix = service
        client: Any = self._endpoint.clients(self._principal, self._env.region).client(name)
        method = xform_name(action)
        with _errors_named(error_prefix):
            reply = getattr(client, method)(**fitted_request(client, method, arguments))
        del reply["ResponseMetadata"]
        plain = json.loads(json.dumps(reply, default=_as_json))
        return {key[0].upper() + key[1:]: value for key, value in plain.items()}


def _as_json(value: Any) -> str:
    if isinstance(value, datetime):
        return iso_time(value.timestamp())
    return str((value if isinstance(value, bytes) else value.read()).decode())


@contextmanager
def _errors_named(prefix: str) -> Iterator[None]:
    try:
        yield
    except (AwsError, ClientError) as error:
        code = error.code if isinstance(error, AwsError) else error_code(error)
        name = (
            RUNTIME_ERROR
            if code == NotEmulated.CODE
            else f"{prefix}.{code.removesuffix('Exception')}Exception"
        )
        raise StateError(name, str(error)) from error
    except BotoCoreError as error:
        raise StateError(RUNTIME_ERROR, str(error)) from error
