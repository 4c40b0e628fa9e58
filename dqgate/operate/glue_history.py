"""Reads what Glue keeps of a contract's evaluations: results, statistics and their annotations."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from dqgate.operate.account import DeployedContract
from dqgate_runtime.glue_results import all_pages, is_from

if TYPE_CHECKING:
    from types_boto3_glue.literals import InclusionAnnotationValueType as Annotation
    from types_boto3_glue.type_defs import DataQualityResultTypeDef as GlueResult
    from types_boto3_glue.type_defs import StatisticSummaryTypeDef as GlueStatistic

_PAGE_SIZE = 1000
_RESULTS_PER_CALL = 100


def results(contract: DeployedContract, since: datetime, limit: int | None = None) -> list[GlueResult]:
    """Returns the contract's results, newest first, without those of replays, audits and other rulesets."""
    glue = contract.clients.glue
    criteria = {**contract.runner.results_filter(), "StartedAfter": since}
    listed = all_pages(glue.list_data_quality_results, "Results", Filter=criteria, MaxResults=_PAGE_SIZE)
    newest = sorted(listed, key=lambda result: result.get("StartedOn", since), reverse=True)[:limit]
    ids = [result["ResultId"] for result in newest]
    chunks = (ids[start : start + _RESULTS_PER_CALL] for start in range(0, len(ids), _RESULTS_PER_CALL))
    team_job = contract.registration.team_job
    context = (team_job and team_job.evaluation_context) or contract.registration.ruleset_name
    found = [
        result
        for chunk in chunks
        for result in glue.batch_get_data_quality_result(ResultIds=chunk)["Results"]
        if is_from(result, context)
    ]
    return sorted(found, key=lambda result: result.get("StartedOn", since), reverse=True)


def run_id(result: GlueResult) -> str:
    return result.get("JobRunId") or result.get("RulesetEvaluationRunId") or result["ResultId"]


def statistics(contract: DeployedContract, result: GlueResult) -> list[GlueStatistic]:
    """Returns the statistics that a result measured. One without a profile measured none."""
    if "ProfileId" not in result:
        return []
    listing = contract.clients.glue.list_data_quality_statistics
    return list(all_pages(listing, "Statistics", ProfileId=result["ProfileId"], MaxResults=_PAGE_SIZE))


def annotation(statistic: GlueStatistic) -> Annotation:
    """Returns whether Glue learns from this point, which it does unless told otherwise."""
    given = statistic.get("InclusionAnnotation")
    return given.get("Value", "INCLUDE") if given else "INCLUDE"
