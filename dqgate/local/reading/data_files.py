"""Internal. Fetches the data files of a location, and works out their format and compression."""

from __future__ import annotations

import codecs
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import webencodings

from dqgate.local.database import Database
from dqgate.local.storage import S3, Storage, StoredFile, is_glob
from dqgate_runtime.data.csv_options import CSV_DEFAULTS, CsvOptions, check_csv_options, parse_csv_option
from dqgate_runtime.data.files import (
    DECOMPRESSION_ERRORS,
    FileFormat,
    UnreadableFileError,
    compression_of,
    data_files,
    decompressed,
    how_to_leave_out,
    partition_values,
    refuse_non_data,
)
from dqgate_runtime.data.text_values import ValueForms
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.plan import NestedField

TEXT_FORMATS = ("csv", "json")
HOW_TO_DECLARE_AN_ENCODING = (
    "Save it as UTF-8. Or, for CSV, declare what it is in, such as cp1252 or utf-16-le: with "
    "`format: {type: csv, encoding: cp1252}` in the contract, or with --csv encoding=cp1252."
)

_HEAD_BYTES = 4096
_BINARY: dict[FileFormat, bytes] = {
    "parquet": rb"PAR1[^,;|\t\w]",
    "orc": rb"ORC(?:\n(?![ -~]{8})|[^\t-\r -~]|(?s:.{1,2})\0)",
    "avro": rb"Obj\x01",
}
_UNSUPPORTED = {
    b"PK\x03\x04": "a spreadsheet or a zip archive", b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd", b"\xfd7zXZ": "compressed with xz",
}  # fmt: skip
_BY_SUFFIX: dict[str, FileFormat] = {
    ".csv": "csv", ".tsv": "csv", ".json": "json", ".jsonl": "json", ".ndjson": "json",
    ".parquet": "parquet", ".orc": "orc", ".avro": "avro",
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    types: Mapping[str, str] = field(default_factory=dict)
    if_absent: Mapping[str, str] = field(default_factory=dict)
    """Optional columns with no declared type, and the type of the NULLs that stand in if one is absent."""
    forms: ValueForms = field(default_factory=ValueForms)
    """Without the CSV options, which are known only once the files are open."""
    nested_fields: Sequence[NestedField] = ()
    names: Collection[str] = ()
    """The columns that rules name. They help to tell a CSV header from a title."""
    judges_schema: bool = False
    """Whether a rule asks which columns there are, which it then asks of each file."""
    format: FileFormat | None = None
    """The format that the contract promises. None lets the files decide."""
    pattern: str | None = None
    """Which file names in a folder are data. None for all."""
    source: str = ""
    """The `s3://` folder that the job reads, if that is known."""
    csv: Mapping[str, object] = field(default_factory=dict)
    """The CSV options that are given. The others are worked out from the files."""
    infer_types: bool = False
    """Whether to guess the types of text columns, which the job never does."""
    keep_as_text: Collection[str] = ()
    """The columns whose types are not to be guessed."""

    def csv_options(self) -> dict[str, Any]:
        """Returns the CSV options that are given, each in its proper type."""
        options = {key: parse_csv_option(key, value) for key, value in self.csv.items()}
        check_csv_options(CsvOptions(**options))
        return options

    def folder_values(self, file: StoredFile) -> dict[str, str | None]:
        """Returns what the job takes from the file's `key=value` folders, even if only one of those is checked."""
        if self.source and file.uri.startswith(self.source):
            return partition_values(file.uri.removeprefix(self.source))
        # A copy does not show where the source begins, so a folder above it counts only if the contract knows its key.
        known = set(map(str.lower, self.names)) - set(map(str.lower, partition_values(self.source)))
        path = file.uri if file.uri.startswith(S3) else Path(file.uri).absolute().as_posix()
        above = partition_values(path).items()
        return {key: value for key, value in above if key.lower() in known} | partition_values(file.relative)

    def forms_with(self, csv: Mapping[str, Any]) -> ValueForms:
        return replace(self.forms, csv=CsvOptions(**csv))


def changed_options(options: Mapping[str, object]) -> dict[str, object]:
    """Returns those of the CSV options that are not the defaults."""
    return {
        key: options[key] for key, default in CSV_DEFAULTS.items() if options.get(key, default) != default
    }


@dataclass(frozen=True)
class DataFile:
    """A stored file, and the local path at which it can be read."""

    stored: StoredFile
    path: Path
    compression: str = ""
    """A key of `COMPRESSIONS`, by what the file holds and not by its name."""
    format: FileFormat | None = None
    """None for a file that holds nothing."""
    encoding: str = "utf-8"
    """That of its byte order mark, or else the declared one."""

    @property
    def uri(self) -> str:
        return self.stored.uri

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as stream:
            try:
                yield decompressed(stream, self.compression)
            except DECOMPRESSION_ERRORS as error:
                raise UnreadableFileError(self.uri, f"is damaged or cut short: {error}.") from None

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """Opens the file as text, with its line ends as they are. A byte that the encoding lacks becomes U+FFFD."""
        with self.open() as stream:
            yield io.TextIOWrapper(stream, self.encoding, errors="replace", newline="")

    def blocks(self, size: int, skip_lines: int = 0) -> Iterator[bytes]:
        """Yields runs of whole lines, as UTF-8. A file that is UTF-8 is not decoded, so its bad bytes stay."""
        is_plain = self.encoding == "utf-8" and not skip_lines and b"\n" in self.head()
        opened: AbstractContextManager[IO[Any]] = self.open() if is_plain else self.text()
        with opened as stream:
            deque(islice(stream, skip_lines), maxlen=0)
            mark = codecs.BOM_UTF8
            while block := stream.read(size) + stream.readline():
                yield (block if is_plain else block.encode()).removeprefix(mark)
                mark = b""


def find_files(
    location: str, listed: Sequence[StoredFile], options: ReadOptions, storage: Storage, db: Database
) -> list[DataFile]:
    """Picks and fetches the data files of a listing. Empty files come last, so that they shift no file's number."""
    if len(listed) != 1 or Path(location).name != listed[0].name:
        wanted = set(data_files((file.relative for file in listed), options.pattern))
        listed = [file for file in listed if file.relative in wanted]
        if not (options.pattern or is_glob(location)):
            refuse_non_data([file.uri for file in listed if file.size])
    if not listed:
        raise no_data_file(location, options.pattern)

    files, uris = [], [file.uri for file in listed]
    encoding = options.csv_options().get("encoding", "utf-8")
    with closing(storage.local_paths(listed, db.scratch)) as paths:
        for done, stored in enumerate(listed):
            db.progress.begin(f"Fetching {location}", done, len(listed))
            files.append(_identified(DataFile(stored, next(paths), encoding=encoding), options.format))

    formats = Counter(file.format for file in files if file.format)
    if not formats:
        raise InputError(f"{location} is empty: it has no rows and no header.")
    usual = options.format or formats.most_common(1)[0][0]
    if strays := [file for file in files if file.format not in (None, usual)]:
        others = f"the contract's `format` says {usual}" if options.format else f"{location} mixes formats"
        advice = f" {how_to_leave_out([file.uri for file in strays], uris)}" * (usual in formats)
        raise UnreadableFileError(strays[0].uri, f"is {strays[0].format}, and {others}.{advice}")
    return sorted(files, key=lambda file: file.format is None)


def missing_extra(what: str, extra: str) -> UnfinishedError:
    """Says how to get a reader that is not installed. It is no InputError, which would blame the data."""
    return UnfinishedError(
        f"Reading {what} needs dqgate-cli's `{extra}` extra. Install it as before, as `dqgate-cli[{extra}]`. "
        "With dqgate itself, install `dqgate[local]`."
    )


def no_data_file(location: str, pattern: str | None) -> InputError:
    fitting = f" whose name fits `{pattern}`, the `pattern` under `deploy`" if pattern else ""
    return InputError(f"There is no data file at {location}{fitting}.")


def _identified(file: DataFile, promised: FileFormat | None) -> DataFile:
    """Finds a file's format, by content first: Spark and Firehose write files with no extension."""
    head = file.head()
    if found := next((kind for kind, magic in _BINARY.items() if re.match(magic, head)), None):
        return replace(file, format=found)
    if compression := compression_of(file.uri, head):
        file = replace(file, compression=compression)
        head = file.head()
    declared = webencodings.Encoding(file.encoding, codecs.lookup(file.encoding))
    start, encoding = webencodings.decode(head, declared)
    start = start.lstrip()
    if not start and len(head) < _HEAD_BYTES:
        return file
    named = _BY_SUFFIX.get(Path(file.stored.name.lower().removesuffix(compression)).suffix)
    problem = next((what for magic, what in _UNSUPPORTED.items() if head.startswith(magic)), None)
    if problem or named in _BINARY:
        fix = "Save it as Parquet, ORC, Avro, CSV or JSON. Text may be compressed as .gz or .bz2."
        raise UnreadableFileError(file.uri, f"is {problem or f'not a whole {named} file'}. {fix}")
    if start.count("\0") * 4 > len(start) or ("\0" in start and not (named or promised)):
        raise UnreadableFileError(file.uri, f"is not {encoding.name} text. {HOW_TO_DECLARE_AN_ENCODING}")
    found = promised if promised in TEXT_FORMATS else named or ("json" if start[:1] in "{[" else "csv")
    return replace(file, format=found, encoding=encoding.codec_info.name)
