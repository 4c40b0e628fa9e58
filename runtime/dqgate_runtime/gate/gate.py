"""Reads one contract's gate, and changes it with conditional writes."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Literal

from dqgate_runtime.aws import attempts
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate import format_1, history, rollbacks, transitions
from dqgate_runtime.gate.record import (
    Command,
    CommandKind,
    Decisions,
    GateRecord,
    GateSettings,
    GateState,
    HistoryEntry,
    Override,
    Pause,
    Rollback,
    Run,
    RunEnding,
    RunFailure,
    Upstream,
    VerdictSummary,
    clipped,
    utc_now,
)
from dqgate_runtime.gate.status import GateStatus, read
from dqgate_runtime.gate.table import GateTable
from dqgate_runtime.plan import PlanRule
from dqgate_runtime.text import one_line


class LeaseLost(UnfinishedError):
    """The run has outlived its timeout, or a newer run has begun. It must commit nothing."""


class Gate:
    """One contract's gate. Each method that changes it also writes an entry in its history."""

    def __init__(
        self, table: GateTable, gate_id: str, settings: GateSettings, clock: Callable[[], datetime] = utc_now
    ) -> None:
        self.table = table
        self.id = gate_id
        self.settings = settings
        self.clock = clock
        self.read_upstream: Callable[[datetime | None], Upstream] = lambda asked_at: Upstream()
        """Reads the gates above, for a gate that follows any. `chain` has the ways to do that."""

    def record(self) -> GateRecord:
        return self.table.load(self.id)

    def status(
        self,
        record: GateRecord | None = None,
        asked_at: datetime | None = None,
        upstream: Upstream | None = None,
    ) -> GateStatus:
        """Reads the gate, and those above it unless `upstream` has them. `status.read` explains `asked_at`."""
        record = self._below(upstream or self.read_upstream(asked_at), self._current(record or self.record()))
        return read(record, self.settings, self.clock(), asked_at)

    def state(self, record: GateRecord | None = None, upstream: Upstream | None = None) -> GateState:
        """Returns the record's state as it stands now, with each run past its timeout counted as failed."""
        record = self._current(record or self.record())
        return (self._below(upstream, record) if upstream else record).state

    def news(self) -> Iterator[HistoryEntry]:
        """Yields the history, newest first, without the runs that changed nothing."""
        return history.news(self.table.history_past_idle_runs(self.id))

    def scores(self, count: int) -> list[tuple[datetime, float]]:
        """Returns the times and scores of the latest verdicts, oldest first."""
        verdicts = islice((entry.recorded for entry in self.news() if entry.recorded), count)
        return [(verdict.at, verdict.score) for verdict in verdicts][::-1]

    def require_lease(self, run: Run) -> None:
        """Raises LeaseLost unless this run still holds the lease."""
        lease = self.state().lease
        if lease is None or lease.id != run.id:
            cause = f"run {lease.id} has taken it" if lease else "it has expired or been ended"
            raise LeaseLost(f"Run {run.id} does not hold the lease of gate {self.id}: {cause}.")

    # What runs and the hub report. `transitions` explains each.

    def begin_run(self, run: Run, *, exclusive: bool = True) -> GateRecord:
        return self._report("begin_run", lambda state: transitions.begin_run(state, run, exclusive=exclusive))

    def warn_of_breach(self, started_at: datetime, summary: VerdictSummary) -> GateRecord:
        summary = replace(summary, subject=self.settings.subject)
        return self._report(
            "warn_of_breach", lambda state: transitions.warn_of_breach(state, started_at, summary)
        )

    def close_before_load(self, run: Run, summary: VerdictSummary) -> GateRecord:
        summary = replace(summary, subject=self.settings.subject)
        return self._report(
            "close_before_load", lambda state: transitions.close_before_load(state, run, summary)
        )

    def record_verdict(self, run: Run, summary: VerdictSummary, *, backlog: bool = False) -> GateRecord:
        """Records the run's final verdict. With `backlog`, the hub starts another run after this one."""
        subject = run.subject or self.settings.subject
        summary = replace(
            summary,
            subject=subject,
            terms=run.terms,
            predicate=run.predicate,
            selector=self.settings.selector,
        )

        def record(old: GateRecord) -> GateRecord:
            return replace(old, state=transitions.record_verdict(old.state, run, summary, backlog=backlog))

        return self.change("record_verdict", record, recorded=summary)

    def end_run(self, run: Run, *, recovered: bool, note: str | None = None) -> GateRecord:
        """Ends a run that judged nothing. With `recovered`, it has made up for the runs that failed before it."""
        return self._end(run, "command" if recovered else "nothing_judged", note)

    def end_idle_run(self, run: Run) -> GateRecord:
        return self._end(run, "no_new_data", history.NO_NEW_DATA)

    def turn_away(self, run: Run, upstream: Upstream, *, hub_starts_runs: bool = True) -> GateRecord:
        """Ends a run that loaded nothing because a gate above is closed. That is no failure."""
        at, note = self.clock(), f"Loaded nothing, as gate {upstream.roots[0].gate_id} above is closed."
        # A table above may be between a write and its verdict at each scheduled run, so the hub tries again.
        is_brief = hub_starts_runs and all(root.reason == "unjudged" for root in upstream.roots)

        def end(record: GateRecord) -> GateRecord:
            backlog = is_brief or record.state.backlog is not None
            state = transitions.end_run(record.state, run, at, "nothing_judged", backlog=backlog)
            return self._below(upstream, replace(record, state=state))

        return self.change("end_run", end, note=note)

    def note_change(
        self, at: datetime, what: str, partitions: Sequence[Mapping[str, str]] = ({},)
    ) -> GateRecord:
        return self._report(
            "data_changed", lambda state: transitions.note_change(state, at, what, partitions)
        )

    def note_undone(self, run: Run, batch_id: str, lost: Sequence[str]) -> GateRecord:
        return self._report("undone", lambda state: rollbacks.note_undone(state, run, batch_id, lost))

    def record_failure(self, failure: RunFailure, *, predicate: str | None = None) -> GateRecord:
        return self._report(
            "record_fault", lambda state: transitions.record_failure(state, failure, predicate=predicate)
        )

    def complete_command(
        self,
        run: Run,
        command: Command,
        *,
        note: str | None = None,
        batch_emptied: bool = False,
        backlog: bool = False,
    ) -> GateRecord:
        at = self.clock()

        def complete(state: GateState) -> GateState:
            return transitions.complete_command(
                state, run, command, at, batch_emptied=batch_emptied, backlog=backlog
            )

        return self._report(command.kind, complete, command.by, note)

    def complete_rollback(
        self,
        run: Run,
        command: Command,
        *,
        batch_ids: Collection[str],
        refusal: VerdictSummary | None = None,
        verdict: VerdictSummary | None = None,
        note: str | None = None,
        were_gone: bool = False,
    ) -> GateRecord:
        """`were_gone` says that the batches had left the target before, as when a command is given again."""
        at, subject = self.clock(), self.settings.subject
        refusal, verdict = (one and replace(one, subject=subject) for one in (refusal, verdict))
        since = command.since or command.landed_at
        news = Rollback(self.id, since, at, subject) if since and batch_ids else None

        def complete(state: GateState) -> GateState:
            fresh = None if were_gone and news and rollbacks.is_noted(state, news) else news
            return rollbacks.complete(state, run, command, at, batch_ids, refusal, verdict, fresh)

        return self._report("rollback", complete, command.by, note)

    def note_time_passing(self) -> GateRecord:
        """Writes down what has changed with no write here: an expiry, the contract, or the gates above."""

        def note(record: GateRecord) -> GateRecord:
            state = transitions.note_other_terms(record.state, self.settings, self.clock())
            return self._below(self.read_upstream(None), replace(record, state=state))

        return self.change("time_passed", note)

    def hear_of_rollbacks(self, upstream: Upstream) -> None:
        """Writes down the rollbacks above, ahead of a load or a decision that has to come after them."""

        def hear(record: GateRecord) -> GateRecord:
            # With the root cause, so that no notice takes it for its own.
            heard = self._below(upstream, record)
            return record if heard.state.rollbacks == record.state.rollbacks else heard

        if upstream.rollbacks:
            self.change("time_passed", hear)

    def note_deployment(self, seen: GateRecord) -> GateRecord:
        """Writes a history entry for a deployment that has opened or closed the gate, unless `seen` is outdated."""
        return self.change(
            "deployed", lambda record: replace(record, revision=max(record.revision, seen.revision + 1))
        )

    # What the gatekeeper decides.

    def override(
        self,
        kind: Literal["open", "waive", "close"],
        *,
        by: str,
        reason: str,
        expires_at: datetime | None,
        rule: PlanRule | None = None,
    ) -> GateRecord:
        """Adds an override in place of the like one before it.

        A closing also ends an opening. Only `clear_overrides` ends a closing early: it returns when an
        opening over it ends, and it outlasts a shorter closing.
        """
        now = self.clock()
        if (expires_at is None and kind != "close") or (expires_at and expires_at <= now):
            raise InputError("An override needs an expiry in the future.")
        if (kind == "waive") != (rule is not None):
            raise InputError("A waiver names one rule, and no other override does.")
        rule_id, text = (rule.id, clipped(rule.text)) if rule else (None, None)

        above = tuple(root.incident for root in self.read_upstream(None).roots) if kind == "open" else ()

        def add(record: GateRecord) -> Decisions:
            known = record.state.closings, above, self.settings.subject
            new = Override(kind, by, _reason(reason), now, expires_at, rule_id, text, *known)
            in_force = [old for old in record.decisions.overrides if old.active(now)]
            others = [old for old in in_force if old.rule_id != rule_id]
            closings = [old for old in in_force if old.rule_id == rule_id and old.kind == "close"]
            # Of an opening and closings, the last in the list that is in force decides.
            if kind == "close":
                ordered = [new, *(old for old in closings if old.ends_at > new.ends_at)]
            else:
                ordered = [*closings, new]
            return replace(record.decisions, overrides=(*others, *ordered))

        return self._decide(f"override_{kind}", add, by, f"{reason} ({text})" if text else reason)

    def clear_overrides(self, *, by: str, reason: str, rule_id: str | None = None) -> GateRecord:
        """Ends the waiver of one rule, or with no rule, every override."""

        def clear(record: GateRecord) -> Decisions:
            kept = tuple(old for old in record.decisions.overrides if rule_id and old.rule_id != rule_id)
            return replace(record.decisions, overrides=kept)

        return self._decide("clear_overrides", clear, by, reason)

    def release_landed_breach(self, *, by: str, reason: str, batch_id: str | None = None) -> GateRecord:
        """Accepts one landed breach, or with no id, all. Raises an InputError if its rows are still to come."""
        note = _reason(reason) + (f" (batch {batch_id})" if batch_id else "")

        def release(state: GateState) -> GateState:
            released = transitions.release(state, by, batch_id)
            if rollbacks.is_released_too_soon(state, released, self.settings):
                raise InputError(
                    f"Rows that were rolled back above {self.id} may land there again, and it would then have them "
                    f"twice. Nothing was released.\nOnce the gates above are open: dqgate run {self.id}\n"
                    "Then delete the bad rows and any that it has twice, and release it."
                )
            return rollbacks.after_release(state, released, self.clock())

        return self._report("release", release, by, note)

    def pause(self, until: datetime, *, by: str, reason: str) -> GateRecord:
        """Keeps the hub from starting runs. One that is asked for in the meantime starts afterwards."""
        pause = Pause(by, _reason(reason), self.clock(), until)
        if until <= pause.at:
            raise InputError("A pause needs an end in the future.")
        return self._decide("pause", lambda record: replace(record.decisions, pause=pause), by, reason)

    def unpause(self, *, by: str, reason: str) -> GateRecord:
        return self._decide("unpause", lambda record: replace(record.decisions, pause=None), by, reason)

    def give_command(
        self,
        kind: CommandKind,
        *,
        by: str,
        reason: str,
        batch_id: str | None = None,
        files: Sequence[str] = (),
        waiting: bool = False,
        batches: Sequence[str] = (),
        landed_at: datetime | None = None,
        since: datetime | None = None,
    ) -> Command:
        """Leaves a command for the job, which the caller then starts with the command's id."""
        command = Command(
            uuid.uuid4().hex, kind, by, _reason(reason), self.clock(), batch_id, tuple(files), waiting
        )
        command = replace(command, batches=tuple(batches), landed_at=landed_at, since=since)
        self._decide(f"order_{kind}", lambda record: replace(record.decisions, command=command), by, reason)
        return command

    def change(
        self,
        name: str,
        change: Callable[[GateRecord], GateRecord],
        by: str | None = None,
        note: str | None = None,
        recorded: VerdictSummary | None = None,
    ) -> GateRecord:
        """Applies a pure function to the record and stores the result, unless it is the same.

        If another writer comes first, the function is applied again to what that writer left.
        """
        for _ in attempts(f"write gate {self.id}"):
            old, now = self.record(), self.clock()
            new = change(current := self._current(old))
            new = replace(new, state=rollbacks.with_late_writes(new.state))
            new = replace(new, state=rollbacks.with_mending_noted(current.state, new.state, now))
            status = read(new, self.settings, now)
            new = replace(new, state=replace(new.state, condition=status.condition))
            if new == old:
                break
            new = replace(new, revision=old.revision + 1)
            entry = history.entry_for(name, old, new, status, now, by, note, recorded)
            last_news = entry.revision if history.is_news(entry) else old.state.last_news
            new = replace(new, state=replace(new.state, last_news=last_news))
            if self.table.save(self.id, old, new, entry):
                break
        return new

    def _current(self, record: GateRecord) -> GateRecord:
        state = format_1.with_subject(record.state, self.settings)
        return replace(record, state=transitions.as_it_stands(state, self.settings, self.clock()))

    def _below(self, upstream: Upstream, record: GateRecord) -> GateRecord:
        state = rollbacks.hear(record.state, self.settings, upstream)
        return replace(record, state=replace(state, above=upstream.roots))

    def _end(self, run: Run, result: RunEnding, note: str | None) -> GateRecord:
        at = self.clock()
        return self._report("end_run", lambda state: transitions.end_run(state, run, at, result), note=note)

    def _report(
        self,
        name: str,
        transition: Callable[[GateState], GateState],
        by: str | None = None,
        note: str | None = None,
    ) -> GateRecord:
        return self.change(name, lambda record: replace(record, state=transition(record.state)), by, note)

    def _decide(
        self, name: str, decide: Callable[[GateRecord], Decisions], by: str, reason: str
    ) -> GateRecord:
        return self.change(
            name, lambda record: replace(record, decisions=decide(record)), by, _reason(reason)
        )


def _reason(text: str) -> str:
    """Returns a reason as one line, so that it cannot pass for dqgate's own words in a notice or a terminal."""
    line = one_line(text).strip()
    if not line:
        raise InputError("Give a reason: it goes into the gate's history and to the owners.")
    return clipped(line, 1000)
