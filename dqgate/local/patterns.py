"""Internal. Tests strings against Java patterns: with DuckDB's RE2 where it can, and else with Python's `regex`.

A pattern is rewritten for each. The three differ on what `.`, `$`, `\\s` and `\\b` mean, on POSIX classes and on
nested sets. RE2 has no lookaround, back-references or possessive repeats at all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from dqgate.dqdl.analysis.java_regex import PatternError, PatternToken, tokenize
from dqgate.local.database import Database, EvaluationError, text

_SECONDS_PER_VALUE = 2.0

_BREAKS = "\n\r\x85\u2028\u2029"
FINAL_BREAK = f"(?:\r\n|[{_BREAKS}])"
"""Java's `$` also matches before one of these at the very end."""

_SETS = {
    "d": "0-9", "w": "0-9A-Za-z_", "s": r"\t-\r ", "v": rf"\x0b\f{_BREAKS}",
    "h": "\t \xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
}  # fmt: skip
_WORD = r"[\p{L}\p{Nd}_]"
_WORD_EDGE = f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"


class Patterns:
    """Each method gives SQL that tests `value`, a string expression over the rows of `relation`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tests: dict[tuple[str, str, str, bool], str] = {}

    def matches(self, value: str, relation: str, pattern: str) -> str:
        """Tests as DQDL's `matches`. Deequ anchors the pattern without grouping it, and an empty match is none."""
        return self._test(value, relation, f"^{pattern}$", allow_empty=False)

    def not_matches(self, value: str, relation: str, pattern: str) -> str:
        """Tests as DQDL's `not matches`. In Deequ that is one line of text that does not start with a match."""
        starts_so = self.contains(value, relation, rf"^(?:\b{pattern}\b)")
        return f"({self.contains(value, relation, '^.+$')} AND NOT {starts_so})"

    def contains(self, value: str, relation: str, pattern: str) -> str:
        """Tests as Spark's RLIKE."""
        return self._test(value, relation, pattern, allow_empty=True)

    def _test(self, value: str, relation: str, pattern: str, *, allow_empty: bool) -> str:
        key = (value, relation, pattern, allow_empty)
        if key not in self._tests:
            self._tests[key] = self._build(*key)
        return self._tests[key]

    def _build(self, value: str, relation: str, pattern: str, allow_empty: bool) -> str:
        try:
            translation = for_re2(pattern, end=rf"{FINAL_BREAK}?\z")
        except PatternError as error:
            raise EvaluationError(f"The pattern is not valid: {error}.") from None
        fits_empty = None if translation.needs_backtracking else self._fits_empty(translation.pattern)
        if fits_empty is None:
            return self._in_python(value, relation, pattern, allow_empty, among="true")

        test = f"regexp_matches({value}, {text(translation.pattern)})"
        if fits_empty and not allow_empty:
            exact, chomped = text(for_re2(pattern).pattern), text(rf"{FINAL_BREAK}\z")
            test = (
                f"(regexp_extract({value}, {exact}) <> ''"
                f" OR regexp_extract(regexp_replace({value}, {chomped}, ''), {exact}) <> '')"
            )
        if not translation.ascii_only:
            return test
        beyond_ascii = f"strlen({value}) > length({value})"
        slow = self._in_python(value, relation, pattern, allow_empty, among=beyond_ascii)
        return f"CASE WHEN {beyond_ascii} THEN {slow} ELSE {test} END"

    def _fits_empty(self, pattern: str) -> bool | None:
        """Tells whether the pattern matches `''`. Returns None when RE2 refuses it."""
        try:
            return bool(self._db.rows(f"SELECT regexp_matches('', {text(pattern)})")[0][0])
        except EvaluationError:
            return None

    def _in_python(self, value: str, relation: str, pattern: str, allow_empty: bool, among: str) -> str:
        """Tests each distinct value once, and leaves DuckDB to look up those that passed."""
        find = finder(pattern)
        self._db.progress.begin("Matching a pattern outside DuckDB")
        values = self._db.each(
            f"SELECT DISTINCT {value} FROM {relation} WHERE {value} IS NOT NULL AND {among}"
        )
        passing = self._db.store_strings(
            candidate
            for candidate in values
            if (found := find(candidate)) is not None and (found or allow_empty)
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {value} IN (FROM {passing}) END"


@cache
def finder(pattern: str) -> Callable[[str], str | None]:
    """Returns a function that gives the first match of a Java pattern in a string, or None."""
    import regex

    try:
        compiled = regex.compile(for_python(pattern), regex.VERSION1)
    except (PatternError, regex.error) as error:
        raise EvaluationError(f"The pattern is not valid: {getattr(error, 'msg', error)}.") from None

    def find(value: str) -> str | None:
        try:
            match = compiled.search(value, timeout=_SECONDS_PER_VALUE)
        except TimeoutError:
            raise EvaluationError("The pattern backtracks without end on a value. Simplify it.") from None
        return str(match[0]) if match else None

    return find


@dataclass(frozen=True)
class Re2Pattern:
    """A pattern for RE2, and how far it can be trusted."""

    pattern: str
    needs_backtracking: bool
    """RE2 cannot run it."""
    ascii_only: bool
    """RE2 agrees with Java only on text that is all ASCII."""


def for_re2(pattern: str, *, end: str = r"\z") -> Re2Pattern:
    """Translates for RE2, with `end` for `$`. RE2 cannot look ahead, so the caller must allow for `FINAL_BREAK`."""
    translator = _Translator(end, python=False)
    return Re2Pattern(translator.translate(pattern), translator.backtracks, translator.ascii_only)


def for_python(pattern: str) -> str:
    """Translates for `regex.VERSION1`."""
    return "(?-f)" + _Translator(rf"(?={FINAL_BREAK}?\Z)", python=True).translate(pattern)


class _Translator:
    def __init__(self, end: str, *, python: bool) -> None:
        self._end, self._python = end, python
        self._set_depth = 0
        self.backtracks = self.ascii_only = False

    def translate(self, pattern: str) -> str:
        parts, previous = [], "open"
        for token in tokenize(pattern):
            if token.kind == "repeat" and previous in ("open", "flags", "or", "repeat"):
                parts.append("(?:)")  # Java lets a count repeat nothing.
            parts.append(self._translated(token))
            previous = token.kind
        return "".join(parts)

    def _translated(self, token: PatternToken) -> str:
        text, flags = token.text, token.flags
        self.ascii_only |= "i" in flags
        self.backtracks |= "U" in flags
        match token.kind:
            case "literal":
                # Unless told otherwise, Java ignores the case of ASCII letters only.
                exact = not text.isascii() and flags & {"i", "u", "U"} == {"i"} and not self._set_depth
                return f"(?-i:{_escaped(text)})" if exact else _escaped(text)
            case "range":
                return "-".join(map(_escaped, text))
            case "class" | "property":
                return self._members(token) if self._set_depth else f"[{self._members(token)}]"
            case "anchor":
                return self._anchor(token)
            case "any" if text == ".":
                return "(?s:.)" if "s" in flags else r"[^\n]" if "d" in flags else f"[^{_BREAKS}]"
            case "any" if text == r"\R":
                return f"(?:\r\n|[{_SETS['v']}])"
            case "open" | "flags":
                return self._open(token)
            case "set_open":
                self.backtracks |= self._set_depth > 0
                self._set_depth += 1
                return "[^" if token.negated else "["
            case "set_close":
                self._set_depth -= 1
            case "repeat":
                self.backtracks |= len(text) > 1 and text.endswith("+")
            case "backreference":
                self.backtracks = True
                return rf"\g<{text}>"
            case "any" | "set_and":
                self.backtracks = True
        return text

    def _anchor(self, token: PatternToken) -> str:
        text = token.text
        if text in ("^", "$") and "m" in token.flags:
            self.backtracks = True
            return rf"(?:\A|(?<=[{_BREAKS}])(?!\Z))" if text == "^" else rf"(?=[{_BREAKS}]|\Z)"
        if text in ("$", r"\Z"):
            return self._end
        if text in (r"\b", r"\B"):
            self.ascii_only = True
            return text if not self._python else _WORD_EDGE if text == r"\b" else f"(?!{_WORD_EDGE})"
        if text == r"\b{g}":
            raise PatternError(r"`\b{g}` cannot be run locally")
        self.backtracks |= text in (r"\z", r"\G")  # `\z` would be fooled by the allowance for FINAL_BREAK.
        return r"\Z" if text == r"\z" else text

    def _open(self, token: PatternToken) -> str:
        text = token.text
        if text.endswith((":", ")")):
            return f"(?{'i' if 'i' in token.flags else '-i'}{text[-1]}"
        if text[3:4].isalpha():
            return text.replace("?", "?P")
        self.backtracks |= text != "("
        return text

    def _members(self, token: PatternToken) -> str:
        """Returns what a predefined class stands for between square brackets."""
        members = token.text
        if token.kind == "class":
            letter = token.text[1].lower()
            if ("U" in token.flags and letter in "dws") or (letter in "dw" and not self._python):
                return token.text
            members = _SETS[letter]
        if not token.negated:
            return members
        if members.startswith(r"\p") and members.count("\\") == 1:
            return r"\P" + members[2:]
        if not self._python and token.text == r"\S":
            return "[:^space:]"
        self.backtracks = True
        return f"[^{members}]"


def _escaped(character: str) -> str:
    if "\ud800" <= character <= "\udfff":
        raise PatternError(r"half a surrogate pair cannot be run locally; write `\x{...}`")
    return rf"\x{ord(character):02x}" if character < "\x80" and not character.isalnum() else character
