"""A gate states a fact about the present: through deployed rules, roles and workflows, on real tables."""

import pytest
from aws_cdk import Duration, Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import CatalogContract, ContractHub, EtlContract, Gate, Source, Target
from tests.support.apps import contract, new_app

WARM, FROZEN = '{"degrees": 21.5}\n', '{"degrees": -300}\n'


def machine(stack, id, step):
    return sfn.StateMachine(stack, id, definition_body=sfn.DefinitionBody.from_chainable(step))


def readings_in(stack, **place):
    return glue.S3Table(
        stack,
        "Table",
        table_name="readings",
        database=glue.Database(stack, "Database", database_name="weather"),
        data_format=glue.DataFormat.JSON,
        columns=[glue.Column(name="degrees", type=glue.Schema.DOUBLE)],
        partition_keys=[glue.Column(name="station", type=glue.Schema.STRING)],
        **place,
    )


def promises(lowest=-90):
    return contract(
        name="readings", on_failure="halt_downstream", rules=[], columns={"degrees": {"min": lowest}}
    )


def weather(id="Readings", lowest=-90, own_hub=False, **props):
    stack = Stack(new_app(), "Weather")
    table = readings_in(stack)
    hub = ContractHub(stack, "OwnHub") if own_hub else None
    readings = CatalogContract(stack, id, contract=promises(lowest), table=table, hub=hub, **props)
    readings.grant_read(iam.Role(stack, "Reader", assumed_by=iam.AccountRootPrincipal()))
    machine(stack, "Forecast", readings.require_open(stack, "Ask"))
    machine(stack, "Load", readings.run_task(stack, "Judge", predicate=sfn.JsonPath.string_at("$.where")))
    readings.halts(
        machine(stack, "Archive", sfn.Wait(stack, "Work", time=sfn.WaitTime.duration(Duration.days(9))))
    )
    return stack.node.root


def finished(aws, path, input=None):
    execution = aws.start(path, input)
    aws.settle()
    return execution


def test_a_table_is_judged_again_when_it_or_its_contract_changes(sandbox):
    aws = sandbox(weather())
    readings = aws.contract("readings")
    readings.put("station=oslo/1.json", WARM)
    assert readings.run().succeeded
    archive = finished(aws, "Weather/Archive")
    assert readings.status().reason == "passed"

    readings.put("station=oslo/1.json", WARM * 2)
    aws.settle()
    assert (readings.status().reason, archive.status, len(aws.notices)) == ("unjudged", "RUNNING", 1)
    assert finished(aws, "Weather/Forecast").status == "SUCCEEDED"

    readings.put("station=oslo/1.json", WARM * 3)
    aws.settle()
    assert aws.cli("wait readings --for 2m", role="Weather/Reader").code == 0

    aws.deploy(weather(lowest=30))
    assert readings.status().reason == "unjudged"
    aws.advance(minutes=61)
    aws.settle()
    assert (readings.status().reason, archive.status, aws.denials) == ("breached", "ABORTED", [])


def test_a_consumer_that_asks_right_after_a_write_is_not_answered_before_its_event(sandbox):
    aws = sandbox(weather())
    readings = aws.contract("readings")
    readings.put("station=oslo/1.json", WARM)
    assert readings.run().succeeded
    aws.advance(seconds=5)
    readings.put("station=oslo/1.json", FROZEN)
    assert (finished(aws, "Weather/Forecast").error, aws.denials) == ("GateClosed", [])


def test_a_run_on_a_partition_does_not_hide_a_write_beside_it_whose_event_is_late(sandbox):
    aws = sandbox(weather())
    readings = aws.contract("readings")
    readings.put("station=oslo/1.json", WARM)
    assert readings.run().succeeded
    whole_run = readings.status().verdict.run_id
    aws.advance(seconds=5)
    readings.put("station=lima/1.json", WARM)
    assert finished(aws, "Weather/Load", {"where": "station = 'lima'"}).output["gate"] == "open"
    assert readings.status().verdict.run_id == whole_run
    aws.advance(seconds=5)
    readings.put("station=oslo/2.json", FROZEN)
    readings.put("station=lima/2.json", WARM)
    load = finished(aws, "Weather/Load", {"where": "station = 'lima'"})
    assert (load.error, readings.status().reason, aws.denials) == ("GateClosed", "breached", [])


def test_a_run_on_a_partition_passes_neither_no_rows_nor_nan_nor_the_changes_beside_it(sandbox):
    aws = sandbox(weather())
    readings = aws.contract("readings")
    readings.put("station=oslo/1.json", WARM)
    assert "RowCount >= 1" in finished(aws, "Weather/Load", {"where": "station = 'Oslo'"}).cause
    assert readings.run().succeeded

    readings.put("station=lima/1.json", WARM)
    aws.settle()
    assert finished(aws, "Weather/Load", {"where": "station = 'lima'"}).output["gate"] == "open"

    readings.put("station=lima/2.json", WARM)
    readings.put("station=oslo/2.json", '{"degrees": NaN}\n')
    aws.settle()
    load = finished(aws, "Weather/Load", {"where": "station = 'lima'"})
    assert (load.error, "isnan" in load.cause) == ("GateClosed", True)


@pytest.mark.parametrize("rule", ['IsUnique "degrees"', 'Uniqueness "degrees" > 0.99'])
def test_a_key_that_another_partition_repeats_does_not_pass_with_its_own(sandbox, rule):
    stack = Stack(new_app(), "Weather")
    keyed = contract(name="readings", on_failure="halt_downstream", rules=[rule])
    readings = CatalogContract(stack, "Readings", contract=keyed, table=readings_in(stack))
    machine(stack, "Load", readings.run_task(stack, "Judge", predicate="station = 'lima'"))
    aws = sandbox(stack.node.root)
    readings = aws.contract("readings")
    readings.put("station=oslo/1.json", WARM)
    assert readings.run().succeeded
    readings.put("station=lima/1.json", WARM)
    aws.settle()
    assert (finished(aws, "Weather/Load").error, readings.status().reason) == ("GateClosed", "breached")


def test_a_breach_outlives_a_rename_and_a_new_hub_until_it_is_migrated(sandbox):
    aws = sandbox(weather())
    old = aws.contract("readings")
    old.put("station=oslo/1.json", FROZEN)
    old.run()
    aws.deploy(weather("Renamed", own_hub=True))
    new = aws.contract("readings")
    new.put("station=oslo/1.json", WARM)
    new.run()
    assert (new.status().reason, finished(aws, "Weather/Archive").status) == ("unmigrated", "ABORTED")
    migrated = aws.cli(f"migrate {old.gate_id} readings")
    assert (migrated.code, new.status().reason, aws.denials) == (0, "passed", []), migrated.out


def test_the_hub_goes_on_judging_a_table_whose_open_gate_was_renamed(sandbox):
    aws = sandbox(weather())
    old = aws.contract("readings")
    old.put("station=oslo/1.json", WARM)
    old.run()
    archive = finished(aws, "Weather/Archive")
    aws.deploy(weather("Renamed"))
    new = aws.contract("readings")
    new.put("station=oslo/2.json", FROZEN)
    for _ in range(2):
        aws.advance(minutes=61)
        aws.settle()
    assert (new.status().reason, archive.status, aws.denials) == ("breached", "ABORTED", [])


def test_a_consumer_of_another_app_waits_for_the_verdict_on_an_iceberg_commit_that_no_event_has_told(sandbox):
    stack, consumer = Stack(new_app(), "Weather"), Stack(new_app(), "Airline")
    lake = s3.Bucket(stack, "Lake")
    rules = ['ColumnValues "degrees" > -90']
    EtlContract(
        stack,
        "Feed",
        contract=contract(name="feed", rules=["RowCount > 0"]),
        source=Source.s3(lake, "in/", format="json"),
        target=Target.iceberg(database="weather", table="readings", bucket=lake),
    )
    CatalogContract(
        stack,
        "Readings",
        contract=contract(name="readings", on_failure="halt_downstream", rules=rules),
        table=Source.table(database="weather", table="readings", bucket=lake),
        gate_name="readings",
    )
    machine(
        consumer, "Routes", Gate.from_gate_name(consumer, "Gate", "readings").require_open(consumer, "Ask")
    )
    aws = sandbox(stack.node.root, consumer.node.root)
    feed, readings = aws.contract("feed"), aws.contract("readings")
    feed.put("1.json", WARM)
    assert (feed.run().error, readings.run().error) == (None, None)
    assert "no new data" in " ".join(aws.cli("run feed").out.split())
    aws.settle()
    assert readings.status().reason == "passed"

    feed.put("2.json", FROZEN)
    feed.run()
    assert aws.cli("wait readings --for 1s").code == 1
    assert finished(aws, "Airline/Routes").error == "GateClosed"
    aws.session.client("glue").delete_table(DatabaseName="weather", Name="readings")
    aws.settle()
    assert (feed.status().reason, aws.denials) == ("unjudged", [])


def test_a_consumer_has_a_changed_table_judged_although_another_hub_keeps_its_gate(sandbox):
    app = weather()
    stack = Stack(app, "Reports")
    lake, above = s3.Bucket(stack, "Lake"), app.node.find_child("Weather").node.find_child("Readings")
    source, target = Source.s3(lake, "in/", format="json"), Target.s3(lake, "out/")
    below = EtlContract(stack, "Daily", contract=contract(), source=source, target=target, depends_on=[above])
    machine(stack, "Publish", below.require_open(stack, "Ask"))
    aws = sandbox(app)
    readings, daily = aws.contract("readings"), aws.contract("orders")
    readings.put("station=oslo/1.json", WARM)
    daily.put("1.json", '{"id": 1}\n')
    assert (readings.run().error, daily.run().error) == (None, None)

    readings.put("station=oslo/2.json", WARM)
    aws.settle()
    assert daily.status().reason == "upstream_closed"
    assert (finished(aws, "Reports/Publish").status, aws.denials) == ("SUCCEEDED", [])


def test_a_table_is_watched_although_its_bucket_sends_no_events(sandbox):
    stack = Stack(new_app(), "Weather")
    lake = s3.Bucket.from_bucket_name(stack, "Lake", "lake-of-another-team")
    table = readings_in(stack, storage=glue.S3TableStorage.from_bucket(lake))
    CatalogContract(stack, "Readings", contract=promises(), table=table)
    aws = sandbox(stack.node.root)
    aws.session.client("s3").put_bucket_notification_configuration(
        Bucket="lake-of-another-team", NotificationConfiguration={}
    )
    readings = aws.contract("readings")
    readings.put("station=oslo/1.json", WARM)
    assert readings.run().succeeded
    aws.settle()
    assert readings.status().reason == "passed"

    readings.put("station=oslo/1.json", FROZEN)
    aws.settle()
    assert (readings.status().reason, aws.denials) == ("unjudged", [])
