"""Turns a history entry into EventBridge events. docs/events.md has their schema."""

from __future__ import annotations

import json
from typing import Any

from dqgate_lambda.services import HubContract
from dqgate_runtime import codec, names
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate import reports
from dqgate_runtime.gate.record import HistoryEntry
from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.gate.status import CLOSED_REASONS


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
