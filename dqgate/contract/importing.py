"""Makes the files that `dqgate import` writes. What only the user can decide is left blank."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

from dqgate.contract.document import refuse
from dqgate.contract.glue_script import find_rulesets
from dqgate.contract.keys import ACTIONS
from dqgate.contract.odcs.translation import NO_GATEKEEPER, tables_to_read, translate
from dqgate.contract.parts import Clause
from dqgate.contract.reader import is_odcs, read_contract, read_document, read_file
from dqgate.contract.yaml_file import write_yaml
from dqgate.errors import Finding, Location

_BLANKS = {
    "owners": "owners:\n  gatekeeper:  # Required: who decides on stopping and on overrides.\n",
    "on_failure": f"# Required: {' | '.join(ACTIONS)}\non_failure:\n",
}

# The `additional_options` of an evaluation that change what its rules mean, with the contract's key and value.
_GLUE_OPTIONS = {
    "compositeRuleEvaluation.method": ("composite", "row"),
    "rowLevelConfiguration.filteredRowLabel": ("filtered_rows", "skipped"),
}


@dataclass(frozen=True)
class Imported:
    """The files of one drafted contract."""

    files: Mapping[str, str]
    """Text by file name. The contract comes first."""
    blanks: Sequence[str]
    """The keys that the user still has to fill in."""
    clauses: Sequence[Clause] = ()


def from_glue_ruleset(
    ruleset: Mapping[str, Any], *, on_failure: str | None = None, gatekeeper: str | None = None
) -> Imported:
    """Drafts a contract from the answer of GetDataQualityRuleset, keeping the text and its comments."""
    target = ruleset.get("TargetTable")
    table = f", which checks {target['DatabaseName']}.{target['TableName']}" if target else ""
    keys = {"description": ruleset.get("Description") or None}
    notes = [f"From the Glue ruleset {ruleset['Name']}{table}."]
    return _with_rules_file(ruleset["Name"], ruleset["Ruleset"], keys, notes, on_failure, gatekeeper)


def from_rules_file(path: Path, *, on_failure: str | None = None, gatekeeper: str | None = None) -> Imported:
    """Drafts a contract around a `.dqdl` file, keeping the text and its comments."""
    return _with_rules_file(path.stem, read_file(path), {}, [f"From {path.name}."], on_failure, gatekeeper)


def from_glue_script(
    path: Path, *, on_failure: str | None = None, gatekeeper: str | None = None
) -> tuple[list[Imported], list[Finding]]:
    """Returns a contract for each ruleset that a script evaluates, and what could not be read."""
    rulesets, unread = find_rulesets(path)
    imported = []
    for position, ruleset in enumerate(rulesets, start=1):
        labels = [other.label for other in rulesets]
        label = ruleset.label if ruleset.label and labels.count(ruleset.label) == 1 else str(position)
        notes = [f"From the script {path.name}, line {ruleset.line}."]
        if ruleset.options is None:
            message = "`additional_options` cannot be read. Set `composite` and `filtered_rows` to match it."
            unread.append(Finding("script-ruleset", "warning", message, Location(str(path), ruleset.line)))
            notes.append(message)
        if ruleset.context:
            notes.append(
                f"To enforce it without changing the job: JobContract(..., evaluation_context={ruleset.context!r})"
            )
        keys = {
            key: setting
            for option, (key, setting) in _GLUE_OPTIONS.items()
            if str((ruleset.options or {}).get(option)).lower() == setting
        }
        name = path.stem if len(rulesets) == 1 else f"{path.stem}_{label}"
        imported.append(_with_rules_file(name, dedent(ruleset.text), keys, notes, on_failure, gatekeeper))
    return imported, unread


def _with_rules_file(
    name: str,
    rules: str,
    settings: Mapping[str, Any],
    notes: Sequence[str],
    on_failure: str | None,
    gatekeeper: str | None,
) -> Imported:
    stem = file_stem(name)
    keys = {
        "name": name,
        "version": "1.0.0",
        **settings,
        "owners": {"gatekeeper": gatekeeper} if gatekeeper else None,
        "on_failure": on_failure,
        "rules": f"{stem}.dqdl",
    }
    rules = re.sub(r"\r\n?", "\n", rules).strip() + "\n"
    return Imported({f"{stem}.yaml": contract_text(keys, notes), f"{stem}.dqdl": rules}, blanks(keys))


def contract_text(keys: Mapping[str, Any], notes: Sequence[str]) -> str:
    comments = (f"# {' '.join(note.split())}\n" for note in notes)
    parts = (
        _BLANKS.get(key, "") if value is None else write_yaml({key: value}) for key, value in keys.items()
    )
    return "".join((*comments, *parts))


def blanks(keys: Mapping[str, Any]) -> list[str]:
    return [key for key in _BLANKS if keys[key] is None]


def file_stem(name: str) -> str:
    """Turns a name into a file name that stays in its folder."""
    return re.sub(r"[^\w-]+", "_", name).strip("_-")[:100] or "contract"


def from_odcs_file(path: Path, options: Mapping[str, Any]) -> list[Imported]:
    """Returns a contract for each table, or for the one that `options` names."""
    root = read_document(path, read_file)
    if not is_odcs(root):
        refuse(root.location, "not-odcs", "This is not an ODCS file: it has no `apiVersion` and no `kind`.")
    imported = []
    for table in tables_to_read(root, options.get("table")):
        translation = translate(root, **{**options, "table": table}, needs_action=False)
        keys: dict[str, Any] = {key: node if node.value else None for key, node in translation.keys.items()}
        # Checked under the one action that allows everything, since none may be chosen yet.
        checked = read_contract(
            translation.document(if_no_action="write_audit_publish"), path.parent, read_file
        )
        if checked["owners"].gatekeeper == NO_GATEKEEPER and not checked["owners"].consumers:
            keys["owners"] = None
        dropped = [
            f"Not enforced: {clause.name}. {clause.detail}"
            for clause in translation.clauses
            if clause.status == "unsupported"
        ]
        text = contract_text(keys, [f"From the ODCS file {path.name}.", *dropped])
        imported.append(
            Imported({f"{file_stem(checked['name'])}.yaml": text}, blanks(keys), translation.clauses)
        )
    return imported


def account_of(clauses: Sequence[Clause]) -> str:
    counts = Counter(clause.status for clause in clauses)
    lines = [f"{clause.status:<13}  {clause.name}: {' '.join(clause.detail.split())}" for clause in clauses]
    totals = ", ".join(
        f"{counts[status]} {status}" for status in ("enforced", "informational", "unsupported")
    )
    return "\n".join([*lines, f"Clauses: {totals}."])
