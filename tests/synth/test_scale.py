import json

import pytest
from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

from dqgate import Contract
from dqgate_cdk import ContractHub, Source, Target
from tests.support.apps import new_app
from tests.support.environment import ROOT
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("scale")


@pytest.fixture(scope="module")
def assembly():
    """Without the flags that shrink policies and templates, and with one contract in ten on a table."""
    app = new_app()
    app.node.set_context("aws:cdk:enable-path-metadata", True)  # as the CDK CLI does
    shop, workflows = Shop(app), Shop(app, "Workflows")
    landing, lake = s3.Bucket(shop, "Landing"), s3.Bucket(shop, "Warehouse")
    orders, customers = (
        Contract.from_file(ROOT / "rulesets" / file) for file in ("orders.yaml", "customers.yaml")
    )
    table = Source.table(database="sales", table="customers", bucket=lake)
    ContractHub.of(shop).grant_override(
        iam.Role(workflows, "Gatekeeper", assumed_by=iam.AccountRootPrincipal())
    )
    for number in range(50):
        if number % 10:
            deployed = shop.etl(
                f"Orders{number}",
                contract=orders,
                source=Source.s3(landing, f"orders/{number}/"),
                target=Target.iceberg(database="sales", table=f"orders_{number}", bucket=lake),
                references={"customers": table},
                schedule=Duration.hours(1),
            )
        else:
            deployed = shop.catalog(
                f"Customers{number}", contract=customers, table=table, schedule=Duration.hours(1)
            )
        deployed.halts(workflows.machine(f"Reports{number}"), resume=True)
    return shop.assembly()


@pytest.mark.parametrize("stack", ["Shop", "Workflows"])
def test_fifty_contracts_and_the_fifty_machines_that_they_halt_fit_a_stack_each(assembly, stack):
    assert len(assembly.templates[stack]["Resources"]) <= 500
    assert (assembly.folder / f"{stack}.template.json").stat().st_size < 1_000_000


@pytest.mark.parametrize("prefix", ["Orders49", "Customers40"])
def test_a_contract_costs_at_most_ten_resources_even_with_a_schedule(assembly, prefix):
    assert 7 <= sum(name.startswith(prefix) for name in assembly.templates["Shop"]["Resources"]) <= 10


def test_fifty_contracts_publish_no_more_assets_than_one(assembly):
    assert sorted(
        path.suffix for path in {path for _, _, path in assembly.assets()} if "asset." in path.name
    ) == [
        ".json",
        ".py",
        ".zip",
        ".zip",
    ]


def size(document):
    return len(json.dumps(document, separators=(",", ":")))


def test_one_role_can_be_the_gatekeeper_of_them_all(assembly):
    role = assembly.one("AWS::IAM::Role", "Gatekeeper")
    assert len(assembly.resources("AWS::IAM::ManagedPolicy", "Gatekeeper")) <= 5  # a role can have 10
    assert size(assembly.one("AWS::IAM::Policy", "Gatekeeper").properties["PolicyDocument"]) < 10_240
    may_start = [
        statement["Resource"]
        for statement in assembly.statements(role.arn)
        if "glue:StartJobRun" in statement["Action"]
    ]
    assert [arn.partition(":job/")[2] for arn in may_start] == [
        job.name for job in assembly.resources("AWS::Glue::Job")
    ]


def test_the_limits_that_synth_cannot_see(assembly):
    roles = [
        role for role in assembly.resources("AWS::IAM::Role") if not role.logical_id.startswith("Gatekeeper")
    ]
    assert max(size(assembly.statements(role.arn)) for role in roles) < 10_240
    managed = assembly.resources("AWS::IAM::ManagedPolicy")
    assert max(size(policy.properties["PolicyDocument"]) for policy in managed) < 6_144
    assert (
        max(len(parameter.properties["Value"]) for parameter in assembly.resources("AWS::SSM::Parameter"))
        < 4_096
    )

    # A function's policy holds 20 kB, so one statement covers every rule.
    pattern = assembly.one("AWS::Lambda::Permission").properties["SourceArn"]
    rules = assembly.resources("AWS::Events::Rule")
    assert len({rule.name for rule in rules}) == len(rules) == 159
    assert all(rule.arn.startswith(pattern.removesuffix("*")) for rule in rules)
