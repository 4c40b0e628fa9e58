"""Internal. Evaluates a contract's rules and analyzers on opened datasets, and reaches the verdict."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from dqgate.contract import Contract
from dqgate.dqdl import Analyzer, emit
from dqgate.lint.engine import rule_errors
from dqgate.local import rows, rules
from dqgate.local.database import EvaluationError
from dqgate.local.result import AnalyzerReport, Distribution, Observation, RuleReport
from dqgate.local.rules import analyzers, keys, own_rules, schema
from dqgate.local.rules.base import Context, LocalOutcome, Metric, PreparedRule, RowTest
from dqgate_runtime.plan import WELL_FORMED, PlanRule, without_labels
from dqgate_runtime.verdict import RowCounts, RuleOutcome, decide, quarantining_rules

# Glue looks for anomalies neither in files nor in the share of rows that comply with a rule.
_UNWATCHED = re.compile(r"^Dataset\.\*\.\w*File|\.Compliance$")
# A backtest evaluates the same one or two contracts on every batch.
_rule_errors = lru_cache(maxsize=2)(rule_errors)


@dataclass
class _PreparedAnalyzer:
    """An analyzer whose measurements have been asked for."""

    analyzer: Analyzer
    metrics: list[Metric] = field(default_factory=list)
    distributions: dict[str, Callable[[], Distribution]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class ContractEvaluation:
    """Evaluates a contract on construction, and then gives its verdict, reports and rows."""

    def __init__(self, contract: Contract, context: Context) -> None:
        self._context = context
        self._prepared = self._prepare_rules(contract)
        self._lint_errors = {
            context.plan.rules[index]: error for index, error in _rule_errors(contract).items()
        }
        self._analyzers = [self._prepare_analyzer(analyzer) for analyzer in contract.analyzers]
        total = context.scanner.count(context.data)
        context.scanner.run()

        self._outcomes = {rule: self._outcome(rule, prepared) for rule, prepared in self._prepared.items()}
        for rule in (*context.plan.implied_rules, WELL_FORMED):  # these are listed only when they fail
            if self._outcomes[rule].outcome == "Passed":
                del self._prepared[rule], self._outcomes[rule]
        outcomes = list(self._outcomes.values())

        self._quarantining = [
            self._prepared[rule].rows for rule in quarantining_rules(context.plan, outcomes)
        ]
        self.verdict = decide(context.plan, outcomes, RowCounts(total(), self._count_quarantined()))

    def rule_reports(self) -> tuple[RuleReport, ...]:
        failed = {
            rule: prepared.rows
            for rule, prepared in self._prepared.items()
            if prepared.rows and self._outcomes[rule].outcome == "Failed"
        }
        samples = dict(zip(failed, rows.samples(list(failed.values()), self._context), strict=True))
        return tuple(
            RuleReport(
                result.rule.text,
                result.severity,
                result.outcome,
                result.metrics,
                result.reason,
                samples.get(result.rule, ()),
                result.rule.kind == "dqdl",
            )
            for result in self.verdict.results
        )

    def analyzer_reports(self) -> tuple[AnalyzerReport, ...]:
        reports = []
        for prepared in self._analyzers:
            problems = list(prepared.problems)
            metrics = {metric.name: value for metric, value in _read(prepared.metrics, problems)}
            reports.append(AnalyzerReport(emit(prepared.analyzer), metrics, " ".join(problems) or None))
        return tuple(reports)

    def distributions(self) -> dict[str, Distribution]:
        return {
            column: read() for prepared in self._analyzers for column, read in prepared.distributions.items()
        }

    def statistics(self) -> dict[str, float]:
        """Returns the metrics that the history keeps."""
        return {metric.series: value for metric, value in _read(self._metrics(), []) if math.isfinite(value)}

    def anomalies(self) -> tuple[Observation, ...]:
        if self._context.plan.anomalies == "off":
            return ()
        watched = {
            metric.series: metric
            for metric, _ in _read(self._metrics(), [])
            if not _UNWATCHED.search(metric.name)
        }
        observations = (analyzers.observe(metric, self._context) for metric in watched.values())
        return tuple(observation for observation in observations if observation and observation.anomalous)

    def quarantined(self) -> str:
        """Returns SQL that is true of the rows that would be quarantined."""
        is_split = self.verdict.disposition == "split"
        return rows.fails_any([test for test in self._quarantining if test]) if is_split else "false"

    def write_rows(self, path: Path, *, only_quarantined: bool = False) -> None:
        tests = {without_labels(rule.text): self._row_test(rule) for rule in self._prepared}
        only = self.quarantined() if only_quarantined else "true"
        rows.write_outcomes(path, tests, self._context, only, with_texts=only_quarantined)

    def _prepare_rules(self, contract: Contract) -> dict[PlanRule, PreparedRule]:
        context = self._context
        trees = {
            rule: compiled.tree for rule, compiled in zip(context.plan.rules, contract.rules, strict=False)
        }

        def prepare(rule: PlanRule) -> PreparedRule:
            if rule.kind != "dqdl":
                return own_rules.prepare(rule, context)
            if rule.unique_columns and context.version_columns:
                return own_rules.unique_across_versions(rule, context)
            if rule.about_schema and rule.scope == "batch":
                return schema.for_each_file(partial(rules.prepare, trees[rule]), context)
            prepared = rules.prepare(trees[rule], context)
            return (
                keys.against_target(prepared, taken, context)
                if (taken := context.taken.get(rule))
                else prepared
            )

        return {rule: prepare(rule) for rule in context.plan.all_rules}

    def _prepare_analyzer(self, analyzer: Analyzer) -> _PreparedAnalyzer:
        prepared = _PreparedAnalyzer(analyzer)
        for rule in analyzers.expanded(analyzer, self._context):
            try:
                if rule.type == "Distribution":
                    column = self._context.data.require(rule.arguments[0])
                    prepared.distributions[column.name] = analyzers.distribution(rule, self._context)
                else:
                    prepared.metrics += analyzers.metrics(rule, self._context, rules.prepare)
            except EvaluationError as error:
                prepared.problems.append(str(error))
        return prepared

    def _outcome(self, rule: PlanRule, prepared: PreparedRule) -> RuleOutcome:
        outcome = prepared.evaluate()
        if (error := self._lint_errors.get(rule)) and outcome.outcome != "Error":
            reasons = (
                outcome.reason if not outcome.passed else None,
                f"Lint calls this rule an error: {error.message}",
            )
            outcome = LocalOutcome("Error" if outcome.passed else "Failed", " ".join(filter(None, reasons)))
        metrics = {metric.name: value for metric, value in _read(prepared.metrics, [])}
        return RuleOutcome(rule.text, outcome.outcome, metrics, outcome.reason)

    def _count_quarantined(self) -> int:
        """Counts the rows to quarantine. It is zero if a failed rule marks no row, as that rule would still fail."""
        tests = [test for test in self._quarantining if test]
        if not tests or len(tests) < len(self._quarantining):
            return 0
        scanner, data = self._context.scanner, self._context.data
        each, together = (
            [scanner.count(data, rows.fails(test)) for test in tests],
            scanner.count(data, rows.fails_any(tests)),
        )
        scanner.run()
        return together() if all(count() for count in each) else 0

    def _row_test(self, rule: PlanRule) -> RowTest | None:
        prepared = self._prepared[rule]
        # A rule that could not be evaluated marks no rows, unless it was set up to mark them all.
        if self._outcomes[rule].outcome == "Error" and prepared.metrics:
            return None
        return prepared.rows if prepared.marks_rows else None

    def _metrics(self) -> list[Metric]:
        groups: Sequence[PreparedRule | _PreparedAnalyzer] = (*self._prepared.values(), *self._analyzers)
        return [metric for group in groups for metric in group.metrics]


def _read(metrics: Iterable[Metric], problems: list[str]) -> list[tuple[Metric, float]]:
    """Returns the metrics that have a value, with it. Adds the error of each that failed to `problems`."""
    found = []
    for metric in metrics:
        try:
            if (value := metric.read()) is not None:
                found.append((metric, value))
        except EvaluationError as error:
            problems.append(str(error))
    return found
