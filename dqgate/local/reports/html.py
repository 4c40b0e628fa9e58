"""Internal. Renders a result as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Sequence

from dqgate import pages
from dqgate.local.history import History, SavedRun
from dqgate.local.reports import check
from dqgate.local.result import CheckResult, Distribution
from dqgate.pages import charts
from dqgate.pages.charts import Chart, Point
from dqgate.terminal import printable

_MAX_RUNS = 60
_MAX_CHARTS = 48


def render(result: CheckResult, history: History) -> str:
    return pages.render(
        "check.html",
        result=result,
        tally=check.tally(result),
        consequence=check.consequence(result),
        history=_history(history.runs[-_MAX_RUNS:]),
        histogram=_histogram,
        left_out=_left_out,
        measured=check.measured,
        outcome=check.outcome,
        printable=printable,
    )


def _history(runs: Sequence[SavedRun]) -> list[Chart]:
    """Charts the score, then those of this run's metrics that have ever moved."""
    if len(runs) < 2:
        return []
    found = [charts.score_chart([Point(pages.moment(run.at), run.score, run.verdict) for run in runs])]
    for name in runs[-1].statistics:
        points = [
            Point(pages.moment(run.at), run.statistics[name], run.verdict)
            for run in runs
            if name in run.statistics
        ]
        if len({point.value for point in points}) > 1:
            found.append(charts.line(name, points))
    return found[:_MAX_CHARTS]


def _histogram(column: str, distribution: Distribution) -> Chart:
    points = [Point(*pair) for pair in zip(distribution.labels, distribution.counts, strict=True)]
    return charts.bars(column, points, _left_out(distribution))


def _left_out(distribution: Distribution) -> str:
    others = f", {distribution.others:,} not shown" if distribution.others else ""
    return f"{distribution.nulls:,} NULL{others}"
