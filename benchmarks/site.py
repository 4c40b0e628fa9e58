"""How long `dqgate site` takes on projects of 50 and 500 contracts, most of which are joined in one chain."""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import in_turns, print_table
from tests.unit.site.lake import write_project


def main() -> None:
    dqgate = str(Path(sys.executable).with_name("dqgate"))
    with tempfile.TemporaryDirectory() as scratch:
        projects = {
            count: write_project(Path(scratch, str(count)), count, tangled=True) for count in (50, 500)
        }
        commands = {
            str(count): [dqgate, "site", str(folder / "contracts"), "--out", str(folder / "site")]
            for count, folder in projects.items()
        }
        timings = in_turns(commands, rounds=3)
    print_table(
        ["Contracts", "Seconds", "CPU seconds"],
        [[count, f"{timing.seconds:.1f}", f"{timing.cpu_seconds:.1f}"] for count, timing in timings.items()],
    )


if __name__ == "__main__":
    main()
