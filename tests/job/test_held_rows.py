"""A held row goes once a later batch has it too, so that no release doubles it. Any other stays."""

import json

import pytest

from dqgate import Column
from tests.job.orders import DECLARED, csv, good, mended, mistyped, typed, writing

pytestmark = pytest.mark.slow

KEYED = DECLARED | {"id": Column(type="long", primary_key=True)}


def is_refused(pipeline, name, *rows):
    pipeline.put(name, csv(*rows))
    return "ContractBreached" in (pipeline.run().failure or "")


def from_a_table(pipeline):
    """Returns a function that runs a statement on the source, which it calls `{}`."""
    source, spark = pipeline.other_table, pipeline.glue.spark
    name = f"dqgate.{source.database}.{source.table}"
    columns, place = "id long, amount string, day int", f"LOCATION '{pipeline.source_uri}t'"
    spark.sql(f"CREATE TABLE {name} ({columns}) USING iceberg PARTITIONED BY (day) {place}")
    pipeline.redeploy(source=source)
    return lambda statement: spark.sql(statement.format(name))


@pytest.mark.parametrize(
    ("again", "still_held"),
    [
        ({"b.csv": good(1), "c.csv": (*good(2), *mended(3))}, []),
        ({"b.csv": good(1, 2)}, [3]),
        ({"b.csv": (*good(1, 4), *mended(3))}, [1, 2, 3]),
    ],
    ids=["a rerun", "a rerun without the bad row", "another delivery"],
)
def test_rows_come_again_under_other_names_only_with_all_the_good_ones(deploy, again, still_held):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    assert is_refused(pipeline, "a.csv", *good(1, 2), *mistyped(3))
    pipeline.remove("a.csv")
    for name, rows in again.items():
        pipeline.put(name, csv(*rows))

    pipeline.succeeds()
    assert pipeline.ids("holding") == still_held


def test_a_mended_file_can_come_under_a_new_name_before_the_old_one_goes(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    assert is_refused(pipeline, "a.csv", *good(1), *mistyped(2))
    assert is_refused(pipeline, "a_mended.csv", *good(1), *mended(2))
    pipeline.remove("a.csv")

    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 2], [], [])


def as_json(more, **amounts):
    """Takes `r1=5` for the row with id 1 and amount 5."""
    rows = ({"id": int(name[1:]), "amount": amount, "more": more} for name, amount in amounts.items())
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(("narrow", "wide"), [(1, 1.5), ({"a": 1}, {"a": 1, "b": 2})])
def test_a_row_is_known_again_though_another_file_widens_a_column(deploy, narrow, wide):
    pipeline = deploy(typed("fail_after_loading"), source={"format": "json"}).without_results()
    pipeline.put("a.json", as_json(narrow, r1=5, r2="much"))
    assert pipeline.run().failure
    pipeline.put("a.json", as_json(narrow, r1=5, r2=6))
    pipeline.put("b.json", as_json(wide, r3=5))

    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 2, 3], [], [])


def test_so_is_a_row_in_quarantine(deploy):
    pipeline = deploy(typed("quarantine", columns=KEYED), source={"format": "json"}).without_results()
    pipeline.put("a.json", as_json({"a": 1}, r1=5, r2="much"))
    pipeline.succeeds()
    pipeline.put("b.json", as_json({"a": 1}, r2="much"))
    pipeline.put("c.json", as_json({"a": 1, "b": 2}, r3=5))

    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 3], [2], [])


def test_a_replay_takes_batches_whose_numbers_differ_in_type(deploy):
    pipeline = deploy(typed("quarantine"), source={"format": "json"}).without_results()
    batches = as_json(0.5, r0=5), as_json(2, r1=5, r2="much"), as_json(4.5, r3=5, r4="much")
    for number, rows in enumerate(batches):
        pipeline.put(f"{number}.json", rows)
        pipeline.succeeds()
    pipeline.sql("UPDATE {quarantine} SET amount = 1")

    pipeline.succeeds(order=pipeline.command("replay"))
    assert {row["id"]: row["more"] for row in pipeline.rows()} == {0: 0.5, 1: 2, 2: 2, 3: 4.5, 4: 4.5}


def test_a_key_that_goes_to_quarantine_does_not_take_the_place_of_a_held_one(deploy):
    contract = typed("quarantine", columns=KEYED, max_quarantined=0.5)
    pipeline = deploy(contract, target={"mode": "merge"}).without_results()
    assert is_refused(pipeline, "latest.csv", *good(1), *mistyped(2, 3))
    assert not is_refused(pipeline, "latest.csv", *mistyped(1), "2,5,new", *good(4))
    assert pipeline.everywhere() == ([2, 4], [1], [1, 3])

    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.everywhere() == ([1, 2, 4], [1, 3], [])


@pytest.mark.parametrize(("kind", "still_held"), [("release", [2]), ("discard", [1, 2])])
def test_a_refused_key_takes_the_place_of_a_held_one_only_when_it_lands(deploy, kind, still_held):
    pipeline = deploy(typed("fail_after_loading", columns=KEYED)).without_results()
    assert is_refused(pipeline, "latest.csv", *good(1), *mistyped(2))
    assert is_refused(pipeline, "latest.csv", "1,5,new", *mistyped(3))
    assert pipeline.dies_at(writing("_quarantine"), order=pipeline.command("release"))

    pipeline.succeeds(order=pipeline.command(kind))
    assert pipeline.ids("holding") == still_held


def test_a_file_that_is_only_read_again_takes_the_place_of_no_held_key(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("fail_after_loading", columns=KEYED), target=target).without_results()
    assert not is_refused(pipeline, "day=1/a.csv", *good(1))
    assert is_refused(pipeline, "day=1/a.csv", "1,5,new", *mistyped(2))
    pipeline.put("day=1/a.csv", csv(*good(1)))

    assert not is_refused(pipeline, "day=1/b.csv", *good(3))
    assert pipeline.everywhere() == ([1, 3], [], [1, 2])


def test_a_table_that_has_only_grown_brings_all_its_held_rows_whatever_their_types(deploy):
    pipeline = deploy(typed("fail_after_loading", columns={"amount": Column(type="long")})).without_results()
    sql = from_a_table(pipeline)
    sql("INSERT INTO {} VALUES (1, '10', 1), (2, '1.5', 1)")
    assert pipeline.run().failure
    sql("INSERT INTO {} VALUES (3, '10', 2)")

    pipeline.redeploy(typed("fail_after_loading")).succeeds()
    assert pipeline.everywhere() == ([1, 2, 3], [], [])


@pytest.mark.parametrize(
    "change", ["DELETE FROM {} WHERE day = 1", "UPDATE {} SET amount = '11' WHERE id = 1"]
)
def test_rows_that_had_landed_do_not_stay_held_with_a_table_that_is_read_whole(deploy, change):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("fail_after_loading"), target=target).without_results()
    sql = from_a_table(pipeline)
    sql("INSERT INTO {} VALUES (1, '10', 1)")
    pipeline.succeeds()
    sql("INSERT INTO {} VALUES (2, 'much', 2), (3, '10', 2)")
    assert pipeline.run().failure
    sql(change)
    sql("UPDATE {} SET amount = '5' WHERE id = 2")

    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 2, 3], [], [])


def test_a_late_release_is_not_rolled_back_by_reading_its_whole_table_again(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("fail_after_loading"), target=target).without_results()
    sql = from_a_table(pipeline)
    sql("INSERT INTO {} VALUES (1, '10', 1), (2, 'much', 2), (3, '10', 2)")
    assert pipeline.run().failure
    batch = pipeline.gate.state().refusal.batch_id
    sql("DELETE FROM {} WHERE day = 2")
    pipeline.succeeds()
    pipeline.succeeds(order=pipeline.command("release"))

    assert "Nothing was changed" in pipeline.run(order=pipeline.command("rollback", batches=[batch])).failure
    assert pipeline.everywhere() == ([1, 3], [2], [])


def test_held_rows_are_not_released_while_a_run_on_their_predicate_would_take_them_too(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    from_a_table(pipeline)("INSERT INTO {} VALUES (1, '10', 1), (2, 'much', 1), (3, '10', 2)")
    assert pipeline.run(predicate="day = 1").failure
    pipeline.succeeds(predicate="day = 2")

    assert "would then land twice" in pipeline.run(order=pipeline.command("release")).failure
    assert pipeline.run(predicate="day = 1").failure
    pipeline.succeeds(order=pipeline.command("release"))
    pipeline.succeeds(predicate="day = 1")
    assert pipeline.everywhere() == ([1, 3], [2], [])
