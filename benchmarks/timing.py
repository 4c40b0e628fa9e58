"""Times whole processes in turns, so that a noisy neighbour slows every side alike."""

from __future__ import annotations

import os
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tests.support.environment import isolate_from_aws


@dataclass(frozen=True)
class Timing:
    """Medians over the rounds."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def in_turns(
    commands: Mapping[str, Sequence[str]], *, rounds: int = 5, exit_codes: Sequence[int] = (0,)
) -> dict[str, Timing]:
    """Runs each command once to warm the caches, and then `rounds` times."""
    isolate_from_aws()
    samples = [{name: once(argv, exit_codes) for name, argv in commands.items()} for _ in range(rounds + 1)]
    return {
        name: Timing(*map(statistics.median, zip(*(sample[name] for sample in samples[1:]), strict=True)))
        for name in commands
    }


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")


def once(argv: Sequence[str], exit_codes: Sequence[int], **options: Any) -> tuple[float, float, float]:
    """Returns the seconds, the CPU seconds and the peak megabytes. `options` are those of `Popen`."""
    start = time.perf_counter()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in exit_codes:
        raise subprocess.CalledProcessError(process.returncode, argv)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
