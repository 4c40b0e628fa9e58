"""Does what the CSV and JSON readers share: decompressing and decoding a file's start, and loading it whole."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import webencodings
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dqgate_glue.formats import files
from dqgate_glue.formats.files import RECORD
from dqgate_glue.frames import SOURCE_FILE
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.files import (
    COMPRESSIONS,
    DECOMPRESSION_ERRORS,
    UnreadableFileError,
    compression_of,
    decompressed,
)

HEAD_BYTES = 256 * 1024

# bzip2 gives nothing until it has a whole block.
_COMPRESSED_HEAD_BYTES = 1024 * 1024

_NOT_TEXT = re.compile(rb"\x1f\x8b|BZh\d1AY&SY|\x28\xb5\x2f\xfd|PAR1|Obj\x01|PK\x03\x04")
_BZIP2_END_MARK = f"{0x177245385090:048b}"
# Where Java does not know an encoding by Python's name for it.
_JAVA_NAMES = {
    "utf-8-sig": "utf-8",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
    "utf-32-le": "utf-32le",
    "utf-32-be": "utf-32be",
    "cp932": "ms932",
    "cp949": "ms949",
    "mac-roman": "MacRoman",
}


class Packing(NamedTuple):
    """How a file's bytes become text."""

    encoding: str
    """Under Java's name for it."""
    is_misnamed: bool
    """Whether Hadoop, which goes by the name, would decompress it wrongly."""

    @property
    def has_lines(self) -> bool:
        """Whether Hadoop can split the file into lines, for which a line break must be one byte."""
        return not self.is_misnamed and not self.encoding.startswith(("utf-16", "utf-32"))


@dataclass(frozen=True)
class Head:
    """The start of a text file."""

    file: SourceObject
    text: str
    packing: Packing
    is_compressed: bool
    is_whole_file: bool


def read_head(store: ObjectStore, file: SourceObject, encoding: str) -> Head:
    """Reads the start of a file, in `encoding` unless the file has a byte order mark."""
    with files.opened(store, file) as stream:
        data = stream.read(HEAD_BYTES)
        if (compression := compression_of(file.uri, data)) and len(data) < file.size:
            data += stream.read(_COMPRESSED_HEAD_BYTES)
    try:
        data = decompressed(io.BytesIO(data), compression).read(HEAD_BYTES)
    except DECOMPRESSION_ERRORS:
        raise _cut_short(file) from None
    if compression == ".bz2" and not _ends_as_bzip2(store, file):
        raise _cut_short(file)
    if _NOT_TEXT.match(data):
        raise UnreadableFileError(
            file.uri, "is not text: it is Parquet, Avro, a workbook, or compressed twice or with zstd."
        )
    declared = codecs.lookup(encoding)
    text, used = webencodings.decode(data, webencodings.Encoding(declared.name, declared))
    is_misnamed = compression != next(filter(file.uri.endswith, COMPRESSIONS), "")
    packing = Packing(_JAVA_NAMES.get(used.name, used.name), is_misnamed)
    return Head(file, text, packing, bool(compression), len(data) < HEAD_BYTES)


def whole_texts(spark: SparkSession, objects: Sequence[SourceObject], packing: Packing) -> DataFrame:
    """Loads each file as one row."""
    if packing.is_misnamed:
        frame = files.load(spark.read.format("binaryFile"), objects)
        data = F.udf(_unpacked, "binary")("content")
    else:
        frame = files.load(spark.read.format("text").option("wholetext", "true"), objects)
        data = F.col("value").cast("binary")
    text = F.regexp_replace(F.decode(data, packing.encoding), "^\ufeff", "")
    return frame.select(text.alias(RECORD), SOURCE_FILE)


def scans(spark: SparkSession, store: ObjectStore, objects: Sequence[SourceObject]) -> list[DataFrame]:
    """Returns frames that decompress every byte of the files, and parse nothing."""
    groups = files.grouped(objects, lambda file: read_head(store, file, "utf-8").packing)
    return [
        whole_texts(spark, alike, packing)
        if packing.is_misnamed
        else files.load(spark.read.format("text"), alike)
        for packing, alike in groups.items()
    ]


def _unpacked(content: bytearray) -> bytes:
    return decompressed(io.BytesIO(content), compression_of("", bytes(content[:16]))).read()


def _ends_as_bzip2(store: ObjectStore, file: SourceObject) -> bool:
    """Tells whether a bzip2 file is whole.

    Hadoop can stop at a cut without complaint. A whole file ends in a mark, a 32-bit sum and up to 7 bits.
    """
    last_bits = f"{int.from_bytes(files.bytes_before(store, file, file.size, 11)):088b}"
    return _BZIP2_END_MARK in last_bits[1:-32]


def _cut_short(file: SourceObject) -> UnreadableFileError:
    return UnreadableFileError(file.uri, "is cut short or damaged, and cannot be decompressed.")
