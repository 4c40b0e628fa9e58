"""A catalog contract's gate is open only while a verdict covers the table as it is now."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from dqgate_lambda.runners.base import RunFailed, StillRunning
from dqgate_runtime import GateClosed, require_open
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.record import UNLISTED
from dqgate_runtime.plan import PlanRule
from tests.unit.gate.world import WHO

WHOLE, ONE, TWO = None, "day = '1'", "day = '2'"
TODAY = "day = current_date()"


def passed(world, **settings):
    table = world.deploy("halt_downstream", table="customers", **settings)
    table.run("good")
    world.sweep()
    return table


def written(table, *keys):
    for key in keys:
        table.write(key)
    table.deliver()


def runs_going(world):
    return [run["RunId"] for run in world.cloud.evaluations.values() if run["Status"] == "RUNNING"]


@pytest.mark.parametrize(
    ("runs", "is_open"),
    [
        ([(ONE, "good")], True),
        ([(ONE, "bad"), (TWO, "good")], False),
        ([(ONE, "bad"), (TWO, "good"), (ONE, "good")], True),
        ([(ONE, "bad"), (TWO, "bad"), (TWO, "good")], False),
        ([(ONE, "bad"), (TWO, "bad"), (WHOLE, "good")], True),
        ([(WHOLE, "bad"), (ONE, "good")], False),
        ([(WHOLE, "bad"), (ONE, "bad"), (ONE, "good")], False),
        ([(WHOLE, "bad"), (ONE, "good"), (WHOLE, "good")], True),
        ([(ONE, "crash"), (TWO, "good")], False),
        ([(ONE, "crash"), (TWO, "crash"), (TWO, "good")], False),
        ([(ONE, "crash"), (TWO, "crash"), (TWO, "good"), (ONE, "good")], True),
        ([(WHOLE, "crash"), (ONE, "good")], False),
        ([(TODAY, "bad"), (TODAY, "good")], False),
        ([(TODAY, "bad"), (WHOLE, "good")], True),
    ],
)
def test_a_breach_or_a_failure_stands_until_its_own_rows_pass(world, runs, is_open):
    table = passed(world)
    for predicate, data in runs:
        table.run(data, predicate)
        table.deliver()
    assert table.gate.status().open == is_open


@pytest.mark.parametrize("predicate", [ONE, WHOLE])
def test_a_breach_that_ends_after_a_later_runs_pass_still_counts(world, predicate):
    table = passed(world)
    slow = table.start(predicate=predicate)
    table.run("good", TWO)
    table.end(slow, "bad")
    assert table.reads[0] == "closed"


def test_the_gate_names_the_partitions_and_opens_on_a_waiver_or_a_release(world):
    table = passed(world)
    table.run("bad", ONE)
    assert table.gate.status().explanation.startswith("The partitions where day = '1' breach the contract")
    table.override("waive", hours=1)
    assert table.reads == ("open", "waived")
    world.clock.advance(hours=1)
    assert table.reads == ("closed", "breach_landed")
    table.gate.release_landed_breach(**WHO)
    assert table.reads[0] == "open"


def test_a_breach_of_a_window_that_moves_with_the_clock_waits_for_a_release(world):
    table = passed(world, predicate=TODAY)
    table.run("bad")
    table.run("good")
    assert table.reads == ("closed", "breached")
    table.gate.release_landed_breach(**WHO)
    assert table.reads == ("open", "passed")


def test_a_change_closes_the_gate_quietly_and_the_hub_judges_it_at_most_once_an_hour(world):
    table, execution = passed(world), world.execution()
    world.halts(table)
    written(table, "day=1/a.json")
    world.sweep()
    assert (table.reads, world.cloud.asked_of_evaluator) == (("closed", "unjudged"), [])
    world.clock.advance(hours=1)
    world.sweep()
    assert world.cloud.asked_of_evaluator == [table.id]
    table.run("good")
    world.sweep()
    assert (table.reads[1], world.states(execution), world.headlines) == (
        "passed",
        ["RUNNING"],
        ["passed, gate open"],
    )


def test_a_table_that_stays_unjudged_is_reported_once(world):
    table = passed(world, max_age=None)
    written(table, "day=1/a.json")
    for _ in range(10):
        world.sweep()
        world.clock.advance(hours=6)
    assert world.headlines[1:] == ["not judged, gate CLOSED"]


def test_the_hub_does_not_repeat_a_run_that_failed_on_the_table_as_it_is(world):
    table = passed(world)
    written(table, "day=1/a.json")
    table.run("crash")
    world.clock.advance(hours=2)
    world.sweep()
    assert world.cloud.asked_of_evaluator == []
    written(table, "day=1/a.json")
    world.sweep()
    assert world.cloud.asked_of_evaluator == [table.id]


def test_many_writes_make_one_entry_and_one_during_a_run_outlasts_its_pass(world):
    table = passed(world)
    before = table.gate.record().revision
    written(table, *(f"day=1/{number}.json" for number in range(50)))
    assert table.gate.record().revision == before + 1
    run_id = table.start()
    written(table, "day=1/late.json")
    table.end(run_id, "good")
    assert table.reads == ("closed", "unjudged")


def test_changes_in_very_many_partitions_stay_small_and_take_a_run_on_the_whole_table(world):
    table = passed(world)
    written(table, *(f"day={day}/a.json" for day in range(120)))
    table.run("good", "day BETWEEN 0 AND 999")
    assert (table.reads[1], len(table.gate.state().holds) < 5) == ("unjudged", True)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (["day=1/a.json", "_SUCCESS", "_temporary/0/day=2/a.json", "day=2_$folder$"], "passed"),
        (["day%3D1/a.json"], "passed"),
        (["day=1/a.json", "day=2/a.json"], "unjudged"),
        (["1/a.json"], "unjudged"),
        (["_delta_log/7.json"], "unjudged"),
    ],
)
def test_a_run_on_a_partition_covers_only_the_changes_in_it(world, keys, reason):
    table = passed(world)
    written(table, *keys)
    table.run("good", ONE)
    assert table.reads[1] == reason


def test_a_run_on_a_partition_neither_stands_for_a_new_table_nor_freshens_an_old_verdict(world):
    table = world.deploy("halt_downstream", table="customers")
    table.run("good", ONE)
    world.sweep()
    assert (table.reads[1], world.cloud.asked_of_evaluator) == ("unjudged", [table.id])
    table.run("good")
    world.clock.advance(hours=27)
    table.run("good", ONE)
    assert table.reads[1] == "stale"


def test_a_write_outside_the_contracts_own_predicate_is_no_change(world):
    table = passed(world, predicate=ONE)
    written(table, "day=2/a.json")
    assert table.reads[1] == "passed"


@pytest.mark.parametrize(("operation", "reason"), [("replace", "passed"), ("overwrite", "unjudged")])
def test_the_sweep_sees_an_iceberg_commit_with_no_event_and_compaction_is_none(world, operation, reason):
    table = world.deploy("halt_downstream", table="customers")
    table.commit()
    table.run("good")
    table.write("data/staged.parquet")
    table.deliver()
    table.commit(operation)
    table.commit("replace")
    world.sweep()
    assert table.reads[1] == reason


def test_max_unjudged_counts_from_the_oldest_change_and_does_not_excuse_a_new_contract(world):
    table = passed(world, max_unjudged_seconds=600)
    for expected in ("passed", "passed", "unjudged"):
        written(table, "day=1/a.json")
        assert table.reads[1] == expected
        world.clock.advance(minutes=6)
    table.run("good")
    assert (
        world.deploy("halt_downstream", table="customers", strict=True, max_unjudged_seconds=600).reads[1]
        == "unjudged"
    )


@pytest.mark.parametrize("data", ["good", "bad"])
def test_consumers_wait_for_one_run_whose_pass_lets_them_through_although_writes_go_on(world, data):
    table = passed(world)
    written(table, "day=1/a.json")
    asking = {"state": {"Name": "Ask", "EnteredTime": world.clock().isoformat()}}
    for execution in ("first", "second"):
        with pytest.raises(StillRunning):
            world.step("require_open", table, execution, **asking)
    (run_id,) = runs_going(world)
    written(table, "day=1/b.json")
    table.end(run_id, data, polled=False)
    if data == "good":
        assert world.step("require_open", table, "first", **asking)["reason"] == "passed"
        assert table.reads[1] == "unjudged"
    else:
        with pytest.raises(GateClosed, match="breaches"):
            world.step("require_open", table, "first", **asking)


def test_a_consumer_does_not_wait_for_a_run_that_a_pause_forbids(world):
    table = passed(world)
    written(table, "day=1/a.json")
    table.gate.pause(world.clock().replace(year=2030), **WHO)
    with pytest.raises(GateClosed, match="changed"):
        world.step("require_open", table)
    assert runs_going(world) == []


def test_a_run_that_the_hub_did_not_start_opens_nothing(world):
    table = passed(world)
    table.run("bad")
    world.cloud.evaluations["by-hand"] = {"RunId": "by-hand", "StartedOn": world.clock()}
    with pytest.raises(InputError, match="not an evaluation that the hub started"):
        table.end("by-hand", "good")
    assert table.reads[1] == "breached"


@pytest.mark.parametrize(
    "predicate",
    ["day = '1') OR (day = '2'", "day = '1' --", "day = '1' /*", "day = 'a", r"r'\') OR (1=1 OR '"],
)
def test_a_predicate_cannot_escape_the_tables_own(world, predicate):
    table = passed(world, predicate=ONE)
    with pytest.raises(RunFailed, match="one condition"):
        table.start(predicate=predicate)
    assert (runs_going(world), table.reads[1]) == ([], "passed")


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        ("`Day` = '2026-03-01' AND (hour IN (7, 8) OR hour > 20)", None),
        ("`Day` = '2026-03-01' AND hour = '07'", True),
        ("day BETWEEN '2026-03-02' AND '2026-04-01'", False),
        ("NOT day <> '2026-03-01'", True),
        ("day = '2026-3-1'", None),
        ("day LIKE '2026%'", None),
        ("day = current_date()", None),
        ("region = 'eu'", None),
        ("day = ", None),
    ],
)
def test_a_predicate_selects_a_partition_only_where_every_reading_agrees(predicate, expected):
    assert predicates.selects(predicate, {"day": "2026-03-01", "hour": "07"}) is expected


def test_each_step_of_a_wide_map_gets_its_verdict(world):
    table = passed(world)
    runs = [table.start(predicate=f"day = '{day}'") for day in range(40)]
    for run_id in runs:
        table.end(run_id, "good", polled=False)
    world.sweep()
    assert world.step("finish_evaluation", table, run_id=runs[0])["verdict"]["run_id"] == runs[0]


def test_a_table_that_is_written_during_every_run_still_resumes_its_executions(world):
    table, execution = passed(world), world.execution()
    world.halts(table)
    table.run("bad")
    world.sweep()
    run_id = table.start()
    written(table, "day=1/a.json")
    table.end(run_id, "good")
    world.sweep()
    assert (table.reads, world.states(execution)) == (("closed", "unjudged"), ["RUNNING"])


def test_a_predicate_that_reads_the_clock_is_judged_again_each_day(world):
    table = passed(world, predicate="day = date_sub(current_date(), 1)", max_age=None)
    world.clock.advance(days=1)
    world.sweep()
    assert (table.reads, world.cloud.asked_of_evaluator) == (("closed", "unjudged"), [table.id])
    table.run("good")
    assert table.reads == ("open", "passed")


def test_a_verdict_does_not_come_back_with_a_predicate_whose_rows_went_unwatched(world):
    passed(world, predicate=ONE)
    other = world.deploy("halt_downstream", table="customers", predicate=TWO)
    written(other, "day=1/bad.json")
    assert world.deploy("halt_downstream", table="customers", predicate=ONE).reads == ("closed", "unjudged")


def test_a_table_of_one_file_changes_with_that_file(world):
    world.cloud.tables["customers"] = {"StorageDescriptor": {"Location": "s3://lake/customers/all.csv"}}
    table = passed(world)
    written(table, "all.csv")
    assert table.reads == ("closed", "unjudged")


def test_an_execution_is_not_resumed_over_a_table_that_was_rewritten_well_after_its_pass(world):
    breached, other = passed(world), world.deploy("halt_downstream", "other", table="other")
    execution = world.execution()
    world.halts(breached)
    world.halts(other)
    breached.run("bad")
    world.sweep()
    other.run("good")
    world.clock.advance(minutes=30)
    written(other, "day=1/bad.json")
    breached.run("good")
    world.sweep()
    assert world.states(execution) == ["ABORTED"]


def test_a_table_that_is_built_after_its_first_run_has_failed_is_judged(world):
    table = world.deploy("halt_downstream", table="customers")
    table.run("crash")
    written(table, "day=1/a.json")
    world.clock.advance(hours=2)
    world.sweep()
    assert world.cloud.asked_of_evaluator == [table.id]


def test_a_pass_on_the_mended_partition_leaves_the_whole_table_to_be_judged_again(world):
    table = passed(world)
    table.run("bad")
    written(table, "day=1/mended.json")
    table.run("good", ONE)
    world.clock.advance(hours=2)
    world.sweep()
    assert (table.reads, world.cloud.asked_of_evaluator) == (("closed", "breached"), [table.id])


@pytest.mark.parametrize("is_iceberg", [False, True])
def test_a_table_that_a_gate_follows_gets_its_first_verdict_when_data_comes(world, is_iceberg):
    table = world.deploy("halt_downstream", "raw", table="customers")
    world.deploy("halt_downstream", above=("raw",), run_on_arrival=True)
    world.sweep()
    assert world.cloud.asked_of_evaluator == []
    table.commit() if is_iceberg else table.write("day=1/a.json")
    world.deliver()
    world.sweep()
    assert world.cloud.asked_of_evaluator == ["raw"]


@pytest.mark.parametrize(
    ("found", "hours", "gate"), [("ruined", 3, "open"), ("ruined", 24, "closed"), ("bad", 3, "closed")]
)
def test_todays_rows_mend_only_the_breach_of_their_not_having_come_yet(world, found, hours, gate):
    table = passed(world, predicate=TODAY, max_age=None)
    world.clock.advance(hours=24 - world.clock().hour)
    table.run(found)
    world.clock.advance(hours=hours)
    table.run("good")
    assert table.reads[0] == gate


@pytest.mark.parametrize("change", [{"iceberg.field.current": "false"}, {"iceberg.field.id": "3"}])
def test_an_iceberg_column_that_is_dropped_or_made_anew_is_a_change(world, change):
    table = world.deploy("halt_downstream", table="customers")
    column = {"Name": "amount", "Parameters": {"iceberg.field.id": "2", "iceberg.field.current": "true"}}
    table.table["StorageDescriptor"]["Columns"] = [column]
    table.commit()
    table.run("good")
    column["Parameters"] |= change
    table.commit("replace")
    table.deliver()
    assert table.reads == ("closed", "unjudged")


def test_an_execution_that_goes_on_past_an_unjudged_gate_is_halted_by_a_later_breach(world):
    table, execution = passed(world), world.execution()
    world.halts(table, guarded=True)
    written(table, "day=1/a.json", "day=2/a.json")
    world.step("enter_run", table, execution)
    report = world.step("leave_run", table, execution, run=table.run("good", ONE), fail_if_closed=False)
    table.run("bad")
    world.sweep()
    assert (report["reason"], world.states(execution)) == ("unjudged", ["ABORTED"])


@pytest.mark.parametrize("account", [None, "222222222222"])
def test_a_script_that_asks_right_after_a_commit_does_not_wait_for_its_event(world, account):
    owner = world.beside_another_account() if account else world
    table = owner.deploy("halt_downstream", table="customers", max_age=None)
    table.commit()
    table.run("good")
    table.deliver()
    assert require_open("orders", session=world.cloud, account=account).reason == "passed"
    table.commit()
    with pytest.raises(GateClosed, match="changed"):
        require_open("orders", session=world.cloud, account=account)


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ({"unique_columns": ("id",)}, "unjudged"),
        ({"unique_columns": ("id", "Day")}, "passed"),
        ({"unique_columns": ("id",), "batch_only": True}, "passed"),
        ({"unique_columns": ("id",), "severity": "warn"}, "passed"),
    ],
)
def test_a_run_on_a_partition_cannot_vouch_for_a_key_that_spans_partitions(world, key, reason):
    table = passed(world, key=PlanRule('IsUnique "id"', **key))
    written(table, "day=1/a.json")
    table.run("good", ONE)
    assert table.reads[1] == reason
    table.run("good")
    assert table.reads[1] == "passed"


def test_a_delta_table_changes_with_the_folder_that_spark_keeps_out_of_its_location(world):
    storage = {
        "Location": "s3://lake/sales.db/customers-__PLACEHOLDER__",
        "SerdeInfo": {"Parameters": {"path": "s3://lake/customers"}},
    }
    world.cloud.tables["customers"] = {"StorageDescriptor": storage}
    table = passed(world)
    written(table, "_delta_log/7.json")
    assert table.reads == ("closed", "unjudged")


@pytest.mark.parametrize(
    ("keys", "deleted", "reasons"),
    [
        (["_SUCCESS"], [], ["passed", "passed"]),
        (["day=1/a.json", "day=1/b.json"], [], ["unjudged", "passed"]),
        (["day=1/a.json", "day=2/a.json"], [], ["unjudged", "unjudged"]),
        (["day=0/old.json"], [], ["unjudged", "unjudged"]),
        (["day=1/a.json"], ["day=0/old.json"], ["unjudged", "unjudged"]),
        ([], ["day=0/old.json"], ["unjudged", "unjudged"]),
    ],
)
def test_the_files_of_a_bucket_that_sends_no_events_are_listed(world, keys, deleted, reasons):
    world.cloud.lake_sends_events, world.cloud.lake = False, {"customers/day=0/old.json": world.clock()}
    table = passed(world)
    written(table, *keys)
    for key in deleted:
        del world.cloud.lake[f"customers/{key}"]
    world.sweep()
    before = table.reads[1]
    table.run("good", ONE)
    assert [before, table.reads[1]] == reasons


def test_a_table_of_one_file_is_listed_and_one_whose_events_stop_is_judged_again(world):
    world.cloud.tables["customers"] = {"StorageDescriptor": {"Location": "s3://lake/customers/all.csv"}}
    table = passed(world)
    world.cloud.lake_sends_events = False
    for _ in range(2):
        written(table, "all.csv")
        world.sweep()
        assert table.reads[1] == "unjudged"
        table.run("good")
        assert table.reads[1] == "passed"


def test_files_that_are_too_many_to_list_are_noted_and_not_listed_by_each_sweep(world, monkeypatch):
    monkeypatch.setattr("dqgate_lambda.runners.table_files.MAX_LISTED", 1)
    world.cloud.lake_sends_events = False
    world.cloud.lake = dict.fromkeys(("customers/day=1/a.json", "customers/day=1/b.json"), world.clock())
    table = passed(world)
    world.cloud.calls.clear()
    world.sweep()
    assert (table.gate.state().table.files, world.cloud.calls["list_objects_v2"]) == (UNLISTED, 0)


@pytest.mark.parametrize("change", ["added", "rewritten", "deleted", "registered"])
@pytest.mark.parametrize(("day", "is_open"), [("1", False), ("2", True)])
def test_a_consumer_that_asks_right_after_a_write_does_not_wait_for_its_event(world, change, day, is_open):
    old = f"day={day}/old.json"
    world.cloud.lake = {f"customers/{old}": world.clock()}
    table = passed(world, predicate=ONE)
    assert world.step("require_open", table)["reason"] == "passed"
    world.clock.advance(seconds=5)
    if change == "deleted":
        world.cloud.lake.clear()
    elif change == "registered":
        table.table["Partitions"] = [{"Values": [day]}]
    else:
        table.write(old if change == "rewritten" else f"day={day}/new.json")
    with nullcontext() if is_open else pytest.raises(StillRunning):
        world.step("require_open", table)
    for run_id in runs_going(world):
        table.end(run_id, "good")
    table.deliver()
    assert world.step("require_open", table)["reason"] == "passed"


@pytest.mark.parametrize(("scope", "reason"), [("table", "unjudged"), ("batch", "passed")])
def test_a_run_on_a_partition_cannot_vouch_for_a_rule_on_the_whole_table(world, scope, reason):
    table = passed(world, key=PlanRule('Sum "amount" < 30', scope=scope))
    written(table, "day=1/a.json")
    table.run("good", ONE)
    assert table.reads[1] == reason


def test_a_run_on_a_partition_cannot_vouch_for_the_tables_score(world):
    table = passed(world)
    world.cloud.objects[table.registration.plan_uri] = replace(table.plan, min_score=0.5).to_json()
    written(table, "day=1/a.json")
    table.run("good", ONE)
    assert table.reads[1] == "unjudged"
