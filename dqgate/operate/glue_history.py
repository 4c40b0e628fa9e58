"""Reads what Glue keeps of a contract's evaluations: results, statistics and their annotations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dqgate.operate.account import DeployedContract

if TYPE_CHECKING:
    from types_boto3_glue.literals import InclusionAnnotationValueType as Annotation
    from types_boto3_glue.type_defs import DataQualityResultTypeDef as GlueResult
    from types_boto3_glue.type_defs import StatisticSummaryTypeDef as GlueStatistic

_RESULTS_PER_CALL = 100


def results(contract: DeployedContract, since: datetime, limit: int | None = None) -> list[GlueResult]:
    """Returns the contract's results, newest first, without those of replays, audits and other rulesets."""
    glue = contract.clients.glue
    criteria = {**contract.runner.results_filter(), "StartedAfter": since}
    listed = _pages(glue.list_data_quality_results, "Results", Filter=criteria)
    newest = sorted(listed, key=lambda result: result.get("StartedOn", since), reverse=True)[:limit]
    ids = [result["ResultId"] for result in newest]
    chunks = (ids[start : start + _RESULTS_PER_CALL] for start in range(0, len(ids), _RESULTS_PER_CALL))
    team_job = contract.registration.team_job
    context = (team_job and team_job.evaluation_context) or contract.registration.ruleset_name
    found = [
        result
        for chunk in chunks
        for result in glue.batch_get_data_quality_result(ResultIds=chunk)["Results"]
        if context in (result.get("EvaluationContext"), result.get("RulesetName"))
    ]
    return sorted(found, key=lambda result: result.get("StartedOn", since), reverse=True)


def run_id(result: GlueResult) -> str:
    return result.get("JobRunId") or result.get("RulesetEvaluationRunId") or result["ResultId"]


def statistics(contract: DeployedContract, result: GlueResult) -> list[GlueStatistic]:
    """Returns the statistics that a result measured. One without a profile measured none."""
    if "ProfileId" not in result:
        return []
    glue = contract.clients.glue
    return list(_pages(glue.list_data_quality_statistics, "Statistics", ProfileId=result["ProfileId"]))


def annotation(statistic: GlueStatistic) -> Annotation:
    """Returns whether Glue learns from this point, which it does unless told otherwise."""
    given = statistic.get("InclusionAnnotation")
    return given.get("Value", "INCLUDE") if given else "INCLUDE"


def _pages(call: Callable[..., Any], key: str, **request: Any) -> Iterator[Any]:
    """Yields the items of every page, as botocore has no paginator for Glue's data quality calls."""
    while True:
        page = call(**request, MaxResults=1000)
        yield from page.get(key, ())
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]
