"""Internal. Reads the current rows of an Iceberg or Delta table into one Parquet file.

Every file is fetched through `Storage`, so that --profile and --map-path apply as they do to other data.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from dqgate.local.database import Database
from dqgate.local.reading.data_files import missing_extra
from dqgate.local.reading.staging import write_parquet
from dqgate.local.storage import Storage, StoredFile
from dqgate_runtime.data.files import compression_of, decompressed
from dqgate_runtime.errors import DqgateError, InputError

if TYPE_CHECKING:
    from pyiceberg.table.metadata import TableMetadata

_VERSION = re.compile(r"v?(\d{1,7})[-.]")


def read_table(
    db: Database, storage: Storage, location: str, kind: str, listed: Sequence[StoredFile]
) -> tuple[Path, list[StoredFile], list[str]]:
    """Returns the Parquet file, the table's live data files, and notes for the user."""
    try:
        return (_read_delta if kind == "Delta" else _read_iceberg)(db, storage, location, listed)
    except DqgateError:
        raise
    except Exception as error:  # both libraries have many errors of their own for a damaged or too new table
        reason = str(error).partition("\n")[0]
        raise InputError(f"The {kind} table {location} cannot be read: {reason}") from None


def _read_iceberg(
    db: Database, storage: Storage, location: str, listed: Sequence[StoredFile]
) -> tuple[Path, list[StoredFile], list[str]]:
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.io.pyarrow import ArrowScan, PyArrowFile, PyArrowFileIO, schema_to_pyarrow
    from pyiceberg.table import StaticTable

    current = listed[0] if len(listed) == 1 else _newest_metadata(storage, location, listed)
    metadata = _metadata(storage, current)
    folder, _, _ = current.uri.replace("\\", "/").rpartition("metadata/")
    known = {file.uri: file for file in listed}
    stored: dict[str, StoredFile] = {}
    fetched: dict[str, Path] = {}

    def fetch(locations: Iterable[str]) -> None:
        new = [location for location in dict.fromkeys(locations) if location not in fetched]
        for location in new:
            # Metadata holds absolute paths, but a table that was copied or moved has its files with it.
            inside = location.removeprefix(metadata.location.rstrip("/") + "/")
            is_in_folder = inside != location and current.uri.endswith(f"metadata/{current.name}")
            uri = folder + inside if is_in_folder else location
            stored[location] = known.get(uri) or storage.file(uri)
        paths = storage.local_paths([stored[location] for location in new], db.scratch)
        fetched.update(zip(new, paths, strict=True))

    class FetchingIO(PyArrowFileIO):
        def new_input(self, location: str) -> PyArrowFile:
            fetch([location])
            return super().new_input(str(fetched[location]))

    table = StaticTable(("table",), metadata, current.uri, FetchingIO(), NoopCatalog("dqgate"))
    scan, schema = table.scan(), schema_to_pyarrow(table.schema(), include_field_ids=False)
    tasks = list(scan.plan_files())
    fetch(task.file.file_path for task in tasks)
    reader = ArrowScan(metadata, table.io, table.schema(), scan.row_filter)
    parts = (reader.to_table([task]).cast(schema) for task in tasks)
    path = write_parquet(chain([schema.empty_table()], parts), db.scratch(".parquet"))
    note = f"Read the Iceberg table as of {current.name}, its newest metadata file. Only a catalog knows for sure."
    return path, [stored[task.file.file_path] for task in tasks], [note] * (len(listed) > 1)


def _metadata(storage: Storage, file: StoredFile) -> TableMetadata:
    from pyiceberg.table.metadata import TableMetadataUtil

    with storage.open(file) as stream:
        content = stream.read()
    return TableMetadataUtil.parse_raw(
        decompressed(io.BytesIO(content), compression_of("", content)).read().decode()
    )


def _newest_metadata(storage: Storage, location: str, listed: Sequence[StoredFile]) -> StoredFile:
    """Goes by the number in the name. If a name has none, it goes by the time that each file states."""
    candidates = [file for file in listed if file.is_iceberg_metadata]
    versions = [int(match[1]) for file in candidates if (match := _VERSION.match(file.name))]
    if len(versions) < len(candidates):
        versions = [_metadata(storage, file).last_updated_ms for file in candidates]
    highest = max(versions)
    newest = [file for file, version in zip(candidates, versions, strict=True) if version == highest]
    if len(newest) != 1:
        raise InputError(
            f"The folder {location} does not show which metadata file is the Iceberg table's current one. "
            "Name that file, or the table as DATABASE.TABLE."
        )
    return newest[0]


def _read_delta(
    db: Database, storage: Storage, location: str, listed: Sequence[StoredFile]
) -> tuple[Path, list[StoredFile], list[str]]:
    try:
        from deltalake import DeltaTable, QueryBuilder
    except ModuleNotFoundError:
        raise missing_extra("a Delta table", "delta") from None

    is_local = listed[0].local is not None
    folder = storage.folder(location) if is_local else db.scratch()

    def fetch(files: Sequence[StoredFile]) -> None:
        if not is_local:
            list(storage.copy({file: folder / file.relative for file in files}))

    listed = [file for file in listed if ".." not in file.relative.split("/")]
    fetch([file for file in listed if file.relative.startswith("_delta_log/") or file.name.endswith(".bin")])
    table = DeltaTable(folder)
    names = {unquote(uri).rpartition("/")[2] for uri in table.file_uris()}
    live = [file for file in listed if file.name in names]
    fetch(live)
    # Unlike `to_pyarrow_table`, a query heeds deletion vectors and renamed columns.
    reader = pa.RecordBatchReader.from_stream(
        QueryBuilder().register("data", table).execute("SELECT * FROM data")
    )
    parts = chain([reader.schema.empty_table()], map(pa.table, reader))
    return (
        write_parquet(parts, db.scratch(".parquet")),
        live,
        [f"Read version {table.version()} of the Delta table."],
    )
