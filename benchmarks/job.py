"""The job under each action, against a bare script that evaluates and writes once.

    python -m benchmarks.job [--rows 1000000 10000000] [--rounds 3] [--only quarantine ...]

Both sides run in one warm JVM, on Deequ and Iceberg, against ministack. A side's fixed cost is its time on a
thousand rows; it is reported apart, and taken off before the ratio. Starting Spark is in neither.

Spark never computes the row outcomes that the bare script drops, so a second bare script writes them with
the rows. Only that one could tell a good row from a bad one.
"""

from __future__ import annotations

import argparse
import io
import itertools
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import duckdb
from pyspark.sql import DataFrame

from benchmarks.team_job import use_enforce
from benchmarks.timing import print_table
from dqgate import Column, Rule
from dqgate_runtime.plan import Action
from tests.job.rig.deequ import evaluate_with_deequ
from tests.job.rig.glue import Glue
from tests.job.rig.pipeline import Pipeline, Pipelines
from tests.job.rig.session import start_spark
from tests.support import apps
from tests.support.environment import isolate_from_aws
from tests.support.server import Server

BARE_SIDES = BARE, BARE_WITH_OUTCOMES, BARE_MERGE = "bare", "bare with outcomes", "bare merge"
FEW_ROWS = 1000
FILES = 4
BROKEN_RULE = 'ColumnValues "amount" >= 0'
CLEAN_RULE = 'ColumnValues "amount" >= -1'
RULES = [
    'IsComplete "id"',
    'IsComplete "customer_id"',
    'ColumnValues "status" in ["NEW", "PAID", "SHIPPED"]',
    'ColumnValues "email" matches "[^@]+@[^@]+"',
    'Mean "amount" < 1000',
    "RowCount > 0",
]
COLUMNS = {"id": Column(type="long"), "amount": Column(type="double"), "status": Column(type="string")}


@dataclass(frozen=True)
class Side:
    action: str = "continue"
    mode: str = "append"
    rules: tuple[str | Rule, ...] = (BROKEN_RULE,)
    """Besides `RULES`. One row in a hundred breaks the default."""
    into_loaded_table: bool = False
    in_own_script: bool = False
    """Whether a script calls `enforce` and writes as the bare one does, in place of dqgate's job."""


# A batch that passes takes the same path under every action but `write_audit_publish`, which writes as
# much whether it publishes or not.
SIDES = {
    BARE: Side(),
    BARE_WITH_OUTCOMES: Side(),
    BARE_MERGE: Side(rules=(CLEAN_RULE, 'IsPrimaryKey "id"'), into_loaded_table=True),
    "no breach": Side("quarantine", rules=(CLEAN_RULE,)),
    **{action: Side(action) for action in get_args(Action)},
    "enforce, no breach": Side("quarantine", rules=(CLEAN_RULE,), in_own_script=True),
    "enforce, quarantine": Side("quarantine", in_own_script=True),
    "merge, no breach": Side(mode="merge", rules=(CLEAN_RULE, 'IsPrimaryKey "id"'), into_loaded_table=True),
    "merge": Side(mode="merge", rules=(BROKEN_RULE, 'IsPrimaryKey "id"'), into_loaded_table=True),
    "table-wide audit": Side(
        "write_audit_publish",
        rules=(BROKEN_RULE, Rule('IsUnique "id"', scope="table")),
        into_loaded_table=True,
    ),
}
_ORDERS = """
    SELECT i AS id, (hash(i) % 100000) :: BIGINT AS customer_id,
        ['NEW', 'PAID', 'SHIPPED'][i % 3 + 1] AS status,
        CASE WHEN i % 100 = 0 THEN -1 ELSE hash(i, 1) % 50000 / 100 END AS amount,
        'user' || hash(i) % 100000 || '@example.com' AS email, md5(i :: VARCHAR) AS token,
        TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_seconds(i % 86400) AS placed_at
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    calls: list[tuple[str, str, dict]]
    """The service, operation and parameters of each call to AWS."""
    spark_jobs: int
    collected: int
    """How many rows of any frame were collected on the driver."""

    @property
    def commits(self) -> int:
        return sum(operation in ("CreateTable", "UpdateTable") for _, operation, _ in self.calls)

    @property
    def reads(self) -> int:
        """How many times over Spark read the source. Parquet's first column starts after four bytes."""
        gets = (request for _, operation, request in self.calls if operation == "GetObject")
        return sum(
            get["Key"].endswith("/0.parquet") and get.get("Range", "").startswith("bytes=4-") for get in gets
        )


Costs = dict[tuple[str, int], list[Cost]]


class Bench:
    def __init__(self, folder: Path) -> None:
        self.server = Server()
        cores = os.cpu_count() or 2
        settings = {
            "spark.master": f"local[{cores}]",
            "spark.driver.memory": "6g",
            "spark.sql.shuffle.partitions": "4",
        }
        self.spark = start_spark(self.server.url, folder, settings)
        self.deploy = Pipelines(Glue(self.spark, self.server), folder / "cdk.out")
        self._folder = folder

    def orders(self, ids: Sequence[int], format: str = "parquet") -> bytes:
        """Returns a file of the orders with these ids."""
        numbers = (
            f"range({ids.start}, {ids.stop}, {ids.step})" if isinstance(ids, range) else f"unnest({ids})"
        )
        path = self._folder / f"orders.{format}"
        duckdb.sql(f"COPY ({_ORDERS} FROM {numbers} t(i)) TO '{path}'")
        return path.read_bytes()

    def files(self, rows: int) -> list[bytes]:
        return [self.orders(range(start, start + rows // FILES)) for start in range(0, rows, rows // FILES)]

    def pipeline(self, side: Side, format: str = "parquet") -> Pipeline:
        contract = apps.contract(on_failure=side.action, columns=COLUMNS, rules=[*RULES, *side.rules])
        return self.deploy(contract, source={"format": format}, target={"mode": side.mode})

    def cost(self, work: Callable[[], object]) -> Cost:
        """Measures some work. As in a new run on Glue, Spark knows no table when it starts."""
        self.spark._jsparkSession.sessionState().catalogManager().reset()
        scheduler = self.spark._jsc.sc().dagScheduler()
        collect, collected = DataFrame.collect, []

        def counting(frame: DataFrame) -> list:
            collected.extend(rows := collect(frame))
            return rows

        calls, jobs, start = len(self.server.calls), scheduler.numTotalJobs(), time.perf_counter()
        with patch.object(DataFrame, "collect", counting), redirect_stdout(io.StringIO()):
            work()
        seconds = time.perf_counter() - start
        return Cost(seconds, self.server.calls[calls:], scheduler.numTotalJobs() - jobs, len(collected))

    def bytes_read(self) -> int:
        """Returns how many bytes Iceberg has read from S3 since Spark started."""
        return sum(
            one.getBytesRead() for one in self.spark._jvm.org.apache.hadoop.fs.FileSystem.getAllStatistics()
        )

    def time(self, name: str, files: list[bytes]) -> Cost:
        side = SIDES[name]
        pipeline = self.pipeline(side)
        for number, body in enumerate(files):
            pipeline.put(f"{number}.parquet", body)
        if side.into_loaded_table:
            self.append(pipeline, self.spark.read.parquet(pipeline.source_uri))
        if side.in_own_script:
            use_enforce(pipeline, partial(self.append, pipeline))

        if name in BARE_SIDES:
            cost = self.cost(partial(self._bare, name, pipeline, pipeline.plan.ruleset))
        else:
            runs = []
            cost = self.cost(lambda: runs.append(pipeline.run()))
            if not any(end.result == "verdict" for end in pipeline.gate.record().state.ended):
                raise RuntimeError(pipeline.own(f"errors/{runs[0].id}.txt"))
        for uri in (pipeline.source_uri, pipeline.deployment.target.uri, pipeline.deployment.own_uri):
            pipeline.store.delete_under(uri)
        return cost

    def append(self, pipeline: Pipeline, rows: DataFrame) -> None:
        table = pipeline.table()
        table.create(rows.schema)
        rows.writeTo(table.sql_name).append()

    def _bare(self, name: str, pipeline: Pipeline, ruleset: str) -> None:
        """What Glue Studio generates, less its DynamicFrames."""
        rows = self.spark.read.parquet(pipeline.source_uri)
        judged = evaluate_with_deequ(rows, ruleset)[1]
        if name != BARE_MERGE:
            self.append(pipeline, judged if name == BARE_WITH_OUTCOMES else judged.select(rows.columns))
            return
        # MERGE refuses Deequ's rows, whose plan is not deterministic.
        rows.createOrReplaceTempView("changes")
        pipeline.sql(
            "MERGE INTO {target} kept USING changes ON kept.id = changes.id "
            "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )


@contextmanager
def started_bench() -> Iterator[Bench]:
    isolate_from_aws()
    os.environ["CDK_VALIDATION"] = "false"
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        try:
            yield bench
        finally:
            bench.spark.stop()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=list(SIDES), default=list(SIDES))
    options = parser.parse_args()

    sides = list(dict.fromkeys([*BARE_SIDES, *options.only]))
    costs: Costs = defaultdict(list)
    with started_bench() as bench:
        warm_up = bench.files(200_000)
        for side in sides:
            bench.time(side, warm_up)
        batches = {rows: bench.files(rows) for rows in (FEW_ROWS, *options.rows)}
        for _, rows, side in itertools.product(range(options.rounds), batches, sides):
            costs[side, rows].append(cost := bench.time(side, batches[rows]))
            print(f"{side}, {rows:,} rows: {cost.seconds:.1f} s", file=sys.stderr)
    for rows in options.rows:
        report(costs, sides, rows)


def report(costs: Costs, sides: list[str], rows: int) -> None:
    def fastest(side: str, rows: int) -> float:
        """Other work on the machine only ever adds time."""
        return min(cost.seconds for cost in costs[side, rows])

    net = {side: fastest(side, rows) - fastest(side, FEW_ROWS) for side in sides}
    header = [
        "Side",
        "Fixed",
        f"{rows:,} rows",
        "To bare",
        "To bare with outcomes",
        "To bare merge",
        "Spark jobs",
        "Reads",
        "Rows collected",
    ]
    table = [
        [
            side,
            f"{fastest(side, FEW_ROWS):.1f} s",
            f"{net[side]:.1f} s",
            *(f"{net[side] / net[bare]:.2f}" for bare in BARE_SIDES),
            str(max(cost.spark_jobs for cost in costs[side, rows])),
            str(max(cost.reads for cost in costs[side, rows])),
            str(max(cost.collected for cost in costs[side, rows])),
        ]
        for side in sides
    ]
    print_table(header, table)


if __name__ == "__main__":
    main()
