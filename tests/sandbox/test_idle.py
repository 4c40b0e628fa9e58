"""The hub starts a Glue run only when there may be something to do."""

from aws_cdk import Duration, Stack
from aws_cdk import aws_s3 as s3

from dqgate_cdk import EtlContract, Source, Target
from tests.support.apps import contract, new_app


def hourly_app(least):
    stack = Stack(new_app(), "Shop")
    lake = s3.Bucket(stack, "Lake")
    promises = contract(name="orders", on_failure="fail_without_loading", rules=[f"RowCount >= {least}"])
    orders = EtlContract(
        stack,
        "Orders",
        contract=promises,
        source=Source.s3(lake, "in/", format="json"),
        target=Target.iceberg(database="sales", table="orders", bucket=lake),
        schedule=Duration.hours(1),
        gate_name="orders",
    )
    return stack.node.root, orders.job_name


def test_a_schedule_pays_for_a_run_only_after_a_change(sandbox):
    app, job = hourly_app(least=2)
    aws = sandbox(app)
    orders, glue = aws.contract("orders"), aws.session.client("glue")

    def runs_started():
        before = len(glue.get_job_runs(JobName=job)["JobRuns"])
        aws.fire("Shop/Orders/Schedule")
        aws.settle()
        return len(glue.get_job_runs(JobName=job)["JobRuns"]) - before

    orders.put("1.json", '{"id": 1}\n{"id": 2}\n')
    orders.run()
    assert (runs_started(), orders.status().open) == (0, True)

    orders.put("2.json", '{"id": 3}\n')
    assert [runs_started(), runs_started(), orders.status().open] == [1, 0, False]

    aws.deploy(hourly_app(least=1)[0])
    assert [runs_started(), runs_started(), len(orders.rows())] == [1, 0, 3]

    aws.advance(days=8)
    assert [runs_started(), runs_started(), aws.denials] == [1, 0, []]
