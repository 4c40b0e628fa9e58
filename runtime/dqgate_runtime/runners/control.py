"""Starts a contract's runs and waits for them, on behalf of a person or an orchestrator."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from itertools import chain, repeat

from dqgate_runtime import names
from dqgate_runtime.aws import Clients, FunctionError
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.chain import gate_of
from dqgate_runtime.gate.client import read_own_gate
from dqgate_runtime.gate.record import Command
from dqgate_runtime.gate.registry import GateRegistration, Registry
from dqgate_runtime.gate.status import GateStatus, timestamp
from dqgate_runtime.runners import RunInfo, RunInProgress, runner_for
from dqgate_runtime.runners.base import EVERYTHING, Narrowing

_POLL_SECONDS = 5
# A minute. Glue can count a run against the limit of one for some seconds after it has ended, and its event
# takes some seconds to reach the hub.
_POLLS_AFTER_AN_END = 12


class RunControl:
    """Starts and follows the runs of one deployed contract, of any kind."""

    def __init__(self, registration: GateRegistration, clients: Clients) -> None:
        self._name = registration.contract
        self._clients = clients
        self._runner = runner_for(registration)
        self._gate = gate_of(registration, clients)

    def require_idle(self) -> None:
        if run := self._runner.active_run(self._clients):
            raise self._in_progress(run)

    def start(self, command: Command | None = None, narrowing: Narrowing | None = None) -> str:
        """Starts a run, which carries out the command if there is one, and returns its id."""
        if command:
            self._runner.require_command(command.kind)
        if narrowing:
            self._runner.require_narrowing(narrowing)
        for _ in range(_POLLS_AFTER_AN_END):
            try:
                if self._runner.registration.hub_starts and not command:
                    return self._ask_hub(narrowing or EVERYTHING)
                return self._runner.start(self._clients, command, narrowing or EVERYTHING)
            except RunInProgress:
                run = self._runner.active_run(self._clients)
            if run and command and run.command_id == command.id:  # boto3 sent the request twice
                return run.id
            if run:
                raise self._in_progress(run)
            time.sleep(_POLL_SECONDS)
        raise UnfinishedError(
            f"Glue says that too many runs are going to start one of {self._name}. Try again shortly."
        )

    def _ask_hub(self, narrowing: Narrowing) -> str:
        gate_id = self._gate.id
        hub = Registry(self._clients.ssm).hub(self._runner.registration.hub_id)
        try:
            function = hub.function(names.run_alias(gate_id))
            return str(
                self._clients.invoke(function, action="start", gate=gate_id, **asdict(narrowing))["run_id"]
            )
        except FunctionError as error:
            kind = RunInProgress if error.kind == RunInProgress.__name__ else UnfinishedError
            raise kind(f"The hub started no run of {gate_id}. {error}") from error

    def run_to_end(self, tell: Callable[[str], object], narrowing: Narrowing | None = None) -> RunInfo:
        """Starts a run, and more while it leaves a backlog. Returns once the gate shows the last one's outcome.

        A run in progress may have listed the source before the newest files arrived, so it does not count.
        This waits for its end and starts another. `tell` receives a sentence at each step.
        """
        while True:
            run, narrowing = self._run_once(tell, narrowing), None
            record = self._gate.record()
            if not record.state.backlog or record.pause(self._gate.clock()) or record.state.above:
                return run
            tell("More data waits.")

    def _run_once(self, tell: Callable[[str], object], narrowing: Narrowing | None) -> RunInfo:
        while True:
            try:
                run_id = self.start(narrowing=narrowing)
                break
            except RunInProgress:
                if earlier := self._runner.active_run(self._clients):
                    tell(f"Run {earlier.id} is in progress. Waiting for its end, to start another.")
                    self.wait_for_end(earlier.id)
        tell(f"Started run {run_id}. Waiting for its end; an interruption leaves it running.")
        run = self.wait_for_end(run_id)
        if run.state != "SUCCEEDED" or not self._runner.records_own_verdict:
            self._wait_until_recorded(run)
        return run

    def wait_for_end(self, run_id: str) -> RunInfo:
        # Often at first, as a run in the sandbox takes only seconds.
        pauses = chain(repeat(0.5, 60), repeat(_POLL_SECONDS))
        while (run := self._runner.describe(self._clients, run_id)).active:
            time.sleep(next(pauses))
        return run

    def wait_until_open(self, limit: timedelta) -> GateStatus:
        """Reads the gate until it is open or the time is up, and returns the last reading."""
        registration, asked_at, seconds_left = (
            self._runner.registration,
            self._gate.clock(),
            limit.total_seconds(),
        )
        deadline = time.monotonic() + seconds_left
        while not (status := read_own_gate(registration, self._clients, asked_at)).open and seconds_left > 0:
            pause = min(_POLL_SECONDS, seconds_left)
            time.sleep(pause)
            seconds_left = min(seconds_left - pause, deadline - time.monotonic())
        return status

    def _wait_until_recorded(self, run: RunInfo) -> None:
        """Waits for the hub to record a run. Until then the gate shows the verdict before it."""
        # A run that failed may be noted under another id. For one that succeeded, no run beside it stands in.
        has_failed = run.state != "SUCCEEDED"
        for _ in range(_POLLS_AFTER_AN_END):
            ends = self._gate.record().state.ended
            if any(
                end.run.id.partition("#")[0] == run.id or (has_failed and end.at >= run.started_at)
                for end in ends
            ):
                return
            time.sleep(_POLL_SECONDS)
        raise UnfinishedError(
            f"Run {run.id} of {self._name} ended as {run.state}, and the gate has no record of it yet.\n"
            f"Look again shortly: dqgate status {self._gate.id}"
        )

    def _in_progress(self, run: RunInfo) -> RunInProgress:
        command = self._gate.record().pending_command(run.command_id or "")
        doing = (
            f"is carrying out the {command.kind} that {command.by} asked for"
            if command
            else "may change the gate"
        )
        return RunInProgress(
            f"The job of {self._name} has been running since {timestamp(run.started_at)} "
            f"(run {run.id}), and {doing}. A contract has one run at a time, so nothing was started.\n"
            f"When it has ended, look again: dqgate status {self._gate.id}"
        )
