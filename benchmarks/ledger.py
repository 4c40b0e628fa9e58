"""What it costs to choose and record ten new files when very many have landed. S3 is simulated, and Spark is not used.

    python -m benchmarks.ledger [--files 1000000]

Each side runs in a process of its own, so that its peak memory is its own.
"""

from __future__ import annotations

import argparse
import gzip
import hashlib
import io
import json
import multiprocessing
import resource
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from benchmarks.timing import print_table
from dqgate_glue.deployment import S3SourceSettings
from dqgate_glue.journal.ledger import LEDGER_FORMAT, Ledger
from dqgate_glue.journal.records import Batch
from dqgate_glue.objects import ObjectStore
from dqgate_glue.sources import open_source
from dqgate_glue.sources.base import BatchRequest, SourceContext
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime.gate.record import Run, utc_now
from tests.unit.job.memory_s3 import MemoryS3

NEW_FILES = 10
FILES_A_DAY = 1000
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


class LandingKeys(Sequence):
    """The keys of a feed that ends today, in order. None is stored."""

    def __init__(self, count: int) -> None:
        self._count = count
        days = count // FILES_A_DAY + 1
        self._days = [f"{utc_now() - timedelta(days=age):%Y/%m/%d}" for age in reversed(range(days))]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> str:
        if number >= self._count:
            raise IndexError(number)
        return f"orders/{self._days[number // FILES_A_DAY]}/delivery-1-{number:08}-4f6e-8a1b-0123456789ab.csv"


class LandingS3(MemoryS3):
    def __init__(self, count: int) -> None:
        super().__init__()
        self._keys = LandingKeys(count)

    def get_object(self, Bucket: str, Key: str) -> dict:
        return {"Body": io.BytesIO(Key.encode())} if Bucket == "landing" else super().get_object(Bucket, Key)

    def keys(self, bucket: str) -> LandingKeys:
        return self._keys

    def describe(self, bucket: str, key: str) -> dict:
        return {"Key": key, "ETag": etag_of(key), "Size": 1024, "LastModified": LONG_AGO}


def etag_of(key: str) -> str:
    return hashlib.md5(key.encode()).hexdigest()


def format_1_ledger(count: int) -> dict:
    landed = {f"s3://landing/{key}": etag_of(key) for key in LandingKeys(count)}
    body = gzip.compress(json.dumps({"landed": landed, "format": 1}).encode(), 1)
    return {("hub", "ledger.json.gz"): (body, LONG_AGO)}


def one_run(stored: dict, count: int, new: int, date_prefix: str | None) -> tuple[dict, list[str]]:
    s3 = LandingS3(count + new)
    s3.objects = stored
    store, run = ObjectStore(s3), Run.starting("jr", utc_now(), timedelta(hours=1))
    ledger, start = Ledger(store, "s3://hub/"), time.process_time()
    if ledger.head.format < LEDGER_FORMAT:
        ledger.save(replace(ledger.head, format=LEDGER_FORMAT))
    settings = S3SourceSettings(uri="s3://landing/orders/", date_prefix=date_prefix)
    selection = open_source(settings, SourceContext(None, store, None, ledger, WriteMode())).select(
        BatchRequest()
    )
    assert len(selection.objects) == new
    if new:
        ledger.record_landed(Batch("batch", run, objects=selection.objects), "lake.orders")
    else:
        ledger.record_full_listing(run)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return stored, [
        f"{seconds:.1f} s",
        f"{peak:.0f} MB",
        f"{s3.pages:,}",
        f"{s3.reads:,}",
        f"{s3.bytes_written / 1000:,.0f} kB",
    ]


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--files", type=int, default=1_000_000)
    count = parser.parse_args().files
    stored, migration = in_own_process(one_run, in_own_process(format_1_ledger, count), count, 0, None)
    table = [["Migrating a ledger of format 1, once", *migration]]
    for side, date_prefix in (("Listing everything", None), ("With `date_prefix`", "%Y/%m/%d/")):
        table.append([side, *in_own_process(one_run, stored, count, NEW_FILES, date_prefix)[1]])
    print_table(["Run", "CPU", "Peak memory", "Listings", "Ledger reads", "Ledger written"], table)


if __name__ == "__main__":
    main()
