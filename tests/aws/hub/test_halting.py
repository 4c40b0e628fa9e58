import json
import random
from contextlib import suppress
from datetime import timedelta

import botocore.endpoint
import pytest

from dqgate_lambda.runners.base import RunFailed
from dqgate_runtime import GateClosed, names
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.executions import ExecutionProgress, Executions
from tests.support.gates import begin, run_to_verdict
from tests.support.stub_service import Refusal, StubService


class StatesStub(StubService):
    """moto has neither throttling nor redrive."""

    service = "stepfunctions"

    def __init__(self, clock):
        super().__init__()
        self.clock, self.executions, self.throttled_share = clock, {}, 0
        self._random = random.Random(4)

    def answer(self, operation, request):
        if self._random.random() < self.throttled_share:
            raise Refusal("ThrottlingException")
        return super().answer(operation, request)

    def add(self, machine_arn, count):
        for number in range(count):
            arn = f"{machine_arn.replace(':stateMachine:', ':execution:')}:{number}"
            fields = {"name": str(number), "status": "RUNNING", "startDate": self.clock()}
            self.executions[arn] = {"executionArn": arn, "stateMachineArn": machine_arn, **fields}

    def statuses(self):
        return [execution["status"] for execution in self.executions.values()]

    def list_executions(self, stateMachineArn, statusFilter, maxResults, nextToken="0"):
        wanted = (stateMachineArn, statusFilter)
        found = [
            execution
            for execution in self.executions.values()
            if (execution["stateMachineArn"], execution["status"]) == wanted
        ]
        end = int(nextToken) + min(maxResults, 300)
        return {
            "executions": found[int(nextToken) : end],
            **({"nextToken": str(end)} if end < len(found) else {}),
        }

    def stop_execution(self, executionArn, error, cause):
        self.executions[executionArn] |= {"status": "ABORTED", "error": error}
        return {"stopDate": self.clock()}

    def describe_execution(self, executionArn):
        return self.executions[executionArn]

    def redrive_execution(self, executionArn, clientToken):
        del self.executions[executionArn]["error"]
        self.executions[executionArn]["status"] = "RUNNING"
        return {"redriveDate": self.clock()}


@pytest.fixture
def states(hub, monkeypatch):
    with StatesStub(hub.clock) as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL_SFN", stub.url)
        for name in ("orders", "refunds"):
            run_to_verdict(hub.gate(name), "pass")
        yield stub


def state(name, retries=0):
    return {"Name": name, "EnteredTime": "2026-03-02T03:00:00.000Z", "RetryCount": retries}


def turn(hub, name, kind):
    run_to_verdict(hub.gate(name), kind)
    hub.changed(name)


def test_a_thousand_executions_are_all_stopped_with_three_in_ten_calls_throttled(hub, states, monkeypatch):
    backoffs = []
    monkeypatch.setattr(
        botocore.endpoint, "time", type("NoWait", (), {"sleep": staticmethod(backoffs.append)})
    )
    states.add(hub.machine_arn("Plain"), 1000)
    states.throttled_share = 0.3
    turn(hub, "orders", "refused")
    assert states.statuses() == ["ABORTED"] * 1000
    assert len(backoffs) > 300


def test_a_halt_that_runs_out_of_time_fails_and_its_retry_finishes(hub, states):
    states.add(hub.machine_arn("Plain"), 120)
    hub.services.seconds_left = lambda: 5 if states.sent("StopExecution") else 900
    with pytest.raises(UnfinishedError, match="Out of time"):
        turn(hub, "orders", "refused")
    assert states.statuses().count("RUNNING") == 20
    hub.services.seconds_left = lambda: 900
    hub.changed("orders")
    assert set(states.statuses()) == {"ABORTED"}


def test_reopening_redrives_only_what_the_gate_stopped(hub, states):
    states.add(hub.machine_arn("Plain"), 3)
    turn(hub, "orders", "refused")
    _, failed_by_itself, stopped_by_hand = states.executions.values()
    failed_by_itself["status"], stopped_by_hand["error"] = "FAILED", "Cancelled"
    turn(hub, "orders", "pass")
    assert states.statuses() == ["RUNNING", "FAILED", "ABORTED"]
    assert Executions(hub.gate("orders")).stops() == []


def test_nothing_is_redriven_without_resume(hub, states):
    states.add(hub.machine_arn("Plain"), 1)
    turn(hub, "refunds", "refused")
    turn(hub, "refunds", "pass")
    assert states.statuses() == ["ABORTED"]


def test_a_redrive_waits_for_every_gate_that_halts_the_machine(hub, states):
    states.add(hub.machine_arn("Plain"), 1)
    for name, kind in (("orders", "refused"), ("refunds", "refused"), ("orders", "pass")):
        turn(hub, name, kind)
    assert states.statuses() == ["ABORTED"]
    turn(hub, "refunds", "pass")
    hub.sweep()
    assert states.statuses() == ["RUNNING"]


def test_only_executions_that_are_past_their_gate_are_stopped(hub):
    run_to_verdict(hub.gate("orders"), "pass")
    past, not_yet, running_the_job, waiting = (hub.start("Guarded") for _ in range(4))
    for execution in (past, running_the_job):
        hub.ask("require_open", "orders", execution)
    hub.ask("enter_run", "orders", running_the_job)
    run_to_verdict(hub.gate("orders"), "refused")
    with suppress(GateClosed):
        hub.ask("require_open", "orders", waiting)
    hub.changed("orders")
    states = [hub.state_of(execution) for execution in (past, not_yet, running_the_job, waiting)]
    assert states == ["ABORTED", "RUNNING", "RUNNING", "RUNNING"]


def test_an_execution_that_starts_behind_a_closed_gate_is_stopped_until_an_override(hub):
    gate = hub.gate("orders")
    run_to_verdict(gate, "refused")

    def started():
        execution = hub.start("Plain")
        hub.handle({"action": "execution_started", "gate": gate.id, "execution": execution})
        return hub.state_of(execution)

    assert started() == "ABORTED"
    gate.override("open", by="on-call", reason="month end", expires_at=hub.clock() + timedelta(hours=1))
    assert started() == "RUNNING"


def test_parallel_branches_of_one_execution_do_not_hide_each_other(hub):
    run_to_verdict(hub.gate("orders"), "pass")
    in_a_map, one_branch_past = hub.start("Guarded"), hub.start("Guarded")
    for _ in range(2):
        hub.ask("enter_run", "orders", in_a_map, state=state("enter"))
    hub.ask("leave_run", "orders", in_a_map, run={}, fail_if_closed=True, state=state("leave"))
    hub.ask("require_open", "orders", one_branch_past)
    run_to_verdict(hub.gate("orders"), "refused")
    with suppress(GateClosed):
        hub.ask("require_open", "orders", one_branch_past)
    hub.changed("orders")
    assert (hub.state_of(in_a_map), hub.state_of(one_branch_past)) == ("RUNNING", "ABORTED")


def test_a_stop_that_lands_after_the_gate_has_reopened_is_still_redriven(hub, states):
    states.add(hub.machine_arn("Plain"), 1)
    (arn,) = states.executions
    Executions(hub.gate("orders")).note_stop(arn, hub.machine_arn("Plain"))
    hub.changed("orders")
    states.stop_execution(arn, "GateClosed", "")
    hub.sweep()
    assert states.statuses() == ["RUNNING"]


def test_the_catcher_of_a_run_that_died_is_not_stopped_when_the_gate_then_closes(hub):
    gate, execution = hub.gate("orders"), hub.start("Guarded")
    run_to_verdict(gate, "pass")
    hub.ask("enter_run", "orders", execution)
    died = begin(gate)
    with pytest.raises(RunFailed):
        hub.ask("leave_run", "orders", execution, run={"Error": "States.TaskFailed"}, fail_if_closed=True)
    hub.handle(hub.glue.job_event(gate.id, died.id, "FAILED"))
    assert (gate.status().reason, hub.state_of(execution)) == ("run_failed", "RUNNING")
    assert Executions(gate).progress(execution) == ExecutionProgress(passed=False, inside_run=False)


def test_another_hub_with_a_newer_format_fails_no_sweep_and_its_gate_counts_as_closed(hub, states):
    newer = {"format": 99, "gate_id": "other-00000000"}
    for name, value in (
        (names.gate_parameter("other-00000000"), newer | {"hub_id": "00000000"}),
        (names.halts_path("other-00000000") + "/0", newer | {"state_machine_arn": hub.machine_arn("Plain")}),
    ):
        hub.session.client("ssm").put_parameter(Name=name, Type="String", Value=json.dumps(value))
    states.add(hub.machine_arn("Plain"), 1)
    turn(hub, "orders", "refused")
    run_to_verdict(hub.gate("orders"), "pass")
    hub.handle(hub.glue.job_event("other-00000000", "jr_1", "FAILED"))
    hub.sweep()
    assert (states.statuses(), hub.metrics()["Sweeps",]) == (["ABORTED"], 1)
