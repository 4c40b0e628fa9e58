"""Spark 3.5's casts, as DuckDB SQL. A value that does not convert gives NULL.

DuckDB's own casts take text that Spark's refuse (`1_000`, `0x10`, `2024/01/31`) and refuse some that they
take (`2024-01`, `1.5f`), so text is first held to Spark's grammar.
"""

from __future__ import annotations

import re

from dqgate.local.database import EvaluationError, text, time_zones
from dqgate.local.dataset import Field
from dqgate_runtime.data.text_values import NUMBER

_DUCKDB_TYPES = {
    "string": "VARCHAR", "boolean": "BOOLEAN", "int": "INTEGER", "integer": "INTEGER", "long": "BIGINT",
    "float": "FLOAT", "double": "DOUBLE", "date": "DATE", "timestamp": "TIMESTAMP",
}  # fmt: skip

_BLANK = r"[\x00-\x20]*"
_DAY = r"\+?(\d{4,6})(?:-(\d\d?)(?:-(\d\d?)%s)?)?"
_CLOCK = r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))? ?(Z|UTC|GMT|(?:UTC|GMT)?[+-][\d:]+|\w+/[\w/+-]+)?)?)?)?"
_MOMENT_PARTS = "['y', 'm', 'd', 'h', 'n', 's', 'f', 'z']"
_PLAIN_DAY = r"\d{4}-\d\d-\d\d"

# Java prints a floating number below 0.001, or from 10,000,000 up, as 1.5E7. `p` is DuckDB's text for it.
_SIGNIFICANT = "trim(regexp_replace(p, 'e.*|[-.]', '', 'g'), '0')"
_EXPONENT = (
    "CASE WHEN contains(p, 'e') THEN split_part(p, 'e', 2)::INTEGER"
    " WHEN abs(p::DOUBLE) >= 1 THEN length(split_part(ltrim(p, '-'), '.', 1)) - 1"
    r" ELSE -length(regexp_extract(p, '\.0*')) END"
)
_AS_JAVA_PRINTS = (
    "CASE WHEN contains(p, 'nan') THEN 'NaN' WHEN contains(p, 'inf') THEN replace(p, 'inf', 'Infinity')"
    " WHEN p::DOUBLE = 0 OR (abs(p::DOUBLE) >= 1e-3 AND abs(p::DOUBLE) < 1e7) THEN p"
    f" ELSE regexp_extract(p, '^-?') || {_SIGNIFICANT}[1] || '.' || coalesce(nullif({_SIGNIFICANT}[2:], ''), '0')"
    f" || 'E' || ({_EXPONENT}) END"
)

# Java's date letters: the strptime code, and the text that Java accepts for it.
_DATE_LETTERS = {
    "yyyy": ("%Y", r"\d{4}"), "yy": ("%y", r"\d\d"), "MMMM": ("%B", "[A-Za-z]+"), "MMM": ("%b", "[A-Za-z]{3}"),
    "MM": ("%m", r"\d\d"), "M": ("%m", r"\d\d?"), "dd": ("%d", r"\d\d"), "d": ("%d", r"\d\d?"),
    "HH": ("%H", r"\d\d"), "H": ("%H", r"\d\d?"), "hh": ("%I", r"\d\d"), "h": ("%I", r"\d\d?"),
    "mm": ("%M", r"\d\d"), "m": ("%M", r"\d\d?"), "ss": ("%S", r"\d\d"), "s": ("%S", r"\d\d?"),
    **{"S" * digits: ("%f", rf"\d{{1,{digits}}}") for digits in range(1, 7)}, "a": ("%p", "(?i:[AP]M)"),
    "XXX": ("%z", r"(?:Z|[+-]\d\d:\d\d)"), "Z": ("%z", r"[+-]\d{4}"),
    "X": ("%z", r"(?:Z|[+-]\d\d(?:\d\d)?)"), "XX": ("%z", r"(?:Z|[+-]\d{4})"),
}  # fmt: skip


def duckdb_type(spark_type: str) -> str | None:
    """Returns DuckDB's name for a type of the contract's, and None for any other."""
    if decimal := re.fullmatch(r"decimal\((\d+), *(\d+)\)", spark_type.lower()):
        return f"DECIMAL({decimal[1]},{decimal[2]})"
    return _DUCKDB_TYPES.get(spark_type.lower())


def cast(value: str, source: str, target: str, *, strict: bool = False) -> str:
    """Casts `value` from the DuckDB type `source` to `target` as Spark's cast does, or with `strict` try_cast."""
    kind, wanted = Field("", source).kind, Field("", target).kind
    if source == "TIMESTAMP WITH TIME ZONE":
        value, source = f"make_timestamp(epoch_us({value}))", "TIMESTAMP"
    if source == target:
        return value
    if source == "BLOB" and wanted == "string":  # as Impala writes text. A cast would give escapes
        return f"coalesce(try(decode({value})), ({value})::VARCHAR)"
    if kind == "string":
        return _from_text(value, target, strict)
    if source in ("FLOAT", "DOUBLE") and wanted == "string":
        return _let(f"({value})::VARCHAR", _AS_JAVA_PRINTS)
    if kind == "number" and wanted == "string":
        return rf"regexp_replace(({value})::VARCHAR, '^(-?)\.', '\10.')"  # DuckDB can leave out a leading 0.
    if kind == "timestamp" and wanted == "integer":
        return f"TRY_CAST(floor(epoch({value})) AS {target})"
    if kind == "timestamp" and wanted == "number":
        return cast(f"epoch({value})", "DOUBLE", target)
    if kind in ("integer", "number") and wanted == "timestamp":
        return f"try(make_timestamp(TRY_CAST({value}::DOUBLE * 1e6 AS BIGINT)))"
    if kind == "number" and wanted == "integer":
        value = f"trunc({value})"
    return f"TRY_CAST({value} AS {target})"


def to_timestamp(column: Field) -> str:
    return cast(column.sql, column.type, "TIMESTAMP")


def existing_moment(value: str) -> str:
    """Reads text as a timestamp. Unlike a cast, it gives NULL for a time that its region's clocks skip."""
    pattern = text(f"^{_DAY % _CLOCK}$")
    return _let(f"regexp_extract({value}, {pattern}, {_MOMENT_PARTS})", _moment_of("p", must_exist=True))


def parse_time(value: str, java_format: str) -> str:
    """Reads text as a timestamp, by one of Java's date formats such as `dd.MM.yyyy`."""
    codes, shape = "", ""
    for token in re.finditer(r"([A-Za-z])\1*|'([^']*)'|.", java_format):
        if (token[1] and token[0] not in _DATE_LETTERS) or token[0] in "[]":
            raise EvaluationError(f"`{token[0]}` in the date format `{java_format}` cannot be run locally.")
        literal = token[2] or token[0]
        code, accepted = (
            _DATE_LETTERS[token[0]] if token[1] else (literal.replace("%", "%%"), rf"\Q{literal}\E")
        )
        codes, shape = codes + code, shape + accepted
    parsed = f"try_strptime({value}, {text(codes)})"
    if "%z" in codes:  # DuckDB takes no Z for an offset
        with_offset = rf"regexp_replace({value}, '([\d ])Z', '\1+00')"
        parsed = f"make_timestamp(epoch_us(try_strptime({with_offset}, {text(codes)})))"
    if "%y" in codes:  # Spark puts every two-digit year in this century
        parsed = f"{parsed} + to_years(CASE WHEN year({parsed}) < 2000 THEN 100 ELSE 0 END)"
    return f"CASE WHEN regexp_full_match({value}, {text(shape)}) THEN {parsed} END"


def comparable(left: Field, right: Field) -> tuple[str, str]:
    """Casts two columns to the one type in which Spark would compare them."""
    if "string" in (left.kind, right.kind):
        other = right if left.kind == "string" else left
        common = "DOUBLE" if other.kind == "number" else other.type
    elif left.is_numeric and right.is_numeric and left.type != right.type:
        common = "HUGEINT" if left.kind == right.kind == "integer" else "DOUBLE"
    elif {left.kind, right.kind} <= {"date", "timestamp"}:
        common = "TIMESTAMP"
    elif left.type == right.type:
        common = left.type
    else:
        raise EvaluationError(
            f"`{left.name}` ({left.spark_type}) cannot be compared with `{right.name}` ({right.spark_type})."
        )
    common = "TIMESTAMP" if common.startswith("TIMESTAMP") else common
    return cast(left.sql, left.type, common), cast(right.sql, right.type, common)


def _from_text(value: str, target: str, strict: bool) -> str:
    def fitting(pattern: str) -> str:
        return f"regexp_full_match({value}, {text(pattern)})"

    def part(pattern: str, groups: str = "1") -> str:
        return f"regexp_extract({value}, {text(f'(?s)^{_BLANK}{pattern}{_BLANK}$')}, {groups})"

    def fast_else(plain: str, general: str) -> str:
        return f"CASE WHEN {fitting(plain)} THEN TRY_CAST({value} AS {target}) ELSE {general} END"

    kind = Field("", target).kind
    if kind == "integer":
        whole = part(r"([+-]?\d+)") if strict else part(r"([+-]?\d+)(?:\.\d*)?")
        if not strict:
            whole = f"CASE WHEN {fitting(_BLANK + '[+-]?[.][0-9]*' + _BLANK)} THEN '0' ELSE {whole} END"
        return fast_else(r"-?\d+", f"TRY_CAST({whole} AS {target})")
    if kind == "number":
        floating = f"({NUMBER})[dDfF]?|((?i:[+-]?inf(?:inity)?|nan)|[+-]NaN)"
        number = part(f"({NUMBER})")
        if not target.startswith("DECIMAL"):
            number = f"{part(f'(?:{floating})')} || {part(f'(?:{floating})', '2')}"
        return fast_else(r"-?\d+(?:\.\d+)?", f"TRY_CAST({number} AS {target})")
    if kind == "boolean":
        yes, no = (
            fitting(f"(?i){_BLANK}(?:{words}){_BLANK}") for words in ("t|true|y|yes|1", "f|false|n|no|0")
        )
        return f"CASE WHEN {yes} THEN true WHEN {no} THEN false END"
    if kind == "date":
        parts = part(_DAY % "(?:[ T].*)?", "['y', 'm', 'd']")
        return fast_else(_PLAIN_DAY, _let(parts, f"try(make_date({_day_of('p')}))"))
    if kind == "timestamp":
        parts = part(_DAY % _CLOCK, _MOMENT_PARTS)
        return fast_else(
            _PLAIN_DAY + r"[ T](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?", _let(parts, _moment_of("p"))
        )
    return f"TRY_CAST({value} AS {target})"


def _let(parts: str, body: str) -> str:
    """Returns `body` with `p` standing for `parts`, which is worked out once."""
    return f"list_transform([{parts}], lambda p: {body})[1]"


def _number(part: str, default: int) -> str:
    return f"coalesce(TRY_CAST({part} AS INTEGER), {default})"


def _day_of(p: str) -> str:
    return f"TRY_CAST({p}.y AS INTEGER), {_number(f'{p}.m', 1)}, {_number(f'{p}.d', 1)}"


def _moment_of(p: str, *, must_exist: bool = False) -> str:
    hour, minute, second = (_number(f"{p}.{unit}", 0) for unit in "hns")
    local = (
        f"make_timestamp({_day_of(p)}, {hour}, {minute}, {second})"
        f" + to_microseconds(rpad(left({p}.f, 6), 6, '0')::INTEGER)"
    )
    hours, minutes = (
        _number(rf"regexp_extract({p}.z, '^[A-Z]*[+-](\d\d?):?(\d\d?)?', {i})", 0) for i in (1, 2)
    )
    offset = f"to_minutes(({hours} * 60 + {minutes}) * CASE WHEN contains({p}.z, '-') THEN -1 ELSE 1 END)"
    in_region = f"make_timestamp(epoch_us(timezone({p}.z, {local})))"
    if must_exist:
        # Of a time that comes twice, Java takes the first, which is on the clock of a few hours before.
        first = f"make_timestamp(epoch_us(timezone({p}.z, {local} - to_hours(3)))) + to_hours(3)"
        choices = (
            f"WHEN timezone({p}.z, timezone('UTC', {moment})) = {local} THEN {moment}"
            for moment in (first, in_region)
        )
        in_region = f"CASE {' '.join(choices)} END"
        # Not even `try` forgives a region that DuckDB does not know.
        in_region = f"CASE WHEN contains({text(time_zones())}, ' ' || {p}.z || ' ') THEN {in_region} END"
    return (
        f"CASE WHEN {hour} > 23 OR {minute} > 59 OR {second} > 59 OR {hours} > 18 THEN NULL"
        f" WHEN contains({p}.z, '/') THEN try({in_region}) ELSE try({local} - {offset}) END"
    )
