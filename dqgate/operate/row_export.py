"""Writes rows to a CSV, JSON Lines or Parquet file, and turns them into JSON without changing a value."""

from __future__ import annotations

import base64
import csv
import json
import math
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqgate_runtime.errors import InputError
from dqgate_runtime.text import inert_cell

if TYPE_CHECKING:
    import pyarrow as pa

    from dqgate.operate.account import Json


def as_json(rows: pa.RecordBatchReader) -> Iterator[Json]:
    """Yields each row as a JSON object. Times, decimals, NaN and bytes (in base64) become text."""
    for batch in rows:
        yield from map(_json_value, batch.to_pylist(maps_as_pydicts="lossy"))


def no_rows() -> pa.RecordBatchReader:
    """Stands in for a table that no run has made yet."""
    import pyarrow as pa

    return pa.RecordBatchReader.from_batches(pa.schema([("dqgate_failed_rules", pa.list_(pa.string()))]), [])


def require_known_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(
            f"The name {path} does not say which format to write. End it in {', '.join(_WRITERS)}."
        )


def write(rows: pa.RecordBatchReader, path: Path) -> int:
    """Writes the format that the file's name asks for, and returns the count. A failure leaves no part file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder, path.name)
        count = _WRITERS[path.suffix.lower()](rows, unfinished)
        unfinished.replace(path)
    return count


def _write_csv(rows: pa.RecordBatchReader, path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert_cell, rows.schema.names))
        for row in as_json(rows):
            writer.writerow(map(_cell, row.values()))
            count += 1
    return count


def _cell(value: Any) -> str | None:
    return None if value is None else inert_cell(value) if isinstance(value, str) else _dumps(value)


def _write_json_lines(rows: pa.RecordBatchReader, path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in as_json(rows):
            file.write(_dumps(row) + "\n")
            count += 1
    return count


def _write_parquet(rows: pa.RecordBatchReader, path: Path) -> int:
    from pyarrow.parquet import ParquetWriter

    count = 0
    with ParquetWriter(path, rows.schema) as writer:
        for batch in rows:
            writer.write_batch(batch)
            count += batch.num_rows
    return count


_WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], int]] = {
    ".csv": _write_csv,
    ".json": _write_json_lines,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _json_value(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): _json_value(item) for key, item in value.items()}
        case list():
            return list(map(_json_value, value))
        case date() | time():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case bytes():
            return base64.b64encode(value).decode()
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value
