"""`dqgate init`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import click

from dqgate.cli.authoring.check import csv_option
from dqgate.cli.authoring.output import progress_bar, write_new_files
from dqgate.cli.aws import aws_options, aws_session
from dqgate.contract.keys import ACTIONS
from dqgate.draft import from_catalog
from dqgate.draft.document import ContractDraft, render
from dqgate.draft.project import example, project_files
from dqgate.project import find_project
from dqgate_runtime.aws import Clients


@click.command("init", short_help="Draft a contract from data, or from a catalog table.")
@click.argument("data", required=False)
@click.option("--table", metavar="DATABASE.TABLE", help="Draft from this catalog table, and not from DATA.")
@click.option(
    "--role", metavar="ARN", help="With --table: start a Glue recommendation run as this role. It is billed."
)
@click.option(
    "--run-id", metavar="ID", help="With --table: use a recommendation run that was started before."
)
@click.option("--name", help="The contract's name. Default: that of the file, folder or table.")
@click.option("--gatekeeper", metavar="TEAM", help="Who decides on stopping and on overrides.")
@click.option(
    "--on-failure", type=click.Choice(ACTIONS), help="What happens on a breach. Default: left blank."
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output."
)
@click.option(
    "--project",
    is_flag=True,
    help="Add the contract to the nearest project, or start one here with dqgate.yaml.",
)
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
@csv_option
@aws_options
def command(
    data: str | None, table: str | None, role: str | None, run_id: str | None, name: str | None,
    gatekeeper: str | None, on_failure: str | None, output: Path | None, project: bool, force: bool,
    csv: dict[str, str], profile: str | None, region: str | None,
) -> None:  # fmt: skip
    """Draft a commented contract from DATA (a file, folder, glob or s3:// address), or from --table.

    The rules leave headroom for the next batch. What happens on a breach is left for you to choose.

    --table needs glue:GetTable. --role also needs iam:PassRole, glue:StartDataQualityRuleRecommendationRun
    and glue:GetDataQualityRuleRecommendationRun. Glue's bounds fit the present data closely, so they are
    drafted as warnings.
    """
    if (data is None) == (table is None) and not (project and data is None):
        raise click.UsageError("Give either DATA or --table, or --project.")
    if project and output:
        raise click.UsageError("--project chooses the file itself. Leave out --output.")
    existing = find_project() if project else None
    if existing and not (data or table):
        raise click.UsageError(f"{existing.path} exists. To add a contract to it, give DATA or --table.")
    if (role or run_id) and (table is None or (role and run_id)):
        raise click.UsageError("--role and --run-id go with --table, and exclude each other.")
    if output and output.exists() and not force:  # said now, and not after a billed run
        raise click.UsageError(f"{output} exists. --force replaces it.")

    with aws_session(profile, region) if table or profile or region else nullcontext() as session:
        if data is not None:
            from dqgate.draft.from_data import draft_from_data

            with progress_bar() as progress:
                draft = draft_from_data(data, csv, session, progress)
        elif table:
            draft = _from_table(Clients(session), table, role, run_id)
        else:
            draft, on_failure = example(), on_failure or "fail_without_loading"
    draft.name = name or draft.name
    for warning in draft.warnings:
        click.echo(f"dqgate: {warning}", err=True)
    text = render(draft, gatekeeper=gatekeeper, on_failure=on_failure)
    if project:
        files = project_files(existing, draft.name, text, table)
    elif output:
        files = {output: text}
    else:
        click.echo(text.encode(), nl=False)
        return
    write_new_files(files, force=force)
    written = " and ".join(str(path) for path in files if path.suffix != ".json")
    fill_in = "" if on_failure else "fill in `on_failure`, then "
    click.echo(f"Wrote {written}. Next, {fill_in}run: dqgate lint {output or ''}".rstrip())


def _from_table(clients: Clients, table: str, role: str | None, run_id: str | None) -> ContractDraft:
    database, _, name = table.partition(".")
    if not database or not name:
        raise click.BadParameter("write it as DATABASE.TABLE", param_hint="--table")
    glue = clients.glue
    draft = from_catalog.draft_from_table(glue, database, name)
    if role:
        run_id = from_catalog.start_recommendation(glue, database, name, role)
        click.echo(
            f"Waiting for Glue, which takes minutes. If you stop, resume with --run-id {run_id}", err=True
        )
    if run_id:
        draft.rules += from_catalog.recommended_rules(glue, database, name, run_id)
    else:
        draft.notes.append(
            "This is the schema alone. Pass --role to have Glue recommend rules from the data."
        )
    return draft
