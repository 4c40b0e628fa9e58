"""Traps in a contract's settings: those that cannot do what they promise, and those that its rules do not fit."""

from __future__ import annotations

from collections.abc import Iterator

from dqgate.dqdl import AnyRule, Composite, leaves, names_rows
from dqgate.dqdl.analysis.queries import fits_row_mode
from dqgate.lint.context import LintContext, Problems, error, warning


def cannot_stop(context: LintContext) -> Problems:
    severities = [entry.severity for entry in context.rules] + _type_checks(context)
    severities += {"fail": ["error"], "warn": ["warn"]}.get(context.extra_columns, [])
    if all(severity == "warn" for severity in severities) and not (context.rules and context.min_score):
        cause = "Every rule is `warn`" if severities else "There are only analyzers"
        message = f"{cause}, so no data can ever be a breach. Add a rule whose severity is `error`."
        yield warning("cannot-stop", context.locate("on_failure"), message)


def nothing_to_quarantine(context: LintContext) -> Problems:
    if context.on_failure != "quarantine" or "error" in _type_checks(context) or _quarantining(context):
        return
    message = (
        "No `error` rule names the rows that break it, so nothing is ever quarantined and a breach holds "
        "back the whole batch. Add a rule such as `IsComplete`, or choose `fail_after_loading`."
    )
    yield warning("nothing-to-quarantine", context.locate("on_failure"), message)


def min_score(context: LintContext) -> Problems:
    scored = [entry for entry in context.rules if entry.scored]
    limit, count, location = context.min_score, len(scored), context.locate("min_score")
    if limit is None:
        return
    if limit <= 0 or count == 0:
        cause = "No score is below 0" if count else "Only DQDL rules are scored, and there are none"
        yield warning(
            "min-score-unreachable", location, f"{cause}, so `min_score` never acts. Change or remove it."
        )
        return
    score = (count - 1) / count
    if score >= limit:
        return
    if any(entry.severity == "warn" for entry in scored):
        consequence = "a single `warn` rule would be a critical breach"
    elif context.on_failure == "quarantine" and _quarantining(context):
        consequence = "a single bad row would hold back the batch, and not be quarantined"
    else:
        return
    lower = f"Lower it to {(count - 1) * 100 // count / 100:g}" if count > 1 else "Remove it"
    message = f"With 1 of {count} rules failed the score is {score:.3g}, so {consequence}. {lower}."
    yield warning("min-score-too-high", location, message)


def unsupported_clauses(context: LintContext) -> Problems:
    for clause in context.unsupported:
        message = f"The clause `{clause.name}` is not enforced: {clause.detail.rstrip('.')}."
        yield warning("unsupported-clause", clause.location, message)


def _type_checks(context: LintContext) -> list[str]:
    """Returns the severities of the checks on declared types, which dqgate makes itself, row by row."""
    return [column.severity for column in context.columns.values() if column.type]


def _quarantining(context: LintContext) -> bool:
    return any(
        entry.severity == "error" and names_rows(entry.node, composite=context.composite)
        for entry in context.rules
    )


def composite_mode(rule: AnyRule, context: LintContext) -> Problems:
    if not isinstance(rule, Composite):
        return
    if context.composite == "row":
        for leaf in leaves(rule):
            if not fits_row_mode(leaf):
                what = "a rule with a threshold" if leaf.threshold else f"`{leaf.type}`"
                message = (
                    f"With `composite: row`, Glue refuses {what} in a composite. Make it a rule of its own."
                )
                yield error("row-mode", leaf.location, message)
        return
    for part in _parts(rule):
        if (
            isinstance(part, Composite)
            and part.operator == "or"
            and sum(map(_judges_rows, part.operands)) > 1
        ):
            message = (
                "Each side of this `or` is judged on the whole dataset, so it fails when some rows meet "
                "one side and the rest the other. Set `composite: row`, or use one rule with a `where`."
            )
            yield warning("or-in-column-mode", part.location, message)
            return


def _judges_rows(rule: AnyRule) -> bool:
    return all(names_rows(leaf) and fits_row_mode(leaf) for leaf in leaves(rule))


def _parts(rule: AnyRule) -> Iterator[AnyRule]:
    yield rule
    for operand in rule.operands if isinstance(rule, Composite) else ():
        yield from _parts(operand)
