"""What Glue Data Quality does around its engine: it keeps results and statistics, and publishes metrics and events."""

from __future__ import annotations

import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from dqgate.local import CheckResult
from dqgate_sandbox.arns import Env, Json
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.errors import AwsError
from dqgate_sandbox.events.delivery import Events
from dqgate_sandbox.glue import engine
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.iam.statements import AccessRequest

_NAMESPACE = "Glue Data Quality"
_RESULTS = {"Passed": "PASS", "Failed": "FAIL", "Error": "ERROR"}
_LONGEST_TEXT = 2048


@dataclass(frozen=True)
class EvaluationOrigin:
    """The job run or catalog run for which rules are evaluated."""

    principal: Principal
    env: Env
    ruleset_name: str
    result_fields: Json
    event_context: Json
    dimensions: dict[str, str]
    """Of Glue's metrics. They also tell one history of statistics from another."""
    keeps_result: bool = True
    sends_metrics: bool = True


@dataclass
class _StoredResult:
    origin: EvaluationOrigin
    result: Json
    profile: Json
    excluded: set[str] = field(default_factory=set)
    """The ids of the statistics that Glue must not learn from."""

    @property
    def statistics(self) -> dict[str, str]:
        """Their names, by their ids."""
        return {_statistic_id(name): name for name in self.profile["statistics"]}

    def training_profile(self) -> Json:
        values = self.profile["statistics"].items()
        return self.profile | {
            "is_normal": True,  # Glue learns from a run that failed, unless it is annotated
            "statistics": {name: value for name, value in values if _statistic_id(name) not in self.excluded},
        }


class ResultStore:
    """Evaluates rulesets, keeps their results, and answers Glue's calls on them."""

    def __init__(self, endpoint: Endpoint, events: Events) -> None:
        self._endpoint, self._events = endpoint, events
        self._stored: list[_StoredResult] = []

    def evaluate(
        self, origin: EvaluationOrigin, request: engine.EngineRequest
    ) -> tuple[engine.EngineOutput, Json]:
        """Evaluates a ruleset and publishes the outcome. Returns it, and the result as the API gives it."""
        started, env = time.time(), origin.env
        earlier = (
            kept
            for kept in self._stored
            if (kept.origin.env, kept.origin.dimensions) == (env, origin.dimensions)
        )
        history = [kept.training_profile() for kept in earlier]
        evaluated = engine.evaluate(request, history, self._endpoint.session(origin.principal, env.region))
        result = {
            "ResultId": f"dqresult-{secrets.token_hex(20)}",
            "ProfileId": f"dqprofile-{secrets.token_hex(20)}",
            "RulesetName": origin.ruleset_name,
            "StartedOn": started,
            "CompletedOn": time.time(),
            **origin.result_fields,
            **_findings(evaluated.checked),
        }
        if request.counts_rows:
            total, failed = evaluated.checked.rows.total, evaluated.rows_failed
            counts = {"Processed": total, "Passed": total - failed, "Failed": failed}
            result["AggregatedMetrics"] = {f"TotalRows{name}": float(count) for name, count in counts.items()}
        if origin.keeps_result:
            publishing = AccessRequest("glue:PublishDataQuality", env.arn("glue", "dataQualityRuleset/*"))
            self._endpoint.authorize(origin.principal, publishing, env.region)
            self._stored.append(_StoredResult(origin, result, evaluated.profile))
        if origin.sends_metrics:  # without which Glue sends no event either
            self._announce(origin, result)
        return evaluated, result

    def _announce(self, origin: EvaluationOrigin, result: Json) -> None:
        putting = AccessRequest("cloudwatch:PutMetricData", "*", {"cloudwatch:namespace": _NAMESPACE})
        self._endpoint.authorize(origin.principal, putting, origin.env.region)
        passed = sum(rule["Result"] == "PASS" for rule in result["RuleResults"])
        failed = len(result["RuleResults"]) - passed
        for name, count in (("passed", passed), ("failed", failed)):
            self._endpoint.emulator.count(
                origin.env, _NAMESPACE, f"glue.data.quality.rules.{name}", count, origin.dimensions
            )
        detail = {
            "context": origin.event_context,
            "resultId": result["ResultId"],
            "rulesetNames": [origin.ruleset_name],
            "state": "FAILED" if failed else "SUCCEEDED",
            "score": result["Score"],
            "numRulesSucceeded": passed,
            "numRulesFailed": failed,
            "numRulesSkipped": 0,
        }
        self._events.emit(
            origin.env, "aws.glue-dataquality", "Data Quality Evaluation Results Available", detail
        )

    # The API

    def get_data_quality_result(self, call: AwsCall) -> Json:
        return self._find(call, "ResultId", call.params["ResultId"]).result

    def batch_get_data_quality_result(self, call: AwsCall) -> Json:
        found = {kept.result["ResultId"]: kept.result for kept in self._stored if kept.origin.env == call.env}
        wanted = call.params["ResultIds"]
        return {
            "Results": [found[result_id] for result_id in wanted if result_id in found],
            "ResultsNotFound": [result_id for result_id in wanted if result_id not in found],
        }

    def list_data_quality_results(self, call: AwsCall) -> Json:
        wanted = call.params.get("Filter", {})

        def is_wanted(result: Json) -> bool:
            return (
                all(result.get(key) == wanted[key] for key in ("JobName", "JobRunId") if key in wanted)
                and ("DataSource" not in wanted or _table_of(result) == _table_of(wanted))
                and wanted.get("StartedAfter", 0)
                < result["StartedOn"]
                < wanted.get("StartedBefore", float("inf"))
            )

        own = (kept.result for kept in reversed(self._stored) if kept.origin.env == call.env)
        return {"Results": list(filter(is_wanted, own))}

    def list_data_quality_statistics(self, call: AwsCall) -> Json:
        kept = self._find(call, "ProfileId", call.params["ProfileId"])
        return {"Statistics": [_statistic(kept, statistic_id) for statistic_id in kept.statistics]}

    def put_data_quality_profile_annotation(self, call: AwsCall) -> Json:
        kept = self._find(call, "ProfileId", call.params["ProfileId"])
        kept.excluded = set(kept.statistics if call.params["InclusionAnnotation"] == "EXCLUDE" else ())
        return {}

    def batch_put_data_quality_statistic_annotation(self, call: AwsCall) -> Json:
        for annotation in call.params["InclusionAnnotations"]:
            excluded = self._find(call, "ProfileId", annotation["ProfileId"]).excluded
            mark = excluded.add if annotation["InclusionAnnotation"] == "EXCLUDE" else excluded.discard
            mark(annotation["StatisticId"])
        return {"FailedInclusionAnnotations": []}

    def get_data_quality_model(self, call: AwsCall) -> Json:
        raise AwsError(
            "EntityNotFoundException", "The sandbox trains no model: it judges from the history itself."
        )

    def _find(self, call: AwsCall, key: str, value: str) -> _StoredResult:
        for kept in self._stored:
            if kept.origin.env == call.env and kept.result[key] == value:
                return kept
        raise AwsError("EntityNotFoundException", f"There is no result with the {key} {value}.")


def _findings(checked: CheckResult) -> Json:
    rules = [
        {
            "Name": f"Rule_{number}",
            "Description": rule.rule[:_LONGEST_TEXT],
            "EvaluatedRule": rule.rule[:_LONGEST_TEXT],
            "Result": _RESULTS[rule.outcome],
            "EvaluatedMetrics": _measured(rule.metrics),
            **({"EvaluationMessage": rule.reason[:_LONGEST_TEXT]} if rule.reason else {}),
        }
        for number, rule in enumerate((rule for rule in checked.rules if rule.scored), 1)
    ]
    analyzers = [
        {
            "Name": f"Analyzer_{number}",
            "Description": analyzer.analyzer,
            "EvaluatedMetrics": _measured(analyzer.metrics),
        }
        for number, analyzer in enumerate(checked.analyzers, 1)
    ]
    observations = [
        {
            "Description": f"{anomaly.metric} of {anomaly.value:g} is outside {anomaly.lower:g} to {anomaly.upper:g}.",
            "MetricBasedObservation": {
                "MetricName": anomaly.metric,
                "StatisticId": _statistic_id(anomaly.metric),
                "MetricValues": {
                    "ActualValue": anomaly.value,
                    "ExpectedValue": anomaly.expected,
                    "LowerLimit": anomaly.lower,
                    "UpperLimit": anomaly.upper,
                },
            },
        }
        for anomaly in checked.anomalies
    ]
    score = sum(rule["Result"] == "PASS" for rule in rules) / len(rules) if rules else 1.0
    return {"Score": score, "RuleResults": rules, "AnalyzerResults": analyzers, "Observations": observations}


def _measured(metrics: Mapping[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if value is not None}


def _statistic_id(name: str) -> str:
    return f"dqstatistic-{hashlib.sha256(name.encode()).hexdigest()[:40]}"


def _statistic(kept: _StoredResult, statistic_id: str) -> Json:
    name = kept.statistics[statistic_id]  # such as Column.amount.Mean
    level, _, rest = name.partition(".")
    columns, _, statistic = rest.rpartition(".")
    return {
        "StatisticId": statistic_id,
        "ProfileId": kept.result["ProfileId"],
        "StatisticName": statistic,
        "EvaluationLevel": level,
        "ColumnsReferenced": [] if columns == "*" else columns.split(","),
        "DoubleValue": kept.profile["statistics"][name],
        "RecordedOn": kept.result["StartedOn"],
        "InclusionAnnotation": {"Value": "EXCLUDE" if statistic_id in kept.excluded else "INCLUDE"},
    }


def _table_of(described: Json) -> list[tuple[str, str]]:
    return [(table["DatabaseName"], table["TableName"]) for table in described.get("DataSource", {}).values()]
