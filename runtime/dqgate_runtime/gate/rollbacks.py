"""How a rollback changes a gate's state, as pure functions.

The gate ends as if the batches had been refused. A gate below that has loaded since counts that as a landed
breach, until its own rollback or a release. So it stays closed if the command gets no further.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from dqgate_runtime.gate import holds, transitions
from dqgate_runtime.gate.record import Command, GateState, Hold, Run, VerdictSummary

_FROM_ABOVE = "since-"
"""Begins the id of the landed breach that stands for all that was loaded since a time."""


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
    *,
    batch_ids: Collection[str],
    refusal: VerdictSummary | None,
    verdict: VerdictSummary | None,
) -> GateState:
    """Records that these batches have left the target. `verdict` is the one on the newest batch that stays."""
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
    # Another run would only find the same files.
    backlog = state.backlog is not None and refusal is None
    return transitions.end_run(replace(state, command_done=command.id), run, at, "command", backlog=backlog)


def has_loaded_since(state: GateState, since: datetime) -> bool:
    """Tells whether rows may have landed since a time. A run that failed may have committed first."""
    has_failed = state.failure is not None and state.failure.at >= since
    return has_failed or (state.verdict is not None and state.verdict.at >= since)


def has_changed_since(state: GateState, since: datetime) -> bool:
    """Tells whether a table that others write may have changed since a time, judged or not, whole or in part."""
    is_judged = any(end.result == "verdict" and end.at >= since for end in state.ended)
    return is_judged or has_loaded_since(state, since) or bool(state.holding(*holds.UNSEEN))


def note_above(state: GateState, since: datetime, gate_id: str) -> GateState:
    """Closes a gate that has loaded since a batch landed above it which has now been rolled back."""
    if is_noted(state, since):
        return state
    origin = id_of_note(since)
    cause = f"What it has loaded since then may come from a batch that gate {gate_id} has rolled back."
    verdict = VerdictSummary(origin, since, "breached", True, "load", 0.0, causes=(cause,))
    return holds.settled(state, Hold("landed_breach", origin, since, verdict))


def id_of_note(since: datetime) -> str:
    """Returns the id of the landed breach that `note_above` adds."""
    return f"{_FROM_ABOVE}{since:%Y%m%dt%H%M%S}"


def is_noted(state: GateState, since: datetime) -> bool:
    return any(hold.origin == id_of_note(since) for hold in state.holds)


def is_from_above(breach: VerdictSummary) -> bool:
    return breach.run_id.startswith(_FROM_ABOVE)


def _is_undone(hold: Hold, command: Command, batch_ids: Collection[str]) -> bool:
    # One that stands for earlier batches too is still true of those.
    if hold.cause != "landed_breach" or hold.verdict is None or hold.verdict.earlier_batches:
        return False
    if is_from_above(hold.verdict):
        return command.since is not None and command.since <= hold.at
    return hold.verdict.batch_id in batch_ids
