"""Internal. Prepares analyzers, which gather statistics, and `DetectAnomalies`, which judges them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from dqgate.dqdl import RULE_TYPES, Analyzer, Parameter, Rule
from dqgate.dqdl.rule_types import ALL_COLUMNS
from dqgate.local import anomalies, distributions
from dqgate.local.anomalies import Observation
from dqgate.local.database import EvaluationError
from dqgate.local.result import Distribution
from dqgate.local.rules import custom_sql, statistics, values
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, Metric, PreparedRule

Prepare = Callable[[Rule, Context], PreparedRule]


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
    bins = rule.tag("bins") or str(distributions.MAX_BINS)
    if not bins.isdecimal() or not 1 <= int(bins) <= distributions.MAX_BINS:
        raise EvaluationError(f"`bins` must be a whole number from 1 to {distributions.MAX_BINS}.")
    edges: tuple[float, ...] = ()
    if (rule.tag("rebin") or "").lower() == "false":
        earlier = (run.distributions.get(column.name) for run in reversed(context.history.runs))
        edges = next((saved.edges for saved in earlier if saved and len(saved.counts) == int(bins)), ())
    return distributions.prepare(context.db, context.scanner, context.data, column, int(bins), edges)


def observe(metric: Metric, context: Context) -> Observation | None:
    value = metric.read()
    if value is None or not math.isfinite(value):
        return None
    points = context.history.points(metric.series, with_breached=False)
    return anomalies.observe(metric.series, value, context.now, points, context.plan.anomalies)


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
                "Passed", f"Not judged: it needs {anomalies.MIN_POINTS} earlier runs (--history)."
            )
        return PASSED

    return PreparedRule(judge, watched)
