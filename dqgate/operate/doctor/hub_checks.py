"""The checks of a hub. Each function's name is the check's name in the output."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from dqgate.operate.doctor import probes
from dqgate.operate.doctor.probes import METRIC_DELAY, REDEPLOY, WINDOW, DoctorFinding, HubEvidence, worst
from dqgate_runtime import names

_ALARMED = ("ClosedGates", "StaleGates", "FailedRuns", "Sweeps")


def dead_letters(evidence: HubEvidence) -> DoctorFinding:
    url = evidence.hub.dead_letter_queue_url
    counts = evidence.account.clients.sqs.get_queue_attributes(
        QueueUrl=url, AttributeNames=["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
    )
    if waiting := sum(map(int, counts["Attributes"].values())):
        return DoctorFinding(
            "failed",
            f"The hub gave up on {waiting} of its events, so a halt or a notice may have been late. "
            f"To read them: aws sqs receive-message --message-attribute-names All --queue-url {url}",
        )
    return DoctorFinding("ok", "The dead-letter queue is empty.")


def sweep(evidence: HubEvidence) -> DoctorFinding:
    account, rule = evidence.account, evidence.rule_name("sweep")
    if problem := probes.rule_problem(account, evidence.hub, rule):
        return problem
    # The longest sweep_interval is an hour.
    if probes.total(
        account, names.METRIC_NAMESPACE, "Sweeps", {"Hub": evidence.hub_id}, timedelta(minutes=75)
    ):
        return DoctorFinding("ok", "The sweep is running.")
    if probes.invocations(account, rule):
        return DoctorFinding("failed", f"No sweep has finished for over an hour. {_see_log(evidence)}")
    return DoctorFinding("untested", "The first sweep has not been counted yet.")


def handler(evidence: HubEvidence) -> DoctorFinding:
    function = {"FunctionName": evidence.hub.handler_name}
    if errors := probes.total(evidence.account, "AWS/Lambda", "Errors", function, timedelta(days=1)):
        return DoctorFinding(
            "warning", f"{errors} of the handler's calls failed in the last day. {_see_log(evidence)}"
        )
    return DoctorFinding("ok", "The handler has not failed in the last day.")


def alarms(evidence: HubEvidence) -> DoctorFinding:
    return worst(_alarms(evidence), "Each alarm watches a metric that exists.")


def subscribers(evidence: HubEvidence) -> DoctorFinding:
    topic, listing = (
        evidence.hub.topic_arn,
        evidence.account.clients.sns.get_paginator("list_subscriptions_by_topic"),
    )
    for notified in filter(None, (topic, evidence.hub.chat_topic_arn)):
        arns = listing.paginate(TopicArn=notified).search("Subscriptions[].SubscriptionArn")
        # One that waits for its confirmation has a word in place of its ARN.
        if any(str(arn).startswith("arn:") for arn in arns):
            return DoctorFinding("ok", "The notices have a confirmed subscriber.")
    return DoctorFinding(
        "failed",
        "The topic has no confirmed subscriber, so no one hears when a gate closes. "
        f"To add one: aws sns subscribe --topic-arn {topic} --protocol email --notification-endpoint ADDRESS",
    )


def job_events(evidence: HubEvidence) -> DoctorFinding | None:
    """Checks the hub's rule on dqgate's own jobs. A team's job has a rule of its own."""
    own_jobs = [contract for contract in evidence.contracts if contract.runner.commands]
    if not own_jobs:
        return None
    rule = evidence.rule_name("job-ended")
    if problem := probes.rule_problem(evidence.account, evidence.hub, rule):
        return problem
    if probes.invocations(evidence.account, rule):
        return DoctorFinding("ok", "The ends of job runs reach the handler.")
    if replace(evidence, contracts=own_jobs).has_loaded(within=WINDOW):
        return DoctorFinding(
            "failed",
            f"Jobs have run, and the rule {rule} has seen none end. Only the sweep finds failed runs.",
        )
    return DoctorFinding("untested", "No job has run lately.")


def result_tables(evidence: HubEvidence) -> DoctorFinding | None:
    if not any(contract.runner.has_row_tables for contract in evidence.contracts):
        return None
    database, expected = evidence.hub.database, evidence.has_loaded()
    found = [
        probes.iceberg_table(evidence.account, database, table, expected=expected)
        for table in names.HUB_TABLES
    ]
    if all(part.outcome == "untested" for part in found):
        return DoctorFinding("untested", "The first verdict of a job makes the result tables.")
    return worst(found, f"The result tables in {database} are readable.")


CHECKS = (dead_letters, sweep, handler, alarms, subscribers, job_events, result_tables)


def _alarms(evidence: HubEvidence) -> Iterator[DoctorFinding]:
    account, own = evidence.account, {"Hub": evidence.hub_id}
    queue = {"QueueName": evidence.hub.dead_letter_queue_url.rpartition("/")[2]}
    # Sweeps are at least a minute apart, so after this many the first one's metrics are listed.
    has_swept = probes.invocations(account, evidence.rule_name("sweep")) > METRIC_DELAY / timedelta(minutes=1)
    watched = [
        *((names.METRIC_NAMESPACE, name, own, has_swept) for name in _ALARMED),
        # SQS stops publishing on a queue that has been idle for six hours.
        ("AWS/SQS", "ApproximateNumberOfMessagesVisible", queue, False),
    ]
    for namespace, name, dimensions, is_due in watched:
        found = account.clients.cloudwatch.describe_alarms_for_metric(
            Namespace=namespace, MetricName=name, Dimensions=probes.as_pairs(dimensions)
        )
        watching = [
            alarm for alarm in found.get("MetricAlarms", ()) if probes.dimensions_of(alarm) == dimensions
        ]
        if not watching:
            yield DoctorFinding("failed", f"No alarm watches the hub's {name}. {REDEPLOY}")
        elif not any(alarm.get("ActionsEnabled", True) for alarm in watching):
            enable = f"aws cloudwatch enable-alarm-actions --alarm-names {watching[0]['AlarmName']}"
            yield DoctorFinding("warning", f"The alarm on {name} is muted. Run: {enable}")
        elif not probes.metric_exists(account, namespace, name, dimensions):
            yield DoctorFinding("failed" if is_due else "untested", f"CloudWatch lists no {name}.")


def _see_log(evidence: HubEvidence) -> str:
    function = f"--function-name {evidence.hub.handler_name}"
    return f"To find its log group: aws lambda get-function-configuration {function} --query LoggingConfig"
