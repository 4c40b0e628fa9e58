"""The codes of findings, and the `# dqgate: ignore CODE reason` comments that silence them.

The codes are stable, and docs/rules.md lists each.

A comment after code covers that line, and one on a line of its own covers the next line of code. Either
also covers the lines that are indented under it, so one above `rules:` or `Rules = [` covers all rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from dqgate.dqdl.source import shorten
from dqgate.errors import Finding, Location
from dqgate_runtime.errors import did_you_mean

#: Raised while reading DQDL. What cannot be read cannot be deployed, so these cannot be silenced.
READING = (
    "constant",
    "encoding",
    "invented-syntax",
    "label",
    "missing-comma",
    "signature",
    "stray-text",
    "syntax",
    "too-large",
    "unknown-rule-type",
)

#: Can be silenced, with a reason.
TRAPS = (
    "always-passes",
    "cannot-stop",
    "checksum-length",
    "column-type",
    "comma-in-name",
    "contradiction",
    "doubled-backslash",
    "duplicate-rule",
    "dynamic-first-run",
    "exclusive-between",
    "file-path",
    "freshness-over-history",
    "function-arguments",
    "idle-threshold",
    "impossible-date",
    "invalid-pattern",
    "invalid-reference",
    "invalid-sql",
    "literal-variable",
    "lost-character",
    "min-score-too-high",
    "min-score-unreachable",
    "misspelt-variable",
    "needs-rewrite",
    "nested-column",
    "never-passes",
    "not-deployed",
    "other-environment",
    "not-dqdl",
    "not-dynamic",
    "nothing-to-quarantine",
    "null-fails",
    "operator-precedence",
    "or-in-column-mode",
    "row-mode",
    "suspect-sql",
    "tag-value",
    "threshold-range",
    "undocumented-rule-type",
    "ungrouped-alternatives",
    "unknown-column",
    "unknown-data-type",
    "unknown-function",
    "unknown-metric",
    "unknown-tag",
    "unsupported-clause",
    "untyped-column",
    "word-boundary",
)

#: Text that dqgate reads, and that Glue would refuse as it is written. `--strict` makes these errors.
NOT_AS_WRITTEN = ("needs-rewrite", "not-dqdl")

BAD_IGNORE = "bad-ignore"

_COMMENT_START = re.compile(r"\s*(?:#|//|--\s)")
_IGNORE = re.compile(r"(?:#|//|--)\s*dqgate:\s*ignore\b[ \t]*(?P<codes>[\w-]+(?:,\s*[\w-]+)*)?(?P<reason>.*)")


@dataclass
class Silences:
    """The lines of one file on which each code is silenced."""

    lines: dict[str, list[range]] = field(default_factory=dict)
    #: Comments that silence nothing, because they lack a reason or a known code.
    mistakes: list[Finding] = field(default_factory=list)

    @classmethod
    def read(cls, text: str, file: str) -> Silences:
        silences = cls()
        lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff")) if "dqgate:" in text else []
        for index, line in enumerate(lines):
            if match := _IGNORE.search(line):
                location = Location(file, index + 1, match.start() + 1)
                for code in _codes(match, location, silences.mistakes):
                    silences.lines.setdefault(code, []).append(_covered(lines, index))
        return silences

    def covers(self, code: str, line: int) -> bool:
        return any(line in covered for covered in self.lines.get(code, ()))


def codes_in_comments(comments: Iterable[str], location: Location, mistakes: list[Finding]) -> set[str]:
    """Returns what the comments inside one rule's text silence."""
    matches = filter(None, map(_IGNORE.search, comments))
    return {code for match in matches for code in _codes(match, location, mistakes)}


def mistake_in(code: str | None, reason: str, location: Location) -> Finding | None:
    if code in READING:
        message = f"`{code}` cannot be silenced, because Glue could not read the rule. Mend the rule."
    elif code and code not in TRAPS:
        message = f"There is no lint code `{shorten(code)}`.{did_you_mean(code, TRAPS)}"
    elif not code or not any(map(str.isalnum, reason)):
        message = f"Say why, or nothing is silenced: `# dqgate: ignore {code or 'CODE'} the reason`."
    else:
        return None
    return Finding(BAD_IGNORE, "warning", message, location)


def _codes(match: re.Match[str], location: Location, mistakes: list[Finding]) -> list[str]:
    sound = []
    for code in re.split(r",\s*", match["codes"] or ""):
        if mistake := mistake_in(code, match["reason"], location):
            mistakes.append(mistake)
        else:
            sound.append(code)
    return sound


def _covered(lines: list[str], comment: int) -> range:
    """Returns the numbers, from 1, of the lines that a comment covers."""
    code = (i for i in range(comment, len(lines)) if lines[i].strip() and not _COMMENT_START.match(lines[i]))
    first = next(code, comment)
    # YAML lets a list stand at the same depth as its key.
    is_key = re.fullmatch(r"\s*[\w-]+:\s*(#.*)?", lines[first])
    depth = _indent(lines[first])
    outside = (
        i
        for i in code
        if _indent(lines[i]) < depth
        or (_indent(lines[i]) == depth and not (is_key and lines[i][depth] == "-"))
    )
    return range(comment + 1, next(outside, len(lines)) + 1)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
