"""The sandbox's AWS endpoint: identifies each caller, holds it to IAM, and hands its call to a service."""

from __future__ import annotations

import json
import secrets
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import boto3
from botocore import xform_name
from botocore.config import Config

from dqgate_sandbox.arns import Arn, Env, Json
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.cloud import sessions
from dqgate_sandbox.cloud.calls import AwsCall, Gateway, HttpRequest, HttpResponse, read_call, refusal, reply
from dqgate_sandbox.cloud.emulator import SERVICES, Emulator
from dqgate_sandbox.cloud.sessions import SandboxClients
from dqgate_sandbox.errors import AwsError, NotEmulated
from dqgate_sandbox.iam.actions import requests_of
from dqgate_sandbox.iam.policies import Policies, Principal
from dqgate_sandbox.iam.statements import AccessRequest

_NO_RETRIES = Config(retries={"total_max_attempts": 1})
# ministack answers these with a success, and does nothing.
_ONLY_PRETENDED = {
    "StartCrawler",
    "StartTrigger",
    "StartWorkflowRun",
    "StartReplay",
    "PutPermission",
    "PutBucketPolicy",
}


class Endpoint:
    """Answers every AWS call of one sandbox, and hands out the keys and clients that reach it."""

    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        self.policies = Policies()
        self.denials: list[str] = []
        self.intercept: Callable[[AwsCall], bool] = lambda call: False
        """Sees each call before it is carried out. If it returns True, the call is cut off."""
        self.after_success: Callable[[AwsCall], None] = lambda call: None
        """Sees each call that the emulator has carried out."""
        self._apis: dict[str, list[object]] = defaultdict(list, sts=[_Sts(self)])
        self._principals: dict[str, Principal] = {}
        self._access_keys: dict[Principal, str] = {}
        self._clients: dict[tuple[Principal, str], SandboxClients] = {}
        self._bucket_owners: dict[str, Env] = {}
        self._gateway = Gateway(self.answer_signed)
        self.url = self._gateway.url

    def add_api(self, service: str, api: object) -> None:
        """Lets `api` answer each operation for which it has a method that is named as in boto3.

        The method takes the `AwsCall`. If it returns None, the emulator answers after all.
        """
        self._apis[service].insert(0, api)

    def close(self) -> None:
        self._gateway.close()
        self.emulator.close()

    # Callers

    def access_key(self, principal: Principal) -> str:
        """Returns a principal's access key. It is random, as whoever has one can run code through the sandbox."""
        key = self._access_keys.setdefault(principal, f"SANDBOX{secrets.token_hex(12).upper()}")
        self._principals[key] = principal
        return key

    def session(self, principal: Principal, region: str) -> boto3.Session:
        return sessions.new_session(self.url, self.access_key(principal), region)

    def variables(self, principal: Principal, region: str) -> dict[str, str]:
        return sessions.aws_variables(self.url, self.access_key(principal), region)

    def clients(self, principal: Principal, region: str) -> SandboxClients:
        if (principal, region) not in self._clients:
            self._clients[principal, region] = SandboxClients(self.session(principal, region), _NO_RETRIES)
        return self._clients[principal, region]

    def admin(self, env: Env) -> SandboxClients:
        return self.clients(Principal(env.account), env.region)

    # IAM

    def authorize(self, principal: Principal, request: AccessRequest, region: str) -> None:
        """Raises AccessDeniedException, with the action and the role named, unless IAM allows the request."""
        owner = self._owner(request.resource, Env(principal.account, region))
        if refused := self.policies.refused(principal, request, owner):
            message = (
                f"{principal} is not authorized to perform: {refused.action} on resource: {refused.resource}"
            )
            self.denials.append(message)
            raise AwsError("AccessDeniedException", message, 403)

    def with_denials(self, message: str, since: int) -> str:
        """Adds the denials from number `since` on to an error message, as Java and the job do not name them."""
        denials = (denial for denial in dict.fromkeys(self.denials[since:]) if denial not in message)
        return "\n".join((message, *denials))

    def assume_for(self, service: str, role: str, source_arn: str) -> Principal:
        """Returns the principal with which a service acts for one of its resources, if the role trusts it."""
        source = Arn.parse(source_arn)
        caller = Principal(source.account, service=f"{service}.amazonaws.com", source_arn=source_arn)
        if self.policies.defines(role):
            self.authorize(caller, AccessRequest("sts:AssumeRole", role), source.region)
        return Principal.of_role(role, service)

    def owner_of_bucket(self, bucket: str) -> Env | None:
        return self._bucket_owners.get(bucket)

    # Calls

    def answer(self, request: HttpRequest, principal: Principal, region: str) -> HttpResponse:
        try:
            call = read_call(request, principal, region)
            if self.intercept(call):
                raise AwsError("AccessDeniedException", "The caller has been cut off.", 403)
            return self._carry_out(call, request)
        except AwsError as error:
            return refusal(request, error)
        except Exception:
            return refusal(request, AwsError("SandboxFailure", traceback.format_exc()))

    def answer_signed(self, request: HttpRequest) -> HttpResponse:
        access_key, region, _ = request.signature()
        if access_key not in self._principals:
            return refusal(
                request, AwsError("InvalidClientTokenId", "This key is not one of the sandbox's.", 403)
            )
        return self.answer(request, self._principals[access_key], region)

    def _carry_out(self, call: AwsCall, request: HttpRequest) -> HttpResponse:
        method = xform_name(call.operation)
        api = next((api for api in self._apis[call.service] if hasattr(api, method)), None)
        if (api is None and call.service not in SERVICES) or call.operation in _ONLY_PRETENDED:
            raise NotEmulated(f"{call.service}:{call.operation}")
        if (
            call.operation == "CreateBucket"
            and self._bucket_owners.get(call.params["Bucket"], call.env) != call.env
        ):
            raise AwsError("BucketAlreadyExists", f"The bucket {call.params['Bucket']} already exists.", 409)
        asked = requests_of(call.service, call.operation, call.params, call.env)
        for access in asked:
            self.authorize(call.principal, access, call.env.region)
        if api is not None and (result := getattr(api, method)(call)) is not None:
            return result if isinstance(result, HttpResponse) else reply(request, call.operation, result)
        owner = self._owner(asked[0].resource, call.env) if asked else call.env
        response = self.emulator.answer(call.service, _for_emulator(call, request), owner)
        if call.operation == "CreateBucket" and response.status == 200:
            self._bucket_owners[call.params["Bucket"]] = call.env
        elif call.operation == "DeleteBucket" and response.status == 204:
            del self._bucket_owners[call.params["Bucket"]]
        elif response.status == 200:
            self.after_success(call)
        return response

    def _owner(self, resource: str, caller: Env) -> Env:
        arn = Arn.parse(resource)
        if arn.service == "s3":
            return self._bucket_owners.get(arn.resource.partition("/")[0], caller)
        return Env(arn.account or caller.account, arn.region or caller.region)


def _for_emulator(call: AwsCall, request: HttpRequest) -> HttpRequest:
    if call.operation == "ReceiveMessage":  # a long poll would hold up every other call
        return replace(request, body=json.dumps(call.params | {"WaitTimeSeconds": 0}).encode())
    if call.service == "dynamodb" and b'"arn:aws:dynamodb:' in request.body:
        return replace(request, body=json.dumps(_with_table_names(call.params)).encode())
    return request


def _with_table_names(params: Json) -> Json:
    """Replaces each table's ARN with its name, as ministack takes only names."""
    named = dict(params)
    if "TableName" in params:
        named["TableName"] = Arn.parse(params["TableName"]).name
    if "RequestItems" in params:
        named["RequestItems"] = {
            Arn.parse(table).name: items for table, items in params["RequestItems"].items()
        }
    if "TransactItems" in params:
        named["TransactItems"] = [
            {kind: _with_table_names(inner) for kind, inner in item.items()}
            for item in params["TransactItems"]
        ]
    return named


class _Sts:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def get_caller_identity(self, call: AwsCall) -> Json:
        return {
            "Account": call.env.account,
            "Arn": call.principal.caller_arn,
            "UserId": call.principal.session,
        }

    def assume_role(self, call: AwsCall) -> Json:
        principal = Principal.of_role(call.params["RoleArn"], call.params["RoleSessionName"])
        credentials = {
            "AccessKeyId": self._endpoint.access_key(principal),
            "SecretAccessKey": sessions.SECRET_KEY,
            "SessionToken": "sandbox",
            "Expiration": iso_time(time.time() + int(call.params.get("DurationSeconds", 3600))),
        }
        user = {"Arn": principal.caller_arn, "AssumedRoleId": principal.session}
        return {"Credentials": credentials, "AssumedRoleUser": user}
