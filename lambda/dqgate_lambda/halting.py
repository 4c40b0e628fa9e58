"""Stops the executions behind a closed gate, and redrives them once every gate that halts their machine is open."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.services import HubContract, errors_of, raise_any
from dqgate_runtime import names
from dqgate_runtime.aws import error_code
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.client import closed_message
from dqgate_runtime.gate.executions import Executions, StoppedExecution, redrive
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import clipped
from dqgate_runtime.gate.registry import HaltRegistration
from dqgate_runtime.gate.sharing import account_of, shared_halts
from dqgate_runtime.gate.table import ANNOUNCED_KEY, GateTable, Item, hub_partition, item_key

if TYPE_CHECKING:
    from types_boto3_stepfunctions import SFNClient

_THREADS = 8
# The gate is read again before each chunk, so that a long halt ends when the gate opens.
_CHUNK = 100
# Each round takes the executions that started, or could not be stopped, during the one before.
_ROUNDS = 4
_MAX_CAUSE = 32_768

# A resumed execution is forgotten, so its stop must be announced first. A notice that keeps failing
# must not hold it back for good, though.
_WAIT_FOR_NOTICE = timedelta(minutes=15)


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
    if not contract.gate.status().halts:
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


def resume(contract: HubContract, blocked_machines: set[str], *, notices_fail: bool) -> None:
    """Redrives what is due, and notes for the sweep whether anything still waits.

    `blocked_machines` collects the machines that a closed gate halts, so that a sweep looks at each once.
    """
    table, key = contract.gate.table, item_key(hub_partition(contract.gate.id), ANNOUNCED_KEY)
    stops = Executions(contract.gate).stops()
    resumed: set[str] = set()
    machines = {halt.state_machine_arn: halt for halt in (contract.halts() if stops else ()) if halt.resume}
    waiting = [stop for stop in stops if stop.state_machine_arn in machines]
    now = contract.gate.clock()
    due = [stop for stop in waiting if stop.announced or (notices_fail and now - stop.at > _WAIT_FOR_NOTICE)]

    def resume_machine(halt: HaltRegistration) -> None:
        resumed.update(_resume_machine(contract, halt, due, blocked_machines))

    errors = errors_of(partial(resume_machine, halt) for halt in machines.values())
    some_remain = len(resumed) < len(waiting)
    if some_remain != is_waiting(table.get(key)):
        table.write(table.update(key, {"waiting": {"BOOL": some_remain}}))
    raise_any(errors)


def is_waiting(announced_item: Item | None) -> bool:
    """Tells whether the last resume had to leave some executions stopped."""
    return bool((announced_item or {}).get("waiting", {}).get("BOOL"))


def _resume_machine(
    contract: HubContract,
    halt: HaltRegistration,
    stops: Sequence[StoppedExecution],
    blocked_machines: set[str],
) -> list[str]:
    """Returns the executions that it has dealt with."""
    services, machine_arn = contract.services, halt.state_machine_arn
    due = [stop for stop in stops if stop.state_machine_arn == machine_arn]
    if not due or machine_arn in blocked_machines:
        return []
    try:
        others = _other_gates(contract, machine_arn)
    except InputError:  # a newer dqgate has deployed one of them, and it may be closed
        return []
    states = services.as_role(halt.role_arn).stepfunctions

    outcomes, errors = {}, list[Exception]()
    for stop in due:
        services.require_time("resuming executions")
        try:
            outcomes[stop.execution_arn] = outcome = redrive(contract.gate, states, stop, others)
        except (BotoCoreError, ClientError) as error:
            errors.append(error)
            continue
        if outcome == "gate_closed":
            blocked_machines.add(machine_arn)
            break
    # A gate that closed during the last redrive may have listed the running executions just before it.
    if "redriven" in outcomes.values():
        # Another hub learns of the redrive from its event.
        own = filter(None, (services.contract(gate.id) for gate in (contract.gate, *others)))
        for closed in (each for each in own if each.gate.status().halts):
            again = Halt(closed)
            again.run()
            errors += again.failures.values()
    raise_any(errors)
    return [arn for arn, outcome in outcomes.items() if outcome in ("redriven", "gone")]


def _other_gates(contract: HubContract, machine_arn: str) -> list[Gate]:
    """Returns the other gates of the account that halt a state machine, whichever hub keeps them."""
    services, dynamodb = contract.services, contract.services.aws.dynamodb
    if not contract.registration.is_named or account_of(machine_arn) == services.account:
        ids = services.gates_that_halt(machine_arn)
    else:
        tables = (GateTable(dynamodb, hub.gate_table) for hub in services.registry.hubs())
        ids = [
            halt.gate_id for table in tables for halt in shared_halts(table, machine_arn, services.clock())
        ]
    found = (services.registry.gate(gate_id) for gate_id in ids if gate_id != contract.gate.id)
    return [services.gate_of(other) for other in found if other]
