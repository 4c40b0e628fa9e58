"""Keeps users' text from being acted on by a terminal, a notice or a spreadsheet."""

from __future__ import annotations

import re

# Python and DuckDB read these two patterns alike.
FORMULA_START = "[\t\r\n]|[ \t\r\n\u00a0]*[-=+@\uff0d\uff1d\uff0b\uff20]"
PLAIN_NUMBER = r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?"

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey and XML forbids."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Puts text on one line, with nothing that a terminal would act on."""
    return printable(re.sub(r"\s", " ", text))


def inert_cell(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(FORMULA_START, text) and not re.fullmatch(PLAIN_NUMBER, text) else text
