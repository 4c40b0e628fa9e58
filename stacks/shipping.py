"""A workflow that reads only the last of a chain of three contracts, which are files in project/contracts/shipping."""

from __future__ import annotations

from aws_cdk import Duration, Stack
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate_cdk import IGate
from stacks.reporting import logged_workflow


class ShippingStack(Stack):
    def __init__(self, scope: Construct, id: str, *, freight: IGate) -> None:
        super().__init__(scope, id)
        # Stands for the real work, and lasts long enough to watch a halt.
        bill = sfn.Wait(self, "Bill", time=sfn.WaitTime.duration(Duration.minutes(30)))
        invoices = logged_workflow(self, "Invoices", freight.require_open(self, "FreightOk").next(bill))
        freight.halts(invoices, resume=True)
