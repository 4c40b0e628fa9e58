"""Rules that repeat or contradict each other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from dqgate.dqdl import (
    RULE_TYPES,
    AnyRule,
    Composite,
    Rule,
    emit,
    names_rows,
    without_labels,
)
from dqgate.dqdl.analysis.queries import as_ratio, parameters_by_role, required_parts
from dqgate.dqdl.analysis.ranges import FixedCondition, as_fixed, outcomes, samples
from dqgate.dqdl.source import shorten
from dqgate.errors import Location
from dqgate.lint.bounds import domain_of
from dqgate.lint.context import LintContext, LintedRule, Problem, Problems, error, warning


@dataclass(frozen=True)
class _Demand:
    entry: LintedRule
    rule: Rule
    test: FixedCondition


def duplicates(context: LintContext) -> Problems:
    first: dict[Hashable, LintedRule] = {}
    for entry in _generated_first(context):
        earlier = first.setdefault((entry.scope, _meaning(entry.node)), entry)
        if earlier is not entry and not entry.generated:
            origin = "column shorthand" if earlier.generated else "rule"
            where = _position(earlier.node.location, entry.node.location)
            message = f"This repeats the {origin} {where}, and so counts twice in the score. Remove one."
            yield replace(warning("duplicate-rule", entry.node.location, message), about=entry.node)
    seen = set()
    for analyzer in context.analyzers:
        if analyzer in seen:
            message = "This analyzer is listed twice. Remove one."
            yield replace(warning("duplicate-rule", analyzer.location, message), about=analyzer)
        seen.add(analyzer)


def contradictions(context: LintContext) -> Problems:
    groups: dict[Hashable, list[_Demand]] = defaultdict(list)
    for demand in _demands(context):
        rule = demand.rule
        names = tuple(
            parameter.value.lower() if role == "column" else parameter.value
            for role, parameter in parameters_by_role(rule)
        )
        groups[demand.entry.scope, rule.type, names, _filter(rule), rule.tags, demand.test.scale].append(
            demand
        )
    for demands in groups.values():
        if len(demands) > 1 and (problem := _first_contradiction(demands, context)):
            yield problem


def _first_contradiction(demands: list[_Demand], context: LintContext) -> Problem | None:
    values = samples([demand.test for demand in demands], domain_of(demands[0].rule, context))
    left = values
    for position, demand in enumerate(demands):
        left = [value for value in left if demand.test.passes(value)]
        if left:
            continue
        if demand.entry.generated:
            return None
        own = [value for value in values if demand.test.passes(value)]
        other = next(
            (earlier for earlier in demands[:position] if not any(map(earlier.test.passes, own))), demands[0]
        )
        where = _position(other.rule.location, demand.rule.location)
        message = f"No value passes both this and `{shorten(emit(other.entry.node))}` {where}. Change one."
        # The contract can still pass if one side only warns, or if a filter can leave it no rows to judge.
        soft = any(
            involved.entry.severity == "warn" or (involved.rule.where and names_rows(involved.rule))
            for involved in demands[: position + 1]
        )
        problem = (warning if soft else error)("contradiction", demand.rule.location, message)
        return replace(problem, about=demand.entry.node)
    return None


def _demands(context: LintContext) -> Iterator[_Demand]:
    for entry in _generated_first(context):
        for rule in map(as_ratio, required_parts(entry.node)):
            test = as_fixed(rule.condition) if rule.type in RULE_TYPES else None
            comparable = (
                rule.threshold is None and not rule.tag("ignoreCase") and rule.type != "ColumnDataType"
            )
            if test and comparable and True in outcomes(test, domain_of(rule, context)):
                yield _Demand(entry, rule, test)


def _filter(rule: Rule) -> str | None:
    """Returns the `where` clause, unless it only skips the NULLs of the column that is judged row by row."""
    if rule.where and rule.type in ("ColumnValues", "ColumnLength"):
        skips_nulls = rf"(?i)\s*`?{re.escape(rule.arguments[0])}`?\s+is\s+not\s+null\s*"
        return None if re.fullmatch(skips_nulls, rule.where) else rule.where
    return rule.where


def _meaning(rule: AnyRule) -> Hashable:
    """Returns a key that is equal for rules that differ only in labels, or in the order of their parts."""
    if isinstance(rule, Composite):
        return rule.operator, frozenset(map(_meaning, rule.operands))
    condition = rule.condition
    listed = condition is not None and condition.operator.endswith("in")
    demand = (condition.operator, frozenset(condition.operands)) if condition and listed else condition
    return without_labels(replace(rule, condition=None, tags=())), demand, frozenset(rule.tags)


def _generated_first(context: LintContext) -> list[LintedRule]:
    """Puts the shorthand's rules first, so that a finding lands on the rule that the user wrote."""
    return sorted(context.rules, key=lambda entry: not entry.generated)


def _position(other: Location, here: Location) -> str:
    return f"on line {other.line}" if other.file == here.file else f"at {other.file}:{other.line}"
