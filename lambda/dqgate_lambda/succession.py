"""Follows gates through renames, moves and removals, so that none opens over what the one before it knew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from dqgate_lambda.services import HubContract, Services, do_all
from dqgate_runtime import codec, names
from dqgate_runtime.aws import error_code
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import format_1, holds, markers
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.markers import Marker, Markers
from dqgate_runtime.gate.record import GateRecord, GateSettings, Hold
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
    store, own = Markers(services.aws.ssm), replace(Marker.of(gate), kind=contract.registration.kind)
    found = store.on(own.subject) if found is None else found
    if own not in found:
        team_job = contract.registration.team_job
        earlier_ids = set(format_1.earlier_gates(gate.table, team_job.name if team_job else own.subject))
        earlier = [replace(own, gate_id=gate_id) for gate_id in earlier_ids - {gate.id}]
        # Its own comes last, so that this is done again if it is cut short.
        for marker in (*earlier, own):
            store.put(marker)
        found = [*found, *earlier]

    migrated = gate.record().decisions.migrations
    awaited = []
    for marker in found:
        if marker == own or _is_deployed(services, marker):
            continue
        if markers.migration_mark(marker.place) not in migrated and _must_be_migrated(services, marker):
            awaited.append(marker)
        else:
            store.remove(marker)
    markers.hold_for(gate, awaited, only=True)


def check_all(services: Services, contracts: Sequence[HubContract]) -> None:
    """Checks each contract, and notes the absence of each of this hub's gates that has been removed."""
    found, by_subject = Markers(services.aws.ssm).all(), defaultdict(list)
    for marker in found:
        by_subject[marker.subject].append(marker)
    deployed = {Marker.of(contract.gate): contract for contract in contracts}
    removed = (one for one in found if one.gate_table == services.gate_table and one not in deployed)
    steps = [partial(_note_absence, services, marker.gate_id, services.clock()) for marker in removed]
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


def _note_absence(services: Services, gate_id: str, at: datetime) -> None:
    """Keeps a removed gate's verdict from counting if it comes back, as others may write its data meanwhile."""

    def note(record: GateRecord) -> GateRecord:
        state, verdict = record.state, record.state.verdict
        # Only dqgate's own job writes the target of an ETL contract, and that job is gone too.
        is_written_by_others = verdict and (
            verdict.terms or str(verdict.subject).startswith(names.JOB_SUBJECT)
        )
        if not is_written_by_others or state.holding("absence"):
            return record
        return replace(
            record, state=holds.settled(state, Hold("absence", "", at, what="The gate was removed"))
        )

    gate = _removed_gate(services, gate_id, services.gate_table)
    record = gate.record()
    # It may have been removed before the hub ever saw it.
    verdicts = filter(None, (record.state.verdict, *(hold.verdict for hold in record.state.holds)))
    if (subject := next((verdict.subject for verdict in verdicts), None)) and markers.must_be_migrated(
        record, at
    ):
        Markers(services.aws.ssm).put(Marker(subject, gate_id, services.gate_table))
    if note(record) != record:
        gate.change("removed", note)


def _is_deployed(services: Services, marker: Marker) -> bool:
    try:
        registration = services.registry.gate(marker.gate_id, gate_table=marker.gate_table)
    except InputError:  # a newer dqgate has deployed it
        return True
    return registration is not None and registration.settings.subject in (None, marker.subject)


def _must_be_migrated(services: Services, marker: Marker) -> bool:
    """Reads a removed gate. One whose table is gone or closed to this hub may have had any breach."""
    try:
        record = _removed_gate(services, marker.gate_id, marker.gate_table).record()
    except InputError:
        return True
    except ClientError as error:
        if error_code(error) in _CANNOT_BE_KNOWN:
            return True
        raise
    return markers.must_be_migrated(record, services.clock())


def _removed_gate(services: Services, gate_id: str, table: str) -> Gate:
    return Gate(GateTable(services.aws.dynamodb, table), gate_id, GateSettings(), services.clock)
