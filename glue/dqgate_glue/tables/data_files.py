"""Finds the data files that an Iceberg table's commits have added and removed, and commits the reverse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dqgate_glue.journal.records import StagedBranch
from dqgate_glue.tables.iceberg import ROLLBACK_PROPERTY, IcebergTable


@dataclass
class FileChanges:
    """What some commits come to, as Iceberg's data files by their paths."""

    added: dict[str, Any] = field(default_factory=dict)
    removed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, table: IcebergTable, commits: Iterable[StagedBranch]) -> FileChanges | None:
        """Takes commits oldest first. Returns None if one has expired, or its effect depends on delete files."""
        changes, io = cls(), table.io()
        for commit in commits:
            if (snapshots := table.snapshots_between(commit.base, commit.head)) is None:
                return None
            for snapshot in reversed(snapshots):
                summary, removed = snapshot.summary(), _by_path(snapshot.removedDataFiles(io))
                # A file that came back would be newer than its delete files, which then no longer apply to it.
                has_deletes = any(
                    int(summary.get(f"{kind}-delete-files") or 0) for kind in ("total", "removed")
                )
                if summary.get("added-delete-files") or (removed and has_deletes):
                    return None
                changes.removed |= {path: file for path, file in removed.items() if path not in changes.added}
                changes.added = {path: file for path, file in changes.added.items() if path not in removed}
                changes.added |= _by_path(snapshot.addedDataFiles(io))
            # Once the snapshot before it has expired, the files that it removed may be gone.
            if changes.removed and commit.base and not table.has_snapshot(commit.base):
                return None
        return changes

    def are_intact(self, table: IcebergTable, snapshot_id: int) -> bool:
        """Tells whether a snapshot has each added file with all its rows, and none of the removed ones."""
        tasks = {task.file().path(): task for task in _each(table.scan_tasks(snapshot_id))}
        return tasks.keys().isdisjoint(self.removed) and all(
            path in tasks and tasks[path].deletes().isEmpty() for path in self.added
        )

    def reverse(self, table: IcebergTable, branch: str, rollback_id: str) -> None:
        """Commits to a branch the removal of the added files, and the return of the removed ones."""
        update = table.file_update(branch)
        update.set(ROLLBACK_PROPERTY, rollback_id)
        for file in self.added.values():
            update.deleteFile(file)
        for file in self.removed.values():
            update.addFile(file)
        update.commit()


def rolled_back_between(table: IcebergTable, earlier: int, later: int) -> list[str]:
    """Returns the paths of the files that rollbacks have taken out between two snapshots."""
    snapshots, io = table.snapshots_between(earlier, later) or (), table.io()
    rollbacks = (snapshot for snapshot in snapshots if snapshot.summary().get(ROLLBACK_PROPERTY))
    return [path for snapshot in rollbacks for path in _by_path(snapshot.removedDataFiles(io))]


def is_reversed(table: IcebergTable, before: int | None, after: int, now: int) -> bool:
    """Tells whether a later rollback has undone any of the changes between the first two snapshots."""
    snapshots, io = table.snapshots_between(after, now) or (), table.io()
    if not (rollbacks := [snapshot for snapshot in snapshots if snapshot.summary().get(ROLLBACK_PROPERTY)]):
        return False
    old, new = _files_at(table, before), _files_at(table, after)
    return any(
        _by_path(rollback.removedDataFiles(io)).keys() & (new - old)
        or _by_path(rollback.addedDataFiles(io)).keys() & (old - new)
        for rollback in rollbacks
    )


def rewritten_between(table: IcebergTable, earlier: int | None, later: int) -> set[str] | None:
    """Returns the paths of the files whose rows may have moved to others. None if a snapshot has expired."""
    if (snapshots := table.snapshots_between(earlier, later)) is None:
        return None
    io = table.io()
    rewrites = (
        snapshot
        for snapshot in snapshots
        if snapshot.summary().get("added-data-files") and not snapshot.summary().get(ROLLBACK_PROPERTY)
    )
    return {path for snapshot in rewrites for path in _by_path(snapshot.removedDataFiles(io))}


def appended_between(table: IcebergTable, earlier: int | None, later: int) -> list[str]:
    """Returns the paths of the files that were appended between two snapshots, unless one of those has expired."""
    if earlier is None:  # however the table was first filled
        return sorted(_files_at(table, later))
    snapshots, io = table.snapshots_between(earlier, later) or (), table.io()
    appends = (snapshot for snapshot in snapshots if snapshot.operation() == "append")
    return [path for snapshot in appends for path in _by_path(snapshot.addedDataFiles(io))]


def files_of_new_rows(table: IcebergTable, earlier: int, later: int) -> set[str] | None:
    """Returns the paths of the files whose rows came after a snapshot. None if some may hold older rows too."""
    io = table.io()
    new: set[str] = set()
    for snapshot in reversed(table.snapshots_between(earlier, later) or ()):
        added, removed = (
            set(_by_path(snapshot.addedDataFiles(io))),
            set(_by_path(snapshot.removedDataFiles(io))),
        )
        if not added or snapshot.summary().get(ROLLBACK_PROPERTY):  # which only returns files as they were
            continue
        operation, deletes = snapshot.operation(), set(_by_path(snapshot.addedDeleteFiles(io)))
        if operation == "replace" and removed.isdisjoint(new):
            continue
        if operation != "append" and not ((removed or deletes) and removed <= new):
            return None
        # An update can leave a row's file in place, and mark the row as deleted. That file must be new too.
        tasks = _each(table.scan_tasks(snapshot.snapshotId())) if deletes else ()
        if any(task.file().path() not in new and deletes & _by_path(task.deletes()).keys() for task in tasks):
            return None
        new |= added
    return new


def _files_at(table: IcebergTable, snapshot_id: int | None) -> set[str]:
    if snapshot_id is None or not table.has_snapshot(snapshot_id):
        return set()
    return {task.file().path() for task in _each(table.scan_tasks(snapshot_id))}


def _by_path(files: Any) -> dict[str, Any]:
    return {file.path(): file for file in _each(files)}


def _each(iterable: Any) -> Iterator[Any]:
    iterator = iterable.iterator()
    while iterator.hasNext():
        yield iterator.next()
