"""Brings the gates above a gate up to date for a consumer, whichever of the account's hubs keeps them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from dqgate_lambda.runners import hub_runner
from dqgate_lambda.runners.base import HubRunner
from dqgate_lambda.services import HubContract, Services
from dqgate_runtime import codec
from dqgate_runtime.gate.registry import GateRegistration


@dataclass(frozen=True)
class OtherHub:
    """Asks another hub's handler to do for one of its gates what a `HubRunner` does."""

    services: Services
    gate: GateRegistration

    def catch_up(self) -> None:
        self.services.ask_hub_of(self.gate, "catch_up")

    def seek_verdict(self, asked_at: datetime | None) -> bool:
        return self.services.ask_hub_of(self.gate, "seek_verdict", asked_at=codec.encode(asked_at))


def runners_above(contract: HubContract) -> list[HubRunner | OtherHub]:
    """Returns a runner for each gate above whose data others write. An ETL job keeps its own gate current."""
    services = contract.services
    return [
        hub_runner(HubContract(services, gate))
        if gate.hub_id == services.hub_id
        else OtherHub(services, gate)
        for gate in services.chain().gates_above(contract.registration)
        if gate.kind != "etl"
    ]
