"""Publishes a registration, by which the hub and the command line find what is deployed."""

from __future__ import annotations

import json

from aws_cdk import aws_ssm as ssm
from constructs import Construct

from dqgate_runtime import codec
from dqgate_runtime.errors import InputError

_ADVANCED_TIER_BYTES = 8192
# A token's placeholder is shorter than the ARN or name that replaces it.
_ROOM_FOR_A_TOKEN = 100


def template_json(value: object) -> str:
    """Encodes a value as JSON that may hold tokens. SSM and CloudFormation both act on `{{`, so a user's is escaped."""
    return json.dumps(codec.encode(value), separators=(",", ":")).replace("{{", "{\\u007b")


def register(scope: Construct, construct_id: str, name: str, registration: object) -> ssm.CfnParameter:
    """Stores a registration in an SSM parameter."""
    value = registration_text(scope, registration)
    # Free up to 4 kB. Naming no tier would mean Standard, to which SSM refuses to go back.
    return ssm.CfnParameter(
        scope, construct_id, name=name, type="String", value=value, tier="Intelligent-Tiering"
    )


def registration_text(scope: Construct, registration: object) -> str:
    """Encodes a registration, or refuses one that is too large."""
    # A template holds 1 MB, so what a reader assumes anyway is left out.
    stored = codec.encode(registration)
    value = template_json({key: item for key, item in stored.items() if item is not None})
    size = len(value) + _ROOM_FOR_A_TOKEN * value.count("${Token[")
    if size > _ADVANCED_TIER_BYTES:
        raise InputError(
            f"{scope.node.path}: its settings take about {size} bytes, and an SSM parameter holds "
            f"{_ADVANCED_TIER_BYTES}. Shorten the preprocessing query, the predicates, the owners or depends_on."
        )
    return value
