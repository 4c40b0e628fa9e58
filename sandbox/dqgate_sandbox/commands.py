"""`dqgate sandbox`. Each command imports what it needs, so that `dqgate --help` works without the extra."""

from __future__ import annotations

import importlib.util
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from dqgate_runtime.errors import InputError

_APP_HELP = (
    "A Python file, a command or a cdk.out folder. Default: the app of cdk.json, or app.py, or the project."
)
_env_option = click.option(
    "--env", metavar="NAME", help="Deploy this environment of the nearest dqgate.yaml."
)


@click.group("sandbox")
def command() -> None:
    """Run a CDK app's contracts on this machine, with no AWS account."""
    if not all(map(importlib.util.find_spec, ("ministack", "pyspark", "rattler"))):
        raise InputError("The sandbox is not installed. In a clone of dqgate, run: pip install '.[sandbox]'")


@command.command()
@click.argument("app", required=False)
@click.option("--app", "named_app", metavar="APP", help=_APP_HELP)
@_env_option
def up(app: str | None, named_app: str | None, env: str | None) -> None:
    """Deploy an app into a sandbox that stays up.

    APP is as for --app. If this folder's sandbox is up already, the app is deployed as an update.
    """
    from dqgate_sandbox.background import BackgroundSandbox

    running = BackgroundSandbox.running_here()
    sandbox = running or BackgroundSandbox(Path.cwd())
    with _assembly(app or named_app, env) as assembly:
        if not running:
            sandbox.start(assembly)
        try:
            _say(sandbox.ask("deploy_aloud", assembly))
            click.echo("Starting Spark. The first time, this fetches its jars, and Java if it is missing.")
            _say(sandbox.ask("start_spark"))
        except BaseException:
            if not running:
                sandbox.stop()
            raise
    click.echo('The sandbox is up. To point this shell at it: eval "$(dqgate sandbox env)"')


@command.command()
@click.option("--role", metavar="ROLE", help="Act as this role: its construct path, name or ARN.")
@click.option("--account", metavar="ID", help="Act as the administrator of another of the app's accounts.")
def env(role: str | None, account: str | None) -> None:
    """Print the shell commands that point AWS tools at the sandbox.

    Use it as: eval "$(dqgate sandbox env)"
    """
    from dqgate_sandbox.background import BackgroundSandbox

    (variables,) = BackgroundSandbox.required().ask("variables", account, role)
    # A profile, a session token or one service's endpoint would win over what is set here.
    others = {"AWS_PROFILE", "AWS_SESSION_TOKEN", *(name for name in os.environ if name.startswith("AWS_"))}
    click.echo(f"unset {shlex.join(sorted(others - variables.keys()))}")
    _say(f"export {name}={shlex.quote(value)}" for name, value in variables.items())


@command.command()
@click.argument("contract")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
def put(contract: str, files: tuple[Path, ...]) -> None:
    """Upload files to a contract's source."""
    from dqgate_sandbox.background import BackgroundSandbox

    for file in files:
        _say(BackgroundSandbox.required().ask("put_aloud", contract, file.name, file.read_bytes()))


@command.command()
def settle() -> None:
    """Run one sweep, wait for all pending work, and print the new notices."""
    from dqgate_sandbox.background import BackgroundSandbox

    _say(BackgroundSandbox.required().ask("settle_aloud"))


@command.command()
def down() -> None:
    """End the sandbox, and drop its data."""
    from dqgate_sandbox.background import BackgroundSandbox

    if sandbox := BackgroundSandbox.running_here():
        sandbox.stop()
    click.echo("The sandbox is down." if sandbox else "No sandbox is up for this folder.")


@command.command(context_settings={"allow_interspersed_args": False})
@click.option("--app", metavar="APP", help=_APP_HELP)
@_env_option
@click.argument("program", nargs=-1, required=True)
def run(app: str | None, env: str | None, program: tuple[str, ...]) -> None:
    """Run a program against a new sandbox, which ends with it.

    Exits with the program's code.
    """
    from dqgate_sandbox.cloud.sessions import without_aws_settings
    from dqgate_sandbox.live import LiveSandbox

    with _assembly(app, env) as assembly, LiveSandbox(assembly) as sandbox:
        _say(sandbox.deploy_aloud(assembly))
        sandbox.start_spark()
        code = subprocess.run(
            program, env=without_aws_settings() | sandbox.environment(), check=False
        ).returncode
    raise click.exceptions.Exit(code)


@contextmanager
def _assembly(app: str | None, env: str | None) -> Iterator[Path]:
    from dqgate_sandbox.cloudformation.assembly import read_assembly
    from dqgate_sandbox.errors import SandboxError
    from dqgate_sandbox.synthesis import synthesized

    click.echo("Synthesizing the app.")
    with tempfile.TemporaryDirectory(prefix="dqgate-") as folder:
        assembly = synthesized(app, Path(folder), env)
        try:
            read_assembly(assembly)
        except SandboxError as error:
            raise InputError(str(error)) from error
        yield assembly


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)
