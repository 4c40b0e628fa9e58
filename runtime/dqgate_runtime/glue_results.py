"""Fetches the results that Glue Data Quality has published, and reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dqgate_runtime.verdict import RuleOutcome

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient
    from types_boto3_glue.type_defs import GetDataQualityResultResponseTypeDef

LONGEST_REPORTED_RULE = 2048
"""The API's limit on a rule's text in a result, though a ruleset may hold longer ones."""

_OUTCOMES = {"PASS": "Passed", "FAIL": "Failed"}


def of_job_run(
    glue: GlueClient, job_name: str, run_id: str, context: str | None = None
) -> Iterator[GetDataQualityResultResponseTypeDef]:
    """Yields the results that a job run has published, in one evaluation context or in all."""
    of_run = {"JobName": job_name, "JobRunId": run_id}
    for listed in all_pages(glue.list_data_quality_results, "Results", Filter=of_run):
        result = glue.get_data_quality_result(ResultId=listed["ResultId"])
        if context is None or is_from(result, context):
            yield result


def all_pages(call: Callable[..., Any], key: str, **request: Any) -> Iterator[Any]:
    """Yields the items of every page, as boto3 has no paginator for Glue's data quality calls."""
    while True:
        page = call(**request)
        yield from page.get(key, ())
        if not page.get("NextToken"):  # a filtered page can be empty and still have a next one
            return
        request["NextToken"] = page["NextToken"]


def is_from(result: Mapping[str, Any], context: str) -> bool:
    return context in (result.get("EvaluationContext"), result.get("RulesetName"))


def rule_outcomes(result: Mapping[str, Any]) -> list[RuleOutcome]:
    return [
        RuleOutcome(
            # `Name` is only Rule_1, Rule_2 and so on.
            rule=rule.get("Description") or rule.get("EvaluatedRule") or rule.get("Name", ""),
            outcome=_OUTCOMES.get(rule.get("Result"), "Error"),
            metrics=rule.get("EvaluatedMetrics", {}),
            reason=rule.get("EvaluationMessage"),
        )
        for rule in result.get("RuleResults", ())
    ]


def anomalous_statistics(result: Mapping[str, Any]) -> list[str]:
    """Returns the names of the statistics on which Glue made an observation."""
    observed = (item.get("MetricBasedObservation", {}) for item in result.get("Observations", ()))
    return [observation["MetricName"] for observation in observed if "MetricName" in observation]
