"""A contract on a job that is left unchanged: the hub reads the result of the job's own quality node."""

import pytest

from dqgate_sandbox import Sandbox
from tests.sandbox.team_job.jobs import TeamStack

pytestmark = pytest.mark.xdist_group("sandbox")

SCRIPT = """
    from awsgluedq.transforms import EvaluateDataQuality

    EvaluateDataQuality().process_rows(
        frame=DynamicFrame.fromDF(spark.sql(f"SELECT {argument('id')} AS id"), context, "rows"),
        ruleset=f"Rules = [ {argument('rule')} ]",
        publishing_options={
            "dataQualityEvaluationContext": argument("context"),
            "enableDataQualityCloudWatchMetrics": True,
            "enableDataQualityResultsPublishing": True,
        },
        additional_options={},
    )
"""
RULE = 'ColumnValues "id" > 0'


def test_the_nodes_result_is_the_verdict_and_drift_is_a_breach(tmp_path):
    defaults = {"--id": "1", "--rule": RULE, "--context": "Quality_node1"}
    stack = TeamStack(tmp_path, SCRIPT, default_arguments=defaults).allowing_glue()
    orders = stack.add(
        "orders", {"on_failure": "halt_downstream", "rules": [RULE]}, evaluation_context="Quality_node1"
    )
    stack.machine("Load", orders.run_task(stack, "Run", arguments={"--id": "0"}))
    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")

        def after(*, sweep=True, **arguments):
            assert orders.run(**arguments).succeeded
            aws.settle(sweep=sweep)
            return orders.status()

        def release():
            assert aws.cli("release orders --reason accepted --yes").code == 0

        assert after(sweep=False).reason == "passed"

        # The step must not yield the pass before it, although no event has reached the hub.
        assert aws.start("Team/Load").error == "GateClosed"
        assert after().reason == "breach_landed"
        release()
        aws.settle()
        assert orders.status().open

        drifted = after(rule='ColumnValues "id" > -5')
        assert not drifted.open
        assert drifted.verdict.causes[1:] == (
            f"Only the contract has: {RULE}.",
            'Only the job has: ColumnValues "id" > -5.',
        )
        release()

        events = aws.session.client("events")
        for rule in ("EventRule", "JobEnded"):
            events.disable_rule(Name=aws.name_of(f"Team/orders/{rule}"))
        assert after(context="Renamed", sweep=False).open
        aws.settle()
        assert (
            "published no Data Quality result with the context Quality_node1" in orders.status().explanation
        )
        assert after().reason == "passed"
        assert aws.denials == []


@pytest.mark.slow
def test_a_job_that_stops_itself_has_landed_nothing_unless_it_is_set_to_stop_after_the_load(tmp_path):
    script = f"""
    if argument("id") != "nothing":
        {SCRIPT.replace(chr(10), chr(10) + "    ")}
        assert argument("id") != "0", "The job failed due to failing DQ rules for node: Source"
    """
    stack = TeamStack(
        tmp_path, script, default_arguments={"--rule": RULE, "--context": "node"}
    ).allowing_glue()
    stack.add("orders", {"on_failure": "halt_downstream", "rules": [RULE]}, evaluation_context="node")
    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")

        def after(value):
            orders.run(id=value)
            aws.settle()
            return orders.status().reason

        assert after("0") == "breached"
        assert "stopped itself" in orders.status().explanation
        assert [after(value) for value in ("nothing", "1", "nothing")] == ["breached", "passed", "passed"]

        glue, name = aws.session.client("glue"), aws.name_of("Team/Job")
        job = glue.get_job(JobName=name)["Job"]
        node = {"Name": "node", "Inputs": ["source"], "Ruleset": RULE}
        node["StopJobOnFailureOptions"] = {"StopJobOnFailureTiming": "AfterDataLoad"}
        update = {key: job[key] for key in ("Role", "Command", "DefaultArguments", "GlueVersion")}
        update["CodeGenConfigurationNodes"] = {"node": {"EvaluateDataQualityMultiFrame": node}}
        glue.update_job(JobName=name, JobUpdate=update)
        assert (after("0"), aws.denials) == ("breach_landed", [])


@pytest.mark.slow
def test_a_job_that_writes_and_then_stops_itself_has_landed_its_rows(tmp_path):
    script = f"""{SCRIPT}
    spark.range(1).write.mode("append").parquet("s3://team-lake/orders/")
    assert argument("id") != "0", "The job failed due to failing DQ rules for node: Source"
    """
    arguments = {"--rule": RULE, "--context": "node"}
    stack = TeamStack(tmp_path, script, default_arguments=arguments).allowing_glue()
    stack.add("orders", {"on_failure": "halt_downstream", "rules": [RULE]}, evaluation_context="node")
    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")
        for value in "01":
            orders.run(id=value)
            aws.settle()

        assert (orders.status().reason, aws.denials) == ("breach_landed", [])
