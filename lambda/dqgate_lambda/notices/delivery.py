"""Sends what a hub announces: events to EventBridge, and notices to its topic and its chat topic.

docs/formats.md has the schema of the events.
"""

from __future__ import annotations

import html
import json
import logging
import os
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.notices.messages import Notice
from dqgate_lambda.services import HubContract, Services
from dqgate_runtime import codec, names
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate import reports
from dqgate_runtime.gate.record import HistoryEntry, clipped
from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.gate.status import CLOSED_REASONS

if TYPE_CHECKING:
    from types_boto3_sns.type_defs import MessageAttributeValueTypeDef


log = logging.getLogger(__name__)

# Chatbot's limits, in characters.
_MAX_DESCRIPTION = 8000
_MAX_STEP = 350

_FENCE = "```"


def publish(services: Services, notice: Notice) -> None:
    # One message with a body for each protocol would lose its attributes, which subscribers filter on.
    sns, attributes = services.aws.sns, _attributes(notice)
    sns.publish(
        TopicArn=os.environ["TOPIC_ARN"],
        Subject=notice.subject,
        Message=notice.text,
        MessageAttributes=attributes,
    )
    if chat_topic := os.environ.get("CHAT_TOPIC_ARN"):
        try:
            sns.publish(
                TopicArn=chat_topic, Message=json.dumps(chat_message(notice)), MessageAttributes=attributes
            )
        except (BotoCoreError, ClientError) as error:
            # Raising would repeat the first message at each sweep, and hold up every later one.
            log.error("Could not publish to the chat topic %s: %s", chat_topic, error)


def _attributes(notice: Notice) -> dict[str, MessageAttributeValueTypeDef]:
    registration = notice.registration
    values = {
        "contract": registration.contract,
        "gate_id": registration.gate_id,
        "gate": notice.state,
        "reason": notice.entry.reason,
        "account": notice.account,
        "region": notice.region,
    }
    attributes: dict[str, MessageAttributeValueTypeDef] = {
        name: {"DataType": "String", "StringValue": value} for name, value in values.items()
    }
    attributes["owners"] = {
        "DataType": "String.Array",
        "StringValue": json.dumps(notice.audience),
    }
    return attributes


def chat_message(notice: Notice) -> dict[str, Any]:
    gate_id = notice.registration.gate_id
    # Rules and reasons are users' text. Escaped and inside a code block, they cannot format or mention anyone.
    details = html.escape("\n".join(notice.details()), quote=False).replace("`", "'")
    return {
        "version": "1.0",
        "source": "custom",
        "content": {
            "textType": "client-markdown",
            "title": f"{':white_check_mark:' if notice.entry.open else ':no_entry:'} {notice.title}",
            "description": f"{_FENCE}\n{clipped(details, _MAX_DESCRIPTION - 2 * len(_FENCE) - 2)}\n{_FENCE}",
            "nextSteps": [clipped(_with_command_as_code(step), _MAX_STEP) for step in notice.steps()],
            "keywords": [gate_id, notice.account, notice.region],
        },
        "metadata": {"summary": notice.subject},
    }


def _with_command_as_code(step: str) -> str:
    words, _, command = step.partition(": dqgate ")
    return f"{words}: `dqgate {command}`" if command else step


def send_events(contract: HubContract, entry: HistoryEntry, was_open: bool) -> None:
    if events := events_for(contract.registration, entry, was_open):
        reply = contract.services.aws.events.put_events(
            Entries=[
                {"Source": names.EVENT_SOURCE, "DetailType": kind, "Detail": json.dumps(detail)}
                for kind, detail in events
            ]
        )
        if reply.get("FailedEntryCount"):
            raise UnfinishedError(f"EventBridge did not take an event of gate {contract.gate.id}.")


def events_for(
    registration: GateRegistration, entry: HistoryEntry, was_open: bool
) -> list[tuple[str, dict[str, Any]]]:
    """Returns each event's detail type and detail. `was_open` is how the gate read before the entry."""
    common = {
        "format": reports.REPORT_FORMAT,
        "contract": registration.contract,
        "gate_id": registration.gate_id,
        "revision": entry.revision,
        "enforced": registration.settings.enforce,
        "on_failure": registration.on_failure,
        "owners": codec.encode(registration.owners),
        **reports.gate_report(entry.open, entry.reason, entry.explanation),
    }
    events = []
    if recorded := entry.recorded:
        # The reading's copy of the verdict shows the waivers that are in force.
        shown = entry.verdict if entry.verdict and entry.verdict.run_id == recorded.run_id else recorded
        events.append((names.VERDICT_EVENT, common | reports.verdict_report(shown)))
    if entry.condition != entry.previous_condition or entry.open != was_open:
        before = entry.previous_condition.partition(":")[0]
        change = {"previous_reason": before, "recovered": _recovered(before, entry.reason), "by": entry.by}
        events.append((names.GATE_EVENT, common | change | reports.verdict_report(entry.verdict)))
    return events


def _recovered(before: str, now: str) -> bool:
    if before == "tolerated":
        return now in ("passed", "warned")
    return before in CLOSED_REASONS and before not in ("no_verdict", "unjudged") and now not in CLOSED_REASONS
