"""Rows are known by their content and their file's time, and every run accounts for each of them."""

import gzip
import json
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

from dqgate import Column, Rule
from dqgate_glue.objects import ObjectStore
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.gate.record import utc_now
from tests.job.histories import negative_amounts
from tests.job.orders import NOT_NEGATIVE, after, bad, csv, good, mistyped, typed, writing

PLAIN = {"id": Column(type="long"), "amount": Column(type="double"), "note": Column(type="string")}
KEYED = PLAIN | {"id": Column(type="long", primary_key=True)}
BY_DAY = {"mode": "overwrite_partitions", "partition_by": ("day",)}


@pytest.fixture
def shop(deploy):
    def make(action="quarantine", columns=PLAIN, rules=(), **settings):
        pipeline = deploy(terms(action, columns, rules), **settings).without_results()
        pipeline.engine = negative_amounts
        return pipeline

    return make


def terms(action="quarantine", columns=PLAIN, rules=()):
    return typed(action, columns=columns, rules=list(rules))


def load(pipeline, files, **arguments):
    for key, body in files.items():
        pipeline.put(key, body)
    return pipeline.succeeds(**arguments)


def failure(pipeline, files):
    for key, body in files.items():
        pipeline.put(key, body)
    return pipeline.run().failure or ""


def counts(pipeline):
    verdict = vars(pipeline.gate.status().verdict)
    return {
        name.removeprefix("rows_"): count
        for name, count in verdict.items()
        if name.startswith("rows_") and count
    }


def test_a_key_holds_against_the_target_and_across_files(shop):
    pipeline = shop(columns=KEYED)
    first = (*good(1, 2), "8,1,too,many")
    load(pipeline, {"a.csv": csv(*first), "a copy.csv": csv(*good(1))})
    assert counts(pipeline) == {"total": 4, "loaded": 2, "quarantined": 1, "repeated": 1}

    load(pipeline, {"a.csv": csv(*first, *good(3)), "b.csv": csv("1,99,changed")})

    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([1, 2, 3], [1, None])
    (changed,) = (row for row in pipeline.rows("quarantine") if row["id"])
    assert (changed["dqgate_failed_rules"], changed["dqgate_position"]) == (['IsPrimaryKey "id"'], 1)


@pytest.mark.parametrize("into", ["Iceberg", "Files"])
def test_only_the_files_that_could_hold_a_key_are_read(shop, into):
    pipeline = shop(columns=KEYED, into=into)

    def files_read(name, *ids):
        known = {file.uri for file in pipeline.store.under(pipeline.deployment.target.uri)}
        calls = load(pipeline, {name: csv(*good(*ids))}).calls
        read = {f"s3://{given['Bucket']}/{given['Key']}" for _, call, given in calls if call == "GetObject"}
        return len([uri for uri in read & known if uri.endswith(".parquet")])

    assert [files_read("a.csv", 1, 2), files_read("b.csv", 10, 11), files_read("c.csv", 11, 12)] == [0, 0, 1]
    assert pipeline.ids() == [1, 2, 10, 11, 12]


def test_a_key_with_scope_batch_may_come_again(shop):
    pipeline = shop(columns=PLAIN | {"id": Column(type="long", primary_key=True, scope="batch")})
    load(pipeline, {"a.csv": csv(*good(1))})
    load(pipeline, {"b.csv": csv("1,2,again")})
    assert pipeline.ids() == [1, 1]


def test_the_same_bytes_land_once_under_a_new_etag_or_name_and_after_a_drop(shop):
    pipeline, body = shop(), csv(*good(1), *mistyped(2))
    load(pipeline, {"a.csv": body})
    pipeline.put_in_parts("a.csv", body.encode())
    assert "no new data" in pipeline.succeeds().log
    pipeline.remove("a.csv")
    assert "no new data" in load(pipeline, {"done/a.csv": body}).log

    pipeline.sql("DROP TABLE {target}")
    assert "has been dropped" in failure(pipeline, {"b.csv": csv(*good(3))})
    pipeline.succeeds(backfill="/")
    assert pipeline.everywhere() == ([1, 3], [2], [])


def test_a_run_whose_counts_do_not_balance_commits_nothing(shop):
    pipeline = shop()
    pipeline.patches["dqgate_glue.tables.quarantine.Quarantine.add"] = (
        lambda self, batch, rows, add=Quarantine.add: add(self, batch, rows.limit(1))
    )
    assert "3 rows were read, and 1 loaded, 1 quarantined" in failure(
        pipeline, {"a.csv": csv(*good(1), *mistyped(2, 3))}
    )
    assert (pipeline.ids(), pipeline.gate.status().open) == ([], False)


def test_rules_about_columns_hold_for_each_file_and_a_refusal_leaves_no_column(shop):
    pipeline = shop("write_audit_publish", rules=[Rule('ColumnExists "note"', severity="critical")])

    def engine(frame, ruleset, references, options):
        return (
            [{"Rule": 'ColumnExists "note"', "Outcome": "Passed" if "note" in frame.columns else "Failed"}],
            frame,
            {},
        )

    pipeline.engine = engine
    # A file that has the column, and no value in it, must not hide the one that lacks it.
    assert 'ColumnExists "note"' in failure(pipeline, {"a.csv": "id,amount\n1,5\n", "b.csv": csv("2,5,")})
    pipeline.put("a.csv", csv("1,5,mended"))
    assert "RecordsWellFormed" in failure(pipeline, {"c.csv": "Ana,Lind\nBo,Berg\n"})
    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "c.csv"]))
    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.table().schema().names, pipeline.branches()) == ([1, 2], list(PLAIN), [])


def test_the_next_delivery_spares_held_rows_and_a_release_keeps_what_it_cannot_load(shop):
    pipeline = shop("fail_after_loading")
    assert failure(pipeline, {"latest.csv": csv(*good(1), *mistyped(2), "3,1,too,many")})
    load(pipeline, {"latest.csv": csv(*good(4))})
    assert pipeline.everywhere() == ([4], [], [1, 2, None])

    pipeline.succeeds(order=pipeline.command("release"))

    assert "no new data" in pipeline.succeeds().log
    assert pipeline.everywhere() == ([1, 4], [2, None], [])
    assert {
        str(row["dqgate_unconverted"] or row["dqgate_malformed"]) for row in pipeline.rows("quarantine")
    } == {
        "{'amount': 'much'}",
        "3,1,too,many",
    }


def test_a_partition_keeps_mended_rows_and_rows_of_others_and_can_be_emptied(shop):
    pipeline = shop(target=BY_DAY)
    load(pipeline, {"day=1/a.csv": csv(*good(1), *mistyped(2)), "day=2/a.csv": csv(*good(3))})
    pipeline.sql("UPDATE {quarantine} SET amount = 7")
    pipeline.succeeds(order=pipeline.command("replay"))
    load(pipeline, {"day=1/late.csv": csv(*good(4))})
    assert (pipeline.everywhere(), counts(pipeline)) == (
        ([1, 2, 3, 4], [], []),
        {"total": 3, "loaded": 1, "repeated": 2},
    )

    load(pipeline, {"day=2/a.csv": csv()})
    assert pipeline.ids() == [1, 2, 4]

    pipeline.sql("INSERT INTO {target} VALUES (9, 1, 'from before', '3')")
    assert "1 rows which this job did not load" in failure(pipeline, {"day=3/a.csv": csv(*good(5))})
    pipeline.remove("day=3/a.csv")
    assert "replayed or released rows" in failure(pipeline, {"day=1/late.csv": csv(*good(4, 6))})
    assert pipeline.ids() == [1, 2, 4, 9]


def test_a_files_own_time_orders_a_merge_and_a_full_load_needs_no_delete_column(shop):
    pipeline = shop("continue", KEYED, target={"mode": "merge", "delete_when": "op = 'D'"})
    load(pipeline, {"1/a.csv": csv(*good(1, 2, 3), "A-4,1,x", "A-5,1,y")})
    load(pipeline, {"2/a.csv": csv("1,2,later,U", "2,2,gone,D", header="id,amount,note,op")})

    pipeline.succeeds(backfill="1/")

    assert sorted((row["id"], row["note"]) for row in pipeline.rows()) == [(1, "later"), (3, "ok")]
    assert (pipeline.ids("quarantine"), counts(pipeline)) == (
        [None, None],
        {"total": 5, "loaded": 1, "quarantined": 2, "outdated": 2},
    )


def test_a_rollback_takes_back_a_delete(shop):
    target = {"mode": "merge", "sequence_by": "amount", "delete_when": "note = 'D'"}
    pipeline = shop("write_audit_publish", KEYED, [NOT_NEGATIVE], target=target)
    load(pipeline, {"1.csv": csv("1,1,new")})
    before = pipeline.table().snapshot_id()
    assert failure(pipeline, {"2.csv": csv("1,99,D", *bad(2))})
    pipeline.succeeds(order=pipeline.command("release"))
    pipeline.roll_back(before)
    pipeline.remove("2.csv")

    load(pipeline, {"3.csv": csv("1,2,kept")})

    assert [row["note"] for row in pipeline.rows()] == ["kept"]
    status = pipeline.gate.status()
    assert (status.open, status.verdict.files) == (False, (pipeline.source_uri + "2.csv",))


def test_a_file_that_has_only_moved_is_not_lost_to_a_rollback_and_starting_over_doubles_nothing(shop):
    pipeline, body = shop(), csv(*good(2), *mistyped(3))
    load(pipeline, {"1.csv": csv(*good(1))})
    before = pipeline.table().snapshot_id()
    load(pipeline, {"2.csv": body})
    pipeline.roll_back(before)
    pipeline.remove("2.csv")
    load(pipeline, {"done/2.csv": body})
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([1, 2], [3], []), True)

    pipeline.sql("REPLACE TABLE {target} USING iceberg AS SELECT 1L id, 10d amount, 'ok' note")
    assert "would double" in pipeline.run(backfill="/").failure
    pipeline.sql("DELETE FROM {target}")
    pipeline.succeeds(backfill="/")
    assert pipeline.everywhere() == ([1, 2], [3], [])


def test_a_delete_of_change_data_reaches_the_next_merge(shop, spark):
    pipeline = shop(columns=KEYED, target={"mode": "merge"})
    name = f"dqgate.{pipeline.other_table.database}.{pipeline.other_table.table}"
    spark.sql(
        f"CREATE TABLE {name} USING iceberg LOCATION '{pipeline.source_uri}t' "
        "TBLPROPERTIES ('dqgate.deletes' = 'true') AS FROM VALUES 1, 2 t(id) SELECT *"
    )
    pipeline.redeploy(source=pipeline.other_table).succeeds()
    spark.sql(f"DELETE FROM {name} WHERE id = 1")
    pipeline.succeeds()
    assert pipeline.ids() == [2]


def test_a_transform_is_accounted_for_and_told_what_it_must_keep(shop, monkeypatch):
    monkeypatch.setitem(
        sys.modules,
        "users_own",
        SimpleNamespace(few=lambda rows: rows.where("amount < 50").select("id", "amount")),
    )
    pipeline = shop(columns=KEYED, target={"mode": "merge"}, transform="users_own:few")
    load(pipeline, {"1.csv": csv(*good(1), "2,99,dropped")})
    assert counts(pipeline) == {"total": 2, "loaded": 1, "filtered": 1}
    assert "must keep the column dqgate_source_file" in failure(
        pipeline, {"2.csv": csv("1,2,a"), "3.csv": csv("1,3,b")}
    )


@pytest.mark.slow
def test_a_json_number_keeps_its_text_through_a_transform_that_may_still_reshape_a_column(shop, monkeypatch):
    module = SimpleNamespace(tidy=lambda rows: rows.withColumn("city", F.col("city.name")))
    monkeypatch.setitem(sys.modules, "users_own", module)
    columns = PLAIN | {"city": Column(type="string")}
    pipeline = shop(columns=columns, source={"format": "json"}, transform="users_own:tidy")

    load(pipeline, {"a.json": '{"id": 1, "amount": 1, "note": 1.10, "city": {"name": "Oslo"}}'})
    assert [(row["note"], row["city"]) for row in pipeline.rows()] == [("1.10", "Oslo")]


def test_a_replay_reads_a_value_as_it_was_sent_and_files_keep_one_column_order(shop):
    def priced(kind):
        return {"id": Column(type="long"), "amount": Column(type=kind)}

    source = {"csv": CsvOptions(delimiter=";", decimal_comma=True)}
    pipeline = shop(
        columns=priced("decimal(9,2)"),
        rules=[NOT_NEGATIVE],
        into="Files",
        source=source,
        target={"format": "csv"},
    )
    load(pipeline, {"a.csv": "id;amount\n1;1,50\n2;-1,50\n"})
    load(
        pipeline.redeploy(terms(columns=priced("decimal(9,3)"), rules=[NOT_NEGATIVE])),
        {"b.csv": "amount;id\n1;3\n-1,239;4\n"},
    )
    pipeline.redeploy(terms(columns=priced("decimal(9,3)"))).succeeds(order=pipeline.command("replay"))

    files = [
        file.uri for file in pipeline.store.under(pipeline.deployment.target.uri) if file.uri.endswith(".csv")
    ]
    lines = {line for uri in files for line in pipeline.store.get(uri).decode().splitlines()}
    assert lines == {"id,amount", "1,1.50", "2,-1.500", "3,1.000", "4,-1.239"}


def test_a_replay_tries_a_nested_field_again_and_an_empty_partition_value_is_refused(shop):
    def boxed(kind):
        return terms(columns={"id": Column(type="long"), "box.weight": Column(type=kind)})

    def record(id, weight, region="north"):
        return json.dumps({"id": id, "box": {"weight": weight}, "region": region}) + "\n"

    pipeline = shop(
        into="Files", source={"format": "json"}, target={"format": "json", "partition_by": ("region",)}
    )
    load(pipeline.redeploy(boxed("int")), {"a.json": record(1, 1) + record(2, 2**40)})
    pipeline.redeploy(boxed("long")).succeeds(order=pipeline.command("replay"))

    files = [
        file.uri
        for file in pipeline.store.under(pipeline.deployment.target.uri)
        if file.uri.endswith(".json")
    ]
    assert sorted(json.loads(pipeline.store.get(uri))["box"]["weight"] for uri in files) == [1, 2**40]
    assert "reads as NULL" in failure(pipeline, {"b.json": record(3, 1, "")})


def as_table(pipeline, *rows):
    """Makes a table the source, as a staging table that each delivery overwrites."""
    table, spark = pipeline.other_table, pipeline.glue.spark
    name, location = f"dqgate.{table.database}.{table.table}", f"{pipeline.source_uri}t"
    spark.sql(
        f"CREATE TABLE IF NOT EXISTS {name} (id long, amount double, note string) USING iceberg LOCATION '{location}'"
    )
    spark.sql(f"INSERT OVERWRITE {name} VALUES {', '.join(map(str, rows))}")
    return pipeline.redeploy(source=table).run().failure or ""


def test_rows_that_were_set_aside_outlast_their_table_unless_their_key_comes_again(shop):
    pipeline = shop(columns=KEYED, rules=[NOT_NEGATIVE], target={"mode": "merge"})
    assert not as_table(pipeline, (1, 1, "a"), (2, -1, "a"), (3, -1, "a"), (4, -1, "a"))
    assert not as_table(pipeline, (3, 1, "mended"), (4, -1, "a"))
    assert pipeline.everywhere() == ([1, 3], [2, 4], [])

    pipeline.redeploy(terms("fail_after_loading", KEYED, [NOT_NEGATIVE]))
    assert as_table(pipeline, (5, 1, "b"), (6, -1, "b"), (7, -1, "b"))
    assert not as_table(pipeline, (7, 1, "mended"))
    assert pipeline.everywhere() == ([1, 3, 7], [2, 4], [5, 6])
    pipeline.succeeds(order=pipeline.command("release"))
    assert ("no new data" in pipeline.succeeds().log, pipeline.ids()) == (True, [1, 3, 5, 6, 7])


def test_a_table_that_is_read_whole_does_not_undo_a_replay(shop):
    pipeline = shop(rules=[NOT_NEGATIVE], target={"mode": "overwrite_partitions", "partition_by": ("note",)})
    rows = [(1, 1, "monday"), (2, -1, "monday"), (3, -1, "tuesday")]
    assert not as_table(pipeline, *rows)
    pipeline.sql("UPDATE {quarantine} SET amount = 5 WHERE id = 2")
    pipeline.succeeds(order=pipeline.command("replay"))

    assert "replayed or released rows" in as_table(pipeline, *rows)
    assert not as_table(pipeline, rows[0], (2, 6, "monday"), rows[2])
    assert pipeline.everywhere() == ([1, 2], [3], [])


def test_a_transform_sees_a_late_file_with_its_partition_and_each_files_columns(shop, monkeypatch):
    transforms = SimpleNamespace(
        once=lambda rows: rows.dropDuplicates(["id"]).select(*PLAIN, "day"),
        latest=lambda rows: rows.groupBy("id", "day").agg(
            *(F.max(name).alias(name) for name in ("amount", "note", "dqgate_source_file"))
        ),
    )
    monkeypatch.setitem(sys.modules, "users_own", transforms)
    pipeline = shop(columns=KEYED, target=BY_DAY, transform="users_own:latest")
    load(pipeline, {"day=1/a.csv": csv(*good(1, 2))})
    load(pipeline, {"day=1/late.csv": csv(*good(1, 3))})
    assert pipeline.ids() == [1, 2, 3]

    required = KEYED | {"amount": Column(type="double", required=True)}
    pipeline.redeploy(terms(columns=required), transform="users_own:once")
    assert failure(pipeline, {"day=2/a.csv": "id,amt,note\n4,1,x\n", "day=2/b.csv": csv(*good(5))})
    assert pipeline.ids() == [1, 2, 3]


def test_a_merge_takes_a_unique_value_only_from_a_row_that_gives_it_up(shop):
    pipeline = shop(columns=KEYED | {"note": Column(type="string", unique=True)}, target={"mode": "merge"})
    load(pipeline, {"1.csv": csv("1,1,x", "2,1,y")})
    load(pipeline, {"swap.csv": csv("1,1,y", "2,1,x")})
    assert pipeline.everywhere() == ([1, 2], [], [])

    load(pipeline, {"then.csv": csv("1,much,z", "3,1,y", "2,5,x")})
    assert pipeline.everywhere() == ([1, 2], [1, 3], [])


def test_a_merge_refuses_what_it_cannot_order(shop):
    pipeline, header = shop(columns=KEYED, rules=[NOT_NEGATIVE]), "id,amount,note,version"
    load(pipeline, {"1.csv": csv("1,-1,old,8", "2,1,other,1", header=header)})
    load(pipeline, {"2.csv": csv("1,1,new,9", header=header)})

    pipeline.redeploy(terms(columns=KEYED), target={"mode": "merge"})
    assert "may be newer" in pipeline.run(order=pipeline.command("replay")).failure
    pipeline.redeploy(
        terms(columns=KEYED | {"version": Column(type="long")}), target={"sequence_by": "version"}
    )
    assert "as text" in failure(pipeline, {"3.csv": csv("1,1,newest,10", header=header)})


BY_NOTE = {"mode": "overwrite_partitions", "partition_by": ("note",)}


def change_table(pipeline, statement):
    table = pipeline.other_table
    pipeline.glue.spark.sql(statement.format(f"dqgate.{table.database}.{table.table}"))


@pytest.mark.slow
def test_a_row_that_moves_out_of_its_partition_is_not_doubled(shop):
    pipeline = shop(columns=KEYED, target=BY_NOTE)
    assert not as_table(pipeline, (1, 1, "open"), (2, 1, "done"))
    assert "1 rows have moved" in as_table(pipeline, (1, 1, "done"), (2, 1, "done"))
    pipeline.sql("DELETE FROM {target} WHERE note = 'open'")
    pipeline.succeeds()
    assert pipeline.ids() == [1, 2]

    # Snapshots repeat their keys, also when one is sent again.
    assert not as_table(pipeline, (1, 1, "tuesday"))
    assert not as_table(pipeline, (1, 1, "tuesday"), (2, 1, "tuesday"))
    assert pipeline.ids() == [1, 1, 2, 2]


@pytest.mark.slow
def test_a_bad_row_restates_no_partition(shop):
    pipeline = shop(rules=[NOT_NEGATIVE], target=BY_NOTE)
    assert not as_table(pipeline, (1, 1, "monday"), (2, -1, "?"), (5, -1, "?"))
    assert not as_table(pipeline, (3, 1, "tuesday"), (4, -1, "?"), (5, -1, "?"))
    assert pipeline.everywhere() == ([1, 3], [2, 4, 5], [])


@pytest.mark.slow
def test_a_file_outside_any_folder_replaces_its_quarantined_rows_when_it_restates_them(shop):
    pipeline = shop(target=BY_NOTE)
    load(pipeline, {"a.csv": csv("1,1,monday", "2,much,monday", "3,much,monday")})
    load(pipeline, {"a.csv": csv("1,1,monday", "2,2,monday", "3,much,monday")})
    assert pipeline.everywhere() == ([1, 2], [3], [])


@pytest.mark.slow
def test_a_late_file_does_not_quarantine_again_the_rows_that_have_lost_their_files_name(shop, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "users_own", SimpleNamespace(few=lambda rows: rows.select(*PLAIN, "day"))
    )
    pipeline = shop(target=BY_DAY, transform="users_own:few")
    load(pipeline, {"day=1/a.csv": csv(*good(1), *mistyped(2)), "day=1/b.csv": csv(*good(3))})
    load(pipeline, {"day=1/late.csv": csv(*good(4))})
    assert pipeline.everywhere() == ([1, 3, 4], [2], [])


@pytest.mark.slow
@pytest.mark.parametrize("discarded", [None, "file", "batch"])
def test_a_mended_file_does_not_undo_the_changes_that_waited_behind_it(shop, discarded):
    pipeline = shop("fail_after_loading", KEYED, target={"mode": "merge"})
    assert failure(pipeline, {"1.csv": csv("1,1,old", *mistyped(2))})
    pipeline.put("2.csv", csv("1,2,new"))
    if discarded:
        files = [pipeline.source_uri + "1.csv"] if discarded == "file" else []
        pipeline.succeeds(order=pipeline.command("discard", files=files))
    time.sleep(1.1)  # S3 keeps whole seconds
    load(pipeline, {"1.csv": csv("1,1,old", "2,2,mended")})
    assert (sorted(row["note"] for row in pipeline.rows()), pipeline.ids("holding")) == (
        ["mended", "new"],
        [],
    )


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cut short", "reserved column"])
def test_files_that_failed_the_run_keep_their_places_when_they_are_mended(shop, fault):
    pipeline = shop(columns=KEYED, target={"mode": "merge"})
    whole = {"1.csv.gz": ("1,1,old", "2,1,old", "3,1,only"), "2.csv.gz": ("1,2,old", "2,2,second")}
    for name, lines in whole.items():
        reserved = gzip.compress(csv(*lines, header="id,amount,dqgate_note").encode())
        pipeline.put(name, compressed(*lines)[:-9] if fault == "cut short" else reserved)
    assert failure(pipeline, {"3.csv.gz": compressed("1,3,third")})

    time.sleep(1.1)
    assert failure(pipeline, {"2.csv.gz": compressed(*whole["2.csv.gz"])})
    pipeline.redeploy(source={"max_files": 1})
    pipeline.put("1.csv.gz", compressed(*whole["1.csv.gz"]))

    for first_note in ("old", "old", "third"):
        pipeline.succeeds()
        assert {row["id"]: row["note"] for row in pipeline.rows()}[1] == first_note
    assert {row["id"]: row["note"] for row in pipeline.rows()} == {1: "third", 2: "second", 3: "only"}


@pytest.mark.slow
@pytest.mark.parametrize("is_mended", [True, False])
def test_so_does_a_file_that_comes_again_after_its_run_was_killed(shop, is_mended):
    pipeline = shop("fail_after_loading", KEYED, target={"mode": "merge"})
    pipeline.put("1.csv", csv("1,1,old", *(mistyped(2) if is_mended else good(2))))
    assert pipeline.dies_at(writing("report.json"))
    pipeline.put("2.csv", csv("1,2,new"))

    time.sleep(1.1)
    load(pipeline, {"1.csv": csv("1,1,old", *good(2))})
    assert {row["id"]: row["note"] for row in pipeline.rows()} == {1: "new", 2: "ok"}


@pytest.mark.slow
def test_a_mended_file_does_not_overtake_one_of_the_same_second(shop):
    pipeline, second = shop("fail_after_loading", KEYED, target={"mode": "merge"}), utc_now()
    # Unlike S3, its stand-in keeps milliseconds.
    pipeline.patches["dqgate_glue.objects.ObjectStore.under"] = (
        lambda *given, under=ObjectStore.under, **keys: (
            replace(file, modified_at=second.replace(microsecond=0)) for file in under(*given, **keys)
        )
    )
    assert failure(pipeline, {"1.csv": csv("1,1,old", *mistyped(2)), "2.csv": csv("1,2,new")})
    load(pipeline, {"1.csv": csv("1,1,old", "2,2,mended")})
    assert {row["id"]: row["note"] for row in pipeline.rows()} == {1: "new", 2: "mended"}


@pytest.mark.slow
def test_a_discarded_file_keeps_its_place_when_the_next_run_fails_on_another(shop):
    pipeline = shop(columns=KEYED, target={"mode": "merge"})
    whole = {"1.csv.gz": compressed("1,1,old", "2,1,only"), "2.csv.gz": compressed("1,2,second")}
    assert failure(pipeline, {"1.csv.gz": whole["1.csv.gz"][:-9]})
    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "1.csv.gz"]))
    assert failure(pipeline, {"2.csv.gz": whole["2.csv.gz"][:-9], "3.csv.gz": compressed("1,3,third")})
    time.sleep(1.1)
    load(pipeline, whole)
    assert {row["id"]: row["note"] for row in pipeline.rows()} == {1: "third", 2: "only"}


@pytest.mark.slow
def test_a_file_that_failed_the_transform_keeps_its_place(shop, monkeypatch):
    module = SimpleNamespace(tidy=lambda rows: rows.withColumn("note", F.trim("note")))
    monkeypatch.setitem(sys.modules, "users_own", module)
    pipeline = shop(columns=KEYED, target={"mode": "merge"}, transform="users_own:tidy")
    assert failure(pipeline, {"1.csv": csv("1,1,old", header="id,amount,remark")})
    pipeline.put("2.csv", csv("1,2,new"))
    time.sleep(1.1)
    load(pipeline, {"1.csv": csv("1,1,old")})
    assert [row["note"] for row in pipeline.rows()] == ["new"]


@pytest.mark.slow
def test_an_outdated_row_of_a_replay_gives_up_no_unique_value(shop):
    columns = KEYED | {"note": Column(type="string", unique=True)}
    pipeline = shop(columns=columns, rules=[NOT_NEGATIVE], target={"mode": "merge"})
    load(pipeline, {"1.csv": csv("1,-1,a", "2,-1,x", "3,1,b")})
    load(pipeline, {"2.csv": csv("1,1,x")})
    pipeline.sql("UPDATE {quarantine} SET amount = 3")
    pipeline.succeeds(order=pipeline.command("replay"))
    assert pipeline.everywhere() == ([1, 3], [2], [])


@pytest.mark.slow
def test_a_replay_does_not_bring_back_a_key_that_was_deleted_above(shop):
    pipeline = shop(columns=KEYED, rules=[NOT_NEGATIVE], target={"mode": "merge"})
    assert not as_table(pipeline, (1, 1, "a"), (2, -1, "a"), (3, -1, "a"))
    change_table(pipeline, "ALTER TABLE {} SET TBLPROPERTIES ('dqgate.deletes' = 'true')")
    assert not as_table(pipeline, (1, 1, "a"), (3, -1, "a"))
    pipeline.sql("UPDATE {quarantine} SET amount = 3")
    pipeline.succeeds(order=pipeline.command("replay"))
    assert pipeline.everywhere() == ([1, 3], [], [])


@pytest.mark.slow
@pytest.mark.parametrize("past_the_first", [False, True])
def test_a_tables_discarded_rows_stay_out_when_the_target_is_rolled_back(shop, past_the_first):
    pipeline = shop("fail_after_loading", rules=[NOT_NEGATIVE])
    pipeline.table().create(pipeline.glue.spark.sql("SELECT 1L id, 1d amount, '' note").schema, [], {})
    pipeline.sql("INSERT INTO {target} VALUES (0, 1, 'from before')")
    snapshots = [pipeline.table().snapshot_id()]
    assert not as_table(pipeline, (1, 1, "a"))
    snapshots.append(pipeline.table().snapshot_id())
    change_table(pipeline, "INSERT INTO {} VALUES (2, 1, 'b')")
    pipeline.succeeds()
    change_table(pipeline, "INSERT INTO {} VALUES (3, -1, 'c'), (4, 1, 'c')")
    assert pipeline.run().failure
    pipeline.succeeds(order=pipeline.command("discard"))

    pipeline.roll_back(snapshots[0 if past_the_first else 1])
    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.gate.status().open) == ([0, 1, 2], True)


@pytest.mark.slow
def test_the_next_snapshot_spares_the_held_rows_of_another_partition(shop):
    pipeline = shop("fail_after_loading", KEYED, [NOT_NEGATIVE], target=BY_NOTE)
    assert failure(pipeline, {"latest.csv": csv("1,1,monday", "2,-1,monday")})
    load(pipeline, {"latest.csv": csv("1,1,tuesday", "2,1,tuesday")})
    assert pipeline.everywhere() == ([1, 2], [], [1, 2])


@pytest.mark.slow
def test_a_discarded_batch_that_is_sent_again_lands_whole_but_for_a_file_discarded_by_name(shop):
    pipeline, unchanged = shop("fail_without_loading"), {"a.csv": csv(*good(1)), "test.csv": csv(*good(9))}
    assert failure(pipeline, {**unchanged, "b.csv": csv(*mistyped(2)), "once.csv": csv(*good(3))})
    pipeline.succeeds(order=pipeline.command("discard"))
    assert "no new data" in pipeline.succeeds().log
    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "test.csv"]))

    time.sleep(1)  # S3 keeps whole seconds
    load(pipeline, {**unchanged, "b.csv": csv(*good(2))})

    assert pipeline.everywhere() == ([1, 2], [], [])


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "landed"), [("release", [1]), ("discard", [])])
def test_a_discarded_file_stays_out_when_its_held_predecessor_is_settled(shop, kind, landed):
    pipeline = shop("fail_after_loading")
    assert failure(pipeline, {"latest.csv": csv(*good(1), *mistyped(2))})
    assert failure(pipeline, {"latest.csv": csv(*good(3), *mistyped(4))})
    pipeline.succeeds(order=pipeline.command("discard"))

    pipeline.succeeds(order=pipeline.command(kind))
    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.ids("holding")) == (landed, [])


@pytest.mark.slow
@pytest.mark.parametrize("others", [{}, {"other.csv": csv(*good(9))}])
def test_discarding_a_refused_file_spares_the_delivery_that_has_replaced_it(shop, others):
    pipeline = shop("fail_after_loading")
    assert failure(pipeline, {**others, "latest.csv": csv(*good(1), *mistyped(2))})
    pipeline.put("latest.csv", csv(*good(3)))

    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "latest.csv"]))
    pipeline.succeeds()

    assert pipeline.everywhere() == ([3, 9] if others else [3], [], [])


def compressed(*lines):
    return gzip.compress(csv(*lines).encode())


@pytest.mark.slow
def test_discarding_an_unreadable_file_spares_the_delivery_that_has_replaced_it(shop):
    pipeline = shop()
    assert "--file" in failure(pipeline, {"latest.csv.gz": compressed(*good(1))[:-9]})
    pipeline.put("latest.csv.gz", compressed(*good(2)))

    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "latest.csv.gz"]))
    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.own("failed.json")) == ([2], None)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "landed"), [("release", [1]), ("discard", [])])
def test_discarding_an_unreadable_file_spares_the_held_rows_of_its_predecessor(shop, kind, landed):
    pipeline = shop("fail_after_loading")
    files = [pipeline.source_uri + "latest.csv.gz"]
    assert failure(pipeline, {"latest.csv.gz": compressed(*good(1), *mistyped(2))})
    assert "--file" in failure(pipeline, {"latest.csv.gz": compressed(*good(3))[:-9]})

    pipeline.succeeds(order=pipeline.command("discard", files=files))
    pipeline.succeeds()
    assert pipeline.everywhere() == ([], [], [1, 2])
    assert pipeline.gate.state().refusal

    pipeline.succeeds(order=pipeline.command(kind, files=files if kind == "discard" else ()))
    pipeline.succeeds()
    assert (pipeline.ids(), pipeline.ids("holding"), pipeline.gate.state().refusal) == (landed, [], None)


def test_starting_over_can_be_tried_again_without_taking_discarded_files(shop):
    pipeline = shop(source={"max_files": 1})
    load(pipeline, {"1.csv": csv(*good(1))})
    load(pipeline, {"2.csv": csv(*good(2))})
    pipeline.put("mistake.csv", csv(*good(3)))
    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "mistake.csv"]))
    pipeline.sql("DROP TABLE {target}")
    assert pipeline.dies_at(after(writing("ledger.json.gz")), backfill="/")

    # Only once all has landed is it a backfill like any other.
    for ids in ([1], [1, 2], [1, 2, 3]):
        pipeline.succeeds(backfill="/")
        assert pipeline.ids() == ids


@pytest.mark.slow
def test_starting_over_leaves_out_a_tables_discarded_rows_and_loads_the_skipped(shop):
    pipeline = shop("fail_after_loading", rules=[NOT_NEGATIVE])
    assert as_table(pipeline, (1, -1, "refused"), (2, 1, "refused"))
    pipeline.succeeds(order=pipeline.command("discard"))
    change_table(pipeline, "INSERT INTO {} VALUES (3, 1, 'skipped')")
    pipeline.succeeds(order=pipeline.command("discard", waiting=True))
    change_table(pipeline, "INSERT INTO {} VALUES (4, 1, 'good')")
    pipeline.succeeds()
    change_table(pipeline, "INSERT INTO {} VALUES (5, 1, 'in the wrong unit')")
    pipeline.succeeds()
    pipeline.succeeds(order=pipeline.command("rollback", batches=(pipeline.gate.status().verdict.batch_id,)))
    pipeline.succeeds(order=pipeline.command("discard"))

    pipeline.sql("DROP TABLE {target}")
    pipeline.succeeds(backfill="/")
    assert (pipeline.ids(), pipeline.gate.status().open) == ([3, 4], True)

    change_table(pipeline, "UPDATE {} SET amount = 2")
    pipeline.sql("DROP TABLE {target}")
    assert "cannot be told" in pipeline.run(backfill="/").failure
    pipeline.succeeds(order=pipeline.command("discard", waiting=True))
    change_table(pipeline, "INSERT INTO {} VALUES (6, 1, 'good')")
    pipeline.succeeds()
    assert pipeline.ids() == [6]


@pytest.mark.slow
def test_a_file_whose_rows_all_move_is_not_doubled(shop):
    pipeline = shop(columns=KEYED, target=BY_NOTE)
    load(pipeline, {"a.csv": csv("1,1,monday"), "b.csv": csv("2,1,thursday", "3,1,thursday")})
    assert "2 rows have moved" in failure(pipeline, {"b.csv": csv("2,1,tuesday", "3,1,tuesday")})
    pipeline.sql("DELETE FROM {target} WHERE note = 'thursday'")
    pipeline.succeeds()
    assert pipeline.ids() == [1, 2, 3]


@pytest.mark.slow
def test_snapshots_of_several_partitions_repeat_their_keys_also_in_a_replay(shop):
    pipeline = shop(columns=KEYED, rules=[NOT_NEGATIVE], target=BY_DAY | {"partition_by": ("day", "note")})
    header = "id,amount,note,day"
    load(pipeline, {"latest.csv": csv("1,1,east,1", "2,1,west,1", header=header)})
    load(pipeline, {"latest.csv": csv("1,1,east,2", "2,-1,west,2", header=header)})
    pipeline.sql("UPDATE {quarantine} SET amount = 5")
    pipeline.succeeds(order=pipeline.command("replay"))
    assert pipeline.everywhere() == ([1, 1, 2, 2], [], [])


@pytest.mark.slow
def test_a_row_that_moves_by_way_of_the_quarantine_is_not_doubled(shop):
    pipeline = shop(columns=KEYED, rules=[NOT_NEGATIVE], target=BY_NOTE)
    assert not as_table(pipeline, (1, 1, "open"), (2, 1, "done"))
    assert not as_table(pipeline, (1, -1, "done"), (2, 1, "done"))
    pipeline.sql("UPDATE {quarantine} SET amount = 5")
    assert "1 rows have moved" in pipeline.run(order=pipeline.command("replay")).failure
    pipeline.sql("DELETE FROM {target} WHERE note = 'open'")
    pipeline.succeeds(order=pipeline.command("replay"))
    assert pipeline.everywhere() == ([1, 2], [], [])


@pytest.mark.slow
def test_a_file_that_is_renumbered_in_its_partition_lands_once(shop):
    pipeline, body = shop(target=BY_DAY), csv(*good(1), *mistyped(2))
    load(pipeline, {"day=1/part-1.csv": body})
    pipeline.remove("day=1/part-1.csv")
    load(pipeline, {"day=1/part-2.csv": body})
    load(pipeline, {"day=1/late.csv": csv(*good(3))})
    assert pipeline.everywhere() == ([1, 3], [2], [])
