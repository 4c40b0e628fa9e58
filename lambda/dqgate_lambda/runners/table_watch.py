"""Sees when a catalog table changes, by its definition, its Iceberg snapshot, and events or a listing."""

from __future__ import annotations

import gzip
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from botocore.exceptions import ClientError

from dqgate_lambda.runners import table_files
from dqgate_lambda.runners.table_files import Partitions
from dqgate_lambda.services import HubContract
from dqgate_runtime import codec
from dqgate_runtime.aws import Clients, S3Uri, error_code
from dqgate_runtime.gate import predicates, transitions
from dqgate_runtime.gate.record import GateRecord, TableVersion

_CHANGED = "The table changed"


class TableWatch:
    """Tells a catalog contract's gate of each change to its table."""

    def __init__(self, contract: HubContract, clients: Clients) -> None:
        self._gate, self._clients = contract.gate, clients
        (self._source,) = contract.registration.request["DataSource"].values()
        self._database: Any = {
            key: self._source[key] for key in ("CatalogId", "DatabaseName") if key in self._source
        }

    def definition(self) -> Mapping[str, Any]:
        """Returns the table as the catalog describes it, or nothing if it is not there."""
        glue = self._clients.glue
        try:
            return glue.get_table(Name=self._source["TableName"], **self._database)["Table"]
        except glue.exceptions.EntityNotFoundException:
            return {}

    def look(self, *, before_a_run: bool = False) -> TableVersion:
        """Compares the table with how it was last seen, and returns how it is known to be."""
        state = self._gate.state()
        seen = state.table
        is_known_to_have_changed = state.holding("change") and (
            transitions.note_change(state, self._now(), _CHANGED, [{}]) == state
        )
        if seen and is_known_to_have_changed and not before_a_run:
            return seen
        version, partitions = self._compared_with(seen, before_a_run)
        contents = seen.contents if seen else None
        if before_a_run:
            contents, written = self._contents(version)
            # The new hash hides these writes from the next consumer, and the run may judge other partitions.
            if seen and seen.contents not in (None, contents):
                starts = [run.started_at for run in (*state.running, *(end.run for end in state.ended))]
                partitions += [one for one, at in written if starts and max(starts) < at]
        version = replace(version, contents=contents)
        changed, now = self._within_contract(partitions) if seen else [], self._now()

        def note(record: GateRecord) -> GateRecord:
            state = replace(record.state, table=version)
            return replace(record, state=transitions.note_change(state, now, _CHANGED, changed))

        if version != seen:
            self._gate.change("data_changed", note)
        return version

    def look_ahead_of_events(self) -> None:
        """Sees a write whose event has yet to come, as a consumer may ask the moment that its load has ended."""
        state = self._gate.state()
        seen = state.table
        # Once a change is known, events are left to say which partitions a run has to cover.
        if (
            seen
            and seen.contents
            and not state.holding("change")
            and self._contents(seen)[0] != seen.contents
        ):
            self._gate.note_change(self._now(), _CHANGED)

    def on_event(self, event: Mapping[str, Any]) -> None:
        """Takes an event of S3 about an object, or of Glue about the table or its partitions."""
        detail, is_about_an_object = event["detail"], event["source"] == "aws.s3"
        seen = self._gate.state().table
        table = (is_about_an_object and seen) or self.look()
        if table.metadata:  # Iceberg's files count only once they are committed, which the look has seen
            if seen is None and self._gate.state().verdict is None:  # unless it had nothing to compare with
                self._gate.note_change(datetime.fromisoformat(event["time"]), _CHANGED)
            return
        if is_about_an_object:
            partitions = table_files.partition_of_object(
                table, detail["bucket"]["name"], detail["object"]["key"]
            )
        else:
            partitions = [_partition_named(table, text) for text in detail.get("changedPartitions") or [""]]
        if partitions := self._within_contract(partitions):
            self._gate.note_change(datetime.fromisoformat(event["time"]), _CHANGED, partitions)

    def _now(self) -> datetime:
        return self._gate.clock().replace(microsecond=0)

    def _within_contract(self, partitions: Partitions) -> Partitions:
        own = self._source.get("AdditionalOptions", {}).get("pushDownPredicate")
        return [one for one in partitions if not own or predicates.selects(own, one) is not False]

    def _contents(self, table: TableVersion) -> tuple[str | None, list[tuple[dict[str, str], datetime]]]:
        """Hashes the files and partitions of which only events tell, as far as the contract is about them.

        Also returns when each partition was last written.
        """
        if table.metadata or not table.location.startswith("s3"):
            return None, []
        # With a listing of its own, a table's files have been compared already.
        objects = None if table.files else table_files.objects_of(self._clients.s3, table)
        bucket, parts = S3Uri.parse(table.location).bucket, defaultdict(list)
        times = defaultdict(list)
        for one in objects or ():
            (partition,) = table_files.partition_of_object(table, bucket, one["Key"])
            parts[tuple(partition.items())].append(f"{one['Key']} {one['ETag']}")
            times[tuple(partition.items())].append(one["LastModified"])
        for values, location in self._partitions() if table.partition_keys else ():
            parts[tuple(zip(table.partition_keys, values, strict=False))].append(location)
        judged = [
            (part, sorted(found)) for part, found in parts.items() if self._within_contract([dict(part)])
        ]
        # Without a hash, no consumer waits for a listing that would not end.
        digest = codec.digest(sorted(judged)) if table.files or objects is not None else None
        return digest, [(dict(part), max(found)) for part, found in times.items()]

    def _partitions(self) -> list[tuple[list[str], str]]:
        """Returns each partition's values and location, or none if they cannot all be listed."""
        found: list[tuple[list[str], str]] = []
        pages = self._clients.glue.get_paginator("get_partitions").paginate(
            TableName=self._source["TableName"], ExcludeColumnSchema=True, **self._database
        )
        try:
            for one in (partition for page in pages for partition in page["Partitions"]):
                found.append((one["Values"], one.get("StorageDescriptor", {}).get("Location", "")))
                if len(found) > table_files.MAX_LISTED:
                    return []
        except ClientError as error:
            if error_code(error) not in ("AccessDeniedException", "EntityNotFoundException"):
                raise
            return []
        return found

    def _compared_with(
        self, seen: TableVersion | None, before_a_run: bool
    ) -> tuple[TableVersion, Partitions]:
        """Returns the table's version, and where it may have other rows than when it was seen."""
        version = _version_of(self.definition())
        is_same_table = seen is not None and seen.definition == version.definition
        if not version.metadata:
            files, partitions = table_files.listed(
                self._clients.s3, version, seen.files if seen else None, try_again=before_a_run
            )
            return replace(version, files=files), partitions if is_same_table else [{}]
        if seen and is_same_table and seen.metadata == version.metadata:
            return seen, []
        metadata = self._iceberg_metadata(version.metadata)
        if metadata is None:
            return version, [{}]
        version = replace(version, snapshot=metadata.get("current-snapshot-id"))
        return version, [] if seen and is_same_table and _has_same_rows(metadata, seen.snapshot) else [{}]

    def _iceberg_metadata(self, uri: str) -> Mapping[str, Any] | None:
        """Returns None where the hub may not read the file. Then every commit counts as a change."""
        bucket, key = S3Uri.parse(uri)
        if bucket.endswith("--table-s3"):  # S3 Tables has an API of its own
            return None
        try:
            content = self._clients.s3.get_object(Bucket=bucket, Key=key)["Body"].read()
        except ClientError:
            return None
        metadata: Mapping[str, Any] = json.loads(gzip.decompress(content) if ".gz" in key else content)
        return metadata


def columns_of(table: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Returns a catalog table's columns, without those that Iceberg has dropped and still lists."""
    listed = (*table.get("StorageDescriptor", {}).get("Columns", ()), *table.get("PartitionKeys", ()))
    return [one for one in listed if one.get("Parameters", {}).get("iceberg.field.current") != "false"]


def _version_of(table: Mapping[str, Any]) -> TableVersion:
    storage, keys = table.get("StorageDescriptor", {}), table.get("PartitionKeys", ())
    metadata = table.get("Parameters", {}).get("metadata_location")
    # An Iceberg column that is dropped and added again is empty, and has another id.
    columns = [
        (column["Name"], column.get("Type"), column.get("Parameters", {}).get("iceberg.field.id"))
        for column in columns_of(table)
    ]
    reading = None if metadata else storage.get("SerdeInfo")
    location = storage.get("Location") or ""
    if location.endswith(
        "-__PLACEHOLDER__"
    ):  # as Spark registers a table that Hive cannot read, such as Delta's
        location = storage.get("SerdeInfo", {}).get("Parameters", {}).get("path", "")
    return TableVersion(
        definition=codec.digest([table.get("CreateTime"), storage.get("Location"), columns, reading]),
        location=location,
        partition_keys=tuple(key["Name"].lower() for key in keys),
        metadata=metadata,
    )


def _has_same_rows(metadata: Mapping[str, Any], seen_snapshot: int | None) -> bool:
    """Tells whether nothing but compaction, which Iceberg calls `replace`, has followed a snapshot."""
    snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in metadata.get("snapshots", ())}
    current = metadata.get("current-snapshot-id")
    while current != seen_snapshot:
        snapshot = snapshots.pop(current, {})
        if snapshot.get("summary", {}).get("operation") != "replace":
            return False
        current = snapshot.get("parent-snapshot-id")
    return True


def _partition_named(table: TableVersion, text: str) -> dict[str, str]:
    """Reads a partition as Glue's event writes it, such as `[2026, 03]`. Returns an empty one in doubt."""
    values = text.removeprefix("[").removesuffix("]").split(", ")
    is_whole = bool(text) and len(values) == len(table.partition_keys)
    return dict(zip(table.partition_keys, values, strict=True)) if is_whole else {}
