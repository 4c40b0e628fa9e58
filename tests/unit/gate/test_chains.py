"""A gate is open only while no gate above it is closed."""

import json

import pytest

from dqgate_lambda.runners.base import RunFailed, StillRunning
from dqgate_runtime import GateClosed, gate_status, names, require_open
from dqgate_runtime.gate.client import read_gate
from tests.unit.gate import growth
from tests.unit.gate.world import WHO


def layer(world, name, *above, **more):
    """Deploys a contract with a target of its own, and lands a good batch."""
    contract = world.deploy("halt_downstream", name, target=name, above=above, **more)
    contract.run("good")
    return contract


@pytest.fixture
def lake(world):
    layers = layer(world, "bronze"), layer(world, "silver", "bronze"), layer(world, "gold", "silver")
    world.drain_stream()
    world.cloud.published.clear()
    return layers


def test_a_closing_two_layers_up_is_read_before_any_event_and_no_job_loads(world, lake):
    bronze, silver, gold = lake
    bronze.run("bad")
    status = gold.gate.status()
    assert (status.reason, status.closed_by, status.halts) == ("upstream_closed", ("bronze",), True)
    with pytest.raises(GateClosed, match=r"Gate bronze, above this one, is closed.*gatekeeper is platform"):
        world.step("require_open", gold)
    silver.run("good")
    assert (len(silver.target), silver.gate.state().failure) == (1, None)
    bronze.gate.release_landed_breach(**WHO)
    assert gold.reads == ("open", "passed")


@pytest.mark.parametrize("hub_hears_by", ["drain_stream", "sweep"])
def test_one_incident_halts_and_resumes_what_is_below_and_is_one_story(world, lake, hub_hears_by):
    bronze, _, gold = lake
    world.halts(gold)
    execution = world.execution()
    bronze.run("bad")
    getattr(world, hub_hears_by)()
    world.clock.advance(hours=24)
    world.sweep()
    assert world.states(execution) == ["ABORTED"]
    assert world.headlines == ["breached, gate CLOSED", "reminder, breached, gate CLOSED"]
    assert "- gold, of platform\n    halts arn:aws:states" in world.notices[0]["Message"]
    bronze.gate.release_landed_breach(**WHO)
    getattr(world, hub_hears_by)()
    assert (world.states(execution), len(world.notices)) == (["RUNNING"], 3)


def test_each_owner_below_hears_once_with_the_root_cause(world, lake):
    for name in ("sales", "returns"):
        layer(world, name, "gold", gatekeeper="finance")
    world.drain_stream()
    world.cloud.published.clear()
    lake[0].run("bad")
    world.drain_stream()
    world.sweep()
    assert world.headlines == ["breached, gate CLOSED", "a gate above is closed, gate CLOSED"]
    assert "Gate bronze, above this one, is closed" in world.notices[1]["Message"]


@pytest.mark.parametrize("hub_hears_by", ["drain_stream", "sweep"])
def test_verdicts_that_grew_old_during_an_incident_above_page_no_one_unless_they_stay_so(
    world, lake, hub_hears_by
):
    bronze, silver, gold = lake
    sales = [layer(world, name, "gold", gatekeeper="finance") for name in ("sales", "returns")]
    hub_hears = getattr(world, hub_hears_by)
    bronze.run("bad")
    hub_hears()
    world.clock.advance(days=3)
    bronze.run("good")
    world.sweep()
    world.cloud.published.clear()

    bronze.gate.release_landed_breach(**WHO)
    for below in (silver, gold):
        hub_hears()
        assert below.reads == ("closed", "stale")
        below.run("good")
    hub_hears()
    assert world.headlines == ["passed, gate open"]

    world.clock.advance(hours=6)
    world.sweep()
    assert world.headlines[1:] == ["verdict too old, gate CLOSED"] * len(sales)


def test_the_gate_directly_below_a_removed_one_sends_the_reminders(world, lake):
    world.destroy(lake[0])
    world.sweep()
    world.cloud.published.clear()
    world.clock.advance(hours=24)
    world.sweep()
    assert world.headlines == ["reminder, a gate above is closed, gate CLOSED"]
    assert "dqgate silver" in world.notices[0]["Subject"]


def test_a_trouble_of_its_own_comes_first_and_both_are_root_causes_below(world, lake):
    bronze, silver, gold = lake
    silver.run("bad")
    bronze.run("bad")
    assert (silver.reads[1], gold.gate.status().closed_by) == ("breach_landed", ("bronze", "silver"))


@pytest.mark.parametrize(("middle", "is_open"), [({"follow": False}, True), ({"enforce": False}, False)])
def test_a_gate_that_cleans_shields_those_below_and_one_on_trial_does_not(world, lake, middle, is_open):
    bronze, _, gold = lake
    silver = layer(world, "silver", "bronze", **middle)
    bronze.run("bad")
    assert (silver.gate.status().open, gold.gate.status().open) == (True, is_open)


def test_an_opening_by_hand_covers_only_the_incident_above_that_was_known(world, lake):
    bronze, silver, gold = lake
    bronze.run("bad")
    silver.override("open", hours=2)
    assert (silver.reads[1], gold.reads[1]) == ("overridden", "passed")
    bronze.run("bad")
    assert gold.reads[1] == "upstream_closed"


@pytest.mark.parametrize("fault", ["removed", "deleted table", "newer format", "circle"])
def test_a_gate_above_that_cannot_be_read_counts_as_closed(world, lake, fault):
    bronze, _, gold = lake
    if fault == "removed":
        world.destroy(bronze)
    elif fault == "deleted table":
        world.deploy("halt_downstream", "bronze", gate_table="gone")
        world.cloud.deleted_tables.add("gone")
    elif fault == "newer format":
        world.cloud.parameters[names.gate_parameter("bronze")] = '{"format": 99}'
    else:
        world.deploy("halt_downstream", "bronze", target="bronze", above=("gold",))
    assert (gold.reads[1], gold.gate.status().halts) == ("upstream_closed", True)


def test_a_changed_table_above_stops_nothing_and_a_consumer_below_has_it_judged(world):
    raw = world.deploy("halt_downstream", "raw", table="customers")
    raw.run("good")
    silver = layer(world, "silver", "raw")
    raw.write("day=1/a.json")
    world.deliver()
    assert (silver.reads[1], silver.gate.status().halts) == ("upstream_closed", False)
    silver.run("good")
    with pytest.raises(StillRunning):
        world.step("require_open", silver)
    raw.end(next(reversed(world.cloud.evaluations)), "good")
    world.drain_stream()
    assert (silver.reads[1], world.cloud.calls["start_job_run"]) == ("passed", 1)


@pytest.mark.parametrize("hub_hears_by", ["drain_stream", "sweep"])
def test_with_run_on_arrival_a_contract_runs_when_the_one_above_lands_rows_or_reopens(world, hub_hears_by):
    bronze = layer(world, "bronze")
    silver = world.deploy(
        "halt_downstream", "silver", target="silver", above=("bronze",), run_on_arrival=True
    )

    def starts_after(event):
        event()
        world.cloud.calls.clear()
        for _ in range(2):
            getattr(world, hub_hears_by)()
            if (runs := world.cloud.job_runs["dqgate-silver"]) and runs[0]["JobRunState"] == "RUNNING":
                silver.run()
        return world.cloud.calls["start_job_run"]

    assert starts_after(lambda: None) == 1
    assert starts_after(bronze.run) == 0
    assert starts_after(lambda: bronze.run("good")) == 1
    assert starts_after(lambda: bronze.run("bad")) == 0
    assert starts_after(lambda: bronze.gate.release_landed_breach(**WHO)) == 1


def test_a_reading_takes_a_call_for_each_level_and_a_closing_grows_with_the_gates_that_it_reaches(world):
    small, large = growth.count_chain_calls(21, levels=5), growth.count_chain_calls(61, levels=5)
    assert large["reading the lowest gate"] <= 5 + 2
    assert large["closing the root"] <= 3.2 * small["closing the root"]
    assert large["idle sweep"] < 61


def is_running(job):
    return any(run["JobRunState"] == "RUNNING" for run in job.cloud.job_runs[names.job_name(job.id)])


@pytest.fixture
def other_account(world):
    return world.beside_another_account()


def test_a_gate_on_trial_hides_no_closing_from_another_account(world, other_account):
    root = layer(other_account, "root")
    layer(other_account, "trial", "root", enforce=False)
    far = layer(world, "far", "222222222222/trial")
    root.run("bad")
    assert (far.reads, far.gate.status().halts) == (("closed", "upstream_closed"), True)


def test_a_new_breach_in_another_account_ends_an_opening_below_it(world, other_account):
    root, far = layer(other_account, "root"), layer(world, "far", "222222222222/root")
    root.run("bad")
    far.override("open", hours=5)
    assert far.reads == ("open", "overridden")
    root.run("bad")
    assert far.reads == ("closed", "upstream_closed")


def test_a_job_below_a_table_that_is_always_written_loads_after_the_verdict_that_it_waited_for(world):
    table = world.deploy("halt_downstream", "stream", table="events")
    table.run("good")
    silver = layer(world, "silver", "stream")
    table.write("day=1/a.json")
    table.deliver()
    world.handle({"action": "start", "gate": silver.id})
    assert not is_running(silver)

    run_id = table.start()
    table.write("day=1/b.json")
    table.deliver()
    table.end(run_id, "good")
    world.drain_stream()
    assert is_running(silver)
    silver.run("new")
    assert len(silver.target) == 2


def test_a_job_that_waits_for_a_table_which_was_never_judged_has_it_judged(world):
    world.deploy("halt_downstream", "raw", table="events")
    silver = layer(world, "silver", "raw")
    world.handle({"action": "start", "gate": silver.id})
    assert world.cloud.asked_of_evaluator == ["raw"]


def test_a_run_above_that_began_first_and_ends_last_starts_the_job_below(world):
    team = world.deploy("halt_downstream", "team", job="nightly")
    silver = world.deploy("halt_downstream", "silver", above=("team",), run_on_arrival=True)
    summary = team.judge(slow := team.start(), "good")
    team.run("good")
    world.drain_stream()
    silver.run("good")
    team.finish(slow, summary)
    world.drain_stream()
    assert is_running(silver)


def test_run_task_has_a_changed_table_above_judged_before_it_starts_a_job(world):
    table = world.deploy("halt_downstream", "raw", table="events")
    table.run("good")
    team = world.deploy("halt_downstream", "team", job="nightly", above=("raw",))
    table.write("day=1/a.json")
    table.deliver()
    with pytest.raises(StillRunning):
        world.step("enter_run", team)
    table.end(next(reversed(world.cloud.evaluations)), "good")
    assert world.step("enter_run", team) == {}


def test_a_step_fails_if_its_job_was_turned_away_by_a_gate_that_has_opened_since(world):
    table = world.deploy("halt_downstream", "raw", table="events")
    team = world.deploy("halt_downstream", "team", job="nightly", above=("raw",))
    team.run("good")
    team.gate.turn_away(run := team.start(), team.gate.read_upstream(None), hub_starts_runs=False)
    table.run("good")
    failed = {"Error": "States.TaskFailed", "Cause": json.dumps({"Id": run.id})}
    with pytest.raises(RunFailed):
        world.step("leave_run", team, run=failed, fail_if_closed=True)


@pytest.mark.parametrize("gate", ["raw", "silver"])
def test_pythons_require_open_has_a_changed_table_judged_and_gate_status_only_reads(world, gate):
    table = world.deploy("halt_downstream", "raw", table="events", max_age=None)
    table.run("good")
    layer(world, "silver", "raw", max_age=None)
    table.write("day=1/a.json")
    table.deliver()
    assert (gate_status(gate, session=world.cloud).open, len(world.cloud.evaluations)) == (False, 1)
    for _ in range(2):
        with pytest.raises(GateClosed):
            require_open(gate, session=world.cloud)
    _, asked_for = world.cloud.evaluations
    table.end(asked_for, "good")
    assert require_open(gate, session=world.cloud).open


def test_a_reader_that_waits_gets_past_a_table_that_is_always_written(world):
    table = world.deploy("halt_downstream", "raw", table="events", max_age=None)
    table.run("good")
    table.write("day=1/a.json")
    table.deliver()
    asked_at = world.clock()
    assert not read_gate("raw", world.cloud, None, asked_at).open
    table.write("day=1/b.json")
    table.deliver()
    table.end(next(reversed(world.cloud.evaluations)), "good")
    assert (read_gate("raw", world.cloud, None, asked_at).open, table.reads[1]) == (True, "unjudged")


def test_a_step_waits_for_the_verdict_on_a_changed_table_of_another_account(world, other_account):
    table = other_account.deploy("halt_downstream", "raw", table="events")
    table.run("good")
    far = layer(world, "far", "222222222222/raw")
    table.write("day=1/a.json")
    table.deliver()
    world.sweep()
    assert len(other_account.cloud.evaluations) == 1
    with pytest.raises(StillRunning):
        world.step("require_open", far)
    table.end(next(reversed(other_account.cloud.evaluations)), "good")
    assert world.step("require_open", far)["gate"] == "open"


def test_a_step_at_an_open_gate_reads_the_gates_above_once(world, lake):
    world.cloud.calls.clear()
    world.step("require_open", lake[2])
    assert (world.cloud.calls["get_parameters"], world.cloud.calls["batch_get_item"]) == (2, 1)


def roll_back(job, batch, *, from_above=False):
    job.gate.hear_of_rollbacks(job.gate.read_upstream(None))
    what = {"since": batch.at} if from_above else {"batches": [batch.batch_id], "landed_at": batch.at}
    job.run(command=job.gate.give_command("rollback", **what, **WHO))


def flow(*layers):
    """Lands a batch in each layer, and returns the first one's verdict."""
    for one in layers:
        one.run("good")
    return layers[0].target[-1].summary


@pytest.mark.parametrize("hub_keeps_up", [True, False])
def test_a_rollback_down_the_chain_is_one_story_that_each_owner_hears_once(world, lake, hub_keeps_up):
    below = [
        *lake[1:],
        *(layer(world, f"{one}-mart", one, gatekeeper="finance") for one in ("silver", "gold")),
    ]
    batch = flow(lake[0], *below)
    world.halts(lake[2])
    execution = world.execution()
    world.drain_stream()
    world.cloud.published.clear()

    for job in (lake[0], *below):
        roll_back(job, batch, from_above=job in below)
        if hub_keeps_up:
            world.drain_stream()
    world.drain_stream()
    world.clock.advance(hours=7)
    world.sweep()

    assert world.headlines == ["batch rolled back, gate CLOSED", "breached, gate CLOSED"]
    assert "-mart" in world.notices[1]["Subject"] and world.states(execution) == ["ABORTED"]
    for job in (lake[0], *below):
        job.run("good")
        world.drain_stream()
    assert world.headlines[2:] == ["passed, gate open"] * 2


def test_a_gate_that_still_has_the_rolled_back_rows_is_announced_when_those_above_reopen(world, lake):
    batch = flow(*lake)
    roll_back(lake[0], batch)
    world.drain_stream()
    world.clock.advance(hours=24)
    world.sweep()
    assert world.headlines == ["batch rolled back, gate CLOSED", "reminder, breached, gate CLOSED"]

    lake[0].run("good")
    world.drain_stream()
    world.sweep()

    assert world.headlines[2:] == ["passed, gate open", "breached, gate CLOSED"]
    assert "dqgate rollback silver --downstream" in world.notices[-1]["Message"]


@pytest.mark.parametrize("enforce", [True, False])
def test_a_table_that_is_mended_on_trial_fails_no_job_below(world, enforce):
    table = world.deploy("halt_downstream", "raw", table="raw", enforce=enforce)
    job = world.deploy("halt_downstream", "team", job="nightly", above=("raw",))
    table.run("bad")
    table.run("good")
    assert bool(world.step("read_upstream", job).get("mended_at")) == enforce
