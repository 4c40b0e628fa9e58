"""`dqgate run`, `wait` and `pause`: start a run, wait for a gate, or hold runs back."""

from __future__ import annotations

from datetime import timedelta

import click

from dqgate.cli.deployed.operating import (
    GATEKEEPER,
    READER,
    account_option,
    ask_at_a_terminal,
    common_options,
    connect,
    duration,
    report_outcome,
    report_shared_gate,
    routine_options,
    wait_option,
)
from dqgate.cli.deployed.page import Page, when


def _not_blank(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    # The job would take a blank one, as from an unset variable, for none, and run on everything.
    if value is not None and (not value.strip(" ,") or value.startswith("--")):
        raise click.BadParameter("It needs a value.")
    return value


@click.command()
@click.argument("gate")
@click.option(
    "--predicate",
    metavar="SQL",
    callback=_not_blank,
    help="Take only the partitions that meet this condition.",
)
@click.option(
    "--backfill",
    metavar="PREFIXES",
    callback=_not_blank,
    help="Take only the files under these prefixes, with commas between them, even discarded ones.",
)
@wait_option
@common_options
def run(
    gate: str,
    predicate: str | None,
    backfill: str | None,
    wait: bool,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Run a contract's job or evaluation now.

    GATE is a contract's name or a gate id. Exits with 1 if the gate is then closed.

    If the job is already running, it waits for that run and starts another. With --no-wait, it then starts
    nothing and exits with 3. A catalog contract takes no --backfill, and your own job neither that nor
    --predicate.
    """
    from dqgate.operate.commands import how_it_ended, what_it_judged
    from dqgate_runtime.runners.base import Narrowing

    narrowing = Narrowing(predicate, backfill) if predicate or backfill else None
    page, progress = Page(profile, region), Page(profile, region, err=True)
    with connect(profile, region, grant="the contract's grant_run()") as account:
        contract = account.find(gate)
        if wait:
            ended = contract.runs.run_to_end(progress.say, narrowing)
            run_id, done = ended.id, f"The {how_it_ended(ended)}{what_it_judged(contract, ended)}"
        else:
            run_id = contract.runs.start(narrowing=narrowing)
            done = f"Started run {run_id}. It is still running."
        is_open = report_outcome(page, contract, output, done, run_id)
    raise click.exceptions.Exit(0 if is_open else 1)


@click.command()
@click.argument("gate")
@click.option(
    "--for",
    "limit",
    required=True,
    callback=duration,
    metavar="TIME",
    help="How long to wait, such as 30m or 2h.",
)
@account_option
@common_options
def wait(
    gate: str, limit: timedelta, owner: str | None, output: str, profile: str | None, region: str | None
) -> None:
    """Wait for a gate to open, before dbt or any other script.

    GATE is a contract's name or a gate id. Exits with 0 as soon as the gate is open, and with 1 if it is
    still closed when the time is up.

    It reads the gate every five seconds, and has a changed table judged. It does not wait for a run that is going
    behind an open gate.
    """
    if owner:
        report_shared_gate(gate, owner, output, profile, region, limit)
    with connect(profile, region, grant=READER) as account:
        contract = account.find(gate)
        if not (status := contract.gate.status()).open:
            Page(profile, region, err=True).say(
                f"Waiting for the gate of {contract.name}. {status.explanation}"
            )
        status = contract.runs.wait_until_open(limit)
        done = "The wait is over." if status.open else "The time is up."
        is_open = report_outcome(Page(profile, region), contract, output, done, status=status)
    raise click.exceptions.Exit(0 if is_open else 1)


@click.command()
@click.argument("gate")
@click.option(
    "--for", "span", callback=duration, metavar="TIME", help="How long it lasts, such as 90m or 2h."
)
@click.option("--clear", is_flag=True, help="End the pause now.")
@routine_options
def pause(
    gate: str,
    span: timedelta | None,
    clear: bool,
    reason: str,
    yes: bool,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Stop a contract's scheduled and on-arrival runs for a time.

    GATE is a contract's name or a gate id. The gate stays as it is, and `dqgate run` still works.

    A run that is going finishes. If one was due during the pause, it starts afterwards. A pause that outlasts
    verdict_max_age closes the gate as stale.
    """
    if clear == (span is not None):
        raise click.UsageError("Give either --for TIME, such as --for 2h, or --clear.")

    prompt = Page(profile, region, err=True)
    with connect(profile, region, grant=GATEKEEPER) as account:
        contract = account.find(gate)
        contract.require_upgraded()
        now = contract.gate.clock()
        if span:
            lasting = f"scheduled and on-arrival runs until {when((now + span).isoformat())} UTC."
            ask_at_a_terminal(prompt, contract, f"This pauses its {lasting}", yes=yes)
            contract.gate.pause(now + span, by=account.caller, reason=reason)
            done = f"Paused {lasting} A run that has started goes on."
            if contract.registration.settings.verdict_max_age_seconds:
                done += " The gate still closes if its verdict becomes older than verdict_max_age."
        elif contract.gate.record().pause(now):
            ask_at_a_terminal(prompt, contract, "This ends the pause of its runs.", yes=yes)
            contract.gate.unpause(by=account.caller, reason=reason)
            done = "Ended the pause."
        else:
            done = "There was no pause to end."
        report_outcome(Page(profile, region), contract, output, done)
