"""Reads `format`: how the data's files are written, or else the version of the contract file itself."""

from __future__ import annotations

from typing import get_args

from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.kinds import (
    BOOLEAN,
    COUNT,
    TEXT,
    Key,
    Kind,
    as_number,
    choice,
    read_keys,
    read_text,
    schema_of,
    wrong,
)
from dqgate_runtime.data.csv_options import CsvOptions, check_csv_options, parse_csv_option
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import DataFormat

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
