"""Migrates in an order that is safe to cut short and to repeat: what closes, the files, and then what opens."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from dqgate.operate import commands, row_export, row_tables
from dqgate.operate.account import DeployedContract, in_parallel
from dqgate.operate.migration.search import OldGate
from dqgate_runtime import codec, names
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.baseline import carry_baseline
from dqgate_runtime.gate import migration
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.migration import COPIES, ORIGIN, RECORDS, Origin, rows_file
from dqgate_runtime.gate.record import GateRecord
from dqgate_runtime.runners.jobs import TeamJobRunner

# Row tables are exported, as their files name each other by address. The rest are of no use to a successor.
_NOT_COPIED = (*(f"{kind}/" for kind in names.ROW_TABLES), "errors/", COPIES)
_LISTED_RUNS = 100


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
        _note_unwatched_runs(old.gate, successor)
        # dqgate's job has checked that the old gate loaded this very target.
        is_same_data = "migrate" in successor.runner.commands
        migration.finish(old.gate, gate, by=by, reason=reason, is_same_data=is_same_data)
    for place in old.lost_places:
        migration.give_up_on(place, gate, by=by, reason=reason)
    if gate.record().decisions.migrations == before:
        return f"{old.id} had been migrated already."
    if successor.registration.runs_after_upstream:  # what arrived during the move starts no run by itself
        gate.change(
            "note_backlog", lambda record: replace(record, state=replace(record.state, backlog=old.id))
        )
    if gate.status().reason == "unjudged" and gate.settings.terms and not gate.record().pause(gate.clock()):
        tell("The table may have changed during the move, so it is judged again.")
        successor.runs.run_to_end(tell)
    return " ".join((f"Migrated {old.id}.", *said))


def _note_unwatched_runs(old: Gate, successor: DeployedContract) -> None:
    """Keeps the old pass from covering what a team's job has written since, perhaps without `enforce`."""
    runner, left = successor.runner, old.record().state
    if not (isinstance(runner, TeamJobRunner) and left.verdict) or successor.gate.record().state.verdict:
        return
    last_seen = max([left.verdict.at, *(end.at for end in left.ended)])
    for run in runner.recent_runs(successor.clients, _LISTED_RUNS):
        is_later = run.ended_at is not None and last_seen < run.ended_at and not left.end_of(run.id)
        wrote_nothing = run.was_one_too_many or f"dqgate migrate {old.id}" in (run.error or "")
        if is_later and not wrote_nothing and runner.is_chosen_by(run.arguments):
            successor.gate.note_change(run.started_at, "The job ran and no gate judged it")
            return


def _have_job_merge_files(
    old: OldGate, successor: DeployedContract, reason: str, tell: Callable[[str], object]
) -> str:
    """Copies the old gate's files, and runs the successor's job to merge them.

    Only the job writes its ledger and row tables. It also checks that the old gate did load its target.
    """
    successor.runs.require_idle()
    tell(f"Copying the ledger and rows of {old.id}.")
    folder = _copy_files(old, successor)
    command = successor.gate.give_command(
        "migrate", files=[str(folder)], by=successor.account.caller, reason=reason
    )
    run_id = successor.runs.start(command)
    tell(f"Started run {run_id} to merge them. Waiting for its end; after an interruption, migrate again.")
    return commands.wait(successor, command, run_id)


def _copy_files(old: OldGate, successor: DeployedContract) -> S3Uri:
    """Copies the old gate's records and rows to where the successor's job may read them, and returns the folder.

    `dqgate_runtime.gate.migration` describes what it holds.
    """
    s3, bucket = successor.clients.s3, successor.hub.bucket
    folder = f"{names.own_prefix(successor.id)}{COPIES}{uuid.uuid4().hex}/"

    def copy_record(source: S3Uri) -> None:
        key = folder + RECORDS + source.key.removeprefix(names.own_prefix(old.id))
        s3.copy_object(Bucket=bucket, Key=key, CopySource={"Bucket": source.bucket, "Key": source.key})

    if old.folder:
        in_parallel(copy_record, _records(successor, old.folder))
    properties = {}
    for kind in names.ROW_TABLES if old.database else ():
        if table := row_tables.find(successor.clients, str(old.database), names.row_table(old.id, kind)):
            properties[kind] = row_tables.read_metadata(s3, table.metadata_uri).get("properties", {})
            with tempfile.TemporaryDirectory() as scratch:
                row_export.write(table.read(), path := Path(scratch, "rows.parquet"))
                s3.upload_file(str(path), bucket, folder + rows_file(kind))
    origin = Origin(old.id, old.folder and str(old.folder), old.database, properties)
    s3.put_object(Bucket=bucket, Key=folder + ORIGIN, Body=codec.dumps(origin).encode())
    return S3Uri(bucket, folder)


def _records(successor: DeployedContract, folder: S3Uri) -> Iterator[S3Uri]:
    pages = successor.clients.s3.get_paginator("list_objects_v2").paginate(
        Bucket=folder.bucket, Prefix=folder.key
    )
    for page in pages:
        for stored in page.get("Contents", ()):
            if not stored["Key"].removeprefix(folder.key).startswith(_NOT_COPIED):
                yield S3Uri(folder.bucket, stored["Key"])
