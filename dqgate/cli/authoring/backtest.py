"""`dqgate backtest`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from dqgate.cli.authoring.check import data_options
from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.cli.authoring.output import progress_bar
from dqgate.cli.aws import aws_options, aws_session
from dqgate_runtime.errors import InputError

if TYPE_CHECKING:
    from dqgate.project import Member


@click.command("backtest", short_help="Say what a contract would have done with past batches.")
@click.argument("file", metavar="CONTRACT", type=click.Path(path_type=Path))
@click.argument("data")
@click.option(
    "--by",
    type=click.Choice(["file", "folder"]),
    help="What a batch is. Default: a folder if there are several and none spans days, and else a file.",
)
@click.option(
    "--against", metavar="FILE|REVISION", help="Also judge by this contract, or this git revision's."
)
@data_options
@env_option
@aws_options
@odcs_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json", "html"]),
    default="text",
    show_default=True,
)
def command(
    file: Path,
    by: Literal["file", "folder"] | None,
    against: str | None,
    env: str | None,
    form: str,
    odcs: dict[str, Any],
    profile: str | None,
    region: str | None,
    **options: Any,
) -> None:
    """Judge past batches in order, each with the history of those before it.

    DATA is a folder, a quoted glob or an s3:// address. Batches go by the dates in their names, or else by
    their names. It reports and does not decide, so it exits with 0 however many would have closed the gate.

    A batch with no date in its name is judged at the time of its last file. For a contract that has moved,
    write --against REVISION:OLD_PATH.
    """
    from dqgate.local.backtest import Side, backtest
    from dqgate.local.reports.backtest import FORMATS
    from dqgate.local.run import Request, as_deployed
    from dqgate.project import open_member

    now = open_member(file, env, odcs)
    before = _earlier(against, file, env, odcs) if against else None
    # boto3 is slow to import. Without these options it is loaded only if S3 is read.
    signed_in = aws_session(profile, region) if profile or region else nullcontext()
    with signed_in as session, progress_bar() as progress:
        request = Request(**options, session=session, progress=progress)
        earlier = Side(*as_deployed(before, request)) if before else None
        result = backtest(Side(*as_deployed(now, request)), by=by, against=earlier)
    click.echo(FORMATS[form](result), nl=False)


def _earlier(against: str, file: Path, env: str | None, odcs: Mapping[str, Any]) -> Member:
    """Opens FILE, REVISION or REVISION:PATH. A revision's contract gets that revision's variables."""
    from dqgate.contract.contract import is_bare_rules
    from dqgate.project import Project
    from dqgate.project.finding import project_file, sole_member
    from dqgate.project.project import read_member
    from dqgate.review.revisions import Revision

    if Path(against).is_file():
        path, manifest = Path(against), project_file(against, file)
        if manifest and not is_bare_rules(path):
            return sole_member(Project.from_file(manifest), path, env, odcs)
        return read_member(path, None, odcs_options=odcs)

    name, _, other = against.partition(":")
    path = Path(other) if other else file
    revision = Revision(name, path)
    manifest = project_file(
        path, exists=lambda each: revision.has(each) if revision.covers(each) else each.is_file()
    )
    if not revision.has(path):
        raise InputError(
            f"{path} does not exist at {name}. If it has moved since, pass --against {name}:OLD_PATH."
        )
    if not manifest or is_bare_rules(path):
        return read_member(path, None, read=revision.read, odcs_options=odcs)
    try:
        return sole_member(Project.from_file(manifest, revision.read), path, env, odcs)
    except InputError as error:
        raise InputError(f"At {name}: {error}") from None
