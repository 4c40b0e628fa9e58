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
        self.reports = deployed("DqgateReporting", "AWS::StepFunctions::StateMachine")

    def tell(self) -> None:
        with self.inbox() as inbox:
            self.a_good_batch_lands()
            self.bad_rows_are_quarantined()
            execution = self.a_worse_batch_stops_the_workflow(inbox)
            self.the_mended_file_resumes_it(execution)
            step("6. dqgate doctor checks the deployment.")
            dqgate("doctor", show=r"^\d+ checks.*")
            self.the_site_shows_it_all()

    def a_good_batch_lands(self) -> None:
        step("1. The CRM exports its customers, and checkout sends 20 good orders.")
        self.upload(self.lake, "customers/customers.parquet", "customers/good.parquet")
        run_contract("customers")
        self.upload(self.landing, "orders/monday.csv", "orders/good.csv")
        run_contract("orders")

    def bad_rows_are_quarantined(self) -> None:
        step("2. The next day, 3 of 20 orders are bad. They are set aside, and the rest land.")
        self.upload(self.landing, "orders/tuesday.csv", "orders/bad.csv")
        run_contract("orders")
        shown = dqgate("rows", "orders", show="^(?:order_id|  broke).*")
        require(
            all(order in shown for order in ("1023", "1028", "1032")), "the three bad orders in quarantine"
        )

    def a_worse_batch_stops_the_workflow(self, inbox: str) -> str:
        step(
            "3. Finance's workflow is running when a release of checkout breaks the status of 12 in 20 orders."
        )
        execution = self.states.start_execution(stateMachineArn=self.reports)["executionArn"]
        eventually("the workflow to pass its gates", lambda: self.is_building_reports(execution))
        self.upload(self.landing, "orders/wednesday.csv", "orders/broken.csv")
        run_contract("orders", exits_with=1)
        self.await_status(execution, "ABORTED")
        notice = eventually("the notice", lambda: self.closing_notice(inbox))
        print("   The owners get this notice:")
        show_lines([notice["Subject"], *notice["Message"].splitlines()], "   | ")
        step("4. Whoever is on call looks at the gates.")
        dqgate("status", exits_with=1, show="^(?:Contract|orders|customers) .*")
        return execution

    def the_mended_file_resumes_it(self, execution: str) -> None:
        step(
            "5. Checkout sends the file again, mended. The gate opens, and the workflow goes on where it was."
        )
        self.upload(self.landing, "orders/wednesday.csv", "orders/mended.csv")
        run_contract("orders")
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

    def is_building_reports(self, execution: str) -> bool:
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
            if all(word in subject for word in ("orders", "breached", "closed")):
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
