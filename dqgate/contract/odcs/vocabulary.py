"""The words of ODCS 3.0 to 3.2: its keys, its types, and the `customProperties` that dqgate adds.

A misspelt key would drop a promise in silence, so each is checked. What ODCS has no field for, such as the
failure action, travels in `customProperties`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from dqgate.contract.document import Node, refuse
from dqgate.contract.kinds import choice, wrong
from dqgate.errors import ContractError, Finding
from dqgate_runtime.errors import did_you_mean

ENGINE = "dqdl"
"""The `engine` of a custom quality rule that is written in DQDL."""

OPERATORS = {
    "mustBe": "=",
    "mustNotBe": "!=",
    "mustBeGreaterThan": ">",
    "mustBeGreaterOrEqualTo": ">=",
    "mustBeLessThan": "<",
    "mustBeLessOrEqualTo": "<=",
    "mustBeBetween": "within",
    "mustNotBeBetween": "outside",
}

#: The severities that datacontract-cli does not block on.
MILD_SEVERITIES = ("info", "warning", "warn", "low", "minor", "trivial")

_ANNOTATIONS = "id name description tags customProperties authoritativeDefinitions"
_ELEMENT = f"{_ANNOTATIONS} physicalType physicalName logicalType businessName deprecated synonyms quality"
_KEYS = {
    "contract": f"""{_ANNOTATIONS} version kind apiVersion tenant status servers dataProduct domain context
        schema support price team roles slaDefaultElement slaProperties contractCreatedTs""",
    "table": f"{_ELEMENT} dataGranularityDescription properties relationships context",
    "property": f"""{_ELEMENT} primaryKey primaryKeyPosition logicalTypeOptions required unique semanticType
        partitioned partitionKeyPosition classification encryptedName transformSourceObjects transformLogic
        transformDescription examples enum criticalDataElement relationships properties items map""",
    "quality rule": f"""{_ANNOTATIONS} businessImpact dimension method schedule scheduler severity type unit
        metric rule arguments query engine implementation validValues {" ".join(OPERATORS)}""",
    "arguments": "validValues pattern missingValues properties",
    "relationship": "id type from to customProperties",
    "service level": f"{_ANNOTATIONS} property value valueExt unit element driver scheduler schedule",
    "logicalTypeOptions": """minLength maxLength pattern format minimum maximum exclusiveMinimum
        exclusiveMaximum multipleOf timezone defaultTimezone minItems maxItems uniqueItems required
        minProperties maxProperties dimensions elementType distanceMetric normalized embeddingModel
        embeddingModelVersion""",
}

_CUSTOM_PREFIX = "dqgate"

_SPARK_TYPES = {
    "string": "string", "integer": "long", "number": "double", "boolean": "boolean", "date": "date",
    "timestamp": "timestamp", "time": None, "object": None, "array": None, "map": None, "vector": None,
}  # fmt: skip
LOGICAL_TYPE = choice(*_SPARK_TYPES)

_PHYSICAL = {
    "string": r"string|text|n?(var)?char(acter)?( varying)?2?(\(.*\))?",
    "boolean": r"bool(ean)?",
    "int": r"int|integer|smallint|tinyint",
    "long": r"long|bigint",
    "float": r"float|real",
    "double": r"double( precision)?",
    "date": r"date",
    "timestamp": r"(timestamp|datetime).*",
}


def entries_of(what: str, node: Node, required: Collection[str] = ()) -> dict[str, Node]:
    """Returns the keys of one ODCS object. Raises ContractError for any that is unknown or missing."""
    if not isinstance(node.value, dict):
        wrong(what, node, "a mapping")
    known = _KEYS[what].split()
    findings = [
        Finding(
            "unknown-key", "error", f"ODCS has no `{key}` in {what!r}.{did_you_mean(key, known)}", entry.place
        )
        for key, entry in node.value.items()
        if key not in known
    ]
    if findings:
        raise ContractError(findings)
    for key in required:
        need(what, node, key)
    return node.entries


def need(what: str, node: Node, key: str) -> Node:
    if key not in node.entries:
        refuse(node.location, "missing-key", f"This ODCS {what} needs `{key}`. Add it.")
    return node.entries[key]


def listed(entries: dict[str, Node], key: str) -> list[Node]:
    """Returns the items under a key that takes a list. There are none if it is not set."""
    node = entries.get(key)
    if node is None:
        return []
    if not isinstance(node.value, list):
        wrong(key, node, "a list")
    return node.value


def text_of(node: Node | None, key: str) -> str | None:
    """Returns the text under a key that only describes, and so may be missing or of any shape."""
    value = node.entries[key].value if node and key in node.entries else None
    return value if isinstance(value, str) else None


def physical_name(node: Node) -> str:
    return text_of(node, "physicalName") or text_of(node, "name") or ""


def property_name(key: str) -> str:
    """Turns `on_failure` into `dqgateOnFailure`."""
    return _CUSTOM_PREFIX + key.title().replace("_", "")


def read_custom(node: Node, keys: Sequence[str]) -> dict[str, Node]:
    """Returns dqgate's custom properties by contract key. Case and separators are free: `dqgate.on_failure`."""
    known = {_squeezed(property_name(key)): key for key in keys}
    # The one that every contract needs may also go without the prefix.
    known |= {"onfailure": "on_failure"} if "on_failure" in keys else {}
    found = {}
    for item in listed(node.entries, "customProperties"):
        name = text_of(item, "property") or ""
        squeezed = _squeezed((_CUSTOM_PREFIX if text_of(item, "vendor") == _CUSTOM_PREFIX else "") + name)
        key = known.get(squeezed) or known.get(_squeezed(name))
        if key in found:
            refuse(item.location, "duplicate-key", f"`{name}` is set twice. Keep one of the two.")
        if key and "value" in item.entries:
            found[key] = item.entries["value"]
        elif key:
            refuse(item.location, "missing-key", f"`{name}` needs a `value`. Add it.")
        elif squeezed.startswith(_CUSTOM_PREFIX):
            hint = did_you_mean(name, map(property_name, keys))
            refuse(item.location, "unknown-key", f"dqgate has no custom property `{name}` here.{hint}")
    return found


def _squeezed(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def logical_type(spark_type: str) -> str:
    if spark_type in ("int", "long"):
        return "integer"
    return spark_type if spark_type in _SPARK_TYPES else "number"


def spark_type(node: Node, api_version: str) -> str | None:
    """Returns the physical type where it agrees with the logical one, or else the widest type of that kind."""
    logical = (
        LOGICAL_TYPE.read("logicalType", node.entries["logicalType"])
        if "logicalType" in node.entries
        else None
    )
    physical = _from_physical((text_of(node, "physicalType") or "").strip().lower())
    if physical and (
        logical in (None, logical_type(physical)) or (logical, logical_type(physical)) in _WITHIN
    ):
        return physical
    if logical == "date" and api_version.startswith("v3.0"):
        return None  # ODCS 3.0 has no timestamp type, so its `date` may be either.
    return _SPARK_TYPES[logical] if logical else None


_WITHIN = {("number", "integer"), ("date", "timestamp")}


def _from_physical(name: str) -> str | None:
    digits = re.fullmatch(r"(?:decimal|numeric|number) ?\( *([0-9]{1,2}) *(?:, *([0-9]{1,2}) *)?\)", name)
    if digits and max(1, int(digits[2] or 0)) <= int(digits[1]) <= 38:
        return f"decimal({digits[1]},{digits[2] or 0})"
    return next((spark for spark, spellings in _PHYSICAL.items() if re.fullmatch(spellings, name)), None)


def clause_name(node: Node, path: str) -> str:
    return text_of(node, "id") or text_of(node, "name") or path
