"""The options that say how a CSV file is written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from dqgate_runtime.errors import InputError, did_you_mean


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """How a CSV source is written. `dqgate check` prints the options of the file that it read.

    :param delimiter: The text between two fields: one character or several.
    :param quote: The character around a field that holds a delimiter or a line break. Empty if there is none.
    :param escape: The character that makes the next quote, delimiter, line break or escape plain text, in any
        field. Default: none. Inside quotes, a doubled quote always stands for one.
    :param header: Whether the first record names the columns. Otherwise they are `_c0`, `_c1` and so on.
    :param encoding: Python's name for the encoding. A file that has a byte order mark is read as the mark says.
    :param null_value: Text that means NULL, as an empty field always does.
    :param date_format: A Spark pattern, such as `dd.MM.yyyy`. Default: ISO 8601.
    :param timestamp_format: A Spark pattern, such as `dd.MM.yyyy HH:mm`. Default: ISO 8601.
    :param multiline: Whether a quoted field can hold a line break. If not, a large file is read in parallel.
    :param decimal_comma: Whether numbers are written as `1.234,5`.
    :param skip_lines: How many lines come before the header.
    """

    delimiter: str = ","
    quote: str = '"'
    escape: str = '"'
    header: bool = True
    encoding: str = "utf-8"
    null_value: str | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    multiline: bool = True
    decimal_comma: bool = False
    skip_lines: int = 0


CSV_DEFAULTS: Mapping[str, Any] = asdict(CsvOptions())


def escape_character(options: CsvOptions) -> str:
    """Returns the escape, or nothing for a dialect that only doubles its quotes."""
    return "" if options.escape in ('"', options.quote) else options.escape


def parse_csv_option(name: str, value: object) -> Any:
    """Gives an option its proper type, from the text that a command line or a contract has for it."""
    if name not in CSV_DEFAULTS:
        hint = did_you_mean(name, CSV_DEFAULTS) or f" The options are {', '.join(CSV_DEFAULTS)}."
        raise InputError(f"There is no CSV option `{name}`.{hint}")
    default, text = CSV_DEFAULTS[name], str(value)
    if value is None and default is None:
        return None
    if isinstance(default, bool):
        if text.lower() not in ("true", "false"):
            raise InputError(f"{name}={text!r} must be true or false.")
        return text.lower() == "true"
    if isinstance(default, int):
        if not text.isdecimal():
            raise InputError(f"{name}={text!r} must be a whole number.")
        return int(text)
    return text.replace(r"\t", "\t") if name == "delimiter" else text


def check_csv_options(options: CsvOptions) -> CsvOptions:
    """Returns the options, or raises InputError if no file could be read with them."""
    try:
        "".encode(options.encoding)
    except LookupError:
        raise InputError(
            f"encoding={options.encoding!r} is not known. Try utf-8, cp1252 or utf-16."
        ) from None
    for name, character in (("quote", options.quote), ("escape", options.escape)):
        if len(character) > 1:
            raise InputError(f"{name}={character!r} must be one character, or empty for none.")
    if escape_character(options) and options.escape in f"{options.delimiter}\r\n":
        raise InputError(f"escape={options.escape!r} must not be in the delimiter, or be a line break.")
    if not options.delimiter or {options.quote, "\r", "\n"} & set(options.delimiter):
        raise InputError(
            f"delimiter={options.delimiter!r} must not be empty, or hold the quote or a line break."
        )
    for name, pattern in (
        ("date_format", options.date_format),
        ("timestamp_format", options.timestamp_format),
    ):
        if pattern and "%" in pattern:
            raise InputError(f"{name}={pattern!r} must be a Spark pattern, such as 'dd.MM.yyyy HH:mm'.")
    if options.skip_lines < 0:
        raise InputError(f"skip_lines={options.skip_lines} must not be negative.")
    return options
