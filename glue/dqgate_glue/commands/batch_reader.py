"""Reads a batch from its source, applies the transform, and gives the rows their types."""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.failures import Progress
from dqgate_glue.formats.column_names import require_usable_names
from dqgate_glue.formats.files import readable_uri
from dqgate_glue.frames import ARRIVAL, MALFORMED, SOURCE_FILE, data_columns, small_frame
from dqgate_glue.journal.records import Batch
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.targets.base import BatchTarget
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan


@dataclass(frozen=True)
class BatchReader:
    source: BatchSource
    target: BatchTarget
    plan: Plan
    transform: str | None
    progress: Progress

    def read(self, batch: Batch) -> TypedRows:
        """Returns the batch's rows. The contract describes what the transform returns, so its types come last."""
        plan, layout = self.plan, self.source.layout
        self.progress.begin("reading the batch")
        types = {} if self.transform else plan.declared_types
        table = self.target.schema() if layout.format == "json" and not self.transform else None
        frame = self.source.read(batch.objects, types, may_cache=not plan.infers_files, table=table)
        if self.transform:
            self.progress.begin("applying the transform")
            frame = _transformed(frame, self.transform)
        return TypedRows.of(
            _with_arrival(frame, batch) if plan.primary_key else frame,
            plan,
            text_format=layout.csv,
            sequence_by=self.target.write_mode.sequence_by,
            catalog_types={} if self.transform else layout.types,
            has_header=layout.format != "json",
            folder_columns={key for file in batch.objects for key in file.partition},
        )


def _with_arrival(frame: DataFrame, batch: Batch) -> DataFrame:
    if len(batch.objects) == 1 or SOURCE_FILE not in frame.columns:
        return frame.withColumn(ARRIVAL, F.lit(batch.arrival(1)))
    files = (
        {"dqgate_uri": file.uri, ARRIVAL: batch.arrival(position)}
        for position, file in enumerate(batch.objects, 1)
    )
    arrivals = small_frame(frame.sparkSession, files, f"dqgate_uri:string,{ARRIVAL}:string")
    same_file = readable_uri(F.col(SOURCE_FILE)) == F.col("dqgate_uri")
    return frame.join(F.broadcast(arrivals), same_file, "left").drop("dqgate_uri")


def _transformed(frame: DataFrame, entry: str) -> DataFrame:
    module, _, name = entry.partition(":")
    function = getattr(importlib.import_module(module), name)
    malformed = None
    if MALFORMED in frame.columns:
        # They go around the transform, where a filter or a join would drop them unseen.
        frame = frame.persist()
        malformed = frame.where(F.col(MALFORMED).isNotNull()).select(SOURCE_FILE, MALFORMED)
        frame = frame.where(F.col(MALFORMED).isNull()).drop(MALFORMED)
    result = function(frame) if data_columns(frame) else frame
    if not isinstance(result, DataFrame):
        raise InputError(
            f"The transform {entry} must return a DataFrame, and returned {type(result).__name__}."
        )
    require_usable_names([name for name in result.columns if name != SOURCE_FILE], "The transform's result")
    return result if malformed is None else result.unionByName(malformed, allowMissingColumns=True)
