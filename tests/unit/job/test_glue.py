"""What the job takes from Glue and gives to it."""

import base64
import copy
import json
from dataclasses import replace

import botocore.session
import pytest
from botocore.model import ServiceModel
from botocore.parsers import create_parser
from botocore.serialize import create_serializer

from dqgate import Contract
from dqgate_glue.arguments import Arguments
from dqgate_glue.deployment import Deployment, S3SourceSettings, S3TargetSettings
from dqgate_glue.engine import glue_api
from dqgate_glue.engine.evaluator import GlueEvaluator
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError

DEPLOYMENT = Deployment(
    "orders-0a1b2c3d",
    "hub",
    "gates",
    "db",
    "s3://h/t/",
    "s3://h/o/",
    60,
    S3SourceSettings(uri="s3://l/in/"),
    S3TargetSettings(uri="s3://l/out/"),
)
EVALUATOR = GlueEvaluator(None, DEPLOYMENT.gate_id)
PLAN = Contract(
    name="orders", owners={"gatekeeper": "us"}, on_failure="continue", rules=["RowCount > 0"]
).plan()


def arguments(*more, deployment=DEPLOYMENT):
    settings = base64.b64encode(codec.dumps(deployment).encode()).decode()
    return Arguments.parse(
        ["--JOB_NAME", "j", "--JOB_RUN_ID=jr_1", "--plan", "p", "--deployment", settings, *more]
    )


def test_arguments_are_found_among_glues_own():
    parsed = arguments(
        "--order", "--enable-metrics", "--predicate", "a = '--b'", "--backfill", " a/, b/,", "--x"
    )

    assert (parsed.run_id, parsed.deployment) == ("jr_1", DEPLOYMENT)
    assert (parsed.command_id, parsed.predicate, parsed.backfill) == (None, "a = '--b'", ("a/", "b/"))


def test_a_run_cannot_hide_a_plan_in_the_value_of_another_argument():
    with pytest.raises(InputError, match="a --plan of its own"):
        arguments("--predicate", "--plan=s3://mine/plan.json")


def test_values_that_cloudformation_fills_in_travel_outside_the_base64():
    given = DEPLOYMENT.to_arguments(lambda text: text.startswith("s3://l/"))

    assert b"s3://l/" not in base64.b64decode(given["--deployment"])
    assert Deployment.from_arguments(given) == DEPLOYMENT


def test_settings_that_are_missing_or_too_new_stop_the_job():
    with pytest.raises(InputError, match="without --deployment"):
        Arguments.parse([])
    with pytest.raises(InputError, match="has format 2"):
        arguments(deployment=replace(DEPLOYMENT, format=2))


def test_the_contracts_settings_reach_glue_and_its_defaults_are_left_unsaid():
    plan = replace(PLAN, composite="row", filtered_rows="skipped", has_labels=True, anomalies="fixed")
    always = EVALUATOR.additional_options(PLAN, "batch")

    assert list(always) == ["performanceTuning.caching", "dataQualityResultsPublishing.strategy"]
    assert replace(EVALUATOR, aggregated_metrics=True).additional_options(plan, "batch") == always | {
        "compositeRuleEvaluation.method": "ROW",
        "rowLevelConfiguration.filteredRowLabel": "SKIPPED",
        "publishAggregatedMetrics.status": "ENABLED",
        "observations.scope": "ALL",
        "observations.mode": "FIXED",
    }
    assert "observations.mode" not in EVALUATOR.additional_options(replace(plan, anomalies="trend"), "batch")
    assert "observations.scope" not in EVALUATOR.additional_options(plan, "replay")


def test_only_the_batchs_own_evaluation_raises_glues_event():
    assert replace(EVALUATOR, results_uri="s3://h/r/").publishing_options("batch") == {
        "dataQualityEvaluationContext": "orders-0a1b2c3d",
        "enableDataQualityCloudWatchMetrics": True,
        "enableDataQualityResultsPublishing": True,
        "resultsS3Prefix": "s3://h/r/",
    }
    assert not EVALUATOR.publishing_options("table")["enableDataQualityCloudWatchMetrics"]


def test_an_old_boto3_is_taught_to_say_and_hear_what_a_new_one_does():
    new = botocore.session.Session().get_component("data_loader").load_service_model("glue", "service-2")
    old = copy.deepcopy(new)
    del old["operations"]["PutDataQualityProfileAnnotation"]
    del old["shapes"]["GetDataQualityResultResponse"]["members"]["ProfileId"]
    del old["shapes"]["MetricBasedObservation"]["members"]["StatisticId"]
    del old["shapes"]["DataQualityAnalyzerResult"]["members"]["EvaluatedDistributions"]
    glue_api.add_newer_parts(old)
    result = {
        "ProfileId": "p",
        "AnalyzerResults": [{"EvaluatedDistributions": {"d": {"BinEdges": ["0", "1"], "Count": [3]}}}],
        "Observations": [{"MetricBasedObservation": {"StatisticId": "s"}}],
    }

    def exchange(model):
        reply = {"status_code": 200, "headers": {}, "body": json.dumps(result).encode()}
        heard = create_parser("json").parse(reply, model.operation_model("GetDataQualityResult").output_shape)
        request = {"ProfileId": "p", "InclusionAnnotation": "EXCLUDE"}
        operation = model.operation_model("PutDataQualityProfileAnnotation")
        return heard, create_serializer("json").serialize_to_request(request, operation)

    heard, said = exchange(ServiceModel(old))
    assert (heard, said) == exchange(ServiceModel(new))
    assert heard.items() >= result.items()
