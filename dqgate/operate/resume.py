"""Redrives the Step Functions executions that a gate stopped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from dqgate.operate.account import DeployedContract, Json
from dqgate_runtime.aws import Clients, Credentials
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.chain import gate_of
from dqgate_runtime.gate.executions import Executions, StoppedExecution, holds_back, redrive
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.sharing import account_of


def stopped_executions(contract: DeployedContract) -> list[StoppedExecution]:
    """Returns what there is to resume, oldest first. Raises if the gate is closed."""
    status = contract.gate.status()
    if not status.open:
        raise InputError(
            f"The gate of {contract.name} is closed, so nothing was resumed. {status.explanation}\n"
            f"To see what to do: dqgate status {contract.id}"
        )
    return sorted(Executions(contract.gate).stops(), key=lambda stop: stop.at)


def write_to_history(contract: DeployedContract, reason: str) -> None:
    """Notes who resumes, although the gate's record does not change."""
    by = contract.account.caller
    contract.gate.change("resume", lambda record: replace(record, revision=record.revision + 1), by, reason)


def resume(contract: DeployedContract, stops: Sequence[StoppedExecution]) -> Iterator[Json]:
    """Redrives each execution whose state machine no closed gate halts, and yields what became of it."""
    registry = contract.account.registry
    gates_of_machine = registry.gates_by_halted_machine() if stops else {}

    @cache
    def other_gates(machine_arn: str) -> list[Gate]:
        ids = (gate_id for gate_id in gates_of_machine.get(machine_arn, ()) if gate_id != contract.id)
        return [gate_of(deployed, contract.clients) for deployed in map(registry.gate, ids) if deployed]

    @cache
    def clients_for(machine_arn: str) -> Clients:
        """Uses the role that `halts()` made for the machine. If `halts()` has been removed, the caller's own."""
        for halt in registry.halts(contract.id):
            if halt.state_machine_arn == machine_arn:
                keys = contract.clients.sts.assume_role(
                    RoleArn=halt.role_arn,
                    RoleSessionName="dqgate-resume",
                    ExternalId=f"{contract.registration.hub_id}/{contract.id}",
                )["Credentials"]
                as_role = Credentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
                return Clients(contract.clients.session, credentials=as_role)
        return contract.clients

    for stop in stops:
        others, outcome = other_gates(stop.state_machine_arn), "other_account"
        if account_of(stop.state_machine_arn) == account_of(contract.account.caller):
            outcome = redrive(contract.gate, clients_for(stop.state_machine_arn).stepfunctions, stop, others)
        gates = (contract.gate, *others) if outcome == "gate_closed" else ()
        closed = (gate for gate in gates if holds_back(gate, stop))
        yield {
            "execution_arn": stop.execution_arn,
            "outcome": outcome,
            "closed_gates": [gate.id for gate in closed],
        }
