"""Interprets the States Language.

An execution is a generator. When it has to wait, it yields the time at which it wants to go on, or None
if it waits for something else to happen.
"""

from __future__ import annotations

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from dqgate_sandbox.arns import Json
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.stepfunctions.data import RUNTIME_ERROR, Flow, JsonataFlow, JsonPathFlow, StateError

Steps = Generator[float | None, None, Any]
AT_ONCE = 0.0


@dataclass
class Position:
    """How far a machine, or one branch of it, has got. A redrive goes on from here."""

    state: str | None
    """None once it has ended, and `data` is its output."""
    data: Any
    variables: Json
    branches: list[Position] = field(default_factory=list)


class ExecutionHooks(Protocol):
    """What the interpreter needs of its execution."""

    def context(self) -> Json: ...

    def record(self, event_type: str, **details: Any) -> None: ...

    def run_task(self, resource: str, arguments: Any, role: str | None, token: str) -> Steps: ...


@dataclass
class Interpreter:
    """Takes one execution from state to state."""

    execution: ExecutionHooks
    language: str
    changes: Callable[[], int]
    """Counts the times that the world has changed in a way for which a retrier may be waiting."""

    def run(self, machine: Json, position: Position) -> Steps:
        while position.state is not None:
            name, state = position.state, machine["States"][position.state]
            self.execution.record(f"{state['Type']}StateEntered", name=name, input=json.dumps(position.data))
            context = self.execution.context() | {
                "State": {"Name": name, "EnteredTime": iso_time(), "RetryCount": 0}
            }
            kind = JsonataFlow if state.get("QueryLanguage", self.language) == "JSONata" else JsonPathFlow
            flow = kind(state, position.data, context, position.variables)
            position.data, position.state = yield from self._visit(flow, position)
            position.branches = []
            self.execution.record(f"{state['Type']}StateExited", name=name, output=json.dumps(position.data))
            yield AT_ONCE
        return position.data

    def _visit(self, flow: Flow, position: Position) -> Steps:
        """Returns the state's output and the name of the next state."""
        state = flow.state
        match state["Type"]:
            case "Fail":
                raise StateError(flow.setting("Error") or "", flow.setting("Cause") or "")
            case "Choice":
                rule = next(filter(flow.chooses, state["Choices"]), state)
                if rule is state and "Default" not in state:
                    raise StateError("States.NoChoiceMatched", "No rule of a Choice state matched.")
                return flow.output(flow.arguments(), rule), rule.get("Next", state.get("Default"))
            case "Wait":
                moment = flow.setting("Timestamp")
                due = (
                    datetime.fromisoformat(moment).timestamp()
                    if moment
                    else time.time() + flow.setting("Seconds")
                )
                while time.time() < due:
                    yield due
            case "Task" | "Parallel" | "Map":
                try:
                    return (yield from self._with_retries(flow, position)), state.get("Next")
                except StateError as error:
                    catcher = _first_match(state, "Catch", error)
                    if catcher is None:
                        raise
                    return flow.caught({"Error": error.error, "Cause": error.cause}, catcher), catcher["Next"]
        return flow.output(state.get("Result", flow.arguments()), state), state.get("Next")

    def _with_retries(self, flow: Flow, position: Position) -> Steps:
        retries: Counter[int] = Counter()
        due, waiting_on = 0.0, None
        while True:
            try:
                work = self._task(flow) if flow.state["Type"] == "Task" else self._branches(flow, position)
                return flow.output((yield from work), flow.state)
            except StateError as error:
                retrier = _first_match(flow.state, "Retry", error)
                if retrier is None:
                    raise
                # A try that came early, because the world changed, is not counted.
                if retrier is not waiting_on or time.time() >= due:
                    if retries[id(retrier)] >= retrier.get("MaxAttempts", 3):
                        raise
                    pause = (
                        retrier.get("IntervalSeconds", 1)
                        * retrier.get("BackoffRate", 2) ** retries[id(retrier)]
                    )
                    due, waiting_on = time.time() + min(pause, retrier.get("MaxDelaySeconds", pause)), retrier
                    retries[id(retrier)] += 1
            position.branches = []
            flow.context["State"]["RetryCount"] = retries.total()
            seen = self.changes()
            while time.time() < due and self.changes() == seen:
                yield due

    def _task(self, flow: Flow) -> Steps:
        resource, token = flow.state["Resource"], uuid.uuid4().hex
        flow.context["Task"] = {"Token": token}
        arguments, role = flow.arguments(), (flow.setting("Credentials") or {}).get("RoleArn")
        self.execution.record("TaskScheduled", resource=resource, parameters=json.dumps(arguments))
        try:
            task = self.execution.run_task(resource, arguments, role, token)
            result = yield from within(flow.setting("TimeoutSeconds"), task)
        except StateError as error:
            self.execution.record("TaskFailed", resource=resource, error=error.error, cause=error.cause)
            raise
        self.execution.record("TaskSucceeded", resource=resource, output=json.dumps(result))
        return result

    def _branches(self, flow: Flow, position: Position) -> Steps:
        state = flow.state
        if state["Type"] == "Parallel":
            machines = state["Branches"]
            inputs = [flow.arguments()] * len(machines)
        else:
            if unknown := state.keys() & {"ItemReader", "ItemBatcher", "ResultWriter"}:
                raise StateError(RUNTIME_ERROR, f"The sandbox does not emulate a Map state's {min(unknown)}.")
            items = flow.setting("Items")
            items = flow.arguments() if items is None else items
            if not isinstance(items, list):
                raise StateError(RUNTIME_ERROR, f"A Map state needs an array, and got {json.dumps(items)}.")
            inputs = [flow.item_input({"Index": index, "Value": item}) for index, item in enumerate(items)]
            machines = [state.get("ItemProcessor") or state["Iterator"]] * len(inputs)
        # After a redrive, the branches are where they were.
        position.branches = position.branches or [
            Position(machine["StartAt"], data, dict(flow.variables))
            for machine, data in zip(machines, inputs, strict=True)
        ]
        with ExitStack() as started:
            running = [
                started.enter_context(closing(steps)) for steps in map(self.run, machines, position.branches)
            ]
            yield from _together(running, flow.setting("MaxConcurrency") or len(running))
        return [branch.data for branch in position.branches]


def within(seconds: float | None, steps: Steps) -> Steps:
    """Takes the steps, and fails with States.Timeout if they are still waiting after so many seconds."""
    if seconds is None:
        return (yield from steps)
    deadline = time.time() + seconds
    with closing(steps):
        try:
            while True:
                due = next(steps)
                if due != AT_ONCE and time.time() >= deadline:
                    raise StateError("States.Timeout", f"Still waiting after {seconds} seconds.")
                yield deadline if due is None else min(due, deadline)
        except StopIteration as end:
            return end.value


def _together(running: list[Steps], limit: int) -> Steps:
    while running:
        timers: list[float] = []
        for branch in running[:limit]:
            try:
                if (due := next(branch)) is not None:
                    timers.append(due)
            except StopIteration:
                running.remove(branch)
                timers.append(AT_ONCE)
        yield min(timers, default=None)


def _first_match(state: Json, field_name: str, error: StateError) -> Json | None:
    handlers = state.get(field_name, ())
    return next((handler for handler in handlers if error.matches(handler["ErrorEquals"])), None)
