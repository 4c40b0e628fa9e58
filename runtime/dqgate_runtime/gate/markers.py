"""Markers, which say what gates a table, a prefix or a job has had. So a rename cannot launder a breach.

A marker is an SSM parameter that the hub writes and no stack owns. It outlives its gate's stack and its hub's,
for as long as that gate has something to hand on.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from dqgate_runtime import codec, names
from dqgate_runtime.gate import holds
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateRecord, GateState, Hold

if TYPE_CHECKING:
    from types_boto3_ssm import SSMClient

MARKER_FORMAT = 1


@dataclass(frozen=True)
class Marker:
    """Records that a gate guards, or once guarded, a table or a prefix."""

    subject: str
    gate_id: str
    gate_table: str
    kind: str | None = field(default=None, compare=False)
    """That of its contract, where it is known."""
    since: datetime | None = field(default=None, compare=False)
    """When the gate came, or came back, to the subject. None if the hub did not see that."""
    format: int = MARKER_FORMAT

    @classmethod
    def of(cls, gate: Gate) -> Marker:
        return cls(str(gate.settings.subject), gate.id, gate.table.name)

    @property
    def place(self) -> str:
        """Tells this gate from one of the same id on another hub."""
        return f"{self.gate_table}/{self.gate_id}"

    @property
    def parameter(self) -> str:
        return f"{folder_of(self.subject)}/{self.gate_id}-{_hash(self.gate_table)}"


def folder_of(subject: str) -> str:
    return f"{names.SUBJECTS_PATH}/{_hash(subject)}"


class Markers:
    """The markers of one account and region."""

    def __init__(self, ssm: SSMClient) -> None:
        self._ssm = ssm

    def on(self, subject: str) -> list[Marker]:
        return self._under(folder_of(subject))

    def all(self) -> list[Marker]:
        return self._under(names.SUBJECTS_PATH)

    def put(self, marker: Marker) -> None:
        with suppress(self._ssm.exceptions.ParameterAlreadyExists):
            self._ssm.put_parameter(Name=marker.parameter, Value=codec.dumps(marker), Type="String")

    def remove(self, marker: Marker) -> None:
        with suppress(self._ssm.exceptions.ParameterNotFound):
            self._ssm.delete_parameter(Name=marker.parameter)

    def _under(self, path: str) -> list[Marker]:
        pages = self._ssm.get_paginator("get_parameters_by_path").paginate(Path=path, Recursive=True)
        return [
            codec.decode_stored(
                Marker, codec.parse(found["Value"], found["Name"]), MARKER_FORMAT, found["Name"]
            )
            for page in pages
            for found in page["Parameters"]
        ]


def may_have_a_predecessor(state: GateState) -> bool:
    """Tells whether a gate is new, has come back, or waits for a predecessor that may have been dealt with."""
    return state.verdict is None or bool(state.holding("absence", "predecessor"))


def stood_beside(gate: Marker, state: GateState, removed: Marker, left: GateRecord) -> bool:
    """Tells a gate that only stood beside a removed one from one that may have taken its place.

    It must have had a verdict on the data all along, and either was there first or has outlived a trial.
    """
    verdict = state.verdict
    if verdict is None or verdict.subject != gate.subject or state.holding("absence", "predecessor"):
        return False
    breaches = [hold.verdict for hold in left.state.holds if hold.verdict]
    was_a_trial = bool(breaches) and not any(breach.closes for breach in breaches)
    was_there_first = bool(gate.since and removed.since and gate.since < removed.since)
    return was_a_trial or (was_there_first and gate.gate_table == removed.gate_table)


def must_be_migrated(record: GateRecord, now: datetime) -> bool:
    """Tells whether a gate that has been removed left anything that would keep its data's gate closed."""
    state, decisions = record.state, record.decisions
    # A predecessor of its own has a marker too, which the next gate finds for itself.
    has_holds = any(hold.cause not in (*holds.UNSEEN, "predecessor") for hold in state.holds)
    is_closed_by_hand = any(old.kind == "close" and old.active(now) for old in decisions.overrides)
    return bool(has_holds or state.running or is_closed_by_hand) and decisions.successor is None


def migration_mark(place: str) -> str:
    """Names the entry in a gate's `migrations` that says that the gate in this place was carried over to it."""
    return f"{place}/verdict"


def hold_for(gate: Gate, predecessors: Iterable[Marker], *, only: bool = False) -> GateRecord:
    """Keeps a gate closed until these are migrated to it. With `only`, it stops waiting for any other."""
    wanted, now = {marker.place: marker for marker in predecessors}, gate.clock()

    def hold(record: GateRecord) -> GateRecord:
        state = record.state
        known = {old.origin: old for old in state.holding("predecessor")}
        if only:
            state = holds.without(state, (old for place, old in known.items() if place not in wanted))
        new = [
            Hold("predecessor", place, now, what=_advice(marker.gate_id, gate.id))
            for place, marker in wanted.items()
            if place not in known and migration_mark(place) not in record.decisions.migrations
        ]
        return replace(record, state=holds.settled(state, *new))

    return gate.change("predecessor", hold)


def _advice(old_id: str, gate_id: str) -> str:
    return (
        f"This data was judged under gate {old_id}, which was removed and may hold breaches. "
        f"If this gate took its place, carry its state over with: dqgate migrate {old_id} {gate_id}"
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
