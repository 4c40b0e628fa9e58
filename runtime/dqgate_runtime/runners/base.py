"""The interface that every kind of contract implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, ClassVar

from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate.record import Command, CommandKind, RunFailure, VerdictSummary
from dqgate_runtime.gate.registry import GateRegistration

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import DataQualityResultFilterCriteriaTypeDef

COMMAND_ARGUMENT = "--order"

_ACTIVE_STATES = ("STARTING", "RUNNING", "STOPPING", "WAITING")
_FAILED_STATES = {
    "FAILED": "failed",
    "ERROR": "failed",
    "TIMEOUT": "timed out",
    "STOPPED": "was stopped",
    "EXPIRED": "expired in the queue",
}


def verb(kind: CommandKind) -> str:
    return "roll back" if kind == "rollback" else kind


class RunInProgress(UnfinishedError):
    """No run was started, because the contract allows one at a time and AWS counts one as running."""


@dataclass(frozen=True)
class Narrowing:
    """The part of the data that one run is to take."""

    predicate: str | None = None
    backfill: str | None = None
    """Prefixes of the source, with commas between them."""


EVERYTHING = Narrowing()


@dataclass(frozen=True)
class RunInfo:
    """A run as AWS describes it."""

    id: str
    state: str
    started_at: datetime
    ended_at: datetime | None = None
    error: str | None = None
    """AWS's message. It can quote rows, so it must not enter the gate, an event or a notice."""
    arguments: Mapping[str, str] = field(default_factory=dict)
    """Those that a job run was started with, without the job's defaults."""

    @property
    def command_id(self) -> str | None:
        """The command that the run was started to carry out."""
        return self.arguments.get(COMMAND_ARGUMENT)

    @property
    def was_one_too_many(self) -> bool:
        """Whether Glue accepted the run beside others and then failed it, which says nothing of the data."""
        return (self.error or "").lower().startswith("max concurrent runs exceeded")

    @property
    def active(self) -> bool:
        return self.state in _ACTIVE_STATES

    @property
    def failure(self) -> RunFailure | None:
        """What the gate should record if this run gave no verdict. None unless the run ended badly."""
        if self.state not in _FAILED_STATES:
            return None
        what = f"{_FAILED_STATES[self.state]} before giving a verdict"
        return RunFailure(self.id, self.ended_at or self.started_at, what)


class Runner(ABC):
    """Starts and inspects the runs of one deployed contract."""

    commands: ClassVar[tuple[CommandKind, ...]] = ()
    """The commands that a run of this kind can carry out."""
    has_row_tables: ClassVar[bool] = False
    """Whether dqgate's code sees the rows, and so can set some aside and write the hub's result tables."""
    records_own_verdict: ClassVar[bool] = True
    """Whether the gate shows the outcome of a run that succeeded by the time that the run has ended."""

    def __init__(self, registration: GateRegistration) -> None:
        self.registration = registration

    @property
    def job_name(self) -> str | None:
        """The Glue job that evaluates the contract, if a job does."""
        return None

    @abstractmethod
    def start(
        self, clients: Clients, command: Command | None = None, narrowing: Narrowing = EVERYTHING
    ) -> str:
        """Starts a run and returns an id that `describe` takes. May raise RunInProgress."""

    def require_narrowing(self, narrowing: Narrowing) -> None:
        """Raises an InputError unless a run of this kind can be narrowed so."""
        raise InputError(
            f"The job of {self.registration.contract} decides what it reads, so it takes no --predicate or --backfill."
        )

    @abstractmethod
    def describe(self, clients: Clients, run_id: str) -> RunInfo:
        """Asks AWS how a run stands. Takes an id from `start` or from the gate's record."""

    def active_run(self, clients: Clients) -> RunInfo | None:
        """Returns the run that keeps another from starting, if there is one."""
        return None

    @abstractmethod
    def results_filter(self) -> DataQualityResultFilterCriteriaTypeDef:
        """Returns the filter of ListDataQualityResults that finds this contract's results."""

    def breach_advice(self, verdict: VerdictSummary) -> list[str]:
        """Returns the steps that are particular to this kind when a verdict has closed the gate."""
        return []

    def landed_advice(self) -> list[str]:
        """Returns what this kind offers, besides a release, when a breach has landed."""
        return []

    def require_command(self, kind: CommandKind) -> None:
        """Raises an InputError that says what to do instead, unless a run can carry out this command."""
        if kind not in self.commands:
            raise InputError(self._instead_of(kind))

    def _instead_of(self, kind: CommandKind) -> str:
        return f"Contract {self.registration.contract} has no batch to {verb(kind)}."
