"""Calls Glue's API for what `process_rows` does not return: analyzers' statistics, and observations."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore.config import Config

from dqgate_glue.failures import tolerated
from dqgate_runtime import glue_results
from dqgate_runtime.aws import Clients
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.plan import Plan
from dqgate_runtime.verdict import Verdict, counts_as_normal

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient

_PATIENT = Config(retries={"mode": "standard", "max_attempts": 8}, max_pool_connections=16)
_PAUSES = (0, 1, 2, 4, 8)
_KEPT = ("ProfileId", "AnalyzerResults", "Observations")

# The boto3 of Glue 5.0 is older than these parts of the API, and drops the fields that it does not know.
_TEXT = {"shape": "GenericString"}
_NEWER_SHAPES = {
    "DqgateTexts": {"type": "list", "member": _TEXT},
    "DqgateCounts": {"type": "list", "member": {"shape": "Long"}},
    "DqgateDistribution": {
        "type": "structure",
        "members": {"BinEdges": {"shape": "DqgateTexts"}, "Count": {"shape": "DqgateCounts"}},
    },
    "DqgateDistributions": {"type": "map", "key": _TEXT, "value": {"shape": "DqgateDistribution"}},
    "DqgateAnnotation": {"type": "structure", "members": {"ProfileId": _TEXT, "InclusionAnnotation": _TEXT}},
}
_NEWER_MEMBERS = {
    ("GetDataQualityResultResponse", "ProfileId"): _TEXT,
    ("MetricBasedObservation", "StatisticId"): _TEXT,
    ("DataQualityAnalyzerResult", "EvaluatedDistributions"): {"shape": "DqgateDistributions"},
}
_ANNOTATE = {
    "name": "PutDataQualityProfileAnnotation",
    "http": {"method": "POST", "requestUri": "/"},
    "input": {"shape": "DqgateAnnotation"},
}


def job_clients() -> Clients:
    """Returns AWS clients that retry patiently, and know the parts of Glue's API that the job needs."""
    session = botocore.session.get_session()
    # The session's loader keeps this model, and makes the client from it.
    add_newer_parts(session.get_component("data_loader").load_service_model("glue", "service-2"))
    return Clients(boto3.Session(botocore_session=session), _PATIENT)


def add_newer_parts(model: dict[str, Any]) -> None:
    model["shapes"].update(_NEWER_SHAPES)
    for (shape, member), definition in _NEWER_MEMBERS.items():
        model["shapes"][shape]["members"].setdefault(member, definition)
    model["operations"].setdefault(_ANNOTATE["name"], _ANNOTATE)


@dataclass(frozen=True)
class GlueHistory:
    """What Glue keeps of one job's evaluations for one gate, as one run sees it."""

    glue: GlueClient
    gate: Gate
    plan: Plan
    job_name: str
    run_id: str
    """The job run's id, and after a `#` the use's number if a script uses one contract again."""

    @cached_property
    def baseline(self) -> Baseline:
        def find_profile(run_id: str) -> str | None:
            return self._newest_result(run_id).get("ProfileId")

        return Baseline(self.gate, self.plan, self.glue, find_profile)

    def review_result(self, verdict: Verdict, batch_id: str) -> dict[str, Any]:
        """Returns Glue's statistics and observations, and settles the run's place in the baseline.

        Neither bears on this verdict, so a failure here is only logged.
        """
        plan, findings = self.plan, {}
        if plan.anomalies != "off" or plan.analyzers or not counts_as_normal(verdict):
            with tolerated("read Glue's statistics and observations"):
                findings = self._findings()
        with tolerated("settle this run's place in Glue's history"):
            self.baseline.settle(self.run_id, verdict, findings.get("ProfileId"), batch_id)
        return findings

    def _findings(self) -> dict[str, Any]:
        # Glue does not say how soon a result is listed.
        for pause in _PAUSES:
            time.sleep(pause)
            if result := self._newest_result(self.run_id):
                return {key: value for key, value in result.items() if key in _KEPT}
        raise UnfinishedError("Glue lists no result for this run.")

    def _newest_result(self, run_id: str) -> Mapping[str, Any]:
        results = glue_results.of_job_run(self.glue, self.job_name, run_id.partition("#")[0], self.gate.id)
        return max(results, key=lambda result: str(result.get("StartedOn")), default={})
