"""Carries the state of a gate that is no longer deployed to its successor. It deletes nothing.

1. `begin` holds the successor closed, so that a migration that is cut short opens nothing.
2. `dqgate migrate` copies the old gate's files to a folder under COPIES, which the successor's job merges.
3. `finish` gives the successor all of the old gate's holds in one write, which it makes only once. It then tells
   the old gate of its successor, so that the old verdict does not count again if the rename is reverted.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from dqgate_runtime.gate import holds, markers
from dqgate_runtime.gate.executions import places_partition, stops_partition
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.markers import Marker
from dqgate_runtime.gate.record import Decisions, GateRecord, GateState, Hold, Successor
from dqgate_runtime.gate.table import item_key

COPIES = "migrating/"
ORIGIN = "origin.json"
RECORDS = "records/"
"""The old gate's ledger and batch records, as they were under its own prefix."""


def rows_file(kind: str) -> str:
    """Names the file that holds the rows of the old gate's row table of this kind."""
    return f"rows/{kind}.parquet"


@dataclass(frozen=True)
class Origin:
    """The file ORIGIN of a copy, which says where that came from."""

    gate_id: str
    folder: str | None
    """The old gate's own prefix. None if nothing is left of it."""
    database: str | None
    row_tables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The Iceberg properties of each row table that was copied, by its kind."""


def begin(old: Gate, new: Gate) -> None:
    """Holds the successor closed if the old gate was, and gives it the old gate's notes on executions."""
    if markers.must_be_migrated(old.record(), new.clock()):
        markers.hold_for(new, [Marker.of(old)])
    # After the hold, or a successor that is open would resume what must stay stopped.
    carry_executions(old, new)


def carry_executions(old: Gate, new: Gate, *, with_stops: bool = True) -> None:
    """Copies the notes of which executions have passed the old gate, and which it has stopped."""
    for partition_of in (places_partition, stops_partition) if with_stops else (places_partition,):
        for item in old.table.partition(partition_of(old.id)):
            key = item_key(partition_of(new.id), item["sk"]["S"])
            attributes = {name: value for name, value in item.items() if name not in key}
            new.table.write(new.table.update(key, attributes, condition="attribute_not_exists(pk)"))


def finish(old: Gate, new: Gate, *, by: str, reason: str, is_same_data: bool = False) -> None:
    """Merges the old gate's record into the successor's.

    A pass counts only for the subject that it names. `is_same_data` vouches for one that names none.
    """
    source = old.record()
    subject = source.state.verdict and source.state.verdict.subject
    carries_pass = subject == new.settings.subject if subject else is_same_data

    def merge(record: GateRecord) -> GateRecord:
        now = new.clock()
        state = _merged_state(source.state, record.state, now, carries_pass=carries_pass)
        return GateRecord(state, _merged_decisions(source, record, state, now), record.revision)

    _once(new, Marker.of(old).place, merge, by, f"{reason} (from gate {old.id})")
    successor = Successor(new.id, new.table.name)

    def point_on(record: GateRecord) -> GateRecord:
        if record.decisions.successor == successor:
            return record
        state = replace(record.state, closings=record.state.closings + 1)  # which ends an opening
        return replace(record, state=state, decisions=replace(record.decisions, successor=successor))

    old.change("migrate", point_on, by, f"{reason} (to gate {new.id})")


def give_up_on(place: str, new: Gate, *, by: str, reason: str) -> None:
    """Stops waiting for a predecessor whose record is gone."""
    _once(new, place, lambda record: record, by, reason)


def _once(gate: Gate, place: str, merge: Callable[[GateRecord], GateRecord], by: str, note: str) -> None:
    mark = markers.migration_mark(place)

    def change(record: GateRecord) -> GateRecord:
        if mark in record.decisions.migrations:
            return record
        record = merge(record)
        awaited = (hold for hold in record.state.holding("predecessor") if hold.origin == place)
        decisions = replace(record.decisions, migrations=(*record.decisions.migrations, mark))
        return replace(record, state=holds.without(record.state, awaited), decisions=decisions)

    gate.change("migrate", change, by, note)


def _merged_state(old: GateState, new: GateState, now: datetime, *, carries_pass: bool) -> GateState:
    """Adds the old holds, less those that a verdict of the successor has made up for."""
    unended = (
        Hold("failed_run", run.id, run.started_at, what="gave no verdict before its contract was moved")
        for run in old.running
    )
    known = {(hold.cause, hold.origin) for hold in new.holds if hold.origin}
    carried = []
    for hold in (*old.holds, *unended):
        is_about_old_gate = hold.cause in ("absence", "predecessor") or (
            hold.cause == "change" and not carries_pass
        )
        if not is_about_old_gate and (hold.cause, hold.origin) not in known:
            # The run that merged the ledgers has judged nothing, so it must not count as the later run.
            is_pending = hold.cause in ("failed_run", "warning") and new.verdict is None
            carried.append(replace(hold, at=now) if is_pending else hold)
    if carries_pass and old.verdict and new.verdict is None:
        new = replace(new, verdict=old.verdict, table=old.table)
        if old.verdict.terms:  # a catalog table may have been written since the old gate last watched it
            carried.append(Hold("absence", "", now.replace(microsecond=0), what="The gate was moved"))
    # The successor has judged the rollbacks above by its own runs, which say nothing of the old gate's.
    own = (one for one in new.rollbacks if one.reaches_below and one not in old.rollbacks)
    return holds.settled(replace(new, rollbacks=(*old.rollbacks, *own)), *carried)


def _merged_decisions(old: GateRecord, new: GateRecord, merged: GateState, now: datetime) -> Decisions:
    """Adds the old gate's closings, waivers and pause, and its opening if that still covers all that is known."""
    in_force = [override for override in old.decisions.overrides if override.active(now)]
    waivers = [one for one in in_force if one.kind == "waive" and one.rule_id not in new.waived(now)]
    closings = [one for one in in_force if one.kind == "close"]
    has_own_news = (
        new.state.verdict
        or old.state.running
        or any(hold.cause not in (*holds.UNSEEN, "predecessor") for hold in new.state.holds)
        or any(one.kind == "close" for one in new.decisions.overrides)
    )
    openings = [
        replace(one, closings=merged.closings)
        for one in in_force
        if one.kind == "open" and one.closings == old.state.closings and not has_own_news
    ]
    return replace(
        new.decisions,
        overrides=(*new.decisions.overrides, *waivers, *closings, *openings),
        pause=new.pause(now) or old.pause(now),
    )
