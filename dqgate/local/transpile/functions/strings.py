"""Functions on text, with LIKE and Java's regular expressions."""

from __future__ import annotations

import re

from dqgate.dqdl.analysis.java_regex import PatternError, tokenize
from dqgate.dqdl.analysis.patterns import matches_empty_text
from dqgate.local import patterns
from dqgate.local.database import EvaluationError
from dqgate.local.transpile.functions.table import FunctionTable, constant
from dqgate.local.transpile.scope import Scope
from dqgate.local.transpile.values import BOOLEAN, INT, STRING, Value, string, unified

FUNCTIONS = FunctionTable()

_ONE, _TWO, _THREE = (STRING,), (STRING, STRING), (STRING, STRING, STRING)
_FIRST_GROUP = Value("1", INT, 1)
_BACKSLASH, _SPACE = string("\\"), string(" ")
# Where a substring starts, from 0. Spark takes position 0 for 1, and counts a negative one from the end.
_START = "(CASE WHEN {1} > 0 THEN {1} - 1 WHEN {1} < 0 THEN length({0}) + {1} ELSE {1} END)::BIGINT"
_UPPER = "upper(replace({0}, 'ß', 'SS'))"

FUNCTIONS.template("length len char_length character_length", _ONE, INT, "length({0})")
FUNCTIONS.template("octet_length", _ONE, INT, "strlen({0})")
FUNCTIONS.template("upper ucase", _ONE, STRING, _UPPER)
FUNCTIONS.template("lower lcase", _ONE, STRING, "lower({0})")
FUNCTIONS.template(
    "initcap",
    _ONE,
    STRING,
    "array_to_string(list_transform(string_split(lower({0}), ' '), lambda word: upper(word[1]) || word[2:]), ' ')",
)
FUNCTIONS.template("btrim", _TWO, STRING, "trim({0}, {1})", "' '")
FUNCTIONS.template(
    "substring substr",
    (STRING, INT, INT),
    STRING,
    f"substring({{0}}, greatest({_START}, 0) + 1, greatest({{2}} + least({_START}, 0), 0) + 0 * {{1}} * {{2}})",
    "2147483647",
)
FUNCTIONS.template("left", (STRING, INT), STRING, "left({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)")
FUNCTIONS.template("right", (STRING, INT), STRING, "right({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)")
for _name in ("lpad", "rpad"):
    FUNCTIONS.template(_name, (STRING, INT, STRING), STRING, _name + "({0}, {1}, {2})", "' '")
FUNCTIONS.template("instr", _TWO, INT, "instr({0}, {1})")
FUNCTIONS.template(
    "locate",
    (STRING, STRING, INT),
    INT,
    "CASE WHEN {2} >= 1 AND instr({1}[{2}:], {0}) > 0 THEN instr({1}[{2}:], {0}) + {2} - 1"
    " ELSE 0 * instr({1}, {0}) END",
    "1",
)
FUNCTIONS.template("replace", _THREE, STRING, "replace({0}, {1}, {2})", "''")
FUNCTIONS.template("translate", _THREE, STRING, "translate({0}, {1}, {2})")
FUNCTIONS.template("repeat", (STRING, INT), STRING, "repeat({0}, {1})")
FUNCTIONS.template("startswith", _TWO, BOOLEAN, "starts_with({0}, {1})")
FUNCTIONS.template("endswith", _TWO, BOOLEAN, "ends_with({0}, {1})")
FUNCTIONS.template("contains", _TWO, BOOLEAN, "contains({0}, {1})")
FUNCTIONS.template("split_part", (STRING, STRING, INT), STRING, "split_part({0}, {1}, {2})")
FUNCTIONS.template(
    "substring_index",
    (STRING, STRING, INT),
    STRING,
    "CASE WHEN {2} >= 0 THEN array_to_string(string_split({0}, {1})[:{2}], {1})"
    " WHEN {2} < 0 THEN array_to_string(string_split({0}, {1})[greatest({2}, -len(string_split({0}, {1}))):], {1}) END",
)
FUNCTIONS.template("ascii", _ONE, INT, "ascii({0})")
FUNCTIONS.template("chr char", (INT,), STRING, "CASE WHEN {0} < 0 THEN '' ELSE chr({0} % 256) END")
FUNCTIONS.template("md5", _ONE, STRING, "md5({0})")
FUNCTIONS.template("sha sha1", _ONE, STRING, "sha1({0})")


@FUNCTIONS.define("sha2")
def _sha2(_: Scope, value: Value, bits: Value) -> Value:
    if bits.constant not in (0, 256):
        raise EvaluationError("Only 256 bits can be run locally.")
    return Value(f"sha256({value.to(STRING)})", STRING)


def _trimming(function: str) -> None:
    @FUNCTIONS.define(function)
    def translate(_: Scope, first: Value, second: Value | None = None) -> Value:
        value, characters = (second, first) if second else (first, _SPACE)
        return Value(f"{function}({value.to(STRING)}, {characters.to(STRING)})", STRING)


for _name in ("trim", "ltrim", "rtrim"):
    _trimming(_name)


@FUNCTIONS.define("reverse")
def _reverse(_: Scope, value: Value) -> Value:
    if value.kind == "nested":
        return Value(f"CASE WHEN {value} IS NOT NULL THEN list_reverse({value}) END", value.type)
    characters = f"regexp_extract_all({value.to(STRING)}, '(?s).')"
    return Value(
        f"CASE WHEN {value} IS NOT NULL THEN array_to_string(list_reverse({characters}), '') END", STRING
    )


@FUNCTIONS.define("concat")
def _concat(_: Scope, first: Value, *others: Value) -> Value:
    parts = (
        unified([first, *others])
        if first.kind == "nested"
        else [part.to(STRING) for part in (first, *others)]
    )
    return Value(" || ".join(f"{part}" for part in parts), parts[0].type)


@FUNCTIONS.define("concat_ws")
def _concat_ws(_: Scope, separator: Value, first: Value, *others: Value) -> Value:
    lists = (
        part.to(f"{STRING}[]").sql if part.kind == "nested" else f"[{part.to(STRING)}]"
        for part in (first, *others)
    )
    present = f"list_filter(flatten([{', '.join(lists)}]), lambda part: part IS NOT NULL)"
    separator = separator.to(STRING)
    joined = f"array_to_string(list_transform({present}, lambda part: {separator} || part), '')"
    return Value(f"{joined}[length({separator}) + 1:]", STRING)


def _like(function: str) -> None:
    @FUNCTIONS.define(function)
    def translate(_: Scope, value: Value, pattern: Value, escape: Value = _BACKSLASH) -> Value:
        return Value(f"{value.to(STRING)} {function} {pattern.to(STRING)} ESCAPE {escape}", BOOLEAN)


_like("like")
_like("ilike")


@FUNCTIONS.define("rlike regexp regexp_like")
def _rlike(scope: Scope, value: Value, pattern: Value) -> Value:
    written = constant(pattern, str, "The pattern")
    return Value(scope.session.patterns.contains(f"{value.to(STRING)}", scope.relation, written), BOOLEAN)


@FUNCTIONS.define("regexp_extract")
def _regexp_extract(_: Scope, value: Value, pattern: Value, group: Value = _FIRST_GROUP) -> Value:
    return Value(f"regexp_extract({_searched(value, pattern)}, {_group(pattern, group)})", STRING)


@FUNCTIONS.define("regexp_extract_all")
def _regexp_extract_all(_: Scope, value: Value, pattern: Value, group: Value = _FIRST_GROUP) -> Value:
    found = f"regexp_extract_all({_searched(value, pattern, repeatedly=True)}, {_group(pattern, group)})"
    return Value(f"list_transform({found}, lambda part: coalesce(part, ''))", f"{STRING}[]")


@FUNCTIONS.define("regexp_substr")
def _regexp_substr(_: Scope, value: Value, pattern: Value) -> Value:
    return Value(f"nullif(regexp_extract({_searched(value, pattern)}), '')", STRING)


@FUNCTIONS.define("regexp_count")
def _regexp_count(_: Scope, value: Value, pattern: Value) -> Value:
    return Value(f"len(regexp_extract_all({_searched(value, pattern, repeatedly=True)}))::INTEGER", INT)


@FUNCTIONS.define("regexp_replace")
def _regexp_replace(_: Scope, value: Value, pattern: Value, replacement: Value) -> Value:
    # Java writes a group as `$1`, and RE2 with a backslash.
    for_re2 = re.sub(
        r"\$(\d)|\\([^\\])|\\\\",
        lambda escape: f"\\{escape[1]}" if escape[1] else escape[2] or escape[0],
        written := constant(replacement, str, "The replacement"),
    )
    return Value(
        f"regexp_replace({_searched(value, pattern, repeatedly=bool(written))}, {string(for_re2)}, 'g')",
        STRING,
    )


@FUNCTIONS.define("split")
def _split(_: Scope, value: Value, pattern: Value) -> Value:
    if pattern.constant == "":
        return Value(f"string_split({value.to(STRING)}, '')", f"{STRING}[]")
    return Value(f"string_split_regex({_searched(value, pattern, repeatedly=True)})", f"{STRING}[]")


def _group(pattern: Value, group: Value) -> int:
    number = constant(group, int, "The group")
    openers = (token.text for token in tokenize(str(pattern.constant)) if token.kind == "open")
    if (
        not 0
        <= number
        <= sum(opener == "(" or (opener[3:4].isalpha() and opener.endswith(">")) for opener in openers)
    ):
        raise EvaluationError(f"The pattern has no group {number}. For the whole match, pass 0.")
    return number


def _searched(value: Value, pattern: Value, *, repeatedly: bool = False) -> str:
    """Returns the text and the pattern as arguments of one of DuckDB's regexp functions."""
    written = constant(pattern, str, "The pattern")
    try:
        translated = patterns.for_re2(written)
    except PatternError as error:
        raise EvaluationError(f"The pattern is not valid: {error}.") from None
    if translated.needs_backtracking:
        raise EvaluationError("Locally, a pattern that needs backtracking works only with RLIKE.")
    if (
        repeatedly
        and any(token.kind == "repeat" for token in tokenize(written))
        and matches_empty_text(written)
        and not written.startswith("^")
    ):
        # Java finds an empty match right after a longer one, and RE2 does not.
        raise EvaluationError(
            "A pattern that can match no text cannot be run locally here. Write `+` for `*`."
        )
    text = f"{value.to(STRING)}"
    anchors = {token.text for token in tokenize(written) if token.kind == "anchor"}
    if anchors & {"$", r"\Z"}:
        ends_in_break = f"regexp_matches({text}, {string(patterns.FINAL_BREAK + '$')})"
        text = _unless(ends_in_break, "`$` on text that ends with a line break", text)
    if anchors & {r"\b", r"\B"}:
        text = _unless(f"regexp_matches({text}, '[^\\x00-\\x7f]')", r"`\b` on text that is not ASCII", text)
    return f"{text}, {string(translated.pattern)}"


def _unless(differs: str, what: str, text: str) -> str:
    """Returns the text, or makes the query fail on a value where RE2 would not agree with Java."""
    return f"CASE WHEN {differs} THEN error('Locally, {what} works only with RLIKE.') ELSE {text} END"
