"""What people and deployments do to a gate."""

from datetime import timedelta

import pytest

from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import holds
from dqgate_runtime.gate.gate import LeaseLost
from dqgate_runtime.gate.record import MAX_LISTED_RULES, MAX_RULE_LENGTH, FailedRule, Hold, VerdictSummary
from tests.support.gates import begin, summary
from tests.unit.gate.world import WHO


def landed_ids(contract):
    return [breach.batch_id for breach in contract.gate.record().state.landed_breaches]


def test_a_closing_returns_when_the_opening_over_it_ends(world):
    orders = world.deploy("fail_after_loading")
    orders.run("good")
    orders.override("close")
    orders.override("open", hours=2)
    assert orders.reads == ("open", "overridden")
    world.clock.advance(hours=2)
    assert orders.reads == ("closed", "closed_by_hand")


@pytest.mark.parametrize("first_lasts", [None, 5])
def test_a_shorter_closing_does_not_end_a_longer_one(world, first_lasts):
    orders = world.deploy("fail_after_loading")
    orders.run("good")
    orders.override("close", hours=first_lasts)
    orders.override("close", hours=1)
    world.clock.advance(hours=2)
    assert orders.reads == ("closed", "closed_by_hand")
    world.clock.advance(hours=4)
    assert orders.reads[0] == ("open" if first_lasts else "closed")


def test_rows_cannot_be_released_while_they_load(world):
    orders = world.deploy("halt_downstream")
    orders.start("bad")
    orders.run_until("loading")
    with pytest.raises(InputError, match="still loading"):
        orders.gate.release_landed_breach(**WHO)
    orders.run_until()
    assert orders.reads == ("closed", "breach_landed")


def test_each_landed_breach_is_announced_listed_and_released_by_itself(world):
    orders = world.deploy("halt_downstream")
    for _ in range(3):
        orders.run("bad")
        orders.deliver()
    first, second, third = landed_ids(orders)
    assert world.headlines == ["breached, gate CLOSED", *["breached again, gate CLOSED"] * 2]
    assert f"dqgate release orders --batch {first}" in world.notices[-1]["Message"]
    with pytest.raises(InputError, match=f"are: {first}, {second}, {third}"):
        orders.gate.release_landed_breach(batch_id="mistyped", **WHO)
    for batch_id in (third, first, second):
        assert orders.reads == ("closed", "breach_landed")
        orders.gate.release_landed_breach(batch_id=batch_id, **WHO)
    assert orders.reads == ("open", "released")


def test_a_year_of_unreleased_breaches_fits_the_record_and_none_is_forgotten(world):
    gate = world.deploy("halt_downstream").gate
    rules = (FailedRule("0" * 8, "r" * MAX_RULE_LENGTH, "error", "Failed"),) * MAX_LISTED_RULES
    state = gate.record().state
    for day in range(365):
        breach = VerdictSummary(
            f"jr_{day:064}", world.clock(), "breached", True, "load", 0, rules, rows_loaded=1
        )
        state = holds.settled(
            state, Hold("landed_breach", breach.run_id, world.clock.advance(days=1), breach)
        )
    assert sum(1 + breach.earlier_batches for breach in state.landed_breaches) == 365
    assert len(codec.dumps(state)) < 160_000


@pytest.mark.parametrize(("more_files", "reads"), [((), "open"), (("bad",), "closed")])
def test_an_opening_outlasts_only_a_refusal_of_the_very_same_files(world, more_files, reads):
    orders = world.deploy("fail_after_loading")
    orders.run("bad")
    orders.override("open", hours=2)
    orders.start(*more_files)
    orders.run_until("evaluated")
    orders.deliver()
    orders.run_until()
    orders.deliver()
    assert orders.reads[0] == reads


@pytest.mark.parametrize("action", ["fail_after_loading", "halt_downstream"])
@pytest.mark.parametrize("event_is_late", [False, True])
def test_a_run_that_finds_the_file_withdrawn_reopens_a_gate_that_glues_event_closed(
    world, action, event_is_late
):
    orders = world.deploy(action)
    orders.run("good")
    orders.start("bad")
    orders.run_until("evaluated")
    if not event_is_late:
        orders.deliver()
    orders.kill()
    orders.source.clear()
    orders.run()
    orders.deliver()
    assert orders.reads == ("open", "passed")


def test_waiving_the_rules_of_an_early_warning_does_not_make_it_a_verdict(world):
    orders = world.deploy("halt_downstream")
    orders.start("bad")
    orders.run_until("evaluated")
    orders.deliver()
    orders.override("waive", hours=1)
    assert orders.reads == ("closed", "no_verdict")


def test_a_withdrawn_warning_gives_way_to_the_refusal_before_it(world):
    orders = world.deploy("fail_after_loading")
    orders.run("good")
    orders.run("bad")
    orders.start("ruined")
    orders.run_until("loading")
    orders.kill()
    orders.source.clear()
    orders.run()
    assert (orders.reads[0], orders.gate.status().verdict.batch_id) == ("closed", "batch-jr_1")


def test_a_pass_does_not_clear_the_failure_of_an_evaluation_that_overlapped_it(world):
    table = world.deploy("halt_downstream", table="customers")
    older, newer = table.start(), table.start()
    table.end(newer, "crash")
    table.end(older, "good")
    assert table.reads == ("closed", "run_failed")
    table.run("good")
    assert table.reads == ("open", "passed")


@pytest.mark.parametrize("before", [{"table": "customers"}, {}])
@pytest.mark.parametrize("after", [{"table": "customers_v2"}, {"target": "orders_v2"}])
def test_a_verdict_on_other_data_does_not_count(world, before, after):
    world.deploy("halt_downstream", **before).run("good")
    assert world.deploy("halt_downstream", **after).reads == ("closed", "unjudged")


def test_a_target_that_is_dropped_closes_the_gate_until_rows_land_again(world):
    orders = world.deploy("quarantine")
    orders.run("good")
    world.clock.advance(minutes=1)
    world.post(
        "Glue Data Catalog Database State Change", {"databaseName": "sales", "changedTables": ["orders"]}
    )
    world.deliver()
    assert orders.reads == ("closed", "unjudged")
    orders.run("good")
    assert orders.reads == ("open", "passed")


@pytest.mark.parametrize("action", ["halt_downstream", "fail_after_loading", "quarantine"])
def test_bad_rows_that_landed_on_trial_close_the_gate_once_it_is_enforced(world, action):
    on_trial = world.deploy(action, enforce=False)
    on_trial.run("bad")
    assert on_trial.reads == ("open", "breached")
    on_trial.run("good")
    assert on_trial.reads == ("open", "passed")
    assert world.deploy(action).reads == ("closed", "breach_landed")


def test_a_failure_behind_a_closing_by_hand_is_in_the_history(world):
    orders = world.deploy("quarantine")
    orders.override("close")
    orders.start("good")
    orders.kill()
    world.sweep()
    assert next(orders.gate.news()).note == "Run jr_0 failed before giving a verdict."


def test_a_reason_is_one_line_with_no_escape_code(world):
    gate = world.deploy("quarantine").gate
    gate.override("close", by="ana", reason="one\n\nWhat to do next:\u2028two\x1b[2J", expires_at=None)
    assert gate.status().explanation == "Closed by ana: one  What to do next: two\\x1b[2J"


@pytest.mark.parametrize("table", [None, "customers"])
@pytest.mark.parametrize("ended_by", ["time", "hand"])
def test_runs_that_are_asked_for_during_a_pause_start_once_after_it(world, table, ended_by):
    contract = world.deploy("halt_downstream", table=table)
    contract.gate.pause(world.clock() + timedelta(hours=1), **WHO)
    for _ in range(3):
        world.handle({"action": "start", "gate": contract.id})
        world.sweep()
    start = "start_execution" if table else "start_job_run"
    assert (world.cloud.calls[start], world.headlines) == (0, ["runs paused, gate CLOSED"])
    world.clock.advance(hours=1) if ended_by == "time" else contract.gate.unpause(**WHO)
    world.sweep()
    world.sweep()
    assert world.cloud.calls[start] == 1


def test_a_backlog_leads_to_one_more_run_even_if_that_dies_at_once(world):
    orders = world.deploy("quarantine")
    run = begin(orders.gate)
    orders.gate.record_verdict(run, summary("pass", run.id, world.clock()), backlog=True)
    world.sweep()
    world.sweep()
    orders.start()
    orders.kill()
    orders.deliver()
    world.sweep()
    assert (world.cloud.calls["start_job_run"], orders.reads) == (1, ("closed", "run_failed"))


@pytest.mark.parametrize(("batch_emptied", "reason"), [(False, "breached"), (True, "passed")])
def test_discarding_files_ends_a_refusal_only_if_they_were_its_whole_batch(world, batch_emptied, reason):
    orders = world.deploy("fail_after_loading")
    orders.run("good")
    orders.run("bad")
    command = orders.gate.give_command("discard", files=["s3://lake/in/bad"], **WHO)
    orders.gate.complete_command(begin(orders.gate), command, batch_emptied=batch_emptied)
    assert orders.reads[1] == reason


@pytest.mark.parametrize("lost_to", ["time", "a newer run"])
def test_a_run_that_has_lost_its_lease_is_told_so(world, lost_to):
    gate = world.deploy("quarantine").gate
    run = begin(gate)
    gate.require_lease(run)
    world.clock.advance(hours=1) if lost_to == "time" else begin(gate)
    with pytest.raises(LeaseLost, match=run.id):
        gate.require_lease(run)


def test_idle_runs_neither_push_news_out_of_the_history_nor_make_it_slow_to_read(world):
    orders = world.deploy("quarantine")
    for files in ("odd", "good"):
        orders.run(files)
        for _ in range(300):
            orders.run()
    world.cloud.calls.clear()
    assert [entry.reason for entry in orders.gate.news()] == ["passed", "warned"]
    assert world.cloud.calls == {"query": 3}
    assert [score for _, score in orders.gate.scores(10)] == [2 / 3, 1]
