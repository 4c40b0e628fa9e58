"""A chain of three contracts, and a workflow that reads only the last."""

from __future__ import annotations

from pathlib import Path

from aws_cdk import Duration, Stack
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate import Contract
from dqgate_cdk import EtlContract, IContractHub, Source, Target
from stacks.lake import LakeStack
from stacks.reporting import logged_workflow

RULESETS = Path(__file__).parents[1] / "rulesets" / "shipping"


class ShippingStack(Stack):
    def __init__(self, scope: Construct, id: str, *, storage: LakeStack, hub: IContractHub) -> None:
        super().__init__(scope, id)
        lake, sales = storage.lake, storage.sales

        scans = EtlContract(
            self,
            "Scans",
            contract=Contract.from_file(RULESETS / "scans.yaml"),
            source=Source.s3(storage.landing, "scans/", format="csv"),
            target=Target.iceberg(database=sales, table="scans", bucket=lake),
            schedule=Duration.days(1),
            hub=hub,
        )
        parcels = EtlContract(
            self,
            "Parcels",
            contract=Contract.from_file(RULESETS / "parcels.yaml"),
            source=scans,
            target=Target.iceberg(
                database=sales, table="parcels", bucket=lake, mode="merge", sequence_by="scan_id"
            ),
            run_on_arrival=True,
            hub=hub,
        )
        freight = EtlContract(
            self,
            "Freight",
            contract=Contract.from_file(RULESETS / "freight.yaml"),
            source=parcels,
            target=Target.iceberg(database=sales, table="freight", bucket=lake, mode="merge"),
            run_on_arrival=True,
            hub=hub,
        )

        # Stands for the real work, and lasts long enough to watch a halt.
        bill = sfn.Wait(self, "Bill", time=sfn.WaitTime.duration(Duration.minutes(30)))
        invoices = logged_workflow(self, "Invoices", freight.require_open(self, "FreightOk").next(bill))
        freight.halts(invoices, resume=True)
