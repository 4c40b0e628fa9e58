"""A cut batch does not pass a dynamic rule because Glue's history of a team's job has gone wrong."""

import pytest

from tests.sandbox.team_job.jobs import BOOKMARKS, TeamStack

RULE = "RowCount > avg(last(5)) * 0.5"
NODE = f"""
    from awsgluedq.transforms import EvaluateDataQuality

    outcomes = EvaluateDataQuality().process_rows(
        frame=DynamicFrame.fromDF(spark.range(int(argument("rows"))), context, "rows"),
        ruleset="Rules = [ {RULE} ]",
        publishing_options={{"dataQualityEvaluationContext": "node", "enableDataQualityResultsPublishing": True}},
        additional_options={{}},
    )
    assert outcomes.select("ruleOutcomes").toDF().filter("Outcome = 'Failed'").count() == 0
"""
ENFORCE = """
    from dqgate_glue import enforce

    with enforce("orders", spark.range(int(argument("rows")))):
        pass
"""


def team(folder, script, **job_props):
    stack = TeamStack(folder, script, **job_props).allowing_glue()
    action, node = ("halt_downstream", "node") if script == NODE else ("fail_without_loading", None)
    stack.add("orders", {"on_failure": action, "columns": {}, "rules": [RULE]}, evaluation_context=node)
    return stack.node.root


def reasons_after(aws, *batches):
    orders, reasons = aws.contract("orders"), []
    for rows in batches:
        orders.run(rows=str(rows))
        aws.settle()
        reasons.append(orders.status().reason)
    return reasons


def test_runs_with_nothing_new_do_not_lower_the_baseline(sandbox, tmp_path):
    aws = sandbox(team(tmp_path, NODE, default_arguments=BOOKMARKS))
    assert reasons_after(aws, 100, 0, 0, 20) == ["passed", "passed", "passed", "breached"]
    assert aws.denials == []


@pytest.mark.parametrize(
    ("script", "reasons"),
    [(ENFORCE, ["breached", "passed"]), (NODE, ["breach_landed", "breach_landed"])],
    ids=["enforce", "node"],
)
def test_a_refused_batch_does_not_pass_once_its_job_is_deployed_anew(sandbox, tmp_path, script, reasons):
    aws = sandbox(team(tmp_path, script))
    assert reasons_after(aws, 100, 10) == ["passed", "breached"]
    aws.destroy()
    aws.session.client("s3").delete_bucket(Bucket="team-lake")
    aws.deploy(team(tmp_path, script))  # which gives the job another name, and so an empty history
    aws.settle()
    assert reasons_after(aws, 10) == ["unmigrated"]
    orders = aws.contract("orders")
    assert aws.cli(f"migrate {orders.gate_id} orders").code == 0
    assert not orders.status().open
    assert reasons_after(aws, 10, 100) == reasons
