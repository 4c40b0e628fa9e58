"""Where a contract writes: the public `Target`, and a `TargetKind` for each of its methods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from aws_cdk import Token
from aws_cdk.aws_s3 import IBucket

from dqgate.deployable.datasets import (
    EarlierFiles,
    FileTargetOptions,
    IcebergOptions,
    LoadMode,
    NewColumns,
    TargetFormat,
    require_iceberg_name,
)
from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.datasets.catalog import GlueDatabase, table_in
from dqgate_cdk.iam.data_access import allow_folders, allow_iceberg_tables
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import (
    IcebergTargetSettings,
    S3TargetSettings,
    TargetSettings,
)
from dqgate_runtime.plan import Plan


@dataclass(frozen=True, kw_only=True)
class TargetKind(ABC):
    """What every kind of target provides. A new kind is a subclass, and a method of `Target` that makes it."""

    folder: S3Folder
    """Where its files lie."""
    table: CatalogTable | None = None

    @abstractmethod
    def bind(self, permissions: Permissions) -> TargetSettings:
        """Grants writing the target, and returns what the job is told about it."""

    @abstractmethod
    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        """Yields each reason why this target cannot keep the contract's promise.

        `reads_text` says that the batches are CSV or JSON, whose columns get their types from the contract.
        """


@dataclass(frozen=True)
class Target:
    """Where a contract's job writes the rows that may land. Make one with `Target.iceberg` or `Target.s3`."""

    kind: TargetKind
    """What a contract binds, for its grants and settings. :meta private:"""

    @staticmethod
    def iceberg(
        *,
        database: GlueDatabase | str,
        table: str,
        bucket: IBucket,
        prefix: str | None = None,
        mode: LoadMode = "append",
        partition_by: Sequence[str] = (),
        new_columns: NewColumns = "add",
        sequence_by: str | None = None,
        delete_when: str | None = None,
        earlier_files: EarlierFiles = "require",
        upkeep: bool = False,
    ) -> Target:
        """Writes an Iceberg table, which the job creates if it is absent.

        :param database: A Glue database, or its name. It must exist.
        :param table: The table's name.
        :param bucket: The bucket for the table's files.
        :param prefix: The table's folder. Of an existing table, give the one that it has.
            Default: `{database}/{table}/`.
        :param mode: `append` adds rows. `merge` replaces rows by the contract's primary key.
            `overwrite_partitions` replaces each partition that a batch has rows for.
        :param partition_by: For a new table: column names, or such as `day(placed_at)` and `bucket(16, id)`.
        :param new_columns: What to do with a column of a batch that the table lacks: `add`, `fail` or `ignore`.
            To refuse a batch for such a column, use the contract's `extra_columns`.
        :param sequence_by: For a merge: the column whose highest value marks the latest version of a row.
            Default: the row in the later file wins.
        :param delete_when: For a merge: a Spark SQL condition that marks a row as the deletion of its key, such
            as `op = 'D'`.
        :param earlier_files: For `overwrite_partitions`: what becomes of a partition's rows from earlier files.
            `require` keeps them, and fails the run if one of those files has gone. `keep` keeps only those of the
            files that are still in the source. `replace` takes each batch as the whole partition.
        :param upkeep: Whether the job compacts the table and expires its old snapshots, once a day.
        """
        written = table_in(database, table)
        return Target(
            IcebergTargetKind(
                folder=S3Folder.of(bucket, f"{written.database}/{table}" if prefix is None else prefix),
                table=written,
                mode=mode,
                partition_by=tuple(partition_by),
                new_columns=new_columns,
                sequence_by=sequence_by,
                delete_when=delete_when,
                earlier_files=earlier_files,
                upkeep=upkeep,
            )
        )

    @staticmethod
    def s3(
        bucket: IBucket, prefix: str, *, format: TargetFormat = "parquet", partition_by: Sequence[str] = ()
    ) -> Target:
        """Appends plain files. Each batch gets a folder, which is complete once its marker file is there.

        :param bucket: The bucket for the files.
        :param prefix: The folder that holds the batches' folders.
        :param format: `parquet`, `json` or `csv`.
        :param partition_by: The columns that become sub-folders of a batch's folder.
        """
        return Target(
            S3TargetKind(folder=S3Folder.of(bucket, prefix), format=format, partition_by=tuple(partition_by))
        )


@dataclass(frozen=True, kw_only=True)
class IcebergTargetKind(IcebergOptions, TargetKind):
    """See `Target.iceberg`."""

    table: CatalogTable = field()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (self.table.database, self.table.name):
            if not Token.is_unresolved(name):
                require_iceberg_name(name)

    def bind(self, permissions: Permissions) -> IcebergTargetSettings:
        allow_folders(permissions, [self.folder], write=True)
        allow_iceberg_tables(permissions, [self.table])
        return IcebergTargetSettings(
            uri=self.folder.uri,
            database=self.table.database,
            table=self.table.name,
            mode=self.mode,
            partition_by=self.partition_by,
            new_columns=self.new_columns,
            sequence_by=self.sequence_by,
            delete_when=self.delete_when,
            earlier_files=self.earlier_files,
            upkeep=self.upkeep,
        )


@dataclass(frozen=True, kw_only=True)
class S3TargetKind(FileTargetOptions, TargetKind):
    """See `Target.s3`."""

    def bind(self, permissions: Permissions) -> S3TargetSettings:
        allow_folders(permissions, [self.folder], write=True)
        self._allow_folder_markers(permissions)
        # S3A's committer looks for uploads that an earlier attempt left open.
        permissions.allow(["s3:ListBucketMultipartUploads"], [self.folder.bucket.bucket_arn])
        return S3TargetSettings(uri=self.folder.uri, format=self.format, partition_by=self.partition_by)

    def _allow_folder_markers(self, permissions: Permissions) -> None:
        """Lets Hadoop ask whether the folder or any above it is a file, and lets EMRFS mark them as folders."""
        paths = list(accumulate(self.folder.prefix.split("/")[:-1], lambda above, name: f"{above}/{name}"))
        if paths:
            object_arn = self.folder.bucket.arn_for_objects
            markers = [object_arn(f"{path}_$folder$") for path in paths]
            permissions.allow(["s3:GetObject"], [*map(object_arn, paths), *markers])
            permissions.allow(["s3:PutObject"], markers)
