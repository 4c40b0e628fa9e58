"""Follows gates through renames, moves and removals, so that none opens over what the one before it knew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from dqgate_lambda.services import HubContract, Services, do_all
from dqgate_runtime import codec, names
from dqgate_runtime.aws import error_code
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import format_1, markers, migration, transitions
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.markers import Marker, Markers
from dqgate_runtime.gate.record import GateRecord, GateSettings, GateState
from dqgate_runtime.gate.table import GateTable, hub_partition, item_key

_CANNOT_BE_KNOWN = ("ResourceNotFoundException", "AccessDeniedException")


def check_if_new(contract: HubContract) -> None:
    """Checks a gate that is about to be judged or read, in case no event has told of its deployment."""
    if markers.may_have_a_predecessor(contract.gate.state()):
        check(contract)


def check(contract: HubContract, found: Sequence[Marker] | None = None) -> None:
    """Leaves the gate's marker, and holds the gate closed for each removed gate that had closed on its data."""
    services, gate = contract.services, contract.gate
    if gate.settings.subject is None:  # its stack has yet to be upgraded
        return
    store, record = Markers(services.aws.ssm), gate.record()
    found = store.on(gate.settings.subject) if found is None else found
    found = _with_own_marker(contract, record.state, store, found)
    own = found[-1]
    state = gate.state()  # read again, as leaving the marker can void the verdict

    awaited = []
    for marker in found[:-1]:
        if _is_deployed(services, marker):
            awaited += [marker] if _is_about_to_replace(contract, state, own, marker) else []
            continue
        old = _record_of(services, marker)
        if old and markers.stood_beside(own, state, marker, old):
            continue
        void_verdict(services, marker, f"Gate {gate.id} took over its data")
        is_migrated = markers.migration_mark(marker.place) in record.decisions.migrations
        if is_migrated or (old and not markers.must_be_migrated(old, services.clock())):
            _hand_over(services, marker, gate, store)
        else:
            awaited.append(marker)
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
    deployed = {Marker.of(contract.gate): contract for contract in contracts}
    removed = {one.gate_id for one in found if one.gate_table == services.gate_table}
    removed -= {contract.gate.id for contract in contracts}
    steps = [partial(_note_absence, services, gate_id, services.clock()) for gate_id in sorted(removed)]
    steps += [
        partial(check, contract, by_subject[own.subject])
        for own, contract in deployed.items()
        if by_subject[own.subject] != [own]
    ]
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


def _with_own_marker(
    contract: HubContract, state: GateState, store: Markers, found: Sequence[Marker]
) -> list[Marker]:
    """Leaves the gate's marker if it is new or has come back. Returns the subject's markers, with its own last."""
    gate, team_job = contract.gate, contract.registration.team_job
    own = replace(Marker.of(gate), kind=contract.registration.kind)
    stored, others = next((one for one in found if one == own), None), [one for one in found if one != own]
    absences = [hold.at for hold in state.holding("absence")]
    if stored and not (stored.since and any(stored.since < at for at in absences)):
        return [*others, stored]
    if stored:
        store.remove(stored)
    else:
        earlier_ids = set(format_1.earlier_gates(gate.table, team_job.name if team_job else own.subject))
        earlier = [replace(own, gate_id=gate_id) for gate_id in earlier_ids - {gate.id}]
        others += [marker for marker in earlier if marker not in others]
        for marker in earlier:
            store.put(marker)
    # The hub may learn of a gate only after its first runs.
    verdicts = () if absences else (state.verdict, *(hold.verdict for hold in state.holds))
    judged_at = [verdict.at for verdict in verdicts if verdict and verdict.subject == own.subject]
    own = replace(own, since=min([gate.clock(), *judged_at]))
    # A gate of another hub cannot void this one's verdict. It removes this one's marker when it takes over.
    judged = None if stored or state.inherited else state.verdict
    for other in others:
        if judged and other.since and other.gate_table != own.gate_table and judged.at < other.since:
            _void(gate, f"Gate {other.gate_id} took over its data")
            own = replace(own, since=gate.clock())
    store.put(own)  # last, so that all this is done again if it is cut short
    return [*others, own]


def _void(gate: Gate, why: str, at: datetime | None = None) -> None:
    def void(record: GateRecord) -> GateRecord:
        return replace(record, state=transitions.note_absence(record.state, at or gate.clock(), why))

    if not gate.record().state.holding("absence"):
        gate.change("removed", void)


def _hand_over(services: Services, marker: Marker, gate: Gate, store: Markers) -> None:
    """Gives a gate the executions that have passed a removed one, or that it stopped, and forgets that one."""
    with suppress(ClientError) if marker.gate_table != services.gate_table else nullcontext():
        migration.carry_executions(_removed_gate(services, marker.gate_id, marker.gate_table), gate)
    store.remove(marker)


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
    verdicts = filter(None, (record.state.verdict, *(hold.verdict for hold in record.state.holds)))
    subject = next((verdict.subject for verdict in verdicts), None)
    if subject and markers.must_be_migrated(record, at):
        Markers(services.aws.ssm).put(Marker(subject, gate_id, services.gate_table))
    # Only dqgate's own job writes the target of an ETL contract, and that job is gone too.
    if (last := record.state.verdict) and (last.terms or str(last.subject).startswith(names.JOB_SUBJECT)):
        _void(gate, "The gate was removed", at)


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
