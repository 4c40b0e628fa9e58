"""The JSON Schemas with which an editor completes a contract and `dqgate.yaml`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dqgate.contract.keys import CONTRACT_KEYS
from dqgate.contract.kinds import Key, schema_of, unread
from dqgate.project.keys import CONSTRUCTS, deploy_keys, schema_with_nulls, source
from dqgate.project.project import project_keys

_VARIABLE = {"$ref": "#/definitions/variable"}


def contract_schema() -> dict[str, Any]:
    forms = unread({"anyOf": [schema_with_nulls(deploy_keys(construct)) for construct in CONSTRUCTS]})
    return _schema(
        "dqgate contract", CONTRACT_KEYS | {"deploy": Key(forms, CONTRACT_KEYS["deploy"].description)}
    )


def project_schema() -> dict[str, Any]:
    return _schema("dqgate project", project_keys())


def _schema(title: str, keys: Mapping[str, Key]) -> dict[str, Any]:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        **_with_variables(schema_of(keys)),
        "definitions": {
            "variable": {"type": "string", "pattern": r"\$\{[A-Za-z_]"},
            "source": _with_variables(source().schema),
        },
    }


def _with_variables(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Changes a schema so that `${NAME}` may stand for any number, boolean, choice or patterned text."""
    changed = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), Mapping):
            changed[key] = _with_variables(schema[key])
    if "properties" in schema:
        changed["properties"] = {name: _with_variables(part) for name, part in schema["properties"].items()}
    if "anyOf" in schema:
        changed["anyOf"] = [_with_variables(part) for part in schema["anyOf"]]
    if "enum" in schema or "pattern" in schema or schema.get("type") in ("boolean", "integer", "number"):
        described = {"description": changed.pop("description")} if "description" in changed else {}
        return described | {"anyOf": [changed, _VARIABLE]}
    return changed
