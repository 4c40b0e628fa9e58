"""Follows gates through renames, moves and removals, so that none opens over what the one before it knew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from dqgate_lambda.services import HubContract, Services, do_all
from dqgate_runtime import codec, names
from dqgate_runtime.aws import error_code
from dqgate_runtime.baseline import carry_baseline
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import format_1, holds, markers, migration, transitions
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.markers import Marker, Markers
from dqgate_runtime.gate.record import GateRecord, GateSettings, GateState, Hold, VerdictSummary
from dqgate_runtime.gate.table import GateTable, hub_partition, item_key

_CANNOT_BE_KNOWN = ("ResourceNotFoundException", "AccessDeniedException")


def check_if_new(contract: HubContract) -> None:
    """Checks a gate that is about to be judged or read, in case no event has told of its deployment."""
    if markers.may_have_a_predecessor(contract.gate.state()):
        check(contract)


def check(contract: HubContract, found: Sequence[Marker] | None = None) -> None:
    """Leaves the gate's marker, and holds the gate closed until each closed gate before it is migrated."""
    services, gate = contract.services, contract.gate
    if gate.settings.subject is None:  # its stack has yet to be upgraded
        return
    store, own = Markers(services.aws.ssm), _marker_of(contract)
    if found is None:
        found = store.on_jobs() if own.is_on_a_job else store.on(own.subject)
    stored = next((marker for marker in found if marker == own), None)
    others = [marker for marker in found if marker.subject == own.subject and marker != own]
    if stored is None:
        others += [marker for marker in _mark_gates_of_format_1(contract, store) if marker not in others]
        _void_if_taken_over(gate, others)
    state = gate.state()
    own = replace(own, since=_watching_since(gate, state, stored))
    if stored is None or vars(stored) != vars(own):
        if stored:
            store.remove(stored)
        store.put(own)  # after the steps above, so that they are taken again if this is cut short

    awaited = [marker for marker in others if _must_wait_for(contract, own, state, marker)]
    for marker in _removed(services, [marker for marker in found if own.resembles(marker)]):
        left = _record_of(services, marker)
        is_renamed = left and markers.may_be_renamed(own, state, marker, left, gate.clock())
        if left and is_renamed and not markers.stood_beside(own, state, marker, left):
            awaited.append(marker)
    known = {hold.origin for hold in state.holding("predecessor")}
    for marker in (marker for marker in awaited if marker.place not in known):
        _look_after(services, marker, gate)
    markers.hold_for(gate, awaited, only=True)


def void_verdict(services: Services, marker: Marker, why: str) -> None:
    """Keeps the verdict that a gate of this hub gave on a subject from counting, should the gate come back to it."""
    if marker.gate_table == services.gate_table:
        gate = _removed_gate(services, marker.gate_id, marker.gate_table)
        if (verdict := gate.record().state.verdict) and verdict.subject == marker.subject:
            _void(gate, why)


def check_all(services: Services, contracts: Sequence[HubContract]) -> None:
    """Checks each contract, and notes the absence of each of this hub's gates that has been removed."""
    found, by_subject = Markers(services.aws.ssm).all(), defaultdict(list)
    for marker in found:
        by_subject[marker.subject].append(marker)
    deployed = {_marker_of(contract): contract for contract in contracts}
    removed = {one.gate_id for one in found if one.gate_table == services.gate_table}
    removed -= {contract.gate.id for contract in contracts}
    steps = [partial(_note_absence, services, gate_id, services.clock()) for gate_id in sorted(removed)]
    left_jobs = _removed(
        services, [marker for marker in found if marker.is_on_a_job and marker not in deployed]
    )
    for own, contract in deployed.items():
        related = [*by_subject[own.subject], *filter(own.resembles, left_jobs)]
        if related != [own]:
            steps.append(partial(check, contract, related))
    do_all(steps)


def check_after_deployments(services: Services, contracts: Sequence[HubContract]) -> None:
    """Checks all contracts if any gate of the account has come, gone or moved since the last time."""
    table, key = (
        GateTable(services.aws.dynamodb, services.gate_table),
        item_key(hub_partition(""), "deployed"),
    )
    digest = {"S": codec.digest(sorted(services.registered))}
    if (table.get(key) or {}).get("seen") != digest:
        check_all(services, contracts)
        table.write(table.update(key, {"seen": digest}))


def on_registration_changed(services: Services, event: Mapping[str, Any]) -> list[HubContract]:
    """Does at once what the next sweep would do. Returns the contract that was deployed, if it is this hub's."""
    gate_id, was_removed = (
        event["detail"]["name"].rpartition("/")[2],
        event["detail"]["operation"] == "Delete",
    )
    contract = services.contract(gate_id, fresh=True)
    if was_removed or contract is None:
        _note_absence(services, gate_id, datetime.fromisoformat(event["time"]))
    if was_removed:
        check_all(services, services.contracts())
    elif contract:
        check(contract)
    return [contract] if contract else []


def _marker_of(contract: HubContract) -> Marker:
    deployed = contract.registration
    return replace(
        Marker.of(contract.gate), kind=deployed.kind, contract=deployed.contract, stack=deployed.stack
    )


def _watching_since(gate: Gate, state: GateState, stored: Marker | None) -> datetime:
    """Returns since when the gate has watched its data without a break."""
    absences = [hold.at for hold in state.holding("absence")]
    if stored and stored.since and all(at <= stored.since for at in absences):
        return stored.since
    if stored or absences:
        return gate.clock()
    # The hub may learn of a gate only after its first runs.
    return min([gate.clock(), *(one.at for one in _verdicts(state) if one.subject == gate.settings.subject)])


def _mark_gates_of_format_1(contract: HubContract, store: Markers) -> list[Marker]:
    """Leaves a marker for each other gate that judged the same data before there were markers."""
    own = replace(Marker.of(contract.gate), kind=contract.registration.kind)
    earlier = [replace(own, gate_id=gate_id) for gate_id in _gates_of_format_1(contract) - {own.gate_id}]
    for marker in earlier:
        store.put(marker)
    return earlier


def _gates_of_format_1(contract: HubContract) -> set[str]:
    gate, team_job = contract.gate, contract.registration.team_job
    return set(format_1.earlier_gates(gate.table, team_job.name if team_job else str(gate.settings.subject)))


def _void_if_taken_over(gate: Gate, others: Sequence[Marker]) -> None:
    """Voids the verdict of a gate that has lost its marker to a gate of another hub, which could not void it."""
    state = gate.state()
    verdict = None if state.inherited else state.verdict
    for other in others:
        if verdict and other.since and other.gate_table != gate.table.name and verdict.at < other.since:
            _void(gate, f"Gate {other.gate_id} took over its data")


def _must_wait_for(contract: HubContract, own: Marker, state: GateState, other: Marker) -> bool:
    """Tells whether a gate must wait for another on the same data. If that one left open, it takes over."""
    services, gate = contract.services, contract.gate
    if _is_deployed(services, other):
        return _is_about_to_replace(contract, state, own, other)
    left = _record_of(services, other)
    is_of_format_1 = other.since is None and other.gate_table == own.gate_table
    if is_of_format_1 and {own.gate_id, other.gate_id} <= _gates_of_format_1(contract):
        return False  # the two stood side by side, or the one was dealt with, before the upgrade
    if left and markers.stood_beside(own, state, other, left):
        return False
    if left and not _removed(services, [other]):  # it guards other data now
        left = markers.left_on(other.subject, left)
    if (own.kind, other.kind) != ("catalog", "etl"):  # which loads nothing in the job's place
        void_verdict(services, other, f"Gate {gate.id} took over its data")
    if left and contract.registration.kind == "quality_node":
        _note_unwatched_time(gate, other, left.state)
    is_migrated = markers.migration_mark(other.place) in gate.record().decisions.migrations
    if not is_migrated and (left is None or markers.must_be_migrated(left, services.clock())):
        return True
    was_judged = left and (left.state.verdict or left.state.holding("absence"))
    if was_judged and contract.registration.kind == "catalog":
        _note_first_verdict_due(gate, other)
    with suppress(ClientError) if other.gate_table != services.gate_table else nullcontext():
        migration.carry_executions(_removed_gate(services, other.gate_id, other.gate_table), gate)
    Markers(services.aws.ssm).remove(other)
    return False


def _look_after(services: Services, removed: Marker, gate: Gate) -> None:
    """Gives a gate what cannot wait for `migrate`, as executions go on, and so does a Studio job."""
    old = _removed_gate(services, removed.gate_id, removed.gate_table)
    with suppress(ClientError) if removed.gate_table != services.gate_table else nullcontext():
        migration.carry_executions(old, gate, with_stops=False)
        carry_baseline(old, gate)


def _note_unwatched_time(gate: Gate, removed: Marker, left: GateState) -> None:
    """Has a gate judge the runs that a Studio job made with no gate. Nothing kept those from writing."""
    last_seen = max((end.at for end in left.ended), default=left.unwatched_since or removed.since)

    def note(record: GateRecord) -> GateRecord:
        since = max(filter(None, (record.state.unwatched_since, last_seen)), default=None)
        return replace(record, state=replace(record.state, unwatched_since=since))

    gate.change("predecessor", note)


def _note_first_verdict_due(gate: Gate, removed: Marker) -> None:
    """Has the hub go on judging a table for its new gate, as executions that the old one let past still read it."""
    what = f"It took over from gate {removed.gate_id}"

    def note(record: GateRecord) -> GateRecord:
        state = record.state
        if state.verdict or state.running or state.holding("absence"):
            return record
        hold = Hold("absence", "", gate.clock().replace(microsecond=0), what=what)
        return replace(record, state=holds.settled(state, hold))

    gate.change("predecessor", note)


def _void(gate: Gate, why: str, at: datetime | None = None) -> None:
    def void(record: GateRecord) -> GateRecord:
        return replace(record, state=transitions.note_absence(record.state, at or gate.clock(), why))

    if not gate.record().state.holding("absence"):
        gate.change("removed", void)


def _is_about_to_replace(contract: HubContract, state: GateState, own: Marker, other: Marker) -> bool:
    """Tells whether a new gate is on the quality node of an older one that is closed, and is yet to be removed.

    It reads the node's last results, so it could open before any run of its own.
    """
    services, job = contract.services, contract.registration.team_job
    is_newer = own.since and other.since and other.since < own.since
    if not (job and job.evaluation_context and is_newer and markers.may_have_a_predecessor(state)):
        return False
    twin, record = services.registrations([other.gate_id]).get(other.gate_id), _record_of(services, other)
    is_same_node = twin and twin.team_job and twin.team_job.evaluation_context == job.evaluation_context
    return bool(is_same_node and record and record.state.holding("landed_breach"))


def _note_absence(services: Services, gate_id: str, at: datetime) -> None:
    """Keeps a removed gate's verdict from counting if it comes back, as others may write its data meanwhile."""
    gate = _removed_gate(services, gate_id, services.gate_table)
    record = gate.record()
    # It may have been removed before the hub ever saw it.
    subject = next((verdict.subject for verdict in _verdicts(record.state)), None)
    if subject and markers.must_be_migrated(record, at):
        Markers(services.aws.ssm).put(Marker(subject, gate_id, services.gate_table))
    # Only dqgate's own job writes the target of an ETL contract, and that job is gone too.
    if (last := record.state.verdict) and (last.terms or str(last.subject).startswith(names.JOB_SUBJECT)):
        _void(gate, "The gate was removed", at)


def _verdicts(state: GateState) -> Iterator[VerdictSummary]:
    return filter(None, (state.verdict, *(hold.verdict for hold in state.holds)))


def _removed(services: Services, found: Sequence[Marker]) -> list[Marker]:
    """Returns the markers whose gates are no longer deployed, on any data."""
    gates = services.registry.gates_with_ids(list({marker.gate_id for marker in found}))
    deployed = {(gate.gate_id, gate.gate_table) for gate in gates.values()}
    return [marker for marker in found if (marker.gate_id, marker.gate_table) not in deployed]


def _is_deployed(services: Services, marker: Marker) -> bool:
    try:
        registration = services.registry.gate(marker.gate_id, gate_table=marker.gate_table)
    except InputError:  # a newer dqgate has deployed it
        return True
    return registration is not None and registration.settings.subject in (None, marker.subject)


def _record_of(services: Services, marker: Marker) -> GateRecord | None:
    """Reads a removed gate. Returns None if its table is gone or closed to this hub, so it may have had any breach."""
    try:
        return _removed_gate(services, marker.gate_id, marker.gate_table).record()
    except InputError:
        return None
    except ClientError as error:
        if error_code(error) in _CANNOT_BE_KNOWN:
            return None
        raise


def _removed_gate(services: Services, gate_id: str, table: str) -> Gate:
    return Gate(GateTable(services.aws.dynamodb, table), gate_id, GateSettings(), services.clock)
