"""Checks the props of the constructs: their types, and the values that several of them take."""

from __future__ import annotations

import inspect
import reprlib
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, wraps
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from aws_cdk import Duration
from constructs import Construct

from dqgate_runtime import names
from dqgate_runtime.errors import InputError, did_you_mean

_MAX_TIMEOUT_MINUTES = 7 * 24 * 60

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


def require_choice(name: str, value: str, choices: Any) -> None:
    """Refuses a value that is not one of `choices`, a Literal type."""
    allowed = get_args(choices)
    if value not in allowed:
        raise InputError(
            f"{name}={value!r} is not one of {', '.join(allowed)}.{did_you_mean(str(value), allowed)}"
        )


def in_minutes(timeout: Duration) -> int:
    """Returns a timeout as Glue takes it."""
    if timeout.to_seconds() % 60:
        raise InputError(f"The timeout must be whole minutes, not {timeout.to_human_string()}.")
    return int(timeout.to_minutes())


def require_capacity(where: str, number_of_workers: int, timeout_minutes: float) -> None:
    """Refuses a number of workers or a timeout that Glue would refuse."""
    if number_of_workers < 2:
        raise InputError(f"{where}: Glue needs number_of_workers of 2 or more, not {number_of_workers}.")
    if not 1 <= timeout_minutes <= _MAX_TIMEOUT_MINUTES:
        raise InputError(f"{where}: the timeout must be from 1 minute to 7 days.")


def refuse_all(where: str, problems: Iterable[str]) -> None:
    """Raises one error that lists every problem, if there is any."""
    if lines := [f"{where}: {problem}" for problem in problems]:
        raise InputError("\n".join(lines))


def require_name(where: str, prop: str, name: str) -> None:
    """Refuses a name for a gate or a hub that the names of AWS resources could not hold."""
    if not names.is_gate_id(name):
        raise InputError(f"{where}: {prop}={name!r} must be plain text of {names.GATE_ID_RULE}.")


def check_argument_types(classes: Iterable[type]) -> None:
    """Makes the constructor and the public methods of each of these classes refuse a wrong type.

    Without it a string in place of a `Duration` would fail deep inside, as an AttributeError that names no prop.
    """
    for cls in classes:
        if not cls.__module__.startswith("dqgate_cdk."):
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
