"""Picks the batches of a rollback, and carries it on to the contracts below."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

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

    def give(self, gate: Gate, decision: Decision) -> Command:
        return gate.give_command(
            "rollback",
            by=decision.by,
            reason=decision.reason,
            batches=[str(batch.batch_id) for batch in self.batches],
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
    breaches = [breach for breach in state.landed_breaches if not rollbacks.is_from_above(breach)]
    from_above = [breach for breach in state.landed_breaches if rollbacks.is_from_above(breach)]
    if not ids and from_above:
        return Choice((), min(breach.at for breach in from_above), from_above=True)
    # The same command, given again, goes on to the contracts that an interruption kept it from.
    if not (ids or breaches) and downstream and last and state.refusal and state.refusal.rolled_back_by:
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


def contracts_below(contract: DeployedContract) -> list[DeployedContract]:
    """Returns the contracts of this account below one, at any depth, the nearest first.

    It leaves out a catalog contract on the target of one of them, as that one's gate stands for the rows.
    """
    account, ids = contract.account, [contract.id]
    for gate_id in ids:  # it grows as it is read
        ids += [below for below in account.registry.below(gate_id) if below not in ids]
    found = [account.find(gate_id) for gate_id in ids[1:]]
    targets = {one.registration.settings.subject for one in (contract, *found) if one.runner.job_name}
    return [one for one in found if one.runner.job_name or one.registration.settings.subject not in targets]


def may_have_flowed(decision: Decision, choice: Choice) -> bool:
    """Tells whether a contract below can have read the rows. It cannot if their breach has kept the gate closed."""
    standing = {breach.batch_id for breach in decision.record.state.landed_breaches}
    if choice.from_above or any(batch.batch_id not in standing for batch in choice.batches):
        return True
    entries = takewhile(lambda entry: entry.at >= choice.since, decision.contract.gate.news())
    return any(entry.open for entry in entries)


@dataclass(frozen=True)
class GatesBelow:
    """The contracts below a rollback, whose data may have been made from its rows."""

    decision: Decision
    contracts: Sequence[DeployedContract]
    since: datetime

    def have_loaded(self) -> list[DeployedContract]:
        def has_loaded(contract: DeployedContract) -> bool:
            test = rollbacks.has_loaded_since if contract.runner.job_name else rollbacks.has_changed_since
            return test(contract.gate.state(), self.since)

        return list(filter(has_loaded, self.contracts))

    def close(self) -> list[DeployedContract]:
        """Closes their gates ahead of the rollback, and returns those that an earlier try had not closed.

        It closes them all, as any can still load the rows, and the command may not live to see that.
        """
        decision = self.decision
        closing = [one for one in self.contracts if not rollbacks.is_noted(one.gate.state(), self.since)]
        for one in closing:
            one.gate.note_rollback_above(
                decision.contract.id, self.since, by=decision.by, reason=decision.reason
            )
        return closing

    def reopen(self, contracts: Sequence[DeployedContract], why: str) -> None:
        note = rollbacks.id_of_note(self.since)
        for one in contracts:
            if rollbacks.is_noted(one.gate.state(), self.since):
                one.gate.release_landed_breach(by=self.decision.by, reason=why, batch_id=note)

    def reopen_untouched(self, tell: Callable[[str], object]) -> list[DeployedContract]:
        """Once the rows have gone above, reopens the gates that have loaded nothing since. Returns the others."""
        for one in self.contracts:
            _wait_until_idle(one, tell)  # a run may have read the rows just before they went
        loaded = self.have_loaded()
        untouched = [one for one in self.contracts if one not in loaded]
        self.reopen(untouched, f"It has loaded none of what gate {self.decision.contract.id} rolled back")
        return loaded

    def roll_back(
        self, contracts: Sequence[DeployedContract], tell: Callable[[str], object]
    ) -> Iterator[tuple[bool, str]]:
        """Rolls back what each has loaded since. Yields for each whether that worked, and a sentence."""
        for one in contracts:
            try:
                one.runner.require_command("rollback")
                _wait_until_idle(one, tell)
                command = Choice((), self.since, from_above=True).give(one.gate, self.decision)
                tell(f"Rolling back {one.name}.")
                yield True, f"{one.name}: {commands.wait(one, command, one.runs.start(command))}"
            except DqgateError as error:
                yield False, f"{one.name} stays closed. {error}"


def was_refused(contract: DeployedContract, run_id: str) -> bool:
    """Tells whether the job has turned a command down, and so changed nothing."""
    end = contract.gate.state().end_of(run_id)
    return end is not None and end.result == "nothing_judged"


def _wait_until_idle(contract: DeployedContract, tell: Callable[[str], object]) -> None:
    if run := contract.runner.active_run(contract.clients):
        tell(f"Waiting for the end of run {run.id} of {contract.name}.")
        contract.runs.wait_for_end(run.id)


def _judged(contract: DeployedContract, breaches: Sequence[VerdictSummary], wanted: str) -> VerdictSummary:
    def verdicts() -> Iterator[VerdictSummary]:
        yield from breaches
        yield from (entry.recorded for entry in contract.gate.news() if entry.recorded)

    for verdict in verdicts():
        if verdict.batch_id and wanted in (verdict.batch_id, verdict.run_id):
            return verdict
    raise InputError(f"{contract.name} has judged no batch {wanted}.\n" + _HISTORY.format(gate=contract.id))
