"""Finds the rulesets in a Glue job's Python script, without running it.

It follows what scripts use to put a ruleset together: names, `+`, f-strings, lists and a few methods of `str`.
Whatever depends on a branch, a loop or the job's arguments is not constant.
"""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from dqgate.contract.document import refuse
from dqgate.contract.reader import read_file
from dqgate.dqdl.source import shorten
from dqgate.errors import ContractError, Finding, Location

# Glue Studio evaluates this, a bare `ColumnCount > 0`, before each target of a job.
_STUDIO_DEFAULT = "DEFAULT_DATA_QUALITY_RULESET"
_PARAMETERS = ("frame", "ruleset", "publishing_options")

_TEXT_METHODS = ("format", "join", "strip", "lstrip", "rstrip", "replace", "lower", "upper")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_BRANCHES = (ast.If, ast.For, ast.While, ast.ExceptHandler, ast.match_case)
# A format that reaches into an object, or pads to a great width.
_ODD_FORMAT = re.compile(r"\{[^{}]*[.\[][^{}]*\}|[:%][^\s{}%]{0,3}(?:[0-9]{4}|\*)")
_MAX_CHARACTERS = 1_000_000
_MAX_STEPS = 20_000


@dataclass(frozen=True)
class ScriptRuleset:
    """A ruleset that a script evaluates or saves."""

    text: str
    line: int
    context: str | None
    """Its `dataQualityEvaluationContext`."""
    label: str | None
    """What tells it from the script's other rulesets."""
    options: Mapping[str, Any] | None
    """Its `additional_options`. None if they are known only when the script runs."""


def find_rulesets(path: Path) -> tuple[list[ScriptRuleset], list[Finding]]:
    """Returns the rulesets, and why each other one cannot be read. Raises ContractError if none can."""
    tree = _parse(path)
    constants = Constants(tree)
    calls = [
        arguments for node in ast.walk(tree) if isinstance(node, ast.Call) and (arguments := _arguments(node))
    ]
    chosen = [call for call in calls if getattr(call["ruleset"], "id", None) != _STUDIO_DEFAULT] or calls
    rulesets, unread = [], []
    for call in sorted(chosen, key=lambda call: call["ruleset"].lineno):
        for bound in constants.for_each_caller(call["ruleset"]):
            try:
                rulesets.append(_ruleset(call, bound))
            except NotConstantError as error:
                message = (
                    f"The ruleset depends on `{shorten(ast.unparse(error.node))}`, which is known only when the "
                    "script runs. Save the finished text as a .dqdl file, and name it under `rules` in a contract."
                )
                place = Location(str(path), error.node.lineno, error.node.col_offset + 1)
                unread.append(Finding("script-ruleset", "error", message, place))
    if unread and not rulesets:
        raise ContractError(unread)
    if not rulesets:
        refuse(
            Location(str(path)),
            "script-ruleset",
            "The script passes no `ruleset` to EvaluateDataQuality or to Glue's API.",
        )
    distinct = {(ruleset.text, ruleset.context): ruleset for ruleset in rulesets}
    return list(distinct.values()), unread


def _parse(path: Path) -> ast.Module:
    text = read_file(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for the `\d` of a pattern
            return ast.parse(text)
    except (SyntaxError, RecursionError, MemoryError) as error:
        place = Location(str(path), getattr(error, "lineno", None) or 1, getattr(error, "offset", None) or 1)
        cause = getattr(error, "msg", "it is nested too deeply")
        refuse(
            place,
            "script-syntax",
            f"Only a Glue script in Python can be imported, and this is none: {cause}.",
        )


def _arguments(call: ast.Call) -> dict[str, ast.expr] | None:
    """Returns the arguments by name, if this is a call that takes a ruleset."""
    arguments = {keyword.arg.lower(): keyword.value for keyword in call.keywords if keyword.arg}
    method = call.func.attr if isinstance(call.func, ast.Attribute) else None
    if method == "process_rows" or (method == "apply" and "EvaluateDataQuality" in ast.unparse(call.func)):
        arguments = dict(zip(_PARAMETERS, call.args, strict=False)) | arguments
    elif method not in ("apply", "create_data_quality_ruleset", "update_data_quality_ruleset"):
        return None
    return arguments if "ruleset" in arguments else None


def _ruleset(call: Mapping[str, ast.expr], constants: Constants) -> ScriptRuleset:
    def known(argument: str, key: str | None = None) -> Any:
        with suppress(NotConstantError, KeyError):
            return constants.entry(call[argument], key) if key else constants.value(call[argument])
        return None

    node = call["ruleset"]
    text = constants.value(node)
    if not isinstance(text, str):
        raise NotConstantError(node)
    context = known("publishing_options", "dataQualityEvaluationContext")
    options = known("additional_options") if "additional_options" in call else {}
    label = context or known("name") or getattr(node, "id", None)
    return ScriptRuleset(
        text,
        node.lineno,
        context and str(context),
        label and str(label),
        options if isinstance(options, dict) else None,
    )


class NotConstantError(Exception):
    """The value of `node` is known only when the script runs."""

    def __init__(self, node: ast.expr) -> None:
        self.node = node


class Constants:
    """The constant values of one script."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._names: dict[str, list[ast.Name]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                self._names.setdefault(node.id, []).append(node)
        self._arguments: Mapping[tuple[ast.AST, str], ast.expr] = {}
        self._definitions: dict[ast.Name, ast.expr] = {}
        self._steps = 0

    def for_each_caller(self, node: ast.expr) -> Iterator[Constants]:
        """Yields the constants as they are in each call of the function around `node`, or else just these."""
        function = self._scope(node)
        uses = self._names.get(getattr(function, "name", ""), [])
        calls = [
            call for use in uses if isinstance(call := self._parents[use], ast.Call) and call.func is use
        ]
        if not calls or not isinstance(function, ast.FunctionDef):
            yield self
            return
        parameters = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
        for call in sorted(calls, key=lambda call: call.lineno):
            given = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
            given |= dict(zip(parameters, call.args, strict=False))
            given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
            bound = copy(self)
            bound._arguments = {(function, name): value for name, value in given.items()}
            bound._definitions = {}
            yield bound

    def entry(self, node: ast.expr, key: str) -> Any:
        """Returns one value of a dictionary, whose other values need not be constant."""
        while isinstance(node, ast.Name):
            node = self._definition(node)
        if isinstance(node, ast.Dict):
            for written, value in zip(node.keys, node.values, strict=True):
                if isinstance(written, ast.Constant) and written.value == key:
                    return self.value(value)
        entries = self.value(node)
        return entries.get(key) if isinstance(entries, dict) else None

    def value(self, node: ast.expr) -> Any:
        self._count_step(node)
        try:
            value = self._evaluated(node)
        except (TypeError, ValueError, LookupError, RecursionError):
            raise NotConstantError(node) from None
        if isinstance(value, str | list) and len(value) > _MAX_CHARACTERS:
            raise NotConstantError(node)
        return value

    def _count_step(self, node: ast.expr) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise NotConstantError(node)

    def _evaluated(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.value(self._definition(node))
            case ast.List() | ast.Tuple():
                return list(map(self.value, node.elts))
            case ast.Dict():
                return {
                    self.value(key or node): self.value(value)
                    for key, value in zip(node.keys, node.values, strict=True)
                }
            case ast.Subscript():
                return self.value(node.value)[self.value(node.slice)]
            case ast.JoinedStr():
                return "".join(map(self.value, node.values))
            case ast.FormattedValue(conversion=-1):
                spec = self.value(node.format_spec) if node.format_spec else ""
                return format(self.value(node.value), _plain_format(f":{spec}")[1:])
            case ast.BinOp(op=ast.Add()):
                return self.value(node.left) + self.value(node.right)
            case ast.BinOp(op=ast.BitOr()):
                return self.value(node.left) | self.value(node.right)
            case ast.BinOp(op=ast.Mod()):
                values = self.value(node.right)
                return _plain_format(self.value(node.left)) % (
                    tuple(values) if isinstance(values, list) else values
                )
            case ast.Call(func=ast.Name(id="dedent") | ast.Attribute(attr="dedent"), args=[indented]):
                return textwrap.dedent(self.value(indented))
            case ast.Call(func=ast.Name(id="str"), args=[value]):
                return str(self.value(value))
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _TEXT_METHODS:
                text = _plain_format(self.value(owner)) if method == "format" else self.value(owner)
                keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
                return getattr(str, method)(text, *map(self.value, node.args), **keywords)
        raise NotConstantError(node)

    def _definition(self, name: ast.Name) -> ast.expr:
        self._count_step(name)
        if name not in self._definitions:
            self._definitions[name] = self._last_assigned(name)
        return self._definitions[name]

    def _last_assigned(self, name: ast.Name) -> ast.expr:
        """Returns the expression that a name was last given, if that is so on every path to it."""
        own_scope = self._scope(name)
        for scope in dict.fromkeys((own_scope, self._tree)):
            changes = [
                (use, statement)
                for use in self._names[name.id]
                if self._scope(use) is scope
                and (statement := self._changing(use))
                and (
                    scope is not own_scope
                    or (statement.end_lineno, statement.end_col_offset) <= (name.lineno, name.col_offset)
                    or _is_loop_around(statement, name)
                )
            ]
            if changes:
                use, statement = max(changes, key=lambda change: (change[0].lineno, change[0].col_offset))
                if self._branches(use) <= self._branches(name) and (value := _assigned(use, statement)):
                    return value
                break
            if (scope, name.id) in self._arguments:
                return self._arguments[scope, name.id]
            if isinstance(scope, _FUNCTIONS) and any(
                getattr(node, "arg", None) == name.id for node in ast.walk(scope.args)
            ):
                break
        raise NotConstantError(name)

    def _changing(self, use: ast.Name) -> ast.stmt | None:
        """Returns the statement, if this use of a name assigns to it or changes its list or dictionary."""
        parent = self._parents[use]
        is_stored = any(isinstance(getattr(node, "ctx", None), ast.Store) for node in (use, parent))
        if is_stored or getattr(parent, "attr", None) in (
            "append",
            "extend",
            "insert",
            "update",
            "pop",
            "remove",
        ):
            return next(node for node in self._ancestors(use) if isinstance(node, ast.stmt))
        return None

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def _scope(self, node: ast.AST) -> ast.AST:
        return next(
            (parent for parent in self._ancestors(node) if isinstance(parent, _FUNCTIONS)), self._tree
        )

    def _branches(self, node: ast.AST) -> set[tuple[ast.AST, bool]]:
        """Returns each `if` or loop around the node, and whether the node is in its `else`."""
        chain = [node, *self._ancestors(node)]
        return {
            (parent, child in getattr(parent, "orelse", ()))
            for child, parent in pairwise(chain)
            if isinstance(parent, _BRANCHES)
        }


def _is_loop_around(statement: ast.stmt, name: ast.Name) -> bool:
    return isinstance(statement, ast.For | ast.With) and statement.lineno <= name.lineno


def _assigned(use: ast.Name, statement: ast.stmt) -> ast.expr | None:
    """Returns the value that the name has after the statement."""
    match statement:
        case ast.Assign() if use in statement.targets:
            return statement.value
        case ast.Assign(targets=[ast.Subscript(value=owner, slice=key)]) if owner is use:
            entry = ast.copy_location(ast.Dict([key], [statement.value]), statement)
            return ast.copy_location(ast.BinOp(use, ast.BitOr(), entry), statement)
        case ast.AnnAssign() if use is statement.target:
            return statement.value
        case ast.AugAssign() if use is statement.target:
            return ast.copy_location(ast.BinOp(use, statement.op, statement.value), statement)
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="append" | "extend" as method), args=[added])):
            added = ast.copy_location(ast.List([added], ast.Load()), added) if method == "append" else added
            return ast.copy_location(ast.BinOp(use, ast.Add(), added), statement)
    return None


def _plain_format(template: str) -> str:
    if _ODD_FORMAT.search(re.sub(r"\{\{|\}\}|:\.[0-9][f%]", "", template)):
        raise ValueError(template)
    return template
