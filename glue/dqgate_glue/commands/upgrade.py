"""Brings what an earlier release stored up to the present format, before a run does anything else.

This is the only code that knows those formats. Each step can be repeated, and the ledger's format says when
all are done.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.deployment import IcebergTargetSettings, TargetSettings
from dqgate_glue.frames import ARRIVAL, ROW_ID, column, same_key
from dqgate_glue.journal.ledger import LEDGER_FORMAT
from dqgate_glue.journal.records import Batch, StagedBranch
from dqgate_glue.journal.store import Journal
from dqgate_glue.matching import has_columns
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.tables.holding import BATCH_PROPERTY, Holding
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.quarantine import REPLAYED_BY
from dqgate_glue.tables.row_tables import BATCH_ID, RECORDED_AT, RowTables, as_unjudged
from dqgate_glue.targets.base import BatchTarget
from dqgate_glue.targets.iceberg_merge import DELETES, add_versions
from dqgate_runtime.gate.record import utc_now

log = logging.getLogger(__name__)

_BRANCH = "dqgate_branch"
_BATCH_IN_BRANCH = r"(\d{8}t\d{6}_[0-9a-f]+)(_release)?$"


@dataclass(frozen=True)
class Upgrade:
    journal: Journal
    row_tables: RowTables
    settings: TargetSettings
    target: BatchTarget
    source: BatchSource
    primary_key: Sequence[str]

    def when_due(self) -> None:
        ledger, journal = self.journal.ledger, self.journal
        # A gate whose first batch is refused or pending has no ledger yet.
        is_old = ledger.head.format < LEDGER_FORMAT
        if is_old or (
            not ledger.is_stored
            and any(
                batch and batch.rows_filtered is None and batch.state != "open"
                for batch in (journal.pending(), journal.refused())
            )
        ):
            self.run(journal)

    def run(self, pending_in: Journal) -> None:
        """`pending_in` has the batch of a run that died: this gate's journal, or its predecessor's."""
        log.info("Bringing the job's records up to format %d.", LEDGER_FORMAT)
        pending = pending_in.pending()
        if (table := self._target_table()) and table.exists():
            self._name_snapshot(pending_in, pending, table)
            self._copy_branches(table, pending if pending and pending.refused else None)
            self._move_tombstones(table)
            self._note_merged_keys(table)
        self._name_replay(pending)
        for files in self.source.unhashed():  # or one that is uploaded again, or renamed, would land twice
            log.info("Hashed %d files that had landed.", len(files))
            self.journal.ledger.record_copies(files)
        self._upgrade_ledger()

    def _upgrade_ledger(self) -> None:
        """Notes which target was loaded. Saving also splits a ledger of format 1, which has all in its head."""
        ledger = self.journal.ledger
        head = ledger.head
        if head.target_id is None and (head.commits or self.target.last_load()):
            history = self.target.history(head.commits, None)
            if history and not head.commits:  # format 1 remembered none
                ledger.take_target_as_it_is(None, history.snapshot_id)
                head = ledger.head
            # Those releases did not keep track of a history that had expired, so it is taken as it is.
            checked = history.snapshot_id if history and not history.is_traced else None
            head = replace(
                head,
                target_id=self.target.id,
                checked_snapshot=checked,
                has_earlier_commits=bool(head.commits),
                unordered_until=utc_now(),
            )
        ledger.save(replace(head, format=LEDGER_FORMAT))

    def _name_snapshot(self, pending_in: Journal, pending: Batch | None, table: IcebergTable) -> None:
        """Adds its snapshot to a pending batch's record of format 1, whose job wrote straight to the table."""
        if pending and pending.state == "decided" and pending.commits and not pending.branch:
            snapshots = table.spark.table(f"{table.sql_name}.snapshots")
            own = (
                snapshots.where(F.col("summary")["dqgate.batch"] == pending.id)
                .sort(F.desc("committed_at"))
                .first()
            )
            if own:
                pending_in.save_pending(
                    replace(pending, branch=StagedBranch("", own.parent_id, own.snapshot_id))
                )

    def _move_tombstones(self, table: IcebergTable) -> None:
        """Deletes had a table of their own, and counted once the branch that they named was gone."""
        if not (deleted := self.row_tables.table("deleted")).exists() or (rows := deleted.read()).isEmpty():
            return
        published = rows.where(~F.col(_BRANCH).isin(table.branches()))
        notes = {
            ARRIVAL: F.lit(""),
            DELETES: F.lit(True),
            BATCH_ID: F.regexp_extract(_BRANCH, _BATCH_IN_BRANCH, 1),
        }
        add_versions(self.row_tables.table("versions"), published.withColumns(notes).drop(_BRANCH))
        deleted.clear()

    def _note_merged_keys(self, table: IcebergTable) -> None:
        """Notes the keys that a merge has from its source's table, as it passes on the deletes only of those."""
        ledger, name, key = self.journal.ledger, self.source.layout.root, self.primary_key
        if self.target.write_mode.kind != "merge" or not self.source.is_read_whole or ledger.head.target_id:
            return
        versions = [
            replace(found, modified_at=ledger.head.known_until) for found in ledger.landed([name]).values()
        ]
        if not versions or not self.source.can_read_again(versions):
            return
        loaded, rows = self.source.read(versions, {}, may_cache=False), table.read()
        if has_columns(loaded, key) and has_columns(rows, key):
            both = rows.alias("kept").join(
                loaded.alias("changes"), F.expr(same_key("kept", "changes", key)), "left_semi"
            )
            notes = {ARRIVAL: F.lit(versions[0].arrival), DELETES: F.lit(False), BATCH_ID: F.lit("")}
            add_versions(self.row_tables.table("versions"), both.select(*map(column, key)).withColumns(notes))

    def _copy_branches(self, table: IcebergTable, being_refused: Batch | None) -> None:
        """Copies into the holding table each refused batch that is kept only on an Iceberg branch."""
        holding, refused = Holding(self.row_tables), self.journal.refused()
        batches = [
            batch for batch in (*self.journal.held(), refused, being_refused) if batch and batch.branch
        ]
        # A branch shows only the keys of its deletes, so a release reads such a batch's files again if it can.
        if deletes := isinstance(self.settings, IcebergTargetSettings) and self.settings.delete_when:
            batches = [batch for batch in batches if not self.source.can_read_again(batch.objects)]
        copied = holding.batch_ids() if batches else set()
        for batch in batches:
            if (
                batch.id not in copied
                and batch.branch
                and table.snapshot_id(batch.branch.name) == batch.branch.head
            ):
                rows = as_unjudged(self._rows_added(table, batch.branch))
                if deletes and (keys := self._keys_deleted(table, batch.branch)):
                    marked = as_unjudged(keys).withColumn(DELETES, F.lit(True))
                    rows = rows.unionByName(marked, allowMissingColumns=True)
                holding.add_earlier(rows.withColumn(BATCH_ID, F.lit(batch.id)), [batch.id])

    def _keys_deleted(self, table: IcebergTable, branch: StagedBranch) -> DataFrame | None:
        """Returns the branch's tombstones, which have a sequence, or else the keys that it has taken out."""
        if self.target.write_mode.sequence_by:
            deleted = self.row_tables.table("deleted")
            return deleted.read().where(F.col(_BRANCH) == branch.name) if deleted.exists() else None
        if branch.base is None:
            return None
        before, after = (
            table.read(one).select(*map(column, self.primary_key)) for one in (branch.base, branch.head)
        )
        return before.subtract(after)

    def _rows_added(self, table: IcebergTable, branch: StagedBranch) -> DataFrame:
        if branch.base is None:
            return table.read(branch.head)
        if self.target.write_mode.kind == "merge":  # its files mix new rows with old
            rows, before = table.read(branch.head), table.read(branch.base)
            return rows.exceptAll(
                rows.limit(0).unionByName(before, allowMissingColumns=True).select(rows.columns)
            )
        rows, before = (
            table.spark.sql(f"SELECT *, _file FROM {table.sql_name} VERSION AS OF {snapshot}")
            for snapshot in (branch.head, branch.base)
        )
        return rows.join(before.select("_file").distinct(), "_file", "left_anti").drop("_file")

    def _name_replay(self, pending: Batch | None) -> None:
        """Marks the stored rows of the latest replay with that replay's id.

        Only the latest replay's rows were kept, under a table property. The first release kept only their ids.
        """
        replayed = self.row_tables.table("replayed")
        if not replayed.exists() or REPLAYED_BY in replayed.schema().names:
            return
        rows = replayed.read(replayed.snapshot_id())
        if RECORDED_AT not in rows.columns:
            rows = self.row_tables.table("quarantine").read().join(rows.select(ROW_ID), ROW_ID, "left_semi")
        batch_id = replayed.property(BATCH_PROPERTY) or (pending.id if pending else "")
        replayed.replace(rows.withColumn(REPLAYED_BY, F.lit(batch_id)), {})

    def _target_table(self) -> IcebergTable | None:
        settings = self.settings
        if not isinstance(settings, IcebergTargetSettings):
            return None
        return self.row_tables.catalog.table(settings.database, settings.table, settings.uri)
