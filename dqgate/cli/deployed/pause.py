"""`dqgate pause`."""

from __future__ import annotations

from datetime import timedelta

import click

from dqgate.cli.deployed.operating import (
    GATEKEEPER,
    ask_at_a_terminal,
    connect,
    duration,
    report_outcome,
    routine_options,
)
from dqgate.cli.deployed.page import Page, when


@click.command("pause")
@click.argument("gate")
@click.option(
    "--for", "span", callback=duration, metavar="TIME", help="How long it lasts, such as 90m or 2h."
)
@click.option("--clear", is_flag=True, help="End the pause now.")
@routine_options
def command(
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
