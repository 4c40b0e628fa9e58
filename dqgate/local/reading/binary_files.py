"""Internal. Rewrites as Parquet the binary files that DuckDB cannot read itself: ORC, Avro and old Parquet."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from dqgate.local.dataset import UNCONVERTED_PREFIX
from dqgate.local.reading.data_files import DataFile
from dqgate.local.reading.staging import write_parquet
from dqgate_runtime.data.files import UnreadableFileError, too_fine_error
from dqgate_runtime.errors import UnfinishedError


def rewrite(file: DataFile, path: Path, exact: Collection[str]) -> Path:
    """Rewrites a file as Parquet that DuckDB can read.

    `exact` names, in lower case, the columns in which a Parquet time may not lose its nanoseconds.
    """
    readers: dict[str, Callable[[Path], Iterator[pa.Table]]] = {
        "parquet": partial(_parquet, exact=exact),
        "orc": _orc,
        "avro": partial(_avro, scratch=path.with_suffix(".avro")),
    }
    try:
        return write_parquet(readers[str(file.format)](file.path), path)
    except UnfinishedError:
        raise
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise UnreadableFileError(file.uri, f"cannot be read as {file.format}: {error}") from None


def require_exact_int96(file: DataFile, column: str) -> None:
    """Refuses nanoseconds in a column of INT96 times. Far years overflow, but alike on both sides."""
    read = partial(pyarrow.parquet.read_table, file.path, columns=[column], partitioning=None)
    if column in pyarrow.parquet.read_schema(file.path).names:
        micros, nanos = (read(coerce_int96_timestamp_unit=unit)[0].cast(pa.int64()) for unit in ("us", "ns"))
        if pc.any(pc.not_equal(pc.multiply(micros, 1000), nanos)).as_py():
            raise too_fine_error(file.uri, column)


def _parquet(path: Path, exact: Collection[str]) -> Iterator[pa.Table]:
    with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        for table in chain(
            [file.schema_arrow.empty_table()], map(file.read_row_group, range(file.num_row_groups))
        ):
            yield reduce(
                _with_exact_times, (name for name in table.column_names if name.lower() in exact), table
            )


def _with_exact_times(table: pa.Table, column: str) -> pa.Table:
    """Takes out each time that has digits below the microsecond, as one that did not convert."""
    if not pa.types.is_timestamp(table[column].type):
        return table
    times = table[column].cast(pa.timestamp(table[column].type.unit))
    is_finer = pc.not_equal(pc.nanosecond(times), 0)
    table = table.append_column(
        UNCONVERTED_PREFIX + column, pc.if_else(is_finer, times.cast(pa.string()), None)
    )
    return table.set_column(table.column_names.index(column), column, pc.if_else(is_finer, None, times))


def _orc(path: Path) -> Iterator[pa.Table]:
    from pyarrow.orc import ORCFile

    file = ORCFile(path)
    for field in file.schema:
        if re.search(r"timestamp\[ns, tz=|_union<", str(field.type)):
            raise ValueError(
                f"`{field.name}` has a timestamp with local time zone or a union, types that Spark lacks, so the "
                "job cannot read the file. Write a plain timestamp in UTC, or text."
            )
    yield file.schema.empty_table()
    yield from (pa.table(file.read_stripe(stripe)) for stripe in range(file.nstripes))


def _avro(path: Path, scratch: Path) -> Iterator[pa.Table]:
    from dqgate.local.reading.avro_reader import read_avro

    return read_avro(path, scratch)
