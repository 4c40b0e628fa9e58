"""Internal. Renders a backtest for a terminal, a pull request, a program or a browser."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from click import style

from dqgate.local.backtest import Backtest, BatchEffect
from dqgate.local.batches import Batch
from dqgate.terminal import aligned, code_span, one_line, score

_COLOURS = {"passed": "green", "warned": "yellow", "breached": "red", "failed": "red"}
# GitHub takes 65,536 characters in a comment.
_MAX_MARKDOWN_ROWS = 100
_MAX_MARKDOWN_CELL = 150
_MAX_MARKDOWN_RULES = 20


class _Row(NamedTuple):
    batch: Batch
    now: BatchEffect
    before: BatchEffect | None

    @property
    def changed(self) -> bool:
        return self.before is not None and self.before.gate != self.now.gate

    @property
    def why(self) -> str:
        """The first rule to blame, how many others there are, and what else counted against the batch."""
        rules = self.now.closing_rules or self.now.failed_rules
        first = "".join(rules[:1]) + (f" (and {len(rules) - 1} more)" if len(rules) > 1 else "")
        return " · ".join(filter(None, (first, *self.now.causes)))


def conclusion(result: Backtest) -> str:
    count = len(result.batches)
    before = f"; before, on {result.before.closed:,}" if result.before else ""
    return f"would have closed the gate on {result.now.closed:,} of {count:,} batch{'es' * (count != 1)}{before}."


def as_text(result: Backtest) -> str:
    def cells(row: _Row) -> list[str]:
        verdict = style(row.now.verdict, fg=_COLOURS[row.now.verdict])
        return [one_line(row.batch.name), verdict, *_figures(row), one_line(row.why)]

    blame = [[*counts, one_line(rule)] for *counts, rule in _blame(result)]
    sections = [
        _text_table(_header(result), [cells(row) for row in _rows(result)]),
        "\n".join(f"Note: {one_line(note)}" for note in result.notes),
        _text_table(_blame_header(result), blame) if blame else "",
        style(f"{one_line(result.contract)} {conclusion(result)}", bold=True),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def as_markdown(result: Backtest) -> str:
    def cell(text: str) -> str:
        short = text if len(text) <= _MAX_MARKDOWN_CELL else text[:_MAX_MARKDOWN_CELL] + "…"
        return code_span(short).replace("|", r"\|") if text else ""

    rows = _rows(result)
    telling = sorted(rows, key=lambda row: (not row.changed, row.now.gate == "open"))[:_MAX_MARKDOWN_ROWS]
    names = {row.batch.name for row in telling}
    shown = [
        [cell(row.batch.name), row.now.verdict, *_figures(row), cell(row.why)]
        for row in rows
        if row.batch.name in names
    ]
    blame = [[*counts, cell(rule)] for *counts, rule in _blame(result)[:_MAX_MARKDOWN_RULES]]
    summary = "Each batch" if len(shown) == len(rows) else f"The {len(shown)} batches that matter most"
    sections = [
        f"### Backtest of {code_span(result.contract)}",
        f"**It {conclusion(result)}**",
        _markdown_table(_blame_header(result), blame) if blame else "",
        f"<details><summary>{summary}</summary>",
        _markdown_table(_header(result), shown),
        "</details>",
        *(f"Note: {code_span(note)}" for note in result.notes[:_MAX_MARKDOWN_RULES]),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def as_json(result: Backtest) -> str:
    report: dict[str, Any] = {"contract": result.contract, "data": result.data, "closed": result.now.closed}
    if result.before:
        report["closed_before"] = result.before.closed
    report["rules"] = [
        {"rule": rule, "closed": count}
        | ({"closed_before": result.before.blame[rule]} if result.before else {})
        for rule, count in result.now.blame.most_common()
    ]
    report["batches"] = [
        {"name": row.batch.name, "at": row.batch.at.isoformat(), **asdict(row.now)}
        | ({"before": asdict(row.before)} if row.before else {})
        for row in _rows(result)
    ]
    return json.dumps(report | {"notes": result.notes}, indent=2) + "\n"


def as_html(result: Backtest) -> str:
    from dqgate import pages
    from dqgate.pages.charts import Run, run_charts

    rows = _rows(result)
    runs = [
        Run(batch.name, now.verdict, now.score, now.rows.total, now.rows.quarantined)
        for batch, now, _ in rows
        if now.rows and now.score is not None
    ]
    return pages.render(
        "backtest.html", result=result, conclusion=conclusion(result), rows=rows, charts=run_charts(runs)
    )


FORMATS: Mapping[str, Callable[[Backtest], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "json": as_json,
    "html": as_html,
}


def _rows(result: Backtest) -> list[_Row]:
    before = result.before.outcomes if result.before else [None] * len(result.batches)
    return [_Row(*sides) for sides in zip(result.batches, result.now.outcomes, before, strict=True)]


def _header(result: Backtest) -> list[str]:
    before = ["Before"] if result.before else []
    return ["Batch", "Verdict", "Gate", *before, "Score", "Rows", "Quarantined", "Why"]


def _figures(row: _Row) -> Iterator[str]:
    yield row.now.gate
    if row.before:
        yield row.before.gate
    rows = row.now.rows
    yield from (score(row.now.score), f"{rows.total:,}", f"{rows.quarantined:,}") if rows else ("", "", "")


def _blame_header(result: Backtest) -> list[str]:
    return ["Closed", *(["Before"] if result.before else []), "Rule to blame"]


def _blame(result: Backtest) -> list[list[str]]:
    before = [result.before.blame] if result.before else []
    return [
        [f"{count:,}", *(f"{blame[rule]:,}" for blame in before), rule]
        for rule, count in result.now.blame.most_common()
    ]


def _text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *rest = aligned([header, *rows])
    return "\n".join([style(first, bold=True), *rest])


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
