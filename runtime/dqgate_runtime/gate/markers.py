"""Markers, by which a gate finds the gates that guarded its data before it. So a rename cannot launder a breach.

A marker is an SSM parameter that the hub writes and no stack owns. It outlives its gate's stack and its hub's,
until another gate takes over the data.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from dqgate_runtime import codec, names
from dqgate_runtime.gate import holds
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateRecord, GateState, Hold

if TYPE_CHECKING:
    from types_boto3_ssm import SSMClient

MARKER_FORMAT = 1

_JOBS_PATH = f"{names.SUBJECTS_PATH}/jobs"
# Two gates that are deployed side by side for longer than this are not the two ends of a rename.
_LONGEST_RENAME = timedelta(days=1)
_READS_HISTORY = re.compile(r"\blast\(|\bDetectAnomalies\b")


@dataclass(frozen=True)
class Marker:
    """Records that a gate guards, or once guarded, a table, a prefix or a team's job."""

    subject: str
    gate_id: str
    gate_table: str
    kind: str | None = field(default=None, compare=False)
    contract: str | None = field(default=None, compare=False)
    stack: str | None = field(default=None, compare=False)
    """These three are from its registration, if the hub has seen that."""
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
        return f"{_folder_of(self.subject)}/{self.gate_id}-{codec.digest(self.gate_table)}"

    @property
    def is_on_a_job(self) -> bool:
        return self.subject.startswith(names.JOB_SUBJECT)

    def resembles(self, other: Marker) -> bool:
        """Tells whether two gates on different jobs may be one, whose job was renamed along with it.

        dqgate does not know what a team's job writes, so it goes by the contract's name and by the stack.
        """
        are_on_two_jobs = self.is_on_a_job and other.is_on_a_job and self.subject != other.subject
        return are_on_two_jobs and (self.contract == other.contract or self.stack == other.stack)


def _folder_of(subject: str) -> str:
    parent = _JOBS_PATH if subject.startswith(names.JOB_SUBJECT) else names.SUBJECTS_PATH
    return f"{parent}/{codec.digest(subject)}"


class Markers:
    """The markers of one account and region."""

    def __init__(self, ssm: SSMClient) -> None:
        self._ssm = ssm

    def on(self, subject: str) -> list[Marker]:
        return self._under(_folder_of(subject))

    def on_jobs(self) -> list[Marker]:
        return self._under(_JOBS_PATH)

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
    """Tells whether a gate was a second contract on the removed one's data, and not its replacement.

    It must have had a verdict on the data all along. And either it was there first, or the other was only on trial.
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
    return bool(has_holds or state.running or _is_closed_by_hand(record, now)) and not decisions.successor


def left_on(subject: str, record: GateRecord) -> GateRecord:
    """Returns what a gate that has been pointed elsewhere still knows of its earlier data."""
    breaches = tuple(hold for hold in record.state.holds if hold.verdict and hold.verdict.subject == subject)
    return GateRecord(replace(record.state, holds=breaches, running=()))


def may_be_renamed(gate: Marker, state: GateState, removed: Marker, left: GateRecord, now: datetime) -> bool:
    """Tells whether a gate must wait for a removed one that only resembles it.

    That is a guess, so it takes a gate that is new, and a closing that the new gate's first pass must not end.
    """
    is_new = gate.since is not None and now - gate.since < _LONGEST_RENAME
    is_waiting = any(hold.origin == removed.place for hold in state.holding("predecessor"))
    needs_a_person = bool(left.state.holding("landed_breach")) or _is_closed_by_hand(left, now)
    # Glue's history starts empty for another job, and against that the refused batch would pass.
    refused_for = left.state.refusal.failed_rules if left.state.refusal else ()
    needs_history = any(failed.closes and _READS_HISTORY.search(failed.rule) for failed in refused_for)
    return (is_new or is_waiting) and (needs_a_person or needs_history) and not left.decisions.successor


def _is_closed_by_hand(record: GateRecord, now: datetime) -> bool:
    return any(old.kind == "close" and old.active(now) for old in record.decisions.overrides)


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
            Hold("predecessor", place, now, what=_advice(marker, gate))
            for place, marker in wanted.items()
            if place not in known and migration_mark(place) not in record.decisions.migrations
        ]
        return replace(record, state=holds.settled(state, *new))

    return gate.change("predecessor", hold)


def _advice(old: Marker, gate: Gate) -> str:
    command = f"dqgate migrate {old.gate_id} {gate.id}"
    if old.subject == gate.settings.subject or not old.is_on_a_job:
        return (
            f"This data was judged under gate {old.gate_id}, which was removed and may hold breaches. "
            f"If this gate took its place, carry its state over with: {command}"
        )
    return (
        f"Gate {old.gate_id} was removed from {old.subject} while it was closed, and this may be that job under "
        f"a new name. Carry its state over, and then release what is not about this job's data: {command}"
    )
