"""Remembers every file that has landed or was discarded, at a cost that does not grow with their number.

The ledger is one small object, its head, which holds the newest entries and lists the segments that hold
the rest. A segment never changes, and the head knows its first and last key. So a run writes only the head
and, when that is full, a new segment, and it reads only the segments that can hold the keys it asks about.
Hashes have no useful order, so an index with the first digits of each tells which segments can hold one.
Nothing is forgotten: a file that is deleted and then restored must not land twice.
"""

from __future__ import annotations

import gzip
import hashlib
import json
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Literal, TypeVar, get_args

from dqgate_glue.journal.records import Batch, LandedBatch
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import Run, utc_now

T = TypeVar("T")
_SectionByContent = Literal["names", "overwritten", "barred"]
Section = Literal["landed", "discarded", "contents", "partitions", _SectionByContent]

LEDGER_FORMAT = 3
"""It also stands for the job's other records and its row tables, which `upgrade` brings up to it."""
SEGMENT_ENTRIES = 2000
FILES_AT_ONCE = 100_000
"""How many listed files are looked up together. It bounds the driver's memory."""

_REMEMBERED_COMMITS = 500
_RECENT_CONTENTS = 2000
_INDEXED_DIGITS = 8
_PARALLEL_READS = 16
_REMOVED = ""  # hides what an older segment says
_SKIPPED = "+"  # signs the first snapshot of a span that counts as landed


@dataclass(frozen=True)
class Segment:
    section: Section
    key: str
    """Relative to the ledger's folder."""
    first: str
    last: str


@dataclass(frozen=True)
class LedgerHead:
    landed: Mapping[str, str] = field(default_factory=dict)
    """ETags by URI, as is `discarded`."""
    discarded: Mapping[str, str] = field(default_factory=dict)
    contents: Mapping[str, str] = field(default_factory=dict)
    """By URI, the ETag, content and time of the version that has landed, as JSON.

    A version that another has replaced is under its URI and its ETag, as a rollback may return to it.
    """
    recent: Mapping[str, str] = field(default_factory=dict)
    """The URIs of the latest files that landed, by their content. With them, a renamed file is recognized."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The same, for the files before those."""
    overwritten: Mapping[str, str] = field(default_factory=dict)
    """By content, when each landed version came whose name another version has taken since."""
    barred: Mapping[str, str] = field(default_factory=dict)
    """By content, the id of the rollback that took out a file which no rule would stop from landing again."""
    partitions: Mapping[str, str] = field(default_factory=dict)
    """For each partition of the target that was overwritten, the URIs that it was loaded from, as JSON."""
    segments: tuple[Segment, ...] = ()
    """Oldest first."""
    commits: tuple[LandedBatch, ...] = ()
    has_earlier_commits: bool = False
    """Whether the first of `commits` stands for others too, which are not remembered."""
    checked_snapshot: int | None = None
    """A later snapshot of the target that was seen to descend from all of `commits`."""
    target_id: str | None = None
    """The table or the prefix that has been loaded."""
    newest_arrival: str = ""
    unordered_until: datetime | None = None
    """The order of the changes in files that landed before this time is not kept, as only a merge keeps it."""
    known_until: datetime | None = None
    """The start of the last run whose load is in the ledger."""
    listed_at: datetime | None = None
    """When a run last listed a date-ordered source in full, and left nothing waiting."""
    is_starting_over: bool = False
    """Whether the source is being loaded again, which can take several runs."""
    gate_table: str | None = None
    """The table that holds the verdicts on these files."""
    format: int = LEDGER_FORMAT


class Ledger:
    def __init__(self, store: ObjectStore, folder: str, gate_table: str | None = None) -> None:
        self._store = store
        self._gate_table = gate_table
        self._folder = folder
        self.uri = folder + "ledger.json.gz"
        self._head: LedgerHead | None = None
        self._index: dict[str, str] | None = None
        self.is_stored = False
        """Whether `head`, once it has been read, came from S3."""

    @property
    def head(self) -> LedgerHead:
        if self._head is None:
            data = self._read(self.uri)
            self.is_stored = data is not None
            self._head = (
                codec.decode_stored(LedgerHead, data, LEDGER_FORMAT, self.uri) if data else LedgerHead()
            )
        return self._head

    def look_up(self, section: Section, keys: Collection[str]) -> dict[str, str]:
        """Returns the entry of each of these keys that has one."""
        wanted, ordered = set(keys), sorted(keys)

        def may_have_one(segment: Segment) -> bool:
            index = bisect_left(ordered, segment.first)
            return index < len(ordered) and ordered[index] <= segment.last

        segments = [one for one in self.head.segments if one.section == section and may_have_one(one)]
        if segments and section in get_args(_SectionByContent):
            segments = self._indexed_with(segments, wanted)
        found: dict[str, str] = {}
        for part in self._parts(section, segments):
            found.update((key, part[key]) for key in wanted.intersection(part))
        return {key: value for key, value in found.items() if value != _REMOVED}

    def keys(self, section: Section) -> set[str]:
        """Returns every key that has an entry. This reads the whole section."""
        entries = {
            key: value for part in self._parts(section, self.head.segments) for key, value in part.items()
        }
        return {key for key, value in entries.items() if value != _REMOVED}

    def unsettled(self, files: Iterable[SourceObject]) -> Iterator[SourceObject]:
        """Yields the files that have neither landed nor been discarded in their present version."""
        for some in in_chunks(files, FILES_AT_ONCE):
            etags = self.look_up("landed", [file.uri for file in some])
            some = [file for file in some if etags.get(file.uri) != file.etag]
            discarded = self._still_discarded(some)
            yield from (file for file in some if file.uri not in discarded)

    def _still_discarded(self, files: Sequence[SourceObject]) -> set[str]:
        """Returns the URIs of the discarded files, without those of a batch that have been sent again since."""
        etags = self.look_up("discarded", [file.uri for file in files])
        files = [file for file in files if etags.get(file.uri) == file.etag]
        times = {_version_key(file.uri, file.etag): file.modified_at for file in files if not file.is_table}
        sent_again = {
            key
            for key, until in self.look_up("discarded", times).items()
            if (at := times[key]) and at > datetime.fromisoformat(until)
        }
        return {file.uri for file in files if _version_key(file.uri, file.etag) not in sent_again}

    def landed(self, uris: Collection[str]) -> dict[str, SourceObject]:
        """Returns the version that last landed under each of these names, with its content if that is known."""
        etags = self.look_up("landed", uris)
        hashed = self.last_hashed(etags)
        replaced = {_version_key(uri, etags[uri]): uri for uri in hashed if hashed[uri].etag != etags[uri]}
        earlier = self.last_hashed(replaced) if replaced else {}
        hashed |= {replaced[key]: replace(file, uri=replaced[key]) for key, file in earlier.items()}
        hashed = {uri: file for uri, file in hashed.items() if file.etag == etags[uri]}
        return {uri: hashed.get(uri) or SourceObject(uri, etag) for uri, etag in etags.items()}

    def last_hashed(self, uris: Collection[str]) -> dict[str, SourceObject]:
        """Returns the last version with a known content that landed under each name, even if it was rolled back."""
        entries = {uri: json.loads(entry) for uri, entry in self.look_up("contents", uris).items()}
        return {
            uri: SourceObject(uri, etag, modified_at=at and datetime.fromisoformat(at), content=content)
            for uri, (etag, content, at) in entries.items()
        }

    def landed_as(self, contents: Iterable[str | None]) -> dict[str, SourceObject]:
        """Returns the files that have these contents, among the last to land under each name."""
        wanted, recent = set(filter(None, contents)), self.head.recent
        names = self.look_up("names", wanted - recent.keys())
        files = self.landed({*names.values(), *(recent[content] for content in wanted & recent.keys())})
        return {file.content: file for file in files.values() if file.content and file.content in wanted}

    def overwritten_at(self, contents: Iterable[str | None]) -> dict[str, datetime]:
        """Finds the contents that landed under a name which has had another version since, and when each came."""
        times = self.look_up("overwritten", set(filter(None, contents)))
        return {content: datetime.fromisoformat(at) for content, at in times.items()}

    def present_version(self, file: SourceObject) -> SourceObject:
        """Returns a landed file as it was last seen, since it may have been uploaded again or renamed."""
        landed = self.landed_as([file.content]).get(str(file.content), file)
        # An equal file that came at another time is another delivery.
        return (
            replace(file, uri=landed.uri, etag=landed.etag)
            if landed.modified_at == file.modified_at
            else file
        )

    def not_overtaken(self, files: Collection[SourceObject]) -> list[SourceObject]:
        """Leaves out the held files of which a later version has landed. A table has always moved on."""
        files = [file for file in files if not file.is_table]
        known = self.landed([file.uri for file in files])
        return [file for file in files if file.uri not in known or known[file.uri].arrival < file.arrival]

    def position(self, uri: str) -> int | None:
        """Returns the last snapshot of a table that was loaded or discarded."""
        etags = self.look_up("discarded", [uri]) or self.look_up("landed", [uri])
        return int(etags[uri]) if etags else None

    def discarded_spans(self, uri: str) -> list[tuple[int | None, int]]:
        """Returns, for each discard of a table's rows, the snapshot before those rows and the last that added any."""
        start = _version_key(uri, "")
        spans = self.look_up("discarded", [key for key in self.keys("discarded") if key.startswith(start)])
        return [(int(before) or None, int(key.removeprefix(start))) for key, before in spans.items()]

    def partitions(self, names: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Returns the URIs that the ledger lists for each of these partitions of the target."""
        return {name: tuple(json.loads(uris)) for name, uris in self.look_up("partitions", names).items()}

    def record_landed(self, batch: Batch, target_id: str, *, keeps_order: bool = True) -> None:
        files = self.not_overtaken(batch.objects) if batch.is_late else batch.objects
        head = self._with_landed(files, batch.previous_etags.keys() - batch.unchanged)
        overtaken = {file.uri for file in batch.objects} - {file.uri for file in files}
        if batch.is_late:  # a table's rows that were rolled back now count as landed again
            spans = self.look_up("discarded", spans_of(batch, batch.objects))
            skipped = {key: _SKIPPED + before.lstrip(_SKIPPED) for key, before in spans.items()}
            head = replace(head, discarded={**head.discarded, **skipped})
        commits = [commit for commit in head.commits if commit.id != batch.id]
        if batch.branch and batch.commits and batch.decided_at:
            commits.append(LandedBatch(batch.id, batch.branch.head, batch.decided_at))
            head = replace(head, checked_snapshot=None)
        elif commits and (batch.rows_repeated or batch.rows_outdated):
            # Its rows were left out because of what had landed. If that is rolled back, they must wait again.
            commits.append(replace(commits[-1], id=batch.id))
        self.save(
            replace(
                _with_commits(head, commits),
                overwritten={
                    **head.overwritten,
                    **_times(file for file in batch.objects if file.uri in overtaken),
                },
                barred={**head.barred, **self._removals("barred", batch.objects)},
                partitions={**head.partitions, **_as_entries(batch.partitions)},
                known_until=head.known_until if batch.kind == "replay" else batch.run.started_at,
                newest_arrival=max([head.newest_arrival, *(file.arrival for file in batch.objects)]),
                unordered_until=head.unordered_until if keeps_order else batch.landed_at,
                target_id=target_id if batch.commits else head.target_id,
            )
        )

    def record_copies(self, copies: Collection[SourceObject]) -> None:
        """Counts files as landed because their content has, under another ETag or another name."""
        self.save(self._with_landed(copies, [file.uri for file in copies]))

    def forget_contents(self, contents: Collection[str]) -> None:
        """Makes these contents count as new if they come under another name."""
        recent = {content: uri for content, uri in self.head.recent.items() if content not in contents}
        self.save(replace(self.head, recent=recent))

    def record_skipped(self, files: Iterable[SourceObject], run: Run) -> None:
        """Counts files as landed though nothing was loaded, and so declares the ledger up to date."""
        self.save(replace(self._with_landed(files), known_until=run.started_at, gate_table=None))

    def record_undone(self, run: Run) -> None:
        """Notes that a run's load is not in the target, whatever the target's note of its last load says."""
        self.save(replace(self.head, known_until=run.started_at))

    def record_full_listing(self, run: Run) -> None:
        self.save(replace(self.head, listed_at=run.started_at))

    def record_caught_up(self) -> None:
        self.save(replace(self.head, is_starting_over=False))

    def record_discarded(
        self, files: Iterable[SourceObject], *, are_skipped: bool = False, sent_by: datetime | None = None
    ) -> None:
        """A table's entry is its new position. Where it was before is kept too, as a rollback may move it back.

        :param are_skipped: Whether the rows count as landed, so that starting over loads them.
        :param sent_by: A file that is uploaded after this time is new, even with the same ETag. When a producer
            sends a whole batch again, the files that were not at fault have not changed.
        """
        files = list(files)
        # A refused batch can have read landed files again. They must still come back if the target loses them.
        landed = self.look_up("landed", [file.uri for file in files])
        superseded = self._with_later_discard(files)
        files = [file for file in files if landed.get(file.uri) != file.etag and file.uri not in superseded]
        spans = {
            _version_key(file.uri, file.etag): _SKIPPED * are_skipped + str(self.position(file.uri) or 0)
            for file in files
            if file.is_table and str(self.position(file.uri)) != file.etag
        }
        uploads = {_version_key(file.uri, file.etag): file.modified_at for file in files if not file.is_table}
        if sent_by:
            limits = {key: max(sent_by, at or sent_by).isoformat() for key, at in uploads.items()}
        else:
            limits = dict.fromkeys(self.look_up("discarded", uploads), _REMOVED)
        self.save(replace(self.head, discarded={**self.head.discarded, **spans, **limits, **_etags(files)}))

    def record_rollback(self, batch: Batch, etags: Mapping[str, str | None]) -> None:
        """Forgets a commit, and puts back the ETags and the partitions' files from before it."""
        head = self.head
        partitions = {name: batch.previous_partitions.get(name, ()) for name in batch.partitions}
        self.save(
            replace(
                head,
                landed={**head.landed, **{uri: etag or _REMOVED for uri, etag in etags.items()}},
                discarded=self._without_positions(etags),
                partitions={**head.partitions, **_as_entries(partitions)},
                overwritten={**head.overwritten, **self._removals("overwritten", batch.objects)},
                commits=tuple(commit for commit in head.commits if commit.id != batch.id),
                checked_snapshot=None,
                listed_at=None,
            )
        )

    def record_removal(self, rollback: Batch) -> None:
        """Lets the files of the batches that a rollback has taken out wait again."""
        assert rollback.removal
        head, taken = self.head, rollback.removal.batch_ids
        files = [*rollback.objects, *(file for held in rollback.removal.held for file in held.objects)]
        landed = {uri: rollback.previous_etags.get(uri, _REMOVED) for uri in rollback.uris}
        commits = [commit for commit in head.commits if commit.id not in (*taken, rollback.id)]
        if rollback.branch:
            commits.append(LandedBatch(rollback.id, rollback.branch.head, rollback.landed_at))
        self.save(
            replace(
                _with_commits(head, commits),
                landed={**head.landed, **landed},
                discarded={**self._without_positions(rollback.uris), **rollback.removal.passed_over},
                overwritten={**head.overwritten, **self._removals("overwritten", files)},
                barred={**head.barred, **dict.fromkeys(rollback.removal.barred, rollback.id)},
                partitions={**head.partitions, **_as_entries(rollback.previous_partitions)},
                checked_snapshot=None if rollback.branch else head.checked_snapshot,
                known_until=rollback.run.started_at,
                listed_at=None,
            )
        )

    def record_checked(self, snapshot_id: int | None) -> None:
        if snapshot_id != self.head.checked_snapshot:
            self.save(replace(self.head, checked_snapshot=snapshot_id))

    def take_target_as_it_is(self, target_id: str | None, snapshot_id: int | None) -> None:
        """Lets the target's present snapshot stand for all the job's commits, whatever has become of them."""
        commits = (LandedBatch("", snapshot_id, utc_now()),) if snapshot_id else ()
        head = replace(self.head, commits=commits, has_earlier_commits=bool(commits))
        self.save(replace(head, checked_snapshot=None, target_id=target_id))

    def start_over(self, run: Run) -> None:
        """Forgets all that has landed. What was discarded or barred stays so."""
        head = self.head
        # A table keeps only its spans. Its position would also skip all that landed before the discard.
        discarded = {
            key: entry
            for key, entry in head.discarded.items()
            if key.startswith("s3://") or (_version_key("", "") in key and not entry.startswith(_SKIPPED))
        }
        # `contents` has the time at which each file first came, which orders a merge.
        segments = tuple(one for one in head.segments if one.section in ("discarded", "barred", "contents"))
        kept = LedgerHead(discarded=discarded, barred=head.barred, contents=head.contents, segments=segments)
        self.save(replace(kept, known_until=run.started_at, is_starting_over=True))

    def take_over(self, older: Ledger) -> None:
        """Adds the entries of a predecessor's ledger. Where both know a file, this one's entry stands."""
        head, theirs = self.head, older.head
        segments = [
            segment
            for section in get_args(Section)
            for part in older._parts(section, theirs.segments)
            for segment in self._write_segments(section, part)
        ]
        self.save(
            replace(
                _with_commits(
                    replace(head, has_earlier_commits=head.has_earlier_commits or theirs.has_earlier_commits),
                    list(dict.fromkeys((*theirs.commits, *head.commits))),
                ),
                segments=(*(segment for segment in segments if segment not in head.segments), *head.segments),
                known_until=max(filter(None, (head.known_until, theirs.known_until)), default=None),
                gate_table=None,
                recent={**theirs.recent, **head.recent},
                checked_snapshot=head.checked_snapshot if head.commits else theirs.checked_snapshot,
                target_id=head.target_id or theirs.target_id,
                newest_arrival=max(head.newest_arrival, theirs.newest_arrival),
                unordered_until=head.unordered_until or theirs.unordered_until,
            )
        )

    def save(self, head: LedgerHead) -> None:
        """Moves each full section into segments, and then writes the head, which makes the change count."""
        for section in get_args(Section):
            if len(entries := getattr(head, section)) >= SEGMENT_ENTRIES:
                segments = (*head.segments, *self._write_segments(section, entries))
                head = replace(head, segments=segments, **{section: {}})  # type: ignore[arg-type]
        head = replace(head, gate_table=head.gate_table or self._gate_table)
        self._store.put(self.uri, gzip.compress(codec.dumps(head).encode()))
        self._head, self.is_stored = head, True

    def _with_landed(self, files: Iterable[SourceObject], reused: Collection[str] = ()) -> LedgerHead:
        """`reused` has the names under which another version may have landed before."""
        files = list(files)
        head, etags = self.head, _etags(files)
        hashed = {file.content: file.uri for file in files if file.content}
        recent = [*(entry for entry in head.recent.items() if entry[0] not in hashed), *hashed.items()]
        replaced = [
            file
            for file in self.landed(etags.keys() & reused).values()
            if file.content and file.etag != etags[file.uri]
        ]
        gone = _times(file for file in replaced if file.content not in hashed)
        contents = {
            **{_version_key(file.uri, file.etag): _content_entry(file) for file in replaced},
            **{file.uri: _content_entry(file) for file in files if file.content},
        }
        undiscarded = self.look_up("discarded", etags).keys() - self._with_later_discard(files)
        return replace(
            head,
            landed={**head.landed, **etags},
            discarded={**head.discarded, **dict.fromkeys(undiscarded, _REMOVED)},
            contents={**head.contents, **contents},
            recent=dict(recent[-_RECENT_CONTENTS:]),
            names={**head.names, **dict(recent[:-_RECENT_CONTENTS])},
            overwritten={**head.overwritten, **self._removals("overwritten", files), **gone},
        )

    def _with_later_discard(self, files: Iterable[SourceObject]) -> set[str]:
        """Returns the URIs under which the source now has another version, which was discarded.

        A name has one entry, and settling a held version of `latest.csv` must not take it from the present one.
        """
        etags = _etags(file for file in files if not file.is_table)
        others = {uri: etag for uri, etag in self.look_up("discarded", etags).items() if etag != etags[uri]}
        return {uri for uri, etag in self._store.current_etags(others).items() if etag == others[uri]}

    def _removals(self, section: _SectionByContent, files: Iterable[SourceObject]) -> dict[str, str]:
        contents = {file.content for file in files if file.content}
        return dict.fromkeys(self.look_up(section, contents), _REMOVED)

    def _without_positions(self, uris: Collection[str]) -> dict[str, str]:
        """Returns `discarded` without these tables, whose discards would skip what is to be loaded again."""
        tables = self.look_up("discarded", [uri for uri in uris if not uri.startswith("s3://")])
        return {**self.head.discarded, **dict.fromkeys(tables, _REMOVED)}

    def _write_segments(self, section: Section, entries: Mapping[str, str]) -> list[Segment]:
        def write(keys: Sequence[str]) -> Segment:
            body = json.dumps({key: entries[key] for key in keys}).encode()
            # Named by its content, a segment that a killed run wrote is simply written again.
            segment = Segment(
                section, f"ledger/{hashlib.sha256(body).hexdigest()[:16]}.json.gz", keys[0], keys[-1]
            )
            self._store.put(self._folder + segment.key, gzip.compress(body, 1))
            return segment

        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            return list(pool.map(write, in_chunks(sorted(entries), 2 * SEGMENT_ENTRIES)))

    def _indexed_with(self, segments: Sequence[Segment], contents: Iterable[str]) -> list[Segment]:
        """Returns the segments that may have one of these hashes. What the index lacks is added to it first."""
        uri = self._folder + "ledger/index.json.gz"
        index = self._index = self._index or dict(self._read(uri) or {})
        if unindexed := [segment for segment in segments if segment.key not in index]:
            for segment, part in zip(unindexed, self._parts(unindexed[0].section, unindexed), strict=False):
                index[segment.key] = " ".join(key[:_INDEXED_DIGITS] for key in part)
            self._store.put(uri, gzip.compress(json.dumps(index).encode(), 1))
        wanted = {content[:_INDEXED_DIGITS] for content in contents}
        return [segment for segment in segments if not wanted.isdisjoint(index[segment.key].split())]

    def _parts(self, section: Section, segments: Iterable[Segment]) -> Iterator[Mapping[str, str]]:
        """Yields the section's entries in these segments and then in the head, so that the newest come last."""
        uris = [self._folder + segment.key for segment in segments if segment.section == section]
        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            for some in in_chunks(uris, _PARALLEL_READS):
                for uri, entries in zip(some, pool.map(self._read, some), strict=True):
                    if entries is None:
                        raise InputError(f"{uri} is part of the ledger, and is missing. Restore it.")
                    yield entries
        yield getattr(self.head, section)

    def _read(self, uri: str) -> Mapping[str, str] | None:
        body = self._store.get(uri)
        return None if body is None else codec.parse(gzip.decompress(body), uri)


def in_chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def spans_of(batch: Batch, files: Iterable[SourceObject]) -> dict[str, str]:
    """Returns the entries of `discarded` that stand for the rows which a batch took from these tables."""
    tables = (file for file in files if file.is_table)
    return {_version_key(file.uri, file.etag): batch.previous_etags.get(file.uri, "0") for file in tables}


def _with_commits(head: LedgerHead, commits: Sequence[LandedBatch]) -> LedgerHead:
    has_earlier = head.has_earlier_commits or len(commits) > _REMEMBERED_COMMITS
    return replace(head, commits=tuple(commits[-_REMEMBERED_COMMITS:]), has_earlier_commits=has_earlier)


def _times(files: Iterable[SourceObject]) -> dict[str, str]:
    return {file.content: file.modified_at.isoformat() for file in files if file.content and file.modified_at}


def _as_entries(partitions: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {name: json.dumps(uris) if uris else _REMOVED for name, uris in partitions.items()}


def _content_entry(file: SourceObject) -> str:
    return codec.dumps([file.etag, file.content, file.modified_at])


def _version_key(uri: str, etag: str) -> str:
    return f"{uri}\n{etag}"


def _etags(files: Iterable[SourceObject]) -> dict[str, str]:
    return {file.uri: file.etag for file in files}
