"""Internal. Reads Avro as Arrow tables, with the types that Spark gives it.

fastavro unpacks the file's blocks, and DataFusion decodes them without making Python objects. Given the file itself,
DataFusion would stop without a word where it is cut short, and would never return from a damaged block.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dqgate.local.reading.data_files import missing_extra

try:
    import fastavro
    from datafusion import SessionConfig, SessionContext
except ModuleNotFoundError:
    raise missing_extra("Avro", "avro") from None

_RUN_BYTES = 1 << 22
_MARK = b"dqgate: the end."
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
# Spark reads any other logical type of Avro as the type beneath it: a UUID as text, a time of day as a number.
_LOGICAL_TYPES_OF_SPARK = (
    "date", "decimal", "timestamp-millis", "timestamp-micros", "local-timestamp-millis", "local-timestamp-micros",
)  # fmt: skip
_KEYS_OF_VALUES = ("type", "size", "symbols", "logicalType", "precision", "scale")


def read_avro(path: Path, scratch: Path) -> Iterator[pa.Table]:
    """Yields at least one table. `scratch` is a file that it may write."""
    session = SessionContext(SessionConfig().with_target_partitions(1).with_batch_size(1))
    with path.open("rb") as stream:
        # Given any reader's schema, fastavro forgives a default of the wrong type, as Spark does.
        blocks = fastavro.block_reader(stream, reader_schema="string")
        written = _plain(blocks.writer_schema)
        schema = json.loads(json.dumps(written), object_hook=_without_bare_nulls)
        for run in _runs(_recoded(block, written, schema) for block in blocks):
            scratch.write_bytes(_as_one_record(run, schema))
            yield pa.Table.from_struct_array(_in_types_of_spark(_decoded(session, scratch)))
    scratch.unlink()


def _plain(schema: Any) -> Any:
    """Returns a schema that encodes values alike, and has none of what Spark takes and DataFusion does not."""
    match schema:
        case str():
            return schema if schema in _PRIMITIVES else _in_ascii(schema)
        case list():
            return _plain_union(list(map(_plain, schema)))
        case {"type": "record" | "error"}:
            fields = [
                {"name": _in_ascii(part["name"]), "type": _plain(part["type"])} for part in schema["fields"]
            ]
            return {"type": "record", "name": _in_ascii(schema["name"]), "fields": fields}
    plain = {key: schema[key] for key in _KEYS_OF_VALUES if key in schema}
    plain |= {key: _plain(schema[key]) for key in ("items", "values") if key in schema}
    if "name" in schema:
        plain["name"] = _in_ascii(schema["name"])
    if plain.get("logicalType") not in _LOGICAL_TYPES_OF_SPARK:
        plain.pop("logicalType", None)
    return plain["type"] if len(plain) == 1 else plain


def _plain_union(choices: list[Any]) -> list[Any]:
    """Takes the unions that Spark reads as one type: of just one, of int and long, or of float and double."""
    filled = [choice for choice in choices if choice != "null"]
    if len(filled) > 1 and sorted(map(str, filled)) not in (["int", "long"], ["double", "float"]):
        raise ValueError("a field is a union of several types, which only the job can read.")
    return choices if len(choices) > 1 else [*choices, "null" if filled else "string"]


def _in_ascii(name: str) -> str:
    """DataFusion refuses a name such as `größe`."""
    return f"_{name.encode().hex()}"


def _without_bare_nulls(part: dict[str, Any]) -> dict[str, Any]:
    """DataFusion reads the type `null` only in a union."""
    return part | {key: ["null", "string"] for key in ("type", "items", "values") if part.get(key) == "null"}


def _recoded(block: Any, written: Any, wanted: Any) -> bytes:
    """Returns a block as a part of an array, which is encoded alike: a count, and then the items."""
    records: bytes = block.bytes_.getvalue()
    if wanted != written:
        written, wanted = map(fastavro.parse_schema, (written, wanted))
        rows = (fastavro.schemaless_reader(block.bytes_, written) for _ in range(block.num_records))
        records = b"".join(_encoded(wanted, row) for row in rows)
    return _encoded("long", block.num_records) + records if block.num_records or records else b""


def _runs(blocks: Iterable[bytes]) -> Iterator[bytearray]:
    """Joins blocks into runs of a few megabytes."""
    run = bytearray()
    for block in blocks:
        run += block
        if len(run) >= _RUN_BYTES:
            yield run
            run = bytearray()
    yield run


def _as_one_record(run: bytearray, schema: Any) -> bytes:
    """Returns an Avro file whose only record has the run as an array, and then a mark."""
    fields = [
        {"name": "records", "type": {"type": "array", "items": schema}},
        {"name": "mark", "type": {"type": "fixed", "name": "dqgate_mark", "size": len(_MARK)}},
    ]
    metadata = {"avro.schema": json.dumps({"type": "record", "name": "dqgate_run", "fields": fields})}
    header = b"Obj\x01" + _encoded({"type": "map", "values": "string"}, metadata) + _MARK
    end = _encoded("long", 0) + _MARK
    return b"".join((header, _encoded("long", 1), _encoded("long", len(run) + len(end)), run, end, _MARK))


def _encoded(schema: Any, value: object) -> bytes:
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def _decoded(session: SessionContext, path: Path) -> pa.StructArray:
    try:
        batch = next(session.read_avro(path, file_extension="").execute_stream()).to_pyarrow()
    except Exception as error:  # DataFusion has no classes of its own
        raise ValueError("a type contains itself.") if "Failed to resolve" in str(error) else error from None
    if batch["mark"][0].as_py() != _MARK:
        raise ValueError("a block is damaged.")
    return batch["records"].values


def _in_types_of_spark(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_struct(kind):
        fields = [_in_types_of_spark(values.field(position)) for position in range(kind.num_fields)]
        names = [bytes.fromhex(name[1:]).decode() for name in kind.names]
        return pa.StructArray.from_arrays(fields, names, mask=values.is_null())
    if pa.types.is_map(kind):
        items = _in_types_of_spark(values.items)
        return pa.MapArray.from_arrays(values.offsets, values.keys, items, mask=values.is_null())
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(
            values.offsets, _in_types_of_spark(values.values), mask=values.is_null()
        )
    if pa.types.is_union(kind):
        return _in_types_of_spark(_from_union(values))
    if pa.types.is_decimal(kind):
        return values.cast(pa.decimal128(kind.precision, kind.scale))
    return values.cast(pa.string()) if pa.types.is_dictionary(kind) else values


def _from_union(union: pa.UnionArray) -> pa.Array:
    """Joins a union of two widths of number into the wider."""
    choices = [union.field(position) for position in range(union.type.num_fields)]
    widest = max(
        (choice.type for choice in choices if choice.type != pa.null()), key=lambda kind: kind.bit_width
    )
    values = pa.concat_arrays([choice.cast(widest) for choice in choices])
    if not len(union):
        return values[:0]
    starts = pa.array(accumulate(map(len, choices), initial=0), pa.int32())
    return values.take(pc.add(starts.take(union.type_codes), union.offsets))
