"""Migrates in an order that is safe to cut short and to repeat: what closes, the files, and then what opens."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from dqgate.operate import commands
from dqgate.operate.account import DeployedContract
from dqgate.operate.migration import files
from dqgate.operate.migration.search import OldGate
from dqgate_runtime.baseline import carry_baseline
from dqgate_runtime.gate import migration
from dqgate_runtime.gate.record import GateRecord


def migrate(old: OldGate, successor: DeployedContract, reason: str, tell: Callable[[str], object]) -> str:
    """Carries everything that has not been carried yet, and says what was done. `tell` receives progress."""
    gate, by = successor.gate, successor.account.caller
    successor.require_upgraded()
    before = gate.record().decisions.migrations
    files_mark = f"{old.folder}/{old.database}/files"
    said = []

    if old.gate:
        migration.begin(old.gate, gate)
        carry_baseline(old.gate, gate)
    if old.lost_places or (old.gate is None and files_mark not in before):
        unknown = f"The record of gate {old.id} is gone, so a breach may have landed. Check the target."
        gate.override("close", by=by, reason=unknown, expires_at=None)

    if files_mark not in before and "migrate" in successor.runner.commands:
        said.append(_have_job_merge_files(old, successor, reason, tell))
    elif old.database and files_mark not in before:
        said.append(f"Any rows that it set aside stay in the database {old.database}.")

    def with_mark(record: GateRecord) -> GateRecord:
        marks = tuple(dict.fromkeys((*record.decisions.migrations, files_mark)))
        return replace(record, decisions=replace(record.decisions, migrations=marks))

    gate.change("note_migrated_files", with_mark)
    if old.gate:
        # dqgate's job has checked that the old gate loaded this very target.
        is_same_data = "migrate" in successor.runner.commands
        migration.finish(old.gate, gate, by=by, reason=reason, is_same_data=is_same_data)
    for place in old.lost_places:
        migration.give_up_on(place, gate, by=by, reason=reason)
    if gate.record().decisions.migrations == before:
        return f"{old.id} had been migrated already."
    if gate.status().reason == "unjudged" and gate.settings.terms and not gate.record().pause(gate.clock()):
        tell("The table may have changed during the move, so it is judged again.")
        successor.runs.run_to_end(tell)
    return " ".join((f"Migrated {old.id}.", *said))


def _have_job_merge_files(
    old: OldGate, successor: DeployedContract, reason: str, tell: Callable[[str], object]
) -> str:
    """The job alone writes its ledger and row tables. It also checks that the old gate did load its target."""
    successor.runs.require_idle()
    tell(f"Copying the ledger and rows of {old.id}.")
    folder = files.copy(old, successor)
    command = successor.gate.give_command(
        "migrate", files=[str(folder)], by=successor.account.caller, reason=reason
    )
    run_id = successor.runs.start(command)
    tell(f"Started run {run_id} to merge them. Waiting for its end; after an interruption, migrate again.")
    return commands.wait(successor, command, run_id)
