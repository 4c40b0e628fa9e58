"""Runs a synthesized app on one machine: its jobs, functions, event rules and state machines.

Needs the `sandbox` extra. What `__all__` names is public. The modules are internal.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqgate_sandbox.contracts import SandboxContract
    from dqgate_sandbox.errors import SandboxError, SandboxWarning
    from dqgate_sandbox.events.delivery import SentNotice
    from dqgate_sandbox.runs import CommandResult, FinishedRun, SandboxExecution
    from dqgate_sandbox.sandbox import Sandbox

__all__ = [
    "CommandResult",
    "FinishedRun",
    "Sandbox",
    "SandboxContract",
    "SandboxError",
    "SandboxExecution",
    "SandboxWarning",
    "SentNotice",
]


def __getattr__(name: str) -> Any:
    """Imports the public names on first use, as pytest and the worker processes import this package too."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module("dqgate_sandbox.sandbox"), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"The sandbox needs {error.name}. Install dqgate with its sandbox extra. "
            "In a clone: pip install '.[sandbox]'",
            name=error.name,
        ) from error
