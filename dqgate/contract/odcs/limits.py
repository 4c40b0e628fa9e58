"""The operator of a quality rule, such as `mustBeLessThan: 5`, as DQDL conditions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import cast

from dqgate import dqdl
from dqgate.contract.document import Node, refuse
from dqgate.contract.kinds import as_number, items, spell_choices, wrong
from dqgate.contract.odcs.draft import UnsupportedError
from dqgate.contract.odcs.vocabulary import OPERATORS
from dqgate.dqdl.nodes import Operator

_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_TRUTH = {"true": Decimal(1), "false": Decimal(0)}


@dataclass(frozen=True)
class Limit:
    """An operator with its number, or with the two ends of its range."""

    operator: str
    numbers: tuple[Decimal, ...]

    def forbids_any(self, *, percent: bool) -> bool:
        """Tells whether the limit allows no bad row at all."""
        if self.operator == "<" and not percent:
            return 0 < self.numbers[0] <= 1
        return self.operator in ("=", "<=", "within") and not any(self.numbers)

    def on_the_rest(self) -> Limit:
        """Turns a percentage of bad rows into the share of good ones."""
        shares = tuple((1 - number / 100).normalize() for number in reversed(self.numbers))
        return Limit(_MIRRORED.get(self.operator, self.operator), shares)

    def condition(self) -> dqdl.Condition:
        return _condition(self.operator, self.numbers[0])

    def applied_to(self, rule: dqdl.Rule) -> list[dqdl.AnyRule]:
        """Gives a rule this limit. A range includes its ends, which DQDL's `between` would leave out."""
        low, high = self.numbers[0], self.numbers[-1]
        if self.operator == "within":
            return [
                replace(rule, condition=_condition(">=", low)),
                replace(rule, condition=_condition("<=", high)),
            ]
        if self.operator == "outside" and low <= 0 and rule.type != "CustomSql":
            return [replace(rule, condition=_condition(">", high))]  # No count is below 0.
        if self.operator == "outside":
            sides = (
                replace(rule, condition=_condition("<", low)),
                replace(rule, condition=_condition(">", high)),
            )
            return [dqdl.Composite("or", sides)]
        return [replace(rule, condition=self.condition())]


def _condition(operator: str, number: Decimal) -> dqdl.Condition:
    return dqdl.Condition(cast(Operator, operator), (dqdl.Number(number),))


def read_limit(rule: Node) -> Limit:
    keys = [key for key in rule.entries if key in OPERATORS]
    if not keys:
        refuse(rule.location, "missing-key", f"This quality rule needs one of {spell_choices(OPERATORS)}.")
    if len(keys) > 1:
        message = "A quality rule takes one operator. Use `mustBeBetween`, or write two rules."
        refuse(rule.entries[keys[1]].place, "bad-value", message)
    key, node = keys[0], rule.entries[keys[0]]
    found = [_TRUTH.get(str(item.value).lower(), as_number(item)) for item in items(node)]
    numbers = tuple(number for number in found if number is not None)
    if key.endswith("Between") and (len(found) != 2 or len(numbers) != 2 or numbers[0] > numbers[1]):
        wrong(key, node, "two numbers, the lower first")
    if not key.endswith("Between") and (len(found) != 1 or not numbers):
        raise UnsupportedError(f"DQDL compares only with a number, and `{key}` is {node.describe()}.")
    return Limit(OPERATORS[key], numbers)


NONE_AT_ALL = Limit("=", (Decimal(0),))
