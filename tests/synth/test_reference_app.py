import json

import pytest
from syrupy.extensions.json import JSONSnapshotExtension

from dqgate_cdk.testing import snapshot as snapshot_of
from dqgate_glue.deployment import Deployment
from dqgate_runtime.plan import Plan
from stacks.reference import add_reference_stacks
from tests.support.apps import new_app, synthesized

pytestmark = pytest.mark.xdist_group("reference")


@pytest.fixture(scope="module")
def stacks():
    return {stack.stack_name: stack for stack in add_reference_stacks(new_app(recommended_flags=True))}


@pytest.fixture(scope="module")
def assembly(stacks):
    return synthesized(stacks["DqgateLake"].node.root)


@pytest.mark.parametrize("name", ["DqgateContracts", "DqgateReporting"])
def test_snapshot(stacks, name, snapshot):
    assert snapshot_of(stacks[name]) == snapshot.use_extension(JSONSnapshotExtension)


@pytest.mark.parametrize("name", ["Orders", "ToolCalls", "PartnerPrices"])
def test_the_ruleset_is_the_very_text_that_the_job_evaluates(assembly, name):
    arguments = assembly.one("AWS::Glue::Job", name).properties["NonOverridableArguments"]
    paths = Deployment.from_arguments(arguments).paths
    file, _, plan_name = arguments["--plan"].partition("#")
    plan = Plan.from_json(json.dumps(json.loads(assembly.asset_path(file).read_text())[plan_name])).located(
        paths
    )
    ruleset = assembly.one("AWS::Glue::DataQualityRuleset", name).properties
    assert ruleset["Ruleset"] == plan.ruleset == plan.batch_ruleset
    assert "TargetTable" not in ruleset


def test_a_file_rule_points_at_this_environments_bucket_and_the_job_may_read_it(assembly):
    bucket = assembly.one("AWS::S3::Bucket", "Landing")
    text = assembly.one("AWS::Glue::DataQualityRuleset", "PartnerPrices").properties["Ruleset"]
    assert f'FileMatch "s3://{bucket.name}/partner/prices/prices.csv"' in text
    assert "partner-drop" not in text


def test_no_role_has_an_aws_managed_policy(assembly):
    roles = assembly.resources("AWS::IAM::Role")
    attached = {arn for role in roles for arn in role.properties.get("ManagedPolicyArns", ())}
    assert attached == {assembly.one("AWS::IAM::ManagedPolicy", "DqgateHub").arn}


def test_nothing_warns_so_cdk_synth_passes_with_strict(stacks, assembly):
    nodes = (child.node for child in stacks["DqgateLake"].node.root.node.find_all())
    assert [entry.data for node in nodes for entry in node.metadata if entry.type == "aws:cdk:warning"] == []
