"""An Iceberg table as a target."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue.deployment import IcebergTargetSettings
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import tolerated
from dqgate_glue.frames import ARRIVAL, SOURCE_FILE, data_of
from dqgate_glue.journal.records import Batch, LandedBatch, LastLoad, StagedBranch
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.targets import descriptions, iceberg_history
from dqgate_glue.targets.base import BranchingTarget, TargetContext
from dqgate_glue.targets.iceberg_merge import DELETES, IcebergMerge
from dqgate_glue.targets.iceberg_schema import aligned_columns
from dqgate_glue.write_mode import WriteMode

_DEFAULT_BRANCH_DAYS = 30


class IcebergTarget(BranchingTarget):
    """Every batch is written to a branch. Publishing it also sets a table property to the batch's id.

    A property, unlike a snapshot's summary, outlasts whatever expires snapshots before the next run.
    """

    def __init__(self, settings: IcebergTargetSettings, context: TargetContext) -> None:
        gate_id = context.old_gate_id or context.row_tables.gate_id
        self._settings = settings
        self._context = context
        self._batch_property = f"dqgate.{gate_id}.batch"
        self._last_load_property = f"dqgate.source.{context.source_id}"
        self._branch_prefix = f"dqgate_{gate_id.replace('-', '_')}_"
        self._branch_lifetime = timedelta(days=context.row_retention_days or _DEFAULT_BRANCH_DAYS)
        self.write_mode = WriteMode(
            settings.mode, settings.partition_by, settings.earlier_files, settings.sequence_by
        )

    def prepare(self, batch: Batch, rows: DataFrame) -> DataFrame:
        self._describe()
        merge = self._merge if self._settings.mode == "merge" else None
        if merge:
            merge.require_columns(rows, "The batch")
        deletes = merge.deletes(rows) if merge else F.lit(False)
        notes = [name for name in (SOURCE_FILE, ARRIVAL) if name in rows.columns]
        prepared = rows.select(
            *aligned_columns(self._table, self._settings, rows, ~deletes), *notes, deletes.alias(DELETES)
        )
        if merge:
            merge.require_columns(prepared, f"Table {self._table.name}")
            # A replay knows which of its rows later files have superseded, and a release does not.
            if (
                batch.kind == "release"
                and batch.is_late
                and not merge.sequence_by
                and merge.has_keys_of(prepared)
            ):
                raise OrderRefused(
                    f"Some held rows of batch {batch.id} have keys that are in {self._table.name}, whose rows may be "
                    "newer. Delete those from the holding table, or give the target a sequence_by."
                )
        return prepared

    def stage(self, batch: Batch, rows: DataFrame) -> StagedBranch:
        table, name, mode = self._table, self._branch_name(batch), self._mode(batch)
        self._describe()  # the table, or a column, may be new
        self._drop_tombstones([name])
        base = table.start_branch(name, self._branch_lifetime)
        writer = (
            data_of(rows).writeTo(table.sql_name_of(name)).option("snapshot-property.dqgate.batch", batch.id)
        )
        if mode == "append":
            writer.append()
        elif mode == "overwrite_partitions":
            writer.overwritePartitions()
        else:
            self._merge.write(rows, name, base, is_late=batch.is_late)
        head = table.snapshot_id(name)
        assert head is not None
        return StagedBranch(name, base, head)

    def commit(self, batch: Batch, *, only_onto_base: bool = False) -> bool:
        assert batch.branch
        is_append = self._mode(batch) == self._table.operation_of(batch.branch.head) == "append"
        properties = {self._batch_property: batch.id}
        if batch.objects:
            properties[self._last_load_property] = self._context.load_note(batch)
        return self._table.publish(batch.branch, properties, only_onto_base=only_onto_base or not is_append)

    def has_landed(self, batch: Batch) -> bool:
        if self._table.property(self._batch_property) != batch.id:
            return False
        # A rollback moves the table's snapshot, and leaves its properties as they are.
        snapshot_id = batch.branch.head if batch.branch else self._snapshot_of(batch)
        return not (
            snapshot_id
            and batch.decided_at
            and self.rolled_back([LandedBatch(batch.id, snapshot_id, batch.decided_at)])
        )

    def undo(self, batch: Batch) -> None:
        self._drop([self._branch_name(batch)])

    def last_load(self) -> LastLoad | None:
        text = self._table.property(self._last_load_property)
        return LastLoad.from_json(text) if text else None

    def read(self, schema: StructType) -> DataFrame | None:
        return self.read_with(None)

    def schema(self) -> StructType | None:
        return self._table.schema() if self._table.exists() else None

    def rolled_back(self, commits: Sequence[LandedBatch]) -> list[LandedBatch]:
        return iceberg_history.rolled_back(self._metadata(), commits) if commits else []

    def drop_staged(self, *, keep: Collection[StagedBranch]) -> None:
        kept = {branch.name for branch in keep}
        self._drop([name for name in self._own_branches() if name not in kept])

    def maintain(self, now: datetime) -> None:
        self._describe()
        # Iceberg applies a branch's maximum age only when someone expires the table's snapshots.
        oldest = now - self._branch_lifetime
        self._drop([name for name in self._own_branches() if self._table.written_at(name) < oldest])
        if self._settings.upkeep and self._table.exists():
            self._table.compact({})
            self._table.expire_snapshots()

    def can_publish(self, branch: StagedBranch) -> bool:
        return self._table.exists() and self._table.snapshot_id(branch.name) == branch.head

    def read_staged(self, branch: StagedBranch) -> DataFrame | None:
        # The files of a merge mix new rows with old.
        if self._settings.mode != "append":
            return None
        return self._table.read_appended(self._table.parent_of(branch.head), branch.head)

    def read_with(self, branch: StagedBranch | None) -> DataFrame | None:
        return self._table.read(branch.head if branch else None) if self._table.exists() else None

    @cached_property
    def _table(self) -> IcebergTable:
        settings = self._settings
        return self._context.row_tables.catalog.table(settings.database, settings.table, settings.uri)

    @cached_property
    def _merge(self) -> IcebergMerge:
        settings, context = self._settings, self._context
        tombstones = context.row_tables.table("deleted")
        return IcebergMerge(
            self._table, context.primary_key, settings.sequence_by, settings.delete_when, tombstones
        )

    def _describe(self) -> None:
        """Call it before any commit, which would overwrite what a person has written in the Data Catalog."""
        settings, context = self._settings, self._context
        if context.plan and self._table.exists():
            with tolerated("describe the target"):
                in_catalog = context.clients.glue.get_table(
                    DatabaseName=settings.database, Name=settings.table
                )
                descriptions.describe(
                    self._table, in_catalog["Table"], context.plan, context.row_tables.gate_id
                )

    def _metadata(self) -> iceberg_history.Metadata:
        settings, context = self._settings, self._context
        return iceberg_history.read_metadata(
            context.clients.glue, context.store, settings.database, settings.table
        )

    def _snapshot_of(self, batch: Batch) -> int | None:
        """Finds the snapshot of a batch whose record, written by an earlier release, does not name it."""
        snapshots = self._metadata().get("snapshots", ())
        own = [
            snapshot for snapshot in snapshots if snapshot.get("summary", {}).get("dqgate.batch") == batch.id
        ]
        return int(max(own, key=lambda snapshot: snapshot["timestamp-ms"])["snapshot-id"]) if own else None

    def _drop(self, branches: Sequence[str]) -> None:
        self._drop_tombstones(branches)
        self._table.drop_branches(branches)

    def _drop_tombstones(self, branches: Sequence[str]) -> None:
        if self._settings.delete_when:
            self._merge.drop_tombstones(branches)

    def _own_branches(self) -> list[str]:
        return [name for name in self._table.branches() if name.startswith(self._branch_prefix)]

    def _mode(self, batch: Batch) -> str:
        # A few late rows must not take the place of their whole partition.
        is_partial = batch.is_late and self._settings.mode == "overwrite_partitions"
        return "append" if is_partial else self._settings.mode

    def _branch_name(self, batch: Batch) -> str:
        # A release that writes the rows again leaves the audited branch alone until it has succeeded.
        return self._branch_prefix + batch.id + ("_release" if batch.kind == "release" else "")
