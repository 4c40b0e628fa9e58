"""Internal. Drafts the rules on one column's values, with enough headroom for the next batch to pass.

A sample shows what is usual, never what is certain. So a rule on rows asks only for a share of them, which is
lower the smaller the sample is. And the more a column changes along the sample, the wider its bounds are.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from statistics import fmean

from dqgate import dqdl
from dqgate.contract import Column
from dqgate.contract.columns import column_rules, comparison, rule_on
from dqgate.draft.document import DraftRule
from dqgate.draft.profile import PATTERNS, Profile

MIN_ROWS = 32
"""Fewer rows support no rule on values."""
IDENTIFIER = re.compile(r"(?:^|[\W_])(?i:id|key|uuid|guid|sku)$|[a-z]I[dD]$")

_STANDARD_ERRORS = 3.5
_MAX_SHARE = 0.99
_MIN_USEFUL_SHARE = 0.5
_MIN_OCCURRENCES = 3
_MAX_LABEL_LENGTH = 30
_MIN_SCALE_FACTOR = 2.0
_MAX_SCALE_FACTOR = 30.0


def value_rules(profile: Profile, *, may_be_absent: bool) -> Iterator[DraftRule]:
    """Yields a column's rules, the most valuable first."""
    name = profile.column.name
    if (complete := _completeness(profile)) >= _MIN_USEFUL_SHARE:
        yield DraftRule(dqdl.emit(comparison("Completeness", name, ">=", complete, None)))
    elif not may_be_absent and profile.column.kind != "nested":
        yield DraftRule(dqdl.emit(rule_on("ColumnExists", name)))
    if profile.present < MIN_ROWS:
        return
    if is_quantity := profile.low is not None and profile.column.is_numeric and not IDENTIFIER.search(name):
        yield from _scale(profile)
    threshold = dqdl.Condition(">=", (dqdl.Number(Decimal(str(_safe_share(1, profile.present)))),))
    pattern = next((shape for shape in profile.shapes if shape in PATTERNS and not profile.markers), None)
    counts = quotable_labels(profile)
    if len(counts) > 1 and min(map(min, counts.values())) >= _MIN_OCCURRENCES:
        usual = Column(values=list(counts))
    else:
        usual = Column(pattern=PATTERNS[pattern]) if pattern else _range(profile) if is_quantity else Column()
    for key, rule in column_rules(name, usual):
        yield DraftRule(
            dqdl.emit(replace(rule, threshold=threshold)),
            f"Every value seen is {pattern}." * (key == "pattern"),
        )


def quotable_labels(profile: Profile) -> Mapping[str, tuple[int, int]]:
    """Returns a column's values if they are plainly labels and not people's data, since a draft goes into git."""
    are_labels = all(
        len(value) <= _MAX_LABEL_LENGTH and "@" not in value and sum(counts) > 1
        for value, counts in profile.labels.items()
    )
    return profile.labels if are_labels else {}


def between(rule: dqdl.Rule, low: float, high: float) -> str:
    """Writes a rule with bounds that are rounded outwards to two digits."""
    bounds = _rounded(low, math.floor, 2), _rounded(high, math.ceil, 2)
    return dqdl.emit(replace(rule, condition=dqdl.Condition("between", tuple(map(dqdl.Number, bounds)))))


def _completeness(profile: Profile) -> float:
    if not profile.rows:
        return 0
    share = profile.present / profile.rows
    worst = min(profile.segments, key=lambda segment: segment.present / segment.rows)
    if worst.present / worst.rows < _lowest_likely(
        share, worst.rows
    ):  # NULLs come in bursts, so allow for a worse one
        share = max(0, 2 * worst.present / worst.rows - share)
    return _safe_share(share, profile.rows)


def _scale(profile: Profile) -> Iterator[DraftRule]:
    """Bounds the mean, or else the standard deviation, so that a change of unit shows."""
    measured = [segment for segment in profile.segments if segment.mean is not None]
    if len(measured) < len(profile.segments):
        return
    means = [segment.mean or 0 for segment in measured]
    deviations = [segment.deviation or 0 for segment in measured]
    is_around_zero = profile.low < 0 < profile.high and any(map(operator.le, map(abs, means), deviations))
    if bounds := _scale_bounds(deviations if is_around_zero else means):
        yield DraftRule(
            between(rule_on("StandardDeviation" if is_around_zero else "Mean", profile.column.name), *bounds)
        )


def _scale_bounds(values: list[float]) -> tuple[float, float] | None:
    """Allows a statistic to move as far beyond its extremes as it has moved between them."""
    if sorted(values) in (values, values[::-1]):  # a trend will go on
        values = [*values, 2 * values[-1] - values[0]]
    if min(values) <= 0 <= max(values):
        return None
    low, high = min(map(abs, values)), max(map(abs, values))
    factor = min(_MIN_SCALE_FACTOR * high / low, _MAX_SCALE_FACTOR)
    if high / low > _MAX_SCALE_FACTOR or not 1e-9 < low <= high < 1e18:
        return None
    return (low / factor, high * factor) if values[0] > 0 else (-high * factor, -low / factor)


def _range(profile: Profile) -> Column:
    """Returns wide bounds for single values, on each side towards which the column does not drift."""
    means = [segment.mean for segment in profile.segments if segment.mean is not None]
    if len(means) < 2 or max(-profile.low, profile.high) > 1e18:
        return Column()
    drift = fmean(means[len(means) // 2 :]) - fmean(means[: len(means) // 2])
    is_steady = max(means) - min(means) <= max(segment.deviation or 0 for segment in profile.segments)
    reach = 2 * (profile.high - profile.low)
    low = high = None
    if is_steady and reach > 1e-9:
        low, high = (
            _rounded(profile.low - reach, math.floor, 1),
            _rounded(max(0, profile.high + reach), math.ceil, 1),
        )
    return Column(min=0 if profile.low >= 0 and (is_steady or drift > 0) else low, max=high)


def _lowest_likely(share: float, rows: float) -> float:
    """Returns the lower end of Wilson's interval, which unlike the normal one has a width at a share of 1."""
    z = _STANDARD_ERRORS
    margin = z * math.sqrt(share * (1 - share) / rows + (z / rows) ** 2 / 4)
    return (share + z * z / (2 * rows) - margin) / (1 + z * z / rows)


def _safe_share(share: float, rows: int) -> float:
    """Returns a share that the next batch is likely to reach, allowing for sampling error in both batches."""
    return min(_MAX_SHARE, math.floor(100 * _lowest_likely(share, rows / 2) - 1) / 100)


def _rounded(number: float, direction: Callable[[Decimal], int], digits: int) -> Decimal:
    if not number:
        return Decimal(0)
    step = Decimal(10) ** (math.floor(math.log10(abs(number))) - digits + 1)
    return direction(Decimal(str(number)) / step) * step
