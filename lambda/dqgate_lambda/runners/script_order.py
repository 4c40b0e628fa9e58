"""Reads a team's script, without running it, to tell whether it can stop itself only before it writes.

A failed run looks the same whether its script asserted before the write or after it. In doubt the answer is no,
and the gate then waits for a release.
"""

from __future__ import annotations

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

_Step = Literal["stop", "write"]
_Function = ast.FunctionDef | ast.AsyncFunctionDef

_KNOWN_PACKAGES = {
    *sys.stdlib_module_names - {"subprocess", "importlib", "runpy"},
    *("awsglue", "awsgluedq", "pyspark", "boto3", "botocore"),
}
_WRITING_NAME = re.compile(
    r"(?i)write|save|insert|merge|upload|^put_|^copy|^foreach|execute|^invoke$|^start_|^(exec|eval|system)$"
    r"|^to_(csv|json|parquet|orc|sql)$|transition_"
)
_READING_SQL = re.compile(r"(?is)\s*(?:select|with|set|use)\b(?!.*\b(?:insert|merge)\b)")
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
        self._definitions: dict[str, list[_Function]] = {}
        for node in ast.walk(tree):
            if isinstance(node, _Function):
                self._definitions.setdefault(node.name, []).append(node)
        self._values = _values_by_name(tree, self._definitions)
        self._known: dict[str, Sequence[_Step]] = {}

    def steps(self, node: ast.AST) -> list[_Step]:
        """Lists the stops and writes under a node, in an order in which they could run."""
        found = [step for child in _children(node) for step in self._steps_of(child)]
        if isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp):
            found *= 2
        if isinstance(node, ast.Try) and "stop" in found:  # these run after a stop, and before the run ends
            last = (step for part in (*node.handlers, *node.finalbody) for step in self._steps_of(part))
            found += ["stop"] if "write" in last else []
        return _shortened(found)

    def _steps_of(self, node: ast.AST) -> Iterator[_Step]:
        # A function counts where it is named, and not where it is defined. Python calls `__init__` unnamed.
        if isinstance(node, _Function) and not node.name.startswith("__"):
            return
        yield from self.steps(node)
        name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
        if name in self._definitions:
            yield from self._of_function(name)
        if _may_write(node) or self._runs_unknown_sql(node):
            yield "write"
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Raise) and node.exc) or name in _EXITS:
            yield "stop"

    def _runs_unknown_sql(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(func=ast.Attribute(attr="sql"), args=arguments):
                return not (arguments and self._is_query(arguments[0]))
        return False

    def _is_query(self, text: ast.expr, seen: tuple[str, ...] = ()) -> bool:
        """Tells whether this is sure to be SQL that only reads, following a name to all that it is given."""
        match text:
            case ast.Constant(value=str(start)) | ast.JoinedStr(values=[ast.Constant(value=str(start)), *_]):
                return bool(_READING_SQL.match(start))
            case ast.Name(id=name) if name in self._values and name not in seen:
                return all(self._is_query(value, (*seen, name)) for value in self._values[name])
        return False

    def _of_function(self, name: str) -> Sequence[_Step]:
        if name not in self._known:
            self._known[name] = ["write", "stop"]  # if it calls itself
            self._known[name] = [step for body in self._definitions[name] for step in self.steps(body)]
        return self._known[name]


def _values_by_name(tree: ast.Module, functions: Mapping[str, list[_Function]]) -> dict[str, list[ast.expr]]:
    """Collects what each name is assigned, or is passed as a parameter of one of the script's functions."""
    found: dict[str, list[ast.expr]] = defaultdict(list)
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found[name].append(value)
            case ast.Call(func=ast.Name(id=called)):
                for function in functions.get(called, ()):
                    names = (parameter.arg for parameter in function.args.args)
                    by_keyword = ((str(keyword.arg), keyword.value) for keyword in node.keywords)
                    for name, value in (*zip(names, node.args, strict=False), *by_keyword):
                        found[name].append(value)
    return found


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
        case ast.Constant(value=str(text)):
            return bool(_WRITING_SQL.search(text))
        case ast.Attribute(attr=name) | ast.Call(func=ast.Name(id=name)):
            return bool(_WRITING_NAME.search(name))
    return False
