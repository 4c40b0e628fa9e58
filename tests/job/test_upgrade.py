"""What the release with ledger format 2 kept only on a branch, or in its table of deletes, is still there after it.

tests/upgrade opens what the first release stored.
"""

import gzip
import json

from dqgate import Column
from tests.job.histories import negative_amounts
from tests.job.orders import DECLARED, NOT_NEGATIVE, bad, csv, good, typed

_LATER_KEYS = ("rows_held", "rows_filtered", "contents", "recent", "target_id", "newest_arrival", "content")


def as_format_2(pipeline):
    def older(record):
        return {key: value for key, value in record.items() if key not in _LATER_KEYS}

    store, folder = pipeline.store, pipeline.deployment.own_uri
    ledger = json.loads(gzip.decompress(store.get(folder + "ledger.json.gz")), object_hook=older)
    store.put(folder + "ledger.json.gz", gzip.compress(json.dumps(ledger | {"format": 2}).encode()))
    if refused := pipeline.own("refused.json"):
        record = json.loads(refused, object_hook=older)
        for key in ("refused.json", f"batches/{record['id']}.json"):
            store.put(folder + key, json.dumps(record).encode())


def test_a_branch_that_was_the_only_copy_can_be_released(deploy):
    pipeline = deploy(typed("write_audit_publish", columns=DECLARED, rules=[NOT_NEGATIVE])).without_results()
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
