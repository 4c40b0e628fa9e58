"""What a run takes as its batch, and what it does to it before the verdict."""

import json
import sys
from collections import Counter
from types import SimpleNamespace

import duckdb
import pytest
from pyspark.sql import functions as F

from dqgate import Column
from tests.job.orders import NOT_NEGATIVE, bad, csv, good, mistyped, orders, typed, writing
from tests.job.rig.data_quality import with_deequ


def test_no_new_data_is_neither_a_pass_nor_a_breach(deploy):
    pipeline = deploy(orders("fail_without_loading"), source={"pattern": "*.csv"})
    for key in ("_SUCCESS", "a.csv.sha256", "_temporary/a.csv"):
        pipeline.put(key, csv(*good(1)))

    run = pipeline.succeeds()

    state = pipeline.gate.record().state
    assert (state.verdict, state.lease, state.failure) == (None, None, None)
    assert {service for service, _, _ in run.calls} == {"s3", "dynamodb"}


def test_a_file_with_no_rows_is_judged(deploy):
    pipeline = deploy(typed("quarantine", rules=["RowCount > 0"])).without_results()
    pipeline.put("a.csv", "")

    assert "RowCount > 0 (error)" in pipeline.run().failure
    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.gate.status().open


def test_an_unenforced_contract_lands_everything(deploy):
    pipeline = deploy(orders("write_audit_publish"), enforce=False)
    pipeline.put("a.csv", csv(*good(1), *bad(2), ",1,critical"))

    pipeline.succeeds()

    assert pipeline.ids() == [1, 2, None]
    assert pipeline.gate.status().open
    assert [(row["status"], row["enforced"]) for row in pipeline.rows("verdicts")] == [("breached", False)]


def test_only_a_failed_rule_sets_rows_aside_and_only_up_to_the_limit(deploy):
    rules = [NOT_NEGATIVE, 'Completeness "note" > 0.5', "ColumnCount = 3"]
    pipeline = deploy(typed("quarantine", rules=rules, max_quarantined=0.4)).without_results()
    pipeline.put("a.csv", csv("1,10,", *bad(2, 2)))
    assert "2 of 3 rows would be quarantined, above max_quarantined 0.4" in pipeline.run().failure

    pipeline.put("b.csv", csv(*good(3, 3)))
    run = pipeline.succeeds()

    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([1, 3, 3], [2, 2])
    # The driver hashes the new file and looks at each header, and Spark reads each file once.
    reads = Counter(
        request["Key"]
        for _, call, request in run.calls
        if call == "GetObject" and request["Key"].endswith(".csv")
    )
    assert sorted(reads.values()) == [2, 3]


def test_a_low_score_stops_what_would_have_landed(deploy):
    pipeline = deploy(
        typed("continue", rules=[NOT_NEGATIVE, "RowCount > 0"], min_score=0.6)
    ).without_results()
    pipeline.put("a.csv", csv(*bad(1)))

    assert "The score 0.5 is below min_score 0.6." in pipeline.run().failure
    assert (pipeline.ids(), pipeline.gate.status().open) == ([], False)


def test_odd_and_nested_columns_pass_through(deploy):
    odd = {"order date": "x", 'say "hi"': "x", "select": "x", "a.b": "x", "back`tick": "x", "größe": "x"}
    nested = {"who": {"first name": "Ana", "tags": ["a", None]}}
    contract = typed("quarantine", rules=[NOT_NEGATIVE])
    pipeline = deploy(contract, source={"format": "json"}).without_results()
    records = [{"id": id, "amount": amount, **odd, **nested} for id, amount in ((1, 1.0), (2, -1.0))]
    pipeline.put("day=1 [x]/a{1}*.json", "\n".join(map(json.dumps, records)))

    pipeline.succeeds()

    # Parquet files have stand-ins for such names, which only an Iceberg reader turns back.
    (landed,), (row,) = (
        [row.asDict(recursive=True) for row in pipeline.table(kind).read().collect()]
        for kind in ("target", "quarantine")
    )
    assert landed == records[0] | {"day": "1 [x]"}
    assert row.items() >= records[1].items()


@pytest.mark.parametrize("name", ["DataQualityEvaluationResult", "dqgate_batch_id"])
def test_a_column_that_would_clash_is_refused_by_name(deploy, name):
    pipeline = deploy(orders("continue"))
    pipeline.put("a.csv", csv("1,Passed", header=f"id,{name}"))

    assert f"a.csv has a column named '{name}'" in pipeline.run().failure
    assert pipeline.gate.status().reason == "run_failed"


def test_a_transform_comes_before_the_types_and_cannot_drop_a_malformed_record(deploy, monkeypatch):
    def in_euros(rows):
        return rows.where("note != 'test'").withColumn(
            "amount", F.ltrim(F.regexp_replace("amount", "EUR", ""))
        )

    def fails(rows):
        return rows.withColumn("id", F.raise_error(F.col("note")).cast("long"))

    monkeypatch.setitem(sys.modules, "users_own", SimpleNamespace(in_euros=in_euros, fails=fails))
    pipeline = deploy(typed("quarantine"), transform="users_own:fails").without_results()
    pipeline.put("a.csv", csv("1,EUR 2.5,private", "2,EUR 1,test", "3,EUR"))

    run = pipeline.run()
    assert run.failure.startswith("RunFailed: Contract orders: the run failed while")
    assert run.error.__context__ is None
    assert "private" not in run.failure + run.log + pipeline.gate.record().state.failure.what
    assert "private" in pipeline.own(f"errors/{run.id}.txt")

    pipeline.redeploy(transform="users_own:in_euros").succeeds()
    assert pipeline.rows() == [{"id": 1, "amount": 2.5, "note": "private"}]
    assert [row["dqgate_malformed"] for row in pipeline.rows("quarantine")] == ["3,EUR"]


def test_a_file_rule_without_a_path_is_given_a_frame_that_knows_its_files(deploy):
    pipeline = deploy(typed("continue", rules=["FileSize > 1 B"])).without_results()
    seen = []

    def engine(frame, ruleset, references, options):
        seen.extend(row[0] for row in frame.select(F.input_file_name()).distinct().collect())
        return [{"Rule": "FileSize > 1 B", "Outcome": "Passed"}], frame, {}

    pipeline.engine = engine
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.put("b.csv", csv("10,2,ok", header="amount,id,note"))
    pipeline.succeeds()

    assert sorted(seen) == [pipeline.source_uri + "a.csv", pipeline.source_uri + "b.csv"]
    assert pipeline.ids() == [1, 2]


def test_rows_that_come_back_from_glue_changed_never_land(deploy):
    def engine(*arguments):
        outcomes, rows, findings = with_deequ(*arguments)
        return outcomes, rows.withColumn("note", F.upper("note")), findings

    pipeline = deploy(typed("quarantine", rules=[NOT_NEGATIVE]))
    pipeline.engine = engine
    pipeline.put("a.csv", csv(*good(1), *bad(2)))

    assert "Glue marked 1 rows as failed, and 0 rows of the batch match them" in pipeline.run().failure
    assert pipeline.ids() == []


def test_a_table_is_read_by_its_partitions_and_its_columns(deploy, server):
    contract = typed("quarantine", columns={"id": Column(type="long")})
    pipeline = deploy(contract).without_results()
    other = pipeline.other_table
    storage = {
        "Location": pipeline.source_uri,
        "Columns": [{"Name": "id", "Type": "string"}, {"Name": "amount", "Type": "decimal(5,2)"}],
        "SerdeInfo": {"SerializationLibrary": "LazySimpleSerDe", "Parameters": {"field.delim": "|"}},
    }
    table = {
        "Name": other.table,
        "StorageDescriptor": storage,
        "PartitionKeys": [{"Name": "hour", "Type": "int"}],
    }
    server.glue.create_table(DatabaseName=other.database, TableInput=table)
    for hour in (9, 10):
        partition = {
            "Values": [str(hour)],
            "StorageDescriptor": {"Location": f"{pipeline.source_uri}h{hour}"},
        }
        server.glue.create_partition(
            DatabaseName=other.database, TableName=other.table, PartitionInput=partition
        )
        pipeline.put(f"h{hour}/a", f"{hour}|1.5\n-{hour}|much\n")
    pipeline.redeploy(source=other)

    assert (
        "not a Spark SQL condition on the partition columns (hour)"
        in pipeline.run(predicate="id > 9").failure
    )
    pipeline.succeeds(predicate="hour > 9")

    assert pipeline.rows() == [{"id": 10, "amount": 1.5, "hour": 10}]
    assert [row["dqgate_failed_rules"] for row in pipeline.rows("quarantine")] == [["RecordsWellFormed"]]


def test_an_iceberg_table_is_read_from_where_the_last_batch_ended(deploy, spark):
    pipeline = deploy(typed("continue", columns={"id": Column(type="long")})).without_results()
    name = f"dqgate.{pipeline.other_table.database}.{pipeline.other_table.table}"
    spark.sql(
        f"CREATE TABLE {name} USING iceberg LOCATION '{pipeline.source_uri}t' AS FROM VALUES 1, 2 t(id) SELECT *"
    )
    pipeline.redeploy(source=pipeline.other_table).succeeds()
    spark.sql(f"INSERT INTO {name} VALUES 3")
    assert pipeline.dies_at(writing("ledger.json.gz"))
    pipeline.succeeds()

    assert "There is no new data" in pipeline.succeeds().log
    assert pipeline.ids() == [1, 2, 3]
    spark.sql(f"INSERT OVERWRITE {name} VALUES 4")
    assert "its new rows cannot be told from its old" in pipeline.run().failure
    pipeline.succeeds(order=pipeline.command("discard", waiting=True))
    spark.sql(f"INSERT INTO {name} VALUES 5")
    pipeline.succeeds()
    assert pipeline.ids() == [1, 2, 3, 5]

    spark.sql(f"INSERT INTO {name} VALUES 6, -6")
    assert "has been loaded without --predicate" in pipeline.run(predicate="id > 4").failure
    pipeline.redeploy(source={"predicate": "id > 0"}).succeeds()
    assert pipeline.ids() == [1, 2, 3, 5, 6]


def test_a_narrowed_run_does_not_open_the_gate_past_a_refused_batch(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    for day, rows in enumerate((mistyped(0), good(1), good(2))):
        pipeline.put(f"day={day}/a.csv", csv(*rows))
    assert pipeline.run(predicate="day = 0").failure

    assert pipeline.run(predicate="day = 1").failure
    assert pipeline.ids("holding") == [0, 1]
    assert (
        "Release or discard it first" in pipeline.run(order=pipeline.command("discard", waiting=True)).failure
    )

    pipeline.remove("day=0/a.csv")
    pipeline.put("day=0/mended.csv", csv(*good(0)))
    pipeline.succeeds(backfill="day=1/")
    assert (pipeline.ids(), pipeline.ids("holding"), pipeline.gate.status().open) == ([0, 1], [0], True)


def test_dates_from_before_the_gregorian_calendar_pass_through_parquet(deploy, tmp_path):
    pipeline = deploy(
        typed("continue", columns={"id": Column(type="long")}), into="Files", source={"format": "parquet"}
    )
    rows = duckdb.sql("SELECT 1 id, DATE '0001-01-01' AS since, TIMESTAMP '1500-12-30 08:00:00' AS seen")
    rows.write_parquet(str(tmp_path / "a.parquet"))
    pipeline.without_results().put("a.parquet", (tmp_path / "a.parquet").read_bytes())

    pipeline.succeeds()

    assert pipeline.rows() == [{"id": 1, "since": "0001-01-01", "seen": "1500-12-30 08:00:00"}]


def test_rows_that_are_read_again_are_in_quarantine_once(deploy):
    pipeline = deploy(typed("quarantine"), target={"mode": "overwrite_partitions", "partition_by": ("id",)})
    pipeline.without_results().put("may/a.csv", csv(*good(1), *mistyped(2)))
    pipeline.put("june/a.csv", csv(*mistyped(3)))
    pipeline.succeeds()

    pipeline.succeeds(backfill="may/")

    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([1], [2, 3])


def test_a_mended_file_of_a_partition_takes_its_rejects_out_of_quarantine(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("quarantine"), target=target).without_results()
    pipeline.put("day=1/a.csv", csv(*good(1), *mistyped(2)))
    pipeline.succeeds()
    pipeline.put("day=1/a.csv", csv(*good(1, 2)))

    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([1, 2], [])
