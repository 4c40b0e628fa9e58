"""Looks at an ETL contract's source before the hub pays for a Glue run. In any doubt, the run is started."""

from __future__ import annotations

import logging

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.services import HubContract
from dqgate_runtime.aws import Clients, error_code
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import GateRecord
from dqgate_runtime.idle import IdleNote
from dqgate_runtime.runners.jobs import EtlRunner

log = logging.getLogger(__name__)


def would_be_idle(contract: HubContract, record: GateRecord) -> bool:
    """Tells whether a run would find nothing new, or only refuse again what the last one refused."""
    registration = contract.registration
    if registration.kind != "etl" or not registration.starter_role_arn:
        return False
    try:
        note = IdleNote.load(contract.gate)
        if note is None or not _gate_is_as_left(contract, record, note):
            return False
        clients = contract.services.as_role(registration.starter_role_arn, patient=False)
        return (
            note.source.is_current(clients)
            and _target_is_as_left(clients, note)
            and _job_is_as_it_ran(clients, EtlRunner(registration), note.run_id)
        )
    except (BotoCoreError, ClientError, InputError) as error:
        log.warning("Could not look at the source of gate %s, so its job is run: %s", contract.gate.id, error)
        return False


def _gate_is_as_left(contract: HubContract, record: GateRecord, note: IdleNote) -> bool:
    state, now = record.state, contract.gate.clock()
    last = max(state.ended, key=lambda end: end.at, default=None)
    return (
        last is not None
        and last.run.id == note.run_id
        and last.result in ("verdict", "no_new_data")
        and now < note.until
        and record.waived(now) == frozenset(note.waived)
        and not (state.running or state.backlog or state.holding("failed_run", "change", "absence"))
    )


def _target_is_as_left(clients: Clients, note: IdleNote) -> bool:
    """Tells whether the target is unchanged. If it was rolled back or emptied, the job must close the gate."""
    try:
        return all(seen.is_current(clients) for seen in note.target)
    except ClientError as error:
        # Lake Formation cannot grant on a table that the job has yet to create. `note.until` bounds the wait.
        if error_code(error) != "AccessDeniedException":
            raise
        return True


def _job_is_as_it_ran(clients: Clients, runner: EtlRunner, run_id: str) -> bool:
    """Tells whether the job is unchanged since that run. A new contract, pattern or predicate changes it."""
    changed_at = clients.glue.get_job(JobName=runner.job_name)["Job"].get("LastModifiedOn")
    return changed_at is not None and changed_at < runner.describe(clients, run_id).started_at
