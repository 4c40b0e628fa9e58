"""Runs the contracts that a Glue job evaluates: dqgate's own job, or one that a team owns."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dqgate_runtime import names
from dqgate_runtime.aws import Clients
from dqgate_runtime.gate.record import Command, CommandKind, VerdictSummary
from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.runners.base import (
    COMMAND_ARGUMENT,
    EVERYTHING,
    Narrowing,
    RunInfo,
    RunInProgress,
    Runner,
    verb,
)

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import DataQualityResultFilterCriteriaTypeDef, JobRunTypeDef


class GlueJobRunner(Runner):
    """The base of the kinds of contract that a Glue job evaluates."""

    @property
    @abstractmethod
    def job_name(self) -> str: ...

    def describe(self, clients: Clients, run_id: str) -> RunInfo:
        return _run_info(clients.glue.get_job_run(JobName=self.job_name, RunId=run_id)["JobRun"])

    def active_run(self, clients: Clients) -> RunInfo | None:
        return next((run for run in self.recent_runs(clients) if run.active), None)

    def recent_runs(self, clients: Clients, count: int = 10) -> list[RunInfo]:
        """Returns the last few runs, newest first. One that Glue refused can come before the active one."""
        reply = clients.glue.get_job_runs(JobName=self.job_name, MaxResults=count)
        return [_run_info(run) for run in reply.get("JobRuns", ())]

    def results_filter(self) -> DataQualityResultFilterCriteriaTypeDef:
        return {"JobName": self.job_name}

    def breach_advice(self, verdict: VerdictSummary) -> list[str]:
        # The first notice of a breach that lands can come from Glue's event, before any row is counted.
        if verdict.rows_loaded is None:
            gate_id = self.registration.gate_id
            return [f'Mend or accept the rows that landed, then: dqgate release {gate_id} --reason "..."']
        return []

    def _start_job(self, clients: Clients, arguments: Mapping[str, str]) -> str:
        glue = clients.glue
        try:
            if not arguments:
                return glue.start_job_run(JobName=self.job_name)["JobRunId"]
            return glue.start_job_run(JobName=self.job_name, Arguments=arguments)["JobRunId"]
        except glue.exceptions.ConcurrentRunsExceededException as error:
            raise RunInProgress(f"The job {self.job_name} is already running.") from error


def _run_info(run: JobRunTypeDef) -> RunInfo:
    return RunInfo(
        id=run["Id"],
        state=run["JobRunState"],
        started_at=run["StartedOn"],
        ended_at=run.get("CompletedOn"),
        error=run.get("ErrorMessage"),
        arguments=run.get("Arguments", {}),
    )


class EtlRunner(GlueJobRunner):
    """Runs the contract's own job, which allows one run at a time."""

    commands = ("release", "discard", "replay", "rollback", "migrate")
    has_row_tables = True

    @property
    def job_name(self) -> str:
        return names.job_name(self.registration.gate_id)

    def start(
        self, clients: Clients, command: Command | None = None, narrowing: Narrowing = EVERYTHING
    ) -> str:
        arguments = {
            COMMAND_ARGUMENT: command.id if command else None,
            "--predicate": narrowing.predicate,
            "--backfill": narrowing.backfill,
        }
        return self._start_job(clients, {name: value for name, value in arguments.items() if value})

    def require_narrowing(self, narrowing: Narrowing) -> None:
        """Accepts any. The job says what its source cannot take."""

    def landed_advice(self) -> list[str]:
        gate_id = self.registration.gate_id
        return [
            f"To see the rows at fault: dqgate rows {gate_id} --landed",
            f'To take the batches out of the target: dqgate rollback {gate_id} --reason "..."',
        ]

    def breach_advice(self, verdict: VerdictSummary) -> list[str]:
        gate_id = self.registration.gate_id
        if verdict.refused:
            held = (
                [f"To see the held rows: dqgate rows {gate_id} --held"]
                if verdict.disposition == "hold"
                else []
            )
            return [
                *held,
                f"Once the producer has mended the batch's files, run it again: dqgate run {gate_id}",
                f'To load the batch as it is: dqgate release {gate_id} --reason "..."',
                f'To drop the batch, or if its files are all gone: dqgate discard {gate_id} --reason "..."',
            ]
        steps = super().breach_advice(verdict)
        return [*self.landed_advice(), *steps] if steps else []


def uses_bookmarks(arguments: Mapping[str, str]) -> bool:
    """Tells whether a run with these arguments reads only what is new, so that reading nothing is normal."""
    return arguments.get("--job-bookmark-option") in ("job-bookmark-enable", "job-bookmark-pause")


class TeamJobRunner(GlueJobRunner):
    """Runs a job whose script calls `enforce`. Only that script can write the team's target."""

    has_row_tables = True
    records_own_verdict = False  # a run may judge nothing, which only the hub sees

    def __init__(self, registration: GateRegistration) -> None:
        super().__init__(registration)
        assert registration.team_job, "every contract of this kind registers its job"
        self.settings = registration.team_job

    @property
    def job_name(self) -> str:
        return self.settings.name

    def start(
        self, clients: Clients, command: Command | None = None, narrowing: Narrowing = EVERYTHING
    ) -> str:
        return self._start_job(clients, self.settings.run_arguments)

    def is_chosen_by(self, arguments: Mapping[str, str]) -> bool:
        """Tells whether a run with these arguments may be meant for this contract. One that lacks some may be."""
        return all(arguments.get(name, value) == value for name, value in self.settings.run_arguments.items())

    def landed_advice(self) -> list[str]:
        see = f"To see the rows at fault: dqgate rows {self.registration.gate_id} --landed"
        return [see] if self.has_row_tables else []

    def breach_advice(self, verdict: VerdictSummary) -> list[str]:
        gate_id = self.registration.gate_id
        if not verdict.refused:
            return super().breach_advice(verdict)
        return [
            f"Once the producer has mended the data, run the job again: dqgate run {gate_id}",
            f"To load the batch as it is, waive each failed rule and run the job again: {self._waive}",
        ]

    def _instead_of(self, kind: CommandKind) -> str:
        gate_id = self.registration.gate_id
        instead = {
            "rollback": "Delete or mend its rows in your target, then: "
            f'dqgate release {gate_id} --reason "..."',
            "release": f"Waive each failed rule, then run the job again: {self._waive}",
            "discard": "Take the data out of the job's input and run the job again. To open the gate until then: "
            f'dqgate override {gate_id} --open --for 2h --reason "..."',
            "replay": f"Export the rows and give them to the job as input: dqgate rows {gate_id} --out rows.parquet",
        }
        return (
            f"{self.registration.contract} is a contract on your own job {self.job_name}, which does the "
            f"writing, so dqgate cannot {verb(kind)} a batch. {instead.get(kind, '')}"
        ).rstrip()

    @property
    def _waive(self) -> str:
        return f'dqgate override {self.registration.gate_id} --waive RULE --for 2h --reason "..."'


class QualityNodeRunner(TeamJobRunner):
    """Runs a job that knows nothing of dqgate. The hub makes the verdict from the job's own quality node."""

    has_row_tables = False

    def breach_advice(self, verdict: VerdictSummary) -> list[str]:
        steps = super().breach_advice(verdict)
        return steps[:1] if verdict.refused else steps  # the job's own check knows of no waiver

    def _instead_of(self, kind: CommandKind) -> str:
        return (
            f"{self.registration.contract} only reads the results of job {self.job_name}, so it has no batch "
            f"to {verb(kind)}. Mend the data and run the job again: dqgate run {self.registration.gate_id}"
        )
