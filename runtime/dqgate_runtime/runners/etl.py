"""Runs an ETL contract, whose Glue job dqgate owns."""

from __future__ import annotations

from dqgate_runtime import names
from dqgate_runtime.aws import Clients
from dqgate_runtime.gate.record import Command, VerdictSummary
from dqgate_runtime.runners.base import COMMAND_ARGUMENT, EVERYTHING, Narrowing
from dqgate_runtime.runners.glue_job import GlueJobRunner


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
