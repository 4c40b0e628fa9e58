"""`dqgate status`."""

from __future__ import annotations

import click

from dqgate.cli.deployed import status_text
from dqgate.cli.deployed.operating import ON_CALL, READER, common_options, connect, print_json
from dqgate.cli.deployed.other_account import account_option, report_shared_gate
from dqgate.cli.deployed.page import Page
from dqgate.terminal import counted
from dqgate_runtime.errors import UnfinishedError

_READER_HERE = f"{READER} (for another account's gate, pass --account)"


@click.command("status")
@click.argument("gate", required=False)
@click.option(
    "--history", type=click.IntRange(min=0), default=10, show_default=True, metavar="N",
    help="How many of one gate's changes to show.",
)  # fmt: skip
@click.option("--tree", is_flag=True, help="Draw every gate under the gates above it.")
@account_option
@common_options
def command(
    gate: str | None,
    history: int,
    tree: bool,
    owner: str | None,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Show every gate, or why one is closed and what to do.

    GATE is a contract's name, a gate id or DATABASE.TABLE. Exits with 1 if a gate that is shown is closed.
    """
    if tree and gate:
        raise click.UsageError("--tree draws every gate. Leave out the name, or --tree.")
    if owner:
        if gate is None:
            raise click.UsageError("With --account, name the gate. Another account's gates cannot be listed.")
        report_shared_gate(gate, owner, output, profile, region)

    from dqgate.operate import status

    page = Page(profile, region)
    with connect(profile, region, grant=ON_CALL if gate is None else _READER_HERE) as account:
        contracts = account.contracts(gate)
        gates = status.overview(contracts) if gate is None else [status.details(contracts[0], history)]
    if output == "json":
        print_json(gates if gate is None else gates[0])
    elif gate is None:
        (status_text.tree if tree else status_text.overview)(page, gates, account.region)
    else:
        status_text.details(page, gates[0], account.region)

    states = [report["gate"] for report in gates]
    if "closed" in states:
        raise click.exceptions.Exit(1)
    if "unknown" in states:
        raise UnfinishedError(f"{counted(states.count('unknown'), 'gate')} could not be read.")
