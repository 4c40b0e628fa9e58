"""Gates follow the data through deployed jobs, roles, hubs and accounts."""

import json

import pytest
from aws_cdk import Duration, Environment, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import CatalogContract, ContractHub, EtlContract, Gate, Source, Target
from dqgate_runtime.gate.registry import Registry
from tests.sandbox.team_job.jobs import TeamStack
from tests.support.apps import contract, new_app

WEATHER, AIRLINE = "111111111111", "222222222222"


def etl(stack, name, source, target, rule="RowCount > 0", **props):
    promises = contract(name=name, on_failure="halt_downstream", rules=[rule])
    return EtlContract(stack, name, contract=promises, source=source, target=target, **props)


def long_workflow(stack, gate):
    work = sfn.Wait(stack, "Work", time=sfn.WaitTime.duration(Duration.days(1)))
    steps = sfn.DefinitionBody.from_chainable(gate.require_open(stack, "Ask").next(work))
    gate.halts(sfn.StateMachine(stack, "Reports", definition_body=steps), resume=True)


def test_a_chain_flows_by_itself_and_a_breach_stops_it_to_the_last_account(sandbox):
    stack = Stack(new_app(), "Weather", env=Environment(account=WEATHER, region="us-east-1"))
    lake = s3.Bucket(stack, "Lake")
    landing, files = Source.s3(lake, "in/", format="json"), Target.s3(lake, "bronze/")
    bronze = etl(stack, "bronze", landing, files, 'ColumnValues "degrees" > 0')
    table = Target.iceberg(database="weather", table="silver", bucket=lake)
    etl(stack, "silver", bronze, table, run_on_arrival=True)
    gold = CatalogContract(
        stack,
        "Gold",
        contract=contract(name="gold", on_failure="halt_downstream", rules=["RowCount > 0"]),
        table=Source.table(database="weather", table="silver", bucket=lake),
        gate_name="gold",
    )
    gold.share_with(AIRLINE)
    gold.grant_read(iam.Role(stack, "Analyst", assumed_by=iam.AccountRootPrincipal()))

    other = Stack(new_app(), "Airline", env=Environment(account=AIRLINE, region="us-east-1"))
    bucket, above = s3.Bucket(other, "Data"), Gate.from_gate_name(other, "Gold", "gold", account=WEATHER)
    source = Source.s3(bucket, "in/", format="json")
    long_workflow(other, etl(other, "routes", source, Target.s3(bucket, "out/"), depends_on=[above]))

    aws = sandbox(stack.node.root, other.node.root)
    bronze, silver, gold, routes = map(aws.contract, ("bronze", "silver", "gold", "routes"))
    bronze.put("1.json", '{"degrees": 40}\n')
    bronze.run()
    aws.settle()
    assert [row["degrees"] for row in silver.rows()] == [40]
    routes.put("1.json", '{"id": 1}\n')
    assert (gold.run().error, routes.run().error) == (None, None)
    reports = aws.start("Airline/Reports")
    aws.settle()

    bronze.put("2.json", '{"degrees": -15}\n')
    bronze.run()
    assert (silver.run().error, len(silver.rows()), routes.status().reason) == (None, 1, "upstream_closed")
    aws.settle(sweep=False)
    assert reports.status == "ABORTED"
    shown = json.loads(aws.cli("status gold --format json", role="Weather/Analyst").stdout)
    assert (shown["upstream"], shown["closed_by"]) == ([silver.gate_id], [bronze.gate_id])
    assert aws.cli("status weather.silver").out.startswith("gold: CLOSED (upstream closed)")
    tree = [line.split("CLOSED")[0].rstrip() for line in aws.cli("status --tree").out.splitlines()[1:4]]
    assert tree == ["bronze", "└─ silver", "   └─ gold"]

    aws.cli("release bronze --reason accepted --yes")
    aws.settle()
    gold.run()
    aws.settle()
    assert (len(silver.rows()), reports.status, aws.denials) == (2, "RUNNING", [])


def test_enforce_does_not_run_its_block_below_a_closed_gate_and_that_is_no_failure(sandbox, tmp_path):
    stack = TeamStack(
        tmp_path,
        """
        from dqgate_glue import enforce
        with enforce("totals", spark.range(3)) as good:
            good.write.mode("append").parquet("s3://team-lake/totals/")
        """,
    )
    feed = etl(stack, "feed", Source.s3(stack.lake, "in/"), Target.s3(stack.lake, "out/"))
    stack.add("totals", {}, depends_on=[feed])
    aws = sandbox(stack.node.root)
    totals = aws.contract("totals")
    assert "GateClosed" in totals.run().error
    aws.settle()
    assert (totals.status().reason, aws.notices, aws.file_rows("s3://team-lake/totals/")) == (
        "upstream_closed",
        [],
        [],
    )
    aws.cli("override feed --open --for 1h --reason checked --yes")
    assert (totals.run().error, totals.status().reason) == (None, "passed")


def test_enforce_writes_no_frame_that_was_read_before_the_rows_above_were_mended(sandbox, tmp_path):
    stack = TeamStack(
        tmp_path,
        """
        import boto3
        from dqgate_glue import enforce
        rows = spark.range(3)
        boto3.client("s3").put_object(Bucket="team-lake", Key="has-read", Body=b"")
        with enforce("totals", rows) as good:
            good.write.mode("append").parquet("s3://team-lake/totals/")
        """,
    )
    source, target = Source.s3(stack.lake, "in/", format="json"), Target.s3(stack.lake, "out/")
    stack.add("totals", {}, depends_on=[etl(stack, "feed", source, target, 'ColumnValues "degrees" > 0')])
    aws = sandbox(stack.node.root)
    feed, totals = aws.contract("feed"), aws.contract("totals")
    feed.put("1.json", '{"degrees": -15}\n')
    feed.run()
    gate = Registry(aws.session.client("ssm")).gate(feed.gate_id).gate(aws.session.client("dynamodb"))

    def release_meanwhile(call):
        if call.params.get("Key") == "has-read":
            gate.release_landed_breach(by="ana", reason="deleted the row")
        return False

    assert "after this run began" in totals.run(kill_at=release_meanwhile).error
    assert (totals.status().reason, aws.file_rows("s3://team-lake/totals/")) == ("run_failed", [])
    assert (totals.run().error, totals.status().reason, aws.denials) == (None, "passed", [])


@pytest.mark.slow
def test_one_rollback_follows_a_batch_that_passed_down_the_chain_and_the_mended_file_flows_after_it(sandbox):
    stack = Stack(new_app(), "Weather")
    lake = s3.Bucket(stack, "Lake")
    above = etl(stack, "bronze", Source.s3(lake, "in/", format="json"), Target.s3(lake, "bronze/"))
    for name in ("silver", "gold"):
        table = Target.iceberg(database="weather", table=name, bucket=lake)
        above = etl(stack, name, above, table, run_on_arrival=True)
    ContractHub.of(stack).grant_override(iam.Role(stack, "OnCall", assumed_by=iam.AccountRootPrincipal()))
    aws = sandbox(stack.node.root)
    bronze, silver, gold = layers = [aws.contract(name) for name in ("bronze", "silver", "gold")]

    def arrives(name, degrees):
        bronze.put(name, f'{{"degrees": {degrees}}}\n')
        bronze.run()
        aws.settle()
        return bronze.status().verdict.batch_id

    def degrees():
        return [sorted(row["degrees"] for row in layer.rows()) for layer in layers]

    arrives("1.json", 40)
    celsius = arrives("2.json", 5)
    assert degrees() == [[5, 40]] * 3

    done = aws.cli(
        f"rollback bronze --batch {celsius} --downstream --reason celsius --yes", role="Weather/OnCall"
    )
    assert (done.code, degrees()) == (0, [[40]] * 3), done.out
    assert [layer.status().reason for layer in (silver, gold)] == ["upstream_closed"] * 2

    arrives("2.json", 41)
    assert (degrees(), gold.status().open, aws.denials) == ([[40, 41]] * 3, True, [])
