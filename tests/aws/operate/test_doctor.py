import json
from dataclasses import replace
from datetime import timedelta

import pytest

from dqgate.operate.doctor.probes import as_pairs, dimensions_of
from dqgate_lambda.notices.announcing import announce
from dqgate_lambda.services import Services
from dqgate_runtime import names
from dqgate_runtime.gate.record import UNLISTED, TableVersion, utc_now
from tests.aws.operate.app import HAS_ID, POSITIVE

CATALOG_COLUMNS = [
    "dq_result_id",
    "rule_result",
    "database_name",
    "table_name",
    "completed_on",
    "ruleset_name",
]


class Wiring:
    """What CloudFormation makes beyond `stores.deploy`, and the traces that AWS leaves as a deployment runs."""

    def __init__(self, deployed, monkeypatch):
        self.deployed, self.glue, self.client = deployed, deployed.glue, deployed.cloud.session.client
        self._monkeypatch = monkeypatch
        resources = deployed.assembly.resources
        for rule in resources("AWS::Events::Rule"):
            # moto has no function to deliver to, so the pattern must match nothing.
            self.client("events").put_rule(Name=rule.name, EventPattern='{"source": ["nothing"]}')
            targets = [{"Id": target["Id"], "Arn": target["Arn"]} for target in rule.properties["Targets"]]
            self.client("events").put_targets(Rule=rule.name, Targets=targets)
        for alarm in resources("AWS::CloudWatch::Alarm"):
            self.client("cloudwatch").put_metric_alarm(
                AlarmName=alarm.name, ActionsEnabled=True, **alarm.properties
            )
        for ruleset in resources("AWS::Glue::DataQualityRuleset"):
            self.glue.rulesets[ruleset.name] = {
                "Ruleset": ruleset.properties["Ruleset"],
                "LastModifiedOn": deployed.clock(),
            }
        self.glue.jobs = {job.name: dict(job.properties) for job in resources("AWS::Glue::Job")}

    def add_machine(self, kind="STANDARD"):
        definition = json.dumps({"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}})
        role = "arn:aws:iam::123456789012:role/reports"
        self.client("stepfunctions").create_state_machine(
            name="reports", definition=definition, roleArn=role, type=kind
        )

    def metric(self, namespace, name, dimensions, value=1, at=None):
        datum = {"MetricName": name, "Dimensions": as_pairs(dimensions), "Value": value}
        datum["Timestamp"] = at or self.deployed.clock()
        self.client("cloudwatch").put_metric_data(Namespace=namespace, MetricData=[datum])

    def table(self, name, columns=(), **metadata):
        folder = f"tables/{name}/metadata"
        snapshot = {"snapshot-id": 7, "manifest-list": self.deployed.put(f"{folder}/snap-7.avro", b"")}
        schema = {"schema-id": 0, "fields": [{"name": name} for name in columns]}
        metadata = {"format-version": 2, "current-snapshot-id": 7, "snapshots": [snapshot], **metadata}
        body = json.dumps(metadata | {"current-schema-id": 0, "schemas": [schema]})
        location = self.deployed.put(f"{folder}/00001.metadata.json", body)
        self.glue.tables[name] = {"Name": name, "Parameters": {"metadata_location": location}}

    def breach(self):
        """Both contracts' runs, three hours ago."""
        for contract, kind in ((self.deployed.orders, "refused"), (self.deployed.customers, "bad_table")):
            self.glue.add_result(contract, self.deployed.judge(kind, contract).run_id, failed=[HAS_ID])

    def leave_every_trace(self):
        deployed, hub = self.deployed, self.deployed.hub
        self.add_machine()
        self.client("sns").subscribe(TopicArn=hub.topic_arn, Protocol="email", Endpoint="team@example.com")
        for rule in deployed.assembly.resources("AWS::Events::Rule"):
            self.metric("AWS/Events", "Invocations", {"RuleName": rule.name})
        for alarm in deployed.assembly.resources("AWS::CloudWatch::Alarm"):
            watched = alarm.properties
            self.metric(
                watched["Namespace"],
                watched["MetricName"],
                dimensions_of(watched),
                at=utc_now() - timedelta(minutes=1),
            )
        for name in names.HUB_TABLES:
            self.table(name)
        self.table(names.row_table(deployed.orders.id, "holding"))
        self.table(names.CATALOG_TABLES["rules"], CATALOG_COLUMNS)
        self._monkeypatch.setenv("TOPIC_ARN", hub.topic_arn)
        for contract in Services(hub.hub_id, deployed.cloud.session).contracts():
            announce(contract)
            self.metric("dqgate", "Score", {"Hub": hub.hub_id, "Gate": contract.gate.id})
        for profile in self.glue.statistics:
            self.glue.put_data_quality_profile_annotation(profile, "EXCLUDE")


@pytest.fixture
def wiring(deployed, monkeypatch):
    return Wiring(deployed, monkeypatch)


def found(result, *outcomes):
    """Messages by `hub.check`, `orders.check` and `customers.check`."""
    return {
        f"{(check['gate_id'] or 'hub').partition('-')[0]}.{check['check']}": check["message"]
        for check in result.json
        if check["outcome"] in outcomes
    }


def test_a_sound_deployment_passes_every_check_by_reading_alone(deployed, wiring):
    wiring.breach()
    wiring.leave_every_trace()
    deployed.glue.throttled.update(GetDataQualityRuleset=2, GetTable=2)

    result = deployed.run("doctor --format json")
    own = deployed.run("doctor orders", role="GatekeeperOfOrders")

    assert (result.code, len(found(result, "ok")), len(result.json)) == (0, 25, 25)
    assert all(
        name.startswith(("Get", "BatchGet", "List", "Describe", "Query")) for _, name, _ in result.calls
    )
    assert own.out.endswith("17 checks: 17 ok.\n")
    assert deployed.run("doctor customers", role="GatekeeperOfCustomers").code == 0


def test_a_new_deployment_is_untested_and_fails_only_as_nobody_gets_its_notices(deployed, wiring):
    wiring.add_machine()

    result = deployed.run("doctor --format json")

    assert (result.code, list(found(result, "failed"))) == (1, ["hub.subscribers"])
    assert set(found(result, "ok")) == {
        *("hub.dead_letters", "hub.handler"),
        *("orders.ruleset", "orders.job", "orders.halts", "customers.ruleset"),
    }


def test_runs_that_left_no_trace_show_a_wrong_assumption(deployed, wiring):
    wiring.breach()
    wiring.metric(
        "AWS/Events", "Invocations", {"RuleName": names.rule_name(deployed.hub.hub_id, "sweep")}, 30
    )
    actual = {"JobName": deployed.orders.runner.job_name, "RulesetName": deployed.orders.id}
    wiring.metric(names.GLUE_METRIC_NAMESPACE, "glue.data.quality.rules.passed", actual)

    result = deployed.run("doctor --format json")
    deployed.run("doctor orders")

    failed = found(result, "failed")
    assert result.code == 1
    assert set(failed) == {
        *(f"hub.{check}" for check in ("sweep", "alarms", "subscribers", "job_events", "result_tables")),
        *(
            f"{gate}.{check}"
            for gate in ("orders", "customers")
            for check in ("alarm", "glue_events", "metrics", "notices")
        ),
        *("orders.halts", "customers.tables"),
    }
    assert (
        f"Glue publishes JobName={actual['JobName']}, RulesetName={deployed.orders.id}."
        in failed["orders.alarm"]
    )
    assert "Glue publishes nothing for this contract" in failed["customers.alarm"]
    assert (
        f"dqgate anomalies {deployed.orders.id} --exclude jr_"
        in found(result, "warning")["orders.exclusions"]
    )


def test_what_was_changed_by_hand_is_named(deployed, wiring):
    wiring.breach()
    wiring.leave_every_trace()
    orders, customers, hub, glue = deployed.orders, deployed.customers, deployed.hub, deployed.glue
    glue.rulesets[orders.id]["Ruleset"] = orders.plan.ruleset.replace(POSITIVE, "RowCount > 0")
    del glue.rulesets[customers.registration.ruleset_name]
    glue.jobs[orders.runner.job_name] |= {"MaxRetries": 1, "ExecutionProperty": {"MaxConcurrentRuns": 2}}
    next(iter(glue.results.values()))["RuleResults"][0]["Description"] = 'Completeness "id" = 1'
    wiring.client("sqs").send_message(QueueUrl=hub.dead_letter_queue_url, MessageBody="{}")
    wiring.client("events").disable_rule(Name=orders.registration.event_rule_name)
    wiring.client("events").remove_targets(Rule=customers.registration.event_rule_name, Ids=["Handler"])
    wiring.metric(
        "AWS/Events", "FailedInvocations", {"RuleName": names.rule_name(hub.hub_id, "job-ended")}, 2
    )
    wiring.metric("AWS/Lambda", "Errors", {"FunctionName": hub.handler_name}, 3)
    closed_gates = deployed.assembly.one("AWS::CloudWatch::Alarm", "HubClosedGates").name
    wiring.client("cloudwatch").delete_alarms(AlarmNames=[closed_gates, *customers.registration.alarm_names])
    glue.tables["verdicts"]["Parameters"] = {}
    wiring.client("s3").delete_object(Bucket=hub.bucket, Key="tables/statistics/metadata/snap-7.avro")
    wiring.table("observations", **{"format-version": 3})
    deployed.put("tables/rule_results/metadata/00001.metadata.json", "<html>")
    wiring.table(names.CATALOG_TABLES["rules"], CATALOG_COLUMNS[1:])

    said = found(deployed.run("doctor --format json"), "failed", "warning")

    expected = {
        "hub.dead_letters": ["gave up on 1 of its events"],
        "hub.handler": ["3 of the handler's calls failed"],
        "hub.alarms": ["No alarm watches the hub's ClosedGates"],
        "hub.job_events": ["could not deliver 2"],
        "hub.result_tables": [
            "lost its metadata_location",
            "snap-7.avro, which is gone",
            "format 3",
            "not Iceberg",
        ],
        "orders.ruleset": [f"it lacks `{POSITIVE}`; it adds `RowCount > 0`"],
        "orders.job": ["may run twice at once and is retried by Glue"],
        "orders.results": ['`Completeness "id" = 1`, which matches no rule'],
        "orders.glue_events": ["aws events enable-rule"],
        "customers.ruleset": ["is gone"],
        "customers.alarm": ["is gone"],
        "customers.glue_events": ["does not invoke the hub's handler"],
        "customers.tables": ["lacks dq_result_id"],
    }
    assert said.keys() == expected.keys()
    assert [part for check, parts in expected.items() for part in parts if part not in said[check]] == []


def test_an_express_machine_and_unpublished_results_fail(deployed, wiring):
    wiring.add_machine("EXPRESS")
    verdict = deployed.judge("pass")

    failed = found(deployed.run("doctor orders --format json"), "failed")

    assert "is an Express workflow" in failed["orders.halts"]
    assert f"Glue lists no result of run {verdict.run_id}" in failed["orders.results"]


def test_a_check_that_cannot_be_made_does_not_stop_the_others(deployed, wiring):
    result = deployed.run("doctor orders --format json", role="ReaderOfOrders", may_be_denied=True)

    assert result.code == 3
    assert "not allowed sqs:GetQueueAttributes" in found(result, "error")["hub.dead_letters"]
    assert "orders.notices" in found(result, "untested")


def test_a_table_whose_writes_the_hub_cannot_see_fails(deployed, wiring):
    table = TableVersion("hash", "s3://lake/customers", files=UNLISTED)
    deployed.customers.gate.change(
        "data_changed", lambda record: replace(record, state=replace(record.state, table=table))
    )

    failed = found(deployed.run("doctor customers --format json"), "failed")

    assert "stays open when s3://lake/customers is written" in failed["customers.writes"]
