"""`dqgate release`, `discard`, `replay` and `rollback`: the commands that have the job move rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from dqgate.cli.deployed.operating import (
    GATEKEEPER,
    confirm,
    connect,
    decision_options,
    report_outcome,
    wait_option,
)
from dqgate.cli.deployed.page import Page
from dqgate.terminal import counted
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.errors import UnfinishedError

if TYPE_CHECKING:
    from dqgate.operate.account import DeployedContract
    from dqgate.operate.decisions import Decision
    from dqgate.operate.rollback import Choice
    from dqgate_runtime.gate.record import Command, CommandKind, VerdictSummary
    from dqgate_runtime.gate.status import GateStatus

# The files or batches that a command names are stored in the gate's record, which has to stay small.
_MAX_NAMED = 100
_FILES_STAY = "The source keeps the files, but no run reads them again unless they change."


@click.command()
@click.option("--batch", metavar="ID", help="Release only this batch, as `dqgate status` names it.")
@wait_option
@decision_options
def release(batch: str | None, **options: Any) -> None:
    """Load a refused batch, or accept a breach that has landed.

    GATE is a contract's name or a gate id.

    Without --batch, it acts on the first of these that there is: the breaches that have landed, the refused
    batch, or the oldest held batch whose files have gone. A breach that is still loading cannot be released.

    A refused batch is loaded as the holding table now has it, or else from the source. Its malformed records
    and the rows that failed a type go to quarantine.

    The job moves the rows, so loading a batch starts a run. While another is going, it starts nothing and
    exits with 3.
    """
    with _request(**options) as request:
        breaches = request.decision.record.state.landed_breaches
        chosen = [breach for breach in breaches if batch in (None, breach.batch_id, breach.run_id)]
        # Where no job can hold a batch, any other id is mistyped, and the preview lists the right ones.
        if chosen or (breaches and "release" not in request.decision.contract.runner.commands):
            request.release_landed(chosen, batch)
        else:
            request.settle("release", batch, "This loads {batch} into the target, bad rows included.")


@click.command()
@click.option("--batch", metavar="ID", help="Discard only this batch, as `dqgate status` names it.")
@click.option(
    "--file",
    "files",
    multiple=True,
    metavar="S3_URI",
    help="Drop only this file, even one that cannot be read. Can be repeated.",
)
@click.option(
    "--waiting", is_flag=True, help="Drop all that waits in the source, so the job starts from now."
)
@wait_option
@decision_options
def discard(batch: str | None, files: Sequence[str], waiting: bool, **options: Any) -> None:
    """Drop a refused batch, single files, or all waiting data.

    GATE is a contract's name or a gate id. Dropping a batch restores the verdict before it.

    Nothing is deleted from the source. A dropped batch's file is judged again if it is uploaded again, renamed
    or backfilled. With --file, an upload counts only if its ETag is new, as it always is under SSE-KMS.
    --file takes up to 100 files, and the rest of a refused batch waits for the next run. --waiting counts the
    files as landed, and needs any refused batch to be dealt with first.

    The job moves the rows, so this starts a run. While another is going, it starts nothing and exits with 3.
    """
    if bool(batch) + bool(files) + waiting > 1:
        raise click.UsageError("Give only one of --batch, --file and --waiting.")
    uris = list(dict.fromkeys(str(S3Uri.parse(file)) for file in files))
    if len(uris) > _MAX_NAMED:
        raise click.UsageError(f"One command takes up to {_MAX_NAMED} files, and this has {len(uris):,}.")
    for folder in (uri for uri in uris if uri.endswith("/")):
        raise click.UsageError(f"{folder} is a folder. Name each file with a --file of its own.")

    with _request(**options) as request:
        if waiting:
            request.require_job("discard")
            action = "This drops all data that waits in the source when the job looks, however much that is."
            request.send("discard", f"{action} {_FILES_STAY}", waiting=True)
        elif uris:
            request.require_job("discard")
            request.send("discard", f"This drops {', '.join(uris)}. {_FILES_STAY}", files=uris)
        else:
            request.settle("discard", batch, "This drops {batch}. " + _FILES_STAY)


@click.command()
@click.option("--batch", metavar="ID", help="Replay only this batch's rows. Default: all.")
@wait_option
@decision_options
def replay(batch: str | None, **options: Any) -> None:
    """Judge quarantined rows again, and load those that now pass.

    GATE is a contract's name or a gate id.

    It uses today's types, row-level rules and waivers. It does not run the transform again, and leaves the
    gate's verdict alone.

    The job moves the rows, so this starts a run. While another is going, it starts nothing and exits with 3.
    """
    rows = f"the quarantined rows of batch {batch}" if batch else "every quarantined row"
    with _request(**options) as request:
        request.require_job("replay")
        action = f"This judges {rows} by today's rules and waivers, and loads those that pass."
        request.send("replay", action, batch_id=batch, after=request.preview("replay", batch))


@click.command()
@click.option(
    "--batch",
    "batches",
    multiple=True,
    metavar="ID",
    help="Take out this batch, even one that passed. Can be repeated. Default: the landed breaches.",
)
@click.option("--downstream", is_flag=True, help="Also take out what the contracts below have loaded since.")
@wait_option
@decision_options
def rollback(batches: Sequence[str], downstream: bool, **options: Any) -> None:
    """Take a landed batch out of the target, and hold it.

    GATE is a contract's name or a gate id. The batch then counts as refused, and later batches stay.

    --batch takes a batch's id or its run's. A contract below that may have loaded the rows stays closed until
    it is rolled back or released. --downstream needs grant_override on those too.
    Exits with 3 if a batch cannot be taken out exactly. If it is interrupted, run it again.
    """
    if downstream and not options["wait"]:
        raise click.UsageError("--downstream goes from one contract to the next, so it has to wait.")
    if len(batches) > _MAX_NAMED:
        raise click.UsageError(f"One command takes up to {_MAX_NAMED} batches.")
    with _request(**options) as request:
        request.roll_back(batches, downstream=downstream)


@dataclass(frozen=True)
class _Request:
    """The steps that the commands share: check, ask, act and report."""

    decision: Decision
    page: Page
    prompt: Page
    output: str
    wait: bool
    yes: bool

    def release_landed(self, breaches: Sequence[VerdictSummary], batch_id: str | None) -> None:
        from dqgate.operate import rollback
        from dqgate_runtime.baseline import Baseline

        change = self.decision.release_landed_breach(batch_id)
        batches = ", ".join(
            _described(breach.batch_id or breach.run_id, breach.rows_total) for breach in breaches
        )
        action = f"This accepts whatever is left in the target of {batches}."
        contract = self.decision.contract
        # A rollback above has closed the gates below already.
        since = min((breach.at for breach in breaches if not breach.is_from_above), default=None)
        if (
            since
            and not self.yes
            and (below := rollback.contracts_reached(contract, since, downstream=False))
        ):
            action += (
                f" {', '.join(other.name for other in below)} may have those rows too, and a release closes no "
                "gate below. If you have mended the rows here, mend those tables first."
            )
        confirm(self.prompt, contract, action, self.decision.preview(change), yes=self.yes)
        change(self.decision.guarded_gate())
        released = [breach.batch_id or breach.run_id for breach in breaches]
        Baseline(contract.gate, contract.plan, contract.clients.glue).readmit(released)
        done = f"Released the breach that had landed with {batches}."
        report_outcome(self.page, self.decision.contract, self.output, done)

    def settle(self, kind: CommandKind, batch_id: str | None, action: str) -> None:
        """Has the job release or discard a held batch, whose description goes into `action`."""
        from dqgate.operate import commands

        self.require_job(kind)
        batch = commands.held_batch(self.decision, kind, batch_id)
        action = action.format(batch=_described(batch["batch_id"], batch["rows"]))
        self.send(kind, action, batch_id=batch["batch_id"], after=self.preview(kind, batch["batch_id"]))

    def require_job(self, kind: CommandKind) -> None:
        self.decision.contract.runner.require_command(kind)
        self.decision.contract.runs.require_idle()

    def preview(self, kind: CommandKind, batch_id: str | None) -> GateStatus:
        from dqgate.operate import commands

        return self.decision.preview(commands.as_the_job_would(self.decision, kind, batch_id))

    def send(
        self,
        kind: CommandKind,
        action: str,
        *,
        batch_id: str | None = None,
        files: Sequence[str] = (),
        waiting: bool = False,
        after: GateStatus | None = None,
    ) -> None:
        """Asks the user, stores the command in the gate's record, and starts the job to carry it out."""
        decision, contract = self.decision, self.decision.contract
        self._confirm_job(action, after)
        command = decision.guarded_gate().give_command(
            kind, batch_id=batch_id, files=files, waiting=waiting, by=decision.by, reason=decision.reason
        )
        run_id = contract.runs.start(command)
        report_outcome(self.page, contract, self.output, self._follow(command, run_id), run_id)

    def roll_back(self, batches: Sequence[str], *, downstream: bool) -> None:
        """Has the job take the batches out, and then deals with the contracts below."""
        from dqgate.operate import rollback

        decision, contract, prompt = self.decision, self.decision.contract, self.prompt
        self.require_job("rollback")
        choice = rollback.choose(decision, batches, downstream=downstream)
        reached = rollback.contracts_reached(contract, choice.since, downstream=downstream)
        if choice.is_done:
            left, run_id = rollback.still_closed(reached), None
            done = [f"{contract.name} has been rolled back already."]
            if left:
                self._confirm_job(done[0] + _effects_below(left, downstream=downstream), None)
        else:
            action = _rollback_action(contract, choice) + _effects_below(reached, downstream=downstream)
            self._confirm_job(action, decision.preview(lambda gate: choice.as_the_job_would(gate, decision)))
            command = choice.give(decision.guarded_gate(), decision)
            run_id = contract.runs.start(command)
            try:
                done = [self._follow(command, run_id)]
            except UnfinishedError as error:
                if choice.from_above or not reached:
                    raise
                raise UnfinishedError(
                    f"{error}\n{', '.join(other.name for other in reached)} may have those rows too, and only a "
                    f"rollback closes their gates. If you mend {contract.name} with SQL, mend their tables as well."
                ) from error
            # Again, as a run below may have read the rows just before they went.
            left = rollback.contracts_reached(contract, choice.since, downstream=downstream)

        failures: list[str] = []
        jobs = [other for other in left if downstream and "rollback" in other.runner.commands]
        for has_worked, sentence in rollback.roll_back_below(jobs, choice.since, decision, prompt.say):
            (done if has_worked else failures).append(sentence)
        report_outcome(self.page, contract, self.output, " ".join(done), run_id)
        for other in left:
            if other not in jobs:
                prompt.advise(f"{other.name} may have those rows, and stays closed. {_way_out(other)}")
        if failures:
            raise UnfinishedError("\n".join(failures))

    def _confirm_job(self, action: str, after: GateStatus | None) -> None:
        confirm(self.prompt, self.decision.contract, action, after, yes=self.yes)
        # A run may have begun during the question, and be about to read the command that this replaces.
        if not self.yes:
            self.decision.contract.runs.require_idle()

    def _follow(self, command: Command, run_id: str) -> str:
        """Waits for the run, unless the user chose not to, and returns a sentence on what it has done."""
        from dqgate.operate import commands

        if not self.wait:
            verb = "roll back" if command.kind == "rollback" else command.kind
            return f"Started run {run_id}, which will {verb}. It is still running."
        self.prompt.say(f"Started run {run_id}. Waiting for its end; Ctrl-C leaves it running.")
        return commands.wait(self.decision.contract, command, run_id)


@contextmanager
def _request(
    *, gate: str, reason: str, wait: bool, yes: bool, output: str, profile: str | None, region: str | None
) -> Iterator[_Request]:
    from dqgate.operate.decisions import Decision

    with connect(profile, region, grant=GATEKEEPER) as account:
        decision = Decision(account.find(gate), reason)
        yield _Request(decision, Page(profile, region), Page(profile, region, err=True), output, wait, yes)


def _described(batch_id: str, rows: int | None) -> str:
    return f"batch {batch_id}" + ("" if rows is None else f" ({counted(rows, 'row')})")


def _way_out(contract: DeployedContract) -> str:
    if "rollback" in contract.runner.commands:
        return f'To take them out: dqgate rollback {contract.id} --downstream --reason "..."'
    return (
        f'Build its table again once those above are open, then: dqgate release {contract.id} --reason "..."'
    )


def _rollback_action(contract: DeployedContract, choice: Choice) -> str:
    target = contract.registration.settings.subject
    if choice.from_above:
        return f"This takes out of {target} all that has landed since the batch that was rolled back above."
    batches = ", ".join(str(batch.batch_id) for batch in choice.batches)
    rows = f" ({counted(choice.rows, 'row')})" if choice.rows else ""
    return f"This takes batch {batches}{rows} out of {target} and into holding. Later batches stay."


def _effects_below(below: Sequence[DeployedContract], *, downstream: bool) -> str:
    action = ""
    if jobs := [other.name for other in below if downstream and "rollback" in other.runner.commands]:
        action += f" It also takes out what {', '.join(jobs)} loaded since."
    if others := [other.name for other in below if other.name not in jobs]:
        action += f" It also closes {', '.join(others)}, which may have those rows."
    return action
