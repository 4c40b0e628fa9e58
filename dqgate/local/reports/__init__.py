"""Internal. The sentences that the text, JUnit and HTML reports share."""

from __future__ import annotations

from collections.abc import Sequence

from dqgate.local.result import CheckResult, RuleReport
from dqgate.terminal import counted, number, score

_CONSEQUENCES = {
    "hold": "Nothing would land: the batch would be kept in the holding table.",
    "keep_branch": "Nothing would land: the batch would stay on its Iceberg branch.",
    "refuse": "Nothing would land: no row would be written anywhere.",
}


def consequence(result: CheckResult) -> str:
    """What the deployed contract would do."""
    rows = result.rows
    if result.disposition == "split":
        landing = f"{counted(rows.loaded, 'row')} would land and {rows.quarantined:,} would be quarantined."
    else:
        landing = _CONSEQUENCES.get(result.disposition, f"{counted(rows.loaded, 'row')} would land.")
    return f"{landing} The gate would {'be open' if result.gate == 'open' else 'close'}."


def tally(result: CheckResult) -> str:
    """Says how many rules passed. dqgate's own checks are counted apart, as Glue's score leaves them out."""

    def passed(reports: Sequence[RuleReport], noun: str) -> str:
        return f"{sum(report.outcome == 'Passed' for report in reports):,} of {counted(len(reports), noun)}"

    scored, own = ([report for report in result.rules if report.scored == wanted] for wanted in (True, False))
    noun = "type check" if all(rule.rule.startswith("ColumnType") for rule in own) else "other check"
    also = f" and {passed(own, noun)}" if own else ""
    rows = counted(result.rows.total, "row")
    return f"{passed(scored, 'rule')} (score {score(result.score)}){also} passed on {rows}"


def outcome(rule: RuleReport) -> str:
    return rule.outcome if rule.judged else "Not judged"


def measured(rule: RuleReport) -> str:
    """The metric that the rule judges, which comes first."""
    return number(next(iter(rule.metrics.values()), None))
