"""`dqgate backtest` beside one `dqgate check` of the same files. The target is 1.3 times that, and 30 ms a batch."""

import shutil
import sys
from pathlib import Path

from benchmarks.check import CACHE, CONTRACT, ORDERS, RULES, SHAPES, write
from benchmarks.timing import in_turns, print_table

CASES = (("parquet", 31, 100_000), ("parquet", 365, 1_000), ("csv", 31, 100_000), ("csv", 365, 1_000))
# With a target, keys are also held against the earlier batches, which `check` has no need to do.
DEPLOY = "deploy: {source: s3://lake/in/, target: {table: sales.orders, location: s3://lake/orders/}}\n"


def batches(file_format: str, count: int, rows: int) -> Path:
    folder = CACHE / f"batches-{file_format}-{count}-{rows}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        orders = ORDERS.format(**SHAPES["clean"], rows=count * rows).format(rows=count * rows)
        write(
            f"SELECT *, order_id // {rows} AS day FROM ({orders})", folder, f"{file_format}, PARTITION_BY day"
        )
    return folder


def main() -> None:
    dqgate = str(Path(sys.executable).with_name("dqgate"))
    table = []
    for file_format, count, rows in CASES:
        data = str(batches(file_format, count, rows))
        shutil.copy(RULES, CACHE)
        (CACHE / "deployed.yaml").write_text(CONTRACT.read_text() + DEPLOY)
        commands = {
            "check": [dqgate, "check", str(CONTRACT), data],
            "backtest": [dqgate, "backtest", str(CONTRACT), data],
            "with a target": [dqgate, "backtest", str(CACHE / "deployed.yaml"), data],
        }
        check, *backtests = (timing.cpu_seconds for timing in in_turns(commands, rounds=3).values())
        target = 1.3 * check + 0.03 * count
        figures = (f"{seconds:.1f} ({seconds / target:.2f})" for seconds in backtests)
        table.append([f"{count} of {rows:,} rows, {file_format}", f"{check:.1f}", *figures])
    print("CPU seconds, and in brackets the share of the target\n")
    print_table(["Batches", "`check`", "`backtest`", "With a target"], table)


if __name__ == "__main__":
    main()
