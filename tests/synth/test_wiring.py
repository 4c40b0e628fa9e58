"""Events, alarms, halts and workflow steps, asserted directly so that refreshing a snapshot cannot hide them."""

import json

import pytest
from aws_cdk import Duration, NestedStack, Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from aws_cdk import aws_stepfunctions as sfn
from ministack.services.eventbridge import _matches_pattern

from dqgate.gate import GateClosed
from dqgate_cdk import ContractHub, Target
from dqgate_lambda.runners.base import StillRunning
from tests.support import iam
from tests.support.apps import contract, new_app
from tests.support.environment import ACCOUNT
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("wiring")


@pytest.fixture(scope="module")
def shop():
    shop = Shop()
    rules = ['IsComplete "id"', "RowCount > 0"]
    shop.orders = shop.etl(
        contract=contract(on_failure="continue", min_score=0.6, rules=rules), notify_on_failed_rules=True
    )
    shop.customers = shop.catalog(schedule=Duration.hours(6))
    shop.orders.on_breach("Breach")
    shop.orders.on_recovery("Recovery")
    shop.orders.on_score_below("Low", 0.8)
    shop.orders.halts(shop.machine("Guarded", shop.orders.require_open(shop, "Ok", wait=Duration.hours(1))))
    shop.orders.halts(
        shop.machine("Loading", shop.orders.run_task(shop, "Load", backfill=sfn.JsonPath.string_at("$.days")))
    )
    shop.orders.halts(shop.machine("Other", shop.customers.require_open(shop, "CustomersOk")))
    shop.orders.halts(sfn.StateMachine.from_state_machine_name(shop, "Imported", "legacy"))
    shop.synthesized = shop.assembly()
    return shop


def matches(shop, rule, source, kind, detail):
    """By the emulator's implementation of EventBridge's patterns."""
    pattern = shop.synthesized.one("AWS::Events::Rule", rule).properties["EventPattern"]
    return _matches_pattern(
        json.dumps(pattern),
        {"Source": source, "DetailType": kind, "Detail": json.dumps(detail), "Account": ACCOUNT},
    )


def glue_matches(shop, rule, name, context, state, score):
    detail = {
        "resultId": "dqresult-1",
        "rulesetNames": [name],
        "context": context,
        "state": state,
        "score": score,
    }
    return matches(shop, rule, "aws.glue-dataquality", "Data Quality Evaluation Results Available", detail)


def states_of(shop, machine):
    return json.loads(
        shop.synthesized.one("AWS::StepFunctions::StateMachine", machine).properties["DefinitionString"]
    )["States"]


@pytest.mark.parametrize(
    ("state", "score", "expected"),
    [("FAILED", 0.9, True), ("SUCCEEDED", 0.5, True), ("FAILED", 0, True), ("SUCCEEDED", 1, False)],
)
def test_the_rule_matches_a_failed_state_or_a_low_score_of_this_contract_alone(shop, state, score, expected):
    def job_event(gate):
        context = {
            "contextType": "GLUE_JOB",
            "jobName": f"dqgate-{gate}",
            "jobId": "jr_1",
            "evaluationContext": gate,
        }
        return glue_matches(shop, "OrdersEventRule", gate, context, state, score)

    def catalog_event(ruleset):
        context = {
            "contextType": "GLUE_DATA_CATALOG",
            "runId": "dqrun-1",
            "databaseName": "sales",
            "tableName": "customers",
        }
        return glue_matches(shop, "CustomersEventRule", ruleset, context, state, score)

    ruleset = shop.synthesized.one("AWS::Glue::DataQualityRuleset", "Customers").name
    assert (job_event(shop.orders.gate_id), catalog_event(ruleset)) == (expected, expected)
    assert not job_event("refunds-00000000")
    assert not catalog_event("someone-elses")


@pytest.mark.parametrize(
    ("rule", "kind", "hit", "miss"),
    [
        ("OrdersBreach", "Contract Verdict", {"verdict": "breached"}, {"verdict": "warned"}),
        ("OrdersRecovery", "Gate State Change", {"recovered": True}, {"recovered": False}),
        ("OrdersLow", "Contract Verdict", {"score": 0.75}, {"score": 0.8}),
    ],
)
def test_the_rules_on_our_own_events(shop, rule, kind, hit, miss):
    ours = {"gate_id": shop.orders.gate_id}
    assert [matches(shop, rule, "dqgate", kind, detail) for detail in (ours | hit, ours | miss, hit)] == [
        True,
        False,
        False,
    ]


def test_the_alarms_have_the_dimensions_of_their_entry_point_and_notify_only_when_asked(shop):
    etl, catalog = (
        shop.synthesized.one("AWS::CloudWatch::Alarm", name).properties for name in ("Orders", "Customers")
    )
    assert (etl["Namespace"], etl["MetricName"]) == ("Glue Data Quality", "glue.data.quality.rules.failed")
    assert {dimension["Name"]: dimension["Value"] for dimension in etl["Dimensions"]} == {
        "JobName": shop.orders.job_name,
        "EvaluationContext": shop.orders.gate_id,
    }
    assert {dimension["Name"] for dimension in catalog["Dimensions"]} == {
        "CatalogId",
        "Database",
        "Table",
        "Ruleset",
    }
    assert (etl["AlarmActions"], catalog.get("AlarmActions")) == (
        [shop.synthesized.one("AWS::SNS::Topic").arn],
        None,
    )


@pytest.mark.parametrize("own_topic", [False, True])
def test_an_alarm_may_publish_to_the_topic_and_use_its_key(own_topic):
    shop = Shop()
    topic = sns.Topic(shop, "Mine", master_key=kms.Key(shop, "Key"), enforce_ssl=True) if own_topic else None
    ContractHub(shop, "Hub", topic=topic)
    assembly = shop.assembly()
    policies = (
        assembly.one("AWS::SNS::TopicPolicy").properties["PolicyDocument"],
        assembly.one("AWS::KMS::Key").properties["KeyPolicy"],
    )
    granted = [
        statement["Action"]
        for policy in policies
        for statement in policy["Statement"]
        if statement["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    ]
    assert granted == ["sns:Publish", ["kms:Decrypt", "kms:GenerateDataKey*"]]


def test_a_chat_topic_gets_the_notices_and_the_alarms():
    shop = Shop()
    ContractHub(shop, "Hub", chat_topic=sns.Topic(shop, "Chat"))
    assembly = shop.assembly()
    chat, handler = (
        assembly.one("AWS::SNS::Topic", "Chat").arn,
        assembly.one("AWS::Lambda::Function", "HubHandler"),
    )
    assert handler.properties["Environment"]["Variables"]["CHAT_TOPIC_ARN"] == chat
    assert (
        iam.denied(assembly.statements(handler.properties["Role"]), [("sns", "Publish", {"TopicArn": chat})])
        == []
    )
    assert chat in assembly.one("AWS::CloudWatch::Alarm", "HubDeadLetters").properties["AlarmActions"]


def test_on_a_first_deployment_nothing_starts_before_what_it_needs():
    shop = Shop()
    shop.catalog(schedule=Duration.hours(6), lake_formation=True)
    assembly = shop.assembly()

    def comes_after(later, *earlier):
        return {resource.logical_id for resource in earlier} <= set(later.definition["DependsOn"])

    permission = assembly.one("AWS::Lambda::Permission")
    assert [comes_after(rule, permission) for rule in assembly.resources("AWS::Events::Rule")] == [True] * 7
    registration = assembly.one("AWS::SSM::Parameter", "Customers")
    assert comes_after(assembly.one("AWS::Events::Rule", "CustomersSchedule"), registration)
    assert comes_after(
        registration, assembly.one("AWS::LakeFormation::PrincipalPermissions", "CustomersLakeFormationRead")
    )
    silence = assembly.one("AWS::CloudWatch::Alarm", "DqgateHubSweepSilent")
    assert comes_after(silence, assembly.one("AWS::Events::Rule", "DqgateHubSweep"))


@pytest.mark.parametrize(("role", "expected"), [("OrdersRole", False), ("CustomersRole", True)])
def test_only_a_catalog_run_may_do_what_sparks_hive_client_does(shop, role, expected):
    statements = shop.synthesized.statements(shop.synthesized.one("AWS::IAM::Role", role).arn)
    calls = [
        ("glue", "GetDatabase", {"Name": "default"}),
        ("glue", "GetDatabase", {"Name": "global_temp"}),
        ("glue", "CreateDatabase", {"DatabaseInput": {"Name": "default"}}),
    ]
    assert [not iam.denied(statements, [call]) for call in calls] == [expected] * 3


def test_what_the_handler_cannot_finish_is_retried_and_then_waits_in_an_alarmed_queue(shop):
    assembly = shop.synthesized
    queue = assembly.one("AWS::SQS::Queue")
    mapping = assembly.one("AWS::Lambda::EventSourceMapping").properties
    rules = [
        rule.properties for rule in assembly.resources("AWS::Events::Rule") if "Targets" in rule.properties
    ]
    assert mapping["MaximumRetryAttempts"] > 0
    assert {
        assembly.one("AWS::Lambda::Function", "DqgateHubHandler").properties["DeadLetterConfig"]["TargetArn"],
        mapping["DestinationConfig"]["OnFailure"]["Destination"],
        *(rule["Targets"][0]["DeadLetterConfig"]["Arn"] for rule in rules),
    } == {queue.arn}
    alarm = assembly.one("AWS::CloudWatch::Alarm", "DqgateHubDeadLetters").properties
    assert (alarm["Dimensions"][0]["Value"], len(alarm["AlarmActions"])) == (queue.name, 1)


@pytest.mark.parametrize(
    ("machine", "guarded"), [("Guarded", True), ("Loading", True), ("Other", False), ("Imported", False)]
)
def test_a_machine_that_holds_the_gate_has_only_its_redrives_watched(shop, machine, guarded):
    registration = json.loads(shop.synthesized.one("AWS::SSM::Parameter", machine).properties["Value"])
    watched = shop.synthesized.one("AWS::Events::Rule", machine).properties["EventPattern"]["detail"]
    assert (registration["guarded"], "redriveCount" in watched) == (guarded, guarded)


def test_the_steps_wait_on_the_names_of_the_errors_that_the_function_raises(shop):
    wait = states_of(shop, "Guarded")["Ok"]["Retry"][-1]
    assert (wait["ErrorEquals"], wait["IntervalSeconds"] * wait["MaxAttempts"]) == (
        [GateClosed.__name__],
        3600,
    )
    assert states_of(shop, "DqgateHubEvaluator")["Evaluate poll"]["Retry"][-1]["ErrorEquals"] == [
        StillRunning.__name__
    ]


def test_run_task_waits_for_the_job_and_asks_for_the_verdict_however_it_ends(shop):
    job = states_of(shop, "Loading")["Load"]["Branches"][0]["States"]["Load job"]
    assert job["Resource"].endswith("glue:startJobRun.sync")
    assert job["Parameters"] == {"JobName": shop.orders.job_name, "Arguments": {"--backfill.$": "$.days"}}
    assert (job["Next"], job["Catch"]) == (
        "Load verdict",
        [{"ErrorEquals": ["States.ALL"], "Next": "Load verdict"}],
    )


def test_hub_contracts_and_machines_in_three_stacks_depend_one_way():
    app = new_app()
    platform, shop, workflows = Stack(app, "Platform"), Shop(app), Shop(app, "Workflows")
    hub = ContractHub(platform, "Hub")
    orders, customers = shop.etl(hub=hub), shop.catalog(hub=hub)
    machine = workflows.machine(
        chain=orders.require_open(workflows, "Ok").next(customers.run_task(workflows, "Check"))
    )
    orders.halts(machine)
    customers.halts(machine)
    app.synth()
    assert [
        [needed.stack_name for needed in stack.dependencies] for stack in (platform, shop, workflows)
    ] == [
        [],
        ["Platform"],
        ["Platform"],
    ]


def test_the_same_contract_deploys_twice_into_one_account_and_from_a_nested_stack():
    app = new_app()
    dev, staging = Shop(app, "Dev"), Shop(app, "Staging", lake="staging-lake")
    for shop in (dev, staging):
        shop.etl(schedule=Duration.hours(1)).halts(shop.machine())
        shop.catalog()
    nested = NestedStack(dev, "Nested")
    nested.bucket = dev.bucket
    assert (
        Shop.etl(nested, target=Target.s3(dev.bucket, "out/")).gate_id
        != dev.node.find_child("Orders").gate_id
    )
    dev.node.try_remove_child("Nested")
    dev.node.try_remove_child("Nested.NestedStack")

    assembly = dev.assembly()
    kinds = {resource["Type"] for resource in assembly.templates["Dev"]["Resources"].values()}
    kinds -= {"AWS::Lambda::Alias", "AWS::Glue::Table"}  # named within their function or database
    names = [(kind, resource.name) for kind in kinds for resource in assembly.resources(kind)]
    assert len(set(names)) == len(names)
