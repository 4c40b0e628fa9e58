"""The reference app's stacks, wired together."""

from __future__ import annotations

from pathlib import Path

from aws_cdk import aws_iam as iam
from constructs import Construct

from dqgate_cdk import ContractSet
from stacks.contracts import ContractsStack
from stacks.lake import LakeStack
from stacks.reporting import ReportingStack
from stacks.revenue import RevenueStack
from stacks.shipping import ShippingStack

PROJECT = Path(__file__).parent / "project" / "dqgate.yaml"


def add_reference_stacks(scope: Construct) -> tuple[LakeStack, ContractsStack, ReportingStack, RevenueStack]:
    lake = LakeStack(scope, "DqgateLake")
    contracts = ContractsStack(scope, "DqgateContracts", storage=lake)
    reporting = ReportingStack(scope, "DqgateReporting", contracts=contracts)
    revenue = RevenueStack(scope, "DqgateRevenue", hub=contracts.orders.hub)

    # The contracts that need no Python are files of a project. `cdk deploy -c environment=dev` takes the other one.
    plain = ContractSet(
        scope,
        "Plain",
        project=PROJECT,
        environment=scope.node.try_get_context("environment") or "prod",
        variables={"LANDING": lake.landing.bucket_name, "LAKE": lake.lake.bucket_name},
        hub=contracts.orders.hub,
    )
    ShippingStack(scope, "DqgateShipping", freight=plain["freight"])
    warehouse = iam.Role(plain.stacks["returns"], "Warehouse", assumed_by=iam.AccountRootPrincipal())
    plain["returns"].grant_read(warehouse)
    return lake, contracts, reporting, revenue
