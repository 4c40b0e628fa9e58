"""Asks a deployed gate whether it is open, from Airflow or any other Python."""

from __future__ import annotations

import logging
from datetime import datetime
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_runtime import codec, names
from dqgate_runtime.aws import Clients, FunctionError
from dqgate_runtime.errors import DqgateError
from dqgate_runtime.gate import sharing
from dqgate_runtime.gate.chain import gate_of
from dqgate_runtime.gate.record import utc_now
from dqgate_runtime.gate.registry import GateRegistration, Registry
from dqgate_runtime.gate.status import GateStatus

if TYPE_CHECKING:
    import boto3

log = logging.getLogger(__name__)


class GateClosed(DqgateError):
    """Raised when a gate is closed. Step Functions knows the error by this class's name.

    :param contract: The contract's name, or its gate id.
    :param status: How the gate reads, and why.
    """

    def __init__(self, contract: str, status: GateStatus) -> None:
        super().__init__(closed_message(contract, status))
        self.contract = contract
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.contract, self.status)


def closed_message(contract: str, status: GateStatus) -> str:
    message = f"The gate of contract {contract} is closed. {status.explanation}"
    if status.reason in ("breached", "breach_landed") and status.failed_rules:
        message += " Failed rules: " + "; ".join(failed.rule for failed in status.failed_rules)
    return message


def gate_status(
    contract: str, *, session: boto3.Session | None = None, account: str | None = None
) -> GateStatus:
    """Returns how a deployed contract's gate reads.

    :param contract: The contract's name, or its gate id.
    :param session: The boto3 session to ask with. Default: a new one.
    :param account: The account that shares the gate with the caller's. `contract` is then its `gate_name`.
        Default: the caller's own.
    """
    return read_gate(contract, session, account, None)


def require_open(
    contract: str, *, session: boto3.Session | None = None, account: str | None = None
) -> GateStatus:
    """Returns the gate's status if it is open, and otherwise raises GateClosed.

    If a changed table keeps the gate closed, it also has the hub judge that table, so a later call can pass.

    :param contract: The contract's name, or its gate id.
    :param session: The boto3 session to ask with. Default: a new one.
    :param account: The account that shares the gate with the caller's. `contract` is then its `gate_name`.
        Default: the caller's own.
    """
    status = read_gate(contract, session, account, utc_now())
    if not status.open:
        raise GateClosed(contract, status)
    return status


def read_gate(
    contract: str, session: boto3.Session | None, account: str | None, asked_at: datetime | None
) -> GateStatus:
    """Reads a gate of any account. With `asked_at`, the caller is a consumer that has been waiting since then."""
    clients = Clients(session)
    if account is not None:
        sharing.require_account(account)
        caller = clients.sts.get_caller_identity()
        if caller["Account"] != account:
            return sharing.ask_other_account(clients, contract, account, caller["Arn"], asked_at)
    registration = Registry(clients.ssm).find(contract)
    return read_own_gate(registration, clients, asked_at)


def read_own_gate(registration: GateRegistration, clients: Clients, asked_at: datetime | None) -> GateStatus:
    """Does the same for a gate of the caller's account.

    For a consumer, the hub first looks for what no event has told yet, and judges the tables that have changed.
    """
    status = gate_of(registration, clients).status()
    is_current = registration.kind == "etl" and not registration.follows  # its own job writes the gate
    if is_current or not (asked_at and (status.open or status.awaits_verdict)):
        return status
    gate_id = registration.gate_id
    try:
        function = Registry(clients.ssm).hub(registration.hub_id).function(names.read_alias(gate_id))
        answer = clients.invoke(
            function, action="ask_for_verdict", gate=gate_id, asked_at=asked_at.isoformat()
        )
    except (BotoCoreError, ClientError, FunctionError) as error:
        log.warning("Could not ask the hub about gate %s, so it is read as it stands: %s", gate_id, error)
        return status
    return codec.decode(GateStatus, answer, "The hub's answer")
