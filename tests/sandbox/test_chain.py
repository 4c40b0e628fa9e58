"""From a file to a stopped workflow: the shipped job and functions, the rules, the stream and the steps, as wired."""

import json

import pytest
from aws_cdk import Duration, Environment, Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import CatalogContract, ContractHub, EtlContract, Source, Target, Transform
from dqgate_sandbox import SandboxError
from tests.support.apps import contract, new_app

TRANSFORM = """
from pyspark.sql import functions as F
shout = F.udf(lambda text: _loud(text))
def _loud(text):
    return text.upper()
def apply(frame):
    return frame.withColumn("name", shout("name"))
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    code = tmp_path_factory.mktemp("code") / "tidy.py"
    code.write_text(TRANSFORM)
    stack = Stack(new_app(), "Shop", env=Environment(account="111111111111", region="eu-west-1"))
    key = kms.Key(stack, "Key")
    hub = ContractHub(stack, "Hub", encryption_key=key)
    lake = s3.Bucket(stack, "Lake", encryption_key=key)
    orders = EtlContract(
        stack,
        "Orders",
        contract=contract(verdict_max_age="1d"),
        source=Source.s3(s3.Bucket.from_bucket_name(stack, "Theirs", "their-bucket"), "in/", format="csv"),
        target=Target.s3(lake, "orders/"),
        transform=Transform.from_file(code, function="apply"),
        run_on_arrival=True,
        hub=hub,
    )
    table = glue.S3Table(
        stack,
        "Table",
        database=glue.Database(stack, "Sales", database_name="sales"),
        storage=glue.S3TableStorage.from_bucket(lake),
        s3_prefix="customers/",
        data_format=glue.DataFormat.JSON,
        columns=[glue.Column(name="id", type=glue.Schema.BIG_INT)],
        partition_keys=[glue.Column(name="day", type=glue.Schema.STRING)],
    )
    terms = contract(name="customers", on_failure="halt_downstream")
    customers = CatalogContract(
        stack, "Customers", contract=terms, table=table, schedule=Duration.hours(1), hub=hub
    )

    def machine(name, chain):
        return sfn.StateMachine(stack, name, definition_body=sfn.DefinitionBody.from_chainable(chain))

    def work(name):
        return sfn.Wait(stack, name, time=sfn.WaitTime.duration(Duration.days(30)))

    orders.halts(machine("Reports", orders.require_open(stack, "OrdersOk").next(work("Work"))), resume=True)
    orders.halts(machine("Unguarded", work("OtherWork")))
    machine("Patient", orders.require_open(stack, "OrdersOkSoon", wait=Duration.hours(4)))
    impatient = orders.require_open(stack, "OrdersOkNow", wait=Duration.minutes(1))
    machine("Catching", impatient.add_catch(sfn.Pass(stack, "UseYesterdays"), errors=["GateClosed"]))
    machine("Loading", orders.run_task(stack, "Load"))
    evaluate = customers.run_task(stack, "Evaluate", result_path="$.quality")
    evaluate.add_catch(sfn.Pass(stack, "Skip"), errors=["GateClosed", "RunFailed"])
    customers.halts(machine("Evaluating", evaluate))
    return stack.node.root


@pytest.fixture
def aws(app, sandbox):
    aws = sandbox(app)
    yield aws
    assert aws.denials == []


def test_a_breach_stops_a_workflow_a_mended_file_resumes_it_and_time_closes_the_gate(aws):
    orders = aws.contract("orders")
    orders.put("a.csv", "id,name\n1,ana\n")
    assert (orders.rows(), orders.status().reason) == ([], "no_verdict")
    aws.settle(sweep=False)  # its arrival starts the job
    assert orders.rows() == [{"id": "1", "name": "ANA"}]
    reports = aws.start("Shop/Reports")

    orders.put("b.csv", "id,name\n,bo\n")
    run = orders.run()
    assert not run.succeeded and "ContractBreached" in run.error
    assert reports.status == "RUNNING"
    aws.settle(sweep=False)
    assert (reports.status, reports.error) == ("ABORTED", "GateClosed")
    assert "IsComplete" in aws.notices[-1].message
    assert aws.start("Shop/Reports").error == "GateClosed"

    orders.put("b.csv", "id,name\n2,bo\n")
    assert aws.start("Shop/Loading").output["gate"] == "open"
    aws.settle()
    assert reports.status == "RUNNING"

    aws.advance(hours=25)
    assert orders.status().reason == "stale"
    assert json.loads(aws.cli("status orders --format json").stdout)["reason"] == "stale"
    aws.settle()
    assert reports.status == "ABORTED"
    orders.put("c.csv", "id,name\n3,cy\n")
    assert not orders.run(kill_at=lambda call: call.params.get("Key", "").endswith("c.csv")).succeeded
    assert orders.run().succeeded and orders.status().open  # the job is on the same clock


def test_steps_wait_for_the_gate_and_an_override_lasts_as_long_as_it_says(aws):
    assert aws.cli("override orders --close --reason audit --yes").code == 0
    patient, catching, unguarded = (
        aws.start(f"Shop/{name}", {"day": 2}) for name in ("Patient", "Catching", "Unguarded")
    )
    for _ in range(3):  # which does not use up the tries
        aws.settle()
    assert [execution.status for execution in (patient, catching, unguarded)] == [
        "RUNNING",
        "RUNNING",
        "ABORTED",
    ]
    aws.advance(minutes=2)
    assert (patient.status, catching.output["Error"]) == ("RUNNING", "GateClosed")

    aws.cli("override orders --open --for 1h --reason 'month end' --yes")
    aws.settle()
    assert patient.output == {"day": 2}
    aws.advance(minutes=61)
    assert aws.start("Shop/Reports").error == "GateClosed"


def test_a_table_is_evaluated_on_demand_on_its_schedule_and_by_a_workflow_that_its_gate_does_not_stop(aws):
    customers = aws.contract("customers")
    with pytest.raises(SandboxError, match="Put it under day="):
        customers.put("a.json", '{"id": 1}')
    customers.put("day=2/a.json", '{"id": null}')
    assert aws.start("Shop/Evaluating").output["Error"] == "GateClosed"
    assert aws.cli("run customers").code == 1

    customers.put("day=2/a.json", '{"id": 2}')
    aws.fire("Shop/Customers/Schedule")
    aws.settle()
    assert customers.status().reason == "passed"
    assert customers.rows() == [{"id": 2, "day": "2"}]
    aws.advance(minutes=30)
    aws.settle()
    sns, queue = aws.session.client("sns"), "arn:aws:sqs:us-east-1:123456789012:owners"
    aws.session.client("sqs").create_queue(QueueName="owners")
    for topic in sns.list_topics()["Topics"]:
        sns.subscribe(TopicArn=topic["TopicArn"], Protocol="sqs", Endpoint=queue)
    doctor = aws.cli("doctor customers")
    assert doctor.code == 0, doctor.out


def test_a_name_that_is_not_there_gets_a_hint(aws):
    with pytest.raises(SandboxError, match=r"no contract named order\. .*orders"):
        aws.contract("order")
    with pytest.raises(SandboxError, match="Shop/Reports"):
        aws.start("Shop/Report")
