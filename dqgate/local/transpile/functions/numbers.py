"""Functions on numbers, and the casts that are written as functions."""

from __future__ import annotations

from dataclasses import replace

from dqgate.local.database import EvaluationError
from dqgate.local.transpile.functions.table import FunctionTable, constant
from dqgate.local.transpile.scope import Scope
from dqgate.local.transpile.values import (
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    STRING,
    TIMESTAMP,
    Value,
    arithmetic,
    decimal_type,
    typed,
    unified,
)

FUNCTIONS = FunctionTable()

_NAN = "'NaN'::DOUBLE"
_ZERO = Value("0", INT, 0)
_MAX_PLACES = 17
_CASTS = {
    "boolean": BOOLEAN, "int": INT, "bigint": LONG, "float": FLOAT, "double": DOUBLE, "string": STRING,
    "date": DATE, "timestamp": TIMESTAMP,
}  # fmt: skip

for _name, _type in _CASTS.items():
    FUNCTIONS.template(_name, (_type,), _type, "{0}")
for _name in ("exp", "cbrt", "degrees", "radians", "atan"):
    FUNCTIONS.template(_name, (DOUBLE,), DOUBLE, _name + "({0})")
for _name in ("sin", "cos", "tan"):
    FUNCTIONS.template(
        _name, (DOUBLE,), DOUBLE, f"CASE WHEN isinf({{0}}) THEN {_NAN} ELSE {_name}({{0}}) END"
    )
for _name in ("asin", "acos"):
    FUNCTIONS.template(
        _name, (DOUBLE,), DOUBLE, f"CASE WHEN abs({{0}}) > 1 THEN {_NAN} ELSE {_name}({{0}}) END"
    )
for _name in ("ln", "log10", "log2"):
    FUNCTIONS.template(_name, (DOUBLE,), DOUBLE, f"CASE WHEN {{0}} > 0 THEN {_name}({{0}}) END")
FUNCTIONS.template("sqrt", (DOUBLE,), DOUBLE, f"CASE WHEN {{0}} < 0 THEN {_NAN} ELSE sqrt({{0}}) END")
FUNCTIONS.template("pow power", (DOUBLE, DOUBLE), DOUBLE, "pow({0}, {1})")
FUNCTIONS.template("atan2", (DOUBLE, DOUBLE), DOUBLE, "atan2({0}, {1})")
FUNCTIONS.template("pi", (), DOUBLE, "pi()")
FUNCTIONS.template("sign signum", (DOUBLE,), DOUBLE, "CASE WHEN isnan({0}) THEN {0} ELSE sign({0}) END")
FUNCTIONS.template("isnan", (DOUBLE,), BOOLEAN, "coalesce(isnan({0}), false)")


@FUNCTIONS.define("abs")
def _abs(_: Scope, value: Value) -> Value:
    number = value.as_number()
    return Value(f"abs({number})", number.type)


@FUNCTIONS.define("negative")
def _negative(_: Scope, value: Value) -> Value:
    number = value if value.is_interval else value.as_number()
    negated = Value(f"-{number}", number.type)
    return replace(negated, constant=-number.constant) if isinstance(number.constant, int) else negated


@FUNCTIONS.define("log")
def _log(scope: Scope, first: Value, second: Value | None = None) -> Value:
    logarithm = FUNCTIONS["ln"].translate
    return (
        arithmetic("/", logarithm(scope, second), logarithm(scope, first))
        if second
        else logarithm(scope, first)
    )


@FUNCTIONS.define("mod")
def _mod(_: Scope, value: Value, divisor: Value) -> Value:
    return arithmetic("%", value, divisor)


@FUNCTIONS.define("pmod")
def _pmod(_: Scope, value: Value, divisor: Value) -> Value:
    rest = arithmetic("%", value, divisor)
    lifted = arithmetic("%", arithmetic("+", rest, divisor), divisor)
    return typed(f"CASE WHEN {rest} < 0 THEN {lifted} ELSE {rest} END", rest.type)


@FUNCTIONS.define("try_divide")
def _try_divide(_: Scope, value: Value, divisor: Value) -> Value:
    return arithmetic("/", value, divisor)


@FUNCTIONS.define("nanvl")
def _nanvl(_: Scope, value: Value, otherwise: Value) -> Value:
    value, otherwise = unified([part if part.is_floating else part.to(DOUBLE) for part in (value, otherwise)])
    return Value(f"CASE WHEN isnan({value}) THEN {otherwise} ELSE {value} END", value.type)


def _to_whole(names: str, function: str) -> None:
    @FUNCTIONS.define(names)
    def translate(_: Scope, value: Value) -> Value:
        number = value.as_number()
        if number.is_decimal:
            precision, scale = number.digits
            return typed(f"{function}({number})", decimal_type(precision - scale + bool(scale), 0))
        return (Value(f"{function}({number})", number.type) if number.is_floating else number).to(LONG)


_to_whole("floor", "floor")
_to_whole("ceil ceiling", "ceil")


@FUNCTIONS.define("round")
def _round(_: Scope, value: Value, places: Value = _ZERO) -> Value:
    return _rounded(value.as_number(), constant(places, int, "The number of places"), to_even=False)


@FUNCTIONS.define("bround")
def _bround(_: Scope, value: Value, places: Value = _ZERO) -> Value:
    return _rounded(value.as_number(), constant(places, int, "The number of places"), to_even=True)


def _rounded(number: Value, places: int, *, to_even: bool) -> Value:
    if abs(places) > _MAX_PLACES:
        raise EvaluationError(f"More than {_MAX_PLACES} places cannot be run locally.")
    if number.is_floating:
        # Spark rounds the shortest digits that spell the number, so 2.675 becomes 2.68.
        exact = _rounded(number.to("DECIMAL(38,20)"), places, to_even=to_even)
        return Value(f"coalesce({exact.to(DOUBLE).to(number.type)}, {number})", number.type)
    precision, scale = replace(number, constant=None).digits
    exact = typed(number.sql, f"DECIMAL(38,{scale})")
    sql = f"round({exact}, {places})"
    if to_even and places < scale:
        step = format(10.0**-places, f".{max(places, 0)}f")
        sql = (
            f"CASE WHEN abs({exact} % (2 * {step})) * 2 = {step} THEN trunc({exact}, {places}) ELSE {sql} END"
        )
    if not number.is_decimal:
        return typed(sql, number.type)
    whole, kept = precision - scale + 1, min(scale, max(places, 0))
    return typed(sql, f"DECIMAL({min(max(whole, 1 - places) + kept, 38)},{kept})")
