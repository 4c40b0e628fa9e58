"""A source that is a table of the Data Catalog."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from aws_cdk.aws_s3 import IBucket

from dqgate import Contract
from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.datasets import catalog
from dqgate_cdk.datasets.catalog import GlueDatabase, GlueTable
from dqgate_cdk.datasets.kinds import BatchLimits, SourceKind
from dqgate_cdk.iam.data_access import allow_folders, allow_reading_table
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import TableSourceSettings
from dqgate_runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TableSourceKind(SourceKind):
    """See `Source.table`."""

    table: CatalogTable = field()
    predicate: str | None
    limits: BatchLimits
    exists_at_deploy: bool
    """False for a table that is only named, which a job may have yet to create."""

    @classmethod
    def of(
        cls,
        table: GlueTable | str,
        database: GlueDatabase | str | None,
        bucket: IBucket | None,
        prefix: str | None,
        predicate: str | None,
        limits: BatchLimits,
    ) -> TableSourceKind:
        """Fills in what the user left out from the table's construct."""
        named = catalog.catalog_table(table, database)
        own_folder = catalog.folder_of(table)
        if bucket is None and own_folder:
            bucket, prefix = own_folder.bucket, own_folder.prefix if prefix is None else prefix
        if bucket is None and not named.table_bucket:
            raise InputError(
                f"Table {named.name}: pass bucket=, where its files lie, so that they can be read."
            )
        given: list[Any] = [table, database or getattr(table, "database", None)]
        return cls(
            folder=S3Folder.of(bucket, prefix or "") if bucket and not named.table_bucket else None,
            table=named,
            schema=catalog.schema_of(table),
            dependencies=[part for part in given if hasattr(part, "node")],
            predicate=predicate,
            limits=limits,
            exists_at_deploy=not isinstance(table, str),
        )

    def bind(self, permissions: Permissions, contract: Contract | None = None) -> TableSourceSettings:
        if self.folder:
            allow_folders(permissions, [self.folder], write=False)
        allow_reading_table(permissions, self.table)
        max_files, max_bytes = self.limits.for_batches_of(contract)
        return TableSourceSettings(
            database=self.table.database,
            table=self.table.name,
            predicate=self.predicate,
            max_files=max_files,
            max_bytes=max_bytes,
        )
