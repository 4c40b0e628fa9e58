"""Finds why a target cannot lie where it does: in its own source, or in another contract's target."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from dqgate.deployable.places import UNKNOWN, Dataset


@dataclass(frozen=True)
class Load:
    """What one contract's job writes, and from what."""

    name: str
    source: Dataset | None
    """None if it is unknown, or if a transform may keep only its own share of the rows."""
    target: Dataset
    enforce: bool
    on_failure: str
    catalog: tuple[str, ...] = ()
    """The account and the region of its tables."""


def conflicts(first: Load, second: Load) -> Iterator[tuple[Load, str, str]]:
    """Yields the one to change, its `source` or `target`, and why. What only may overlap is let through."""
    for inner, outer in ((first, second), (second, first)):
        if message := nested(inner.target, outer.target, f"`{outer.name}`"):
            yield inner, "target", message
    theirs, own = first.target, second.target
    if own.table and theirs.table and any(map(_differ, first.catalog, second.catalog)):
        return
    is_one_table = own.table and (own.table, second.catalog) == (theirs.table, first.catalog)
    if not is_one_table and own.location != theirs.location:
        return
    if _differ(own.table, theirs.table) or _differ(own.location, theirs.location):
        place, other = (own.table, "folder") if is_one_table else (own.location, "table")
        fix = "Give each target a table and a folder of its own, or both the same ones."
        yield second, "target", f"`{first.name}` also writes to `{place}`, with another {other}. {fix}"
    else:
        yield from _shared(first, second, f"`{own.table or own.location}`")


def _shared(first: Load, second: Load, place: str) -> Iterator[tuple[Load, str, str]]:
    lax, strict = sorted((first, second), key=lambda load: (load.enforce, load.on_failure != "continue"))
    lands = f"so its bad rows would land in {place} behind the open gate of `{strict.name}`"
    fix = "Give it a target of its own, or"
    if strict.enforce and not lax.enforce:
        yield lax, "target", f"`{lax.name}` is on trial, {lands}. {fix} enforce it."
    elif strict.enforce and lax.on_failure == "continue" and strict.on_failure != "continue":
        yield lax, "target", f"`{lax.name}` has `on_failure: continue`, {lands}. {fix} another `on_failure`."

    modes = {load.target.options.get("mode", "append") for load in (first, second)}
    one, other = first.source, second.source
    # Each contract knows only what it has loaded itself.
    if modes == {"append"} and one and other and (one.holds_all_of(other) or other.holds_all_of(one)):
        cause = f"`{first.name}` appends the same rows to {place}, so they would be loaded twice"
        fix = "Give each a source of its own, or a `pattern` that the other's files do not match."
        yield second, "source", f"{cause}. {fix}"
    if modes != {"merge"}:
        return
    # It also remembers only its own deletes and the times of its own files. So an older row from the other
    # would bring a deleted key back, and without a sequence in the table it would replace a newer row.
    first, second = sorted((first, second), key=lambda load: bool(load.target.options.get("delete_when")))
    sequences = {(load.target.options.get("sequence_by") or "").lower() for load in (first, second)}
    cause = f"`{first.name}` merges into {place} too"
    if second.target.options.get("delete_when"):
        fix = "Let one contract take all the files: a full load needs no delete column."
        yield second, "target", f"{cause}, and two contracts cannot share their deletes. {fix}"
    elif len(sequences) > 1 or "" in sequences:
        cause += ", so a late run or a replay of one would undo the other's changes"
        fix = "Give both the same sequence_by, or let one contract take all the files."
        yield second, "target", f"{cause}. {fix}"


def nested(inner: Dataset, outer: Dataset, owner: str) -> str | None:
    """Refuses a target inside one of plain files, whose consumers read all that is under its folder."""
    folder, below = str(outer.location), str(inner.location)
    if outer.table or below == folder or not below.startswith(folder):
        return None
    return (
        f"`{below}` lies inside `{folder}`, the target of {owner}, so its rows would land "
        "behind that open gate. Put the two folders side by side."
    )


def inside_source(source: Dataset, target: Dataset) -> Iterator[str]:
    if not source.table and str(target.location).startswith(str(source.location)):
        yield "The target lies inside the source, so each run would read what the last one wrote."


def _differ(one: str | None, other: str | None) -> bool:
    return one != other and not (one and other and UNKNOWN in one + other)
