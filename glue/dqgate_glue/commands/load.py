"""An ordinary run: takes a batch of new data, judges it, and hands its sorted rows to the loader."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dqgate_glue import identity
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.commands.file_columns import outcomes_of_files
from dqgate_glue.commit.keys import Keys
from dqgate_glue.commit.loader import Loader, SortedRows, write_attempts
from dqgate_glue.engine import judgement
from dqgate_glue.engine.judgement import Judgement, RulesInForce
from dqgate_glue.engine.own_rules import OwnOutcomes
from dqgate_glue.engine.row_outcomes import RowOutcomes
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.failures import Progress
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import Batch, BatchDetails
from dqgate_glue.sources.base import BatchRequest, BatchSource, Selection
from dqgate_glue.tables.landed import LandedBreaches
from dqgate_runtime import glue_results
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Run, VerdictSummary, utc_now

log = logging.getLogger(__name__)


def select_new_data(source: BatchSource, request: BatchRequest, ledger: Ledger, run: Run) -> Selection:
    """Asks the source for the next batch, and records what it finds that needs no loading."""
    while (selection := source.select(request)).copies or selection.barred:
        if selection.copies:
            log.info("%d files have landed before, under another ETag or name.", len(selection.copies))
            ledger.record_copies(selection.copies)
        else:
            uris = ", ".join(file.uri for file in selection.barred)
            log.warning("These files were rolled back before, so only --backfill takes them: %s", uris)
            ledger.record_discarded(selection.barred)
    if selection.departed:
        ledger.forget_contents(selection.departed)
    if selection.skipped is not None:
        log.info("Moving past what is in the source without loading it.")
        ledger.record_skipped(selection.skipped, run)
    return selection


def new_batch(selection: Selection, request: BatchRequest, source: BatchSource, run: Run) -> Batch:
    return Batch(
        Batch.new_id(run),
        run,
        objects=selection.objects,
        rereads=selection.rereads,
        resent=selection.resent,
        includes=selection.includes,
        previous_etags=selection.previous_etags,
        restates=source.is_read_whole,
        backfill=bool(request.backfill),
        backlog=selection.backlog,
    )


@dataclass(frozen=True)
class BatchLoad:
    gate: Gate
    source: BatchSource
    reader: BatchReader
    rules: RulesInForce
    keys: Keys
    loader: Loader
    landed: LandedBreaches
    progress: Progress

    def run(self, batch: Batch) -> Batch:
        """Returns the finished batch, with its verdict."""
        batch, rows, evaluated = self._evaluate(batch)
        finished = None
        for _ in write_attempts():
            judged = self._against_target(batch, rows, evaluated)
            decided, report = self._with_verdict(batch, judged)
            verdict, frame = judged.verdict, judged.rows.frame
            landing, set_aside = verdict.rows_loaded or 0, evaluated.total - (verdict.rows_loaded or 0)
            bad = judged.bad_rows if set_aside or not verdict.lands else None
            sorted_rows = SortedRows(frame, judged.good_rows, landing, bad, set_aside)
            if decided.summary and decided.summary.landed:
                self.progress.begin("copying the rows that breach the contract")
                everything = judged.row_outcomes.everything()
                self.landed.keep(decided, identity.identified(everything, frame, batch.objects))
            if finished := (self.loader.land if verdict.lands else self.loader.refuse)(
                decided, sorted_rows, report
            ):
                break
        assert finished
        log.info(
            "The verdict is %s with score %.4g. Of %s rows: %s.",
            verdict.status,
            verdict.score,
            finished.rows_total,
            finished.fates_in_words,
        )
        return finished

    def _evaluate(self, batch: Batch) -> tuple[Batch, TypedRows, RowOutcomes]:
        """Evaluates the rules that need only the batch, and counts its rows."""
        rules, (rows, given) = self.rules, self.reader.read(batch)
        self.progress.begin("evaluating the rules")
        with self.source.naming_unreadable(batch.objects):
            # A file rule without a path must see rows that are not cached yet.
            count = rows.frame.count() if rules.plan.infers_files else rows.own_outcomes.total
            if distinct := self.keys.without_copies(batch, rows.frame):
                rows = replace(rows, frame=distinct)
            evaluated = judgement.evaluate(
                rows,
                rules.references,
                evaluator=rules.evaluator,
                version_columns=rules.version_columns(rows.frame),
            )
        of_files = OwnOutcomes(0, list(outcomes_of_files(batch, rows, self.reader, rules)))
        total = max(given, count)  # a transform can also add rows
        batch = replace(
            batch, rows_total=total, rows_filtered=total - count, rows_repeated=count - evaluated.total
        )
        return batch, rows, evaluated.extended(rows.frame, of_files)

    def _against_target(self, batch: Batch, rows: TypedRows, evaluated: RowOutcomes) -> Judgement:
        """Adds the rules that need the target, and decides. Another writer's commit can change their outcomes."""
        rules = self.rules
        frame, outcomes = self.keys.against_target(batch, rows.frame, evaluated.outcomes)
        if rules.plan.table_ruleset:
            table = self.loader.preview(batch, SortedRows(frame, frame, evaluated.total))
            self.progress.begin("auditing the table")
            outcomes |= OwnOutcomes(
                0, judgement.evaluate_table(table, rules.plan, rules.references, evaluator=rules.evaluator)
            )
        return judgement.conclude(
            replace(rows, frame=frame), evaluated.extended(frame, outcomes), rules.waived
        )

    def _with_verdict(self, batch: Batch, judged: Judgement) -> tuple[Batch, BatchDetails]:
        files = judged.files_at_fault([file.uri for file in batch.objects])
        verdict, summary = judged.verdict, self._summary(batch, judged, files)
        if (
            summary.closes and summary.refused
        ):  # at once, as the steps before the final verdict can take minutes
            self.gate.warn_of_breach(batch.run.started_at, summary)
        findings = self.rules.review_result(verdict, batch.id) if judged.row_outcomes.glue_was_asked else {}
        anomalies = glue_results.anomalous_statistics(findings) if self.rules.plan.notify_on_anomaly else []
        report = BatchDetails(verdict, judged.rows_failed, findings)
        return replace(batch, summary=self._summary(batch, judged, files, *anomalies)), report

    def _summary(
        self, batch: Batch, judged: Judgement, files: Sequence[str], *anomalies: str
    ) -> VerdictSummary:
        versions = sorted((file.uri, file.content or file.etag) for file in batch.objects)
        return VerdictSummary.of(
            judged.verdict,
            run_id=batch.run.id,
            at=utc_now(),
            batch_id=batch.id,
            contract_version=self.rules.plan.version,
            anomalies=anomalies,
            input_id=hashlib.sha256(json.dumps(versions).encode()).hexdigest()[:16],
            rows_failed=judged.rows_failed,
            files=files,
        )
