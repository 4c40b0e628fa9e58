"""Words and measures the outcomes of dqgate's own rules, so that the job and `dqgate check` say the same.

Each of them counts the rows at fault with its own engine, and comes here with the numbers.
"""

from __future__ import annotations

from collections.abc import Sequence

from dqgate_runtime.plan import WELL_FORMED, Plan, PlanRule
from dqgate_runtime.verdict import RuleOutcome

_METRICS = {
    "type": "ColumnType",
    "well_formed": "RecordsWellFormed",
    "condition": "ColumnValues",
    "unique": "Uniqueness",
}


def counted(rule: PlanRule, plan: Plan, failed: int, total: int) -> RuleOutcome:
    """Returns the outcome of a rule that `failed` of `total` rows break.

    A DQDL rule comes here only if it is about uniqueness, and is judged across the versions of a merge.
    """
    metrics = {_metric(rule): 1 - failed / total if total else 1.0}
    if not failed:
        return RuleOutcome(rule.text, "Passed", metrics)
    return RuleOutcome(rule.text, "Failed", metrics, f"{failed:,} of {total:,} {_fault(rule, plan)}.")


def extra_columns(rule: PlanRule, extra: Sequence[str]) -> RuleOutcome:
    """Returns the outcome of the rule against columns that the contract does not name."""
    metrics = {"Dataset.*.ExtraColumns": float(len(extra))}
    if not extra:
        return RuleOutcome(rule.text, "Passed", metrics)
    reason = f"The contract does not name these columns: {', '.join(extra)}."
    return RuleOutcome(rule.text, "Failed", metrics, reason)


def missing_from_data(rule: PlanRule, hint: str = "") -> RuleOutcome:
    """Returns the outcome of a rule whose column no file has."""
    return RuleOutcome(rule.text, "Error", reason=f"There is no column `{rule.column}` in the data.{hint}")


def missing_from_file(rule: PlanRule, uri: str) -> RuleOutcome:
    """Returns the outcome of a rule whose column one file lacks, though others have it."""
    return RuleOutcome(rule.text, "Error", reason=f"{uri} has no column {rule.column}.")


def foreign_file(uri: str) -> RuleOutcome:
    """Returns the outcome for a file that has nothing to do with the contract."""
    return RuleOutcome(WELL_FORMED.text, "Error", reason=f"{uri} has none of the contract's columns.")


def _metric(rule: PlanRule) -> str:
    if rule.kind == "dqdl":
        subject = "Column" if len(rule.unique_columns) == 1 else "Multicolumn"
        return f"{subject}.{','.join(rule.unique_columns)}.Uniqueness"
    subject = f"Column.{rule.column}" if rule.column else "Dataset.*"
    return f"{subject}.{_METRICS[rule.kind]}.Compliance"


def _fault(rule: PlanRule, plan: Plan) -> str:
    """Says what is wrong with the rows that break a rule."""
    match rule.kind:
        case "type":
            return f"values do not convert to {plan.type_of(str(rule.column))}"
        case "well_formed":
            return "records are malformed"
        case "dqdl":
            return "rows are not unique, other versions of the same row aside"
        case "condition" if rule in plan.implied_rules:
            return "values are NaN"
    return "rows fail"
