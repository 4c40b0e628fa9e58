"""Makes the EventBridge rules that invoke a hub's handler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import aws_events as events
from constructs import Construct, IConstruct

from dqgate_runtime import names


@dataclass(frozen=True)
class HandlerRules:
    """Names each rule with the hub's prefix, on which the handler's one permission for rules rests."""

    hub_id: str
    handler_arn: str
    dead_letter_queue_arn: str
    dependencies: Sequence[IConstruct] = ()
    """That permission. A rule can fire as soon as it is made, and an event that is refused is not tried again."""

    def add(
        self,
        scope: Construct,
        construct_id: str,
        name: str,
        *,
        pattern: Mapping[str, Any] | None = None,
        schedule: str | None = None,
        payload: str | None = None,
        template: str | None = None,
    ) -> events.CfnRule:
        """Makes a rule that sends the handler the event, or else `payload`, or the event inside a `template`.

        `name` has at most 48 characters.
        """
        target: dict[str, Any] = {
            "id": "Handler",
            "arn": self.handler_arn,
            "deadLetterConfig": {"arn": self.dead_letter_queue_arn},
        }
        if payload:
            target["input"] = payload
        if template:
            target["inputTransformer"] = {"inputTemplate": template}
        rule = events.CfnRule(
            scope,
            construct_id,
            name=names.rule_name(self.hub_id, name),
            event_pattern=pattern,
            schedule_expression=schedule,
            targets=[target],
        )
        rule.node.add_dependency(*self.dependencies)
        return rule
