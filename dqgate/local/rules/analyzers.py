"""Internal. Prepares analyzers, which gather statistics, and `DetectAnomalies`, which judges them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from dqgate.dqdl import RULE_TYPES, Analyzer, Parameter, Rule
from dqgate.dqdl.rule_types import ALL_COLUMNS
from dqgate.local import history
from dqgate.local.database import Database, EvaluationError
from dqgate.local.dataset import Dataset, Field
from dqgate.local.result import Distribution, Observation
from dqgate.local.rules import custom_sql, statistics, values
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, Metric, PreparedRule
from dqgate.local.scan import Scanner

Prepare = Callable[[Rule, Context], PreparedRule]

MAX_BINS = 20


def expanded(analyzer: Analyzer, context: Context) -> Iterator[Rule]:
    """Turns an analyzer into rules with no condition. `AllColumns` gives one for each column that suits it."""
    if analyzer.arguments != (ALL_COLUMNS,):
        yield Rule(analyzer.type, analyzer.parameters, tags=analyzer.tags)
        return
    kinds = RULE_TYPES[analyzer.type].column_types if analyzer.type in RULE_TYPES else ()
    for column in context.data.fields:
        if column.kind != "nested" and (
            not kinds or ("number" if column.is_numeric else column.kind) in kinds
        ):
            yield Rule(analyzer.type, (Parameter(column.name),), tags=analyzer.tags)


def metrics(rule: Rule, context: Context, prepare: Prepare) -> Sequence[Metric]:
    """Returns an analyzer's metrics. For most, `prepare` gives them: they are those of the rule of its name."""
    match rule.type:
        case "AllStatistics":
            column = context.data.require(rule.arguments[0])
            types = ["RowCount", "ColumnCount", "Completeness", "Uniqueness"]
            types += ["ColumnValues", "Entropy", "Mean", "StandardDeviation", "Sum"] * column.is_numeric
            types += ["ColumnLength"] * (column.kind == "string")
            return [
                metric for name in types for metric in metrics(Rule(name, rule.parameters), context, prepare)
            ]
        case "ColumnValues" if context.data.require(rule.arguments[0]).is_numeric:
            return [statistics.of_numbers(end, rule, context) for end in ("Minimum", "Maximum")]
        case "ColumnValues" | "ColumnLength":
            return values.lengths(rule, context)
        case "CustomSql":
            return [custom_sql.one_number(rule.arguments[0], context)]
    prepared = prepare(rule, context)
    if not prepared.metrics:
        raise EvaluationError(prepared.evaluate().reason or f"{rule.type} gathers no statistic.")
    return prepared.metrics


def distribution(rule: Rule, context: Context) -> Callable[[], Distribution]:
    column = context.data.require(rule.arguments[0])
    bins = rule.tag("bins") or str(MAX_BINS)
    if not bins.isdecimal() or not 1 <= int(bins) <= MAX_BINS:
        raise EvaluationError(f"`bins` must be a whole number from 1 to {MAX_BINS}.")
    edges: tuple[float, ...] = ()
    if (rule.tag("rebin") or "").lower() == "false":
        earlier = (run.distributions.get(column.name) for run in reversed(context.history.runs))
        edges = next((saved.edges for saved in earlier if saved and len(saved.counts) == int(bins)), ())
    return prepare_distribution(context.db, context.scanner, context.data, column, int(bins), edges)


def observe(metric: Metric, context: Context) -> Observation | None:
    value = metric.read()
    if value is None or not math.isfinite(value):
        return None
    points = context.history.points(metric.series, with_breached=False)
    return history.observe(metric.series, value, context.now, points, context.plan.anomalies)


def detect_anomalies(rule: Rule, context: Context, prepare: Prepare) -> PreparedRule:
    statistic, *arguments = rule.arguments
    known = RULE_TYPES.get(statistic)
    if known is None or not known.anomalies or not known.signature(len(arguments)):
        raise EvaluationError(f"DetectAnomalies cannot watch `{' '.join(rule.arguments)}`.")
    watched = metrics(Rule(statistic, rule.parameters[1:]), context, prepare)

    def judge() -> LocalOutcome:
        observations = [observation for metric in watched if (observation := observe(metric, context))]
        reasons = [
            f"{observation.metric} is {observation.value:.10g}, "
            f"outside the expected {observation.lower:.6g} to {observation.upper:.6g}."
            for observation in observations
            if observation.anomalous
        ]
        if reasons:
            return LocalOutcome("Failed", " ".join([*reasons, "This approximates Glue's model."]))
        if not observations:
            return LocalOutcome(
                "Passed", f"Not judged: it needs {history.MIN_POINTS} earlier runs (--history)."
            )
        return PASSED

    return PreparedRule(judge, watched)


def prepare_distribution(
    db: Database, scanner: Scanner, data: Dataset, column: Field, bins: int, edges: tuple[float, ...] = ()
) -> Callable[[], Distribution]:
    """Returns a function that gives the distribution after the scan. It keeps any `edges` that are given."""
    total, present = scanner.count(data), scanner.aggregate(data, f"count({column.sql})")

    def finish(labels: list[str], counts: list[int], edges: tuple[float, ...] = ()) -> Distribution:
        return Distribution(tuple(labels), tuple(counts), total() - present(), present() - sum(counts), edges)

    def commonest() -> Distribution:
        if column.kind == "timestamp":
            db.use_utc()
        rows = db.rows(
            f"SELECT {column.sql}::VARCHAR, count(*) FROM {data.relation} WHERE {column.sql} IS NOT NULL"
            f" GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MAX_BINS}"
        )
        return finish([label for label, _ in rows], [count for _, count in rows])

    if not column.is_numeric:
        return commonest

    value = f"{column.sql}::DOUBLE"
    ends = [
        scanner.aggregate(data, f"{end}(CASE WHEN isfinite({value}) THEN {value} END)")
        for end in ("min", "max")
    ]

    def histogram() -> Distribution:
        low, high = (edges[0], edges[-1]) if edges else (end() for end in ends)
        if low is None:
            return finish([], [])
        many = bins if high > low else 1
        used = edges or (*(low + (high - low) * step / many for step in range(many)), high)
        tests = [f"{value} >= '{a!r}' AND {value} < '{b!r}'" for a, b in pairwise(used)]
        tests[-1] = f"{value} BETWEEN '{used[-2]!r}' AND '{high!r}'"
        (counts,) = db.rows(f"SELECT {', '.join(f'count_if({test})' for test in tests)} FROM {data.relation}")
        return finish(
            [f"{a:.6g} to {b:.6g}" for a, b in pairwise(used)], [count or 0 for count in counts], used
        )

    return histogram
