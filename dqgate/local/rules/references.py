"""Internal. Rules that compare the data with a reference dataset."""

from __future__ import annotations

from collections.abc import Sequence

from dqgate.dqdl import Rule
from dqgate.dqdl.analysis.queries import split_aggregate, split_columns, split_mapping, split_reference
from dqgate.local import casts
from dqgate.local.conditions import divide
from dqgate.local.database import EvaluationError
from dqgate.local.dataset import Dataset
from dqgate.local.rules.base import Context, LocalOutcome, Metric, PreparedRule, RowTest
from dqgate.local.rules.keys import packed

Pairs = Sequence[tuple[str, str]]


def row_count_match(rule: Rule, context: Context) -> PreparedRule:
    alias = rule.arguments[0]
    ours, theirs = (context.scanner.count(data) for data in (context.data, context.dataset(alias)))
    metric = Metric(f"Dataset.{alias}.RowCountMatch", lambda: divide(ours(), theirs()))
    return PreparedRule(lambda: context.judge(metric, rule.condition), [metric])


def aggregate_match(rule: Rule, context: Context) -> PreparedRule:
    names, handles = [], []
    for argument in rule.arguments:
        parts = split_aggregate(argument)
        if parts is None or parts[0] not in ("sum", "avg"):
            raise EvaluationError(f"`{argument}` is neither sum(column) nor avg(column).")
        function, alias, name = parts
        data = context.dataset(alias)
        column = data.require(name)
        value = column.sql if column.is_numeric else casts.cast(column.sql, column.type, "DOUBLE")
        names.append(name)
        handles.append(context.scanner.aggregate(data, f"{function}({value})"))

    def ratio() -> float:
        # Deequ reads a missing aggregate as 0, and a zero divisor as no match unless both are zero.
        first, second = (float(handle() or 0) for handle in handles)
        return first / second if second else float(first == 0)

    metric = Metric(
        f"Column.{','.join(dict.fromkeys(names))}.AggregateMatch", ratio, " ".join(rule.arguments)
    )
    return PreparedRule(lambda: context.judge(metric, rule.condition), [metric])


def referential_integrity(rule: Rule, context: Context) -> PreparedRule:
    ours, (alias, theirs) = split_columns(rule.arguments[0]), split_reference(rule.arguments[1])
    if len(ours) != len(theirs):
        raise EvaluationError(
            f"The rule names {len(ours)} columns of the data and {len(theirs)} of `{alias}`."
        )
    rows = _found_in(context.dataset(alias), list(zip(ours, theirs, strict=True)), (), context)
    name = f"Column.{alias}.ReferentialIntegrity"
    return context.share_of_rows(name, rows, rule.condition, detail=" ".join(rule.arguments))


def dataset_match(rule: Rule, context: Context) -> PreparedRule:
    alias, key_mapping, *value_mapping = rule.arguments
    reference, keys = context.dataset(alias), split_mapping(key_mapping)
    key_columns = [context.data.require(ours) for ours, _ in keys]
    compared: Pairs = [
        (column.name, column.name) for column in context.data.fields if column not in key_columns
    ]
    if value_mapping:
        compared = split_mapping(value_mapping[0])
    if not compared:
        raise EvaluationError("The data has no column to compare beside the key.")

    rows = _found_in(reference, keys, compared, context)
    prepared = context.share_of_rows(
        f"Dataset.{alias}.DatasetMatch", rows, rule.condition, detail=" ".join(rule.arguments[1:])
    )
    most_alike = {
        data.label: context.scanner.of_counts(
            data, [data.require(key[side]) for key in keys], "max({n})", None
        )
        for side, data in enumerate((context.data, reference))
    }

    def judge() -> LocalOutcome:
        for label, most in most_alike.items():
            if (most() or 0) > 1:
                raise EvaluationError(
                    f"The key `{key_mapping}` is not unique in {label}, so rows cannot be paired."
                )
        return prepared.judge()

    return PreparedRule(judge, prepared.metrics, rows)


def _found_in(reference: Dataset, keys: Pairs, compared: Pairs, context: Context) -> RowTest:
    """Tests that a row is in the reference. A NULL key matches nothing, but other NULLs match each other."""
    columns = [(context.data.require(ours), reference.require(theirs)) for ours, theirs in (*keys, *compared)]
    ours, theirs = zip(*(casts.comparable(*pair) for pair in columns), strict=True)
    if len(ours) == 1:
        test = f"{ours[0]} IN (SELECT {theirs[0]} FROM {reference.relation})"
    else:
        whole = " AND ".join(f"{key} IS NOT NULL" for key in theirs[: len(keys)])
        test = f"{packed(ours)} IN (SELECT {packed(theirs)} FROM {reference.relation} WHERE {whole})"
    return RowTest(lambda: test, shown=tuple((column.name, column.sql) for column, _ in columns))
