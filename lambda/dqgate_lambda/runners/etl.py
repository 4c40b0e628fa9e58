"""Learns how the runs of an ETL contract's job end. The job writes its verdicts itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from dqgate_lambda.runners import starting
from dqgate_lambda.runners.base import HubRunner
from dqgate_lambda.services import Services
from dqgate_runtime import names
from dqgate_runtime.gate.record import GateState
from dqgate_runtime.runners import RunInfo
from dqgate_runtime.runners.jobs import EtlRunner


class EtlHubRunner(HubRunner):
    """Records the runs that die before they report to the gate."""

    @classmethod
    def of_job(cls, services: Services, job_name: str) -> Sequence[HubRunner]:
        if not job_name.startswith(names.JOB_PREFIX):
            return ()
        contract = services.contract(job_name.removeprefix(names.JOB_PREFIX))
        return [cls(contract)] if contract and contract.registration.kind == "etl" else ()

    def poll(self, state: GateState) -> None:
        clients = self.contract.services.impatient
        with suppress(clients.glue.exceptions.EntityNotFoundException):  # its stack is being made or removed
            runs = EtlRunner(self.registration).recent_runs(clients)
            if latest := next((run for run in runs if not run.was_one_too_many), None):
                super().note_run_ended(latest)

    def note_data_event(self, event: Mapping[str, Any]) -> None:
        self.gate.note_change(datetime.fromisoformat(event["time"]), "The target was dropped")

    def note_run_ended(self, run: RunInfo) -> None:
        if run.was_one_too_many:
            starting.note_request(self.contract)
            return
        super().note_run_ended(run)
        starting.start_if_due(self.contract)
