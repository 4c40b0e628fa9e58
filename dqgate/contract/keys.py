"""Every key of the contract file. The reader and the published JSON Schema both come from these tables."""

from __future__ import annotations

import re
from typing import get_args

from dqgate.contract.document import Node, Problems, refuse, to_python
from dqgate.contract.kinds import (
    BOOLEAN,
    COUNT,
    NAME,
    SECONDS,
    SHARE,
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
from dqgate_runtime.data.column_types import TYPE_NAMES
from dqgate_runtime.data.csv_options import CsvOptions, check_csv_options, parse_csv_option
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.data.text_values import EpochUnit
from dqgate_runtime.errors import InputError, did_you_mean
from dqgate_runtime.plan import Action, DataFormat, Severity

FILE_VERSION = 1


_TYPE = choice(*get_args(FileFormat))
_DELIMITER = Kind(lambda key, node: parse_csv_option(key, read_text(key, node)), TEXT.schema)
_KEYS = {
    "type": Key(_TYPE, "The format of the files.", "Add a line such as `type: csv`."),
    "delimiter": Key(_DELIMITER, "What stands between fields. A comma by default."),
    "quote": Key(TEXT, "What stands around a field that holds the delimiter. '' if nothing does."),
    "escape": Key(
        TEXT, "What makes the next quote, delimiter, line break or escape plain text. None by default."
    ),
    "header": Key(
        BOOLEAN, "Whether the first line names the columns. Otherwise they are _c0, _c1 and so on."
    ),
    "encoding": Key(TEXT, "The encoding of the text. UTF-8 by default."),
    "null_value": Key(
        Kind(read_text, {"type": ["string", "number"]}),
        "Text that means NULL, as an empty field always does.",
    ),
    "date_format": Key(TEXT, "A Spark pattern, such as dd.MM.yyyy. ISO 8601 by default."),
    "timestamp_format": Key(TEXT, "A Spark pattern, such as dd.MM.yyyy HH:mm. ISO 8601 by default."),
    "multiline": Key(BOOLEAN, "Whether a quoted field can hold a line break. True by default."),
    "decimal_comma": Key(BOOLEAN, "Whether numbers are written as 1.234,5."),
    "skip_lines": Key(COUNT, "How many lines come before the header."),
}

ACTIONS: tuple[str, ...] = get_args(Action)
SEVERITIES: tuple[str, ...] = get_args(Severity)
"""From the mildest to the gravest."""

_TYPE_ALIASES = {"integer": "int", "bigint": "long", "bool": "boolean"}
_DECIMAL = r"decimal\(([0-9]{1,2}), ?([0-9]{1,2})\)"


def check_file_version(document: Node) -> None:
    """Refuses a file that is newer than this dqgate, whose other keys would only give misleading errors."""
    node = document.entries.get("format")
    if node and (number := as_number(node)) is not None and number > FILE_VERSION:
        message = (
            f"This contract has format {number}, and this dqgate reads format {FILE_VERSION}: upgrade dqgate."
        )
        refuse(node.location, "newer-format", message)


def _read_format(key: str, node: Node) -> DataFormat | None:
    if (number := as_number(node)) is not None:
        if number != FILE_VERSION:
            wrong(
                key, node, f"`{FILE_VERSION}`", " A number is the version of the contract file's own format."
            )
        return None
    if isinstance(node.value, str):
        node = Node({"type": node}, node.location)
    problems = Problems()
    options = read_keys(key, node, _KEYS, problems)
    problems.raise_any()
    if (format_type := options.pop("type")) != "csv":
        for name in options:
            message = f"`{name}` applies to CSV, and this format is {format_type}. Remove it."
            problems.add(node.entries[name].place, "bad-value", message)
        problems.raise_any()
        return DataFormat(format_type)
    # To YAML, `null_value: NULL` has no value. Here it can only mean the text.
    if (
        isinstance(node.value, dict)
        and (null := node.value.get("null_value"))
        and null.spelling.lower() == "null"
    ):
        options["null_value"] = null.spelling
    try:
        return DataFormat("csv", check_csv_options(CsvOptions(**options)))
    except InputError as error:
        culprit = str(error).partition("=")[0]
        refuse(node.entries.get(culprit, node).place, "bad-value", str(error))


FORMAT = Kind(_read_format, {"anyOf": [schema_of(_KEYS), _TYPE.schema, {"const": FILE_VERSION}]})


def _read_type(key: str, node: Node) -> str:
    text = read_text(key, node).lower().replace(" ", "")
    if text in TYPE_NAMES or text in _TYPE_ALIASES:
        return _TYPE_ALIASES.get(text, text)
    if not text.startswith("decimal"):
        wrong(key, node, spell_choices((*TYPE_NAMES, "decimal(p,s)")), did_you_mean(text, TYPE_NAMES))
    digits = re.fullmatch(_DECIMAL, text)
    if not digits or not max(1, int(digits[2])) <= int(digits[1]) <= 38:
        advice = " Inside `{ }` the comma needs quotes: `type: 'decimal(10,2)'`."
        wrong(key, node, "`decimal(p,s)` with up to 38 digits, `s` of them after the point", advice)
    return f"decimal({int(digits[1])},{int(digits[2])})"


def _read_reasons(key: str, node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        wrong(key, node, "a mapping from a lint code to the reason for silencing it")
    for code, reason in node.value.items():
        if not (isinstance(reason.value, str) and reason.value.strip()):
            wrong(code, reason, "the reason for silencing it")
    return {code: read_text(code, reason) for code, reason in node.value.items()}


def _read_metadata(key: str, node: Node) -> object:
    if not isinstance(node.value, dict):
        wrong(key, node, "a mapping, such as `{tier: 1}`")
    return to_python(node)


_REASONS = Kind(_read_reasons, {"type": "object", "additionalProperties": TEXT.schema})
TYPE = Kind(
    _read_type,
    {"anyOf": [{"enum": [*TYPE_NAMES, *_TYPE_ALIASES]}, {"type": "string", "pattern": f"^{_DECIMAL}$"}]},
)
SEVERITY = choice(*SEVERITIES)
SCOPE = choice("batch", "table")
_BOUND = unread({"type": ["number", "string"]})

_SEVERITY_KEY = Key(SEVERITY, "warn only notifies; error (default) applies on_failure; critical stops all.")
_SCOPE_KEY = Key(SCOPE, "With table, judged on the whole table after the write. Needs write_audit_publish.")
_DESCRIPTION_KEY = Key(TEXT, "For readers. It changes nothing.")

OWNER_KEYS = {
    "gatekeeper": Key(NAME, "Decides on stopping and on overrides.", "Name who decides on stopping."),
    "producer": Key(NAME, "Makes the promises, and must agree to tighter ones."),
    "consumers": Key(list_of(NAME), "Rely on the promises, and must agree to looser ones."),
}

COLUMN_KEYS = {
    "type": Key(TYPE, "Every value must be of this type."),
    "epoch": Key(choice(*get_args(EpochUnit)), "The unit of a timestamp that is sent as a count since 1970."),
    "primary_key": Key(BOOLEAN, "Part of the key, which is unique and never NULL."),
    "required": Key(BOOLEAN, "Never NULL. Otherwise NULL passes every other key."),
    "unique": Key(BOOLEAN, "No value occurs twice."),
    "values": Key(
        unread({"type": "array", "minItems": 1, "items": {"type": ["string", "number", "boolean", "null"]}}),
        "The only values allowed.",
    ),
    "min": Key(_BOUND, "The lowest number or the first day allowed."),
    "max": Key(_BOUND, "The highest number or the last day allowed."),
    "min_length": Key(COUNT, "The fewest characters allowed."),
    "max_length": Key(COUNT, "The most characters allowed."),
    "pattern": Key(TEXT, "A Java regular expression that the whole value must match."),
    "severity": _SEVERITY_KEY,
    "scope": Key(
        SCOPE,
        "With batch, primary_key and unique do not hold against the target. With table, Glue audits it whole.",
    ),
    "description": _DESCRIPTION_KEY,
}

RULE_KEYS = {
    "rule": Key(TEXT, "One DQDL rule.", "Give one DQDL rule, or name a .dqdl file with `file`."),
    "severity": _SEVERITY_KEY,
    "scope": _SCOPE_KEY,
    "description": _DESCRIPTION_KEY,
}

FILE_KEYS = {
    "file": Key(TEXT, "A .dqdl file, relative to this one.", "Name a .dqdl file."),
    "severity": _SEVERITY_KEY,
    "scope": _SCOPE_KEY,
}

_COLUMN_SCHEMA = {"anyOf": [schema_of(COLUMN_KEYS), TYPE.schema, {"type": "null"}]}
_ENTRY_SCHEMA = {"anyOf": [TEXT.schema, schema_of(RULE_KEYS), schema_of(FILE_KEYS)]}

CONTRACT_KEYS = {
    "name": Key(NAME, "Names the contract in AWS and in notices.", "Add a line such as `name: orders`."),
    "format": Key(FORMAT, "How the data's files are written, such as {type: csv, delimiter: ';'}."),
    "version": Key(NAME, "The contract's version. To loosen the contract, raise the first number."),
    "description": _DESCRIPTION_KEY,
    "owners": Key(
        unread(schema_of(OWNER_KEYS)), "Who answers for it.", "Add `owners: {gatekeeper: your-team}`."
    ),
    "on_failure": Key(
        choice(*ACTIONS),
        "What happens on a breach. There is no default.",
        f"Say what happens on a breach: {spell_choices(ACTIONS)}.",
    ),
    "max_quarantined": Key(SHARE, "Above this share of a batch in quarantine, nothing lands. Default: 0.5."),
    "min_score": Key(SHARE, "A lower score is a critical breach, whichever rules failed."),
    "verdict_max_age": Key(SECONDS, "An older verdict no longer opens the gate. For example 26h."),
    "composite": Key(choice("column", "row"), "Judges `and` and `or` on whole columns (default), or by row."),
    "filtered_rows": Key(choice("passed", "skipped"), "How rows outside a `where` are marked."),
    "anomalies": Key(choice("off", "trend", "fixed"), "Glue's anomaly detection. Off by default."),
    "exclude_breached_runs": Key(BOOLEAN, "Keeps breached runs out of what Glue learns. On by default."),
    "notify_on_anomaly": Key(BOOLEAN, "Notifies the owners when Glue observes an anomaly."),
    "allow_rule_types": Key(list_of(NAME), "Rule types newer than dqgate, to pass to Glue unchecked."),
    "lint_ignore": Key(_REASONS, "Lint codes to silence for the whole contract, each with its reason."),
    "columns": Key(
        unread({"type": "object", "additionalProperties": _COLUMN_SCHEMA}),
        "Shorthand for the rules on a column, a nested field (address.city) or array elements (items[].sku).",
    ),
    "extra_columns": Key(
        choice("allow", "warn", "fail"),
        "What a column that the contract does not name leads to. Allowed by default.",
    ),
    "rules": Key(
        unread({"anyOf": [{"type": "array", "items": _ENTRY_SCHEMA}, TEXT.schema]}),
        "A list of DQDL rules and .dqdl files, or the path of one .dqdl file.",
    ),
    "analyzers": Key(
        unread(list_of(TEXT).schema), "DQDL analyzers: they gather statistics and judge nothing."
    ),
    "metadata": Key(
        Kind(_read_metadata, {"type": "object"}), "Your own keys. They are shown, and never judged."
    ),
    "deploy": Key(unread({"type": "object"}), "What a project deploys for this contract."),
}
