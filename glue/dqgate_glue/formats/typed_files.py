"""Reads Parquet, ORC and Avro, whose files each carry a schema of their own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import files, nested
from dqgate_glue.formats.files import SPARK_ERRORS, blaming
from dqgate_glue.frames import SOURCE_FILE, UNCONVERTED, column, data_of, quoted, texts_by_name
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.column_names import shown
from dqgate_runtime.data.column_types import Steps, TypeClashError, fitted_types
from dqgate_runtime.data.files import UnreadableFileError, too_fine_error
from dqgate_runtime.data.text_values import BELOW_MICROSECOND
from dqgate_runtime.plan import EVERY_ELEMENT

NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
"""Spark has no type for nanosecond times. With this setting it reads them as integers, and without it refuses."""

_AVRO_SYNC_BYTES = 16
_MAP_KEYS, _MAP_VALUES = "(key)", "(value)"


def read(
    spark: SparkSession,
    store: ObjectStore,
    objects: Sequence[SourceObject],
    format: str,
    types: Mapping[str, str] | None = None,
    exact: Collection[str] = (),
) -> list[DataFrame]:
    """Returns a frame for each set of files that are alike. `read_objects` explains `types` and `exact`."""
    exact = {name.lower() for name in exact}
    if format != "avro":  # Spark cannot merge Avro's schemas, and would drop the columns that one file lacks
        with suppress(*SPARK_ERRORS):
            frame = _merged(spark, objects, format)
            # Only each file's own schema shows whether its times can have nanoseconds.
            if not any(name.lower() in exact and kind == "timestamp" for name, kind in frame.dtypes):
                return [frame]

    def schema_text(file: SourceObject) -> str:
        with blaming(file, format):
            if format == "parquet":
                return _parquet_schema(spark, file)
            if format == "avro":
                return _avro_schema(spark, store, file)
            return files.load(spark.read.format(format), [file]).schema.json()

    frames, times = {}, {name.lower() for name, kind in (types or {}).items() if kind == "timestamp"}
    for schema, alike in files.grouped(objects, schema_text).items():
        with blaming(alike[0], format):
            frame = files.load(spark.read.format(format), alike)
            for name, kind in frame.dtypes:
                if name.lower() not in exact:
                    continue
                if format == "orc" and kind == "timestamp":
                    _refuse_finer(spark, alike, format, name, "string", column(name).rlike(BELOW_MICROSECOND))
                elif _has_column(schema, f"int96 {name};"):
                    _refuse_finer(spark, alike, format, name, "binary", _nanoseconds_of_day(name) % 1000 != 0)
                elif (
                    _is_in_nanoseconds(name, schema) and name.lower() not in times
                ):  # else only its row fails
                    _refuse_finer(spark, alike, format, name, "long", column(name) % 1000 != 0)
        frames[alike[0].uri] = _with_nanosecond_times(frame, schema, times) if format == "parquet" else frame
    return _with_common_types(frames)


def _merged(spark: SparkSession, objects: Sequence[SourceObject], format: str) -> DataFrame:
    """Lets the executors merge the schemas, which fails on a broken file, two types for a column or nanoseconds."""
    with _turned_off(spark, NANOS_AS_LONG):
        return files.load(spark.read.format(format).option("mergeSchema", "true"), objects)


@contextmanager
def _turned_off(spark: SparkSession, setting: str) -> Iterator[None]:
    before = spark.conf.get(setting)
    spark.conf.set(setting, "false")
    try:
        yield
    finally:
        spark.conf.set(setting, str(before))


def _parquet_schema(spark: SparkSession, file: SourceObject) -> str:
    footer = _java(spark, "parquet.hadoop.ParquetFileReader").readFooter(_hadoop(spark), _path(spark, file))
    return str(footer.getFileMetaData().getSchema().toString())


def _avro_schema(spark: SparkSession, store: ObjectStore, file: SourceObject) -> str:
    source = _java(spark, "avro.mapred.FsInput")(_path(spark, file), _hadoop(spark))
    try:
        reader = _java(spark, "avro.file.DataFileReader")(
            source, _java(spark, "avro.generic.GenericDatumReader")()
        )
        schema, end_of_header = str(reader.getSchema().toString()), reader.previousSync()
    finally:
        source.close()
    # Avro's reader takes a cut for the end. The header and every block end in the same random bytes.
    marks = {files.bytes_before(store, file, end, _AVRO_SYNC_BYTES) for end in (end_of_header, file.size)}
    if len(marks) > 1:
        raise UnreadableFileError(file.uri, "is not a whole avro file: it is cut short.")
    return schema


def _refuse_finer(
    spark: SparkSession, objects: Sequence[SourceObject], format: str, name: str, kind: str, is_finer: Column
) -> None:
    """Reads a column of times as a `kind` that keeps their nanoseconds, which a timestamp drops unseen."""
    with _turned_off(spark, "spark.sql.parquet.enableVectorizedReader"):  # it cannot give INT96 as bytes
        stored = files.load(spark.read.format(format).schema(f"{quoted(name)} {kind}"), objects)
        found = stored.where(is_finer).select(files.readable_uri(F.col(SOURCE_FILE))).first()
    if found:
        raise too_fine_error(found[0], name)


def _nanoseconds_of_day(name: str) -> Column:
    """Decodes the first eight bytes of an INT96 time, which are little-endian."""
    swapped = F.concat(*(F.substring(column(name), place, 1) for place in range(8, 0, -1)))
    return F.conv(F.hex(swapped), 16, 10).cast("long")


def _is_in_nanoseconds(name: str, parquet_schema: str) -> bool:
    return _has_column(parquet_schema, f"int64 {name} (TIMESTAMP(NANOS")


def _has_column(parquet_schema: str, start: str) -> bool:
    """Goes by the indent of two spaces, which only a top-level column has."""
    without_ids = re.sub(r" = \d+;", ";", parquet_schema)
    return bool(re.search(rf"(?m)^  \w+ {re.escape(start)}", without_ids))


def _with_nanosecond_times(frame: DataFrame, parquet_schema: str, declared: Collection[str]) -> DataFrame:
    """Turns the integers that stand for nanosecond times into timestamps.

    In a `declared` column, a time with digits below the microsecond is left as a note. Its conversion then drops
    them, or fails if the column is a key.
    """
    if "TIMESTAMP(NANOS" not in parquet_schema:
        return frame
    # The schema has a line for each scalar, in the order in which `restored` comes to them.
    are_times = ("TIMESTAMP(NANOS" in line for line in parquet_schema.splitlines() if line.endswith(";"))

    def restored(value: Column, data_type: T.DataType) -> Column:
        if isinstance(data_type, T.StructType):
            parts = [restored(value[part.name], part.dataType).alias(part.name) for part in data_type.fields]
            return F.when(value.isNotNull(), F.struct(*parts))
        if isinstance(data_type, T.ArrayType):
            return F.transform(value, lambda element: restored(element, data_type.elementType))
        if isinstance(data_type, T.MapType):
            keys = restored(F.map_keys(value), T.ArrayType(data_type.keyType))
            return F.map_from_arrays(keys, restored(F.map_values(value), T.ArrayType(data_type.valueType)))
        if next(are_times):
            return F.timestamp_micros(F.floor(value.cast("decimal(19,0)") / 1000).cast("long"))
        return value

    values, notes = [], {}
    for field in (field for field in frame.schema.fields if field.name != SOURCE_FILE):
        count, value = column(field.name), restored(column(field.name), field.dataType)
        is_time = _is_in_nanoseconds(field.name, parquet_schema) and field.dataType == T.LongType()
        if is_time and field.name.lower() in declared:
            digits = F.lpad(F.pmod(count, F.lit(1000)).cast("string"), 3, "0")
            text = F.concat(F.date_format(value, "yyyy-MM-dd HH:mm:ss.SSSSSS"), digits)
            notes[field.name], value = F.when(digits != "000", text), F.when(digits == "000", value)
        values.append(value.alias(field.name))
    return frame.select(*values, SOURCE_FILE, *([texts_by_name(notes).alias(UNCONVERTED)] if notes else []))


def _with_common_types(frames: dict[str, DataFrame]) -> list[DataFrame]:
    """Refuses types that do not fit each other. Spark's union would take any two, and round a long to a double."""

    def has_values(uri: str, steps: Steps) -> bool:
        return _is_in_map(steps) or not frames[uri].where(_has_value(frames[uri], steps)).isEmpty()

    try:
        giving_way = fitted_types(
            {uri: dict(_types_by_place(frame.schema)) for uri, frame in frames.items()}, has_values
        )
    except TypeClashError as clash:
        (known_in, known), (uri, found) = clash.sides
        raise UnreadableFileError(
            uri,
            f"and {known_in} give one column different types: {shown(clash.path.replace('[]', ''))} is {found} in the "
            f"first, and {known} in the second. Write them with one schema.",
        ) from None
    return [
        _without_types(frame, giving_way[uri]) if uri in giving_way else frame
        for uri, frame in frames.items()
    ]


def without_empty_ints(rows: DataFrame, target: T.StructType | None, typed: Collection[str]) -> DataFrame:
    """Takes the type from each `int` that is NULL throughout and new to the target, unless it is in `typed`.

    Spark reads Parquet's null type as `int`, and a column of that type would refuse the values that come later.
    """
    known = dict(_types_by_place(target)) if target else {}
    kept = {tuple(name.lower().replace("[]", f".{EVERY_ELEMENT}").split(".")) for name in typed}
    kept |= {(name.lower(),) for name in typed}
    places = [
        steps
        for steps, kind in _types_by_place(data_of(rows).schema)
        if kind == "int" and steps not in known and steps not in kept and not _is_in_map(steps)
    ]
    if not places:
        return rows
    counts = rows.agg(*(F.count_if(F.expr(_has_value(rows, steps))) for steps in places)).collect()[0]
    empty = [steps for steps, count in zip(places, counts, strict=True) if not count]
    return _without_types(rows, empty) if empty else rows


def _has_value(frame: DataFrame, steps: Steps) -> str:
    field = next(field for field in frame.schema.fields if field.name.lower() == steps[0])
    found = nested.values_at(quoted(field.name), field.dataType, steps[1:], lambda value, _: value)
    return (
        f"exists({found}, value -> value IS NOT NULL)" if EVERY_ELEMENT in steps else f"{found} IS NOT NULL"
    )


def _is_in_map(steps: Steps) -> bool:
    return bool({_MAP_KEYS, _MAP_VALUES} & set(steps))


def _without_types(frame: DataFrame, places: Sequence[Steps]) -> DataFrame:
    def value_of(field: T.StructField) -> Column:
        nulls: dict[Steps, nested.Expression] = {
            steps[1:]: lambda *_: "NULL" for steps in places if steps[0] == field.name.lower()
        }
        return nested.sql_column(nested.replaced(quoted(field.name), field.dataType, nulls)).alias(field.name)

    return frame.select(*map(value_of, frame.schema.fields))


def _types_by_place(data_type: T.DataType, steps: Steps = ()) -> Iterator[tuple[Steps, str]]:
    parts = {}
    if isinstance(data_type, T.StructType):
        parts = {field.name.lower(): field.dataType for field in data_type.fields}
    elif isinstance(data_type, T.ArrayType):
        parts = {EVERY_ELEMENT: data_type.elementType}
    elif isinstance(data_type, T.MapType):
        parts = {_MAP_KEYS: data_type.keyType, _MAP_VALUES: data_type.valueType}
    if not isinstance(data_type, T.NullType):
        yield steps, data_type.typeName() if parts else data_type.simpleString()
    for step, part in parts.items():
        yield from _types_by_place(part, (*steps, step))


def _java(spark: SparkSession, name: str) -> Any:
    return getattr(spark._jvm, f"org.apache.{name}")


def _hadoop(spark: SparkSession) -> Any:
    return spark._jsc.hadoopConfiguration()


def _path(spark: SparkSession, file: SourceObject) -> Any:
    return _java(spark, "hadoop.fs.Path")(file.uri)
