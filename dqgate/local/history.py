"""Internal. Saves and loads the metrics of earlier runs: a folder for each contract, a JSON file for each run."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from dqgate.local.result import Distribution
from dqgate.local.storage import StoredFile
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.verdict import Verdict, counts_as_normal

HISTORY_FORMAT = 1


@dataclass(frozen=True)
class SavedRun:
    at: datetime
    batch: str
    """Tells apart runs that were given the same time: see `fingerprint`."""
    verdict: str
    score: float
    statistics: Mapping[str, float]
    """By Glue's name for the metric, followed by whatever else tells it apart, such as a filter."""
    distributions: Mapping[str, Distribution] = field(default_factory=dict)
    is_normal: bool = True
    """Whether it stays in the baseline under `exclude_breached_runs`. A run that does not say was never excluded."""
    format: int = HISTORY_FORMAT


@dataclass(frozen=True)
class History:
    runs: Sequence[SavedRun] = ()
    """The oldest first."""

    def points(self, series: str, *, with_breached: bool) -> list[tuple[datetime, float]]:
        return [
            (run.at, run.statistics[series])
            for run in self.runs
            if series in run.statistics and (with_breached or run.is_normal)
        ]

    def would_keep(self, verdict: Verdict) -> bool:
        """Tells whether the next run, with this verdict, stays in the baseline.

        With no history an upper bound on `last()` fails, and here no one can release that run to start one.
        """
        lacks_only_history = all(result.rule.needs_baseline for result in verdict.results if result.breaches)
        return counts_as_normal(verdict) or (not self.runs and lacks_only_history)


def fingerprint(files: Sequence[StoredFile]) -> str:
    return f"{zlib.crc32(json.dumps([(file.uri, file.size) for file in files]).encode()):08x}"


def load(folder: Path, contract: str, now: datetime, batch: str) -> History:
    """Loads the runs before this one. Later ones are left out, so that old batches can be replayed with `--now`."""
    runs = map(_read, sorted(_folder_of(folder, contract).glob("*.json")))
    return History(list(takewhile(lambda run: run.at <= now and (run.at, run.batch) != (now, batch), runs)))


def save(folder: Path, contract: str, run: SavedRun, earlier: History) -> None:
    """Saves a run under a name that sorts in order of running, and that a replay of the run takes again."""
    position = sum(saved.at == run.at for saved in earlier.runs)
    path = _folder_of(folder, contract) / f"{run.at:%Y%m%dT%H%M%S.%fZ}-{position:04}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".tmp")
    unfinished.write_text(json.dumps(codec.encode(run), indent=1) + "\n", encoding="utf-8")
    unfinished.replace(path)


def _folder_of(folder: Path, contract: str) -> Path:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. The history needs a folder.")
    return folder / re.sub(r"[^\w-]", "_", contract)


def _read(path: Path) -> SavedRun:
    try:
        run = codec.decode_stored(SavedRun, json.loads(path.read_bytes()), HISTORY_FORMAT, str(path))
        if run.at.tzinfo is None or not all(
            isinstance(value, int | float) for value in run.statistics.values()
        ):
            raise ValueError(path)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a run that dqgate saved. Remove it, or restore it.") from None
    return run
