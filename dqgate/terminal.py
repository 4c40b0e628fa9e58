"""Formats numbers, counts and columns of text, for every command."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from click import unstyle

from dqgate_runtime.text import one_line as one_line
from dqgate_runtime.text import printable as printable


def code_span(text: str) -> str:
    """Returns a Markdown code span, in which no link, mention or HTML comes alive."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{one_line(text)}{padding}{fence}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float | None) -> str:
    if value is None:
        return ""
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{value:,.0f}"
    short = f"{value:,.6g}" if abs(value) < 1e5 else f"{value:,.2f}"
    return short if "." in short or "e" in short else f"{value:,.12g}"  # 0.9999999 must not read as 1


def score(value: float | None) -> str:
    """Three decimals, rounded down, so that only a perfect score reads as 1."""
    return "" if value is None else number(math.floor(round(value * 1000, 6)) / 1000)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row, in columns. Cells may be coloured."""
    widths = [max(len(unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - len(unstyle(cell))) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
