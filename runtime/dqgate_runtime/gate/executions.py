"""Tracks Step Functions executions: which have got past a gate, which it has stopped, and when those resume."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from dqgate_runtime import names
from dqgate_runtime.aws import attempts
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import RECORD_FORMAT
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.gate.table import Item, item_key

if TYPE_CHECKING:
    from types_boto3_dynamodb.type_defs import TransactWriteItemTypeDef
    from types_boto3_stepfunctions import SFNClient

# A standard execution runs for at most a year, and can be redriven for 14 days after it ends.
_KEEP_PROGRESS = timedelta(days=366)
_KEEP_STOP = timedelta(days=14)

_SAME_STOP = "#token = :seen OR (attribute_exists(pk) AND attribute_not_exists(#token))"

Redrive = Literal["redriven", "gate_closed", "running", "gone"]

# The hub notes a stop before it makes it, and may be backing off for as long as its function runs.
_STOP_IN_FLIGHT = timedelta(minutes=15)
_LONGEST_WAIT = timedelta(hours=1)


@dataclass(frozen=True)
class ExecutionProgress:
    """Where an execution stands in relation to one gate."""

    passed: bool
    inside_run: bool


@dataclass(frozen=True)
class StepVisit:
    """One visit of an execution to a step. Its id stays the same when Step Functions retries the step."""

    id: str
    retries: int
    entered_at: datetime


@dataclass(frozen=True)
class StoppedExecution:
    """An execution that the gate has stopped, or is about to."""

    execution_arn: str
    state_machine_arn: str
    at: datetime
    token: str = "-"
    """Tells this stop from a later one of the same execution."""
    announced: bool = True


def places_partition(gate_id: str) -> str:
    return f"{gate_id}#places"


def stops_partition(gate_id: str) -> str:
    return f"{gate_id}#stops"


class Executions:
    """A gate's notes on executions. They lie in partitions that the contract's job cannot write."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._table = gate.table

    def admit(self, execution_arn: str, asked_at: datetime | None = None) -> GateStatus:
        """Reads the gate and notes whether the execution got past it, in one transaction.

        Were they two, the gate could close in between, and the halt would spare an execution that
        then goes on.
        """
        return self._admit(execution_arn, asked_at, None, goes_on=False)

    def enter_run(self, execution_arn: str, visit: StepVisit) -> None:
        """Notes that the execution is running the contract, which exempts it from halts."""
        self._count_run(execution_arn, 1, visit)

    def leave_run(
        self, execution_arn: str, visit: StepVisit, asked_at: datetime | None = None, *, goes_on: bool = False
    ) -> GateStatus:
        """Like `admit`, for an execution whose run has given a verdict, and that `goes_on` however the gate reads."""
        return self._admit(execution_arn, asked_at, visit, goes_on=goes_on)

    def abandon_run(self, execution_arn: str, visit: StepVisit) -> None:
        """Notes that the execution has left a run that gave no verdict, and so is not past the gate."""
        self._count_run(execution_arn, -1, visit)

    def progress(self, execution_arn: str) -> ExecutionProgress | None:
        """Returns None for an execution that has not come to the gate."""
        if item := self._table.get(self._progress_key(execution_arn)):
            return ExecutionProgress(item.get("passed", {}).get("BOOL", False), int(item["runs"]["N"]) > 0)
        return None

    def note_stop(self, execution_arn: str, state_machine_arn: str) -> None:
        attributes = {
            "machine": {"S": state_machine_arn},
            "at": {"S": self._gate.clock().isoformat()},
            "token": {"S": uuid.uuid4().hex},
            "announced": {"BOOL": False},
            **self._kept_for(_KEEP_STOP),
        }
        self._table.write(self._table.update(self._stop_key(execution_arn), attributes))

    def note_announced(self, stop: StoppedExecution) -> None:
        """Marks a stop as announced, unless the execution has been resumed or stopped again since."""
        attributes = {"announced": {"BOOL": True}, "token": {"S": stop.token}}
        key = self._stop_key(stop.execution_arn)
        self._table.write(self._table.update(key, attributes, condition="#token = :token"))

    def forget_stop(self, stop: StoppedExecution) -> None:
        """Deletes the note of a stop, unless the execution has been stopped again since."""
        dynamodb = self._table.dynamodb
        with suppress(dynamodb.exceptions.ConditionalCheckFailedException):
            dynamodb.delete_item(
                TableName=self._table.name,
                Key=self._stop_key(stop.execution_arn),
                ConditionExpression=_SAME_STOP,
                ExpressionAttributeNames={"#token": "token"},
                ExpressionAttributeValues={":seen": {"S": stop.token}},
            )

    def stops(self) -> list[StoppedExecution]:
        """Returns the executions that this gate stopped in the last 14 days and has not resumed."""
        stops = map(_stop_from, self._table.partition(stops_partition(self._gate.id)))
        # DynamoDB takes up to a few days to remove what has expired.
        return [stop for stop in stops if self._gate.clock() - stop.at < _KEEP_STOP]

    def _admit(
        self, execution_arn: str, asked_at: datetime | None, leaving: StepVisit | None, *, goes_on: bool
    ) -> GateStatus:
        for _ in attempts(f"pass gate {self._gate.id}"):
            record = self._gate.record()
            status = self._gate.status(record, asked_at)
            # One that is told of bad data and goes on has chosen to, and is not stopped.
            is_past = status.open or (goes_on and not status.halts)
            # A parallel branch may be past the gate, so a refusal outside a run leaves `passed` as it is.
            move = self._move(
                execution_arn, is_past if is_past or leaving else None, -1 if leaving else 0, leaving
            )
            # Transactions on one item conflict, so those who wait must not check the record that a run has to write.
            checks = [self._table.unchanged(self._gate.id, record)] if is_past else []
            if self._table.transact(*checks, move):
                break
        return status

    def _count_run(self, execution_arn: str, runs: int, visit: StepVisit) -> None:
        # As a transaction it carries a token, so that a request that boto3 sends twice counts once.
        for _ in attempts(f"note a run of gate {self._gate.id}"):
            if self._table.transact(self._move(execution_arn, False, runs, visit)):
                break

    def _move(
        self, execution_arn: str, passed: bool | None, runs: int, visit: StepVisit | None
    ) -> TransactWriteItemTypeDef:
        """Builds the write of an execution's progress. Runs are counted, as a Map state can be inside several."""
        key = self._progress_key(execution_arn)
        attributes = {
            **self._kept_for(_KEEP_PROGRESS),
            **({} if passed is None else {"passed": {"BOOL": passed}}),
        }
        # Iterations of a Map state can enter a step in the same millisecond, so only a retry is looked up.
        if (
            visit
            and visit.retries
            and visit.id in (self._table.get(key) or {}).get("steps", {}).get("SS", ())
        ):
            runs = 0
        counts = {"runs": {"N": str(runs)}, **({"steps": {"SS": [visit.id]}} if visit else {})}
        return {"Update": self._table.update(key, attributes, add=counts)}

    def _progress_key(self, execution_arn: str) -> Item:
        return item_key(places_partition(self._gate.id), execution_arn)

    def _stop_key(self, execution_arn: str) -> Item:
        return item_key(stops_partition(self._gate.id), execution_arn)

    def _kept_for(self, time: timedelta) -> Item:
        expiry = int((self._gate.clock() + time).timestamp())
        return {"format": {"N": str(RECORD_FORMAT)}, "expires": {"N": str(expiry)}}


def _stop_from(item: Item) -> StoppedExecution:
    return StoppedExecution(
        item["sk"]["S"],
        item["machine"]["S"],
        datetime.fromisoformat(item["at"]["S"]),
        item.get("token", {"S": "-"})["S"],
        item.get("announced", {"BOOL": True})["BOOL"],
    )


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
    """Tells whether the gate is open to a stopped execution, which counts as a consumer that has been waiting."""
    return gate.status(asked_at=max(stop.at, gate.clock() - _LONGEST_WAIT)).open


def holds_back(other: Gate, stop: StoppedExecution) -> bool:
    """Tells whether another gate of the same state machine is closed.

    One that has never run stops nothing, unless it has taken over a table from a gate that had.
    """
    record = other.record()
    status = other.status(record)
    is_new = status.reason == "no_verdict" and not record.state.holding("absence")
    return status.halts or not (is_new or lets_resume(other, stop))
