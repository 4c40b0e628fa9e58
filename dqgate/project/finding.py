"""How the commands find their project, and open a contract in one of its environments."""

from __future__ import annotations

import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from dqgate.contract.loading import is_bare_rules, load
from dqgate.project.project import FILE_NAME, Environment, Member, Project, read_member
from dqgate_runtime.errors import InputError


def project_file(*near: str | PathLike[str]) -> Path | None:
    """Returns the nearest `dqgate.yaml` at or above these paths, or else at or above the working folder."""
    for start in (*near, "."):
        whole = Path(os.path.abspath(start))  # noqa: PTH100 (a link's own place counts, not its target's)
        for folder in (whole, *whole.parents):
            if (folder / FILE_NAME).is_file():
                return (
                    folder / FILE_NAME
                    if Path(start).is_absolute()
                    else Path(os.path.relpath(folder), FILE_NAME)
                )
    return None


def find_project(*near: str | PathLike[str], env: str | None = None) -> Project | None:
    """Reads the nearest `dqgate.yaml`. With `env`, there must be one, and it must have that environment."""
    file = project_file(*near)
    if file is None:
        if env:
            raise InputError(f"--env needs a {FILE_NAME}, here or above. `dqgate init --project` starts one.")
        return None
    project = Project.from_file(file)
    if env:
        project.environment(env)
    return project


def environments(project: Project, env: str | None) -> list[Environment]:
    """Returns the environment that is named, or else all."""
    return [project.environment(env)] if env else list(project.environments.values())


def open_member(
    file: str | PathLike[str], env: str | None = None, odcs_options: Mapping[str, Any] | None = None
) -> Member:
    """Opens a contract, an ODCS file or bare DQDL, with the variables and defaults of its project, if it has one.

    `env` can be left out as long as every environment would judge the data alike.
    """
    path = Path(file)
    if is_bare_rules(path):
        return Member(load(path, odcs_options=odcs_options))
    project = find_project(path, env=env)
    if project is None:
        return read_member(path, None, odcs_options=odcs_options)
    first, *others = (
        project.member(path, each, odcs_options=odcs_options) for each in environments(project, env)
    )
    for other in others:
        if _terms(other) != _terms(first):
            raise InputError(
                f"{path} is not the same in `{first.environment}` and `{other.environment}`. Choose one with --env."
            )
    return first


def _terms(member: Member) -> object:
    return member.contract.plan(), member.target_options
