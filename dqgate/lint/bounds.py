"""Traps in what a rule compares with: ranges, thresholds and dates."""

from __future__ import annotations

import math
from fractions import Fraction

from dqgate.dqdl import Condition, Date, Number, Rule
from dqgate.dqdl.analysis.queries import metric_domain
from dqgate.dqdl.analysis.ranges import SHARE, Domain, as_fixed, outcomes
from dqgate.dqdl.printer import emit_condition
from dqgate.dqdl.source import shorten
from dqgate.lint.columns import is_whole
from dqgate.lint.context import LintContext, Problems, error, warning

# These have no upper limit, yet 1 is their perfect score.
_PERFECT_AT_ONE = ("RowCountMatch", "AggregateMatch")
# Amounts and counts, for which 0 is an ordinary value although it is not the least.
_OFTEN_ZERO = ("ColumnValues", "CustomSql")


def domain_of(rule: Rule, context: LintContext) -> Domain:
    if rule.type == "ColumnValues":
        on_numbers = rule.condition is not None and rule.condition.kind == "number"
        return Domain(whole=on_numbers and is_whole(context.type_of(rule.arguments[0])), nullable=True)
    return metric_domain(rule)


def fixed_outcome(rule: Rule, context: LintContext) -> Problems:
    test, domain = as_fixed(rule.condition), domain_of(rule, context)
    if test is None or rule.condition is None:
        return
    possible = outcomes(test, domain)
    shown = shorten(emit_condition(rule.condition))
    threshold = as_fixed(rule.threshold)
    if True not in possible and not (threshold and threshold.passes(Fraction(0))):
        message = f"No value meets `{shown}`. {_why(rule, rule.condition, domain)}"
        yield error("never-passes", rule.condition.location, message)
    elif False not in possible and not rule.threshold:
        message = f"Every value meets `{shown}`, so this checks nothing. {_why(rule, rule.condition, domain)}"
        yield warning("always-passes", rule.condition.location, message)


def threshold_range(rule: Rule, context: LintContext) -> Problems:
    test = as_fixed(rule.threshold)
    if test is None or rule.threshold is None:
        return
    possible = outcomes(test, SHARE)
    advice = "A threshold is the share of rows that pass, from 0 to 1: for 95% write `>= 0.95`."
    shown = shorten(emit_condition(rule.threshold))
    if True not in possible:
        yield error("threshold-range", rule.threshold.location, f"No share meets `{shown}`. {advice}")
    elif False not in possible:
        yield warning("threshold-range", rule.threshold.location, f"Every share meets `{shown}`. {advice}")


def exclusive_between(rule: Rule, context: LintContext) -> Problems:
    domain = domain_of(rule, context)
    low = 0 if rule.type in _OFTEN_ZERO else domain.low
    high = 1 if rule.type in _PERFECT_AT_ONE else domain.high
    for condition, limits, values in ((rule.condition, (low, high), domain), (rule.threshold, (0, 1), SHARE)):
        if condition is None or condition.operator != "between":
            continue
        first, last = condition.operands
        test = as_fixed(condition)
        if not (
            isinstance(first, Number) and isinstance(last, Number) and test and True in outcomes(test, values)
        ):
            continue
        if last.value == limits[1]:
            excluded, advice = last.text, f"Write `>= {first.text}`."
        elif first.value == limits[0]:
            lower = "" if values.low == limits[0] else f"one rule with `>= {first.text}` and one with "
            excluded, advice = first.text, f"Write {lower}`<= {last.text}`."
        else:
            continue
        message = f"`between` excludes both ends, so this fails at exactly {excluded}. {advice}"
        yield warning("exclusive-between", condition.location, message)


def impossible_date(rule: Rule, context: LintContext) -> Problems:
    for operand in rule.condition.operands if rule.condition else ():
        if isinstance(operand, Date):
            try:
                _ = operand.value
            except ValueError:
                message = f"There is no day {operand.text}. Write a real date, as year-month-day."
                yield error("impossible-date", operand.location, message)


def freshness_over_history(rule: Rule, context: LintContext) -> Problems:
    limits_age = rule.condition is not None and rule.condition.operator in ("<", "<=", "between")
    if rule.type == "DataFreshness" and limits_age and rule.where is None:
        message = (
            "`DataFreshness` holds every row to this age, not only the newest, so any history fails it. "
            f"Check `max({shorten(rule.arguments[0])})` with CustomSql, or add a `where` for the new rows."
        )
        yield warning("freshness-over-history", rule.location, message)


def _why(rule: Rule, condition: Condition, domain: Domain) -> str:
    test = as_fixed(condition)
    points = [point for point in (test.points if test else ()) if isinstance(point, Fraction)]
    if not points:
        return "Only `ColumnValues` can test for NULL, with `=`, `!=`, `in` or `not in`."
    if condition.operator.endswith("between") and points[0] > points[-1]:
        return "Put the lower bound first."
    low = -math.inf if domain.low is None else domain.low
    high = math.inf if domain.high is None else domain.high
    in_range = low <= min(points) and max(points) <= high
    if in_range and condition.operator.endswith("between"):
        return "`between` excludes both ends. Use `=`, or `>=` and `<=`."
    if in_range and not {low, high} & {*points}:
        return "The value is a whole number. Change the bound."
    if (low, high) == (0, 1):
        return f"{rule.type} runs from 0 to 1: for 95% write `>= 0.95`."
    return f"{rule.type} runs from {low} {'up' if high == math.inf else f'to {high}'}. Change the bound."
