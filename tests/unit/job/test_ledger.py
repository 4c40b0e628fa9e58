"""The ledger at any size, and how the job tells that the target no longer agrees with it."""

import gzip
import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from dqgate_glue.commit.ledger_checks import TargetCheck, require_same_hub
from dqgate_glue.journal import ledger as ledger_module
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import Batch, LandedBatch, StagedBranch
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_glue.targets.iceberg_history import history
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import Run, utc_now
from tests.unit.job.memory_s3 import MemoryS3
from tests.unit.job.test_glue import DEPLOYMENT

RUN = Run.starting("jr", utc_now(), timedelta(hours=1))


def files(numbers, etag="1"):
    return tuple(SourceObject(f"s3://landing/{number:07}.csv", etag) for number in numbers)


@pytest.fixture
def store():
    return ObjectStore(MemoryS3())


def test_it_answers_as_two_plain_dicts_would_through_any_history(store, monkeypatch):
    monkeypatch.setattr(ledger_module, "SEGMENT_ENTRIES", 4)
    monkeypatch.setattr(ledger_module, "FILES_AT_ONCE", 25)
    chance, landed, discarded = random.Random(12), {}, {}
    everything = [*files(range(30), "1"), *files(range(30), "2")]
    for _ in range(60):
        ledger, some = Ledger(store, "s3://hub/"), files(chance.sample(range(30), 3), chance.choice("12"))
        step = chance.choice(["land", "land", "discard", "roll back"])
        if step == "land":
            ledger.record_landed(Batch("b", RUN, objects=some), "lake.orders")
            landed |= {file.uri: file.etag for file in some}
            discarded |= {file.uri: None for file in some}
        elif step == "discard":
            ledger.record_discarded(some)
            discarded |= {file.uri: file.etag for file in some if landed.get(file.uri) != file.etag}
        else:
            ledger.record_rollback(Batch("b", RUN), {file.uri: None for file in some})
            landed |= {file.uri: None for file in some}

        expected = [
            file for file in everything if file.etag not in (landed.get(file.uri), discarded.get(file.uri))
        ]
        assert list(Ledger(store, "s3://hub/").unsettled(everything)) == expected

    successor = Ledger(store, "s3://other/")
    successor.take_over(ledger)
    successor.take_over(ledger)
    assert list(successor.unsettled(everything)) == expected


def test_a_large_ledger_of_format_1_migrates_and_then_costs_what_the_batch_does(store):
    old = {"landed": {file.uri: file.etag for file in files(range(40_000))}, "discarded": {}, "format": 1}
    store.put("s3://hub/ledger.json.gz", gzip.compress(json.dumps(old).encode(), 1))
    ledger = Ledger(store, "s3://hub/")
    ledger.save(ledger.head)
    store.s3.reads = store.s3.bytes_written = 0

    ledger = Ledger(store, "s3://hub/")
    new = tuple(ledger.unsettled(files(range(39_990, 40_010))))
    ledger.record_landed(Batch("b", RUN, objects=new), "lake.orders")

    assert new == files(range(40_000, 40_010))
    assert store.s3.reads == 2
    assert store.s3.bytes_written < 1000
    assert not list(ledger.unsettled(files(range(40_010))))


def test_a_missing_segment_is_not_taken_for_an_empty_one(store):
    ledger = Ledger(store, "s3://hub/")
    ledger.record_landed(Batch("b", RUN, objects=files(range(2000))), "lake.orders")
    store.delete("s3://hub/" + ledger.head.segments[0].key)

    with pytest.raises(InputError, match="is part of the ledger, and is missing"):
        list(ledger.unsettled(files([1])))


def test_a_new_hub_over_the_old_bucket_must_migrate(store):
    Ledger(store, "s3://hub/", "old gates").record_landed(Batch("b", RUN, objects=files([1])), "lake.orders")
    ledger = Ledger(store, "s3://hub/", DEPLOYMENT.gate_table)

    require_same_hub(ledger, replace(DEPLOYMENT, gate_table="old gates"))
    with pytest.raises(InputError, match="dqgate migrate orders-0a1b2c3d orders-0a1b2c3d"):
        require_same_hub(ledger, DEPLOYMENT)
    ledger.take_over(Ledger(store, "s3://hub/"))
    require_same_hub(ledger, DEPLOYMENT)


def metadata(parents, current=None):
    snapshots = [
        {"snapshot-id": number, "parent-snapshot-id": parent, "timestamp-ms": 1000 * number}
        for number, parent in parents.items()
    ]
    return {"current-snapshot-id": current, "snapshots": snapshots}


@pytest.mark.parametrize(
    ("files", "checked", "undone"),
    [
        pytest.param([metadata({1: None, 2: 1, 3: 2}, 3)], None, [], id="in order"),
        pytest.param([metadata({1: None, 2: 1, 3: 2}, 1)], None, [2, 3], id="rolled back"),
        pytest.param([metadata({4: 1}, 4)], None, [2, 3], id="rolled back, written to and expired"),
        pytest.param([metadata({5: 4}, 5), metadata({4: 1})], None, [2, 3], id="the same, twice over"),
        pytest.param([metadata({5: 4}, 5), metadata({4: 3})], None, [], id="expired"),
        pytest.param([metadata({5: 4}, 5)], 4, [], id="expired since it was checked"),
        pytest.param([metadata({5: 4}, 5)], None, None, id="expired without a trace"),
        pytest.param([metadata({1: None, 2: 1, 3: 2, 4: None}, 4)], None, None, id="replaced"),
        pytest.param([metadata({}, -1)], None, None, id="dropped and made again"),
    ],
)
def test_a_rollback_is_found_or_the_history_is_known_not_to_tell(files, checked, undone):
    commits = [LandedBatch("b", number, datetime.fromtimestamp(number + 0.5, UTC)) for number in (1, 2, 3)]

    found = history(files, commits, checked)

    assert ([commit.snapshot_id for commit in found.undone] if found.is_traced else None) == undone


def test_a_rollback_past_the_remembered_commits_fails_closed_however_few_are_left(store, monkeypatch):
    monkeypatch.setattr(ledger_module, "_REMEMBERED_COMMITS", 3)
    journal = Journal(store, "s3://hub/")
    for number in range(1, 6):
        at, branch = datetime.fromtimestamp(number + 0.5, UTC), StagedBranch("", number - 1, number)
        batch = Batch(f"b{number}", RUN, branch=branch, rows_loaded=1, decided_at=at)
        journal.ledger.record_landed(batch, "lake.orders")
    journal.ledger.record_rollback(batch, {})  # which leaves fewer than the limit
    table = [metadata({1: None, 2: 1, 3: 2, 4: 3}, 1)]
    target = SimpleNamespace(id="lake.orders", history=lambda *known: history(table, *known))
    check = TargetCheck(RUN, None, journal, None, target, None, has_key=False)

    assert "before all the commits that the job remembers" in check.reconcile(is_vouched_for=False)
    check.accept()
    assert journal.ledger.head.commits[0].snapshot_id == 1
    table[0] = metadata({0: None}, 0)
    assert check.reconcile(is_vouched_for=False)
