"""Puts each of a project's contracts after those above it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from dqgate.contract.document import Problems, refuse
from dqgate.deployable.places import Dataset, Places
from dqgate.errors import Location
from dqgate.project.keys import ContractName
from dqgate.project.project import Environment, Member, Project
from dqgate_runtime.errors import did_you_mean


def members(project: Project, environment: Environment) -> dict[str, Member]:
    """Reads every contract of a project. Returns them by name, each after those above it."""
    problems, found = Problems(), []
    for file in project.files():
        with problems:
            found.append(project.member(file, environment))
    problems.raise_any()
    return linked(found)


def linked(found: Iterable[Member]) -> dict[str, Member]:
    """Gives each member its `upstream`, and orders them. Refuses two of one name, unknown names and circles."""
    problems = Problems()
    by_name = _distinct(found, problems)
    above = {name: dict(_named_edges(member, by_name, problems)) for name, member in by_name.items()}
    places = Places((member.dataset, member) for member in by_name.values() if member.dataset)
    implied = {name: dict(_implied_edges(member, by_name, places)) for name, member in by_name.items()}
    for name, member in by_name.items():
        # A contract that does not follow what is above it closes no circle, unless it names its part in one.
        if member.props.get("follow_upstream", True):
            above[name] = implied[name] | above[name]
    problems.raise_any()
    try:
        order = list(TopologicalSorter(above).static_order())
    except CycleError as error:
        circle = error.args[1]
        message = f"These contracts are above each other: {' -> '.join(circle)}. Remove one of the links."
        refuse(above[circle[1]][circle[0]], "circle", message)
    return {name: replace(by_name[name], upstream=tuple(implied[name] | above[name])) for name in order}


def data_read(member: Member, by_name: Mapping[str, Member]) -> Dataset | None:
    """Returns a member's source or table. A contract's name stands for that contract's data, predicate and all."""
    read = member.props.get("source") or member.props.get("table")
    if not isinstance(read, ContractName):
        return read
    return by_name[read.name].dataset if read.name in by_name else None


def _distinct(found: Iterable[Member], problems: Problems) -> dict[str, Member]:
    by_name: dict[str, Member] = {}
    by_gate: dict[str, Member] = {}
    for member in found:
        name, place = member.contract.name, member.contract.location_of("name")
        if (first := by_name.setdefault(name, member)) is not member:
            message = f"`{name}` is already the name of {first.contract.location_of('name')}. Rename one of the two."
            problems.add(place, "duplicate-contract", message)
        elif member.gate_id and (first := by_gate.setdefault(member.gate_id, member)) is not member:
            message = (
                f"This contract and {first.contract.location_of('name')} would both have the gate "
                f"`{member.gate_id}`. Rename one, or give it a `gate_name` under `deploy`."
            )
            problems.add(place, "duplicate-contract", message)
    return by_name


def _named_edges(
    member: Member, by_name: Mapping[str, Member], problems: Problems
) -> Iterator[tuple[str, Location]]:
    """Yields each contract that a member names as above it, with the place that says so."""
    source, references = member.props.get("source"), member.props.get("references", {}).values()
    for named in (source, *references, *member.props.get("file_locations", {}).values()):
        if isinstance(named, ContractName):
            _check_name(named, by_name, problems, needs_data=True)
    for named in member.props.get("depends_on", ()):
        if isinstance(named, ContractName):
            _check_name(named, by_name, problems, needs_data=False)
            yield named.name, named.place
    if isinstance(source, ContractName):
        yield source.name, source.place


def _implied_edges(
    member: Member, by_name: Mapping[str, Member], places: Places[Member]
) -> Iterator[tuple[str, Location]]:
    """Yields each contract whose target or table a member reads, as the constructs will find them."""
    if (read := data_read(member, by_name)) is None:
        return
    for other in places.near(read):
        # Two contracts that only judge the same table are side by side.
        has_job = "EtlContract" in (other.construct, member.construct)
        if other is not member and has_job and other.dataset and other.dataset.is_read_by(read):
            yield other.contract.name, member.contract.location_of("deploy")


def _check_name(
    named: ContractName, by_name: Mapping[str, Member], problems: Problems, *, needs_data: bool
) -> None:
    other = by_name.get(named.name)
    if other is None:
        hint = did_you_mean(named.name, by_name) or " Give the `name` of one of its contracts."
        message = f"The project has no contract `{named.name}`.{hint}"
    elif other.construct is None:
        message = f"`{named.name}` is not deployed. Add `deploy` to {other.contract.path}."
    elif needs_data and other.dataset is None:
        message = (
            f"`{named.name}` is on your own job, so dqgate does not know where its rows are. Give the table or "
            f"folder here, and add `depends_on: [{named.name}]`."
        )
    else:
        return
    problems.add(named.place, "unknown-contract", message)
