"""Repairs DQDL by editing its text, so that comments and layout stay as they are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from dqgate.dqdl import Ruleset, parser
from dqgate.dqdl.source import Edit, Repair, SourceText
from dqgate.errors import Location
from dqgate.lint.context import LintContext, LintedRule
from dqgate.lint.engine import lint
from dqgate.lint.silences import Silences

Shape = Literal["ruleset", "rule", "analyzer"]

# One repair can uncover the next, or stand in its way. No known chain needs half as many rounds.
_MAX_ROUNDS = 12


@dataclass(frozen=True)
class Options:
    allowed_types: frozenset[str] = frozenset()
    #: What the user has silenced is as they want it, and is not repaired.
    ignored: Mapping[str, str] = field(default_factory=dict)


def fix_text(text: str, shape: Shape, at: Location, options: Options, around: Silences | None = None) -> str:
    """Repairs DQDL. `around` holds the silences of the file in which the text is embedded."""
    fixed = text
    for _ in range(_MAX_ROUNDS):
        source = SourceText(fixed, at, options.allowed_types)
        ruleset = _read(source, shape)
        context = LintContext(
            at, tuple(map(LintedRule, ruleset.rules)), ruleset.analyzers, ignored=options.ignored
        )
        problems = lint(context, {at.file: around or Silences.read(fixed, at.file)})
        repaired = _apply(fixed, [*source.repairs, *(problem.repair for problem in problems)])
        if repaired == fixed:
            # Past a lost quote or bracket, what looked like code may be the inside of a string.
            return text if any(finding.code == "syntax" for finding in source.findings) else fixed
        fixed = repaired
    return text


def _read(source: SourceText, shape: Shape) -> Ruleset:
    if shape == "rule":
        rule = parser.read_rule(source)
        return Ruleset(rules=(rule,) if rule else ())
    if shape == "analyzer":
        analyzer = parser.read_analyzer(source)
        return Ruleset(analyzers=(analyzer,) if analyzer else ())
    return parser.read_document(source)


def _apply(text: str, repairs: Iterable[Repair]) -> str:
    """Makes each repair that touches no earlier one. The others wait for the next round."""
    taken = bytearray(len(text) + 1)
    edits: list[Edit] = []
    for repair in repairs:
        if not any(1 in taken[edit.span[0] : edit.span[1] + 1] for edit in repair):
            edits += repair
            for start, end in (edit.span for edit in repair):
                taken[start : end + 1] = b"\1" * (end + 1 - start)
    return apply_edits(text, edits)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.span):
        parts += text[position : edit.span[0]], edit.text
        position = edit.span[1]
    return "".join(parts) + text[position:]
