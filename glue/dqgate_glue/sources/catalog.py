"""Reads from the Data Catalog where a table's files are and how they are written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dqgate_glue.formats.layout import Layout
from dqgate_runtime.data.column_types import contract_type
from dqgate_runtime.data.csv_options import CsvOptions, check_csv_options
from dqgate_runtime.data.files import HIVE_NULL
from dqgate_runtime.errors import InputError

if TYPE_CHECKING:
    from types_boto3_glue import GlueClient

_FORMATS = {
    "parquet": "parquet",
    "orc": "orc",
    "avro": "avro",
    "json": "json",
    "opencsv": "csv",
    "lazysimple": "csv",
}

# The properties that change which rows or values a reader sees in a way that the job does not follow, each with
# the values under which it changes nothing. `_csv_options` has those that the job obeys.
_HARMLESS_VALUES = {
    "skip.footer.line.count": "0",
    "line.delim": "\r?\n|10",
    "textinputformat.record.delimiter": "\r?\n",
    "serialization.last.column.takes.rest": "false",
    "serialization.escape.crlf": "false",
    "timestamp.formats": "(?!millis$)[^,]*",
    "case.insensitive": "true",
    "dots.in.keys": "false",
    "jsonPath": r"\$(\[\*\])?",
    "parquet.column.index.access": "false",
    "orc.column.index.access": "false",
    "orc.force.positional.evolution": "false",
    "avro.schema.url": "",
    "transactional": "false",
    "projection.enabled": "false",
}
_HARMLESS_IN_JSON = {"skip.header.line.count": "0", "serialization.encoding": "utf-?8"}
# Hive's text has no quotes, whatever these say.
_HARMLESS_IN_HIVE_TEXT = {"quoteChar": "", "quote.delim": "", "areColumnsQuoted": "false"}


def is_iceberg(table: Mapping[str, Any]) -> bool:
    return str(table.get("Parameters", {}).get("table_type", "")).lower() == "iceberg"


def layout_of(table: Mapping[str, Any]) -> Layout:
    storage = table.get("StorageDescriptor", {})
    serde = storage.get("SerdeInfo", {})
    settings = {**table.get("Parameters", {}), **storage.get("Parameters", {}), **serde.get("Parameters", {})}
    library = serde.get("SerializationLibrary", "").lower()
    kind = next((kind for word, kind in _FORMATS.items() if word in library), None)
    # These keep superseded Parquet files, so reading their folder would give rows that were deleted.
    marks = [storage.get("InputFormat"), *map(settings.get, ("table_type", "spark.sql.sources.provider"))]
    is_other_text = kind in ("csv", "json") and not (
        storage.get("InputFormat") or "TextInputFormat"
    ).endswith("TextInputFormat")
    if (
        kind is None
        or is_other_text
        or not storage.get("Location")
        or re.search("hudi|hoodie|delta|symlink", str(marks), re.I)
    ):
        raise InputError(
            f"Table {table['Name']} is not one that the job can read: "
            "Iceberg, or Parquet, ORC, Avro, JSON or CSV in S3."
        )

    columns, keys = storage.get("Columns", []), table.get("PartitionKeys", [])
    is_hive_text = "lazysimple" in library
    for fault in _not_followed(settings, kind, columns, is_hive_text=is_hive_text):
        raise InputError(
            f"Table {table['Name']} {fault}, which the job cannot follow. Change the table, or read its files "
            "with Source.s3, or in a job of your own under a JobContract."
        )
    as_text = [*columns, *keys] if kind in ("csv", "json") else keys
    types = {column["Name"]: contract_type(column.get("Type", "")) for column in as_text}
    return Layout(
        root=folder(storage["Location"]),
        format=kind,
        csv=(
            _csv_options(settings, is_hive_text=is_hive_text)
            if kind == "csv"
            else CsvOptions(timestamp_format=settings.get("timestamp.formats") if kind == "json" else None)
        ),
        names=tuple(column["Name"] for column in columns) if kind == "csv" else (),
        types={name: kind for name, kind in types.items() if kind and kind != "string"},
        partition_keys=tuple(key["Name"] for key in keys),
    )


def partitions(glue: GlueClient, database: str, table: Mapping[str, Any]) -> dict[str, dict[str, str | None]]:
    """Returns the values of each partition, by its folder. All must be written as the table says."""
    layout, found = layout_of(table), {}
    pages = glue.get_paginator("get_partitions").paginate(
        DatabaseName=database, TableName=table["Name"], ExcludeColumnSchema=True
    )
    for partition in (partition for page in pages for partition in page["Partitions"]):
        location = folder(partition["StorageDescriptor"]["Location"])
        if not _is_written_alike(table, layout, partition["StorageDescriptor"].get("SerdeInfo", {})):
            raise InputError(
                f"The partition {location} has another SerDe than table {table['Name']}, or other properties "
                "for it. The job reads all files one way, so make them alike."
            )
        found[location] = {
            key: None if value == HIVE_NULL else value
            for key, value in zip(layout.partition_keys, partition["Values"], strict=True)
        }
    return found


def folder(location: str) -> str:
    return re.sub(r"^s3[an]://", "s3://", location).rstrip("/") + "/"


def _is_written_alike(table: Mapping[str, Any], layout: Layout, own_serde: Mapping[str, Any]) -> bool:
    storage = table["StorageDescriptor"]
    serde = storage["SerdeInfo"]
    if not own_serde or own_serde == serde:
        return True
    parameters = {**serde.get("Parameters", {}), **own_serde.get("Parameters", {})}
    serde = {**serde, **own_serde, "Parameters": parameters}
    return layout_of({**table, "StorageDescriptor": {**storage, "SerdeInfo": serde}}) == layout


def _not_followed(
    settings: Mapping[str, str], kind: str, columns: list[Mapping[str, str]], *, is_hive_text: bool
) -> Iterator[str]:
    """Describes each thing that the table asks of a reader, and that the job would not do."""
    harmless = {
        **_HARMLESS_VALUES,
        **(_HARMLESS_IN_JSON if kind == "json" else {}),
        **(_HARMLESS_IN_HIVE_TEXT if is_hive_text else {}),
    }
    for name, value in settings.items():
        if name in harmless and not re.fullmatch(harmless[name], value, re.IGNORECASE):
            yield f"sets {name} to {value!r}" + " without OpenCSVSerde" * (name in _HARMLESS_IN_HIVE_TEXT)
        if name.startswith("mapping.") and name.removeprefix("mapping.").lower() != value.lower():
            yield f"renames a key with {name}"
    if kind == "avro" and _changes_avro(json.loads(settings.get("avro.schema.literal", "{}"))):
        yield "has aliases or defaults in avro.schema.literal"
    for column in columns if is_hive_text else ():
        if re.match("array|map|struct|uniontype|binary", column.get("Type", ""), re.IGNORECASE):
            yield f"packs {column['Name']}, of type {column['Type']}, into text in a form of Hive's own"


def _changes_avro(schema: object) -> bool:
    """Tells whether a reader's schema gives a field values that the files do not have under its name."""
    if isinstance(schema, dict):
        fills_in = schema.get("aliases") or schema.get("default") is not None
        return bool(fills_in) or _changes_avro(list(schema.values()))
    return isinstance(schema, list) and any(map(_changes_avro, schema))


def _csv_options(settings: Mapping[str, str], *, is_hive_text: bool) -> CsvOptions:
    skipped = int(settings.get("skip.header.line.count", 0))
    options = CsvOptions(
        header=skipped > 0,
        skip_lines=max(skipped - 1, 0),
        encoding=settings.get("serialization.encoding", "utf-8"),
        timestamp_format=settings.get("timestamp.formats"),
    )
    if is_hive_text:
        delimiter = settings.get("field.delim") or settings.get("serialization.format") or "\x01"
        escape = settings.get("escape.delim")
        options = replace(
            options,
            delimiter=_hive_character(delimiter),
            quote="",
            escape="" if escape is None else _hive_character(escape or "\\"),
            null_value=settings.get("serialization.null.format", "\\N"),
            multiline=False,
        )
    else:
        options = replace(
            options,
            delimiter=(settings.get("separatorChar") or ",")[0],
            quote=(settings.get("quoteChar") or '"')[0],
            escape=(settings.get("escapeChar") or "\\")[0],
        )
    return check_csv_options(options)


def _hive_character(setting: str) -> str:
    """Reads a delimiter as Hive does: a number is a character's code, and of other text the first character counts."""
    return chr(int(setting) % 256) if re.fullmatch(r"-?\d+", setting) else setting[0]
