"""Typed AWS clients, S3 addresses, error codes and retries, for every part of dqgate that calls AWS."""

from __future__ import annotations

import json
import random
import threading
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from dqgate_runtime.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    import boto3
    from botocore.config import Config
    from types_boto3_athena import AthenaClient
    from types_boto3_cloudwatch import CloudWatchClient
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_events import EventBridgeClient
    from types_boto3_glue import GlueClient
    from types_boto3_lambda import LambdaClient
    from types_boto3_s3 import S3Client
    from types_boto3_sns import SNSClient
    from types_boto3_sqs import SQSClient
    from types_boto3_ssm import SSMClient
    from types_boto3_stepfunctions import SFNClient
    from types_boto3_sts import STSClient


_ATTEMPTS = 10


class Credentials(NamedTuple):
    """The keys of an assumed role."""

    aws_access_key_id: str
    aws_secret_access_key: str
    aws_session_token: str


class FunctionError(UnfinishedError):
    """A Lambda function has raised an error, of the class that `kind` names."""

    def __init__(self, answer: Mapping[str, str]) -> None:
        super().__init__(answer.get("errorMessage"))
        self.kind = answer.get("errorType")


class Clients:
    """The AWS clients of one boto3 session. Each is made on first use, and threads can share them."""

    def __init__(
        self,
        session: boto3.Session | None = None,
        config: Config | None = None,
        credentials: Credentials | None = None,
    ) -> None:
        import boto3  # here, because a local `dqgate check` needs S3Uri but should not wait for boto3

        self.session = session or boto3.Session()
        self.config = config
        self._keys = credentials._asdict() if credentials else {}
        self._clients: dict[str, object] = {}
        self._lock = threading.Lock()  # a client is thread-safe, but the session that makes it is not

    @property
    def athena(self) -> AthenaClient:
        return cast("AthenaClient", self._client("athena"))

    @property
    def cloudwatch(self) -> CloudWatchClient:
        return cast("CloudWatchClient", self._client("cloudwatch"))

    @property
    def dynamodb(self) -> DynamoDBClient:
        return cast("DynamoDBClient", self._client("dynamodb"))

    @property
    def events(self) -> EventBridgeClient:
        return cast("EventBridgeClient", self._client("events"))

    @property
    def glue(self) -> GlueClient:
        return cast("GlueClient", self._client("glue"))

    @property
    def lambda_(self) -> LambdaClient:
        return cast("LambdaClient", self._client("lambda"))

    @property
    def s3(self) -> S3Client:
        return cast("S3Client", self._client("s3"))

    @property
    def sns(self) -> SNSClient:
        return cast("SNSClient", self._client("sns"))

    @property
    def sqs(self) -> SQSClient:
        return cast("SQSClient", self._client("sqs"))

    @property
    def ssm(self) -> SSMClient:
        return cast("SSMClient", self._client("ssm"))

    @property
    def stepfunctions(self) -> SFNClient:
        return cast("SFNClient", self._client("stepfunctions"))

    @property
    def sts(self) -> STSClient:
        return cast("STSClient", self._client("sts"))

    def invoke(self, function: str, **request: object) -> Any:
        """Calls a Lambda function and returns its answer, or raises FunctionError."""
        reply = self.lambda_.invoke(FunctionName=function, Payload=json.dumps(request))
        answer = json.load(reply["Payload"])
        if "FunctionError" in reply:
            raise FunctionError(answer)
        return answer

    def _client(self, service: Any) -> object:
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self.session.client(service, config=self.config, **self._keys)
            return self._clients[service]


class S3Uri(NamedTuple):
    """An `s3://bucket/key` address. The key may be a prefix, or empty."""

    bucket: str
    key: str = ""

    @classmethod
    def parse(cls, text: str) -> S3Uri:
        """Splits an address. Hadoop's `s3a://` and `s3n://` name the same objects, and are read too."""
        scheme, _, rest = text.partition("://")
        bucket, _, key = rest.partition("/")
        if scheme not in ("s3", "s3a", "s3n") or not bucket:
            raise InputError(f"{text} is not an S3 address. Write it as s3://bucket/key.")
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def error_code(error: Exception) -> str:
    """Returns the code of a botocore ClientError, or an empty string for any other exception."""
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))


def attempts(what: str) -> Iterator[int]:
    """Paces a write that can lose a race: yields once for each try, with a growing pause, and at last raises."""
    for attempt in range(_ATTEMPTS):
        yield attempt
        time.sleep(random.uniform(0, 0.02 * 2**attempt))
    raise UnfinishedError(f"Could not {what}: other writers kept changing it. Try again.")
