"""`dqgate rollback`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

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
from dqgate_runtime.errors import UnfinishedError

if TYPE_CHECKING:
    from dqgate.operate.account import DeployedContract
    from dqgate.operate.rollback import Choice

# The command is stored in the gate's record, which has to stay small.
_MAX_BATCHES = 100


@click.command("rollback")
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
def command(
    gate: str,
    batches: Sequence[str],
    downstream: bool,
    wait: bool,
    reason: str,
    yes: bool,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Take a landed batch out of the target, and hold it.

    GATE is a contract's name or a gate id. The batch then counts as refused, and later batches stay.

    --batch takes a batch's id or its run's. A contract below that may have loaded the rows stays closed until
    it is rolled back or released, so you then need grant_override on the contracts below too.
    Exits with 3 if a batch cannot be taken out exactly. If it is interrupted, run it again.
    """
    from dqgate.operate import commands, rollback
    from dqgate.operate.decisions import Decision

    if downstream and not wait:
        raise click.UsageError("--downstream goes from one contract to the next, so it has to wait.")
    if len(batches) > _MAX_BATCHES:
        raise click.UsageError(f"One command takes up to {_MAX_BATCHES} batches.")
    page, prompt = Page(profile, region), Page(profile, region, err=True)
    with connect(profile, region, grant=GATEKEEPER) as account:
        decision = Decision(account.find(gate), reason)
        contract = decision.contract
        contract.runner.require_command("rollback")
        contract.runs.require_idle()
        choice = rollback.choose(decision, batches, downstream=downstream)
        reached = rollback.contracts_below(contract) if rollback.may_have_flowed(decision, choice) else []
        for other in reached:
            other.require_upgraded()
        below = rollback.GatesBelow(decision, reached, choice.since)
        action = _action(contract, choice, below.have_loaded(), downstream=downstream)
        after = decision.preview(lambda gate: choice.as_the_job_would(gate, decision))
        confirm(prompt, contract, action, after, yes=yes)
        # A run may have begun during the question, and be about to read the command that this replaces.
        if not yes:
            contract.runs.require_idle()

        closed = below.close()
        given = choice.give(decision.guarded_gate(), decision)
        run_id = contract.runs.start(given)
        done = [f"Started run {run_id}, which will roll back. It is still running."]
        left = reached
        if wait:
            prompt.say(f"Started run {run_id}. Waiting for its end; Ctrl-C leaves it running.")
            try:
                done = [commands.wait(contract, given, run_id)]
            except UnfinishedError:
                if rollback.was_refused(contract, run_id):
                    below.reopen(closed, f"Gate {contract.id} has rolled nothing back")
                raise
            left = below.reopen_untouched(prompt.say)
        failures: list[str] = []
        jobs = [other for other in left if downstream and other.runner.job_name]
        for has_worked, sentence in below.roll_back(jobs, prompt.say):
            (done if has_worked else failures).append(sentence)
        report_outcome(page, contract, output, " ".join(done), run_id)
        for other in left:
            if other not in jobs:
                prompt.advise(f"{other.name} may have those rows, and stays closed. {_way_out(other)}")
        if failures:
            raise UnfinishedError("\n".join(failures))


def _way_out(contract: DeployedContract) -> str:
    if "rollback" in contract.runner.commands:
        return f'To take them out: dqgate rollback {contract.id} --downstream --reason "..."'
    return f'Build its table again, then: dqgate release {contract.id} --reason "..."'


def _action(
    contract: DeployedContract, choice: Choice, below: Sequence[DeployedContract], *, downstream: bool
) -> str:
    target = contract.registration.settings.subject
    if choice.from_above:
        action = f"This takes out of {target} all that has landed since the batch that was rolled back above."
    else:
        batches = ", ".join(str(batch.batch_id) for batch in choice.batches)
        rows = f" ({counted(choice.rows, 'row')})" if choice.rows else ""
        action = f"This takes batch {batches}{rows} out of {target} and into holding. Later batches stay."
    if jobs := [other.name for other in below if downstream and "rollback" in other.runner.commands]:
        action += f" It also takes out what {', '.join(jobs)} loaded since."
    if others := [other.name for other in below if other.name not in jobs]:
        action += f" It also closes {', '.join(others)}, which may have those rows."
    return action
