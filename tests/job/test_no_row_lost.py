"""Every input row is in the target, in quarantine, held or still waiting, and in only one of them."""

import gzip
import json
from dataclasses import replace

import pytest

from dqgate import Column
from tests.job.orders import DECLARED, NOT_NEGATIVE, after, bad, csv, good, mended, mistyped, typed, writing
from tests.job.rig.data_quality import passing_everything

KEYED = {"id": Column(type="long", primary_key=True), "amount": Column(type="double")}


def held(pipeline):
    return [batch["rows"] for batch in json.loads(pipeline.own("held.json") or "{}").get("batches", ())]


def test_held_rows_outlast_their_files_until_they_are_replaced_discarded_or_released(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    for name, rows in {
        "a%20b.csv": good(1),
        "b.csv": good(2),
        "c.csv": good(3),
        "d.csv": mistyped(4),
    }.items():
        pipeline.put(name, csv(*rows))
    assert pipeline.run().failure
    monday = pipeline.gate.status().verdict.batch_id
    for name in ("a%20b.csv", "b.csv", "c.csv"):
        pipeline.remove(name)
    pipeline.put("e.csv", csv("5,10,ok,x", header="id,amount,note,extra"))

    assert pipeline.run().failure
    assert (pipeline.ids("holding"), held(pipeline)) == ([1, 2, 3, 4, 5], [3])
    pipeline.succeeds(
        order=pipeline.command("discard", files=[pipeline.source_uri + name for name in ("c.csv", "e.csv")])
    )
    assert (pipeline.ids("holding"), held(pipeline), pipeline.gate.status().open) == ([1, 2, 4], [2], False)

    pipeline.put("d.csv", csv(*mended(4)))
    pipeline.put("b.csv", csv(*good(2, 22)))
    pipeline.succeeds()
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([2, 4, 22], [], [1]), True)

    pipeline.succeeds(order=pipeline.command("release", batch_id=monday))
    assert (pipeline.everywhere(), held(pipeline)) == (([1, 2, 4, 22], [], []), [])


def dies_once_it_has_held(pipeline):
    return pipeline.dies_at(after(writing("_holding")))


@pytest.mark.slow
@pytest.mark.parametrize("action", ["fail_after_loading", "write_audit_publish"])
def test_rows_that_a_killed_run_has_held_outlast_their_file(deploy, action):
    pipeline = deploy(typed(action, columns=DECLARED)).without_results()
    pipeline.put("latest.csv", csv(*good(1), *mistyped(2)))
    assert dies_once_it_has_held(pipeline)
    pipeline.put("latest.csv", csv(*good(3)))

    pipeline.succeeds()
    assert (pipeline.everywhere(), held(pipeline)) == (([3], [], [1, 2]), [2])
    pipeline.succeeds(order=pipeline.command("release"))
    assert (pipeline.everywhere(), pipeline.branches()) == (([1, 3], [2], []), [])


@pytest.mark.slow
@pytest.mark.parametrize("has_held", [True, False])
def test_a_release_after_a_killed_refusal_loads_each_row_of_a_resent_file_once(deploy, has_held):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))
    assert pipeline.run().failure
    pipeline.put("a.csv", csv(*good(1, 3), *mistyped(2)))
    assert dies_once_it_has_held(pipeline) if has_held else pipeline.dies_at(writing("_holding"))

    if not has_held:
        assert "Judge its files again" in pipeline.run(order=pipeline.command("release")).failure
        assert (pipeline.everywhere(), pipeline.gate.status().open) == (([], [], [1, 2]), False)
        assert pipeline.run().failure
    pipeline.succeeds(order=pipeline.command("release"))

    assert (pipeline.everywhere(), held(pipeline)) == (([1, 3], [2], []), [])


@pytest.mark.slow
def test_a_refusal_that_was_never_kept_does_not_hide_the_one_before_it(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))
    assert pipeline.run().failure
    pipeline.put("b.csv", csv(*good(3)))
    assert pipeline.dies_at(writing("_holding"))
    pipeline.remove("a.csv")
    pipeline.remove("b.csv")

    pipeline.succeeds()
    assert not pipeline.gate.status().open
    pipeline.succeeds(order=pipeline.command("release"))

    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([1], [2], []), True)


@pytest.mark.slow
def test_a_killed_run_takes_nothing_from_the_copy_of_a_refused_partition(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("fail_after_loading"), target=target).without_results()
    pipeline.put("day=1/a.csv", csv(*good(1)))
    pipeline.put("day=1/b.csv", csv(*good(2)))
    pipeline.succeeds()
    pipeline.put("day=1/b.csv", csv(*good(2), *mistyped(3)))
    assert pipeline.run().failure
    pipeline.put("day=1/b.csv", csv(*good(2), *mended(3)))
    assert pipeline.dies_at(writing("report.json"))

    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.everywhere() == ([1, 2], [3], [])


@pytest.mark.slow
def test_a_killed_run_does_not_give_an_empty_copy_to_a_batch_that_has_none(deploy):
    pipeline = deploy(typed("fail_without_loading")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.succeeds(order=pipeline.command("rollback", batches=[pipeline.gate.state().verdict.batch_id]))
    pipeline.put("a.csv", csv(*mistyped(2)))
    pipeline.put("b.csv", csv(*good(3)))
    assert pipeline.run().failure
    pipeline.put("a.csv", csv(*mended(2)))
    assert pipeline.dies_at(writing("report.json"))

    assert "No usable copy" in pipeline.run(order=pipeline.command("release")).failure
    pipeline.succeeds()
    assert pipeline.everywhere() == ([2, 3], [], [1])


@pytest.mark.slow
def test_a_version_that_is_refused_twice_stands_once_for_a_held_row(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("latest.csv", csv(*good(1, 1), *mistyped(2)))
    assert pipeline.run().failure
    pipeline.put("latest.csv", csv(*good(1), *mistyped(3)))

    for _ in range(2):
        assert pipeline.run().failure
        assert pipeline.ids("holding") == [1, 1, 2, 3]


def test_a_refused_branch_outlasts_its_files(deploy):
    pipeline = deploy(
        typed("write_audit_publish", columns=KEYED | {"note": Column(type="string")})
    ).without_results()
    pipeline.put("monday.csv", csv(*good(1), *mistyped(2)))
    assert pipeline.run().failure
    pipeline.remove("monday.csv")
    pipeline.put("tuesday.csv", csv(*good(3)))

    pipeline.succeeds()
    assert (pipeline.ids(), held(pipeline), len(pipeline.branches())) == ([3], [2], 1)
    pipeline.succeeds(order=pipeline.command("release"))

    assert "rolled back" not in pipeline.succeeds().log
    assert (pipeline.everywhere(), held(pipeline), pipeline.branches()) == (([1, 3], [2], []), [], [])


def test_an_unreadable_file_is_named_and_can_be_discarded_alone_and_the_backlog_goes_on(deploy):
    pipeline = deploy(typed("quarantine"), source={"max_files": 2}).without_results()
    pipeline.put("1.csv", csv(*good(1)))
    pipeline.put("2.csv.gz", gzip.compress(csv(*good(*range(9, 200_000))).encode())[:-500])
    pipeline.put("3.csv", csv(*good(3)))
    pipeline.put("4.csv", csv(*good(4)))
    cut = pipeline.source_uri + "2.csv.gz"

    assert f"dqgate discard {pipeline.gate.id} --file {cut}" in pipeline.run().failure
    assert (
        "is not a file of the source"
        in pipeline.run(order=pipeline.command("discard", files=[cut[:-1]])).failure
    )
    pipeline.succeeds(order=pipeline.command("discard", files=[cut]))

    for landed, has_backlog in (([1, 3], True), ([1, 3, 4], False)):
        pipeline.succeeds()
        assert (pipeline.ids(), bool(pipeline.gate.record().state.backlog)) == (landed, has_backlog)


def test_no_discard_is_advised_for_an_unreadable_file_of_a_reference(deploy):
    pipeline = deploy(typed("quarantine")).without_results()
    source = pipeline.deployment.source
    pipeline.redeploy(references={"other": replace(source, uri=source.uri + "_other/")})
    pipeline.put("1.csv", csv(*good(1)))
    pipeline.put("_other/a.csv", '"id\n1\n')

    failure = pipeline.run().failure

    assert f"a reference dataset: {source.uri}_other/a.csv has a quote" in failure
    assert "discard" not in failure


def test_what_is_rolled_back_out_of_the_target_is_loaded_again(deploy):
    pipeline = deploy(typed("quarantine")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    table = pipeline.table()
    first = table.snapshot_id()

    def roll_back():
        table._fresh().manageSnapshots().rollbackTo(first).commit()

    pipeline.put("b.csv", csv(*good(2), *mistyped(3)))
    assert pipeline.dies_at(writing("ledger.json.gz"))
    roll_back()
    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 2], [3], [])

    pipeline.glue.spark.sql(f"UPDATE {pipeline.table('quarantine').sql_name} SET amount = 1")
    pipeline.succeeds(order=pipeline.command("replay"))
    roll_back()

    assert pipeline.succeeds().log.count("was rolled back") == 2
    assert pipeline.everywhere() == ([1, 2], [3], [])


@pytest.mark.slow
def test_an_overwrite_that_is_rolled_back_leaves_an_earlier_files_bad_rows_in_quarantine_once(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("quarantine"), target=target).without_results()
    pipeline.put("day=1/a.csv", csv(*good(1), *mistyped(2)))
    pipeline.succeeds()
    first = pipeline.table().snapshot_id()
    pipeline.put("day=1/b.csv", csv(*good(3)))
    pipeline.succeeds(backfill="day=1/")
    pipeline.roll_back(first)

    pipeline.succeeds(order=pipeline.command("replay"))
    assert pipeline.everywhere() == ([1], [2], [])
    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 3], [2], [])


@pytest.mark.slow
def test_a_file_that_is_sent_again_after_a_rollback_replaces_its_bad_rows(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("quarantine"), target=target).without_results()
    pipeline.put("day=1/a.csv", csv(*good(1)))
    pipeline.succeeds()
    first = pipeline.table().snapshot_id()
    pipeline.put("day=1/b.csv", csv(*good(2), *mistyped(3)))
    pipeline.succeeds()

    pipeline.put("day=1/b.csv", csv(*good(2, 4), *mistyped(3)))
    pipeline.roll_back(first)
    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 2, 4], [3], [])


def test_a_late_file_does_not_wipe_its_partition(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("quarantine"), target=target).without_results()
    pipeline.put("day=1/a.csv", csv(*good(1), *mistyped(2)))
    pipeline.put("flat.csv", csv("10,1,ok,2", header="id,amount,note,day"))
    pipeline.succeeds()

    pipeline.put("day=1/late.csv", csv(*good(3)))
    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 3, 10], [2], [])

    pipeline.put("flat-late.csv", csv("11,1,ok,2", header="id,amount,note,day"))
    assert f"partitions that hold rows from {pipeline.source_uri}flat.csv" in pipeline.run().failure
    pipeline.succeeds(backfill="flat")
    assert pipeline.ids() == [1, 3, 10, 11]


@pytest.mark.parametrize(("earlier_files", "ids"), [("keep", [2]), ("require", [1])])
def test_a_file_that_has_left_the_source_is_replaced_only_if_the_target_allows(deploy, earlier_files, ids):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",), "earlier_files": earlier_files}
    pipeline = deploy(typed("quarantine"), target=target).without_results()
    pipeline.engine = passing_everything
    pipeline.put("day=1/a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.remove("day=1/a.csv")
    pipeline.put("day=1/b.csv", csv(*good(2)))

    is_refused = "a.csv, which the source has lost" in (pipeline.run().failure or "")

    assert (pipeline.ids(), is_refused) == (ids, earlier_files == "require")


@pytest.mark.parametrize("into", ["Iceberg", "Files"])
def test_a_file_that_is_sent_again_does_not_double_a_key(deploy, into):
    pipeline = deploy(typed("quarantine", columns=KEYED), into=into).without_results()
    pipeline.engine = passing_everything
    pipeline.put("a.csv", csv(*good(1), *mistyped(2, 3)))
    pipeline.succeeds()

    pipeline.put("a.csv", csv(*good(1, 2), *mistyped(3)))
    pipeline.succeeds()
    assert (pipeline.everywhere(), pipeline.gate.status().verdict.rows_loaded) == (([1, 2], [3], []), 1)

    pipeline.put("a.csv", csv("1,99,changed", *good(2)))
    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 2], [1, 3], [])


def test_rows_that_were_deleted_from_an_iceberg_source_do_not_land(deploy, spark):
    pipeline = deploy(typed("continue", columns={"id": Column(type="long")})).without_results()
    name = f"dqgate.{pipeline.other_table.database}.{pipeline.other_table.table}"
    location = f"LOCATION '{pipeline.source_uri}t'"
    spark.sql(f"CREATE TABLE {name} USING iceberg PARTITIONED BY (day) {location} AS SELECT 1 id, 'mon' day")
    pipeline.redeploy(source=pipeline.other_table).succeeds()
    spark.sql(f"INSERT INTO {name} VALUES (2, 'tue'), (3, 'tue')")
    spark.sql(f"DELETE FROM {name} WHERE day = 'tue'")
    spark.sql(f"INSERT INTO {name} VALUES (3, 'tue')")

    pipeline.succeeds()

    assert pipeline.ids() == [1, 3]


def test_a_run_that_has_lost_its_lease_leaves_nothing(deploy):
    pipeline = deploy(typed("quarantine")).without_results()
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))

    def overtaken(*arguments):
        pipeline.engine = passing_everything
        pipeline.succeeds()
        return passing_everything(*arguments)

    pipeline.engine = overtaken

    assert "does not hold the lease" in pipeline.run().failure
    assert (pipeline.everywhere(), pipeline.branches(), pipeline.gate.status().open) == (
        ([1], [2], []),
        [],
        True,
    )


def test_glue_sees_neither_a_dotted_column_nor_a_filter_that_matches_no_row(deploy):
    columns = {
        "id": Column(type="long"),
        "amount": Column(type="double"),
        "tip": Column(type="double", min=0),
    }
    rules = ['ColumnValues "geo.zone" in ["north"]', NOT_NEGATIVE]
    pipeline = deploy(typed("quarantine", columns=columns, rules=rules)).without_results()
    pipeline.put(
        "a.csv",
        csv(
            "1,1,,,north,x",
            "2,1,,,south,x",
            *(f"{row},,north,x" for row in bad(3)),
            header="id,amount,note,tip,geo.zone,un.named",
        ),
    )

    pipeline.succeeds()

    (evaluation,) = pipeline.evaluations
    assert not [name for name in evaluation.columns if "." in name]
    assert "where" not in evaluation.ruleset
    assert pipeline.everywhere() == ([1], [2, 3], [])
    assert "geo.zone" in pipeline.table().schema().names


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            '{"id": 1, "http.status": 200, "http": {"status": "ok"}}',
            "'http.status' is both a name with a dot",
        ),
        ('{"id": 1, "": 2}', "a column with no name"),
    ],
)
def test_a_json_key_that_iceberg_cannot_take_is_named(deploy, record, cause):
    pipeline = deploy(typed("quarantine"), source={"format": "json"}).without_results()
    pipeline.engine = passing_everything
    pipeline.put("a.json", record)
    assert cause in pipeline.run().failure
