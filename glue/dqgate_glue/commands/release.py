"""Loads a refused batch without judging it."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.commands.refused_batch import RefusedRows
from dqgate_glue.commit.loader import Loader
from dqgate_glue.errors import OrderRefused
from dqgate_glue.formats.conversion import with_types
from dqgate_glue.frames import ARRIVAL, SOURCE_FILE, UNCONVERTED
from dqgate_glue.journal.records import Batch
from dqgate_glue.tables.holding import Holding
from dqgate_glue.targets.base import BranchingTarget


def release(refused: RefusedRows, reader: BatchReader, holding: Holding, loader: Loader) -> None:
    """Loads the very rows that were judged: from their branch or their copy, or else from the source."""
    batch = _publish_branch(refused, loader) or _load_again(refused, reader, holding, loader)
    loader.committer.finish(batch)


def _publish_branch(refused: RefusedRows, loader: Loader) -> Batch | None:
    batch, committer, target = refused.batch, loader.committer, loader.committer.target
    if not (
        refused.is_whole
        and batch.branch
        and isinstance(target, BranchingTarget)
        and target.can_publish(batch.branch)
    ):
        return None
    committer.progress.begin("publishing the branch")
    batch = committer.decide(replace(batch, rows_loaded=batch.rows_total))
    return batch if committer.commit(batch) else None


def _load_again(refused: RefusedRows, reader: BatchReader, holding: Holding, loader: Loader) -> Batch:
    batch = replace(refused.batch, branch=None)
    copy = _held_copy(refused, reader, holding)
    rows = copy or _read_again(refused, reader)
    total = rows.count()
    batch = replace(batch, rows_total=total)
    loader.committer.begin(batch)
    if total:
        prepared = loader.prepare(batch, rows)
        loader.supersede_quarantined(batch, rows, rows)
        batch, rows = replace(prepared.batch, rows_loaded=total - prepared.repeated), prepared.frame
    return loader.load(batch, rows, from_source=copy is None)


def _held_copy(refused: RefusedRows, reader: BatchReader, holding: Holding) -> DataFrame | None:
    batch, plan, layout = refused.batch, reader.plan, reader.source.layout
    rows = holding.rows_of(batch.id, plan.column_types)
    # Rows that have lost their file's name may be from a file that is no longer part of the batch.
    if rows is None or not (refused.is_whole or rows.where(F.col(SOURCE_FILE).isNull()).isEmpty()):
        return None
    if ARRIVAL not in rows.columns:
        rows = rows.withColumn(ARRIVAL, F.lit(batch.arrival(1)))
    if not batch.is_late:
        return rows
    # The table has the types of the latest batch, and keeps as text the earlier values that do not fit them.
    rows = with_types(rows, plan.column_types, plan.value_forms(layout.csv))
    is_undeclared = F.exists(
        F.map_keys(UNCONVERTED), lambda name: ~name.isin([*plan.declared_types, *layout.types])
    )
    if UNCONVERTED in rows.columns and not rows.where(is_undeclared).isEmpty():
        raise OrderRefused(
            f"Some values of batch {batch.id} are held as text, in {UNCONVERTED}, because a later batch gave their "
            "column another type. Declare that column's type in the contract, or mend the rows in the holding table."
        )
    return rows


def _read_again(refused: RefusedRows, reader: BatchReader) -> DataFrame:
    batch = refused.batch
    if changed := reader.source.changed(batch.objects):
        if batch.branch:
            raise OrderRefused(
                f"Branch {batch.branch.name} cannot be published as it is, and {changed[0]} has changed or gone. "
                f"Copy the rows that you want from the branch, and then discard batch {batch.id}."
            )
        raise OrderRefused(
            f"No usable copy of batch {batch.id} is kept, and {changed[0]} has changed or gone since it was "
            "judged. Run the job to judge the source as it is now."
        )
    return reader.read(batch).frame.persist()
