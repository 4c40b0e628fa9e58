"""Picks a batch's files from a listing. A listing can have millions, so it is streamed and never held whole."""

from __future__ import annotations

import heapq
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from math import ceil

from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.aws import error_code
from dqgate_runtime.data.files import (
    BATCH_FOLDER,
    is_data_file,
    partition_values,
    refuse_part_of_table,
    required_marker,
    table_folder_error,
    table_of,
)
from dqgate_runtime.errors import InputError

_values_of_folder = lru_cache(partition_values)


def data_objects(
    listed: Iterable[SourceObject], root: str, pattern: str | None = None
) -> Iterator[SourceObject]:
    """Leaves out markers and work in progress, and refuses a table's folder. `listed` must be in S3's order."""

    def path_of(file: SourceObject) -> str:
        return file.uri.removeprefix(root)

    def marker_of(file: SourceObject) -> str | None:
        return required_marker(path_of(file)) if BATCH_FOLDER in file.uri else None

    # Another contract's target can be this one's source. Its batch counts once its marker is there.
    for marker, files in groupby(_outside_tables(listed, root), marker_of):
        complete = _if_listed(files, root + marker) if marker else files  # noqa: B031 (one or the other)
        yield from (file for file in complete if is_data_file(path_of(file), pattern))


def require_outside_tables(store: ObjectStore, root: str, *, itself: bool = False) -> None:
    """Refuses a source that is part of a table whose metadata its own listing would not show."""

    def list_under(folder: str) -> Iterator[str]:
        try:
            yield from (file.uri for file in store.under(folder))
        except Exception as error:
            # A bucket's owner may have shared only the source's own prefix.
            if error_code(error) != "AccessDenied":
                raise

    refuse_part_of_table(root, list_under, itself=itself)


def _outside_tables(listed: Iterable[SourceObject], root: str) -> Iterator[SourceObject]:
    for file in listed:
        if table := table_of(file.uri.removeprefix(root)):
            raise table_folder_error(table[0], root + table[1])
        yield file


def _if_listed(files: Iterable[SourceObject], marker_uri: str) -> list[SourceObject]:
    listed = list(files)
    return listed if any(file.uri == marker_uri for file in listed) else []


def with_folder_values(file: SourceObject, root: str) -> SourceObject:
    values = _values_of_folder(file.uri[len(root) : file.uri.rfind("/") + 1])
    return SourceObject(file.uri, file.etag, file.size, values, file.modified_at) if values else file


def oldest_within(
    files: Iterable[SourceObject],
    max_files: int,
    max_bytes: int,
    always: Collection[str],
    tried: Iterable[SourceObject],
) -> tuple[list[SourceObject], int]:
    """Returns the oldest files that fit the caps, and how many files there are in all.

    A backlog is split evenly, or a rule such as `RowCount` would refuse its short tail. It takes at least one file, and
    every file whose URI is in `always`, whatever the caps say. A file is as old as its version that was `tried`.
    """
    earlier = {file.uri: file.arrival_order for file in tried}
    chosen: list[SourceObject] = []
    total = total_bytes = 0

    def others() -> Iterator[SourceObject]:
        nonlocal total, total_bytes
        for file in files:
            total, total_bytes = total + 1, total_bytes + file.size
            if file.uri in always:
                chosen.append(file)
            else:
                yield file

    oldest = heapq.nsmallest(max_files, others(), key=lambda file: earlier.get(file.uri, file.arrival_order))
    size = sum(file.size for file in chosen)
    by_count, by_size = ceil(total / max_files), ceil(total_bytes / max_bytes)
    for file in oldest:
        has_share = len(chosen) * by_count >= total or (by_size > 1 and size * by_size >= total_bytes)
        size += file.size
        if chosen and (has_share or size > max_bytes):
            break
        chosen.append(file)
    return chosen, total


def partition_of(file: SourceObject, partition_by: Sequence[str]) -> Hashable:
    """Returns a value shared by the files that load one partition of the target, as far as their folders tell.

    It is empty for a file outside any `key=value` folder, which could load any partition.
    """
    values = {key.lower(): value for key, value in file.partition.items()}
    keys = {name.lower() for name in partition_by}
    return frozenset((key, values[key]) for key in (keys if keys <= values.keys() else values))


def successors(files: Iterable[SourceObject], refused: Sequence[SourceObject]) -> Iterator[SourceObject]:
    """Yields what lies where the refused files were: under their names, or in their partitions."""
    uris = {file.uri for file in refused}
    partitions = {frozenset(file.partition.items()) for file in refused if file.partition}
    return (file for file in files if file.uri in uris or frozenset(file.partition.items()) in partitions)


def is_of_same_series(uri: str, other: str) -> bool:
    """Tells whether two names differ only in the values of their numbers, as those of daily deliveries do."""
    texts, others = (re.split(r"[0-9]+", name) for name in (uri, other))
    numbers, theirs = ([*map(int, re.findall(r"[0-9]+", name))] for name in (uri, other))
    return texts == others and numbers != theirs


def under_prefixes(files: Iterable[SourceObject], root: str, prefixes: Sequence[str]) -> list[SourceObject]:
    """Returns the files that a backfill names. A prefix without any is a mistake."""
    starts = tuple(prefix if prefix.startswith("s3://") else root + prefix.lstrip("/") for prefix in prefixes)
    found = [file for file in files if file.uri.startswith(starts)]
    for start in starts:
        if not any(file.uri.startswith(start) for file in found):
            raise InputError(f"--backfill names {start}, and the source, {root}, has no data there.")
    return found
