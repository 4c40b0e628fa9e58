"""Compares two versions of one contract, and warns of the changes that need care when they are deployed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dqgate.contract import Contract
from dqgate.contract.contract import is_bare_rules
from dqgate.review.changes import KINDS, Change, Review
from dqgate.review.rules import rule_changes
from dqgate.review.settings import analyzer_changes, setting_changes
from dqgate_runtime import names
from dqgate_runtime.data.column_types import holds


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
