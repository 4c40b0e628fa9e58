"""An ordinary run: judges a batch of new data, and carries out the verdict."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame

from dqgate_glue.commands.rules import RulesInForce, version_columns
from dqgate_glue.commit.loader import Loader, PreparedRows
from dqgate_glue.engine import judgement
from dqgate_glue.engine.row_outcomes import RowOutcomes
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.frames import data_columns, quoted
from dqgate_glue.journal.records import Batch, BatchReport, StagedBranch
from dqgate_glue.targets.base import BranchingTarget, write_attempts
from dqgate_runtime import glue_results
from dqgate_runtime.gate.record import VerdictSummary, utc_now
from dqgate_runtime.verdict import RowCounts, RuleOutcome, Verdict, decide


class BatchLoad:
    def __init__(self, batch: Batch, rows: TypedRows, rules: RulesInForce, loader: Loader) -> None:
        self._batch = batch
        self._rows = rows
        self._rules = rules
        self._plan = rules.plan
        self._loader = loader
        self._committer = loader.committer
        self._progress = loader.committer.progress
        self._version_columns = version_columns(loader.committer.target.write_mode, rows.frame)

    def run(self) -> VerdictSummary:
        audits = self._plan.on_failure == "write_audit_publish"
        batch, report = self._write_audit_publish() if audits else self._judge_then_load()
        self._committer.finish(batch, report)
        assert batch.summary
        return batch.summary

    def _judge_then_load(self) -> tuple[Batch, BatchReport]:
        rules, committer, batch = self._rules, self._committer, self._batch
        self._progress.begin("evaluating the rules")
        with self._loader.source.naming_unreadable(batch.objects):
            judged = judgement.judge(
                self._rows,
                self._plan,
                rules.references,
                rules.waived,
                evaluator=rules.evaluator,
                version_columns=self._version_columns,
            )
        verdict = judged.verdict
        self._warn_if_refused(verdict)
        prepared = (
            self._loader.prepare(batch, judged.good_rows)
            if verdict.rows_loaded
            else PreparedRows(batch, self._rows.frame)
        )
        batch, report = self._with_verdict(prepared, verdict, judged.row_outcomes, judged.rows_failed)

        committer.require_lease(batch)
        if verdict.disposition == "hold":
            self._progress.begin("copying the batch to the holding table")
            committer.held_rows.hold(batch, judged.bad_rows)
        elif verdict.disposition == "split":
            self._progress.begin("quarantining rows")
            committer.quarantine.add(batch, judged.bad_rows)
        if verdict.rows_loaded:
            self._loader.supersede_quarantined(batch, judged.good_rows, self._rows.frame)
        if batch.rows_loaded and batch.summary and batch.summary.closes:
            committer.gate.close_before_load(batch.run, batch.summary)
        return self._loader.load(batch, prepared.frame, report, from_source=True), report

    def _write_audit_publish(self) -> tuple[Batch, BatchReport]:
        committer, target, rows = self._committer, self._committer.target, self._rows.frame
        assert isinstance(target, BranchingTarget), "synth refuses write_audit_publish into any other"
        with self._loader.source.naming_unreadable(self._batch.objects):
            total = self._rows.own_outcomes.total
        prepared = self._loader.prepare(self._batch, rows) if total else PreparedRows(self._batch, rows)
        of_batch: RowOutcomes | None = None
        for _ in write_attempts():
            self._progress.begin("writing the branch")
            branch = target.stage(prepared.batch, prepared.frame) if total > prepared.repeated else None
            self._progress.begin("auditing the branch")
            of_batch = of_batch or self._audit_batch(target, branch, prepared)
            outcomes = [*of_batch.outcomes, *self._audit_table(target.read_with(branch))]
            verdict = decide(self._plan, outcomes, RowCounts(total), waived=self._rules.waived)
            self._warn_if_refused(verdict)
            batch, report = self._with_verdict(prepared, verdict, of_batch, {})
            if verdict.rows_loaded:
                self._loader.supersede_quarantined(batch, rows, rows)
            self._loader.source.require_unchanged(batch.objects)
            batch = committer.decide(replace(batch, branch=branch), report)
            if not batch.rows_loaded:
                break
            self._progress.begin("publishing the branch")
            # What the audit said of the whole table does not hold once another writer has changed it.
            if committer.commit(batch, only_onto_base=self._plan.table_ruleset is not None):
                break
        return batch, report

    def _audit_batch(
        self, target: BranchingTarget, branch: StagedBranch | None, prepared: PreparedRows
    ) -> RowOutcomes:
        audited = self._rows.frame
        if branch and not prepared.repeated:
            staged = target.read_staged(branch) or prepared.frame
            # The table's other columns were filled with NULL, and would hide from the rules that one is missing.
            own = {name.lower() for name in data_columns(audited)}
            audited = staged.select(*(quoted(name) for name in staged.columns if name.lower() in own))
        rules = self._rules
        return judgement.evaluate(
            self._rows,
            rules.references,
            evaluator=rules.evaluator,
            version_columns=self._version_columns,
            shown_to_glue=audited,
        )

    def _audit_table(self, table: DataFrame | None) -> list[RuleOutcome]:
        rules = self._rules
        return judgement.evaluate_table(
            table or self._rows.frame, self._plan, rules.references, evaluator=rules.evaluator
        )

    def _warn_if_refused(self, verdict: Verdict) -> None:
        """Closes the gate at once, as the steps before the final verdict can take minutes."""
        summary = self._summary(verdict)
        if summary.closes and summary.refused:
            self._committer.gate.warn_of_breach(self._batch.run.started_at, summary)

    def _with_verdict(
        self, prepared: PreparedRows, verdict: Verdict, outcomes: RowOutcomes, rows_failed: Mapping[str, int]
    ) -> tuple[Batch, BatchReport]:
        if verdict.rows_loaded:
            verdict = replace(verdict, rows_loaded=verdict.rows_loaded - prepared.repeated)
        findings = self._rules.review_result(verdict, self._batch.id) if outcomes.glue_was_asked else {}
        anomalies = glue_results.anomalous_statistics(findings) if self._plan.notify_on_anomaly else []
        summary = self._summary(verdict, *anomalies)
        batch = replace(
            prepared.batch, summary=summary, rows_total=verdict.rows_total, rows_loaded=verdict.rows_loaded
        )
        return batch, BatchReport(verdict, rows_failed, findings)

    def _summary(self, verdict: Verdict, *anomalies: str) -> VerdictSummary:
        versions = sorted((file.uri, file.etag) for file in self._batch.objects)
        return VerdictSummary.of(
            verdict,
            run_id=self._batch.run.id,
            at=utc_now(),
            batch_id=self._batch.id,
            contract_version=self._plan.version,
            anomalies=anomalies,
            input_id=hashlib.sha256(json.dumps(versions).encode()).hexdigest()[:16],
        )
