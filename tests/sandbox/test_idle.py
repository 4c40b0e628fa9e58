"""The hub starts a Glue run only when there may be something to do."""

import time

import pytest
from aws_cdk import Duration, Stack
from aws_cdk import aws_s3 as s3

from dqgate_cdk import EtlContract, Source, Target
from tests.support.apps import contract, new_app


def hourly_app(rule, *, is_iceberg=True, from_table=False):
    stack = Stack(new_app(), "Shop")
    lake = s3.Bucket(stack, "Lake", bucket_name="lake")
    promises = contract(name="orders", on_failure="fail_without_loading", rules=[rule])
    table = Target.iceberg(database="sales", table="orders", bucket=lake, prefix="out/")
    raw = Source.table("raw", database="sales", bucket=lake, prefix="in/")
    orders = EtlContract(
        stack,
        "Orders",
        contract=promises,
        source=raw if from_table else Source.s3(lake, "in/", format="json"),
        target=table if is_iceberg else Target.s3(lake, "out/"),
        schedule=Duration.hours(1),
        gate_name="orders",
    )
    return stack.node.root, orders.job_name


def runs_started(aws, job):
    glue = aws.session.client("glue")
    before = len(glue.get_job_runs(JobName=job)["JobRuns"])
    aws.fire("Shop/Orders/Schedule")
    aws.settle()
    return len(glue.get_job_runs(JobName=job)["JobRuns"]) - before


def test_a_schedule_pays_for_a_run_only_after_a_change(sandbox):
    app, job = hourly_app("RowCount >= 2")
    aws = sandbox(app)
    orders = aws.contract("orders")

    orders.put("1.json", '{"id": 1}\n{"id": 2}\n')
    orders.run()
    assert (runs_started(aws, job), orders.status().open) == (0, True)

    orders.put("2.json", '{"id": 3}\n')
    assert [runs_started(aws, job), runs_started(aws, job), orders.status().open] == [1, 0, False]

    time.sleep(1)  # S3 keeps whole seconds
    orders.put("2.json", '{"id": 3}\n')  # after a discard, the job would take this for new
    assert runs_started(aws, job) == 1

    aws.deploy(hourly_app("RowCount >= 1")[0])
    assert [runs_started(aws, job), runs_started(aws, job), len(orders.rows())] == [1, 0, 3]

    aws.advance(days=8)
    assert [runs_started(aws, job), runs_started(aws, job), aws.denials] == [1, 0, []]


@pytest.mark.slow
@pytest.mark.parametrize("is_iceberg", [False, True])
def test_the_next_schedule_closes_the_gate_of_a_target_whose_files_were_deleted(sandbox, is_iceberg):
    app, job = hourly_app("RowCount > 0", is_iceberg=is_iceberg)
    aws = sandbox(app)
    orders = aws.contract("orders")
    orders.put("1.json", '{"id": 1}\n')
    assert [runs_started(aws, job), runs_started(aws, job), orders.status().open] == [1, 0, True]

    aws.session.resource("s3").Bucket("lake").objects.filter(Prefix="out/").delete()

    assert [runs_started(aws, job), orders.status().open, aws.denials] == [1, False, []]


@pytest.mark.slow
def test_a_file_under_an_old_date_lands_the_next_day_though_nothing_else_arrives(sandbox):
    stack = Stack(new_app(), "Shop")
    lake = s3.Bucket(stack, "Lake", bucket_name="lake")
    job = EtlContract(
        stack,
        "Orders",
        contract=contract(name="orders", on_failure="fail_without_loading", rules=["RowCount > 0"]),
        source=Source.s3(lake, "in/", format="json", date_prefix="%Y/%m/%d/"),
        target=Target.s3(lake, "out/"),
        run_on_arrival=True,
        gate_name="orders",
    ).job_name
    aws = sandbox(stack.node.root)
    orders = aws.contract("orders")
    for day in (1, 2):
        orders.put(f"2020/01/0{day}/a.json", f'{{"id": {day}}}\n')
        aws.settle()

    aws.advance(hours=23, minutes=30)  # a schedule is not punctual

    assert [runs_started(aws, job), runs_started(aws, job), len(orders.rows())] == [1, 0, 2]


@pytest.mark.slow
def test_a_batch_is_tried_again_if_the_sql_that_refused_it_reads_the_clock(sandbox):
    app, job = hourly_app('CustomSql "select count(*) from primary where to_date(day) > current_date()" = 0')
    aws = sandbox(app)
    aws.contract("orders").put("1.json", '{"id": 1, "day": "2999-01-01"}\n')

    assert [runs_started(aws, job), runs_started(aws, job)] == [1, 1]
    assert aws.contract("orders").status().reason == "breached"


@pytest.mark.slow
@pytest.mark.parametrize("serde", ["org.apache.hadoop.hive.serde2.OpenCSVSerde", None])
def test_the_next_schedule_finds_a_partition_that_the_job_cannot_read(sandbox, serde):
    def storage(folder, library):
        return {"Location": f"s3://lake/in/{folder}", "SerdeInfo": {"SerializationLibrary": library}}

    app, job = hourly_app("RowCount > 0", is_iceberg=False, from_table=True)
    aws = sandbox(app)
    glue, orders = aws.session.client("glue"), aws.contract("orders")
    table = {
        "Name": "raw",
        "StorageDescriptor": storage("", "org.openx.data.jsonserde.JsonSerDe"),
        "PartitionKeys": [{"Name": "day", "Type": "string"}],
    }
    glue.create_table(DatabaseName="sales", TableInput=table)
    orders.put("day=1/a.json", '{"id": 1}\n')
    assert [runs_started(aws, job), runs_started(aws, job), orders.status().open] == [1, 0, True]

    glue.delete_partition(DatabaseName="sales", TableName="raw", PartitionValues=["1"])
    own = {"StorageDescriptor": storage("day=1/", serde)} if serde else {}
    glue.create_partition(DatabaseName="sales", TableName="raw", PartitionInput={"Values": ["1"], **own})

    assert [runs_started(aws, job), orders.status().reason] == [1, "run_failed"]
