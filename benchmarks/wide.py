"""Times every feature on a small input, on one of the usual size, and on one ten times as large.

    python -m benchmarks.wide [local] [synth] [sandbox]

With no argument it runs all three. Each figure is from one run. Growth is what the large input costs beyond the
small one, over what the usual one does, so about 10 is linear.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.backtest import DEPLOY, batches
from benchmarks.check import CONTRACT, ORDERS, RULES, SHAPES, write
from benchmarks.timing import once, print_table
from tests.support.environment import isolate_from_aws
from tests.unit.site.lake import write_project

DQGATE = str(Path(sys.executable).with_name("dqgate"))
# Below this, in CPU seconds, the usual input costs too little beyond the small one for a ratio to mean anything.
NOISE = 0.15

READ_ALL = """
from pathlib import Path
from dqgate import Contract
for file in Path("contracts").rglob("*.yaml"):
    Contract.from_file(file).plan()
"""
APP = """
import sys
from aws_cdk import App, CfnWaitConditionHandle, Stack

count, app = int(sys.argv[1]), App(outdir="app.out")
stack = Stack(app, "Platform")
CfnWaitConditionHandle(stack, "Something")
if count:
    from aws_cdk import aws_s3
    from dqgate import Contract
    from dqgate_cdk import EtlContract, Source, Target

    lake, contract = aws_s3.Bucket(stack, "Lake"), Contract.from_file("wide.yaml")
    for n in range(count):
        target = Target.iceberg(database="sales", table=f"orders_{n}", bucket=lake)
        EtlContract(stack, f"Orders{n}", contract=contract, source=Source.s3(lake, f"in/{n}/"), target=target)
app.synth()
"""


@dataclass
class Results:
    """For each piece of work, its size, CPU seconds and peak megabytes in each run."""

    launcher: Executor
    """A small process that starts the commands, since a child's peak memory begins at its parent's."""
    runs: dict[str, list[tuple[int, float, float | None]]] = field(default_factory=lambda: defaultdict(list))

    def command(
        self, work: str, size: int, folder: Path, *argv: str | Path, env: dict[str, str] | None = None
    ) -> None:
        run = self.launcher.submit(once, list(map(str, argv)), (0, 1), cwd=folder, env=env)
        _, seconds, megabytes = run.result()
        self.runs[work].append((size, seconds, megabytes))

    @contextmanager
    def step(self, work: str, size: int) -> Iterator[None]:
        """Times work that is spread over this process and its running children."""
        start = cpu_seconds_under(os.getpid())
        yield
        self.runs[work].append((size, cpu_seconds_under(os.getpid()) - start, None))

    def print(self) -> None:
        rows = []
        for work, runs in self.runs.items():
            sizes, seconds, megabytes = zip(*runs, strict=True)
            small, usual, large = seconds
            is_tenfold = sizes[2] == 10 * sizes[1] and usual - small > NOISE
            rows.append(
                [
                    work,
                    " / ".join(f"{size:,}" for size in sizes),
                    " / ".join(f"{each:.1f}" for each in seconds),
                    f"{(large - small) / (usual - small):.0f}" if is_tenfold else "",
                    " / ".join(f"{each:.0f}" for each in megabytes if each),
                ]
            )
        print_table(["Work", "Sizes", "CPU seconds", "Growth", "Peak MB"], rows)


def cpu_seconds_under(root: int) -> float:
    """Returns the CPU time of a process and of all below it. It needs Linux."""
    parents, ticks = {}, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has just ended
            fields, pid = stat.read_text().rpartition(")")[2].split(), int(stat.parent.name)
            parents[pid], ticks[pid] = int(fields[1]), sum(map(int, fields[11:15]))

    def total(pid: int) -> int:
        return ticks[pid] + sum(total(child) for child, parent in parents.items() if parent == pid)

    return total(root) / os.sysconf("SC_CLK_TCK")


def project(scratch: Path, count: int) -> Path:
    """Writes a project of two environments, whose contracts have 14 rules each and are mostly in one chain."""
    folder = write_project(Path(tempfile.mkdtemp(dir=scratch)), count, tangled=True, per_folder=30)
    environments = "{dev: {variables: {LAKE: acme-dev}}, prod: {variables: {LAKE: acme}}}"
    (folder / "dqgate.yaml").write_text(f"name: lake\nenvironments: {environments}\n")
    return folder


def wide_contract(columns: int, limit: int = 100) -> str:
    """Returns a contract with four rules for each column, one of them with SQL."""
    lines = ["name: wide", "owners: {gatekeeper: platform}", "on_failure: quarantine", "columns:"]
    lines += (f"  c{n}: {{type: long, required: true, min: 0, max: {limit + n}}}" for n in range(columns))
    lines += ["rules:", *(f'  - Mean "c{n}" < {limit} where "c0 > {n}"' for n in range(columns))]
    return "\n".join(lines) + "\n"


def local(results: Results, scratch: Path) -> None:
    for count in (1, 50, 500):
        folder = project(scratch, count)
        results.command("`lint`, contracts", count, folder, DQGATE, "lint")
        results.command("`site`, contracts", count, folder, DQGATE, "site", "--env", "prod", "--out", "site")
        results.command("`Contract.from_file`, contracts", count, folder, sys.executable, "-c", READ_ALL)
        author = (
            "-c",
            "user.name=benchmark",
            "-c",
            "user.email=benchmark@example.com",
            "-c",
            "commit.gpgsign=false",
        )
        for command in (
            ("init", "-q"),
            ("add", "contracts", "dqgate.yaml"),
            (*author, "commit", "-qm", "Start"),
        ):
            subprocess.run(["git", *command], cwd=folder, check=True)
        for file in sorted(folder.glob("contracts/*/*.yaml"))[::10]:
            file.write_text(file.read_text().replace("min: 0", "min: -1"))
        results.command("`diff --against`, contracts", count, folder, DQGATE, "diff", "--against", "HEAD")

    for columns in (2, 50, 500):
        for name, limit in (("old", 100), ("wide", 200)):
            (scratch / f"{name}.yaml").write_text(wide_contract(columns, limit))
        for name, *arguments in (
            ("lint", "wide.yaml"),
            ("diff", "old.yaml", "wide.yaml"),
            ("export", "wide.yaml", "--force", "-o", "odcs.yaml"),
            ("import", "odcs.yaml", "--force", "-o", "imported"),
        ):
            results.command(f"`{name}`, columns", columns, scratch, DQGATE, name, *arguments)

    for rows in (100, 100_000, 1_000_000):
        data = scratch / f"{rows}.csv"
        write(ORDERS.format(**SHAPES["clean"], rows=rows).format(rows=rows), data, "csv")
        results.command("`init`, rows of CSV", rows, scratch, DQGATE, "init", data)

    shutil.copy(RULES, scratch)
    (scratch / "orders.yaml").write_text(CONTRACT.read_text() + DEPLOY)
    for count in (2, 30, 300):
        data = batches("parquet", count, 5_000)
        results.command("`backtest`, batches", count, scratch, DQGATE, "backtest", "orders.yaml", data)


def synth(results: Results, scratch: Path) -> None:
    (scratch / "wide.yaml").write_text(wide_contract(5))
    for count in (0, 1, 50):
        results.command("A CDK app, contracts", count, scratch, sys.executable, "-c", APP, str(count))
    for count in (1, 40, 400):
        results.command(
            "`synth`, contracts", count, project(scratch, count), DQGATE, "synth", "--env", "prod"
        )


def sandbox(results: Results, scratch: Path) -> None:
    in_a_sandbox(Results(results.launcher), scratch, 1, 100)  # the first of a process also starts Spark
    for count, rows in ((1, 100), (6, 20_000), (60, 200_000)):
        in_a_sandbox(results, scratch, count, rows)


def in_a_sandbox(results: Results, scratch: Path, count: int, rows: int) -> None:
    from dqgate.project import Project
    from dqgate_cdk.project.synthesis import synthesize
    from dqgate_sandbox import Sandbox

    folder = project(scratch, count)
    lake = Project.from_file(folder / "dqgate.yaml")
    synthesize(lake, lake.environment("prod"), folder / "out", for_terraform=False)
    with Sandbox() as aws:
        with results.step("Sandbox: deploy, contracts", count):
            aws.deploy(folder / "out")
        with results.step("Sandbox: `settle()`, contracts", count):
            aws.settle()
        orders = aws.contract("bronze_orders")
        lines = (f"{n},1,NEW,{n % 10 - 1},a@b" for n in range(rows))  # every tenth is bad
        orders.put("orders.csv", "\n".join(["id,customer_id,status,amount,email", *lines]))
        with results.step("Sandbox: a run, rows", rows):
            assert orders.run().succeeded
        env = os.environ | aws.environment()
        results.command("`status --tree`, contracts", count, folder, DQGATE, "status", "--tree", env=env)
        export = ("rows", "bronze_orders", "--out", "rows.csv")
        results.command("`rows --out`, rows", rows // 10, folder, DQGATE, *export, env=env)


PARTS: dict[str, Callable[[Results, Path], None]] = {"local": local, "synth": synth, "sandbox": sandbox}


def main() -> None:
    if not set(sys.argv[1:]) <= PARTS.keys():
        sys.exit(__doc__)
    isolate_from_aws()
    with ProcessPoolExecutor(1) as launcher, tempfile.TemporaryDirectory() as scratch:
        launcher.submit(
            once, [DQGATE, "lint", "--help"], (0,)
        ).result()  # forks it while this process is small
        results = Results(launcher)
        for part in sys.argv[1:] or PARTS:
            PARTS[part](results, Path(scratch))
    results.print()


if __name__ == "__main__":
    main()
