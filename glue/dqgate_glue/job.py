"""Puts a run's parts together from its deployment, and hands each step the ones that it needs."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import cached_property, partial

from dqgate_glue.arguments import Arguments
from dqgate_glue.commands import discard, migrate, next_batch, release, replay, upkeep
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.commands.load import BatchLoad
from dqgate_glue.commands.refused_batch import find_refused
from dqgate_glue.commands.rules import RulesInForce
from dqgate_glue.commit import ledger_checks
from dqgate_glue.commit.held_rows import HeldRows
from dqgate_glue.commit.loader import Loader
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.deployment import SourceSettings
from dqgate_glue.engine import glue_api
from dqgate_glue.engine.evaluator import GlueEvaluator
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import Progress, tolerated
from dqgate_glue.journal.records import Batch
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import ObjectStore
from dqgate_glue.session import GlueSession
from dqgate_glue.sources import open_source
from dqgate_glue.sources.base import BatchSource, SourceContext
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.holding import Holding
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.results import ResultTables
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.targets import open_target
from dqgate_glue.targets.base import BatchTarget, TargetContext
from dqgate_runtime import metrics
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Command, GateSettings, Run, VerdictSummary, utc_now
from dqgate_runtime.gate.registry import load_plan
from dqgate_runtime.gate.table import GateTable
from dqgate_runtime.verdict import Verdict

log = logging.getLogger(__name__)


class EtlRun:
    """One run of an ETL contract's job. Making it starts no Spark, so a run that finds nothing new is quick."""

    def __init__(self, arguments: Arguments, run: Run) -> None:
        deployment = arguments.deployment
        self._arguments, self._deployment, self._run = arguments, deployment, run
        self._clients = glue_api.job_clients()
        self._store = ObjectStore(self._clients.s3)
        self._session = GlueSession(arguments.job_name)
        self.plan = load_plan(self._clients.s3, arguments.plan_uri, deployment.paths)
        self.progress = Progress()
        gate_table = GateTable(self._clients.dynamodb, deployment.gate_table)
        self.gate = Gate(gate_table, deployment.gate_id, GateSettings.of(self.plan, deployment.subject))
        self._history = glue_api.GlueHistory(
            self._clients.glue, self.gate, self.plan, arguments.job_name, run.id
        )
        self.journal = Journal(self._store, deployment.own_uri, deployment.gate_table)

        database, self._catalog = deployment.results_database, IcebergCatalog(self._session.spark)
        self._row_tables = RowTables(self._catalog, database, deployment.own_uri, deployment.gate_id)
        self._holding = Holding(self._row_tables)
        self._quarantine = Quarantine(self._row_tables, self.plan.version)
        self._target_context = TargetContext(
            self._clients,
            self._store,
            self._row_tables,
            deployment.source,
            self.plan.primary_key,
            deployment.row_retention_days,
            self.plan,
        )
        self._target = open_target(deployment.target, self._target_context)
        has_own_task = bool(arguments.command_id or arguments.predicate or arguments.backfill)
        self._committer = Committer(
            run,
            self.gate,
            self.journal,
            self._target,
            self._quarantine,
            HeldRows(self.journal, self._holding, self._target),
            ResultTables(self._catalog, database, deployment.tables_uri, deployment.gate_id, self.plan),
            self._publish_metrics,
            self.progress,
            inherited_backlog=has_own_task and self.gate.record().state.backlog is not None,
        )

    def work(self) -> VerdictSummary | None:
        """Does what the run was started for. Returns the verdict, if it has judged a batch."""
        command_id = self._arguments.command_id
        record = self.gate.record()
        # A replay of this gate's old quarantine would load rows that its successor has loaded already.
        if successor := record.decisions.successor:
            raise InputError(successor.explanation)
        command = record.pending_command(command_id) if command_id else None
        if command and command.kind == "migrate":
            self._migrate(command)
            return None
        migrate.require_none_unfinished(self.journal, self.gate.id)
        recovered = self._committer.recover(self.journal)
        self.progress.begin("checking the ledger")
        self.journal.ledger.split_if_full()
        ledger_checks.reopen_rolled_back(self.journal, self._source, self._target, self._quarantine)
        if command_id:
            self._carry_out(command_id, recovered)
            return None
        summary = self._load_new_data()
        upkeep.when_due(self._committer, self._row_tables, self._deployment.row_retention_days)
        return summary

    def _load_new_data(self) -> VerdictSummary | None:
        self.progress.begin("looking for new data")
        selection = next_batch.select(self._arguments, self._run, self.journal, self._source, self._target)
        summary = None
        if selection.objects:
            batch = next_batch.new_batch(selection, self._run)
            self._committer.begin(batch)
            log.info(
                "Batch %s has %d objects%s.", batch.id, len(batch.objects), ", and more wait" * batch.backlog
            )
            summary = BatchLoad(batch, self._reader.read(batch), self._rules(), self._loader).run()
            log.info(
                "The verdict is %s with score %.4g: %s of %s rows loaded, %s quarantined.",
                *(
                    summary.status,
                    summary.score,
                    summary.rows_loaded,
                    summary.rows_total,
                    summary.rows_quarantined,
                ),
            )
        else:
            log.info("There is no new data.")
            self.gate.end_idle_run(self._run)
        if selection.is_full_listing and not selection.backlog:
            with tolerated("note that the whole source was listed"):
                self.journal.ledger.record_full_listing(self._run)
        return summary

    def _carry_out(self, command_id: str, recovered: Batch | None) -> None:
        if recovered and recovered.command and recovered.command.id == command_id:
            self.gate.end_run(self._run, recovered=True)
            return
        self.progress.begin("reading the command")
        record = self.gate.record()
        command = record.pending_command(command_id)
        if command is None:
            raise OrderRefused(
                f"There is no open command {command_id}: it was carried out, replaced or never given. "
                "Give commands with `dqgate release`, `dqgate discard` or `dqgate replay`."
            )
        refused = partial(find_refused, command, self._run, self.journal, record.state.refusal)
        if command.kind == "replay":
            replay.replay(command, self._rules(), self._loader)
        elif command.kind == "release":
            rows = refused()
            release.release(rows, self._reader, self._holding, self._loader)
            with tolerated("put the released run back into the baseline"):
                self._history.baseline.readmit([rows.batch.id])
        elif command.kind == "discard" and command.waiting:
            discard.discard_waiting(command, self._source, self._committer)
        elif command.kind == "discard" and command.files:
            discard.discard_files(command, self._source, self._committer)
        elif command.kind == "discard":
            discard.discard_batch(refused(), self._committer)
        else:
            raise OrderRefused(f"This job cannot {command.kind}. Deploy it with a newer dqgate.")

    def _migrate(self, command: Command) -> None:
        def target_of(gate_id: str) -> BatchTarget:
            return open_target(self._deployment.target, replace(self._target_context, old_gate_id=gate_id))

        migrate.Migration(self._committer, self._store, self._row_tables, target_of).carry_out(command)

    @cached_property
    def _source(self) -> BatchSource:
        return self._open(self._deployment.source)

    @property
    def _reader(self) -> BatchReader:
        return BatchReader(self._source, self._target, self.plan, self._deployment.transform, self.progress)

    @property
    def _loader(self) -> Loader:
        return Loader(self._committer, self._source, self.plan.primary_key)

    def _open(self, settings: SourceSettings) -> BatchSource:
        context = SourceContext(
            self._clients, self._store, self._catalog, self.journal.ledger, self._target.write_mode
        )
        return open_source(settings, context)

    def _rules(self) -> RulesInForce:
        deployment, plan = self._deployment, self.plan
        if deployment.references:
            self.progress.begin("opening the reference datasets")
        return RulesInForce(
            plan,
            {alias: self._open(settings).read_all() for alias, settings in deployment.references.items()},
            self.gate.record().waived(utc_now()),
            GlueEvaluator(
                self._session.glue_context,
                self.gate.id,
                deployment.results_uri,
                deployment.aggregated_metrics,
                self._history,
            ),
            self._history.review_result,
        )

    def _publish_metrics(self, verdict: Verdict) -> None:
        deployment = self._deployment
        metrics.publish_verdict(
            self._clients.cloudwatch,
            deployment.hub_id,
            self.gate.id,
            verdict,
            per_rule=deployment.rule_metrics,
        )
