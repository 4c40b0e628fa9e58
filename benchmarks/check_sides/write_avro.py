"""Copies the benchmark's Parquet file to Avro: write_avro.py FROM TO."""

import sys
from pathlib import Path

import fastavro
import pyarrow.parquet

TYPES = {
    "int32": "int",
    "int64": "long",
    "timestamp[us]": {"type": "long", "logicalType": "timestamp-micros"},
}

source = pyarrow.parquet.ParquetFile(sys.argv[1])
fields = [
    {"name": field.name, "type": ["null", TYPES.get(str(field.type), str(field.type))]}
    for field in source.schema_arrow
]
with Path(sys.argv[2]).open("wb") as file:
    rows = (row for batch in source.iter_batches() for row in batch.to_pylist())
    fastavro.writer(file, {"type": "record", "name": "order", "fields": fields}, rows)
