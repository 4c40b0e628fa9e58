"""Internal. Prepares any rule for evaluation: a single one by its type, and `and` and `or` from their parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from dqgate.dqdl import AnyRule, Composite, Rule, leaves
from dqgate.dqdl.analysis.queries import fits_row_mode
from dqgate.local.database import EvaluationError
from dqgate.local.rules import (
    analyzers,
    custom_sql,
    files,
    keys,
    references,
    schema,
    statistics,
    values,
)
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, PreparedRule, RowTest, error_rule

_TYPES: Mapping[str, Callable[[Rule, Context], PreparedRule]] = {
    **dict.fromkeys(statistics.STATISTICS, statistics.prepare),
    "AggregateMatch": references.aggregate_match,
    "ColumnDataType": values.column_data_type,
    "ColumnExists": schema.column_exists,
    "ColumnLength": values.column_length,
    "ColumnNamesMatchPattern": schema.column_names_match_pattern,
    "ColumnValues": values.column_values,
    "Completeness": values.completeness,
    "CustomSql": custom_sql.prepare,
    "DataFreshness": values.data_freshness,
    "DatasetMatch": references.dataset_match,
    "DetectAnomalies": lambda rule, context: analyzers.detect_anomalies(rule, context, prepare),
    "DuplicateRowCount": keys.prepare,
    "FileFreshness": files.freshness,
    "FileMatch": files.match,
    "FileSize": files.size,
    "FileUniqueness": files.uniqueness,
    "IsComplete": values.completeness,
    "IsPrimaryKey": keys.primary_key,
    "IsUnique": keys.prepare,
    "ReferentialIntegrity": references.referential_integrity,
    "RowCountMatch": references.row_count_match,
    "SchemaMatch": schema.schema_match,
    "UniqueValueRatio": keys.prepare,
    "Uniqueness": keys.prepare,
}


def prepare(rule: AnyRule, context: Context) -> PreparedRule:
    """Asks the scanner for what a rule needs. A rule that cannot be evaluated gets the outcome `Error`."""
    if isinstance(rule, Composite):
        return _composite(rule, list(map(partial(prepare, context=context), rule.operands)), context)
    try:
        if rule.type not in _TYPES:
            raise EvaluationError(f"`{rule.type}` cannot be evaluated locally.")
        return _TYPES[rule.type](rule, context)
    except EvaluationError as error:
        return error_rule(str(error))


def _composite(rule: Composite, parts: Sequence[PreparedRule], context: Context) -> PreparedRule:
    by_row = context.plan.composite == "row"
    if by_row and (unsupported := next((leaf for leaf in leaves(rule) if not fits_row_mode(leaf)), None)):
        what = "a rule with a threshold" if unsupported.threshold else unsupported.type
        return error_rule(f"Glue cannot evaluate {what} row by row. Take it out, or use `composite: column`.")

    metrics = [metric for part in parts for metric in part.metrics]
    tests = [part.rows for part in parts if part.rows]
    rows = _joined(rule.operator, tests) if len(tests) == len(parts) else None
    marks_rows = by_row or all(part.marks_rows for part in parts)
    if rows is None or not by_row:
        return PreparedRule(lambda: _by_rule_outcomes(rule.operator, parts), metrics, rows, marks_rows)

    try:
        bad = context.scanner.count(context.data, f"NOT {rows.outcome('passed')}")
    except EvaluationError as error:
        return error_rule(str(error))
    total = context.scanner.count(context.data)

    def judge() -> LocalOutcome:
        if error := next(
            (outcome for part in parts if (outcome := part.evaluate()).outcome == "Error"), None
        ):
            return error
        if not total():
            return _by_rule_outcomes(rule.operator, parts)
        return LocalOutcome("Failed", f"{bad():,} of {total():,} rows fail.") if bad() else PASSED

    return PreparedRule(judge, metrics, rows)


def _by_rule_outcomes(operator: str, parts: Sequence[PreparedRule]) -> LocalOutcome:
    outcomes = [part.evaluate() for part in parts]
    passing = [outcome for outcome in outcomes if outcome.passed]
    if operator == "or" and passing:
        return min(passing, key=lambda outcome: outcome.reason is not None)
    if len(passing) == len(outcomes):
        return max(passing, key=lambda outcome: outcome.reason is not None)
    reason = " ".join(outcome.reason for outcome in outcomes if outcome.reason and not outcome.passed)
    return LocalOutcome(
        "Error" if any(outcome.outcome == "Error" for outcome in outcomes) else "Failed", reason
    )


def _joined(operator: str, tests: Sequence[RowTest]) -> RowTest:
    """Joins the parts' row tests. A row passes a part that filters it out, and is skipped only if all do."""
    filters = [test.where for test in tests if test.where]
    return RowTest(
        lambda: "(" + f" {operator} ".join(test.outcome("passed") for test in tests) + ")",
        f"({' OR '.join(filters)})" if len(filters) == len(tests) else None,
        tuple(dict.fromkeys(column for test in tests for column in test.shown)),
    )
