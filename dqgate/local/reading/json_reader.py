"""Internal. Reads JSON as Arrow tables, with the records and types that `dqgate_runtime.data` gives the job.

Arrow parses each block against the columns that are known so far. A block that it refuses is read record by
record, which finds its malformed records and any new keys or types.
"""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dqgate.local.dataset import MALFORMED_COLUMN, require_usable_names
from dqgate.local.reading.data_files import DataFile, ReadOptions
from dqgate.local.reading.staging import BLOCK_SIZE, count_lines, in_parallel, is_sound_text, pieces
from dqgate.local.reading.text_types import arrow_type
from dqgate_runtime.data.column_types import FLOATING_TYPES, INTEGER_TYPES, Steps, decimal_digits
from dqgate_runtime.data.files import UnreadableFileError
from dqgate_runtime.data.json_records import (
    BrokenArrayError,
    JsonNumber,
    JsonRecord,
    is_document,
    json_records,
)
from dqgate_runtime.data.json_types import (
    JsonSchema,
    JsonShape,
    JsonType,
    OtherShapeError,
    conformed,
    kind_of,
)
from dqgate_runtime.plan import EVERY_ELEMENT

_ARROW_BLOCK_SIZE = 1 << 18
_SHORT_LINE = 1 << 14
_FIRST_RECORDS = 1000
_DOCUMENT_RECORDS = 20_000
_MAX_SHOWN = 500
# Arrow would join the lines of a record that is spread over several, where the job finds each malformed.
_LINE_BREAK_IN_RECORD = {
    mark: re.compile(rb"(?s)%b(?:[ \t]*[^{\s]|(?<=[^}\r\n].)(?<!\} .))" % mark) for mark in (b"\n", b"\r")
}
_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*\{")
_TOKEN = re.compile(r'\\.|["\[\]{}]|,(?=\s*\{)')
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_WITH_EXPONENT = re.compile(r"-?\d+(?:\.\d+)?[eE][+-]?\d\d?")
_MINUS_ZERO = r":\s*-0[\s,}]"
_MAY_BE_ROUNDED = r"[\d.]{17}|\d[eE]-0*[3-9]\d\d"
_AS_WORDS = bytes.maketrans(b",:[]{}E", b"      e")
_PlacedRecords = list[tuple[str, JsonRecord]]


class JsonReader:
    """Reads files into one set of columns. Declared columns are left for `convert_columns` to finish."""

    def __init__(self, options: ReadOptions) -> None:
        self._declared = {column.lower(): kind for column, kind in options.types.items()}
        columns = {(column,): kind for column, kind in self._declared.items()}
        nested = {tuple(map(str.lower, field.steps)): field.type for field in options.nested_fields}
        # A nested number keeps its value as a double, but not its spelling, which a string must.
        self._text_paths = {*columns, *(path for path, kind in nested.items() if kind == "string")}
        self._whole_numbers = {
            path for path, kind in (nested | columns).items() if kind in (*INTEGER_TYPES, "timestamp")
        }
        self._shape = JsonShape()
        self._counted: Counter[DataFile] = Counter()
        """How many of each file's records the shape has counted, as a file may be read more than once."""
        self._columns: dict[str, JsonType] = {}
        self._for_arrow = pa.schema([])
        self.revision = 0
        """How often records have changed the columns."""
        self.options: dict[str, Any] = {}
        self.notes: list[str] = []

    def tables(self, files: Sequence[DataFile]) -> Iterator[tuple[int, pa.Table]]:
        """Yields tables, at least one for each file, with its position. The last column has malformed records."""
        return ((position, table) for position, file in enumerate(files) for table in self._tables_of(file))

    def _tables_of(self, file: DataFile) -> Iterator[pa.Table]:
        with file.text() as stream:
            first = stream.read(BLOCK_SIZE).removeprefix("\ufeff")
            # An array may have no line end at all.
            first += "" if _ARRAY_OF_RECORDS.match(first) else stream.readline()
            if is_document(first):
                yield from self._document(file, first, stream)
                return
        self._learn_from_start(file, _in_lines(first, 0))
        line = done = 0
        for block, whole, lines in in_parallel(self._parsed_block, file.blocks(BLOCK_SIZE)):
            if whole is not None and not self._is_current(whole):
                whole = self._by_arrow(block)
            for piece in pieces(block) if whole is None else [block]:
                table = self._by_arrow(piece) if whole is None else whole
                if table is None:
                    table = self._by_record(file, done, list(_in_lines(piece.decode(errors="replace"), line)))
                else:
                    table = self._accepted(file, done, table)
                yield table
                line += count_lines(piece) if whole is None else lines
                done += len(table)

    def _parsed_block(self, block: bytes) -> tuple[bytes, pa.Table | None, int]:
        return block, self._by_arrow(block), count_lines(block)

    def _is_current(self, table: pa.Table | None) -> bool:
        """Tells whether a table has the columns that are known now. Another thread may have parsed it earlier."""
        return table is not None and table.schema.remove(table.num_columns - 1) == self._for_arrow

    def _learn_from_start(self, file: DataFile, records: Iterator[tuple[str, JsonRecord]]) -> None:
        if not self._columns:
            self._learn(file, 0, list(islice(records, _FIRST_RECORDS)))

    def _document(self, file: DataFile, first: str, stream: IO[str]) -> Iterator[pa.Table]:
        """Reads records that span lines: an array a part at a time, and anything else whole."""
        parts = (
            _array_parts(first, stream) if _ARRAY_OF_RECORDS.match(first) else iter([first + stream.read()])
        )
        first, items, line = next(parts), 0, 0
        try:
            self._learn_from_start(file, _in_document(first, 0))
            for text, table in in_parallel(self._array_by_arrow, chain([first], parts)):
                if not self._is_current(table):
                    _, table = self._array_by_arrow(text)
                if table is None:
                    records = _in_document(text, items)
                    while batch := list(islice(records, _DOCUMENT_RECORDS)):
                        yield self._by_record(file, items, batch)
                        items += len(batch)
                else:
                    yield self._accepted(file, items, table)
                    items += len(table)
                line += count_lines(text)
        except BrokenArrayError as error:
            raise UnreadableFileError(file.uri, str(BrokenArrayError(line + error.line))) from None
        if not items:
            yield self._by_record(file, 0, [])

    def _by_arrow(self, block: bytes) -> pa.Table | None:
        """Parses JSON lines with Arrow. Returns None unless it can read them exactly."""
        if any(mark in block and inside.search(block) for mark, inside in _LINE_BREAK_IN_RECORD.items()):
            return None
        # Arrow is faster on small blocks, but can cut only between lines.
        table = _parsed(block, self._for_arrow, _ARROW_BLOCK_SIZE if b"\n" in block[:_SHORT_LINE] else None)
        return None if table is None else self._if_exact(table, block)

    def _array_by_arrow(self, text: str) -> tuple[str, pa.Table | None]:
        """Parses a JSON array with Arrow. Arrow reads only objects, so the array is wrapped in one."""
        data = f'{{"all":{text}}}'.encode()
        table = _parsed(data, pa.schema({"all": pa.list_(pa.struct(self._for_arrow))}))
        if (
            table is None
            or len(table) != 1
            or (records := pc.list_flatten(table["all"])).null_count
            or not len(records)
        ):
            return text, None
        return text, self._if_exact(pa.Table.from_struct_array(records), data)

    def _if_exact(self, table: pa.Table, data: bytes) -> pa.Table | None:
        """Returns None if Arrow may have rounded a number that the job keeps whole, or read it otherwise."""
        places = [place for key in table.column_names for place in _places(table[key], (key.lower(),))]
        doubles = [(path[0], values) for path, values in places if values.type == pa.float64()]
        if not table.columns or any((pc.max(pc.abs(values)).as_py() or 0) >= 1e15 for _, values in doubles):
            return None
        if any(key not in self._declared for key, _ in doubles) and _has_too_fine_number(data):
            return None
        if any(self._needs_its_text(path, values, data) for path, values in places):
            return None
        return table.append_column(MALFORMED_COLUMN, pa.nulls(len(table), pa.string()))

    def _needs_its_text(self, path: Steps, values: pa.ChunkedArray, data: bytes) -> bool:
        """Finds at a declared place the spellings that only `_row` reads as the job does: "1e3" and -0."""
        if path in self._whole_numbers:
            return values.type == pa.string() and _has_match(values, f"^{_WITH_EXPONENT.pattern}$")
        is_respelt = path in self._text_paths and values.type == pa.int64()
        return (
            is_respelt and pc.any(pc.equal(values, 0)).as_py() and _has_match(pa.array([data]), _MINUS_ZERO)
        )

    def _by_record(self, file: DataFile, start: int, records: _PlacedRecords) -> pa.Table:
        self._learn(file, start, records)
        columns = {**self._columns, MALFORMED_COLUMN: "string"}
        rows = [self._row(place, record) for place, record in records]
        as_text = pa.array(rows, _arrow_type(columns, lambda _: pa.string()))
        return pa.Table.from_struct_array(_cast(as_text, _arrow_type(columns, arrow_type)))

    def _row(self, place: str, record: JsonRecord) -> Any:
        try:
            row = conformed(record.fields, self._columns)
        except OtherShapeError:
            row = None
        if row is None:
            return {MALFORMED_COLUMN: f"{place}: {record.text[:_MAX_SHOWN]}"}
        for path in self._whole_numbers:
            row = _without_exponent(row, path)
        return row

    def _accepted(self, file: DataFile, start: int, table: pa.Table) -> pa.Table:
        """Gives Arrow's values their types, and counts them, so that a few of another shape cannot outvote them."""
        new = table[self._counted[file] - start :]
        self._counted[file] += len(new)
        for position, (key, kind) in enumerate(self._columns.items()):
            _count_values(self._shape.children[key], new[key])
            if "decimal" in str(kind):
                table = table.set_column(position, key, table[key].cast(_arrow_type(kind, arrow_type)))
        return table

    def _learn(self, file: DataFile, start: int, records: _PlacedRecords) -> None:
        """Notes the kinds of value in a file's records, from the one at `start`, and works out the columns anew."""
        counted = self._counted[file]
        for position, (_, record) in enumerate(records, start):
            self._shape.add(record.fields, times=int(position >= counted))
        self._counted[file] = max(counted, start + len(records))
        found = JsonSchema(self._shape, self._text_paths).columns
        require_usable_names(list(found), file.uri, places=_count_places(found))
        spellings = {key.lower(): key for key in found}
        in_order = (spellings.get(str(key).lower()) for key in self._shape.children)
        columns = {key: found[key] for key in in_order if key}
        self.revision += columns != self._columns
        self._columns = columns
        self._for_arrow = pa.schema(
            (key, self._as_sent(key) if key.lower() in self._declared else _arrow_type(kind, _parsed_as))
            for key, kind in columns.items()
        )

    def _as_sent(self, key: str) -> pa.DataType:
        """Picks for a declared column a type that reads its commonest kind of value without loss."""
        kinds, declared = self._shape.children[key].kinds, self._declared[key.lower()]
        commonest = max(kinds, key=lambda kind: (kind != "null", kinds[kind]))
        if commonest in ("string", "boolean", "null"):
            return pa.bool_() if commonest == "boolean" else pa.string()
        if digits := decimal_digits(declared):
            return pa.decimal128(38, digits[1])
        return pa.float64() if declared in FLOATING_TYPES else pa.int64()


def _in_lines(text: str, lines_before: int) -> Iterator[tuple[str, JsonRecord]]:
    lines = enumerate(io.StringIO(text, newline=None), lines_before + 1)
    return ((f"line {number}", record) for number, line in lines for record in json_records(line))


def _in_document(text: str, items_before: int) -> Iterator[tuple[str, JsonRecord]]:
    records = enumerate(json_records(text, document=True), items_before + 1)
    return ((f"item {number}", record) for number, record in records)


def _array_parts(text: str, stream: IO[str]) -> Iterator[str]:
    """Cuts an array into smaller ones, of about a block each. If any of them is broken, so is the whole."""
    size = min(BLOCK_SIZE, _ARROW_BLOCK_SIZE)  # Arrow limits the size of one value
    while True:
        while len(text) > size and (comma := _comma_between_records(text, size)):
            yield f"{text[:comma]}]"
            text = f"[{text[comma + 1 :]}"
        if not (more := stream.read(max(size, len(text)))):
            yield text
            return
        text += more


def _comma_between_records(text: str, start: int) -> int | None:
    """Finds the first one from `start` on. The depth there is counted in bulk, and only the rest token by token."""
    if (start := text.find(",", start)) < 0:  # a comma is never inside an escape
        return None
    before = text[:start].replace("\\\\", "").replace('\\"', "") if "\\" in text else text[:start]
    marks = before.encode().translate(None, _NOT_MARKS).replace(b'""', b"").split(b'"')
    outside = b"".join(marks[::2])
    depth = sum(map(outside.count, b"[{")) - sum(map(outside.count, b"]}"))
    is_in_string = len(marks) % 2 == 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == '"':
            is_in_string = not is_in_string
        elif not is_in_string and token[0][0] == "," and depth == 1:
            return token.start()
        elif not is_in_string:
            depth += (token[0] in "[{") - (token[0] in "]}")
    return None


def _parsed(data: bytes, schema: pa.Schema, block_size: int | None = None) -> pa.Table | None:
    if not is_sound_text(data):
        return None
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=block_size or len(data) + 1),
            pyarrow.json.ParseOptions(
                schema, newlines_in_values=block_size is None, unexpected_field_behavior="error"
            ),
        )
    except pa.ArrowException:
        return None


def _parsed_as(scalar: str) -> pa.DataType:
    """Huge integers are parsed as unsigned, since Arrow would take 1.0 or "1" for a decimal."""
    return pa.uint64() if decimal_digits(scalar) else arrow_type(scalar)


def _arrow_type(kind: JsonType, scalar: Callable[[str], pa.DataType]) -> pa.DataType:
    inner = partial(_arrow_type, scalar=scalar)
    if isinstance(kind, dict):
        return pa.struct({key: inner(child) for key, child in kind.items()})
    return pa.list_(inner(kind[0])) if isinstance(kind, list) else scalar(kind)


def _cast(values: pa.Array, target: pa.DataType) -> pa.Array:
    """Casts nested text. Arrow's own cast would fail on the empty strings that it keeps under a NULL struct."""
    if pa.types.is_struct(target):
        fields = [_cast(child, field.type) for child, field in zip(values.flatten(), target, strict=True)]
        return pa.StructArray.from_arrays(fields, fields=list(target), mask=values.is_null())
    if pa.types.is_list(target):
        return pa.ListArray.from_arrays(
            values.offsets, _cast(values.values, target.value_type), mask=values.is_null()
        )
    return values.cast(target)


def _count_values(shape: JsonShape, values: pa.ChunkedArray) -> None:
    """Adds values to a shape. Every number counts as a short integer, which rules out no numeric type."""
    if not (count := len(values) - values.null_count):
        return
    if pa.types.is_struct(values.type):
        shape.kinds["object"] += count
        for key, child in zip(values.type.names, values.flatten(), strict=True):
            _count_values(shape.children[key], child)
    elif pa.types.is_list(values.type):
        shape.kinds["array"] += count
        _count_values(shape.children[None], pc.list_flatten(values))
    else:
        shape.kinds[{"string": "string", "bool": "boolean"}.get(str(values.type), "short integer")] += count


def _count_places(kind: JsonType) -> int:
    if isinstance(kind, str):
        return 1
    return sum(map(_count_places, kind.values() if isinstance(kind, dict) else kind))


def _places(values: pa.ChunkedArray, path: Steps) -> Iterator[tuple[Steps, pa.ChunkedArray]]:
    """Yields the path and the values of each place in a column that holds scalars."""
    if pa.types.is_struct(values.type):
        for key, child in zip(values.type.names, values.flatten(), strict=True):
            yield from _places(child, (*path, key.lower()))
    elif pa.types.is_list(values.type):
        yield from _places(pc.list_flatten(values), (*path, EVERY_ELEMENT))
    else:
        yield path, values


def _without_exponent(value: Any, path: Steps) -> Any:
    """Rewrites the number at a path in plain digits. Java writes 12345678.0 as 1.2345678E7."""
    if not path:
        return f"{Decimal(value):f}" if isinstance(value, str) and _WITH_EXPONENT.fullmatch(value) else value
    if isinstance(value, list) and path[0] == EVERY_ELEMENT:
        return [_without_exponent(child, path[1:]) for child in value]
    if isinstance(value, dict) and (key := next((key for key in value if key.lower() == path[0]), None)):
        value[key] = _without_exponent(value[key], path[1:])
    return value


def _has_match(texts: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _has_too_fine_number(data: bytes) -> bool:
    """Tells whether JSON has a fraction that no double keeps. Arrow clears most, so that Python sees only a few."""
    if not pc.match_substring_regex(pa.scalar(data), _MAY_BE_ROUNDED).as_py():
        return False
    words = pc.ascii_split_whitespace(pa.array([data.translate(_AS_WORDS)], pa.string())).values
    words = words.filter(pc.or_(pc.greater(pc.binary_length(words), 16), pc.match_substring(words, "e-")))
    numbers = words.filter(pc.match_substring_regex(words, r"^-?\d+(\.\d+|(\.\d+)?e[+-]?\d+)$"))
    unusual = numbers.filter(pc.not_equal(numbers, numbers.cast(pa.float64()).cast(pa.string())))
    return any(kind_of(JsonNumber(number)) == "string" for number in unusual.to_pylist())
