"""Checks a project's contracts against each other, and puts each after those above it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, combinations
from pathlib import Path

from dqgate.contract.document import Problems, refuse
from dqgate.errors import Finding, Location
from dqgate.project.keys import ContractName, Dataset, Spec
from dqgate.project.project import Environment, Member, Project
from dqgate_runtime.data.files import data_files
from dqgate_runtime.errors import InputError, did_you_mean

ReadMember = Callable[[Path, Environment], Member]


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
    _check_targets(by_name.values(), problems)
    problems.findings += _nested_targets(by_name.values(), by_name.values())
    problems.findings += _doubled_loads(by_name)
    above = {name: dict(_named_edges(member, by_name, problems)) for name, member in by_name.items()}
    places = _Places(by_name.values())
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
    """Finds what an environment, which has these members, would have in common with another."""
    for other in project.environments.values():
        if other.name != own.name:
            others = readable(project, other, read)
            is_beside = bool(own.account and own.region) and (
                (own.account, own.region) == (other.account, other.region)
            )
            yield from _shared_targets(members, others, one_catalog=is_beside)
            yield from _nested_targets(members, others, f" in `{other.name}`")
            yield from _nested_targets(others, members, f" in `{own.name}`")
            yield from _shared_records(own, members, other, others)
            yield from _foreign_sources(members, others, other.name)
            yield from _shared_names(own, members, other, others) if is_beside else ()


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


def _nested_targets(
    members: Iterable[Member], others: Iterable[Member], where: str = ""
) -> Iterator[Finding]:
    """Finds each target that lies inside one of plain files, whose consumers read all that is under its folder."""
    of_files = {
        other.props["target"].location: other
        for other in others
        if other.loads and not other.props["target"].table
    }
    for member in (member for member in members if member.loads):
        own = member.props["target"]
        for folder in _folders_above(own):
            if folder in of_files and folder != own.location:
                message = (
                    f"`{own.location}` lies inside `{folder}`, the target of `{of_files[folder].contract.name}`"
                    f"{where}, so its rows would land behind that open gate. Put the two folders side by side."
                )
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
    places = _Places(other for other in others if other.loads)
    own_targets = {member.contract.name: member.props["target"] for member in members if member.loads}

    def lies_in(target: Dataset | None, source: Dataset) -> bool:
        # By the folder alone, as two accounts may each have a table of one name.
        return target is not None and _is_read_by(Dataset(target.location), source)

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


def _check_targets(members: Iterable[Member], problems: Problems) -> None:
    """Refuses a target that is half of another's, as in a copied file, or that only one of two contracts guards."""
    first_at: dict[str, Member] = {}
    for member in (member for member in members if member.loads):
        own = member.props["target"]
        for place in filter(None, (own.table, own.location)):
            first = first_at.setdefault(place, member)
            theirs = first.props["target"]
            if (theirs.table, theirs.location) != (own.table, own.location):
                message = (
                    f"`{first.contract.name}` also writes to `{place}`, with another "
                    f"`{'table' if place == own.location else 'location'}`. Give each target a table and a folder "
                    "of its own, or both the same ones."
                )
                problems.add(member.places["target"], "cannot-deploy", message)
            elif place == own.location and _is_enforced(first) != _is_enforced(member):
                trial, enforced = sorted((first, member), key=_is_enforced)
                message = (
                    f"`{trial.contract.name}` is on trial, so its bad rows would land in `{own.table or place}` "
                    f"behind the open gate of `{enforced.contract.name}`. Give it a target of its own, or enforce it."
                )
                problems.add(trial.places["target"], "cannot-deploy", message)
            elif place == own.location and _is_enforced(member) and _stops(first) != _stops(member):
                lax, strict = sorted((first, member), key=_stops)
                message = (
                    f"`{lax.contract.name}` has `on_failure: continue`, so its bad rows would land in "
                    f"`{own.table or place}` behind the open gate of `{strict.contract.name}`. Give it a target of "
                    "its own, or another `on_failure`."
                )
                problems.add(lax.places["target"], "cannot-deploy", message)


def _doubled_loads(by_name: Mapping[str, Member]) -> Iterator[Finding]:
    """Finds two contracts that append the same rows to one target. Each knows only what it has loaded itself."""
    appenders: dict[str, list[Member]] = defaultdict(list)
    for member in by_name.values():
        # A transform may keep only its own share of the rows.
        is_plain = member.loads and "transform" not in member.props
        if is_plain and member.target_options.get("mode", "append") == "append":
            appenders[member.props["target"].location].append(member)
    for target, sharing in appenders.items():
        for first, second in combinations(sharing, 2):
            one, other = _data_read(first, by_name), _data_read(second, by_name)
            if one and other and (_holds_all_of(one, other) or _holds_all_of(other, one)):
                message = (
                    f"`{first.contract.name}` appends the same rows to `{target}`, so they would be loaded twice. "
                    "Give each a source of its own, or a `pattern` that the other's files do not match."
                )
                yield Finding("cannot-deploy", "error", message, second.places["source"])


def _data_read(member: Member, by_name: Mapping[str, Member]) -> Dataset | None:
    """Returns a member's source or table. A contract's name stands for that contract's data, predicate and all."""
    read = member.props.get("source") or member.props.get("table")
    if not isinstance(read, ContractName):
        return read
    return by_name[read.name].dataset if read.name in by_name else None


def _holds_all_of(outer: Dataset, inner: Dataset) -> bool:
    """Tells whether one source surely holds all of another."""
    # A pattern is for a file's name in any sub-folder. Only its `*` can stand for a wildcard of another.
    wide, narrow = (each.options.get("pattern") or "*" for each in (outer, inner))
    if wide not in ("*", narrow) and ("?" in wide or "[" in wide + narrow or not fnmatchcase(narrow, wide)):
        return False
    filters = {key: outer.options[key] for key in ("date_prefix", "predicate") if key in outer.options}
    if (outer.table, outer.location) == (inner.table, inner.location):
        return all(inner.options.get(key) == value for key, value in filters.items())
    folder, below = str(outer.location), str(inner.location)
    if filters or outer.table or inner.table or not below.startswith(folder):
        return False
    return bool(data_files([below.removeprefix(folder) + "file"]))


def _is_enforced(member: Member) -> bool:
    return bool(member.props.get("enforce", True))


def _stops(member: Member) -> bool:
    return member.contract.on_failure != "continue"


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


class _Places:
    """The members by the table and the folder of their data, so that no member is compared with all the others."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._at: dict[str, list[Member]] = defaultdict(list)
        self._under: dict[str, list[Member]] = defaultdict(list)
        for member in members:
            if data := member.dataset:
                for place in filter(None, (data.table and data.table.lower(), data.location)):
                    self._at[place].append(member)
                for folder in _folders_above(data):
                    self._under[folder].append(member)

    def near(self, read: Dataset) -> Iterator[Member]:
        """Yields those with the same table, or with a folder that holds this one or lies in it."""
        for place in (str(read.table).lower(), *_folders_above(read)):
            yield from self._at.get(place, ())
        yield from self._under.get(str(read.location), ()) if not read.table else ()


def _folders_above(data: Dataset) -> Iterator[str]:
    """Yields a dataset's folder, and each that holds it."""
    return accumulate(f"{name}/" for name in str(data.location).split("/")[:-1])


def _implied_edges(
    member: Member, by_name: Mapping[str, Member], places: _Places
) -> Iterator[tuple[str, Location]]:
    """Yields each contract whose target or table a member reads, as the constructs will find them."""
    if (read := _data_read(member, by_name)) is None:
        return
    for other in places.near(read):
        # Two contracts that only judge the same table are side by side.
        has_job = "EtlContract" in (other.construct, member.construct)
        if other is not member and has_job and other.dataset and _is_read_by(other.dataset, read):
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


def _is_read_by(data: Dataset, reader: Dataset) -> bool:
    if data.table and reader.table:
        return data.table.lower() == reader.table.lower()
    folder, read = str(data.location), str(reader.location)
    if any(each.table and str(each.location).count("/") == 3 for each in (data, reader)):
        return False  # A table's bucket alone does not say where its files are.
    return read.startswith(folder) or (not reader.table and folder.startswith(read))
