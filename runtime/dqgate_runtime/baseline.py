"""Keeps breached runs out of the baseline of rules that compare with earlier runs.

Glue learns from every run, so a refused batch that is tried often enough would become normal. An annotation
excludes a run, but that call can fail or come late. So dqgate also remembers what such a rule measured when it
failed, and when it last passed, and doubts a pass that Glue may owe to a breached run.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_runtime import codec
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.table import Item, item_key
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.verdict import RuleOutcome, Verdict, counts_as_normal

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient

log = logging.getLogger(__name__)

Metrics = Mapping[str, float | None]

_FORMAT = 1
_RUNS_KEPT = 100
_BEFORE_THE_MOVE = "before the move"
_DOUBTED = (
    "Glue passed this rule, but may have learnt that from a breached run, and the data has not returned to what "
    "last passed. If the data is right, release it."
)


def baseline_partition(gate_id: str) -> str:
    """Returns the DynamoDB partition key of a gate's baseline.

    It is not the gate's own, as a statistic such as a minimum is a row's value, which readers must not see.
    """
    return f"{gate_id}#baseline"


@dataclass(frozen=True)
class _BreachedRun:
    id: str
    batch_id: str | None = None
    profile_id: str | None = None
    excluded_at: datetime | None = None
    is_over: bool = False
    """Whether a normal run has come since."""


@dataclass(frozen=True)
class _Memory:
    """What dqgate remembers of one gate's baseline, beside Glue's own history."""

    passed: Mapping[str, Metrics] = field(default_factory=dict)
    """By rule id: what it measured in the last run that counts as normal."""
    failed: Mapping[str, Metrics] = field(default_factory=dict)
    """By rule id: what it measured when it failed, if that was after that run."""
    runs: tuple[_BreachedRun, ...] = ()
    failed_earlier: Mapping[str, Metrics] = field(default_factory=dict)
    """Likewise before that run, for as long as Glue has not excluded those runs."""
    subject: str | None = None
    """That of the gate in the last normal run. Glue's history starts afresh for another job or table."""
    format: int = _FORMAT


class Baseline:
    """One gate's baseline. `find_profile` returns the id of a run's profile in Glue, if Glue lists it."""

    def __init__(
        self,
        gate: Gate,
        plan: Plan,
        glue: GlueClient,
        find_profile: Callable[[str], str | None] | None = None,
    ) -> None:
        self._gate, self._plan, self._glue, self._find_profile = gate, plan, glue, find_profile
        self._guards = plan.exclude_breached_runs and any(rule.needs_baseline for rule in plan.rules)

    def catch_up(self) -> None:
        """Tries again the exclusions that have failed. A job does so before it has Glue evaluate."""
        if self._guards:
            self._change(self._with_runs_excluded)

    def review(
        self, run_id: str, evaluated_at: datetime, outcomes: Iterable[RuleOutcome]
    ) -> list[RuleOutcome]:
        """Returns Glue's outcomes with each doubtful pass as a failure, and notes the failures at once.

        `evaluated_at` is no later than when Glue read its history for this run.
        """
        if not self._guards:
            return list(outcomes)
        memory, reviewed, failed = _load(self._gate), [], {}
        is_clean = memory.subject in (None, self._gate.settings.subject) and all(
            run.excluded_at <= evaluated_at if run.excluded_at else run.is_over for run in memory.runs
        )
        for outcome in outcomes:
            for rule in (rule for rule in self._plan.rules_for(outcome.rule) if rule.needs_baseline):
                if outcome.outcome == "Failed":
                    failed[rule.id] = outcome.metrics
                elif outcome.outcome == "Passed" and _is_doubtful(memory, rule, outcome.metrics, is_clean):
                    outcome = replace(outcome, outcome="Failed", reason=_DOUBTED)
                    failed[rule.id] = outcome.metrics
            reviewed.append(outcome)
        if failed:
            self._change(lambda now: _with_run(replace(now, failed={**now.failed, **failed}), run_id))
        return reviewed

    def settle(
        self, run_id: str, verdict: Verdict, profile_id: str | None, batch_id: str | None = None
    ) -> None:
        """Excludes a breached run from the baseline. Of any other run, remembers what its rules measured."""
        if not self._plan.exclude_breached_runs:
            return

        def breached(memory: _Memory) -> _Memory:
            return self._with_runs_excluded(_with_run(memory, run_id, batch_id, profile_id))

        def normal(memory: _Memory) -> _Memory:
            results = (result for result in verdict.results if result.rule.needs_baseline)
            others = tuple(
                replace(run, is_over=True) for run in memory.runs if run.id not in (run_id, _BEFORE_THE_MOVE)
            )
            runs = self._with_runs_excluded(replace(memory, runs=others)).runs
            earlier = (
                {} if all(run.excluded_at for run in runs) else {**memory.failed_earlier, **memory.failed}
            )
            passed = {result.rule.id: result.metrics for result in results}
            return _Memory(passed, {}, runs, earlier, self._gate.settings.subject)

        if not counts_as_normal(verdict):
            self._change(breached)
        elif self._guards:
            self._change(normal)

    def exclude(self, run_ids: Iterable[str], batch_id: str | None) -> None:
        """Excludes runs whose rows were rolled back, and which a release of this batch would bring again."""

        def with_them(memory: _Memory) -> _Memory:
            for run_id in run_ids:
                memory = _with_run(memory, run_id, batch_id)
            return self._with_runs_excluded(memory)

        if self._plan.exclude_breached_runs:
            self._change(with_them)

    def leave_out_idle(self, run_id: str, profile_id: str | None) -> bool:
        """Excludes a run that had nothing new, whose zeros would let a cut batch pass. Returns False if that failed."""
        is_wanted = profile_id and self._plan.exclude_breached_runs
        return not is_wanted or bool(self._annotate(_BreachedRun(run_id, profile_id=profile_id), "EXCLUDE"))

    def readmit(self, released: Collection[str | None]) -> None:
        """Puts released runs back into the baseline. `released` holds ids of batches or of runs."""

        def without_them(memory: _Memory) -> _Memory:
            chosen = [
                run for run in memory.runs if (run.batch_id or run.id) in released or run.id in released
            ]
            for run in chosen:
                if run.excluded_at:
                    self._annotate(run, "INCLUDE")
            if memory.runs and memory.runs[-1] in chosen:
                memory = replace(
                    memory, passed={**memory.passed, **memory.failed}, failed={}, failed_earlier={}
                )
            return replace(memory, runs=tuple(run for run in memory.runs if run not in chosen))

        self._change(without_them)

    def _with_runs_excluded(self, memory: _Memory) -> _Memory:
        runs = list(memory.runs)
        for index, run in reversed(list(enumerate(runs))):
            if not run.excluded_at and run.id != _BEFORE_THE_MOVE:
                if not (profile_id := self._annotate(run, "EXCLUDE")):
                    break  # the older ones would fail too
                runs[index] = replace(run, profile_id=profile_id, excluded_at=self._gate.clock())
        return replace(memory, runs=tuple(runs))

    def _annotate(self, run: _BreachedRun, value: Literal["INCLUDE", "EXCLUDE"]) -> str | None:
        """Returns the profile's id if Glue took the annotation."""
        try:
            profile_id = run.profile_id or (self._find_profile and self._find_profile(run.id))
            if profile_id:
                self._glue.put_data_quality_profile_annotation(
                    ProfileId=profile_id, InclusionAnnotation=value
                )
                return profile_id
        except (BotoCoreError, ClientError) as error:
            log.warning("Could not %s run %s in Glue's history: %s", value.lower(), run.id, error)
        return None

    def _change(self, change: Callable[[_Memory], _Memory]) -> None:
        old, table = _load(self._gate), self._gate.table
        if (new := change(old)) != old:
            table.write(table.update(_key(self._gate), {"state": {"S": codec.dumps(new)}}))


def carry_baseline(old: Gate, new: Gate) -> None:
    """Gives a successor the failures that the old gate remembers.

    Glue's history starts empty under the new name, and against that a refused batch would pass. So the successor
    gets a run that can never be excluded, and doubts each pass until the data is back at what last passed.
    """
    memory = _load(old)
    if memory.failed:
        carried = replace(memory, runs=(_BreachedRun(_BEFORE_THE_MOVE), *memory.runs[-1:]))
        attributes = {"state": {"S": codec.dumps(carried)}}
        new.table.write(new.table.update(_key(new), attributes, condition="attribute_not_exists(pk)"))


def _key(gate: Gate) -> Item:
    return item_key(baseline_partition(gate.id), "baseline")


def _load(gate: Gate) -> _Memory:
    item, what = gate.table.get(_key(gate)), f"The baseline of gate {gate.id}"
    if item is None:
        return _Memory()
    return codec.decode_stored(_Memory, codec.parse(item["state"]["S"], what), _FORMAT, what)


def _is_doubtful(memory: _Memory, rule: PlanRule, metrics: Metrics, is_clean: bool) -> bool:
    """Tells whether a rule that failed before may pass now only because Glue has learnt from that failure."""
    good = memory.passed.get(rule.id, {})
    if not all(run.excluded_at for run in memory.runs) and any(
        abs(now - wrong) < abs(now - was)
        for now, was, wrong in _compared(metrics, good, memory.failed_earlier.get(rule.id, {}))
    ):
        return True  # it is more like a breached run that Glue still counts than like the last normal one
    if rule.id not in memory.failed:
        return False
    bad = memory.failed[rule.id]
    if metrics and metrics == bad:
        return True
    # Glue keeps the history of a table's rules apart, and no run is excluded from that.
    if is_clean and rule.scope == "batch":
        return False
    has_returned = [
        now >= was if was > wrong else now <= was for now, was, wrong in _compared(metrics, good, bad)
    ]
    return not (has_returned and all(has_returned))


def _compared(metrics: Metrics, good: Metrics, bad: Metrics) -> list[tuple[float, float, float]]:
    """Returns each metric's value now, in the good run and in the bad one, where those two differ."""
    return [
        (now, was, wrong)
        for name, now in metrics.items()
        if now is not None
        and (was := good.get(name)) is not None
        and (wrong := bad.get(name)) is not None
        and wrong != was
    ]


def _with_run(
    memory: _Memory, run_id: str, batch_id: str | None = None, profile_id: str | None = None
) -> _Memory:
    known = next((run for run in memory.runs if run.id == run_id), _BreachedRun(run_id))
    run = replace(known, batch_id=batch_id or known.batch_id, profile_id=profile_id or known.profile_id)
    others = tuple(other for other in memory.runs if other.id != run_id)
    return replace(memory, runs=(*others, run)[-_RUNS_KEPT:])
