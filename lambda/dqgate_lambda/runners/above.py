"""Brings the gates above a gate up to date for a consumer, whichever of the account's hubs keeps them."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass
from datetime import datetime

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.runners import hub_runner
from dqgate_lambda.runners.base import HubRunner
from dqgate_lambda.services import HubContract, Services
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.registry import GateRegistration

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OtherHub:
    """Asks another hub's handler to do for one of its gates what a `HubRunner` does."""

    services: Services
    gate: GateRegistration

    def catch_up(self) -> None:
        self._ask({"action": "catch_up"})

    def seek_verdict(self, asked_at: datetime | None) -> bool:
        return self._ask({"action": "seek_verdict", "asked_at": codec.encode(asked_at)})

    def _ask(self, request: dict[str, object]) -> bool:
        """If the hub cannot be asked, its gate is read as it stands."""
        try:
            handler = self.services.registry.hub(self.gate.hub_id).handler_name
            payload = json.dumps({**request, "gate": self.gate.gate_id})
            reply = self.services.impatient.lambda_.invoke(FunctionName=handler, Payload=payload)
        except (BotoCoreError, ClientError, InputError) as error:
            log.warning("Could not ask the hub of gate %s: %s", self.gate.gate_id, error)
            return False
        return json.load(reply["Payload"]) is True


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
