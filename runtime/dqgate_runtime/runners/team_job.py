"""Runs the contracts on a Glue job that a team owns."""

from __future__ import annotations

from collections.abc import Mapping

from dqgate_runtime.aws import Clients
from dqgate_runtime.gate.record import Command, CommandKind, VerdictSummary
from dqgate_runtime.gate.registry import GateRegistration
from dqgate_runtime.runners.base import EVERYTHING, Narrowing, verb
from dqgate_runtime.runners.glue_job import GlueJobRunner


def uses_bookmarks(arguments: Mapping[str, str]) -> bool:
    """Tells whether a run with these arguments reads only what is new, so that reading nothing is normal."""
    return arguments.get("--job-bookmark-option") in ("job-bookmark-enable", "job-bookmark-pause")


class TeamJobRunner(GlueJobRunner):
    """Runs a job whose script calls `enforce`. Only that script can write the team's target."""

    has_row_tables = True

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
    records_own_verdict = False

    def breach_advice(self, verdict: VerdictSummary) -> list[str]:
        steps = super().breach_advice(verdict)
        return steps[:1] if verdict.refused else steps  # the job's own check knows of no waiver

    def _instead_of(self, kind: CommandKind) -> str:
        return (
            f"{self.registration.contract} only reads the results of job {self.job_name}, so it has no batch "
            f"to {verb(kind)}. Mend the data and run the job again: dqgate run {self.registration.gate_id}"
        )
