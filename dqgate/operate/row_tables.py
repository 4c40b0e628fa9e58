"""Finds, counts and reads a contract's quarantined and held rows, and those of its landed breaches."""

from __future__ import annotations

import gzip
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dqgate.operate.account import DeployedContract, Json
from dqgate_runtime import names
from dqgate_runtime.aws import Clients, S3Uri
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.record import GateState

if TYPE_CHECKING:
    import pyarrow as pa
    from types_boto3_s3 import S3Client

RowTableKind = Literal["quarantine", "holding", "landed"]


@dataclass(frozen=True)
class FoundTable:
    """An Iceberg table in the Data Catalog, as it was when it was found."""

    clients: Clients
    name: str
    """`database.table`"""
    metadata_uri: str

    def count(self) -> int:
        """Counts the rows from the table's metadata, and so needs no right to read them."""
        snapshot = current_snapshot(read_metadata(self.clients.s3, self.metadata_uri))
        totals = snapshot["summary"] if snapshot else {}
        # Athena's DELETE and UPDATE leave the old rows in their files, and note their positions.
        return max(0, int(totals.get("total-records", 0)) - int(totals.get("total-position-deletes", 0)))

    def read(self) -> pa.RecordBatchReader:
        from dqgate.operate import iceberg_rows  # it needs the `local` extra

        return iceberg_rows.read(self.clients.s3, self.metadata_uri)


@dataclass(frozen=True)
class _RowsAtFault(FoundTable):
    """Those rows of some batches that broke a rule."""

    batch_ids: tuple[str, ...]

    def count(self) -> int:
        return sum(batch.num_rows for batch in self.read())

    def read(self) -> pa.RecordBatchReader:
        rows = super().read()
        import pyarrow as pa
        import pyarrow.compute as pc

        is_of_batches = pc.field("dqgate_batch_id").isin(pa.array(self.batch_ids, pa.string()))
        at_fault = is_of_batches & (pc.list_value_length(pc.field("dqgate_failed_rules")) > 0)
        parts = (pa.Table.from_batches([batch]).filter(at_fault) for batch in rows)
        return pa.RecordBatchReader.from_batches(
            rows.schema, (batch for part in parts for batch in part.to_batches())
        )


def landed_breaches(table: FoundTable, state: GateState) -> FoundTable:
    """Narrows the table of landed rows to the offending ones of the breaches that still stand."""
    ids = tuple(breach.batch_id for breach in state.landed_breaches if breach.batch_id)
    return _RowsAtFault(table.clients, table.name, table.metadata_uri, ids)


def find(clients: Clients, database: str, name: str) -> FoundTable | None:
    """Returns None if there is no such table. A job makes each table when it first has a row for it."""
    try:
        table = clients.glue.get_table(DatabaseName=database, Name=name)["Table"]
    except clients.glue.exceptions.EntityNotFoundException:
        return None
    if "metadata_location" not in table.get("Parameters", {}):
        raise UnfinishedError(
            f"{database}.{name} has lost its metadata_location, as happens when a crawler or CloudFormation "
            "updates an Iceberg table. Restore the parameter from `aws glue get-table-versions`."
        )
    return FoundTable(clients, f"{database}.{name}", table["Parameters"]["metadata_location"])


def of(contract: DeployedContract, kind: RowTableKind) -> FoundTable | None:
    return find(contract.clients, contract.hub.database, names.row_table(contract.id, kind))


def read_metadata(s3: S3Client, uri: str) -> Json:
    """Reads an Iceberg table's metadata file, which describes the table and holds no value from a row."""
    bucket, key = S3Uri.parse(uri)
    body = s3.get_object(Bucket=bucket, Key=key)["Body"].read()
    metadata: Json = json.loads(gzip.decompress(body) if key.endswith(".gz.metadata.json") else body)
    return metadata


def current_snapshot(metadata: Json) -> Json | None:
    snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in metadata.get("snapshots", ())}
    return snapshots.get(metadata.get("current-snapshot-id"))


def column_names(metadata: Json) -> list[str]:
    schemas = {schema["schema-id"]: schema for schema in metadata.get("schemas", ())}
    current = schemas.get(metadata.get("current-schema-id")) or metadata.get("schema", {})
    return [field["name"] for field in current.get("fields", ())]
