"""Internal. Opens Parquet files where they lie, and takes from their footers what needs no scan."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dqgate.local.database import Database, name, text, texts
from dqgate.local.dataset import (
    FILE,
    MALFORMED_COLUMN,
    ROW,
    UNCONVERTED_PREFIX,
    Dataset,
    Field,
    require_usable_names,
)
from dqgate.local.reading.data_files import DataFile, ReadOptions
from dqgate.local.reading.nested_fields import replaced
from dqgate_runtime.data.column_types import Steps, TypeClashError, fitted_types
from dqgate_runtime.data.files import NO_BROTLI, UnreadableFileError, too_fine_error
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import EVERY_ELEMENT

# Most writers leave NaN out of a file's statistics, and Spark takes it for the largest number.
_SETTINGS = "hive_partitioning=false, can_have_nan=true"
_NOT_IN_SPARK = {
    re.compile("UUIDType"): "a UUID",
    re.compile("Float16Type"): "a float16",
    re.compile("TimeType|TIME_M"): "a time of day",
    re.compile("INTERVAL"): "an interval",
    re.compile(r"precision=(?:39|[4-9]\d)"): "a decimal of more than 38 digits",
}

_Schema = tuple[tuple[str, str], ...]
"""The name and Parquet's description of each column of a file, and of each place inside one."""


def open_parquet(db: Database, data: Dataset, paths: Sequence[Path]) -> Dataset:
    """Opens Parquet files: one for each of the dataset's files, unless their rows say which file they are from."""
    source = f"read_parquet([{texts(map(str, paths))}], union_by_name={len(paths) > 1}, {_SETTINGS})"
    columns = [Field(*column) for column in db.describe(f"FROM {source}")]
    if any(column.sql == FILE for column in columns):
        query, columns = f"FROM {source}", [column for column in columns if column.sql not in (FILE, ROW)]
    elif {"file_index", "file_row_number"} & {column.name.lower() for column in columns}:
        # The file's own columns hide the two that DuckDB offers under these names.
        query = " UNION ALL BY NAME ".join(
            f"SELECT *, {position} AS {FILE}, row_number() OVER () - 1 AS {ROW}"
            f" FROM read_parquet({text(str(path))}, {_SETTINGS})"
            for position, path in enumerate(paths)
        )
    else:
        query = f"SELECT *, file_index::BIGINT AS {FILE}, file_row_number AS {ROW} FROM {source}"

    if cut := [_in_microseconds(column) for column in columns if column.type.endswith("_NS")]:
        query = f"SELECT * REPLACE ({', '.join(cut)}) FROM ({query})"
        columns = [Field(*column) for column in db.describe(query)[: len(columns)]]

    counts = _counts(db, paths, columns)
    # Text is staged with columns for what was wrong with it. One that is all NULL needs no scan.
    faults = [
        column for column in columns if column.name.startswith("dqgate:") and counts.get(column.sql) != 0
    ]
    return replace(
        data,
        relation=db.view(query),
        fields=tuple(column for column in columns if not column.name.startswith("dqgate:")),
        hidden=(FILE, ROW, *(column.sql for column in faults)),
        counts=counts,
        malformed=next((column.sql for column in faults if column.name == MALFORMED_COLUMN), None),
        unconverted={
            column.name.removeprefix(UNCONVERTED_PREFIX): column.sql
            for column in faults
            if column.name != MALFORMED_COLUMN
        },
    )


def _in_microseconds(column: Field) -> str:
    """Drops the digits that the job drops. DuckDB's cast would round."""
    count, make = f"epoch_ns({column.sql})", "make_timestamptz" if "TZ" in column.type else "make_timestamp"
    return f"{make}(({count} - ({count} % 1000 + 1000) % 1000) // 1000) AS {column.sql}"


def open_typed_files(db: Database, data: Dataset, files: Sequence[DataFile], options: ReadOptions) -> Dataset:
    """Opens Parquet, ORC or Avro. Refuses what the job refuses and DuckDB would not."""
    paths = [file.path for file in files]
    schemas = _schemas(db, paths) if data.format == "parquet" else {}
    if schemas:
        _require_codecs_of_spark(db, files)
    exact = {column.lower() for column in options.forms.exact}
    # In a Parquet column that is declared as a timestamp, a time that is too fine fails only its row.
    times = {column.lower() for column, kind in options.types.items() if kind == "timestamp" and schemas}
    foreign = _with_unsound_statistics(db, paths) if schemas else set(paths)
    for position, file in enumerate(files):
        schema = schemas.get(file.path, ())
        _require_types_of_spark(file.uri, schema)
        for field, kind in schema:
            if field.lower() in exact and kind.startswith("INT96"):
                from dqgate.local.reading.binary_files import require_exact_int96

                require_exact_int96(file, field)
        if file.path in foreign or any(
            field.lower() in exact and "NanoSeconds" in kind for field, kind in schema
        ):
            from dqgate.local.reading.binary_files import rewrite

            paths[position] = rewrite(file, db.scratch(".parquet"), exact & times)
            _require_exact(db, file.uri, paths[position], exact - times)

    alike: dict[_Schema, list[int]] = defaultdict(list)
    schemas = _schemas(db, paths) if foreign or exact else schemas
    for position, path in enumerate(paths):
        alike[schemas[path]].append(position)
    groups = {files[group[0]].uri: [paths[position] for position in group] for group in alike.values()}
    columns = {uri: _columns(db, uri, members[0]) for uri, members in groups.items()}
    copies = _fitted(db, groups, columns) if len(groups) > 1 else {}
    data = replace(data, headers={uri: [field.name for field in fields] for uri, fields in columns.items()})
    return open_parquet(db, data, [copies.get(path, path) for path in paths])


def _schemas(db: Database, paths: Sequence[Path]) -> dict[Path, _Schema]:
    described = (
        "concat_ws(' ', type, num_children, repetition_type, converted_type, logical_type, precision, scale)"
    )
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path, field, kind in db.rows(
        f"SELECT file_name, name, {described} FROM parquet_schema([{texts(map(str, set(paths)))}])"
    ):
        found[path].append((field, kind))
    return {Path(path): tuple(schema) for path, schema in found.items()}


def _require_types_of_spark(uri: str, schema: _Schema) -> None:
    for field, kind in schema:
        if lacking := next((words for pattern, words in _NOT_IN_SPARK.items() if pattern.search(kind)), None):
            raise InputError(
                f"`{field}` in {uri} is {lacking}, a type that Spark lacks, so the job cannot read the file. "
                "Write it as text, or in another type."
            )


def _require_codecs_of_spark(db: Database, files: Sequence[DataFile]) -> None:
    uris = {str(file.path): file.uri for file in files}
    query = f"SELECT file_name FROM parquet_metadata([{texts(uris)}]) WHERE compression = 'BROTLI' LIMIT 1"
    for (path,) in db.rows(query):
        raise UnreadableFileError(uris[path], NO_BROTLI)


def _require_exact(db: Database, uri: str, path: Path, exact: Collection[str]) -> None:
    for column in _columns(db, uri, path) if exact else ():
        if column.name.lower() in exact and column.kind == "timestamp":
            import pyarrow.compute  # DuckDB drops the nanoseconds of a time that has a zone
            import pyarrow.parquet

            times = pyarrow.parquet.read_table(path, columns=[column.name])[0]
            counts = times.cast(pyarrow.timestamp(times.type.unit))
            if pyarrow.compute.max(pyarrow.compute.nanosecond(counts)).as_py():
                raise too_fine_error(uri, column.name)


def _fitted(
    db: Database, groups: Mapping[str, Sequence[Path]], columns: Mapping[str, Sequence[Field]]
) -> dict[Path, Path]:
    """Checks that sets of files fit each other. Returns a copy of each file in which NULLs need another type."""
    places = {
        uri: {
            steps: kind for field in fields for steps, kind in _places(db, field.type, (field.name.lower(),))
        }
        for uri, fields in columns.items()
    }

    def with_nulls(uri: str, types: Mapping[Steps, str]) -> dict[str, str]:
        nulls = {steps: partial(_null, kind) for steps, kind in types.items()}
        return {
            field.sql: replaced(db, field.sql, field.type, (field.name.lower(),), nulls)
            for field in columns[uri]
        }

    def has_values(uri: str, steps: Steps) -> bool:
        blanked = with_nulls(uri, {steps: places[uri][steps]}).items()
        differs = " OR ".join(
            f"{column} IS DISTINCT FROM {value}" for column, value in blanked if column != value
        )
        return "(map)" in steps or bool(
            db.rows(f"SELECT 1 FROM {_source(groups[uri])} WHERE {differs} LIMIT 1")
        )

    schemas = {
        uri: {steps: _compared_as(kind) for steps, kind in found.items()} for uri, found in places.items()
    }
    try:
        giving_way = fitted_types(schemas, has_values)
    except TypeClashError as clash:
        sides = " and ".join(f"{kind} in {uri}" for uri, kind in clash.sides)
        raise InputError(
            f"`{clash.path}` is {sides}. The job refuses such a batch, so write the files with one schema."
        ) from None

    def prevailing(steps: Steps) -> str:
        kept = (
            uri for uri in groups if not any(steps[: len(gone)] == gone for gone in giving_way.get(uri, ()))
        )
        return next(places[uri][steps] for uri in kept if steps in places[uri])

    copies = {}
    for uri, gone in giving_way.items():
        values = with_nulls(uri, {steps: prevailing(steps) for steps in gone})
        selected = ", ".join(f"{value} AS {column}" for column, value in values.items())
        for path in groups[uri]:
            copies[path] = db.scratch(".parquet")
            db.rows(f"COPY (SELECT {selected} FROM {_source([path])}) TO {text(str(copies[path]))}")
    return copies


def _null(duckdb_type: str, _value: str, _source: str) -> str:
    return f"NULL::{duckdb_type}"


def _source(paths: Sequence[Path]) -> str:
    return f"read_parquet([{texts(map(str, paths))}], {_SETTINGS})"


def _columns(db: Database, uri: str, path: Path) -> list[Field]:
    columns = [Field(*column) for column in db.describe(f"FROM {_source([path])}")]
    names = [column.name for column in columns if not column.name.startswith(UNCONVERTED_PREFIX)]
    if {f"{column}_1".lower() for column in names} & set(map(str.lower, names)):
        import pyarrow.parquet  # DuckDB calls the second of `id` and `ID` `ID_1`

        names = pyarrow.parquet.read_schema(path).names
    require_usable_names(names, uri)
    return columns


def _places(db: Database, duckdb_type: str, steps: Steps) -> Iterator[tuple[Steps, str]]:
    """Yields a column, and each place inside it, with DuckDB's type for it."""
    yield steps, duckdb_type
    kind, children = db.parts_of(duckdb_type) if Field("", duckdb_type).kind == "nested" else ("", {})
    for key, child in children.items():
        inner = {"list": (EVERY_ELEMENT,), "map": ("(map)", key)}.get(kind, (key.lower(),))
        yield from _places(db, child, (*steps, *inner))


def _compared_as(duckdb_type: str) -> str:
    field = Field("", duckdb_type)
    if field.kind != "nested":
        return field.spark_type
    return "array" if duckdb_type.endswith("]") else duckdb_type.partition("(")[0].lower()


def _with_unsound_statistics(db: Database, paths: Sequence[Path]) -> set[Path]:
    """Finds the files of old writers, which ordered text and decimals by signed bytes. DuckDB would trust that."""
    found = db.rows(
        f"SELECT DISTINCT file_name FROM parquet_metadata([{texts(map(str, paths))}])"
        " WHERE type LIKE '%BYTE_ARRAY' AND stats_min_value IS NULL AND stats_min <> stats_max"
    )
    return {Path(path) for (path,) in found}


def _counts(db: Database, paths: Sequence[Path], columns: Sequence[Field]) -> dict[str, int]:
    """Counts the rows, and the values of each column for which every row group says how many NULLs it has."""
    found = db.rows(
        "SELECT lower(path_in_schema), sum(row_group_num_rows) FILTER (column_id = 0), sum(row_group_num_rows),"
        " CASE WHEN count(stats_null_count) = count(*) THEN sum(stats_null_count) END"
        f" FROM parquet_metadata([{texts(map(str, paths))}]) WHERE row_group_num_rows > 0 GROUP BY 1"
    )
    total = sum(in_first_column or 0 for _, in_first_column, _, _ in found)
    present = {path: rows - nulls for path, _, rows, nulls in found if nulls is not None}
    flat = [column.name for column in columns if column.kind != "nested"]
    present |= {column.lower(): 0 for column in flat if not total}
    return {
        "*": total,
        **{name(column): present[column.lower()] for column in flat if column.lower() in present},
    }
