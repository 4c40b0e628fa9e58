"""What a comparison finds, and how that is printed for a terminal, a program or a pull request."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dqgate.errors import Location
from dqgate.terminal import code_span, one_line

ChangeKind = Literal["loosened", "tightened", "changed"]
KINDS: tuple[ChangeKind, ...] = ("loosened", "tightened", "changed")

_NO_CHANGE = "No change in meaning."
_HEADINGS: dict[ChangeKind, tuple[str, str]] = {
    "loosened": ("Loosened", "must agree"),
    "tightened": ("Tightened", "must agree"),
    "changed": ("Changed, and dqgate cannot tell which way", "should look"),
}


@dataclass(frozen=True)
class Change:
    """One difference between two versions of a contract."""

    kind: ChangeKind
    """`loosened`, `tightened`, or `changed` when the direction cannot be told."""
    template: str
    """dqgate's words, with `{}` for each of `quotes`. They stay apart so that each format can escape them."""
    quotes: tuple[str, ...] = ()
    """The rules, names and values that come from the contracts."""
    location: Location | None = None
    """In the new contract. None for something that was removed."""

    @property
    def message(self) -> str:
        """The change as a sentence."""
        return self.template.format(*(f"`{quote}`" for quote in self.quotes))


@dataclass(frozen=True)
class Review:
    """The changes to one contract."""

    name: str
    """The contract's name."""
    file: str
    """The file of its newer version."""
    changes: tuple[Change, ...]
    """Loosenings first."""
    owners: dict[ChangeKind, tuple[str, ...]]
    """Who must agree to each kind of change."""
    old_version: str | None = None
    """`version` before the change."""
    new_version: str | None = None
    """`version` after it."""
    versioned: bool = True
    """Whether there is a file in which to raise the version. Bare DQDL and a removed contract have none."""
    warnings: tuple[Change, ...] = ()
    """What needs care when the change is deployed. These never fail a review."""
    fail_on: Literal["loosened", "changed"] = "loosened"
    """With `changed`, a change of unknown direction needs a new major version, as a loosening does."""

    @property
    def loosened(self) -> bool:
        """Whether any promise was dropped or weakened."""
        return any(change.kind == "loosened" for change in self.changes)

    @property
    def needs_major(self) -> bool:
        """Whether the changes are accepted only with a new major version."""
        return any(change.kind in ("loosened", self.fail_on) for change in self.changes)

    @property
    def next_major(self) -> int:
        """The lowest major version that accepts a loosening."""
        return _major(self.old_version) + 1

    @property
    def accepted(self) -> bool:
        """False if the changes need a new major version, and it did not rise."""
        return not self.needs_major or (
            self.new_version is not None and _major(self.new_version) >= self.next_major
        )


def _major(version: str | None) -> int:
    """Returns a version's first number. No version counts as 1, so that adding `1.0.0` excuses nothing."""
    number = re.search("[0-9]+", version or "")
    return int(number[0]) if number else 1


def as_text(reviews: Sequence[Review]) -> str:
    blocks = []
    for review in (candidate for candidate in reviews if candidate.changes or candidate.warnings):
        lines = [f"{review.name}{_versions(review, str)} ({review.file})"]
        for heading, owners, changes in _sections(review, str):
            lines += ["", f"{heading}{owners}", *(f"  - {change.message}" for change in changes)]
        if review.needs_major:
            lines += ["", _conclusion(review)]
        blocks.append("\n".join(map(one_line, lines)))
    return "\n\n".join(blocks) or _NO_CHANGE


def as_markdown(reviews: Sequence[Review]) -> str:
    blocks = []
    for review in (candidate for candidate in reviews if candidate.changes or candidate.warnings):
        blocks.append(f"### {code_span(review.name)}{_versions(review, code_span)}")
        if review.needs_major:
            blocks.append(f"> [!{'NOTE' if review.accepted else 'WARNING'}]\n> {_conclusion(review)}")
        for heading, owners, changes in _sections(review, code_span):
            blocks.append(f"**{heading}**{owners}")
            blocks.append(
                "\n".join(f"- {change.template.format(*map(code_span, change.quotes))}" for change in changes)
            )
    return "\n\n".join(blocks) or _NO_CHANGE


def as_json(reviews: Sequence[Review]) -> str:
    changes = [
        {
            "kind": change.kind,
            "message": change.message,
            "owners": review.owners[change.kind],
            **_place(review, change),
        }
        for review in reviews
        for change in review.changes
    ]
    warnings = [
        {"message": warning.message, **_place(review, warning)}
        for review in reviews
        for warning in review.warnings
    ]
    keys = ("name", "file", "old_version", "new_version", "accepted")
    contracts = [{key: getattr(review, key) for key in keys} for review in reviews]
    accepted = all(review.accepted for review in reviews)
    return json.dumps(
        {"changes": changes, "accepted": accepted, "contracts": contracts, "warnings": warnings}, indent=2
    )


FORMATS = {"text": as_text, "json": as_json, "markdown": as_markdown}


def _place(review: Review, change: Change) -> dict[str, object]:
    location = change.location
    return {"contract": review.name, "file": location and location.file, "line": location and location.line}


def _sections(review: Review, quote: Callable[[str], str]) -> Iterator[tuple[str, str, list[Change]]]:
    for kind in KINDS:
        heading, duty = _HEADINGS[kind]
        names = ", ".join(map(quote, review.owners[kind]))
        if changes := [change for change in review.changes if change.kind == kind]:
            yield heading, f": {names} {duty}" if names else "", changes
    if review.warnings:
        yield "Warning, before you deploy", "", list(review.warnings)


def _versions(review: Review, quote: Callable[[str], str]) -> str:
    versions = dict.fromkeys(filter(None, (review.old_version, review.new_version)))
    return " " + " -> ".join(map(quote, versions)) if versions else ""


def _conclusion(review: Review) -> str:
    state = "is looser" if review.loosened else "may be looser"
    if review.accepted:
        return f"The contract {state}, and its major version rose."
    advice = f" Once its consumers agree, set `version: {review.next_major}.0.0`." if review.versioned else ""
    return f"The contract {state}, and its major version did not rise.{advice}"
