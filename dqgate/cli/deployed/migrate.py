"""`dqgate migrate`."""

from __future__ import annotations

import click

from dqgate.cli.deployed.operating import ask_at_a_terminal, connect, report_outcome, routine_options
from dqgate.cli.deployed.page import Page


@click.command("migrate")
@click.argument("old_gate_id")
@click.argument("gate")
@click.option("--from-table", metavar="NAME", help="The old hub's gate table. Default: search for it.")
@click.option("--from-bucket", metavar="NAME", help="The old hub's results bucket. Default: search for it.")
@click.option("--from-database", metavar="NAME", help="The old hub's Glue database. Default: search for it.")
@routine_options
def command(
    old_gate_id: str,
    gate: str,
    from_table: str | None,
    from_bucket: str | None,
    from_database: str | None,
    reason: str,
    yes: bool,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Carry a renamed or moved contract's state and rows to its new gate.

    OLD_GATE_ID is no longer deployed, or is GATE's own id if only its hub has changed. GATE is a contract's
    name or a gate id. It deletes nothing, and is safe to repeat.

    It searches the account and region for the old gate, so the old hub need not be deployed. Copying rows
    needs the `local` extra, and room on disk for the largest row table. If it is interrupted, the gate stays
    closed until you run it again.

    If the old gate's record has been deleted, nobody can tell whether a breach had landed. The new gate is
    then closed by hand: check the data, and clear that override.
    """
    from dqgate.operate.migration import search, steps

    progress = Page(profile, region, err=True)
    with connect(profile, region, grant="the contract's grant_migrate()") as account:
        successor = account.find(gate)
        old = search.find(
            successor, old_gate_id, table=from_table, bucket=from_bucket, database=from_database
        )
        places = ", ".join(
            map(str, filter(None, (old.gate and old.gate.table.name, old.folder, old.database)))
        )
        ask_at_a_terminal(
            progress, successor, f"This gives it the state and rows of {old.id}, from {places}.", yes=yes
        )
        done = steps.migrate(old, successor, reason, progress.say)
        report_outcome(Page(profile, region), successor, output, done)
