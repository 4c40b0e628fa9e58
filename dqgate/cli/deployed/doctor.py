"""`dqgate doctor`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING

import click

from dqgate.cli.deployed.operating import ON_CALL, common_options, connect, print_json
from dqgate.cli.deployed.page import Page
from dqgate.terminal import counted
from dqgate_runtime.errors import UnfinishedError

if TYPE_CHECKING:
    from dqgate.operate.doctor import Diagnosis

_COLOURS = {"failed": "red", "error": "red", "warning": "yellow", "untested": None, "ok": "green"}


@click.command("doctor")
@click.argument("gate", required=False)
@common_options
def command(gate: str | None, output: str, profile: str | None, region: str | None) -> None:
    """Check that a deployment is wired as dqgate assumes.

    It only reads. With GATE, a contract's name or a gate id, it checks that contract and its hub. Exits
    with 1 if a check fails, and with 3 if one could not be made.
    """
    from dqgate.operate.doctor import examine, stray_halts

    with connect(profile, region, grant=ON_CALL) as account:
        checks = examine(account, account.contracts(gate)) + ([] if gate else stray_halts(account))
    outcomes = Counter(check.outcome for check in checks)
    if output == "json":
        print_json([asdict(check) for check in checks])
    else:
        _print(Page(profile, region), checks)
    if outcomes["failed"]:
        raise click.exceptions.Exit(1)
    if outcomes["error"]:
        raise UnfinishedError(f"{counted(outcomes['error'], 'check')} could not be made.")


def _print(page: Page, checks: Sequence[Diagnosis]) -> None:
    width = max(len(check.check) for check in checks)
    for (hub_id, gate_id), group in groupby(checks, lambda check: (check.hub_id, check.gate_id)):
        page.line(click.style(f"Gate {gate_id}" if gate_id else f"Hub {hub_id}", bold=True))
        for check in group:
            outcome = click.style(
                f"{check.outcome:8}", fg=_COLOURS[check.outcome], bold=check.outcome == "failed"
            )
            page.advise(check.message, f"  {outcome}  {check.check:{width}}  ")
        page.line()
    counts = Counter[str](check.outcome for check in checks)
    page.say(
        f"{counted(len(checks), 'check')}: "
        + ", ".join(f"{counts[outcome]} {outcome}" for outcome in _COLOURS if counts[outcome])
        + "."
    )
