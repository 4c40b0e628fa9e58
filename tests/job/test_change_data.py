"""A merge ends with the latest version of each row, however the versions fall into batches."""

import sys
import time
from types import SimpleNamespace

import pytest

from dqgate import Column
from dqgate_runtime.gate.record import utc_now
from tests.job.orders import NOT_NEGATIVE, bad, csv, good, mended, mistyped, typed, writing
from tests.job.test_rollback import below, lands

KEYED = {"id": Column(type="long", primary_key=True), "amount": Column(type="double")}


def notes(pipeline, kind="target"):
    return sorted((row["id"], row["note"]) for row in pipeline.rows(kind))


def test_the_later_file_wins_after_a_kill_and_no_replay_undoes_that(deploy):
    contract = typed("quarantine", columns=KEYED, rules=[NOT_NEGATIVE])
    pipeline = deploy(contract, target={"mode": "merge"}).without_results()
    pipeline.put("1.csv", csv("1,10,new", "2,-1,bad and outdated", "3,10,good"))
    assert pipeline.dies_at(writing("report.json"))
    pipeline.put("2.csv", csv("1,10,paid", "2,10,mended", "3,-1,bad and latest", "4,1,twice", "4,2,twice"))

    pipeline.succeeds()
    assert notes(pipeline) == [(1, "paid"), (2, "mended"), (3, "good")]
    assert pipeline.ids("quarantine") == [2, 3, 4, 4]

    pipeline.redeploy(typed("quarantine", columns=KEYED)).succeeds(order=pipeline.command("replay"))
    assert notes(pipeline) == [(1, "paid"), (2, "mended"), (3, "bad and latest")]
    assert pipeline.ids("quarantine") == [4, 4]


def test_the_highest_sequence_wins_and_a_delete_outlasts_an_old_update(deploy):
    columns = KEYED | {"version": Column(type="long")}
    target = {"mode": "merge", "sequence_by": "version", "delete_when": "note = 'D'"}
    pipeline = deploy(typed("quarantine", columns=columns), target=target).without_results()

    def arrive(name, *rows):
        pipeline.put(name, csv(*rows, header="id,version,note,amount"))

    arrive(
        "1.csv",
        "1,10,ten,0",
        "1,9,nine,0",
        "2,1,one,0",
        "2,5,D,0",
        "3,1,one,0",
        "3,2,two,x",
        "4,1,one,0",
        "4,2,two,x",
    )
    pipeline.succeeds()
    assert notes(pipeline) == [(1, "ten"), (3, "one"), (4, "one")]

    arrive("killed.csv", "3,9,D,0")
    assert pipeline.dies_at(writing("report.json"))
    pipeline.remove("killed.csv")
    arrive("2.csv", "1,8,eight,0", "2,4,old update,0", "4,3,three,0", "5,1,D,0", "5,2,back,0")
    pipeline.succeeds()
    pipeline.glue.spark.sql(f"UPDATE {pipeline.table('quarantine').sql_name} SET amount = 1")
    pipeline.succeeds(order=pipeline.command("replay"))

    assert notes(pipeline) == [(1, "ten"), (3, "two"), (4, "three"), (5, "back")]
    assert pipeline.ids("quarantine") == []


def test_a_release_lands_one_version_of_a_key_and_other_unique_columns_allow_for_versions(deploy):
    columns = KEYED | {"note": Column(unique=True)}
    pipeline = deploy(
        typed("fail_after_loading", columns=columns), target={"mode": "merge"}
    ).without_results()
    pipeline.put("1.csv", csv("1,1,a", "2,1,b"))
    pipeline.put("2.csv", csv("1,2,a", "3,1,b"))

    assert 'Failed rules: IsUnique "note" where' in pipeline.run().failure
    assert sorted(row["id"] for row in pipeline.rows("holding") if row["dqgate_failed_rules"]) == [2, 3]
    pipeline.succeeds(order=pipeline.command("release"))

    assert sorted((row["id"], row["amount"]) for row in pipeline.rows()) == [(1, 2), (2, 1), (3, 1)]


def test_a_key_that_leaves_the_predicate_is_not_deleted_below(deploy):
    contract = typed("halt_downstream", columns=KEYED)
    bronze = deploy(contract, target={"mode": "merge", "delete_when": "note = 'D'"}).without_results()
    silver = below(deploy, bronze, contract, target={"mode": "merge"})
    lands(bronze, "1.csv", *good(1, 2))
    silver.succeeds()
    lands(bronze, "2.csv", "2,0,D", *good(3))

    silver.redeploy(source={"predicate": "id >= 3"}).succeeds()  # as one that reads the clock moves on

    assert silver.ids() == [1, 3]


@pytest.mark.parametrize("transform", ["filters", "changes_the_key", "does_both"])
def test_a_key_that_a_transform_drops_is_not_deleted_below(deploy, monkeypatch, transform):
    transforms = SimpleNamespace(
        filters=lambda rows: rows.where("amount < 50"),
        changes_the_key=lambda rows: rows.withColumn("id", rows.id * 10),
        does_both=lambda rows: transforms.changes_the_key(transforms.filters(rows)),
    )
    monkeypatch.setitem(sys.modules, "users_own", transforms)
    contract = typed("halt_downstream", columns=KEYED)
    bronze = deploy(contract, target={"mode": "merge", "delete_when": "note = 'D'"}).without_results()
    silver = below(deploy, bronze, contract, target={"mode": "merge"}, transform=f"users_own:{transform}")
    lands(bronze, "1.csv", *good(1, 2, 3))
    silver.succeeds()
    lands(bronze, "2.csv", "1,99,dropped", "2,0,D")

    is_refused = "both changes the key and drops rows" in (silver.run().failure or "")

    expected = {"filters": [1, 3], "changes_the_key": [10, 30], "does_both": [10, 20, 30]}
    assert (silver.ids(), is_refused) == (expected[transform], transform == "does_both")


@pytest.mark.slow
@pytest.mark.parametrize("narrowed_by", ["transform", "source", "run"])
def test_a_replay_undoes_no_change_above_however_the_source_is_narrowed(deploy, monkeypatch, narrowed_by):
    small, deletes = "amount < 50", {"mode": "merge", "delete_when": "note = 'D'"}
    monkeypatch.setitem(sys.modules, "users_own", SimpleNamespace(filters=lambda rows: rows.where(small)))
    bronze = deploy(typed("halt_downstream", columns=KEYED), target=deletes).without_results()
    contract = typed("quarantine", columns=KEYED, rules=[NOT_NEGATIVE])
    silver = below(deploy, bronze, contract, target={"mode": "merge"})
    settings = {"transform": {"transform": "users_own:filters"}, "source": {"source": {"predicate": small}}}
    silver.redeploy(**settings.get(narrowed_by, {}))
    lands(bronze, "1.csv", *good(1, 2, 4))
    silver.succeeds()
    lands(bronze, "2.csv", *bad(1, 2, 3, 5))
    silver.succeeds(**({"predicate": small} if narrowed_by == "run" else {}))
    lands(bronze, "3.csv", "1,0,D", "2,5,newest", "3,0,D", "5,99,large")
    silver.succeeds()

    silver.redeploy(typed("quarantine", columns=KEYED)).succeeds(order=silver.command("replay"))

    # A row that is only filtered out has not been deleted, so its quarantined version stays.
    assert notes(silver) == [(2, "newest"), (4, "ok"), (5, "large" if narrowed_by == "run" else "private")]


@pytest.mark.slow
@pytest.mark.parametrize("way_out", ["only the mended row", "backfill", "discard"])
def test_a_file_that_mends_its_quarantined_rows_undoes_no_later_change_unasked(deploy, way_out):
    pipeline = deploy(typed("quarantine", columns=KEYED), target={"mode": "merge"}).without_results()
    lands(pipeline, "1 é.csv", "1,1,new", *mistyped(2))
    pipeline.put("2.csv", csv("1,1,paid"))
    if way_out != "discard":  # or else both are in one batch
        pipeline.succeeds()
    time.sleep(1)  # S3 keeps whole seconds
    pipeline.put("1 é.csv", csv("1,1,new", *mended(2)))

    assert "would also undo what later files did to 1 of its keys" in pipeline.run().failure

    if way_out == "backfill":
        pipeline.succeeds(backfill="1 é.csv")
    elif way_out == "discard":
        pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "1 é.csv"]))
        pipeline.succeeds()
        pipeline.sql("UPDATE {quarantine} SET amount = 10")
        pipeline.succeeds(order=pipeline.command("replay"))
    else:
        lands(pipeline, "1 é.csv", *mended(2))
    assert notes(pipeline) == [(1, "new" if way_out == "backfill" else "paid"), (2, "private")]
    assert pipeline.gate.status().open


def test_the_upkeep_keeps_one_version_of_a_key_once_no_rollback_can_need_the_others(deploy):
    target = {"mode": "merge", "delete_when": "note = 'D'"}
    pipeline = deploy(typed("quarantine", columns=KEYED), target=target).without_results()
    for number, note in enumerate(("old", "D", "new")):
        lands(pipeline, f"{number}.csv", f"1,1,{note}", f"2,1,{'old' if number == 0 else 'D'}")

    def versions_after_upkeep():
        pipeline.store.put(
            pipeline.deployment.own_uri + "upkeep.json", b'{"at": "2020-01-01T00:00:00Z", "format": 1}'
        )
        pipeline.succeeds()
        return pipeline.ids("versions")

    assert versions_after_upkeep() == [1, 1, 1, 2, 2, 2]
    pipeline.sql("INSERT INTO {target} VALUES (9, 1, 'later')")
    pipeline.table().expire_snapshots(utc_now())
    assert versions_after_upkeep() == [1, 2]
    pipeline.succeeds(backfill="0.csv")
    assert notes(pipeline) == [(1, "new"), (9, "later")]


def test_reading_a_file_again_spares_the_bad_rows_of_its_earlier_versions(deploy):
    pipeline = deploy(typed("quarantine", columns=KEYED), target={"mode": "merge"}).without_results()
    lands(pipeline, "latest.csv", *good(1), *mistyped(2))
    lands(pipeline, "latest.csv", *good(3), *mistyped(4))

    pipeline.succeeds(backfill="/")

    assert pipeline.everywhere() == ([1, 3], [2, 4], [])
