"""Takes landed batches out of the target, and leaves all as if they had been refused.

A batch is the files that its commit added and removed, and a rollback commits the reverse. That is exact only
while nothing has built on the batch. Otherwise the command is refused, before anything is written.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dqgate_glue.commands.landed_rows import LandedRows
from dqgate_glue.commit.loader import write_attempts
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import tolerated
from dqgate_glue.frames import SOURCE_FILE
from dqgate_glue.journal.ledger import spans_of
from dqgate_glue.journal.records import Batch, HeldBatch, LandedBatch, Removal
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.tables import row_tables
from dqgate_glue.tables.holding import of_batches
from dqgate_glue.tables.row_tables import BATCH_ID
from dqgate_runtime.baseline import Baseline
from dqgate_runtime.data.files import BATCH_FOLDER
from dqgate_runtime.gate import rollbacks
from dqgate_runtime.gate.record import Command, VerdictSummary

_LOADS = ("batch", "release")
_BATCH_FOLDER = f"/{BATCH_FOLDER}="
_IS_SPARE = "dqgate_is_spare"


@dataclass(frozen=True)
class Rollback:
    committer: Committer
    source: BatchSource
    landed_rows: LandedRows
    baseline: Baseline

    def carry_out(self, command: Command) -> None:
        committer, run = self.committer, self.committer.run
        committer.progress.begin("finding the batches to roll back")
        taken, staying = self._choose(command)
        verdict = next(filter(None, map(_verdict_on, reversed(staying))), None)
        if not taken:
            note = "Nothing was left in the target to roll back."
            committer.gate.complete_rollback(
                run, command, batch_ids=command.batches, note=note, were_gone=True
            )
            return
        self._require_none_built_on(taken, staying)
        committer.target.require_removable(taken)
        self._require_order_kept(taken)

        batch = self._as_one(taken, staying, command)
        commits = (LandedBatch(one.id, one.branch.head, one.landed_at) for one in taken if one.branch)
        removal = Removal(tuple(one.id for one in taken), verdict=verdict, commits=tuple(commits))
        copies = None
        if command.since and all(is_from_a_target(file) for one in taken for file in one.objects):
            self._require_still_in_source(batch, taken)
        else:
            batch, removal, copies = self._with_held_rows(batch, removal, taken)
            removal = _without_refusal(removal, batch) if command.since else removal
        batch = replace(batch, removal=removal)
        committer.begin(batch)
        # Before the commit, after which a kill would leave it undone. A baseline can spare a good run.
        with tolerated("take the runs out of the baseline"):
            self.baseline.exclude(batch.judged_in, removal.kept[-1].id if removal.kept else None)
        if copies:
            committer.progress.begin("copying the batch to the holding table")
            committer.held_rows.holding.add_earlier(copies, [kept.id for kept in removal.kept])
        for _ in write_attempts():
            committer.progress.begin("taking the rows out of the target")
            branch = committer.target.stage_removal(batch, taken)
            if committer.commit(replace(batch, branch=branch, removes_rows=branch is not None)):
                return

    def _choose(self, command: Command) -> tuple[list[Batch], list[Batch]]:
        """Returns the batches to take out, and those that stay from just before them on. Both are oldest first."""
        journal, named = self.committer.journal, []
        for batch_id in command.batches:
            batch = journal.finished(batch_id)
            if batch is None or batch.kind not in _LOADS or not (batch.state == "landed" or _has_left(batch)):
                raise OrderRefused(f"Batch {batch_id} is not in the target, so nothing was rolled back.")
            named += [batch] if batch.state == "landed" else []
        since = command.since or min((batch.landed_at for batch in named), default=None)
        if since is None:
            return [], []
        landed = journal.landed_from(since)
        taken = [
            batch
            for batch in landed
            if batch.id in command.batches
            or (command.since and batch.kind in _LOADS and batch.landed_at >= since)
        ]
        if taken and (refused := journal.refused()):
            # Below a rollback, the batch's bad rows may have left the source, and a discard would drop good ones.
            advice = (
                "Once the gates above are open, run the job to judge what is left of it. Release or discard it only "
                "if it stays refused. Then roll back again."
                if command.since
                else "First have that batch mended, or release or discard it."
            )
            raise OrderRefused(f"Batch {refused.id} is refused, so nothing was rolled back. {advice}")
        return taken, [batch for batch in landed if batch not in taken]

    def _require_none_built_on(self, taken: Sequence[Batch], staying: Sequence[Batch]) -> None:
        replaces_rows = self.committer.target.write_mode.replaces_rows
        for batch in taken:
            for later in (other for other in staying if other.landed_at > batch.landed_at):
                if how := _how_built_on(batch, later, replaces_rows=replaces_rows):
                    together = f" To take both out, add: --batch {later.id}" * (later.kind in _LOADS)
                    raise OrderRefused(
                        f"Batch {batch.id} cannot be taken out exactly, as the later batch {later.id} {how}. "
                        f"Nothing was changed.{together}"
                    )

    def _require_order_kept(self, taken: Sequence[Batch]) -> None:
        """Refuses a merge so old that the upkeep has forgotten the versions which it replaced."""
        remembered = {commit.id for commit in self.committer.journal.ledger.head.commits}
        is_merge = self.committer.target.write_mode.kind == "merge"
        for batch in (one for one in taken if is_merge and one.branch and one.id not in remembered):
            raise OrderRefused(
                f"Batch {batch.id} is from before the commits that the job remembers, so it cannot be taken out "
                "exactly. Nothing was changed. Mend the rows with SQL, and release it if it has closed the gate."
            )

    def _as_one(self, taken: Sequence[Batch], staying: Sequence[Batch], command: Command) -> Batch:
        """Returns a batch of the files that are to wait again, with what the ledger said before they landed."""
        run, ledger = self.committer.run, self.committer.journal.ledger
        files: dict[str, SourceObject] = {}
        before: dict[str, str] = {}
        passed: set[str] = set()
        for batch in (batch for batch in taken if not batch.is_late):
            overtaken = {uri for other in staying if other.landed_at > batch.landed_at for uri in other.uris}
            for file in (file for file in batch.objects if file.uri not in overtaken):
                present = ledger.present_version(file)
                files |= {file.uri: file, present.uri: present}
                if batch.has_passed:
                    passed |= {file.uri, present.uri}
                before.setdefault(file.uri, batch.previous_etags.get(file.uri, ""))
        return Batch(
            Batch.new_id(run),
            run,
            "rollback",
            objects=tuple(sorted(files.values(), key=lambda file: file.arrival_order)),
            rereads=tuple({uri for batch in taken for uri in batch.rereads}),
            resent=tuple({uri for batch in taken for uri in batch.resent}),
            passed=tuple(sorted(passed)),
            judged_in=tuple(dict.fromkeys(run_id for batch in taken for run_id in _judging_runs(batch))),
            previous_etags={uri: etag for uri, etag in before.items() if etag},
            partitions={name: () for batch in taken for name in batch.partitions},
            previous_partitions={
                name: batch.previous_partitions.get(name, ())
                for batch in reversed(taken)
                for name in batch.partitions
            },
            backlog=self.committer.inherited_backlog,
            command=command,
            rows_total=0,
            rows_loaded=0,
        )

    def _require_still_in_source(self, batch: Batch, taken: Sequence[Batch]) -> None:
        """Refuses the rollback unless the source can give these batches again.

        No copy is kept of what came from a table or a target, as the next run loads again all that is left there.
        """
        files = [file for one in taken for file in one.objects]
        # A rollback above deletes the folder of a batch of `Target.s3`.
        lost = [uri for uri in self.source.lost(files, batch.previous_etags) if _BATCH_FOLDER not in uri]
        if lost or any(one.is_late for one in taken):
            raise OrderRefused(
                "The source has lost or rewritten other rows too, so what was loaded since could not be loaded "
                "again. Nothing was changed. Roll each batch back with --batch, which keeps a copy."
            )

    def _with_held_rows(
        self, batch: Batch, removal: Removal, taken: Sequence[Batch]
    ) -> tuple[Batch, Removal, DataFrame]:
        """Returns the rows to hold. They are one refused batch, but for files that have a later version."""
        assert batch.command
        run, waiting = batch.run, {file.uri: file for file in batch.objects}
        overtaken = {one.id: self._overtaken_files(one, waiting) for one in taken}
        newest = next((one for one in reversed(taken) if len(overtaken[one.id]) < len(one.objects)), None)
        parts, held = [], []
        passed_over: dict[str, str] = {}
        for index, one in enumerate(taken):
            rows = self.landed_rows.of(one).withColumn(_IS_SPARE, _is_read_again(one, taken[index + 1 :]))
            owner = F.lit(newest and newest.id).cast("string")
            if files := overtaken[one.id]:
                # The newest one's id goes to the refused batch.
                held.append(
                    HeldBatch(Batch.new_id(run) if one is newest else one.id, 0, run.started_at, files)
                )
                if not (one.is_late or self.source.is_read_whole):
                    passed_over |= spans_of(one, files)
                # A row with no file's name may be from one of these, so a discard of the others must spare it.
                is_earlier = F.coalesce(F.col(SOURCE_FILE).isin([file.uri for file in files]), F.lit(True))
                owner = F.when(is_earlier, held[-1].id).otherwise(owner)
            parts.append(rows.withColumn(BATCH_ID, owner))
        refused = HeldBatch(newest.id, 0, run.started_at, batch.objects) if newest else None
        # Only rows that the holding table will find again count as kept.
        copies = of_batches(reduce(row_tables.union, parts), list(filter(None, (*held, refused))), None)
        copies = copies.localCheckpoint()
        if copies.count() < sum((one.rows_loaded or 0) + (one.rows_quarantined or 0) for one in taken):
            raise OrderRefused("Some of the rows could not be found to be held, so nothing was rolled back.")
        copies = copies.where(~F.col(_IS_SPARE)).drop(_IS_SPARE)
        counts = dict(map(tuple, copies.groupBy(BATCH_ID).count().collect()))
        total = sum(counts.values())

        removal = replace(
            removal,
            refused=refused and replace(refused, rows=counts.get(refused.id, 0)),
            held=tuple(replace(kept, rows=counts[kept.id]) for kept in held if kept.id in counts),
            barred=tuple(content for one in taken if one.has_passed for content in _new_contents(one)),
            passed_over=passed_over,
        )
        judged = (newest or taken[-1]).summary
        assert judged
        summary = rollbacks.as_refusal(
            judged, batch.command, run, removal.refused.rows if removal.refused else 0
        )
        return replace(batch, summary=summary, rows_total=total, rows_held=total), removal, copies

    def _overtaken_files(self, batch: Batch, waiting: Mapping[str, SourceObject]) -> tuple[SourceObject, ...]:
        """Returns the files that no run will take again, as the source or a later batch has another version."""

        def waits(file: SourceObject) -> bool:
            # Each increment of a table has other rows, and the next run takes them all.
            is_increment = file.is_table and not self.source.is_read_whole
            return file.uri in waiting and (is_increment or file.is_version(waiting[file.uri]))

        # Without a time, a table's held rows lose a merge to every row that has landed.
        return tuple(
            replace(file, modified_at=None) if file.is_table else file
            for file in batch.objects
            if batch.is_late or not waits(file)
        )


def is_still_bad(
    refused: Batch, journal: Journal, source: BatchSource, selected: Sequence[SourceObject]
) -> bool:
    """Tells whether a run would load a rolled-back batch again as it was. Its rules might not stop that."""
    if not refused.is_taken_back:
        return False
    # A file that was only being read again has its rows in the target, whatever becomes of the others.
    unchanged = refused.unchanged
    objects = [file for file in refused.objects if file.uri not in unchanged] or refused.objects
    if not source.is_mended(objects, selected):
        # Discarding the file at fault mends a breach too. The batch's first record still has that file.
        has_shrunk = len((journal.finished(refused.id) or refused).objects) > len(refused.objects)
        if not has_shrunk:
            return True
    return source.still_has([file for file in objects if file.uri in refused.passed], selected)


def is_from_a_target(file: SourceObject) -> bool:
    return file.is_table or _BATCH_FOLDER in file.uri


def _without_refusal(removal: Removal, rollback: Batch) -> Removal:
    """Lets the files load again once the gates above are open. Their rows are held in case they expire first."""
    held, unchanged = removal.held, rollback.unchanged
    if refused := removal.refused:
        files = tuple(file for file in refused.objects if file.uri not in unchanged)
        held += (replace(refused, objects=files),)
    return replace(removal, refused=None, held=held, barred=())


def _is_read_again(batch: Batch, later: Sequence[Batch]) -> Column:
    """Picks out the rows of the files that one of the later batches has too, as when it read their partition."""

    def version(file: SourceObject) -> tuple[object, ...]:
        return (file.content, file.modified_at) if file.content else (file.uri, file.etag)

    again = {version(file) for other in later for file in other.objects if file.uri in other.unchanged}
    uris = [file.uri for file in batch.objects if version(file) in again]
    return F.lit(True) if len(uris) == len(batch.objects) else F.col(SOURCE_FILE).isin(uris).eqNullSafe(True)


def _new_contents(batch: Batch) -> list[str]:
    unchanged = batch.unchanged
    return [file.content for file in batch.objects if file.content and file.uri not in unchanged]


def _judging_runs(batch: Batch) -> Sequence[str]:
    return batch.judged_in or ([batch.summary.run_id] if batch.summary else [])


def _has_left(batch: Batch) -> bool:
    """Tells whether a batch that may have closed the gate was killed before its commit, or is rolled back."""
    return batch.state in ("abandoned", "rolled_back") or batch.is_taken_back


def _how_built_on(batch: Batch, later: Batch, *, replaces_rows: bool) -> str | None:
    """Says how a later batch's outcome may have depended on an earlier one, in ways that no data file shows."""
    if later.kind == "replay" and (batch.rows_quarantined or batch.rows_uncounted) and later.rows_loaded:
        return "has replayed rows that may be from it"
    if batch.commits and (
        later.rows_repeated or later.rows_outdated or (later.resent and later.rows_uncounted)
    ):
        return "left out rows as repeated or outdated, perhaps because of it"
    if later.partitions.keys() & batch.partitions.keys():
        return "was written into the same partition"
    if {(file.uri, file.etag) for file in batch.objects} & {(file.uri, file.etag) for file in later.objects}:
        return "read one of its files again"
    if replaces_rows and batch.rows_outdated is None:
        return "may have built on it, which the earlier release that loaded it did not record"
    return None


def _verdict_on(batch: Batch) -> VerdictSummary | None:
    """Returns the verdict that the gate had once the batch had landed. A replay or a late release gave none."""
    if batch.is_late or batch.summary is None:
        return None
    released_by = batch.command.by if batch.command else None
    return replace(batch.summary, released_by=released_by, started_at=batch.run.started_at)
