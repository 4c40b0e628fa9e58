"""A table of the Data Catalog, which turns out to be either plain files or Iceberg."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from dqgate_glue.deployment import TableSourceSettings
from dqgate_glue.journal.ledger import in_chunks
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources import catalog, selection
from dqgate_glue.sources.base import BatchSource, SourceContext, both
from dqgate_glue.sources.files import FileSource
from dqgate_glue.sources.iceberg import IcebergSource

_PARALLEL_LISTINGS = 16


def open_table(settings: TableSourceSettings, context: SourceContext) -> BatchSource:
    table = context.clients.glue.get_table(DatabaseName=settings.database, Name=settings.table)["Table"]
    if catalog.is_iceberg(table):
        return IcebergSource(settings, context)
    return FileTableSource(settings, table, context)


class FileTableSource(FileSource):
    """The files of a catalog table's registered partitions."""

    def __init__(
        self, settings: TableSourceSettings, table: Mapping[str, Any], context: SourceContext
    ) -> None:
        super().__init__(catalog.layout_of(table), context, settings.max_files, settings.max_bytes)
        self._settings, self._table = settings, table

    def list_files(self, predicate: str | None = None) -> Iterator[SourceObject]:
        settings, keys, store = self._settings, self.layout.partition_keys, self._context.store
        # A crawler registers a Delta table's folders as plain partitions, and its log is in none of them.
        selection.require_outside_tables(store, self.layout.root, itself=bool(keys))
        partitions = (
            catalog.partitions(self._context.clients.glue, settings.database, self._table)
            if keys
            else {self.layout.root: {}}
        )
        folders = self._matching(list(partitions.items()), both(settings.predicate, predicate))

        def files_in(folder: str) -> list[SourceObject]:
            found = selection.data_objects(store.under(folder), folder)
            return [replace(file, partition=partitions[folder]) for file in found]

        with ThreadPoolExecutor(_PARALLEL_LISTINGS) as pool:
            for some in in_chunks(folders, 4 * _PARALLEL_LISTINGS):
                for files in pool.map(files_in, some):
                    yield from files
