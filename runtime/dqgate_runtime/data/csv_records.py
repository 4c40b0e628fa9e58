"""Cuts CSV text into records and fields. Its patterns mean the same to Python and to Java, so Spark runs them too.

A quote that is not closed in the right place spoils only the line that it is on.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from dqgate_runtime.data.csv_options import CsvOptions, escape_character
from dqgate_runtime.data.files import UnreadableFileError

MAX_WHOLE_BYTES = 64 * 1024 * 1024
"""To cut records that span lines, a task of the job holds a whole file several times over."""

_COMPRESSION_RATIO = 8
_RECORDS_FOR_WIDTH = 100
_END = r"(?![\s\S])"


class CsvRecord(NamedTuple):
    fields: list[str | None] | None
    """None if a quote or an escape is out of place. A field is None if it is written as `null_value`."""
    text: str
    """The record as it is written, with its line end."""
    start: int
    """Its offset in the text that was cut."""

    @property
    def filled(self) -> int:
        """How many fields are not blank."""
        return (
            1 if self.fields is None else sum(field is None or bool(field.strip()) for field in self.fields)
        )


class CsvGrammar:
    """The patterns of one dialect. Being possessive, they need no stack.

    :ivar record: Finds the next record, sound or not, without its line end.
    :ivar sound: Matches a record whose quotes and escapes are all in place.
    :ivar blank: Matches a blank line, or a spreadsheet's blank row, which has only delimiters.
    :ivar field: Finds a delimiter, and as its group the field after it as that is written.
    :ivar escaped: Finds an escape, and as its group the character that it stands for.
    :ivar escaped_in_quotes: The same for the inside of quotes, where a quote escapes another.
    """

    def __init__(self, options: CsvOptions) -> None:
        self.options = options
        self.escape = escape_character(options)
        self.can_span_lines = options.multiline and bool(options.quote or self.escape)
        delimiter, quote, escape = map(re.escape, (options.delimiter, options.quote, self.escape))
        breaks = "" if options.multiline else r"\r\n"
        follower = r"[\s\S]" if options.multiline else r"[^\r\n]"
        pair = f"|{escape}{follower}" if escape else ""

        run = rf"[^{delimiter}{escape}\r\n]++"
        if len(options.delimiter) > 1:
            run = rf"(?!{delimiter})[^{escape}\r\n]"
        plain = f"(?:{run}{pair})*+"
        padding = "" if " " in options.delimiter else " *+"
        quoted = f"{quote}(?:[^{quote}{escape}{breaks}]++|{quote}{quote}{pair})*+{quote}{padding}"
        quoted_or = rf"{quoted}(?={delimiter}|[\r\n]|{_END})|" if quote else ""
        # A field whose quote is not closed in the right place is cut as plain text.
        any_field = f"(?>{quoted_or}{plain}{escape and escape + '?'})"
        sound_field = f"(?>{quoted_or}{quote and f'(?!{quote})'}{plain})"

        self.record = rf"(?=[^\r\n]){any_field}(?:{delimiter}{any_field})*+"
        self.sound = rf"\A{sound_field}(?:{delimiter}{sound_field})*+{_END}"
        self.blank = rf"\A(?:{delimiter}|[ \t\r\n]{quote and f'|{quote} *+{quote}(?!{quote})'})*+{_END}"
        self.field = f"{delimiter}({any_field})"
        # Before any other character, as in `\N` or `C:\dir`, the escape is plain text.
        special = rf"""([{escape}{quote}{re.escape(options.delimiter[0])}"'\r\n])"""
        self.escaped = f"{escape}{special}" if escape else "((?!))"
        self.escaped_in_quotes = f"(?:{quote}(?={quote}){escape and f'|{escape}'}){special}"

    def records(self, text: str) -> Iterator[CsvRecord]:
        """Yields the records that are not blank."""
        is_blank = re.compile(self.blank).match
        for match in re.finditer(rf"({self.record})(?:\r\n?|\n|\Z)", text):
            if not is_blank(match[1]):
                yield CsvRecord(self._split(match[1]), match[0], match.start())

    def has_marks(self, text: str) -> bool:
        """Tells whether there is a quote or an escape in the text. Without one, it splits at each delimiter."""
        return any(mark and mark in text for mark in (self.options.quote, self.escape))

    def is_held_whole(self, uri: str, size: int, *, is_compressed: bool) -> bool:
        """Tells whether the job holds a file whole, to find records that span lines. Refuses one it cannot read."""
        is_small = size * (_COMPRESSION_RATIO if is_compressed else 1) <= MAX_WHOLE_BYTES
        if self.can_span_lines and not is_small and not self.options.quote:
            raise UnreadableFileError(
                uri,
                f"is too large to search for escaped line breaks, at over {MAX_WHOLE_BYTES >> 20} MB of text. "
                "If no field holds a line break, set multiline to false. Otherwise write smaller files.",
            )
        return self.can_span_lines and is_small

    def _split(self, record: str) -> list[str | None] | None:
        options = self.options
        if not self.has_marks(record):
            return [
                None if field == options.null_value else field for field in record.split(options.delimiter)
            ]
        if not re.match(self.sound, record):
            return None
        return [self._value(field) for field in re.findall(self.field, options.delimiter + record)]

    def _value(self, written: str) -> str | None:
        quote, escaped = self.options.quote, self.escaped
        if quote and written.startswith(quote):
            written, escaped = written.rstrip(" ")[1:-1], self.escaped_in_quotes
        if written == self.options.null_value:
            return None
        return re.sub(escaped, r"\1", written) if self.escape or (quote and quote in written) else written


def numbered_columns(uri: str, records: Iterable[CsvRecord], declared: Collection[str]) -> tuple[str, ...]:
    """Names the columns of a file without a header: `_c0`, `_c1` and so on.

    Any one record may be malformed. So the width is that of the `declared` columns if a quarter of the first
    records have it, and otherwise the commonest.
    """
    widths = Counter(len(record.fields) for record in islice(records, _RECORDS_FOR_WIDTH) if record.fields)
    promised = max((int(name[2:]) + 1 for name in declared if re.fullmatch(r"_[cC]\d+", name)), default=0)
    (width, count), (other, other_count), *_ = [*widths.most_common(2), (promised or 1, 0), (0, -1)]
    if widths[promised] * 4 >= widths.total() > 0:
        width = promised
    elif count == other_count:
        raise UnreadableFileError(
            uri,
            f"has no header, and as many records of {width} fields as of {other}. "
            f"To say how many there are, declare a type for the last column, such as _c{width - 1}.",
        )
    return tuple(f"_c{index}" for index in range(width))
