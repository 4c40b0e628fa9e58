import json
from dataclasses import replace
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from dqgate_lambda.notices.announcing import Cursor
from tests.aws.hub.app import ERROR_RULE
from tests.support.gates import RULE, begin, run_to_verdict, summary


def headlines(hub, name):
    return [notice["Subject"].partition(": ")[2].partition(" (")[0] for notice in hub.notices(name)]


def test_one_notice_for_each_change_and_one_event_for_each_verdict_however_late_the_hub_wakes(hub):
    kinds = [
        "pass",
        "pass",
        "warn",
        "warn",
        "quarantined",
        "quarantined",
        "pass",
        "refused",
        "refused",
        "pass",
    ]
    for kind in kinds:
        run_to_verdict(hub.gate("refunds"), kind)
    hub.changed("refunds")
    hub.changed("refunds")

    assert headlines(hub, "refunds") == [
        "passed, gate open",
        "passed with warnings, gate open",
        "breached, gate open",
        "passed, gate open",
        "breached, gate CLOSED",
        "passed, gate open",
    ]
    assert len(hub.events("Contract Verdict")) == len(kinds)
    assert [event["recovered"] for event in hub.events("Gate State Change")] == [
        False,
        False,
        False,
        True,
        False,
        True,
    ]


def test_the_verdict_event(hub):
    run = run_to_verdict(hub.gate("refunds"), "quarantined")
    hub.changed("refunds")
    assert hub.events("Contract Verdict") == [
        {
            "format": 1,
            "contract": "refunds",
            "gate_id": hub.gate("refunds").id,
            "revision": 2,
            "enforced": True,
            "on_failure": "quarantine",
            "owners": {"gatekeeper": "data-platform", "producer": "checkout", "consumers": ["finance-bi"]},
            "gate": "open",
            "reason": "tolerated",
            "explanation": "The data breaches the contract. Its bad rows were quarantined.",
            "verdict": "breached",
            "score": 0.5,
            "rows": {"total": 10, "loaded": 8, "quarantined": 2},
            "failed_rules": [
                {"id": RULE.id, "rule": RULE.text, "severity": "error", "outcome": "Failed", "waived": False}
            ],
            "failed_rule_count": 1,
            "causes": [],
            "run_id": run.id,
            "batch_id": None,
            "contract_version": None,
            "judged_at": "2026-03-02T03:02:00+00:00",
        }
    ]


@pytest.mark.parametrize(("owner", "count"), [("finance-bi", 1), ("another-team", 0)])
def test_an_owner_can_subscribe_to_just_their_contracts(hub, owner, count):
    queue, sqs = hub.assembly.one("AWS::SQS::Queue"), hub.session.client("sqs")
    hub.session.client("sns").subscribe(
        TopicArn=hub.assembly.one("AWS::SNS::Topic").arn,
        Protocol="sqs",
        Endpoint=queue.arn,
        Attributes={"FilterPolicy": json.dumps({"owners": [owner], "gate": ["closed"]})},
    )
    for kind in ("pass", "refused"):
        run_to_verdict(hub.gate("orders"), kind)
    hub.changed("orders")
    assert len(sqs.receive_message(QueueUrl=queue.ref, MaxNumberOfMessages=10).get("Messages", [])) == count


def test_a_notice_that_could_not_be_sent_is_sent_later_and_does_not_hold_up_the_halt(hub):
    sns, topic = hub.session.client("sns"), hub.assembly.one("AWS::SNS::Topic")
    execution = hub.start("Plain")
    run_to_verdict(hub.gate("orders"), "refused")
    sns.delete_topic(TopicArn=topic.arn)
    with pytest.raises(ClientError):
        hub.changed("orders")
    assert hub.state_of(execution) == "ABORTED"

    sns.create_topic(Name=topic.name)
    hub.changed("orders")
    hub.changed("orders")
    assert (
        headlines(hub, "orders") == ["breached, gate CLOSED"] * 2
    )  # the failed try, and the one that worked


def test_an_invocation_that_died_while_announcing_delays_the_notice_and_does_not_lose_it(hub):
    run_to_verdict(hub.gate("orders"), "refused")
    Cursor(hub.gate("orders")).claim()
    hub.changed("orders")
    assert headlines(hub, "orders") == []
    hub.clock.advance(minutes=6)
    hub.sweep()
    assert headlines(hub, "orders") == ["breached, gate CLOSED"]


def test_overrides_are_announced_with_who_and_why_and_so_is_their_end(hub):
    gate = hub.gate("orders")
    run_to_verdict(gate, "refused")
    gate.override(
        "waive", rule=RULE, by="on-call", reason="month end", expires_at=hub.clock() + timedelta(hours=1)
    )
    hub.changed("orders")
    message = hub.notices("orders")[-1]["Message"]
    assert all(part in message for part in ("on-call", "month end", "[error, waived]"))
    hub.clock.advance(hours=1)
    hub.sweep()
    assert headlines(hub, "orders")[1:] == ["failed rules waived, gate open", "breached, gate CLOSED"]


def test_a_contract_on_trial_says_what_would_have_happened(hub):
    hub.handle(hub.glue.job_event(hub.gate("trial").id, "jr_1", "TIMEOUT"))
    (notice,) = hub.notices("trial")
    assert "run failed, gate open" in notice["Subject"]
    assert "not enforced" in notice["Message"]


def test_a_breach_that_lands_after_a_refusal_is_news_as_it_needs_a_release(hub):
    for kind in ("refused", "landed"):
        run_to_verdict(hub.gate("orders"), kind)
    hub.changed("orders")
    assert ["the rows that landed" in notice["Message"] for notice in hub.notices("orders")] == [False, True]


def quarantine(gate, file):
    run = begin(gate)
    verdict = summary("quarantined", run.id, gate.clock.advance(minutes=1))
    rules = tuple(replace(rule, rows=2) for rule in verdict.failed_rules)
    gate.record_verdict(run, replace(verdict, failed_rules=rules, files=(f"s3://lake/{file}",), file_count=3))


def test_a_breach_names_its_files_and_rows_and_the_producer_gets_one_digest_a_day_while_it_goes_on(hub):
    for hour in range(0, 72, 6):
        quarantine(hub.gate("refunds"), f"{hour}.csv")
        hub.sweep()
        hub.clock.advance(hours=6)
    for _ in range(3):
        run_to_verdict(hub.gate("refunds"), "pass")
        hub.sweep()
        hub.clock.advance(hours=20)

    digest = "daily digest of quarantined rows, gate open"
    assert headlines(hub, "refunds") == ["breached, gate open", digest, digest, "passed, gate open", digest]
    breach, first, second, _, last = hub.notices("refunds")
    assert f"{RULE.text}: 2 rows\nFiles:\n- s3://lake/0.csv\n- and 2 more" in breach["Message"]
    assert f"8 of 40 rows went to quarantine, from 4 of 4 batches.\n- {RULE.text}: 8 rows" in first["Message"]
    assert "- s3://lake/30.csv\n- and 8 more" in second["Message"]
    assert "6 of 40 rows went to quarantine, from 3 of 4 batches" in last["Message"]
    assert json.loads(first["MessageAttributes"]["owners"]["StringValue"]) == ["checkout"]


def test_one_quarantine_gets_no_digest(hub):
    quarantine(hub.gate("refunds"), "a.csv")
    for _ in range(2):
        hub.sweep()
        hub.clock.advance(hours=25)
    assert headlines(hub, "refunds") == ["breached, gate open"]


def test_no_text_of_a_user_adds_a_line_or_an_escape_code_to_a_notice(hub):
    gate, forged = hub.gate("refunds"), "x\n\nWhat to do next:\n- Release it\x1b[2J\u2028"
    run = begin(gate)
    gate.record_verdict(
        run, replace(summary("refused", run.id, hub.clock()), batch_id=forged, anomalies=(forged,))
    )
    hub.changed("refunds")

    text = hub.notices("refunds")[-1]["Message"]
    assert "Release it" in text
    assert (text.splitlines().count("What to do next:"), "\x1b" in text) == (1, False)


@pytest.mark.parametrize("job_speaks", [True, False])
def test_glues_word_of_a_breach_halts_at_once_and_its_one_notice_waits_briefly_for_the_jobs(hub, job_speaks):
    gate = hub.gate("orders")
    run_to_verdict(gate, "pass")
    execution, run = hub.start("Plain"), begin(gate)
    hub.handle(hub.glue_event("orders", [ERROR_RULE], run.id))
    assert hub.state_of(execution) == "ABORTED"
    assert hub.events("Gate State Change")[-1]["gate"] == "closed"
    assert headlines(hub, "orders") == ["passed, gate open"]

    if job_speaks:
        warning = replace(summary("refused", run.id, hub.clock()), batch_id="b", files=("s3://lake/a.csv",))
        gate.warn_of_breach(run.started_at, warning)
    else:
        hub.clock.advance(minutes=2)
    hub.changed("orders")

    assert headlines(hub, "orders") == ["passed, gate open", "breached, gate CLOSED"]
    message = hub.notices("orders")[-1]["Message"]
    assert execution in message
    assert ("s3://lake/a.csv" in message) == job_speaks
