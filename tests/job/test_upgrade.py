"""What the release with ledger format 2 has loaded or kept is still accounted for after it.

tests/upgrade opens what the first release stored.
"""

import gzip
import json

import pytest

from dqgate import Column
from tests.job.histories import negative_amounts
from tests.job.orders import DECLARED, NOT_NEGATIVE, bad, csv, good, mistyped, typed, writing
from tests.job.test_rollback import KEYED, amounts, below, lands, roll_back

_LATER_KEYS = ("rows_held", "rows_filtered", "contents", "recent", "target_id", "newest_arrival", "content")
_LATER_COUNTS = ("rows_quarantined", "rows_repeated", "rows_outdated")


def as_format_2(pipeline):
    def older(record):
        return {key: value for key, value in record.items() if key not in _LATER_KEYS}

    store, folder = pipeline.store, pipeline.deployment.own_uri
    ledger = json.loads(gzip.decompress(store.get(folder + "ledger.json.gz")), object_hook=older)
    store.put(folder + "ledger.json.gz", gzip.compress(json.dumps(ledger | {"format": 2}).encode()))
    for file in (
        *store.under(folder + "batches/"),
        *store.under(folder + "refused.json"),
        *store.under(folder + "pending.json"),
    ):
        record = json.loads(store.get(file.uri), object_hook=older)
        store.put(file.uri, json.dumps(record | dict.fromkeys(_LATER_COUNTS)).encode())
    if (versions := pipeline.table("versions")).exists():
        pipeline.glue.spark.sql(f"DROP TABLE {versions.sql_name}")


@pytest.mark.parametrize("target", [{}, {"mode": "merge", "delete_when": "note = 'D'"}])
def test_a_branch_that_was_the_only_copy_can_be_released(deploy, target):
    contract = typed(
        "write_audit_publish", columns=DECLARED | KEYED if target else DECLARED, rules=[NOT_NEGATIVE]
    )
    pipeline = deploy(contract, target=target).without_results()
    pipeline.engine = negative_amounts
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.put("b.csv", csv(*good(2), *bad(3)))
    assert pipeline.run().failure
    pipeline.remove("b.csv")
    pipeline.sql("DROP TABLE {holding}")
    as_format_2(pipeline)

    pipeline.succeeds(order=pipeline.command("release"))

    assert (pipeline.everywhere(), pipeline.branches()) == (([1, 2, 3], [], []), [])


def test_so_can_the_branch_of_a_run_that_was_killed_once_it_had_decided(deploy):
    pipeline = deploy(typed("write_audit_publish", columns=DECLARED, rules=[NOT_NEGATIVE])).without_results()
    pipeline.engine = negative_amounts
    lands(pipeline, "a.csv", *good(1))
    pipeline.put("b.csv", csv(*good(2), *bad(3)))
    assert pipeline.dies_at(writing("_holding"))
    pipeline.remove("b.csv")
    as_format_2(pipeline)

    pipeline.succeeds(order=pipeline.command("release"))

    assert (pipeline.everywhere(), pipeline.branches()) == (([1, 2, 3], [], []), [])


@pytest.mark.parametrize("sequence_by", [None, "amount"])
def test_such_a_branch_keeps_its_deletes(deploy, spark, sequence_by):
    contract = typed("write_audit_publish", columns=DECLARED | KEYED, rules=[NOT_NEGATIVE])
    target = {"mode": "merge", "delete_when": "note = 'D'", "sequence_by": sequence_by}
    pipeline = deploy(contract, target=target).without_results()
    pipeline.engine = negative_amounts
    lands(pipeline, "a.csv", *good(1, 2))
    pipeline.put("b.csv", csv("1,50,D", *bad(3)))
    assert pipeline.run().failure
    pipeline.remove("b.csv")
    pipeline.sql("DROP TABLE {holding}")
    if sequence_by:
        tombstone = spark.sql(f"SELECT 1L id, 50d amount, '{pipeline.branches()[0]}' dqgate_branch")
        pipeline.row_tables().table("deleted").replace(tombstone, {})
    as_format_2(pipeline)

    pipeline.succeeds(order=pipeline.command("release"))

    assert pipeline.everywhere() == ([2, 3], [], [])


def test_a_delete_still_outlasts_an_old_update(deploy, spark):
    columns = DECLARED | {"id": Column(type="long", primary_key=True)}
    target = {"mode": "merge", "sequence_by": "amount", "delete_when": "note = 'D'"}
    pipeline = deploy(typed("quarantine", columns=columns), target=target).without_results()
    pipeline.engine = negative_amounts
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    tombstone = spark.sql("SELECT 2L id, 50d amount, 'dqgate_orders_20260301t000000_0a1b2c3d' dqgate_branch")
    pipeline.row_tables().table("deleted").replace(tombstone, {})
    as_format_2(pipeline)
    pipeline.put("b.csv", csv(*good(2, 3)))

    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.ids("deleted")) == ([1, 3], [])


def test_an_old_file_lands_once_and_an_old_batch_is_rolled_back_with_its_bad_rows(deploy):
    pipeline = deploy(typed("quarantine")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    lands(pipeline, "b.csv", *good(2))
    last = lands(pipeline, "c.csv", *good(3), *mistyped(4))
    pipeline.remove("c.csv")
    as_format_2(pipeline.redeploy(source={"max_files": 1}))

    assert roll_back(pipeline, last) is None
    rolled_back = pipeline.everywhere()
    pipeline.put_in_parts("a.csv", csv(*good(1)).encode())
    pipeline.remove("b.csv")
    pipeline.put("archive/b.csv", csv(*good(2)))
    pipeline.succeeds()

    assert (rolled_back, pipeline.ids()) == (([1, 2], [], [3, 4]), [1, 2])


def test_old_merges_keep_their_order_and_the_first_delete_reaches_the_merge_below(deploy):
    contract = typed("halt_downstream", columns=KEYED)
    bronze = deploy(contract, target={"mode": "merge", "delete_when": "note = 'D'"}).without_results()
    silver = below(deploy, bronze, contract, target={"mode": "merge"})
    lands(bronze, "1.csv", "1,10,a", "2,10,a", "3,10,a")
    deleting = lands(bronze, "2.csv", "1,20,a", "3,0,D")
    lands(bronze, "3.csv", "3,30,a")
    silver.succeeds()
    silver.sql("INSERT INTO {target} VALUES (9, 90, 'by hand')")
    as_format_2(bronze)
    as_format_2(silver)

    refusal = roll_back(bronze, deleting)
    assert (bronze.ids(), "earlier release" in str(refusal)) == ([1, 2, 3], True)
    refusal = bronze.run(backfill="1.csv").failure
    assert (amounts(bronze), "2.csv" in str(refusal)) == ({1: 20, 2: 10, 3: 30}, True)

    bronze.put("4.csv", csv("2,0,D"))
    bronze.succeeds(backfill="/")
    silver.succeeds()
    assert (amounts(bronze), amounts(silver)) == ({1: 20, 3: 30}, {1: 20, 3: 30, 9: 90})
