"""Finds the promises that were lost or gained, and tells of them rule by rule."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import chain
from typing import cast

from dqgate import dqdl
from dqgate.contract import Contract
from dqgate.contract.keys import SEVERITIES
from dqgate.contract.nested import field_of, nested_fields
from dqgate.contract.planning import type_rule_text
from dqgate.dqdl.analysis.queries import unique_columns
from dqgate.errors import Location
from dqgate.review.bounds import Bound, guarantee
from dqgate.review.changes import Change, ChangeKind
from dqgate.review.claims import HAS_ROWS, Alternatives, Claim, Facts, claims_of, exists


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
        """Tells whether this holds in a scope too. Only a claim on each row carries over from table to batch."""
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


_WORDING: dict[ChangeKind, dict[str, str]] = {
    "loosened": {
        "whole": "{} was removed.",
        "IsComplete": "{} may now be NULL, which {} ruled out.",
        "rows": "A table with no rows now passes, which {} ruled out.",
        "part": "Part of {} is no longer promised.",
    },
    "tightened": {
        "whole": "{} was added.",
        "IsComplete": "{} may no longer be NULL, because of {}.",
        "rows": "A table with no rows now fails, because of {}.",
        "part": "Part of {} is new.",
    },
}


def rule_changes(old: Contract, new: Contract) -> Iterator[Change]:
    before, after = Promises(old), Promises(new)
    lost, gained = _not_kept(before, after), _not_kept(after, before)
    in_both = set(before.all) & set(after.all)
    gone = _by_topic(promise for promise in before.all if promise not in in_both and promise not in lost)
    come = _by_topic(promise for promise in after.all if promise not in in_both and promise not in gained)
    edits: list[Change] = []

    # First each promise that has a plainly weaker or stricter version on the other side.
    hedged_now, hedged_before = _by_hedged_claim(come), _by_hedged_claim(gone)
    for was in list(lost):
        versions = (version for version in _nearest_first(was, come) if _covers(was, version))
        if weaker := next(versions, hedged_now.get(was.claim)):
            edits.append(_edit("loosened", was, weaker))
            del lost[was]
    for now in list(gained):
        versions = (version for version in _nearest_first(now, gone) if _covers(now, version))
        if weaker := next(versions, hedged_before.get(now.claim)):
            edits.append(_edit("tightened", weaker, now))
            del gained[now]
    # Then those that moved both ways, or in a way that cannot be told.
    waiting = _by_topic(gained)
    for was in list(lost):
        if other := next(
            (
                version
                for version in _nearest_first(was, waiting)
                if version in gained and _could_become(was, version)
            ),
            None,
        ):
            edits += (_edit(kind, was, other) for kind in _directions(was, other))
            del lost[was], gained[other]
    yield from edits
    yield from _key_scopes(old, new)
    yield from _unmatched("loosened", list(lost), before, edits)
    yield from _unmatched("tightened", list(gained), after, edits)


def _key_scopes(old: Contract, new: Contract) -> Iterator[Change]:
    """Finds each key or unique column that begins or ceases to hold against the target."""
    before = {dqdl.emit(rule.tree): rule for rule in old.rules if unique_columns(rule.tree)}
    for rule in new.rules:
        was = before.get(text := dqdl.emit(rule.tree))
        if was and was.scope == rule.scope and was.batch_only != rule.batch_only:
            reach = "only within a batch" if rule.batch_only else "against the target too"
            kind: ChangeKind = "loosened" if rule.batch_only else "tightened"
            yield Change(kind, f"{{}} now holds {reach}.", (text,), rule.location)


def _not_kept(promises: Promises, by: Promises) -> dict[Promise, None]:
    """Returns the promises that `by` does not keep. Each is blamed on the simplest rule that makes it."""
    size = Counter(promise.rule for promise in promises.all if promise.claim != HAS_ROWS)
    plainest = {promise: promise for promise in sorted(promises.all, key=lambda promise: -size[promise.rule])}
    return dict.fromkeys(plainest[promise] for promise in promises.all if not by.keep(promise))


def _by_topic(promises: Iterable[Promise]) -> dict[tuple[str, ...], list[Promise]]:
    index: dict[tuple[str, ...], list[Promise]] = {}
    for promise in promises:
        if promise.claim != HAS_ROWS:
            index.setdefault(promise.claim.topic, []).append(promise)
    return index


def _by_hedged_claim(by_topic: Mapping[tuple[str, ...], list[Promise]]) -> dict[Claim, Promise]:
    """Indexes the promises that hold only for a share of the rows, or as one side of an `or`, by their claims."""
    index: dict[Claim, Promise] = {}
    for promise in chain.from_iterable(by_topic.values()):
        subject = promise.claim.subject
        options = subject.options if isinstance(subject, Alternatives) else ()
        index |= dict.fromkeys(chain(promise.claim.if_every_row, *options), promise)
    return index


def _covers(strong: Promise, weak: Promise) -> bool:
    return Facts([strong.claim]).imply(weak.claim)


def _could_become(was: Promise, now: Promise) -> bool:
    """Tells whether one rule may be an edit of another. Two keys must have a column in common."""
    return was.claim.topic != ("IsUnique",) or bool(_key(was.claim) & _key(now.claim))


def _key(claim: Claim) -> frozenset[str]:
    return cast(frozenset[str], claim.subject)


def _nearest_first(promise: Promise, by_topic: Mapping[tuple[str, ...], list[Promise]]) -> list[Promise]:
    own = _words(promise.rule)
    versions = by_topic.get(promise.claim.topic, [])
    return sorted(
        versions,
        key=lambda version: (version.claim.subject != promise.claim.subject, len(_words(version.rule) ^ own)),
    )


@lru_cache(maxsize=4096)
def _words(rule: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+|[<>=]", rule))


def _directions(was: Promise, now: Promise) -> list[ChangeKind]:
    kinds: list[ChangeKind] = []
    # A share of fewer rows can be higher or lower, so only a promise about every row is surely weaker.
    narrower = was.claim.filter < now.claim.filter and was.claim.overall is None
    if narrower or _gives_way(was, now):
        kinds.append("loosened")
        if narrower and was.claim.each and now.claim.each and was.claim.each.basis != now.claim.each.basis:
            kinds.append("changed")  # Fewer rows are judged, but by another test.
    elif not _covers(now, was) or now.scope != was.scope:
        kinds.append("changed")
    if _gives_way(now, was):
        kinds.append("tightened")
    return kinds or ["changed"]


def _gives_way(was: Promise, now: Promise) -> bool:
    """Tells whether `now` is surely weaker in some respect."""
    if now.weight < was.weight or (was.scope, now.scope) == ("table", "batch"):
        return True
    old, new = was.claim, now.claim
    if old.topic == ("IsUnique",) and not _key(new) <= _key(old):
        return True
    if old.subject != new.subject:
        return False
    all_to_some = old.overall is None and bool(new.if_every_row)
    # `in [...] with threshold < 0.1` limits the listed values, so there a shorter list is the weaker promise.
    limits = old.overall and new.overall and old.overall.is_ceiling and new.overall.is_ceiling
    each = (new.each, old.each) if limits else (old.each, new.each)
    return all_to_some or _is_wider(*each) or _is_wider(old.overall, new.overall)


def _is_wider(old: Bound | None, new: Bound | None) -> bool:
    return bool(old and new and old.basis == new.basis and not guarantee([new], old))


def _edit(kind: ChangeKind, was: Promise, now: Promise) -> Change:
    moves = [
        f"from {prefix}{old} to {prefix}{new}"
        for prefix, old, new in (("", was.severity, now.severity), ("scope ", was.scope, now.scope))
        if old != new
    ]
    if was.rule == now.rule and not moves:
        # Only `composite` can change what the same text means.
        mode = "row by row" if kind == "loosened" else "on whole columns"
        return Change(kind, f"{{}} is now judged {mode}.", (now.rule,), now.location)
    if was.rule == now.rule:
        return Change(kind, f"{{}} went {' and '.join(moves)}.", (now.rule,), now.location)
    also = f", and went {' and '.join(moves)}" if moves else ""
    return Change(kind, f"{{}} became {{}}{also}.", (was.rule, now.rule), now.location)


def _unmatched(
    kind: ChangeKind, promises: Sequence[Promise], side: Promises, edits: Sequence[Change]
) -> Iterator[Change]:
    def main_claims(among: Sequence[Promise]) -> dict[str, set[Claim]]:
        claims: dict[str, set[Claim]] = {}
        for promise in among:
            if promise.claim != HAS_ROWS:
                claims.setdefault(promise.rule, set()).add(promise.claim)
        return claims

    made, moved = main_claims(side.all), main_claims(promises)
    edited = {rule for edit in edits for rule in edit.quotes}
    for promise in promises:
        rule, topic = promise.rule, promise.claim.topic
        location = promise.location if kind == "tightened" else None
        staying = made[rule] - moved.get(rule, set())
        if promise.claim == HAS_ROWS:
            # Hardly worth a line of its own next to a change that goes the same way, or that may.
            if not moved and not any(
                edit.kind == kind or (edit.kind == "changed" and rule in edit.quotes) for edit in edits
            ):
                yield Change(kind, _WORDING[kind]["rows"], (rule,), location)
        elif rule not in edited and all(claim.topic[0] == "IsComplete" for claim in staying):
            yield Change(kind, _WORDING[kind]["whole"], (rule,), location)
        elif topic[0] == "IsComplete" and promise.claim.overall is None:
            yield Change(kind, _WORDING[kind]["IsComplete"], (topic[1], rule), location)
        else:
            yield Change(kind, _WORDING[kind]["part"], (rule,), location)
