"""An Iceberg table as a target."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue.deployment import IcebergTargetSettings
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import tolerated
from dqgate_glue.frames import ARRIVAL, POSITION, column, data_of, note, same_key
from dqgate_glue.journal.records import Batch, LandedBatch, LastLoad, StagedBranch
from dqgate_glue.tables import schema_alignment
from dqgate_glue.tables.data_files import FileChanges
from dqgate_glue.tables.iceberg import DELETES_PROPERTY, PROPERTIES, READ_EVERY_RUN, IcebergTable
from dqgate_glue.targets import descriptions, iceberg_history, schemas
from dqgate_glue.targets.base import BatchTarget, TargetContext, TargetHistory, Write
from dqgate_glue.targets.iceberg_merge import DELETES, IcebergMerge
from dqgate_glue.targets.partitions import Partitioning
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime.data.column_names import partition_field
from dqgate_runtime.errors import InputError


class IcebergTarget(BatchTarget):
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
        self._partitioning = Partitioning(settings.partition_by)
        self._snapshots_read: set[int | None] = set()
        self.id = f"{settings.database}.{settings.table}"
        self.write_mode = WriteMode(
            settings.mode,
            settings.partition_by,
            settings.earlier_files,
            settings.sequence_by,
            ignores_new_columns=settings.new_columns == "ignore",
        )

    def schema(self) -> StructType | None:
        return self._table.schema() if self._table.exists() else None

    def read(self, like: StructType) -> DataFrame | None:
        snapshot_id = self._table.snapshot_id() if self._table.exists() else None
        self._snapshots_read.add(snapshot_id)
        # Not by the snapshot's id, which would give the columns of that time. `commit` notices any later change.
        return self._table.read() if snapshot_id else None

    def prepare(self, batch: Batch, rows: DataFrame, count: int) -> Write:
        self._table.refresh()  # another writer may have added a column while the batch was judged
        present = self.schema()
        of_batch = schema_alignment.typed_fields(data_of(rows).schema)
        # Rows of nothing but NULLs still need columns.
        schema = self._schema_for(present, of_batch) or schema_alignment.storable(data_of(rows).schema)
        new_columns = tuple(schema_alignment.new_fields(present or StructType(), schema))
        if self._settings.mode != "merge":
            fitted = rows.select(*schemas.fitted(self.id, rows, schema))
            return Write(fitted, count, schema, new_columns)

        merge, landed, plan = self._merge, self.read(schema), self._context.plan
        merge.require_columns(rows, "The batch")
        merge.require_ordered(rows, schema)
        rows = merge.with_deletes(rows, present if landed else None, plan.optional_columns if plan else ())
        notes = (note(rows, name).alias(name) for name in (ARRIVAL, POSITION))
        fitted = rows.select(*schemas.fitted(self.id, rows, schema, ~F.col(DELETES)), *notes, DELETES)
        merge.require_columns(fitted, f"Table {self.id}")
        changes = merge.changes(batch, fitted, landed)
        return Write(changes, changes.count(), schema, new_columns)

    def keys_missing_from(self, rows: DataFrame, *more: DataFrame) -> DataFrame | None:
        landed = self.read(rows.schema)
        return self._merge.keys_missing_from([rows, *more], landed) if landed else None

    def merged_versions(self, like: DataFrame) -> DataFrame | None:
        return self._merge.known(like)

    def preview(self, batch: Batch, write: Write) -> DataFrame:
        landed = self.read(write.schema) or data_of(write.rows).limit(0)
        if self._settings.mode == "merge":
            return self._merge.applied(landed, write.rows, write.removed)
        for partitions in filter(None, (write.rows, write.removed) if self._overwrites(batch) else ()):
            landed = self._partitioning.rows_outside(landed, partitions)
        return landed.unionByName(write.rows, allowMissingColumns=True)

    def stage(self, batch: Batch, write: Write) -> tuple[StagedBranch, int]:
        table, name, settings = self._table, self._branch_name(batch), self._settings
        self._describe()
        if not table.exists():
            is_searched = settings.mode == "merge" or self._context.primary_key
            table.create(write.schema, settings.partition_by, READ_EVERY_RUN if is_searched else PROPERTIES)
        elif write.new_columns:
            table.add_columns(write.schema)
        if write.new_columns:
            self._describe()
        base = table.start_branch(name)
        if settings.mode == "merge":
            if not batch.refused:
                self._merge.record(batch, write.rows)
            self._merge.write(write.rows, write.removed, name)
            return StagedBranch(name, base, table.last_commit(name)[0]), write.count

        if self._overwrites(batch):
            self._clear_partitions(write, name)
        writer = write.rows.writeTo(table.sql_name_of(name)).option(
            "snapshot-property.dqgate.batch", batch.id
        )
        if self._overwrites(batch):
            writer.overwritePartitions()
        else:
            writer.append()
        head, added = table.last_commit(name)
        return StagedBranch(name, base, head), added if write.count else 0

    def commit(self, batch: Batch) -> bool:
        assert batch.branch
        if self._snapshots_read - {batch.branch.base}:
            return False
        properties = {self._batch_property: batch.id}
        if batch.objects:
            properties[self._last_load_property] = self._context.load_note(batch)
        merges = self._settings.mode == "merge"
        if merges and (self._settings.delete_when or batch.removes_rows) and not batch.removal:
            properties[DELETES_PROPERTY] = "true"
        only_onto_base = bool(self._snapshots_read) or merges or self._overwrites(batch)
        return self._table.publish(batch.branch, properties, only_onto_base=only_onto_base)

    def has_landed(self, batch: Batch) -> bool:
        if self._table.property(self._batch_property) != batch.id:
            return False
        # A rollback moves the table's snapshot, and leaves its properties as they are.
        commits = (
            [LandedBatch(batch.id, batch.branch.head, batch.decided_at)]
            if batch.branch and batch.decided_at
            else []
        )
        history = self.history(commits, None) if commits else None
        return not (history and history.undone)

    def undo(self, batch: Batch) -> None:
        self._snapshots_read.clear()
        self._table.drop_branches([self._branch_name(batch)])
        # A run that was only slow may have committed before its branch was dropped.
        if self._settings.mode == "merge" and not self.has_landed(batch):
            self._merge.forget(batch)

    def last_load(self) -> LastLoad | None:
        text = self._table.property(self._last_load_property)
        return LastLoad.from_json(text) if text else None

    def history(self, commits: Sequence[LandedBatch], checked: int | None) -> TargetHistory | None:
        settings, context = self._settings, self._context
        files = iceberg_history.metadata_files(
            context.clients.glue, context.store, settings.database, settings.table
        )
        return iceberg_history.history(files, commits, checked)

    def rows_of(self, batch: Batch) -> DataFrame | None:
        return self._table.read_appended(batch.branch.base, batch.branch.head) if batch.branch else None

    def require_removable(self, batches: Sequence[Batch]) -> None:
        self._removable_changes(batches)

    def stage_removal(self, rollback: Batch, batches: Sequence[Batch]) -> StagedBranch | None:
        changes, name = self._removable_changes(batches), self._branch_name(rollback)
        if not any(batch.branch for batch in batches):
            return None
        self._describe()
        base = self._table.start_branch(name)
        changes.reverse(self._table, name, rollback.id)
        return StagedBranch(name, base, self._table.last_commit(name)[0])

    def drop_branches(self, branches: Collection[StagedBranch]) -> None:
        if branches:
            self._table.drop_branches([branch.name for branch in branches])

    def maintain(self, commits: Sequence[LandedBatch]) -> None:
        self._describe()
        if self._settings.upkeep and self._table.exists():
            self._table.compact({})
            self._table.expire_snapshots()
        if self._settings.mode == "merge" and self._table.exists():
            # A commit can be undone only while it has its snapshot, or the table has one from before it.
            oldest = self._table.oldest_snapshot_at()
            self._merge.prune([one.id for one in commits if one.at >= oldest])

    @cached_property
    def _table(self) -> IcebergTable:
        settings = self._settings
        return self._context.row_tables.catalog.table(settings.database, settings.table, settings.uri)

    @cached_property
    def _merge(self) -> IcebergMerge:
        settings, context = self._settings, self._context
        versions = context.row_tables.table("versions")
        return IcebergMerge(
            self._table, context.primary_key, settings.sequence_by, settings.delete_when, versions
        )

    def _removable_changes(self, batches: Sequence[Batch]) -> FileChanges:
        """Returns what the batches did to the table's files, or raises if a later commit has built on that."""
        commits = [batch.branch for batch in batches if batch.branch]
        if not commits:
            return FileChanges()
        table, current = self._table, self._table.snapshot_id()
        self._snapshots_read.add(current)
        changes = FileChanges.of(table, commits)
        if changes is None or current is None:
            cause = "its snapshots have expired, or it rewrote files that have row-level deletes"
        elif not changes.are_intact(table, current):
            cause = "its files were compacted with others, or a later merge or delete has rewritten them"
        # A key that it deleted is in none of its files, so a later commit may have brought that key again.
        elif self._has_deleted_keys(batches) and not _are_the_last(commits, current):
            cause = "it deleted keys, and later commits may have built on that"
        else:
            return changes
        raise OrderRefused(
            f"Batch {', '.join(batch.id for batch in batches)} cannot be taken out of {self.id} exactly: {cause}. "
            "Nothing was changed. Mend the rows with SQL, and release the batch if it has closed the gate."
        )

    def _has_deleted_keys(self, batches: Sequence[Batch]) -> bool:
        return self._settings.mode == "merge" and any(map(self._merge.has_deleted, batches))

    def _describe(self) -> None:
        """Updates the table's description and its comments.

        Call it before any commit, which would overwrite what a person has written in the Data Catalog.
        """
        settings, context = self._settings, self._context
        if context.plan and self._table.exists():
            with tolerated("describe the target"):
                in_catalog = context.clients.glue.get_table(
                    DatabaseName=settings.database, Name=settings.table
                )
                descriptions.describe(
                    self._table, in_catalog["Table"], context.plan, context.row_tables.gate_id
                )

    def _schema_for(self, present: StructType | None, of_batch: StructType) -> StructType:
        """Returns the schema that the table must have to take the batch."""
        settings = self._settings
        if present and settings.mode == "overwrite_partitions":
            self._require_partitioning()
        if present and settings.new_columns == "fail":
            schemas.require_no_new_fields(self.id, present, of_batch)
        if present and settings.new_columns != "add":
            return present
        schema = schema_alignment.widened(present or StructType(), of_batch)
        schemas.require_distinct_paths(schema)
        if not present:
            schemas.require_partition_columns(f"Table {self.id}", schema, settings.partition_by)
        return schema

    def _require_partitioning(self) -> None:
        # A table with coarser partitions, or none, would lose rows that the batch does not restate.
        wanted = self._settings.partition_by
        fields = {(transform, name.lower(), width) for transform, name, width in map(partition_field, wanted)}
        if self._table.partitioning() != fields:
            raise InputError(
                f"Table {self.id} is not partitioned by {', '.join(wanted)}, so overwriting its partitions "
                "could delete other rows. Make partition_by and the table agree."
            )

    def _clear_partitions(self, write: Write, branch: str) -> None:
        """Deletes what Iceberg's overwrite would leave: the partitions and buckets for which there is no new row."""
        partitioning = self._partitioning
        for partitions in filter(None, (write.removed, write.rows if partitioning.has_buckets else None)):
            old = partitioning.rows_in(self._table.read(), partitions)
            self._table.merge(
                old.select(*map(column, partitioning.columns)).distinct(),
                f"ON {same_key('kept', 'changes', partitioning.columns)} WHEN MATCHED THEN DELETE",
                branch=branch,
            )

    def _overwrites(self, batch: Batch) -> bool:
        return self._settings.mode == "overwrite_partitions" and batch.restates

    def _branch_name(self, batch: Batch) -> str:
        # A release leaves the refused batch's branch alone until it has succeeded.
        return self._branch_prefix + batch.id + ("_release" if batch.kind == "release" else "")


def _are_the_last(commits: Sequence[StagedBranch], current: int) -> bool:
    """Tells whether nothing else has been committed between or after these."""
    return [commit.head for commit in commits] == [*(commit.base for commit in commits[1:]), current]
