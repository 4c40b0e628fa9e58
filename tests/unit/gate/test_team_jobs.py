"""Runs of a team's own job overlap, and may judge nothing. A good one must not hide a bad one beside it."""

import pytest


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
