"""Publishes a notice to the hub's topic, and to its chat topic if it has one."""

from __future__ import annotations

import json
import logging
import os
from typing import TYPE_CHECKING

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.notices.chat import chat_message
from dqgate_lambda.notices.messages import Notice
from dqgate_lambda.services import Services

if TYPE_CHECKING:
    from types_boto3_sns.type_defs import MessageAttributeValueTypeDef

log = logging.getLogger(__name__)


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
