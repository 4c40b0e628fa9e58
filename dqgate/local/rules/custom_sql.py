"""Internal. Evaluates `CustomSql`, whose query returns one number or the rows that pass."""

from __future__ import annotations

from functools import cache

from dqgate.dqdl import Rule
from dqgate.local import casts
from dqgate.local.database import EvaluationError
from dqgate.local.dataset import Field
from dqgate.local.rules.base import Context, Metric, PreparedRule, RowTest, error_rule
from dqgate.local.rules.keys import packed

_NUMBER = "Dataset.*.CustomSQL"


def prepare(rule: Rule, context: Context) -> PreparedRule:
    query = rule.arguments[0]
    if rule.condition is not None:
        metric = one_number(query, context)
        return PreparedRule(lambda: context.judge(metric, rule.condition), [metric])
    try:
        rows = _returned_rows(query, context)
    except EvaluationError as error:
        return error_rule(str(error), RowTest(lambda: "false"))  # Deequ marks every row
    return context.share_of_rows(f"{_NUMBER}.Compliance", rows, rule.threshold, detail=query)


def one_number(query: str, context: Context) -> Metric:
    if aggregate := context.sql.plain_aggregate(query):
        found = context.scanner.aggregate(context.data, aggregate)
    else:
        found = cache(lambda: _run(query, context))
    # Deequ unboxes a NULL to 0.
    return Metric(_NUMBER, lambda: float(found() or 0), query)


def _run(query: str, context: Context) -> object:
    translated = context.sql.query(query)
    columns = context.db.describe(translated)
    if len(columns) != 1:
        raise EvaluationError(f"The query must return one column to compare, and it returns {len(columns)}.")
    context.db.progress.begin("Running a CustomSql query")
    rows = context.db.rows(
        f"SELECT {casts.cast('n', columns[0][1], 'DOUBLE')} FROM ({translated}) AS t(n) LIMIT 2"
    )
    if len(rows) != 1:
        raise EvaluationError(
            f"The query must return one row to compare, and it returns {'more' if rows else 'none'}."
        )
    return rows[0][0]


def _returned_rows(query: str, context: Context) -> RowTest:
    """Returns the test of a query with no condition.

    A row passes when the query returns its values, in whichever of its columns the query selects.
    """
    translated = context.sql.query(query)
    returned = [Field(*column) for column in context.db.describe(translated)]
    if mismatched := [column.name for column in returned if context.data.find(column.name) is None]:
        raise EvaluationError(
            f"With no condition, the query must return columns of the data, and `{mismatched[0]}` is not one. "
            "Select a key, or add a condition such as `> 0`."
        )
    columns = [context.data.require(column.name) for column in returned]
    ours, theirs = zip(*map(casts.comparable, columns, returned), strict=True)
    context.db.progress.begin("Running a CustomSql query")
    passing = context.db.store(f"SELECT {packed(theirs)} FROM ({translated})")
    return RowTest(
        lambda: f"{packed(ours)} IN (FROM {passing})",
        shown=tuple((column.name, column.sql) for column in columns),
    )
