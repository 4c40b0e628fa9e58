"""Evaluates the DQDL rules that Glue would, or might, get wrong.

They are withheld from Glue rather than corrected afterwards, because Glue's event on a failed rule closes the gate.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from dqgate_glue.engine.own_rules import FailingRows, OwnOutcomes
from dqgate_glue.frames import any_of, column
from dqgate_runtime import own_rules
from dqgate_runtime.plan import Plan, PlanRule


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
