"""Checks the props of the constructs: their types here, and their values with `dqgate.deployable`."""

from __future__ import annotations

import inspect
import reprlib
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, wraps
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from aws_cdk import Duration
from constructs import Construct

from dqgate_runtime.errors import InputError

_HOW_TO_GET = {
    "Construct": "the stack, or a construct in it",
    "Contract": 'Contract.from_file("orders.yaml")',
    "CsvOptions": 'CsvOptions(delimiter=";")',
    "Duration": "Duration.hours(1)",
    "GlueJob": "the job's construct. For a name, use job_name=",
    "IBucket": "an s3.Bucket, or s3.Bucket.from_bucket_name(...)",
    "IContractHub": "a ContractHub, or ContractHub.from_hub_name(...)",
    "IGate": "a contract, or Gate.from_gate_name(...)",
    "IGrantable": "an iam.Role, or iam.Role.from_role_arn(...)",
    "IKey": "a kms.Key, or kms.Key.from_key_arn(...)",
    "IRole": "an iam.Role, or iam.Role.from_role_arn(...)",
    "IRuleTarget": "aws_events_targets.SnsTopic(topic)",
    "IStateMachine": "an sfn.StateMachine, or sfn.StateMachine.from_state_machine_arn(...)",
    "ITopic": "an sns.Topic, or sns.Topic.from_topic_arn(...)",
    "RemovalPolicy": "RemovalPolicy.DESTROY",
    "Source": "Source.s3(bucket, prefix) or Source.table(...)",
    "Target": "Target.iceberg(...) or Target.s3(bucket, prefix)",
    "bool": "True or False",
}


def as_timedelta(duration: Duration) -> timedelta:
    return timedelta(milliseconds=duration.to_milliseconds())


@contextmanager
def refusing_at(where: str) -> Iterator[None]:
    """Begins the message of a check that fails with the path of the construct."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def refuse_all(where: str, problems: Iterable[str]) -> None:
    """Raises one error that lists every problem, if there is any."""
    if lines := [f"{where}: {problem}" for problem in problems]:
        raise InputError("\n".join(lines))


def check_argument_types(classes: Iterable[type]) -> None:
    """Makes the constructor and the public methods of each of these classes refuse a wrong type.

    Without it a string in place of a `Duration` would fail deep inside, as an AttributeError that names no prop.
    """
    for cls in classes:
        if not cls.__module__.startswith(("dqgate_cdk.", "dqgate.deployable.")):
            continue
        for name, member in list(vars(cls).items()):
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and (name == "__init__" or not name.startswith("_")):
                checked = _checked(function, cls.__name__ if name == "__init__" else f"{cls.__name__}.{name}")
                setattr(cls, name, checked if member is function else type(member)(checked))


def _checked(function: Callable[..., Any], title: str) -> Callable[..., Any]:
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        bound, hints = signature.bind_partial(*args, **kwargs), _hints(function)
        for name, value in bound.arguments.items():
            is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            if name not in hints or is_rest or _fits(value, hints[name]):
                continue
            if not (isinstance(value, str) and _fits([value], hints[name])):
                raise InputError(f"{_place(bound.arguments)}{title}: {_complaint(name, value, hints[name])}")
            bound.arguments[name] = [value]  # one name where a list may stand
        return function(*bound.args, **bound.kwargs)

    return checked


_hints = cache(get_type_hints)


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if origin in (Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:  # the construct names the choices, and the nearest one
        return any(isinstance(value, type(choice)) for choice in parts)
    if origin and issubclass(origin, Mapping):
        key, item = parts
        return isinstance(value, Mapping) and all(_fits(k, key) and _fits(v, item) for k, v in value.items())
    if origin and issubclass(origin, Iterable):
        is_list = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
        return is_list and all(_fits(item, parts[0]) for item in value)
    if hint in (int, float):  # a number that CloudFormation fills in is a float
        return isinstance(value, int | float) and not isinstance(value, bool)
    if getattr(hint, "_is_protocol", False):  # a jsii interface, which CDK's classes do not inherit from
        return all(hasattr(type(value), name) or hasattr(value, name) for name in _members(hint))
    return isinstance(value, origin or hint)


@cache
def _members(interface: type) -> list[str]:
    """Returns an interface's own public members, or if it has none, those that it inherits."""
    own = [name for name in vars(interface) if not name.startswith("_")]
    return own or [name for name in dir(interface) if not name.startswith("_")]


def _place(given: Mapping[str, Any]) -> str:
    scope, id, owner = given.get("scope"), given.get("id"), given.get("self")
    if isinstance(scope, Construct) and isinstance(id, str):
        return f"{scope.node.path}/{id}: "
    # A construct that is being made has no place in the tree yet.
    return f"{owner.node.path}: " if isinstance(owner, Construct) and hasattr(owner, "__jsii_ref__") else ""


def _complaint(name: str, value: Any, hint: Any) -> str:
    is_plain = isinstance(value, str | int | float | None | list | tuple | dict)
    found = reprlib.repr(value) if is_plain else f"a {type(value).__name__}"
    fix = next((f" Pass {_HOW_TO_GET[kind]}." for kind in _names(hint) if kind in _HOW_TO_GET), "")
    return f"{name} must be {_spelt(hint)}, not {found}.{fix}"


def _spelt(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(_spelt(part) for part in parts if part is not type(None)))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin and issubclass(origin, Mapping):
        return f"a dict from {_spelt(parts[0])} to {_spelt(parts[1])}"
    if origin and issubclass(origin, Iterable):
        return f"a list of {_spelt(parts[0])}"
    return {str: "text", int: "a whole number", float: "a number", Any: "anything"}.get(hint, hint.__name__)


def _names(hint: Any) -> list[str]:
    return [name for part in get_args(hint) for name in _names(part)] or [getattr(hint, "__name__", "")]
