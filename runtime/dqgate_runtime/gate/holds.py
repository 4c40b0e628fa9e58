"""What keeps a gate closed, and what clears it.

| Cause           | Stands for                                    | Cleared by                                   |
|-----------------|-----------------------------------------------|----------------------------------------------|
| `landed_breach` | bad rows in the target, or rows lost from it  | a release or a rollback                      |
| `refusal`       | a batch that was kept out of the target       | a later verdict, a release or a discard      |
| `breach`        | a table, or some partitions, found to be bad  | a later verdict on those rows, or a release  |
| `warning`       | failed rules, ahead of their run's verdict    | that verdict, or a later run that ends well  |
| `failed_run`    | a run that gave no verdict                    | a later run on those rows that ends well     |
| `change`        | data that has changed since it was judged     | a later verdict on those rows                |
| `absence`       | a time in which the gate was not deployed     | a later verdict on all rows                  |
| `reload`        | good rows that a rollback took out with bad   | a later run that leaves no data waiting      |
| `predecessor`   | a closed gate that was removed from this data | `dqgate migrate`                             |

Reports arrive late, twice or out of order. So the same test runs when a hold arrives and when a run ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.record import Cause, EndedRun, GateState, Hold, Run, clipped

UNSEEN: tuple[Cause, ...] = ("change", "absence", "reload")
"""The causes that say nothing against the data, only that no one has looked at it."""
WHOLE_TABLE = ""
"""The `predicate` of a breach that stands for several, so that only a run on the whole table clears it."""

# With these limits the holds take about 150 kB of a record that may have 400 kB.
MAX_OF_ONE_CAUSE = 100
_RULES_OF_EARLIER = 2
_RULE_LENGTH_OF_EARLIER = 100


def settled(state: GateState, *new: Hold) -> GateState:
    """Adds these holds, and drops every hold that a run has cleared. A new breach or failure counts as a closing."""
    ends = list(_ends(state))
    standing = [hold for hold in (*state.holds, *new) if not any(_clears(end, hold, state) for end in ends)]
    bad_news = sum(hold in standing and hold.cause not in UNSEEN for hold in new)
    return replace(state, holds=bounded(standing), closings=state.closings + bad_news)


def without(state: GateState, cleared: Iterable[Hold]) -> GateState:
    gone = list(cleared)
    return replace(state, holds=tuple(hold for hold in state.holds if hold not in gone))


def bounded(holds: Iterable[Hold]) -> tuple[Hold, ...]:
    """Orders holds by time and keeps them small, without losing any reason to stay closed."""
    by_cause: dict[Cause, list[Hold]] = {}
    for hold in sorted(holds, key=lambda hold: hold.at):
        by_cause.setdefault(hold.cause, []).append(hold)
    kept: list[Hold] = []
    for cause, group in by_cause.items():
        if len(group) > MAX_OF_ONE_CAUSE and cause in UNSEEN:
            # The oldest says how long the data has gone unjudged, and the newest which run can clear it.
            group = [replace(hold, partition={}) for hold in (group[0], group[-1])]
        elif len(group) > MAX_OF_ONE_CAUSE:
            group = [_as_one(group[: -MAX_OF_ONE_CAUSE + 1]), *group[-MAX_OF_ONE_CAUSE + 1 :]]
        kept += [*map(_shortened, group[:-1]), group[-1]]
    return tuple(sorted(kept, key=lambda hold: hold.at))


def _ends(state: GateState) -> Iterator[EndedRun]:
    yield from state.ended
    # Idle runs may have pushed the verdict's own run off that list.
    if (verdict := state.verdict) and verdict.started_at and not state.end_of(verdict.run_id):
        run = Run(verdict.run_id, verdict.started_at, verdict.at, verdict.subject, verdict.terms)
        yield EndedRun(replace(run, moves_with_time=True), verdict.at, "verdict")


def _clears(end: EndedRun, hold: Hold, state: GateState) -> bool:
    """Tells whether this run's end clears this hold, by the table at the top."""
    run, has_verdict = end.run, end.result == "verdict"
    if hold.cause in ("landed_breach", "predecessor") or end.result in ("failure", "nothing_judged"):
        return False
    if run.id == hold.origin:
        return hold.cause == "failed_run" or (hold.cause == "warning" and has_verdict)
    # A run that began earlier may not have seen the data that the hold is about.
    if run.started_at < hold.at:
        return False
    if hold.cause == "reload":
        return end.result in ("verdict", "no_new_data") and state.backlog is None
    has_read_its_rows = run.predicate in (None, hold.predicate)
    if hold.cause in ("failed_run", "warning"):
        return has_read_its_rows and not state.is_running(hold.origin)
    if hold.cause in UNSEEN and run.predicate:
        # The change may have mended a breach of the whole table, and is the hub's reason to judge that again.
        if run.misses_a_rule or any(not breach.predicate for breach in state.holding("breach")):
            return False
        has_same_terms = state.verdict is None or state.verdict.terms == run.terms
        return has_verdict and has_same_terms and predicates.selects(run.predicate, hold.partition) is True
    if hold.cause in UNSEEN:  # a refused batch's verdict says nothing of the data that is in place
        return bool(state.verdict and state.verdict.started_at and hold.at <= state.verdict.started_at)
    if hold.cause == "breach" and run.moves_with_time:
        # It has read other rows than the bad ones. But a day that had no rows yet is mended by their coming.
        was_empty = bool(hold.verdict and hold.verdict.saw_no_rows)
        return has_verdict and has_read_its_rows and was_empty and run.started_at.date() == hold.at.date()
    return has_verdict and has_read_its_rows


def _as_one(holds: list[Hold]) -> Hold:
    """Returns one hold that is as hard to clear as all of these."""
    newest = holds[-1]
    is_partial = any(hold.predicate is not None for hold in holds)
    newest = replace(newest, predicate=WHOLE_TABLE if is_partial else None)
    if newest.verdict is None:
        return newest
    count = sum(1 + hold.verdict.earlier_batches for hold in holds if hold.verdict)
    # With no rules listed, no waiver can open it.
    verdict = replace(newest.verdict, earlier_batches=count - 1, predicate=newest.predicate, failed_rules=())
    return replace(newest, verdict=verdict)


def _shortened(hold: Hold) -> Hold:
    if hold.verdict is None:
        return replace(hold, what=clipped(hold.what, 2 * _RULE_LENGTH_OF_EARLIER))
    rules = hold.verdict.failed_rules[:_RULES_OF_EARLIER]
    short = tuple(replace(failed, rule=clipped(failed.rule, _RULE_LENGTH_OF_EARLIER)) for failed in rules)
    files = tuple(file for file in hold.verdict.files[:1] if len(file) <= 2 * _RULE_LENGTH_OF_EARLIER)
    return replace(hold, verdict=replace(hold.verdict, failed_rules=short, anomalies=(), files=files))
