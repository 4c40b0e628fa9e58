"""Turns Spark's failure to read a file into an error that names the file and quotes none of its rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from dqgate_glue.objects import SourceObject
from dqgate_runtime.data.files import UnreadableFileError

SPARK_ERRORS = (Py4JJavaError, PySparkException)

_JAVA_CLASS = re.compile(r"^(?:: |Caused by: )?((?:\w+\.){2,}[\w$]+(?:Exception|Error))\b", re.MULTILINE)
_NOT_THE_FILES_FAULT = re.compile(r"amazon|s3a|\.http\.|\.net\.|AccessDenied|Interrupted|OutOfMemory")
_PARQUET_TYPE = re.compile(r"(?:Illegal|Unsupported) Parquet type: ([\w (),]+)")


@contextmanager
def blaming(file: SourceObject, format: str) -> Iterator[None]:
    """Wraps a reading of this one file. A failure of S3, the network or the JVM passes through as it is."""
    try:
        yield
    except SPARK_ERRORS as error:
        text = str(error)
        classes = _JAVA_CLASS.findall(text) or [type(error).__name__]
        if any(map(_NOT_THE_FILES_FAULT.search, classes)):
            raise
        if unknown := _PARQUET_TYPE.search(text):
            cause = f"has a column of a type that Spark cannot read: {unknown[1]}."
        else:
            cause = f"is not a whole {format} file: it is cut short or damaged ({classes[-1].rpartition('.')[2]})."
            cause += " If it is not data, give Source.s3 a `pattern` that leaves it out."
        raise UnreadableFileError(file.uri, cause) from error
