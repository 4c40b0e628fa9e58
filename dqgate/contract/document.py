"""A contract before it is checked: values with their places, whether from YAML, ODCS or Python."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import NoReturn

from dqgate.errors import ContractError, Finding, Location
from dqgate_runtime.plan import DataFormat

_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,8}[1-9])?")


@dataclass(frozen=True)
class Node:
    """One value of a document, with its place in the file.

    A scalar is kept as text, as only its key can tell whether `NO` is a boolean, or `1.10` a number.
    """

    value: str | list[Node] | dict[str, Node] | None
    location: Location
    bare: bool = False
    """Not in quotes, and so possibly a number, a date or a boolean. With no value: left blank."""
    spelling: str = ""
    """How a YAML null was written, such as `NULL`."""
    key_location: Location | None = field(default=None, repr=False)

    @property
    def place(self) -> Location:
        """Where its key stands, if it has one."""
        return self.key_location or self.location

    @property
    def entries(self) -> dict[str, Node]:
        """The keys that have a value. Empty for anything but a mapping."""
        if not isinstance(self.value, dict):
            return {}
        return {key: node for key, node in self.value.items() if node.value is not None}

    def describe(self) -> str:
        if isinstance(self.value, str):
            return f"`{self.value if len(self.value) <= 60 else self.value[:57] + '...'}`"
        if isinstance(self.value, list):
            return f"a list of {len(self.value)}" if self.value else "an empty list"
        return "nothing" if self.value is None else "a mapping"


def refuse(location: Location, code: str, message: str) -> NoReturn:
    raise ContractError([Finding(code, "error", message, location)])


class Problems:
    """Gathers errors, so that the user hears of all of them at once. `with problems:` catches them."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []

    def add(self, location: Location, code: str, message: str) -> None:
        self.findings.append(Finding(code, "error", message, location))

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, ContractError):
            self.findings += error.findings
        return isinstance(error, ContractError)

    def raise_any(self) -> None:
        if self.findings:
            raise ContractError(
                sorted(
                    dict.fromkeys(self.findings), key=lambda finding: dataclasses.astuple(finding.location)
                )
            )


def from_python(value: object, location: Location) -> Node:
    """Returns the document that says the same as Python values. Nodes among them keep their own places."""
    match value:
        case Node():
            return value
        case None | str():
            return Node(value, location)
        case os.PathLike():
            return Node(os.fsdecode(value), location)
        case bool():
            return Node(str(value).lower(), location, bare=True)
        case int() | float() | Decimal() | date():
            return Node(str(value), location, bare=True)
        case timedelta():
            return Node(f"{value // timedelta(seconds=1)}s", location)
        case Mapping():
            return Node({str(key): from_python(item, location) for key, item in value.items()}, location)
        case set() | frozenset():
            # A set's order changes from one process to the next, and the plan must not.
            return from_python(sorted(value, key=str), location)
        case Iterable() if not isinstance(value, bytes):
            return Node([from_python(item, location) for item in value], location)
        case DataFormat():
            return from_python({"type": value.type, **(vars(value.csv) if value.csv else {})}, location)
    if dataclasses.is_dataclass(value):
        return from_python(
            {attribute.name: getattr(value, attribute.name) for attribute in dataclasses.fields(value)},
            location,
        )
    refuse(location, "bad-value", f"A contract cannot hold a {type(value).__name__}. Pass text or a number.")


def to_python(node: Node) -> object:
    """Returns a document as plain values. A scalar stays text unless it would be written back the same."""
    if isinstance(node.value, dict):
        return {key: to_python(entry) for key, entry in node.value.items()}
    if isinstance(node.value, list):
        return [to_python(item) for item in node.value]
    if node.bare and node.value and _JSON_SCALAR.fullmatch(node.value):
        return json.loads(node.value)
    return node.value
