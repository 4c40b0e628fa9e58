"""In a merge without a sequence, files that are sent again in their order keep that order."""

import time

import pytest

from dqgate import Column
from tests.job.orders import DECLARED, csv, good, mistyped, typed

pytestmark = pytest.mark.slow

OLD, NEW = "1,10,old", "1,20,new"


@pytest.fixture
def pipeline(deploy):
    columns = DECLARED | {"id": Column(type="long", primary_key=True)}
    return deploy(typed("fail_after_loading", columns=columns), target={"mode": "merge"}).without_results()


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


def test_though_only_the_first_had_landed(pipeline):
    assert send(pipeline, a=[OLD])
    assert not send(pipeline, b=[NEW, *mistyped(2)])

    assert send(pipeline, a=["1,11,old"], b=[NEW, *good(2)])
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
