"""Internal. Reads CSV as Arrow tables of text. No record is dropped: a broken one becomes a malformed row."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dqgate.local.dataset import MALFORMED_COLUMN, require_usable_names
from dqgate.local.reading import csv_dialect
from dqgate.local.reading.data_files import HOW_TO_DECLARE_AN_ENCODING, DataFile
from dqgate.local.reading.options import ReadOptions
from dqgate.local.reading.staging import BLOCK_SIZE, count_lines, in_parallel, is_sound_text, pieces
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.csv_records import CsvGrammar, numbered_columns
from dqgate_runtime.errors import InputError

_MAX_FIELD_LENGTH = 1 << 24
_MAX_SHOWN = 500


class _Block(NamedTuple):
    """A run of whole records."""

    position: int
    """That of its file."""
    header: tuple[str, ...]
    lines_above_rows: int
    text: bytes
    is_simple: bool
    """Whether Arrow would split it as the job does."""


class CsvReader:
    """Reads files of one dialect, each by its own header."""

    revision = 0
    """How often a late record has changed the columns, which in CSV none can."""

    def __init__(self, files: Sequence[DataFile], options: ReadOptions) -> None:
        self._files, self._declared = files, options.types
        self._names = {name.lower() for name in (*options.types, *options.names)}
        self.options = csv_dialect.detect(files, options.csv_options(), self._names)
        self._grammar = CsvGrammar(CsvOptions(**self.options))
        self.notes: list[str] = []
        self.headers: dict[tuple[str, ...], str] = {}
        """Each header that has rows below it, with the first file that has it."""

    def tables(self, files: Sequence[DataFile]) -> Iterator[tuple[int, pa.Table]]:
        """Yields tables, at least one for each file, with its position. The last column has malformed records."""
        blocks = chain.from_iterable(starmap(self._blocks, enumerate(files)))
        lines_read: Counter[int] = Counter()
        for block, parts in in_parallel(self._parsed, blocks):
            for text, table, lines in parts:
                if table is None:
                    line = block.lines_above_rows + lines_read[block.position]
                    table = self._by_record(text.decode(errors="replace"), block.header, line)
                if len(table):
                    self.headers.setdefault(block.header, files[block.position].uri)
                yield block.position, table
                lines_read[block.position] += lines

    def _blocks(self, position: int, file: DataFile) -> Iterator[_Block]:
        self._grammar.is_held_whole(file.uri, file.stored.size, is_compressed=bool(file.compression))
        line = self._grammar.options.skip_lines
        runs = self._whole_records(file.blocks(BLOCK_SIZE, line))
        first, is_simple = next(runs, (b"", True))
        text = first.decode(errors="replace")
        header, start = self._header(file, text, line)
        line += count_lines(text[:start])
        for run in chain([(text[start:].encode(), is_simple)], runs):
            yield _Block(position, tuple(header), line, *run)

    def _parsed(self, block: _Block) -> tuple[_Block, list[tuple[bytes, pa.Table | None, int]]]:
        """Returns the block's parts: each with its table if Arrow can read it, and its number of lines."""
        whole = self._by_arrow(block.text, block.header) if block.is_simple else None
        if whole is not None or not block.text:
            return block, [(block.text, whole, count_lines(block.text))]
        return block, [
            (piece, self._by_arrow(piece, block.header) if is_simple else None, count_lines(piece))
            for piece, is_simple in self._whole_records(pieces(block.text))
        ]

    def _header(self, file: DataFile, text: str, line: int) -> tuple[list[str], int]:
        """Returns the column names, and the offset at which the rows start."""
        options = self._grammar.options
        first = next(self._grammar.records(text), None)
        if first is None:
            raise InputError(f"{file.uri} has no header after line {line}.")
        place = f"{file.uri}:{line + count_lines(text[: first.start]) + 1}"
        if not options.header:
            header = list(numbered_columns(file.uri, self._grammar.records(text), self._declared))
        elif {"\ufffd", "\0"} & set(first.text):
            raise InputError(f"{place}: the header is not {file.encoding} text. {HOW_TO_DECLARE_AN_ENCODING}")
        elif first.fields is None:
            raise InputError(f"{place}: the header has a quote that is never closed.")
        else:
            written = (str(options.null_value) if field is None else field for field in first.fields)
            header = [field.strip() or f"_c{index}" for index, field in enumerate(written)]
        if tuple(header) not in self.headers:
            fix = " If it is a row of data, pass --csv header=false."
            require_usable_names(header, f"{place}: the header", fix)
        if file == self._files[0]:
            self.notes = []
            if 0 < first.text.count(options.delimiter) == first.text.count(options.delimiter + " "):
                self.notes.append(
                    f"{file.uri} has a space after each delimiter. The job keeps it as part of a string, "
                    "and a quote after it opens no quoted field."
                )
            if self._names and self._names.isdisjoint(map(str.lower, header)):
                self.notes.append(
                    f"The header of {file.uri} has none of the columns that the rules name. Is it missing?"
                )
        return header, first.start + len(first.text) * options.header

    def _whole_records(self, unread: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
        """Turns runs of lines into runs of records, and says of each whether Arrow would split it as the job does."""
        ahead: deque[bytes] = deque()
        while block := ahead.popleft() if ahead else next(unread, b""):
            is_simple = self._is_simple(block)
            if not is_simple and self._grammar.can_span_lines and self._has_marks(block):
                # The cut may be inside a field.
                while sum(map(len, ahead)) < _MAX_FIELD_LENGTH and (more := next(unread, b"")):
                    ahead.append(more)
                missing = self._rest_of_record(block, b"".join(ahead))
                while missing:
                    more = ahead.popleft()
                    block += more[:missing]
                    if len(more) > missing:
                        ahead.appendleft(more[missing:])
                    missing = max(0, missing - len(more))
                is_simple = self._is_simple(block)
            yield block, is_simple

    def _rest_of_record(self, block: bytes, following: bytes) -> int:
        """Returns how many of the following bytes belong to the block's last record."""
        own = block.decode(errors="surrogateescape")
        text = own + following.decode(errors="surrogateescape")
        marks = self._grammar.options.quote + self._grammar.escape
        unmarked_lines, last_mark = rf"[^{re.escape(marks)}]*[\r\n]", max(map(own.rfind, marks))
        runs = re.finditer(rf"{unmarked_lines}|(?:{self._grammar.record})?(?:\r\n?|\n|\Z)", text)
        end = next(run.end() for run in runs if run.end() > last_mark)
        return len(text[len(own) : end].encode(errors="surrogateescape"))

    def _has_marks(self, block: bytes) -> bool:
        return any(
            mark and mark.encode() in block for mark in (self._grammar.options.quote, self._grammar.escape)
        )

    def _is_simple(self, block: bytes) -> bool:
        """Tells whether Arrow would read this block as Spark does.

        Arrow takes only single ASCII characters for options, and forgives a quote that is out of place.
        """
        options, escape = self._grammar.options, self._grammar.escape
        marks = options.delimiter + options.quote
        if len(options.delimiter) > 1 or not marks.isascii() or "\0" in marks or not is_sound_text(block):
            return False
        if not self._has_marks(block):
            return True
        if escape and escape.encode() in block:
            return False
        delimiter, quote = re.escape(options.delimiter), re.escape(options.quote)
        line_break = "" if options.multiline else r"\r\n"
        quoted = f"{quote}(?:[^{quote}{line_break}]|{quote}{quote})*{quote}"
        field = rf"(?:{quoted}|[^{quote}{delimiter}\r\n][^{delimiter}\r\n]*)?"
        return bool(
            pc.match_substring_regex(pa.scalar(block), rf"\A{field}(?:[{delimiter}\r\n]{field})*\z").as_py()
        )

    def _by_arrow(self, data: bytes, header: Sequence[str]) -> pa.Table | None:
        """Returns None if a record has too few or too many fields, or is a blank row."""
        options = self._grammar.options
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=header, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=options.delimiter, quote_char=options.quote or False, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(header, pa.string()),
                    null_values=["", options.null_value or ""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        blank = pa.scalar(True)
        for column in table.columns:
            blank = pc.and_(blank, pc.utf8_is_space(column).fill_null(True))
            if not pc.any(blank).as_py():
                return table.append_column(MALFORMED_COLUMN, pa.nulls(len(table), pa.string()))
        return None

    def _by_record(self, text: str, header: Sequence[str], line: int) -> pa.Table:
        schema = pa.schema((name, pa.string()) for name in (*header, MALFORMED_COLUMN))
        width, position = len(header), 0
        rows: list[list[str | None]] = []
        for fields, record, start in self._grammar.records(text):
            if fields is not None and len(fields) == width and "\ufffd" not in record:
                rows.append([*fields, None])
            else:
                line, position = line + count_lines(text[position:start]), start
                rows.append([*[None] * width, f"line {line + 1}: {record[:_MAX_SHOWN].rstrip()}"])
        columns = (pa.array(values, pa.string()) for values in zip(*rows, strict=True))
        values = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
        return pa.table(values, schema) if rows else schema.empty_table()
