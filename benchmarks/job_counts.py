"""What the job costs besides its rows, in counts that a busy machine does not disturb.

    python -m benchmarks.job_counts [small files merges keys]

Calls are counted at the sandbox's endpoint, so those of the JVM are among them.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Sequence

from benchmarks.job import CLEAN_RULE, FEW_ROWS, Bench, Cost, Side, started_bench
from benchmarks.timing import print_table
from dqgate_runtime.names import HUB_TABLES
from tests.job.rig.data_quality import passing_everything
from tests.job.rig.pipeline import Pipeline

CLEAN = Side("quarantine", rules=(CLEAN_RULE,))
KEY_RULE = 'IsPrimaryKey "id"'
MORE_FILES = 5
MERGES = 20
TARGET_FILES, TARGET_ROWS = 20, 2_000_000


def small(bench: Bench) -> None:
    """A clean batch of one file, into tables that exist."""
    pipeline = bench.pipeline(CLEAN)
    _, cost = (_run(bench, pipeline, number) for number in range(2))
    print_table(
        ["AWS calls", "Iceberg commits", "Spark jobs"],
        [[str(len(cost.calls)), str(cost.commits), str(cost.spark_jobs)]],
    )
    parts = Counter(_part(pipeline, request) for _, _, request in cost.calls)
    print_table(["Calls for", "Number"], [[part, str(calls)] for part, calls in parts.most_common()])


def files(bench: Bench) -> None:
    """The calls that one more file adds, beside those of Spark's reader when it is given the files' names."""
    table = []
    for format in ("parquet", "csv", "json"):
        pipeline = bench.pipeline(CLEAN, format).without_results()
        pipeline.engine = passing_everything
        of_job, of_spark = [], []
        for count in (2, 2 + MORE_FILES):
            names = [f"{count}-{number}.{format}" for number in range(count)]
            for number, name in enumerate(names):
                pipeline.put(name, bench.orders(range(10 * count + number, 10 * count + number + 1), format))
            reader = bench.spark.read.format(format).schema("id long")
            uris = [pipeline.source_uri + name for name in names]
            of_spark.append(len(bench.cost(lambda: reader.load(uris).collect()).calls))  # noqa: B023 (called at once)
            calls = bench.cost(pipeline.succeeds).calls
            of_job.append(sum(_part(pipeline, request) == "The source" for _, _, request in calls))
        table.append([format, *(f"{(more - few) / MORE_FILES:.0f}" for few, more in (of_job, of_spark))])
    print_table(["Each further file", "The job", "Spark alone, told the schema"], table)


def merges(bench: Bench) -> None:
    """Each batch changes half of the last one's keys, and brings as many new ones."""
    pipeline = bench.pipeline(Side(mode="merge", rules=(KEY_RULE,))).without_results()
    pipeline.engine = passing_everything
    table = []
    for run in range(1, MERGES + 1):
        pipeline.put(f"{run:02}.parquet", bench.orders(range(run * FEW_ROWS // 2, (run + 2) * FEW_ROWS // 2)))
        cost = bench.cost(pipeline.succeeds)
        if run in (2, 3, MERGES - 1, MERGES):
            target = pipeline.deployment.target
            entry = bench.server.glue.get_table(DatabaseName=target.database, Name=target.table)["Table"]
            metadata = pipeline.store.get(entry["Parameters"]["metadata_location"])
            table.append(
                [str(run), str(len(cost.calls)), str(cost.spark_jobs), f"{len(metadata) / 1e3:.0f} kB"]
            )
    print_table(["Merge", "AWS calls", "Spark jobs", "The target's metadata"], table)


def keys(bench: Bench) -> None:
    """What a key costs an append to a large target. The target's ids are even, and rise from file to file."""
    end, spread = 2 * TARGET_ROWS, 2 * TARGET_ROWS // FEW_ROWS
    batches = {
        "Rising": range(end, end + FEW_ROWS),
        "Random": range(1, end, spread),
        "Random, and one has landed": [0, *range(3, end, spread)],
    }
    pipeline = bench.pipeline(Side("quarantine", rules=(KEY_RULE,))).without_results()
    pipeline.engine = passing_everything
    for start in range(0, end, step := end // TARGET_FILES):
        pipeline.put("old.parquet", bench.orders(range(start, start + step, 2)))
        bench.append(pipeline, bench.spark.read.parquet(pipeline.source_uri).coalesce(1))
    pipeline.remove("old.parquet")
    folder = f"{pipeline.deployment.target.uri.rstrip('/')}/data/"
    sizes = {file.uri: file.size for file in pipeline.store.under(folder)}

    table = []
    for number, (name, ids) in enumerate(batches.items()):
        pipeline.put(f"{number}.parquet", bench.orders(ids))
        before = bench.bytes_read()
        cost = bench.cost(pipeline.succeeds)
        gets = (request for _, call, request in cost.calls if call == "GetObject")
        read = sizes.keys() & {f"s3://{get['Bucket']}/{get['Key']}" for get in gets}
        share = (bench.bytes_read() - before) / sum(sizes.values())
        table.append([name, f"{len(read)} of {len(sizes)}", f"{share:.0%}", f"{cost.seconds:.1f} s"])
    print_table(["The batch's keys", "Files read", "Bytes read", "The run"], table)


def _run(bench: Bench, pipeline: Pipeline, number: int) -> Cost:
    pipeline.put(f"{number}.parquet", bench.orders(range(number * FEW_ROWS, (number + 1) * FEW_ROWS)))
    return bench.cost(pipeline.succeeds)


def _part(pipeline: Pipeline, request: dict) -> str:
    """Says what a call was for."""
    deployment = pipeline.deployment
    table = request.get("Name") or request.get("TableInput", {}).get("Name")
    uri = f"s3://{request.get('Bucket')}/{request.get('Key') or request.get('Prefix')}"
    if table in HUB_TABLES or uri.startswith(deployment.tables_uri):
        return "The result tables"
    if table == deployment.target.table or uri.startswith(deployment.target.uri):
        return "The target"
    return "The source" if uri.startswith(pipeline.source_uri) else "The gate, the journal and the rest"


def main(argv: Sequence[str] | None = None) -> None:
    parts = {part.__name__: part for part in (small, files, merges, keys)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    chosen = [parts[name] for name in parser.parse_args(argv).parts]
    with started_bench() as bench:
        for part in chosen:
            part(bench)


if __name__ == "__main__":
    main()
