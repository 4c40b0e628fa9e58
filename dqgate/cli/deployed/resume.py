"""`dqgate resume`."""

from __future__ import annotations

import click

from dqgate.cli.deployed.operating import GATEKEEPER, ask_at_a_terminal, connect, print_json, routine_options
from dqgate.cli.deployed.page import Page, short_execution
from dqgate.terminal import counted

_OUTCOMES = {
    "redriven": "resumed",
    "running": "already running",
    "gone": "has ended, or cannot be redriven",
    "other_account": "not resumed, as only its own account can redrive it",
    "gate_closed": "not resumed, as a gate is closed",
}


@click.command("resume")
@click.argument("gate")
@routine_options
def command(gate: str, reason: str, yes: bool, output: str, profile: str | None, region: str | None) -> None:
    """Redrive the executions that a gate stopped.

    GATE is a contract's name or a gate id, and must be open. Exits with 1 if an execution has to wait for
    another gate.

    It redrives those of the last 14 days, with or without resume=True.
    """
    from dqgate.operate import resume

    page = Page(profile, region)
    with connect(profile, region, grant=GATEKEEPER) as account:
        contract = account.find(gate)
        if stops := resume.stopped_executions(contract):
            action = (
                f"This redrives {counted(len(stops), 'execution')}. Each goes on from the state in which it "
                "was stopped, with whatever its earlier states had read."
            )
            ask_at_a_terminal(Page(profile, region, err=True), contract, action, yes=yes)
            resume.write_to_history(contract, reason)
        results = []
        for result in resume.resume(contract, stops):
            results.append(result)
            if output == "text":  # at once, so that a failure halfway does not hide what was done
                page.say(f"{short_execution(result['execution_arn'])}: {_OUTCOMES[result['outcome']]}")

    closed = sorted({gate_id for result in results for gate_id in result["closed_gates"]})
    if output == "json":
        print_json(results)
    else:
        redriven = sum(result["outcome"] == "redriven" for result in results)
        page.say(f"Resumed {redriven:,} of {counted(len(results), 'stopped execution')}.")
        for gate_id in closed:
            page.advise(f"Others wait for a closed gate: dqgate status {gate_id}")
    raise click.exceptions.Exit(1 if any(result["outcome"] == "gate_closed" for result in results) else 0)
