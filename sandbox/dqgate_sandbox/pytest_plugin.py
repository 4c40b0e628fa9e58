"""The `sandbox` fixture. pytest loads this module wherever dqgate is installed, so it imports little."""

from __future__ import annotations

import importlib.util
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from dqgate_sandbox import Sandbox


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Puts Node on the PATH before tests are collected.

    Importing `aws_cdk` needs Node, and a test module does that before any fixture runs.
    """
    if (
        not shutil.which("node")
        and importlib.util.find_spec("rattler")
        and importlib.util.find_spec("ministack")
    ):
        from dqgate_sandbox.tools import use_node

        use_node()


@pytest.fixture
def sandbox() -> Iterator[Callable[..., Sandbox]]:
    """Gives a function that takes what `Sandbox` takes, and returns a sandbox that is closed after the test."""
    from dqgate_sandbox import Sandbox

    with ExitStack() as opened:

        def start(*apps: Any, **options: Any) -> Sandbox:
            return opened.enter_context(Sandbox(*apps, **options))

        yield start
