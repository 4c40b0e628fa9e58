"""Dates the files that come again, since in a merge a file's time decides which version of a row stays.

A file that has not landed keeps the time of its first version, so that it cannot undo the files that came meanwhile.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from dqgate_glue.objects import SourceObject


def with_first_times(
    files: Sequence[SourceObject], known: Mapping[str, SourceObject], tried: Sequence[SourceObject]
) -> list[SourceObject]:
    """Dates back each content that is `known` under its name, or that was `tried` under another."""
    names, contents = {file.uri for file in files}, {file.content for file in files}
    left = [file for file in tried if file.content and file.uri not in names]
    # A file that has gone may be here too, mended and under a new name. The files after it must not get ahead of it.
    gap = min((file.arrival_order for file in left if file.content not in contents), default=None)
    renamed = {file.content: file for file in left if not gap or file.arrival_order < gap}

    def first(file: SourceObject) -> SourceObject:
        earlier = known.get(file.uri)
        return earlier if earlier and earlier.content == file.content else renamed.get(file.content, file)

    return [replace(file, modified_at=first(file).modified_at) for file in files]


def with_mended_in_place(
    files: Sequence[SourceObject], landed: Collection[str], tried: Sequence[SourceObject]
) -> list[SourceObject]:
    """Dates each mended file just after its version that was `tried`.

    The next version of a name that has `landed` is a later delivery, as the next `latest.csv` is.
    """
    earlier = {file.uri: file for file in tried if file.uri not in landed}
    return [
        replace(file, modified_at=old.modified_at + timedelta(microseconds=1))
        if (old := earlier.get(file.uri)) and old.modified_at and not file.is_version(old)
        else file
        for file in files
    ]
