"""Resumes an execution that a gate stopped. The hub and `dqgate resume` both do it here."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from dqgate_runtime import names
from dqgate_runtime.gate.executions import Executions, StoppedExecution
from dqgate_runtime.gate.gate import Gate

if TYPE_CHECKING:
    from types_boto3_stepfunctions import SFNClient

Redrive = Literal["redriven", "gate_closed", "running", "gone"]

# The hub notes a stop before it makes it, and may be backing off for as long as its function runs.
_STOP_IN_FLIGHT = timedelta(minutes=15)
_LONGEST_WAIT = timedelta(hours=1)


def redrive(gate: Gate, states: SFNClient, stop: StoppedExecution, others: Sequence[Gate] = ()) -> Redrive:
    """Redrives the execution and forgets its stop. After `gate_closed` and `running`, the stop stays noted.

    A redrive starts past any `require_open()`, so it also waits for `others`, the other gates that halt
    the same state machine. All are read anew each time, as one may close in the middle of a long resume.
    """
    if not lets_resume(gate, stop) or any(holds_back(other, stop) for other in others):
        return "gate_closed"
    outcome: Redrive = "gone"
    try:
        execution = states.describe_execution(executionArn=stop.execution_arn)
        if execution["status"] == "RUNNING" and gate.clock() - stop.at < _STOP_IN_FLIGHT:
            return "running"
        # It may have ended by itself just before the stop, or someone may have dealt with it since.
        if execution["status"] == "ABORTED" and execution.get("error") == names.GATE_CLOSED_ERROR:
            states.redrive_execution(executionArn=stop.execution_arn)
            outcome = "redriven"
    except (states.exceptions.ExecutionDoesNotExist, states.exceptions.ExecutionNotRedrivable):
        pass
    Executions(gate).forget_stop(stop)
    return outcome


def lets_resume(gate: Gate, stop: StoppedExecution) -> bool:
    """Reads the gate as for a consumer that has been waiting, or a table that is always written would resume none."""
    return gate.status(asked_at=max(stop.at, gate.clock() - _LONGEST_WAIT)).open


def holds_back(other: Gate, stop: StoppedExecution) -> bool:
    """Tells whether another gate of the same state machine is closed. One that has never run stops nothing."""
    status = other.status()
    return status.halts or (status.reason != "no_verdict" and not lets_resume(other, stop))


def is_halting(gate: Gate) -> bool:
    """Reads the gate and tells whether it stops executions."""
    return gate.status().halts
