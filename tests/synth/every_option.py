"""Stacks that use every option, in terms that the oldest supported CDK has too."""

from aws_cdk import Duration, Environment, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import CatalogResults, ContractHub, Gate
from tests.support.apps import contract
from tests.support.environment import ACCOUNT, REGION
from tests.synth.shop import Shop


def add_every_option(app):
    env = Environment(account=ACCOUNT, region=REGION)
    platform = Stack(app, "Platform", env=env)
    key = kms.Key(platform, "Key", enable_key_rotation=True)
    hub = ContractHub(
        platform,
        "Hub",
        hub_name="platform",
        encryption_key=key,
        results_database="quality",
        notify_on_gate_alarms=True,
    )
    shop = Shop(app, env=env)
    connection = "private"
    rules = ['IsComplete "id"', 'FileSize "s3://partner/prices/" > 1 KB', 'RowCountMatch "customers" > 0.5']
    shared = {
        "hub": hub,
        "lake_formation": True,
        "notify_on_failed_rules": True,
        "schedule": Duration.hours(1),
    }
    orders = shop.etl(
        contract=contract(rules=rules, exclude_breached_runs=True, anomalies="trend"),
        references={"customers": shop.table("customers")},
        connections=[connection],
        run_on_arrival=True,
        gate_name="prod-orders",
        **shared,
    )
    own_role = iam.Role(platform, "OwnRole", assumed_by=iam.ServicePrincipal("glue.amazonaws.com"))
    shop.etl("Refunds", hub=hub, role=own_role)
    customers = shop.catalog(
        connection=connection, results=CatalogResults(rows="ALL", profiling=True), **shared
    )

    workflows = Shop(app, "Workflows", env=env)
    machine = workflows.machine(
        chain=orders.run_task(workflows, "Load").next(customers.run_task(workflows, "Check"))
    )
    orders.halts(machine, resume=True)
    orders.halts(sfn.StateMachine.from_state_machine_name(workflows, "Imported", "legacy"))
    gatekeeper = iam.Role(workflows, "Gatekeeper", assumed_by=iam.AccountRootPrincipal())
    orders.grant_override(gatekeeper)
    customers.grant_read(gatekeeper)
    hub.grant_override(iam.Role(platform, "Gatekeeper", assumed_by=iam.AccountRootPrincipal()))
    orders.share_with("222222222222")

    importing = Shop(app, "Importing", env=env)
    imported = ContractHub.from_hub_name(importing, "Hub", "platform")
    importing.etl("Returns", hub=imported, gate_name="returns", flex=True, jars=["s3://tools/driver.jar"])
    importing.catalog(hub=imported)
    imported.grant_override(iam.Role(importing, "Gatekeeper", assumed_by=iam.AccountRootPrincipal()))
    reader = iam.Role(importing, "Reader", assumed_by=iam.AccountRootPrincipal())
    legacy = sfn.StateMachine.from_state_machine_name(importing, "Legacy", "legacy")
    for name, account in (("Ours", None), ("Theirs", "222222222222")):
        gate = Gate.from_gate_name(importing, name, name.lower(), account=account)
        gate.halts(legacy)
        gate.on_breach("Breach")
        gate.grant_read(reader)
    Gate.from_gate_name(importing, "Watched", "ours").metric_score().create_alarm(
        importing, "LowScore", threshold=0.9, evaluation_periods=1
    )

    ContractHub(Stack(app, "Trial", env=env), "Hub", removal_policy=RemovalPolicy.DESTROY)
