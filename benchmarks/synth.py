"""Times `python app.py`, with CDK's default validation, for no contract, one and fifty, and `dqgate synth`."""

from __future__ import annotations

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.timing import in_turns, print_table
from tests.support.projects import loaded, write_project

APP = """
import sys
from aws_cdk import App, Stack

count, app = int(sys.argv[1]), App(outdir=sys.argv[2])
stack = Stack(app, "Shop")
if count:
    from aws_cdk import aws_s3
    from dqgate import Contract
    from dqgate_cdk import EtlContract, Source, Target

    lake = aws_s3.Bucket(stack, "Lake")
    for n in range(count):
        EtlContract(
            stack,
            f"Orders{n}",
            contract=Contract.from_file("rulesets/orders.yaml"),
            source=Source.s3(lake, f"landing/{n}/"),
            target=Target.iceberg(database="sales", table=f"orders_{n}", bucket=lake),
            references={"customers": Source.table(database="sales", table="customers", bucket=lake)},
        )
app.synth()
"""


def main() -> None:
    counts = {"An empty CDK app": 0, "The hub and 1 contract": 1, "The hub and 50 contracts": 50}
    with tempfile.TemporaryDirectory() as folder:
        commands = {name: [sys.executable, "-c", APP, str(n), f"{folder}/{n}"] for name, n in counts.items()}
        empty, one, fifty = (timing.seconds for timing in in_turns(commands, rounds=3).values())
    ratios = ("", f"{one / empty:.2f} times the empty app", f"{fifty / one:.2f} times 1 contract")
    seconds = (f"{time:.1f} s" for time in (empty, one, fifty))
    print_table(
        ["Synth", "Time", "Ratio", "Target"], list(zip(counts, seconds, ratios, ("", "2", "3"), strict=True))
    )


def projects() -> None:
    """Time is linear if the second hundred contracts cost what the first did."""
    dqgate, seconds = str(Path(sys.executable).with_name("dqgate")), {}
    for count in (5, 100, 200):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            contracts = {f"team{n % 5}/t{n}": loaded(f"t{n}", more="schedule: 1h") for n in range(count)}
            write_project(Path(), contracts)
            seconds[count] = in_turns({"": [dqgate, "synth", "--env", "prod"]}, rounds=3)[""].cpu_seconds
    each = ("", (seconds[100] - seconds[5]) / 95, (seconds[200] - seconds[100]) / 100)
    rows = [
        (str(count), f"{time:.1f} s", added and f"{added * 1000:.0f} ms")
        for (count, time), added in zip(seconds.items(), each, strict=True)
    ]
    print_table(["Contracts, in five folders", "CPU time", "For each added contract"], rows)


if __name__ == "__main__":
    main()
    projects()
