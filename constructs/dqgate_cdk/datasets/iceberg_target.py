"""A target that is an Iceberg table in the Data Catalog."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from aws_cdk import Token

from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.core.props import require_choice
from dqgate_cdk.datasets.kinds import TargetKind
from dqgate_cdk.iam.data_access import allow_folders, allow_iceberg_tables
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import IcebergTargetSettings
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
