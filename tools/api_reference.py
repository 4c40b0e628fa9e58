"""Writes docs/api.md from the docstrings of the public names: `python -m tools.api_reference`."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import docstring_parser

from dqgate.contract.parts import ContractData

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
PACKAGES = (
    "dqgate_cdk",
    "dqgate_cdk.testing",
    "dqgate",
    "dqgate.contract",
    "dqgate.local",
    "dqgate.lint",
    "dqgate.review",
    "dqgate_glue",
    "dqgate_runtime",
    "dqgate_sandbox",
)
_INTRODUCTION = """\
# API reference

This page is generated from the docstrings by `python -m tools.api_reference`. A name that is not here or elsewhere in
the manual is internal, and can change in any release. A parameter with no default is required.
"""
# Every CDK construct and step takes these first, with the meaning that CDK gives them.
_CDK_PARAMETERS = ("scope", "id")
# Sphinx's mark, in the docstring of a method or a field that only dqgate's own packages use.
_PRIVATE = ":meta private:"


@dataclass(frozen=True)
class ApiEntry:
    """One public class, function, method or property."""

    name: str
    description: str
    parameters: tuple[tuple[inspect.Parameter, str], ...] = ()
    """Each parameter, with what the docstring says of it."""
    is_member: bool = False


def public_api() -> dict[str, list[ApiEntry]]:
    """Lists the entries of each package. A name that several packages export is listed under the first."""
    seen: list[object] = []
    api: dict[str, list[ApiEntry]] = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            if (value := getattr(module, name)) not in seen:
                seen.append(value)
                api.setdefault(package, []).extend(_entries(name, value))
    return api


def render(api: dict[str, list[ApiEntry]]) -> str:
    """Returns the page as Markdown."""
    blocks = [_INTRODUCTION.rstrip(), " · ".join(f"[`{name}`](#{name.replace('.', '')})" for name in api)]
    for package, entries in api.items():
        blocks.append(f"## {package}")
        for entry in entries:
            blocks += [f"{'####' if entry.is_member else '###'} {entry.name}", entry.description]
            if entry.parameters:
                rows = (_row(parameter, meaning) for parameter, meaning in entry.parameters)
                blocks.append("\n".join(["| Name | Type | Default | Meaning |", "|---|---|---|---|", *rows]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _entries(name: str, value: Any) -> Iterator[ApiEntry]:
    if not inspect.isclass(value):
        yield _entry(name, value, value)
        return
    constructor = vars(value).get("__init__")
    takes_props = getattr(constructor, "__module__", "").startswith("dqgate") and not inspect.isabstract(
        value
    )
    yield _entry(name, value, constructor if takes_props or dataclasses.is_dataclass(value) else None)
    # `Contract` keeps its attributes in a base class that is not public itself.
    members = {**vars(ContractData), **vars(value)} if issubclass(value, ContractData) else vars(value)
    for member_name, member in members.items():
        if member_name.startswith("_") or _PRIVATE in (
            inspect.getdoc(getattr(value, member_name, None)) or ""
        ):
            continue
        if isinstance(member, property | cached_property):
            yield ApiEntry(f"{name}.{member_name}", inspect.getdoc(member) or "", is_member=True)
        elif inspect.isroutine(member):
            method = getattr(value, member_name)
            yield _entry(f"{name}.{member_name}()", method, method, is_member=True)


def _entry(
    name: str, value: Any, function: Callable[..., Any] | None, *, is_member: bool = False
) -> ApiEntry:
    docstring = docstring_parser.parse(inspect.getdoc(value) or "")
    described = list(docstring.params)
    if inspect.isclass(value) and dataclasses.is_dataclass(value):
        described += docstring_parser.parse_from_object(value).params  # the strings under its fields
    meanings = {param.arg_name.lstrip("*"): param.description or "" for param in described}
    parameters = tuple(
        (parameter, meanings.get(parameter.name, ""))
        for parameter in (inspect.signature(function).parameters.values() if function else ())
        if parameter.name != "self"
        and not parameter.name.startswith("_")
        and _PRIVATE not in meanings.get(parameter.name, "")
        and not (parameter.name in _CDK_PARAMETERS and value.__module__.startswith("dqgate_cdk"))
    )
    paragraphs = [
        docstring.short_description,
        docstring.long_description,
        "\n".join(
            f"- Attribute `{meta.args[1]}`: {' '.join(str(meta.description).split())}"
            for meta in docstring.meta
            if meta.args[0] == "ivar"
        ),
        *(f"Raises `{error.type_name}`: {error.description}" for error in docstring.raises),
    ]
    return ApiEntry(name, "\n\n".join(filter(None, paragraphs)), parameters, is_member)


def _row(parameter: inspect.Parameter, meaning: str) -> str:
    starred_name = parameter.replace(annotation=parameter.empty, default=parameter.empty)
    default = "" if parameter.default is parameter.empty else f"`{parameter.default!r}`"
    cells = (
        f"`{starred_name}`",
        "" if parameter.annotation is parameter.empty else f"`{parameter.annotation}`",
        default.replace("`<factory>`", "empty"),
        re.sub(r"\s+", " ", meaning),
    )
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(render(public_api()), encoding="utf-8")
