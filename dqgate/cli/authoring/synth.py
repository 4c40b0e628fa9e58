"""`dqgate synth`."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from dqgate.cli.authoring.odcs_options import env_option
from dqgate.project import members
from dqgate.project.finding import required_project
from dqgate.terminal import counted
from dqgate_runtime.errors import InputError

# What synth writes, and so may replace. Anything else in the folder, such as Terraform's state, is left alone.
_WRITTEN = ("manifest.json", "cdk.out", "main.tf", "assets", "asset.*", "*.template.json", "*.assets.json")
_REPORTS = ("*.metadata.json", "validation-report.json", "tree.json")


@click.command("synth", short_help="Write a project's stacks, for the CDK command line or for Terraform.")
@env_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="cdk.out",
    show_default=True,
    metavar="DIR",
)
@click.option(
    "--for",
    "tool",
    type=click.Choice(["cdk", "terraform"]),
    default="cdk",
    show_default=True,
    help="With terraform: plain templates and assets that need no CDK bootstrap, and a module that deploys them.",
)
def command(env: str | None, out: Path, tool: str) -> None:
    """Write the stacks of one environment of the nearest dqgate.yaml. It calls no AWS API."""
    project = required_project()
    environment = project.environment(env)
    deployed = [member for member in members(project, environment).values() if member.construct]
    if not deployed:
        raise InputError(f"No contract in {project.folder} has `deploy`, so there is nothing to write.")
    _require_ours(out)
    _require_cdk()
    # By name, as the command line is also installed without the constructs.
    synthesize = importlib.import_module("dqgate_cdk.project.synthesis").synthesize
    with tempfile.TemporaryDirectory(prefix="dqgate-") as folder:
        for warning in synthesize(project, environment, Path(folder), for_terraform=tool == "terraform"):
            click.echo(f"dqgate: warning: {warning}", err=True)
        for warning in _changes_of_stack(_stacks_in(out), _stacks_in(Path(folder))):
            click.echo(f"dqgate: warning: {warning}", err=True)
        for path in _written_in(out):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(folder, out, dirs_exist_ok=True)
    how = f"cdk deploy --all --app {out}" if tool == "cdk" else "use it as a Terraform module"
    click.echo(f"Wrote {counted(len(deployed), 'contract')} of {environment.name} to {out}. To deploy: {how}")


def _stacks_in(folder: Path) -> dict[str, str]:
    """Returns the stack of each gate that the templates in a folder deploy."""
    return {
        output["Value"]: path.name.removesuffix(".template.json")
        for path in folder.glob("*.template.json")
        for name, output in json.loads(path.read_bytes()).get("Outputs", {}).items()
        if re.search("GateId[0-9A-F]{8}$", name)
    }


def _changes_of_stack(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for gate, stack in after.items():
        if (old := before.get(gate, stack)) != stack:
            first = "deploy" if old in after.values() else "delete"
            yield (
                f"The gate {gate} moves from the stack {old} to {stack}, and keeps its state. Two stacks cannot own "
                f"one job, so {first} {old} first."
            )


def _written_in(folder: Path) -> set[Path]:
    return {path for pattern in (*_WRITTEN, *_REPORTS) for path in folder.glob(pattern)}


def _require_ours(out: Path) -> None:
    """Refuses a folder in which synth would replace files that it did not write."""
    in_the_way = sorted(path.name for path in _written_in(out))
    # Most repositories ignore `cdk.out`, so a module that was committed comes back without that file.
    module = out / "main.tf"
    is_our_module = module.is_file() and module.read_bytes().startswith(b"# Written by `dqgate synth")
    if in_the_way and not (is_our_module or (out / "cdk.out").is_file()):
        raise InputError(
            f"{out} holds {in_the_way[0]}, which synth would replace. Give --out a folder of its own."
        )


def _require_cdk() -> None:
    if importlib.util.find_spec("dqgate_cdk") is None:
        raise InputError(
            "synth needs the constructs, which dqgate-cli leaves out. Install dqgate in its place."
        )
    if not (os.environ.get("JSII_NODE") or shutil.which("node")):
        raise InputError("synth runs the AWS CDK, which needs Node.js on the PATH.")
