"""Reads `rules` and `analyzers`, with the .dqdl files that they name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqgate import dqdl
from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.keys import FILE_KEYS, RULE_KEYS, SCOPE, SEVERITY
from dqgate.contract.kinds import items, read_keys, read_text
from dqgate.contract.parts import CompiledRule
from dqgate.errors import ContractError, Location
from dqgate_runtime.errors import InputError

ReadFile = Callable[[Path], str]
"""Gives a file's text or raises InputError. `dqgate diff` has one that reads from a git revision."""

_OWN_LABELS = {"severity": SEVERITY, "scope": SCOPE}
WHOLE_RULESET = re.compile(r"^\s*(Rules|Analyzers)\s*=\s*\[", re.MULTILINE)


class RuleList:
    """Collects a contract's DQDL rules and analyzers, and the files that they came from."""

    def __init__(self, folder: Path, read_file: ReadFile, allowed: Sequence[str], problems: Problems) -> None:
        self.rules: list[CompiledRule] = []
        self.analyzers: list[dqdl.Analyzer] = []
        self.files: list[Path] = []
        self._folder = folder
        self._read_file = read_file
        self._allowed = allowed
        self._problems = problems

    def add_rules(self, node: Node) -> None:
        with self._problems:
            if isinstance(node.value, str) and WHOLE_RULESET.search(node.value):
                self.add_ruleset("\n" * (node.location.line - 1) + node.value, node.location.file, {})
            else:
                for entry in items(node):
                    with self._problems:
                        self._add_entry(entry)

    def add_analyzers(self, node: Node) -> None:
        for entry in items(node):
            with self._problems:
                text = read_text("analyzers", entry)
                self.analyzers.append(
                    dqdl.parse_analyzer(text, at=entry.location, allow_rule_types=self._allowed)
                )

    def add_ruleset(self, text: str, file: str, options: Mapping[str, Any]) -> None:
        ruleset = dqdl.parse(text, file=file, allow_rule_types=self._allowed)
        self.analyzers += ruleset.analyzers
        for tree in ruleset.rules:
            with self._problems:
                labelled = replace(tree, labels=tuple(ruleset.labels_of(tree).items()))
                self._add(labelled, {**options, **_own_labels(labelled)})

    def _add_entry(self, entry: Node) -> None:
        if isinstance(entry.value, str):
            names_file = entry.value.strip().lower().endswith(".dqdl")
            entry = Node({"file" if names_file else "rule": entry}, entry.location)
        if isinstance(entry.value, dict) and any('"' in key for key in entry.value):
            message = "YAML took this rule for a mapping, because it holds `: `. Put it in single quotes."
            refuse(entry.location, "bad-value", message)
        keys = FILE_KEYS if "file" in entry.entries else RULE_KEYS
        options = read_keys("rules", entry, keys, self._problems)
        if "file" in options:
            self._add_file(options["file"], entry.entries["file"].location, options)
        elif "rule" in options:
            at = entry.entries["rule"].location
            tree = dqdl.parse_rule(options["rule"], at=at, allow_rule_types=self._allowed)
            labels = _own_labels(tree)
            for key, value in labels.items():
                if options.get(key, value) != value:
                    message = f"The rule's label says `{value}`, and `{key}` says `{options[key]}`. Keep one."
                    refuse(entry.entries[key].place, "bad-value", message)
            self._add(tree, options | labels)

    def _add_file(self, name: str, where: Location, options: Mapping[str, Any]) -> None:
        # A contract written on Windows is synthesized on Linux too.
        path = Path(os.path.normpath(self._folder / name.strip().replace("\\", "/")))
        try:
            text = self._read_file(path)
        except ContractError:
            raise
        except InputError as error:
            refuse(where, "unreadable-file", f"{error} Paths start from the contract's own folder.")
        self.files.append(path)
        self.add_ruleset(text, str(path), options)

    def _add(self, tree: dqdl.AnyRule, options: Mapping[str, Any]) -> None:
        _refuse_inner_labels(tree)
        theirs = tuple(label for label in tree.labels if label[0].lower() not in _OWN_LABELS)
        self.rules.append(
            CompiledRule(
                replace(tree, labels=theirs),
                options.get("severity", "error"),
                options.get("scope", "batch"),
                tree.location,
                description=options.get("description"),
                batch_only=options.get("scope") == "batch",
            )
        )


def _own_labels(tree: dqdl.AnyRule) -> dict[str, str]:
    return {
        key.lower(): _OWN_LABELS[key.lower()].read(key, Node(value, tree.location))
        for key, value in tree.labels
        if key.lower() in _OWN_LABELS
    }


def _refuse_inner_labels(tree: dqdl.AnyRule) -> None:
    for part in tree.operands if isinstance(tree, dqdl.Composite) else ():
        for key in _own_labels(part):
            message = f"A composite has one {key}. Label the whole of it: `((...) and (...)) labels=[...]`."
            refuse(part.location, "bad-value", message)
        _refuse_inner_labels(part)
