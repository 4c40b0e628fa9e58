"""Internal. Finds and opens files, on disk and in S3."""

from __future__ import annotations

import glob
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from dqgate_runtime.aws import Clients, S3Uri, error_code
from dqgate_runtime.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    import boto3

S3 = "s3://"
_CONNECTIONS = 10  # as many as a boto3 client keeps open
_WILDCARD = re.compile(r"[*?\[]")
_ICEBERG_METADATA = re.compile(
    r"(?:^|/)(?:metadata/[^/]+|v\d+|\d+-[-\da-f]{36})(?:\.gz)?\.metadata\.json(?:\.gz)?$"
)


@dataclass(frozen=True)
class StoredFile:
    uri: str
    """An s3:// address or a local path, as the user would write it."""
    relative: str
    """Its path under the folder that was listed."""
    size: int
    modified: datetime
    local: Path | None
    """None for an object in S3."""

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def is_iceberg_metadata(self) -> bool:
        return bool(_ICEBERG_METADATA.search(self.uri.replace("\\", "/")))


def is_glob(location: str) -> bool:
    return bool(_WILDCARD.search(location))


class Storage:
    """Lists and reads files on disk and in S3, where a local folder may stand in for a prefix."""

    def __init__(self, paths: Mapping[str, Path] | None = None, session: boto3.Session | None = None) -> None:
        """`paths` maps s3:// prefixes to the local folders or files that stand in for them."""
        self._paths = sorted((paths or {}).items(), key=lambda entry: -len(entry[0]))
        self._session = session
        self._listings: Mapping[str, Sequence[StoredFile]] = {}

    def with_listing(self, location: str, files: Sequence[StoredFile]) -> Storage:
        """Returns a storage in which the location holds just these files."""
        narrowed = copy(self)
        narrowed._listings = {location: files}
        return narrowed

    def list(self, location: str) -> list[StoredFile]:
        """Lists the file, the files under the folder, or those that fit the glob, in order of name."""
        if location in self._listings:
            return [*self._listings[location]]
        if not location.startswith(S3):
            found = _list_local(location)
        elif (stand_in := self._stand_in(location)) is not None:
            found = _list_stand_in(location, stand_in)
        else:
            found = self._list_s3(location)
        return sorted(found, key=lambda file: file.uri)

    def file(self, uri: str) -> StoredFile:
        """Finds the one file that a table's metadata names, in any of Hadoop's spellings."""
        uri = re.sub(r"^file:(?://)?", "", re.sub(r"^s3[an]:", "s3:", uri))
        found = next((file for file in self.list(uri) if file.name == uri.rpartition("/")[2]), None)
        if found is None:
            raise InputError(f"The table's file {uri} is missing.")
        return found

    def folder(self, location: str) -> Path:
        """Returns the local folder that is the location, or that stands in for it."""
        return self._stand_in(location) or Path(location).expanduser()

    def iceberg_metadata(self, database: str, table: str) -> StoredFile:
        """Asks the Data Catalog for an Iceberg table's current metadata file."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            found = self._clients.glue.get_table(DatabaseName=database, Name=table)["Table"]
        except (BotoCoreError, ClientError) as error:
            is_missing = error_code(error) == "EntityNotFoundException"
            cause = "has no such table" if is_missing else f"cannot be asked for it: {str(error).rstrip('.')}"
            raise InputError(
                f"There is no data file at {database}.{table}, and the Data Catalog {cause}. "
                "Check the name, --region and --profile."
            ) from None
        if "metadata_location" not in found.get("Parameters", {}):
            folder = found.get("StorageDescriptor", {}).get("Location", "s3://...")
            raise InputError(f"{database}.{table} is not an Iceberg table. Name its folder instead: {folder}")
        return self.file(found["Parameters"]["metadata_location"])

    def local_paths(
        self, files: Sequence[StoredFile], scratch: Callable[[], Path]
    ) -> Generator[Path, None, None]:
        """Yields for each file a path that DuckDB can read: its own, or else one from `scratch` that holds a copy."""
        # DuckDB would take a name with a wildcard for a glob.
        copies = {file: scratch() for file in files if not file.local or is_glob(str(file.local))}
        with closing(self.copy(copies)) as copied:
            for file in files:
                if file in copies:
                    next(copied, None)  # waits for the copy
                yield copies.get(file) or cast("Path", file.local)

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[IO[bytes]]:
        if file.local is not None:
            with file.local.open("rb") as stream:
                yield stream
            return
        bucket, key = S3Uri.parse(file.uri)
        with (
            _s3_errors(file.uri),
            closing(self._clients.s3.get_object(Bucket=bucket, Key=key)["Body"]) as body,
        ):
            yield cast("IO[bytes]", body)

    def copy(self, targets: Mapping[StoredFile, Path]) -> Generator[Path, None, None]:
        """Copies several files at a time, since a small one is mostly waiting. Yields each path once it is whole."""
        given_up = threading.Event()

        def copy_one(file: StoredFile) -> Path:
            targets[file].parent.mkdir(parents=True, exist_ok=True)
            with self.open(file) as source, targets[file].open("wb") as target:
                while not given_up.is_set() and (chunk := source.read(1 << 20)):
                    target.write(chunk)
            return targets[file]

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            try:
                yield from pool.map(copy_one, targets)
            finally:
                given_up.set()

    def _stand_in(self, uri: str) -> Path | None:
        for prefix, folder in self._paths:
            if f"{uri}/".startswith(prefix.rstrip("/") + "/"):
                rest = uri[len(prefix.rstrip("/")) :].strip("/")
                # The path comes from a rule, and a rule may come from a stranger's pull request.
                if ".." in re.split(r"[/\\]", rest) or Path(rest).anchor:
                    raise InputError(f"{uri} leads out of the folder that stands in for {prefix}.")
                return folder / rest
        return None

    @cached_property
    def _clients(self) -> Clients:
        return Clients(self._session)

    def _list_s3(self, uri: str) -> Iterator[StoredFile]:
        bucket, key = S3Uri.parse(uri)
        wildcard = _WILDCARD.search(key)
        prefix = key[: wildcard.start()] if wildcard else key
        folder = prefix[: prefix.rfind("/") + 1] if wildcard else f"{key.rstrip('/')}/".lstrip("/")
        with _s3_errors(uri):
            for page in self._clients.s3.get_paginator("list_objects_v2").paginate(
                Bucket=bucket, Prefix=prefix
            ):
                for entry in page.get("Contents", ()):
                    found = entry["Key"]
                    if found.endswith(("/", "_$folder$")):
                        continue
                    if found == key:
                        relative = found.rpartition("/")[2]
                    elif (
                        _fits(found.split("/"), key.rstrip("/").split("/"))
                        if wildcard
                        else found.startswith(folder)
                    ):
                        relative = found[len(folder) :]
                    else:
                        continue
                    yield StoredFile(
                        f"{S3}{bucket}/{found}", relative, entry["Size"], entry["LastModified"], None
                    )


def _fits(parts: list[str], pattern: list[str]) -> bool:
    """Tells whether a key, or a folder above it, fits a glob. `*` stays within a folder and `**` does not."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _fits(parts, pattern[1:]) or _fits(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:])


def _list_local(location: str) -> Iterator[StoredFile]:
    path = Path(location).expanduser()
    if path.exists():
        root, matches = path if path.is_dir() else path.parent, [path]
    elif wildcard := _WILDCARD.search(str(path)):
        root = Path(str(path)[: wildcard.start()] + "x").parent
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        return
    resolved = cache(Path.resolve)  # most files share their folder
    for file in {file for match in matches for file in _files_at(match)}:
        yield _local_file(str(file), file, root, resolved)


def _list_stand_in(uri: str, path: Path) -> Iterator[StoredFile]:
    for file in _files_at(path):
        if file == path:
            yield _local_file(uri, file, path.parent)
        else:
            yield _local_file(f"{uri.rstrip('/')}/{file.relative_to(path).as_posix()}", file, path)


def _files_at(path: Path) -> list[Path]:
    return [file for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]


def _local_file(
    uri: str, path: Path, root: Path, resolved: Callable[[Path], Path] = Path.resolve
) -> StoredFile:
    status = path.stat()
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    local = path.resolve() if path.is_symlink() else resolved(path.parent) / path.name
    return StoredFile(uri, path.relative_to(root).as_posix(), status.st_size, modified, local)


@contextmanager
def _s3_errors(uri: str) -> Iterator[None]:
    from botocore import exceptions as boto

    try:
        yield
    except (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError) as error:
        raise UnfinishedError(f"{uri} could not be reached: {error}") from None
    except (boto.BotoCoreError, boto.ClientError) as error:
        raise InputError(
            f"{uri} cannot be read: {str(error).rstrip('.')}. Sign in to AWS (--profile), "
            f"or let a local folder stand in: --map-path {uri}=FOLDER"
        ) from None
