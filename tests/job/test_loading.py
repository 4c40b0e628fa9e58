"""Loading Iceberg: the modes, changes of schema, and other writers."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
from pyspark.sql.types import StructType

from dqgate import Rule
from dqgate_glue.frames import small_frame
from dqgate_glue.identity import numbered, with_arrival
from dqgate_glue.journal.records import Batch
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.targets.base import TargetContext
from dqgate_glue.targets.iceberg import IcebergTarget
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import Run, utc_now
from tests.job.orders import csv, good, typed, writing


@pytest.fixture
def loader(deploy, spark):
    def make(**destination):
        pipeline = deploy(typed("continue"), target=destination)
        clients = SimpleNamespace(glue=pipeline.glue.server.glue)
        context = TargetContext(
            clients, pipeline.store, pipeline.row_tables(), pipeline.deployment.source, ["id"]
        )
        target = IcebergTarget(pipeline.deployment.target, context)

        def stage(select, kind="batch"):
            run, rows = Run.starting("jr", utc_now(), timedelta(hours=1)), numbered(spark.sql(select))
            batch = Batch(
                Batch.new_id(run), run, kind, restates=kind == "batch" and "partition_by" in destination
            )
            target.undo(batch)
            write = target.prepare(batch, with_arrival(rows, ()), rows.count())
            return replace(batch, branch=target.stage(batch, write)[0])

        pipeline.stage, pipeline.commit, pipeline.target = stage, target.commit, target
        pipeline.load = lambda select, **keys: target.commit(stage(select, **keys))
        pipeline.values = lambda: sorted(tuple(row.values()) for row in pipeline.rows())
        return pipeline

    return make


def test_a_merge_replaces_rows_by_key_and_takes_the_last_of_a_key_that_comes_twice(loader):
    table = loader(mode="merge")
    table.load("FROM VALUES (1, 'old'), (2, 'old') t(id, `a b`) SELECT *")
    table.load("FROM VALUES (2, 'new'), (2, 'newer'), (3, 'new') t(id, `a b`) SELECT *")

    assert table.values() == [(1, "old"), (2, "newer"), (3, "new")]


def test_a_merge_does_not_double_a_row_whose_key_is_null(loader):
    table = loader(mode="merge")
    for value in ("old", "new"):
        table.load(f"SELECT CAST(NULL AS int) id, '{value}' value")

    assert table.values() == [(None, "new")]


def test_a_table_can_be_read_under_any_name_that_glue_allows(deploy, spark, server):
    server.glue.create_database(DatabaseInput={"Name": "sales-prod"})
    table = IcebergTable(spark, "sales-prod", "orders-eu", deploy(typed("continue")).source_uri + "t")
    table.replace(spark.sql("SELECT 7 id"), {})

    assert [row.id for row in table.read(table.snapshot_id()).collect()] == [7]


def test_an_audit_sees_that_a_column_of_the_table_is_missing_from_the_batch(deploy):
    pipeline = deploy(typed("write_audit_publish", rules=['ColumnExists "note"'])).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.put("b.csv", csv("2,10", header="id,amount"))

    assert 'Failed rules: ColumnExists "note"' in pipeline.run().failure
    assert pipeline.ids() == [1]


def test_partitions_are_overwritten_but_not_by_a_replay_or_over_another_writer(loader, spark):
    table = loader(mode="overwrite_partitions", partition_by=("truncate(10, ID)",))
    table.load("FROM VALUES 1, 11 t(id) SELECT *")
    staged = table.stage("SELECT 12 id")
    table.load("SELECT 2 id", kind="replay")

    assert not table.commit(staged)
    assert table.load("SELECT 12 id")
    assert table.values() == [(1,), (2,), (12,)]


def test_partitions_are_not_overwritten_in_a_table_that_has_others(loader, spark):
    table = loader(mode="overwrite_partitions", partition_by=("id",))
    table.table().create(spark.sql("SELECT 1 id").schema, ["truncate(10, id)"])

    with pytest.raises(InputError, match="is not partitioned by id"):
        table.load("SELECT 1 id")


def test_a_record_that_was_taken_for_a_header_is_not_told(loader, spark):
    table = loader(new_columns="fail")
    table.table().create(spark.sql("SELECT 1 id, 1 a, 1 b").schema)

    with pytest.raises(InputError, match="lacks: 2, as when a header is missing"):
        table.load("SELECT 1 Ann, 1 Smith, 1 id")
    with pytest.raises(InputError, match=r"lacks: \(an unusual name\)\. Add"):
        table.load("SELECT 1 `ann@example.com`, 1 id, 1 a")


def test_a_commit_that_races_ours_on_a_first_batch_is_kept(loader, server, spark):
    table = loader()
    staged = table.stage("SELECT 1 id")
    is_commit, other = writing(table.deployment.target.table), spark.newSession()

    def race(call):
        if is_commit(call):
            server.intercept = None
            other.sql(f"INSERT INTO {table.table().sql_name} VALUES 2")

    server.intercept = race
    assert table.commit(staged)
    assert table.commit(staged)  # as when the reply to the first was lost

    assert (table.values(), table.branches()) == ([(1,), (2,)], [])


STRUCT = StructType().add("a", "integer")
FIRST = "SELECT 1 id, named_struct('a', 1) s, array(named_struct('x', 1.5d)) list"
WIDER = (
    "SELECT 'new' extra, array(named_struct('y', 7, 'x', 2)) list, named_struct('b', 'new', 'a', 2) s, 2L ID"
)


def test_new_columns_are_refused_by_name(loader):
    table = loader(new_columns="fail")
    table.load(FIRST)

    with pytest.raises(InputError, match=r"lacks: 'extra', 'list\.y', 's\.b'\. Add them"):
        table.load(WIDER)


@pytest.mark.parametrize(
    ("policy", "row"),
    [
        ("add", {"id": 2, "s": {"a": 2, "b": "new"}, "list": [{"x": 2.0, "y": 7}], "extra": "new"}),
        ("ignore", {"id": 2, "s": {"a": 2}, "list": [{"x": 2.0}]}),
    ],
)
def test_new_columns_are_added_or_ignored_at_any_depth(loader, policy, row):
    table = loader(new_columns=policy)
    table.table().create(table.glue.spark.sql(FIRST).schema)
    table.load(WIDER)

    assert table.rows() == [row]


def test_a_value_that_the_table_would_change_is_refused_by_its_column(loader, spark):
    table = loader()
    table.table().create(
        small_frame(spark, [], "id:int,list:array<struct<x:double>>").schema.add("s", STRUCT, nullable=False)
    )
    for select in ("SELECT 1.5d id", "SELECT '007' id", "SELECT 3000000000 id", "SELECT true id"):
        with pytest.raises(InputError, match=r"Column 'id' of .* is int, which would change 1 of"):
            table.load(select)
    with pytest.raises(InputError, match="Column 'list'"):
        table.load("SELECT 1 id, named_struct('a', 1) s, array(named_struct('x', 'many')) list")

    with pytest.raises(InputError, match=r"Column 's' of .* is NOT NULL, which rules out 1 of"):
        table.load("SELECT 7 id")

    table.load("SELECT '7' id, named_struct('a', 2d) s, array(CAST(NULL AS string)) list")
    assert table.rows() == [{"id": 7, "s": {"a": 2}, "list": [None]}]


def test_a_key_holds_across_batches_even_against_a_commit_during_the_audit(deploy, server, spark):
    rules = ["RowCount = 1", Rule('IsUnique "id"', scope="table")]
    pipeline = deploy(typed("write_audit_publish", rules=rules)).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.put("b.csv", csv(*good(2)))
    is_audited, other = writing("report.json"), spark.newSession()

    def race(call):
        if is_audited(call):
            server.intercept = None
            other.sql(f"INSERT INTO {pipeline.table().sql_name} VALUES (2, 1, 'of another writer')")

    server.intercept = race
    # The other writer's calls are checked against the job's role too, which allows them.
    assert 'Failed rules: IsUnique "id" (error).' in pipeline.run().failure

    assert sorted((row["id"], row["note"]) for row in pipeline.rows()) == [
        (1, "ok"),
        (2, "of another writer"),
    ]
    contexts = [evaluation.context.removeprefix(pipeline.gate.id) for evaluation in pipeline.evaluations]
    assert contexts == ["", "-table", "", "-table", "-table"]
