"""Uploads the plans of a stack's contracts as one file, as a CDK Pipeline makes a build project for each asset."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from typing import cast

import jsii
from aws_cdk import AspectPriority, Aspects, IAspect, IResolveContext, IStringProducer, Lazy, Stack
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct, IConstruct

from dqgate_cdk.core import assets
from dqgate_runtime.plan import Plan

_ID = "DqgatePlans"


@jsii.implements(IAspect)
class StackPlans(Construct):
    """The plans of one stack's contracts. The file is written at synth, when they are all known.

    With several plans it maps each plan's hash to the plan, and a plan's URI ends in `#` and that hash.
    """

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack, _ID)
        self._plans: dict[str, Plan] = {}
        self._key = ""
        self._is_bundle = False
        # All assets of a stack lie in one bucket, and a hub has this one anyway.
        self.bucket_name = assets.function_code(self).s3_bucket_name
        self.object_arn = assets.arn_in_bucket_of(assets.function_code(self), _at_synth(lambda: self._key))
        Aspects.of(self).add(self, priority=AspectPriority.MUTATING)

    @classmethod
    def of(cls, scope: Construct) -> StackPlans:
        stack = Stack.of(scope)
        return cast("StackPlans | None", stack.node.try_find_child(_ID)) or cls(stack)

    def add(self, gate_id: str, plan: Plan) -> str:
        """Returns the URI that the plan will have."""
        self._plans[gate_id] = plan
        key = _at_synth(lambda: f"{self._key}#{_hash(plan)}" if self._is_bundle else self._key)
        return f"s3://{self.bucket_name}/{key}"

    def plan(self, gate_id: str) -> Plan:
        return self._plans[gate_id]

    def visit(self, node: IConstruct) -> None:
        if node is not self:
            return
        texts = {_hash(plan): plan.to_json() for plan in self._plans.values()}
        self._is_bundle = len(texts) > 1
        if self._is_bundle:
            content = json.dumps({name: json.loads(texts[name]) for name in sorted(texts)})
        else:
            (content,) = texts.values()
        file = assets.staged(content.encode(), ".json")
        asset = self.node.try_find_child(file.stem) or s3_assets.Asset(self, file.stem, path=str(file))
        self._key = cast(s3_assets.Asset, asset).s3_object_key


def _hash(plan: Plan) -> str:
    return hashlib.sha256(plan.to_json().encode()).hexdigest()[:16]


def _at_synth(produce: Callable[[], str]) -> str:
    return Lazy.uncached_string(_Producer(produce))


@jsii.implements(IStringProducer)
class _Producer:
    def __init__(self, produce: Callable[[], str]) -> None:
        self._produce = produce

    def produce(self, context: IResolveContext) -> str:
        return self._produce()
