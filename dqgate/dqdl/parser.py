"""Parses text or a file into a syntax tree, or raises a ContractError that lists every mistake."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from dqgate.dqdl import document, limits
from dqgate.dqdl.nodes import NOWHERE, Analyzer, AnyRule, Ruleset
from dqgate.dqdl.printer import emit
from dqgate.dqdl.source import SourceText
from dqgate.errors import ContractError, Finding, Location
from dqgate_runtime.errors import InputError

_MAX_BYTES = 1024 * 1024


def parse(text: str, *, file: str = "<rules>", allow_rule_types: Iterable[str] = ()) -> Ruleset:
    """Reads a document: `Rules = [ ... ]` and whatever goes with it."""
    source = SourceText(text, Location(file), frozenset(allow_rule_types))
    ruleset = document.read_document(source)
    _raise_errors(source)
    check_limits(ruleset)
    return ruleset


def parse_file(path: str | os.PathLike[str], *, allow_rule_types: Iterable[str] = ()) -> Ruleset:
    """Reads a .dqdl file."""
    text, _ = read_text(path)
    return parse(text, file=os.fspath(path), allow_rule_types=allow_rule_types)


def parse_rule(text: str, *, at: Location = NOWHERE, allow_rule_types: Iterable[str] = ()) -> AnyRule:
    """Reads one rule, whose text starts at `at`."""
    source = SourceText(text, at, frozenset(allow_rule_types))
    rule = document.read_rule(source)
    _raise_errors(source)
    assert rule is not None
    return rule


def parse_analyzer(text: str, *, at: Location = NOWHERE, allow_rule_types: Iterable[str] = ()) -> Analyzer:
    """Reads one analyzer, whose text starts at `at`."""
    source = SourceText(text, at, frozenset(allow_rule_types))
    analyzer = document.read_analyzer(source)
    _raise_errors(source)
    assert analyzer is not None
    return analyzer


def check_limits(ruleset: Ruleset) -> None:
    """Raises ContractError if Glue would refuse the emitted ruleset for its size."""
    if len(ruleset.rules) > limits.MAX_RULES:
        raise ContractError(
            [limits.too_large(limits.TOO_MANY_RULES, ruleset.rules[limits.MAX_RULES].location)]
        )
    if len(emit(ruleset)) > limits.MAX_CHARACTERS:
        last = (ruleset.analyzers or ruleset.rules)[-1]
        raise ContractError([limits.too_large(limits.TOO_LONG, last.location)])


def read_text(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Returns a file's text, with its line ends as they are, and its encoding: UTF-8, UTF-16 or UTF-32."""
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise ContractError([limits.too_large(f"The file is over 1 MB. {limits.TOO_LONG}", Location(name))])
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_utf8(name, error.object[: error.start].decode(encoding, "ignore")) from None
    if "\0" in text:
        raise _not_utf8(name, text[: text.index("\0")])
    return text, encoding


def _not_utf8(name: str, before: str) -> ContractError:
    location = SourceText(before, Location(name)).locate(len(before))
    return ContractError(
        [Finding("encoding", "error", "This is not UTF-8 text. Save the file as UTF-8.", location)]
    )


def _raise_errors(source: SourceText) -> None:
    errors = [finding for finding in source.findings if finding.level == "error"]
    if errors:
        raise ContractError(
            sorted(errors, key=lambda finding: (finding.location.line, finding.location.column))
        )
