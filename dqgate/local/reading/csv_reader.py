"""Internal. Works out the dialect of CSV files, and reads them as Arrow tables of text.

No record is dropped: a broken one becomes a malformed row. DuckDB's sniffer will not do for the dialect: one ragged
row makes it give up on the delimiter, or skip the header as a title.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice, starmap
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dqgate.local import casts
from dqgate.local.database import EvaluationError
from dqgate.local.dataset import MALFORMED_COLUMN, require_usable_names
from dqgate.local.reading.data_files import HOW_TO_DECLARE_AN_ENCODING, DataFile, ReadOptions
from dqgate.local.reading.staging import BLOCK_SIZE, count_lines, in_parallel, is_sound_text, pieces
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.csv_records import CsvGrammar, CsvRecord, numbered_columns
from dqgate_runtime.errors import InputError

_MAX_FIELD_LENGTH = 1 << 24
_MAX_SHOWN = 500
# Spark's CSV parser stops at this character, so the job takes a record that has it for malformed.
_END_MARK = "\uffff"

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 18
_MAX_TITLE_LINES = 20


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
    """How often records have changed the columns. Only JSON records can."""

    def __init__(self, files: Sequence[DataFile], options: ReadOptions) -> None:
        self._files, self._declared = files, options.types
        self._names = {name.lower() for name in (*options.types, *options.names)}
        self.options = detect(files, options.csv_options(), self._names)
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
        rows = text[start:].encode()
        for run in chain([(rows, is_simple and is_sound_text(rows))], runs):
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
        if not block.isascii() and _END_MARK.encode() in block:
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
        """Returns None if a record has too few or too many fields, or may be a blank row."""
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
            is_empty = pc.equal(pc.ascii_trim(column, f" \t\r\n{options.quote}"), "")
            blank = pc.and_(blank, is_empty.fill_null(True))
            if not pc.any(blank).as_py():
                return table.append_column(MALFORMED_COLUMN, pa.nulls(len(table), pa.string()))
        return None

    def _by_record(self, text: str, header: Sequence[str], line: int) -> pa.Table:
        schema = pa.schema((name, pa.string()) for name in (*header, MALFORMED_COLUMN))
        width, position = len(header), 0
        rows: list[list[str | None]] = []
        for fields, record, start in self._grammar.records(text):
            if (
                fields is not None
                and len(fields) == width
                and "\ufffd" not in record
                and _END_MARK not in record
            ):
                rows.append([*fields, None])
            else:
                line, position = line + count_lines(text[position:start]), start
                rows.append([*[None] * width, f"line {line + 1}: {record[:_MAX_SHOWN].rstrip()}"])
        columns = (pa.array(values, pa.string()) for values in zip(*rows, strict=True))
        values = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
        return pa.table(values, schema) if rows else schema.empty_table()


def detect(files: Sequence[DataFile], given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Adds to the given options those that the files show.

    The job is told one dialect, so all files must share it. `names`, in lower case, help to find the header.
    """
    _require_usable_formats(given)
    layouts, header = {}, None
    for file in files:
        with file.text() as stream:
            first = stream.readline()
            if first == header:  # most files of a batch start alike
                continue
            lines = [first.removeprefix("\ufeff"), *stream.readlines(_SAMPLE_CHARACTERS)]
            lines += islice(stream, given.get("skip_lines", 0) + 2)
        layouts[file], width = _layout(lines, given, names)
        if width == 1 and "delimiter" in given:
            _refuse_other_dialect(file, lines, layouts[file], names)
        header = first if width > 1 and first.strip() and not layouts[file]["skip_lines"] else None
    _shared(layouts, "delimiter")
    _shared(layouts, "skip_lines")
    return next((found for found in layouts.values() if found["escape"] != '"'), layouts[files[0]])


def _require_usable_formats(options: Mapping[str, Any]) -> None:
    for key in ("date_format", "timestamp_format"):
        try:
            casts.parse_time("", options.get(key) or "")
        except EvaluationError as error:
            raise InputError(f"The CSV option {key} cannot be used: {error}") from None


def _shared(by_file: Mapping[DataFile, Mapping[str, object]], key: str) -> None:
    examples = {options[key]: file.uri for file, options in by_file.items()}
    if len(examples) > 1:
        which = " and ".join(f"{uri} has {key}={value!r}" for value, uri in examples.items())
        raise InputError(f"{which}. The job reads all files one way, so save them alike.")


def _refuse_other_dialect(
    file: DataFile, lines: Sequence[str], told: Mapping[str, Any], names: Collection[str]
) -> None:
    """Raises, as the job does, if a header of one field is due to another delimiter or to a title."""
    found, width = _layout(lines, {"header": told["header"]}, names)
    differing = [key for key in ("delimiter", "skip_lines") if found[key] != told[key]]
    if width > 1 and differing:
        has, not_has = (", ".join(f"{key}={side[key]!r}" for key in differing) for side in (found, told))
        raise InputError(
            f"{file.uri} is written with {has}, and not with {not_has}. The job would refuse it."
        )


def _layout(
    lines: Sequence[str], given: Mapping[str, Any], names: Collection[str]
) -> tuple[dict[str, Any], int]:
    """Returns the options that split these lines best, and how many fields the header then fills."""
    sample = "".join(lines[given.get("skip_lines", 0) :][:_SAMPLE_LINES])
    single_quotes = re.search(r"(?m)^'[^'\n]*'[,;\t|]'", sample) and '"' not in sample
    quote = given.get("quote", "'" if single_quotes else '"')
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in sample or delimiter == ","]
    scored = []
    for delimiter in [given["delimiter"]] if "delimiter" in given else delimiters:
        for escape in ('"', "\\")[
            : 1 + any(f"\\{mark}" in sample for mark in (quote or delimiter, delimiter))
        ]:
            options = {
                "encoding": "utf-8",
                "header": True,
                "multiline": True,
                "delimiter": delimiter,
                "quote": quote,
                "escape": escape,
                **given,
            }
            records = list(CsvGrammar(CsvOptions(**options)).records(sample))
            scored.append((*_score(records, names), records, options))
    _, position, records, options = max(scored, key=lambda entry: entry[0])
    if "skip_lines" in given or not options["header"]:
        position = 0
    title_lines = len(re.findall(r"\r\n?|\n", sample[: records[position].start])) if position else 0
    return {"skip_lines": title_lines, **options}, records[position].filled if records else 0


def _score(sample: Sequence[CsvRecord], names: Collection[str]) -> tuple[tuple[int, ...], int]:
    """Rates a way of splitting, and says which record is then the header."""
    if not sample:
        return (0,), 0
    width, regular = Counter(len(record.fields or ()) for record in reversed(sample)).most_common(1)[0]
    top = sample[:_MAX_TITLE_LINES]
    named = [sum((field or "").strip().lower() in names for field in record.fields or ()) for record in top]
    filled = (index for index, record in enumerate(top) if record.filled * 2 > width)
    position = named.index(max(named)) if max(named) else next(filled, 0)
    splits_header = len(top[position].fields or ()) == width > 1
    return (max(named), splits_header, regular * splits_header, width * splits_header), position
