"""A rename, a move or a new deployment cannot launder a breach."""

import pytest

from dqgate_runtime import names
from dqgate_runtime.gate import migration
from tests.support.gates import begin
from tests.unit.gate.world import WHO

SUBJECTS = {"etl": {}, "catalog": {"table": "customers"}, "team": {"job": "nightly"}}
PLACES = {"renamed": {"gate_id": "new"}, "on another hub": {"gate_table": "others"}}


def deployed(world, kind, **place):
    return world.deploy("halt_downstream", **SUBJECTS[kind], **place)


def replaced(world, old, kind, hub_hears, **place):
    new = deployed(world, kind, **place)
    world.halts(new)
    if new.id != old.id:
        hub_hears()  # CloudFormation makes the new gate before it removes the old one
        world.destroy(old)
    hub_hears()
    return new


@pytest.mark.parametrize("kind", SUBJECTS)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("hears_by", ["deliver", "sweep"])
def test_the_new_gate_stays_closed_and_halts_until_it_is_migrated(world, kind, place, hears_by):
    hub_hears = getattr(world, hears_by)
    old = deployed(world, kind)
    old.run("bad")
    hub_hears()
    new, execution = replaced(world, old, kind, hub_hears, **PLACES[place]), world.execution()
    new.run("good")
    world.sweep()
    assert (new.reads, world.states(execution)) == (("closed", "unmigrated"), ["ABORTED"])
    assert f"dqgate migrate orders {new.id}" in new.gate.status().explanation

    world.migrate(old, new)
    new.gate.release_landed_breach(**WHO)
    world.migrate(old, new)
    world.sweep()
    assert (new.reads[0], old.reads[1], world.states(execution)) == ("open", "migrated", ["RUNNING"])


@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_gate_that_was_open_leaves_nothing_behind_and_its_pass_does_not_come_back(world, kind):
    old = deployed(world, kind)
    old.run("good")
    new = replaced(world, old, kind, world.deliver, gate_id="new")
    assert (new.reads[1], new.gate.status().halts) == ("no_verdict", False)
    assert sum(name.startswith(names.SUBJECTS_PATH) for name in world.cloud.parameters) == 1
    new.run("bad")
    assert deployed(world, kind).reads == ("closed", "unjudged")
    assert replaced(world, new, kind, world.deliver).reads == ("closed", "unmigrated")


def test_two_contracts_on_one_table_do_not_wait_for_each_other(world):
    strict, lax = (deployed(world, "catalog", gate_id=name) for name in ("strict", "lax"))
    strict.run("bad")
    lax.run("good")
    world.sweep()
    assert lax.reads == ("open", "passed")


def test_a_gate_that_was_removed_before_the_hub_saw_it_is_still_found(world):
    old = deployed(world, "team")
    old.run("bad")
    world.destroy(old)
    new = deployed(world, "team", gate_id="new")
    world.deliver()
    assert new.reads[1] == "unmigrated"


def test_a_predecessor_whose_table_is_gone_may_have_had_any_breach(world):
    deployed(world, "team", gate_table="destroyed").run("good")
    world.sweep()
    world.cloud.deleted_tables.add("destroyed")
    new = deployed(world, "team")
    new.run("good")
    world.sweep()
    assert new.reads[1] == "unmigrated"
    migration.give_up_on("destroyed/orders", new.gate, **WHO)
    world.sweep()
    assert new.reads[1] == "passed"


def test_a_gate_of_format_1_is_found_by_the_list_that_it_kept(world):
    old = deployed(world, "team")
    old.override("close")
    world.destroy(old)
    world.cloud.partitions["gates", "#judges#nightly"]["orders"] = {"sk": {"S": "orders"}}
    new = deployed(world, "team", gate_id="new")
    world.sweep()
    assert new.reads[1] == "unmigrated"


@pytest.mark.parametrize(("job", "reason"), [("nightly", "passed"), ("another", "no_verdict")])
def test_a_pass_is_carried_only_for_the_same_subject(world, job, reason):
    old, new = deployed(world, "team"), world.deploy("halt_downstream", "new", job=job)
    old.run("good")
    world.migrate(old, new)
    assert new.reads[1] == reason


def test_a_migration_opens_nothing_half_way(world):
    old, new = deployed(world, "etl"), deployed(world, "etl", gate_id="new")
    old.run("good")
    new.run("good")
    old.override("close")
    migration.begin(old.gate, new.gate)
    assert new.reads == ("closed", "unmigrated")
    migration.finish(old.gate, new.gate, **WHO)
    assert new.reads == ("closed", "closed_by_hand")


@pytest.mark.parametrize(
    ("last", "reason"), [("good", "warned"), ("bad", "breached"), ("crash", "run_failed")]
)
def test_only_bad_news_of_the_old_gate_outweighs_the_successors_own_verdict(world, last, reason):
    old, new = (deployed(world, "catalog", gate_id=name) for name in ("old", "new"))
    new.run("odd")
    old.run(last)
    world.migrate(old, new)
    assert new.reads[1] == reason


@pytest.mark.parametrize("opened", [False, True])
def test_a_migrated_gate_that_is_deployed_again_does_not_read_as_it_once_did(world, opened):
    old, new = (deployed(world, "team", gate_id=name) for name in ("old", "new"))
    old.run("bad" if opened else "good")
    if opened:
        old.override("open", hours=2)
    world.migrate(old, new)
    assert (new.reads[0], old.reads) == ("open", ("closed", "migrated"))
    old.run("good")
    old.gate.clear_overrides(**WHO)
    assert old.reads == ("closed", "migrated")


def test_a_run_of_the_old_gate_that_never_ended_arrives_as_a_failure(world):
    old, new = deployed(world, "etl"), deployed(world, "etl", gate_id="moved")
    old.run("good")
    begin(old.gate)
    world.migrate(old, new)
    assert new.reads == ("closed", "run_failed")


def test_a_jobs_pass_does_not_count_for_a_catalog_contract_that_takes_its_gate(world):
    deployed(world, "etl").run("odd")
    table = world.deploy("halt_downstream", table="orders", strict=True)
    assert table.reads == ("closed", "unjudged")


def test_a_gate_that_was_once_pointed_elsewhere_is_not_taken_for_a_removed_one(world):
    deployed(world, "catalog").run("good")
    world.sweep()
    table = world.deploy("halt_downstream", table="other")
    world.sweep()
    table.run("good")
    world.deploy("halt_downstream", "unrelated")
    world.sweep()
    assert table.reads == ("open", "passed")


@pytest.mark.parametrize(
    "dropped", [{"changedTables": ["orders"]}, {"typeOfChange": "DeleteDatabase", "changedTables": []}]
)
def test_a_target_that_was_dropped_between_two_deployments_has_no_verdict(world, dropped):
    job = world.deploy("fail_without_loading")
    job.run("good")
    world.deliver()
    world.destroy(job)
    world.post("Glue Data Catalog Database State Change", {"databaseName": "sales", **dropped})
    world.deliver()
    job = world.deploy("fail_without_loading")
    job.run("bad")
    job.run(command=job.gate.give_command("discard", **WHO))
    assert job.reads == ("closed", "unjudged")


def test_the_executions_that_passed_an_open_gate_are_halted_by_its_successor(world):
    old, execution = deployed(world, "catalog"), world.execution()
    old.run("good")
    world.step("require_open", old, execution)
    new = replaced(world, old, "catalog", world.deliver, gate_id="new")
    world.halts(new, guarded=True)
    new.run("bad")
    world.sweep()
    assert world.states(execution) == ["ABORTED"]


def test_removing_a_trial_does_not_close_the_gate_that_was_there_first(world):
    production = deployed(world, "catalog")
    production.run("good")
    world.sweep()
    world.clock.advance(days=1)
    trial = deployed(world, "catalog", gate_id="trial", strict=True, enforce=False)
    trial.run("odd")
    world.sweep()
    world.destroy(trial)
    world.deliver()
    production.run("good")
    assert production.reads == ("open", "passed")


def test_a_sibling_that_was_there_first_does_not_wait_for_a_renamed_gate(world):
    sibling = deployed(world, "team", gate_id="sibling")
    sibling.run("good")
    old = deployed(world, "team", gate_id="old")
    old.run("bad")
    new = replaced(world, old, "team", world.deliver, gate_id="new")
    assert (new.reads, sibling.reads) == (("closed", "unmigrated"), ("open", "passed"))


def test_an_older_gate_that_is_pointed_at_a_removed_ones_data_waits_for_it(world):
    world.deploy("halt_downstream", "older", job="other").run("good")
    removed = deployed(world, "team")
    removed.run("bad")
    older = replaced(world, removed, "team", world.deliver, gate_id="older")
    older.run("good")
    assert older.reads == ("closed", "unmigrated")


def test_a_move_to_another_hub_that_is_reverted_brings_no_pass_back(world):
    first = deployed(world, "etl", gate_table="others")
    first.run("good")
    world.clock.advance(hours=1)
    replaced(world, first, "etl", world.deliver, gate_id="new").run("bad")
    first = deployed(world, "etl", gate_table="others")
    world.deliver()
    assert first.reads == ("closed", "unjudged")


@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_gate_that_comes_back_waits_for_the_one_that_took_its_place(world, kind):
    first = deployed(world, kind)
    first.run("bad")
    second = replaced(world, first, kind, world.deliver, gate_id="new")
    second.run("bad")
    first = replaced(world, second, kind, world.deliver)
    assert "dqgate migrate new orders" in first.gate.status().explanation


def test_a_migration_carries_no_pass_over_a_commit_made_during_the_move(world):
    old = deployed(world, "catalog")
    old.commit()
    old.run("good")
    new = replaced(world, old, "catalog", world.deliver, gate_id="new")
    new.commit()
    world.deliver()
    world.migrate(old, new)
    assert new.reads == ("closed", "unjudged")


@pytest.mark.parametrize("other_data", [{"target": "other"}, {"table": "other"}, {"job": "other"}])
def test_an_opening_by_hand_does_not_follow_the_contract_to_other_data(world, other_data):
    old = deployed(world, "etl")
    old.run("good")
    old.override("open", hours=2)
    assert world.deploy("halt_downstream", **other_data).reads == ("closed", "unjudged")


@pytest.mark.parametrize("change", [{"name": "sales"}, {"stack": "Other", "gate_table": "others"}])
@pytest.mark.parametrize("hears_by", ["deliver", "sweep"])
@pytest.mark.parametrize("is_removed_first", [True, False])
def test_renaming_a_teams_job_along_with_its_gate_launders_no_breach(
    world, change, hears_by, is_removed_first
):
    hub_hears, old = getattr(world, hears_by), deployed(world, "team")
    old.run("bad")
    hub_hears()
    if is_removed_first:
        world.destroy(old)
        hub_hears()
        world.clock.advance(days=30)
    new = world.deploy("halt_downstream", "new", job="renamed", **change)
    hub_hears()
    if not is_removed_first:
        world.destroy(old)
        hub_hears()
    world.clock.advance(days=2)
    new.run("good")
    world.sweep()
    assert new.reads == ("closed", "unmigrated")
    world.migrate(old, new)
    world.sweep()
    assert new.reads == ("closed", "breach_landed")


@pytest.mark.parametrize(
    ("last", "days_beside", "place"),
    [("bad", 2, {}), ("ruined", 0, {}), ("bad", 0, {"name": "sales", "stack": "Other"})],
)
def test_a_gate_on_another_job_is_not_taken_for_a_renamed_one(world, last, days_beside, place):
    old = deployed(world, "team")
    old.run(last)
    other = world.deploy("halt_downstream", "other", job="another", **place)
    world.deliver()
    world.clock.advance(days=days_beside)
    other.run("good")
    world.destroy(old)
    world.deliver()
    assert other.reads == ("open", "passed")


@pytest.mark.parametrize("gate_id", ["orders", "loader"])
def test_a_good_batch_does_not_clear_the_breach_of_the_table_that_a_job_has_taken_over(world, gate_id):
    table = world.deploy("halt_downstream", table="orders")
    table.run("bad")
    job = replaced(world, table, "etl", world.deliver, gate_id=gate_id)
    if gate_id != table.id:
        world.migrate(table, job)
    job.run("good")
    assert job.reads == ("closed", "breach_landed")
    job.gate.release_landed_breach(**WHO)
    assert job.reads == ("open", "passed")


def test_two_gates_that_format_1_listed_on_the_same_data_do_not_wait_for_each_other(world):
    deleted, live = (deployed(world, "team", gate_id=name) for name in ("deleted", "live"))
    deleted.override("close")
    live.run("good")
    world.destroy(deleted)
    world.cloud.partitions["gates", "#judges#nightly"] |= {
        name: {"sk": {"S": name}} for name in ("deleted", "live")
    }
    world.sweep()
    assert live.reads == ("open", "passed")


def test_a_job_that_moves_between_stacks_keeps_its_pass_beside_a_catalog_contract_on_its_target(world):
    job = deployed(world, "etl")
    job.run("good")
    world.deliver()
    world.deploy("halt_downstream", "watch", table="orders").run("good")
    world.destroy(job)
    world.deliver()
    assert deployed(world, "etl", stack="Other").reads == ("open", "passed")


def test_a_breach_in_the_data_that_a_gate_was_pointed_at_does_not_close_a_gate_on_its_old_data(world):
    deployed(world, "etl").run("good")
    world.deliver()
    deployed(world, "etl", target="other").run("bad")
    watch = world.deploy("halt_downstream", "watch", table="orders")
    watch.run("good")
    assert watch.reads == ("open", "passed")


def test_a_waiver_does_not_open_a_gate_that_was_pointed_at_other_data(world):
    world.deploy("fail_without_loading").run("good")
    job = world.deploy("fail_without_loading", target="other")
    job.run("bad")
    job.override("waive", hours=5)
    assert job.reads == ("closed", "unjudged")


def test_the_executions_that_passed_a_gate_are_halted_while_its_successor_waits_for_it(world):
    old, execution = deployed(world, "catalog"), world.execution()
    old.run("good")
    world.step("require_open", old, execution)
    old.start()
    world.destroy(old)
    new = deployed(world, "catalog", gate_id="new")
    world.halts(new, guarded=True)
    new.run("bad")
    world.sweep()
    assert (new.reads[1], world.states(execution)) == ("unmigrated", ["ABORTED"])


def test_a_resume_waits_for_the_first_verdict_of_a_renamed_catalog_gate(world):
    job, old, execution = deployed(world, "etl"), deployed(world, "catalog", gate_id="old"), world.execution()
    world.halts(job)
    old.run("good")
    job.run("bad")
    world.sweep()
    new = replaced(world, old, "catalog", world.deliver, gate_id="new")
    job.gate.release_landed_breach(**WHO)
    world.stream(job)
    assert world.states(execution) == ["ABORTED"]
    new.run("good")
    world.sweep()
    assert world.states(execution) == ["RUNNING"]


def test_the_hub_judges_a_table_whose_gate_is_renamed_twice_before_a_verdict(world):
    gate = deployed(world, "catalog")
    gate.run("good")
    for name in ("second", "third"):
        gate = replaced(world, gate, "catalog", world.deliver, gate_id=name)
    world.sweep()
    assert world.cloud.asked_of_evaluator == ["third"]
