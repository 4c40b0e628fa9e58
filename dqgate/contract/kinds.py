"""The kinds of value that a key can take. Each reads a node, and describes itself in JSON Schema."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NoReturn

from dqgate.contract.document import Node, Problems, refuse
from dqgate_runtime.errors import did_you_mean

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = r"([0-9]{1,9}) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) *"


@dataclass(frozen=True)
class Kind:
    read: Callable[[str, Node], Any]
    """From the key's name and its node to a value. Raises ContractError."""
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class Key:
    kind: Kind
    description: str
    if_missing: str | None = None
    """Makes the key required, and says what to write."""


def wrong(key: str, node: Node, wanted: str, advice: str = "") -> NoReturn:
    refuse(node.location, "bad-value", f"`{key}` must be {wanted}, not {node.describe()}.{advice}")


def as_number(node: Node) -> Decimal | None:
    return Decimal(node.value) if isinstance(node.value, str) and _NUMBER.fullmatch(node.value) else None


def as_boolean(node: Node) -> bool | None:
    return _BOOLEANS.get(node.value.lower()) if isinstance(node.value, str) else None


def read_text(key: str, node: Node) -> str:
    if not isinstance(node.value, str):
        wrong(key, node, "text", " Put text that holds `: ` or starts with `[` or `{` in single quotes.")
    return node.value


def read_name(key: str, node: Node) -> str:
    # A no-break space comes with a name that was pasted from a wiki or a spreadsheet.
    name = re.sub(r"[^\S\r\n]", " ", read_text(key, node)).strip()
    if hidden := next((char for char in name if not char.isprintable() and char not in "\r\n"), None):
        called = unicodedata.name(hidden, "control character").lower()
        refuse(
            node.location,
            "bad-value",
            f"`{key}` holds an invisible {called} (U+{ord(hidden):04X}). Retype it.",
        )
    if not name or len(name) > 255 or not name.isprintable():
        wrong(key, node, "one line of 1 to 255 characters")
    return name


def read_boolean(key: str, node: Node) -> bool:
    value = as_boolean(node)
    if value is None:
        wrong(key, node, "`true` or `false`")
    return value


def read_count(key: str, node: Node) -> int:
    number = as_number(node)
    if number is None or number < 0 or number != number.to_integral_value():
        wrong(key, node, "a whole number, 0 or more")
    return int(number)


def _read_share(key: str, node: Node) -> float:
    number = as_number(node)
    if number is None or not 0 <= number <= 1:
        wrong(key, node, "a number from 0 to 1", " For 5%, write 0.05.")
    return float(number)


def _read_seconds(key: str, node: Node) -> int:
    text = node.value if isinstance(node.value, str) else ""
    spans = re.findall(_SPAN, text) if re.fullmatch(f"(?:{_SPAN})+", text) else []
    seconds = sum(int(amount) * _SECONDS[unit[0]] for amount, unit in spans)
    if not 0 < seconds <= 3650 * _SECONDS["d"]:
        wrong(key, node, "a length of time up to ten years, such as `90m`, `26h` or `7d`")
    return seconds


def spell_seconds(seconds: int) -> str:
    unit = next(unit for unit in "dhms" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def spell_choices(names: Iterable[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} or {last}" if others else last


def choice(*names: str) -> Kind:
    def read(key: str, node: Node) -> str:
        text = node.value if isinstance(node.value, str) else ""
        # Tools that speak YAML 1.1 rewrite `off` as `false`.
        spelt = "off" if as_boolean(node) is False else text.strip().lower()
        if spelt not in names:
            wrong(key, node, spell_choices(names), did_you_mean(text, names))
        return spelt

    return Kind(read, {"enum": list(names)})


def items(node: Node) -> list[Node]:
    """Returns a list's items. Anything else stands for a list of one."""
    return node.value if isinstance(node.value, list) else [node]


def list_of(item: Kind) -> Kind:
    def read(key: str, node: Node) -> tuple[Any, ...]:
        problems, values = Problems(), []
        for entry in items(node):
            with problems:
                values.append(item.read(key, entry))
        problems.raise_any()
        return tuple(values)

    return Kind(read, {"anyOf": [{"type": "array", "items": item.schema}, item.schema]})


def unread(schema: Mapping[str, Any]) -> Kind:
    """Returns a kind that leaves its node to be read later, as its meaning depends on other keys."""
    return Kind(lambda _, node: node, schema)


def read_keys(what: str, node: Node, keys: Mapping[str, Key], problems: Problems) -> dict[str, Any]:
    """Returns the values of the keys that are set and sound. What is wrong with the others goes to `problems`."""
    if not isinstance(node.value, dict):
        wrong(what, node, f"a mapping with keys such as `{next(iter(keys))}`")
    values, given = {}, node.entries
    for name, entry in node.value.items():
        if name not in keys:
            hint = did_you_mean(name, keys) or f" It takes {spell_choices(keys)}."
            problems.add(entry.place, "unknown-key", f"`{name}` is not a key of `{what}`.{hint}")
        elif name in given:
            with problems:
                values[name] = keys[name].kind.read(name, entry)
    for name, key in keys.items():
        if key.if_missing and name not in given:
            where = node.value.get(name, node).place
            problems.add(where, "missing-key", f"`{name}` is required. {key.if_missing}")
    return values


def schema_of(keys: Mapping[str, Key]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {
            name: {"description": key.description, **key.kind.schema} for name, key in keys.items()
        },
        "required": [name for name, key in keys.items() if key.if_missing],
        "additionalProperties": False,
    }


TEXT = Kind(read_text, {"type": "string"})
NAME = Kind(read_name, {"type": ["string", "number"], "minLength": 1, "maxLength": 255})
BOOLEAN = Kind(read_boolean, {"type": "boolean"})
COUNT = Kind(read_count, {"type": "integer", "minimum": 0})
SHARE = Kind(_read_share, {"type": "number", "minimum": 0, "maximum": 1})
SECONDS = Kind(_read_seconds, {"type": "string", "pattern": f"^(?:{_SPAN})+$"})
