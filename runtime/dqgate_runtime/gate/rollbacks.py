"""How a rollback changes a gate and the gates below it, as pure functions.

The gate ends as if the batches had been refused, and notes the rollback in its state. A gate directly below
finds that note when it is read, in any account. If it may have taken the rows, it counts that as a landed
breach until its own rollback or a release, and passes the note on.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from dqgate_runtime import names
from dqgate_runtime.gate import holds, transitions
from dqgate_runtime.gate.record import (
    FROM_ABOVE,
    LOST,
    MAX_LISTED_FILES,
    Command,
    GateSettings,
    GateState,
    Hold,
    Rollback,
    Run,
    Upstream,
    VerdictSummary,
    clipped,
)

_KEPT_FOR = timedelta(days=30)


def as_refusal(judged: VerdictSummary, command: Command, run: Run, rows: int) -> VerdictSummary:
    """Returns the verdict on a batch once its rows have left the target for the holding table."""
    return VerdictSummary(
        run.id,
        run.started_at,
        "breached",
        closes=True,
        disposition="hold",
        score=judged.score,
        failed_rules=judged.failed_rules,
        failed_count=judged.failed_count,
        causes=judged.causes,
        rows_total=rows,
        rows_loaded=0,
        rows_quarantined=0,
        rows_held=rows,
        batch_id=judged.batch_id,
        contract_version=judged.contract_version,
        files=judged.files,
        file_count=judged.file_count,
        rolled_back_by=command.by,
    )


def complete(
    state: GateState,
    run: Run,
    command: Command,
    at: datetime,
    batch_ids: Collection[str],
    refusal: VerdictSummary | None,
    verdict: VerdictSummary | None,
    news: Rollback | None,
) -> GateState:
    """Records that these batches have left the target.

    `refusal` is the verdict on them now, `verdict` that on the newest batch that stays, and `news` what the
    gates below are to hear.
    """
    if state.command_done == command.id:
        return state
    state = holds.without(state, (hold for hold in state.holds if _is_undone(hold, command, batch_ids)))
    if state.verdict and state.verdict.batch_id in batch_ids:
        standing = {breach.batch_id for breach in state.landed_breaches}
        # A breach that no hold stands for has been released, which the job does not learn.
        if verdict and verdict.breaches and verdict.batch_id not in standing:
            verdict = replace(verdict, released_by="its gatekeeper")
        state = replace(state, verdict=verdict)
    if refusal:
        state = holds.settled(state, Hold("refusal", run.id, run.started_at, refusal))
    needs_reload = command.since is not None and bool(batch_ids)
    if needs_reload:
        state = holds.settled(
            state, Hold("reload", run.id, at, what="Rows were taken out to be loaded again")
        )
    if news:
        state = _noted(state, news)
    # After a refusal, another run would only find the same files.
    backlog = needs_reload or (state.backlog is not None and refusal is None)
    return transitions.end_run(replace(state, command_done=command.id), run, at, "command", backlog=backlog)


def is_noted(state: GateState, news: Rollback) -> bool:
    return any((old.gate_id, old.since) == (news.gate_id, news.since) for old in state.rollbacks)


def hear(state: GateState, settings: GateSettings, upstream: Upstream) -> GateState:
    """Takes in each rollback above once, and closes the gate if it may have taken the rows."""
    for rollback in upstream.rollbacks:
        if any(old.at == rollback.at for old in state.rollbacks):
            continue
        # A catalog contract on the very table that was rolled back sees that as a change.
        is_same_data = rollback.subject is not None and rollback.subject == settings.subject
        has_taken = not is_same_data and may_have_taken(state, settings, rollback.since, rollback.at)
        if has_taken:
            state = _with_breach_from_above(state, rollback)
        note = replace(rollback, subject=settings.subject, reaches_below=is_same_data or has_taken)
        state = _noted(state, replace(note, may_come=settings.terms is not None and not note.reaches_below))
    if any(root.halts for root in upstream.roots):
        return with_late_writes(state)
    return replace(state, rollbacks=tuple(replace(one, may_come=False) for one in state.rollbacks))


def with_late_writes(state: GateState) -> GateState:
    """Closes a table that is written after a rollback above, before the gates there have reopened.

    Its writer may have read the rows before they went, and a table tells only when it was written.
    """
    late = [one for one in state.rollbacks if one.may_come and state.holding("change")]
    for rollback in late:
        state = _with_breach_from_above(state, rollback)
    notes = (
        replace(one, reaches_below=True, may_come=False) if one in late else one for one in state.rollbacks
    )
    return replace(state, rollbacks=tuple(notes))


def with_mending_noted(before: GateState, state: GateState, now: datetime) -> GateState:
    """Notes when a breach in the data is cleared, as a job below may have read its rows and not yet written them."""
    was, left = ({hold.origin for hold in one.holding("landed_breach", "breach")} for one in (before, state))
    return replace(state, mended_at=now) if was - left else state


def is_rolled_back_above(state: GateState, gate_id: str, began: datetime, ended: datetime) -> bool:
    """Tells whether what a run read from above between these times may have been rolled back there since."""
    return any(one.gate_id != gate_id and one.since <= ended and began <= one.at for one in state.rollbacks)


def after_release(before: GateState, state: GateState, at: datetime) -> GateState:
    """Counts the release of a table that was rebuilt or mended as its rollback, as it may have been read until then."""
    rebuilt = _released(before, state)
    if not rebuilt:
        return state
    return _noted(state, replace(min(rebuilt, key=lambda one: one.since), at=at, reaches_below=True))


def is_released_too_soon(before: GateState, state: GateState, settings: GateSettings) -> bool:
    """Tells whether a release accepts a target that has yet to get the rows which land again above.

    An append would then have them twice, behind an open gate. The job loads nothing until the gates above are
    open, and they open only once those rows are back. So any run that has loaded since has brought them.
    """
    heard = [rollback.at for rollback in _released(before, state)]
    if not heard or _is_written_by_others(settings):
        return False
    loads = (end.run for end in state.ended if end.result in ("verdict", "no_new_data"))
    return state.backlog is not None or all(run.started_at < max(heard) for run in loads)


def _released(before: GateState, state: GateState) -> list[Rollback]:
    """Returns the rollbacks above whose holds a release has cleared."""
    times = {
        hold.at for hold in before.holds if hold.origin.startswith(FROM_ABOVE) and hold not in state.holds
    }
    return [rollback for rollback in state.rollbacks if rollback.since in times]


def may_have_taken(state: GateState, settings: GateSettings, since: datetime, until: datetime) -> bool:
    """Tells whether a gate's data may hold rows that could be read above it between these times."""
    times = [state.verdict.at] if state.verdict else []
    times += [hold.at for hold in state.holding("failed_run")]  # a run that failed may have committed first
    times += [until for run in state.running if run.started_at <= until]
    # Where dqgate does not do the writing, any run or change may stand for a write.
    if _is_written_by_others(settings):
        times += [end.at for end in state.ended if end.result == "verdict"]
        times += [until for hold in state.holding(*holds.UNSEEN) if hold.at <= until]
    return any(time >= since for time in times)


def reaching_below(state: GateState, now: datetime) -> tuple[Rollback, ...]:
    return tuple(one for one in state.rollbacks if one.reaches_below and now - one.at < _KEPT_FOR)


def _is_written_by_others(settings: GateSettings) -> bool:
    return settings.terms is not None or str(settings.subject).startswith(names.JOB_SUBJECT)


def note_undone(state: GateState, run: Run, batch_id: str, lost: Sequence[str]) -> GateState:
    """Closes a gate whose batch another tool has rolled back, until it is loaded again.

    If some of its files are `lost`, that takes a release too.
    """
    if not state.holding("reload"):
        state = holds.settled(
            state, Hold("reload", "", run.started_at, what="The target was found rolled back")
        )
    origin, at = LOST + batch_id, run.started_at
    if not lost or any(hold.origin == origin for hold in state.holds):
        return state
    cause = f"Batch {batch_id} was rolled back with another tool, and the source no longer has all its rows."
    listed = tuple(map(clipped, lost[:MAX_LISTED_FILES]))
    verdict = VerdictSummary(
        origin, at, "breached", True, "load", 0.0, causes=(cause,), files=listed, file_count=len(lost)
    )
    return holds.settled(state, Hold("landed_breach", origin, at, verdict))


def _noted(state: GateState, rollback: Rollback) -> GateState:
    kept = (old for old in state.rollbacks if rollback.at - old.at < _KEPT_FOR)
    return replace(state, rollbacks=(*kept, rollback))


def _with_breach_from_above(state: GateState, rollback: Rollback) -> GateState:
    origin = f"{FROM_ABOVE}{rollback.since:%Y%m%dt%H%M%S}"
    if any(hold.origin == origin for hold in state.holds):
        return state
    cause = (
        f"What it has loaded since then may come from a batch that gate {rollback.gate_id} has rolled back."
    )
    verdict = VerdictSummary(origin, rollback.since, "breached", True, "load", 0.0, causes=(cause,))
    return holds.settled(state, Hold("landed_breach", origin, rollback.since, verdict))


def _is_undone(hold: Hold, command: Command, batch_ids: Collection[str]) -> bool:
    # One that stands for earlier batches too is still true of those.
    if hold.cause != "landed_breach" or hold.verdict is None or hold.verdict.earlier_batches:
        return False
    if hold.verdict.is_from_above:
        return command.since is not None and command.since <= hold.at
    return hold.verdict.batch_id in batch_ids
