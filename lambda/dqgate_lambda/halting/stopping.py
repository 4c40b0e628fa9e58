"""Stops the executions behind a closed gate."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.services import HubContract, raise_any
from dqgate_runtime import names
from dqgate_runtime.aws import error_code
from dqgate_runtime.gate.client import closed_message
from dqgate_runtime.gate.executions import Executions
from dqgate_runtime.gate.record import clipped
from dqgate_runtime.gate.redrive import is_halting
from dqgate_runtime.gate.registry import HaltRegistration

if TYPE_CHECKING:
    from types_boto3_stepfunctions import SFNClient

_THREADS = 8
# The gate is read again before each chunk, so that a long halt ends when the gate opens.
_CHUNK = 100
# Each round takes the executions that started, or could not be stopped, during the one before.
_ROUNDS = 4
_MAX_CAUSE = 32_768


class Halt:
    """One attempt to stop everything behind a gate. It can be broken off and taken up again."""

    def __init__(self, contract: HubContract) -> None:
        self._contract = contract
        self._machines_left: list[HaltRegistration] | None = None
        self.failures: dict[str, Exception] = {}
        """What went wrong, by the ARN of the execution or state machine."""

    @property
    def finished(self) -> bool:
        return self._machines_left == []

    def run(self, seconds: float = float("inf")) -> None:
        """Stops executions until none is left or the time is up. One machine's errors do not spare the next."""
        deadline = time.monotonic() + seconds
        if self._machines_left is None:
            self._machines_left = self._contract.halts()
        while self._machines_left and time.monotonic() < deadline:
            halt = self._machines_left[0]
            try:
                if not self._halt_machine(halt, deadline):
                    return
            except (BotoCoreError, ClientError) as error:
                self.failures[halt.state_machine_arn] = error
            del self._machines_left[0]

    def _halt_machine(self, halt: HaltRegistration, deadline: float) -> bool:
        """Returns False if the deadline cut it short."""
        services = self._contract.services
        services.require_time(f"halting {halt.state_machine_arn}")
        states = services.as_role(halt.role_arn).stepfunctions
        settled: set[str] = set()
        for _ in range(_ROUNDS):
            running = [arn for arn in _running(states, halt.state_machine_arn) if arn not in settled]
            for start in range(0, len(running), _CHUNK):
                if time.monotonic() >= deadline:
                    return False
                services.require_time(f"halting {halt.state_machine_arn}")
                chunk = running[start : start + _CHUNK]
                self.failures = {arn: error for arn, error in self.failures.items() if arn not in chunk}
                self.failures |= _stop(self._contract, halt, states, chunk)
            settled |= set(running) - self.failures.keys()
            if not running:
                break
        return True


def halt_newcomer(contract: HubContract, execution_arn: str) -> None:
    """Stops an execution that has just started, which ListExecutions may not show yet."""
    if not is_halting(contract.gate):
        return
    machine_arn = execution_arn.replace(":execution:", ":stateMachine:", 1).rpartition(":")[0]
    for halt in contract.halts():
        if halt.state_machine_arn == machine_arn:
            states = contract.services.as_role(halt.role_arn).stepfunctions
            raise_any(list(_stop(contract, halt, states, [execution_arn]).values()))


def _running(states: SFNClient, machine_arn: str) -> list[str]:
    """Lists the running executions in full before any is stopped, as stopping shifts the pages."""
    pages = states.get_paginator("list_executions").paginate(
        stateMachineArn=machine_arn, statusFilter="RUNNING", PaginationConfig={"PageSize": 1000}
    )
    return [execution["executionArn"] for page in pages for execution in page["executions"]]


def _stop(
    contract: HubContract, halt: HaltRegistration, states: SFNClient, arns: Sequence[str]
) -> dict[str, Exception]:
    """Stops those of the executions that are behind the gate. Returns the errors, by execution."""
    status, executions = contract.gate.status(), Executions(contract.gate)
    if not status.halts:
        return {}
    cause = clipped(closed_message(contract.registration.contract, status), _MAX_CAUSE)

    def stop(arn: str) -> Exception | None:
        try:
            progress = executions.progress(arn)
            is_behind_gate = progress.passed and not progress.inside_run if progress else not halt.guarded
            if is_behind_gate:
                # Noted first: a stop that went unnoted would never be announced or resumed.
                executions.note_stop(arn, halt.state_machine_arn)
                states.stop_execution(executionArn=arn, error=names.GATE_CLOSED_ERROR, cause=cause)
        except (BotoCoreError, ClientError) as error:
            return None if error_code(error) == "ExecutionDoesNotExist" else error
        return None

    with ThreadPoolExecutor(_THREADS) as pool:
        return {arn: error for arn, error in zip(arns, pool.map(stop, arns), strict=True) if error}
