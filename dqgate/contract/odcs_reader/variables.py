"""Fills in the variables of an ODCS file."""

from __future__ import annotations

import re
from dataclasses import replace

from dqgate.contract.document import Node, Problems
from dqgate.contract.odcs_reader.queries import PLACEHOLDERS
from dqgate.contract.variables import VARIABLE, Filler, Variables

# dqgate does not act on these, so a variable in them need not be known. DQDL is passed on as it is.
_UNUSED_KEYS = """description servers support roles price tags examples context synonyms implementation
    authoritativeDefinitions customProperties transformLogic transformDescription transformSourceObjects"""
_UNUSED = frozenset(_UNUSED_KEYS.split())


def with_variables(node: Node, values: Variables, problems: Problems, key: str = "") -> Node:
    def fill(found: re.Match[str]) -> str:
        if key == "query" and found[1] in PLACEHOLDERS:
            return found[0]
        return Filler(node, values, problems, "odcs-variable").value(found)

    if key in _UNUSED or node.value is None:
        return node
    if isinstance(node.value, str):
        return replace(node, value=VARIABLE.sub(fill, node.value))
    if isinstance(node.value, list):
        return replace(node, value=[with_variables(item, values, problems, key) for item in node.value])
    return replace(
        node, value={k: with_variables(entry, values, problems, k) for k, entry in node.value.items()}
    )
