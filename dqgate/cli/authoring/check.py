"""`dqgate check`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.cli.authoring.output import progress_bar
from dqgate.cli.aws import F, aws_options, aws_session

if TYPE_CHECKING:
    from dqgate.local.history import History
    from dqgate.local.result import CheckResult


def pairs(_context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    """Internal. Reads a repeated KEY=VALUE option."""
    found: dict[str, str] = {}
    for value in values:
        # An S3 prefix may itself hold `key=value` folders, so `/=` is the surer sign of the split.
        key, is_pair, rest = value.partition("/=" if value.startswith("s3://") and "/=" in value else "=")
        if not key or not is_pair or key in found:
            raise click.BadParameter(f"`{value}` must be {option.metavar}, and each may be given once.")
        found[key] = rest
    return found


def _stand_ins(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, Path]:
    return {prefix: Path(path).expanduser() for prefix, path in pairs(context, option, values).items()}


def _moment(_context: click.Context, _option: click.Parameter, value: str | None) -> datetime | None:
    try:
        return None if value is None else datetime.fromisoformat(value)
    except ValueError:
        raise click.BadParameter(f"`{value}` is not a time. Write it like 2026-03-01T06:00:00Z.") from None


csv_option = click.option(
    "--csv", multiple=True, callback=pairs, metavar="OPTION=VALUE",
    help="A keyword of CsvOptions, such as delimiter=';'. The others are worked out from the files.",
)  # fmt: skip
_PATH = click.Path(path_type=Path)
_DATA_OPTIONS = (
    click.option(
        "--reference",
        "references",
        multiple=True,
        callback=pairs,
        metavar="ALIAS=PATH",
        help="A dataset that the rules refer to.",
    ),
    click.option(
        "--map-path",
        "paths",
        multiple=True,
        callback=_stand_ins,
        metavar="S3_PREFIX=PATH",
        help="Let a local folder stand in for S3.",
    ),
    csv_option,
    click.option(
        "--merge", is_flag=True, help="Judge keys as for a merge target: one may come once in each file."
    ),
    click.option("--sequence-by", metavar="COLUMN", help="The same, for a merge with this sequence_by."),
    click.option(
        "--memory-limit", metavar="SIZE", help="Such as 4GB. Beyond it, work spills to the temporary folder."
    ),
)


def data_options(command: F) -> F:
    """Adds the options that `check` and `backtest` share. They reach the command as fields of `Request`."""
    for option in reversed(_DATA_OPTIONS):
        command = option(command)
    return command


@click.command("check")
@click.argument("file", type=_PATH)
@click.argument("data")
@click.option(
    "--now", callback=_moment, metavar="ISO", help="The present, for dates and the history. UTC by default."
)
@click.option(
    "--composite", type=click.Choice(["column", "row"]), help="Override how and/or rules are judged."
)
@click.option(
    "--filtered-rows",
    type=click.Choice(["passed", "skipped"]),
    help="Override the label of rows outside a `where`.",
)
@click.option(
    "--rows-out",
    type=_PATH,
    metavar="FILE",
    help="Write every row and its outcomes to a .parquet, .csv or .jsonl file.",
)
@click.option(
    "--quarantined-out",
    type=_PATH,
    metavar="FILE",
    help="Write the rows that would be quarantined, likewise.",
)
@click.option(
    "--history", type=_PATH, metavar="DIR", help="Keep each run's metrics, for dynamic rules and anomalies."
)
@data_options
@aws_options
@env_option
@odcs_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "junit", "html"]),
    default="text",
    show_default=True,
)
def command(
    file: Path,
    form: str,
    env: str | None,
    odcs: dict[str, Any],
    profile: str | None,
    region: str | None,
    **options: Any,
) -> None:
    """Run a contract, or bare DQDL, on local or S3 data.

    DATA is a file, a folder, a quoted glob or an s3:// address, of Parquet, ORC, Avro, CSV or JSON.
    It can also be the folder of a Delta or Iceberg table, an Iceberg metadata file, or DATABASE.TABLE for
    an Iceberg table in the Data Catalog. The verdict is the one that the deployed contract would reach.
    Exits with 1 on a breach.

    For an Iceberg table, prefer DATABASE.TABLE, as a failed commit can leave a newer metadata file in its
    folder. Reports, written rows and the history hold values from your data.
    """
    from dqgate.local.run import Request, as_deployed, run
    from dqgate.project import open_member

    member = open_member(file, env, odcs)
    # boto3 is slow to import. Without these options it is loaded only if S3 is read.
    signed_in = aws_session(profile, region) if profile or region else nullcontext()
    with signed_in as session, progress_bar() as progress:
        request = Request(
            **options,
            session=session,
            chart_columns=form == "html",
            progress=progress,
        )
        result, history = run(*as_deployed(member, request))
    click.echo(_render(form, result, history), nl=False)
    if not result:
        raise click.exceptions.Exit(1)


def _render(form: str, result: CheckResult, history: History) -> str:
    if form == "json":
        return json.dumps(result.to_dict(), indent=2) + "\n"
    if form == "html":
        from dqgate.local.reports import html

        return html.render(result, history)
    from dqgate.local.reports.check import as_junit, as_text

    return as_junit(result) if form == "junit" else as_text(result)
