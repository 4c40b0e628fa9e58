"""Internal. Opens files and tables as a `Dataset`, with the columns and types that the job would give them.

The rules always read Parquet. Other formats are rewritten as Parquet in the scratch folder, through Arrow. Their
readers are imported only when they are needed, since importing Arrow takes longer than a small check does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from dqgate.local.database import Database, EvaluationError, name, text
from dqgate.local.dataset import FILE, MAX_NESTING, Dataset, Field, require_usable_names
from dqgate.local.reading import conversion, parquet_reader
from dqgate.local.reading.data_files import TEXT_FORMATS, ReadOptions, find_files
from dqgate.local.reading.nested_fields import with_nested_fields
from dqgate.local.storage import Storage, StoredFile, is_glob
from dqgate_runtime.data.files import refuse_part_of_table, table_folder_error, table_of
from dqgate_runtime.data.text_values import EPOCH
from dqgate_runtime.errors import InputError

# A missing file is not looked up in the Data Catalog if its name ends like a file's.
_TABLE_NAME = re.compile(
    r"(?i)([\w-]+)\.(?!(?:csv|tsv|txt|n?d?jsonl?|parquet|orc|avro|gz|bz2|zip|xlsx?|ya?ml)$)(\w+)"
)


def open_datasets(
    db: Database, storage: Storage, wanted: Mapping[str, tuple[str, ReadOptions]]
) -> dict[str, Dataset]:
    """Opens the location of each alias. Afterwards the database can reach no file but these."""
    datasets = {}
    for alias, (location, options) in wanted.items():
        data = Dataset("the data" if alias == "primary" else f"`{alias}`", location)
        try:
            data = _open(db, storage, data, options)
            forms = options.forms_with(data.csv_options)
            data = conversion.with_types(
                db, _with_partitions(db, data, options), _types(data, options), forms
            )
            _require_usable(data)
            data = with_nested_fields(db, data, options.nested_fields, forms)
            datasets[alias] = replace(data, notes=(*data.notes, *_notes_on_epochs(db, data, options)))
        except EvaluationError as error:
            raise InputError(f"{location} cannot be read: {error}") from None
    db.seal(file.local for data in datasets.values() for file in data.files if file.local)
    return datasets


def _open(db: Database, storage: Storage, data: Dataset, options: ReadOptions) -> Dataset:
    listed = storage.list(data.location)
    kind = _table_kind(data.location, listed)
    if not listed and (table_name := _TABLE_NAME.fullmatch(data.location)):
        kind, listed = "Iceberg", [storage.iceberg_metadata(table_name[1], table_name[2])]
    if kind == "Hudi" or (kind and options.format):
        raise table_folder_error(kind, data.location)
    if kind:
        from dqgate.local.reading.tables import read_table

        db.progress.begin(f"Reading {data.location}")
        path, live, notes = read_table(db, storage, data.location, kind, listed)
        data = replace(data, files=tuple(live), format="table", notes=tuple(notes))
        return parquet_reader.open_parquet(db, data, [path])

    require_outside_tables(storage, data.location, listed)
    found = find_files(data.location, listed, options, storage, db)
    files = [file for file in found if file.format]
    data = replace(data, files=tuple(file.stored for file in found), format=str(files[0].format))
    db.progress.begin(f"Reading {data.location}")
    if data.format in TEXT_FORMATS:
        from dqgate.local.reading.text_files import read_text_files

        return read_text_files(db, data, files, options)

    return parquet_reader.open_typed_files(db, data, files, options)


def _types(data: Dataset, options: ReadOptions) -> dict[str, str]:
    absent = {column: kind for column, kind in options.if_absent.items() if not data.find(column)}
    flattened = {
        field.path: field.type for field in options.nested_fields if field.type and data.find(field.path)
    }
    return {**options.types, **absent, **flattened, **data.inferred}


def _notes_on_epochs(db: Database, data: Dataset, options: ReadOptions) -> Iterator[str]:
    """Suggests `epoch` if a timestamp column has numbers in its first rows."""
    for column, kind in options.types.items():
        if kind == "timestamp" and column in data.unconverted and not options.forms.of(column).epoch:
            start = f"(SELECT {data.unconverted[column]} AS sent FROM {data.relation} LIMIT 100)"
            if db.rows(f"FROM {start} WHERE regexp_full_match(sent, {text(EPOCH)})"):
                yield (
                    f"`{column}` has numbers. If they count from 1970, declare their unit with `epoch`: "
                    "seconds, millis, micros or nanos."
                )


def _table_kind(location: str, listed: Sequence[StoredFile]) -> str | None:
    """Says whether the listing is that of an Iceberg, Delta or Hudi table, whose old files are not data."""
    for file in listed:
        if table := table_of(file.relative) or (
            file.is_iceberg_metadata and "/" not in file.relative and ("Iceberg", "")
        ):
            kind, inner = table
            if inner and kind != "Hudi":
                folder = file.uri.removesuffix(file.relative) + inner.rstrip("/")
                raise InputError(
                    f"{location} has the {kind} table {folder} inside it. Name the table's own folder."
                )
            return kind
    return None


def require_outside_tables(storage: Storage, location: str, listed: Sequence[StoredFile]) -> None:
    """Refuses a folder or a glob that takes some of a table's files. A single file may be named, to look at it."""
    if not listed or listed[0].uri == location:
        return

    def list_under(folder: str) -> list[str]:
        with suppress(InputError):  # a bucket's owner may have shared only the data's own prefix
            return [file.uri for file in storage.list(folder)]
        return []

    first = listed[0]
    root = (first.local.as_posix() if first.local else first.uri).removesuffix(first.relative)
    refuse_part_of_table(root, list_under, itself=is_glob(location))


def _require_usable(data: Dataset) -> None:
    if not data.fields:
        cause = " Every record is malformed." if data.malformed else ""
        raise InputError(f"{data.location} holds no columns.{cause}")
    require_usable_names([], data.location, places=len(data.fields))
    for column in data.fields:
        if column.depth > MAX_NESTING:
            raise InputError(
                f"`{column.name}` in {data.location} is nested more than {MAX_NESTING} levels deep."
            )


def _with_partitions(db: Database, data: Dataset, options: ReadOptions) -> Dataset:
    """Adds the values of `key=value` folders: as string columns, or where a file's own column is NULL."""
    partitions = [options.folder_values(file) for file in data.files if data.format != "table"]
    keys = {key.lower(): key for partition in reversed(partitions) for key in partition}
    if not keys:
        return data
    require_usable_names(list(keys.values()), f"The folders of {data.location}")
    forms = options.forms_with(data.csv_options)
    by_file = [{key.lower(): value for key, value in partition.items()} for partition in partitions]
    selected = {column: column.sql for column in data.fields}
    counts, unconverted, malformed = dict(data.counts), dict(data.unconverted), data.malformed
    hidden = {column: column for column in data.hidden}
    for folded, key in keys.items():
        literals = ("NULL" if (value := values.get(folded)) is None else text(value) for values in by_file)
        folder = f"[{', '.join(literals)}][{FILE} + 1]::VARCHAR"
        if (own := data.find(key)) is None:
            selected[Field(key, "VARCHAR")] = folder
            continue
        is_missing = f"{own.sql} IS NULL AND {unconverted.get(own.name, 'NULL')} IS NULL"
        filled = conversion.from_text(folder, own, forms.of(own.name))
        selected[own] = f"CASE WHEN {is_missing} THEN {filled} ELSE {own.sql} END"
        counts.pop(own.sql, None)
        fault = name(f"dqgate:folder:{folded}")
        hidden[fault] = f"CASE WHEN {is_missing} AND ({filled}) IS NULL THEN {folder} END"
        if data.format in TEXT_FORMATS:
            unconverted[own.name] = f"coalesce({unconverted.get(own.name, 'NULL')}, {fault})"
        else:
            malformed = f"coalesce({malformed or 'NULL'}, {text(f'{key}=')} || {fault})"
    columns = [*hidden.items(), *((column.sql, value) for column, value in selected.items())]
    return replace(
        data,
        relation=db.view(
            f"SELECT {', '.join(f'{value} AS {column}' for column, value in columns)} FROM {data.relation}"
        ),
        fields=tuple(selected),
        hidden=tuple(hidden),
        counts=counts,
        unconverted=unconverted,
        malformed=malformed,
        from_folders=tuple(key for key in keys.values() if not data.find(key)),
    )
