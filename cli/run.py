#!/usr/bin/env python3
"""Runs `dqgate` from an environment that holds only dqgate-cli, which it makes on first use.

The pre-commit hooks and the GitHub Action run this. pre-commit's own Python support always installs the root of
a repository, which here would bring the AWS CDK.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENVIRONMENT = HERE / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("dqgate needs `python3` to be Python 3.11 or later.")
    print("Installing dqgate-cli, once.", file=sys.stderr)
    venv.create(ENVIRONMENT, clear=True, with_pip=True)
    pins = HERE.parent / "requirements.txt"
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--constraint", pins, HERE], stdout=sys.stderr):
        sys.exit("dqgate-cli could not be installed.")
    (ENVIRONMENT / "installed").touch()


if __name__ == "__main__":
    if not (ENVIRONMENT / "installed").exists():
        install()
    sys.exit(subprocess.call([PROGRAMS / "dqgate", *sys.argv[1:]]))
