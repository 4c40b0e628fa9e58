"""Finds which commits a rollback has undone, from an Iceberg table's metadata files. It needs no Spark."""

from __future__ import annotations

import gzip
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, Any

from dqgate_glue.journal.records import LandedBatch
from dqgate_glue.objects import ObjectStore
from dqgate_glue.targets.base import TargetHistory
from dqgate_runtime import codec

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient

Metadata = Mapping[str, Any]


def metadata_files(glue: GlueClient, store: ObjectStore, database: str, name: str) -> Iterator[Metadata]:
    """Yields the table's current metadata, if there is such a table, and then the earlier ones that are kept."""
    try:
        parameters = glue.get_table(DatabaseName=database, Name=name)["Table"].get("Parameters", {})
    except glue.exceptions.EntityNotFoundException:
        return
    uris = [current] if (current := parameters.get("metadata_location")) else []
    while uris and (body := store.get(uri := uris.pop())) is not None:
        metadata: Metadata = codec.parse(gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body, uri)
        yield metadata
        uris = uris or [entry["metadata-file"] for entry in metadata.get("metadata-log", ())]


def history(
    files: Iterable[Metadata], commits: Sequence[LandedBatch], checked: int | None
) -> TargetHistory | None:
    """Follows the current snapshot's ancestors back to one of the commits, or to the snapshot that was checked.

    An expired ancestor is looked up in the earlier metadata files. Returns None if there is no table.
    """
    files = iter(files)
    if (metadata := next(files, None)) is None:
        return None
    snapshots, current = _snapshots(metadata), metadata.get("current-snapshot-id")
    current = None if current == -1 else current
    later_commits = {commit.snapshot_id: commits[index + 1 :] for index, commit in enumerate(commits)}
    if checked:
        later_commits[checked] = ()
    snapshot_id, oldest_ms = current, inf
    while commits and snapshot_id is not None:
        while (
            snapshot_id not in later_commits
            and snapshot_id not in snapshots
            and (earlier := next(files, None))
        ):
            snapshots |= _snapshots(earlier)
        snapshot = snapshots.get(snapshot_id, {})
        # An append that was put on top of another writer's commit has a new id, and names the one it copies.
        for known in (snapshot_id, int(snapshot.get("summary", {}).get("source-snapshot-id", 0))):
            if known in later_commits:
                return TargetHistory(current, later_commits[known])
        snapshot_id, oldest_ms = snapshot.get("parent-snapshot-id"), snapshot.get("timestamp-ms", oldest_ms)
    # The ancestry has none of the commits. It shows a rollback only if it reaches back to before one of them.
    undone = [commit for commit in commits if oldest_ms < commit.at.timestamp() * 1000]
    return TargetHistory(current, undone, is_traced=bool(undone or not commits))


def _snapshots(metadata: Metadata) -> dict[int, Metadata]:
    return {snapshot["snapshot-id"]: snapshot for snapshot in metadata.get("snapshots", ())}
