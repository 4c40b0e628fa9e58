"""Internal. Evaluates DQDL's comparisons: of a metric in Python, and of a row's value in SQL."""

from __future__ import annotations

import math
import operator
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dqgate.dqdl import Arithmetic, Call, Number, Operand
from dqgate.local.database import EvaluationError

_COMPARISONS: Mapping[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le,
}  # fmt: skip
_AGGREGATIONS: Mapping[str, Callable[[Sequence[float]], float]] = {
    "avg": statistics.fmean, "median": statistics.median, "std": statistics.pstdev,
    "min": min, "max": max, "sum": math.fsum,
}  # fmt: skip


def holds(comparison: str, value: Any, operands: Sequence[Any]) -> bool:
    match comparison:
        case "between":
            return bool(operands[0] < value < operands[1])
        case "not between":
            return bool(value <= operands[0] or value >= operands[1])
        case "=" | "in":
            return value in operands
        case "!=" | "not in":
            return value not in operands
    return _COMPARISONS[comparison](value, operands[0])


def holds_sql(comparison: str, value: str, operands: Sequence[str]) -> str:
    """Returns SQL that tells whether a value meets the comparison. It is NULL for a NULL value."""
    match comparison:
        case "between":
            return f"({value} > {operands[0]} AND {value} < {operands[1]})"
        case "not between":
            return f"({value} <= {operands[0]} OR {value} >= {operands[1]})"
        case "in" | "not in":
            return f"{value} {comparison.upper()} ({', '.join(operands)})"
    return f"{value} {comparison} {operands[0]}"


def divide(top: float, bottom: float) -> float:
    """Divides as Java does, so a zero divisor gives infinity or NaN."""
    if bottom:
        return top / bottom
    return math.copysign(math.inf, top) if top and not math.isnan(top) else math.nan


_ARITHMETIC: Mapping[str, Callable[[float, float], float]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": divide,
}  # fmt: skip


def number(operand: Operand, past: Sequence[float] = ()) -> float:
    """Computes a numeric operand. `past` holds the metric's earlier values, the newest first."""
    values = _numbers(operand, past)
    if len(values) != 1:
        raise EvaluationError("`last(k)` gives a list. Wrap it in avg, median, min, max, sum, std or index.")
    return values[0]


def _numbers(operand: Operand, past: Sequence[float]) -> Sequence[float]:
    match operand:
        case Number():
            return [float(operand.value)]
        case Arithmetic():
            result = number(operand.operands[0], past)
            for sign, term in zip(operand.operators, operand.operands[1:], strict=True):
                result = _ARITHMETIC[sign](result, number(term, past))
            return [result]
        case Call(name="last", arguments=(() | (_,)) as arguments):
            depth = number(arguments[0]) if arguments else 1
            if depth >= 1 and float(depth).is_integer():
                return past[: int(depth)] or [0.0]
        case Call(name="abs", arguments=(inner,)):
            return [abs(value) for value in _numbers(inner, past)]
        case Call(name="index", arguments=(inner, position)):
            values, index = _numbers(inner, past), number(position)
            if index not in range(len(values)):
                raise EvaluationError(f"`index` asks for entry {index:g}, and the history has {len(values)}.")
            return [values[int(index)]]
        case Call(name=name, arguments=(_, *_)) if name in _AGGREGATIONS:
            return [
                _AGGREGATIONS[name]([value for inner in operand.arguments for value in _numbers(inner, past)])
            ]
    what = f"This use of `{operand.name}`" if isinstance(operand, Call) else "The operand"
    raise EvaluationError(f"{what} does not give a number.")
