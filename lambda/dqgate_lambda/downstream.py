"""Finds the gates below a gate, and tells them when it changes. Their readings never wait for that."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from dqgate_lambda.runners import starting
from dqgate_lambda.services import HubContract, do_all
from dqgate_runtime import codec
from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.gate.table import hub_partition, item_key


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
