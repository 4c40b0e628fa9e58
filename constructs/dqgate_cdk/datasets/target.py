"""Where a contract writes: the public `Target`, and a `TargetKind` for each of its methods."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from aws_cdk import Token
from aws_cdk.aws_s3 import IBucket

from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.core.props import require_choice
from dqgate_cdk.datasets.catalog import GlueDatabase, table_in
from dqgate_cdk.iam.data_access import allow_folders, allow_iceberg_tables
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import (
    IcebergTargetSettings,
    S3TargetSettings,
    TargetSettings,
)
from dqgate_runtime.data.column_names import partition_field
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan

LoadMode = Literal["append", "overwrite_partitions", "merge"]
NewColumns = Literal["fail", "add", "ignore"]
EarlierFiles = Literal["keep", "require", "replace"]

_TYPES_FOR_PARTITION = {
    "hour": ("timestamp",),
    **dict.fromkeys(("year", "month", "day"), ("date", "timestamp")),
}

TargetFormat = Literal["parquet", "json", "csv"]


@dataclass(frozen=True, kw_only=True)
class TargetKind(ABC):
    folder: S3Folder
    """Where its files lie."""
    table: CatalogTable | None = None
    partition_by: tuple[str, ...] = ()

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
                partition_by=_as_tuple(partition_by),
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
            S3TargetKind(
                folder=S3Folder.of(bucket, prefix), format=format, partition_by=_as_tuple(partition_by)
            )
        )


def _as_tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclass(frozen=True, kw_only=True)
class IcebergTargetKind(TargetKind):
    """See `Target.iceberg`."""

    table: CatalogTable = field()
    mode: LoadMode
    new_columns: NewColumns
    sequence_by: str | None
    delete_when: str | None
    earlier_files: EarlierFiles
    upkeep: bool

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, LoadMode)
        require_choice("new_columns", self.new_columns, NewColumns)
        require_choice("earlier_files", self.earlier_files, EarlierFiles)
        for prop, text in (("sequence_by", self.sequence_by), ("delete_when", self.delete_when)):
            if text is not None and (self.mode != "merge" or not text.strip()):
                raise InputError(f"{prop}= needs mode='merge', and must not be empty.")
        if self.earlier_files == "replace" and self.mode != "overwrite_partitions":
            raise InputError("earlier_files= needs mode='overwrite_partitions'.")
        for name in (self.table.database, self.table.name):
            if not Token.is_unresolved(name) and not re.fullmatch(r"[a-z0-9_]{1,252}", name):
                raise InputError(f"Iceberg takes only a-z, 0-9 and _ in Glue names, and {name!r} has more.")
        for partition in self.partition_by:
            partition_field(partition)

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

    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        if self.mode == "merge" and not plan.primary_key:
            yield "mode='merge' needs a key. Mark the contract's key columns with `primary_key: true`."
        if self.mode == "overwrite_partitions" and not self.partition_by:
            yield "mode='overwrite_partitions' needs partition_by, or each batch would replace the whole table."
        transforms = {partition_field(partition)[0] for partition in self.partition_by}
        if self.mode == "overwrite_partitions" and transforms == {"bucket"}:
            yield "mode='overwrite_partitions' by buckets alone would delete unrelated rows. Use mode='merge'."
        types = {name.lower(): declared for name, declared in plan.column_types.items()}
        sequence = (self.sequence_by or "").lower()
        if sequence and reads_text and sequence not in types:
            yield f"sequence_by={self.sequence_by!r} needs a declared `type`, as in text '9' comes after '10'."
        if sequence in map(str.lower, plan.primary_key):
            yield f"sequence_by={self.sequence_by!r} is part of the primary key, so no two versions share a key."
        for partition in self.partition_by:
            transform, column, _ = partition_field(partition)
            needed = _TYPES_FOR_PARTITION.get(transform)
            actual = types.get(column.lower(), "string" if reads_text else None)
            if needed and actual and actual not in needed:
                yield (
                    f"partition_by has {partition}, and that column is {actual}. "
                    f"Declare its type as {' or '.join(needed)}."
                )


@dataclass(frozen=True, kw_only=True)
class S3TargetKind(TargetKind):
    """See `Target.s3`."""

    format: TargetFormat

    def __post_init__(self) -> None:
        require_choice("format", self.format, TargetFormat)
        for name in self.partition_by:
            if partition_field(name)[0] != "identity":
                raise InputError(
                    f"partition_by has {name!r}, and plain files take only names. Use Target.iceberg."
                )

    def bind(self, permissions: Permissions) -> S3TargetSettings:
        allow_folders(permissions, [self.folder], write=True)
        self._allow_folder_markers(permissions)
        # S3A's committer looks for uploads that an earlier attempt left open.
        permissions.allow(["s3:ListBucketMultipartUploads"], [self.folder.bucket.bucket_arn])
        return S3TargetSettings(uri=self.folder.uri, format=self.format, partition_by=self.partition_by)

    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        if plan.on_failure == "write_audit_publish":
            yield "write_audit_publish needs a branch, which plain files do not have. Use Target.iceberg."

    def _allow_folder_markers(self, permissions: Permissions) -> None:
        """Lets Hadoop ask whether the folder or any above it is a file, and lets EMRFS mark them as folders."""
        paths = list(accumulate(self.folder.prefix.split("/")[:-1], lambda above, name: f"{above}/{name}"))
        if paths:
            object_arn = self.folder.bucket.arn_for_objects
            markers = [object_arn(f"{path}_$folder$") for path in paths]
            permissions.allow(["s3:GetObject"], [*map(object_arn, paths), *markers])
            permissions.allow(["s3:PutObject"], markers)
