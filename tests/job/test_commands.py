"""A refused batch never leaves the pipeline stuck: it is mended, released or discarded. Rejects are replayed."""

import json

from dqgate import Column
from tests.job.orders import (
    DECLARED,
    NOT_NEGATIVE,
    after,
    bad,
    csv,
    good,
    mended,
    mistyped,
    orders,
    typed,
    writing,
)


def test_the_producer_mends_a_held_batch(deploy):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))
    assert "a copy is in the holding table" in pipeline.run().failure
    held = {
        row["id"]: (row["dqgate_failed_rules"], row["dqgate_unconverted"]) for row in pipeline.rows("holding")
    }
    assert held == {1: ([], None), 2: (['ColumnType "amount" = "double"'], {"amount": "much"})}
    assert json.loads(pipeline.own("refused.json"))["state"] == "refused"
    stale = pipeline.gate.record().state.refusal.batch_id

    pipeline.put("b.csv", csv(*good(3)))
    assert pipeline.run().failure
    assert pipeline.ids("holding") == [1, 2, 3]
    assert (
        "no longer the refused one" in pipeline.run(order=pipeline.command("release", batch_id=stale)).failure
    )

    pipeline.put("a.csv", csv(*good(1), *mended(2)))
    pipeline.succeeds()
    assert (pipeline.ids(), pipeline.ids("holding"), pipeline.own("refused.json")) == ([1, 2, 3], [], None)
    assert pipeline.gate.status().open


def test_a_held_batch_is_released_once_though_its_source_is_gone_and_the_job_is_killed(deploy):
    pipeline = deploy(typed("fail_after_loading"))
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))
    pipeline.run()
    pipeline.remove("a.csv")
    order = pipeline.command("release")

    assert pipeline.dies_at(after(writing("pending.json"), skipping=4), order=order)
    assert pipeline.ids() == []
    assert pipeline.dies_at(writing("ledger.json.gz"), order=order)
    pipeline.succeeds(order=order)

    assert pipeline.everywhere() == ([1], [2], [])
    assert pipeline.gate.status().open
    told = sorted((row["kind"], row["rows_loaded"], row["ordered_by"]) for row in pipeline.rows("verdicts"))
    assert told == [("batch", 0, None), ("release", 1, "ana")]
    assert pipeline.run(order=order).failure.startswith(
        "OrderRefused: Contract orders: There is no open command"
    )
    assert pipeline.gate.status().open


def test_a_branch_is_released_on_top_of_what_another_writer_committed(deploy, spark):
    pipeline = deploy(typed("write_audit_publish", columns=DECLARED)).without_results()
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))
    pipeline.run()
    pipeline.remove("a.csv")
    spark.sql(f"INSERT INTO {pipeline.table().sql_name} VALUES (9, 1, 'of another writer')")

    pipeline.succeeds(order=pipeline.command("release"))

    assert (pipeline.ids(), pipeline.branches()) == ([1, 9], [])


def test_a_batch_without_a_copy_is_released_only_as_it_was_judged(deploy):
    pipeline = deploy(typed("fail_without_loading")).without_results()
    judged = csv(*good(1), *mistyped(2))
    pipeline.put("a.csv", judged)
    pipeline.run()
    order = pipeline.command("release")

    pipeline.put("a.csv", csv(*good(7)))
    assert "a.csv has changed or gone" in pipeline.run(order=order).failure
    pipeline.put("a.csv", judged)
    pipeline.succeeds(order=order)

    assert pipeline.everywhere() == ([1], [2], [])
    assert "There is no new data" in pipeline.succeeds().log


def test_a_discard_restores_the_verdict_before_and_a_backfill_takes_the_files_again(deploy):
    pipeline = deploy(typed("write_audit_publish")).without_results()
    pipeline.put("may/a.csv", csv(*good(1)))
    first = pipeline.succeeds()
    assert "No batch is refused" in pipeline.run(order=pipeline.command("discard")).failure
    pipeline.put("may/b.csv", csv(*mistyped(2)))
    pipeline.run()

    pipeline.succeeds(order=pipeline.command("discard"))
    pipeline.succeeds()

    status = pipeline.gate.status()
    assert (status.open, status.verdict.run_id, pipeline.ids(), pipeline.branches()) == (
        True,
        first.id,
        [1],
        [],
    )
    pipeline.waive('ColumnType "amount" = "double"')
    pipeline.succeeds(backfill="may/")
    assert pipeline.ids() == [1, 2]


def test_a_replay_loads_what_the_contract_now_allows_once(deploy):
    columns = {"id": Column(type="long"), "amount": Column(type="double"), "note": Column(type="int")}
    pipeline = deploy(orders("quarantine", columns=columns, rules=[NOT_NEGATIVE, "RowCount > 4"]))
    pipeline.put("a b+c.csv", csv("1,10,5", "2,-1,5", "3,10,3000000000", *bad(4), "5,too,many,fields"))
    run = pipeline.succeeds()
    row = next(row for row in pipeline.rows("quarantine") if row["id"] == 4)
    assert row["dqgate_failed_rules"] == [NOT_NEGATIVE, 'ColumnType "note" = "int"']
    assert (row["dqgate_source_file"], row["dqgate_run_id"]) == (pipeline.source_uri + "a b+c.csv", run.id)
    assert (row["dqgate_contract_version"], row["dqgate_unconverted"]) == ("1.2.0", {"note": "private"})
    counted = {row["rule"]: row["rows_failed"] for row in pipeline.rows("rule_results") if row["rows_failed"]}
    assert counted == {NOT_NEGATIVE: 3, 'ColumnType "note" = "int"': 2, "RecordsWellFormed": 1}

    pipeline.glue.spark.sql(f"ALTER TABLE {pipeline.table().sql_name} ALTER COLUMN note TYPE bigint")
    looser = ['ColumnValues "amount" >= -1', "RowCount > 4"]
    pipeline.redeploy(orders("quarantine", columns=columns | {"note": Column(type="long")}, rules=looser))
    order = pipeline.command("replay")
    assert pipeline.dies_at(writing("_quarantine"), order=order)
    pipeline.succeeds(order=order)

    assert sorted((row["id"], row["note"]) for row in pipeline.rows()) == [(1, 5), (2, 5), (3, 3_000_000_000)]
    assert pipeline.ids("quarantine") == [4, None]
    (replay,) = (row for row in pipeline.rows("verdicts") if row["kind"] == "replay")
    assert (replay["rows_total"], replay["rows_loaded"], replay["rows_quarantined"]) == (4, 2, 2)
    assert [evaluation.context.removeprefix(pipeline.gate.id) for evaluation in pipeline.evaluations] == [
        "",
        "-replay",
    ]
    assert pipeline.gate.status().verdict.run_id == run.id
