"""Reads a team's script, without running it, to tell whether it can stop itself only before it writes.

A failed run looks the same whether its script asserted before the write or after it. In doubt the answer is no,
and the gate then waits for a release.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

_Step = Literal["stop", "write"]

_KNOWN_PACKAGES = {
    *sys.stdlib_module_names - {"subprocess", "importlib", "runpy"},
    *("awsglue", "awsgluedq", "pyspark", "boto3", "botocore"),
}
_WRITING_NAME = re.compile(
    r"(?i)write|save|insert|merge|upload|^put_|^copy|^foreach|execute|^invoke$|^start_|^(exec|eval|system)$"
    r"|^to_(csv|json|parquet|orc|sql)$|transition_"
)
_READING_SQL = re.compile(r"(?is)\s*(?:select|with|set|use)\b(?!.*\b(?:insert|merge)\b)")
# Studio's SQL node passes its query to this function, so the text is not at the call of `sql`.
_STUDIO_SQL = "sparkSqlQuery"
_WRITING_SQL = re.compile(r"(?is)\b(?:insert\s+(?:into|overwrite)|merge\s+into|create\s.*\btable)\b")
_EXITS = ("exit", "_exit", "quit")


def stops_only_before_writing(script: bytes) -> bool:
    """Tells whether the script has an `assert`, a `raise` or an exit, and no write can come before any of them."""
    try:
        tree = ast.parse(script)
        steps = _Script(tree).steps(tree)
    except (SyntaxError, ValueError, RecursionError):  # such as Scala
        return False
    return "stop" in steps and not ("write" in steps and "stop" in steps[steps.index("write") :])


class _Script:
    def __init__(self, tree: ast.Module) -> None:
        self._definitions: dict[str, list[ast.AST]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._definitions.setdefault(node.name, []).append(node)
        self._known: dict[str, Sequence[_Step]] = {}

    def steps(self, node: ast.AST) -> list[_Step]:
        """Lists the stops and writes under a node, in an order in which they could run."""
        found = [step for child in _children(node) for step in self._steps_of(child)]
        if isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp):
            found *= 2
        return _shortened(found)

    def _steps_of(self, node: ast.AST) -> Iterator[_Step]:
        # A function counts where it is named, and not where it is defined. Python calls `__init__` unnamed.
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("__"):
            return
        yield from self.steps(node)
        name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
        if name in self._definitions and name != _STUDIO_SQL:
            yield from self._of_function(name)
        if _may_write(node):
            yield "write"
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Raise) and node.exc) or name in _EXITS:
            yield "stop"

    def _of_function(self, name: str) -> Sequence[_Step]:
        if name not in self._known:
            self._known[name] = ["write", "stop"]  # if it calls itself
            self._known[name] = [step for body in self._definitions[name] for step in self.steps(body)]
        return self._known[name]


def _children(node: ast.AST) -> list[ast.AST]:
    """A call's arguments are worked out before its function runs."""
    return (
        [*node.args, *node.keywords, node.func]
        if isinstance(node, ast.Call)
        else [*ast.iter_child_nodes(node)]
    )


def _shortened(steps: Sequence[_Step]) -> list[_Step]:
    """Keeps the first and the last step of each kind, which is all that their order needs."""
    last: Mapping[_Step, int] = {step: index for index, step in enumerate(steps)}
    return [steps[index] for index in sorted({*last.values(), *map(steps.index, last)})]


def _may_write(node: ast.AST) -> bool:
    match node:
        case ast.Import(names=names):  # a module of the team's own could do anything
            return any(alias.name.partition(".")[0] not in _KNOWN_PACKAGES for alias in names)
        case ast.ImportFrom(module=module):
            return str(module).partition(".")[0] not in _KNOWN_PACKAGES
        case ast.Call(func=ast.Attribute(attr="sql"), args=arguments):
            query = arguments[0] if arguments else None
            start = query.values[0] if isinstance(query, ast.JoinedStr) and query.values else query
            return not (isinstance(start, ast.Constant) and _READING_SQL.match(str(start.value)))
        case ast.Constant(value=str(text)):
            return bool(_WRITING_SQL.search(text))
        case ast.Attribute(attr=name) | ast.Call(func=ast.Name(id=name)):
            return bool(_WRITING_NAME.search(name))
    return False
