"""Internal. Keeps the metrics of earlier runs, and finds anomalies against them.

The history is a folder for each contract, with a JSON file for each run.
"""

from __future__ import annotations

import json
import math
import re
import statistics
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from dqgate.local.result import Distribution, Observation
from dqgate.local.storage import StoredFile
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.verdict import Verdict, counts_as_normal

HISTORY_FORMAT = 1

MIN_POINTS = 3
_MAX_POINTS = 30
# Fewer can line up by chance. Every later run would then be a breach, and none would correct the baseline.
_MIN_POINTS_FOR_A_TREND = 6
# A history with no spread at all would otherwise call the slightest change an anomaly.
_MIN_MARGIN = 0.01
# Student's t at 99%, two-sided, by degrees of freedom. The first is capped: at its true 63.7, a history
# of three runs would let almost anything through.
_T = ((1, 9.925), (2, 9.925), (3, 5.841), (4, 4.604), (5, 4.032), (7, 3.499), (10, 3.169), (20, 2.845))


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


def observe(
    metric: str, value: float, now: datetime, points: Sequence[tuple[datetime, float]], mode: str
) -> Observation | None:
    """Compares a value with its history. Returns None while there are too few points.

    This approximates Glue, whose model is not published. The expected value is the mean of the recent runs (`fixed`)
    or lies on the straight line through them (`trend`). The bounds are the 99% prediction interval around it.
    """
    points = points[-_MAX_POINTS:]
    if len(points) < MIN_POINTS:
        return None
    times = [(at - now).total_seconds() for at, _ in points]
    values = [past for _, past in points]
    bands = [_band(times, values, sloped=mode != "fixed" and len(set(times)) > 1)]
    if len(points) < _MIN_POINTS_FOR_A_TREND:
        bands.append(_band(times, values, sloped=False))
    lower, upper = (
        min(middle - margin for middle, margin in bands),
        max(middle + margin for middle, margin in bands),
    )
    return Observation(metric, value, bands[0][0], lower, upper)


def _band(times: Sequence[float], values: Sequence[float], *, sloped: bool) -> tuple[float, float]:
    """Returns the value that is expected now, and the margin on each side of it."""
    slope, expected, leverage = 0.0, statistics.fmean(values), 1 / len(values)
    if sloped:
        slope, expected = statistics.linear_regression(times, values)
        leverage += statistics.fmean(times) ** 2 / (statistics.pvariance(times) * len(values))
    freedom = len(values) - 1 - sloped
    squares = sum((past - expected - slope * at) ** 2 for at, past in zip(times, values, strict=True))
    t = next(t for least, t in reversed(_T) if freedom >= least)
    return expected, max(t * math.sqrt(squares / freedom * (1 + leverage)), _MIN_MARGIN * abs(expected), 1e-9)
