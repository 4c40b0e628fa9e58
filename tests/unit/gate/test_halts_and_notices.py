"""Halts, resumes and notices when calls race, hang or repeat."""

import json
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from dqgate_lambda import sweep
from dqgate_lambda.notices.announcing import Cursor
from dqgate_lambda.runners.base import RunFailed, StillRunning
from dqgate_runtime import GateClosed
from dqgate_runtime.errors import InputError, UnfinishedError
from tests.support.gates import begin, summary
from tests.unit.gate import growth
from tests.unit.gate.cloud import Killed, refusal
from tests.unit.gate.world import WHO


def step_state(name, retries=0):
    return {"state": {"Name": name, "EnteredTime": "2026-03-02T03:00:00Z", "RetryCount": retries}}


def fail_on(world, operation, error):
    def hook(called):
        if called == operation:
            raise error

    world.cloud.before_call = hook


def test_a_new_gate_refuses_its_readers_and_stops_nothing_until_it_has_bad_news(world):
    execution, orders = world.execution(), world.deploy("halt_downstream")
    world.halts(orders)
    world.handle({"action": "execution_started", "gate": orders.id, "execution": execution})
    world.sweep()
    with pytest.raises(GateClosed):
        world.step("require_open", orders)
    assert (world.states(execution), world.notices) == (["RUNNING"], [])
    orders.start()
    orders.kill()
    world.sweep()
    assert (world.states(execution), world.headlines) == (["ABORTED"], ["run failed, gate CLOSED"])
    assert f"{execution} (resumes when the gate opens)" in world.notices[0]["Message"]


def test_executions_that_start_behind_a_closed_gate_share_the_next_sweeps_notice(world):
    orders = world.deploy("halt_downstream")
    world.halts(orders, resume=False)
    orders.run("bad")
    world.stream(orders)
    for _ in range(25):
        world.handle({"action": "execution_started", "gate": orders.id, "execution": world.execution()})
    world.sweep()
    world.sweep()
    assert world.headlines == ["breached, gate CLOSED", "25 executions stopped, gate CLOSED"]
    assert "- and 5 more" in world.notices[1]["Message"]
    assert "dqgate resume orders --region us-east-1" in world.notices[1]["Message"]


def test_a_stop_that_was_refused_is_not_announced_as_made(world):
    orders, execution = world.deploy("halt_downstream"), world.execution()
    world.halts(orders)
    orders.run("bad")
    fail_on(world, "stop_execution", refusal("AccessDeniedException"))
    with pytest.raises(Exception, match="AccessDenied"):
        world.stream(orders)
    assert [execution in notice["Message"] for notice in world.notices] == [False]


@pytest.mark.parametrize(
    ("obstacle", "state"), [("a dead invocation's claim", "ABORTED"), ("SNS", "RUNNING")]
)
def test_a_resume_waits_for_the_notice_of_the_stop_unless_notices_keep_failing(world, obstacle, state):
    orders, execution = world.deploy("halt_downstream"), world.execution()
    world.halts(orders)
    orders.run("bad")
    fail_on(world, "publish", refusal("InternalError"))
    with suppress(ClientError):
        world.stream(orders)
    world.clock.advance(minutes=20)
    orders.gate.release_landed_breach(**WHO)
    if obstacle != "SNS":
        Cursor(orders.gate).claim()
    with suppress(ClientError):
        world.stream(orders)
    assert world.states(execution) == [state]


def test_a_deployment_that_closes_or_opens_a_gate_is_announced(world):
    for enforce in (False, True, False):
        table = world.deploy("halt_downstream", table="customers", enforce=enforce)
        if not world.notices:
            table.run("bad")
        world.sweep()
        world.sweep()
    assert world.headlines == ["breached, gate open", "breached, gate CLOSED", "breached, gate open"]
    assert "A deployment has closed it." in world.notices[1]["Message"]
    assert [event["gate"] for kind, event in world.cloud.events if "Change" in kind] == [
        "open",
        "closed",
        "open",
    ]


def test_a_resume_ends_when_the_gate_closes_again_and_forgets_no_execution(world):
    orders, executions = world.deploy("halt_downstream"), [world.execution() for _ in range(5)]
    world.halts(orders)
    orders.run("bad")
    world.stream(orders)
    orders.gate.release_landed_breach(**WHO)

    def breach_again(operation):
        if operation == "redrive_execution":
            world.cloud.after_call = None
            orders.run("bad")
            world.stream(orders)

    world.cloud.after_call = breach_again
    world.stream(orders)
    assert (set(world.states(*executions)), world.cloud.redrives.total()) == ({"ABORTED"}, 1)
    orders.gate.release_landed_breach(**WHO)
    world.stream(orders)
    assert set(world.states(*executions)) == {"RUNNING"}


def test_a_redrive_that_crosses_a_closing_is_stopped_at_once(world):
    orders, execution = world.deploy("halt_downstream"), world.execution()
    world.halts(orders)
    orders.run("bad")
    world.stream(orders)
    orders.gate.release_landed_breach(**WHO)

    def close_just_before(operation):
        if operation == "redrive_execution":
            world.cloud.before_call = None
            orders.override("close")
            world.stream(orders)

    world.cloud.before_call = close_just_before
    world.stream(orders)
    assert (world.states(execution), world.cloud.stops[execution]) == (["ABORTED"], 2)


@pytest.mark.parametrize("tries", [[0, 1], [1]], ids=["reply lost", "request lost"])
def test_a_retried_step_does_not_change_which_executions_are_halted(world, tries):
    orders, execution = world.deploy("halt_downstream"), world.execution()
    world.halts(orders, guarded=True)

    def retried(action, **fields):
        for retries in tries:
            world.step(action, orders, execution, **fields, **step_state(action, retries))

    retried("enter_run")
    orders.run("good")
    retried("leave_run", run={}, fail_if_closed=True)
    orders.run("bad")
    world.sweep()
    assert world.states(execution) == ["ABORTED"]


def test_a_transient_error_in_starting_an_evaluation_closes_the_gate_only_on_the_last_retry(world):
    table = world.deploy("halt_downstream", table="customers")
    table.run("good")
    fail_on(world, "start_data_quality_ruleset_evaluation_run", refusal("OperationTimeoutException"))
    with pytest.raises(UnfinishedError):
        table.start(**step_state("start", 4))
    assert table.reads == ("open", "passed")
    with pytest.raises(RunFailed):
        table.start(**step_state("start", 5))
    assert table.reads == ("closed", "run_failed")


def test_the_sweep_halts_first_and_gives_up_on_a_glue_that_hangs(world):
    contracts, execution = (
        [world.deploy("quarantine", f"gate-{number}") for number in range(8)],
        world.execution(),
    )
    world.halts(contracts[0])
    contracts[0].run("good")
    world.clock.advance(hours=27)
    seen_by_glue = []

    def hang(operation):
        if operation == "get_job_runs":
            seen_by_glue.extend(world.states(execution))
            raise ReadTimeoutError(endpoint_url="glue")

    world.cloud.before_call = hang
    with pytest.raises(UnfinishedError, match="3 steps failed"):
        world.sweep()
    assert seen_by_glue == ["ABORTED"] * 3


@pytest.mark.parametrize("error", [Killed(), refusal("AccessDeniedException")])
def test_a_sweep_that_did_not_finish_its_halts_is_not_counted(world, error):
    orders = world.deploy("halt_downstream")
    world.halts(orders)
    orders.run("bad")
    fail_on(world, "list_executions", error)
    with suppress(type(error)):
        world.sweep()
    assert "Sweeps" not in [datum["MetricName"] for datum in world.cloud.metrics]


def test_a_registration_that_cannot_be_read_is_named_and_spares_the_other_gates(world):
    orders = world.deploy("halt_downstream")
    orders.run("bad")
    stored = json.loads(world.cloud.parameters["/dqgate/gates/orders/orders"])
    world.cloud.parameters["/dqgate/gates/odd/odd"] = json.dumps(stored | {"terms": {"enforce": "no"}})
    with pytest.raises(
        InputError, match=r"/dqgate/gates/odd/odd cannot be read: `terms\.enforce` must be true or false"
    ):
        world.sweep()
    assert world.headlines == ["breached, gate CLOSED"]


def test_a_gate_that_stays_closed_sends_one_reminder_a_day(world):
    world.deploy("halt_downstream").run("bad")
    for _ in range(50):
        world.sweep()
        world.clock.advance(hours=1)
    assert world.headlines == ["breached, gate CLOSED", *["reminder, breached, gate CLOSED"] * 2]


@pytest.mark.parametrize(("bad_data", "notices"), [("odd", 4), ("bad", 6)])
@pytest.mark.parametrize("settles_by", ["a second pass", "time"])
def test_a_feed_that_alternates_is_told_as_bad_until_a_pass_has_lasted(world, bad_data, notices, settles_by):
    table = world.deploy("halt_downstream", table="customers")
    for data in ["good", bad_data] * 10 + ["good"]:
        table.run(data)
        world.stream(table)
        world.clock.advance(minutes=30)
    assert (len(world.notices), sum("Change" in kind for kind, _ in world.cloud.events)) == (notices, 21)
    assert "keeps alternating" in world.notices[-1]["Message"]
    table.run("good") if settles_by == "a second pass" else world.clock.advance(hours=6)
    world.sweep()
    world.sweep()
    assert world.headlines[notices:] == ["passed, gate open"]
    table.run(bad_data)
    world.stream(table)
    assert world.headlines[notices + 1 :] == [world.headlines[1]]


@pytest.mark.parametrize(
    ("gaps_in_hours", "silent_days"),
    [([], 36), ([1] * 9, 1.1), ([24, 24, 72, 24], 12.1)],
    ids=["new", "hourly", "weekdays"],
)
def test_a_feed_that_is_silent_far_longer_than_its_rhythm_gets_one_notice(world, gaps_in_hours, silent_days):
    orders = world.deploy("quarantine", max_age=None)
    for hours in (0, *gaps_in_hours):
        world.clock.advance(hours=hours)
        orders.run("good")
    heard = []
    for share in (0.8, 0.2, 5):
        world.clock.advance(days=share * silent_days)
        orders.run()
        world.sweep()
        heard.append(world.headlines[1:])
    assert heard == [[], *[["no new data for a long time, gate open"]] * 2]


def test_run_task_waits_until_a_backlog_has_drained(world):
    orders = world.deploy("quarantine")
    run = begin(orders.gate)
    orders.gate.record_verdict(run, summary("pass", run.id, world.clock()), backlog=True)
    orders.start("good")
    orders.run_until("loading")
    with pytest.raises(StillRunning):
        world.step("leave_run", orders, run={}, fail_if_closed=True)
    orders.run_until()
    assert world.step("leave_run", orders, run={}, fail_if_closed=True)["gate"] == "open"


def test_peoples_decisions_are_not_taken_for_a_feed_that_alternates(world):
    table = world.deploy("halt_downstream", table="customers")
    table.run("good")
    for _ in range(3):
        table.override("close")
        table.gate.clear_overrides(**WHO)
    table.run("bad")
    world.stream(table)
    assert len(world.notices) == 8
    assert not any("keeps alternating" in notice["Message"] for notice in world.notices)


def test_chat_gets_chatbots_format_in_which_users_text_stays_text(world, monkeypatch):
    monkeypatch.setenv("CHAT_TOPIC_ARN", "chat")
    world.deploy("quarantine").gate.override("close", by="me", reason="``` <!channel> & all", expires_at=None)
    world.sweep()
    email, chat = world.cloud.published
    assert "Account 123456789012, region us-east-1." in email["Message"]
    assert (chat["TopicArn"], chat["MessageAttributes"]) == ("chat", email["MessageAttributes"])
    message = json.loads(chat["Message"])
    content = message["content"]
    assert (message["version"], message["source"], content["description"].count("`")) == ("1.0", "custom", 6)
    assert "&lt;!channel&gt; &amp; all" in content["description"]
    assert (
        content["nextSteps"][0]
        == 'To lift it: `dqgate override orders --clear --reason "..." --region us-east-1`'
    )


def test_a_sweep_makes_under_one_call_for_each_idle_contract_and_grows_in_line_otherwise(world):
    small, large = growth.count_calls(20), growth.count_calls(60)
    assert large["idle sweep"] < 60
    assert all(large[work] <= 3 * small[work] for work in small)


def test_every_idle_gate_of_a_large_hub_has_its_turn(world):
    contracts = [world.deploy("quarantine", f"gate-{number}") for number in range(sweep.SMALL_HUB + 1)]
    for contract in contracts:
        contract.start()
        contract.kill()
    for _ in range(sweep.TURNS):
        world.sweep()
    assert {contract.reads for contract in contracts} == {("closed", "run_failed")}
