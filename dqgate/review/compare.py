"""Compares two versions of one contract: its settings here, and its rules with `rules`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from dqgate import dqdl
from dqgate.contract import CompiledRule, Contract
from dqgate.contract.contract import is_bare_rules
from dqgate.contract.kinds import spell_seconds
from dqgate.contract.nested import field_of, nested_fields
from dqgate.review.changes import KINDS, Change, ChangeKind, Review
from dqgate.review.claims import Facts, claims_of
from dqgate.review.rules import rule_changes
from dqgate_runtime import names
from dqgate_runtime.data.column_types import holds

#: Each limit as a number that grows as the contract gets looser.
_SLACK: dict[str, Callable[[Any], float]] = {
    "max_quarantined": float,
    "exclude_breached_runs": lambda excluded: not excluded,
    "min_score": lambda score: -(score or 0),
    "extra_columns": ("fail", "warn", "allow").index,
    "verdict_max_age": lambda age: math.inf if age is None else age.total_seconds(),
}
#: How far each action keeps bad rows from consumers.
_PROTECTION = {
    "continue": 0,
    "halt_downstream": 1,
    "quarantine": 2,
    "fail_without_loading": 3,
    "fail_after_loading": 3,
    "write_audit_publish": 3,
}
_NEUTRAL = ("name", "anomalies", "notify_on_anomaly", "filtered_rows")


def compare(old: Contract | None, new: Contract | None) -> Review:
    """Compares the meaning of two versions of a contract.

    :param old: None if the contract did not exist yet.
    :param new: None if it was removed.
    """
    warnings: tuple[Change, ...] = ()
    if old and new:
        changes = [*rule_changes(old, new), *analyzer_changes(old, new)]
        if not (_is_bare(old) or _is_bare(new)):
            changes[:0] = setting_changes(old, new)
            warnings = tuple(deploy_warnings(old, new))
    elif new:
        changes = [Change("tightened", "The contract is new.", (), new.location_of())]
    else:
        changes = [Change("loosened", "The contract was removed.")]
    return replace(review_of(old, new, changes), warnings=warnings)


def review_of(old: Contract | None, new: Contract | None, changes: Iterable[Change]) -> Review:
    versions = [contract for contract in (old, new) if contract]
    # The old owners count too, or striking a consumer off would spare asking them.
    gatekeepers = _names(contract.owners.gatekeeper for contract in versions)
    consumers = _names(name for contract in versions for name in contract.owners.consumers)
    producers = _names(contract.owners.producer for contract in versions)
    distinct = {(change.kind, change.message): change for change in changes}
    return Review(
        name=versions[-1].name,
        file=str(versions[-1].path or ""),
        changes=tuple(sorted(distinct.values(), key=lambda change: KINDS.index(change.kind))),
        owners={
            "loosened": consumers or gatekeepers,
            "tightened": producers or gatekeepers,
            "changed": _names((*consumers, *producers)) or gatekeepers,
        },
        old_version=old.version if old else None,
        new_version=new.version if new else None,
        versioned=new is not None and not _is_bare(new),
    )


def _is_bare(contract: Contract) -> bool:
    return contract.path is not None and is_bare_rules(contract.path)


def _names(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def deploy_warnings(old: Contract, new: Contract) -> Iterator[Change]:
    if names.slug(old.name) != names.slug(new.name):
        template = (
            "The contract is renamed from {} to {}. Unless its construct sets `gate_name`, it gets a new gate, "
            "without the old one's verdict, overrides and quarantine. Set `gate_name` to the deployed gate's id, "
            "or run `dqgate migrate OLD_GATE_ID GATE` after the deploy."
        )
        yield Change("changed", template, (old.name, new.name), new.location_of("name"))
    old_types = {name.lower(): column.type for name, column in old.columns.items()}
    for name, column in new.columns.items():
        was = old_types.get(name.lower())
        if was and column.type and was != "string" and not holds(was, column.type):
            template = (
                "The type of {} goes from {} to {}, but a target table that exists keeps its type. The job will "
                "refuse a batch with a value that does not fit it. Change the table's column first."
            )
            yield Change("changed", template, (name, was, column.type), new.location_of(f"columns.{name}"))


def setting_changes(old: Contract, new: Contract) -> Iterator[Change]:
    def went(kind: ChangeKind, key: str, was: object, now: object) -> Change:
        place = new.location_of(key.partition(".")[0])
        return Change(kind, "{} went from {} to {}.", (key, _spell(was), _spell(now)), place)

    if old.on_failure != new.on_failure:
        yield went(_direction_of_action(old, new), "on_failure", old.on_failure, new.on_failure)
    for key, slack in _SLACK.items():
        was, now = getattr(old, key), getattr(new, key)
        if slack(was) != slack(now):
            yield went("loosened" if slack(now) > slack(was) else "tightened", key, was, now)
    for key in _NEUTRAL:
        if getattr(old, key) != getattr(new, key):
            yield went("changed", key, getattr(old, key), getattr(new, key))
    if old.format and new.format and old.format.type == new.format.type and old.format.csv:
        for option, was in vars(old.format.csv).items():
            if was != (now := getattr(new.format.csv, option)):
                yield went("changed", f"format.{option}", was, now)
    elif old.format != new.format:
        was, now = (contract.format and contract.format.type for contract in (old, new))
        yield went("tightened" if was is None else "changed" if now else "loosened", "format", was, now)
    for name, column in new.columns.items():
        if name in old.columns and old.columns[name].epoch != column.epoch:
            yield went("changed", f"columns.{name}.epoch", old.columns[name].epoch, column.epoch)
    if "allow" not in (old.extra_columns, new.extra_columns):
        yield from _known_column_changes(old, new)
    # What it does to an `or` is told with that rule. In an `and`, it decides whether rows are named.
    joints = {rule.tree.operator for rule in new.rules if isinstance(rule.tree, dqdl.Composite)}
    if old.composite != new.composite and "and" in joints:
        yield went("changed", "composite", old.composite, new.composite)
    for role in ("producer", "consumers", "gatekeeper"):
        was, now = getattr(old.owners, role), getattr(new.owners, role)
        if _spell(was) != _spell(now):
            yield went("changed", f"owners.{role}", was, now)
    yield from _score_changes(old, new)


def analyzer_changes(old: Contract, new: Contract) -> Iterator[Change]:
    for analyzer in old.analyzers:
        if analyzer not in new.analyzers:
            yield Change("changed", "The analyzer {} was removed.", (dqdl.emit(analyzer),))
    for analyzer in new.analyzers:
        if analyzer not in old.analyzers:
            yield Change("changed", "The analyzer {} was added.", (dqdl.emit(analyzer),), analyzer.location)


def _known_column_changes(old: Contract, new: Contract) -> Iterator[Change]:
    """Compares the columns that the contracts name, which under `extra_columns` are those allowed."""
    before, after = old.plan(), new.plan()
    for name in before.extra_columns(after.known_columns):
        yield Change(
            "changed", "The data may now have the column {}.", (name,), new.location_of(f"columns.{name}")
        )
    for name in after.extra_columns(before.known_columns):
        yield Change("tightened", "{} now counts as an extra column.", (name,))


def _direction_of_action(old: Contract, new: Contract) -> ChangeKind:
    gain = _PROTECTION[new.on_failure] - _PROTECTION[old.on_failure]
    # Quarantine keeps the bad rows out, but no longer closes the gate.
    if not gain or (old.on_failure, new.on_failure) == ("halt_downstream", "quarantine"):
        return "changed"
    return "tightened" if gain > 0 else "loosened"


def _score_changes(old: Contract, new: Contract) -> Iterator[Change]:
    """Reports a change in the number of rules, where that changes how many `warn` rules may fail under `min_score`."""
    if (new.min_score or 0) < (old.min_score or 0):
        return
    was, now, place = _failures_allowed(old), _failures_allowed(new), new.location_of("min_score")
    template = f"The number of rules that may fail under {{}} went from {was} to {now}."
    if _warn_rules(old) > was and now > was:
        yield Change("loosened", template, ("min_score",), place)
    elif _warn_rules(old) > was and not _each_has_successor(old, new):
        template = "The rules that count towards {} were regrouped, so the same data may score higher."
        yield Change("changed", template, ("min_score",), place)
    elif _warn_rules(new) > now and now < was and old.min_score == new.min_score:
        yield Change("tightened", template, ("min_score",), place)


def _scored(contract: Contract) -> list[CompiledRule]:
    fields = nested_fields(contract.columns)
    return [rule for rule in contract.rules if not field_of(rule, fields)]


def _failures_allowed(contract: Contract) -> int:
    total = len(_scored(contract))
    return sum((total - failed) / total >= (contract.min_score or 0) for failed in range(1, total + 1))


def _warn_rules(contract: Contract) -> int:
    return sum(rule.severity == "warn" for rule in _scored(contract))


def _each_has_successor(old: Contract, new: Contract) -> bool:
    """Tells whether each old `warn` rule can be paired with a different new rule that fails whenever it does."""
    waiting = Counter(
        frozenset(claims_of(rule.tree, old.composite)) for rule in old.rules if rule.severity == "warn"
    )
    offered = Counter(frozenset(claims_of(rule.tree, new.composite)) for rule in new.rules)
    spare = list((offered - waiting).elements())
    for claims in (waiting - offered).elements():
        successor = next((candidate for candidate in spare if all(map(Facts(candidate).imply, claims))), None)
        if successor is None:
            return False
        spare.remove(successor)
    return True


def _spell(value: object) -> str:
    if isinstance(value, timedelta):
        return spell_seconds(int(value.total_seconds()))
    if isinstance(value, str) and not value.strip():
        return repr(value)
    if isinstance(value, tuple):
        return ", ".join(sorted(set(value))) or "unset"
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
