"""Finds variables that were meant to be filled in, and were not."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path

from dqgate import dqdl
from dqgate.contract import Contract
from dqgate.contract.reader import read_file
from dqgate.contract.variables import VARIABLE, Variables
from dqgate.deployable.places import Dataset
from dqgate.errors import ContractError, Finding, Location
from dqgate.project import keys
from dqgate_runtime.errors import did_you_mean

# How other tools write a variable, and slips: `$X`, `$(X)`, `{{ X }}`, `${var.X}`, `${X:default}`.
_LIKE_A_VARIABLE = re.compile(r"(?:\$[{(]+ *|\$|(?<![\w$])\{+ *)(?:\w+\.)?([A-Za-z_]\w*)")


def refuse_unfilled(
    contract: Contract, props: Mapping[str, object], places: Mapping[str, Location], variables: Variables
) -> None:
    """Refuses those of a deployed contract. As text, one in a filter would match no row, and switch its rule off."""
    # `literal_variables` tells of those in rules that are written well.
    texts = [(VARIABLE.sub("", dqdl.emit(rule.tree)), rule.location) for rule in contract.rules]
    texts += ((text, places[key]) for key, value in props.items() for text in _texts(value))
    left = list(literal_variables(contract, variables, is_deployed=True))
    for text, place in () if "literal-variable" in contract.lint_ignore else texts:
        left += _miswritten_variables(text, place, variables)
    if unfilled := [each for each in left if each.level == "error"]:
        raise ContractError(unfilled)


def literal_variables(contract: Contract, variables: Variables, *, is_deployed: bool) -> Iterator[Finding]:
    """Finds each `${NAME}` that was left as text in a rule, though it may be meant as a variable.

    In a deployed contract, one that very likely is meant so is an error, and any other a warning.
    """
    for rule in () if "literal-variable" in contract.lint_ignore else contract.rules:
        text = dqdl.emit(rule.tree)
        for found in VARIABLE.finditer(text):
            name, hint = found[1], did_you_mean(found[1], variables)
            is_whole_value = re.search(rf"""['"\s=<>(]{re.escape(found[0])}['"\s)]""", text)
            is_likely = name in variables or hint or re.fullmatch("[A-Z][A-Z0-9_]+", name)
            if not (is_likely or is_deployed):
                continue
            if any(found[0] in str(value) for value in variables.values()):
                cause = "is not filled in inside another variable's value. Write that value out"
            elif name in variables or (is_deployed and found[2] is not None):
                cause = "is not filled in here. Write the rule in the contract itself, not in a .dqdl file"
            else:
                cause = (
                    f"has no value.{hint} Set it under `variables` in dqgate.yaml, or pass `--var {name}=...`"
                )
            message = (
                f"`{found[0]}` {cause}. If it is meant as text, add `literal-variable` to `lint_ignore`."
            )
            is_error = is_deployed and (is_likely or is_whole_value)
            yield Finding("literal-variable", "error" if is_error else "warning", message, rule.location)


def _miswritten_variables(text: str, place: Location, variables: Variables) -> Iterator[Finding]:
    """Finds each known variable in a form that is not filled in, such as `$NAME`."""
    for name in filter(variables.__contains__, _LIKE_A_VARIABLE.findall(text)):
        message = (
            f"The variable `{name}` is not filled in here. Write `${{{name}}}` or `${{{name}:-default}}`, and not "
            "inside another variable's value. If it is meant as text, add `literal-variable` to `lint_ignore`."
        )
        yield Finding("literal-variable", "error", message, place)


def _texts(value: object) -> Iterator[str]:
    """Yields each text in the value of a prop. A dataset's place is checked when it is read."""
    match value:
        case str():
            yield value
        case Dataset(options=inside) | keys.Spec(value=inside):
            yield from _texts(inside)
        case dict() | tuple():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _texts(item)


def misspelt_variables(file: Path, variables: Variables) -> Iterator[Finding]:
    """Finds each variable that takes its default, while one with nearly its name has a value."""
    known = {name.lower(): name for name, value in variables.items() if value is not None}
    for number, line in enumerate(read_file(file).split("\n"), 1):
        for found in VARIABLE.finditer(line.partition(" #")[0]):
            if found[2] is None or variables.get(found[1]) is not None or line.startswith("#"):
                continue
            for near in get_close_matches(found[1].lower(), known, n=1, cutoff=0.85):
                message = (
                    f"`{found[0]}` takes its default, while `{known[near]}` has a value. If they are one variable, "
                    "spell them alike."
                )
                place = Location(str(file), number, found.start() + 1)
                yield Finding("misspelt-variable", "warning", message, place)
