"""From a file of any of the three kinds to the attributes of a `Contract`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.odcs.translation import SETTINGS, translate
from dqgate.contract.reader import read_contract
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
        key: fill_variables(node, variables, problems, (key,))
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
