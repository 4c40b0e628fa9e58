"""Looks over every gate of the hub on a schedule, so that nothing depends on an event arriving.

It reads the gates a hundred items to a call, and calls more only for those that have something to do.
What those items cannot show, such as a run that died before it took the lease, is checked in turns.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from botocore.exceptions import BotoCoreError

from dqgate_lambda import halting, succession
from dqgate_lambda.notices import announcing
from dqgate_lambda.reconcile import reconcile
from dqgate_lambda.runners import hub_runner, starting
from dqgate_lambda.services import HubContract, Services, errors_of, raise_any
from dqgate_runtime import metrics, readings
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.executions import Executions
from dqgate_runtime.gate.record import GateRecord, GateState, Upstream
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.gate.table import ANNOUNCED_KEY, RECORD_KEY, Item, hub_partition, item_key

TURNS = 4
"""An idle gate is checked in full by one sweep in this many."""
SMALL_HUB = 10
"""A hub with no more contracts than this checks them all in every sweep."""

_TIMEOUTS_TO_GIVE_UP = 3


@dataclass(frozen=True)
class _Snapshot:
    """One gate, as the sweep read it."""

    contract: HubContract
    record: GateRecord
    upstream: Upstream
    status: GateStatus
    announced_item: Item | None
    start_item: Item | None

    @property
    def state(self) -> GateState:
        return self.contract.gate.state(self.record, self.upstream)

    @property
    def is_halting(self) -> bool:
        return self.status.halts

    @property
    def has_work(self) -> bool:
        return (
            self.is_halting
            or self.status.condition != self.record.state.condition
            or self.state != self.record.state
            or announcing.is_due(self.contract, self.record, self.status, self.announced_item)
            or halting.is_waiting(self.announced_item)
        )


def sweep(services: Services) -> None:
    unreadable: dict[str, Exception] = {}

    def skip(error: InputError) -> None:
        unreadable[str(error)] = error

    contracts = services.contracts(skip)
    on_turn = _whose_turn(contracts)
    random.shuffle(contracts)  # so that one long halt does not starve the same gates each time
    blocked_machines: set[str] = set()

    unfinished = errors_of([partial(succession.check_after_deployments, services, contracts)])
    # Halts come first, as Glue may be slow to answer.
    gates = _read(services, contracts, skip, with_notes=False)
    halted = {gate.contract: gate.record for gate in gates if gate.is_halting}
    unfinished += errors_of(partial(reconcile, contract) for contract in halted)
    awaiting = (gate.contract for gate in gates if gate.record.state.holding("predecessor"))
    unfinished += errors_of(partial(succession.check, contract) for contract in awaiting)

    polled = [gate for gate in gates if gate.record.state.running or gate.contract in on_turn]
    glue_errors = _ask_glue(
        services, (partial(hub_runner(gate.contract).poll, gate.state) for gate in polled)
    )

    def catch_up(gate: _Snapshot) -> None:
        services.require_time("sweeping")
        if gate.has_work or (gate.contract in on_turn and Executions(gate.contract.gate).stops()):
            reconcile(gate.contract, blocked_machines)

    read_at, gates = services.clock(), _read(services, contracts, skip)
    unpublished = errors_of([partial(_publish_readings, services, gates, read_at)])
    unfinished += errors_of(
        partial(catch_up, gate)
        for gate in gates
        if not (gate.is_halting and halted.get(gate.contract) == gate.record)
    )
    starts = []
    for gate in gates:
        contract, now = gate.contract, services.clock()
        if starting.is_due(contract, gate.record, gate.start_item, gate.upstream):
            starts.append(partial(starting.start_if_due, contract))
        elif not gate.record.pause(now) and hub_runner(contract).is_due_to_be_judged(gate.state):
            starts.append(partial(starting.request_run, contract))
    glue_errors += _ask_glue(services, starts)

    unpublished += errors_of([partial(_publish_metrics, services, gates, finished=not unfinished)])
    raise_any([*unfinished, *unreadable.values(), *glue_errors, *unpublished])


def _whose_turn(contracts: list[HubContract]) -> set[HubContract]:
    if len(contracts) <= SMALL_HUB:
        return set(contracts)
    table = contracts[0].gate.table
    before = table.write(table.update(item_key(hub_partition(""), "sweep"), {}, add={"sweeps": {"N": "1"}}))
    turn = int((before or {}).get("sweeps", {"N": "0"})["N"]) % TURNS
    return set(sorted(contracts, key=lambda contract: contract.gate.id)[turn::TURNS])


def _read(
    services: Services,
    contracts: list[HubContract],
    skip: Callable[[InputError], None],
    *,
    with_notes: bool = True,
) -> list[_Snapshot]:
    def keys(contract: HubContract) -> list[tuple[str, str]]:
        notes = hub_partition(contract.gate.id)
        return [(contract.gate.id, RECORD_KEY), (notes, ANNOUNCED_KEY), (notes, starting.START_KEY)]

    # A hub has one table, but for a while its contracts' stacks can still name one that it has replaced.
    by_table: dict[str, list[HubContract]] = {}
    for contract in contracts:
        by_table.setdefault(contract.gate.table.name, []).append(contract)
    items: dict[tuple[str, str], Item] = {}
    records: dict[str, GateRecord] = {}
    for group in by_table.values():
        table = group[0].gate.table
        items |= table.get_many(
            key for contract in group for key in keys(contract)[: None if with_notes else 1]
        )
        for gate_id in (contract.gate.id for contract in group):
            try:
                records[gate_id] = table.record_from(gate_id, items.get((gate_id, RECORD_KEY)))
            except InputError as error:
                skip(error)

    chain, snapshots = services.chain(records), []
    for contract in contracts:
        if record := records.get(contract.gate.id):
            upstream, (_, announced_item, start_item) = (
                chain.above(contract.registration),
                map(items.get, keys(contract)),
            )
            status = contract.gate.status(record, upstream=upstream)
            snapshots.append(_Snapshot(contract, record, upstream, status, announced_item, start_item))
    return snapshots


def _ask_glue(services: Services, steps: Iterable[Callable[[], object]]) -> list[Exception]:
    """Takes the steps and returns their errors. Gives up on the rest when Glue does not answer."""
    errors: list[Exception] = []
    for step in steps:
        if sum(isinstance(error, BotoCoreError) for error in errors) >= _TIMEOUTS_TO_GIVE_UP:
            break
        if out_of_time := errors_of([partial(services.require_time, "asking Glue")]):
            return errors + out_of_time
        errors += errors_of([step])
    return errors


def _publish_readings(services: Services, gates: list[_Snapshot], read_at: datetime) -> None:
    rows = readings.as_lines(((gate.contract.registration, gate.status) for gate in gates), read_at)
    bucket = services.registry.hub(services.hub_id).bucket
    services.impatient.s3.put_object(Bucket=bucket, Key=readings.key(services.hub_id), Body=rows.encode())


def _publish_metrics(services: Services, gates: list[_Snapshot], *, finished: bool) -> None:
    counts = {
        # A table that waits to be judged is no incident, nor are the gates below it.
        "ClosedGates": sum(
            gate.status.halts or (gate.status.reason == "no_verdict" and not gate.status.open)
            for gate in gates
        ),
        "StaleGates": sum(gate.status.reason == "stale" for gate in gates),
        # Counted from the record, as a gate that is closed for a graver reason does not show the failure.
        "FailedRuns": sum(gate.state.failure is not None for gate in gates),
        **({"Sweeps": 1} if finished else {}),
    }
    data = [metrics.datum(name, count, Hub=services.hub_id) for name, count in counts.items()]
    data += [
        metrics.datum("GateOpen", gate.status.open, Hub=services.hub_id, Gate=gate.contract.gate.id)
        for gate in gates
    ]
    metrics.publish(services.aws.cloudwatch, data)
