"""What the job's readers cost: the driver's memory for each text file, and JSON beside Spark's own reader.

python -m benchmarks.reading
"""

from __future__ import annotations

import io
import json
import tempfile
import time
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

from dqgate_glue.formats import csv_files
from dqgate_glue.formats.conversion import with_types
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.csv_records import CsvGrammar
from dqgate_runtime.data.text_values import ValueForms
from tests.job.readers import Upload
from tests.job.rig.session import start_spark
from tests.support.environment import isolate_from_aws
from tests.support.server import Server

FILES = 2_000
RECORDS = 200_000
ROUNDS = 3
TYPES = {"id": "long", "amount": "double", "at": "timestamp"}


def driver_memory():
    body = b"id,amount,note\n" + b"1,10.5,some words\n" * 20_000
    store = ObjectStore(SimpleNamespace(get_object=lambda **_: {"Body": io.BytesIO(body)}))
    objects = [SourceObject(f"s3://landing/{number}.csv", "etag", len(body)) for number in range(FILES)]
    tracemalloc.start()
    groups = csv_files.group_files(store, objects, CsvGrammar(CsvOptions()))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(
        f"{FILES} files in {len(groups)} group: {kept / FILES:.0f} bytes kept for each, {peak / 1e6:.0f} MB at the peak"
    )


def record(number):
    fields = {
        "id": number,
        "amount": number % 9999 / 100,
        "status": "PAID",
        "email": f"u{number}@example.com",
    }
    return json.dumps(fields | {"at": "2026-01-02T03:04:05Z", "to": {"city": "Oslo"}, "tags": ["a", "b"]})


def json_speed(spark, s3):
    text = "\n".join(map(record, range(RECORDS)))
    clean, odd = (Upload(spark, s3, {"a": body}, "json", CsvOptions()) for body in (text, f"{text}\noops"))
    sides = {
        "spark.read.json, with plain casts": lambda: (frame := spark.read.json(clean.root)).withColumns(
            {name: frame[name].cast(kind) for name, kind in TYPES.items()}
        ),
        "the job's reader": lambda: with_types(clean.read(TYPES, may_cache=True), TYPES, ValueForms()),
        "the same, with one malformed record": lambda: with_types(
            odd.read(TYPES, may_cache=True), TYPES, ValueForms()
        ),
    }
    fastest = dict.fromkeys(sides, float("inf"))
    for _ in range(ROUNDS):
        for name, read in sides.items():
            start = time.perf_counter()
            read().persist().count()
            fastest[name] = min(fastest[name], time.perf_counter() - start)
            spark.catalog.clearCache()
    for name, seconds in fastest.items():
        print(f"{name}: {seconds:.1f} s, {seconds / next(iter(fastest.values())):.1f} times")


def main():
    isolate_from_aws()
    driver_memory()
    server = Server()
    with tempfile.TemporaryDirectory() as folder:
        spark = start_spark(
            server.url, Path(folder), {"spark.master": "local[1]", "spark.driver.memory": "2g"}
        )
        try:
            json_speed(spark, server.s3)
        finally:
            spark.stop()
            server.stop()


if __name__ == "__main__":
    main()
