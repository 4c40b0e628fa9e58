"""One execution of a state machine: its status, its history and its progress."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dqgate_sandbox.arns import Arn, Json
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.events.delivery import Events
from dqgate_sandbox.stepfunctions.data import RUNTIME_ERROR, StateError
from dqgate_sandbox.stepfunctions.interpreter import AT_ONCE, Interpreter, Position, Steps, within
from dqgate_sandbox.stepfunctions.tasks import TaskRunner

_LONGEST_HISTORY = 25_000


@dataclass
class ExecutionServices:
    """What all executions share."""

    events: Events
    task_runner: Callable[[Json, str | None], TaskRunner]
    changes: Callable[[], int]
    callbacks: dict[str, Any]
    """By task token: the result or the StateError that was sent, or `...` while the task waits."""


class RunningMachine:
    """An execution. `description` is what DescribeExecution gives."""

    def __init__(self, services: ExecutionServices, machine: Json, arn: str, input_text: str) -> None:
        self._services, self.machine = services, dict(machine)  # an update does not reach a started execution
        self.description: Json = {
            "executionArn": arn,
            "stateMachineArn": machine["stateMachineArn"],
            "name": Arn.parse(arn).name,
            "startDate": time.time(),
            "input": input_text,
            "redriveCount": 0,
        }
        self.history: list[Json] = []
        self._definition = json.loads(machine["definition"])
        self._position = Position(self._definition["StartAt"], json.loads(input_text), {})
        self._steps: Steps | None = None
        self._steps_redrive = 0
        self.record("ExecutionStarted", input=input_text, roleArn=machine["roleArn"])
        self._set_status("RUNNING")

    @property
    def is_running(self) -> bool:
        return bool(self.description["status"] == "RUNNING")

    def step(self) -> float | None:
        """Goes as far as it can, and returns the time at which it next wants to wake."""
        if self._steps and (not self.is_running or self._steps_redrive != self.description["redriveCount"]):
            self._steps.close()  # which stops the jobs and executions that it was waiting for
            self._steps = None
        if self.is_running and self._steps is None:
            language = self._definition.get("QueryLanguage", "JSONPath")
            steps = Interpreter(self, language, self._services.changes).run(self._definition, self._position)
            self._steps = within(self._definition.get("TimeoutSeconds"), steps)
            self._steps_redrive = self.description["redriveCount"]
        try:
            while self.is_running and self._steps:
                if len(self.history) >= _LONGEST_HISTORY:
                    raise StateError(RUNTIME_ERROR, f"The history has reached {_LONGEST_HISTORY:,} events.")
                if (due := next(self._steps)) != AT_ONCE:
                    return due
        except StopIteration as end:
            self.end("SUCCEEDED", output=json.dumps(end.value, separators=(",", ":")))
        except StateError as error:
            timed_out = error.error == "States.Timeout" and "TimeoutSeconds" in self._definition
            self.end("TIMED_OUT" if timed_out else "FAILED", error=error.error, cause=error.cause)
        except Exception as error:
            self.end("FAILED", error=RUNTIME_ERROR, cause=f"The sandbox failed: {error!r}")
            raise
        return None

    def end(self, status: str, **outcome: str) -> None:
        if self.is_running:
            self.record(f"Execution{status.title().replace('_', '')}", **outcome)
            self.description |= {"stopDate": time.time(), **outcome}
            self._set_status(status)

    def redrive(self) -> None:
        for key in ("stopDate", "error", "cause"):
            self.description.pop(key, None)
        self.description |= {"redriveCount": self.description["redriveCount"] + 1, "redriveDate": time.time()}
        self.record("ExecutionRedriven", redriveCount=self.description["redriveCount"])
        self._set_status("RUNNING")

    def _set_status(self, status: str) -> None:
        is_redrivable = status not in ("RUNNING", "SUCCEEDED") and self.machine["type"] == "STANDARD"
        self.description |= {
            "status": status,
            "redriveStatus": "REDRIVABLE" if is_redrivable else "NOT_REDRIVABLE",
        }
        if self.machine["type"] == "STANDARD":
            arn = self.description["executionArn"]
            detail = {
                key: int(value * 1000) if key.endswith("Date") else value
                for key, value in self.description.items()
            }
            kind = "Step Functions Execution Status Change"
            self._services.events.emit(Arn.parse(arn).env, "aws.states", kind, detail, [arn])

    # For the interpreter

    def context(self) -> Json:
        description = self.description
        return {
            "Execution": {
                "Id": description["executionArn"],
                "Name": description["name"],
                "Input": json.loads(description["input"]),
                "RoleArn": self.machine["roleArn"],
                "StartTime": iso_time(description["startDate"]),
                "RedriveCount": description["redriveCount"],
            },
            "StateMachine": {"Id": self.machine["stateMachineArn"], "Name": self.machine["name"]},
        }

    def record(self, event_type: str, **details: Any) -> None:
        _, is_about_state, change = event_type.partition("State")
        key = f"state{change}" if is_about_state else event_type[0].lower() + event_type[1:]
        event = {"id": len(self.history) + 1, "type": event_type, "timestamp": time.time()}
        self.history.append(event | {f"{key}EventDetails": details})

    def run_task(self, resource: str, arguments: Any, role: str | None, token: str) -> Steps:
        runner, callbacks = self._services.task_runner(self.machine, role), self._services.callbacks
        if not resource.endswith(".waitForTaskToken"):
            return (yield from runner.run(resource, arguments))
        callbacks[token] = ...
        try:
            yield from runner.run(resource, arguments)
            while callbacks[token] is ...:
                yield None
        finally:
            answer = callbacks.pop(token)
        if isinstance(answer, StateError):
            raise answer
        return answer
