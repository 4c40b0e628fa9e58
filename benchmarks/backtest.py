"""`dqgate backtest` beside one `dqgate check` of the same files. The target is 1.3 times that, and 30 ms a batch."""

import sys
from pathlib import Path

from benchmarks.check import CACHE, CONTRACT, ORDERS, SHAPES, write
from benchmarks.timing import in_turns, print_table

CASES = (("parquet", 31, 100_000), ("parquet", 365, 1_000), ("csv", 31, 100_000), ("csv", 365, 1_000))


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
        timings = in_turns(
            {name: [dqgate, name, str(CONTRACT), data] for name in ("check", "backtest")}, rounds=3
        )
        check, backtest = timings["check"], timings["backtest"]
        table.append(
            [
                f"{count} of {rows:,} rows, {file_format}",
                *(f"{side.seconds:.1f} ({side.cpu_seconds:.1f})" for side in (check, backtest)),
                f"{backtest.seconds / (1.3 * check.seconds + 0.03 * count):.2f}"
                f" ({backtest.cpu_seconds / (1.3 * check.cpu_seconds + 0.03 * count):.2f})",
            ]
        )
    print_table(
        ["Batches", "`check`, seconds (CPU)", "`backtest`, seconds (CPU)", "Share of the target"], table
    )


if __name__ == "__main__":
    main()
