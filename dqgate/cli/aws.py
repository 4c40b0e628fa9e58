"""The options, the session and the error messages of every command that calls AWS.

A command takes `@aws_options`, and works inside `with aws_session(profile, region) as session:`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dqgate_runtime.errors import DqgateError, InputError, UnfinishedError, did_you_mean

if TYPE_CHECKING:
    from boto3 import Session
    from botocore.exceptions import ClientError

F = TypeVar("F", bound=Callable[..., Any])

_EXPIRED = {"ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired"}
_REJECTED = {
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_DENIED = {"403", "AccessDenied", "AccessDeniedException", "AuthorizationError", "UnauthorizedOperation"}
_THROTTLED = {
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
}
# Where IAM's name for a service or a call is not the API's.
_IAM_SERVICES = {"eventbridge": "events", "sfn": "states"}
_IAM_ACTIONS = {
    "dynamodb:TransactWriteItems": "dynamodb:UpdateItem",
    "glue:BatchGetDataQualityResult": "glue:GetDataQualityResult",
    "glue:BatchPutDataQualityStatisticAnnotation": "glue:PutDataQualityStatisticAnnotation",
    "glue:ListDataQualityStatistics": "glue:GetDataQualityResult",
    "s3:HeadBucket": "s3:ListBucket",
    "s3:HeadObject": "s3:GetObject",
    "s3:ListObjectsV2": "s3:ListBucket",
}


def aws_options(command: F) -> F:
    """Adds --profile and --region, which reach the command as `profile` and `region`."""
    region = click.option("--region", metavar="NAME", help="The AWS region. Default: as for the AWS CLI.")
    profile = click.option("--profile", metavar="NAME", help="The AWS profile. Default: as for the AWS CLI.")
    return profile(region(command))


@contextmanager
def aws_session(profile: str | None, region: str | None, *, grant: str | None = None) -> Iterator[Session]:
    """Opens a boto3 session. Within the block, botocore's errors become dqgate's.

    `grant` names the construct method that allows the command, for the message when access is denied.
    """
    from botocore.exceptions import BotoCoreError, ClientError

    session = None
    try:
        session = _new_session(profile, region)
        yield session
    except (BotoCoreError, ClientError) as error:
        raise explained(error, session, grant=grant) from error


def explained(error: Exception, session: Session | None, *, grant: str | None = None) -> DqgateError:
    """Turns a botocore error into a message with its fix: an InputError if the caller's setup is wrong."""
    from botocore import exceptions as boto

    if isinstance(error, boto.ClientError):
        return _refusal(error, session, grant)
    if isinstance(error, boto.ProfileNotFound):
        return _unknown_profile(error.kwargs["profile"])
    if isinstance(error, boto.NoRegionError):
        return InputError("No AWS region is set. Pass --region, or set AWS_DEFAULT_REGION.")
    if isinstance(error, boto.InvalidRegionError):
        return InputError(f"{error.kwargs['region_name']} is not a region. Pass --region, such as eu-west-1.")
    if isinstance(error, boto.NoCredentialsError):
        return InputError("No AWS credentials were found. Pass --profile, or set AWS_PROFILE.")
    if isinstance(error, boto.SSOError | boto.TokenRetrievalError):
        return InputError(f"Your AWS sign-in has expired. Run: aws sso login{_profile_flag(session)}")
    if isinstance(
        error, boto.PartialCredentialsError | boto.CredentialRetrievalError | boto.ConfigParseError
    ):
        return InputError(f"Your AWS configuration cannot be used: {error}")
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError):
        region = session and session.region_name
        return UnfinishedError(
            f"AWS could not be reached: {error}\nCheck your network and proxy"
            + (f", and that {region} is the region you meant." if region else ".")
        )
    return UnfinishedError(f"The call to AWS failed: {error}")


def _new_session(profile: str | None, region: str | None) -> Session:
    import boto3
    import botocore.session
    from botocore.config import Config

    core = botocore.session.Session(profile=profile)
    # The AWS CLI and CDK read AWS_REGION, and boto3 does not.
    session = boto3.Session(botocore_session=core, region_name=region or os.environ.get("AWS_REGION") or None)
    attempts = core.get_config_variable("max_attempts") or 5
    # botocore's defaults would keep someone with no network waiting for minutes.
    config = Config(connect_timeout=5, retries={"mode": "standard", "total_max_attempts": attempts})
    core.set_default_client_config(config)
    session.events.register("after-call", _note_action)
    return session


def _note_action(parsed: dict[str, Any], model: Any, **_: Any) -> None:
    """Adds the IAM action to an error reply, as a ClientError does not name the service."""
    if "Error" in parsed:
        service = model.service_model.service_id.hyphenize()
        action = f"{_IAM_SERVICES.get(service, service)}:{model.name}"
        parsed["Error"]["Action"] = _IAM_ACTIONS.get(action, action)


def _refusal(error: ClientError, session: Session | None, grant: str | None) -> DqgateError:
    details = error.response.get("Error", {})
    code, message = details.get("Code", ""), details.get("Message", "")
    action = details.get("Action", error.operation_name)
    region = session and session.region_name
    if code in _EXPIRED:
        return InputError(
            f"Your AWS credentials have expired. Renew them, for instance: aws sso login{_profile_flag(session)}"
        )
    if code in _REJECTED:
        return InputError(
            f"AWS does not accept your credentials ({code}). Check --profile, that they are current, "
            f"and that the region {region} is enabled in the account."
        )
    if code in _DENIED:
        named = re.search(r"perform:? ([\w-]+:\w+)", message)
        fix = f"In the CDK app, {grant} allows it." if grant else "Ask for it to be added to your role."
        return InputError(
            f"You are not allowed {named[1] if named else action} in {region}. {fix} "
            "If that is the wrong region or role, pass --region or --profile.\n"
            f"AWS said: {message or code}"
        )
    if code in _THROTTLED:
        return UnfinishedError(f"AWS kept throttling {action}. Wait a minute and try again.")
    return UnfinishedError(f"{action} failed with {code}: {message}")


def _unknown_profile(profile: str) -> InputError:
    import botocore.session

    known = botocore.session.Session().available_profiles
    others = f" Your profiles: {', '.join(sorted(known))}." if known else " Make it with: aws configure sso"
    return InputError(f"There is no AWS profile named {profile}.{did_you_mean(profile, known) or others}")


def _profile_flag(session: Session | None) -> str:
    return f" --profile {session.profile_name}" if session and session.profile_name != "default" else ""
