"""What a retry, a redrive, a second hub or a role with few rights cannot get past."""

import json

import pytest
from aws_cdk import Duration, Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from botocore.exceptions import ClientError

from dqgate_cdk import CatalogContract, ContractHub, EtlContract, Gate, JobContract, Source, Target
from dqgate_runtime.gate.table import GateTable
from tests.support.apps import contract, new_app

ROW, HALF = '{"id": 1}\n', "RowCount > avg(last(5)) * 0.5"
SCRIPT = """
import sys
from awsglue.context import GlueContext
from awsglue.utils import getResolvedOptions
from pyspark import SparkContext

context = GlueContext(SparkContext.getOrCreate())
frame = context.spark_session.range(int(getResolvedOptions(sys.argv, ["rows"])["rows"]))
"""
ENFORCE = """
from dqgate_glue import enforce
with enforce("orders", frame) as good:
    good.count()
"""
NODE = f"""
from awsglue.dynamicframe import DynamicFrame
from awsgluedq.transforms import EvaluateDataQuality
EvaluateDataQuality().process_rows(
    frame=DynamicFrame.fromDF(frame, context, "rows"),
    ruleset="Rules = [ {HALF} ]",
    publishing_options={{"dataQualityEvaluationContext": "node", "enableDataQualityResultsPublishing": True}},
)
"""
NO_ANNOTATIONS = {"effect": iam.Effect.DENY, "actions": ["glue:Put*Annotation"], "resources": ["*"]}


pytestmark = pytest.mark.filterwarnings("ignore:(?s).*ProfileAnnotation")


def catalog(stack, name, **props):
    database = stack.node.try_find_child("Db") or glue.Database(
        stack, "Db", database_name=stack.node.id.lower()
    )
    columns = [glue.Column(name="id", type=glue.Schema.BIG_INT)]
    table = glue.S3Table(
        stack,
        f"{name}Table",
        table_name=name,
        database=database,
        data_format=glue.DataFormat.JSON,
        columns=columns,
    )
    promises = contract(name=name, on_failure="halt_downstream")
    return CatalogContract(stack, name, contract=promises, table=table, **props)


def etl(stack, promises, **props):
    lake = s3.Bucket(stack, "Lake")
    source, target = Source.s3(lake, "in/", format="json"), Target.s3(lake, "out/")
    return EtlContract(stack, "Orders", contract=promises, source=source, target=target, **props)


def workflow(stack, *gates):
    chain = sfn.Chain.start(sfn.Pass(stack, "Begin"))
    for gate in gates:
        chain = chain.next(gate.require_open(stack, f"{gate.node.id} is open"))
    work = sfn.Wait(stack, "Work", time=sfn.WaitTime.duration(Duration.days(1)))
    return sfn.StateMachine(
        stack, "Reports", definition_body=sfn.DefinitionBody.from_chainable(chain.next(work))
    )


def new_role(stack, id):
    return iam.Role(stack, id, assumed_by=iam.AccountRootPrincipal())


def by_hand(aws, name, how):
    assert aws.cli(f"override {name} {how} --reason drill --yes").code == 0
    aws.settle(sweep=False)


def test_a_halt_holds_against_a_redrive_and_waits_for_the_gate_of_another_hub(sandbox):
    app = new_app()
    gates = catalog(Stack(app, "Shop"), "orders"), catalog(Stack(app, "Crm"), "customers")
    machine = workflow(Stack(app, "Finance"), *gates)
    for gate in gates:
        gate.halts(machine, resume=True)
    aws = sandbox(app)
    states = aws.session.client("stepfunctions")
    for name in ("orders", "customers"):
        by_hand(aws, name, "--open --for 2h")
    reports = aws.start("Finance/Reports")
    aws.settle(sweep=False)

    def described():
        execution = states.describe_execution(executionArn=reports.arn)
        return execution["status"], execution["redriveCount"]

    for name in ("orders", "customers"):
        by_hand(aws, name, "--close")
    by_hand(aws, "orders", "--open --for 2h")
    assert described() == ("ABORTED", 0)

    states.redrive_execution(executionArn=reports.arn)
    aws.settle(sweep=False)
    assert described() == ("ABORTED", 1)

    by_hand(aws, "customers", "--open --for 2h")
    assert described() == ("RUNNING", 2)
    assert aws.denials == []


@pytest.mark.filterwarnings("ignore:.*Function not found")
def test_a_role_reaches_one_gate_and_a_misspelt_halt_is_noticed(sandbox):
    app = new_app()
    shop, finance = Stack(app, "Shop"), Stack(app, "Finance")
    orders = catalog(shop, "orders", gate_name="orders")
    catalog(shop, "salaries", gate_name="salaries")
    workflow(shop, orders)
    orders.grant_run(new_role(shop, "Airflow"))
    Gate.from_gate_name(finance, "Orders", "orders").grant_read(new_role(finance, "Reader"))
    Gate.from_gate_name(finance, "Typo", "order").halts(workflow(finance))
    aws = sandbox(app)
    aws.contract("orders").put("a.json", ROW)
    function = aws.name_of(ContractHub.of(shop).workflow_handler.node.path)

    def refusal(role, alias, action, gate):
        request = json.dumps({"action": action, "gate": gate, "execution": "any", "entered": "now"})
        try:
            client = aws.session_for(role=role).client("lambda")
            reply = client.invoke(FunctionName=f"{function}:{alias}", Payload=request)
        except ClientError as error:
            return error.response["Error"]["Code"]
        return json.load(reply["Payload"]).get("errorType")

    assert aws.cli("run orders", role="Shop/Airflow").code == 0
    assert aws.cli("status orders", role="Finance/Reader").code == 0
    assert refusal("Shop/Reports/Role", "ask_orders", "require_open", "orders") is None
    assert refusal("Shop/Reports/Role", "ask_orders", "require_open", "salaries") == "InputError"
    assert refusal("Shop/Reports/Role", "ask_orders", "start_evaluation", "orders") == "InputError"
    assert refusal("Shop/Airflow", "run_orders", "start", "salaries") == "InputError"
    assert "AccessDenied" in refusal("Shop/Airflow", "run_salaries", "start", "salaries")

    assert "No gate order is deployed" in aws.cli("doctor").out
    aws.fire(next(rule for rule in finance.node.find_all() if rule.node.id == "Renew").node.path)
    aws.settle()
    cloudwatch = aws.session.client("cloudwatch")
    (alarm,) = (one for one in cloudwatch.describe_alarms()["MetricAlarms"] if "halts nothing" in str(one))
    watched = {key: alarm[key] for key in ("Namespace", "MetricName", "Dimensions")}
    assert cloudwatch.list_metrics(**watched)["Metrics"]


def test_a_cut_batch_stays_refused_without_annotations_and_only_the_gatekeeper_drops_data(sandbox):
    shop = Stack(new_app(), "Shop")
    deployed = etl(shop, contract(rules=[HALF]))
    deployed.role.add_to_principal_policy(iam.PolicyStatement(**NO_ANNOTATIONS))
    deployed.grant_run(new_role(shop, "Airflow"))
    deployed.grant_override(new_role(shop, "Gatekeeper"))
    aws = sandbox(shop.node.root)
    orders = aws.contract("orders")
    orders.put("monday.json", ROW * 100)
    with pytest.raises(ClientError, match="AccessDenied"):  # its arguments could bring code
        aws.session_for(role="Shop/Airflow").client("glue").start_job_run(JobName=f"dqgate-{orders.gate_id}")
    assert aws.cli("run orders", role="Shop/Airflow").code == 0

    orders.put("tuesday.json", ROW * 40)
    assert not orders.run().succeeded
    orders.put("late.json", ROW)
    assert not orders.run().succeeded  # Glue has learnt, and passes 41 rows
    assert aws.cli("release orders --reason holiday --yes", role="Shop/Gatekeeper").code == 0
    orders.put("wednesday.json", '{"id": 2}\n' * 41)
    assert orders.run().succeeded

    orders.put("unwanted.json", '{"id": 3}\n' * 100)
    discard = "discard orders --waiting --reason restart --yes"
    assert aws.cli(discard, role="Shop/Airflow").code != 0
    assert aws.cli(discard, role="Shop/Gatekeeper").code == 0
    assert orders.run().succeeded
    assert len(orders.rows()) == 182


@pytest.mark.slow
@pytest.mark.parametrize("script", [ENFORCE, NODE], ids=["enforce", "quality_node"])
def test_a_teams_job_is_held_to_its_baseline_and_its_hub_passes_the_doctor(sandbox, tmp_path, script):
    shop = Stack(new_app(), "Shop")
    (tmp_path / "job.py").write_text(SCRIPT + script)
    role = iam.Role(shop, "JobRole", assumed_by=iam.ServicePrincipal("glue.amazonaws.com"))
    role.add_to_policy(iam.PolicyStatement(actions=["glue:Publish*", "cloudwatch:Put*"], resources=["*"]))
    code = glue.Code.from_asset(str(tmp_path / "job.py"))
    job = glue.PySparkEtlJob(shop, "Job", role=role, script=code, glue_version=glue.GlueVersion.V5_0)
    keys = {"on_failure": "halt_downstream"} if script is NODE else {}
    context = "node" if script is NODE else None
    JobContract(shop, "Orders", contract=contract(rules=[HALF], **keys), job=job, evaluation_context=context)
    roles = [child for child in shop.node.find_all() if isinstance(child, iam.Role)]
    iam.ManagedPolicy(shop, "Denial", roles=roles, statements=[iam.PolicyStatement(**NO_ANNOTATIONS)])
    aws = sandbox(shop.node.root)
    orders = aws.contract("orders")

    def verdict_on(rows):
        orders.run(rows=str(rows))
        aws.settle()
        dynamodb = aws.session.client("dynamodb")
        history = GateTable(dynamodb, aws.name_of("Shop/DqgateHub/Gates")).history(
            orders.gate_id, newest_first=True
        )
        return next(entry.recorded.status for entry in history if entry.recorded)

    assert verdict_on(100) == "passed"
    aws.advance(minutes=30)
    checks = json.loads(aws.cli("doctor --format json").out)
    assert [check["check"] for check in checks if check["outcome"] in ("failed", "error")] == ["subscribers"]
    assert [verdict_on(rows) for rows in (40, 41, 100)] == ["breached", "breached", "passed"]


def test_a_table_is_judged_for_its_own_runner_and_the_hubs_gatekeeper_but_not_for_anothers_runner(sandbox):
    shop = Stack(new_app(), "Shop")
    catalog(shop, "granted").grant_run(new_role(shop, "Airflow"))
    catalog(shop, "plain")
    ContractHub.of(shop).grant_override(new_role(shop, "OnCall"))
    aws = sandbox(shop.node.root)
    for name in ("granted", "plain"):
        aws.contract(name).put("a.json", ROW)

    assert aws.cli("run plain", role="Shop/Airflow").code != 0
    for name, role in [("granted", "Airflow"), ("granted", "OnCall"), ("plain", "OnCall")]:
        done = aws.cli(f"run {name}", role=f"Shop/{role}")
        assert (done.code, aws.contract(name).status().reason) == (0, "passed"), done.out
