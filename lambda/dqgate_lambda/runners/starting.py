"""Starts a contract's run on its schedule, when data arrives or when a run leaves a backlog.

A request is noted before the run is started, and taken back only if the start succeeds. A run lists its
source after it starts, so it sees every file whose request came earlier. A request that meets a running
job or a pause waits for the job's end, or for the sweep. One that would find nothing to do is dropped.
"""

from __future__ import annotations

import uuid

from dqgate_lambda.runners import lookout
from dqgate_lambda.services import HubContract
from dqgate_runtime import codec
from dqgate_runtime.gate.record import GateRecord, Upstream
from dqgate_runtime.gate.table import Item, hub_partition, item_key
from dqgate_runtime.runners import RunInProgress, runner_for

START_KEY = "start"


def request_run(contract: HubContract) -> None:
    # In a burst of files only the first calls Glue. The rest find a request already waiting.
    if note_request(contract):
        start_if_due(contract)


def note_request(contract: HubContract) -> bool:
    """Notes that a run is wanted. Returns False if a request was waiting already."""
    table = contract.gate.table
    before = table.write(table.update(_key(contract), {"request": {"S": uuid.uuid4().hex}}))
    return not _text(before, "request")


def is_due(contract: HubContract, record: GateRecord, start_item: Item | None, upstream: Upstream) -> bool:
    """Tells whether a run is wanted, and may start. A job would load nothing while a gate above is closed."""
    registration = contract.registration
    has_backlog = record.state.backlog not in (None, _text(start_item, "backlog"))
    has_news_above = (
        registration.runs_after_upstream
        and upstream.progress
        and _progress(upstream) != _text(start_item, "seen")
    )
    is_held_up = upstream.roots and registration.settings.enforce and runner_for(registration).has_row_tables
    is_wanted = _text(start_item, "request") or has_backlog or has_news_above
    return bool(is_wanted) and not (is_held_up or record.pause(contract.gate.clock()))


def start_if_due(contract: HubContract) -> None:
    gate, table, key = contract.gate, contract.gate.table, _key(contract)
    record, item, upstream = gate.record(), table.get(key), gate.read_upstream(None)
    is_waiting_above = upstream.roots and contract.registration.settings.enforce
    if is_waiting_above and contract.registration.runs_after_upstream and _text(item, "seen"):
        table.write(table.update(key, {"seen": {"S": ""}}))  # so that their reopening is news
    if not is_due(contract, record, item, upstream):
        return
    try:
        if not lookout.would_be_idle(contract, record):
            runner_for(contract.registration).start(contract.services.impatient)
    except RunInProgress:
        return
    served = {"backlog": {"S": record.state.backlog or ""}, "seen": {"S": _progress(upstream)}}
    if record.state.backlog or upstream.progress:
        table.write(table.update(key, served))
    if request := _text(item, "request"):
        # The condition keeps a request that came in the meantime.
        asked = {":served": {"S": request}}
        table.write(table.update(key, {"request": {"S": ""}}, condition="#request = :served", values=asked))


def _progress(upstream: Upstream) -> str:
    return codec.digest(upstream.progress)


def _key(contract: HubContract) -> Item:
    return item_key(hub_partition(contract.gate.id), START_KEY)


def _text(item: Item | None, attribute: str) -> str:
    return str((item or {}).get(attribute, {}).get("S", ""))
