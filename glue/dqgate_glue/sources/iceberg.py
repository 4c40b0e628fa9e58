"""An Iceberg table as a source."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue.deployment import TableSourceSettings
from dqgate_glue.formats.layout import Layout
from dqgate_glue.frames import SOURCE_FILE
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources.base import (
    BatchRequest,
    BatchSource,
    Selection,
    SourceContext,
    both,
    filtered,
)
from dqgate_glue.tables.data_files import (
    appended_between,
    files_of_new_rows,
    is_reversed,
    rewritten_between,
    rolled_back_between,
)
from dqgate_glue.tables.iceberg import DELETES_PROPERTY
from dqgate_runtime.data.column_names import require_usable_names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import utc_now

_KEEP_ROWS_AS_APPENDED = {"append", "replace", "rollback"}


class IcebergSource(BatchSource):
    """To the ledger it is one object: the table under the run's predicate, with a snapshot id for its ETag."""

    def __init__(self, settings: TableSourceSettings, context: SourceContext) -> None:
        self._table = context.catalog.table(settings.database, settings.table)
        self._predicate = settings.predicate
        self._ledger = context.ledger
        self.layout = Layout(self._table.name, "parquet")
        self._merges = context.write_mode.kind == "merge"
        self.is_read_whole = context.write_mode.replaces_rows
        self.is_filtered = self.is_read_whole and bool(settings.predicate)

    def select(self, request: BatchRequest) -> Selection:
        name, snapshot_id = self._table.name, self._table.snapshot_id()
        if request.backfill:
            raise InputError(f"{name} is an Iceberg table, which has no prefixes. Use --predicate.")
        uri = f"{name} WHERE {request.predicate}" if request.predicate else name
        version, position = (
            SourceObject(uri, str(snapshot_id), modified_at=utc_now()),
            self._ledger.position(uri),
        )
        if snapshot_id is None or snapshot_id == position:
            return Selection()
        if not self.is_read_whole:
            self._require_no_overlap(uri)
        operations = self._table.operations_since(position, snapshot_id) if position else None
        news = {"append", "overwrite", *(["delete"] if self.passes_on_deletes([version]) else [])}
        if self.is_read_whole:
            news.add("rollback")
        elif (
            operations
            and operations & news
            and (operations - {"append", "replace"} or self._discarded_files(uri, position))
        ):
            # All that was appended may have been taken back, and a batch of no rows would fail `RowCount`.
            news = set() if self._new_rows(uri, snapshot_id).isEmpty() else news
        if operations is not None and not operations & news:
            # Compaction brings no rows. The position must move on all the same, or its trail would expire.
            return Selection(skipped=[version])
        return Selection(
            (version,),
            # Deleting a day and inserting it again is the usual way to rerun a job.
            resent=(uri,) if position and (self.is_read_whole or "delete" in (operations or ())) else (),
            includes=self._included(request, snapshot_id),
            previous_etags={uri: str(position)} if position else {},
        )

    def waiting(self) -> list[SourceObject]:
        name, snapshot_id = self._table.name, self._table.snapshot_id()
        # Each predicate keeps a position of its own.
        uris = {name, *(uri for uri in self._ledger.keys("landed") if uri.startswith(f"{name} WHERE "))}
        return [SourceObject(uri, str(snapshot_id)) for uri in sorted(uris)] if snapshot_id else []

    def read(
        self,
        objects: Sequence[SourceObject],
        types: Mapping[str, str],
        *,
        may_cache: bool,
        table: StructType | None = None,
        exact: Collection[str] = (),
    ) -> DataFrame:
        (version,) = objects
        snapshot_id = int(version.etag)
        frame = (
            self._table.read(snapshot_id) if self.is_read_whole else self._new_rows(version.uri, snapshot_id)
        )
        require_usable_names(frame.columns, f"Table {self._table.name}")
        frame = self._filtered(frame, both(self._predicate, version.uri.partition(" WHERE ")[2]))
        return frame.withColumn(
            SOURCE_FILE, F.lit(quote(version.uri))
        )  # encoded, as Spark gives a file's path

    def read_all(self) -> DataFrame:
        return self._filtered(self._table.read(), self._predicate)

    def changed(self, objects: Sequence[SourceObject]) -> list[str]:
        return [version.uri for version in objects if not self._table.has_snapshot(int(version.etag))]

    def can_read_again(self, objects: Sequence[SourceObject]) -> bool:
        return self.is_read_whole and not self.changed(objects)

    def lost(self, objects: Sequence[SourceObject], previous_etags: Mapping[str, str]) -> list[str]:
        def is_traced(version: SourceObject) -> bool:
            # A first batch read the whole table, and the next will do so again.
            operations = self._operations_after(previous_etags.get(version.uri, version.etag))
            return operations is not None and operations <= _KEEP_ROWS_AS_APPENDED

        return [version.uri for version in objects if not (self.is_read_whole or is_traced(version))]

    def is_mended(self, objects: Sequence[SourceObject], selected: Sequence[SourceObject]) -> bool:
        # Rows that were only appended since leave those of the batch as they were.
        done = (self._operations_after(version.etag) or set() for version in objects)
        return any(operations - {"append", "replace"} for operations in done)

    def still_has(self, objects: Sequence[SourceObject], selected: Sequence[SourceObject]) -> bool:
        # Each merge above rewrites rows, and old ones may be deleted to save space. Neither need touch these.
        return not all(map(self._is_taken_back, objects))

    def is_ahead(self, objects: Sequence[SourceObject]) -> bool:
        def is_unread(version: SourceObject) -> bool:
            position = self._ledger.position(version.uri)
            return position is None or bool(self._table.snapshots_between(position, int(version.etag)))

        return not self.is_read_whole and any(map(is_unread, objects))

    def passes_on_deletes(self, objects: Sequence[SourceObject]) -> bool:
        # Only those of change data. In any other table, old rows may be deleted merely to save space.
        is_all = self._merges and [version.uri for version in objects] == [self._table.name]
        return is_all and self._table.property(DELETES_PROPERTY) is not None

    def _new_rows(self, uri: str, snapshot_id: int) -> DataFrame:
        """Returns the rows that were appended since the last batch, are still in the table, and were not discarded."""
        position = self._ledger.position(uri)
        left_out = self._discarded_files(uri, position)
        operations = self._table.operations_since(position, snapshot_id) if position else set()
        are_as_appended = operations is not None and operations <= _KEEP_ROWS_AS_APPENDED
        if not (position and are_as_appended):
            self._require_discards_apart(uri, position, snapshot_id, left_out)
        if are_as_appended:
            rows = self._table.read_appended(position, snapshot_id)
            if position and "rollback" in (
                operations or ()
            ):  # by their files, which tells them apart after a compaction too
                left_out += rolled_back_between(self._table, position, snapshot_id)
            return rows.where(~F.col("_file").isin(left_out)) if left_out else rows
        files = files_of_new_rows(self._table, position, snapshot_id) if position and operations else None
        if files is None:
            raise InputError(
                f"{self._table.name} has had earlier rows rewritten, or snapshots expired, since the last batch, so "
                "its new rows cannot be told from its old. Load it with mode='merge' or mode='overwrite_partitions'. "
                "Or add the missing rows to the target yourself, and then skip them with `dqgate discard --waiting`."
            )
        return self._table.read_files(snapshot_id, files.difference(left_out))

    def _is_taken_back(self, version: SourceObject) -> bool:
        """Tells whether the table has had a rollback of what it gained between the last batch and this version."""
        position, now = self._ledger.position(version.uri), self._table.snapshot_id()
        return now in (None, position) or is_reversed(self._table, position, int(version.etag), now or 0)

    def _included(self, request: BatchRequest, snapshot_id: int) -> dict[str, str]:
        """Returns the refused version if it has only grown since. A predicate may choose other rows each day."""

        def has_only_grown(old: SourceObject) -> bool:
            operations = self._table.operations_since(int(old.etag), snapshot_id)
            return operations is not None and operations <= {"append", "replace"}

        refused = () if self._predicate or request.predicate else request.refused
        return {old.uri: old.etag for old in refused if old.uri == self._table.name and has_only_grown(old)}

    def _operations_after(self, etag: str) -> set[str] | None:
        return self._table.operations_since(int(etag), self._table.snapshot_id() or 0)

    def _discarded_files(self, uri: str, position: int | None) -> list[str]:
        """Returns the data files of the discards that lie ahead of the position, as a rollback has moved it back."""
        table = self._table
        return [
            path
            for before, last in self._ledger.discarded_spans(uri)
            if position is None or table.snapshots_between(position, last)
            for path in appended_between(table, before, last)
        ]

    def _require_discards_apart(
        self, uri: str, position: int | None, snapshot_id: int, left_out: Sequence[str]
    ) -> None:
        """Refuses to read the table's present files if discarded rows may have moved out of their own."""
        table = self._table
        for before, last in self._ledger.discarded_spans(uri):
            if position is not None and not table.snapshots_between(position, last):
                continue
            rewritten = rewritten_between(table, before, snapshot_id)
            if rewritten is None or not rewritten.isdisjoint(left_out):
                raise InputError(
                    f"Rows of {table.name} that were discarded or rolled back here cannot be told from those to load "
                    "again, as their files were rewritten or their snapshots expired. Add the missing rows to the "
                    "target yourself, and then skip them with `dqgate discard --waiting`."
                )

    def _require_no_overlap(self, uri: str) -> None:
        # Each predicate keeps a position of its own, and any of them overlaps a run without one.
        name, known = self._table.name, self._ledger.keys("landed") | self._ledger.keys("discarded")
        if uri in known:
            return
        if name in known or (uri == name and any(other.startswith(f"{name} WHERE ") for other in known)):
            raise InputError(
                f"{name} has been loaded {'with' if uri == name else 'without'} --predicate, so this run would append "
                "some of its rows again. Run it as before."
                + " Or skip to the present with `dqgate discard --waiting`."
                * (uri == name)
            )

    def _filtered(self, frame: DataFrame, predicate: str | None) -> DataFrame:
        return filtered(frame, predicate, f"the columns of {self._table.name}")
