"""Turns rule outcomes into a verdict. The job, the Lambda and `dqgate check` all decide here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dqgate_runtime.plan import WELL_FORMED, Action, Plan, PlanRule, Severity

Outcome = Literal["Passed", "Failed", "Error"]
Status = Literal["passed", "warned", "breached"]
Disposition = Literal["load", "split", "hold", "keep_branch", "refuse"]
"""What becomes of a batch: all of it lands; the good rows land and the rest is quarantined; it is
copied to the holding table; it stays on its Iceberg branch; no row is written anywhere."""

_LANDING = ("load", "split")
_WORST_FIRST: tuple[Outcome, ...] = ("Error", "Failed", "Passed")
_REFUSALS: Mapping[Action, Disposition] = {
    "fail_without_loading": "refuse",
    "write_audit_publish": "keep_branch",
}


@dataclass(frozen=True)
class RuleOutcome:
    """What an engine said of one rule. Any outcome but `Passed` and `Failed` reads as `Error`."""

    rule: str
    outcome: str
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    reason: str | None = None

    @property
    def known(self) -> Outcome:
        return next((known for known in _WORST_FIRST if known == self.outcome), "Error")


@dataclass(frozen=True)
class RuleResult:
    """A rule's outcome as a verdict weighs it: with its severity, and whether it is waived."""

    rule: PlanRule
    severity: Severity
    """The rule's own, but critical when its outcome is missing."""
    outcome: Outcome
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    reason: str | None = None
    """May quote row values: it belongs in result tables, never in logs, events or notices."""
    waived: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome != "Passed"

    @property
    def breaches(self) -> bool:
        return self.failed and not self.waived and self.severity != "warn"

    @property
    def names_rows(self) -> bool:
        return self.outcome == "Failed" and self.rule.row_level


@dataclass(frozen=True)
class RowCounts:
    total: int
    set_aside: int = 0
    """How many rows broke at least one of `quarantining_rules`."""


@dataclass(frozen=True)
class Verdict:
    """The decision on one batch or table: how bad it is, what becomes of its rows, and what the gate does."""

    status: Status
    gate: Literal["open", "closed"]
    disposition: Disposition
    score: float
    results: tuple[RuleResult, ...]
    causes: tuple[str, ...] = ()
    """What counted against the batch beyond its failed rules, in words."""
    rows_total: int | None = None
    rows_loaded: int | None = None
    rows_quarantined: int | None = None
    would_close: bool = False
    """Whether the gate closes, or would if the contract were enforced."""
    closing_rules: tuple[str, ...] = ()
    """The ids of the failed rules that count towards that."""
    score_shortfall: int = 0
    """How many more rules would have to pass, or be waived, to reach `min_score`."""
    rows_held: int | None = None
    """The rows of a refused batch, whether or not a copy is kept."""
    rows_repeated: int | None = None
    """The rows that were left out because the job has them already."""
    rows_outdated: int | None = None
    """The rows that a merge left out because it has a later version of them."""
    rows_filtered: int | None = None
    """The rows that the transform dropped."""

    @property
    def lands(self) -> bool:
        """Whether rows reach the target. When none do, the job run fails."""
        return self.disposition in _LANDING


def quarantining_rules(
    plan: Plan, outcomes: Iterable[RuleOutcome], *, waived: Collection[str] = ()
) -> tuple[PlanRule, ...]:
    """Returns the rules whose failing rows are set aside. Count those rows, then call `decide`."""
    if plan.on_failure != "quarantine" or not plan.enforce:
        return ()
    return tuple(
        result.rule
        for result in _match(plan, outcomes, waived, partial=True)
        if result.breaches and result.severity == "error" and result.names_rows
    )


def decide(
    plan: Plan,
    outcomes: Iterable[RuleOutcome],
    rows: RowCounts | None = None,
    *,
    waived: Collection[str] = (),
    partial: bool = False,
) -> Verdict:
    """Returns the verdict on one batch or table.

    `rows` is None where they were not counted. `waived` holds rule ids. With `partial`, a rule
    without an outcome is left out, so the verdict is the best that the whole could turn out to be.
    """
    results = _match(plan, outcomes, waived, partial=partial)
    breaches = [result for result in results if result.breaches]
    # A waiver would be no use if its rule could still sink the batch through the score.
    unwaived_score = _score(plan, [result for result in results if result.failed and not result.waived])
    shortfall = _score_shortfall(plan, unwaived_score)
    causes = (f"The score {unwaived_score:.4g} is below min_score {plan.min_score:g}.",) if shortfall else ()
    breached = bool(breaches or shortfall)
    critical = bool(shortfall) or any(result.severity == "critical" for result in breaches)

    disposition, obstacles = _disposition(plan, breaches, rows, critical=critical)
    would_close = (
        critical or disposition not in _LANDING or (breached and plan.on_failure == "halt_downstream")
    )
    if not plan.enforce:
        # The rows that would have gone to quarantine land, and count against the gate once it is enforced.
        would_close = would_close or disposition == "split"
        disposition = "load"

    verdict = Verdict(
        status="breached" if breached else "warned" if any(result.failed for result in results) else "passed",
        gate="closed" if would_close and plan.enforce else "open",
        disposition=disposition,
        score=_score(plan, [result for result in results if result.failed]),
        results=results,
        causes=(*causes, *obstacles),
        would_close=would_close,
        closing_rules=tuple(
            breach.rule.id
            for breach in breaches
            if would_close and (breach.severity == "critical" or plan.on_failure != "continue")
        ),
        score_shortfall=shortfall,
    )
    return _with_counts(verdict, rows) if rows else verdict


def counts_as_normal(verdict: Verdict) -> bool:
    """Tells whether a run stays in the baseline under `exclude_breached_runs`.

    One that only sent rows to quarantine does. A feed with a bad row in every batch would have no baseline.
    """
    broke_baseline = any(result.breaches and result.rule.needs_baseline for result in verdict.results)
    return verdict.status != "breached" or (verdict.disposition == "split" and not broke_baseline)


def _match(
    plan: Plan, outcomes: Iterable[RuleOutcome], waived: Collection[str], *, partial: bool
) -> tuple[RuleResult, ...]:
    reported: dict[PlanRule, list[RuleOutcome]] = {}
    strangers = []
    for outcome in outcomes:
        rules = plan.rules_for(outcome.rule)
        for rule in rules:
            reported.setdefault(rule, []).append(outcome)
        if not rules:
            reason = "This outcome matches no rule of the contract."
            strangers.append(RuleResult(PlanRule(outcome.rule), "critical", "Error", outcome.metrics, reason))

    results = []
    implied = set(plan.implied_rules)
    for rule in plan.all_rules:
        if rule in reported:
            # Rules that cannot be told apart share the worst of their outcomes.
            worst = min(reported[rule], key=lambda outcome: _WORST_FIRST.index(outcome.known))
            said = worst.known
            is_waived = said != "Passed" and rule.id in waived
            if said != "Passed" or rule not in implied:
                results.append(RuleResult(rule, rule.severity, said, worst.metrics, worst.reason, is_waived))
        elif not partial and rule is not WELL_FORMED and rule not in implied:
            results.append(RuleResult(rule, "critical", "Error", reason="No outcome was reported."))
    return (*results, *strangers)


def _disposition(
    plan: Plan, breaches: Sequence[RuleResult], rows: RowCounts | None, *, critical: bool
) -> tuple[Disposition, tuple[str, ...]]:
    """Returns what becomes of the rows if the contract is enforced, and what stood in the way of a quarantine."""
    if not (breaches or critical) or not plan.lands_rows:
        return "load", ()
    if critical or plan.on_failure not in ("continue", "halt_downstream", "quarantine"):
        return _REFUSALS.get(plan.on_failure, "hold"), ()
    if plan.on_failure != "quarantine":
        return "load", ()
    # No one counts the bad rows of a contract that is not enforced.
    obstacles = _quarantine_obstacles(plan, breaches, rows if plan.enforce else None)
    return "hold" if obstacles else "split", obstacles


def _with_counts(verdict: Verdict, rows: RowCounts) -> Verdict:
    """Adds how many rows go where."""
    quarantined = rows.set_aside if verdict.disposition == "split" else 0
    return replace(
        verdict,
        rows_total=rows.total,
        rows_loaded=rows.total - quarantined if verdict.lands else 0,
        rows_quarantined=quarantined,
        rows_held=0 if verdict.lands else rows.total,
    )


def _score(plan: Plan, failed: Iterable[RuleResult]) -> float:
    """Returns Glue's score: rules passed over all rules, unweighted."""
    lost = {result.rule for result in failed}
    scored = [rule for rule in plan.rules if rule.kind == "dqdl"]
    return sum(rule not in lost for rule in scored) / len(scored) if scored else 1.0


def _score_shortfall(plan: Plan, score: float) -> int:
    if plan.min_score is None or score >= plan.min_score:
        return 0
    scored = sum(rule.kind == "dqdl" for rule in plan.rules)
    passed = round(score * scored)
    return next(more for more in range(1, scored + 1) if (passed + more) / scored >= plan.min_score)


def _quarantine_obstacles(
    plan: Plan, breaches: Sequence[RuleResult], rows: RowCounts | None
) -> tuple[str, ...]:
    if not all(result.names_rows for result in breaches) or (rows and not rows.set_aside):
        return ("A failed rule names no rows, so setting rows aside cannot mend the batch.",)
    if rows is None:
        return ()
    if rows.set_aside >= rows.total:
        return ("No good row is left.",)
    if plan.max_quarantined is not None and rows.set_aside / rows.total > plan.max_quarantined:
        return (
            f"{rows.set_aside} of {rows.total} rows would be quarantined, "
            f"above max_quarantined {plan.max_quarantined:g}.",
        )
    return ()
