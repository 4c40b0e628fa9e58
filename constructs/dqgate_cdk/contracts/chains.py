"""Finds which of an app's contracts are above which, from the data that they read and write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from aws_cdk import Stack, Stage, Token
from aws_cdk import aws_s3 as s3
from constructs import IConstruct

from dqgate_cdk.core.environment import known_to_differ
from dqgate_cdk.datasets.source import SourceKind
from dqgate_cdk.datasets.target import TargetKind
from dqgate_cdk.gates.interface import IGate
from dqgate_runtime.errors import InputError


@dataclass(frozen=True)
class Data:
    """A table, or a folder of files, named so that two mentions of the same one are equal."""

    table: str | None
    folder: str | None

    @classmethod
    def of(cls, dataset: SourceKind | TargetKind) -> Data:
        table, folder = dataset.table, dataset.folder
        # For a table, an empty prefix means only that its place in the bucket was not given.
        has_place = folder is not None and bool(folder.prefix or not table)
        return cls(
            table.identity if table else None,
            f"{_bucket_name(folder.bucket)}/{folder.prefix}" if folder and has_place else None,
        )

    def is_read_by(self, reader: Data) -> bool:
        """Tells whether a reader takes this data: as the same table, or as the files in its folder."""
        if self.table and reader.table:
            return self.table == reader.table
        if not (self.folder and reader.folder):
            return False
        return reader.folder.startswith(self.folder) or (
            not reader.table and self.folder.startswith(reader.folder)
        )


@dataclass(eq=False)
class Link:
    """One contract's place among the contracts of its app."""

    contract: IGate
    follows: bool
    add_above: Callable[[IGate], None]
    """Tells the contract of a gate above it."""
    reads: Data | None = None
    writes: Data | None = None
    """An `EtlContract`'s target. A catalog contract writes nothing, and vouches for what it reads."""
    above: list[Link] = field(default_factory=list)

    def __post_init__(self) -> None:
        stack = Stack.of(self.contract)
        self.stack, self.account, self.region = stack.node.path, stack.account, stack.region
        self.path = self.contract.node.path.removeprefix(self.stack)

    def feeds(self, other: Link) -> bool:
        # Two contracts that only judge the same table are side by side.
        data = self.writes or (self.reads if other.writes else None)
        return bool(data and other.reads and data.is_read_by(other.reads)) and self._is_beside(other)

    def _is_beside(self, other: Link) -> bool:
        return not (
            known_to_differ(self.account, other.account) or known_to_differ(self.region, other.region)
        )


_LINKS: WeakKeyDictionary[IConstruct, list[Link]] = WeakKeyDictionary()


def join(new: Link, named: list[IGate]) -> None:
    """Links a contract to the `named` ones above it, and to those of its stage that its data ties it to."""
    links = _LINKS.setdefault(Stage.of(new.contract) or Stack.of(new.contract), [])
    new.above += [link for link in links if any(link.contract is contract for contract in named)]
    for link in links:
        _refuse_target_inside(link, new)
        _refuse_target_inside(new, link)
        if link.feeds(new) and not _has_twin_at(new, link, links):
            _put_above(link, new)
        if new.feeds(link) and not _has_twin_at(link, new, links):
            _put_above(new, link)
    links.append(new)
    if circle := _way_up(new, new, set()):
        raise InputError(
            f"These contracts are above each other: {' -> '.join(link.contract.node.path for link in (new, *circle))}. "
            "Remove one of the links, or give one of them follow_upstream=False."
        )


def _refuse_target_inside(outer: Link, inner: Link) -> None:
    """Refuses a target inside one of plain files, whose consumers read all that is under its folder."""
    files = outer.writes.folder if outer.writes and not outer.writes.table else None
    folder = inner.writes.folder if inner.writes else None
    if files and folder and folder != files and folder.startswith(files):
        raise InputError(
            f"The target of {inner.contract.node.path} lies inside that of {outer.contract.node.path}, so its rows "
            "would land behind that open gate. Put the two folders side by side."
        )


def _has_twin_at(reader: Link, writer: Link, links: list[Link]) -> bool:
    """Tells whether the reader's stack has its own copy of the writer.

    An app may hold the same stack twice, for two accounts that it does not name.
    """
    if writer.stack == reader.stack or not Token.is_unresolved(writer.account + reader.account):
        return False
    return any(
        link.stack == reader.stack and link.path == writer.path and link.feeds(reader) for link in links
    )


def _put_above(above: Link, below: Link) -> None:
    if above not in below.above:
        below.above.append(above)
        below.add_above(above.contract)


def _way_up(start: Link, goal: Link, seen: set[Link]) -> list[Link]:
    """Returns the links that lead from one up to another, or none."""
    for link in start.above if start.follows else ():
        if link is goal:
            return [link]
        if link not in seen:
            seen.add(link)
            if rest := _way_up(link, goal, seen):
                return [link, *rest]
    return []


def _bucket_name(bucket: s3.IBucket) -> str:
    resource = bucket.node.default_child
    name = resource.bucket_name if isinstance(resource, s3.CfnBucket) else bucket.bucket_name
    resolved = Stack.of(bucket).resolve(name) if name and Token.is_unresolved(name) else name
    return resolved if isinstance(resolved, str) else bucket.bucket_name
