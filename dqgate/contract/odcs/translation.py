"""From one table of an ODCS file to the document of a dqgate contract."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from dqgate.contract.document import Node, Problems, from_python, refuse
from dqgate.contract.keys import ACTIONS, CONTRACT_KEYS, OWNER_KEYS, SEVERITIES
from dqgate.contract.kinds import items, read_text, spell_choices, wrong
from dqgate.contract.odcs.draft import TableDraft
from dqgate.contract.odcs.properties import add_properties
from dqgate.contract.odcs.quality import add_quality, add_service_levels
from dqgate.contract.odcs.queries import PLACEHOLDERS
from dqgate.contract.odcs.relationships import add_relationships
from dqgate.contract.odcs.vocabulary import (
    entries_of,
    listed,
    physical_name,
    property_name,
    read_custom,
    text_of,
)
from dqgate.contract.parts import Clause
from dqgate.contract.variables import VARIABLE, Filler, Variables
from dqgate.errors import Location

_NATIVE = ("name", "version", "description", "owners", "columns", "rules")
SETTINGS = tuple(key for key in CONTRACT_KEYS if key not in _NATIVE)
"""The contract's keys that ODCS can hold only as custom properties."""
NO_GATEKEEPER = "unassigned"

# dqgate does not act on these, so a variable in them need not be known. DQDL is passed on as it is.
_UNUSED_KEYS = """description servers support roles price tags examples context synonyms implementation
    authoritativeDefinitions customProperties transformLogic transformDescription transformSourceObjects"""
_UNUSED = frozenset(_UNUSED_KEYS.split())


@dataclass(frozen=True)
class TranslatedTable:
    keys: dict[str, Node]
    clauses: tuple[Clause, ...]
    location: Location

    def document(self, *, if_no_action: str | None = None) -> Node:
        action = (
            self.keys["on_failure"] if self.keys["on_failure"].value else Node(if_no_action, self.location)
        )
        return Node(self.keys | {"on_failure": action}, self.location)


def table_names(root: Node) -> list[str]:
    return [text_of(table, "name") or "" for table in listed(root.entries, "schema")]


def tables_to_read(root: Node, table: str | None) -> Sequence[str | None]:
    """Returns the table that was asked for, or else all. For a file with none, `translate` gives the reason."""
    return [table] if table or not table_names(root) else table_names(root)


def translate(
    root: Node,
    *,
    on_failure: str | None = None,
    gatekeeper: str | None = None,
    table: str | None = None,
    allow_unsupported: Collection[str] = (),
    variables: Variables | None = None,
    allow_rule_types: Sequence[str] = (),
    needs_action: bool = True,
) -> TranslatedTable:
    _check_kind(root)
    problems = Problems()
    root = with_variables(root, variables or {}, problems)
    problems.raise_any()
    chosen = _choose_table(root, table)
    keys = (*SETTINGS, *OWNER_KEYS, "allow_unsupported", "columns")
    custom = read_custom(root, keys) | read_custom(chosen, keys)
    given = {"on_failure": on_failure, "gatekeeper": gatekeeper}
    custom |= {key: Node(value, root.location) for key, value in given.items() if value}

    asked = [allow_unsupported] if isinstance(allow_unsupported, str) else list(allow_unsupported)
    allowed = (*asked, *_names(custom, "allow_unsupported"))
    draft = TableDraft(
        root, chosen, (*_names(custom, "allow_rule_types"), *allow_rule_types), problems, allowed
    )
    for step in (add_properties, _add_table_quality, add_relationships, add_service_levels):
        with problems:
            step(draft)
    _check_unsupported(draft)
    if "columns" in custom:
        if not isinstance(custom["columns"].value, dict):
            wrong(property_name("columns"), custom["columns"], "a mapping from names to shorthand")
        draft.columns |= custom["columns"].entries
    if needs_action and "on_failure" not in custom:
        message = (
            f"ODCS does not say what happens on a breach. Add the custom property `{property_name('on_failure')}`, "
            f"or pass `on_failure=` or `--on-failure`: {spell_choices(ACTIONS)}."
        )
        problems.add(root.location, "missing-key", message)
    problems.raise_any()

    if not (draft.columns or draft.rules or draft.analyzers or "analyzers" in custom):
        message = (
            f"Nothing in `{draft.name}` can be enforced. Give the table `properties` or `quality` rules."
        )
        refuse(chosen.location, "empty-contract", message)

    title = root.entries.get("name") if len(draft.tables) == 1 and text_of(root, "name") else None
    document = {
        "name": replace(title, value=" ".join(str(title.value).split())) if title else chosen.entries["name"],
        "version": root.entries["version"],
        "description": text_of(chosen, "description") or text_of(root.entries.get("description"), "purpose"),
        "owners": _owners(root, custom),
        **{key: custom.get(key) for key in SETTINGS if key != "analyzers"},
        "columns": _needed_columns(draft) or None,
        "rules": draft.rules or None,
        "analyzers": [*(items(custom["analyzers"]) if "analyzers" in custom else ()), *draft.analyzers]
        or None,
    }
    clauses = sorted(draft.clauses, key=lambda clause: (clause.location.line, clause.location.column))
    return TranslatedTable(
        {key: from_python(value, root.location) for key, value in document.items()},
        tuple(clauses),
        root.location,
    )


def _check_kind(root: Node) -> None:
    version = root.entries.get("apiVersion")
    if version and not read_text("apiVersion", version).startswith("v3."):
        wrong("apiVersion", version, "a version 3 of ODCS, such as `v3.1.0`")
    entries = entries_of("contract", root, required=["apiVersion", "kind", "id", "version"])
    if entries["kind"].value != "DataContract":
        wrong("kind", entries["kind"], "`DataContract`")


def _choose_table(root: Node, name: str | None) -> Node:
    tables, names = listed(root.entries, "schema"), table_names(root)
    place = root.entries.get("schema", root).place
    if not tables:
        refuse(
            place,
            "empty-contract",
            "The file describes no table, so there is nothing to enforce. Add `schema`.",
        )
    matching = [
        candidate
        for candidate in tables
        if name in (None, text_of(candidate, "name"), physical_name(candidate))
    ]
    if len(matching) != 1:
        problem = (
            f"The file has no table `{name}`."
            if name and not matching
            else f"The file has {len(tables)} tables."
        )
        choices = (
            spell_choices(names)
            if len(names) <= 10
            else f"{', '.join(f'`{table}`' for table in names[:10])} ..."
        )
        refuse(place, "odcs-table", f"{problem} Choose one with `table=` or `--table`: {choices}.")
    entries_of("table", matching[0], required=["name"])
    return matching[0]


def _names(custom: Mapping[str, Node], key: str) -> list[str]:
    return [read_text(property_name(key), item) for item in items(custom[key])] if key in custom else []


def _add_table_quality(draft: TableDraft) -> None:
    add_quality(draft, draft.table, draft.name)


def _check_unsupported(draft: TableDraft) -> None:
    for clause in draft.clauses:
        if (
            clause.status == "unsupported"
            and clause.blocking
            and clause.name not in draft.allowed_unsupported
        ):
            message = (
                f"`{clause.name}` cannot be enforced. {clause.detail} To go on without it, name it in "
                f"`allow_unsupported=`, `--allow-unsupported` or the custom property `dqgateAllowUnsupported`."
            )
            draft.problems.add(clause.location, "odcs-unsupported", message)


def _needed_columns(draft: TableDraft) -> dict[str, Node]:
    """Returns the columns, less those that only have to exist and that a rule of no lower severity names."""

    def is_covered(name: str, node: Node) -> bool:
        severity = (text_of(node, "severity") or "error").lower()
        graver = SEVERITIES[SEVERITIES.index(severity) :] if severity in SEVERITIES else ()
        return node.entries.keys() <= {"severity", "description"} and any(
            (name, level) in draft.checked for level in graver
        )

    return {name: node for name, node in draft.columns.items() if not is_covered(name, node)}


def _owners(root: Node, custom: Mapping[str, Node]) -> dict[str, object]:
    team = root.entries.get("team")
    # Up to ODCS 3.0 the team is the list of its members.
    members = (
        team.value
        if team and isinstance(team.value, list)
        else listed(team.entries, "members")
        if team
        else []
    )
    active = [member for member in members if "dateOut" not in member.entries]
    leads = [member for member in active if "owner" in (text_of(member, "role") or "").lower()]
    name = text_of(team, "name") or next((text_of(member, "username") for member in (*leads, *active)), None)
    owners: dict[str, object] = {"producer": name, "gatekeeper": name or NO_GATEKEEPER}
    return owners | {key: custom[key] for key in OWNER_KEYS if key in custom}


def with_variables(node: Node, values: Variables, problems: Problems, key: str = "") -> Node:
    def fill(found: re.Match[str]) -> str:
        if key == "query" and found[1] in PLACEHOLDERS:
            return found[0]
        return Filler(node, values, problems, "odcs-variable").value(found)

    if key in _UNUSED or node.value is None:
        return node
    if isinstance(node.value, str):
        return replace(node, value=VARIABLE.sub(fill, node.value))
    if isinstance(node.value, list):
        return replace(node, value=[with_variables(item, values, problems, key) for item in node.value])
    return replace(
        node, value={k: with_variables(entry, values, problems, k) for k, entry in node.value.items()}
    )
