"""Fills in a contract's `${NAME}` and `${NAME:-default}`.

This happens in the parsed document, so a value can never add a key. Values come from the caller alone, never
from the process's environment, so that synth is repeatable.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from dqgate.contract.document import Node, Problems
from dqgate_runtime.errors import did_you_mean

Variables = Mapping[str, object]
"""The value of each variable. None stands for one that only another environment sets."""

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")

# In free text, and between a rule's quotes, `${x}` may be meant literally. It is a variable only if `x` is known.
_FREE_TEXT = frozenset(("description", "pattern", "values", "lint_ignore", "metadata", "null_value"))
_DQDL_KEYS = ("rules", "analyzers")
_DQDL_PART = re.compile(
    r'(?P<sql>\b(?i:CustomSql|where)\s*)?(?P<quoted>"(?:[^"\\]|\\.)*")'
    rf"|(?P<comment>(?:#|//|--(?!\$)).*|/\*(?s:.*?)\*/)|{VARIABLE.pattern}"
)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_SQL_WORD = re.compile(r"-?\w+(\.\w+)*")
_ONE_STRING = re.compile(r"""[^"'`\\\r\n]*""")


def fill_variables(
    node: Node, variables: Variables, problems: Problems, path: tuple[str, ...], *, is_deployed: bool
) -> Node:
    """Returns the document with its variables filled in. `path` holds the keys that lead to it.

    A contract with `deploy` is written with variables in mind, so less of it is taken as literal text.
    """
    fill = partial(fill_variables, variables=variables, problems=problems, is_deployed=is_deployed)
    if isinstance(node.value, list):
        return replace(node, value=[fill(item, path=path) for item in node.value])
    if isinstance(node.value, dict):
        for key, entry in node.value.items():
            if is_deployed and path[0] != "metadata" and VARIABLE.search(key):
                problems.add(
                    entry.place, "bad-variable", "A variable cannot be a key. Write the name itself."
                )
        return replace(node, value={key: fill(entry, path=(*path, key)) for key, entry in node.value.items()})
    if node.value is None or "${" not in node.value:
        return node
    filler = Filler(node, variables, problems, takes_defaults=is_deployed)
    # Under `columns`, the second key is a column's name.
    keys = path[:1] + path[2:] if path[:1] == ("columns",) else path
    is_setting = keys[:1] in (("deploy",), ("hub",)) or (is_deployed and "null_value" in keys)
    if not is_setting and _FREE_TEXT.intersection(keys):
        return replace(node, value=VARIABLE.sub(filler.if_known, node.value))
    if keys and keys[0] in _DQDL_KEYS and keys[-1] not in ("severity", "scope"):
        return replace(node, value=filler.in_dqdl(node.value, names_file=keys[-1] == "file"))
    return replace(node, value=VARIABLE.sub(filler.value, node.value))


class Filler:
    """Replaces the variables of one scalar."""

    def __init__(
        self,
        node: Node,
        variables: Variables,
        problems: Problems,
        code: str = "unknown-variable",
        *,
        takes_defaults: bool = False,
    ) -> None:
        self._code = code
        self._takes_defaults = takes_defaults
        self._location = node.location
        self._variables = variables
        self._problems = problems

    def value(self, found: re.Match[str]) -> str:
        name, default = found[1], found[2]
        value = self._variables.get(name)
        if default is not None and value in (None, ""):
            return default
        if value is None:
            hint = "" if name in self._variables else did_you_mean(name, self._variables)
            # --var fills in only the contracts' files.
            option = "" if Path(self._location.file).name == "dqgate.yaml" else f"`--var {name}=...` or "
            message = (
                f"`{found[0]}` has no value.{hint} Set it under the environment's `variables` in dqgate.yaml, "
                f"pass {option}`variables=`, or give it a default: `${{{name}:-...}}`."
            )
            self._problems.add(self._location, self._code, message)
            return "0"
        return str(value).lower() if isinstance(value, bool) else str(value)

    def if_known(self, found: re.Match[str]) -> str:
        return self.value(found) if self._is_known(found) else found[0]

    def _is_known(self, found: re.Match[str]) -> bool:
        return found[1] in self._variables or (self._takes_defaults and found[2] is not None)

    def in_dqdl(self, text: str, *, names_file: bool) -> str:
        """Fills in numbers and the insides of strings, so that no value changes the shape of a rule."""
        if names_file or text.strip().lower().endswith(".dqdl"):
            message = "A variable cannot choose a file of rules. Write the file's name."
            self._problems.add(self._location, "bad-variable", message)
            return text
        return _DQDL_PART.sub(self._dqdl_part, text)

    def _dqdl_part(self, part: re.Match[str]) -> str:
        if part["comment"]:
            return part[0]
        if not part["quoted"]:
            return VARIABLE.sub(lambda found: self._checked(found, _NUMBER, "a number"), part[0])

        def inside(found: re.Match[str]) -> str:
            if not self._is_known(found):
                return found[0]
            if part["sql"] and part[0].count("'", 0, found.start()) % 2 == 0:
                return self._checked(found, _SQL_WORD, "one name or number, or stand in single quotes")
            return self._checked(found, _ONE_STRING, "text with no quote, backslash or line break")

        return VARIABLE.sub(inside, part[0])

    def _checked(self, found: re.Match[str], form: re.Pattern[str], wanted: str) -> str:
        value = self.value(found)
        if not form.fullmatch(value):
            message = f"At this place in a rule, `{found[0]}` must be {wanted}. Its value is {value!r}."
            self._problems.add(self._location, "bad-variable", message)
        return value
