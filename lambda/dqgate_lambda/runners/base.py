"""The interface that the hub needs from every kind of contract."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from dqgate_lambda.services import HubContract, Services
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import DqgateError, InputError
from dqgate_runtime.gate.executions import StepVisit
from dqgate_runtime.gate.record import GateState, VerdictSummary
from dqgate_runtime.runners import RunInfo


class StillRunning(DqgateError):
    """The verdict that a step waits for has not come yet. Step Functions retries on this class's name."""


class RunFailed(DqgateError):
    """A run ended without a verdict. Step Functions knows the error by this class's name."""


class HubRunner(ABC):
    """Brings the ends of one contract's runs to its gate. The runtime's `Runner` starts them."""

    def __init__(self, contract: HubContract) -> None:
        self.contract = contract
        self.gate = contract.gate
        self.registration = contract.registration

    @classmethod
    def of_job(cls, services: Services, job_name: str) -> Sequence[HubRunner]:
        """Returns runners for the contracts of this kind that a Glue job evaluates."""
        return ()

    @abstractmethod
    def poll(self, state: GateState) -> None:
        """Asks Glue how the latest run ended, in case no event said so, and tells the gate."""

    def catch_up(self) -> None:  # noqa: B027
        """Brings the gate up to date with what the hub must fetch: runs that have ended, and changes of the data."""

    def seek_verdict(self, asked_at: datetime | None) -> bool:
        """Starts a run for a consumer of an `unjudged` gate, if the hub can. Returns whether to wait for it."""
        return False

    def is_due_to_be_judged(self, state: GateState) -> bool:
        """Tells whether the hub should start a run although no one has asked for one."""
        return False

    def note_data_event(self, event: Mapping[str, Any]) -> None:  # noqa: B027
        """Takes an event of S3 or of the Data Catalog about the contract's data."""

    def note_run_ended(self, run: RunInfo) -> None:
        """Tells the gate of a run that ended badly. The gate ignores one that had given its verdict."""
        if run.failure:
            self.gate.record_failure(run.failure)

    def waived_in_verdicts(self) -> frozenset[str]:
        """Returns the ids of the waived rules, if a verdict of this kind is stored with its waivers applied."""
        return self.gate.record().waived(self.gate.clock())

    def start_evaluation(self, attempt_key: str, visit: StepVisit | None, predicate: str | None) -> str:
        """Starts an evaluation for a workflow step and returns its id. The same key gives the same run."""
        raise self._has_no_evaluations()

    def finish_evaluation(self, run_id: str) -> VerdictSummary | None:
        """Records an evaluation's verdict, and returns it. Raises StillRunning or RunFailed if it has none."""
        raise self._has_no_evaluations()

    @cached_property
    def _clients(self) -> Clients:
        """Clients that act as the contract's own role."""
        return self.contract.services.as_role(str(self.registration.starter_role_arn), patient=False)

    def _has_no_evaluations(self) -> InputError:
        return InputError(f"{self.registration.contract} is not a catalog contract.")
