"""Runs of a team's own job overlap, and may judge nothing. A good one must not hide a bad one beside it."""

import pytest

from dqgate_lambda.runners.results import saw_no_rows
from dqgate_runtime import GateClosed, require_open
from dqgate_runtime.aws import Clients
from dqgate_runtime.runners.control import RunControl
from tests.unit.gate.world import WHO


@pytest.fixture
def job(world):
    return world.deploy("fail_without_loading", job="nightly")


def reason_after_a_sweep(job):
    job.world.sweep()
    return job.reads[1]


@pytest.mark.parametrize("killed_first", [True, False])
def test_a_killed_run_closes_the_gate_although_a_run_beside_it_passes(job, killed_first):
    killed, good = job.start(), job.start()
    if killed_first:
        job.end(killed, "TIMEOUT")
    job.finish(good, job.judge(good, "good"))
    if not killed_first:
        job.end(killed, "TIMEOUT")
    assert reason_after_a_sweep(job) == "run_failed"

    job.run("good")
    assert reason_after_a_sweep(job) == "passed"


def test_a_run_that_fails_after_its_verdict_keeps_it(job):
    job.finish(run := job.start(), job.judge(run, "good"))
    job.end(run, "FAILED")
    assert reason_after_a_sweep(job) == "passed"


def test_a_failure_from_long_before_the_contract_is_not_held_against_it(job):
    long_ago = job.clock()
    job.runs.append({"Id": "jr_old", "JobRunState": "FAILED", "StartedOn": long_ago, "CompletedOn": long_ago})
    job.clock.advance(days=1)
    assert [reason_after_a_sweep(job), reason_after_a_sweep(job)] == ["no_verdict", "no_verdict"]


@pytest.mark.parametrize(("is_edited", "reason"), [(False, "passed"), (True, "unjudged")])
def test_a_run_that_judged_nothing_keeps_the_verdict_unless_the_script_has_changed(job, is_edited, reason):
    job.run("good")
    if is_edited:
        job.edit_script()
    assert reason_after_a_sweep(job) == "passed"
    job.end(job.start(calls_enforce=False), "SUCCEEDED")
    assert (reason_after_a_sweep(job), next(job.gate.news()).note) == (reason, "The run judged nothing.")
    job.run("good")
    assert reason_after_a_sweep(job) == "passed"


def studio(world, gate_id="orders", **settings):
    job = world.deploy("halt_downstream", gate_id, job="visual", node="node", **settings)
    world.deliver()
    return job


def test_a_good_studio_run_does_not_open_the_gate_while_a_bad_one_is_still_writing(world):
    job = studio(world)
    job.publish(job.start(), "bad")
    job.deliver()
    job.run("good")
    assert job.reads == ("closed", "breached")


def test_a_breach_counts_if_its_studio_run_failed_before_the_result_was_listed(world):
    job = studio(world)
    job.end(run := job.start(), "FAILED")
    job.deliver()
    job.publish(run, "bad")
    job.run("good")
    assert job.reads == ("closed", "breach_landed")


def test_a_breach_on_trial_counts_later_though_its_studio_run_timed_out(world):
    job = studio(world, enforce=False)
    job.run("bad", "TIMEOUT")
    job.run("good")
    assert studio(world).reads == ("closed", "breach_landed")


def test_a_renamed_studio_gate_does_not_open_on_old_results_before_the_old_gate_is_removed(world):
    old = studio(world)
    old.run("bad")
    world.clock.advance(hours=5)
    old.run("good")
    new = studio(world, "new")
    world.sweep()
    assert new.reads == ("closed", "unmigrated")


@pytest.mark.parametrize("place", [{"gate_id": "new"}, {"gate_table": "others"}])
@pytest.mark.parametrize(("unwatched", "reason"), [("bad", "breach_landed"), ("good", "passed")])
def test_a_new_studio_gate_judges_the_runs_since_the_one_before_it_last_looked(
    world, place, unwatched, reason
):
    old = studio(world)
    old.run("bad")
    old.gate.release_landed_breach(**WHO)
    world.destroy(old)
    old.run(unwatched)
    world.clock.advance(hours=5)
    old.run("good")
    assert reason_after_a_sweep(studio(world, **place)) == reason


@pytest.mark.parametrize(("default", "reason"), [("orders", "passed"), ("customers", "no_verdict")])
def test_a_run_without_arguments_is_about_the_data_that_the_jobs_defaults_choose(world, default, reason):
    job = studio(world, run_arguments={"--table": "orders"})
    world.cloud.jobs["visual"]["DefaultArguments"] = {"--table": default}
    job.run("good")
    assert job.reads[1] == reason


@pytest.mark.parametrize(
    "other", [{"node": "another"}, {"node": "node", "run_arguments": {"--table": "refunds"}}]
)
def test_a_pass_does_not_count_for_another_node_or_other_arguments(world, other):
    studio(world).run("good")
    assert reason_after_a_sweep(world.deploy("halt_downstream", job="visual", **other)) == "unjudged"


@pytest.mark.parametrize(
    ("counts", "is_empty"),
    [
        ({"RowCount > 0": 0}, True),
        ({'RowCount < 1 where "id < 0"': 0}, False),
        ({"RowCount > 0": 0, "RowCount < 9": 1}, False),
    ],
)
def test_only_a_count_of_all_rows_proves_that_a_run_had_none(counts, is_empty):
    rules = [
        {"Description": rule, "EvaluatedMetrics": {"Dataset.*.RowCount": n}} for rule, n in counts.items()
    ]
    assert saw_no_rows({"RuleResults": rules}) is is_empty


def test_a_script_that_asks_right_after_a_studio_run_does_not_wait_for_its_event(world):
    job = studio(world, max_age=None)
    job.run("good")
    job.publish(run := job.start(), "bad")
    job.end(run, "SUCCEEDED")
    with pytest.raises(GateClosed, match="landed"):
        require_open("orders", session=world.cloud)


def test_whoever_runs_a_changed_job_that_judges_nothing_is_not_shown_the_old_pass(world, job, monkeypatch):
    job.run("good")
    job.edit_script()
    runs = job.cloud.job_runs["nightly"]

    def end_at_once(JobName, RunId):
        runs[0] |= {"JobRunState": "SUCCEEDED", "CompletedOn": world.clock.advance(seconds=10)}
        return {"JobRun": runs[0]}

    world.cloud.get_job_run = end_at_once
    monkeypatch.setattr("time.sleep", lambda _: world.sweep())
    RunControl(job.registration, Clients(world.cloud)).run_to_end(print)
    assert job.reads == ("closed", "unjudged")
