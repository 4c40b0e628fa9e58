"""Internal. Makes the site's entries from a project, or from contract files."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from dqgate.contract.contract import is_bare_rules, refuse_data_file
from dqgate.contract.document import Problems
from dqgate.contract.odcs.translation import tables_to_read
from dqgate.contract.reader import is_odcs, read_document, read_file
from dqgate.project import Environment, Member, Project
from dqgate.project.graph import linked
from dqgate.project.keys import ContractName, Dataset, Spec
from dqgate.project.project import FILE_NAME, read_member, yaml_files
from dqgate.site.entries import Entry
from dqgate.site.promises import span
from dqgate_runtime.errors import InputError


def read_entries(
    paths: Sequence[Path], project: Project | None, environment: Environment | None, odcs: Mapping[str, Any]
) -> list[Entry]:
    """Reads the contracts at the paths, or with no path those of the project. Each comes after those above it."""
    wanted = {file.resolve(): file for path in paths for file in _files(path, project)}
    # A project's contracts name each other, so all of them are read even if only some are shown.
    is_of_project = project and (not paths or any(map(project.holds, wanted.values())))
    whole = {file.resolve(): file for file in project.files()} if project and is_of_project else {}

    problems = Problems()
    found: list[Member] = []
    for file in (whole | wanted).values():
        with problems:
            found += _members(file, environment, odcs)
    problems.raise_any()
    members = linked(found)
    return [
        _entry(member, members)
        for member in members.values()
        if not paths or (member.contract.path and member.contract.path.resolve() in wanted)
    ]


def _files(path: Path, project: Project | None) -> list[Path]:
    if project and path.name == FILE_NAME:
        return project.files()
    if not path.is_dir():
        refuse_data_file(path)
        return [path]

    def is_contract(file: Path) -> bool:
        if project and project.holds(file):
            return True
        text = "" if is_bare_rules(file) else read_file(file)
        return "DataContract" in text or ("on_failure" in text and "owners" in text)

    if found := list(filter(is_contract, yaml_files(path))):
        return found
    raise InputError(f"There is no contract under {path}.")


def _members(file: Path, environment: Environment | None, odcs: Mapping[str, Any]) -> Iterator[Member]:
    """Yields one contract, or one for each table of an ODCS file."""
    tables: Sequence[str | None] = [None]
    # Only a file that may be ODCS is parsed twice.
    if not is_bare_rules(file) and "DataContract" in read_file(file):
        document = read_document(file, read_file)
        tables = tables_to_read(document, odcs.get("table")) if is_odcs(document) else tables
    for table in tables:
        yield read_member(file, environment, odcs_options={**odcs, "table": table} if table else odcs)


def _entry(member: Member, members: Mapping[str, Member]) -> Entry:
    contract, props = member.contract, member.props
    source = props.get("source")
    return Entry(
        id=_id(member),
        name=contract.name,
        owners=contract.owners,
        plan=contract.plan(enforce=props.get("enforce", True)),
        contract=contract,
        table=_place(member.dataset),
        source=_place(members[source.name].dataset if isinstance(source, ContractName) else source),
        schedule=_schedule(props),
        metadata={
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            for key, value in contract.metadata.items()
        },
        above=tuple(_id(members[name]) for name in member.upstream),
    )


def _id(member: Member) -> str:
    return member.gate_id or member.contract.name


def _place(dataset: Dataset | None) -> str | None:
    return (dataset.table or dataset.location) if dataset else None


def _schedule(props: Mapping[str, Any]) -> str | None:
    schedule = props.get("schedule")
    times = [
        "when data arrives" if props.get("run_on_arrival") else "",
        f"every {span(schedule).removeprefix('1 ')}" if isinstance(schedule, timedelta) else "",
        f"on the schedule {schedule.value}" if isinstance(schedule, Spec) else "",
    ]
    return ", and ".join(filter(None, times)) or None
