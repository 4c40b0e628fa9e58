"""Compares a contract as each environment deploys it: with its variables, and with its `deploy:`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from dqgate.contract.kinds import spell_seconds
from dqgate.deployable.places import Dataset
from dqgate.errors import Location
from dqgate.project import Environment, Member
from dqgate.project.keys import ContractName, Spec
from dqgate.review.changes import KINDS, Change, ChangeKind, Review
from dqgate.review.compare import compare, review_of

ByEnvironment = Mapping[str | None, Member]
"""One contract in each environment. Outside a project, the only key is None."""
_Holding = tuple[str, str | None, str | None]
"""A target or a gate: which of the two, the environment or the hub that has it, and its folder, table or id."""

#: Each key's default, and its value as a number that grows as the gate gets easier to pass.
_SLACK: dict[str, tuple[Any, Callable[[Any], float]]] = {
    "enforce": (True, lambda enforced: not enforced),
    "follow_upstream": (True, lambda follows: not follows),
    "max_unjudged": (None, lambda time: time.total_seconds() if time else 0),
}
#: The keys that say which data is judged.
_DATA_KEYS = (
    *("source", "target", "table", "job", "references", "file_locations"),
    *("transform", "preprocessing_query", "evaluation_context", "run_arguments"),
)
_TRIGGERS = ("schedule", "run_on_arrival")
#: The keys that change no promise, but say when and with what it runs, what is kept and who has access.
_WARNED_KEYS = (
    *_TRIGGERS,
    "row_retention",
    "role",
    "shared",
    "share_with",
    "arguments",
    "python_modules",
    "jars",
)
_HUB_STORAGE = ("results_bucket", "results_database")
TRANSFORM_CODE = "transform's code"
"""A prop that only a review gives its members: the text of the transform's files."""


def compare_environments(
    old: ByEnvironment, new: ByEnvironment, renamed: Mapping[str, str], left_out: Mapping[str, Change]
) -> Review:
    """Returns one review, in which a change that only some environments have names them.

    `renamed` gives the new name of each contract that the same change renames. `left_out` has what to say of
    each environment whose old version cannot be read.
    """
    reviews: dict[str | None, Review] = {}
    environments: list[str | None] = [name for name in {**new, **old} if name is not None]
    for name in environments or [None]:
        was, now = (side.get(name, side.get(None)) for side in (old, new))
        if name and now and name in left_out:
            reviews[name] = review_of(next(iter(old.values())).contract, now.contract, [left_out[name]])
        # Where a contract was not deployed, or has no environment left to be compared with, nothing is lost.
        elif now or not new or (was and was.gate_id):
            reviews[name] = _compare(was, now, renamed)
    # The versions of an environment that is refused decide.
    leading = min(reviews.values(), key=lambda review: (review.accepted, not review.needs_major))
    changes = _labelled({name: review.changes for name, review in reviews.items()})
    return replace(
        leading,
        changes=tuple(sorted(changes, key=lambda change: KINDS.index(change.kind))),
        warnings=tuple(_labelled({name: review.warnings for name, review in reviews.items()})),
    )


def compare_settings(pairs: Iterable[tuple[ByEnvironment, ByEnvironment]]) -> Iterator[Review]:
    """Yields a review of each dqgate.yaml in which an account, a region or the hub has changed."""
    by_file: dict[str, dict[str | None, tuple[Environment, Environment]]] = defaultdict(dict)
    for old, new in pairs:
        for name in (name for name in new if name in old):
            was, now = old[name].environment, new[name].environment
            if was and now and old[name].gate_id and new[name].gate_id:
                by_file[now.place.file][name] = was, now
    for file, environments in by_file.items():
        found = {name: list(_setting_warnings(*pair)) for name, pair in environments.items()}
        if warnings := tuple(_labelled(found)):
            _, any_one = next(iter(environments.values()))
            yield Review(
                any_one.project, file, (), dict.fromkeys(KINDS, ()), versioned=False, warnings=warnings
            )


def compare_newcomers(
    pairs: Iterable[tuple[ByEnvironment, ByEnvironment]],
    before: Iterable[ByEnvironment],
    after: Iterable[ByEnvironment],
) -> Iterator[Review]:
    """Yields a review of each contract whose target or gate another begins to use, on looser terms.

    That weakens what its consumers were promised, so its own version must rise. The newcomer's says nothing to
    them, and may be higher by chance. `before` and `after` are all the contracts of the projects.
    """
    holders: dict[_Holding, dict[str, Member]] = defaultdict(dict)
    for holding, member in (entry for contract in before for entry in _holdings(contract).items()):
        holders[holding][member.contract.name] = member
    current = {_identity(member): member for contract in after for member in contract.values()}
    for old, new in pairs:
        had, found = _holdings(old), defaultdict[str, list[Review]](list)
        for holding, member in _holdings(new).items():
            for name, first in () if holding in had else holders[holding].items():
                changes = *compare(first.contract, member.contract).changes, *_slack_changes(first, member)
                if loosened := [change for change in changes if change.kind == "loosened"]:
                    template = f"{{}} now uses the {holding[0]} of {{}}, on looser terms:"
                    heading = Change("loosened", template, (member.contract.name, name))
                    # A newcomer stands for a contract that is gone.
                    kept = current.get(_identity(first), member)
                    found[name].append(review_of(first.contract, kept.contract, [heading, *loosened]))
        for reviews in found.values():
            merged = dict.fromkeys(change for review in reviews for change in review.changes)
            yield replace(min(reviews, key=lambda review: review.accepted), changes=tuple(merged))


def _holdings(contract: ByEnvironment) -> dict[_Holding, Member]:
    found: dict[_Holding, Member] = {}
    for env, member in contract.items():
        if member.gate_id and member.loads:
            target = member.props["target"]
            found["target", env, target.location] = member
            if target.table:  # Another project's account may have a table of the same name.
                found["target", member.hub_stack, target.table] = member
        if member.gate_id:
            found["gate", member.hub_stack, member.gate_id] = member
    return found


def _identity(member: Member) -> tuple[str | None, str]:
    """Tells apart the contracts of one name in other environments and projects."""
    return member.hub_stack, member.contract.name


def _setting_warnings(old: Environment, new: Environment) -> Iterator[Change]:
    for key, was, now in (("account", old.account, new.account), ("region", old.region, new.region)):
        if was != now:
            afresh = " Every gate starts afresh there, and the old stacks run on until they are deleted."
            yield _went("changed", key, was, now, Location(new.place.file), afresh if was and now else "")
    for key in {**old.hub, **new.hub}:
        if old.hub.get(key) != new.hub.get(key):
            harm = " The tables of a deployed hub would not follow." if key in _HUB_STORAGE else ""
            place = new.hub_places.get(key, Location(new.place.file))
            yield _went("changed", f"hub.{key}", old.hub.get(key), new.hub.get(key), place, harm)


def _went(kind: ChangeKind, key: str, was: object, now: object, place: Location, more: str = "") -> Change:
    return Change(kind, "{} went from {} to {}." + more, (key, _spell(was), _spell(now)), place)


def _compare(old: Member | None, new: Member | None, renamed: Mapping[str, str]) -> Review:
    review = compare(old.contract if old else None, new.contract if new else None)
    if not (old and new):
        return review
    # In a project the gate's id is known, so `_deploy_warnings` says exactly what a new name does.
    of_name = new.contract.location_of("name") if old.gate_id and new.gate_id else None
    warnings = [warning for warning in review.warnings if warning.location != of_name]
    return replace(
        review,
        changes=(*review.changes, *_deploy_changes(old, new, renamed)),
        warnings=(*warnings, *_deploy_warnings(old, new)),
    )


def _deploy_changes(old: Member, new: Member, renamed: Mapping[str, str]) -> Iterator[Change]:
    place = new.contract.location_of("deploy")
    if old.gate_id and not new.gate_id:
        yield Change("loosened", "The project no longer deploys the contract.", (), place)
    if not (old.construct and new.construct):
        return
    yield from _slack_changes(old, new)
    # Only a project knows the links that follow from what a contract reads.
    before, after = (_gates_above(member, implied=bool(old.gate_id and new.gate_id)) for member in (old, new))
    before = {renamed.get(gate, gate) for gate in before}
    for gate in sorted(before - after):
        yield Change("loosened", "The gate no longer depends on {}.", (gate,), place)
    for gate in sorted(after - before):
        yield Change("tightened", "The gate now depends on {}.", (gate,), place)
    for key in _DATA_KEYS:
        if _spell(was := old.props.get(key)) != _spell(now := new.props.get(key)):
            yield _went("changed", f"deploy.{key}", was, now, place)
    if (
        "transform" in old.props
        and "transform" in new.props
        and old.props[TRANSFORM_CODE] != new.props[TRANSFORM_CODE]
    ):
        yield Change("changed", "The code of the transform was edited.", (), place)
    if any(map(old.props.get, _TRIGGERS)) and not any(map(new.props.get, _TRIGGERS)):
        yield Change(
            "changed", "Nothing starts its runs any more, unless a person or a workflow does.", (), place
        )


def _slack_changes(old: Member, new: Member) -> Iterator[Change]:
    for key, (default, slack) in _SLACK.items():
        was, now = old.props.get(key, default), new.props.get(key, default)
        if slack(was) != slack(now):
            kind: ChangeKind = "loosened" if slack(now) > slack(was) else "tightened"
            yield _went(kind, f"deploy.{key}", was, now, new.contract.location_of("deploy"))


def _gates_above(member: Member, *, implied: bool) -> set[str]:
    source = member.props.get("source")
    named = (*member.props.get("depends_on", ()), *([source] if isinstance(source, ContractName) else ()))
    return {*map(_spell, named), *(member.upstream if implied else ())}


def _deploy_warnings(old: Member, new: Member) -> Iterator[Change]:
    if not (old.gate_id and new.gate_id and old.stack and new.stack):
        return
    place = new.contract.location_of("deploy")
    for key in _WARNED_KEYS:
        if (was := old.props.get(key) or None) != (now := new.props.get(key) or None):
            yield _went("changed", f"deploy.{key}", was, now, place)
    if old.hub_stack != new.hub_stack:
        template = (
            "The project is renamed, so {} replaces the hub {}, and every gate starts afresh. Keep the name. Or "
            "delete the old stacks, deploy, and run `dqgate migrate GATE GATE` for each gate."
        )
        yield Change("changed", template, (str(new.hub_stack), str(old.hub_stack)), place)
    elif old.gate_id != new.gate_id:
        template = (
            "The gate {} becomes {}, and starts afresh. To keep it, set {} under `deploy`, with a variable for "
            "the part that differs between environments."
        )
        yield Change("changed", template, (old.gate_id, new.gate_id, f"gate_name: {old.gate_id}"), place)
    elif old.stack != new.stack:
        template = (
            "The contract moves from the stack {} to {}, and keeps its gate. Two stacks cannot own one job, so "
            "deploy the old stack first, or delete it if no contract is left in it. The gate is closed in between."
        )
        yield Change("changed", template, (old.stack, new.stack), place)


def _labelled(by_environment: Mapping[str | None, Sequence[Change]]) -> Iterator[Change]:
    seen_in: dict[Change, list[str]] = defaultdict(list)
    for name, changes in by_environment.items():
        for change in dict.fromkeys(changes):
            seen_in[change].append(str(name))
    for change, names in seen_in.items():
        if len(names) == len(by_environment):
            yield change
        else:
            label = " and ".join("{}" for _ in names)
            yield replace(change, template=f"In {label}: {change.template}", quotes=(*names, *change.quotes))


def _spell(value: object) -> str:
    match value:
        case Dataset():
            return " ".join(
                filter(None, (value.table, value.location, _spell(value.options) if value.options else None))
            )
        case ContractName():
            return value.name
        case Spec():
            return _spell(value.value)
        case Mapping():
            return "{" + ", ".join(f"{key}: {_spell(item)}" for key, item in sorted(value.items())) + "}"
        case tuple():
            return "[" + ", ".join(map(_spell, value)) + "]"
        case timedelta():
            return spell_seconds(int(value.total_seconds()))
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
