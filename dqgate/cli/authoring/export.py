"""`dqgate export`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from dqgate.cli.authoring.new_files import write_new_files
from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.contract import Contract
from dqgate.contract.contract import is_bare_rules
from dqgate.contract.importing import account_of
from dqgate.contract.odcs.writer import to_odcs
from dqgate.contract.yaml_file import write_yaml
from dqgate.project import open_member
from dqgate.project.schema import contract_schema, project_schema


def _print_schema(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(json.dumps(contract_schema() if option.name == "schema" else project_schema(), indent=2))
        context.exit()


@click.command("export", short_help="Write a contract as ODCS, or as the DQDL that Glue is sent.")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--format", "form", type=click.Choice(["odcs", "dqdl"]), default="odcs", show_default=True)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output."
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@click.option(
    "--schema",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_schema,
    help="Print the JSON Schema of contract files, for an editor, and exit.",
)
@click.option(
    "--project-schema",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_schema,
    help="Print that of dqgate.yaml, and exit.",
)
@env_option
@odcs_options
def command(
    file: Path, form: str, output: Path | None, force: bool, env: str | None, odcs: dict[str, Any]
) -> None:
    """Write the contract in FILE in the Open Data Contract Standard, or as the DQDL that Glue is sent."""
    contract = Contract.from_file(file) if is_bare_rules(file) else open_member(file, env, odcs).contract
    text = write_yaml(to_odcs(contract)) if form == "odcs" else contract.plan().ruleset
    if contract.clauses:
        click.echo(account_of(contract.clauses), err=True)
    if output:
        write_new_files({output: text}, force=force)
    else:
        # As bytes, so that a redirected file is UTF-8 whatever the console uses.
        click.echo(text.encode(), nl=False)
