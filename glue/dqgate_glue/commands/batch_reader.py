"""Reads a batch from its source, applies the transform, and gives the rows their types."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from dqgate_glue import identity
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.failures import Progress
from dqgate_glue.frames import (
    AS_SENT,
    EXACT_JSON,
    MALFORMED,
    SOURCE_FILE,
    UNCONVERTED,
    column,
    data_columns,
    try_cast,
)
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import MissingFrom, has_columns, is_complete
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.tables import row_tables
from dqgate_glue.targets.base import BatchTarget
from dqgate_runtime.data.column_names import partition_field, require_usable_names
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan


@dataclass(frozen=True)
class BatchReader:
    source: BatchSource
    target: BatchTarget
    plan: Plan
    transform: str | None
    progress: Progress

    @property
    def needed_columns(self) -> list[str]:
        """The columns that rows must have even if they are NULL throughout."""
        mode = self.target.write_mode
        partitions = (partition_field(field)[1] for field in mode.partition_by)
        return [
            *self.plan.column_types,
            *self.plan.primary_key,
            *partitions,
            *filter(None, [mode.sequence_by]),
        ]

    def read(self, batch: Batch) -> tuple[TypedRows, int]:
        """Returns the batch's rows, and how many the transform was given, or 0 if there is none.

        The contract describes what the transform returns, so its types come last.
        """
        plan, layout, given = self.plan, self.source.layout, 0
        self.progress.begin("reading the batch")
        frame = self._untyped(batch.objects, may_cache=not plan.infers_files)
        if self.transform:
            with self.source.naming_unreadable(batch.objects):
                given = frame.persist().count()
            self.progress.begin("applying the transform")
            frame = self._transformed(frame, batch.objects)
        frame = identity.numbered(frame)
        if self.target.write_mode.kind == "merge":
            frame = identity.with_arrival(frame, batch.objects)

        parents = {field.steps[0].lower() for field in plan.nested_fields if field.type}
        if nested := [column(name) for name in data_columns(frame) if name.lower() in parents]:
            frame = frame.withColumn(AS_SENT, F.to_json(F.struct(*nested), EXACT_JSON))
        rows = TypedRows.of(
            frame,
            plan,
            text_format=layout.csv,
            sequence_by=self.target.write_mode.sequence_by,
            catalog_types={} if self.transform else layout.types,
            has_header=layout.format != "json",
            folder_columns={key for file in batch.objects for key in file.partition},
        )
        if nested:
            is_needed = F.col(UNCONVERTED).isNotNull() if UNCONVERTED in rows.frame.columns else F.lit(False)
            rows = replace(rows, frame=rows.frame.withColumn(AS_SENT, F.when(is_needed, F.col(AS_SENT))))
        return rows, given

    def read_stored(self, stored: DataFrame, plan: Plan) -> TypedRows:
        """Reads the rows of a row table again, under the contract's present types. The transform has had them."""
        csv, sequence_by = self.source.layout.csv, self.target.write_mode.sequence_by
        rows = row_tables.as_read(stored, plan, plan.value_forms(csv, sequence_by))
        return TypedRows.of(rows, plan, text_format=csv, sequence_by=sequence_by, has_header=False)

    def columns_of(self, files: Sequence[SourceObject]) -> list[str]:
        """Returns the columns that these files would have as a batch of their own."""
        frame = self._untyped(files, may_cache=False)
        return data_columns(_applied(self.transform, frame) if self.transform else frame)

    def deleted_keys(
        self, batch: Batch, rows: DataFrame, missing_from: MissingFrom, unfiltered: BatchSource
    ) -> DataFrame | None:
        """Returns the merged or the quarantined keys that have left the source, given a batch of all its rows.

        A key that is only left out by the predicate, the transform or the held copy has not been deleted.
        """
        missing, is_all = missing_from(rows), batch.kind == "batch" and not self.source.is_filtered
        if missing is None or (is_all and not self.transform):
            return missing
        if not self.source.can_read_again(batch.objects):  # the next batch finds them
            return None
        returned = rows if is_all else replace(self, source=unfiltered).read(batch)[0].frame
        if not self.transform:
            return missing_from(rows, returned)
        given = unfiltered.read(batch.objects, {}, may_cache=False)
        if given_keys := self._keys_if_kept(given, returned):
            return missing_from(rows, given_keys)
        missing = missing_from(rows, returned)
        if missing and given.count() > returned.count():
            raise InputError(
                f"The transform {self.transform} no longer returns {missing.count()} keys. It both changes the key "
                "and drops rows, so a delete above cannot be told from a row that it has dropped. Have it keep the "
                "source's key, or return every row and mark those to drop with delete_when."
            )
        return missing

    def _keys_if_kept(self, given: DataFrame, returned: DataFrame) -> DataFrame | None:
        """Returns the keys that the transform was given, if it returns no others."""
        key = [column(name) for name in self.plan.primary_key]
        if not has_columns(given, self.plan.primary_key):
            return None
        theirs = returned.where(is_complete(key)).select(*key)
        keys = given.select(
            *(try_cast(column(one.name), one.dataType).alias(one.name) for one in theirs.schema)
        )
        return keys if theirs.subtract(keys).isEmpty() else None

    def _untyped(self, files: Sequence[SourceObject], *, may_cache: bool) -> DataFrame:
        types = {} if self.transform else self.plan.declared_types
        table = self._expected_schema() if self.source.layout.format == "json" else None
        exact = self.plan.value_forms(sequence_by=self.target.write_mode.sequence_by).exact
        return self.source.read(files, types, may_cache=may_cache, table=table, exact=exact)

    def _expected_schema(self) -> StructType | None:
        """A transform may reshape any column, but a number that it passes on as text must keep its spelling."""
        if not self.transform:
            return self.target.schema()
        names = (name for name, kind in self.plan.column_types.items() if kind == "string")
        return StructType([StructField(name, StringType()) for name in names])

    def _transformed(self, frame: DataFrame, files: Sequence[SourceObject]) -> DataFrame:
        result = _applied(str(self.transform), frame)
        if SOURCE_FILE not in result.columns and len(files) == 1:
            result = result.withColumn(SOURCE_FILE, F.lit(quote(files[0].uri)))
        elif SOURCE_FILE not in result.columns:
            self._require_no_order_needed(result)
        if MALFORMED not in frame.columns:
            return result
        # They go around the transform, where a filter or a join would drop them unseen.
        malformed = frame.where(F.col(MALFORMED).isNotNull()).select(SOURCE_FILE, MALFORMED)
        return result.unionByName(malformed, allowMissingColumns=True)

    def _require_no_order_needed(self, rows: DataFrame) -> None:
        mode = self.target.write_mode
        names = [*self.plan.primary_key, *filter(None, [mode.sequence_by])]
        if mode.kind != "merge" or not has_columns(rows, names):
            return
        key = [column(name) for name in names]
        if (
            not rows.where(is_complete(key))
            .groupBy(*key)
            .agg(F.count("*").alias("dqgate_n"))
            .where("dqgate_n > 1")
            .isEmpty()
        ):
            raise InputError(
                f"The transform {self.transform} must keep the column {SOURCE_FILE}. The batch has a key more than "
                "once, and a merge tells the later version by its file."
            )


def _applied(entry: str, frame: DataFrame) -> DataFrame:
    """Calls the transform on the records that are well formed."""
    module, _, name = entry.partition(":")
    function = getattr(importlib.import_module(module), name)
    if MALFORMED in frame.columns:
        frame = frame.where(F.col(MALFORMED).isNull()).drop(MALFORMED)
    result = function(frame) if data_columns(frame) else frame
    if not isinstance(result, DataFrame):
        raise InputError(
            f"The transform {entry} must return a DataFrame, and returned {type(result).__name__}."
        )
    require_usable_names([name for name in result.columns if name != SOURCE_FILE], "The transform's result")
    return result
