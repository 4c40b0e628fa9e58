"""Internal. Rewrites as Parquet the binary files that DuckDB cannot read itself: ORC, Avro and old Parquet."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from dqgate.local.dataset import UNCONVERTED_PREFIX
from dqgate.local.reading.data_files import DataFile
from dqgate.local.reading.staging import write_parquet
from dqgate_runtime.data.files import UnreadableFileError, too_fine_error

_AVRO_ROWS = 20_000
_AVRO_TYPES = {
    "null": pa.string(), "boolean": pa.bool_(), "int": pa.int32(), "long": pa.int64(), "float": pa.float32(),
    "double": pa.float64(), "bytes": pa.binary(), "fixed": pa.binary(), "string": pa.string(), "enum": pa.string(),
    "date": pa.date32(), "timestamp-millis": pa.timestamp("ms", "UTC"), "timestamp-micros": pa.timestamp("us", "UTC"),
    "local-timestamp-millis": pa.timestamp("ms"), "local-timestamp-micros": pa.timestamp("us"),
}  # fmt: skip


def rewrite(file: DataFile, path: Path, exact: Collection[str]) -> Path:
    """Rewrites a file as Parquet that DuckDB can read.

    `exact` names, in lower case, the columns in which a Parquet time may not lose its nanoseconds.
    """
    readers: dict[str, Callable[[Path], Iterator[pa.Table]]] = {
        "parquet": partial(_parquet, exact=exact),
        "orc": _orc,
        "avro": _avro,
    }
    try:
        return write_parquet(readers[str(file.format)](file.path), path)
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


def _avro(path: Path) -> Iterator[pa.Table]:
    import fastavro

    with path.open("rb") as stream:
        reader = fastavro.reader(stream)
        record = _from_avro(fastavro.parse_schema(reader.writer_schema), {})
        _drop_logical_types(reader.writer_schema)
        yield pa.schema(record).empty_table()
        while rows := list(islice(reader, _AVRO_ROWS)):
            yield pa.Table.from_struct_array(pa.array(rows, record))


def _drop_logical_types(schema: Any) -> None:
    """Has the reader leave times as counts, which Arrow takes far faster, and a UUID as text, as Spark does."""
    if isinstance(schema, dict) and schema.get("logicalType") != "decimal":
        schema.pop("logicalType", None)
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _drop_logical_types(part)


def _from_avro(schema: Any, named: dict[str, pa.DataType]) -> pa.DataType:
    """Maps an Avro schema to the type that Spark gives it. `named` collects the types that can be referred to."""
    match schema:
        case str() if schema not in named | _AVRO_TYPES:
            raise ValueError(f"its type {schema} contains itself.")
        case str():
            return (named | _AVRO_TYPES)[schema]
        case list():
            choices = {_from_avro(choice, named) for choice in schema if choice != "null"} or {pa.string()}
            for wide, narrow in ((pa.int64(), pa.int32()), (pa.float64(), pa.float32())):
                choices -= {narrow} if wide in choices else set()
            if len(choices) > 1:
                raise ValueError("a field is a union of several types, which only the job can read.")
            return choices.pop()
        case {"type": "record"}:
            found = pa.struct({field["name"]: _from_avro(field["type"], named) for field in schema["fields"]})
        case {"type": "array"}:
            found = pa.list_(_from_avro(schema["items"], named))
        case {"type": "map"}:
            found = pa.map_(pa.string(), _from_avro(schema["values"], named))
        case {"logicalType": "decimal"}:
            found = pa.decimal128(schema["precision"], schema.get("scale", 0))
        case _:
            found = _AVRO_TYPES.get(schema.get("logicalType")) or _from_avro(schema["type"], named)
    if "name" in schema:
        named[schema["name"]] = found
    return found
