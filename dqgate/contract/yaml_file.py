"""Reads YAML into a document, and writes it.

Reading constructs nothing, so no tag runs and no scalar changes its type. What is written means the same in
YAML 1.1 and 1.2.
"""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import Scanner

from dqgate.contract.document import Node, Problems, refuse
from dqgate.errors import Location

MAX_SIZE = 1024 * 1024
MAX_DEPTH = 64

_NULLS = ("", "~", "null", "Null", "NULL")
_TEXT_TAG = "tag:yaml.org,2002:str"
_TAB_INDENT = re.compile(r" *\t[ \t]*[^\s#\0]")
_BARE_RULE = re.compile(r" *- +(?!\w+:)")
_RULE_WITH_OPEN_QUOTE = re.compile(r'\(*[A-Z]\w+ (?:[^"\\]*"[^"\\]*")*[^"\\]*"[^"\\]*')
_REST_OF_QUOTE = re.compile(r' +#[^"]*"')
_NO_BREAK_SPACE = re.compile(r"(^ *-?|:)\u00a0")

_TAG = "tag:yaml.org,2002:"
_RESOLVERS = VersionedResolver((1, 1)), VersionedResolver((1, 2))


# A project reads each file once for each environment, and a review twice as often. No document is ever changed.
@lru_cache(maxsize=2048)
def read_yaml(text: str, file: str) -> Node:
    if len(text.encode()) > MAX_SIZE:
        refuse(Location(file), "too-large", "A contract file may hold at most 1 MB. Split the contract.")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        return _Builder(text, file).document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = Location(file, mark.line + 1, mark.column + 1)
        refuse(where, "yaml-syntax", _explain(error, text.split("\n")))
    except ReaderError as error:
        before = text[: error.position].split("\n")
        where = Location(file, len(before), len(before[-1]) + 1)
        refuse(where, "yaml-syntax", f"YAML cannot hold the character U+{error.character:04X}. Remove it.")


def _explain(error: MarkedYAMLError, lines: list[str]) -> str:
    problem, number = str(error.problem), (error.problem_mark or error.context_mark).line
    line = lines[min(number, len(lines) - 1)]
    # A key that runs on into its value is noticed only on the next line.
    if any(_NO_BREAK_SPACE.search(nearby) for nearby in lines[max(0, number - 1) : number + 1]):
        return "This line or the one above has a no-break space where YAML needs a plain one. Retype it."
    if "\t" in line:
        return "YAML does not allow a tab here. Use spaces."
    if line.startswith("```"):
        return "This is a Markdown code fence, not YAML. Remove the lines with ```."
    if re.match(r" +(?:severity|scope|description):", line) and _BARE_RULE.match(lines[max(0, number - 1)]):
        return "A rule that has options needs its own key. Start the line above with `- rule:`."
    if re.search(r"[{\[].*\$\{", line) and "flow" in str(error.context):
        return 'Inside `{ }` or `[ ]`, a value with a variable needs quotes, as in `{min: "${MIN}"}`.'
    if "escape" in problem:
        return "In double quotes, YAML reads a backslash as an escape. Use single quotes."
    advice = "Check the indentation, and put text that holds `: ` or starts with a symbol in single quotes."
    if error.context and error.context_mark:
        problem += f", {error.context} from line {error.context_mark.line + 1}"
    return f"This is not valid YAML: {problem}. {advice}"


class _TabScanner(Scanner):
    """Accepts a tab between tokens and at the end of a line, as YAML does and ruamel.yaml does not."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t" and not self._is_indenting():
            self.reader.forward()
            super().scan_to_next_token()

    def _is_indenting(self) -> bool:
        text, here = self.reader.buffer, self.reader.pointer
        return bool(_TAB_INDENT.match(text, text.rfind("\n", 0, here) + 1))


class _Builder:
    """Builds a document from the parser's events, and refuses deep nesting or huge aliases before expanding them."""

    def __init__(self, text: str, file: str) -> None:
        yaml = YAML(typ="safe", pure=True)
        yaml.Scanner = _TabScanner
        self._events = yaml.parse(text)
        self._lines = text.split("\n")
        self._file = file
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._size = 0
        self._problems = Problems()

    def document(self) -> Node:
        root = Node(None, Location(self._file))
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                node = self._node(event, depth=0)
                if node.value is not None and root.value is not None:
                    message = "A second YAML document starts here. Keep one contract in each file."
                    refuse(node.location, "yaml-syntax", message)
                root = root if node.value is None else node
        self._problems.raise_any()
        return root

    def _node(self, event: Any, depth: int) -> Node:
        where = Location(self._file, event.start_mark.line + 1, event.start_mark.column + 1)
        if depth > MAX_DEPTH:
            refuse(where, "too-deep", f"This is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                refuse(where, "yaml-syntax", f"No anchor `&{event.anchor}` is complete before this alias.")
            node, size = self._anchors[event.anchor]
            self._grow(size, where)
            return node
        before = self._size
        self._grow(1, where)
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, where)
        elif isinstance(event, events.SequenceStartEvent):
            node = Node([self._node(item, depth + 1) for item in iter(self._next_inside, None)], where)
        else:
            node = Node(self._mapping(depth + 1), where)
        if event.tag and not str(event.tag).startswith("tag:yaml.org,"):
            message = f"`{event.tag}` reads as a YAML tag, and contracts have none. Put the text in quotes."
            self._problems.add(where, "yaml-syntax", message)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before
        return node

    def _next_inside(self) -> Any:
        event = next(self._events)
        return None if isinstance(event, events.CollectionEndEvent) else event

    def _scalar(self, event: Any, where: Location) -> Node:
        self._grow(len(event.value), where)
        bare = not event.style and event.tag != _TEXT_TAG
        if bare and event.value in _NULLS:
            return Node(None, where, bare=not event.value, spelling=event.value)
        end = event.end_mark
        if (
            bare
            and _REST_OF_QUOTE.match(self._lines[end.line], end.column)
            and _RULE_WITH_OPEN_QUOTE.fullmatch(event.value)
        ):
            message = "YAML takes ` #` for a comment, even between double quotes. Put the whole text in single quotes."
            self._problems.add(where, "yaml-syntax", message)
        # Findings inside a rule count from where its text starts.
        if event.style in ("|", ">") and where.line < len(self._lines):
            first = self._lines[where.line]
            where = Location(self._file, where.line + 1, len(first) - len(first.lstrip()) + 1)
        elif event.style:
            where = replace(where, column=where.column + 1)
        return Node(event.value, where, bare)

    def _mapping(self, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for event in iter(self._next_inside, None):
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            name = event.value if isinstance(event, events.ScalarEvent) else key.value
            if not isinstance(name, str):
                message = "A key must be text. Put text that starts with `{` or `[` in quotes."
                self._problems.add(key.location, "yaml-syntax", message)
            elif name.startswith("\u00a0"):
                message = "YAML does not allow a no-break space here. Use spaces."
                refuse(key.location, "yaml-syntax", message)
            elif name == "<<" and key.bare:
                merged = self._merge(value) | merged
            elif name in own:
                message = f"`{name}` is already set on line {own[name].place.line}. Keep one of the two."
                self._problems.add(key.location, "duplicate-key", message)
            else:
                own[name] = replace(value, key_location=key.location)
        return merged | own

    def _merge(self, value: Node) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for source in value.value if isinstance(value.value, list) else [value]:
            if not isinstance(source.value, dict):
                refuse(source.location, "yaml-syntax", "`<<` takes a mapping, or a list of mappings.")
            merged = source.value | merged
        return merged

    def _grow(self, size: int, where: Location) -> None:
        self._size += size
        if self._size > MAX_SIZE:
            refuse(where, "too-large", "With its aliases expanded, the file is larger than 1 MB.")


def write_yaml(value: object) -> str:
    """Writes mappings, lists, scalars and document nodes as YAML. Keys without a value are left out."""
    yaml = YAML(typ="safe", pure=True)
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1 << 20
    stream = io.StringIO()
    yaml.serialize(_node(value), stream)
    return stream.getvalue()


def _node(value: object) -> Any:
    if isinstance(value, Node):
        return _bare(value.value) if value.bare and isinstance(value.value, str) else _node(value.value)
    if isinstance(value, Mapping):
        pairs = [
            (_node(key), _node(entry))
            for key, entry in value.items()
            if getattr(entry, "value", entry) is not None
        ]
        return MappingNode(_TAG + "map", pairs, flow_style=False)
    if isinstance(value, list):
        parts = [_node(item) for item in value]
        words = all(isinstance(part, ScalarNode) and re.fullmatch(r"[\w.-]*", part.value) for part in parts)
        return SequenceNode(_TAG + "seq", parts, flow_style=words)
    if isinstance(value, str):
        is_text = all(_tag(resolver, value) == _TAG + "str" for resolver in _RESOLVERS)
        style = '"' if not value.isprintable() else None if is_text else "'"
        return ScalarNode(_TAG + "str", value, style=style)
    if isinstance(value, float | Decimal):
        return _bare(format(Decimal(str(value)), "f"))
    return _bare("null" if value is None else str(value).lower())


def _bare(text: str) -> Any:
    return ScalarNode(_tag(_RESOLVERS[1], text), text)


def _tag(resolver: Any, text: str) -> str:
    return str(resolver.resolve(ScalarNode, text, (True, False)))
