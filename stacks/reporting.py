"""A downstream workflow that reads what the contracts guard."""

from __future__ import annotations

from aws_cdk import Acknowledgment, Duration, Stack, Validations
from aws_cdk import aws_logs as logs
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from stacks.contracts import ContractsStack


class ReportingStack(Stack):
    def __init__(self, scope: Construct, id: str, *, contracts: ContractsStack) -> None:
        super().__init__(scope, id)
        # Stands for the real work, and lasts long enough to watch a halt.
        build_reports = sfn.Wait(self, "BuildReports", time=sfn.WaitTime.duration(Duration.minutes(10)))
        definition = (
            contracts.customers.require_open(self, "CustomersOk")
            .next(contracts.orders.require_open(self, "OrdersOk", wait=Duration.hours(1)))
            .next(build_reports)
        )
        self.reports = logged_workflow(self, "Reports", definition)
        contracts.orders.halts(self.reports, resume=True)
        contracts.customers.halts(self.reports)


def logged_workflow(scope: Construct, id: str, definition: sfn.IChainable) -> sfn.StateMachine:
    machine = sfn.StateMachine(
        scope,
        id,
        definition_body=sfn.DefinitionBody.from_chainable(definition),
        logs=sfn.LogOptions(destination=logs.LogGroup(scope, "Logs"), level=sfn.LogLevel.ALL),
        tracing_enabled=True,
    )
    Validations.of(machine).acknowledge(
        Acknowledgment(
            id="AwsSolutions-IAM5[Resource::*]",
            reason="Log delivery and X-Ray actions have no resource type.",
        )
    )
    return machine
