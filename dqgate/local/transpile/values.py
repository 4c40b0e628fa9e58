"""SQL with its type, and how Spark 3.5 converts, compares and computes with it outside ANSI mode."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from dqgate.local import casts
from dqgate.local.database import EvaluationError, text
from dqgate.local.dataset import Field, Kind
from dqgate_runtime.data.column_types import decimal_digits

STRING, BOOLEAN, INT, LONG, FLOAT, DOUBLE = "VARCHAR", "BOOLEAN", "INTEGER", "BIGINT", "FLOAT", "DOUBLE"
DATE, TIMESTAMP, NULL = "DATE", "TIMESTAMP", '"NULL"'
# DuckDB has one interval type. Spark has these, and adding a time to a date makes it a timestamp.
MONTHS, DAYS, TIME_SPAN = "INTERVAL MONTH", "INTERVAL DAY", "INTERVAL"

_BITS = {"TINYINT": 8, "SMALLINT": 16, INT: 32, LONG: 64}
_DIGITS = {"TINYINT": 3, "SMALLINT": 5, INT: 10, LONG: 20}
_NARROWEST_FIRST = (*_BITS, FLOAT, DOUBLE)
# The types of DuckDB's that Spark reads as another.
_READ_AS = {
    "UTINYINT": "SMALLINT", "USMALLINT": INT, "UINTEGER": LONG, "UBIGINT": "DECIMAL(20,0)",
    "HUGEINT": "DECIMAL(38,0)", "JSON": STRING, "UUID": STRING,
}  # fmt: skip
_MAX_PRECISION = 38
_MAX_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Value:
    """An expression in DuckDB's SQL. In an f-string it stands for that SQL."""

    sql: str
    type: str
    """DuckDB's name for the type that Spark gives it."""
    constant: str | int | None = None
    """What it is, if it was written as a string or a whole number."""

    def __post_init__(self) -> None:
        # A translation may repeat its arguments, so nesting multiplies the length.
        if len(self.sql) > _MAX_CHARACTERS:
            raise EvaluationError("The SQL nests too many functions to be run locally. Split it with WITH.")

    def __format__(self, _: str) -> str:
        return f"({self.sql})"

    @property
    def kind(self) -> Kind:
        return Field("", self.type).kind

    @property
    def is_number(self) -> bool:
        return self.kind in ("integer", "number")

    @property
    def is_floating(self) -> bool:
        return self.type in (FLOAT, DOUBLE)

    @property
    def is_decimal(self) -> bool:
        return self.kind == "number" and not self.is_floating

    @property
    def is_interval(self) -> bool:
        return self.type in (MONTHS, DAYS, TIME_SPAN)

    @property
    def digits(self) -> tuple[int, int]:
        """The precision and scale that a whole number or a decimal has in decimal arithmetic."""
        if isinstance(self.constant, int):
            return len(str(abs(self.constant))), 0
        return decimal_digits(self.type) or (_DIGITS[self.type], 0)

    @property
    def element_type(self) -> str:
        if not self.type.endswith("[]"):
            raise EvaluationError(f"An array is needed, not a {spark_name(self.type)}.")
        return self.type[:-2]

    def to(self, target: str, *, strict: bool = False) -> Value:
        """Spark's `cast`, or with `strict` its `try_cast`."""
        if self.type == target:
            return self
        if self.type == NULL or (self.is_interval and target.startswith(TIME_SPAN)):
            return typed(self.sql, target)
        return Value(self._cast(target, strict), target)

    def as_number(self) -> Value:
        """Converts an operand of arithmetic to a number. Text becomes a double."""
        if self.is_number:
            return self
        if self.type not in (STRING, NULL):
            raise EvaluationError(f"A number is needed, not a {spark_name(self.type)}.")
        return self.to(DOUBLE)

    def _cast(self, target: str, strict: bool) -> str:
        wanted = Value("", target)
        if self.type.endswith("[]") and target.endswith("[]"):
            element = stored("item", self.element_type).to(wanted.element_type, strict=strict)
            return f"list_transform({self}, lambda item: {element})"
        if {self.kind, wanted.kind} & {"nested", "other"}:
            raise EvaluationError(
                f"A cast from {spark_name(self.type)} to {spark_name(target)} cannot be run locally."
            )
        if self.is_floating and wanted.is_decimal:
            return f"TRY_CAST({self}::DOUBLE::VARCHAR AS {target})"  # Spark rounds the shortest digits.
        if self.is_decimal and wanted.is_floating and self.digits[0] > 15:
            return f"{self}::VARCHAR::{target}"  # DuckDB's own cast of a long decimal can miss by one bit.
        if self.is_number and target in _BITS and not strict and _BITS.get(self.type, 65) > _BITS[target]:
            return self._narrowed(target)
        return casts.cast(f"{self}", self.type, target, strict=strict)

    def _narrowed(self, target: str) -> str:
        """Casts to an integer type as Spark does. A float is clamped to an int or a long, and all else wraps."""
        if not self.is_floating:
            half, whole = 2 ** (_BITS[target] - 1), 2 ** _BITS[target]
            return f"(((trunc({self})::HUGEINT + {half}) % {whole} + {whole}) % {whole} - {half})::{target}"
        if target not in (INT, LONG):
            return self.to(INT).to(target).sql
        half = 2 ** (_BITS[target] - 1)
        beyond = (
            f"CASE WHEN isnan({self}) THEN 0 WHEN {self} > 0 THEN {half - 1} WHEN {self} < 0 THEN -{half} END"
        )
        return f"coalesce(TRY_CAST(trunc({self}) AS {target}), ({beyond})::{target})"


def typed(sql: str, type_name: str) -> Value:
    """Casts SQL to the type that Spark gives its result, as DuckDB may choose another width."""
    if type_name == NULL:
        return Value(sql, NULL)
    return Value(f"CAST({sql} AS {TIME_SPAN if type_name.startswith(TIME_SPAN) else type_name})", type_name)


def string(value: str) -> Value:
    return Value(text(value).replace("\0", "' || chr(0) || '"), STRING, value)


def stored(sql: str, type_name: str) -> Value:
    """Returns a column or a field of the data, in the type that Spark reads it as."""
    if Field("", type_name).kind == "timestamp" and type_name != TIMESTAMP:
        return Value(casts.cast(sql, type_name, TIMESTAMP), TIMESTAMP)
    return typed(sql, _READ_AS[type_name]) if type_name in _READ_AS else Value(sql, type_name)


def decimal_type(precision: int, scale: int) -> str:
    """Returns the type of a decimal result. To fit in 38 digits, Spark cuts the scale, but not below 6."""
    if precision > _MAX_PRECISION:
        precision, scale = _MAX_PRECISION, max(_MAX_PRECISION - (precision - scale), min(scale, 6))
    return f"DECIMAL({precision},{scale})"


def unified(values: Sequence[Value]) -> list[Value]:
    """Casts values to the common type that Spark finds for a list, a CASE or `coalesce`."""
    target = common_type(values)
    return [value.to(target) for value in values]


def common_type(values: Iterable[Value]) -> str:
    return reduce(_wider, (value.type for value in values), NULL)


def spark_name(type_name: str) -> str:
    return Field("", type_name).spark_type


def _wider(first: str, second: str) -> str:
    if first == second or NULL in (first, second):
        return second if first == NULL else first
    pair = Value("", first), Value("", second)
    kinds = {value.kind for value in pair}
    if all(value.is_interval for value in pair):
        return TIME_SPAN
    if first.endswith("[]") and second.endswith("[]"):
        return _wider(first[:-2], second[:-2]) + "[]"
    if "string" in kinds and not kinds & {"boolean", "nested", "other"}:
        return STRING
    if kinds == {"date", "timestamp"}:
        return TIMESTAMP
    if not all(value.is_number for value in pair):
        raise EvaluationError(f"Spark has no common type for {spark_name(first)} and {spark_name(second)}.")
    if not any(value.is_decimal for value in pair):
        return max(first, second, key=_NARROWEST_FIRST.index)
    if any(value.is_floating for value in pair):
        return DOUBLE
    scale = max(value.digits[1] for value in pair)
    whole = max(value.digits[0] - value.digits[1] for value in pair)
    return f"DECIMAL({min(whole + scale, _MAX_PRECISION)},{scale})"


def compare(operator: str, left: Value, right: Value) -> Value:
    """Compares two values. Text takes the type of the other side, so that `'1.5' = 1` holds."""
    left, right = _comparable(left, right), _comparable(right, left)
    left, right = unified([left, right])
    return Value(f"{left} {operator} {right}", BOOLEAN)


def arithmetic(operator: str, left: Value, right: Value) -> Value:
    """Works out `+`, `-`, `*`, `/`, `%` or `div`. Dividing by zero gives NULL."""
    if any(value.is_interval or value.type in (DATE, TIMESTAMP) for value in (left, right)):
        return _on_times(operator, left, right)
    left, right = left.as_number(), right.as_number()
    if operator == "div":
        if left.kind == right.kind == "integer":
            return typed(f"{left.to(LONG)} // {right}", LONG)
        raise EvaluationError("`div` can be run locally only on whole numbers.")
    if not (left.is_floating or right.is_floating) and (left.is_decimal or right.is_decimal):
        return _on_decimals(operator, left, right)
    left, right = (left.to(DOUBLE), right.to(DOUBLE)) if operator == "/" else unified([left, right])
    if (
        left.kind == "integer" and operator != "%"
    ):  # On overflow Spark wraps around, as a narrowing cast does.
        return Value(f"{left}::HUGEINT {operator} {right}", "DECIMAL(38,0)").to(left.type)
    return typed(f"{left} {operator} {f'nullif({right}, 0)' if operator in '/%' else right}", left.type)


def _comparable(value: Value, other: Value) -> Value:
    if value.type == STRING and (other.is_number or other.type in (BOOLEAN, DATE, TIMESTAMP)):
        return value.to(DOUBLE if other.is_decimal else other.type)
    return value.to(other.type) if value.type == BOOLEAN and other.is_number else value


def _on_decimals(operator: str, left: Value, right: Value) -> Value:
    (left_digits, left_scale), (right_digits, right_scale) = left.digits, right.digits
    wholes, scale = (left_digits - left_scale, right_digits - right_scale), max(left_scale, right_scale)
    if operator == "/":
        # DuckDB divides decimals as doubles, which are right to 15 digits.
        scale = max(6, left_scale + right_digits + 1)
        quotient = Value(f"{left.to(DOUBLE)} / nullif({right.to(DOUBLE)}, 0)", DOUBLE)
        return quotient.to(decimal_type(wholes[0] + right_scale + scale, scale))
    if operator == "*":
        result = decimal_type(left_digits + right_digits + 1, left_scale + right_scale)
    else:
        result = decimal_type(scale + (min(wholes) if operator == "%" else max(wholes) + 1), scale)
    if operator == "%":
        both = decimal_type(scale + max(wholes), scale)
        return typed(f"{left}::{both} % nullif({right}::{both}, 0)", result)
    return typed(f"{left}::DECIMAL(38,{left_scale}) {operator} {right}", result)


def _on_times(operator: str, left: Value, right: Value) -> Value:
    if operator == "+" and right.type in (DATE, TIMESTAMP, STRING):
        left, right = right, left
    if operator in "+-" and right.is_interval:
        if left.is_interval:
            return Value(f"{left} {operator} {right}", left.type if left.type == right.type else TIME_SPAN)
        moved = Value(f"{left.to(TIMESTAMP)} {operator} {right}", TIMESTAMP)
        keeps_type = left.type == STRING or (left.type == DATE and right.type in (MONTHS, DAYS))
        return moved.to(left.type) if keeps_type else moved
    if operator in "+-" and left.type == DATE and right.kind == "integer":
        return Value(f"{left} {operator} {right.to(INT)}", DATE)
    if operator == "-" and {left.type, right.type} <= {DATE, TIMESTAMP}:
        span = DAYS if left.type == right.type == DATE else TIME_SPAN
        return Value(f"{left.to(TIMESTAMP)} - {right.to(TIMESTAMP)}", span)
    raise EvaluationError(f"This use of `{operator}` on dates, times or intervals cannot be run locally.")
