"""Rewrites regular expressions without changing what they match."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from dqgate.dqdl.analysis.java_regex import PatternError, PatternToken, has_bare_alternatives, tokenize

_ANYTHING = r"[\s\S]*"
_END_ANCHOR = re.compile(r"(?<!\\)((?:\\\\)*)\$\Z")
_LITERAL = re.compile(r"(?:[^\\.^$*+?()\[\]{}|]|\\x[0-9a-f]{2})*")


def simplest(pattern: str) -> str:
    """Returns a pattern for whole values, less the anchors and groups around it that change nothing."""
    while _is_one_branch(pattern):
        shorter = _END_ANCHOR.sub(r"\1", pattern.removeprefix("^"))
        if shorter == pattern:
            shorter = ungrouped(pattern)
        if shorter == pattern:
            break
        pattern = shorter
    return pattern


def ungrouped(pattern: str) -> str:
    """Returns what is inside a `(?:...)` that spans the whole pattern, or else the pattern."""
    inside = pattern[3:-1]
    return inside if pattern.startswith("(?:") and pattern.endswith(")") and _branches(inside) else pattern


def grouped(pattern: str) -> str:
    """Returns the pattern in a form that can stand next to other patterns."""
    return pattern if _is_one_branch(pattern) else f"(?:{pattern})"


def as_matched_by_glue(pattern: str) -> str:
    """Normalises a pattern for comparing rules. A bare `a|b` stays as it is, since Glue does not group it."""
    return grouped(simplest(pattern)) if _is_one_branch(pattern) else pattern


def from_search(pattern: str) -> str:
    """Returns the whole-value pattern for one that, as in ODCS, may match anywhere in the value."""
    one_branch = _is_one_branch(pattern)
    before = "" if one_branch and pattern.startswith("^") else _ANYTHING
    after = "" if one_branch and _END_ANCHOR.search(pattern) else _ANYTHING
    return simplest(before + (f"(?:{pattern})" if pattern.startswith("(?") else grouped(pattern)) + after)


def to_search(pattern: str) -> str:
    return f"^{grouped(simplest(pattern))}$"


def literal_pattern(text: str) -> str:
    """Returns a pattern for exactly this text, which no layer of quoting can change."""
    return re.sub(r"""[\x00-\x1f"'\\.^$*+?()\[\]{}|]""", lambda found: f"\\x{ord(found[0]):02x}", text)


def literals(pattern: str) -> list[str] | None:
    """Returns the texts that a pattern such as `(?:a|b)` lists. None for any other pattern."""
    parts = ungrouped(pattern).split("|")
    if not (_is_one_branch(pattern) and all(map(_LITERAL.fullmatch, parts))):
        return None
    return [re.sub(r"\\x(..)", lambda code: chr(int(code[1], 16)), part) for part in parts]


def matches_empty_text(pattern: str) -> bool:
    """Tells whether the pattern matches `''`. A broken one does not, and lint reports it."""
    # On an empty text all that takes a character fails alike, so Python can judge what is left.
    parts, set_depth = [], 0
    try:
        for token in tokenize(pattern):
            set_depth += (token.kind == "set_open") - (token.kind == "set_close")
            if set_depth or token.kind in ("flags", "backreference"):
                continue
            if token.kind == "anchor":
                parts.append("x" if token.text == r"\b" else "(?:)")
            elif token.kind == "open":
                parts.append("(?!" if token.text.endswith("!") else "(?:")
            else:
                parts.append(token.text if token.kind in ("close", "or", "repeat") else "x")
        return re.fullmatch("".join(parts), "") is not None
    except (PatternError, re.error, OverflowError, RecursionError):
        return False


def non_word_edge(pattern: str) -> Literal["starts", "ends"] | None:
    """Tells whether the pattern names a character that is not part of a word as its first or its last."""
    try:
        tokens = [token for token in tokenize(pattern) if token.kind not in ("flags", "anchor", "repeat")]
    except PatternError:
        return None
    if _begins_outside_words(tokens, opener="open"):
        return "starts"
    return "ends" if _begins_outside_words(tokens[::-1], opener="close") else None


def _begins_outside_words(tokens: Sequence[PatternToken], opener: str) -> bool:
    leading = [True]  # For each open group, whether nothing stands before it.
    is_first, set_depth = True, 0
    for position, token in enumerate(tokens):
        if token.kind in ("set_open", "set_close"):
            set_depth += 1 if token.kind == f"set_{opener}" else -1
            if is_first and set_depth == 1:
                end = next(
                    later
                    for later in range(position + 1, len(tokens))
                    if tokens[later].kind.startswith("set_")
                )
                if all(map(_is_non_word, tokens[position + 1 : end])) and not (
                    token.negated or tokens[end].negated
                ):
                    return True
            is_first = False
        elif token.kind == opener:
            leading.append(is_first)
        elif token.kind == "or":
            is_first = leading[-1]
        elif token.kind in ("open", "close"):
            leading.pop()
        elif is_first and _is_non_word(token):
            return True
        else:
            is_first = False
    return False


def _is_non_word(token: PatternToken) -> bool:
    if token.kind == "class":
        return token.text in (r"\s", r"\h", r"\v", r"\W")
    return token.kind == "literal" and not re.match(r"\w", token.text)


def _is_one_branch(pattern: str) -> bool:
    return _branches(pattern) == "one"


def _branches(pattern: str) -> str | None:
    """Returns `one` or `several`, or None if the pattern is broken."""
    try:
        return "several" if has_bare_alternatives(pattern) else "one"
    except PatternError:
        return None
