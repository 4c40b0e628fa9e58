"""How the commands find their project, and open a contract in one of its environments."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from dqgate.contract.contract import is_bare_rules, load
from dqgate.contract.rule_list import ReadFile
from dqgate.project.project import FILE_NAME, Environment, Member, Project, read_member
from dqgate_runtime.errors import InputError

_HAS_ACTION = re.compile(
    r"""^["']?on_failure["']?\s*:|property["']?\s*:\W*(dqgate\W?)?on_?failure""", re.I | re.M
)
_IS_ODCS = re.compile(r"""^["']?kind["']?\s*:\W*DataContract""", re.M)
_HAS_OWNERS = re.compile(r"""^["']?owners["']?\s*:""", re.M)


def project_file(*near: str | PathLike[str], exists: Callable[[Path], bool] = Path.is_file) -> Path | None:
    """Returns the nearest `dqgate.yaml` at or above these paths, or else at or above the working folder."""
    for start in (*near, "."):
        whole = Path(os.path.abspath(start))  # noqa: PTH100 (a link's own place counts, not its target's)
        for folder in (whole, *whole.parents):
            file = Path(folder if Path(start).is_absolute() else os.path.relpath(folder), FILE_NAME)
            if exists(file):
                return file
    return None


def looks_like_contract(file: Path, read: ReadFile, odcs_options: Mapping[str, Any]) -> bool:
    """Tells a contract from the other YAML in a folder, and from an ODCS file that is not dqgate's to enforce."""
    try:
        text = read(file)
    except InputError:
        return False
    if _IS_ODCS.search(text):
        return bool(_HAS_ACTION.search(text) or "on_failure" in odcs_options)
    return bool(_HAS_ACTION.search(text) and _HAS_OWNERS.search(text))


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


def required_project() -> Project:
    """Reads the `dqgate.yaml` at or above the working folder."""
    project = find_project()
    if project is None:
        raise InputError(f"There is no {FILE_NAME} here or above. `dqgate init --project` starts one.")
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
    return sole_member(project, path, env, odcs_options)


def sole_member(
    project: Project, path: Path, env: str | None, odcs_options: Mapping[str, Any] | None
) -> Member:
    """Reads a contract in the environment `env`. If that is None, it must be the same in all of them."""
    (first_name, first), *others = (
        (each.name, project.member(path, each, odcs_options=odcs_options))
        for each in environments(project, env)
    )
    for name, other in others:
        if _terms(other) != _terms(first):
            raise InputError(f"{path} is not the same in `{first_name}` and `{name}`. Choose one with --env.")
    return first


def _terms(member: Member) -> object:
    return (
        member.contract.plan(),
        member.source_format,
        member.source_options.get("pattern"),
        member.target_options,
    )
