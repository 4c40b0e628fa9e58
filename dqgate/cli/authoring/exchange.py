"""`dqgate import` and `dqgate export`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.cli.authoring.output import write_new_files
from dqgate.cli.aws import aws_options, aws_session
from dqgate.contract import Contract
from dqgate.contract.contract import is_bare_rules
from dqgate.contract.importing import (
    account_of,
    from_glue_ruleset,
    from_glue_script,
    from_odcs_file,
    from_rules_file,
)
from dqgate.contract.odcs.writer import to_odcs
from dqgate.contract.yaml_file import write_yaml
from dqgate.project import open_member
from dqgate.project.schema import contract_schema, project_schema
from dqgate.terminal import printable
from dqgate_runtime.errors import InputError, did_you_mean


@click.command("import", short_help="Turn DQDL, a Glue script or an ODCS file into a contract.")
@click.argument("source")
@click.option(
    "-o", "--output-dir", type=click.Path(file_okay=False, path_type=Path), default=".", help="Default: here."
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
@odcs_options
@aws_options
def import_(
    source: str, output_dir: Path, force: bool, odcs: dict[str, Any], profile: str | None, region: str | None
) -> None:
    """Turn SOURCE into a contract.

    SOURCE is the name of a ruleset saved in Glue, or a file: DQDL (.dqdl), ODCS (.yaml or .json), or a Glue
    script (.py), which is read and never run.
    What happens on a breach is left blank unless the source or --on-failure says it.

    A saved ruleset needs glue:GetDataQualityRuleset. In a script, a ruleset must be made of constants: one
    that depends on an argument, a branch or a loop is named and left out.
    """
    suffix = Path(source).suffix.lower()
    if not is_bare_rules(source):
        imported = from_odcs_file(Path(source), odcs)
    elif odcs.keys() - {"on_failure", "gatekeeper"}:
        raise click.UsageError("--table, --allow-unsupported and --var apply only to an ODCS file.")
    elif suffix == ".dqdl":
        imported = [from_rules_file(Path(source), **odcs)]
    elif suffix == ".py":
        imported, unread = from_glue_script(Path(source), **odcs)
        for finding in unread:
            click.echo(printable(str(replace(finding, level="warning"))), err=True)
    elif suffix and Path(source).is_file():
        raise InputError(
            f"{source} cannot be imported. `import` takes a .dqdl file, a Glue script (.py), an ODCS file, or "
            "the name of a ruleset saved in Glue, such as one that Terraform has deployed. Or copy the rules "
            "into a .dqdl file, and import that or name it under `rules` in a contract."
        )
    else:
        imported = [from_glue_ruleset(_saved_ruleset(source, profile, region), **odcs)]

    files = {output_dir / name: text for contract in imported for name, text in contract.files.items()}
    if len({str(path).lower() for path in files}) < sum(len(contract.files) for contract in imported):
        raise InputError("Two tables would get the same file name. Import them one at a time, with --table.")
    # A .dqdl file that is imported where it lies stays as it is.
    write_new_files(
        {
            path: text
            for path, text in files.items()
            if suffix != ".dqdl" or path.resolve() != Path(source).resolve()
        },
        force=force,
    )
    for contract in imported:
        paths = [str(output_dir / name) for name in contract.files]
        if contract.clauses:
            click.echo(account_of(contract.clauses))
        blanks = (
            f"fill in {' and '.join(f'`{key}`' for key in contract.blanks)}, then " if contract.blanks else ""
        )
        click.echo(f"Wrote {' and '.join(paths)}. Next, {blanks}run: dqgate lint {paths[0]}")


def _saved_ruleset(name: str, profile: str | None, region: str | None) -> Mapping[str, Any]:
    with aws_session(profile, region) as session:
        glue = session.client("glue")
        try:
            ruleset: Mapping[str, Any] = glue.get_data_quality_ruleset(Name=name)
        except glue.exceptions.EntityNotFoundException:
            hint = did_you_mean(name, _some_names(glue)) or " Check the name, --region and --profile."
            raise InputError(f"Glue has no ruleset named `{name}` in {session.region_name}.{hint}") from None
    return ruleset


def _some_names(glue: Any) -> list[str]:
    """Lists some rulesets' names for a hint, or none if listing is not allowed."""
    try:
        return [
            ruleset["Name"]
            for ruleset in glue.list_data_quality_rulesets(MaxResults=1000).get("Rulesets", [])
        ]
    except glue.exceptions.ClientError:
        return []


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
def export(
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
