"""Writes dqgate/project/props.json from the constructs, and the JSON Schemas: `python -m tools.deploy_keys`.

The keys of `deploy:` and `hub:` are the constructs' props. The commands run without CDK, so they read the
props' names, types and descriptions from that file. A prop whose type has no plain form is an error here.
"""

from __future__ import annotations

import inspect
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import docstring_parser
from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns

import dqgate_cdk as cdk
from dqgate.project.schema import contract_schema, project_schema

_PACKAGE = Path(__file__).parents[1] / "dqgate"

# Each signature, with the parameters that a project supplies or spells in another way.
_CONTRACT = ("contract", "hub")
SIGNATURES: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "EtlContract": (cdk.EtlContract, _CONTRACT),
    "CatalogContract": (cdk.CatalogContract, (*_CONTRACT, "table")),
    "JobContract": (cdk.JobContract, (*_CONTRACT, "job", "job_name")),
    "ContractHub": (cdk.ContractHub, ()),
    "Source.s3": (cdk.Source.s3, ("bucket", "prefix")),
    "Source.table": (cdk.Source.table, ("table", "database", "bucket", "prefix")),
    "Target.s3": (cdk.Target.s3, ("bucket", "prefix")),
    "Target.iceberg": (cdk.Target.iceberg, ("table", "database", "bucket", "prefix")),
    "CatalogResults": (cdk.CatalogResults, ()),
    "CsvOptions": (cdk.CsvOptions, ()),
}
# A prop that takes several types gets the plain form of the first of these that is among them.
_PLAIN_FORMS: dict[Any, str] = {
    events.Schedule: "schedule",
    Duration: "duration",
    RemovalPolicy: "removal_policy",
    cdk.Target: "target",
    cdk.Transform: "transform",
    cdk.CatalogResults: "CatalogResults",
    cdk.CsvOptions: "CsvOptions",
    cdk.Source: "source",
    cdk.IGate: "gate",
    iam.IRole: "role",
    kms.IKey: "key",
    s3.IBucket: "bucket",
    sns.ITopic: "topic",
    os.PathLike: "file",
    bool: "boolean",
    float: "number",
    int: "count",
    str: "text",
}


def props() -> dict[str, dict[str, Any]]:
    """Returns the type, description and default of each prop, by the name of the class or method that takes it."""
    return {name: _props_of(name, *signature) for name, signature in SIGNATURES.items()}


def _props_of(owner: str, taker: Callable[..., Any], supplied: tuple[str, ...]) -> dict[str, Any]:
    function = taker.__init__ if isinstance(taker, type) else taker  # type: ignore[misc]
    hints = get_type_hints(function)
    described = {
        parameter.arg_name: re.sub(r"\s+", " ", parameter.description or "")
        for parameter in docstring_parser.parse(inspect.getdoc(taker) or "").params
    }
    defaults = {
        name: {"default": list(value) if isinstance(value, tuple) else value}
        for name, parameter in inspect.signature(function).parameters.items()
        if isinstance(value := parameter.default, str | int | tuple)
    }
    return {
        name: {"type": _plain_form(f"{owner}({name}=)", hints[name]), "description": described.get(name, "")}
        | defaults.get(name, {})
        for name in hints
        if name not in ("scope", "id", "return", *supplied)
    }


def _plain_form(prop: str, hint: Any) -> Any:
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    by_origin = {get_origin(member) or member: member for member in members if member is not NoneType}
    if Literal in by_origin:
        return {"choice": list(get_args(by_origin[Literal]))}
    if Sequence in by_origin:
        return {"list": _plain_form(prop, get_args(by_origin[Sequence])[0])}
    if Mapping in by_origin:
        return {"mapping": _plain_form(prop, get_args(by_origin[Mapping])[1])}
    for known, form in _PLAIN_FORMS.items():
        if known in by_origin:
            return form
    raise TypeError(f"{prop} has no plain form. Give {hint} one here, in dqgate.project and in ContractSet.")


# In this order, since the schemas are made from the first.
FILES: dict[Path, Callable[[], Any]] = {
    _PACKAGE / "project" / "props.json": props,
    _PACKAGE / "contract" / "contract.schema.json": contract_schema,
    _PACKAGE / "project" / "dqgate.schema.json": project_schema,
}

if __name__ == "__main__":
    for path, content in FILES.items():
        path.write_text(json.dumps(content(), indent=2) + "\n", encoding="utf-8")
