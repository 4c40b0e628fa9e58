"""Synthesizes a project's app as `cdk synth` would, with no CDK command line and no AWS account."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from dqgate.project import find_project
from dqgate_runtime.errors import InputError
from dqgate_sandbox import tools
from dqgate_sandbox.arns import DEFAULT_ENV, Json
from dqgate_sandbox.cloud.sessions import aws_variables, without_aws_settings

# Nothing listens here, so an app that calls AWS while it is synthesized fails, rather than reach an account.
_NO_ENDPOINT = "http://127.0.0.1:0"


def synthesized(app: str | None, output: Path, env: str | None = None) -> Path:
    """Returns an app's cloud assembly, which it writes to `output` unless `app` is one already.

    `app` may also be a Python file or a command. By default it is the `app` of cdk.json, or else app.py, or else
    the nearest project. `env` asks for that project, in one of its environments.
    """
    if app and env:
        raise InputError("--env deploys the project of dqgate.yaml. Give either it or an app.")
    settings = _read(Path("cdk.json"))
    app = app or _default_app(settings, output, env)
    if os.path.isdir(app):  # noqa: PTH112, as Path raises on a command that is too long for a file name
        return Path(app).resolve()
    tools.use_node()
    environment = without_aws_settings() | aws_variables(_NO_ENDPOINT, "sandbox", DEFAULT_ENV.region)
    environment |= {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "CDK_OUTDIR": str(output),
        "CDK_CONTEXT_JSON": json.dumps(_read(Path("cdk.context.json")) | settings.get("context", {})),
        "CDK_DEFAULT_ACCOUNT": DEFAULT_ENV.account,
        "CDK_DEFAULT_REGION": DEFAULT_ENV.region,
        # These checks take seconds, and `cdk synth` still makes them.
        "CDK_VALIDATION": "false",
        "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "20",
    }
    command = shlex.join([sys.executable, app]) if app.endswith(".py") and Path(app).is_file() else app
    if subprocess.run(command, shell=True, env=environment, stdout=2, check=False).returncode:
        raise InputError(f"The app could not be synthesized: `{command}` failed.")
    if not (output / "manifest.json").exists():
        raise InputError(f"`{command}` synthesized nothing. The app must end with app.synth().")
    return output


def _default_app(settings: Json, output: Path, env: str | None) -> str:
    if not env and (settings.get("app") or Path("app.py").exists()):
        return str(settings.get("app") or "app.py")
    if project := find_project(env=env):
        return shlex.join(["dqgate", "synth", "--env", project.environment(env).name, "--out", str(output)])
    if Path("cdk.out").exists():
        return "cdk.out"
    raise InputError(
        "This folder has no cdk.json and no app.py, and is in no project. Name a Python file, a command or a "
        "cdk.out, or start a project with `dqgate init --project`."
    )


def _read(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
