"""What all sources of plain files share: choosing a batch from a listing, and reading it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from dqgate_glue.formats.conversion import with_types
from dqgate_glue.formats.layout import Layout
from dqgate_glue.formats.reader import naming_unreadable_files, read_objects
from dqgate_glue.frames import column, data_of, quoted, small_frame
from dqgate_glue.journal.ledger import FILES_AT_ONCE, SEGMENT_ENTRIES, in_chunks
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources import places, selection
from dqgate_glue.sources.base import BatchRequest, BatchSource, Selection, SourceContext, filtered
from dqgate_runtime.data.files import UnreadableFileError
from dqgate_runtime.data.text_values import ValueForms
from dqgate_runtime.errors import InputError, UnfinishedError

T = TypeVar("T")
PartitionValues = Mapping[str, str | None]

_PARALLEL_READS = 16


class FileSource(BatchSource):
    def __init__(self, layout: Layout, context: SourceContext, max_files: int, max_bytes: int) -> None:
        self.layout = layout
        self._context = context
        self._ledger = context.ledger
        self._caps = max_files, max_bytes
        self._hashes: dict[tuple[str, str], str | None] = {}

    @abstractmethod
    def list_files(self, predicate: str | None = None) -> Iterator[SourceObject]:
        """Lists the data files in the partitions that meet the predicate, each with its partition's values."""

    def select(self, request: BatchRequest) -> Selection:
        if request.is_narrowed:
            # No cap applies: the run that follows a backlog would not know what this one was asked for.
            selected = self._selection(request, self._narrowed(request), waiting=0)
            if request.backfill and selected.objects:
                self._require_none_undone(selected.objects)
            return selected
        return self._oldest_new(self.list_files(), request)

    def waiting(self) -> Iterable[SourceObject]:
        return self._ledger.unsettled(self.list_files())

    def read(
        self,
        objects: Sequence[SourceObject],
        types: Mapping[str, str],
        *,
        may_cache: bool,
        table: StructType | None = None,
        exact: Collection[str] = (),
    ) -> DataFrame:
        context = self._context
        return read_objects(
            context.catalog.spark(),
            context.store,
            objects,
            self.layout,
            types,
            may_cache=may_cache,
            table=table,
            exact=exact,
        )

    def naming_unreadable(self, objects: Sequence[SourceObject]) -> AbstractContextManager[None]:
        return naming_unreadable_files(
            self._context.catalog.spark(), self._context.store, objects, self.layout
        )

    def read_all(self) -> DataFrame:
        files = list(self.list_files())
        if not any(file.size for file in files):
            raise InputError(f"The reference dataset at {self.layout.root} has no data.")
        try:
            rows = self.read(files, {}, may_cache=False)
        except UnreadableFileError as error:
            # A discard, which the job advises for such an error, does not apply to a reference.
            raise InputError(f"Mend or remove a file of a reference dataset: {error}") from error
        return data_of(with_types(rows, self.layout.types, ValueForms(self.layout.csv)))

    def changed(self, objects: Sequence[SourceObject]) -> list[str]:
        etags = self._context.store.current_etags(file.uri for file in objects)
        return [file.uri for file in objects if etags.get(file.uri) != file.etag]

    def can_read_again(self, objects: Sequence[SourceObject]) -> bool:
        return not self.changed(objects)

    def is_mended(self, objects: Sequence[SourceObject], selected: Sequence[SourceObject]) -> bool:
        # That some files have gone mends nothing, as they may merely have expired.
        by_name = {file.uri: file for file in objects}
        is_rewritten = any(
            file.uri in by_name and not file.is_version(by_name[file.uri]) for file in selected
        )
        return is_rewritten or not self.still_has(objects, selected)

    def still_has(self, objects: Sequence[SourceObject], selected: Sequence[SourceObject]) -> bool:
        # A file that has only been renamed, or uploaded again, is as it was.
        versions = {
            version for file in selected for version in (file.content, (file.uri, file.etag)) if version
        }
        return any(not versions.isdisjoint((file.content, (file.uri, file.etag))) for file in objects)

    def require_unchanged(self, objects: Sequence[SourceObject]) -> None:
        # Rows from a newer version would land again under its own ETag. A file that is gone cannot do that.
        etags = self._context.store.current_etags(file.uri for file in objects)
        for file in objects:
            if etags.get(file.uri, file.etag) != file.etag:
                raise UnfinishedError(
                    f"{file.uri} was written anew while it was read. The next run takes it."
                )

    def find(self, uri: str) -> SourceObject | None:
        # The partitions of a catalog table can lie outside its root.
        is_inside = uri.startswith(self.layout.root) or (
            self.layout.partition_keys and uri.startswith("s3://")
        )
        first = next(self._context.store.under(uri), None) if is_inside else None
        return first if first and first.uri == uri else None

    def copies(self) -> Sequence[SourceObject]:
        return self.select(BatchRequest()).copies

    def unhashed(self) -> Iterator[Sequence[SourceObject]]:
        files = (
            file
            for file, landed in self._with_landed_versions()
            if not landed.content and landed.etag == file.etag
        )
        for some in in_chunks(files, SEGMENT_ENTRIES):
            yield self._with_contents(some, ())
            self._hashes.clear()

    def _with_landed_versions(self) -> Iterator[tuple[SourceObject, SourceObject]]:
        """Yields each listed file under whose name a version has landed, and that version."""
        for some in in_chunks(self.list_files(), FILES_AT_ONCE):
            landed = self._ledger.landed([file.uri for file in some])
            yield from ((file, landed[file.uri]) for file in some if file.uri in landed)

    def _require_none_undone(self, files: Sequence[SourceObject]) -> None:
        """Refuses a backfill that could undo later changes whose order the merge has not kept."""
        mode, until = self._context.write_mode, self._ledger.head.unordered_until
        if not until or mode.kind != "merge" or mode.sequence_by:
            return
        oldest, uris = min(file.arrival_order for file in files), {file.uri for file in files}
        for file, landed in self._with_landed_versions():
            order = (landed if landed.modified_at else file).arrival_order
            if file.uri not in uris and oldest < order < (until.timestamp(), ""):
                raise InputError(
                    f"The backfill could undo the changes in later files, such as {file.uri}, whose order was not "
                    f"kept. Also name all that came after its files and before {until:%Y-%m-%d %H:%M} UTC, "
                    "or use --backfill /."
                )

    def _oldest_new(self, listing: Iterable[SourceObject], request: BatchRequest) -> Selection:
        # Without the refused files, a pass on others would open the gate.
        refused, waiting = {file.uri for file in request.refused}, self._ledger.unsettled(listing)
        return self._selection(
            request, *selection.oldest_within(waiting, *self._caps, refused, request.failed)
        )

    def _narrowed(self, request: BatchRequest) -> list[SourceObject]:
        listing = self.list_files(request.predicate)
        if not request.backfill:
            chosen = list(self._ledger.unsettled(listing))
        else:
            # It takes discarded files too, and where loading a row twice does no harm, those that have landed.
            chosen = selection.under_prefixes(listing, self.layout.root, request.backfill)
            if not self._context.write_mode.replaces_rows:
                landed = self._ledger.look_up("landed", [file.uri for file in chosen])
                chosen = [file for file in chosen if landed.get(file.uri) != file.etag]
        if request.refused:
            # Otherwise a pass on other data would open the gate, and no later run might ask for these.
            chosen += self._ledger.unsettled(selection.successors(self.list_files(), request.refused))
        return chosen

    def _selection(self, request: BatchRequest, chosen: list[SourceObject], waiting: int) -> Selection:
        """Describes the chosen files, out of `waiting` new ones, by what the ledger knows of them."""
        overwrites = self._context.write_mode.kind == "overwrite_partitions"
        if overwrites and chosen:
            chosen = [*chosen, *self._rest_of_partitions(chosen, is_capped=waiting > len(chosen))]
        before = self._ledger.landed([file.uri for file in chosen])
        files = self._with_contents({file.uri: file for file in chosen}.values(), request.tried)
        if copies := self._copies(files, before):
            return Selection(copies=copies)
        if self._context.write_mode.kind == "merge":
            files = places.with_mended_in_place(files, before, request.tried)
        files.sort(key=lambda file: file.arrival_order)
        landed = {uri: file.etag for uri, file in before.items()}
        if barred := self._barred(files, landed, request):
            return Selection(barred=barred)
        known = [file for file in files if file.uri in landed]
        resent = tuple(file.uri for file in known if landed[file.uri] != file.etag)
        backlog = waiting > len(files) - len(known) + len(resent)
        # A name alone is not enough: `latest.csv` has other rows each time, unless it lies in a partition.
        rereads = [
            file.uri for file in known if landed[file.uri] == file.etag or (overwrites and file.partition)
        ]
        if overwrites:  # a version that was rolled back may have left its bad rows in quarantine
            rereads += self._ledger.last_hashed(
                [file.uri for file in files if file.partition and file.uri not in landed]
            )
        return Selection(
            tuple(files),
            rereads=tuple(rereads),
            resent=resent,
            previous_etags=landed,
            backlog=backlog,
            departed=self._departed() if not (request.is_narrowed or backlog) else (),
        )

    def _with_contents(
        self, files: Collection[SourceObject], tried: Sequence[SourceObject]
    ) -> list[SourceObject]:
        """Hashes the files. Content that has landed under its name, or was tried, keeps its first time."""
        known = self._ledger.last_hashed({file.uri for file in files})
        known |= {file.uri: file for file in tried if file.content}

        def with_content(file: SourceObject) -> SourceObject:
            earlier = known.get(file.uri)
            content = earlier.content if earlier and earlier.etag == file.etag else self._content_hash(file)
            return replace(file, content=content)

        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            return places.with_first_times(list(pool.map(with_content, files)), known, tried)

    def _content_hash(self, file: SourceObject) -> str | None:
        if (file.uri, file.etag) not in self._hashes:
            self._hashes[file.uri, file.etag] = self._context.store.content_hash(file)
        return self._hashes[file.uri, file.etag]

    def _copies(
        self, files: Sequence[SourceObject], landed: Mapping[str, SourceObject]
    ) -> tuple[SourceObject, ...]:
        """Returns the files that are a landed one uploaded again, renamed, or archived after it was overwritten.

        Two files that lie in the source side by side are two deliveries, even if their bytes are equal.
        """
        new = [
            file
            for file in files
            if file.content and (file.uri not in landed or landed[file.uri].etag != file.etag)
        ]
        uploaded = tuple(
            file for file in new if file.uri in landed and landed[file.uri].content == file.content
        )
        if uploaded:
            return uploaded
        firsts = self._first_arrivals(new, landed)
        return tuple(replace(file, modified_at=firsts[file.uri]) for file in new if file.uri in firsts)

    def _first_arrivals(
        self, files: Sequence[SourceObject], landed: Collection[str]
    ) -> dict[str, datetime | None]:
        """Returns, by URI, when each file first came whose content has landed and has left that name."""
        mode, ledger = self._context.write_mode, self._ledger
        contents = {file.content for file in files}
        if self._may_go_back:  # `_departed` has not looked at the others
            contents &= ledger.head.recent.keys()
        originals = ledger.landed_as(contents)
        etags = self._context.store.current_etags(file.uri for file in originals.values())
        # A partition is all the files in its folder, and a merge's file may return to an earlier version.
        archived = (
            file.content
            for file in files
            if file.content not in originals
            and (mode.kind == "append" or (mode.kind == "merge" and file.uri not in landed))
        )
        times = ledger.overwritten_at(archived)

        def is_renamed(file: SourceObject, original: SourceObject) -> bool:
            if original.uri in etags:
                return etags[original.uri] != original.etag
            if mode.kind == "overwrite_partitions" and mode.earlier_files == "require" and file.partition:
                return True  # a folder's files add up, so none goes back to the state of another
            # The oldest of a series often expires just as the next comes, which can have gone back to its state.
            return not (mode.replaces_rows and selection.is_of_same_series(file.uri, original.uri))

        firsts: dict[str, datetime | None] = {}
        for file in files:
            if (original := originals.get(str(file.content))) and is_renamed(file, original):
                firsts[file.uri] = original.modified_at
            elif file.content in times:
                firsts[file.uri] = times[file.content]
        return firsts

    def _barred(
        self, files: Sequence[SourceObject], landed: Mapping[str, str], request: BatchRequest
    ) -> tuple[SourceObject, ...]:
        """Returns the new files that a rollback has taken out before. Those of the refused batch wait in it."""
        new = [] if request.backfill else [file for file in files if landed.get(file.uri) != file.etag]
        contents = {file.content for file in new if file.content} - {file.content for file in request.refused}
        barred = self._ledger.look_up("barred", contents)
        return tuple(file for file in new if file.content in barred)

    @property
    def _may_go_back(self) -> bool:
        """Whether the latest file decides a row, so that an earlier content can be a return to that state."""
        mode = self._context.write_mode
        return mode.replaces_rows and not mode.sequence_by

    def _departed(self) -> tuple[str, ...]:
        """Finds the landed contents that have gone without being renamed, where the latest file decides a row.

        If one comes again after this run, its producer has gone back to an earlier state, and it must land.
        """
        if not self._may_go_back:
            return ()
        recent = self._ledger.head.recent
        present = self._context.store.current_etags(set(recent.values()))
        return tuple(content for content, uri in recent.items() if uri not in present)

    def _rest_of_partitions(self, chosen: Sequence[SourceObject], *, is_capped: bool) -> list[SourceObject]:
        """Returns the other files of the partitions that the batch will overwrite, whose rows it must not lose."""
        mode = self._context.write_mode
        partitions = {selection.partition_of(file, mode.partition_by) for file in chosen}
        takes_landed = mode.earlier_files != "replace" and any(partitions)
        if not (takes_landed or is_capped):
            return []
        files = (
            file
            for file in self.list_files()
            if selection.partition_of(file, mode.partition_by) in partitions
        )
        rest = []
        for some in in_chunks(files, FILES_AT_ONCE):
            landed = self._ledger.look_up(
                "landed", [file.uri for file in some if file.partition and takes_landed]
            )
            rest += [file for file in some if landed.get(file.uri) == file.etag]
            rest += [file for file in self._ledger.unsettled(some) if file.partition or is_capped]
        return rest

    def _matching(self, partitions: Sequence[tuple[T, PartitionValues]], predicate: str | None) -> list[T]:
        """Returns the items whose partition values meet the predicate."""
        if not predicate or not partitions:
            return [item for item, _ in partitions]
        distinct = list({tuple(values.items()): values for _, values in partitions}.values())
        keys = list(dict.fromkeys(key for values in distinct for key in values))
        rows = ({**values, "dqgate_index": index} for index, values in enumerate(distinct))
        fields = ",".join([*(f"{quoted(key)}:string" for key in keys), "dqgate_index:int"])
        typed = (column(key).cast(self.layout.types.get(key, "string")).alias(key) for key in keys)
        frame = small_frame(self._context.catalog.spark(), rows, fields).select(*typed, "dqgate_index")
        matches = filtered(frame, predicate, f"the partition columns ({', '.join(keys) or 'there are none'})")
        chosen = {tuple(distinct[row[0]].items()) for row in matches.select("dqgate_index").collect()}
        return [item for item, values in partitions if tuple(values.items()) in chosen]
