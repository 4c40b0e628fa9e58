"""One use of `enforce`: judges a frame, sets rows aside, and tells the gate how the team's write ended."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from dqgate_glue import failures
from dqgate_glue.commands import upkeep
from dqgate_glue.engine import glue_api
from dqgate_glue.engine.evaluator import GlueEvaluator
from dqgate_glue.engine.judgement import Judgement, judge
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.errors import ContractBreached, RunFailed
from dqgate_glue.failures import tolerated
from dqgate_glue.journal.records import Batch, BatchDetails
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import ObjectStore
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.landed import LandedBreaches
from dqgate_glue.tables.results import ResultTables
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.team_job.set_aside import SetAsideRows
from dqgate_glue.team_job.team_frames import (
    SideSession,
    for_the_block,
    frozen,
    hiding_outcomes,
    moved_to,
    names_to_judge,
    release,
    without_choices,
)
from dqgate_runtime import glue_results, metrics, names
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.data.column_names import require_usable_names
from dqgate_runtime.errors import InputError, did_you_mean
from dqgate_runtime.gate import markers
from dqgate_runtime.gate.chain import ask_hub
from dqgate_runtime.gate.client import GateClosed
from dqgate_runtime.gate.record import GateRecord, Run, RunFailure, VerdictSummary, clipped, utc_now
from dqgate_runtime.gate.registry import GateRegistration, Registry
from dqgate_runtime.runners.jobs import TeamJobRunner, uses_bookmarks

# When each use of a contract began, by job run and gate.
_USES: defaultdict[tuple[str, str], list[datetime]] = defaultdict(list)
_USES_LOCK = threading.Lock()


class Enforcement:
    """Takes one batch of a team's job from its lease to its verdict."""

    def __init__(
        self, name: str, arguments: Mapping[str, str], session: SideSession, glue_context: Any
    ) -> None:
        self._clients = clients = glue_api.job_clients()
        registry = Registry(clients.ssm)
        self._registration = registration = find_contract(name, arguments, registry)
        assert registration.team_job
        self._settings = registration.team_job
        self._plan = registration.plan(clients.s3)
        self._gate = registration.gate(clients.dynamodb)
        self._arguments, self._session = arguments, session

        self._job_run_id = arguments["--JOB_RUN_ID"]
        with _USES_LOCK:
            uses = _USES[self._job_run_id, self._gate.id]
            uses.append(now := utc_now())
            # The gate takes one verdict from each run, so a further use counts as another run.
            run_id = self._job_run_id if len(uses) == 1 else f"{self._job_run_id}#{len(uses)}"
        self._run = Run.starting(run_id, now, timedelta(minutes=self._settings.timeout_minutes))
        # Dated from the first use, a good ending cannot clear a refusal or a failure of this same job run.
        self._good_ending = replace(self._run, started_at=uses[0])
        self._batch = Batch(Batch.new_id(self._run), self._run)
        self._history = glue_api.GlueHistory(
            clients.glue, self._gate, self._plan, self._settings.name, run_id
        )
        self._evaluator = GlueEvaluator(glue_context, self._gate.id, history=self._history)

        hub, store = registry.hub(registration.hub_id), ObjectStore(clients.s3)
        own_uri = str(S3Uri(hub.bucket, names.own_prefix(self._gate.id)))
        catalog = IcebergCatalog(lambda: session.spark)
        self._journal = Journal(store, own_uri)
        self._row_tables = RowTables(catalog, hub.database, own_uri, self._gate.id)
        self._set_aside = SetAsideRows(self._row_tables, store, self._job_run_id, self._plan.version)
        self._results = ResultTables(
            catalog,
            hub.database,
            str(S3Uri(hub.bucket, names.SHARED_TABLES_PREFIX)),
            self._gate.id,
            self._plan,
        )

    @contextmanager
    def around_write(self, frame: DataFrame, references: Mapping[str, DataFrame]) -> Iterator[DataFrame]:
        """Yields the rows that may land, and records the verdict once the caller has written them."""
        record = self._gate.begin_run(self._run, exclusive=False)
        with self._own_step("checking the gate"):
            self._require_current_gate(record)
            self._require_open_above()
        # Glue gives a frame with no columns for any empty read. Only a bookmark makes that normal.
        if not frame.columns and uses_bookmarks(self._arguments):
            with self._teams_write(quarantined=False):
                yield frame
            self._gate.end_idle_run(self._good_ending)
            return

        with self._own_step("evaluating the rules"), ExitStack() as caches:
            judged = self._judge(frame, references, caches)
            summary, report = self._report(judged)
            # Before anything is written, as a write to a table makes Spark drop the caches that rest on it.
            good = for_the_block(judged.good_rows, frame.columns)
            if not summary.refused:
                good = frozen(good, self._session.team)
            # Again, as a gate above closes before its bad rows land, and the frame has been read only now.
            self._require_open_above()
            self._prepare(judged, summary, report)
        if summary.refused:
            raise ContractBreached(failures.breach_message(self._plan.name, summary))
        quarantined = judged.verdict.disposition == "split"
        with self._teams_write(quarantined=quarantined):
            yield good
        with self._own_step("recording the verdict"):
            if quarantined:
                self._set_aside.keep(self._batch)
            self._record(self._good_ending, replace(summary, at=utc_now()), report)

    def _require_open_above(self) -> None:
        """Keeps the block from running while a gate above is closed. The gate does not count that as a failure."""
        function = self._registration.chain_function
        if function and self._plan.enforce:
            upstream = ask_hub(self._clients, function, self._gate.id, for_a_job=True)
            if upstream.roots:
                self._gate.turn_away(self._run, upstream, hub_starts_runs=False)
                raise GateClosed(self._plan.name, self._gate.status(upstream=upstream))
            # The script may have read its input, or fixed a snapshot of it, long before it came to `enforce`.
            if upstream.mended_at and upstream.mended_at > self._job_started_at:
                raise InputError(
                    "Bad rows above were rolled back, mended or released after this run began, so the frame may "
                    "still have them. Nothing was written. Run the job again"
                )

    @cached_property
    def _job_started_at(self) -> datetime:
        return TeamJobRunner(self._registration).describe(self._clients, self._job_run_id).started_at

    def _require_current_gate(self, record: GateRecord) -> None:
        """Refuses to write while the contract's state lies with another gate, as after a rename."""
        if successor := record.decisions.successor:
            raise InputError(successor.explanation)
        if markers.may_have_a_predecessor(record.state):
            found = markers.Markers(self._clients.ssm).on(str(self._gate.settings.subject))
            record = markers.hold_for(self._gate, filter(self._has_left_the_job, found))
        for hold in record.state.holding("predecessor"):
            raise InputError(hold.what)

    def _has_left_the_job(self, marker: markers.Marker) -> bool:
        """Tells a removed gate from another contract of this job, before the hub may have had time to."""
        if marker.gate_id == self._gate.id:
            return marker.gate_table != self._gate.table.name
        return marker.kind == "job" and names.contract_argument(marker.gate_id) not in self._arguments

    def _judge(self, frame: DataFrame, references: Mapping[str, DataFrame], caches: ExitStack) -> Judgement:
        if missing := [alias for alias in self._settings.references if alias not in references]:
            raise InputError(
                f'The rules read `{missing[0]}`. Pass references={{"{missing[0]}": ...}} to enforce()'
            )
        require_usable_names(names_to_judge(frame), "The frame")
        # A script that has called toDF() itself brings its choices as structs.
        declared = [*self._plan.column_types, *(field.steps[0] for field in self._plan.nested_fields)]
        spark = self._session.spark
        rows = frozen(hiding_outcomes(without_choices(frame, declared)), spark)
        caches.callback(release, rows)
        text_format = self._plan.data_format.csv if self._plan.data_format else None
        if text_format and (text_format.date_format or text_format.timestamp_format):
            self._session.use_own_parser_policy()
        typed = TypedRows.of(rows, self._plan, text_format=text_format, has_header=bool(frame.columns))
        caches.callback(typed.frame.unpersist)
        judged = judge(
            typed,
            self._plan,
            {alias: moved_to(spark, references[alias]) for alias in self._settings.references},
            self._gate.record().waived(utc_now()),
            evaluator=self._evaluator,
        )
        caches.callback(judged.row_outcomes.unpersist)
        return judged

    def _report(self, judged: Judgement) -> tuple[VerdictSummary, BatchDetails]:
        plan, verdict = self._plan, judged.verdict
        findings = {}
        if judged.row_outcomes.glue_was_asked:
            findings = self._history.review_result(verdict, self._batch.id)
        summary = VerdictSummary.of(
            verdict,
            run_id=self._run.id,
            at=utc_now(),
            batch_id=self._batch.id,
            contract_version=plan.version,
            anomalies=glue_results.anomalous_statistics(findings) if plan.notify_on_anomaly else (),
            rows_failed=judged.rows_failed,
        )
        return summary, BatchDetails(verdict, judged.rows_failed, findings)

    def _prepare(self, judged: Judgement, summary: VerdictSummary, report: BatchDetails) -> None:
        """Does all that the verdict calls for before the team's write, or in place of it."""
        self._set_aside.take_back_abandoned(self._run)
        if summary.refused:
            self._gate.warn_of_breach(self._run.started_at, summary)
            if summary.disposition == "hold":
                self._set_aside.hold(self._batch, judged.bad_rows)
            # Dated from now, the refusal outranks every run that has begun so far, so none of their passes hides it.
            self._record(replace(self._run, started_at=utc_now()), summary, report)
        elif summary.disposition == "split":
            self._set_aside.quarantine(self._batch, judged.bad_rows)
        if summary.landed:  # how many rows are loaded is not known until the block has ended
            LandedBreaches(self._row_tables).keep(self._batch, judged.row_outcomes.everything())
            self._gate.close_before_load(self._run, replace(summary, rows_loaded=None))

    def _record(self, run: Run, summary: VerdictSummary, report: BatchDetails) -> None:
        self._gate.record_verdict(run, summary)
        # Failing from here on would make the team run its write again, for rows that are already in its target.
        with tolerated("write the result tables"):
            counts: dict[str, Any] = {"rows_total": summary.rows_total, "rows_loaded": summary.rows_loaded}
            self._results.write(
                replace(self._batch, summary=summary, decided_at=summary.at, **counts), report
            )
        with tolerated("publish the metrics"):
            registration = self._registration
            metrics.publish_verdict(
                self._clients.cloudwatch,
                registration.hub_id,
                self._gate.id,
                report.verdict,
                per_rule=registration.rule_metrics,
            )
        with tolerated("keep up the tables"):
            if now := upkeep.due_at(self._journal):
                if days := self._settings.row_retention_days:
                    self._set_aside.forget_before(now - timedelta(days=days))
                oldest_kept = now - timedelta(days=days) if days else None
                LandedBreaches(self._row_tables).keep_only(self._gate.state().landed_breaches, oldest_kept)
                upkeep.compact_and_expire(self._results, self._row_tables, now)

    @contextmanager
    def _own_step(self, step: str) -> Iterator[None]:
        """Runs dqgate's own work in its own session. An error is recorded, and raised without any row's values."""
        try:
            with self._session.active():
                yield
        except GateClosed:
            raise
        except Exception as error:
            what = f"failed while {step} ({failures.without_values(error).rstrip('.')})"
            message = f"Contract {self._plan.name}: the run {what}."
            self._record_failure(what)
            with tolerated("save the error's full text"):
                message += f" The full error is in {self._journal.save_error(self._job_run_id, error)}"
            raise RunFailed(message) from None

    @contextmanager
    def _teams_write(self, *, quarantined: bool) -> Iterator[None]:
        """Records an exception in the team's block as a failed run, and lets it through as it is."""
        try:
            yield
        except BaseException as error:
            self._record_failure(f"failed inside enforce() ({type(error).__name__})")
            # sys.exit(0) fails the run too, but the script has finished, and may have committed its bookmark.
            finished = isinstance(error, SystemExit) and not error.code
            if quarantined:
                with tolerated("settle the batch's rows in quarantine"), self._session.active():
                    (self._set_aside.keep if finished else self._set_aside.take_back)(self._batch)
            raise

    def _record_failure(self, what: str) -> None:
        with tolerated("record the failure, so the hub will"):
            self._gate.record_failure(RunFailure(self._run.id, utc_now(), clipped(what)))


def find_contract(name: str, arguments: Mapping[str, str], registry: Registry) -> GateRegistration:
    """Returns the contract of this job that has this name or gate id."""
    slugs = {
        argument.removeprefix(names.CONTRACT_ARGUMENT_PREFIX): slug
        for argument, slug in arguments.items()
        if argument.startswith(names.CONTRACT_ARGUMENT_PREFIX)
    }
    if not slugs or "--JOB_RUN_ID" not in arguments:
        raise InputError(
            f"This run has no contract, so it cannot enforce {name}. enforce() works in a job run, not in an "
            "interactive session, and the job needs the job_arguments of its JobContract."
        )
    gate_ids = [name] if name in slugs else [key for key, slug in slugs.items() if slug == names.slug(name)]
    found = []
    for gate_id in gate_ids:
        registration = registry.gate(gate_id)
        if registration is None or registration.team_job is None:
            raise InputError(
                f"The job has an argument for gate {gate_id}, and no such JobContract is deployed."
            )
        if name in (gate_id, registration.contract):
            found.append(registration)
    if len(found) > 1:
        raise InputError(
            f"This job has {len(found)} contracts named {name}. Name one gate: {', '.join(gate_ids)}."
        )
    if not found:
        hint = did_you_mean(name, slugs.values()) or f" Its gates are: {', '.join(slugs)}."
        raise InputError(f"This job has no contract named {name}.{hint}")
    return found[0]
