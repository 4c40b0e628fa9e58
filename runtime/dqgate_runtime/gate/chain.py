"""Reads the gates above a gate, at any depth. One that cannot be read counts as closed.

The hub reads them itself. A job or a reader, whose role reaches only its own gate, asks the hub.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_runtime import codec
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import DqgateError, UnfinishedError
from dqgate_runtime.gate import sharing
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateRecord, RootCause, Upstream, clipped, utc_now
from dqgate_runtime.gate.registry import GateRegistration, Registry
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.gate.table import RECORD_KEY, GateTable

Lookup = Callable[[Sequence[str]], Mapping[str, GateRegistration]]
"""Returns the registrations of those of some gates that are deployed and can be read."""

_MOST_ROOTS = 20
_LONGEST_EXPLANATION = 300
_NOT_FOUND = "It is not deployed, or cannot be read. If it is gone for good, take it out of depends_on."
_READ_ERRORS = (BotoCoreError, ClientError, DqgateError)


def gate_of(
    registration: GateRegistration, clients: Clients, clock: Callable[[], datetime] = utc_now
) -> Gate:
    """Returns a deployed gate for a caller that is not the hub."""
    gate = registration.gate(clients.dynamodb, clock)
    if function := registration.chain_function:
        gate.read_upstream = lambda _: ask_hub(clients, function, gate.id)
    return gate


def ask_hub(clients: Clients, function: str, gate_id: str, *, for_a_job: bool = False) -> Upstream:
    """Has the hub read the gates above one. For a job, it first looks for changes that no event has told.

    A job that cannot ask fails. Were it only turned away, the hub would see nothing closed, and no one would be told.
    """
    try:
        answer = clients.invoke(function, action="read_upstream", gate=gate_id, catch_up=for_a_job)
        return codec.decode(Upstream, answer, "The hub's answer")
    except _READ_ERRORS as error:
        why = f"The hub could not be asked about the gates above {gate_id}: {error}"
        if for_a_job:
            raise UnfinishedError(why) from error
        return Upstream((_unreadable(gate_id, why),))


class Chain:
    """One reading of the gates above others. It takes a lookup for each level, and one batch for the records."""

    def __init__(
        self,
        clients: Clients,
        clock: Callable[[], datetime] = utc_now,
        *,
        lookup: Lookup | None = None,
        records: Mapping[str, GateRecord] | None = None,
        asked_at: datetime | None = None,
    ) -> None:
        """`records` are those that the caller has just read. `status.read` explains `asked_at`."""
        self._clients, self._clock, self._asked_at = clients, clock, asked_at
        self._lookup = lookup or Registry(clients.ssm).gates_with_ids
        self._records = dict(records or {})
        self._registrations: dict[str, GateRegistration | None] = {}
        self._readings: dict[str, Upstream] = {}

    def gates_above(self, registration: GateRegistration) -> list[GateRegistration]:
        """Returns this account's gates that the gate follows, at any depth, the nearest first."""
        found: dict[str, GateRegistration] = {}
        level = [registration]
        while level:
            ids = dict.fromkeys(above for gate in level for above in gate.follows if "/" not in above)
            if unknown := [gate_id for gate_id in ids if gate_id not in self._registrations]:
                self._registrations |= {**dict.fromkeys(unknown), **self._lookup(unknown)}
            level = [
                gate for gate_id in ids if gate_id not in found and (gate := self._registrations[gate_id])
            ]
            found |= {gate.gate_id: gate for gate in level}
        return list(found.values())

    def above(self, registration: GateRegistration) -> Upstream:
        """Returns why the gates above this one are closed, if any is, and how far their data has come."""
        if not all(gate_id in self._readings for gate_id in registration.follows):
            self._load(self.gates_above(registration))
        return self._combined(registration.follows, (registration.gate_id,))

    def _load(self, gates: Iterable[GateRegistration]) -> None:
        by_table = defaultdict(list)
        for gate in gates:
            if gate.gate_id not in self._records:
                by_table[gate.gate_table].append(gate.gate_id)
        for name, ids in by_table.items():
            table = GateTable(self._clients.dynamodb, name)
            try:
                items = table.get_many((gate_id, RECORD_KEY) for gate_id in ids)
                for gate_id in ids:
                    self._records[gate_id] = table.record_from(gate_id, items.get((gate_id, RECORD_KEY)))
            except _READ_ERRORS:
                continue  # the gates that have no record now count as closed

    def _combined(self, gate_ids: Sequence[str], path: tuple[str, ...]) -> Upstream:
        readings = [self._reading(gate_id, path) for gate_id in gate_ids]
        roots = {root.gate_id: root for reading in readings for root in reading.roots}
        gravest = sorted(roots.values(), key=lambda root: (not root.halts, root.gate_id))[:_MOST_ROOTS]
        progress = " ".join(reading.progress for reading in readings).strip()
        rollbacks = tuple(one for reading in readings for one in reading.rollbacks)
        times = (*(reading.mended_at for reading in readings), *(one.at for one in rollbacks))
        return Upstream(tuple(gravest), progress, rollbacks, _latest(*times))

    def _reading(self, gate_id: str, path: tuple[str, ...]) -> Upstream:
        """Returns what one gate means for those directly below it."""
        if gate_id in path:  # synth refuses a circle within one app, but cannot see one through several
            circle = " -> ".join((*path[path.index(gate_id) :], gate_id))
            return Upstream((_unreadable(gate_id, f"These gates follow each other in a circle: {circle}."),))
        if gate_id not in self._readings:
            self._readings[gate_id] = (
                self._of_other_account(gate_id) if "/" in gate_id else self._own(gate_id, path)
            )
        return self._readings[gate_id]

    def _own(self, gate_id: str, path: tuple[str, ...]) -> Upstream:
        registration, record = self._registrations.get(gate_id), self._records.get(gate_id)
        if registration is None or record is None:
            return Upstream((_unreadable(gate_id, _NOT_FOUND),))
        upstream = self._combined(registration.follows, (*path, gate_id))
        gate = registration.gate(self._clients.dynamodb, self._clock)
        status, state = gate.status(record, self._asked_at, upstream), gate.state(record, upstream)
        # A gate on trial is open whatever it reads, and must not hide from those below what is closed above it.
        roots = upstream.roots if status.closed_by else ()
        if _holds_back(status) and status.reason != "upstream_closed":
            own = replace(
                _root(gate_id, status), owners=registration.owners.everyone, hub_id=registration.hub_id
            )
            is_passing_on = _has_rows_from_above(status) and any(root.halts for root in roots)
            roots = (replace(own, closings=state.closings, is_passing_on=is_passing_on), *roots)
        judged = [end.run.id for end in state.ended if end.result == "verdict"][-1:]
        last_run = next(iter(judged), state.verdict and state.verdict.run_id)
        progress = f"{last_run}/{state.command_done}" if last_run else ""
        mended_at = state.mended_at if status.enforced else None  # a breach on trial holds up no job below
        return Upstream(roots, progress, status.rollbacks, _latest(mended_at, upstream.mended_at))

    def _of_other_account(self, address: str) -> Upstream:
        account, _, gate_id = address.partition("/")
        try:
            caller = self._clients.sts.get_caller_identity()["Arn"]
            status = sharing.ask_other_account(self._clients, gate_id, account, caller, self._asked_at)
        except _READ_ERRORS as error:
            return Upstream((_unreadable(address, str(error).partition("\n")[0]),))
        verdict = status.verdict
        # Its count of closings is not shared, so the batch that it last judged tells one incident from the next.
        batch = (
            zlib.crc32(((verdict.refused and verdict.input_id) or verdict.run_id).encode()) if verdict else 0
        )
        root = _root(address, status)
        root = replace(
            root,
            halts=root.halts or status.halted_above,
            closings=batch,
            is_being_judged=status.is_being_judged,
        )
        # Its table is not this account's, even under the same name.
        rollbacks = (
            replace(one, gate_id=f"{account}/{one.gate_id}", subject=None) for one in status.rollbacks
        )
        roots = (root,) if status.closed_by or _holds_back(status) else ()
        return Upstream(roots, str(verdict and verdict.run_id), tuple(rollbacks))


def _latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


def _holds_back(status: GateStatus) -> bool:
    """Tells whether a gate closes those below. One on trial does only if it has rows that were rolled back above."""
    return not status.open or _has_rows_from_above(status)


def _has_rows_from_above(status: GateStatus) -> bool:
    return status.reason == "breach_landed" and bool(status.verdict and status.verdict.is_from_above)


def _root(gate_id: str, status: GateStatus) -> RootCause:
    explanation = clipped(status.explanation, _LONGEST_EXPLANATION)
    return RootCause(gate_id, status.reason, explanation, status.halts or _has_rows_from_above(status))


def _unreadable(gate_id: str, why: str) -> RootCause:
    return RootCause(gate_id, "unreadable", clipped(why, _LONGEST_EXPLANATION), halts=True)
