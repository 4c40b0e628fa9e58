"""Lets the hub skip an ETL run that would find nothing to do.

A run notes the version of its source before it selects a batch. If it then leaves no work behind, it stores that
version. Before it starts the next run, the hub compares it with the present one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from dqgate_runtime import codec
from dqgate_runtime.aws import Clients, S3Uri
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.table import item_key

MAX_LISTED = 20_000
"""A source with more files or partitions than this is not cheap to look at."""

_KEY = "idle"


@dataclass(frozen=True)
class Place:
    """A folder or a file in S3, or a table of the Data Catalog as `DATABASE.TABLE`."""

    name: str
    start_after: str = ""
    """For a folder, the key under it at which a listing begins."""

    def version(self, clients: Clients) -> str | None:
        """Returns a text that changes whenever the data does, or None if there is no cheap one."""
        if self.name.startswith("s3://"):
            return _folder_version(clients, self.name, self.start_after)
        database, _, name = self.name.partition(".")
        try:
            table = clients.glue.get_table(DatabaseName=database, Name=name)["Table"]
        except clients.glue.exceptions.EntityNotFoundException:
            return "absent"
        return table.get("Parameters", {}).get("metadata_location") or _hive_version(clients, database, table)


@dataclass(frozen=True)
class Sighting:
    """A place, and the version that it had."""

    place: Place
    version: str | None

    @classmethod
    def of(cls, place: Place, clients: Clients) -> Sighting:
        return cls(place, place.version(clients))

    def is_current(self, clients: Clients) -> bool:
        return self.version is not None and self.place.version(clients) == self.version


@dataclass(frozen=True)
class IdleNote:
    """Says that another run would change nothing, as long as these things stay as they are."""

    run_id: str
    until: datetime
    source: Sighting
    target: tuple[Sighting, ...] = ()
    """The places at which the job would find that its target was rolled back, dropped or emptied."""
    waived: tuple[str, ...] = ()

    def save(self, gate: Gate) -> None:
        gate.table.write(gate.table.update(item_key(gate.id, _KEY), {"state": {"S": codec.dumps(self)}}))

    @classmethod
    def load(cls, gate: Gate) -> IdleNote | None:
        item, what = gate.table.get(item_key(gate.id, _KEY)), f"The idle note of gate {gate.id}"
        return codec.decode(cls, codec.parse(item["state"]["S"], what), what) if item else None


def _folder_version(clients: Clients, uri: str, start_after: str = "") -> str | None:
    bucket, prefix = S3Uri.parse(uri)
    start: Any = {"StartAfter": prefix + start_after} if start_after else {}
    pages = clients.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **start)
    # The time counts, as a discarded file that is uploaded again is new even with the same ETag.
    files = (
        (file["Key"], file["ETag"], file["LastModified"].timestamp())
        for page in pages
        for file in page.get("Contents", ())
    )
    listed = list(islice(files, MAX_LISTED + 1))
    return codec.digest(listed) if len(listed) <= MAX_LISTED else None


def _hive_version(clients: Clients, database: str, table: Mapping[str, Any]) -> str | None:
    storage = table.get("StorageDescriptor", {})
    folder = storage.get("Location", "").rstrip("/") + "/"
    pages = clients.glue.get_paginator("get_partitions").paginate(
        DatabaseName=database, TableName=table["Name"], ExcludeColumnSchema=True
    )
    found = (partition for page in pages for partition in page["Partitions"])
    keys = table.get("PartitionKeys")
    partitions = sorted(
        (own.get("Location", ""), codec.digest([partition["Values"], own.get("SerdeInfo")]))
        for partition in islice(found if keys else (), MAX_LISTED + 1)
        for own in [partition.get("StorageDescriptor", {})]
    )
    is_in_one_folder = folder.startswith("s3://") and all(place.startswith(folder) for place, _ in partitions)
    files = _folder_version(clients, folder) if is_in_one_folder and len(partitions) <= MAX_LISTED else None
    return files and codec.digest([storage, table.get("Parameters"), keys, partitions, files])
