"""Checks the settings of a Glue job and of a hub."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

from dqgate_runtime import names
from dqgate_runtime.errors import InputError, did_you_mean

_FLEX_WORKERS = ("G.1X", "G.2X")
_RESERVED_ARGUMENT = re.compile(
    r"--(plan|scriptLocation|deployment(-\d+)?|order|predicate|backfill|job-bookmark-option|JOB_\w+)"
)
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)


def require_choice(name: str, value: str, choices: Any) -> None:
    """Refuses a value that is not one of `choices`, a Literal type."""
    allowed = get_args(choices)
    if value not in allowed:
        raise InputError(
            f"{name}={value!r} is not one of {', '.join(allowed)}.{did_you_mean(str(value), allowed)}"
        )


def require_name(prop: str, name: str) -> None:
    """Refuses a name for a gate or a hub that the names of AWS resources could not hold."""
    if not names.is_gate_id(name):
        raise InputError(f"{prop} {name!r} must be plain text of {names.GATE_ID_RULE}.")


def whole_minutes(timeout: timedelta) -> int:
    if timeout % _MINUTE:
        raise InputError(f"The timeout must be whole minutes, not {timeout.total_seconds():g} seconds.")
    return timeout // _MINUTE


def timeout_minutes(timeout: timedelta) -> int:
    """Returns the timeout of a run as Glue takes it."""
    minutes = whole_minutes(timeout)
    if not _MINUTE <= timeout <= 7 * _DAY:
        raise InputError("The timeout must be from 1 minute to 7 days.")
    return minutes


def retention_days(retention: timedelta) -> int:
    if retention % _DAY or retention < _DAY:
        raise InputError("row_retention must be whole days, and at least one.")
    return retention.days


def require_workers(number_of_workers: int) -> None:
    if number_of_workers < 2:
        raise InputError(f"Glue needs number_of_workers of 2 or more, not {number_of_workers}.")


def require_flex_worker(worker_type: str) -> None:
    if worker_type not in _FLEX_WORKERS:
        raise InputError(f"flex needs worker_type {' or '.join(_FLEX_WORKERS)}, not {worker_type}.")


def check_arguments(arguments: Mapping[str, str]) -> None:
    """Refuses an argument that Glue would ignore, or that would change what dqgate's job does."""
    for name, value in arguments.items():
        if not name.startswith("--"):
            raise InputError(
                f"In `arguments`, a name begins with --, such as {{'--{name.lstrip('-')}': '{value}'}}."
            )
        if _RESERVED_ARGUMENT.fullmatch(name):
            raise InputError(f"dqgate sets {name} itself. Leave it out of `arguments`.")


def local_file(entry: str | Path) -> Path | None:
    """Checks one of `jars` or `python_modules`. Returns the file to upload, or None if Glue fetches it."""
    if isinstance(entry, str) and ("://" in entry or not entry.endswith((".jar", ".whl"))):
        if "," in entry:
            raise InputError(f"Glue would split {entry!r} at its comma. Name one file or version.")
        return None
    path = Path(entry)
    if path.suffix == ".whl":
        raise InputError(
            "pip reads a wheel's version from its file name, which CDK replaces with a hash. "
            f"Put {path.name} in S3, and give its s3:// URI."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a local jar or an s3:// URI.")
    return path


def refuse_role_of(account: str) -> None:
    """Refuses a role that is known to be in another account than its contract."""
    raise InputError(f"The role is in account {account}, and Glue takes only one of its own.")


def check_sweep_interval(interval: timedelta) -> None:
    if interval % _MINUTE or not _MINUTE <= interval <= 60 * _MINUTE:
        raise InputError("sweep_interval must be 1 to 60 whole minutes.")


def require_standard_topic(*, is_fifo: bool) -> None:
    if is_fifo:
        raise InputError("CloudWatch alarms cannot notify a FIFO topic. Give a standard one.")
