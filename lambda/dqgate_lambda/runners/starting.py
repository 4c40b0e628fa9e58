"""Starts a contract's run on its schedule, when data arrives or when a run leaves a backlog.

A request is noted before the run is started, and taken back only if the start succeeds. A run lists its
source after it starts, so it sees every file whose request came earlier. A request that meets a running
job or a pause waits for the job's end, or for the sweep. One that would find nothing to do is dropped.
"""

from __future__ import annotations

import uuid
from datetime import datetime

from dqgate_lambda.runners.lookout import would_be_idle
from dqgate_lambda.services import HubContract
from dqgate_runtime import codec
from dqgate_runtime.gate.record import GateRecord, Upstream
from dqgate_runtime.gate.table import Item, hub_partition, item_key
from dqgate_runtime.runners import RunInProgress, runner_for

START_KEY = "start"
"""The hub's item on a gate's starts. Its attributes are written apart, so that none undoes another:

- `request`: a token, while a run is wanted.
- `backlog`, `progress`: the run that left data waiting, and how far the gates above had come, at the last start.
- `waiting_since`: since when the job has waited for a verdict above.
"""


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
    """Tells whether a run is wanted, and nothing rules it out but gates above that a verdict could open."""
    registration = contract.registration
    has_backlog = record.state.backlog not in (None, _text(start_item, "backlog"))
    has_news_above = (
        registration.runs_after_upstream
        and upstream.progress
        and _progress(upstream) != _text(start_item, "progress")
    )
    is_wanted = _text(start_item, "request") or has_backlog or has_news_above
    is_stopped_above = _follows(contract) and any(root.halts for root in upstream.roots)
    return bool(is_wanted) and not (is_stopped_above or record.pause(contract.gate.clock()))


def waiting_since(contract: HubContract) -> datetime | None:
    """Returns since when the job has waited for a verdict above, which counts for it as for any consumer."""
    return _waiting_since(contract.gate.record(), contract.gate.table.get(_key(contract)))


def start_if_due(contract: HubContract) -> None:
    gate, table, key = contract.gate, contract.gate.table, _key(contract)
    record, item = gate.record(), table.get(key)
    since = _waiting_since(record, item)
    upstream = gate.read_upstream(since)
    is_waiting_above = upstream.roots and contract.registration.settings.enforce
    if is_waiting_above and contract.registration.runs_after_upstream and _text(item, "progress"):
        table.write(table.update(key, {"progress": {"S": ""}}))  # so that their reopening counts as a change
    if not is_due(contract, record, item, upstream):
        return
    if upstream.roots and _follows(contract):  # the job would load nothing
        if since is None:
            table.write(table.update(key, {"waiting_since": {"S": gate.clock().isoformat()}}))
        _ask_for_first_verdicts(contract, upstream)
        return
    served = {"backlog": {"S": record.state.backlog or ""}, "progress": {"S": _progress(upstream)}}
    if would_be_idle(contract, record):
        served["waiting_since"] = {"S": ""}
    else:
        try:
            runner_for(contract.registration).start(contract.services.impatient)
        except RunInProgress:
            return
    if record.state.backlog or upstream.progress:
        table.write(table.update(key, served))
    if request := _text(item, "request"):
        # The condition keeps a request that came in the meantime.
        asked = {":served": {"S": request}}
        table.write(table.update(key, {"request": {"S": ""}}, condition="#request = :served", values=asked))


def _follows(contract: HubContract) -> bool:
    """Tells whether the contract's run loads nothing while a gate above is closed."""
    return contract.registration.settings.enforce and runner_for(contract.registration).has_row_tables


def _waiting_since(record: GateRecord, item: Item | None) -> datetime | None:
    if not (text := _text(item, "waiting_since")):
        return None
    since = datetime.fromisoformat(text)
    served = (end for end in record.state.ended if end.result in ("verdict", "no_new_data"))
    return None if any(since <= end.run.started_at for end in served) else since


def _ask_for_first_verdicts(contract: HubContract, upstream: Upstream) -> None:
    """Has a table above judged that never was. It may have no schedule, and the job would wait for good."""
    services = contract.services
    new = [root.gate_id for root in upstream.roots if root.reason == "no_verdict" and root.hub_id]
    for gate in services.registrations(new).values():
        if gate.kind != "catalog" or services.gate_of(gate).state().running:
            continue
        if gate.hub_id == services.hub_id:
            request_run(HubContract(services, gate))
        else:
            services.ask_hub_of(gate, "start")


def _progress(upstream: Upstream) -> str:
    return codec.digest(upstream.progress)


def _key(contract: HubContract) -> Item:
    return item_key(hub_partition(contract.gate.id), START_KEY)


def _text(item: Item | None, attribute: str) -> str:
    return str((item or {}).get(attribute, {}).get("S", ""))
