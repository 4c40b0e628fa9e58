"""What a contract reads: the public `Source`, and a `SourceKind` for each of its methods."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aws_cdk import Duration
from aws_cdk.aws_s3 import IBucket
from constructs import IConstruct

from dqgate import Contract
from dqgate.deployable.datasets import FileSourceOptions, SourceOptions
from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.core.props import as_timedelta
from dqgate_cdk.datasets import catalog
from dqgate_cdk.datasets.catalog import GlueDatabase, GlueTable
from dqgate_cdk.iam.data_access import allow_folders, allow_reading_table
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import (
    DEFAULT_MAX_BYTES,
    DEFAULT_MAX_FILES,
    S3SourceSettings,
    SourceSettings,
    TableSourceSettings,
)
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SourceKind(SourceOptions, ABC):
    """What every kind of source provides. A new kind is a subclass, and a method of `Source` that makes it."""

    folder: S3Folder | None
    """Where its files lie. S3 Tables keeps them out of sight."""
    table: CatalogTable | None = None
    schema: Mapping[str, str] | None = None
    """The type of each column, if synth knows them."""
    dependencies: Sequence[IConstruct] = ()
    """The constructs that create its table and database."""

    @abstractmethod
    def bind(self, permissions: Permissions, contract: Contract | None = None) -> SourceSettings:
        """Grants reading the source, and returns what the job is told about it.

        `contract` is the one whose batches come from this source. A dataset that is read whole has none.
        """

    def _limits(self, contract: Contract | None) -> tuple[int, int]:
        """Returns `max_files` and `max_bytes` with their defaults."""
        if contract is None:
            self.check_read_whole()
        return self.max_files or DEFAULT_MAX_FILES, self.max_bytes or DEFAULT_MAX_BYTES


@dataclass(frozen=True)
class Source:
    """A dataset that a contract reads. Make one with `Source.s3` or `Source.table`."""

    kind: SourceKind
    """What a contract binds, for its grants and settings. :meta private:"""

    @staticmethod
    def s3(
        bucket: IBucket,
        prefix: str = "",
        *,
        format: FileFormat | None = None,
        csv: CsvOptions | None = None,
        pattern: str | None = None,
        max_files: int | None = None,
        max_bytes: int | None = None,
        date_prefix: str | None = None,
        lookback: Duration | None = None,
    ) -> Source:
        """Reads the objects under a prefix, except those whose name or folder starts with `_` or `.`.

        :param bucket: The bucket that holds the files.
        :param prefix: The folder that holds them. Default: the whole bucket.
        :param format: `parquet`, `orc`, `avro`, `json` or `csv`. Default: the contract's `format`, or else
            `parquet`. A reference does not take the contract's.
        :param csv: How CSV files are written. Default: as the contract's `format` says, or else
            comma-separated UTF-8 with a header.
        :param pattern: Which file names are data, such as `*.csv`. Default: all.
        :param max_files: The most files in one batch, the oldest first. A run that leaves files behind leads
            to another. Default: 10,000.
        :param max_bytes: The most bytes in one batch, as they lie in S3. Default: 20 GiB.
        :param date_prefix: How the keys under `prefix` begin, if they sort by date in UTC, such as `%Y/%m/%d/`.
            A run then lists only recent dates, and one run a day lists them all. Default: each run lists all.
        :param lookback: With `date_prefix`, how far back a run lists. Default: 2 days.
        """
        return Source(
            S3SourceKind(
                folder=S3Folder.of(bucket, prefix),
                format=format,
                csv=csv,
                pattern=pattern,
                max_files=max_files,
                max_bytes=max_bytes,
                date_prefix=date_prefix,
                lookback=as_timedelta(lookback) if lookback else None,
            )
        )

    @staticmethod
    def table(
        table: GlueTable | str,
        *,
        database: GlueDatabase | str | None = None,
        bucket: IBucket | None = None,
        prefix: str | None = None,
        predicate: str | None = None,
        max_files: int | None = None,
        max_bytes: int | None = None,
    ) -> Source:
        """Reads a table of the Data Catalog.

        :param table: A Glue table, or a table's name.
        :param database: A Glue database, or its name. Needed when `table` is a name. A namespace of S3 Tables,
            which only a `CatalogContract` reads, is `s3tablescatalog/BUCKET/NAMESPACE`, and needs no `bucket`.
        :param bucket: Where the table's files lie, for the read grant. A Glue `S3Table` knows its own.
        :param prefix: The table's folder in that bucket. Default: the `S3Table`'s, or else the whole bucket.
        :param predicate: A Spark SQL condition on partition columns. Default: every partition.
        :param max_files: The most files in one batch, the oldest first. A run that leaves files behind leads
            to another. Default: 10,000.
        :param max_bytes: The most bytes in one batch, as they lie in S3. Default: 20 GiB.
        """
        return Source(TableSourceKind.of(table, database, bucket, prefix, predicate, max_files, max_bytes))


def source_kind(dataset: Source | GlueTable) -> SourceKind:
    """Accepts a Glue table wherever a `Source` is expected."""
    return (dataset if isinstance(dataset, Source) else Source.table(dataset)).kind


@dataclass(frozen=True, kw_only=True)
class S3SourceKind(FileSourceOptions, SourceKind):
    """See `Source.s3`."""

    folder: S3Folder

    def bind(self, permissions: Permissions, contract: Contract | None = None) -> S3SourceSettings:
        allow_folders(permissions, [self.folder], write=False)
        declared = contract.format if contract else None
        format = self.format_for(contract)
        csv = self.csv or (declared.csv if declared and format == "csv" else None)
        max_files, max_bytes = self._limits(contract)
        return S3SourceSettings(
            uri=self.folder.uri,
            format=format,
            csv=csv,
            pattern=self.pattern,
            max_files=max_files,
            max_bytes=max_bytes,
            date_prefix=self.date_prefix,
            lookback_hours=math.ceil(self.lookback.total_seconds() / 3600)
            if self.lookback
            else S3SourceSettings.lookback_hours,
        )


@dataclass(frozen=True, kw_only=True)
class TableSourceKind(SourceKind):
    """See `Source.table`."""

    table: CatalogTable = field()
    predicate: str | None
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
        max_files: int | None,
        max_bytes: int | None,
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
            max_files=max_files,
            max_bytes=max_bytes,
            exists_at_deploy=not isinstance(table, str),
        )

    def bind(self, permissions: Permissions, contract: Contract | None = None) -> TableSourceSettings:
        if self.folder:
            allow_folders(permissions, [self.folder], write=False)
        allow_reading_table(permissions, self.table)
        max_files, max_bytes = self._limits(contract)
        return TableSourceSettings(
            database=self.table.database,
            table=self.table.name,
            predicate=self.predicate,
            max_files=max_files,
            max_bytes=max_bytes,
        )
