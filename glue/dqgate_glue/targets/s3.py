"""Plain files in S3 as a target."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, DataFrameReader
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.deployment import S3TargetSettings
from dqgate_glue.errors import OrderRefused
from dqgate_glue.formats.conversion import is_nested
from dqgate_glue.frames import EXACT_JSON, column, data_of
from dqgate_glue.journal.records import JOURNAL_FORMAT, Batch, LandedBatch, LastLoad
from dqgate_glue.matching import has_columns
from dqgate_glue.tables import schema_alignment
from dqgate_glue.targets import schemas
from dqgate_glue.targets.base import BatchTarget, TargetContext, TargetHistory, Write
from dqgate_runtime import codec
from dqgate_runtime.data.column_names import shown
from dqgate_runtime.data.files import BATCH_FOLDER, HIVE_NULL, LANDED_MARKER
from dqgate_runtime.data.reserved_columns import OWN_PREFIX
from dqgate_runtime.errors import InputError

_FORMAT_OPTIONS: dict[str, dict[str, str]] = {
    "parquet": {},
    "json": EXACT_JSON,
    "csv": {
        **EXACT_JSON,
        "header": "true",
        "escape": '"',
        "ignoreLeadingWhiteSpace": "false",
        "ignoreTrailingWhiteSpace": "false",
    },
}
SCHEMA_FILE = "_dqgate_schema"
_KEYS = "_keys_"
_KEY_BYTES = 32
_NARROWEST_FIRST = (
    (T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()),
    (T.FloatType(), T.DoubleType()),
)


class _KeyRange(NamedTuple):
    """The least and the greatest value of a column, as text that sorts like them.

    It is the name of an empty object in a batch's folder, so the listing tells which folders can hold a key.
    """

    column: str
    """A hash of its name and its kind."""
    least: str
    most: str

    @classmethod
    def of(cls, rows: DataFrame, name: str) -> _KeyRange | None:
        """Returns None unless the column has whole numbers or text."""
        if not has_columns(rows, [name]):
            return None
        data_type = rows.select(column(name)).schema[0].dataType
        is_text = isinstance(data_type, T.StringType)
        if not (is_text or isinstance(data_type, T.IntegralType)):
            return None
        ends = rows.agg(F.min(column(name)), F.max(column(name))).collect()[0]
        if ends[0] is None:
            return None
        least, most = (end.encode()[:_KEY_BYTES].hex() if is_text else f"{end + 2**63:016x}" for end in ends)
        return cls(hashlib.sha256(f"{name.lower()} {is_text}".encode()).hexdigest()[:8], least, most)

    def misses(self, other: _KeyRange) -> bool:
        return self.column == other.column and (self.most < other.least or other.most < self.least)


class S3Target(BatchTarget):
    """Each batch has a folder of its own, which counts once its marker is there. All follow one stored schema."""

    def __init__(self, settings: S3TargetSettings, context: TargetContext) -> None:
        self._settings = settings
        self._context = context
        self._store = context.store
        self._last_load_uri = f"{settings.uri}_dqgate_source_{context.source_id}"
        self._schema_uri = settings.uri + SCHEMA_FILE
        self.id = settings.uri

    def schema(self) -> T.StructType | None:
        if (text := self._store.get(self._schema_uri)) is None:
            return None
        stored = codec.parse(text, self._schema_uri)
        codec.require_format(stored["format"], JOURNAL_FORMAT, self._schema_uri)
        return T.StructType.fromJson(stored["schema"])

    def read(self, like: T.StructType) -> DataFrame | None:
        return self._read(list(self._landed_folders()), like)

    def read_near(self, rows: DataFrame, name: str) -> DataFrame | None:
        folders = self._landed_folders()
        wanted = _KeyRange.of(rows, name) if folders else None
        near = [folder for folder, keys in folders.items() if not (wanted and keys and wanted.misses(keys))]
        return self._read(near, rows.schema)

    def prepare(self, batch: Batch, rows: DataFrame, count: int) -> Write:
        settings, schema = self._settings, self._schema_for(rows.schema)
        schemas.require_partition_columns("The target", data_of(rows).schema, settings.partition_by)
        for field in schema.fields:
            if settings.format == "csv" and is_nested(field.dataType):
                raise InputError(
                    f"Column {shown(field.name)} is nested, and CSV cannot hold it. Write Parquet or JSON."
                )
        fitted = rows.select(*schemas.fitted(self.id, rows, schema))
        self._require_folder_names(fitted)
        return Write(fitted, count, schema)

    def stage(self, batch: Batch, write: Write) -> tuple[None, int]:
        settings = self._settings
        self.undo(batch)
        if write.schema != self.schema():
            stored = {"format": JOURNAL_FORMAT, "schema": write.schema.jsonValue()}
            self._store.put(self._schema_uri, codec.dumps(stored).encode())
        writer = write.rows.write.format(settings.format).options(**_FORMAT_OPTIONS[settings.format])
        writer.partitionBy(*settings.partition_by).save(self._folder(batch), mode="append")
        if (key := self._context.primary_key) and (keys := _KeyRange.of(write.rows, key[0])):
            self._store.put(f"{self._folder(batch)}{_KEYS}{'_'.join(keys)}", b"")
        return None, write.rows.count()

    def commit(self, batch: Batch) -> bool:
        marker = {"format": JOURNAL_FORMAT, "batch_id": batch.id, "rows": batch.rows_loaded}
        self._store.put(self._folder(batch) + LANDED_MARKER, codec.dumps(marker).encode())
        if batch.objects:
            self._store.put(self._last_load_uri, self._context.load_note(batch).encode())
        return True

    def has_landed(self, batch: Batch) -> bool:
        return self._store.get(self._folder(batch) + LANDED_MARKER) is not None

    def undo(self, batch: Batch) -> None:
        self._store.delete(self._folder(batch) + LANDED_MARKER)  # first, so that no part of a batch counts
        self._store.delete_under(self._folder(batch))

    def rows_of(self, batch: Batch) -> DataFrame | None:
        schema, folder = self.schema(), self._folder(batch)
        reader = self._reader().schema(schema) if schema else self._reader()
        return reader.options(basePath=folder).load(folder) if batch.rows_loaded else None

    def require_removable(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            if batch.commits and not self.has_landed(batch):
                raise OrderRefused(f"{self._folder(batch)} has gone, so nothing was rolled back.")

    def stage_removal(self, rollback: Batch, batches: Sequence[Batch]) -> None:
        return None

    def last_load(self) -> LastLoad | None:
        text = self._store.get(self._last_load_uri)
        return LastLoad.from_json(text) if text else None

    def history(self, commits: Sequence[LandedBatch], checked: int | None) -> TargetHistory | None:
        return TargetHistory() if self._store.get(self._schema_uri) or self.last_load() else None

    def _schema_for(self, rows: T.StructType) -> T.StructType:
        """Returns the stored schema, with the rows' new columns at its end."""
        data = T.StructType([field for field in rows if not field.name.startswith(OWN_PREFIX)])
        of_batch = schema_alignment.typed_fields(data)
        stored = self.schema() or self._schema_of_newest_folder(of_batch)
        schema = schema_alignment.widened(
            stored, of_batch, None if self._settings.format == "parquet" else _wider
        )
        return schema or schema_alignment.storable(data)  # rows of nothing but NULLs still need columns

    def _schema_of_newest_folder(self, of_batch: T.StructType) -> T.StructType:
        """Finds what the files say of their schema, for a target that has none stored. JSON says nothing."""
        folders = list(self._landed_folders()) if self._settings.format != "json" else []
        if not folders:
            return T.StructType()
        found = self._reader().option("recursiveFileLookup", "true").load(folders[-1]).schema
        as_batch = (lambda _, wanted: wanted) if self._settings.format == "csv" else None
        return schema_alignment.widened(schema_alignment.storable(found), of_batch, as_batch)

    def _require_folder_names(self, rows: DataFrame) -> None:
        """Refuses the partition values that a reader would take for NULL."""
        names = self._settings.partition_by
        unusable = (F.count_if(column(name).cast("string").isin("", HIVE_NULL)) for name in names)
        for name, count in zip(names, rows.agg(*unusable).collect()[0] if names else (), strict=True):
            if count:
                raise InputError(
                    f"{count} of the batch's values of {shown(name)} are empty or {HIVE_NULL}, which as a folder's "
                    "name reads as NULL. Give the column a min_length or values, change them in a transform, or "
                    "use Target.iceberg."
                )

    def _landed_folders(self) -> dict[str, _KeyRange | None]:
        """Returns each complete folder, oldest first, with the range of its keys if that is noted."""
        listed = [file.uri.rpartition("/") for file in self._store.under(f"{self.id}{BATCH_FOLDER}=")]
        ranges = {
            folder: _KeyRange(*name.split("_")[2:]) for folder, _, name in listed if name.startswith(_KEYS)
        }
        return {f"{folder}/": ranges.get(folder) for folder, _, name in listed if name == LANDED_MARKER}

    def _read(self, folders: list[str], like: T.StructType) -> DataFrame | None:
        return (
            self._reader().schema(self._schema_for(like)).options(basePath=self.id).load(folders)
            if folders
            else None
        )

    def _reader(self) -> DataFrameReader:
        kind = self._settings.format
        reader = self._context.row_tables.catalog.spark().read.format(kind).options(**_FORMAT_OPTIONS[kind])
        return reader.option("multiLine", "true") if kind == "csv" else reader

    def _folder(self, batch: Batch) -> str:
        return f"{self.id}{BATCH_FOLDER}={batch.id}/"


def _wider(stored: T.DataType, batch: T.DataType) -> T.DataType:
    """Lets a number gain digits. In text, unlike in Parquet, the older files can be read as the wider type."""
    if isinstance(stored, T.DecimalType) and isinstance(batch, T.DecimalType):
        scale = max(stored.scale, batch.scale)
        whole = max(stored.precision - stored.scale, batch.precision - batch.scale)
        return T.DecimalType(whole + scale, scale) if whole + scale <= 38 else stored
    for family in _NARROWEST_FIRST:
        if stored in family and batch in family:
            return max(stored, batch, key=family.index)
    return stored
