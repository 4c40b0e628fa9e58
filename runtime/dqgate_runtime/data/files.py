"""Says which files under a folder are data, what their folders mean, and how they may be compressed."""

from __future__ import annotations

import bz2
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import IO, Any, Literal
from urllib.parse import unquote

from dqgate_runtime.errors import InputError

FileFormat = Literal["parquet", "orc", "avro", "json", "csv"]

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
"""Stands for NULL in the name of a `key=value` folder."""
BATCH_FOLDER = "dqgate_batch"
"""An S3 target has a folder `dqgate_batch=ID/` for each batch."""
LANDED_MARKER = "_LANDED"
"""The file that is written into that folder last."""

COMPRESSIONS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open}
"""How to open a compressed text file, by the usual end of its name."""
REFUSED_COMPRESSIONS = (".snappy", ".zst", ".lz4", ".deflate", ".zip", ".xz")
NO_BROTLI = "is compressed with Brotli, which the job cannot read. Write it with Snappy, zstd or gzip."
DECOMPRESSION_ERRORS = (EOFError, OSError, zlib.error)
"""What reading from `decompressed` raises if the file is cut short or damaged."""

_COMPRESSED_START = {".gz": rb"\x1f\x8b", ".bz2": rb"BZh\d(?:1AY|\x17rE)"}
# What Redshift, Athena, DynamoDB, RDS, S3 Inventory and people put beside data.
_NOT_DATA = re.compile(
    r".*manifest|manifest(?:-summary|-files)?\.json|.*-Manifest\.json|export_(?:tables_)?info_.*\.json"
    r"|.*\.(?:metadata|checksum|crc|md5|sha1|sha256|sha512)|(?i:readme(?:\.txt|\.md)?)"
)
# An Iceberg table has a metadata file among the first of its folder, unless a very large commit's come before it.
_LOOKED_AT = 10_000
_TABLE_FILE = re.compile(
    r"(?P<folder>(?:[^/]*/)*?)"
    r"(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie(?:/|_partition_metadata))"
    r"|(?P<Iceberg>metadata/[^/]+\.metadata\.json(?:\.gz)?$))"
)


class UnreadableFileError(InputError):
    """One file cannot be read, so neither can a batch that has it. `cause` continues a sentence about it."""

    def __init__(self, uri: str, cause: str) -> None:
        super().__init__(uri, cause)
        self.uri = uri
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.uri} {self.cause}"


def is_data_file(path: str, pattern: str | None = None) -> bool:
    """Tells data from markers and work in progress, as Spark and Athena do. `path` is under the listed folder."""
    *folders, name = path.split("/")
    if not name or name.startswith(("_", ".")) or name.endswith(("_$folder$", "._COPYING_")):
        return False
    if any(folder.startswith(".") or (folder.startswith("_") and "=" not in folder) for folder in folders):
        return False
    return not pattern or fnmatchcase(name, pattern)


def refuse_non_data(uris: Sequence[str]) -> None:
    """Raises UnreadableFileError for a manifest, a checksum or the like. Call it where no pattern was given."""
    strays = [uri for uri in uris if _NOT_DATA.fullmatch(_name(uri))]
    if strays:
        raise UnreadableFileError(
            strays[0], f"is not data, to judge by its name. {how_to_leave_out(strays, uris)}"
        )


def how_to_leave_out(strays: Sequence[str], uris: Sequence[str]) -> str:
    """Returns a sentence with a `pattern` that takes all of these files but the strays, if it can find one."""
    unwanted = set(map(_name, strays))
    wanted = [name for name in map(_name, uris) if name not in unwanted]
    first, start = next(iter(wanted), ""), os.path.commonprefix(wanted).rstrip("0123456789-_")  # noqa: RUF071
    endings = [f"*{first[dot.start() :]}" for dot in re.finditer(r"\.(?!\d)", first)]
    for pattern in (*endings, "*part*", f"{start}*", "*[0-9]") if wanted else ():
        if all(fnmatchcase(name, pattern) == (name not in unwanted) for name in (*wanted, *unwanted)):
            return (
                f"Leave it out with Source.s3(..., pattern={pattern!r}), "
                f"and for `check` or `init` with the glob '**/{pattern}'."
            )
    return "Move it away, or give Source.s3 a `pattern` that only the names of data files fit."


def table_of(path: str) -> tuple[str, str] | None:
    """Returns the kind and the folder of the Delta, Hudi or Iceberg table that this is a metadata file of.

    Such a folder keeps the files of rows that were changed or deleted, so its files are not its rows.
    """
    match = _TABLE_FILE.match(path)
    return (str(match.lastgroup), match["folder"]) if match and is_data_file(match["folder"] + "x") else None


def refuse_part_of_table(
    folder: str, list_under: Callable[[str], Iterable[str]], *, itself: bool = False
) -> None:
    """Raises InputError if the folder is a partition of a table, or lies in an Iceberg table's `data/`.

    :param list_under: Gives the paths of the files under a folder. It is read only as far as needed.
    :param itself: Whether the folder may be the table's own too, as when a listing covers only some of it.
    """
    for table, own in _table_metadata_folders(folder, itself):
        for path in islice(list_under(table + own), _LOOKED_AT):
            if found := table_of(own + _name(path)):
                raise table_folder_error(found[0], table)


def _table_metadata_folders(folder: str, itself: bool) -> Iterator[tuple[str, str]]:
    """Yields each folder of which this one could be a part, with where that table's metadata would be."""
    parts = folder.split("/")[:-1]
    top = 3 if folder.startswith("s3://") else 1  # a bucket's name is no folder
    for depth in range(top, len(parts) + itself):
        table, inner = "/".join(parts[:depth]) + "/", parts[depth : depth + 1]
        if not inner or "=" in inner[0]:
            yield from ((table, "_delta_log/"), (table, ".hoodie/"))
        if inner in ([], ["data"]):
            yield table, "metadata/"


def table_folder_error(kind: str, folder: str) -> InputError:
    """Says why the job does not read a table's folder, and what to do instead."""
    fix = (
        "Name it with Source.table"
        if kind == "Iceberg"
        else "Read it in a job of your own, under a JobContract"
    )
    return InputError(
        f"{folder} is a table ({kind}), whose files also hold rows that were changed or deleted, so it "
        f"cannot be read as loose files. {fix}."
    )


def too_fine_error(uri: str, column: str) -> UnreadableFileError:
    """Says why a file is refused whose key or sequence has digits that no target can store."""
    return UnreadableFileError(
        uri,
        f"has a time with digits below the microsecond in `{column}`, which identifies or orders rows. Without "
        "them two rows could become one. Write the column in microseconds, or as an integer or text.",
    )


def required_marker(path: str) -> str | None:
    """Returns the path of the marker without which this file, part of an S3 target's batch, does not count."""
    folders = path.split("/")[:-1]
    for depth, folder in enumerate(folders, 1):
        if folder.startswith(f"{BATCH_FOLDER}="):
            return "/".join([*folders[:depth], LANDED_MARKER])
    return None


def data_files(paths: Iterable[str], pattern: str | None = None) -> list[str]:
    """Picks the data files from a folder's whole listing, leaving out batches that are not complete."""
    listed = dict.fromkeys(paths)
    return [
        path
        for path in listed
        if is_data_file(path, pattern) and ((marker := required_marker(path)) is None or marker in listed)
    ]


def partition_values(path: str) -> dict[str, str | None]:
    """Reads the `key=value` folders of a path. A value fills its column wherever the file leaves it NULL."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {
        unquote(key): None if value == HIVE_NULL else unquote(value)
        for key, value in pairs
        if key != BATCH_FOLDER
    }


def compression_of(uri: str, start: bytes) -> str:
    """Tells from a text file's first bytes how it is compressed: a key of `COMPRESSIONS`, or nothing.

    The name does not decide: Firehose delivers CloudWatch Logs as gzip with no suffix.
    """
    if uri.endswith(REFUSED_COMPRESSIONS):
        choices = " or ".join(COMPRESSIONS)
        raise UnreadableFileError(
            uri, f"is compressed in a way that the job cannot read. Text must be plain, or {choices}."
        )
    return next((suffix for suffix, magic in _COMPRESSED_START.items() if re.match(magic, start)), "")


def decompressed(stream: IO[bytes], compression: str) -> IO[bytes]:
    """Wraps the bytes of a text file so that reading undoes the compression."""
    return COMPRESSIONS[compression](stream) if compression else stream


def _name(uri: str) -> str:
    return uri.rpartition("/")[2]
