"""Checks of the props that several constructs take."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, get_args

from aws_cdk import Duration

from dqgate_runtime import names
from dqgate_runtime.errors import InputError, did_you_mean

_MAX_TIMEOUT_MINUTES = 7 * 24 * 60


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
