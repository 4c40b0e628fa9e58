"""Lists the anomalies that Glue observed, and chooses which runs its model learns from."""

from __future__ import annotations

import math
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dqgate.operate import glue_history
from dqgate.operate.account import DeployedContract, Json
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.errors import InputError, UnfinishedError, did_you_mean

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient
    from types_boto3_glue.literals import InclusionAnnotationValueType as Annotation
    from types_boto3_glue.type_defs import DatapointInclusionAnnotationTypeDef
    from types_boto3_glue.type_defs import DataQualityResultTypeDef as GlueResult
    from types_boto3_glue.type_defs import StatisticSummaryTypeDef as GlueStatistic


def observations(contract: DeployedContract, since: datetime) -> Iterator[Json]:
    """Yields Glue's observations, newest first, as the JSON of `dqgate anomalies`."""
    for result in glue_history.results(contract, since):
        if not result.get("Observations"):
            continue
        points = {point.get("StatisticId"): point for point in glue_history.statistics(contract, result)}
        for observation in result["Observations"]:
            metric = observation.get("MetricBasedObservation", {})
            values = metric.get("MetricValues", {})
            yield {
                "contract": contract.name,
                "gate_id": contract.id,
                "run_id": glue_history.run_id(result),
                "at": result.get("StartedOn", since).astimezone(UTC).isoformat(),
                "statistic": metric.get("MetricName"),
                "statistic_id": metric.get("StatisticId"),
                "profile_id": result.get("ProfileId"),
                "actual": _finite(values.get("ActualValue")),
                "expected": _finite(values.get("ExpectedValue")),
                "lower_limit": _finite(values.get("LowerLimit")),
                "upper_limit": _finite(values.get("UpperLimit")),
                "excluded": glue_history.annotation(points.get(metric.get("StatisticId"), {})) == "EXCLUDE",
                "description": observation.get("Description"),
                "suggested_rules": metric.get("NewRules", []),
            }


def annotate(
    contract: DeployedContract, runs: Sequence[str], statistic: str | None, value: Annotation, since: datetime
) -> Json:
    """Marks one statistic of these runs, or all of theirs. Nothing is marked unless every name is found."""
    glue, started = contract.clients.glue, contract.gate.clock()
    results = [result for result in glue_history.results(contract, since) if "ProfileId" in result]
    chosen = {
        result["ProfileId"]: result for result in (_find_result(contract, results, run) for run in runs)
    }
    points = [point for result in chosen.values() for point in _points(contract, result, statistic)]
    latest = results[0]

    # One request takes one statistic, across any number of runs.
    requests: dict[str, dict[str, Annotation]] = {point["StatisticId"]: {} for point in points}
    if statistic is None:
        for profile_id in chosen:
            glue.put_data_quality_profile_annotation(ProfileId=profile_id, InclusionAnnotation=value)
    else:
        for point in points:
            requests[point["StatisticId"]][point["ProfileId"]] = value
    # Glue's model takes up changes to earlier runs only when the inputs of the latest run are saved.
    if latest["ProfileId"] not in chosen:
        for point in glue_history.statistics(contract, latest):
            if point.get("StatisticId") in requests:
                requests[point["StatisticId"]][latest["ProfileId"]] = glue_history.annotation(point)
    _send(glue, requests)
    if value == "INCLUDE":
        Baseline(contract.gate, contract.plan, glue).readmit(
            [glue_history.run_id(result) for result in chosen.values()]
        )
    return {
        "contract": contract.name,
        "gate_id": contract.id,
        "excluded": value == "EXCLUDE",
        "run_ids": [glue_history.run_id(result) for result in chosen.values()],
        "statistic": statistic,
        "points": len(points),
        "retraining": _retraining(glue, latest, started),
    }


def _find_result(contract: DeployedContract, results: list[GlueResult], wanted: str) -> GlueResult:
    found = [result for result in results if wanted and glue_history.run_id(result).startswith(wanted)]
    if len(found) > 1:
        raise InputError(
            f"{len(found)} runs of {contract.name} have an id that begins with {wanted}. Give more of it."
        )
    if not found:
        raise InputError(
            f"Glue has no statistics of a run `{wanted}` of {contract.name}. "
            "`dqgate anomalies` and `dqgate status` show run ids. For an older run, raise --since."
        )
    return found[0]


def _points(contract: DeployedContract, result: GlueResult, wanted: str | None) -> list[GlueStatistic]:
    points: list[GlueStatistic] = [
        {**point, "ProfileId": result["ProfileId"]}
        for point in glue_history.statistics(contract, result)
        if "StatisticId" in point
    ]
    if wanted is None:
        return points
    observed = (
        observation.get("MetricBasedObservation", {}) for observation in result.get("Observations", ())
    )
    ids = {wanted, *(metric.get("StatisticId") for metric in observed if metric.get("MetricName") == wanted)}
    found = [point for point in points if point["StatisticId"] in ids] or [
        point for point in points if _name(point) == wanted
    ]
    run = glue_history.run_id(result)
    if len(found) > 1:
        choices = ", ".join(point["StatisticId"] for point in found)
        raise InputError(f"Run {run} measured {wanted} more than once. Name one by its id: {choices}.")
    if not found:
        known = sorted({_name(point) for point in points})
        hint = did_you_mean(wanted, known) or f" It has: {', '.join(known) or 'none'}."
        raise InputError(f"Run {run} has no statistic {wanted}.{hint}")
    return found


def _name(statistic: GlueStatistic) -> str:
    """Names a statistic as Glue's metrics do, such as `Column.amount.Mean` or `Dataset.*.RowCount`."""
    columns = ",".join(statistic.get("ColumnsReferenced", ())) or "*"
    return f"{statistic.get('EvaluationLevel')}.{columns}.{statistic.get('StatisticName')}"


def _send(glue: GlueClient, requests: dict[str, dict[str, Annotation]]) -> None:
    failures = []
    for statistic_id, by_profile in requests.items():
        annotations: list[DatapointInclusionAnnotationTypeDef] = [
            {"ProfileId": profile_id, "StatisticId": statistic_id, "InclusionAnnotation": value}
            for profile_id, value in by_profile.items()
        ]
        if annotations:
            reply = glue.batch_put_data_quality_statistic_annotation(
                InclusionAnnotations=annotations, ClientToken=uuid.uuid4().hex
            )
            failures += reply.get("FailedInclusionAnnotations", [])
    if failures:
        reasons = "; ".join(
            dict.fromkeys(failure.get("FailureReason", "no reason given") for failure in failures)
        )
        raise UnfinishedError(
            f"Glue refused {len(failures)} of the annotations: {reasons}. The command is safe to repeat."
        )


def _retraining(glue: GlueClient, latest: GlueResult, since: datetime) -> str | None:
    """Returns the state of a training that began after `since`, if Glue reports one."""
    try:
        model = glue.get_data_quality_model(ProfileId=latest["ProfileId"])
    except glue.exceptions.EntityNotFoundException:  # there is no model before the third run
        return None
    is_new = model.get("Status") == "RUNNING" or ("StartedOn" in model and model["StartedOn"] >= since)
    return model["Status"].lower() if is_new and "Status" in model else None


def _finite(value: float | None) -> float | None:
    """Returns None for NaN and infinity, which JSON cannot hold."""
    return value if value is not None and math.isfinite(value) else None
