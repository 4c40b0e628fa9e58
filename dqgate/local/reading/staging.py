"""Internal. Writes Arrow tables to Parquet files in the scratch folder, which is where the rules read them."""

from __future__ import annotations

import codecs
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from dqgate.local.dataset import FILE_COLUMN, ROW_COLUMN

BLOCK_SIZE = 1 << 20
"""How many bytes of a text file are parsed at a time."""

_ROW_GROUP_BYTES = 1 << 22
_DICTIONARY_BYTES = 1 << 12
_PIECE_SIZE = 1 << 15
_MAX_THREADS = 8
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """Maps on every core and in order. Unlike `Executor.map`, it holds only a few items at a time."""
    items = iter(items)
    if len(first := list(islice(items, 2))) < 2:  # starting threads takes longer than a small file does
        yield from map(function, first)
        return
    threads = min(pa.cpu_count(), _MAX_THREADS)
    running: deque[Future[_Out]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in chain(first, items):
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def pieces(block: bytes) -> Iterator[bytes]:
    """Cuts a block that Arrow refuses into short runs of lines, so that only the odd ones are read in Python."""
    stream = io.BytesIO(block)
    return iter(lambda: stream.read(_PIECE_SIZE) + stream.readline(), b"")


def count_lines(text: str | bytes) -> int:
    """Counts line ends. `replace` skips from one to the next, which makes it four times as fast as `count`."""
    data = text.encode() if isinstance(text, str) else text
    return len(data) - len(data.replace(b"\n", b"")) or data.count(b"\r")


def is_sound_text(block: bytes) -> bool:
    """Tells whether Arrow may parse a block: it is UTF-8, and has no U+FFFD, which marks a byte that was not."""
    if block.isascii():
        return True
    try:
        pa.scalar(block).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return "\ufffd".encode() not in block and not block.startswith(codecs.BOM_UTF8)  # Arrow would drop a BOM


def numbered(tables: Iterable[tuple[int, pa.Table]]) -> Iterator[pa.Table]:
    """Gives each row its file and its place there. Each table comes with its file's position."""
    for position, of_one_file in groupby(tables, itemgetter(0)):
        file, start = pa.scalar(position, pa.int64()), 0
        for _, table in of_one_file:
            rows = pa.arange(start, start := start + len(table))
            yield table.append_column(FILE_COLUMN, pa.repeat(file, len(table))).append_column(
                ROW_COLUMN, rows
            )


def joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables that have the same columns. Each table costs a conversion and a row group."""
    for _, alike in groupby(tables, lambda table: table.schema):
        waiting, size = [], 0
        for table in alike:
            waiting.append(table)
            if (size := size + table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
        if waiting:
            yield pa.concat_tables(waiting)


def write_parquet(tables: Iterable[pa.Table], path: Path) -> Path:
    """Writes one or more tables of the same schema, in order."""
    tables = iter(tables)
    first = next(tables)
    # Rules on a text column with few values run once for each value, if it has a dictionary.
    texts = [field.name for field in first.schema if field.type == pa.string()]
    with pq.ParquetWriter(
        path,
        first.schema,
        compression="none",
        use_dictionary=texts,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        column_encoding=dict.fromkeys((FILE_COLUMN, ROW_COLUMN), "DELTA_BINARY_PACKED"),
        store_schema=False,
    ) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return path
