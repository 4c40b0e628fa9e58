"""Collects the policies of the deployed resources, and decides requests against them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from dqgate_sandbox.arns import Arn, Env, Json, bucket_arn, function_arn, listed, queue_arn, unqualified
from dqgate_sandbox.iam.actions import bus_arn
from dqgate_sandbox.iam.statements import AccessRequest, effects
from dqgate_sandbox.resources import Resource


@dataclass(frozen=True)
class Principal:
    """Who makes a call: a role, an AWS service, or with neither, the account's administrator."""

    account: str
    role: str | None = None
    session: str = "sandbox"
    service: str | None = None
    source_arn: str | None = None
    """The resource, such as an event rule, for which a service acts."""

    @property
    def arn(self) -> str:
        """The ARN by which policies name it."""
        return self.role or f"arn:aws:iam::{self.account}:user/sandbox"

    @property
    def caller_arn(self) -> str:
        """The ARN that STS reports."""
        if self.role is None:
            return self.arn
        return f"arn:aws:sts::{self.account}:assumed-role/{Arn.parse(self.role).name}/{self.session}"

    @classmethod
    def of_role(cls, arn: str, session: str = "sandbox") -> Principal:
        return cls(Arn.parse(arn).account, arn, session)

    def __str__(self) -> str:
        return self.service or self.arn


# What a caller needs on the customer key of the resource that it uses.
_KEY_ACTIONS = {
    "s3:GetObject": ("kms:Decrypt",),
    "s3:PutObject": ("kms:GenerateDataKey",),
    "sns:Publish": ("kms:GenerateDataKey", "kms:Decrypt"),
    "sqs:SendMessage": ("kms:GenerateDataKey", "kms:Decrypt"),
    "sqs:ReceiveMessage": ("kms:Decrypt",),
    **{
        f"dynamodb:{action}": ("kms:Decrypt",)
        for action in ("GetItem", "BatchGetItem", "PutItem", "UpdateItem", "DeleteItem", "Query", "Scan")
    },
}
_KEY_PROPERTIES = {
    "AWS::DynamoDB::Table": "SSESpecification.KMSMasterKeyId",
    "AWS::S3::Bucket": "BucketEncryption.ServerSideEncryptionConfiguration[0]"
    ".ServerSideEncryptionByDefault.KMSMasterKeyID",
    "AWS::SNS::Topic": "KmsMasterKeyId",
    "AWS::SQS::Queue": "KmsMasterKeyId",
}


class Policies:
    """The identity policies, resource policies, keys and tags of a set of resources."""

    def __init__(self, resources: Iterable[Resource] = ()) -> None:
        resources = list(resources)
        self._managed = {
            policy.arn: _statements(policy.properties["PolicyDocument"])
            for policy in resources
            if policy.type == "AWS::IAM::ManagedPolicy"
        }
        self._of_role: dict[tuple[str, str], list[Json]] = defaultdict(list)
        self._of_resource: dict[str, list[Json]] = defaultdict(list)
        self._boundaries: dict[str, list[Json]] = {}
        self._keys: dict[str, str] = {}
        self._tags = {resource.arn: resource.tags for resource in resources}
        for resource in resources:
            for role, statements in self._identity_policies(resource):
                self._of_role[resource.env.account, role] += statements
            for arn, statements in _resource_policies(resource):
                self._of_resource[arn] += statements
            key = resource.type in _KEY_PROPERTIES and resource.find(_KEY_PROPERTIES[resource.type])
            if key and ":key/" in key:
                self._keys[resource.arn] = key
            if (
                resource.type == "AWS::IAM::Role"
                and (boundary := resource.find("PermissionsBoundary")) in self._managed
            ):
                self._boundaries[resource.arn] = self._managed[boundary]

    def of_role(self, arn: str) -> list[Json]:
        """Returns every statement of a role's inline, attached and managed policies."""
        role = Arn.parse(arn)
        return self._of_role.get((role.account, role.name), [])

    def defines(self, role: str) -> bool:
        """Whether a role's trust policy is known, which that of an imported role is not."""
        return role in self._of_resource

    def refused(self, principal: Principal, request: AccessRequest, owner: Env) -> AccessRequest | None:
        """Returns the request, or the use of a key that it implies, if IAM would refuse it."""
        if not self._allows(principal, request, owner):
            return request
        if key := self._keys.get(_policy_holder(request.resource)):
            via = {"kms:ViaService": f"{request.action.partition(':')[0]}.{owner.region}.amazonaws.com"}
            for action in _KEY_ACTIONS.get(request.action, ()):
                use = AccessRequest(action, key, via | {"kms:CallerAccount": principal.account})
                if not self._allows(principal, use, Arn.parse(key).env):
                    return use
        return None

    def _allows(self, principal: Principal, request: AccessRequest, owner: Env) -> bool:
        holder = _policy_holder(request.resource)
        request = replace(request, context=self._context(principal, holder, owner) | dict(request.context))
        attached = self._of_resource.get(holder, [])

        def granted_to(*names: str) -> set[str]:
            return effects((one for one in attached if _principals(one) & {"*", *names}), request)

        service = request.action.partition(":")[0]
        is_foreign = principal.service or principal.account != owner.account
        # No template holds the policy of an imported resource, nor says with whom a catalog is shared.
        is_imported = service in ("kms", "s3", "sns", "sqs") and holder not in self._tags and not attached
        if is_foreign and (is_imported or service == "glue"):
            attached = AWS_MANAGED["AdministratorAccess"]
        if principal.service:
            return granted_to(principal.service) == {"Allow"}
        by_name = granted_to(principal.arn, principal.caller_arn)
        by_account = granted_to(principal.account, f"arn:aws:iam::{principal.account}:root")
        own = effects(self.of_role(principal.role), request) if principal.role else {"Allow"}
        if "Deny" in own | by_name | by_account:
            return False
        if principal.arn in self._boundaries and effects(self._boundaries[principal.arn], request) != {
            "Allow"
        }:
            return False
        if is_foreign:
            return bool(own and (by_name or by_account))
        # A key's policy and a role's trust policy must let the account in before its own policies count.
        must_delegate = service in ("kms", "sts") and holder in self._of_resource
        return bool(by_name or (own and (by_account or not must_delegate)))

    def _context(self, principal: Principal, holder: str, owner: Env) -> Json:
        return {
            "aws:PrincipalAccount": None if principal.service else principal.account,
            "aws:PrincipalArn": None if principal.service else principal.arn,
            "aws:PrincipalIsAWSService": bool(principal.service),
            "aws:RequestedRegion": owner.region,
            "aws:ResourceAccount": owner.account,
            "aws:SecureTransport": True,  # as it would be on AWS
            "aws:SourceAccount": principal.account if principal.service else None,
            "aws:SourceArn": principal.source_arn,
            **{f"aws:PrincipalTag/{key}": value for key, value in self._tags.get(principal.arn, {}).items()},
            **{f"aws:ResourceTag/{key}": value for key, value in self._tags.get(holder, {}).items()},
        }

    def _identity_policies(self, resource: Resource) -> Iterator[tuple[str, list[Json]]]:
        properties = resource.properties
        if resource.type == "AWS::IAM::Role":
            for policy in properties.get("Policies", ()):
                yield resource.name, _statements(policy["PolicyDocument"])
            for arn in properties.get("ManagedPolicyArns", ()):
                yield resource.name, self._managed.get(arn) or AWS_MANAGED.get(Arn.parse(arn).name, [])
        elif resource.type in ("AWS::IAM::Policy", "AWS::IAM::ManagedPolicy", "AWS::IAM::RolePolicy"):
            for role in listed(properties.get("Roles") or properties.get("RoleName", [])):
                yield role, _statements(properties["PolicyDocument"])


def _resource_policies(resource: Resource) -> Iterator[tuple[str, list[Json]]]:
    properties, env = resource.properties, resource.env
    match resource.type:
        case "AWS::IAM::Role":
            yield resource.arn, _statements(properties["AssumeRolePolicyDocument"])
        case "AWS::KMS::Key" if "KeyPolicy" in properties:
            yield resource.arn, _statements(properties["KeyPolicy"])
        case "AWS::DynamoDB::Table" if "ResourcePolicy" in properties:
            yield resource.arn, _statements(properties["ResourcePolicy"]["PolicyDocument"])
        case "AWS::S3::BucketPolicy":
            yield bucket_arn(properties["Bucket"]), _statements(properties["PolicyDocument"])
        case "AWS::SNS::TopicPolicy":
            yield from ((topic, _statements(properties["PolicyDocument"])) for topic in properties["Topics"])
        case "AWS::SQS::QueuePolicy":
            for url in properties["Queues"]:
                yield queue_arn(env.region, url), _statements(properties["PolicyDocument"])
        case "AWS::Events::EventBusPolicy":
            yield (
                bus_arn(env, properties.get("EventBusName")),
                [properties.get("Statement") or _permission(properties)],
            )
        case "AWS::Lambda::Permission":
            yield unqualified(function_arn(env, properties["FunctionName"])), [_permission(properties)]


def _permission(properties: Json) -> Json:
    """Turns a Lambda permission, or the short form of a bus policy, into a statement."""
    sources = {f"aws:{key}": properties[key] for key in ("SourceArn", "SourceAccount") if key in properties}
    return {
        "Effect": "Allow",
        "Principal": properties["Principal"],
        "Action": properties["Action"],
        "Condition": {"StringLike": sources},
    }


def _statements(document: Json) -> list[Json]:
    return listed(document.get("Statement", []))


def _principals(statement: Json) -> set[str]:
    named = statement.get("Principal", "*")
    return (
        {name for names in named.values() for name in listed(names)} if isinstance(named, dict) else {named}
    )


def _policy_holder(arn: str) -> str:
    """Returns the resource whose policy covers `arn`: an object's bucket, an index's table, a version's function."""
    service = Arn.parse(arn).service
    if service in ("s3", "dynamodb"):
        return "/".join(arn.split("/")[: 1 if service == "s3" else 2])
    return unqualified(arn) if service == "lambda" else arn


def _allow(*actions: str, on: tuple[str, ...] = ("*",)) -> Json:
    return {"Effect": "Allow", "Action": list(actions), "Resource": list(on)}


_LOGS = _allow("logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents")
_GLUE_FOLDERS = ("arn:aws:s3:::aws-glue-*/*", "arn:aws:s3:::*/*aws-glue-*/*")

AWS_MANAGED: dict[str, list[Json]] = {
    "AdministratorAccess": [_allow("*")],
    "AmazonDynamoDBFullAccess": [_allow("dynamodb:*")],
    "AmazonS3FullAccess": [_allow("s3:*")],
    "AmazonS3ReadOnlyAccess": [_allow("s3:Get*", "s3:List*")],
    "AWSGlueServiceRole": [
        _allow(
            "glue:*",
            "s3:GetBucketLocation",
            "s3:ListBucket",
            "s3:ListAllMyBuckets",
            "cloudwatch:PutMetricData",
        ),
        _allow("s3:GetObject", "s3:PutObject", "s3:DeleteObject", on=_GLUE_FOLDERS),
        _LOGS,
    ],
    "AWSLambdaBasicExecutionRole": [_LOGS],
    "AWSLambdaVPCAccessExecutionRole": [_LOGS],
    "AWSStepFunctionsFullAccess": [_allow("states:*")],
}
