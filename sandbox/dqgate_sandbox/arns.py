"""Accounts, regions and ARNs."""

from __future__ import annotations

from typing import Any, NamedTuple

Json = dict[str, Any]


class Env(NamedTuple):
    """An account and a region."""

    account: str
    region: str

    def arn(self, service: str, resource: str) -> str:
        return f"arn:aws:{service}:{self.region}:{self.account}:{resource}"


DEFAULT_ENV = Env("123456789012", "us-east-1")


class Arn(NamedTuple):
    """The parts of an ARN."""

    service: str
    region: str
    account: str
    resource: str

    @classmethod
    def parse(cls, text: str) -> Arn:
        """Splits an ARN. Other text, such as the resource `*`, gives empty parts."""
        parts = text.split(":", 5)
        return cls(*parts[2:]) if len(parts) == 6 else cls("", "", "", text)

    @property
    def env(self) -> Env:
        return Env(self.account, self.region)

    @property
    def name(self) -> str:
        """The last part of the resource's path."""
        return self.resource.replace(":", "/").rpartition("/")[2]


def bucket_arn(bucket: str) -> str:
    return f"arn:aws:s3:::{bucket}"


def role_arn(account: str, role: str) -> str:
    """Returns the ARN of a role that is given by its name or by its ARN."""
    return role if role.startswith("arn:") else f"arn:aws:iam::{account}:role/{role}"


def function_arn(env: Env, function: str, qualifier: str | None = None) -> str:
    """Returns the ARN of a function that is given by its name or by its ARN."""
    arn = function if function.startswith("arn:") else env.arn("lambda", f"function:{function}")
    return f"{arn}:{qualifier}" if qualifier else arn


def unqualified(arn: str) -> str:
    """Drops the version or alias from the ARN of a function or a state machine."""
    return ":".join(arn.split(":")[:7])


def queue_url(arn: str) -> str:
    queue = Arn.parse(arn)
    return f"https://sqs.{queue.region}.amazonaws.com/{queue.account}/{queue.resource}"


def queue_arn(region: str, url: str) -> str:
    account, name = url.split("/")[-2:]
    return Env(account, region).arn("sqs", name)


def listed(value: Any) -> list[Any]:
    """Policies and templates write a list of one item as that item."""
    return value if isinstance(value, list) else [value]
