"""Reads a regular expression by Java's rules, which are the ones that Glue applies.

Python's `re` cannot stand in: it refuses `\\p{L}` and `[\\w-.]`, and takes `(?P<name>...)` and `{,3}`.
Lint, the contract and `dqgate check` all work from these tokens.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

TokenKind = Literal[
    "literal",  # `text` is the character
    "class",  # \d, \W and the like
    "property",  # \p{...}: `text` is what it stands for between square brackets
    "any",  # . \R \X
    "anchor",  # ^ $ \A \b \B \G \z \Z
    "backreference",  # `text` is the group's number or name
    "flags",  # (?i)
    "open",
    "close",
    "or",
    "repeat",
    "set_open",
    "range",  # `text` is the first character and the last
    "set_and",
    "set_close",
]

_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_COMMENT = re.compile(r"(?:[\t-\r ]|#[^\n\r\x85\u2028\u2029]*)+")
_GROUP = re.compile(
    r"\?(?:(?P<on>[idmsuxUc]*)(?:-(?P<off>[idmsuxUc]*))?(?P<end>[:)])|<?[=!]|>|<(?P<name>[A-Za-z][A-Za-z0-9]*)>)"
)
_COUNT = re.compile(r"(?P<least>[0-9]+)(?:,(?P<most>[0-9]*))?\}")
_CODE_POINT = re.compile(
    r"u(?P<pair>[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|(?P<hex>x[0-9a-fA-F]{2}|x\{[0-9a-fA-F]+\}|u[0-9a-fA-F]{4})|0(?P<octal>[0-3][0-7]{2}|[0-7]{1,2})"
    r"|c(?P<control>.)|N\{(?P<name>[^}]*)\}",
    re.DOTALL,
)
_MAX_COUNT = 2**31 - 1
_MAX_SET_DEPTH = 64

_CATEGORY = re.compile("L[ultmoC]?|M[nec]?|N[dlo]?|Z[slp]?|C[cfosn]?|P[dsecoif]?|S[mcko]?")
_ASCII = {
    "Lower": "a-z", "Upper": "A-Z", "ASCII": r"\x00-\x7f", "Alpha": "A-Za-z", "Digit": "0-9",
    "Alnum": "0-9A-Za-z", "Punct": r"!-/:-@\[-`\{-~", "Graph": "!-~", "Print": " -~", "Blank": r" \t",
    "Cntrl": r"\x00-\x1f\x7f", "XDigit": "0-9A-Fa-f", "Space": r"\t-\r ",
}  # fmt: skip
_IGNORABLE = r"\x00-\x08\x0e-\x1b\x7f-\x9f\p{Cf}"
_JAVA = {
    "LD": r"\p{L}\p{Nd}",
    "L1": r"\x00-\xff",
    "all": r"\p{Any}",
    "javaLowerCase": r"\p{Lowercase}",
    "javaUpperCase": r"\p{Uppercase}",
    "javaTitleCase": r"\p{Lt}",
    "javaAlphabetic": r"\p{Alphabetic}",
    "javaIdeographic": r"\p{Ideographic}",
    "javaDigit": r"\p{Nd}",
    "javaDefined": r"\P{Cn}",
    "javaLetter": r"\p{L}",
    "javaLetterOrDigit": r"\p{L}\p{Nd}",
    "javaJavaIdentifierStart": r"\p{L}\p{Nl}\p{Sc}\p{Pc}",
    "javaJavaIdentifierPart": r"\p{L}\p{Nl}\p{Sc}\p{Pc}\p{Nd}\p{Mc}\p{Mn}" + _IGNORABLE,
    "javaUnicodeIdentifierStart": r"\p{ID_Start}",
    "javaUnicodeIdentifierPart": r"\p{ID_Continue}" + _IGNORABLE,
    "javaIdentifierIgnorable": _IGNORABLE,
    "javaSpaceChar": r"\p{Z}",
    "javaWhitespace": "\\t-\\r\\x1c-\\x20\u1680\u2000-\u2006\u2008-\u200a\u2028\u2029\u205f\u3000",
    "javaISOControl": r"\p{Cc}",
    "javaMirrored": r"\p{Bidi_Mirrored}",
}
# What the POSIX names mean after `Is`, or under the flag `U`.
_UNICODE_POSIX = {
    "ALPHA": r"\p{Alphabetic}", "LOWER": r"\p{Lowercase}", "UPPER": r"\p{Uppercase}", "SPACE": r"\p{White_Space}",
    "PUNCT": r"\p{P}", "XDIGIT": r"\p{Nd}\p{Hex_Digit}", "ALNUM": r"\p{Alphabetic}\p{Nd}", "CNTRL": r"\p{Cc}",
    "DIGIT": r"\p{Nd}", "BLANK": r"\t\p{Zs}", "GRAPH": r"\p{Graph}", "PRINT": r"\p{Print}",
}  # fmt: skip
_BINARY = {
    "LETTER": r"\p{L}", "TITLECASE": r"\p{Lt}", "PUNCTUATION": r"\p{P}", "CONTROL": r"\p{Cc}", "ASSIGNED": r"\P{Cn}",
    **dict.fromkeys(("HEXDIGIT", "HEX_DIGIT"), _UNICODE_POSIX["XDIGIT"]),
    **{
        spelling: rf"\p{{{name}}}"
        for name in ("ALPHABETIC", "IDEOGRAPHIC", "LOWERCASE", "UPPERCASE", "WORD", "WHITE_SPACE", "JOIN_CONTROL",
                     "NONCHARACTER_CODE_POINT")
        for spelling in (name, name.replace("_", ""))
    },
}  # fmt: skip


class PatternError(ValueError):
    """Java would refuse the pattern. The text says why, as a clause."""


@dataclass(frozen=True)
class PatternToken:
    """One piece of a pattern, with the flags in force there and the number of groups around it."""

    kind: TokenKind
    text: str
    flags: frozenset[str]
    depth: int
    negated: bool = False


@lru_cache(maxsize=1024)
def tokenize(pattern: str) -> tuple[PatternToken, ...]:
    """Cuts a pattern into tokens, less its comments. Raises PatternError if Java would refuse it."""
    return tuple(_Tokenizer(pattern).tokens())


def has_bare_alternatives(pattern: str) -> bool:
    """Tells whether a `|` stands outside every group. Raises PatternError if Java would refuse the pattern."""
    return any(token.kind == "or" and token.depth == 0 for token in tokenize(pattern))


@dataclass
class _Group:
    flags: frozenset[str]
    looks_behind: bool = False
    has_alternatives: bool = False


@dataclass
class _Tokenizer:
    pattern: str
    position: int = 0
    groups: list[_Group] = field(default_factory=lambda: [_Group(frozenset())])
    captures: list[str | None] = field(default_factory=list)
    """The name, if any, of each capturing group that has been opened."""
    last_closed: _Group | None = None

    def tokens(self) -> Iterator[PatternToken]:
        self.pattern = _QUOTED.sub(_without_quoting, self.pattern)
        previous = None
        while character := self._next():
            if character == "[":
                yield from self._set(nesting=1)
                previous = "set_close"
                continue
            token = self._repeat(character, previous) if character in "*+?{" else self._atom(character)
            previous = token.kind
            yield token
        if len(self.groups) > 1:
            raise PatternError("a `(` is never closed")

    def _token(self, kind: TokenKind, text: str, *, negated: bool = False) -> PatternToken:
        return PatternToken(kind, text, self.groups[-1].flags, len(self.groups) - 1, negated)

    def _take(self, expression: re.Pattern[str] | str) -> re.Match[str] | None:
        if match := re.compile(expression).match(self.pattern, self.position):
            self.position = match.end()
        return match

    def _peek(self) -> str:
        if "x" in self.groups[-1].flags:
            self._take(_COMMENT)
        return self.pattern[self.position : self.position + 1]

    def _next(self) -> str:
        character = self._peek()
        self.position += len(character)
        return character

    def _atom(self, character: str) -> PatternToken:
        match character:
            case "\\":
                return self._escape(in_set=False)
            case "(":
                return self._open()
            case ")":
                if len(self.groups) == 1:
                    raise PatternError("a `)` closes nothing")
                self.last_closed = self.groups.pop()
                return self._token("close", character)
            case "|":
                self.groups[-1].has_alternatives = True
                return self._token("or", character)
        return self._token(
            "any" if character == "." else "anchor" if character in "^$" else "literal", character
        )

    def _repeat(self, text: str, previous: str | None) -> PatternToken:
        if text == "{":
            count = self._take(_COUNT)
            if count is None:
                raise PatternError(
                    "a `{` does not start a count such as `{0,3}` (for the character, write `\\{`)"
                )
            text += count[0]
            if not float(count["least"]) <= float(count["most"] or count["least"]) <= _MAX_COUNT:
                raise PatternError(f"the count `{text}` runs backwards, or is too large")
        elif previous in (None, "flags", "open", "or", "repeat"):
            raise PatternError(f"`{text}` has nothing to repeat (for any text, write `.*`)")
        if previous == "close" and self.last_closed and self.last_closed.has_alternatives and text in "*+":
            self._refuse_in_lookbehind()
        return self._token("repeat", text + (self._next() if self._peek() in ("?", "+") else ""))

    def _refuse_in_lookbehind(self) -> None:
        if any(group.looks_behind for group in self.groups):
            raise PatternError("a look-behind must have a plain limit to its length")

    def _open(self) -> PatternToken:
        flags = self.groups[-1].flags
        group = self._take(_GROUP) if self._peek() == "?" else None
        if group is None and self._peek() == "?":
            raise PatternError("Java has no such `(?` group (a named one is `(?<name>...)`)")
        text = "(" + (group[0] if group else "")
        if group is None or group["name"]:
            if group and group["name"] in self.captures:
                raise PatternError(f"two groups are named `{group['name']}`")
            self.captures.append(group and group["name"])
        elif group["end"]:
            flags = (flags | set(group["on"])) - set(group["off"] or "")
            if group["end"] == ")":
                self.groups[-1].flags = flags
                return self._token("flags", text)
        self.groups.append(_Group(flags, looks_behind=text in ("(?<=", "(?<!")))
        return self._token("open", text)

    def _set(self, nesting: int) -> Iterator[PatternToken]:
        if nesting > _MAX_SET_DEPTH:
            raise PatternError(f"its sets are nested more than {_MAX_SET_DEPTH} deep")
        yield self._token("set_open", "[", negated=bool(self._take(r"\^")))
        is_empty = True
        while (character := self._next()) != "]" or is_empty:
            if not character:
                raise PatternError("a `[` is never closed")
            if character == "[":
                yield from self._set(nesting + 1)
            elif character == "&" and self._take("&"):
                if is_empty and self._peek() in ("]", "&"):
                    raise PatternError("`&&` has nothing on either side")
                yield self._token("set_and", "&&")
            else:
                yield self._member(character)
            is_empty = False
        yield self._token("set_close", "]")

    def _member(self, character: str) -> PatternToken:
        first = self._escape(in_set=True) if character == "\\" else self._token("literal", character)
        if first.kind != "literal" or not (self._peek() == "-" and self._take(r"-(?![\[\]]|\Z)")):
            return first
        character = self._next()
        last = self._escape(in_set=True) if character == "\\" else self._token("literal", character)
        if last.kind != "literal" or last.text < first.text:
            raise PatternError(
                f"the range `{first.text}-{last.text}` does not run from a character to a later one"
            )
        return self._token("range", first.text + last.text)

    def _escape(self, *, in_set: bool) -> PatternToken:
        start = self.position - 1
        if code := self._take(_CODE_POINT):
            return self._token("literal", _character(code))
        if named := self._take(r"([pP])(?:\{([^}]*)\}|([^{]))"):
            members = members_of(named[2] or named[3] or "", unicode="U" in self.groups[-1].flags)
            if members is None:
                raise PatternError(
                    f"Java has no class `\\{named[0]}` (a script is written as `\\p{{IsLatin}}`)"
                )
            return self._token("property", members, negated=named[1] == "P")
        if shorthand := self._take("[dDhHsSvVwW]"):
            return self._token("class", f"\\{shorthand[0]}", negated=shorthand[0].isupper())
        if plain := self._take(r"[tnrfae]|[^A-Za-z0-9]"):
            return self._token("literal", _CONTROLS.get(plain[0], plain[0]))
        if not in_set and (special := self._take(r"b\{g\}|[AbBGzZRX]")):
            return self._token("any" if special[0] in "RX" else "anchor", f"\\{special[0]}")
        if not in_set and (reference := self._take(r"([1-9])|k<([A-Za-z][A-Za-z0-9]*)>")):
            return self._backreference(reference[1], reference[2])
        written = self.pattern[start : start + 2]
        raise PatternError(f"`{written}` is not a whole escape" + (" inside `[ ]`" if in_set else ""))

    def _backreference(self, number: str | None, name: str | None) -> PatternToken:
        if name and name not in self.captures:
            raise PatternError(f"no group before `\\k<{name}>` has that name")
        self._refuse_in_lookbehind()
        # Further digits belong to the number for as long as there are that many groups.
        while number and (digit := self._peek()).isdecimal() and int(number + digit) <= len(self.captures):
            number += self._next()
        return self._token("backreference", name or str(number))


def _without_quoting(escape: re.Match[str]) -> str:
    """Spells out `\\Q...\\E` character by character, as Java does before it reads a pattern."""
    if escape[1] is None:
        return escape[0]
    return "".join(char if char.isalpha() else f"\\x{{{ord(char):x}}}" for char in escape[1])


def _character(code: re.Match[str]) -> str:
    if code["pair"]:
        return bytes.fromhex(code["pair"].replace("\\u", "")).decode("utf-16-be")
    if code["control"]:
        return chr(ord(code["control"]) ^ 64)
    try:
        if code["name"] is not None:
            return chr(ord(unicodedata.lookup(code["name"].strip())))
        number = int(code["octal"], 8) if code["octal"] else int(code["hex"].strip("xu{}"), 16)
        return chr(min(number, sys.maxunicode + 1))
    except (KeyError, TypeError, ValueError):
        raise PatternError(f"`\\{code[0]}` is not a character") from None


def members_of(name: str, *, unicode: bool) -> str | None:
    """Returns what `\\p{name}` stands for between square brackets, or None if Java 17 has no such class."""
    key, is_pair, value = name.partition("=")
    if is_pair:
        lookups = {
            "sc": _script,
            "script": _script,
            "blk": _block,
            "block": _block,
            "gc": _plain,
            "general_category": _plain,
        }
        return lookups[key.lower()](value) if key.lower() in lookups else None
    prefix, rest = name[:2], name[2:]
    if prefix == "In":
        return _block(rest)
    if prefix == "Is":
        return _BINARY.get(rest.upper()) or _UNICODE_POSIX.get(rest.upper()) or _plain(rest) or _script(rest)
    return (unicode and _UNICODE_POSIX.get(name.upper())) or _plain(name)


def _plain(name: str) -> str | None:
    return rf"\p{{{name}}}" if _CATEGORY.fullmatch(name) else _ASCII.get(name) or _JAVA.get(name)


def _script(name: str) -> str | None:
    return _if_unicode_has("Script", name) if re.fullmatch("[A-Za-z_]+", name) else None


def _block(name: str) -> str | None:
    return _if_unicode_has("Block", name) if re.fullmatch(r"[A-Za-z][\w -]*", name) else None


def _if_unicode_has(kind: str, name: str) -> str | None:
    import regex

    members = rf"\p{{{kind}={name}}}"
    try:
        regex.compile(members)
    except regex.error:
        return None
    # RE2 knows a script by its bare name.
    return rf"\p{{{name.title()}}}" if kind == "Script" else members
