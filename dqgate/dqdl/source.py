"""The DQDL text that is being parsed: places in it, findings on it, and repairs for `lint --fix`."""

from __future__ import annotations

import bisect
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypedDict

from dqgate.errors import Finding, Location

Span = tuple[int, int]

NEEDS_REWRITE = "needs-rewrite"


class NodePosition(TypedDict):
    """The keyword arguments that tie a node to the text."""

    location: Location
    span: Span


@dataclass(frozen=True)
class Edit:
    """Replaces the characters in `span` with `text`."""

    span: Span
    text: str


#: Edits that make sense only together.
Repair = tuple[Edit, ...]


class Unreadable(Exception):
    """Gives up on the rule, or on the document, that is being read. The finding is already recorded."""


@dataclass
class SourceText:
    """DQDL text, with the findings and the repairs that reading it has led to."""

    text: str
    #: Where the text starts. Each of its lines is taken to be indented as far as the first.
    origin: Location
    allowed_types: frozenset[str] = frozenset()
    findings: list[Finding] = field(default_factory=list)
    #: What `lint --fix` may do to the text without changing its meaning.
    repairs: list[Repair] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    @cached_property
    def _line_starts(self) -> list[int]:
        first = 1 if self.text.startswith("\ufeff") else 0
        return [first, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def locate(self, offset: int) -> Location:
        line = max(bisect.bisect_right(self._line_starts, offset) - 1, 0)
        column = max(offset - self._line_starts[line], 0)
        return Location(self.origin.file, self.origin.line + line, self.origin.column + column)

    def place(self, span: Span) -> NodePosition:
        return {"location": self.locate(span[0]), "span": span}

    def report(
        self, code: str, span: Span, message: str, *repair: Edit, level: Literal["error", "warning"] = "error"
    ) -> None:
        self.findings.append(Finding(code, level, message, self.locate(span[0])))
        if repair:
            self.repairs.append(repair)

    def refuse(self, code: str, span: Span, message: str, *repair: Edit) -> Unreadable:
        """Records an error, and returns the exception to raise."""
        self.report(code, span, message, *repair)
        return Unreadable()

    def respell(self, span: Span, text: str) -> None:
        """Notes Glue's spelling of something that plainly means the same, such as another letter case."""
        written = self.text[span[0] : span[1]]
        if written.split() != text.split():
            fix = f"Write `{shorten(text)}`." if text else "Remove it."
            self.rewrite(span, f"Glue does not accept `{self.excerpt(span)}` here. {fix}", Edit(span, text))

    def rewrite(self, span: Span, message: str, *repair: Edit) -> None:
        """Notes text that Glue would refuse as it is written, and that `emit` writes in Glue's way."""
        self.report(NEEDS_REWRITE, span, message, *repair, level="warning")

    def reword(self, span: Span, text: str) -> None:
        """Warns that the text is not DQDL, and was read as `text`."""
        message = f"`{self.excerpt(span)}` is not DQDL, and was read as `{text}`. Write that instead."
        self.report("not-dqdl", span, message, Edit(span, text), level="warning")

    def excerpt(self, span: Span) -> str:
        return shorten(self.text[span[0] : span[1]])


def shorten(text: str, limit: int = 60) -> str:
    """Fits users' text into a message: short, on one line, with control characters spelt out."""
    text = " ".join(text.split())
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
