"""Evaluates the rules that Glue is not asked about.

DQDL has no form for some: types, malformed records, nested fields, NaN and extra columns. Others Glue would, or
might, get wrong. They are withheld rather than corrected, because Glue's event on a failed rule closes the gate.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import nested
from dqgate_glue.formats.conversion import converted
from dqgate_glue.frames import MALFORMED, UNCONVERTED, any_of, column, note, quoted
from dqgate_runtime import own_rules
from dqgate_runtime.plan import WELL_FORMED, NestedField, Plan, PlanRule
from dqgate_runtime.verdict import RuleOutcome


@dataclass(frozen=True)
class FailingRows:
    """The rows that break a rule."""

    condition: Column
    rows: int


@dataclass(frozen=True)
class OwnOutcomes:
    """The outcomes of the rules that dqgate evaluates itself."""

    total: int
    """How many rows there are."""
    outcomes: Sequence[RuleOutcome] = ()
    failures: Mapping[PlanRule, FailingRows] = field(default_factory=dict)
    """Those of the rules that some row breaks."""

    def __or__(self, other: OwnOutcomes) -> OwnOutcomes:
        failures = {**self.failures, **other.failures}
        for rule in self.failures.keys() & other.failures.keys():
            both = self.failures[rule], other.failures[rule]
            failures[rule] = FailingRows(
                any_of(part.condition for part in both), max(part.rows for part in both)
            )
        return OwnOutcomes(self.total, [*self.outcomes, *other.outcomes], failures)


def evaluate_own_rules(
    frame: DataFrame, plan: Plan, *, missing: Sequence[str], extra: Sequence[str]
) -> OwnOutcomes:
    """Evaluates them all in one pass over rows that have their declared types.

    :param missing: The columns that the data lacks and must have.
    :param extra: The columns that the data has and the contract does not name.
    """
    derived = DerivedColumns(frame, plan)
    conditions = _conditions(frame, plan, derived)
    # A decoder leaves U+FFFD for bytes that are not of its encoding.
    flags = [note(frame, MALFORMED).contains("\ufffd"), *conditions.values(), *derived.blocked.values()]
    flagged = frame.select(*(flag.alias(f"flag{index}") for index, flag in enumerate(flags)))
    total, undecoded, *counts = flagged.agg(F.count("*"), *map(F.count_if, flagged.columns)).collect()[0]
    failed = dict(zip(conditions, counts, strict=False))
    blocked = dict(zip(derived.blocked, counts[len(conditions) :], strict=True))

    outcomes, failures = [], {}
    for rule, condition in conditions.items():
        outcome = own_rules.counted(rule, plan, failed[rule], total)
        if rule is WELL_FORMED and undecoded:
            advice = "Save the files as UTF-8, or declare the `encoding` of CSV in the contract's `format`."
            reason = f"{outcome.reason} {undecoded} have bytes that are not of the encoding. {advice}"
            outcome = replace(outcome, reason=reason)
        if rule.column in missing and total:
            outcome = own_rules.missing_from_data(rule)
        elif rows := blocked.get(str(rule.column)):
            reason = f"{rows} of {total} rows have a value of another shape on the way to {rule.column}."
            outcome = RuleOutcome(rule.text, "Error", reason=reason)
            failures[rule] = FailingRows(
                derived.blocked[str(rule.column)] | condition, max(rows, failed[rule])
            )
        elif failed[rule]:
            failures[rule] = FailingRows(condition, failed[rule])
        if failed[rule] or rule is not WELL_FORMED:
            outcomes.append(outcome)
    outcomes += [own_rules.extra_columns(rule, extra) for rule in plan.rules if rule.kind == "extra_columns"]
    return OwnOutcomes(total, outcomes, failures)


def _conditions(frame: DataFrame, plan: Plan, derived: DerivedColumns) -> dict[PlanRule, Column]:
    """Returns what is true of the rows that break each row-level rule."""
    has_notes = UNCONVERTED in frame.columns
    scalars = {
        found.name.lower()
        for found in frame.schema.fields
        if isinstance(found.dataType, T.NumericType | T.StringType)
    }
    implied = (rule for rule in plan.implied_rules if str(rule.column).lower() in scalars)
    conditions = {}
    for rule in (*plan.rules, *implied):
        if rule.kind == "type":
            conditions[rule] = F.col(UNCONVERTED)[rule.column].isNotNull() if has_notes else F.lit(False)
        elif rule.kind == "condition":
            conditions[rule] = derived.condition(str(rule.fails_when))
        elif rule.kind == "unique":
            conditions[rule] = derived.is_repeated(str(rule.column))

    broken = [F.col(MALFORMED).isNotNull()] if MALFORMED in frame.columns else []
    if has_notes:  # A type that the catalog gives, and not the contract, has no rule of its own.
        typed = [rule.column for rule in plan.rules if rule.kind == "type"]
        broken.append(F.exists(F.map_keys(UNCONVERTED), lambda name: ~name.isin(typed)))
    return {**conditions, WELL_FORMED: any_of(broken)}


class DerivedColumns:
    """The derived columns of a plan's nested fields. They exist only inside conditions, so they cannot land.

    :ivar blocked: By path, what is true of a row whose data has another shape than the path expects.
    """

    def __init__(self, frame: DataFrame, plan: Plan) -> None:
        self._columns = {found.name.lower(): found for found in frame.schema.fields}
        self._values = {
            quoted(name): "string(NULL)"
            for name in plan.optional_columns
            if name.lower() not in self._columns
        }
        self.blocked: dict[str, Column] = {}
        for nested_field in plan.nested_fields:
            self._values[nested_field.derived_column] = self._derive(nested_field)

    def condition(self, predicate: str) -> Column:
        """Evaluates a predicate that may name derived columns, and optional columns that the data lacks."""
        for name in [name for name in self._values if name in predicate]:
            predicate = f"exists(array({self._values[name]}), {name} -> {predicate})"
        return F.expr(predicate)

    def is_repeated(self, path: str) -> Column:
        """Is true of the rows whose value of the field, NULL aside, another row has too."""
        value = F.expr(self._values[NestedField(path).derived_column])
        return F.count(value).over(Window.partitionBy(value)) > 1

    def _derive(self, field: NestedField) -> str:
        if flattened := self._columns.get(field.path.lower()):
            return f"array({quoted(flattened.name)})" if field.is_list else quoted(flattened.name)

        def typed(source: str, source_type: T.DataType) -> str:
            if field.type or isinstance(source_type, T.NullType):
                return converted(source, source_type, field.type or "string").value
            return source

        parent, steps = self._columns.get(field.steps[0].lower()), field.steps[1:]
        source, source_type = (quoted(parent.name), parent.dataType) if parent else ("NULL", T.NullType())
        self.blocked[field.path] = F.expr(nested.blocks_path(source, source_type, steps))
        return nested.values_at(source, source_type, steps, typed)


def rules_with_no_rows(rows: DataFrame, rules: Sequence[PlanRule]) -> list[PlanRule]:
    """Returns the row-level rules whose `where` matches no row. They pass, and some versions of Deequ fail them."""
    wheres = {rule.where for rule in rules if rule.where and rule.row_level}
    filters = {where: F.expr(where) for where in wheres if _is_valid(rows, where)}
    counts = rows.agg(*map(F.count_if, filters.values())).collect()[0] if filters else ()
    unmatched = {where for where, count in zip(filters, counts, strict=True) if not count}
    return [rule for rule in rules if rule.row_level and rule.where in unmatched]


def uniqueness_rules(rows: DataFrame, rules: Sequence[PlanRule], key: Sequence[str]) -> list[PlanRule]:
    """Returns the rules that two versions of one row would break. Glue reports those that lack a column."""
    present = {name.lower() for name in rows.columns}
    return [
        rule
        for rule in rules
        if rule.unique_columns
        and present.issuperset(name.lower() for name in (*rule.unique_columns, *key))
        and (not rule.where or _is_valid(rows, rule.where))
    ]


def uniqueness_across_versions(
    rows: DataFrame, rules: Sequence[PlanRule], plan: Plan, version_columns: Sequence[str]
) -> OwnOutcomes:
    """Evaluates `uniqueness_rules` on change data, where a key may come once for each of its versions."""
    conditions = {rule: _is_duplicate(rule, plan.primary_key, version_columns) for rule in rules}
    flags = rows.select(*(condition.alias(rule.id) for rule, condition in conditions.items()))
    total, *counts = flags.agg(F.count("*"), *map(F.count_if, map(column, flags.columns))).collect()[0]
    outcomes, failures = [], {}
    for rule, failed in zip(conditions, counts, strict=True):
        outcomes.append(own_rules.counted(rule, plan, failed, total))
        if failed:
            failures[rule] = FailingRows(conditions[rule], failed)
    return OwnOutcomes(total, outcomes, failures)


def _is_duplicate(rule: PlanRule, key: Sequence[str], version_columns: Sequence[str]) -> Column:
    values = [column(name) for name in rule.unique_columns]
    rest_of_key = [column(name) for name in key if name.lower() not in map(str.lower, rule.unique_columns)]
    is_judged = F.coalesce(F.expr(rule.where), F.lit(False)) if rule.where else F.lit(True)
    same_version = Window.partitionBy(is_judged, *values, *rest_of_key, *map(column, version_columns))
    duplicate = F.count("*").over(same_version) > 1
    if rest_of_key:
        owner, same_values = F.struct(*rest_of_key), Window.partitionBy(is_judged, *values)
        duplicate |= F.min(owner).over(same_values) != F.max(owner).over(same_values)
    if rule.is_primary_key:
        return duplicate | any_of(value.isNull() for value in values)
    return duplicate & is_judged & any_of(value.isNotNull() for value in values)


def _is_valid(rows: DataFrame, where: str) -> bool:
    """Tells whether Spark accepts the filter. A rule with one that it does not is left for Glue to report."""
    try:
        rows.where(where)
    except AnalysisException:
        return False
    return True
