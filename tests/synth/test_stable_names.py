"""An upgrade or a refactoring must replace nothing that holds state.

released-names.json holds what the first release synthesizes for `released_app`. It never changes.
"""

import json
from pathlib import Path

import pytest
from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from dqgate import DqgateError
from dqgate_cdk import ContractHub, EtlContract, Source, Target
from tests.support.apps import contract, new_app
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("stable-names")

JOB_SECURITY = "Platform/HubJobSecurity74A2FDA4"
NAME_PROPERTIES = ("Name", "PolicyName", "LogGroupName", "DashboardName", "BucketName", "TableName", "Path")


def released_app():
    """Uses only what the first release offers."""
    app = new_app()
    platform, shop, shared = Stack(app, "Platform"), Shop(app), Shop(app, "Shared", lake="shared-lake")
    hub = ContractHub(platform, "Hub", encryption_key=kms.Key(platform, "Key"), results_database="quality")
    for stack, props in ((shop, {}), (shared, {"hub": hub, "lake_formation": True})):
        orders = stack.etl(schedule=Duration.hours(1), run_on_arrival=True, **props)
        customers = stack.catalog(schedule=Duration.hours(6), **props)
        machine = stack.machine(chain=orders.require_open(stack, "Ok"))
        orders.halts(machine, resume=True)
        customers.halts(machine)
    return shop


def identities(shop):
    """For each resource, all that makes CloudFormation replace or delete it when it changes."""
    return {
        f"{stack}/{logical_id}": {
            "Type": resource["Type"],
            "DeletionPolicy": resource.get("DeletionPolicy", "Delete"),
            **{
                key: value
                for key, value in resource.get("Properties", {}).items()
                if key in (*NAME_PROPERTIES, "DatabaseInput", "KeySchema")
            },
        }
        for stack, template in shop.assembly().templates.items()
        for logical_id, resource in template["Resources"].items()
    }


def test_every_resource_of_the_first_release_keeps_its_logical_id_and_its_name():
    released = json.loads(Path(__file__).with_name("released-names.json").read_text())
    current = identities(released_app())
    # It holds no state, and Glue cannot update one, so its S3 setting took a new name.
    released[JOB_SECURITY]["Name"] += "-logs"
    assert {key: current.get(key) for key in released} == released


def test_an_export_that_stacks_of_the_first_release_import_keeps_its_value():
    outputs = released_app().assembly().templates["Platform"]["Outputs"]
    released = json.loads(Path(__file__).with_name("released-names.json").read_text())
    (export,) = (output for name, output in outputs.items() if "RefHubJobSecurity" in name)
    assert export["Value"] == released[JOB_SECURITY]["Name"]


def shop_with(gate_name=None, construct_id="Orders", parent=None, name="orders", **hub_props):
    shop = Shop()
    if hub_props:
        ContractHub.configure(shop, **hub_props)
    shop.orders = EtlContract(
        Construct(shop, parent) if parent else shop,
        construct_id,
        contract=contract(name=name),
        gate_name=gate_name,
        source=Source.s3(shop.bucket, "in"),
        target=Target.s3(shop.bucket, "out"),
        schedule=Duration.hours(1),
    )
    return shop


def test_configuring_the_stacks_own_hub_replaces_nothing():
    configured = shop_with(sweep_interval=Duration.minutes(1), notify_on_gate_alarms=True)
    assert identities(configured) == identities(shop_with())
    with pytest.raises(DqgateError, match="before the stack's first contract"):
        ContractHub.configure(configured, dashboard=False)


def test_a_named_gate_keeps_every_resource_when_its_construct_is_renamed_and_moved():
    before = shop_with("prod-orders")
    assert (before.orders.gate_id, before.orders.job_name) == ("prod-orders", "dqgate-prod-orders")
    assert identities(shop_with("prod-orders", "WebOrders", parent="Sales")) == identities(before)


def test_naming_a_deployed_gate_by_its_own_id_replaces_nothing_even_if_the_contract_is_renamed():
    deployed = shop_with()
    pinned = identities(shop_with(deployed.orders.gate_id, name="sales"))
    assert identities(deployed).items() <= pinned.items()


def test_no_gate_name_takes_the_name_of_another_rule():
    shop = Shop()
    machine = shop.machine()
    for number, name in enumerate(("sweep", "x", "x-schedule", "eu-web-orders", "us-web-orders", "n" * 37)):
        shop.etl(f"C{number}", gate_name=name, schedule=Duration.hours(1)).halts(machine)
    rules = [rule.name for rule in shop.assembly().resources("AWS::Events::Rule")]
    assert len(set(rules)) == len(rules)
    assert max(map(len, rules)) <= 64


@pytest.mark.parametrize("name", ["Orders", "prod_orders", "", "a--b", "n" * 38, "taken"])
def test_a_gate_name_that_cannot_work_is_refused(name):
    shop = Shop()
    shop.etl("First", gate_name="taken")
    with pytest.raises(DqgateError, match="taken by Shop/First" if name == "taken" else "lower-case letters"):
        shop.etl(gate_name=name)


def test_a_hub_that_is_to_be_destroyed_retains_nothing_and_empties_its_bucket():
    shop = shop_with(removal_policy=RemovalPolicy.DESTROY)
    assert {resource["DeletionPolicy"] for resource in identities(shop).values()} == {"Delete"}
    emptier = shop.assembly().templates["Shop"]["Resources"].values()
    (emptied,) = (resource for resource in emptier if resource["Type"] == "Custom::S3AutoDeleteObjects")
    assert emptied["Properties"]["BucketName"]["Ref"].startswith("DqgateHubResults")


def test_a_grant_can_order_a_deployment():
    shop = shop_with()
    for number, source in enumerate((shop.orders, shop.orders.hub)):
        for method in ("grant_read", "grant_override"):
            role = iam.Role(shop, f"{method}{number}", assumed_by=iam.AccountRootPrincipal())
            grant = getattr(source, method)(role)
            assert grant.success
            grant.apply_before(shop.orders.job)
    waits_for = shop.assembly().one("AWS::Glue::Job").definition["DependsOn"]
    assert sum(name.startswith("grant") and "DefaultPolicy" in name for name in waits_for) == 4
