"""The keys of `deploy:` and `hub:`, which are the constructs' props with plain values.

`props.json` is generated from the constructs. This module says how each type of prop is written in YAML, and
reads it into a plain value, which `ContractSet` turns into the CDK object.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal

from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.keys import FORMAT
from dqgate.contract.kinds import (
    BOOLEAN,
    COUNT,
    NAME,
    SECONDS,
    TEXT,
    Key,
    Kind,
    as_number,
    choice,
    list_of,
    read_keys,
    read_text,
    schema_of,
    spell_choices,
    unread,
    wrong,
)
from dqgate.deployable.places import Dataset
from dqgate.errors import ContractError, Location
from dqgate_runtime import names

Construct = Literal["EtlContract", "CatalogContract", "JobContract"]

_BUCKET = r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
# What a variable holds when a CDK app passes the name of a bucket that it makes.
_TOKEN = r"\$\{Token\[[^\]]+\]\}"
_ARN = r"arn:aws[a-z-]*:{}:[a-z0-9-]*:[0-9]{{12}}:{}\S+"
# EventBridge's cron has six fields, and a `?` for either the day of the month or the day of the week.
_EXPRESSION = r"cron\((\S+ +){2}(\? +\S+ +[^\s?]+|[^\s?]+ +\S+ +\?) +\S+\)"
_RATE = r"rate\((1 (minute|hour|day)|([2-9]|[1-9][0-9]+) (minute|hour|day)s)\)"
# What people write for a variable in other tools, and what is left of one that is empty.
_NOT_A_PLACE = re.compile(r"[${}*]|(?<!:)//")


@dataclass(frozen=True)
class ContractName:
    """Another contract of the project."""

    name: str
    place: Location


@dataclass(frozen=True)
class Spec:
    """Stands for any other CDK object: `type` is its type in `props.json`, and `value` is what was written."""

    type: str
    value: Any


def matching(pattern: str, wanted: str) -> Kind:
    def read(key: str, node: Node) -> str:
        text = node.value.strip() if isinstance(node.value, str) else ""
        if not re.fullmatch(pattern, text):
            wrong(key, node, wanted)
        return text

    return Kind(read, {"type": "string", "pattern": f"^({pattern})$"})


def mapping_of(item: Kind, names: Kind = TEXT) -> Kind:
    def read(key: str, node: Node) -> dict[str, Any]:
        if not isinstance(node.value, dict):
            wrong(key, node, "a mapping")
        problems, values = Problems(), {}
        for name, entry in node.value.items():
            with problems:
                names.read(f"a name under {key}", Node(name, entry.place))
                values[name] = item.read(name, entry)
        problems.raise_any()
        return values

    return Kind(read, {"type": "object", "additionalProperties": item.schema})


def read_all(what: str, node: Node, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Returns the values of a mapping's keys, or raises all that is wrong with them."""
    problems = Problems()
    values = read_keys(what, node, keys, problems)
    problems.raise_any()
    return values


def schema_with_nulls(keys: Mapping[str, Key]) -> dict[str, Any]:
    """Returns the schema of keys that lie over defaults, where `null` unsets one."""
    nullable = {
        name: replace(key, kind=unread({"anyOf": [key.kind.schema, {"type": "null"}]}))
        for name, key in keys.items()
        if not key.if_missing
    }
    return schema_of({**keys, **nullable})


def _then(kind: Kind, convert: Callable[[Any], Any]) -> Kind:
    return Kind(lambda key, node: convert(kind.read(key, node)), kind.schema)


def _spec(type_name: str, kind: Kind) -> Kind:
    return _then(kind, lambda value: Spec(type_name, value))


def _mapping(keys: Mapping[str, Key]) -> Kind:
    return Kind(lambda key, node: read_all(key, node, keys), schema_of(keys))


def _forms(wanted: str, text: Kind, **by_key: Kind) -> Kind:
    """Makes the kind of a value that is text or a mapping. The first of these keys that it has picks its form."""

    def read(key: str, node: Node) -> Any:
        if isinstance(node.value, str):
            return text.read(key, node)
        for name, kind in by_key.items():
            if name in node.entries:
                return kind.read(key, node)
        return wrong(key, node, wanted)

    return Kind(read, {"anyOf": [text.schema, *(kind.schema for kind in by_key.values())]})


def _read_path(key: str, node: Node) -> Path:
    """Reads a path that starts from the folder of the file in which it is written."""
    return Path(node.location.file).parent / read_text(key, node).strip().replace("\\", "/")


def _read_file(key: str, node: Node) -> Path | str:
    text = read_text(key, node)
    return text if text.startswith("s3://") else _read_path(key, node)


def _read_number(key: str, node: Node) -> float:
    number = as_number(node)
    return float(number) if number is not None else wrong(key, node, "a number")


def _read_schedule(key: str, node: Node) -> Spec | timedelta:
    if isinstance(node.value, str) and re.fullmatch(f"{_EXPRESSION}|{_RATE}", node.value):
        return Spec("schedule", node.value)
    try:
        seconds = SECONDS.read(key, node)
    except ContractError:
        seconds = None
    if not seconds or seconds % 60:
        wanted = "whole minutes, such as `15m` or `1h`, or an expression such as `cron(0 6 * * ? *)`"
        wrong(key, node, wanted, " AWS's cron has six fields, and a `?` as the third or the fifth.")
    return timedelta(seconds=seconds)


def _place(pattern: str, wanted: str) -> Kind:
    """Makes the kind of a folder or a table. It refuses the typos that would deploy, and then find no data."""
    kind = matching(pattern, wanted)

    def read(key: str, node: Node) -> str:
        text = str(kind.read(key, node))
        if slip := _NOT_A_PLACE.search(re.sub(_TOKEN, "x", text.rstrip("/"))):
            advice = {"*": "Choose files with `pattern`.", "//": "Is a variable empty?"}
            wrong(key, node, wanted, " " + advice.get(slip[0], "A variable is written `${NAME}`."))
        if text.count("/") > 2 and re.search(r"\.(csv|tsv|jsonl?|parquet|orc|avro|gz)$", text):
            wrong(key, node, wanted, " Name the file's folder. If this is a folder, end it with a slash.")
        return text

    return Kind(read, kind.schema)


_FOLDER = _then(
    _place(rf"s3://({_BUCKET}|{_TOKEN})(/.*)?", "an S3 folder, such as `s3://my-bucket/orders/`"),
    lambda uri: uri.rstrip("/") + "/",
)
_TABLE = _place(r"[^\s./:]+\.[^\s./:]+", "a table as `DATABASE.TABLE`")
ACCOUNT = Kind(
    matching("[0-9]{12}", "an account id of 12 digits").read,
    {"type": ["string", "integer"], "pattern": "^[0-9]{12}$"},
)
_PATH = Kind(_read_path, TEXT.schema)
_CONTRACT = Kind(lambda key, node: ContractName(NAME.read(key, node), node.location), NAME.schema)
GATE_ID = matching(r"(?=.{1,%d}$)[a-z0-9]+(-[a-z0-9]+)*" % names.MAX_GATE_ID, names.GATE_ID_RULE)  # noqa: UP031

_LOCATION_KEY = Key(
    _FOLDER,
    "The S3 folder of the files.",
    "Say where the files lie, as in `location: s3://my-bucket/orders/`.",
)
_TABLE_KEYS = {
    "table": Key(_TABLE, "DATABASE.TABLE in the Data Catalog.", "Name it."),
    "location": _LOCATION_KEY,
}


def _dataset(signature: str, *, is_table: bool) -> Kind:
    def make(values: dict[str, Any]) -> Dataset:
        location, table = values.pop("location"), values.pop("table", None)
        return Dataset(location, table, values, is_target=signature.startswith("Target"))

    return _then(
        _mapping((_TABLE_KEYS if is_table else {"location": _LOCATION_KEY}) | props(signature)), make
    )


@cache
def source() -> Kind:
    above = {"contract": Key(_CONTRACT, "The contract whose target or table this is.", "Name it.")}
    return _forms(
        "an `s3://` folder, or a mapping with `location`, with `table` and `location`, or with `contract`",
        _then(_FOLDER, Dataset),
        contract=_then(_mapping(above), lambda values: values["contract"]),
        table=_dataset("Source.table", is_table=True),
        location=_dataset("Source.s3", is_table=False),
    )


def _target() -> Kind:
    return _forms(
        "an `s3://` folder, or a mapping with `location`, or with `table` and `location`",
        _then(_FOLDER, lambda uri: Dataset(uri, is_target=True)),
        table=_dataset("Target.iceberg", is_table=True),
        location=_dataset("Target.s3", is_table=False),
    )


def _transform() -> Kind:
    file = {"file": Key(_PATH, "A Python file.", "Name it."), "function": Key(TEXT, "Default: transform.")}
    folder = {
        "folder": Key(_PATH, "A folder of Python files.", "Name it."),
        "entry": Key(TEXT, "The function, as module:function.", "Name the function as `module:function`."),
    }
    forms = _forms(
        "a Python file, or a mapping with `file` and `function`, or with `folder` and `entry`",
        _then(_PATH, lambda path: {"file": path}),
        file=_mapping(file),
        folder=_mapping(folder),
    )
    return _spec("transform", forms)


def _csv() -> Kind:
    """Reads CSV options as a contract's `format` does, so that `null_value: NULL` means the same in both."""

    def read(key: str, node: Node) -> Spec:
        read_all(key, node, props("CsvOptions"))
        assert isinstance(node.value, dict)
        options = FORMAT.read(key, Node({"type": Node("csv", node.location)} | node.value, node.location)).csv
        return Spec("CsvOptions", {name: getattr(options, name) for name in node.value})

    return Kind(read, schema_of(props("CsvOptions")))


def _gate() -> Kind:
    outside = {"gate": Key(GATE_ID, "The `gate_name` of a gate that another app deploys.", "Name it.")}
    return _forms(
        "a contract's name, or `{gate: NAME}` for a gate of another app",
        _CONTRACT,
        gate=_then(_mapping(outside), lambda values: Spec("gate", values["gate"])),
    )


_KINDS: dict[str, Callable[[], Kind]] = {
    "text": lambda: Kind(read_text, {"type": ["string", "number", "boolean"]}),
    "boolean": lambda: BOOLEAN,
    "count": lambda: COUNT,
    "number": lambda: Kind(_read_number, {"type": "number"}),
    "file": lambda: Kind(_read_file, TEXT.schema),
    "duration": lambda: _then(SECONDS, lambda seconds: timedelta(seconds=seconds)),
    "schedule": lambda: Kind(
        _read_schedule, {"anyOf": [SECONDS.schema, matching(f"{_EXPRESSION}|{_RATE}", "").schema]}
    ),
    "removal_policy": lambda: _spec("removal_policy", choice("retain", "destroy")),
    "role": lambda: _spec("role", matching(_ARN.format("iam", "role/"), "a role's ARN")),
    "key": lambda: _spec("key", matching(_ARN.format("kms", "key/"), "a KMS key's ARN")),
    "topic": lambda: _spec("topic", matching(_ARN.format("sns", ""), "an SNS topic's ARN")),
    "bucket": lambda: _spec("bucket", matching(_BUCKET, "a bucket's name")),
    "source": lambda: Kind(source().read, {"$ref": "#/definitions/source"}),
    "target": _target,
    "transform": _transform,
    "gate": _gate,
    "CsvOptions": _csv,
}


BUCKET_KEYS = mapping_of(_KINDS["key"](), matching(_BUCKET, "a bucket's name, with no variable"))


def _kind_of(form: Any) -> Kind:
    match form:
        case {"choice": choices}:
            return _exact_choice(choices)
        case {"list": item}:
            return list_of(_kind_of(item))
        case {"mapping": item}:
            return mapping_of(_kind_of(item))
    return _KINDS[form]() if form in _KINDS else _spec(form, _mapping(props(form)))


def _exact_choice(choices: list[str]) -> Kind:
    """Makes the kind of a choice whose values have capitals (`G.1X`) or look like numbers (`5.1`)."""
    by_lower_case = {name.lower(): name for name in choices}
    numbers = [float(name) for name in choices if re.fullmatch(r"[0-9]+\.[0-9]+", name)]

    def read(key: str, node: Node) -> str:
        text = node.value.strip() if isinstance(node.value, str) else ""
        return by_lower_case.get(text.lower()) or wrong(key, node, spell_choices(choices))

    return Kind(read, {"enum": [*choices, *numbers]})


@cache
def _generated() -> dict[str, dict[str, Any]]:
    return dict(json.loads(Path(__file__).with_name("props.json").read_bytes()))


@cache
def props(signature: str) -> dict[str, Key]:
    """Returns a key for each prop of a construct, or of a method such as `Source.s3`."""
    return {
        name: Key(_kind_of(prop["type"]), prop["description"])
        for name, prop in _generated()[signature].items()
    }


def with_defaults(signature: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a value for every prop: the one that is given, or else the default, which may be None."""
    defaults = {name: prop.get("default") for name, prop in _generated()[signature].items()}
    return {**defaults, **given}


@cache
def deploy_keys(construct: Construct) -> dict[str, Key]:
    """Returns the keys of a `deploy:` that makes this construct."""
    keys = {
        "depends_on": Key(list_of(_gate()), "The contracts above this one."),
        "shared": Key(BOOLEAN, "Whether other apps of the same account may use this gate by its name."),
        "share_with": Key(list_of(ACCOUNT), "Other accounts that may use this gate."),
    } | props(construct)
    if construct == "JobContract":
        return {"job": Key(NAME, "The name of your own Glue job.", "Name it.")} | keys
    if construct == "CatalogContract":
        return _TABLE_KEYS | {"predicate": props("Source.table")["predicate"]} | keys
    advice = {
        "source": "Say where the batches come from, as in `source: s3://my-bucket/landing/`.",
        "target": "Say where the rows go, as in `target: {table: db.orders, location: s3://my-bucket/orders/}`.",
    }
    return {name: Key(keys[name].kind, keys[name].description, advice[name]) for name in advice} | {
        name: key for name, key in keys.items() if name not in advice
    }


_MARKS: dict[str, Construct] = {
    "source": "EtlContract",
    "target": "EtlContract",
    "table": "CatalogContract",
    "job": "JobContract",
}
CONSTRUCTS = tuple(dict.fromkeys(_MARKS.values()))


def construct_of(deploy: Node) -> Construct:
    """Tells which construct a `deploy:` makes."""
    found = {_MARKS[key] for key in deploy.entries if key in _MARKS}
    if len(found) != 1:
        message = (
            "`deploy` takes one of these: `source` and `target` (dqgate's job loads the data), `table` (a table "
            f"is judged where it lies) or `job` (your own job). This one has {'several' if found else 'none'}."
        )
        refuse(deploy.place, "bad-value", message)
    return found.pop()


@cache
def default_keys() -> dict[str, Key]:
    """Returns the keys that dqgate.yaml can set for every contract. Those that name its data are not among them."""
    own = (*_MARKS, "location", "predicate", "depends_on", "gate_name", "evaluation_context")
    every = {name: key for construct in CONSTRUCTS[::-1] for name, key in deploy_keys(construct).items()}
    return {name: key for name, key in every.items() if name not in own}


@cache
def hub_keys() -> dict[str, Key]:
    address = matching(r"[^@\s]+@[^@\s]+", "an email address")
    return {"notify": Key(list_of(address), "Email addresses that get every notice.")} | props("ContractHub")
