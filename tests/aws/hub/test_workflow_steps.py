import json
from dataclasses import replace
from datetime import timedelta

import pytest

from dqgate_lambda import workflow
from dqgate_lambda.runners import hub_runner
from dqgate_lambda.runners.base import RunFailed, StillRunning
from dqgate_lambda.services import HubContract
from dqgate_runtime import GateClosed, gate_status, require_open
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.reports import RUN_TASK_KEYS
from dqgate_runtime.plan import PlanRule
from tests.aws.hub.app import ERROR_RULE, WARN_RULE
from tests.support.gates import RULE, run_to_verdict
from tests.support.stub_service import Refusal


def job_failure(run_id):
    cause = {"Id": run_id, "JobRunState": "FAILED", "ErrorMessage": "a-private-value"}
    return {"Error": "States.TaskFailed", "Cause": json.dumps(cause)}


def evaluate(hub, *failed, **result):
    hub.clock.advance(minutes=1)
    run_id = hub.ask("start_evaluation", "customers")["run_id"]
    hub.clock.advance(minutes=3)
    hub.glue.end_evaluation(
        run_id, result_id=hub.glue.publish(hub.contracts["customers"].plan(), failed, **result)
    )
    hub.ask("finish_evaluation", "customers", run_id=run_id)
    return run_id


def test_require_open_fails_closed_until_there_is_a_verdict(hub):
    with pytest.raises(GateClosed, match="No run has given a verdict"):
        hub.ask("require_open", "orders")
    with pytest.raises(GateClosed, match="No such contract"):
        workflow.dispatch(hub.services, {"action": "require_open", "gate": "gone-00000000", "execution": "e"})
    assert hub.ask("require_open", "trial")["gate"] == "open"
    run_to_verdict(hub.gate("orders"), "warn")
    assert hub.ask("require_open", "orders")["verdict"] == "warned"


def test_python_asks_the_same_question_by_name_or_gate_id(hub):
    run_to_verdict(hub.gate("refunds"), "pass")
    assert require_open("refunds", session=hub.session).reason == "passed"
    run_to_verdict(hub.gate("refunds"), "refused")
    assert not gate_status(hub.gate("refunds").id, session=hub.session).open
    with pytest.raises(GateClosed, match="IsComplete"):
        require_open("refunds", session=hub.session)
    with pytest.raises(InputError, match=r"us-east-1\. Did you mean `refunds`"):
        gate_status("refund", session=hub.session)


def test_run_task_yields_the_verdict_of_a_job_that_refused_its_batch(hub):
    failure = job_failure(run_to_verdict(hub.gate("orders"), "refused").id)
    report = hub.ask("leave_run", "orders", run=failure, fail_if_closed=False)
    assert (report["gate"], report["verdict"], report["failed_rules"][0]["rule"]) == (
        "closed",
        "breached",
        RULE.text,
    )
    assert set(RUN_TASK_KEYS) <= set(report)
    with pytest.raises(GateClosed):
        hub.ask("leave_run", "orders", run=failure, fail_if_closed=True)


@pytest.mark.parametrize(
    "failure", [job_failure("jr_died"), {"Error": "Glue.AccessDeniedException", "Cause": "no"}]
)
def test_run_task_does_not_pass_off_an_earlier_verdict_when_the_job_died(hub, failure):
    run_to_verdict(hub.gate("orders"), "pass")
    with pytest.raises(RunFailed) as error:
        hub.ask("leave_run", "orders", run=failure, fail_if_closed=False)
    assert "a-private-value" not in str(error.value)


def test_the_evaluation_request_reaches_glue_whole_and_a_retry_starts_no_second_run(hub):
    runs = {hub.ask("start_evaluation", "customers")["run_id"] for _ in range(2)}
    assert len(runs) == 1
    request = hub.glue.sent("StartDataQualityRulesetEvaluationRun")[0]
    options = request["AdditionalRunOptions"]
    assert request["DataSource"]["GlueTable"]["AdditionalOptions"] == {
        "pushDownPredicate": "day = current_date()"
    }
    assert request["AdditionalDataSources"]["countries"]["GlueTable"]["DatabaseName"] == "geo"
    assert (options["ObservationScope"], options["ObservationMode"]) == ("ALL", "FIXED")
    assert (options["RowLevelResults"]["ResultType"], options["RowLevelResults"]["MaxRowsToWrite"]) == (
        "FAILED_ONLY",
        100,
    )
    assert options["ProfilingResults"]["DistributionResults"]["WriteDistributionResultsEnabled"]
    # What boto3 was asked to validate has nothing that an older release would refuse.
    assert set(hub.made("StartDataQualityRulesetEvaluationRun")[0]) == {"DataSource", "Role", "RulesetNames"}


def test_a_breach_of_a_table_closes_its_gate_and_is_kept_out_of_glues_history(hub):
    gate = hub.gate("customers")
    evaluate(hub, ERROR_RULE)
    assert (gate.status().reason, hub.metrics()["Breached", gate.id]) == ("breached", 1)
    assert hub.metrics()["RuleFailed", gate.id, RULE.id] == 1
    assert hub.glue.sent("PutDataQualityProfileAnnotation") == [
        {"ProfileId": "dqprofile-1", "InclusionAnnotation": "EXCLUDE"}
    ]
    evaluate(hub, WARN_RULE)
    assert (gate.state().verdict.status, len(hub.glue.sent("PutDataQualityProfileAnnotation"))) == (
        "warned",
        1,
    )


def test_an_old_passing_run_cannot_be_played_again_to_open_the_gate(hub):
    passed = evaluate(hub)
    evaluate(hub, ERROR_RULE)
    hub.ask("finish_evaluation", "customers", run_id=passed)
    assert not hub.gate("customers").status().open


def test_a_tables_gate_closes_again_when_a_waiver_expires(hub):
    gate = hub.gate("customers")
    gate.override(
        "waive", rule=RULE, by="on-call", reason="backfill", expires_at=hub.clock() + timedelta(hours=1)
    )
    evaluate(hub, ERROR_RULE)
    assert gate.status().reason == "waived"
    hub.clock.advance(hours=1)
    assert gate.status().reason == "breached"


@pytest.mark.parametrize(
    ("found", "reason"), [("int", "passed"), ("decimal(10,2)", "breached"), ("string", "breached")]
)
def test_declared_types_are_judged_against_the_catalog(hub, found, reason):
    hub.glue.columns = [{"Name": "ID", "Type": found}]
    evaluate(hub)
    assert hub.gate("customers").status().reason == reason


def test_an_anomaly_notifies_without_touching_the_verdict(hub):
    evaluate(hub)
    evaluate(hub, Observations=[{"MetricBasedObservation": {"MetricName": "Dataset.*.RowCount"}}])
    hub.changed("customers")
    notice = hub.notices("customers")[-1]
    assert "anomaly observed, gate open" in notice["Subject"]
    assert "Dataset.*.RowCount" in notice["Message"]


@pytest.mark.parametrize("status", ["FAILED", "TIMEOUT", "STOPPED", "SUCCEEDED"])
def test_a_run_that_ends_with_no_result_closes_the_gate(hub, status):
    evaluate(hub)
    hub.clock.advance(minutes=1)
    run_id = hub.ask("start_evaluation", "customers")["run_id"]
    with pytest.raises(StillRunning):
        hub.ask("finish_evaluation", "customers", run_id=run_id)
    hub.glue.end_evaluation(run_id, status)
    with pytest.raises(RunFailed):
        hub.ask("finish_evaluation", "customers", run_id=run_id)
    assert hub.gate("customers").status().reason == "run_failed"


def test_a_run_that_cannot_start_closes_the_gate(hub):
    hub.glue.refuses_to_start = "EntityNotFoundException"
    with pytest.raises(RunFailed, match="could not start"):
        hub.ask("start_evaluation", "customers")
    assert hub.gate("customers").status().reason == "run_failed"


def test_the_sweep_finishes_a_run_whose_workflow_was_stopped(hub):
    run_id = hub.ask("start_evaluation", "customers")["run_id"]
    hub.sweep()
    hub.glue.end_evaluation(run_id, result_id=hub.glue.publish(hub.contracts["customers"].plan()))
    hub.sweep()
    assert hub.gate("customers").status().reason == "passed"


def test_a_run_is_judged_by_the_plan_that_it_started_under(hub):
    run_id = hub.ask("start_evaluation", "customers")["run_id"]
    customers = hub.contracts["customers"]
    hub.glue.end_evaluation(run_id, result_id=hub.glue.publish(customers.plan()))
    edited = replace(customers.plan(), rules=(PlanRule("RowCount > 5"),))
    bucket = customers.registration.plan_uri.split("/")[2]
    hub.session.client("s3").put_object(Bucket=bucket, Key="edited.json", Body=edited.to_json())
    redeployed = replace(customers.registration, plan_uri=f"s3://{bucket}/edited.json")
    hub_runner(HubContract(hub.services, redeployed)).finish_evaluation(run_id)
    assert customers.gate.status().reason == "passed"


def test_polling_assumes_the_starter_role_again_only_before_its_keys_expire(hub):
    run_id = hub.ask("start_evaluation", "customers")["run_id"]
    assumed = []
    for minutes in (1, 20, 20):
        hub.clock.advance(minutes=minutes)
        with pytest.raises(StillRunning):
            hub.ask("finish_evaluation", "customers", run_id=run_id)
        assumed.append(len(hub.made("AssumeRole")))
    assert assumed == [1, 1, 2]


def test_a_verdict_reaches_the_workflow_although_glue_refuses_the_annotation(hub, caplog):
    def refuse(**_):
        raise Refusal("AccessDeniedException")

    hub.glue.put_data_quality_profile_annotation = refuse
    run_id = evaluate(hub, ERROR_RULE)
    assert hub.gate("customers").status().reason == "breached"
    assert f"Could not exclude run {run_id}" in caplog.text
