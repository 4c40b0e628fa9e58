"""Internal. Rules on the names and types of columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from dqgate.dqdl import Rule
from dqgate.local.dataset import Field
from dqgate.local.patterns import finder
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, Metric, PreparedRule
from dqgate.local.spark_sql import PRIMARY


def for_each_file(prepare: Callable[[Context], PreparedRule], context: Context) -> PreparedRule:
    """Holds a rule for the batch, and for the columns of each file, as a good file would hide what another lacks."""
    data, whole, of_files = context.data, prepare(context), {}
    for uri, header in data.headers.items():
        own = {name.lower() for name in (*header, *data.from_folders)}
        if lacking := [name for name in data.present_names if name.lower() not in own]:
            narrowed = replace(data, absent=(*data.absent, *lacking))
            of_files[uri] = prepare(replace(context, datasets={**context.datasets, PRIMARY: narrowed}))

    def judge() -> LocalOutcome:
        outcome = whole.evaluate()
        for uri, prepared in of_files.items() if outcome.passed else ():
            if not (found := prepared.evaluate()).passed:
                return LocalOutcome(found.outcome, f"{uri}: {found.reason}")
        return outcome

    return replace(whole, judge=judge)


def column_exists(rule: Rule, context: Context) -> PreparedRule:
    """Passes if the files have the column. In Deequ, this is the one rule that is case-sensitive."""
    column, names = rule.arguments[0], context.data.present_names
    outcome = PASSED
    if column not in names:
        hint = context.data.hint(column, names)
        outcome = LocalOutcome("Failed", f"There is no column `{column}` in the data.{hint}")
    metric = Metric(f"Dataset.{column}.ColumnExists", lambda: outcome.passed)
    return PreparedRule(lambda: outcome, [metric])


def column_names_match_pattern(rule: Rule, context: Context) -> PreparedRule:
    """Passes if the pattern occurs in every name. Unlike in `matches`, it is not anchored."""
    find, names = finder(rule.arguments[0]), context.data.present_names
    mismatched = [name for name in names if find(name) is None]
    metric = Metric(
        "Dataset.*.ColumnNamesPatternMatchRatio",
        lambda: (len(names) - len(mismatched)) / len(names) if names else None,
        rule.arguments[0],
    )
    outcome = (
        LocalOutcome("Failed", f"These columns do not match: {', '.join(mismatched)}.")
        if mismatched
        else PASSED
    )
    return PreparedRule(lambda: outcome, [metric])


def schema_match(rule: Rule, context: Context) -> PreparedRule:
    alias = rule.arguments[0]
    ours, theirs = (
        {column.name: _type_name(column) for column in data.fields if column.name not in data.absent}
        for data in (context.data, context.dataset(alias))
    )
    mismatched = [name for name in ours if theirs.get(name) != ours[name]]
    same_width = len(ours) == len(theirs)
    metric = Metric(
        f"Dataset.{alias}.SchemaMatch",
        lambda: (len(ours) - len(mismatched)) / len(ours) if same_width and ours else 0,
    )

    def judge() -> LocalOutcome:
        if not same_width:
            return LocalOutcome(
                "Failed", f"The data has {len(ours)} columns, and `{alias}` has {len(theirs)}."
            )
        outcome = context.judge(metric, rule.condition)
        if outcome.passed or not mismatched:
            return outcome
        return LocalOutcome("Failed", f"{outcome.reason} These columns differ: {', '.join(mismatched)}.")

    return PreparedRule(judge, [metric])


def _type_name(column: Field) -> str:
    """Returns a column's type as Deequ compares it: without what is inside an array or a struct."""
    if column.kind != "nested":
        return column.spark_type
    return "array" if column.type.endswith("]") else re.split(r"\W", column.type)[0]
