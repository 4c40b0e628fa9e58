"""Finds what a gate left behind. Its registration is gone, and its hub's may be, so this searches the account."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

from botocore.exceptions import ClientError

from dqgate.operate import row_tables
from dqgate.operate.account import DeployedContract, in_parallel
from dqgate_runtime import names
from dqgate_runtime.aws import S3Uri, error_code
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateSettings, Successor
from dqgate_runtime.gate.table import GateTable

# CloudFormation puts a resource's logical id in the name that it makes up for it.
_GATE_TABLE_NAME = re.compile(r"gates[0-9a-f]{8}", re.IGNORECASE)
_DENIED = ("AccessDenied", "AccessDeniedException")


@dataclass(frozen=True)
class OldGate:
    """Where the parts of a gate lie. Each is None if the gate had no such part, or it was deleted."""

    id: str
    gate: Gate | None
    folder: S3Uri | None
    """Its ledger and batch records."""
    database: str | None
    """Its row tables."""
    lost_places: tuple[str, ...] = ()
    """The places of this id that the successor waits for, and whose records have been deleted."""


def find(
    successor: DeployedContract, old_id: str, *, table: str | None, bucket: str | None, database: str | None
) -> OldGate:
    """Searches for each part of the old gate whose place is not given."""
    if moved_on := successor.gate.record().decisions.successor:
        raise InputError(f"Nothing can be migrated to {successor.id}. {moved_on.explanation}")
    _require_undeployed(successor, old_id)
    awaited = [hold.origin.partition("/") for hold in successor.gate.record().state.holding("predecessor")]
    awaited_tables = [name for name, _, gate_id in awaited if gate_id == old_id]
    lost = [name for name in awaited_tables if _is_deleted(successor, name, old_id)]
    gate = _find_gate(
        successor, old_id, table or next((name for name in awaited_tables if name not in lost), None)
    )
    folder = None
    if successor.runner.has_row_tables:
        folder, database = _find_files(successor, old_id, bucket, database)
    if gate is None and folder is None and not lost:
        raise InputError(
            f"No gate {old_id} has left any state here, other than what {successor.id} itself holds. "
            f"The job's error and the old notices give the old gate id.\n{successor.account.where_this_is()}"
        )
    return OldGate(old_id, gate, folder, database, tuple(f"{name}/{old_id}" for name in lost))


def _is_deleted(successor: DeployedContract, table: str, old_id: str) -> bool:
    dynamodb = successor.clients.dynamodb
    try:
        return not GateTable(dynamodb, table).load(old_id).revision
    except dynamodb.exceptions.ResourceNotFoundException:
        return True


def _require_undeployed(successor: DeployedContract, old_id: str) -> None:
    if not names.is_gate_id(old_id):
        raise InputError(f"{old_id} is not a gate id, such as orders-86021fcc.")
    # A contract that moves to another hub keeps its gate id.
    if old_id != successor.id and (deployed := successor.account.registry.gate(old_id)):
        raise InputError(
            f"The gate {old_id} is still deployed, in stack {deployed.stack}, and its job could go on loading. "
            "Remove it from the app and deploy, then migrate. The old gate's id comes first: "
            "dqgate migrate OLD_GATE_ID GATE"
        )


def _find_gate(successor: DeployedContract, old_id: str, given: str | None) -> Gate | None:
    dynamodb = successor.clients.dynamodb
    if given:
        tables = [given]
    else:
        listed = dynamodb.get_paginator("list_tables").paginate().search("TableNames[]")
        tables = [name for name in listed if _GATE_TABLE_NAME.search(name)]
    own = Successor(successor.id, successor.registration.gate_table)
    gates = [
        Gate(GateTable(dynamodb, name), old_id, GateSettings())
        for name in tables
        if Successor(old_id, name) != own
    ]

    found, moved_on = [], None
    for gate in gates:
        try:
            record = gate.record()
        except ClientError as error:  # it may be the one, with a landed breach in it
            raise InputError(
                f"Could not look in the table {gate.table.name}. {successor.account.explain(error)}\n"
                "If the old hub had another table, name that one with --from-table."
            ) from error
        if record.decisions.successor not in (None, own):
            moved_on = record.decisions.successor
        elif record.revision:
            found.append(gate)
    if moved_on and not found:
        raise InputError(
            f"{old_id} was migrated to gate {moved_on.gate_id} in table {moved_on.gate_table}, which has the "
            f"newer state. Migrate that one: dqgate migrate {moved_on.gate_id} {successor.id}"
        )
    if len(found) > 1:
        choices = "".join(f"\n  {gate.table.name}, last changed {_last_change(gate)}" for gate in found)
        raise InputError(
            f"{old_id} has been on several hubs. Name the last one's table with --from-table:{choices}"
        )
    if given and not found:
        raise InputError(f"The table {given} has no earlier record of a gate {old_id}.")
    return next(iter(found), None)


def _last_change(gate: Gate) -> str:
    newest = next(gate.table.history(gate.id, newest_first=True), None)
    return f"{newest.at:%Y-%m-%d %H:%M} UTC" if newest else "at an unknown time"


def _find_files(
    successor: DeployedContract, old_id: str, bucket: str | None, database: str | None
) -> tuple[S3Uri | None, str | None]:
    """Returns the old gate's folder and database. A hub's tables tell which bucket goes with its database."""
    pages = successor.clients.glue.get_paginator("get_databases").paginate()
    databases = [database] if database else list(pages.search("DatabaseList[].Name"))
    buckets = in_parallel(partial(_bucket_of_hub, successor, old_id), databases)
    own = (successor.hub.bucket, successor.hub.database, successor.id)
    places: list[tuple[str, str | None]] = [
        (its_bucket, its_database)
        for its_bucket, its_database in zip(buckets, databases, strict=True)
        if its_bucket and bucket in (None, its_bucket) and (its_bucket, its_database, old_id) != own
    ]
    if bucket and not places:
        places = [(bucket, None)]

    prefix = names.own_prefix(old_id)
    s3 = successor.clients.s3
    found = []
    for place in places:
        try:
            if s3.list_objects_v2(Bucket=place[0], Prefix=prefix, MaxKeys=1)["KeyCount"]:
                found.append(place)
        except s3.exceptions.NoSuchBucket:
            continue
    if len(found) > 1:
        choices = "".join(
            f"\n  {its_database}, with the bucket {its_bucket}" for its_bucket, its_database in found
        )
        raise InputError(
            f"{old_id} has files on several hubs. Name the last one's database with --from-database:{choices}"
        )
    if bucket and not found:
        raise InputError(f"There is nothing under {S3Uri(bucket, prefix)}.")
    return (S3Uri(found[0][0], prefix), found[0][1]) if found else (None, None)


def _bucket_of_hub(successor: DeployedContract, old_id: str, database: str) -> str | None:
    """Returns the bucket under the database's tables, if it is a hub's database."""
    folders = {names.row_table(old_id, kind): names.own_prefix(old_id) for kind in ("quarantine", "holding")}
    for name, folder in {"verdicts": "tables/verdicts/", **folders}.items():
        try:
            table = row_tables.find(successor.clients, database, name)
        except ClientError as error:
            if error_code(error) not in _DENIED:  # Lake Formation hides other teams' databases
                raise
            return None
        if table and S3Uri.parse(table.metadata_uri).key.startswith(folder):
            return S3Uri.parse(table.metadata_uri).bucket
    return None
