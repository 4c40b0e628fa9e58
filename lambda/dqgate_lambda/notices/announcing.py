"""Sends the events and notices for a gate's history, in order, and then its stops and reminders.

The history is an outbox. A cursor marks what has been announced, and whoever holds its claim is the only
one to announce. A notice can repeat only if the function dies between sending it and moving the cursor.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import timedelta

from dqgate_lambda import chains
from dqgate_lambda.notices import digest, policy
from dqgate_lambda.notices.delivery import publish, send_events
from dqgate_lambda.notices.messages import MAX_LISTED, Follower, Notice
from dqgate_lambda.notices.policy import Told
from dqgate_lambda.services import HubContract
from dqgate_runtime import codec
from dqgate_runtime.gate import history
from dqgate_runtime.gate.executions import Executions, StoppedExecution
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateRecord, HistoryEntry
from dqgate_runtime.gate.status import CLOSED_REASONS, GateStatus
from dqgate_runtime.gate.table import ANNOUNCED_KEY, Item, hub_partition, item_key
from dqgate_runtime.runners import runner_for

_NO_INCIDENT = ("upstream_closed", "no_verdict")

_CLAIM = timedelta(minutes=5)


def is_due(contract: HubContract, record: GateRecord, status: GateStatus, cursor_item: Item | None) -> bool:
    """Tells whether there is anything to announce, leaving stopped executions aside."""
    if announced_revision(cursor_item) < record.revision:
        return True
    if told := stored_told(cursor_item):
        is_digest_due = told.quarantine and told.quarantine.is_due(contract.gate.clock())
        return told.open != status.open or bool(
            is_digest_due or _overdue_headline(contract, told, record, status)
        )
    # What people were told must be on file before a deployment opens or closes the gate, or a reminder is due.
    return status.halts or (status.open and status.reason in CLOSED_REASONS)


def _overdue_headline(
    contract: HubContract, told: Told, record: GateRecord, status: GateStatus
) -> str | None:
    # A root cause sends its own reminders. One that is gone cannot, so the gate directly below it does.
    gate = contract.registration
    gone = {root.gate_id for root in record.state.above if root.reason == "unreadable"}
    is_reminded_above = _waits_for_above(status) and gone.isdisjoint((*gate.follows, gate.gate_id))
    return policy.overdue_headline(told, status, contract.gate.clock(), is_reminded_above=is_reminded_above)


def _waits_for_above(status: GateStatus) -> bool:
    return policy.is_closed_from_above(status) and bool(status.closed_by)


def announce(contract: HubContract, not_stopped: Container[str] = ()) -> None:
    """Announces all that is due. `not_stopped` holds the executions whose stop was noted and then failed."""
    gate, cursor = contract.gate, Cursor(contract.gate)
    announcer = _Announcer(contract, cursor, not_stopped)
    record = gate.record()
    if not (is_due(contract, record, gate.status(record), cursor.read()) or announcer.new_stops()):
        return
    while cursor.claim():
        try:
            seen = announcer.catch_up()
        finally:
            cursor.release()
        # Looks again after letting go, for an entry whose own invocation found the claim taken.
        if gate.record().revision <= seen:
            return


class _Announcer:
    def __init__(self, contract: HubContract, cursor: Cursor, not_stopped: Container[str]) -> None:
        self._contract, self._gate, self._cursor = contract, contract.gate, cursor
        self._not_stopped = not_stopped

    def new_stops(self) -> list[StoppedExecution]:
        stops = Executions(self._gate).stops()
        return [stop for stop in stops if not stop.announced and stop.execution_arn not in self._not_stopped]

    def catch_up(self) -> int:
        """Sends everything, under the claim. Returns the revision that the gate had at the start."""
        gate, record = self._gate, self._gate.record()
        told = self._told(record)
        for entry in gate.table.history(gate.id, after=told.revision):
            self._contract.services.require_time("announcing")
            send_events(self._contract, entry, told.open)
            is_told_above = policy.is_closed_from_above(entry) and not self._has_news_for_an_owner(
                entry, record
            )
            headline, told = policy.consider(
                told,
                entry,
                gate.clock(),
                is_told_above=is_told_above,
                job_will_add=self._job_will_add(entry, record),
            )
            told = replace(told, quarantine=digest.after(told.quarantine, entry, has_notice=bool(headline)))
            if headline:
                self._notify(headline, entry, told, record, [] if entry.open else self.new_stops())
            self._cursor.advance(told)
        status = gate.status(record)
        if told.revision == record.revision:
            if told.open == status.open:
                self._notify_between_entries(self._send_digest(told, record, status), record, status)
            elif status.condition == record.state.condition:
                gate.note_deployment(record)  # the next round announces its entry
        return record.revision

    def _job_will_add(self, entry: HistoryEntry, record: GateRecord) -> bool:
        """Tells whether this is Glue's word of a breach, which has no files or counts, and the job's is to follow."""
        verdict = entry.verdict
        is_early = (entry.change, entry.reason) == ("warn_of_breach", "breached")
        if not (is_early and verdict and verdict.rows_total is None):
            return False
        is_running = record.state.is_running(verdict.run_id)
        return runner_for(self._contract.registration).has_row_tables and (
            is_running or entry.revision < record.revision
        )

    def _send_digest(self, told: Told, record: GateRecord, status: GateStatus) -> Told:
        """Sends the producer's digest if it is due. Returns what has then been told."""
        gate, now, backlog = self._gate, self._gate.clock(), told.quarantine
        if not (backlog and backlog.is_due(now)):
            return told
        entries = gate.table.history(gate.id, after=backlog.revision, up_to=told.revision)
        summary = list(digest.lines(backlog.at, [entry.recorded for entry in entries if entry.recorded]))
        entry = history.entry_for("time_passed", record, record, status, now)
        self._notify(digest.HEADLINE, entry, told, record, [], summary)
        told = replace(told, quarantine=digest.Backlog(told.revision, now))
        self._cursor.advance(told)
        return told

    def _has_news_for_an_owner(self, entry: HistoryEntry, record: GateRecord) -> bool:
        """Tells whether this gate is the first to tell one of its owners of an incident above. So each hears once."""
        table, hub_id = self._gate.table, self._contract.registration.hub_id
        has_news = False
        for root in (root for root in record.state.above if root.halts and not entry.open):
            if root.is_passing_on:
                continue
            if root.reason == "stale" and entry.previous_condition == policy.HALTED_ABOVE:
                continue  # it grew old during the incident that they have heard of
            told_by_root = root.owners if root.hub_id == hub_id else ()
            for owner in (
                name for name in self._contract.registration.owners.everyone if name not in told_by_root
            ):
                claim = table.update(
                    item_key(hub_partition(root.gate_id), f"told#{owner}"),
                    {"seen": {"S": root.incident}, "token": {"S": self._gate.id}},
                    condition="attribute_not_exists(pk) OR NOT #seen = :seen OR #token = :token",
                )
                has_news |= table.write(claim) is not None
        return has_news

    def _notify_between_entries(self, told: Told, record: GateRecord, status: GateStatus) -> None:
        """Sends a reminder, a notice that was held back, or word of executions that were stopped later."""
        now, stops = self._gate.clock(), self.new_stops()
        headline = _overdue_headline(self._contract, told, record, status)
        if told.held_since and status.reason == "breached" and not headline:
            return  # the notice that is about to come will name the stops
        if stops and _waits_for_above(status):  # the root's notice has named their workflows
            for stop in stops:
                Executions(self._gate).note_announced(stop)
            stops = []
        if stops and not (told.held_since and headline):
            headline = f"{len(stops)} {'execution' if len(stops) == 1 else 'executions'} stopped"
        if headline:
            entry = history.entry_for("time_passed", record, record, status, now)
            told = replace(policy.after_notice(told, entry, now), revision=told.revision)
            if headline == policy.SILENT:
                told = replace(told, rhythm=None)  # so that one silence gets one notice
            self._notify(headline, entry, told, record, stops)
            self._cursor.advance(told)

    def _notify(
        self,
        headline: str,
        entry: HistoryEntry,
        told: Told,
        record: GateRecord,
        stops: list[StoppedExecution],
        summary: Sequence[str] = (),
    ) -> None:
        services = self._contract.services
        halts = self._contract.halts() if stops else ()
        notice = Notice(
            self._contract.registration,
            services.account,
            services.aws.sns.meta.region_name,
            headline,
            entry,
            landed=record.state.landed_breaches,
            pause=record.pause(services.clock()),
            stops=stops,
            resuming_machines={halt.state_machine_arn for halt in halts if halt.resume},
            alternating=policy.is_alternating(told, entry),
            summary=summary,
            below=self._below() if not entry.open and entry.reason not in _NO_INCIDENT else (),
        )
        publish(services, notice)
        for stop in stops:
            Executions(self._gate).note_announced(stop)

    def _below(self) -> list[Follower]:
        """Lists the gates that this one closes, with the workflows of as many as a notice names."""
        registry, followers = self._contract.services.registry, list(chains.followers(self._contract))
        return [
            Follower(gate, registry.halts(gate.gate_id) if number < MAX_LISTED else ())
            for number, gate in enumerate(followers)
        ]

    def _told(self, record: GateRecord) -> Told:
        """Reads what people were last told, or works it out from the last entry that was announced."""
        gate, item = self._gate, self._cursor.read()
        if told := stored_told(item):
            return told
        done = announced_revision(item)
        entry = next(gate.table.history(gate.id, after=done - 1, up_to=done), None) if done else None
        if entry:
            told = Told.of(entry, gate.clock())
        else:
            is_open = gate.status(GateRecord()).open
            told = Told(
                done, is_open, record.state.condition if done else "no_verdict", is_open, gate.clock()
            )
        self._cursor.advance(told)
        return told


def announced_revision(item: Item | None) -> int:
    return int((item or {}).get("done", {"N": "0"})["N"])


def stored_told(item: Item | None) -> Told | None:
    if not item or "notices" not in item:
        return None
    what = f"The item {item['pk']['S']}"
    told = codec.decode(Told, codec.parse(item["notices"]["S"], what), what)
    return replace(told, revision=announced_revision(item))


class Cursor:
    """The item that holds a gate's announced revision."""

    def __init__(self, gate: Gate) -> None:
        self._table, self._clock = gate.table, gate.clock
        self._key = item_key(hub_partition(gate.id), ANNOUNCED_KEY)

    def read(self) -> Item | None:
        return self._table.get(self._key)

    def claim(self) -> bool:
        """Returns False while another invocation is announcing."""
        request = self._table.update(
            self._key,
            self._claimed(),
            condition="attribute_not_exists(#claimed_until) OR #claimed_until < :now",
            values={":now": {"N": str(self._clock().timestamp())}},
        )
        return self._table.write(request) is not None

    def advance(self, told: Told) -> None:
        position = {"done": {"N": str(told.revision)}, "notices": {"S": codec.dumps(told)}}
        self._table.write(self._table.update(self._key, {**position, **self._claimed()}))

    def release(self) -> None:
        self._table.write(self._table.update(self._key, {"claimed_until": {"N": "0"}}))

    def _claimed(self) -> Item:
        return {"claimed_until": {"N": str((self._clock() + _CLAIM).timestamp())}}
