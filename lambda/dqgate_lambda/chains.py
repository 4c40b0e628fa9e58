"""The hub's part in a chain: it tells the gates below of a change, and has those above judged for a consumer.

No reading depends on either. The runtime's `Chain` works out how a gate reads from the records alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from dqgate_lambda import succession
from dqgate_lambda.runners import hub_runner, starting
from dqgate_lambda.runners.base import HubRunner
from dqgate_lambda.services import HubContract, Services, do_all
from dqgate_runtime import codec
from dqgate_runtime.gate.record import Upstream
from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.gate.table import hub_partition, item_key


class Consumer:
    """Someone who has been waiting for a gate since `asked_at`: a workflow step, a script, or its own job."""

    def __init__(self, contract: HubContract, asked_at: datetime | None) -> None:
        self._contract, self._gate, self._asked_at = contract, contract.gate, asked_at
        services = contract.services
        # An ETL job keeps its own gate current.
        self._above: list[HubRunner | _OtherHub] = [
            hub_runner(HubContract(services, gate))
            if gate.hub_id == services.hub_id
            else _OtherHub(services, gate)
            for gate in services.chain().gates_above(contract.registration)
            if gate.kind != "etl"
        ]

    def catch_up(self) -> None:
        """Brings the gate and those above it up to date with what no event has told."""
        succession.check_if_new(self._contract)
        hub_runner(self._contract).catch_up()
        self.catch_up_above()

    def catch_up_above(self) -> None:
        for runner in self._above:
            runner.catch_up()

    def seek_verdicts(self) -> bool:
        """Starts a run on each changed table that keeps the gate closed. Returns whether to wait for verdicts."""
        upstream = self._gate.read_upstream(self._asked_at)
        status = self._gate.status(asked_at=self._asked_at, upstream=upstream)
        if status.open or status.halts:
            return False
        return hub_runner(self._contract).seek_verdict(self._asked_at) | self._seek_above(upstream)

    def seek_verdicts_above(self) -> bool:
        """Does the same for the contract's job, which only the gates above can hold up."""
        return self._seek_above(self._gate.read_upstream(self._asked_at))

    def _seek_above(self, upstream: Upstream) -> bool:
        if not upstream.roots or any(root.halts for root in upstream.roots):
            return False
        are_coming = [runner.seek_verdict(self._asked_at) for runner in self._above]
        # Another account has started its own runs, as it was read.
        return any(are_coming) or any(root.is_being_judged for root in upstream.roots)


@dataclass(frozen=True)
class _OtherHub:
    """Asks another hub's handler to do for one of its gates what a `HubRunner` does."""

    services: Services
    gate: GateRegistration

    def catch_up(self) -> None:
        self.services.ask_hub_of(self.gate, "catch_up")

    def seek_verdict(self, asked_at: datetime | None) -> bool:
        return self.services.ask_hub_of(self.gate, "seek_verdict", asked_at=codec.encode(asked_at))


def wake(contract: HubContract) -> None:
    """Has each of this hub's gates directly below a gate read it again, if it has changed since the last time.

    A gate whose reading changes is written, and so the table's stream takes the news on to the next level.
    """
    services, gate = contract.services, contract.gate
    key, state = item_key(hub_partition(gate.id), "woken"), gate.record().state
    news = {"S": codec.digest([state.last_news, state.above, state.rollbacks])}
    if (gate.table.get(key) or {}).get("seen") != news:
        below = filter(None, map(services.contract, services.registry.below(gate.id)))
        do_all(partial(follow_upstream, each) for each in below)
        gate.table.write(gate.table.update(key, {"seen": news}))


def follow_upstream(contract: HubContract) -> None:
    """Notes how the gates above a contract read, and starts its run if that was waiting for them."""
    contract.gate.note_time_passing()
    starting.start_if_due(contract)


def followers(contract: HubContract) -> Iterator[GateRegistration]:
    """Yields each gate of the account that a closing of this one closes, the nearest first."""
    services, seen, level = contract.services, {contract.gate.id}, [contract.gate.id]
    while level:
        ids = dict.fromkeys(
            below for above in level for below in services.registry.below(above) if below not in seen
        )
        gates = [
            gate for gate in services.registrations(list(ids)).values() if seen.intersection(gate.follows)
        ]
        level = [gate.gate_id for gate in gates]
        seen.update(level)
        yield from gates
