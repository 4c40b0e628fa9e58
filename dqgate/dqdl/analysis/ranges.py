"""Decides whether any value can meet a set of conditions, by trying the values that matter.

A condition changes its answer only at its operands. So the operands, one value in each gap between them
and one beyond each end stand for all values.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

from dqgate.dqdl.nodes import Condition, Date, Duration, Keyword, Now, Number, Operand, Size, Text, TimeOfDay

#: None is NULL.
Point = Fraction | str | None

_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class Domain:
    """The values that a metric or a column can have."""

    low: int | None = None
    high: int | None = None
    whole: bool = False
    nullable: bool = False


SHARE = Domain(0, 1)


@dataclass(frozen=True)
class FixedCondition:
    """A condition whose operands are all known, and all lie on one scale."""

    operator: str
    points: tuple[Point, ...]
    #: The type of its operands. Conditions on different types, such as `now()` and a date, cannot be compared.
    scale: type | None

    @cached_property
    def _set(self) -> frozenset[Point]:
        return frozenset(self.points)

    def passes(self, value: Point) -> bool:
        if self.operator in ("=", "in", "!=", "not in"):
            return (value in self._set) == (self.operator in ("=", "in"))
        low, high = self.points[0], self.points[-1]
        if not (isinstance(value, Fraction) and isinstance(low, Fraction) and isinstance(high, Fraction)):
            return False
        if self.operator in _ORDERINGS:
            return bool(_ORDERINGS[self.operator](value, low))
        return (low < value < high) == (self.operator == "between")


def as_fixed(condition: Condition | None) -> FixedCondition | None:
    """Returns a condition as plain values, or None if it depends on a pattern, on history or on the clock."""
    if condition is None or condition.operator.endswith("matches"):
        return None
    try:
        points = tuple(map(_point, condition.operands))
    except ValueError:
        return None
    scales = {
        Text if isinstance(point, str) else type(operand)
        for point, operand in zip(points, condition.operands, strict=True)
        if point is not None
    }
    return FixedCondition(condition.operator, points, next(iter(scales), None)) if len(scales) <= 1 else None


def samples(tests: Iterable[FixedCondition], domain: Domain) -> list[Point]:
    """Returns enough values of the domain to show every way in which these conditions can pass or fail together."""
    points = [point for test in tests for point in test.points]
    null: list[Point] = [None] if domain.nullable else []
    if texts := {point for point in points if isinstance(point, str)}:
        return [*texts, max(texts) + "~", *null]
    bounds = (Fraction(bound) for bound in (domain.low, domain.high) if bound is not None)
    marks = sorted({*(point for point in points if isinstance(point, Fraction)), *bounds}) or [Fraction(0)]
    values = {marks[0] - 1, *marks, *((a + b) / 2 for a, b in pairwise(marks)), marks[-1] + 1}
    if domain.whole:
        values = {Fraction(rounded(value)) for value in values for rounded in (math.floor, math.ceil)}
    low = -math.inf if domain.low is None else domain.low
    high = math.inf if domain.high is None else domain.high
    return [*(value for value in values if low <= value <= high), *null]


def outcomes(test: FixedCondition, domain: Domain) -> set[bool]:
    return {test.passes(value) for value in samples([test], domain)}


def _point(operand: Operand) -> Point:
    match operand:
        case Keyword(name="NULL"):
            return None
        case Keyword(name="EMPTY"):
            return ""
        case Text():
            return operand.value
        case Number() | Size():
            return Fraction(operand.value)
        case Date():
            return Fraction(operand.value.toordinal())
        case TimeOfDay():
            return Fraction(operand.value.hour * 60 + operand.value.minute)
        case Duration():
            return Fraction(operand.value.total_seconds())
        case Now():
            return Fraction(operand.shift.total_seconds())
    raise ValueError("not a fixed value")
