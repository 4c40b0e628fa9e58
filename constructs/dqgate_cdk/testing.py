"""For snapshot tests of stacks that hold dqgate's constructs."""

from __future__ import annotations

import json
import re
from typing import Any

from aws_cdk import Stack
from aws_cdk.assertions import Template

from dqgate_cdk.contracts.base import ContractBase
from dqgate_cdk.core.assets import StackPlans

__all__ = ["snapshot"]

_ASSET_HASH = re.compile(r"\b[0-9a-f]{64}(?=\.(?:zip|json|py|jar)\b)")
_MASK = "[asset]"


def snapshot(stack: Stack) -> dict[str, Any]:
    """Returns the stack's template, made fit for a snapshot.

    Asset hashes are masked, so that new code in dqgate or in a transform does not show as a change.
    That would also hide a changed severity or limit, which lives in an asset, so each contract's plan is
    added under `Contracts`, by construct path. What CDK notes of the machine that synthesized is left out.

    :param stack: The stack to synthesize.
    """
    text = _ASSET_HASH.sub(_MASK, json.dumps(Template.from_stack(stack).to_json()))
    template = json.loads(text, object_hook=_in_masked_order)
    _drop_notes_on_the_machine(template)
    plans = {
        child.node.path: json.loads(StackPlans.of(child).plan(child.gate_id).to_json())
        for child in stack.node.find_all()
        if isinstance(child, ContractBase)
    }
    return {**template, "Contracts": plans}


def _in_masked_order(mapping: dict[str, Any]) -> dict[str, Any]:
    """Sorts an IAM statement's resources again, as CDK's order depends on the masked hashes."""
    resources = mapping.get("Resource")
    if isinstance(resources, list) and _MASK in json.dumps(resources):
        resources.sort(key=json.dumps)
    return mapping


def _drop_notes_on_the_machine(template: dict[str, Any]) -> None:
    """Drops the versions of CDK and Node, and where each asset lies."""
    _drop(template, "Resources", "CDKMetadata")
    _drop(template, "Conditions", "CDKMetadataAvailable")
    for resource in template.get("Resources", {}).values():
        _drop(resource, "Metadata", "aws:asset:path", "aws:asset:is-bundled", "aws:asset:property")


def _drop(parent: dict[str, Any], section: str, *keys: str) -> None:
    if kept := {key: value for key, value in parent.pop(section, {}).items() if key not in keys}:
        parent[section] = kept
