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
from contextlib import redirect_stdout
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
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_runtime.plan import Action
from tests.job.rig.deequ import evaluate_with_deequ
from tests.job.rig.glue import Glue
from tests.job.rig.pipeline import DATABASE, Pipelines
from tests.job.rig.session import start_spark
from tests.support import apps
from tests.support.environment import isolate_from_aws
from tests.support.server import Server

BARE, BARE_WITH_OUTCOMES = "bare", "bare with outcomes"
FEW_ROWS = 1000
FILES = 4
BROKEN_RULE = 'ColumnValues "amount" >= 0'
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
    "no breach": Side("quarantine", rules=('ColumnValues "amount" >= -1',)),
    **{action: Side(action) for action in get_args(Action)},
    "enforce, no breach": Side("quarantine", rules=('ColumnValues "amount" >= -1',), in_own_script=True),
    "enforce, quarantine": Side("quarantine", in_own_script=True),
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
    FROM range(?, ?) t(i)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    reads: int
    """How many times over the source's objects were read."""
    collected: int
    """How many rows of any frame were collected on the driver."""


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

    def files(self, rows: int) -> list[bytes]:
        path, each, files = self._folder / "orders.parquet", rows // FILES, []
        for number in range(FILES):
            duckdb.sql(_ORDERS, params=[number * each, (number + 1) * each]).write_parquet(str(path))
            files.append(path.read_bytes())
        return files

    def time(self, name: str, files: list[bytes]) -> Cost:
        side = SIDES[name]
        contract = apps.contract(on_failure=side.action, columns=COLUMNS, rules=[*RULES, *side.rules])
        pipeline = self.deploy(contract, source={"format": "parquet"}, target={"mode": side.mode})
        for number, body in enumerate(files):
            pipeline.put(f"{number}.parquet", body)
        if side.into_loaded_table:
            self._bare(pipeline, ruleset=None)
        if side.in_own_script:
            use_enforce(pipeline, partial(self._write, pipeline))

        collect, collected = DataFrame.collect, []

        def counting(frame: DataFrame) -> list:
            collected.extend(rows := collect(frame))
            return rows

        first_call, start = len(self.server.calls), time.perf_counter()
        with patch.object(DataFrame, "collect", counting), redirect_stdout(io.StringIO()):
            if name in (BARE, BARE_WITH_OUTCOMES):
                self._bare(pipeline, contract.plan().ruleset, with_outcomes=name == BARE_WITH_OUTCOMES)
            else:
                run = pipeline.run()
                if not any(end.result == "verdict" for end in pipeline.gate.record().state.ended):
                    raise RuntimeError(pipeline.own(f"errors/{run.id}.txt"))
        seconds = time.perf_counter() - start

        gets = [request for _, call, request in self.server.calls[first_call:] if call == "GetObject"]
        # Parquet's first column starts after the four bytes of its magic number.
        reads = sum(
            get["Key"].endswith("/0.parquet") and get.get("Range", "").startswith("bytes=4-") for get in gets
        )
        for uri in (pipeline.source_uri, pipeline.deployment.target.uri, pipeline.deployment.own_uri):
            pipeline.store.delete_under(uri)
        return Cost(seconds, reads, len(collected))

    def _bare(self, pipeline, ruleset: str | None, *, with_outcomes: bool = False) -> None:
        """What Glue Studio generates, less its DynamicFrames."""
        rows = self.spark.read.parquet(pipeline.source_uri)
        if ruleset:
            rows = evaluate_with_deequ(rows, ruleset)[1].select(*(["*"] if with_outcomes else rows.columns))
        self._write(pipeline, rows)

    def _write(self, pipeline, rows: DataFrame) -> None:
        target = pipeline.deployment.target
        table = IcebergTable(self.spark, DATABASE, target.table, target.uri)
        table.create(rows.schema)
        rows.writeTo(table.sql_name).append()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=list(SIDES), default=list(SIDES))
    options = parser.parse_args()
    isolate_from_aws()
    os.environ["CDK_VALIDATION"] = "false"

    sides = list(dict.fromkeys([BARE, BARE_WITH_OUTCOMES, *options.only]))
    costs: Costs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        warm_up = bench.files(200_000)
        for side in sides:
            bench.time(side, warm_up)
        batches = {rows: bench.files(rows) for rows in (FEW_ROWS, *options.rows)}
        for _, rows, side in itertools.product(range(options.rounds), batches, sides):
            costs[side, rows].append(cost := bench.time(side, batches[rows]))
            print(f"{side}, {rows:,} rows: {cost.seconds:.1f} s", file=sys.stderr)
        bench.spark.stop()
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
        "Reads",
        "Rows collected",
    ]
    table = [
        [
            side,
            f"{fastest(side, FEW_ROWS):.1f} s",
            f"{net[side]:.1f} s",
            *(f"{net[side] / net[bare]:.2f}" for bare in (BARE, BARE_WITH_OUTCOMES)),
            str(max(cost.reads for cost in costs[side, rows])),
            str(max(cost.collected for cost in costs[side, rows])),
        ]
        for side in sides
    ]
    print_table(header, table)


if __name__ == "__main__":
    main()
