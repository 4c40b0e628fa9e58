"""Internal. Reads CSV and JSON in one pass: parses each block, converts its columns and writes it as Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dqgate.local.database import Database, name
from dqgate.local.dataset import FILE, MALFORMED_COLUMN, UNCONVERTED_PREFIX, Dataset
from dqgate.local.reading import text_types
from dqgate.local.reading.csv_reader import CsvReader
from dqgate.local.reading.data_files import HOW_TO_DECLARE_AN_ENCODING, DataFile, ReadOptions
from dqgate.local.reading.json_reader import JsonReader
from dqgate.local.reading.parquet_reader import open_parquet
from dqgate.local.reading.staging import in_parallel, joined, numbered, write_parquet
from dqgate.local.reading.text_types import GUESSABLE, convert_columns
from dqgate_runtime.data.csv_options import CSV_DEFAULTS
from dqgate_runtime.data.files import partition_values
from dqgate_runtime.data.text_values import BLANKS


def read_text_files(db: Database, data: Dataset, files: Sequence[DataFile], options: ReadOptions) -> Dataset:
    """Reads the files with their types. If a late value does not fit a guessed type, it reads them again."""
    declared = {column.lower(): kind for column, kind in options.types.items()}
    reader = CsvReader(files, options) if data.format == "csv" else JsonReader(options)
    csv = reader.options
    needs_sample = options.infer_types or (csv and csv.keys() != CSV_DEFAULTS.keys())
    sample = text_types.take_sample(table for _, table in reader.tables(files)) if needs_sample else {}
    folders = [partition_values(file.stored.relative) for file in files]
    keys = list(folders[0])
    sample = {
        key.lower(): pa.array([*filter(None, (folder.get(key) for folder in folders))], pa.string())
        for key in keys
    } | sample
    settled = {*declared, *map(str.lower, options.keep_as_text)}
    untyped = {
        column: values for column, values in sample.items() if options.infer_types and column not in settled
    }
    if csv:
        csv = text_types.guess_csv_options(db, files[0].uri, sample, declared, untyped, csv)

    forms = options.forms_with(csv)
    refuted: set[tuple[str, str]] = set()
    while True:
        guessed = text_types.guess_types(db, untyped, GUESSABLE if csv else ("date", "timestamp"), forms)
        guessed = dict(guess for guess in guessed.items() if guess not in refuted)
        convert = partial(convert_columns, db, types=declared | guessed, forms=forms, guessed=guessed)

        opened = open_parquet(db, data, _staged(db, reader, files, convert))
        misfits = {
            column.lower(): sql for column, sql in opened.unconverted.items() if column.lower() in guessed
        }
        if not misfits:
            break
        for column, sql in misfits.items():
            found = db.rows(
                f"SELECT DISTINCT {sql} FROM {opened.relation} WHERE {sql} IS NOT NULL LIMIT 1000"
            )
            refuted.add((column, guessed[column]))
            late = pa.array([value.strip(BLANKS) for (value,) in found])
            untyped[column] = pa.concat_arrays([late, untyped[column]])

    inferred = {
        column: guessed[column.lower()] if opened.counts.get(name(column)) != 0 else "string"
        for column in (*opened.present_names, *keys)
        if column.lower() in guessed
    }
    headers = (
        {uri: names for names, uri in reader.headers.items()}
        if isinstance(reader, CsvReader)
        else _keys_of_files(db, opened, files, options)
    )
    return replace(
        opened,
        headers=headers,
        inferred=inferred,
        csv_options=csv,
        notes=(*reader.notes, *_notes_on_encoding(db, opened, files)),
    )


def _keys_of_files(
    db: Database, data: Dataset, files: Sequence[DataFile], options: ReadOptions
) -> dict[str, Sequence[str]]:
    """Reads again, each by itself, the JSON files that may lack a column that the contract asks of every file."""
    named = [column for column in map(data.find, options.names) if column]
    empty = [
        f"count({column.sql}) + count({data.unconverted.get(column.name, 'NULL')}) = 0"
        for column in (data.fields if options.judges_schema else named)
    ]
    if len(files) < 2 or not empty:
        return {}
    suspect = (" OR " if options.judges_schema else " AND ").join(empty)
    found: dict[tuple[str, ...], str] = {}
    for (position,) in db.rows(
        f"SELECT {FILE} FROM {data.well_formed} GROUP BY 1 HAVING {suspect} ORDER BY 1"
    ):
        tables = JsonReader(options).tables([files[position]])
        keys = {key for _, table in tables for key in table.column_names} - {MALFORMED_COLUMN}
        found.setdefault(tuple(sorted(keys)), files[position].uri)
    return {uri: keys for keys, uri in found.items() if keys}


def _staged(
    db: Database,
    reader: CsvReader | JsonReader,
    files: Sequence[DataFile],
    convert: Callable[[pa.Table], pa.Table],
) -> list[Path]:
    """Writes the rows as Parquet. If a late JSON record changes the columns, the rows before it are read again."""

    def write(tables: Iterable[pa.Table]) -> list[Path]:
        converted = _without_empty_faults(in_parallel(convert, joined(tables)))
        runs = groupby(joined(converted), lambda table: table.schema)
        return [write_parquet(alike, db.scratch(".parquet")) for _, alike in runs]

    while True:
        paths: list[Path] = []
        outdated = 0
        for _, tables in groupby(numbered(reader.tables(files)), lambda _: reader.revision):
            for path in paths:
                outdated += pq.read_metadata(path).num_rows
                path.unlink()
            paths = write(tables)
        revision = reader.revision
        start = write(_first_rows(numbered(reader.tables(files)), outdated)) if outdated else []
        if reader.revision == revision:
            return start + paths


def _first_rows(tables: Iterator[pa.Table], count: int) -> Iterator[pa.Table]:
    while count > 0:
        table = next(tables)
        yield table[:count]
        count -= len(table)


def _without_empty_faults(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Leaves out each column of unconverted text until it first has a value, as even NULLs take time to write."""
    used: set[str] = set()
    for table in tables:
        faults = {column for column in table.column_names if column.startswith(UNCONVERTED_PREFIX)}
        used |= {column for column in faults if table[column].null_count < len(table)}
        yield table.select(
            [column for column in table.column_names if column in used or column not in faults]
        )


def _notes_on_encoding(db: Database, data: Dataset, files: Sequence[DataFile]) -> Iterator[str]:
    if data.malformed:
        damaged = f"contains({data.malformed}, '\ufffd')"
        for position, record in db.rows(
            f"SELECT {FILE}, {data.malformed} FROM {data.relation} WHERE {damaged} LIMIT 1"
        ):
            file, place = files[position], record.partition(":")[0]
            yield f"{file.uri} has bytes that are not {file.encoding}, first in {place}. {HOW_TO_DECLARE_AN_ENCODING}"
