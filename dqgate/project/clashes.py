"""Finds what two of a project's contracts, or two of its environments, cannot have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dqgate.deployable.places import Dataset, Places
from dqgate.deployable.targets import Load, conflicts, nested
from dqgate.errors import Finding, Location
from dqgate.project.graph import data_read
from dqgate.project.keys import Spec
from dqgate.project.project import Environment, Member, Project
from dqgate_runtime.errors import InputError

ReadMember = Callable[[Path, Environment], Member]


def readable(project: Project, environment: Environment, read: ReadMember) -> list[Member]:
    """Returns those of a project's contracts that have no errors."""
    found = []
    for file in project.files():
        with suppress(InputError):
            found.append(read(file, environment))
    return found


def clashes(
    project: Project, own: Environment, members: Collection[Member], read: ReadMember
) -> Iterator[Finding]:
    """Finds the clashes among an environment's members, and those with each other environment."""
    yield from _conflicts(members)
    for other in project.environments.values():
        if other.name != own.name:
            others = readable(project, other, read)
            is_beside = bool(own.account and own.region) and (
                (own.account, own.region) == (other.account, other.region)
            )
            yield from _shared_targets(members, others, one_catalog=is_beside)
            yield from _nested_targets(members, others, other.name)
            yield from _nested_targets(others, members, own.name)
            yield from _shared_records(own, members, other, others)
            yield from _foreign_sources(members, others, other.name)
            yield from _shared_names(own, members, other, others) if is_beside else ()


def _conflicts(members: Iterable[Member]) -> Iterable[Finding]:
    """Gives each pair of neighbouring targets to the check that the constructs use. Reports each key once."""
    by_name = {member.contract.name: member for member in members}
    loads, found = Places[Load](), {}
    for member in (member for member in by_name.values() if member.loads):
        contract, props = member.contract, member.props
        source = None if "transform" in props else data_read(member, by_name)
        load = Load(contract.name, source, props["target"], props.get("enforce", True), contract.on_failure)
        for other in loads.near(load.target):
            for blamed, key, message in conflicts(other, load):
                place = by_name[blamed.name].places[key]
                found[place] = Finding("cannot-deploy", "error", message, place)
        loads.add(load.target, load)
    return found.values()


def _shared_targets(
    members: Iterable[Member], others: Iterable[Member], *, one_catalog: bool
) -> Iterator[Finding]:
    """Finds each target that another environment loads too. A bucket's name is the same in every account."""

    def written(member: Member) -> list[str]:
        data = member.props.get("target", Dataset())
        return list(filter(None, (data.location, data.table if one_catalog else None)))

    taken = {place for other in others for place in written(other)}
    for member in members:
        if place := next(filter(taken.__contains__, written(member)), None):
            message = (
                f"Two environments would both write to `{place}`, so one's rows would land behind the other's "
                "open gate. Put a variable in it, with a value for each environment."
            )
            yield Finding("cannot-deploy", "error", message, member.places["target"])


def _nested_targets(members: Iterable[Member], others: Iterable[Member], name: str) -> Iterator[Finding]:
    """Finds each target that lies inside one of the environment `name`."""
    places = Places((other.props["target"], other) for other in others if other.loads)
    for member in (member for member in members if member.loads):
        for other in places.near(own := member.props["target"]):
            if message := nested(own, other.props["target"], f"`{other.contract.name}` in `{name}`"):
                yield Finding("cannot-deploy", "error", message, member.places["target"])


def _shared_records(
    own: Environment, members: Iterable[Member], other: Environment, others: Iterable[Member]
) -> Iterator[Finding]:
    """Finds each gate whose folder in the hub's bucket another environment would use too, from any account."""
    bucket = own.hub.get("results_bucket")
    if bucket is None or bucket != other.hub.get("results_bucket"):
        return
    gates = {member.gate_id for member in others if member.gate_id}
    for member in (member for member in members if member.gate_id in gates):
        message = (
            f"Two environments would both keep the records of the gate `{member.gate_id}` in the bucket "
            f"`{bucket.value}`. Put a variable in its `gate_name`, or in the hub's `results_bucket`."
        )
        yield Finding("cannot-deploy", "error", message, member.contract.location_of("deploy"))


def _foreign_sources(members: Collection[Member], others: Iterable[Member], name: str) -> Iterator[Finding]:
    """Finds each source that takes in a target of the environment `name`, whose gate it would not follow."""
    places = Places((other.props["target"], other) for other in others if other.loads)
    own_targets = {member.contract.name: member.props["target"] for member in members if member.loads}

    def lies_in(target: Dataset | None, source: Dataset) -> bool:
        # By the folder alone, as two accounts may each have a table of one name.
        return target is not None and Dataset(target.location).is_read_by(source)

    for member in members:
        source = member.props.get("source")
        if not isinstance(source, Dataset) or "other-environment" in member.contract.lint_ignore:
            continue
        for other in places.near(source):
            if not lies_in(other.dataset, source):
                continue
            message = f"The source takes in the rows that `{other.contract.name}` lands in `{name}`"
            fix = "Put a variable in it, or add `other-environment` to `lint_ignore`."
            if lies_in(own_targets.get(other.contract.name), source):
                message += f", as well as this environment's. {fix}"
                yield Finding("other-environment", "error", message, member.places["source"])
            elif Spec("gate", other.gate_id) not in member.props.get("depends_on", ()):
                message += f", and does not follow that gate. {fix}"
                yield Finding("other-environment", "warning", message, member.places["source"])


def _shared_names(
    own: Environment, members: Iterable[Member], other: Environment, others: Collection[Member]
) -> Iterator[Finding]:
    """Finds each name of a hub, a gate or a stack that two environments of one account and region would both take."""

    def shared(what: str, name: str, fix: str, place: Location) -> Finding:
        message = f"Two environments of one account and region would both have the {what} `{name}`. {fix}"
        return Finding("duplicate-contract" if what == "gate" else "cannot-deploy", "error", message, place)

    for key in ("hub_name", "results_database"):
        if key in own.hub and own.hub[key] == other.hub.get(key):
            yield shared(key, own.hub[key], "Put a variable in it.", own.hub_places[key])
    gates = {member.gate_id for member in others}
    stacks = {stack for member in others if member.gate_id for stack in (member.stack, member.hub_stack)}
    for member in (member for member in members if member.gate_id):
        place = member.contract.location_of("deploy")
        if member.gate_id in gates:
            yield shared("gate", str(member.gate_id), "Give it a `gate_name` with a variable in it.", place)
        if member.stack in stacks:
            yield shared("stack", str(member.stack), "Rename the folder.", place)
