"""Asks Glue Data Quality to evaluate DQDL rules on a frame."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from dqgate_glue.engine.glue_api import GlueHistory
from dqgate_glue.formats.conversion import with_text_for_void
from dqgate_glue.frames import column
from dqgate_runtime.gate.record import utc_now
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.verdict import RuleOutcome

Purpose = Literal["batch", "table", "replay", "schema"]
"""Glue keeps history by job name and context. Only a batch's evaluation may feed dynamic rules, anomalies,
the alarm and the event rule, so the others get contexts of their own."""


@dataclass(frozen=True)
class GlueOutcomes:
    outcomes: list[RuleOutcome]
    row_outcomes: Callable[[], DataFrame] | None = None
    """Glue's rowLevelOutcomes. They cost another pass over the rows, so they are asked for only if needed."""


@dataclass(frozen=True)
class GlueEvaluator:
    glue_context: Any
    context: str
    """The evaluation context, which is the gate's id."""
    results_uri: str | None = None
    aggregated_metrics: bool = False
    history: GlueHistory | None = None
    """Keeps a rule from passing by what it has learnt from a breached run."""

    def evaluate(
        self,
        rows: DataFrame,
        plan: Plan,
        rules: Sequence[PlanRule],
        references: Mapping[str, DataFrame],
        purpose: Purpose = "batch",
    ) -> GlueOutcomes:
        """Evaluates the DQDL ones among `rules`, and for a batch, the plan's analyzers."""
        from awsgluedq.transforms import EvaluateDataQuality

        ruleset = plan.ruleset_of(rules, analyzers=purpose == "batch")
        if ruleset is None:
            return GlueOutcomes([])
        others = {alias: self._dynamic_frame(frame, plan, alias) for alias, frame in references.items()}
        history = self.history if purpose in ("batch", "table") else None
        if history:
            history.baseline.catch_up()
        began = utc_now()
        collection = EvaluateDataQuality().process_rows(
            frame=self._dynamic_frame(rows, plan, "primary"),
            ruleset=ruleset,
            publishing_options=self.publishing_options(purpose),
            additional_options=self.additional_options(plan, purpose),
            **({"additional_data_sources": others} if others else {}),
        )
        real_names = {alias: name for name, alias in _aliases(rows, plan).items()}

        def row_outcomes() -> DataFrame:
            frame: DataFrame = collection["rowLevelOutcomes"].toDF()
            return (
                frame.toDF(*(real_names.get(name, name) for name in frame.columns)) if real_names else frame
            )

        reported = collection["ruleOutcomes"].toDF().collect()
        outcomes = [_outcome(row.asDict(), real_names) for row in reported]
        if history:
            outcomes = history.baseline.review(history.run_id, began, outcomes)
        return GlueOutcomes(outcomes, row_outcomes)

    def publishing_options(self, purpose: Purpose) -> dict[str, Any]:
        options = {
            "dataQualityEvaluationContext": self.context
            if purpose == "batch"
            else f"{self.context}-{purpose}",
            "enableDataQualityCloudWatchMetrics": purpose == "batch",
            "enableDataQualityResultsPublishing": True,
        }
        return options | ({"resultsS3Prefix": self.results_uri} if self.results_uri else {})

    def additional_options(self, plan: Plan, purpose: Purpose) -> dict[str, str]:
        observes = plan.anomalies != "off" and purpose == "batch"
        options = {
            "performanceTuning.caching": "CACHE_NOTHING",  # the engine has its own cache
            # The job writes the gate itself, so an outage of Glue's publishing need not stop the data.
            "dataQualityResultsPublishing.strategy": "BEST_EFFORT",
            "compositeRuleEvaluation.method": plan.composite == "row" and "ROW",
            "rowLevelConfiguration.filteredRowLabel": plan.filtered_rows == "skipped" and "SKIPPED",
            "publishAggregatedMetrics.status": self.aggregated_metrics and "ENABLED",
            "observations.scope": observes and "ALL",
            "observations.mode": observes and plan.anomalies == "fixed" and "FIXED",
        }
        return {name: value for name, value in options.items() if isinstance(value, str)}

    def _dynamic_frame(self, frame: DataFrame, plan: Plan, name: str) -> Any:
        from awsglue.dynamicframe import DynamicFrame

        types = {field.name: as_glue_has_it(field.dataType) for field in frame.schema.fields}
        if any(field.dataType != types[field.name] for field in frame.schema.fields):
            frame = frame.select(*(column(field).cast(kind).alias(field) for field, kind in types.items()))
        if aliases := _aliases(frame, plan):
            frame = frame.toDF(*(aliases.get(field, field) for field in frame.columns))
        return DynamicFrame.fromDF(frame, self.glue_context, name)


def as_glue_has_it(data_type: T.DataType) -> T.DataType:
    """Returns the type in a DynamicFrame, which has no timestamp without a zone. Rules take a void for text."""
    return T.TimestampType() if isinstance(data_type, T.TimestampNTZType) else with_text_for_void(data_type)


def _aliases(frame: DataFrame, plan: Plan) -> dict[str, str]:
    """Returns a name for each column that has a dot, as Glue cannot evaluate a frame with one."""
    in_rules = {name.lower(): alias for name, alias in plan.column_aliases.items()}
    return {
        name: in_rules.get(name.lower())
        or f"{name.replace('.', '_')}_{hashlib.sha256(name.lower().encode()).hexdigest()[:6]}"
        for name in frame.columns
        if "." in name
    }


def _outcome(reported: Mapping[str, Any], real_names: Mapping[str, str]) -> RuleOutcome:
    def with_real_names(text: str) -> str:
        for alias, name in real_names.items():
            text = text.replace(alias, name)
        return text

    # A DynamicFrame may lack a column that is NULL throughout, as FailureReason is on a pass. It may also
    # turn the map of metrics into a struct with a field for every rule's metrics.
    reason, metrics = reported.get("FailureReason"), reported.get("EvaluatedMetrics") or {}
    if hasattr(metrics, "asDict"):
        metrics = {name: value for name, value in metrics.asDict().items() if value is not None}
    return RuleOutcome(
        reported["Rule"],
        reported["Outcome"],
        {with_real_names(name): value for name, value in metrics.items()},
        reason and with_real_names(reason),
    )
