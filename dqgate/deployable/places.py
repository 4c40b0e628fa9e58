"""Where data lies, and which data overlaps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any, Generic, TypeVar

from dqgate_runtime.data.files import data_files

UNKNOWN = "${"
"""Begins a part of a name that only the deployment fills in, such as a CDK token."""

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """A source, a target or a catalog table."""

    location: str | None = None
    """The `s3://` folder of its files, which ends in a slash."""
    table: str | None = None
    """`DATABASE.TABLE`, if it is in the Data Catalog."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other props of its `Source` or `Target`."""
    is_target: bool = False

    def is_read_by(self, reader: Dataset) -> bool:
        """Tells whether a reader takes this data: as the same table, or as the files in its folder."""
        if self.table and reader.table:
            return self.table.lower() == reader.table.lower()
        folder, read = str(self.location), str(reader.location)
        if any(each.table and str(each.location).count("/") == 3 for each in (self, reader)):
            return False  # A table's bucket alone does not say where its files are.
        return read.startswith(folder) or (not reader.table and folder.startswith(read))

    def holds_all_of(self, inner: Dataset) -> bool:
        """Tells whether this source surely holds all of another."""
        # A pattern is for a file's name in any sub-folder. Only its `*` can stand for a wildcard of another.
        wide, narrow = (each.options.get("pattern") or "*" for each in (self, inner))
        if wide not in ("*", narrow) and (
            "?" in wide or "[" in wide + narrow or not fnmatchcase(narrow, wide)
        ):
            return False
        filters = {key: self.options[key] for key in ("date_prefix", "predicate") if self.options.get(key)}
        if (self.table or self.location) == (inner.table or inner.location):
            return all(inner.options.get(key) == value for key, value in filters.items())
        folder, below = str(self.location), str(inner.location)
        if filters or self.table or inner.table or not below.startswith(folder):
            return False
        return UNKNOWN not in below[len(folder) :] and bool(data_files([below[len(folder) :] + "file"]))


class Places(Generic[T]):
    """Things by the table and the folder of their data, so that none is compared with all the others."""

    def __init__(self, things: Iterable[tuple[Dataset, T]] = ()) -> None:
        self._at: dict[str, list[T]] = defaultdict(list)
        self._under: dict[str, list[T]] = defaultdict(list)
        for data, thing in things:
            self.add(data, thing)

    def add(self, data: Dataset, thing: T) -> None:
        for place in filter(None, (data.table and data.table.lower(), data.location)):
            self._at[place].append(thing)
        for folder in _folders_above(data):
            self._under[folder].append(thing)

    def near(self, data: Dataset) -> Iterator[T]:
        """Yields those with the same table, or with a folder that holds this one or lies in it. Some come twice."""
        for place in (str(data.table).lower(), *_folders_above(data)):
            yield from self._at.get(place, ())
        yield from self._under.get(str(data.location), ()) if not data.table else ()


def _folders_above(data: Dataset) -> Iterator[str]:
    """Yields a dataset's folder, and each that holds it."""
    return accumulate(f"{name}/" for name in str(data.location).split("/")[:-1])
