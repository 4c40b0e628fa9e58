"""A breached run never teaches a rule to pass it, whether or not Glue takes the annotation."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from dqgate_runtime.baseline import Baseline, carry_baseline
from dqgate_runtime.verdict import RowCounts, RuleOutcome, decide
from tests.support.apps import contract
from tests.support.gates import Clock

RULE, COMPLETE = "RowCount > avg(last(5)) * 0.5", 'IsComplete "id"'


class Feed:
    """Stands in for the gate's table, and for a Glue that learns from every run that is not excluded."""

    def __init__(self, *, annotations="work", **keys):
        self.annotations, self.clock = annotations, Clock()
        self.counts, self.excluded, self.item = {}, set(), None
        table = SimpleNamespace(
            get=lambda key: self.item, update=lambda key, item, **_: item, write=self._store
        )
        self.gate = gate = SimpleNamespace(
            id="orders", table=table, clock=self.clock, settings=SimpleNamespace(subject="job old")
        )
        self.plan = contract(rules=[RULE, COMPLETE], **keys).plan()
        self.baseline = Baseline(gate, self.plan, self, find_profile=lambda run_id: run_id)

    def _store(self, item):
        self.item = item

    def put_data_quality_profile_annotation(self, ProfileId, InclusionAnnotation):
        if self.annotations == "denied":
            raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "Put")
        if self.annotations == "work":
            (self.excluded.add if InclusionAnnotation == "EXCLUDE" else self.excluded.discard)(ProfileId)

    def lands(self, rows, *, bad_rows=0, dies=False):
        run_id = f"run{len(self.counts)}"
        self.baseline.catch_up()
        learnt = [count for run, count in self.counts.items() if run not in self.excluded][-5:] or [0]
        self.counts[run_id] = rows
        outcomes = [
            RuleOutcome(
                RULE, "Passed" if rows > sum(learnt) / len(learnt) / 2 else "Failed", {"RowCount": rows}
            ),
            RuleOutcome(COMPLETE, "Failed" if bad_rows else "Passed"),
        ]
        outcomes = self.baseline.review(run_id, self.clock.advance(minutes=1), outcomes)
        verdict = decide(self.plan, outcomes, RowCounts(rows, bad_rows))
        if not dies:
            self.baseline.settle(run_id, verdict, None, f"batch of {run_id}")
        return verdict.lands


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize("annotations", ["work", "denied"])
def test_a_cut_batch_stays_refused_as_it_is_or_a_little_larger_until_it_is_whole(annotations, dies):
    feed = Feed(annotations=annotations)
    assert feed.lands(100)
    assert not any(feed.lands(rows, dies=dies) for rows in (*[20] * 8, 21, 22, 30, 49, 20))
    assert feed.lands(100)
    assert feed.lands(90)


def test_the_same_batch_stays_refused_even_if_glue_ignores_the_annotation():
    feed = Feed(annotations="ignored")
    assert [feed.lands(rows) for rows in (100, *[20] * 8)] == [True] + [False] * 8


def test_a_smaller_batch_that_keeps_the_rule_waits_only_until_the_exclusion_succeeds():
    feed = Feed(annotations="denied")
    assert [feed.lands(rows) for rows in (100, 20, 70)] == [True, False, False]
    feed.annotations = "work"
    assert feed.lands(71)


@pytest.mark.parametrize("annotations", ["work", "denied"])
def test_a_release_makes_the_run_normal(annotations):
    feed = Feed(annotations=annotations)
    assert [feed.lands(rows) for rows in (100, 40)] == [True, False]
    feed.baseline.readmit(["batch of run1"])
    assert feed.lands(40)


def test_a_feed_with_a_quarantined_row_in_every_batch_has_a_baseline():
    feed = Feed(on_failure="quarantine")
    assert [feed.lands(rows, bad_rows=1) for rows in (100, 100, 20)] == [True, True, False]


def test_a_contract_can_ask_to_learn_from_every_run():
    feed = Feed(exclude_breached_runs=False)
    assert [feed.lands(rows) for rows in (100, 40, 40)] == [True, False, True]


def test_a_refused_batch_does_not_pass_against_the_empty_history_of_a_renamed_gate():
    old, new = Feed(), Feed()
    assert [old.lands(100), old.lands(20)] == [True, False]
    carry_baseline(old.gate, new.gate)
    assert [new.lands(20), new.lands(21), new.lands(100)] == [False, False, True]


def test_a_good_run_does_not_let_in_the_batch_that_glue_has_learnt_from():
    feed = Feed(annotations="denied")
    assert [feed.lands(rows) for rows in (100, 30, 30, 30, 100, 31, 100, 90)] == [
        *(True, False, False, False),
        *(True, False, True, True),
    ]


def test_a_refused_batch_does_not_pass_on_the_empty_history_of_a_renamed_job():
    feed = Feed()
    assert (feed.lands(100), feed.lands(20)) == (True, False)
    feed.gate.settings.subject, feed.excluded = "job new", set(feed.counts)
    assert (feed.lands(21), feed.lands(100)) == (False, True)
