"""Reads a batch's objects into one frame, whatever their format."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import csv_files, files, json_files, text_files, typed_files
from dqgate_glue.formats.conversion import converted
from dqgate_glue.formats.files import SPARK_ERRORS, blaming
from dqgate_glue.formats.layout import Layout
from dqgate_glue.formats.nested import sql_column
from dqgate_glue.frames import MALFORMED, SOURCE_FILE, data_columns, quoted, small_frame
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.column_names import require_usable_names
from dqgate_runtime.data.column_types import contract_type
from dqgate_runtime.data.files import refuse_non_data

READER_SETTINGS = {
    # With pruning, Spark does not notice a CSV record that has too many or too few fields.
    "spark.sql.csv.parser.columnPruning.enabled": "false",
    # Otherwise Spark 4 knows few encodings, and one bad byte fails the run and not just its record.
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.legacy.codingErrorAction": "true",
    # By default, one date before 1582 is an exception.
    "spark.sql.avro.datetimeRebaseModeInRead": "CORRECTED",
    # Unless an ORC file names its calendar, Spark would take it for Julian, and move dates before 1582.
    "orc.proleptic.gregorian.default": "true",
    typed_files.NANOS_AS_LONG: "true",
}
"""The settings of the Spark session that the readers rely on."""
_FOLDER = "dqgate_folder"


def read_objects(
    spark: SparkSession,
    store: ObjectStore,
    objects: Sequence[SourceObject],
    layout: Layout,
    types: Mapping[str, str],
    *,
    may_cache: bool,
    table: T.StructType | None = None,
    exact: Collection[str] = (),
) -> DataFrame:
    """Reads the objects as rows, each with its file. Raises UnreadableFileError for a file that cannot be read.

    :param types: The columns and nested fields that will be converted. CSV and JSON leave them as text.
    :param may_cache: Whether JSON, which takes two passes, may be kept in Spark's cache between them.
    :param table: The target's schema. A JSON record that cannot have its shape is malformed.
    :param exact: The columns that identify or order rows, in which a time may not lose its nanoseconds.
    """
    filled = [file for file in objects if file.size]
    if layout.pattern is None:
        refuse_non_data([file.uri for file in filled])
    if not filled:
        frames = []
    elif layout.format == "csv":
        frames = csv_files.read(spark, store, filled, layout.csv, layout.names, types)
    elif layout.format == "json":
        with naming_unreadable_files(spark, store, filled, layout):
            all_types = {**layout.types, **types}
            frames = [json_files.read(spark, store, filled, all_types, table=table, may_cache=may_cache)]
    else:
        frames = typed_files.read(spark, store, filled, layout.format, types, exact)
    if not frames:
        return small_frame(spark, [], f"{SOURCE_FILE}:string")
    frame = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
    return _with_folder_columns(frame, filled)


@contextmanager
def naming_unreadable_files(
    spark: SparkSession, store: ObjectStore, objects: Sequence[SourceObject], layout: Layout
) -> Iterator[None]:
    """Wraps the first action on a batch. If that fails because of one file, raises UnreadableFileError for it.

    Damage deep inside a file shows only when an executor reaches it, and Spark does not always say where. So the
    files are read again, half of the remaining ones at a time.
    """

    def scan(part: Sequence[SourceObject]) -> None:
        if layout.format in ("csv", "json"):
            frames = text_files.scans(spark, store, part)
        else:
            frames = typed_files.read(spark, store, part, layout.format)
        for frame in frames:
            frame.write.format("noop").mode("append").save()

    try:
        yield
    except SPARK_ERRORS:
        suspects = [file for file in objects if file.size]
        while len(suspects) > 1:
            half = len(suspects) // 2
            try:
                scan(suspects[:half])
                suspects = suspects[half:]
            except SPARK_ERRORS:
                suspects = suspects[:half]
        for file in suspects:
            with blaming(file, layout.format):
                scan([file])
        raise


def _with_folder_columns(frame: DataFrame, objects: Sequence[SourceObject]) -> DataFrame:
    """Adds a text column for each `key=value` folder or partition key. In a file's own column it fills only NULLs."""
    folders = {file.uri.rpartition("/")[0]: file.partition for file in objects}
    spellings = {key.lower(): key for partition in reversed(folders.values()) for key in partition}
    if not spellings:
        return frame
    require_usable_names(list(spellings.values()), "The source's folders")
    aliases = {key: f"{_FOLDER}_{index}" for index, key in enumerate(spellings)}
    rows = (
        {_FOLDER: folder, **{aliases[key.lower()]: value for key, value in partition.items()}}
        for folder, partition in folders.items()
    )
    values = small_frame(
        frame.sparkSession, rows, ",".join(f"{name}:string" for name in (_FOLDER, *aliases.values()))
    )
    folder_of_row = files.readable_uri(F.regexp_replace(SOURCE_FILE, "/[^/]*$", ""))
    joined = frame.join(F.broadcast(values), folder_of_row == F.col(_FOLDER), "left")
    joined = joined.where(
        f"if({_FOLDER} IS NULL, boolean(raise_error('A file is in no listed folder.')), true)"
    )

    own = {field.name.lower(): field for field in frame.schema.fields}
    columns = {field.name: quoted(field.name) for field in own.values()}
    lost = []
    for key, alias in aliases.items():
        if key not in own or isinstance(own[key].dataType, T.NullType):
            columns[own[key].name if key in own else spellings[key]] = alias
            continue
        name, wanted = own[key].name, contract_type(own[key].dataType.simpleString())
        if wanted:
            columns[name] = f"coalesce({quoted(name)}, {converted(alias, T.StringType(), wanted).value})"
        if wanted != "string":
            lost.append(f"({alias} IS NOT NULL AND {columns[name]} IS NULL)")
    if lost:  # a folder's value that is not of the type that the files give its column
        record = f"to_json(struct({', '.join(map(quoted, data_columns(frame)))}))"
        columns[MALFORMED] = (
            f"coalesce({columns.get(MALFORMED, 'NULL')}, if({' OR '.join(lost)}, {record}, NULL))"
        )
    return joined.select(*(sql_column(value).alias(name) for name, value in columns.items()))
