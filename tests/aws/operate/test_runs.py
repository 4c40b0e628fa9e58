"""`dqgate run` and `dqgate wait`."""

import pytest
from moto.backends import get_backend

from dqgate_runtime.gate.record import RunFailure
from dqgate_runtime.runners import control
from tests.support import gates
from tests.support.environment import ACCOUNT, REGION


def job_that(deployed, kind, state):
    """Makes each run give this kind of verdict, or none, and end in this state."""

    def end(run):
        if kind:
            gate = deployed.orders.gate
            started = gates.begin(gate, run["Id"])
            gate.record_verdict(started, gates.summary(kind, run["Id"], deployed.clock()))
        run |= {"JobRunState": state} | ({"ErrorMessage": "What Glue said"} if state == "FAILED" else {})

    deployed.glue.on_poll = end


@pytest.mark.parametrize(("kind", "state", "code"), [("pass", "SUCCEEDED", 0), ("refused", "FAILED", 1)])
def test_run_exits_as_status_then_would(deployed, kind, state, code):
    job_that(deployed, kind, state)

    result = deployed.run("run orders", role="RunnerOfOrders")

    assert (result.code, deployed.run("status orders").code) == (code, code)
    assert result.out.startswith(f"The run jr_0 ended as {state}.")


def test_a_killed_run_does_not_pass_on_the_verdict_before_it(deployed, monkeypatch):
    deployed.judge("pass")
    deployed.clock.advance(minutes=1)
    job_that(deployed, None, "FAILED")
    unheard = deployed.run("run orders")

    def hub_hears_of_it(seconds):
        if deployed.glue.job_runs[deployed.orders.runner.job_name][0]["JobRunState"] == "FAILED":
            deployed.orders.gate.record_failure(RunFailure("jr_1", deployed.clock(), "failed"))

    monkeypatch.setattr(control.time, "sleep", hub_hears_of_it)
    heard = deployed.run("run orders --format json")

    assert unheard.code == 3
    assert "ended as FAILED, and the gate has no record of it yet." in unheard.err
    assert (heard.code, heard.json["reason"], heard.json["order_run_id"]) == (1, "run_failed", "jr_1")


def test_a_run_in_progress_is_followed_by_a_new_one(deployed):
    job_that(deployed, "pass", "SUCCEEDED")
    deployed.glue.start_job_run(deployed.orders.runner.job_name)

    impatient = deployed.run("run orders --no-wait")
    patient = deployed.run("run orders --format json")

    assert impatient.code == 3
    assert (patient.code, patient.json["run_id"]) == (0, "jr_1")


def test_wait_ends_when_the_gate_opens_or_the_time_is_up(deployed, monkeypatch):
    slept = []

    def sleep(seconds):
        slept.append(seconds)
        if sum(slept) > 20:
            deployed.judge("pass")

    monkeypatch.setattr(control.time, "sleep", sleep)
    late = deployed.run("wait orders --for 12s", role="ReaderOfOrders")
    assert (late.code, slept) == (1, [5, 5, 2])
    assert late.out.startswith("The time is up.\nThe gate of orders is closed.")

    opened = deployed.run("wait orders --for 1h --format json", role="ReaderOfOrders")
    assert (opened.code, opened.json["gate"], len(slept)) == (0, "open", 5)
    assert (deployed.run("wait orders --for 1h").code, len(slept)) == (0, 5)


@pytest.mark.parametrize("role", ["RunnerOfCustomers", "GatekeeperOfCustomers"])
def test_a_catalog_contract_is_run_by_the_hubs_evaluator(deployed, monkeypatch, role):
    states, evaluator = (
        deployed.account.clients.stepfunctions,
        deployed.assembly.one("AWS::StepFunctions::StateMachine"),
    )
    states.create_state_machine(name=evaluator.name, definition="{}", roleArn=evaluator.properties["RoleArn"])

    def evaluate(seconds):
        (execution,) = (
            get_backend("stepfunctions")[ACCOUNT][REGION].describe_state_machine(evaluator.arn).executions
        )
        deployed.judge("bad_table", deployed.customers)
        execution.status = "SUCCEEDED"

    monkeypatch.setattr(control.time, "sleep", evaluate)
    result = deployed.run("run customers --format json", role=role)

    assert (result.code, result.json["reason"]) == (1, "breached")


def test_run_passes_on_a_predicate_and_prefixes_and_refuses_blank_ones(deployed):
    job_that(deployed, "pass", "SUCCEEDED")

    blank = deployed.run("run orders --predicate ''")
    of_table = deployed.run("run customers --backfill 2026/", role="GatekeeperOfAll")
    narrowed = deployed.run("run orders --predicate 'day = 1' --backfill a/,b/", role="RunnerOfOrders")

    assert (blank.code, of_table.code, narrowed.code) == (2, 2, 0)
    assert [sent["Arguments"] for sent in deployed.glue.sent("StartJobRun")] == [
        {"--predicate": "day = 1", "--backfill": "a/,b/"}
    ]
