"""The entry point: finds the command, and turns errors into messages and exit codes."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import signal
import sys

import click

from dqgate_runtime.errors import DqgateError, InputError
from dqgate_runtime.text import printable

EXIT_UNUSABLE_INPUT = 2
EXIT_UNFINISHED = 3

# A command's module is imported only when it runs, so that `lint` does not pay for DuckDB or boto3.
COMMANDS = {
    "lint": "dqgate.cli.authoring.lint:command",
    "check": "dqgate.cli.authoring.check:command",
    "backtest": "dqgate.cli.authoring.backtest:command",
    "diff": "dqgate.cli.authoring.diff:command",
    "init": "dqgate.cli.authoring.init:command",
    "import": "dqgate.cli.authoring.exchange:import_",
    "export": "dqgate.cli.authoring.exchange:export",
    "site": "dqgate.cli.authoring.site:command",
    "synth": "dqgate.cli.authoring.synth:command",
    "sandbox": "dqgate_sandbox.commands:command",
    "status": "dqgate.cli.deployed.status:command",
    "rows": "dqgate.cli.deployed.rows:command",
    "run": "dqgate.cli.deployed.runs:run",
    "wait": "dqgate.cli.deployed.runs:wait",
    "state": "dqgate.cli.deployed.state:command",
    "override": "dqgate.cli.deployed.override:command",
    "release": "dqgate.cli.deployed.batches:release",
    "discard": "dqgate.cli.deployed.batches:discard",
    "replay": "dqgate.cli.deployed.batches:replay",
    "rollback": "dqgate.cli.deployed.batches:rollback",
    "pause": "dqgate.cli.deployed.runs:pause",
    "resume": "dqgate.cli.deployed.resume:command",
    "migrate": "dqgate.cli.deployed.migrate:command",
    "anomalies": "dqgate.cli.deployed.anomalies:command",
    "doctor": "dqgate.cli.deployed.doctor:command",
}


def _is_whole() -> bool:
    """Tells dqgate from dqgate-cli, which has neither the constructs nor the sandbox."""
    return importlib.util.find_spec("dqgate_sandbox") is not None


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if name != "sandbox" or _is_whole()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name == "sandbox" and not _is_whole():
            raise InputError("dqgate-cli has no sandbox. Install dqgate[sandbox] in its place.")
        module, attribute = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(module), attribute)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (click.Abort, KeyboardInterrupt):
            # Click would exit with 1, which here means "the answer is no".
            message, code = "interrupted", EXIT_UNFINISHED
        except InputError as error:
            message, code = str(error), EXIT_UNUSABLE_INPUT
        except (DqgateError, OSError) as error:
            message, code = str(error), EXIT_UNFINISHED
        except Exception as error:
            if os.environ.get("DQGATE_DEBUG"):
                raise
            message = f"unexpected {type(error).__name__}: {error}\nSet DQGATE_DEBUG=1 to see where."
            code = EXIT_UNFINISHED
        # A message may quote a file's name, a column or a reason.
        click.echo("dqgate: " + "\n".join(map(printable, message.split("\n"))), err=True)
        raise click.exceptions.Exit(code)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dqgate" if _is_whole() else "dqgate-cli")
def cli() -> None:
    """Lint, run, review and operate data contracts for AWS Glue Data Quality.

    Exit codes: 0 fine, 1 the answer is no, 2 unusable input, 3 could not finish.
    """


def main() -> None:
    gc.set_threshold(200_000)  # a run is mostly imports, which the collector only slows
    # A CI job's time limit ends a run as Ctrl-C does, so that copies of the data are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Rules and data may hold characters that a legacy console encoding lacks.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="dqgate")
    finally:
        gc.freeze()  # on its way out, Python would spend a tenth of a second collecting what the imports made
