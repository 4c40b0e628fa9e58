"""`dqgate rows`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dqgate.cli.deployed.operating import common_options, connect, print_json
from dqgate.cli.deployed.page import Page
from dqgate.terminal import counted, printable
from dqgate_runtime.errors import InputError

if TYPE_CHECKING:
    from dqgate.operate.account import DeployedContract, Json

_FAILED_RULES = "dqgate_failed_rules"


@click.command("rows")
@click.argument("gate")
@click.option("--held", is_flag=True, help="The rows of refused batches. Default: those in quarantine.")
@click.option("--landed", is_flag=True, help="The rows that broke a rule in the breaches that have landed.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    metavar="N",
    help="How many rows to show.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write every row to a .csv, .jsonl or .parquet file, and show none.",
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@common_options
def command(
    gate: str,
    held: bool,
    landed: bool,
    limit: int,
    out: Path | None,
    force: bool,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Show or export quarantined, held or landed rows that broke rules.

    GATE is a contract's name or a gate id.

    It reads the Iceberg table straight from S3, so it needs the `local` extra and no Athena. Parquet keeps
    every type. In CSV, text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    from dqgate.operate import row_export, row_tables

    if held and landed:
        raise click.UsageError("Give only one of --held and --landed.")
    if out:
        row_export.require_known_format(out)
        if out.exists() and not force:
            raise InputError(f"Nothing was written, because this exists: {out}. --force replaces it.")

    page, state = Page(profile, region), "held" if held else "landed" if landed else "quarantined"
    with connect(profile, region, grant="the contract's grant_read_rows()") as account:
        contract = account.find(gate)
        if not contract.runner.has_row_tables:
            raise InputError(f"{contract.name} judges rows where they lie, so it sets none aside.")
        table = row_tables.of(contract, "holding" if held else "landed" if landed else "quarantine")
        if landed and table:
            table = row_tables.landed_breaches(table, contract.gate.state())
        if out:
            count = row_export.write(table.read() if table else row_export.no_rows(), out)
            if output == "json":
                return print_json({"file": str(out), "rows": count})
            return page.say(f"Wrote {counted(count, f'{state} row')} to {out}.")

        rows = _bad_rows_first(row_export.as_json(table.read()), limit) if table else []
        if output == "json":
            return print_json(rows)
        if landed and not rows:
            return page.advise(_why_none_landed(contract))
        if not (table and rows):
            other = (
                f"quarantined rows: dqgate rows {contract.id}"
                if held
                else f"held rows: dqgate rows {contract.id} --held"
            )
            return page.advise(f"{contract.name} has no {state} rows. To look for {other}")
        _print(page, rows)
        page.advise(
            f"These are {len(rows):,} of {counted(max(table.count(), len(rows)), f'{state} row')} in {table.name}.\n"
            f"To export them all: dqgate rows {contract.id}{' --held' * held}{' --landed' * landed} --out {state}.csv"
        )
    return None


def _why_none_landed(contract: DeployedContract) -> str:
    if not contract.gate.state().landed_breaches:
        return f"No breach of {contract.name} is in its target."
    return (
        f"No row of the landed breaches of {contract.name} is on record. A rule about the whole batch names none.\n"
        f"To see the rules: dqgate status {contract.id}"
    )


def _bad_rows_first(rows: Iterable[Json], limit: int) -> list[Json]:
    """Picks the rows to show. A held batch has its good rows too, which are of less interest."""
    bad: list[Json] = []
    good: list[Json] = []
    for row in rows:
        kept = bad if row[_FAILED_RULES] else good
        if len(kept) < limit:
            kept.append(row)
        if len(bad) == limit:
            break
    return (bad + good)[:limit]


def _print(page: Page, rows: Sequence[Json]) -> None:
    for row in rows:
        # A value that did not fit its type is NULL in its column, and its text is what the reader needs.
        values = {name: value for name, value in row.items() if not name.startswith("dqgate_")}
        values |= row.get("dqgate_unconverted") or {}
        shown = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
        page.line(printable(row.get("dqgate_malformed") or shown))
        for rule in row[_FAILED_RULES] or ():
            page.say(rule, f"  {click.style('broke', fg='red')}  ")
        if source := row.get("dqgate_source_file"):
            page.line(f"  from   {printable(source)}")
        page.line()
