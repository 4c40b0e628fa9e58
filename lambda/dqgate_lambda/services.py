"""Holds the AWS clients and the registrations that every handler works with."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Protocol

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from dqgate_runtime.aws import Clients, Credentials, error_code
from dqgate_runtime.errors import DqgateError, InputError, UnfinishedError
from dqgate_runtime.gate.chain import Chain
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateRecord, utc_now
from dqgate_runtime.gate.registry import GateRegistration, HaltRegistration, Registry
from dqgate_runtime.gate.sharing import SharedHalts
from dqgate_runtime.plan import Plan

log = logging.getLogger(__name__)

# A throttled call is retried with backoff and jitter.
_PATIENT = Config(retries={"mode": "standard", "max_attempts": 10}, connect_timeout=5, read_timeout=20)
# For starting and polling runs, which the next sweep does again, so that a hanging API cannot use up this one.
_IMPATIENT = Config(retries={"mode": "standard", "total_max_attempts": 3}, connect_timeout=5, read_timeout=10)
# SSM allows only 40 reads a second.
_CACHE_SECONDS = 30
_SECONDS_TO_WIND_UP = 30
# An assumed role's keys last an hour, and the client that gets them may work for 15 minutes.
_REUSE_KEYS = timedelta(minutes=30)


class LambdaContext(Protocol):
    invoked_function_arn: str

    def get_remaining_time_in_millis(self) -> int: ...


class Services:
    """What the invocations of one Lambda process share."""

    def __init__(self, hub_id: str, session: boto3.Session, clock: Callable[[], datetime] = utc_now) -> None:
        self.hub_id = hub_id
        self.session = session
        self.clock = clock
        self.seconds_left: Callable[[], float] = lambda: float("inf")
        self.aws = self._new_clients(_PATIENT)
        self.impatient = self._new_clients(_IMPATIENT)
        self.registered: list[str] = []
        """The account's gates, as `contracts` last found them."""
        self._keys: dict[str, tuple[datetime, Credentials]] = {}
        self._registrations: dict[str, tuple[float, GateRegistration]] = {}
        self._gates_by_machine: tuple[float, dict[str, list[str]]] | None = None

    def as_role(self, role_arn: str, *, patient: bool = True) -> Clients:
        """Returns new clients that act as this role. The caller may add hooks to them."""
        return self._new_clients(_PATIENT if patient else _IMPATIENT, role_arn)

    @cached_property
    def account(self) -> str:
        return self.aws.sts.get_caller_identity()["Account"]

    @cached_property
    def gate_table(self) -> str:
        return self.registry.hub(self.hub_id).gate_table

    @property
    def registry(self) -> Registry:
        return Registry(self.aws.ssm)

    def contract(self, gate_id: str, *, fresh: bool = False) -> HubContract | None:
        """Returns this hub's contract with that gate. Unless `fresh`, its registration may be some seconds old."""
        cached = self._registrations.get(gate_id)
        if fresh or cached is None or _is_old(cached[0]):
            registration = self.registry.gate(gate_id, hub_id=self.hub_id)
            if registration is None:
                return None
            cached = self._registrations[gate_id] = time.monotonic(), registration
        return HubContract(self, cached[1]) if cached[1].hub_id == self.hub_id else None

    def registrations(self, gate_ids: Sequence[str]) -> dict[str, GateRegistration]:
        """Returns those of these gates that are deployed, on whichever hub. They may be some seconds old."""
        known = {gate_id: self._registrations.get(gate_id) for gate_id in gate_ids}
        missing = [gate_id for gate_id, cached in known.items() if cached is None or _is_old(cached[0])]
        fresh, now = self.registry.gates_with_ids(missing), time.monotonic()
        self._registrations |= {gate_id: (now, gate) for gate_id, gate in fresh.items()}
        kept = {gate_id: cached[1] for gate_id, cached in known.items() if cached and gate_id not in missing}
        return kept | fresh

    def chain(
        self, records: Mapping[str, GateRecord] | None = None, asked_at: datetime | None = None
    ) -> Chain:
        return Chain(self.aws, self.clock, lookup=self.registrations, records=records, asked_at=asked_at)

    def gate_of(self, registration: GateRegistration) -> Gate:
        """Returns a gate of any hub, which reads the gates above it anew each time."""
        gate = registration.gate(self.aws.dynamodb, self.clock)
        gate.read_upstream = lambda asked_at: self.chain(asked_at=asked_at).above(registration)
        return gate

    def contracts(self, on_unreadable: Callable[[InputError], None] | None = None) -> list[HubContract]:
        """Reads all of this hub's contracts anew, and drops whatever was cached."""
        registry = self.registry
        gates, now = registry.gates(on_unreadable, hub_id=self.hub_id), time.monotonic()
        self.registered = registry.listed
        self._registrations = {gate.gate_id: (now, gate) for gate in gates}
        self._gates_by_machine = None
        return [HubContract(self, gate) for gate in gates]

    def ask_hub_of(self, gate: GateRegistration, action: str, **details: object) -> bool:
        """Hands an action on a gate to its hub's handler. If that cannot be asked, the gate is read as it stands."""
        try:
            handler = self.registry.hub(gate.hub_id).handler_name
            return self.impatient.invoke(handler, action=action, gate=gate.gate_id, **details) is True
        except (BotoCoreError, ClientError, DqgateError) as error:
            log.warning("Could not ask the hub of gate %s: %s", gate.gate_id, error)
            return False

    def gates_that_halt(self, state_machine_arn: str) -> list[str]:
        """Returns the ids of the gates that halt a state machine, whichever hub they belong to."""
        if self._gates_by_machine is None or _is_old(self._gates_by_machine[0]):
            gates = self.registry.gates_by_halted_machine()
            self._gates_by_machine = time.monotonic(), gates
        return self._gates_by_machine[1].get(state_machine_arn, [])

    def require_time(self, work: str) -> None:
        """Raises before Lambda would kill the function. The event is then retried."""
        if self.seconds_left() < _SECONDS_TO_WIND_UP:
            raise UnfinishedError(f"Out of time while {work}.")

    def _new_clients(self, config: Config, role_arn: str | None = None) -> Clients:
        return Clients(self.session, config, self._keys_of(role_arn) if role_arn else None)

    def _keys_of(self, role_arn: str) -> Credentials:
        now = self.clock()
        if role_arn not in self._keys or now - self._keys[role_arn][0] > _REUSE_KEYS:
            keys = self.aws.sts.assume_role(RoleArn=role_arn, RoleSessionName="dqgate")["Credentials"]
            self._keys[role_arn] = (
                now,
                Credentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]),
            )
        return self._keys[role_arn][1]


class HubContract:
    """One contract of this hub."""

    def __init__(self, services: Services, registration: GateRegistration) -> None:
        self.services = services
        self.registration = registration
        self.gate = services.gate_of(registration)

    def plan(self) -> Plan:
        return self.registration.plan(self.services.aws.s3)

    def halts(self) -> list[HaltRegistration]:
        """Returns the state machines that this contract's gate halts, those of other accounts last."""
        shared = SharedHalts(self.gate).all() if self.registration.is_named else []
        return [*self.services.registry.halts(self.gate.id), *filter(self._is_reachable, shared)]

    def _is_reachable(self, shared: HaltRegistration) -> bool:
        """Tells whether another account still lets the hub in. Its halt outlasts its stack by up to an hour."""
        try:
            self.services.as_role(shared.role_arn)
        except (BotoCoreError, ClientError) as error:
            return error_code(error) != "AccessDenied"  # any other error comes up again in the halt
        return True


def services_for(context: LambdaContext | None) -> Services:
    services = _warm_services(os.environ["HUB_ID"])
    if context is not None:
        services.seconds_left = lambda: context.get_remaining_time_in_millis() / 1000
    return services


def do_all(steps: Iterable[Callable[[], object]]) -> None:
    """Takes every step although some fail, and then raises what failed."""
    raise_any(errors_of(steps))


def errors_of(steps: Iterable[Callable[[], object]]) -> list[Exception]:
    """Takes every step although some fail, and returns what they raised."""
    errors = []
    for step in steps:
        try:
            step()
        except Exception as error:
            errors.append(error)
    return errors


def raise_any(errors: list[Exception]) -> None:
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise UnfinishedError(
            f"{len(errors)} steps failed: " + "; ".join(map(repr, errors[:10]))
        ) from errors[0]


def _is_old(fetched_at: float) -> bool:
    return time.monotonic() - fetched_at > _CACHE_SECONDS


@cache
def _warm_services(hub_id: str) -> Services:
    return Services(hub_id, boto3.Session())
