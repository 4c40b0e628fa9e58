"""Four contracts on one hub, written as constructs. Those in project/ need no Python.

Moving one of these there would replace its Glue job, and with it the job's history of statistics.
"""

from __future__ import annotations

from pathlib import Path

from aws_cdk import Duration, Stack
from constructs import Construct

from dqgate import Contract
from dqgate_cdk import CatalogContract, EtlContract, Source, Target
from stacks.lake import LakeStack

RULESETS = Path(__file__).parents[1] / "rulesets"


class ContractsStack(Stack):
    def __init__(self, scope: Construct, id: str, *, storage: LakeStack) -> None:
        super().__init__(scope, id)
        landing, lake, sales = storage.landing, storage.lake, storage.sales

        self.customers = CatalogContract(
            self,
            "Customers",
            contract=Contract.from_file(RULESETS / "customers.yaml"),
            table=storage.customers,
            schedule=Duration.hours(6),
        )
        self.orders = EtlContract(
            self,
            "Orders",
            contract=Contract.from_file(RULESETS / "orders.yaml"),
            source=Source.s3(landing, "orders/", format="csv"),
            target=Target.iceberg(database=sales, table="orders", bucket=lake),
            references={"customers": storage.customers},
            schedule=Duration.days(1),
        )
        self.tool_calls = EtlContract(
            self,
            "ToolCalls",
            contract=Contract.from_file(RULESETS / "tool_calls.yaml"),
            source=Source.s3(landing, "tool-calls/", format="json"),
            target=Target.iceberg(
                database=sales, table="tool_calls", bucket=lake, partition_by=["day(called_at)"]
            ),
            schedule=Duration.hours(1),
        )
        self.partner_prices = EtlContract(
            self,
            "PartnerPrices",
            contract=Contract.from_file(RULESETS / "partner_drop.yaml"),
            source=Source.s3(landing, "partner/prices/", format="csv"),
            file_locations={"s3://partner-drop/": Source.s3(landing, "partner/")},
            target=Target.s3(lake, "partner-prices/"),
        )
