"""Takes the reference app through a breach and its recovery, and checks each step. `make demo` runs it.

It uses only boto3 and the `dqgate` command, so it is also the acceptance test for a real account:

    cdk deploy --all && python -m stacks.story

It needs a fresh deployment and an administrator's credentials. It has run only in the sandbox, never on AWS.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import boto3

T = TypeVar("T")

SAMPLES = Path(__file__).parents[1] / "rulesets" / "samples"
PATIENCE_SECONDS = 600
WIDTH = 116


class Story:
    def __init__(self) -> None:
        self.s3, self.states = boto3.client("s3"), boto3.client("stepfunctions")
        self.sns, self.sqs = boto3.client("sns"), boto3.client("sqs")
        self.landing = deployed("DqgateLake", "AWS::S3::Bucket", "Landing")
        self.lake = deployed("DqgateLake", "AWS::S3::Bucket", "Lake")
        self.topic = deployed("DqgateContracts", "AWS::SNS::Topic")
        self.invoices = deployed("DqgateShipping", "AWS::StepFunctions::StateMachine")

    def tell(self) -> None:
        with self.inbox() as inbox:
            self.bad_rows_are_quarantined()
            execution = self.a_chain_flows()
            self.a_breach_above_stops_the_workflow(execution, inbox)
            self.a_rollback_and_the_mended_file_resume_it(execution)
            step("6. dqgate doctor checks the deployment.")
            dqgate("doctor", show=r"^\d+ checks.*")
            self.the_site_shows_it_all()

    def bad_rows_are_quarantined(self) -> None:
        step(
            "1. The CRM exports its customers. Checkout sends 20 orders, of which 3 are bad and are set aside."
        )
        self.upload(self.lake, "customers/customers.parquet", "customers/good.parquet")
        run_contract("customers")
        self.upload(self.landing, "orders/monday.csv", "orders/bad.csv")
        run_contract("orders")
        shown = dqgate("rows", "orders", show="^(?:order_id|  broke).*")
        require(
            all(order in shown for order in ("1023", "1028", "1032")), "the three bad orders in quarantine"
        )

    def a_chain_flows(self) -> str:
        step("2. The carrier's scans flow on into parcels and freight, and finance starts to bill.")
        self.upload(self.landing, "scans/monday.csv", "scans/good.csv")
        run_contract("scans")
        dqgate("wait", "freight", "--for", f"{PATIENCE_SECONDS // 60}m", show="^The gate.*")
        execution = self.states.start_execution(stateMachineArn=self.invoices)["executionArn"]
        eventually("the workflow to pass its gate", lambda: self.is_billing(execution))
        return execution

    def a_breach_above_stops_the_workflow(self, execution: str, inbox: str) -> None:
        step("3. Two layers above that workflow, a depot reports grams as kilograms.")
        self.upload(self.landing, "scans/tuesday.csv", "scans/bad.csv")
        run_contract("scans", exits_with=1)
        self.await_status(execution, "ABORTED")
        notice = eventually("the notice", lambda: self.closing_notice(inbox))
        print("   The owners get this notice:")
        told = notice["Message"].partition("\nGatekeeper:")[0]
        show_lines([notice["Subject"], *told.splitlines()], "   | ")

    def a_rollback_and_the_mended_file_resume_it(self, execution: str) -> None:
        step("4. Whoever is on call finds the cause, and takes the batch out again.")
        dqgate("status", "--tree", exits_with=1, show="^(?:Contract|scans|.*─ (?:parcels|freight)) .*")
        shown = dqgate("rows", "scans", "--landed", show="^scan_id.*")
        require(shown.count("scan_id=") == 2, "the two scans in grams")
        dqgate("rollback", "scans", "--reason", "grams", "--yes", show="^Rolled back.*")
        step(
            "5. The carrier sends the file again, mended. The gates open, and the workflow goes on where it was."
        )
        self.upload(self.landing, "scans/tuesday.csv", "scans/mended.csv")
        run_contract("scans")
        self.await_status(execution, "RUNNING")

    def the_site_shows_it_all(self) -> None:
        step("7. A good price list and bad tool calls arrive. People without a terminal see it on the site.")
        self.upload(self.landing, "partner/prices/prices.csv", "partner_drop/good/prices.csv")
        run_contract("partner-prices")
        self.upload(self.landing, "tool-calls/wednesday.jsonl", "tool_calls/bad.jsonl")
        run_contract("mcp-tool-calls", exits_with=1)
        dqgate("site", "--live", "--out", "site", show="^Wrote.*?[.]")

    def upload(self, bucket: str, key: str, sample: str) -> None:
        self.s3.put_object(Bucket=bucket, Key=key, Body=(SAMPLES / sample).read_bytes())

    def is_billing(self, execution: str) -> bool:
        history = self.states.get_execution_history(executionArn=execution)
        return any(event["type"] == "WaitStateEntered" for event in history["events"])

    def await_status(self, execution: str, status: str) -> None:
        eventually(
            f"the workflow to be {status}",
            lambda: self.states.describe_execution(executionArn=execution)["status"] == status,
        )
        print(f"   The workflow is {status}.")

    def closing_notice(self, inbox: str) -> dict[str, str] | None:
        for message in self.sqs.receive_message(QueueUrl=inbox, MaxNumberOfMessages=10).get("Messages", ()):
            notice = dict(json.loads(message["Body"]))
            subject = notice.get("Subject", "").lower()
            if all(word in subject for word in ("scans", "breached", "closed")):
                return notice
        return None

    @contextmanager
    def inbox(self) -> Iterator[str]:
        """Subscribes a queue to the hub's topic, where the owners' e-mail would be, and gives its URL."""
        url = self.sqs.create_queue(QueueName=f"dqgate-story-{int(time.time())}")["QueueUrl"]
        try:
            arn = self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"][
                "QueueArn"
            ]
            statement = {
                "Effect": "Allow",
                "Principal": {"Service": "sns.amazonaws.com"},
                "Action": "sqs:SendMessage",
                "Resource": arn,
                "Condition": {"ArnEquals": {"aws:SourceArn": self.topic}},
            }
            policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
            self.sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
            subscription = self.sns.subscribe(TopicArn=self.topic, Protocol="sqs", Endpoint=arn)
            try:
                yield url
            finally:
                self.sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])
        finally:
            self.sqs.delete_queue(QueueUrl=url)


def deployed(stack: str, kind: str, construct_id: str = "") -> str:
    """Returns the name, or else the ARN, of one of a stack's resources."""
    pages = boto3.client("cloudformation").get_paginator("list_stack_resources").paginate(StackName=stack)
    for resource in pages.search("StackResourceSummaries[]"):
        if resource["ResourceType"] == kind and resource["LogicalResourceId"].startswith(construct_id):
            return str(resource["PhysicalResourceId"])
    sys.exit(f"Stack {stack} has no {kind}. Deploy the reference app first.")


def dqgate(*arguments: str, show: str, exits_with: int = 0) -> str:
    """Runs a command, checks its exit code, and shows the parts of its output that match `show`."""
    print(f"   $ dqgate {' '.join(arguments)}", flush=True)
    command = [str(Path(sys.executable).with_name("dqgate")), *arguments]
    unwrapped = os.environ | {"COLUMNS": "1000"}
    finished = subprocess.run(command, env=unwrapped, capture_output=True, text=True, check=False)
    outcome = f"exit code {exits_with}, and got {finished.returncode}:\n{finished.stdout}{finished.stderr}"
    require(finished.returncode == exits_with, outcome)
    show_lines("\n".join(re.findall(show, finished.stdout, re.MULTILINE)).splitlines(), "   ")
    return finished.stdout


def run_contract(name: str, *, exits_with: int = 0) -> None:
    dqgate("run", name, exits_with=exits_with, show=r"^The gate(?s:.*?)\.$")


def step(title: str) -> None:
    print(f"\n{title}", flush=True)


def show_lines(lines: list[str], margin: str) -> None:
    for line in filter(None, lines):
        text = margin + line
        print(text if len(text) <= WIDTH else f"{text[: WIDTH - 3]}...", flush=True)


def eventually(what: str, attempt: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := attempt()):
        require(time.monotonic() < deadline, f"{what} within {PATIENCE_SECONDS} seconds")
        time.sleep(0.5)
    return result


def require(holds: bool, expected: str) -> None:
    if not holds:
        sys.exit(f"\nThe story went wrong: expected {expected}")


if __name__ == "__main__":
    Story().tell()
