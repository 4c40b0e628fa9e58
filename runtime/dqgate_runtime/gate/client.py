"""Asks a deployed gate whether it is open, from Airflow or any other Python."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import DqgateError
from dqgate_runtime.gate import sharing
from dqgate_runtime.gate.chain import gate_of
from dqgate_runtime.gate.registry import Registry
from dqgate_runtime.gate.status import GateStatus

if TYPE_CHECKING:
    import boto3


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
    clients = Clients(session)
    if account is not None:
        sharing.require_account(account)
        caller = clients.sts.get_caller_identity()
        if caller["Account"] != account:
            return sharing.ask_other_account(clients, contract, account, caller["Arn"])
    return gate_of(Registry(clients.ssm).find(contract), clients).status()


def require_open(
    contract: str, *, session: boto3.Session | None = None, account: str | None = None
) -> GateStatus:
    """Returns the gate's status if it is open, and otherwise raises GateClosed.

    :param contract: The contract's name, or its gate id.
    :param session: The boto3 session to ask with. Default: a new one.
    :param account: The account that shares the gate with the caller's. `contract` is then its `gate_name`.
        Default: the caller's own.
    """
    status = gate_status(contract, session=session, account=account)
    if not status.open:
        raise GateClosed(contract, status)
    return status
