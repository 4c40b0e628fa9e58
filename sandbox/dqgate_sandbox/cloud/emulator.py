"""Calls ministack's services as a library.

Its own server is never started, as that listens on every interface and removes Docker containers. Where a
service would deliver something from a thread of its own, or to the network, it tells a `Listener` instead.
"""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol

from ministack.core import responses
from ministack.services import (
    cloudwatch,
    cloudwatch_logs,
    dynamodb,
    eventbridge,
    glue,
    s3,
    secretsmanager,
    sns,
    sqs,
    ssm,
)

from dqgate_sandbox.arns import Env, Json, bucket_arn
from dqgate_sandbox.cloud.calls import HttpRequest, HttpResponse

SERVICES = {
    "dynamodb": dynamodb,
    "events": eventbridge,
    "glue": glue,
    "logs": cloudwatch_logs,
    "monitoring": cloudwatch,
    "s3": s3,
    "secretsmanager": secretsmanager,
    "sns": sns,
    "sqs": sqs,
    "ssm": ssm,
}
_STORES = [
    store
    for module in SERVICES.values()
    for store in vars(module).values()
    if isinstance(store, responses.AccountScopedDict | responses.AccountRegionScopedDict)
]
_LOCK = threading.RLock()
_LOOP = asyncio.new_event_loop()


class Listener(Protocol):
    """Is told what the services would deliver. It must not call AWS."""

    def rule_matched(self, rule_arn: str, target: Json, event: Json) -> None: ...

    def published(self, topic_arn: str, subject: str | None, message: str) -> None: ...

    def notify(self, source_arn: str, target_arn: str, payload: str) -> None: ...

    def item_changed(self, record: Json) -> None: ...


class Emulator:
    """One sandbox's data in ministack."""

    active: ClassVar[Emulator]
    listener: Listener

    def __init__(self) -> None:
        self._data: list[Json] = [{} for _ in _STORES]

    def answer(self, service: str, request: HttpRequest, owner: Env) -> HttpResponse:
        with self._entered(owner):
            handling = SERVICES[service].handle_request(
                request.method, request.path, request.headers, request.body, request.query
            )
            status, headers, body = _LOOP.run_until_complete(handling)
        return HttpResponse(status, headers, body.encode() if isinstance(body, str) else body)

    def match_rules(self, env: Env, bus: str, event: Json) -> None:
        """Tells the listener of each target of each rule on a bus that matches an event."""
        with self._entered(env):
            eventbridge._dispatch_event(_stored_event(event) | {"EventBusName": bus})

    def count(self, env: Env, namespace: str, metric: str, value: float, dimensions: dict[str, str]) -> None:
        """Publishes a metric that an AWS service would publish."""
        with self._entered(env):
            cloudwatch.record_metric(namespace, metric, value, dimensions=dimensions)

    def close(self) -> None:
        with _LOCK:
            for data in self._data:
                data.clear()

    @contextmanager
    def _entered(self, env: Env) -> Iterator[None]:
        """Puts this sandbox's data into ministack's module globals. Sandboxes take turns there."""
        with _LOCK, responses.request_scope(*env):
            if getattr(Emulator, "active", None) is not self:
                Emulator.active = self
                for store, data in zip(_STORES, self._data, strict=True):
                    store._data = data
            yield


def matches(pattern: Json, data: Json) -> bool:
    """Whether data matches a pattern in EventBridge's syntax."""
    return bool(eventbridge._matches_pattern(json.dumps({"detail": pattern}), {"Detail": json.dumps(data)}))


def transformed(transformer: Json, event: Json) -> str:
    """Applies a rule target's input transformer."""
    view = eventbridge._pattern_event_view(_stored_event(event))
    return str(eventbridge._apply_input_transformer(transformer, None, view))


def _stored_event(event: Json) -> Json:
    fields = {key.title().replace("-", ""): value for key, value in event.items()}
    return fields | {"EventId": event["id"], "Detail": json.dumps(event["detail"])}


def _invoke_target(target: Json, event: Json, rule: Json, view: Any) -> None:
    Emulator.active.listener.rule_matched(rule["Arn"], target, view.event_with_detail())


def _fan_out(
    topic_arn: str,
    message_id: str,
    message: str,
    subject: str,
    message_structure: str = "",
    message_attributes: Json | None = None,
    *_: Any,
    **__: Any,
) -> None:
    listener, attributes = Emulator.active.listener, message_attributes or {}
    listener.published(
        topic_arn, subject or None, sns._resolve_message_for_protocol(message, message_structure, "email")
    )
    for subscription in sns._topics[topic_arn]["subscriptions"]:
        protocol = subscription["protocol"]
        if protocol in ("sqs", "lambda") and sns._matches_filter_policy(subscription, attributes):
            text = sns._resolve_message_for_protocol(message, message_structure, protocol)
            is_raw = subscription.get("attributes", {}).get("RawMessageDelivery") == "true"
            payload = sns._build_envelope(topic_arn, message_id, text, subject, attributes, is_raw)
            if protocol == "lambda":
                payload = json.dumps({"Records": [{"EventSource": "aws:sns", "Sns": json.loads(payload)}]})
            listener.notify(topic_arn, subscription["endpoint"], payload)


async def _ask_no_endpoint_to_confirm(*_: Any) -> None:
    pass


def _notify_of_object(target_arn: str, event: Json, region: str) -> None:
    if "Records" in event:  # not S3's test message
        bucket = event["Records"][0]["s3"]["bucket"]["name"]
        Emulator.active.listener.notify(bucket_arn(bucket), target_arn, json.dumps(event))


def _emit_stream_record(table_name: str, event_name: str, old: Json | None, new: Json | None) -> None:
    table = dynamodb._tables[table_name]
    if old != new and (view := (table.get("StreamSpecification") or {}).get("StreamViewType")):
        Emulator.active.listener.item_changed(
            dynamodb._build_change_record(table, event_name, old, new, view)
        )


eventbridge._invoke_target = _invoke_target
sns._fanout = _fan_out
sns._send_subscription_confirmation = _ask_no_endpoint_to_confirm
s3._fire_s3_event_async = s3._fire_s3_event
s3._deliver_event_to_lambda = s3._deliver_event_to_sns = s3._deliver_event_to_sqs = _notify_of_object
dynamodb._emit_stream_event = _emit_stream_record
# An alarm's state would depend on how fast the machine is.
cloudwatch._evaluate_alarm = lambda alarm: None
