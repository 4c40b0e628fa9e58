"""Checks a contract file, an ODCS file or bare DQDL, and compiles it to the attributes of a `Contract`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from dqgate import dqdl
from dqgate.contract.columns import compile_columns, presence_rule, read_column
from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.keys import CONTRACT_KEYS, OWNER_KEYS, check_file_version
from dqgate.contract.kinds import read_keys, wrong
from dqgate.contract.nested import field_of, is_nested, nested_fields
from dqgate.contract.odcs.translation import SETTINGS, translate
from dqgate.contract.parts import Column, CompiledRule
from dqgate.contract.rule_list import ReadFile, RuleList
from dqgate.contract.variables import Variables, fill_variables
from dqgate.dqdl.parser import read_text
from dqgate.errors import Location
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Owners


def read_file(path: Path) -> str:
    return read_text(path)[0]


def read_document(path: Path, read: ReadFile) -> Node:
    # Imported here, so that checking a bare .dqdl file does not pay for YAML.
    from dqgate.contract.yaml_file import read_yaml

    return read_yaml(read(path), str(path))


def is_odcs(document: Node) -> bool:
    return "apiVersion" in document.entries or "kind" in document.entries


def read_contract_file(
    path: Path, read: ReadFile, odcs_options: Mapping[str, Any], allow_rule_types: Sequence[str] = ()
) -> dict[str, Any]:
    if path.suffix.lower() == ".dqdl":
        message = (
            "Rules alone are no contract: nothing says what happens on a breach. "
            f"Write one with `name`, `owners`, `on_failure` and `rules: {path.name}`."
        )
        refuse(Location(str(path)), "not-a-contract", message)
    document = read_document(path, read)
    variables = odcs_options.get("variables", {})
    if is_odcs(document):
        translation = translate(document, allow_rule_types=allow_rule_types, **odcs_options)
        document = _with_variables(translation.document(), variables, SETTINGS)
        attributes = read_contract(document, path.parent, read, allow_rule_types)
        return attributes | {"path": path, "clauses": translation.clauses}
    for option in odcs_options.keys() - {"variables"}:
        raise InputError(f"`{option}` applies only to ODCS files, and {path} is a dqgate contract.")
    document = _with_variables(document, variables, document.entries)
    return read_contract(document, path.parent, read, allow_rule_types) | {"path": path}


def _with_variables(document: Node, variables: Variables, keys: Collection[str]) -> Node:
    """Fills in the variables under these keys. Those of `deploy` are left to whoever deploys the contract."""
    if not isinstance(document.value, dict):
        return document
    problems = Problems()
    filled = {
        key: fill_variables(node, variables, problems, (key,), is_deployed="deploy" in document.entries)
        for key, node in document.entries.items()
        if key in keys and key != "deploy"
    }
    problems.raise_any()
    return replace(document, value=document.value | filled)


def read_rules_file(path: Path, read: ReadFile, allow_rule_types: Sequence[str]) -> dict[str, Any]:
    """Reads bare DQDL as a contract with Glue's defaults."""
    problems = Problems()
    listed = RuleList(path.parent, read, allow_rule_types, problems)
    listed.add_ruleset(read(path), str(path), {})
    problems.raise_any()
    return {
        "name": path.stem,
        "owners": Owners(gatekeeper=""),
        "on_failure": "fail_without_loading",
        "allow_rule_types": tuple(allow_rule_types),
        "columns": {},
        "lint_ignore": {},
        "metadata": {},
        "rules": tuple(listed.rules),
        "analyzers": tuple(listed.analyzers),
        "path": path,
        "rule_files": (path,),
        "_places": {"": Location(str(path))},
    }


def read_contract(
    document: Node, folder: Path, read_file: ReadFile, allow_rule_types: Sequence[str] = ()
) -> dict[str, Any]:
    if not isinstance(document.value, dict):
        message = (
            f"A contract is a mapping with `name`, `owners` and `on_failure`, not {document.describe()}."
        )
        refuse(document.location, "not-a-contract", message)
    check_file_version(document)
    problems = Problems()
    values = read_keys("contract", document, CONTRACT_KEYS, problems)
    values.pop("deploy", None)
    if "verdict_max_age" in values:
        values["verdict_max_age"] = timedelta(seconds=values["verdict_max_age"])
    owners: dict[str, Any] = {}
    if "owners" in values:
        with problems:
            owners = read_keys("owners", values["owners"], OWNER_KEYS, problems)

    column_nodes = _column_nodes(values.get("columns"), problems)
    columns: dict[str, Column] = {}
    for name, node in column_nodes.items():
        with problems:
            columns[name] = read_column(name, node)

    values["allow_rule_types"] = (*values.get("allow_rule_types", ()), *allow_rule_types)
    listed = RuleList(folder, read_file, values["allow_rule_types"], problems)
    if "rules" in values:
        listed.add_rules(values["rules"])
    if "analyzers" in values:
        listed.add_analyzers(values["analyzers"])
    rules = [*compile_columns(columns, column_nodes), *listed.rules]
    fields = nested_fields(columns)
    if all(field_of(rule, fields) for rule in rules):
        rules += _presence_rules(columns, column_nodes)

    if values.get("on_failure") not in (None, "write_audit_publish"):
        message = "`scope: table` needs `on_failure: write_audit_publish`. Remove it, or change the action."
        for rule in rules:
            if rule.scope == "table":
                problems.add(rule.location, "scope-needs-branch", message)
    problems.raise_any()
    if not rules and not listed.analyzers:
        refuse(
            document.location, "empty-contract", "The contract promises nothing. Add `columns` or `rules`."
        )
    dqdl.check_limits(dqdl.Ruleset(tuple(rule.tree for rule in rules), tuple(listed.analyzers)))

    places = {key: node.place for key, node in document.entries.items()}
    places |= {f"columns.{name}": node.place for name, node in column_nodes.items()}
    if "lint_ignore" in values:
        places |= {
            f"lint_ignore.{code}": reason.place
            for code, reason in document.entries["lint_ignore"].entries.items()
        }
    return (
        {"lint_ignore": {}, "metadata": {}}
        | values
        | {
            "owners": Owners(**owners),
            "columns": columns,
            "rules": tuple(rules),
            "analyzers": tuple(listed.analyzers),
            "rule_files": tuple(listed.files),
            "_places": places | {"": document.location},
            "_document": document,
        }
    )


def _presence_rules(columns: Mapping[str, Column], nodes: Mapping[str, Node]) -> list[CompiledRule]:
    """Returns rules that the columns exist, for a contract that would otherwise send Glue no rule.

    Such a contract has only types and nested fields, which dqgate checks itself. Its columns are all optional,
    so an absent one only warns.
    """
    rules = [
        presence_rule(name, replace(column, severity="warn"), nodes[name].place)
        for name, column in columns.items()
        if not is_nested(name, column)
    ]
    if nodes and not rules:
        place = next(iter(nodes.values())).place
        rules = [
            CompiledRule(dqdl.parse_rule("ColumnCount > 0", at=place), "error", "batch", place, "columns")
        ]
    return rules


def _column_nodes(node: Node | None, problems: Problems) -> dict[str, Node]:
    if node is None:
        return {}
    if not isinstance(node.value, dict):
        with problems:
            wrong("columns", node, "a mapping from names to shorthand, such as `id: {type: long}`")
        return {}
    seen: dict[str, str] = {}
    for name, entry in node.value.items():
        if seen.setdefault(name.lower(), name) != name:
            message = f"Spark ignores letter case, so `{name}` is `{seen[name.lower()]}` again. Keep one."
            problems.add(entry.place, "duplicate-key", message)
    return node.value
