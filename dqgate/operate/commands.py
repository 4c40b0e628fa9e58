"""Gives commands to a contract's job and follows them, as only the job may move rows."""

from __future__ import annotations

from dqgate.operate import held_batches
from dqgate.operate.account import DeployedContract, Json
from dqgate.operate.decisions import Change, Decision
from dqgate.terminal import printable
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Command, CommandKind, Run
from dqgate_runtime.runners import RunInfo


def held_batch(decision: Decision, kind: CommandKind, batch_id: str | None) -> Json:
    """Picks the batch to release or discard: the one with this id, else the refused one, else the oldest held."""
    contract, state = decision.contract, decision.record.state
    refused = [held_batches.refused(state.refusal)] if state.refusal else []
    if refused and batch_id in (None, refused[0]["batch_id"]):
        if refused[0]["batch_id"] is None:
            raise InputError(
                "Glue reported the breach, but the run has left no record of its batch. "
                f"Run the job again first: dqgate run {contract.id}"
            )
        return refused[0]
    held = [*refused, *held_batches.earlier(contract)]
    for batch in held:
        if batch_id in (None, batch["batch_id"]):
            return batch

    if held:
        known = ", ".join(str(batch["batch_id"]) for batch in held)
        problem = f"{contract.name} holds no batch {batch_id}. It holds: {known}."
    else:
        problem = (
            f"{contract.name} has no refused batch, so there is none to {kind}. {decision.status.explanation}"
        )
    if state.landed_breaches:
        problem += f'\nTo take out the rows that landed: dqgate rollback {contract.id} --reason "..."'
        problem += f'\nMend or accept the rows that landed, then: dqgate release {contract.id} --reason "..."'
    raise InputError(problem)


def as_the_job_would(decision: Decision, kind: CommandKind, batch_id: str | None) -> Change:
    """Returns the change that the job makes to the gate when it has carried out the command, for a preview."""

    def change(gate: Gate) -> None:
        command = gate.give_command(kind, batch_id=batch_id, by=decision.by, reason=decision.reason)
        gate.complete_command(Run(command.id, command.at, command.at), command)

    return change


def wait(contract: DeployedContract, command: Command, run_id: str) -> str:
    """Waits for the run's end, and returns what the job says that it did."""
    run = contract.runs.wait_for_end(run_id)
    # The gate decides, not the run's state: a run can fail after it has done all that it was told.
    if contract.gate.record().state.command_done != command.id:
        raise UnfinishedError(
            f"The job did not finish the {command.kind} command: {how_it_ended(run)}\n"
            f"See how things stand: dqgate status {contract.id}"
        )
    history = contract.gate.table.history(contract.id, newest_first=True)
    return next((entry.note for entry in history if entry.change == command.kind), None) or "Done."


def how_it_ended(run: RunInfo) -> str:
    """Returns the run's last state and, on a second line, AWS's message if there is one."""
    return f"run {run.id} ended as {run.state}." + (f"\n{printable(run.error)}" if run.error else "")


def what_it_judged(contract: DeployedContract, run: RunInfo) -> str:
    """Returns a sentence saying that the run gave no verdict of its own, or nothing if it gave one."""
    end = contract.gate.record().state.end_of(run.id)
    if end and end.result == "no_new_data":
        return " It found no new data, so the verdict is the one from before."
    if end and end.result == "nothing_judged":
        return " It judged nothing, so the verdict is the one from before."
    return ""
