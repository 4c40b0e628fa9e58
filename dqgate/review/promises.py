"""A contract's claims, each with the rule that makes it and how much a failure matters."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

from dqgate import dqdl
from dqgate.contract import Contract
from dqgate.contract.keys import SEVERITIES
from dqgate.contract.nested import field_of, nested_fields
from dqgate.contract.planning import type_rule_text
from dqgate.errors import Location
from dqgate.review.claims import HAS_ROWS, Claim, claims_of, exists
from dqgate.review.implication import Facts


@dataclass(frozen=True)
class Promise:
    claim: Claim
    severity: str
    scope: str
    rule: str = field(compare=False)
    location: Location = field(compare=False)

    @property
    def weight(self) -> int:
        return SEVERITIES.index(self.severity)

    def reaches(self, scope: str) -> bool:
        """Tells whether it holds in a scope. What each row of the table meets, the batch's do. A metric may not."""
        of_each_row = self.claim.overall is None and self.claim.topic != ("or",)
        return self.scope == scope or (self.scope == "table" and of_each_row)


class Promises:
    def __init__(self, contract: Contract) -> None:
        self.all: list[Promise] = []
        self._on_the_side: list[Promise] = []
        fields = nested_fields(contract.columns)
        may_be_absent = {
            name for name, column in contract.columns.items() if not (column.required or column.primary_key)
        }
        for rule in contract.rules:
            if rule.shorthand == "columns" and all(
                contract.columns[name].type for name in dqdl.columns(rule.tree)
            ):
                continue  # It is there only so that Glue has a rule to evaluate.
            tree = dqdl.without_labels(rule.tree)
            terms = rule.severity, rule.scope, dqdl.emit(tree), rule.location
            claims = claims_of(tree, contract.composite)
            # Glue fails most rules on a table with no rows, and dqgate's own rules pass it.
            self.all += (
                Promise(claim, *terms) for claim in claims if claim != HAS_ROWS or not field_of(rule, fields)
            )
            if isinstance(tree, dqdl.Rule) and tree.type != "DetectAnomalies":
                # A rule cannot pass on a column that is not there, unless that is optional.
                self._on_the_side += (
                    Promise(exists(name), *terms) for name in dqdl.columns(tree) if name not in may_be_absent
                )
        for name, column in contract.columns.items():
            if column.type:
                place = contract.location_of(f"columns.{name}")
                terms = column.severity, "batch", type_rule_text(name, column.type), place
                self.all.append(Promise(Claim(("ColumnType", name), column.type), *terms))
        self._facts = cache(self._gather)

    def keep(self, promise: Promise) -> bool:
        """Tells whether data that breaks `promise` also breaks one of these, at least as gravely."""
        return self._facts(promise.weight, promise.scope).imply(promise.claim)

    def _gather(self, weight: int, scope: str) -> Facts:
        known = (*self.all, *self._on_the_side)
        return Facts(
            promise.claim for promise in known if promise.weight >= weight and promise.reaches(scope)
        )
