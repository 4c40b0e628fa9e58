"""Checks in a real account that a deployment is wired as dqgate assumes. It only reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from botocore.exceptions import ClientError

from dqgate.operate.account import Account, DeployedContract, in_parallel
from dqgate.operate.doctor import gate_checks, hub_checks
from dqgate.operate.doctor.probes import ContractEvidence, DoctorFinding, Grade, HubEvidence
from dqgate_runtime.errors import did_you_mean

Evidence = TypeVar("Evidence", ContractEvidence, HubEvidence)


@dataclass(frozen=True)
class Diagnosis:
    """One line of `dqgate doctor`: a check, what it was made on, and how it came out."""

    hub_id: str | None
    """None for a gate that is not deployed."""
    gate_id: str | None
    """None for a check of the hub itself."""
    check: str
    outcome: Grade
    message: str


def examine(account: Account, contracts: Sequence[DeployedContract]) -> list[Diagnosis]:
    """Checks each hub that these contracts use, followed by its contracts."""
    diagnoses: list[Diagnosis] = []
    for hub_id in dict.fromkeys(contract.registration.hub_id for contract in contracts):
        served = [contract for contract in contracts if contract.registration.hub_id == hub_id]
        diagnoses += _run(hub_checks.CHECKS, HubEvidence(account, hub_id, served), hub_id, None)
        for of_contract in in_parallel(_examine_contract, served):
            diagnoses += of_contract
    return diagnoses


def stray_halts(account: Account) -> list[Diagnosis]:
    """Finds the halts whose gate is misspelt or not deployed, which stop nothing."""
    deployed = [gate.gate_id for gate in account.registry.gates()]
    return [
        Diagnosis(
            None,
            gate_id,
            "halts",
            "failed",
            f"No gate {gate_id} is deployed, so nothing halts {machine}.{did_you_mean(gate_id, deployed)}",
        )
        for machine, gate_ids in account.registry.gates_by_halted_machine().items()
        for gate_id in gate_ids
        if gate_id not in deployed
    ]


def _examine_contract(contract: DeployedContract) -> list[Diagnosis]:
    return list(
        _run(gate_checks.CHECKS, ContractEvidence(contract), contract.registration.hub_id, contract.id)
    )


def _run(
    checks: Sequence[Callable[[Evidence], DoctorFinding | None]],
    evidence: Evidence,
    hub_id: str,
    gate_id: str | None,
) -> Iterator[Diagnosis]:
    for check in checks:
        try:
            result = check(evidence)
        except ClientError as error:
            result = DoctorFinding("error", evidence.account.explain(error))
        if result:
            yield Diagnosis(hub_id, gate_id, check.__name__, *result)
