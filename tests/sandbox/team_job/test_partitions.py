"""`run_task(predicate=)` on a catalog contract judges only the partition that a workflow has just loaded."""

import pytest
from aws_cdk import Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import CatalogContract
from dqgate_sandbox import Sandbox
from tests.support.apps import contract, new_app

pytestmark = pytest.mark.xdist_group("sandbox")


def test_a_pass_on_one_partition_leaves_a_breach_in_another_standing():
    stack = Stack(new_app(), "Shop")
    table = glue.S3Table(
        stack,
        "Table",
        database=glue.Database(stack, "Sales", database_name="sales"),
        data_format=glue.DataFormat.JSON,
        columns=[glue.Column(name="id", type=glue.Schema.BIG_INT)],
        partition_keys=[glue.Column(name="day", type=glue.Schema.STRING)],
    )
    orders = CatalogContract(stack, "Orders", contract=contract(on_failure="halt_downstream"), table=table)
    judge = orders.run_task(stack, "Judge", predicate=sfn.JsonPath.string_at("$.where"), fail_if_closed=False)
    sfn.StateMachine(stack, "Load", definition_body=sfn.DefinitionBody.from_chainable(judge))

    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")

        def gate_after(day):
            aws.settle()
            load = aws.start("Shop/Load", {"where": f"day = '{day}'"})
            aws.settle()
            return load.output["gate"]

        orders.put("day=0/a.json", '{"id": 0}\n')
        aws.settle()
        orders.run()
        orders.put("day=2/a.json", '{"id": 2}\n')
        assert gate_after(2) == "open"
        orders.put("day=1/a.json", '{"id": null}\n')
        assert [gate_after(day) for day in (2, 1, 2)] == ["closed", "closed", "closed"]
        shown = aws.cli("status orders").out
        assert "The partitions where day = '1' breach the contract" in shown
        assert "0 rows" not in shown
        assert "The landed breaches are: dqrun-" in aws.cli("release orders --batch typo --reason x").out

        orders.put("day=1/a.json", '{"id": 1}\n')
        assert gate_after(1) == "open"

        assert aws.start("Shop/Load", {"where": "day = '3' oops'"}).error == "RunFailed"
        assert orders.status().reason == "passed"  # a predicate that is refused starts no run
        assert aws.cli("run orders").code == 0

        orders.put("day=1/a.json", '{"id": null}\n')
        aws.settle(sweep=False)
        assert aws.cli("run orders --predicate \"day = '1'\"").code == 1
        assert "The partitions where day = '1' breach" in orders.status().explanation
