"""One AWS account and region, and the contracts that are deployed there."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from botocore.exceptions import ClientError

from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.chain import gate_of
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.registry import GateRegistration, HubRegistration, Registry, upgrade_advice
from dqgate_runtime.plan import Plan
from dqgate_runtime.runners import runner_for
from dqgate_runtime.runners.control import RunControl

T = TypeVar("T")
R = TypeVar("R")

Json = dict[str, Any]
"""An object that a command prints under `--format json`."""


class Account:
    """Finds the contracts and hubs of one account and region.

    `explain` puts a botocore error into words, for commands that report one failure and go on.
    """

    def __init__(self, clients: Clients, explain: Callable[[Exception], str]) -> None:
        self.clients = clients
        self.region = clients.session.region_name
        self.explain = explain
        self.registry = Registry(clients.ssm)
        self._hubs: dict[str, HubRegistration] = {}

    @cached_property
    def caller(self) -> str:
        """The caller's ARN according to STS, for the gate's history."""
        return self.clients.sts.get_caller_identity()["Arn"]

    def find(self, name: str) -> DeployedContract:
        """Returns the contract with this name or gate id, or else the one on this table or prefix."""
        try:
            return DeployedContract(self, self.registry.find(name))
        except InputError as error:
            if ("." in name or "://" in name) and (registration := self._about(name)):
                return DeployedContract(self, registration)
            raise InputError(f"{error}\n{self.where_this_is()}") from error

    def _about(self, subject: str) -> GateRegistration | None:
        """Returns the gate of a table. Of two that are one above the other, the lower stands for both."""
        wanted = subject.lower().rstrip("/")
        found = [
            gate for gate in self.registry.gates() if str(gate.settings.subject).lower().rstrip("/") == wanted
        ]
        lowest = [gate for gate in found if not any(gate.gate_id in other.follows for other in found)]
        if len(lowest) > 1:
            raise InputError(
                f"{subject} has several gates. Name one: {', '.join(gate.gate_id for gate in lowest)}."
            )
        return next(iter(lowest), None)

    def contracts(self, name: str | None = None) -> list[DeployedContract]:
        """Returns the contract with this name or gate id, or all of them. Raises if there is none."""
        if name is not None:
            return [self.find(name)]
        gates = sorted(self.registry.gates(), key=lambda gate: gate.gate_id)
        if not gates:
            raise InputError(f"No contract is deployed in {self.region}.\n{self.where_this_is()}")
        return [DeployedContract(self, gate) for gate in gates]

    def hub(self, hub_id: str) -> HubRegistration:
        if hub_id not in self._hubs:
            self._hubs[hub_id] = self.registry.hub(hub_id)
        return self._hubs[hub_id]

    def where_this_is(self) -> str:
        """Names the account and region, for errors that are often caused by looking in the wrong one."""
        try:
            account = f"account {self.caller.split(':')[4]}"
        except ClientError:
            account = "the account"
        variables = [
            name for name in ("AWS_REGION", "AWS_DEFAULT_REGION") if os.environ.get(name) == self.region
        ]
        origin = f" (as {variables[0]} says)" if variables else ""
        return (
            f"This is {account}, region {self.region}{origin}. To look elsewhere, pass --region or --profile."
        )


class DeployedContract:
    """One deployment of a contract: its registration, its gate, and the runner for its kind."""

    def __init__(self, account: Account, registration: GateRegistration) -> None:
        self.account = account
        self.clients = account.clients
        self.registration = registration
        self.id = registration.gate_id
        self.name = registration.contract
        self.gate: Gate = gate_of(registration, self.clients)
        self.runner = runner_for(registration)
        self.runs = RunControl(registration, self.clients)

    @cached_property
    def plan(self) -> Plan:
        return self.registration.plan(self.clients.s3)

    @property
    def hub(self) -> HubRegistration:
        return self.account.hub(self.registration.hub_id)

    def require_upgraded(self) -> None:
        """Raises before a write to the gate that the deployed job or hub could not read."""
        if advice := upgrade_advice(self.hub) or upgrade_advice(self.registration):
            raise InputError(f"Nothing was changed. {advice}")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Maps `work` over the items on a few threads, keeping their order. Ctrl-C cancels those not begun."""
    pool = ThreadPoolExecutor(8)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
