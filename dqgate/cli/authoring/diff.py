"""`dqgate diff`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click

from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.review.changes import FORMATS
from dqgate.review.sides import Options, compare_files, compare_with_revision


@click.command("diff", short_help="Say what a change to a contract loosens or tightens.")
@click.argument("arguments", nargs=-1, metavar="OLD NEW | --against REVISION [PATH]...")
@click.option(
    "--against", metavar="REVISION", help="Compare the contracts under each PATH with this revision."
)
@click.option("--format", "output", type=click.Choice(list(FORMATS)), default="text", show_default=True)
@click.option(
    "--fail-on",
    type=click.Choice(["loosened", "changed"]),
    default="loosened",
    show_default=True,
    help="With `changed`, a change of unknown direction needs a new major version too.",
)
@env_option
@odcs_options
def command(
    arguments: tuple[str, ...],
    against: str | None,
    output: str,
    fail_on: Literal["loosened", "changed"],
    env: str | None,
    odcs: dict[str, Any],
) -> None:
    """Say what was loosened or tightened between two contracts, and who must agree.

    OLD and NEW are contracts, ODCS files or .dqdl files. Either may be REVISION:PATH, and OLD may be just a
    git revision. A project's contracts are compared in every environment, unless --env names one.
    Exits with 1 if a contract was loosened and its major version did not rise.

    A contract with no version counts as version 1. A moved contract is recognised by its name. If the old
    version has errors, that is only a change, so that its fix can be merged. The environments in which it has
    none are still compared.
    """
    options = Options(odcs, env)
    if against:
        reviews = compare_with_revision(against, [Path(argument) for argument in arguments], options)
    elif len(arguments) != 2:
        raise click.UsageError("Give OLD and NEW, or --against REVISION.")
    elif _is_revision(arguments[0]):
        reviews = compare_with_revision(arguments[0], [Path(arguments[1])], options)
    else:
        reviews = compare_files(arguments[0], arguments[1], options)
    reviews = [replace(review, fail_on=fail_on) for review in reviews]
    click.echo(FORMATS[output](reviews))
    if not all(review.accepted for review in reviews):
        raise click.exceptions.Exit(1)


def _is_revision(argument: str) -> bool:
    path = Path(argument)
    return not (
        ":" in argument or path.is_file() or path.suffix.lower() in (".yaml", ".yml", ".json", ".dqdl")
    )
