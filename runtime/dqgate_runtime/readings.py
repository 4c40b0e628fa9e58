"""The rows behind the hub's `gates` table in Athena. Each sweep replaces them all, as one file of JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import datetime

from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.gate.status import GateStatus

VIEW = "gates"
TABLE = "gate_readings"
# Outside `tables/`, which every job of the hub can write.
FOLDER = "gates/"

COLUMNS = {
    "gate_id": ("string", "One deployment of the contract"),
    "contract": ("string", "The contract's name"),
    "table_name": ("string", "DATABASE.TABLE, an s3:// prefix, or `job NAME` for a team's own job"),
    "state_when_read": ("string", "open or closed, however long ago. Ask the view `gates` instead"),
    "reason": ("string", "Why, as a code"),
    "explanation": ("string", "Why, in words"),
    "root_cause": ("string", "For a closed gate: the gates to blame, itself or above it"),
    "enforced": ("boolean", "False for a contract on trial, whose gate is always open"),
    "gatekeeper": ("string", "The team that decides on stopping and on overrides"),
    "producer": ("string", "The team that makes the promises"),
    "consumers": ("string", "The teams that rely on them"),
    "read_at_seconds": ("bigint", "When the hub read the gate, in seconds since 1970"),
}
"""The type and the comment of each. Lists are joined by commas, as dashboards often cannot read arrays."""


def key(hub_id: str) -> str:
    return f"{FOLDER}{hub_id}/readings.json"


def as_lines(gates: Iterable[tuple[GateRegistration, GateStatus]], read_at: datetime) -> str:
    return "".join(json.dumps(_row(*gate, read_at)) + "\n" for gate in gates)


def _row(gate: GateRegistration, status: GateStatus, read_at: datetime) -> dict[str, object]:
    own = () if status.reason == "upstream_closed" else (gate.gate_id,)
    return {
        "gate_id": gate.gate_id,
        "contract": gate.contract,
        "table_name": gate.settings.subject,
        "state_when_read": "open" if status.open else "closed",
        "reason": status.reason,
        "explanation": status.explanation,
        "root_cause": None if status.open else ", ".join((*own, *status.closed_by)),
        "enforced": status.enforced,
        "gatekeeper": gate.owners.gatekeeper,
        "producer": gate.owners.producer,
        "consumers": ", ".join(gate.owners.consumers) or None,
        "read_at_seconds": int(read_at.timestamp()),
    }
