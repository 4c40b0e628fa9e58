"""What each kind of contract can do: start a run, find how it ended, and carry out a command."""

from __future__ import annotations

from collections.abc import Mapping

from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.runners.base import RunInfo, RunInProgress, Runner
from dqgate_runtime.runners.catalog import CatalogRunner
from dqgate_runtime.runners.jobs import EtlRunner, QualityNodeRunner, TeamJobRunner

__all__ = ["RunInProgress", "RunInfo", "Runner", "runner_for"]

_RUNNERS: Mapping[str, type[Runner]] = {
    "etl": EtlRunner,
    "catalog": CatalogRunner,
    "job": TeamJobRunner,
    "quality_node": QualityNodeRunner,
}


def runner_for(registration: GateRegistration) -> Runner:
    """Returns the runner for the registration's kind of contract."""
    return _RUNNERS[registration.kind](registration)
