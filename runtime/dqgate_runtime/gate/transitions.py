"""Every way in which runs and writers change a gate's state, as pure functions.

Each returns the state unchanged for a report that is out of date, so that nothing is written and nobody is
notified again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import holds
from dqgate_runtime.gate.record import (
    Command,
    EndedRun,
    GateSettings,
    GateState,
    Hold,
    Run,
    RunEnding,
    RunFailure,
    VerdictSummary,
)

_REMEMBERED_RUNS = 30


def begin_run(state: GateState, run: Run, *, exclusive: bool) -> GateState:
    """Notes that a run is going. Where runs are `exclusive`, any other that is noted must have died."""
    if state.is_running(run.id) or state.end_of(run.id):
        return state
    if exclusive:
        is_overtaken = any(run.started_at <= other.started_at for other in state.running)
        if is_overtaken or any(run.started_at < end.at for end in state.ended):
            return state
        for other in state.running:
            state = record_failure(state, RunFailure(other.id, run.started_at, "died without a verdict"))
    return replace(state, running=(*state.running, run))


def as_it_stands(state: GateState, settings: GateSettings, now: datetime) -> GateState:
    """Applies what time and deployments have changed since the state was written."""
    midnight = now.astimezone(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
    if (
        settings.moves_with_time
        and state.verdict
        and (state.verdict.started_at or state.verdict.at) < midnight
    ):
        state = note_change(state, midnight, "The predicate moved on to a new day", [{}])
    # A job that has taken over a table judges only its own batches, so no pass of its can clear what is there.
    for hold in state.holding("breach") if settings.terms is None else ():
        if hold.verdict and hold.verdict.terms and hold.verdict.subject == settings.subject:
            landed = replace(hold, cause="landed_breach", verdict=replace(hold.verdict, predicate=None))
            state = replace(state, holds=tuple(landed if old is hold else old for old in state.holds))
    for run in state.running:
        if run.expires_at <= now:
            state = record_failure(
                state, RunFailure(run.id, run.expires_at, "gave no verdict within its timeout")
            )
    return state


def warn_of_breach(state: GateState, started_at: datetime, summary: VerdictSummary) -> GateState:
    """Closes the gate ahead of the run's own verdict. It never opens one."""
    known = [hold for hold in state.holds if hold.origin == summary.run_id and hold.verdict]
    # The job's own warning takes the place of Glue's, as it names the files and counts the rows.
    of_glue = [
        hold for hold in known if hold.cause == "warning" and hold.verdict and not hold.verdict.batch_id
    ]
    if known and known == of_glue and summary.closes and summary.batch_id:
        kept = tuple(replace(hold, verdict=summary) if hold in known else hold for hold in state.holds)
        return replace(state, holds=kept)
    # Glue's event names no files, so it cannot tell a new refusal from the standing one. The job can,
    # and no row lands in the meantime.
    may_repeat = summary.refused and summary.batch_id is None and state.refusal is not None
    if not summary.closes or known or may_repeat:
        return state
    run = _running(state, summary.run_id) or Run(summary.run_id, started_at, started_at)
    return _with_breach(state, Hold("warning", run.id, run.started_at, summary, predicate=run.predicate))


def close_before_load(state: GateState, run: Run, summary: VerdictSummary) -> GateState:
    """Records that breaching rows are about to land. However late, this is never ignored."""
    end = state.end_of(run.id)
    if _has_landed(state, run.id) or (end and (end.released_by or end.result == "verdict")):
        return state
    return holds.settled(state, Hold("landed_breach", run.id, run.started_at, summary))


def record_verdict(
    state: GateState, run: Run, summary: VerdictSummary, *, backlog: bool = False
) -> GateState:
    """Records a run's final verdict. Only this opens a gate because the data is good."""
    end = state.end_of(run.id)
    if end and end.result == "verdict":
        return state
    summary = replace(summary, started_at=run.started_at, released_by=end.released_by if end else None)
    if _has_landed(state, run.id):
        state = replace(state, holds=tuple(_with_rows_counted(hold, summary) for hold in state.holds))
    elif summary.landed:
        state = close_before_load(state, run, summary)
    elif summary.breaches:
        hold = Hold("breach", run.id, run.started_at, summary, predicate=run.predicate)
        state = _with_breach(state, replace(hold, cause="refusal") if summary.refused else hold)

    is_newest = state.verdict is None or (state.verdict.started_at or run.started_at) <= run.started_at
    if is_newest and not summary.refused and run.predicate is None:
        state = replace(state, verdict=summary, inherited=False)
    return end_run(state, run, summary.at, "verdict", backlog=backlog)


def end_run(
    state: GateState, run: Run, at: datetime, result: RunEnding, *, backlog: bool = False
) -> GateState:
    """Notes how a run ended, which clears the holds that it has made up for."""
    end = state.end_of(run.id)
    if end and (end.result in ("verdict", result) or result == "nothing_judged"):
        return replace(state, running=_without(state.running, run.id))
    ended = [other for other in state.ended if other is not end]
    ended.append(EndedRun(run, at, result, end.released_by if end else None))
    state = replace(
        state,
        running=_without(state.running, run.id),
        ended=tuple(sorted(ended, key=lambda other: other.at)[-_REMEMBERED_RUNS:]),
        backlog=run.id if backlog else state.backlog if result == "nothing_judged" else None,
    )
    return holds.settled(state)


def record_failure(state: GateState, failure: RunFailure, *, predicate: str | None = None) -> GateState:
    """Records that a run ended without a verdict. A run that fails after giving one changes nothing."""
    # Each further use of `enforce` in a job run counts as a run, whose id has `#` and a number added.
    runs = [run for run in state.running if failure.run_id in (run.id, run.id.partition("#")[0])]
    is_known = state.end_of(failure.run_id) or any(hold.origin == failure.run_id for hold in _failures(state))
    if not runs and not is_known:
        runs = [Run(failure.run_id, failure.at, failure.at, predicate=predicate)]
    for run in runs:
        state = end_run(state, run, failure.at, "failure")
        # It takes a later run to clear this one, and that run would clear those before it too.
        replaced = [
            old for old in _failures(state) if old.predicate == run.predicate and old.at <= failure.at
        ]
        hold = Hold("failed_run", run.id, failure.at, what=failure.what, predicate=run.predicate)
        state = holds.settled(holds.without(state, replaced), hold)
    return state


def note_change(
    state: GateState, at: datetime, what: str, partitions: Sequence[Mapping[str, str]]
) -> GateState:
    """Records that data has changed in these partitions, where an empty one stands for all the data.

    A table may change many times a second. Only the first change since a run began is recorded, as whatever
    covers that one covers the rest.
    """
    starts = [run.started_at for run in (*state.running, *(end.run for end in state.ended))]
    for partition in partitions:
        is_news = not any(
            old.partition in ({}, partition) and all(start < old.at for start in starts if start < at)
            for old in state.holding("change")
        )
        if is_news:
            state = holds.settled(state, Hold("change", "", at, what=what, partition=partition))
    return state


def note_absence(state: GateState, at: datetime, what: str) -> GateState:
    """Voids the verdict of a gate that has stopped watching its data, as that may now change unseen."""
    if state.verdict is None or state.holding("absence"):
        return state
    return holds.settled(state, Hold("absence", "", at, what=what))


def note_other_terms(state: GateState, settings: GateSettings, now: datetime) -> GateState:
    """Keeps a catalog verdict from counting again if a change of its contract is reverted."""
    judged_under = (state.verdict and state.verdict.terms, *(run.terms for run in state.running))
    if settings.terms is None or settings.terms in judged_under:
        return state
    return note_absence(state, now, "The contract was changed")


def complete_command(
    state: GateState,
    run: Run,
    command: Command,
    at: datetime,
    *,
    batch_emptied: bool = False,
    backlog: bool = False,
) -> GateState:
    """Records that the job has carried out a command.

    Discarding single files leaves the refusal standing, unless they were all that the batch had.
    """
    if state.command_done == command.id:
        return state
    refusal = state.refusal
    # A command can also be about the held rows of an earlier batch.
    names_it = (
        refusal and not (command.files or command.waiting) and command.batch_id in (None, refusal.batch_id)
    )
    if refusal and (names_it or batch_emptied) and command.kind in ("release", "discard"):
        state = holds.without(state, state.holding("refusal", "warning"))
        if command.kind == "release":
            released = replace(refusal, released_by=command.by, at=at, rows_loaded=refusal.rows_total)
            state = replace(state, verdict=replace(released, started_at=run.started_at))
    # A replay says nothing of a batch that an earlier run died on.
    recovered = command.kind != "replay" or (state.failure is not None and state.failure.at >= command.at)
    state = replace(state, command_done=command.id)
    return end_run(state, run, at, "command" if recovered else "nothing_judged", backlog=backlog)


def release(state: GateState, by: str, batch_id: str | None) -> GateState:
    """Accepts the breach in the data that has this batch id or run id, or with no id, all of them."""
    breaches = state.landed_breaches
    run_ids = {
        breach.run_id
        for breach in breaches
        if batch_id is None or batch_id in (breach.batch_id, breach.run_id)
    }
    if batch_id and not run_ids:
        known = ", ".join(breach.batch_id or breach.run_id for breach in breaches) or "none"
        raise InputError(f"Batch {batch_id} is not a landed breach. The landed breaches are: {known}.")
    for run_id in filter(state.is_running, run_ids):
        raise InputError(
            f"Run {run_id} is still loading the rows that breach the contract, so they cannot be "
            "released yet. When it has ended, look at the target and release them."
        )
    if state.verdict and state.verdict.run_id in run_ids:
        state = replace(state, verdict=replace(state.verdict, released_by=by))
    ended = tuple(replace(end, released_by=by) if end.run.id in run_ids else end for end in state.ended)
    released = (hold for hold in state.holds if hold.origin in run_ids and hold.verdict)
    return holds.without(replace(state, ended=ended), released)


def _with_breach(state: GateState, hold: Hold) -> GateState:
    """Adds a breach's hold.

    That ends an opening by hand, unless the gatekeeper knew of the breach: its run had warned of it, or the same
    files have been refused again for no new reason.
    """
    summary, refusal = hold.verdict, state.refusal
    assert summary
    was_warned_of = any(old.origin == hold.origin for old in state.holding("warning"))
    repeats = (
        refusal is not None
        and summary.refused
        and summary.input_id is not None
        and summary.input_id == refusal.input_id
        and {rule.id for rule in summary.failed_rules} <= {rule.id for rule in refusal.failed_rules}
    )
    closed = holds.settled(state, hold)
    return replace(closed, closings=state.closings) if was_warned_of or repeats else closed


def _with_rows_counted(hold: Hold, summary: VerdictSummary) -> Hold:
    """Adds to a breach how many rows have landed, which `enforce` does not know before the team's write."""
    if hold.verdict and hold.origin == summary.run_id:
        return replace(hold, verdict=replace(hold.verdict, rows_loaded=summary.rows_loaded))
    return hold


def _has_landed(state: GateState, run_id: str) -> bool:
    return any(hold.origin == run_id for hold in state.holding("landed_breach"))


def _failures(state: GateState) -> list[Hold]:
    return state.holding("failed_run")


def _running(state: GateState, run_id: str) -> Run | None:
    return next((run for run in state.running if run.id == run_id), None)


def _without(runs: Sequence[Run], run_id: str) -> tuple[Run, ...]:
    return tuple(run for run in runs if run.id != run_id)
