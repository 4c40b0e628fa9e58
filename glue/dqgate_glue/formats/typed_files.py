"""Reads Parquet, ORC and Avro, whose files each carry a schema of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import files, nested
from dqgate_glue.formats.column_names import shown
from dqgate_glue.formats.files import SPARK_ERRORS, blaming
from dqgate_glue.frames import SOURCE_FILE, UNCONVERTED, column, quoted, texts_by_name
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.column_types import Steps, TypeClashError, fitted_types
from dqgate_runtime.data.files import UnreadableFileError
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
) -> list[DataFrame]:
    """Returns a frame for each set of files that are alike. `types` are those that the contract declares."""
    if format != "avro":  # Spark cannot merge Avro's schemas, and would drop the columns that one file lacks
        with suppress(*SPARK_ERRORS):
            return [_merged(spark, objects, format)]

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
        frames[alike[0].uri] = _with_nanosecond_times(frame, schema, times) if format == "parquet" else frame
    return _with_common_types(frames)


def _merged(spark: SparkSession, objects: Sequence[SourceObject], format: str) -> DataFrame:
    """Lets the executors merge the schemas, which fails on a broken file, two types for a column or nanoseconds."""
    before = spark.conf.get(NANOS_AS_LONG)
    spark.conf.set(NANOS_AS_LONG, "false")
    try:
        return files.load(spark.read.format(format).option("mergeSchema", "true"), objects)
    finally:
        spark.conf.set(NANOS_AS_LONG, str(before))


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
        is_time = f" {field.name} (TIMESTAMP(NANOS" in parquet_schema and field.dataType == T.LongType()
        if is_time and field.name.lower() in declared:
            digits = F.lpad(F.pmod(count, F.lit(1000)).cast("string"), 3, "0")
            text = F.concat(F.date_format(value, "yyyy-MM-dd HH:mm:ss.SSSSSS"), digits)
            notes[field.name], value = F.when(digits != "000", text), F.when(digits == "000", value)
        values.append(value.alias(field.name))
    return frame.select(*values, SOURCE_FILE, *([texts_by_name(notes).alias(UNCONVERTED)] if notes else []))


def _with_common_types(frames: dict[str, DataFrame]) -> list[DataFrame]:
    """Refuses types that do not fit each other. Spark's union would take any two, and round a long to a double."""

    def has_values(uri: str, steps: Steps) -> bool:
        field = next(field for field in frames[uri].schema.fields if field.name.lower() == steps[0])
        found = nested.values_at(quoted(field.name), field.dataType, steps[1:], lambda value, _: value)
        has_one = (
            f"exists({found}, value -> value IS NOT NULL)"
            if EVERY_ELEMENT in steps
            else f"{found} IS NOT NULL"
        )
        return bool({_MAP_KEYS, _MAP_VALUES} & set(steps)) or not frames[uri].where(has_one).isEmpty()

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
