"""The files under an S3 prefix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from dqgate_glue.deployment import S3SourceSettings
from dqgate_glue.formats.layout import Layout
from dqgate_glue.journal.ledger import FILES_AT_ONCE, in_chunks
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources import selection
from dqgate_glue.sources.base import BatchRequest, Selection, SourceContext
from dqgate_glue.sources.files import FileSource
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.gate.record import utc_now

FULL_LISTING_INTERVAL = timedelta(hours=23)
"""Under a day, or a daily schedule that fires a minute sooner than yesterday would miss the files under old dates."""


class PrefixSource(FileSource):
    def __init__(self, settings: S3SourceSettings, context: SourceContext) -> None:
        layout = Layout(settings.uri, settings.format, settings.csv or CsvOptions(), settings.pattern)
        super().__init__(layout, context, settings.max_files, settings.max_bytes)
        self._settings = settings

    def select(self, request: BatchRequest) -> Selection:
        settings, now = self._settings, utc_now()
        if not settings.date_prefix or request.is_narrowed:
            return super().select(request)
        listed_at = self._ledger.head.listed_at
        if request.refused or listed_at is None or now - listed_at > FULL_LISTING_INTERVAL:
            return replace(super().select(request), is_full_listing=True)
        since = now - timedelta(hours=settings.lookback_hours)
        return self._oldest_new(self._listing(settings.uri + since.strftime(settings.date_prefix)), request)

    def list_files(self, predicate: str | None = None) -> Iterator[SourceObject]:
        if not predicate:
            yield from self._listing()
            return
        for files in in_chunks(self._listing(), FILES_AT_ONCE):
            yield from self._matching([(file, file.partition) for file in files], predicate)

    def _listing(self, start_after: str | None = None) -> Iterator[SourceObject]:
        root = self.layout.root
        selection.require_outside_tables(self._context.store, root)
        listed = self._context.store.under(root, start_after=start_after)
        for file in selection.data_objects(listed, root, self.layout.pattern):
            yield selection.with_folder_values(file, root)
