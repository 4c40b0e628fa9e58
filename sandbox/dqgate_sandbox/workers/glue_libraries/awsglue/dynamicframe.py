"""Glue's DynamicFrame, over a DataFrame. Like the real one, it has choices, and no columns if it has no rows."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce, wraps
from typing import Any

from pyspark.serializers import CloudPickleSerializer
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from . import fields, records
from .missing import MissingFromLibrary, Partial

Paths = str | Sequence[str]

_BOOKKEEPING = ("transformation_ctx", "info", "stageThreshold", "totalThreshold")
_ROW = "sandbox_row_number"


def takes_context(function: Callable[..., Any]) -> Callable[..., Any]:
    """Accepts the trailing arguments with which Glue names a step and counts its errors, and no other."""
    own = len(inspect.signature(function).parameters)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return function(*arguments[:own], **{key: named[key] for key in named if key not in _BOOKKEEPING})

    return call


def _listed(paths: Paths) -> Sequence[str]:
    return [paths] if isinstance(paths, str) else paths


def _shipped(function: Callable[..., Any]) -> Any:
    """Copies a function as Glue does to reach its workers, so that it cannot change the script's variables."""
    serializer: Any = CloudPickleSerializer()
    return serializer.loads(serializer.dumps(function))


class DynamicFrame(Partial):
    def __init__(self, frame: DataFrame, glue_ctx: Any, name: str = "", *, given: bool = False) -> None:
        self._frame, self.glue_ctx, self.name = frame, glue_ctx, name
        self._is_given = given

    @classmethod
    def fromDF(cls, dataframe: DataFrame, glue_ctx: Any, name: str = "") -> DynamicFrame:
        spark = glue_ctx.spark_session
        if dataframe.sparkSession is not spark:  # a union belongs to the session of its left side
            blanks = (F.lit(None).cast(field.dataType).alias(field.name) for field in dataframe.schema)
            dataframe = spark.range(1).select(*blanks).where(F.lit(False)).union(dataframe)
        return cls(dataframe, glue_ctx, name, given=True)

    def toDF(self, options: Sequence[Any] | None = None) -> DataFrame:
        if options:
            raise MissingFromLibrary("options of toDF")
        return records.unmarked(self._as_seen())

    def _for_evaluation(self) -> DataFrame:
        """Returns the rows that Glue's rules see.

        An empty frame that comes straight from `fromDF` is assumed to show Glue's rules its columns.
        """
        return self._frame if self._is_given else self.toDF()

    def _as_seen(self) -> DataFrame:
        return self._frame.sparkSession.range(0).select() if self._frame.isEmpty() else self._frame

    def count(self) -> int:
        return self._frame.count()

    def schema(self) -> Any:
        return records.glue_type(self._as_seen().schema)

    def printSchema(self) -> None:
        self.toDF().printSchema()

    def show(self, num_rows: int = 20) -> None:
        self.toDF().show(num_rows)

    def getNumPartitions(self) -> int:
        return self._frame.rdd.getNumPartitions()

    @takes_context
    def coalesce(self, num_partitions: int, shuffle: bool = False) -> DynamicFrame:
        return self._with((self._frame.repartition if shuffle else self._frame.coalesce)(num_partitions))

    @takes_context
    def repartition(self, num_partitions: int) -> DynamicFrame:
        return self._with(self._frame.repartition(num_partitions))

    @takes_context
    def filter(self, f: Callable[[Any], Any]) -> DynamicFrame:
        numbered = self._frame.withColumn(_ROW, F.monotonically_increasing_id()).localCheckpoint()
        keeps, schema, kept = _shipped(f), self._frame.schema, [-1]
        for row in numbered.collect():
            with suppress(Exception):  # Glue drops a record on which the function raises, and goes on
                kept += [row[-1]] if keeps(records.as_record(row, schema)) else []
        return self._with(numbered.where(f"{_ROW} IN ({','.join(map(str, kept))})").drop(_ROW))

    @takes_context
    def map(self, f: Callable[[Any], Any], preservesPartitioning: bool = False) -> DynamicFrame:
        change, changed = _shipped(f), []
        for record in self._records():
            with suppress(Exception):  # as in `filter`
                changed.append(change(record))
        return self._with(records.frame_of(self._frame.sparkSession, list(filter(None, changed))))

    @takes_context
    def union(self, other_frame: DynamicFrame) -> DynamicFrame:
        if self._frame.dtypes == other_frame._frame.dtypes:
            return self._with(self._frame.union(other_frame._frame))
        return self._with(
            records.frame_of(self._frame.sparkSession, self._records() + other_frame._records())
        )

    @takes_context
    def select_fields(self, paths: Paths) -> DynamicFrame:
        chosen = ((field.steps, F.col(field.sql)) for field in self._find(paths))
        return self._with(self._frame.select(fields.nested(chosen)))

    @takes_context
    def drop_fields(self, paths: Paths) -> DynamicFrame:
        return self._with(
            reduce(fields.without_field, (field.steps for field in self._find(paths)), self._frame)
        )

    @takes_context
    def rename_field(self, oldName: str, newName: str) -> DynamicFrame:
        frame = self._frame
        for field in self._find(oldName):
            frame = fields.without_field(frame.withColumn(_ROW, F.col(field.sql)), field.steps)
            frame = fields.with_field(frame, records.steps_of(newName), F.col(_ROW)).drop(_ROW)
        return self._with(frame)

    @takes_context
    def apply_mapping(self, mappings: Any, case_sensitive: bool = False) -> DynamicFrame:
        values = []
        for mapping in [mappings] if isinstance(mappings, tuple) else mappings:
            if not isinstance(mapping, tuple):
                raise TypeError(f"Glue takes each mapping as a tuple, not as {mapping!r}.")
            source, *source_type, target, kind = (*mapping, "choice") if len(mapping) == 2 else mapping
            field = fields.find(self._frame, source)
            if field and case_sensitive and list(field.steps) != records.steps_of(source):
                field = None
            only_from = source_type[0] if source_type else None
            value = field.as_type(kind, only_from=only_from) if field else fields.null_of(kind)
            values.append((records.steps_of(target), value))
        return self._with(self._frame.select(fields.nested(values)))

    applyMapping = apply_mapping

    def resolveChoice(
        self,
        specs: Any = None,
        choice: str = "",
        database: str | None = None,
        table_name: str | None = None,
        transformation_ctx: str = "",
        **named: Any,
    ) -> DynamicFrame:
        if (specs is None) == (not choice):
            raise ValueError("Glue takes either specs or choice, and not both.")
        frame = self._frame
        for path, action in [specs] if isinstance(specs, tuple) else specs or ():
            if field := fields.find(frame, path):
                frame = fields.resolved(frame, field, action)
        for field in fields.walk(frame) if choice else ():
            if records.is_choice(field.kind):
                action = choice.lower()
                if action == "match_catalog":
                    types = self.glue_ctx._catalog_types(database, table_name, named.get("catalog_id"))
                    action = f"cast:{types.get(field.steps[0].lower(), 'string')}"
                frame = fields.resolved(frame, field, action)
        return self._with(frame)

    @takes_context
    def join(self, paths1: Paths, paths2: Paths, frame2: DynamicFrame) -> DynamicFrame:
        left, right = self._frame, frame2._frame
        if left.isEmpty() or right.isEmpty():
            return self._with(left.limit(0))
        # Glue keeps both keys, and puts a dot before a name that the left side has too.
        names = [f".{name}" if name in left.columns else name for name in right.columns]
        keys = right.select("*", F.struct(*_listed(paths2))).toDF(*names, _ROW)
        return self._with(left.join(keys, F.struct(*_listed(paths1)) == F.col(_ROW)).drop(_ROW))

    def write(self, connection_type: str, *arguments: Any, **named: Any) -> Any:
        return self.glue_ctx.write_dynamic_frame.from_options(self, connection_type, *arguments, **named)

    def _find(self, paths: Paths) -> list[fields.Found]:
        return [field for path in _listed(paths) if (field := fields.find(self._frame, path))]

    def _records(self) -> list[Any]:
        schema = self._frame.schema
        return [records.as_record(row, schema) for row in self._frame.collect()]

    def _with(self, frame: DataFrame) -> DynamicFrame:
        return DynamicFrame(frame, self.glue_ctx, self.name)


class DynamicFrameCollection(Partial):
    """Not a dict: Glue's has no `get`, no `items` and no `in`."""

    def __init__(
        self, dynamic_frames: Mapping[str, DynamicFrame] | list[DynamicFrame], glue_ctx: Any
    ) -> None:
        named = {frame.name: frame for frame in dynamic_frames} if isinstance(dynamic_frames, list) else None
        self._frames: Any = dynamic_frames if named is None else named
        self._context = glue_ctx

    def __getitem__(self, key: str) -> DynamicFrame:
        frame: DynamicFrame = self._frames[key]
        return frame

    def __len__(self) -> int:
        return len(self._frames)

    def keys(self) -> Collection[str]:
        return list(self._frames)

    def values(self) -> Collection[DynamicFrame]:
        return list(self._frames.values())

    @takes_context
    def select(self, key: str) -> DynamicFrame:
        """Gives an empty frame for a key that the collection lacks."""
        if key in self._frames:
            return self[key]
        return DynamicFrame(self._context.spark_session.range(0).select(), self._context, key)
