"""Picks the batches of a rollback, and carries it on to the contracts below."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from botocore.exceptions import ClientError

from dqgate.operate import commands
from dqgate.operate.account import DeployedContract
from dqgate.operate.decisions import Decision
from dqgate_runtime.errors import DqgateError, InputError
from dqgate_runtime.gate import rollbacks
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Command, Run, VerdictSummary

_HISTORY = "To see the batches: dqgate status {gate} --history 50"


@dataclass(frozen=True)
class Choice:
    """What a rollback is to take out of one contract's target."""

    batches: tuple[VerdictSummary, ...]
    """Oldest first. Empty if `from_above`."""
    since: datetime
    """When the oldest was judged. What a contract below has loaded before then is not from it."""
    from_above: bool = False
    """Whether it is all that has landed since then, because of a rollback above."""
    is_done: bool = False
    """Whether that has been rolled back before, so that only the contracts below are left."""

    def give(self, gate: Gate, decision: Decision) -> Command:
        return gate.give_command(
            "rollback",
            by=decision.by,
            reason=decision.reason,
            batches=[str(batch.batch_id) for batch in self.batches],
            landed_at=None if self.from_above else self.since,
            since=self.since if self.from_above else None,
        )

    def as_the_job_would(self, gate: Gate, decision: Decision) -> None:
        """Makes the change that the job makes to the gate, for a preview."""
        command, refusal = self.give(gate, decision), None
        run = Run(command.id, command.at, command.at)
        if self.batches:
            refusal = rollbacks.as_refusal(self.batches[-1], command, run, self.rows)
        gate.complete_rollback(run, command, batch_ids=command.batches, refusal=refusal)

    @property
    def rows(self) -> int:
        return sum(batch.rows_loaded or 0 for batch in self.batches)


def choose(decision: Decision, ids: Sequence[str], *, downstream: bool) -> Choice:
    """Returns the batches with these ids, or those of their runs. Without ids, the landed breaches."""
    contract, state, last = decision.contract, decision.record.state, decision.record.decisions.command
    breaches = [breach for breach in state.landed_breaches if breach.batch_id]
    from_above = [breach for breach in state.landed_breaches if breach.is_from_above]
    if not ids and from_above:
        return Choice((), min(breach.at for breach in from_above), from_above=True)
    # The same command, given again, goes on to the contracts that an interruption kept it from.
    if not (ids or breaches) and downstream and last:
        if last.since and state.command_done == last.id:
            return Choice((), last.since, from_above=True, is_done=True)
        if state.refusal and state.refusal.rolled_back_by:
            ids = last.batches
    if not (ids or breaches):
        raise InputError(
            f"No breach of {contract.name} has landed. To take out a batch that passed, name it with --batch.\n"
            + _HISTORY.format(gate=contract.id)
        )
    if not ids and breaches[0].earlier_batches:
        raise InputError(
            f"{contract.name} has more landed breaches than its gate lists. Name each batch with --batch.\n"
            + _HISTORY.format(gate=contract.id)
        )
    named = {batch.batch_id: batch for batch in (_judged(contract, breaches, one) for one in ids)}
    batches = sorted(named.values() or breaches, key=lambda batch: batch.at)
    return Choice(tuple(batches), batches[0].at)


def contracts_reached(
    contract: DeployedContract, since: datetime, *, downstream: bool
) -> list[DeployedContract]:
    """Returns this account's contracts below one that may have taken its rows since a time, the nearest first.

    Their gates find that out for themselves. So without `downstream`, it leaves out what the caller may not read.
    """
    account, passing_on, reached = contract.account, [contract], []
    try:
        for above in passing_on:  # it grows as it is read
            seen = {one.id for one in passing_on}
            for one in (
                account.find(below) for below in account.registry.below(above.id) if below not in seen
            ):
                gate = one.gate
                if not (one.registration.follows or (downstream and "rollback" in one.runner.commands)):
                    continue
                if gate.settings.subject == above.gate.settings.subject:  # the gate above stands for the rows
                    passing_on.append(one)
                elif rollbacks.may_have_taken(state := gate.state(), gate.settings, since, gate.clock()):
                    passing_on.append(one)
                    reached.append(one)
                # It has been rolled back, and an interruption may have left out those below it.
                elif any(old.since == since for old in rollbacks.reaching_below(state, gate.clock())):
                    passing_on.append(one)
    except ClientError:
        if downstream:
            raise
    return reached


def still_closed(contracts: Sequence[DeployedContract]) -> list[DeployedContract]:
    """Returns those that a rollback above has closed, and that have had neither their own nor a release."""

    def is_closed(gate: Gate) -> bool:
        state = gate.state(upstream=gate.read_upstream(None))
        return any(breach.is_from_above for breach in state.landed_breaches)

    return [contract for contract in contracts if is_closed(contract.gate)]


def roll_back_below(
    contracts: Sequence[DeployedContract], since: datetime, decision: Decision, tell: Callable[[str], object]
) -> Iterator[tuple[bool, str]]:
    """Rolls back what each has loaded since a time. Yields for each whether that worked, and a sentence."""
    for one in contracts:
        try:
            one.runner.require_command("rollback")
            if run := one.runner.active_run(one.clients):
                tell(f"Waiting for the end of run {run.id} of {one.name}.")
                one.runs.wait_for_end(run.id)
            one.gate.hear_of_rollbacks(one.gate.read_upstream(None))
            command = Choice((), since, from_above=True).give(one.gate, decision)
            tell(f"Rolling back {one.name}.")
            yield True, f"{one.name}: {commands.wait(one, command, one.runs.start(command))}"
        except DqgateError as error:
            yield False, f"{one.name} stays closed. {error}"


def _judged(contract: DeployedContract, breaches: Sequence[VerdictSummary], wanted: str) -> VerdictSummary:
    def verdicts() -> Iterator[VerdictSummary]:
        yield from breaches
        yield from (entry.recorded for entry in contract.gate.news() if entry.recorded)

    for verdict in verdicts():
        if verdict.batch_id and wanted in (verdict.batch_id, verdict.run_id):
            return verdict
    raise InputError(f"{contract.name} has judged no batch {wanted}.\n" + _HISTORY.format(gate=contract.id))
