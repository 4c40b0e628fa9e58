"""Loads exactly the given objects into Spark, reads the parts that the driver must see, and names a broken one."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import IO, TypeVar, cast

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F

from dqgate_glue.frames import MALFORMED, SOURCE_FILE
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.aws import S3Uri, error_code
from dqgate_runtime.data.column_names import require_usable_names
from dqgate_runtime.data.files import NO_BROTLI, UnreadableFileError

RECORD = "dqgate_record"

_Key = TypeVar("_Key", bound=Hashable)
SPARK_ERRORS = (Py4JJavaError, PySparkException)

_JAVA_CLASS = re.compile(r"^(?:: |Caused by: )?((?:\w+\.){2,}[\w$]+(?:Exception|Error))\b", re.MULTILINE)
_NOT_THE_FILES_FAULT = re.compile(r"amazon|s3a|\.http\.|\.net\.|AccessDenied|Interrupted|OutOfMemory")
_PARQUET_TYPE = re.compile(r"(?:Illegal|Unsupported) Parquet type: ([\w (),]+)")
_ORC_TYPE = re.compile(r"(timestamp with local time zone|uniontype)")


def load(reader: DataFrameReader, objects: Sequence[SourceObject]) -> DataFrame:
    """Loads the objects, with each row's file. Spark takes no key for a glob, and no folder for a column."""
    frame = reader.options(__globPaths__="false", recursiveFileLookup="true").load(
        [file.uri for file in objects]
    )
    require_usable_names([name for name in frame.columns if name not in (RECORD, MALFORMED)], "The batch")
    return frame.select("*", F.col("_metadata.file_path").alias(SOURCE_FILE))


def readable_uri(file_path: Column) -> Column:
    """Undoes the percent-encoding of a path that Spark gives. In a path, unlike in a form, a plus is a plus."""
    decoded = F.url_decode(F.regexp_replace(file_path, r"\+", "%2B"))
    # Decoding is slow, and seldom needed.
    return F.when(file_path.contains("%"), decoded).otherwise(file_path)


def grouped(
    objects: Sequence[SourceObject], describe: Callable[[SourceObject], _Key]
) -> dict[_Key, list[SourceObject]]:
    """Groups the files that can be read together. Each description is kept once, however many files share it."""
    groups: dict[_Key, list[SourceObject]] = {}
    with ThreadPoolExecutor(16) as pool:
        for file, key in zip(objects, pool.map(describe, objects), strict=True):
            groups.setdefault(key, []).append(file)
    return groups


@contextmanager
def opened(store: ObjectStore, file: SourceObject, start: int = 0) -> Iterator[IO[bytes]]:
    """Streams an object's bytes, from `start` on."""
    bucket, key = S3Uri.parse(file.uri)
    try:
        body = store.s3.get_object(Bucket=bucket, Key=key, Range=f"bytes={max(start, 0)}-")["Body"]
    except Exception as error:
        if error_code(error) == "NoSuchKey":
            raise UnreadableFileError(file.uri, "was deleted before it could be read.") from None
        raise
    with closing(body):
        yield cast("IO[bytes]", body)


def bytes_before(store: ObjectStore, file: SourceObject, end: int, count: int) -> bytes:
    """Reads the `count` bytes that come before the position `end`."""
    with opened(store, file, end - count) as stream:
        return stream.read(count)


@contextmanager
def blaming(file: SourceObject, format: str) -> Iterator[None]:
    """Turns a failure to read this file into an error that quotes no row. One of S3 or the JVM passes through."""
    try:
        yield
    except SPARK_ERRORS as error:
        text = str(error)
        if "BrotliCodec" in text:
            raise UnreadableFileError(file.uri, NO_BROTLI) from error
        classes = _JAVA_CLASS.findall(text) or [type(error).__name__]
        if any(map(_NOT_THE_FILES_FAULT.search, classes)):
            raise
        if unknown := _PARQUET_TYPE.search(text) or _ORC_TYPE.search(text):
            cause = f"has a column of a type that Spark cannot read: {unknown[1]}."
        else:
            cause = f"is not a whole {format} file: it is cut short or damaged ({classes[-1].rpartition('.')[2]})."
            cause += " If it is not data, give Source.s3 a `pattern` that leaves it out."
        raise UnreadableFileError(file.uri, cause) from error
