"""The dashboard, the saved queries and the grants, as they are synthesized."""

import json
import re
from collections import Counter, defaultdict

import pytest
from aws_cdk import Stack
from cdk_nag import AwsSolutionsChecks

from dqgate.operate.doctor.probes import dimensions_of
from dqgate_cdk import ContractHub
from dqgate_lambda import sweep
from dqgate_lambda.services import Services
from dqgate_runtime import metrics
from dqgate_runtime.verdict import RowCounts, decide
from tests.support import iam
from tests.support.apps import new_app, synthesized
from tests.support.environment import ROOT


@pytest.fixture
def published(deployed):
    """The names of the metrics that a verdict and a sweep publish, by their dimensions."""
    cloudwatch, plan = deployed.account.clients.cloudwatch, deployed.orders.plan
    verdict = decide(plan, [], RowCounts(10))
    metrics.publish_verdict(cloudwatch, deployed.hub.hub_id, deployed.orders.id, verdict, per_rule=True)
    services = Services(deployed.hub.hub_id, deployed.cloud.session)
    sweep.sweep(services)
    names = defaultdict(set)
    for metric in cloudwatch.list_metrics(Namespace="dqgate")["Metrics"]:
        names[tuple(sorted(dimensions_of(metric)))].add(metric["MetricName"])
    return names


def test_the_dashboard_searches_for_metrics_that_are_published(deployed, published):
    dashboard = deployed.assembly.one("AWS::CloudWatch::Dashboard")
    widgets = json.loads(dashboard.properties["DashboardBody"])["widgets"]
    series = [line for widget in widgets for line in widget["properties"].get("metrics", ())]
    search = (
        rf"""SEARCH\('{{dqgate,Gate,Hub}} MetricName="(\w+)" Hub="{deployed.hub.hub_id}"', '\w+', \d+\)"""
    )

    searched = {
        re.fullmatch(search, line[0]["expression"])[1] for line in series if isinstance(line[0], dict)
    }
    named = {line[1] for line in series if line[0] == "dqgate"}

    assert {"GateOpen", "Score", "RulesFailed", "QuarantinedShare"} <= searched <= published["Gate", "Hub"]
    assert "ClosedGates" in named <= published["Hub",]
    assert dashboard.stack == "Shared"
    assert deployed.orders.id not in dashboard.properties["DashboardBody"]


def test_the_cost_page_counts_what_is_deployed_and_published(deployed, published):
    page = (ROOT / "docs" / "operating.md").read_text(encoding="utf-8")
    counts = {
        (part, item): int(count)
        for part, item, count in re.findall(r"^\| (Hub|Contract) \| (\w+).*? \| (\d) \|", page, re.M)
    }
    stacks = Counter(
        (resource.stack, resource.type)
        for kind in ("KMS::Key", "CloudWatch::Alarm")
        for resource in deployed.assembly.resources(f"AWS::{kind}")
    )

    assert counts["Hub", "KMS"] == stacks["Shared", "AWS::KMS::Key"]
    assert counts["Hub", "Alarms"] == stacks["Shared", "AWS::CloudWatch::Alarm"]
    assert counts["Contract", "Alarms"] * 2 == stacks["Data", "AWS::CloudWatch::Alarm"]
    assert counts["Hub", "Metrics"] == len(published["Hub",])
    assert counts["Contract", "Metrics"] == len(published["Gate", "Hub"] - {"GateOpen"})


def test_the_dashboard_can_be_left_out_and_the_queries_moved():
    app = new_app()
    hub = ContractHub(Stack(app, "Shared"), "Hub", dashboard=False, athena_workgroup="analysts")
    assembly = synthesized(app)

    assert (hub.dashboard, assembly.resources("AWS::CloudWatch::Dashboard")) == (None, [])
    assert [query.properties["WorkGroup"] for query in assembly.resources("AWS::Athena::NamedQuery")] == [
        "analysts"
    ] * 4


def test_cdk_nag_finds_nothing_in_the_grants(app):
    assert AwsSolutionsChecks().validate_scope(app).violations == []


def test_one_grant_reaches_rows_and_only_the_gatekeepers_writes(deployed):
    own = f"contracts/{deployed.orders.id}"
    rows = (
        f"{own}/quarantine/data/1.parquet",
        f"{own}/holding/metadata/1-m0.avro",
        f"{own}/report.json",
        f"{own}/errors/jr_1.txt",
        "tables/rule_results/data/1.parquet",
    )
    calls = [("s3", "GetObject", {"Bucket": deployed.hub.bucket, "Key": key}) for key in rows]

    row_reader = deployed.assembly.statements(deployed.assembly.one("AWS::IAM::Role", "RowReader").arn)
    assert iam.denied(row_reader, calls) == iam.denied([], calls[2:])
    for role in ("OnCall", "ReaderOfOrders", "GatekeeperOfOrders"):
        statements = deployed.assembly.statements(deployed.assembly.one("AWS::IAM::Role", role).arn)
        actions = re.findall(
            r'"[a-z0-9]+:([A-Z]\w+)"', json.dumps([statement["Action"] for statement in statements])
        )
        assert len(iam.denied(statements, calls)) == len(rows)
        # A reader invokes only the functions that tell how the gates above read.
        reads = ("Get", "BatchGet", "List", "Describe", "Query", "InvokeFunction")
        assert all(action.startswith(reads) for action in actions) == (role != "GatekeeperOfOrders")
