"""Files that are sent again, replayed or released keep their order in a merge, where no sequence tells it."""

import time

import pytest

from dqgate import Column
from tests.job.orders import DECLARED, HAS_NOTE, csv, good, mistyped, typed

pytestmark = pytest.mark.slow

KEYED = DECLARED | {"id": Column(type="long", primary_key=True)}
OLD, NEW = "1,10,old", "1,20,new"


@pytest.fixture
def pipeline(deploy):
    return deploy(typed("fail_after_loading", columns=KEYED), target={"mode": "merge"}).without_results()


@pytest.fixture
def sequenced(deploy):
    """A delete has the sequence of its row, as when that is `updated_at`."""
    target = {"mode": "merge", "sequence_by": "amount", "delete_when": "note = 'D'"}
    return deploy(typed("fail_after_loading", columns=KEYED), target=target).without_results()


def send(pipeline, **files):
    """Sends the files in a second of their own, runs the job, and tells whether it passed."""
    time.sleep(1)
    for name, rows in files.items():
        pipeline.put(f"{name}.csv", csv(*rows))
    return pipeline.run().failure is None


def discard(pipeline, *names):
    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + name for name in names]))


def note(pipeline):
    return next(row["note"] for row in pipeline.rows() if row["id"] == 1)


def test_under_new_names_though_only_the_first_has_changed(pipeline):
    assert not send(pipeline, a=[OLD, *mistyped(2)], b=[NEW])
    discard(pipeline)

    assert send(pipeline, a2=[OLD, *good(2)], b2=[NEW])
    assert note(pipeline) == "new"


def test_a_mended_file_does_not_overtake_the_next_version_of_a_landed_one(pipeline):
    assert send(pipeline, corrections=good(7))
    assert not send(pipeline, monday=[OLD, *mistyped(2)])
    assert not send(pipeline, corrections=[NEW])

    assert send(pipeline, monday=[OLD, *good(2)])
    assert note(pipeline) == "new"


def test_though_the_second_was_refused_again_without_the_first(pipeline):
    assert not send(pipeline, a=[OLD, *mistyped(2)], b=[NEW, *mistyped(3)])
    discard(pipeline, "a.csv")
    assert not send(pipeline)

    assert send(pipeline, a=[OLD, *good(2)], b=[NEW, *good(3)])
    assert note(pipeline) == "new"


def test_though_a_backfill_of_other_files_came_between(pipeline):
    assert send(pipeline, earlier=good(9))
    pipeline.put("a.csv", '"id,amount,note')
    assert not send(pipeline, b=[NEW])
    pipeline.succeeds(backfill="earlier")

    assert send(pipeline, a=[OLD])
    assert note(pipeline) == "new"


def test_though_the_first_is_archived_while_the_target_is_dropped(pipeline):
    assert send(pipeline, a=[OLD], b=[NEW])
    pipeline.sql("DROP TABLE {target}")
    pipeline.remove("a.csv")
    assert not send(pipeline, old_a=[OLD])

    pipeline.succeeds(backfill="/")
    assert note(pipeline) == "new"


@pytest.mark.parametrize(("next_delivery", "ids"), [([], [9]), (["1,5,later"], [1, 9])])
def test_a_held_delete_wins_a_tie_with_an_earlier_file_only(sequenced, next_delivery, ids):
    assert send(sequenced, a=["1,5,first"])
    assert not send(sequenced, b=["1,5,D", *mistyped(2)])
    sequenced.remove("b.csv")
    assert send(sequenced, c=[*good(9), *next_delivery])

    sequenced.succeeds(order=sequenced.command("release"))
    assert sequenced.ids() == ids


def test_a_file_that_mends_its_quarantined_row_does_not_undo_a_delete_with_its_sequence(sequenced):
    sequenced.redeploy(typed("quarantine", columns=KEYED, rules=[HAS_NOTE]))
    assert send(sequenced, a=["1,5,first", "2,5,"])
    assert send(sequenced, b=["1,5,D"])

    sequenced.put("a.csv", csv("1,5,first", "2,5,mended"))
    assert "would also undo" in sequenced.run().failure
    assert send(sequenced, a=["2,5,mended"])
    assert sequenced.ids() == [2]


def test_any_other_later_file_wins_the_tie_with_a_delete(sequenced):
    assert send(sequenced, upserts=["1,5,first"])
    assert send(sequenced, deletes=["1,6,D"])

    assert send(sequenced, upserts=["1,6,again"])
    assert note(sequenced) == "again"


def test_a_delete_with_no_sequence_is_not_ignored(sequenced):
    assert send(sequenced, a=["1,5,first"])
    sequenced.put("b.csv", csv("1,,D"))

    assert "have no 'amount'" in sequenced.run().failure
    assert not sequenced.gate.status().open
