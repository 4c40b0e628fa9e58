"""Internal. The parts that every rule type is built from: metrics, row tests and the evaluation context."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from dqgate.dqdl import Condition, Rule
from dqgate.dqdl.analysis.queries import uses_history
from dqgate.dqdl.printer import emit_condition
from dqgate.local import conditions
from dqgate.local.database import Database, EvaluationError
from dqgate.local.dataset import Dataset
from dqgate.local.history import History
from dqgate.local.scan import Count, Scanner, both
from dqgate.local.spark_sql import PRIMARY, SparkSql
from dqgate.local.storage import Storage
from dqgate_runtime.errors import did_you_mean
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.verdict import Outcome


@dataclass(frozen=True)
class Metric:
    """One number that a rule or an analyzer measures."""

    name: str
    """Glue's name, such as `Column.amount.Mean`."""
    value: Callable[[], float | None]
    """To be called after the scan. None when there was nothing to measure."""
    detail: str = ""
    """What tells it from others of its name in the history: a filter, a query or a condition."""

    @property
    def series(self) -> str:
        return f"{self.name} {self.detail}".rstrip()

    def read(self) -> float | None:
        value = self.value()
        return None if value is None else float(value)


@dataclass(frozen=True)
class LocalOutcome:
    """How a rule came out in `check`, and why. With the rule's text and metrics it becomes a `RuleOutcome`."""

    outcome: Outcome
    reason: str | None = None
    """Why it did not pass. A rule that passed has a reason only if there was nothing to judge it by."""

    @property
    def passed(self) -> bool:
        return self.outcome == "Passed"


PASSED = LocalOutcome("Passed")


@dataclass(frozen=True)
class RowTest:
    """How a rule judges one row."""

    passes: Callable[[], str]
    """Gives SQL that is true for a good row, and false or NULL for a bad one."""
    where: str | None = None
    shown: tuple[tuple[str, str], ...] = ()
    """What a sample row must show to explain itself: titles, with their SQL."""

    def outcome(self, filtered_rows: str) -> str:
        """Returns SQL for a row's outcome: true if it passes, false if it fails, and NULL if it is skipped."""
        passed = f"coalesce({self.passes()}, false)"
        if self.where is None:
            return passed
        return (
            f"CASE WHEN {self.where} THEN {passed} ELSE {'true' if filtered_rows == 'passed' else 'NULL'} END"
        )


@dataclass(frozen=True)
class PreparedRule:
    """A rule whose measurements have been asked for."""

    judge: Callable[[], LocalOutcome]
    """To be called after the scan. May raise `EvaluationError`."""
    metrics: Sequence[Metric] = ()
    rows: RowTest | None = None
    marks_rows: bool = True
    """False where Glue can judge rows, inside a composite, but lists the rule itself as skipped."""

    def evaluate(self) -> LocalOutcome:
        try:
            return self.judge()
        except EvaluationError as error:
            return LocalOutcome("Error", str(error))


def error_rule(reason: str, rows: RowTest | None = None) -> PreparedRule:
    """Returns a rule whose outcome is `Error`, for this reason."""
    return PreparedRule(lambda: LocalOutcome("Error", reason), rows=rows)


@dataclass(frozen=True)
class Context:
    """Everything that a rule can use while it is prepared and judged."""

    plan: Plan
    db: Database
    scanner: Scanner
    datasets: Mapping[str, Dataset]
    sql: SparkSql
    storage: Storage
    history: History
    now: datetime
    version_columns: Sequence[str] = ()
    """For change data, SQL for the columns that tell the versions of one primary key apart."""
    taken: Mapping[PlanRule, str] = field(default_factory=dict)
    """In a backtest, by rule of uniqueness: SQL that is true of a row whose value an earlier batch has landed."""
    checksums: dict[tuple[str, str], str] = field(default_factory=dict)

    @property
    def data(self) -> Dataset:
        return self.datasets[PRIMARY]

    def dataset(self, alias: str) -> Dataset:
        if alias not in self.datasets:
            hint = did_you_mean(alias, self.datasets) or f" Pass it: --reference {alias}=PATH"
            raise EvaluationError(f"There is no reference dataset `{alias}`.{hint}")
        return self.datasets[alias]

    def where(self, rule: Rule) -> str | None:
        return None if rule.where is None else self.sql.filter(rule.where)

    def judge(self, metric: Metric, condition: Condition | None, *, filtered: bool = False) -> LocalOutcome:
        """Compares a metric with a condition. With no condition, it must be 1."""
        value = metric.read()
        if value is None:
            # As in Deequ, a filter that leaves nothing to measure leaves nothing to break the rule.
            return PASSED if filtered else LocalOutcome("Failed", "There is no value to measure.")
        measured = f"{_short(metric.name)} is {value:.10g}"
        if condition is None:
            return PASSED if value == 1 else LocalOutcome("Failed", f"{measured}, not 1.")
        points = []
        if uses_history(condition):
            points = self.history.points(metric.series, with_breached=not self.plan.exclude_breached_runs)
        bounds = [
            conditions.number(operand, [past for _, past in reversed(points)])
            for operand in condition.operands
        ]
        if conditions.holds(condition.operator, value, bounds):
            if uses_history(condition) and not points:
                return LocalOutcome("Passed", "Not judged: with no earlier run (--history), `last()` is 0.")
            return PASSED
        reason = f"{measured}, and must be {emit_condition(condition)}"
        if uses_history(condition):
            reason += f", which comes to {' and '.join(f'{bound:.10g}' for bound in bounds)}"
            reason += "" if points else " with no history"
        return LocalOutcome("Failed", f"{reason}.")

    def share_of_rows(
        self,
        metric_name: str,
        rows: RowTest,
        condition: Condition | None,
        *,
        detail: str = "",
        also: Sequence[Metric] = (),
        passes_when_empty: bool = False,
        good: Count | None = None,
    ) -> PreparedRule:
        """Prepares a rule on the share of rows that pass a test. With no condition, all of them must.

        `good` counts them, where the caller knows a faster way.
        """
        total = self.scanner.count(self.data, rows.where)
        passing = good or self.scanner.count(self.data, both(rows.where, rows.passes()))
        share = Metric(metric_name, lambda: passing() / total() if total() else None, detail)

        def judge() -> LocalOutcome:
            if not total():
                return (
                    PASSED
                    if rows.where or passes_when_empty
                    else LocalOutcome("Failed", "There are no rows.")
                )
            outcome = self.judge(share, condition)
            if outcome.passed:
                return outcome
            bad = f"{total() - passing():,} of {total():,} rows fail."
            return LocalOutcome("Failed", f"{outcome.reason} {bad}" if condition else bad)

        return PreparedRule(judge, (share, *also), rows)


def detail_of(rule: Rule, *, with_condition: bool = False) -> str:
    condition = emit_condition(rule.condition) if with_condition and rule.condition else ""
    return (condition + (f" where {rule.where}" if rule.where else "")).strip()


def _short(metric_name: str) -> str:
    return metric_name.rpartition(".")[2]
