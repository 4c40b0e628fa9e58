"""Breaks a rule into the separate things that it says about data, and decides whether some guarantee another.

`ColumnValues "a" between 0 and 9` says that `a` is above 0, is below 9 and is never NULL, and that the table
has rows. Two spellings of one promise give the same claims. When in doubt a claim is not guaranteed, so that
no loosening hides.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from dqgate import dqdl
from dqgate.dqdl import RULE_TYPES, AnyRule, Composite, Condition, Rule, sql
from dqgate.dqdl.analysis import patterns
from dqgate.dqdl.analysis.queries import (
    ON_EACH_VALUE,
    RATIO_FORMS,
    metric_domain,
    parameters_by_role,
    passes_null,
)
from dqgate.dqdl.analysis.ranges import SHARE, Domain
from dqgate.dqdl.sql import identifier
from dqgate.review.bounds import Bound, bounds_of, guarantee
from dqgate_runtime.data.column_types import FLOATING_TYPES, NUMERIC_TYPES, base_type, holds

if TYPE_CHECKING:
    from sqlglot import exp

_AS_SHARE = {ratio: whole for whole, ratio in RATIO_FORMS.items()}
_CASELESS = ("ColumnDataType", "FileMatch")
_NEED_ROWS = ("IsComplete", "IsUnique", "IsPrimaryKey", *_AS_SHARE, *ON_EACH_VALUE)


@dataclass(frozen=True)
class Claim:
    topic: tuple[str, ...]
    """Claims on one topic can be versions of each other: a rule type, usually with its column."""
    subject: Hashable = None
    """What else must be the same for two claims to be compared."""
    filter: frozenset[str] = frozenset()
    each: Bound | None = None
    """What a row must meet."""
    overall: Bound | None = None
    """What the metric, or the share of rows that meet `each`, must be. None when every row must."""
    if_every_row: tuple[Claim, ...] = field(default=(), compare=False)
    """For a share of rows, the claims that together make it 1."""


@dataclass(frozen=True)
class Alternatives:
    """The subject of an `or`."""

    options: frozenset[frozenset[Claim]]
    by_row: bool


HAS_ROWS = Claim(("rows",))


def exists(column: str) -> Claim:
    return Claim(("ColumnExists", column))


def never_null(column: str, filter: frozenset[str]) -> tuple[Claim, ...]:
    """Returns the claim that a column is never NULL, or nothing if the filter leaves out NULL anyway."""
    return (
        ()
        if filter & (not_null(column) | not_empty(column))
        else (Claim(("IsComplete", column), None, filter),)
    )


def claims_of(rule: AnyRule, composite: str) -> tuple[Claim, ...]:
    return tuple(dict.fromkeys(_claims(rule, composite)))


def _claims(rule: AnyRule, composite: str) -> Iterator[Claim]:
    if isinstance(rule, Composite) and rule.operator == "and":
        for part in rule.operands:
            yield from _claims(part, composite)
    elif isinstance(rule, Composite):
        options = frozenset(frozenset(_claims(part, composite)) for part in _options(rule))
        yield Claim(("or",), Alternatives(options, dqdl.names_rows(rule, composite=composite)))
    else:
        yield from _plain_claims(rule)
        if rule.type in _NEED_ROWS and rule.where is None:
            yield HAS_ROWS


def _options(rule: AnyRule) -> Iterator[AnyRule]:
    if isinstance(rule, Composite) and rule.operator == "or":
        for part in rule.operands:
            yield from _options(part)
    else:
        yield rule


def _plain_claims(rule: Rule) -> Iterator[Claim]:
    filter = conjuncts(rule.where)
    if rule.type in _CASELESS and rule.condition and not rule.condition.operator.endswith("matches"):
        names = (
            dqdl.Text(operand.value.upper()) if isinstance(operand, dqdl.Text) else operand
            for operand in rule.condition.operands
        )
        rule = replace(rule, condition=replace(rule.condition, operands=tuple(names)))
    if rule.type in _AS_SHARE:
        rule = replace(rule, type=_AS_SHARE[rule.type], condition=None, threshold=rule.condition)
    if rule.threshold:
        yield from _share_claims(rule, rule.threshold)
    elif rule.type == "ColumnExists":
        yield exists(rule.arguments[0])
    elif rule.type == "IsComplete":
        yield Claim(("IsComplete", rule.arguments[0]), None, filter)
    elif rule.type in ("IsUnique", "IsPrimaryKey"):
        yield Claim(("IsUnique",), frozenset(rule.arguments), filter)
        for column in rule.arguments if rule.type == "IsPrimaryKey" else ():
            yield from never_null(column, filter)
    elif rule.type in ON_EACH_VALUE and rule.condition:
        yield from _value_claims(rule, rule.condition, filter)
    else:
        yield from _metric_claims(rule, filter)


def _share_claims(rule: Rule, threshold: Condition) -> Iterator[Claim]:
    every_row = tuple(_plain_claims(replace(rule, threshold=None)))
    bounds = bounds_of(threshold, SHARE)
    if any(bound.allows_only(1) for bound in bounds) and all(bound.allows(Fraction(1)) for bound in bounds):
        yield from every_row
        return
    subject = frozenset(rule.arguments) if rule.type == "IsUnique" else _subject(rule)
    each = None
    if rule.condition:
        (each,) = _row_bounds(rule.condition, replace(metric_domain(rule), nullable=True), splits=False)
    for bound in bounds:
        yield Claim(_topic(rule), subject, conjuncts(rule.where), each, bound, every_row)


def _value_claims(rule: Rule, condition: Condition, filter: frozenset[str]) -> Iterator[Claim]:
    column = rule.arguments[0]
    # NULL gets a claim of its own, so what is left speaks only of values.
    narrowed = filter - not_null(column)
    condition = _as_list(condition)
    if condition.operator == "in" and condition.kind == "string" and not_empty(column) <= narrowed:
        condition = Condition("in", (*condition.operands, dqdl.Text("")))
        narrowed -= not_empty(column)
    bounds = _row_bounds(condition, metric_domain(rule))
    for bound in bounds:
        yield Claim(_topic(rule), _subject(rule), narrowed, bound)
    if not passes_null(rule):
        yield from never_null(column, filter)


def _as_list(condition: Condition) -> Condition:
    """Turns a pattern that only lists texts, as `values` makes, into that list. It never passes ''."""
    pattern = condition.operands[0]
    if condition.operator == "matches" and isinstance(pattern, dqdl.Text):
        texts = [text for text in patterns.literals(pattern.value) or () if text]
        if texts:
            return Condition("in", tuple(map(dqdl.Text, texts)))
    return condition


def _row_bounds(condition: Condition, domain: Domain, *, splits: bool = True) -> list[Bound]:
    pattern = condition.operands[0]
    if condition.operator == "matches" and isinstance(pattern, dqdl.Text):
        return [Bound(("matches", patterns.as_matched_by_glue(pattern.value)))]
    return bounds_of(condition, domain, splits=splits)


def _metric_claims(rule: Rule, filter: frozenset[str]) -> Iterator[Claim]:
    claim = Claim(_topic(rule), _subject(rule), filter)
    known = RULE_TYPES.get(rule.type)
    if rule.condition is None:
        yield claim
    elif known is None:
        yield replace(claim, overall=Bound(rule.condition))
    elif known.threshold and rule.type != "CustomSql":
        # These judge each value or each file, which is why they can take a threshold.
        yield from (replace(claim, each=bound) for bound in bounds_of(rule.condition, metric_domain(rule)))
    elif rule.type == "FileMatch":
        yield from (replace(claim, each=bound) for bound in bounds_of(rule.condition, Domain()))
    else:
        bounds = bounds_of(rule.condition, metric_domain(rule))
        yield from (replace(claim, overall=bound) for bound in bounds)
        if (
            rule.type == "RowCount"
            and not filter
            and any(bound.is_fixed and not bound.allows(Fraction(0)) for bound in bounds)
        ):
            yield HAS_ROWS


def _topic(rule: Rule) -> tuple[str, ...]:
    return (rule.type,) if rule.type == "IsUnique" else (rule.type, *dqdl.columns(rule)[:1])


def _subject(rule: Rule) -> Hashable:
    if rule.type == "IsComplete":
        return None
    queries = {parameter.value for role, parameter in parameters_by_role(rule) if role == "sql"}
    arguments = tuple(
        normal_query(argument) if argument in queries else argument for argument in rule.arguments
    )
    return arguments, frozenset(rule.tags)


def normal_query(text: str) -> str:
    try:
        return _spell(sql.parse(text))
    except sql.SqlError:
        return text


@lru_cache(maxsize=4096)
def conjuncts(predicate: str | None) -> frozenset[str]:
    """Returns the parts of a filter that AND joins. More of them leave fewer rows."""
    if predicate is None:
        return frozenset()
    from sqlglot import exp

    try:
        pending = [sql.parse_predicate(predicate)]
    except sql.SqlError:
        return frozenset([predicate])
    parts = set()
    while pending:
        part = pending.pop().unnest()
        if isinstance(part, exp.And):
            pending += (part.left, part.right)
        else:
            parts.add(_spell(part))
    return frozenset(parts)


def not_null(column: str) -> frozenset[str]:
    return conjuncts(f"{identifier(column)} IS NOT NULL")


def not_empty(column: str) -> frozenset[str]:
    return conjuncts(f"{identifier(column)} <> ''")


def _spell(tree: exp.Expr) -> str:
    from sqlglot import ErrorLevel, exp

    tree = tree.copy()
    for name in tree.find_all(exp.Identifier):
        name.set("this", name.name.lower())
    return tree.sql(dialect="spark", identify=True, comments=False, unsupported_level=ErrorLevel.IGNORE)


class Facts:
    """Claims that are known to hold."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._by_topic: dict[tuple[str, ...], dict[Claim, None]] = {}
        for claim in claims:
            self._by_topic.setdefault(claim.topic, {})[claim] = None

    def imply(self, goal: Claim) -> bool:
        givens = self._by_topic.get(goal.topic, {})
        if goal in givens:
            return True
        if isinstance(goal.subject, Alternatives):
            return self._imply_one_of(goal.subject, givens)
        if goal.topic[0] == "ColumnType":
            return any(fits_in(str(given.subject), str(goal.subject)) for given in givens)
        if goal.overall is not None:
            return self._imply_overall(goal, givens)
        # What holds for every row also holds for fewer rows.
        wider = [given for given in givens if given.overall is None and given.filter <= goal.filter]
        if goal.topic == ("IsUnique",):
            return any(self._is_key_within(given, goal) for given in wider)
        return guarantee([given.each for given in wider if given.subject == goal.subject], goal.each)

    def _imply_one_of(self, goal: Alternatives, givens: Iterable[Claim]) -> bool:
        def reach(facts: Facts) -> bool:
            return any(all(map(facts.imply, option)) for option in goal.options)

        # Rows may each meet a different option while no option holds for the whole table.
        others = (cast(Alternatives, given.subject) for given in givens)
        usable = (other for other in others if goal.by_row or not other.by_row)
        return reach(self) or any(all(reach(Facts(option)) for option in other.options) for other in usable)

    def _imply_overall(self, goal: Claim, givens: Iterable[Claim]) -> bool:
        assert goal.overall is not None
        if goal.if_every_row and goal.overall.allows(Fraction(1)) and all(map(self.imply, goal.if_every_row)):
            return True
        alike = [
            given
            for given in givens
            if given.overall and (given.subject, given.filter) == (goal.subject, goal.filter)
        ]
        stricter = [given for given in alike if guarantee([given.each], goal.each)]
        same = [given.overall for given in stricter if guarantee([goal.each], given.each)]
        if guarantee(same, goal.overall):
            return True
        if goal.each is None or not goal.overall.is_fixed:
            return False
        if goal.overall.is_ceiling:  # If few rows meet a laxer test, no more meet this one.
            laxer = (given for given in alike if guarantee([goal.each], given.each))
            return any(guarantee([given.overall], goal.overall) for given in laxer)
        # If enough rows pass a stricter test, at least as many pass this one.
        return goal.overall.is_floor and any(guarantee([given.overall], goal.overall) for given in stricter)

    def _is_key_within(self, given: Claim, goal: Claim) -> bool:
        """Tells whether one key's uniqueness guarantees a wider one's. That needs a column that is never NULL."""
        columns = cast(frozenset[str], given.subject)
        return columns <= cast(frozenset[str], goal.subject) and any(
            all(map(self.imply, never_null(column, goal.filter))) for column in columns
        )


def fits_in(narrow: str, wide: str) -> bool:
    """Tells whether every value that passes as one declared type passes as the other."""
    # A floating type takes any number in its range, and rounds it.
    rounds = wide in FLOATING_TYPES and base_type(narrow) in NUMERIC_TYPES and narrow != "double"
    return wide == "string" or rounds or holds(wide, narrow)
