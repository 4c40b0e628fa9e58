"""Publishes a notice to the hub's topic, and to its chat topic if it has one."""

from __future__ import annotations

import html
import json
import logging
import os
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.notices.messages import Notice
from dqgate_lambda.services import Services
from dqgate_runtime.gate.record import clipped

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
