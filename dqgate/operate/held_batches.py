"""Reads which batches a contract's job has refused and still keeps. Their records hold no value from a row."""

from __future__ import annotations

import json

from dqgate.operate.account import DeployedContract, Json
from dqgate_runtime import names
from dqgate_runtime.gate.record import VerdictSummary

_KEPT_IN = {"hold": "holding_table", "keep_branch": "branch", "refuse": "source"}


def refused(verdict: VerdictSummary) -> Json:
    """Describes the batch that closes the gate, as far as the gate knows it."""
    return {
        "batch_id": verdict.batch_id,
        "rows": verdict.rows_total,
        "refused_at": verdict.at.isoformat(),
        "kept_in": _KEPT_IN[verdict.disposition],
        "name": None,
        "objects": [],
    }


def located(contract: DeployedContract, batch: Json) -> Json:
    """Adds the refused batch's files, and the table or branch that keeps its rows, from the job's record."""
    record = _record(contract, "refused.json")
    if record["id"] != batch["batch_id"]:  # a run is replacing it just now
        return batch
    return batch | _place(contract, batch["kept_in"], record)


def earlier(contract: DeployedContract) -> list[Json]:
    """Returns the batches refused earlier whose files have left the source, oldest first. They close no gate."""
    key = names.own_prefix(contract.id) + "held.json"
    # To a caller who may not list the whole bucket, S3 reports a missing object as a denial.
    if not contract.clients.s3.list_objects_v2(Bucket=contract.hub.bucket, Prefix=key)["KeyCount"]:
        return []
    return [
        {"batch_id": batch["id"], "rows": batch["rows"], "refused_at": batch["held_at"]}
        | _place(contract, "branch" if batch.get("branch") else "holding_table", batch)
        for batch in _record(contract, "held.json")["batches"]
    ]


def _place(contract: DeployedContract, kept_in: str, record: Json) -> Json:
    places = {
        "holding_table": f"{contract.hub.database}.{names.row_table(contract.id, 'holding')}",
        "branch": (record.get("branch") or {}).get("name"),
    }
    return {
        "kept_in": kept_in,
        "name": places.get(kept_in),
        "objects": [file["uri"] for file in record["objects"]],
    }


def _record(contract: DeployedContract, name: str) -> Json:
    stored = contract.clients.s3.get_object(
        Bucket=contract.hub.bucket, Key=names.own_prefix(contract.id) + name
    )
    record: Json = json.load(stored["Body"])
    return record
