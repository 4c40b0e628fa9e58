"""Aggregates and window functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dqgate.local.database import EvaluationError
from dqgate.local.transpile.values import BOOLEAN, DOUBLE, INT, LONG, Value, typed, unified


@dataclass(frozen=True)
class AggregateCall:
    """A call as it was written."""

    arguments: Sequence[Value]
    clauses: str
    """Its FILTER and OVER."""
    distinct: bool
    ignores_nulls: bool

    def of(self, function: str, *values: Value) -> str:
        """Returns DuckDB's function on these values, with the call's own clauses."""
        listed = ", ".join(value.sql for value in values)
        return f"{function}({'DISTINCT ' if self.distinct else ''}{listed}){self.clauses}"


def _fixed(
    function: str, parameters: tuple[str, ...], result: str
) -> tuple[Callable[[AggregateCall], Value], range]:
    def translate(call: AggregateCall) -> Value:
        return typed(call.of(function, *map(Value.to, call.arguments, parameters)), result)

    return translate, range(len(parameters), len(parameters) + 1)


def _same_type(function: str, count: int = 1) -> tuple[Callable[[AggregateCall], Value], range]:
    return lambda call: Value(call.of(function, *call.arguments), call.arguments[0].type), range(
        count, count + 1
    )


def _count(call: AggregateCall) -> Value:
    if len(call.arguments) == 1:
        return Value(call.of("count", *call.arguments), LONG)
    present = " AND ".join(f"{value} IS NOT NULL" for value in call.arguments)
    row = f"CASE WHEN {present} THEN row({', '.join(value.sql for value in call.arguments)}) END"
    return Value(call.of("count", Value(row, "")), LONG)


def _count_if(call: AggregateCall) -> Value:
    return Value(call.of("count", Value(f"nullif({call.arguments[0]}, false)", BOOLEAN)), LONG)


def _sum(call: AggregateCall) -> Value:
    number = call.arguments[0].as_number()
    if number.is_decimal:
        return typed(call.of("sum", number), f"DECIMAL({min(number.digits[0] + 10, 38)},{number.digits[1]})")
    return typed(call.of("sum", number), DOUBLE if number.is_floating else LONG)


def _average(call: AggregateCall) -> Value:
    number = call.arguments[0].as_number()
    mean = Value(call.of("avg", number), DOUBLE)
    return (
        mean.to(f"DECIMAL({min(number.digits[0] + 4, 38)},{min(number.digits[1] + 4, 38)})")
        if number.is_decimal
        else mean
    )


def _median(call: AggregateCall) -> Value:
    return Value(call.of("median", call.arguments[0].to(DOUBLE)), DOUBLE)


def _approximate_percentile(call: AggregateCall) -> Value:
    """Computes the exact percentile. Spark approximates it, and gives the same value on up to 10,000 rows."""
    value, share = call.arguments[0].as_number(), call.arguments[1].to(DOUBLE)
    return Value(call.of("quantile_disc", value, share), value.type)


def _collecting(*, once: bool) -> Callable[[AggregateCall], Value]:
    def translate(call: AggregateCall) -> Value:
        collected = f"coalesce({call.of('list', *call.arguments)}, [])"
        kept = (
            f"list_distinct({collected})"
            if once
            else f"list_filter({collected}, lambda item: item IS NOT NULL)"
        )
        return Value(kept, f"{call.arguments[0].type}[]")

    return translate


def _picking(end: str) -> Callable[[AggregateCall], Value]:
    def translate(call: AggregateCall) -> Value:
        value, *flag = call.arguments
        skips = call.ignores_nulls or (bool(flag) and flag[0].sql == "True")
        if not skips:
            return Value(call.of(end, value), value.type)
        present = _collecting(once=False)(AggregateCall([value], call.clauses, False, False))
        return Value(f"{present}[{1 if end == 'first' else -1}]", value.type)

    return translate


def _shifting(function: str) -> Callable[[AggregateCall], Value]:
    def translate(call: AggregateCall) -> Value:
        value, *default = unified([call.arguments[0], *call.arguments[2:]])
        return Value(call.of(function, value, *call.arguments[1:2], *default), value.type)

    return translate


_ONE = range(1, 2)
_PICKING = ("first", "first_value", "last", "last_value")
_BY_NAMES = {
    "count": (_count, range(1, 1000)),
    "count_if": (_count_if, _ONE),
    "sum": (_sum, _ONE),
    "avg mean": (_average, _ONE),
    "min": _same_type("min"),
    "max": _same_type("max"),
    "min_by": _same_type("arg_min_null", 2),
    "max_by": _same_type("arg_max_null", 2),
    "stddev stddev_samp std": _fixed("stddev_samp", (DOUBLE,), DOUBLE),
    "stddev_pop": _fixed("stddev_pop", (DOUBLE,), DOUBLE),
    "variance var_samp": _fixed("var_samp", (DOUBLE,), DOUBLE),
    "var_pop": _fixed("var_pop", (DOUBLE,), DOUBLE),
    "corr": _fixed("corr", (DOUBLE, DOUBLE), DOUBLE),
    "covar_samp": _fixed("covar_samp", (DOUBLE, DOUBLE), DOUBLE),
    "covar_pop": _fixed("covar_pop", (DOUBLE, DOUBLE), DOUBLE),
    "bool_and every": _fixed("bool_and", (BOOLEAN,), BOOLEAN),
    "bool_or": _fixed("bool_or", (BOOLEAN,), BOOLEAN),
    "median": (_median, _ONE),
    "percentile": _fixed("quantile_cont", (DOUBLE, DOUBLE), DOUBLE),
    "percentile_approx approx_percentile": (_approximate_percentile, range(2, 4)),
    "collect_list array_agg": (_collecting(once=False), _ONE),
    "collect_set": (_collecting(once=True), _ONE),
    "first first_value": (_picking("first"), range(1, 3)),
    "last last_value": (_picking("last"), range(1, 3)),
    "lag": (_shifting("lag"), range(1, 4)),
    "lead": (_shifting("lead"), range(1, 4)),
    **{name: _fixed(name, (), INT) for name in ("row_number", "rank", "dense_rank")},
    **{name: _fixed(name, (), DOUBLE) for name in ("percent_rank", "cume_dist")},
    "ntile": _fixed("ntile", (INT,), INT),
}
AGGREGATES = {name: entry for names, entry in _BY_NAMES.items() for name in names.split()}


def aggregate(
    name: str, arguments: Sequence[Value], clauses: str, *, distinct: bool, ignores_nulls: bool
) -> Value:
    translate, counts = AGGREGATES[name]
    if len(arguments) not in counts or (ignores_nulls and name not in _PICKING):
        raise EvaluationError(f"This use of the function `{name}` cannot be run locally.")
    return translate(AggregateCall(arguments, clauses, distinct, ignores_nulls))
