"""Internal. `status` and `wait` on a gate that another account shares, of which only the reading is known."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import NoReturn

import click

from dqgate.cli.aws import aws_session
from dqgate.cli.deployed.operating import READER, print_json
from dqgate.cli.deployed.page import Page

_POLL_SECONDS = 15


def _account_id(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None:
        from dqgate_runtime.gate.sharing import require_account

        require_account(value)
    return value


account_option = click.option(
    "--account",
    "owner",
    callback=_account_id,
    metavar="ID",
    help="The account that shares the gate with yours. GATE is then its gate_name.",
)


def report_shared_gate(
    gate: str, owner: str, output: str, profile: str | None, region: str | None, wait: timedelta = timedelta()
) -> NoReturn:
    """Prints how the gate reads, once it is open or `wait` is over, and exits with 0 if it is open."""
    from dqgate_runtime.gate.client import gate_status
    from dqgate_runtime.gate.reports import status_report

    seconds_left = wait.total_seconds()
    with aws_session(profile, region, grant=READER) as session:
        while not (status := gate_status(gate, session=session, account=owner)).open and seconds_left > 0:
            time.sleep(min(_POLL_SECONDS, seconds_left))
            seconds_left -= _POLL_SECONDS
    if output == "json":
        print_json({"gate_id": gate, "account": owner, "enforced": status.enforced, **status_report(status)})
    else:
        page = Page(profile, region)
        page.say(
            f"The gate {gate} of account {owner} is {'open' if status.open else 'closed'}. {status.explanation}"
        )
        for failed in status.failed_rules:
            page.say(f"Failed: {failed.rule}")
    raise click.exceptions.Exit(0 if status.open else 1)
