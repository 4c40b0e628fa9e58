"""Traps in expressions: functions, history and arithmetic."""

from __future__ import annotations

from dqgate.dqdl import RULE_TYPES, Arithmetic, Call, Condition, Number, Operand, Rule
from dqgate.dqdl.analysis.queries import uses_history, walk
from dqgate.dqdl.rule_types import AGGREGATIONS, FUNCTIONS
from dqgate.dqdl.source import Edit, shorten
from dqgate.lint.context import LintContext, Problem, Problems, error, warning
from dqgate_runtime.errors import did_you_mean

_SYNONYMS = {"average": "avg", "mean": "avg", "stddev": "std", "stdev": "std"}


def functions(rule: Rule, context: LintContext) -> Problems:
    for condition in filter(None, (rule.condition, rule.threshold)):
        for operand in condition.operands:
            yield from _check(operand, wants_number=True)


def misplaced_history(rule: Rule, context: LintContext) -> Problems:
    for condition, allowed in _looking_back(rule):
        if not allowed:
            message = f"`{rule.type}` cannot use `last()` here. Use a fixed number, or CustomSql."
            yield error("not-dynamic", condition.location, message)


def first_run(rule: Rule) -> Problems:
    for condition, allowed in _looking_back(rule):
        has_ceiling = condition.operator in ("<", "<=", "=", "between", "in")
        if allowed and has_ceiling and uses_history(condition.operands[-1]):
            message = (
                "With no history `last()` is 0, so this upper bound fails until a run is released. "
                "Keep the rule at `warn` until it has history, or use `DetectAnomalies`."
            )
            yield warning("dynamic-first-run", condition.location, message)


def _looking_back(rule: Rule) -> list[tuple[Condition, bool]]:
    """Returns the conditions that call `last()`, and whether the rule type allows it there."""
    known = RULE_TYPES.get(rule.type)
    pairs = ((rule.condition, known.dynamic), (rule.threshold, known.dynamic_threshold)) if known else ()
    return [(condition, allowed) for condition, allowed in pairs if condition and uses_history(condition)]


def precedence(rule: Rule, context: LintContext) -> Problems:
    for operand in (*walk(rule.condition), *walk(rule.threshold)):
        if not isinstance(operand, Arithmetic):
            continue
        is_sum = [sign in "+-" for sign in operand.operators]
        if is_sum != sorted(is_sum):
            message = (
                "DQDL works from left to right, so `1 + 2 * 3` is 9. Add parentheses to say what you mean."
            )
            yield warning("operator-precedence", operand.location, message)


def _check(operand: Operand, *, wants_number: bool) -> Problems:
    if isinstance(operand, Arithmetic):
        for term in operand.operands:
            yield from _check(term, wants_number=True)
        for sign, term in zip(operand.operators, operand.operands[1:], strict=True):
            if sign == "/" and isinstance(term, Number) and term.value == 0:
                yield error("function-arguments", term.location, "This divides by zero. Change the divisor.")
    if not isinstance(operand, Call):
        return
    if operand.name not in FUNCTIONS:
        yield _unknown(operand)
    elif problem := _arguments_problem(operand, wants_number=wants_number):
        yield error("function-arguments", operand.location, problem)
    for argument in operand.arguments:
        yield from _check(argument, wants_number=operand.name == "abs")


def _unknown(call: Call) -> Problem:
    name = _SYNONYMS.get(call.name.lower(), call.name.lower())
    message, start = f"There is no function `{shorten(call.name)}`.", call.span[0]
    if name in FUNCTIONS:
        rename = Edit((start, start + len(call.name)), name)
        return error("unknown-function", call.location, f"{message} Did you mean `{name}`?", rename)
    hint = did_you_mean(name, FUNCTIONS) or f" Use one of {', '.join(FUNCTIONS)}."
    return error("unknown-function", call.location, message + hint)


def _arguments_problem(call: Call, *, wants_number: bool) -> str | None:
    arguments = call.arguments
    if call.name == "last":
        runs = _whole(arguments[0]) if arguments else 1
        if len(arguments) > 1 or runs is None or runs < 1:
            return "`last` takes the number of runs, from 1 up, as in `last(5)`."
        if runs > 1 and wants_number:
            return f"`last({runs})` is a list of values. Make it one number, as in `avg(last({runs}))`."
    elif call.name == "index":
        source = arguments[0] if len(arguments) == 2 else None
        position = _whole(arguments[1]) if source else None
        if not isinstance(source, Call) or position is None or position < 0:
            return "`index` takes a list and a position from 0, as in `index(last(10), 2)`."
        runs = _whole(source.arguments[0]) if source.arguments else 1
        if source.name == "last" and runs is not None and position >= runs:
            return f"`last({runs})` has no position {position}: they count from 0. Lower it."
    elif call.name == "abs" and len(arguments) != 1:
        return "`abs` takes one number."
    elif call.name in AGGREGATIONS and not arguments:
        return f"`{call.name}` needs values, as in `{call.name}(last(5))`."
    return None


def _whole(operand: Operand) -> int | None:
    is_whole = isinstance(operand, Number) and operand.value == operand.value.to_integral_value()
    return int(operand.value) if is_whole and isinstance(operand, Number) and len(operand.text) < 12 else None
