"""Advises the person on call. Notices and `dqgate status` give the same advice."""

from __future__ import annotations

from collections.abc import Sequence

from dqgate_runtime.gate.record import VerdictSummary
from dqgate_runtime.gate.registry import GateRegistration, upgrade_advice
from dqgate_runtime.gate.status import timestamp
from dqgate_runtime.runners import runner_for

_MAX_RELEASES = 10


def next_steps(
    registration: GateRegistration,
    reason: str,
    verdict: VerdictSummary | None,
    landed: Sequence[VerdictSummary] = (),
) -> list[str]:
    """Returns sentences that each end in a command. `landed` is the gate's landed breaches."""
    gate = registration.gate_id
    runner = runner_for(registration)
    run_again = f"run it again: dqgate run {gate}"
    open_for_now = f'To open the gate for a while: dqgate override {gate} --open --for 2h --reason "..."'
    see = f"To see more: dqgate status {gate}"

    if reason == "run_failed" and (upgrade := upgrade_advice(registration)):
        return [f"{upgrade} Then {run_again}", see]
    if reason == "breached" and not registration.settings.enforce:
        return [see]
    if reason == "breached" and verdict and (steps := runner.breach_advice(verdict)):
        return [*steps, see]
    if reason == "breach_landed" and verdict and verdict.predicate is not None:
        return [
            f"Mend the data, then run it again with the same predicate, or on the whole table: dqgate run {gate}",
            f'To accept the data as it is: dqgate release {gate} --reason "..."',
            see,
        ]
    if reason == "breach_landed" and verdict and verdict.is_loss:
        return [
            f"Have the lost files sent again and run the job, if they are wanted: dqgate run {gate}",
            f'Then, or to do without them: dqgate release {gate} --batch {verdict.run_id} --reason "..."',
            see,
        ]
    if reason == "breach_landed" and verdict and verdict.is_from_above:
        return [*_steps_below_a_rollback(gate, verdict, can_roll_back="rollback" in runner.commands), see]
    if reason == "breach_landed" and landed:
        releases = [
            f"Mend or accept the rows that landed on {timestamp(breach.at)}, then: "
            f'dqgate release {gate} --batch {breach.batch_id or breach.run_id} --reason "..."'
            for breach in landed[-_MAX_RELEASES:]
        ]
        return [*runner.landed_advice(), *releases, see]
    if reason == "breach_landed":
        return [
            *runner.landed_advice(),
            f'Mend or accept the rows that landed, then: dqgate release {gate} --reason "..."',
            see,
        ]
    if reason == "breached" and verdict and verdict.terms:
        accept = f'To accept the table as it is: dqgate release {gate} --reason "..."'
        return [f"Mend the data, then {run_again}", accept, open_for_now, see]
    if reason == "upstream_closed":
        return ["To see which gate above is closed: dqgate status --tree", open_for_now, see]
    if reason == "unjudged":
        return [f"To judge the data as it is now: dqgate run {gate}", open_for_now, see]
    if reason == "breached":
        return [f"Mend the data, then {run_again}", open_for_now, see]
    if reason == "run_failed":
        return [
            f"Mend what the failure names, or read the run's log in Glue. Then {run_again}",
            open_for_now,
            see,
        ]
    if reason in ("stale", "no_verdict"):
        renamed = [f"If the contract was renamed or moved, first: dqgate migrate OLD_GATE_ID {gate}"]
        return [
            *(() if verdict else renamed),
            f"Check that data is arriving, then {run_again}",
            open_for_now,
            see,
        ]
    if reason == "closed_by_hand":
        return [f'To lift it: dqgate override {gate} --clear --reason "..."', see]
    if reason == "tolerated" and verdict and verdict.rows_quarantined and "replay" in runner.commands:
        return [
            f"To see the quarantined rows: dqgate rows {gate}",
            f'Once the rules or their references are mended: dqgate replay {gate} --reason "..."',
            see,
        ]
    return [see]


def _steps_below_a_rollback(gate: str, breach: VerdictSummary, *, can_roll_back: bool) -> list[str]:
    release = f'dqgate release {gate} --batch {breach.run_id} --reason "..."'
    if not can_roll_back:
        return [f"Build its table again once the gates above are open, then: {release}"]
    return [
        f'To take out what it has loaded since: dqgate rollback {gate} --downstream --reason "..."',
        f"Or, once the gates above are open: dqgate run {gate}",
        f"Then delete the bad rows and any that it has twice, and: {release}",
    ]
