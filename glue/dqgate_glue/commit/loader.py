"""Takes each of a batch's rows to its place, counts them there, and commits.

An ordinary run, a release and a replay all come this one way. They differ only in how they sort their rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dqgate_glue import identity
from dqgate_glue.commit.held_rows import HeldRows
from dqgate_glue.commit.keys import Keys
from dqgate_glue.commit.overwritten_partitions import OverwrittenPartitions, Restatement
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.failures import Progress
from dqgate_glue.formats.typed_files import without_empty_ints
from dqgate_glue.frames import FAILED_RULES, MALFORMED, REPEATS, UNCONVERTED, any_of, is_repeat, note
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import Batch, BatchDetails
from dqgate_glue.matching import MissingFrom, has_unread_text, texts
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.sources.files import FileSource
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.targets.base import BatchTarget, Write
from dqgate_runtime.data.column_names import partition_field
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.plan import WELL_FORMED, Plan

_WRITE_ATTEMPTS = 3


@dataclass(frozen=True)
class SortedRows:
    """A batch's rows, as its verdict or the gatekeeper has sorted them. A part that has no rows can be None."""

    everything: DataFrame
    good: DataFrame
    """Those that may land."""
    good_count: int
    bad: DataFrame | None = None
    """Those to quarantine or to hold, each with the rules that it broke."""
    bad_count: int = 0
    from_source: bool = True
    """Whether they were read from the batch's files, which must then not have changed."""


@dataclass(frozen=True)
class _Prepared:
    batch: Batch
    rows: SortedRows
    """Less those that repeat."""
    write: Write | None
    restatement: Restatement | None
    accepted: DataFrame
    """The good rows that the target can take, whether or not they change it."""


@dataclass(frozen=True)
class Loader:
    """A batch comes with `rows_total`, and with the counts of the rows that were dealt with before it came."""

    plan: Plan
    committer: Committer
    ledger: Ledger
    source: BatchSource
    target: BatchTarget
    quarantine: Quarantine
    held_rows: HeldRows
    keys: Keys
    progress: Progress
    is_transformed: bool
    deleted_keys: Callable[[Batch, DataFrame, MissingFrom], DataFrame | None]
    """Given all the rows of a source that is read whole, returns those of the job's own whose keys it has deleted."""

    def land(self, batch: Batch, rows: SortedRows, report: BatchDetails | None = None) -> Batch | None:
        """Loads the good rows and quarantines the bad. Returns None if another writer's commit means sorting again."""
        prepared = self._prepare(batch, rows)
        batch, write, rows = prepared.batch, prepared.write, prepared.rows
        self.committer.require_lease(batch)
        batch = self._set_aside(prepared)
        if write:
            batch = replace(batch, rows_loaded=write.count, removes_rows=write.removed is not None)
            self.committer.announce(_with_counts(batch))
            self.progress.begin("loading the target")
            branch, loaded = self.target.stage(batch, write)
            batch = replace(batch, branch=branch, rows_loaded=loaded)
        return self._commit(batch, rows, report)

    def refuse(self, batch: Batch, rows: SortedRows, report: BatchDetails) -> Batch | None:
        """Keeps a copy of the rows, unless the action is to write none. An audited batch also gets a branch."""
        assert batch.summary and rows.bad
        self.committer.require_lease(batch)
        held, to_hold = rows.bad_count, None
        if batch.has_copy:
            to_hold = identity.identified(rows.bad, rows.everything, batch.objects)
        else:
            self.held_rows.mark_superseded(batch, rows.everything)
        if batch.summary.disposition == "keep_branch":
            batch = self._with_branch(
                batch, replace(rows, good=rows.everything, good_count=held, bad=None, bad_count=0)
            )
        return self._commit(replace(batch, rows_held=held, rows_loaded=0), rows, report, to_hold)

    def preview(self, batch: Batch, rows: SortedRows) -> DataFrame:
        """Returns the whole target as it would be if the rows landed."""
        prepared = self._prepare(batch, rows)
        if prepared.write:
            return self.target.preview(prepared.batch, prepared.write)
        return self.target.read(rows.everything.schema) or rows.everything

    def _prepare(self, batch: Batch, rows: SortedRows) -> _Prepared:
        """Works out what is to be written, and raises if that would do harm. It writes nothing."""
        self.progress.begin("fitting the rows to the target")
        mode, restatement = self.target.write_mode, None
        is_behind = any(file.arrival < self.ledger.head.newest_arrival for file in batch.objects)
        batch = replace(
            batch,
            is_behind=is_behind,
            unordered_until=self.ledger.head.unordered_until,
            rows_loaded=0,
            rows_outdated=0,
        )
        rows = self._without_unloadable(batch, rows)
        accepted, repeats = rows.good, is_repeat(rows.good) if REPEATS in rows.good.columns else None
        if mode.kind == "overwrite_partitions" and batch.restates:
            restatement = self._partitions.plan_whole(batch, rows.good, rows.bad)
            batch = restatement.batch
        elif mode.kind == "overwrite_partitions":
            restatement = self._partitions.plan(batch, rows.good, rows.bad)
            batch = restatement.batch
            if not (batch.restates or batch.is_late):
                repeats = identity.is_from(rows.good, batch.unchanged)
        if restatement:
            self._partitions.require_none_moved(batch, rows.good)
        if repeats is not None:
            rows, repeated = _without(rows, repeats)
            batch = replace(batch, rows_repeated=(batch.rows_repeated or 0) + repeated)

        removed = restatement.emptied if restatement else None
        if batch.restates and self.source.passes_on_deletes(batch.objects):
            removed = self.deleted_keys(batch, rows.everything, self.target.keys_missing_from)
        write = None
        if rows.good_count or removed:
            good = self._with_known_types(rows.good)
            write = replace(self.target.prepare(batch, good, rows.good_count), removed=removed)
            batch = replace(batch, rows_outdated=rows.good_count - write.count)
            self._require_none_undone(batch, good)
        return _Prepared(
            batch, rows, write if write and (write.count or removed) else None, restatement, accepted
        )

    def _require_none_undone(self, batch: Batch, good: DataFrame) -> None:
        """Checks the files that are sent again, where their times can order a merge and nobody has chosen them."""
        mode = self.target.write_mode
        is_by_time = mode.kind == "merge" and not batch.restates
        is_chosen = batch.kind != "batch" or batch.backfill
        if is_by_time and batch.resent and not is_chosen and (stored := self.quarantine.waiting()):
            self.keys.require_none_undone(batch, self.ledger.landed(batch.resent), stored, good)

    def _with_known_types(self, rows: DataFrame) -> DataFrame:
        """Keeps a Parquet column that has had no value from fixing its type in the target."""
        if not (isinstance(self.source, FileSource) and self.source.layout.format == "parquet"):
            return rows
        mode = self.target.write_mode
        partitions = (partition_field(field)[1] for field in mode.partition_by)
        needed = (*self.plan.primary_key, *partitions, *filter(None, [mode.sequence_by]))
        return without_empty_ints(rows, self.target.schema(), (*self.plan.declared_types, *needed))

    def _without_unloadable(self, batch: Batch, rows: SortedRows) -> SortedRows:
        """Moves to the bad rows those whose loading would lose something for good.

        A merge would make one row of all that have no key. After a release, no file may be left to have a text.
        """
        mode, good = self.target.write_mode, rows.good
        causes: list[Column] = []
        if mode.kind == "merge":
            ordering = (*self.plan.primary_key, *filter(None, [mode.sequence_by]))
            causes += (note(good, UNCONVERTED)[name].isNotNull() for name in ordering)
            causes += (
                note(good, MALFORMED).isNotNull(),
                ~any_of(part.isNotNull() for part in texts(good, self.plan.primary_key)),
            )
        if batch.kind == "release":
            causes.append(has_unread_text(good))
        if not (causes and rows.good_count and (count := good.where(any_of(causes)).count())):
            return rows
        broken = (
            F.when(note(good, UNCONVERTED)[rule.column].isNotNull(), rule.text)
            for rule in self.plan.rules
            if rule.kind == "type"
        )
        rules = F.array_compact(F.array(*broken, F.when(note(good, MALFORMED).isNotNull(), WELL_FORMED.text)))
        key_rules = F.lit([rule.text for rule in self.plan.rules if rule.is_primary_key]).cast(
            "array<string>"
        )
        bad = good.where(any_of(causes)).withColumn(
            FAILED_RULES, F.when(F.size(rules) > 0, rules).otherwise(key_rules)
        )
        return replace(
            rows,
            good=good.where(~any_of(causes)),
            good_count=rows.good_count - count,
            bad=rows.bad.unionByName(bad) if rows.bad else bad,
            bad_count=rows.bad_count + count,
        )

    def _set_aside(self, prepared: _Prepared) -> Batch:
        """Brings the row tables up to date, in ways that count only once the batch stands."""
        batch, rows, quarantine = prepared.batch, prepared.rows, self.quarantine
        if batch.kind == "replay":  # its bad rows stay where they are
            if rows.bad_count != batch.rows_total:
                quarantine.note_replayed(batch, prepared.accepted)
            return replace(batch, rows_quarantined=rows.bad_count)
        self.held_rows.mark_superseded(batch, rows.everything, prepared.accepted)
        batch = replace(batch, supersedes=self._supersede_quarantined(prepared), rows_quarantined=0)
        if not (rows.bad and rows.bad_count):
            return batch
        self.progress.begin("quarantining rows")
        quarantine.add(batch, identity.identified(rows.bad, rows.everything, batch.objects))
        return replace(batch, rows_quarantined=quarantine.last_added())

    def _supersede_quarantined(self, prepared: _Prepared) -> bool:
        batch, rows, restatement = prepared.batch, prepared.rows, prepared.restatement
        bad = rows.bad if rows.bad_count else None
        if restatement:
            # Under a transform, the rows that are read again may have lost their file's name.
            replaces = restatement.dropped_files or (bad and batch.rereads and self.is_transformed)
            stored = self.quarantine.waiting() if replaces else None
            replaced = stored and self._partitions.rows_replaced(restatement, stored, rows.good, bad)
        else:
            new = rows.everything if batch.resent or batch.restates else bad
            stored = self.quarantine.waiting() if new and self.plan.primary_key else None
            replaced = stored and new and self.keys.quarantined_again(batch, stored, new)
            if stored and replaced and (deleted := self._deleted_above(batch, stored, rows.everything)):
                replaced = replaced.unionByName(deleted, allowMissingColumns=True)
        return replaced is not None and self.quarantine.mark_superseded(batch, replaced)

    def _deleted_above(self, batch: Batch, stored: DataFrame, rows: DataFrame) -> DataFrame | None:
        """Returns the quarantined rows whose keys the source has deleted, which no replay may bring back."""
        if not (batch.restates and self.source.passes_on_deletes(batch.objects)):
            return None
        missing_from = partial(self.keys.quarantined_missing_from, self.source.layout.root, stored)
        return self.deleted_keys(batch, rows, missing_from)

    def _with_branch(self, batch: Batch, rows: SortedRows) -> Batch:
        """Shows a refused batch on a branch, unless that would leave something of it in the target's schema."""
        assert batch.summary
        with suppress(InputError):  # the verdict says more than that the rows do not fit
            prepared = self._prepare(batch, rows)
            write, declared = prepared.write, self.plan.column_types.keys()
            if write and (
                not write.new_columns or (self.target.schema() is None and set(write.new_columns) <= declared)
            ):
                self.progress.begin("writing the branch")
                return replace(batch, branch=self.target.stage(prepared.batch, write)[0])
        return replace(batch, summary=replace(batch.summary, disposition="hold"))

    def _commit(
        self, batch: Batch, rows: SortedRows, report: BatchDetails | None, to_hold: DataFrame | None = None
    ) -> Batch | None:
        if rows.from_source:
            self.source.require_unchanged(batch.objects)
        batch = _with_counts(batch)
        if report and batch.summary:
            counts: dict[str, Any] = {"rows_total": batch.rows_total, **batch.fates}
            report = replace(
                report, verdict=replace(report.verdict, disposition=batch.summary.disposition, **counts)
            )
        return self.committer.commit(batch, report, to_hold)

    @property
    def _partitions(self) -> OverwrittenPartitions:
        return OverwrittenPartitions(
            self.ledger, self.source, self.target, self.plan.primary_key, self.is_transformed
        )


def write_attempts() -> Iterator[int]:
    """Counts the tries to sort and land a batch, and raises when they run out."""
    yield from range(_WRITE_ATTEMPTS)
    raise UnfinishedError(
        f"Other writers changed the target during each of {_WRITE_ATTEMPTS} tries to load it."
    )


def _without(rows: SortedRows, repeats: Column) -> tuple[SortedRows, int]:
    """Leaves out the good and the bad rows that the job has already, and counts them."""
    good = rows.good.where(repeats).count() if rows.good_count else 0
    bad = rows.bad.where(repeats).count() if rows.bad else 0
    left = replace(
        rows,
        good=rows.good.where(~repeats),
        good_count=rows.good_count - good,
        bad=rows.bad and rows.bad.where(~repeats),
        bad_count=rows.bad_count - bad,
    )
    return left, good + bad


def _with_counts(batch: Batch) -> Batch:
    """Copies a judged batch's counts into its verdict. A release leaves the verdict as it was reached."""
    if batch.summary is None or batch.kind != "batch":
        return batch
    counts: dict[str, Any] = {"rows_total": batch.rows_total, **batch.fates}
    return replace(batch, summary=replace(batch.summary, **counts))
