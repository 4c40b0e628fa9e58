"""Puts a run's parts together from its deployment, and hands each step the ones that it needs."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame

from dqgate_glue.arguments import Arguments
from dqgate_glue.commands import migrate, replay, upkeep
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.commands.idle_note import SourceSighting
from dqgate_glue.commands.landed_rows import LandedRows
from dqgate_glue.commands.load import BatchLoad, new_batch, select_new_data
from dqgate_glue.commands.refusals import Refusals
from dqgate_glue.commands.rollback import Rollback, is_still_bad
from dqgate_glue.commands.upgrade import Upgrade
from dqgate_glue.commit import ledger_checks
from dqgate_glue.commit.held_rows import HeldRows
from dqgate_glue.commit.keys import Keys
from dqgate_glue.commit.loader import Loader
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.deployment import SourceSettings, TableSourceSettings
from dqgate_glue.engine import glue_api
from dqgate_glue.engine.evaluator import GlueEvaluator
from dqgate_glue.engine.judgement import RulesInForce
from dqgate_glue.errors import OrderRefused
from dqgate_glue.failures import Progress, tolerated
from dqgate_glue.journal.records import Batch
from dqgate_glue.journal.store import Journal
from dqgate_glue.matching import MissingFrom
from dqgate_glue.objects import ObjectStore
from dqgate_glue.session import GlueSession
from dqgate_glue.sources import open_source
from dqgate_glue.sources.base import BatchRequest, BatchSource, SourceContext
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.holding import Holding
from dqgate_glue.tables.landed import LandedBreaches
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.results import ResultTables
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.targets import open_target
from dqgate_glue.targets.base import BatchTarget, TargetContext
from dqgate_runtime import metrics
from dqgate_runtime.data.files import UnreadableFileError
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.chain import ask_hub
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Command, GateSettings, Run, Upstream, VerdictSummary, utc_now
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
        self._quarantine = Quarantine(self._row_tables, self.plan.version)
        self._target_context = TargetContext(
            self._clients,
            self._store,
            self._row_tables,
            deployment.source,
            self.plan.primary_key,
            self.plan,
        )
        self._target = open_target(deployment.target, self._target_context)
        self._held_rows = HeldRows(
            self.journal, Holding(self._row_tables), self._target, self.plan.primary_key
        )
        self._landed = LandedBreaches(self._row_tables)
        self._keys = Keys(self.plan, self._target)
        has_own_task = bool(arguments.command_id or arguments.predicate or arguments.backfill)
        self._committer = Committer(
            run,
            self.gate,
            self.journal,
            self._target,
            self._quarantine,
            self._held_rows,
            ResultTables(self._catalog, database, deployment.tables_uri, deployment.gate_id, self.plan),
            self._publish_metrics,
            self.progress,
            has_own_task=has_own_task,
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
        self._upgrade(self._target).when_due()
        recovered = self._committer.recover(self.journal)
        if not command_id and self._is_turned_away():
            return None
        self.progress.begin("checking the ledger")
        backfill = self._check_target(command)
        if command_id:
            self._carry_out(command_id, recovered)
            return None
        sighting = self._sight_source()
        summary = self._load_new_data(backfill)
        upkeep.when_due(self._committer, self._row_tables, self._deployment.row_retention_days)
        if sighting:
            is_refused = self.gate.state().refusal is not None
            sighting.leave_note(is_refused=is_refused, listed_at=self.journal.ledger.head.listed_at)
        return summary

    def _sight_source(self) -> SourceSighting | None:
        """Returns None unless the hub needs it, and the run takes all that is new."""
        if not self._deployment.leaves_idle_note or self._arguments.predicate or self._arguments.backfill:
            return None
        return SourceSighting(self._clients, self.gate, self._run, self._deployment, self.plan)

    def _is_turned_away(self) -> bool:
        """Ends the run if a gate above is closed."""
        function = self._arguments.chain_function
        upstream = ask_hub(self._clients, function, self.gate.id, for_a_job=True) if function else Upstream()
        for root in upstream.roots:
            log.info("Nothing is loaded, as gate %s above is closed. %s", root.gate_id, root.explanation)
        if upstream.roots:
            self.gate.turn_away(self._run, upstream)
        return bool(upstream.roots)

    def _check_target(self, command: Command | None) -> tuple[str, ...]:
        """Raises if the target has lost what the job loaded, unless the run is to mend that. Returns its backfill."""
        has_key = any(rule.is_primary_key and not rule.batch_only for rule in self.plan.rules)
        check = ledger_checks.TargetCheck(
            self._run, self.gate, self.journal, self._source, self._target, self._quarantine, has_key
        )
        is_vouched_for = bool(command and command.waiting)
        backfill, cause = self._arguments.backfill, check.reconcile(is_vouched_for=is_vouched_for)
        if cause and backfill == ledger_checks.EVERYTHING:
            check.start_over(self._row_tables)
            return ()  # all of it is new now, and may take several batches
        if cause and not is_vouched_for:
            raise ledger_checks.lost_target_error(cause, self.gate.id)
        if cause:
            check.accept()
        return backfill

    def _load_new_data(self, backfill: tuple[str, ...]) -> VerdictSummary | None:
        self.progress.begin("looking for new data")
        ledger, source, refused = self.journal.ledger, self._source, self.journal.refused()
        ledger_checks.require_same_hub(ledger, self._deployment)
        # Only a person can tell whether the rolled-back rows that are left in such a table are good.
        if refused and source.is_read_whole and backfill == ledger_checks.EVERYTHING:
            backfill = ()
            if source.changed(refused.objects) or source.is_mended(refused.objects, ()):
                refused = None
        # Starting over may be tried again. As a true backfill, that would take the discarded files too.
        if ledger.head.is_starting_over and backfill == ledger_checks.EVERYTHING:
            backfill = ()
        failed = self.journal.failed().objects if self._target.write_mode.kind == "merge" else ()
        request = BatchRequest(
            self._arguments.predicate, backfill, refused.objects if refused else (), failed
        )
        selection, summary = select_new_data(source, request, ledger, self._run), None
        # Again, as a gate above closes before its bad rows land, and they may have landed since.
        if selection.objects and self._is_turned_away():
            return None
        if selection.objects and refused and is_still_bad(refused, self.journal, source, selection.objects):
            log.info("Batch %s was rolled back, and nothing loads until it is mended.", refused.id)
            self.gate.end_idle_run(self._run)
        elif selection.objects:
            ledger_checks.require_current_ledger(
                ledger, self._target, self._deployment, is_read_whole=source.is_read_whole
            )
            batch = new_batch(selection, request, source, self._run)
            self._committer.begin(batch)
            log.info(
                "Batch %s has %d objects%s.", batch.id, len(batch.objects), ", and more wait" * batch.backlog
            )
            load = BatchLoad(
                self.gate,
                source,
                self._reader,
                self._rules(),
                self._keys,
                self._loader,
                self._landed,
                self.progress,
            )
            try:
                summary = load.run(batch).summary
            except UnreadableFileError as error:
                unreadable = tuple(file for file in batch.objects if file.uri == error.uri)
                self.journal.set_failed(replace(self.journal.failed(), unreadable=unreadable))
                raise
        else:
            log.info("There is no new data.")
            self.gate.end_idle_run(self._run)
        if ledger.head.is_starting_over and not (backfill or selection.backlog or self.journal.refused()):
            with tolerated("note that the whole source was loaded again"):
                ledger.record_caught_up()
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
                "Give commands with `dqgate release`, `dqgate discard`, `dqgate replay` or `dqgate rollback`."
            )
        refusals = Refusals(self._committer, self.journal, self._source, self._held_rows)
        if command.kind == "replay":
            replay.replay(
                command,
                self._committer,
                self._quarantine,
                self._reader,
                self._rules(),
                self._keys,
                self._loader,
            )
        elif command.kind == "rollback":
            rows = LandedRows(self._reader, self._landed, self._quarantine)
            Rollback(self._committer, self._source, rows, self._history.baseline).carry_out(command)
        elif command.kind == "release":
            batch = refusals.find(command, record.state.refusal)
            refusals.release(batch, self._reader, self._keys, self._loader)
            with tolerated("put the released run back into the baseline"):
                self._history.baseline.readmit([batch.id])
        elif command.kind == "discard" and command.waiting:
            refusals.discard_waiting(command, self.gate)
        elif command.kind == "discard" and command.files:
            refusals.discard_files(command)
        elif command.kind == "discard":
            refusals.discard(refusals.find(command, record.state.refusal))
        else:
            raise OrderRefused(f"This job cannot {command.kind}. Deploy it with a newer dqgate.")

    def _migrate(self, command: Command) -> None:
        def target_of(gate_id: str) -> BatchTarget:
            return open_target(self._deployment.target, replace(self._target_context, old_gate_id=gate_id))

        migrate.Migration(self._committer, self._store, self._row_tables, target_of, self._upgrade).carry_out(
            command
        )

    def _upgrade(self, target: BatchTarget) -> Upgrade:
        return Upgrade(
            self.journal,
            self._row_tables,
            self._deployment.target,
            target,
            self._source,
            self.plan.primary_key,
        )

    @cached_property
    def _source(self) -> BatchSource:
        return self._open(self._deployment.source)

    @property
    def _reader(self) -> BatchReader:
        return BatchReader(self._source, self._target, self.plan, self._deployment.transform, self.progress)

    @property
    def _loader(self) -> Loader:
        return Loader(
            self.plan,
            self._committer,
            self.journal.ledger,
            self._source,
            self._target,
            self._quarantine,
            self._held_rows,
            self._keys,
            self.progress,
            bool(self._deployment.transform),
            self._deleted_keys,
        )

    def _deleted_keys(self, batch: Batch, rows: DataFrame, missing_from: MissingFrom) -> DataFrame | None:
        settings = self._deployment.source
        assert isinstance(settings, TableSourceSettings)
        return self._reader.deleted_keys(
            batch, rows, missing_from, self._open(replace(settings, predicate=None))
        )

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
            self._target.write_mode,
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
