"""boto3 sessions, clients and environments that reach the sandbox, and never the caller's own account."""

from __future__ import annotations

import json
import os
from typing import Any

import boto3
import botocore.session
from botocore.config import Config

from dqgate_runtime.aws import Clients
from dqgate_sandbox.arns import Json
from dqgate_sandbox.workers.models import shared_loader

SECRET_KEY = "sandbox"
_DIRECT = Config(proxies={}, inject_host_prefix=False, use_fips_endpoint=False, use_dualstack_endpoint=False)
_NO_PROFILE = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}

_SCALARS: dict[str, Any] = {
    "boolean": lambda value: str(value).lower() == "true",
    "double": float,
    "integer": int,
    "long": int,
    "string": lambda value: value if isinstance(value, str) else json.dumps(value),
}


class _SandboxSession(botocore.session.Session):
    def __init__(self, endpoint: str) -> None:
        super().__init__(session_vars=_NO_PROFILE)
        self.register_component("data_loader", shared_loader())
        self._endpoint = endpoint

    def create_client(self, *args: Any, **options: Any) -> Any:
        config = (options.get("config") or Config()).merge(_DIRECT)
        options.update(endpoint_url=self._endpoint, config=config)
        return super().create_client(*args, **options)


def new_session(endpoint: str, access_key: str, region: str) -> boto3.Session:
    return boto3.Session(
        access_key, SECRET_KEY, region_name=region, botocore_session=_SandboxSession(endpoint)
    )


def without_aws_settings() -> dict[str, str]:
    """Returns this process's environment, less the caller's credentials, profile and endpoints."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}


def aws_variables(endpoint: str, access_key: str, region: str) -> dict[str, str]:
    """Returns the environment variables that point an AWS SDK at the sandbox. Other `AWS_` ones must be unset."""
    direct = ",".join(dict.fromkeys([*filter(None, os.environ.get("no_proxy", "").split(",")), "127.0.0.1"]))
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": access_key,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": direct,
    }


class SandboxClients(Clients):
    """Also gives the client of a service that is known only at run time, from a template or a state."""

    def client(self, service: str) -> Any:
        return self._client(service)


def fitted_request(client: Any, method: str, values: Json) -> Json:
    """Fits loosely typed JSON, from a template or a state machine, to the arguments of a client's method.

    Keys match in any case, and those that the method lacks are dropped.
    """
    operation = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method])
    # Only IAM reads tags, and it has them from the template, which writes them in a form of its own.
    return dict(_fitted({**values, "Tags": None}, operation.input_shape)) if operation.input_shape else {}


def _fitted(value: Any, shape: Any) -> Any:
    match shape.type_name:
        case "structure":
            given = {key.lower(): item for key, item in value.items() if item is not None}
            members = shape.members.items()
            return {
                name: _fitted(given[name.lower()], inner) for name, inner in members if name.lower() in given
            }
        case "list":
            return [_fitted(item, shape.member) for item in value]
        case "map":
            return {key: _fitted(item, shape.value) for key, item in value.items()}
    return _SCALARS[shape.type_name](value) if shape.type_name in _SCALARS else value
