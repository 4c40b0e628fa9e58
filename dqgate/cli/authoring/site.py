"""`dqgate site`."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.cli.aws import aws_options
from dqgate.terminal import counted


@click.command("site", short_help="Write pages about the contracts and their gates.")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where to write.")
@click.option("--live", is_flag=True, help="Add each gate's state and history, as they are now.")
@env_option
@aws_options
@odcs_options
def command(
    paths: tuple[Path, ...],
    out: Path,
    live: bool,
    env: str | None,
    profile: str | None,
    region: str | None,
    odcs: dict[str, Any],
) -> None:
    """Write a static site about contracts, for people without a terminal.

    Each PATH is a contract or a folder of them. Without one, the site shows the project of the nearest
    dqgate.yaml, and with --live the other gates of its hub. Outside a project, --live shows every gate.

    Building into the same folder again removes the pages of contracts that are gone. It replaces no file that
    dqgate did not write.
    """
    from dqgate.project import find_project
    from dqgate.site import build
    from dqgate.site.entries import read_entries

    project = find_project(*paths, env=env)
    if not (project or paths or live):
        raise click.UsageError(
            "There is no dqgate.yaml here or above. Name contract files or folders, or pass --live."
        )
    environment = project.environment(env) if project else None
    entries = read_entries(paths, project, environment, odcs)
    place, as_of = environment.name if environment else "", None

    if live:
        from dqgate.cli.deployed.operating import ON_CALL, connect
        from dqgate.site.live import with_gates

        with connect(
            profile, region or (environment and environment.region) or None, grant=ON_CALL
        ) as account:
            as_of = datetime.now(UTC)
            entries = with_gates(account, entries, whole_hubs=not paths)
            place = " · ".join(filter(None, (place, account.region)))

    front_page = build.write(
        build.Site(entries, project.name if project else "Data contracts", place, as_of), out
    )
    click.echo(f"Wrote the pages of {counted(len(entries), 'contract')}. Open {front_page}")
