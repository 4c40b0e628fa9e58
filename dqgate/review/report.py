"""Prints reviews for a terminal, a program or a pull request."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence

from dqgate.review.changes import KINDS, Change, ChangeKind, Review
from dqgate.terminal import code_span, one_line

_NO_CHANGE = "No change in meaning."
_HEADINGS: dict[ChangeKind, tuple[str, str]] = {
    "loosened": ("Loosened", "must agree"),
    "tightened": ("Tightened", "must agree"),
    "changed": ("Changed, and dqgate cannot tell which way", "should look"),
}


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
