"""Works out the charts that `templates/parts.html` draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dqgate.terminal import number, score

_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


class Point(NamedTuple):
    label: str
    value: float
    verdict: str = ""
    """That of the run, which gives the mark its shape and colour."""


class Run(NamedTuple):
    """What the charts show of one run or batch. A catalog run counts no rows."""

    label: str
    verdict: str
    score: float
    rows: int | None
    quarantined: int | None


@dataclass(frozen=True)
class Chart:
    """Points at even steps, over an axis from `low` to `high`."""

    kind: Literal["line", "bars"]
    title: str
    points: Sequence[Point]
    low: float
    high: float
    headline: str
    """The figure beside the title."""
    tone: str = ""

    def x(self, position: float) -> float:
        """The middle of a point's step, in percent from the left."""
        return round(100 * (position + 0.5) / len(self.points), 2)

    def y(self, value: float) -> float:
        """In percent from the top."""
        return round(100 * (self.high - value) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The heights and labels of the grid's lines."""
        values = (self.high, (self.high + self.low) / 2, self.low)
        return [(self.y(value), _short(value)) for value in values]


def line(title: str, points: Sequence[Point]) -> Chart:
    values = [point.value for point in points]
    step = _round_step((max(values) - min(values)) / 2 or abs(values[0]) or 1)
    low = math.floor(min(values) / step) * step
    high = max(math.ceil(max(values) / step) * step, low + step)
    return Chart("line", title, points, low, high, number(values[-1]))


def bars(title: str, points: Sequence[Point], headline: str, tone: str = "") -> Chart:
    """Draws counts."""
    half = math.ceil(_round_step(max(2, *(point.value for point in points)) / 2))
    return Chart("bars", title, points, 0, 2 * half, headline, tone)


def score_chart(points: Sequence[Point]) -> Chart:
    low = min(0.8, math.floor(min(point.value for point in points) * 5) / 5)
    return Chart("line", "Score", points, low, 1, score(points[-1].value))


def run_charts(runs: Sequence[Run]) -> list[Chart]:
    """Charts the score, the rows and the quarantined rows of runs, the oldest first."""
    charts = [score_chart([Point(run.label, run.score, run.verdict) for run in runs])] if runs else []
    if rows := [Point(run.label, run.rows) for run in runs if run.rows is not None]:
        charts.append(bars("Rows", rows, number(rows[-1].value)))
    if aside := [Point(run.label, run.quarantined) for run in runs if run.quarantined is not None]:
        charts.append(bars("Quarantined", aside, number(aside[-1].value), "warned"))
    return charts


def _round_step(least: float) -> float:
    """Returns the first round number that is at least this much."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 20) if power * digit >= least)


def _short(value: float) -> str:
    size, suffix = next((entry for entry in _SUFFIXES if abs(value) >= entry[0]), (1, ""))
    return f"{value / size:.5g}{suffix}"
