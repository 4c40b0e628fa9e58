"""Finds which of an app's contracts are above which, from the data that they read and write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from aws_cdk import Stack, Stage, Token
from aws_cdk import aws_s3 as s3
from constructs import IConstruct

from dqgate.deployable.places import Dataset
from dqgate_cdk.core.environment import known_to_differ
from dqgate_cdk.datasets.source import SourceKind
from dqgate_cdk.datasets.target import TargetKind
from dqgate_cdk.gates.interface import IGate
from dqgate_runtime.errors import InputError


def dataset_of(kind: SourceKind | TargetKind, spell: Callable[[str], str] = str) -> Dataset:
    """Names a source or a target so that two mentions of the same one are equal. `spell` rewrites each name."""
    table, folder = kind.table, kind.folder
    location = spell(f"s3://{_bucket_name(folder.bucket)}/{folder.prefix}") if folder else None
    return Dataset(location, spell(table.identity) if table else None, vars(kind))


@dataclass(eq=False)
class Link:
    """One contract's place among the contracts of its app."""

    contract: IGate
    follows: bool
    add_above: Callable[[IGate], None]
    """Tells the contract of a gate above it."""
    reads: Dataset | None = None
    writes: Dataset | None = None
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
