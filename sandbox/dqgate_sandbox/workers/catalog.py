"""Reads a table of the Glue Data Catalog into Spark: an Iceberg table, or files and their partitions."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import boto3
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

Table = dict[str, Any]

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARSED_TYPE = re.compile(r"\w*int|long|double|float|boolean|date|timestamp|decimal.*")
_CATALOG = "sandbox"
CATALOG_SETTINGS = {
    f"spark.sql.catalog.{_CATALOG}": "org.apache.iceberg.spark.SparkCatalog",
    f"spark.sql.catalog.{_CATALOG}.catalog-impl": "org.apache.iceberg.aws.glue.GlueCatalog",
    f"spark.sql.catalog.{_CATALOG}.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
    f"spark.sql.catalog.{_CATALOG}.glue.skip-name-validation": "true",
    f"spark.sql.catalog.{_CATALOG}.cache-enabled": "false",
}


def iceberg_name(database: str, table: str) -> str:
    return f"{_CATALOG}.{_quoted(database)}.{_quoted(table)}"


def get_table(database: str, name: str, catalog_id: str | None = None) -> Table:
    return dict(boto3.client("glue").get_table(Name=name, **_which(database, catalog_id))["Table"])


def _which(database: str, catalog_id: str | None) -> Any:
    return {"DatabaseName": database, **({"CatalogId": catalog_id} if catalog_id else {})}


def is_iceberg(table: Table) -> bool:
    return bool(table.get("Parameters", {}).get("table_type", "").upper() == "ICEBERG")


def location_of(table: Table) -> str:
    return str(table.get("StorageDescriptor", {}).get("Location", ""))


def settings_of(table: Table) -> dict[str, str]:
    storage = table.get("StorageDescriptor", {})
    parts = (table, storage, storage.get("SerdeInfo", {}))
    return {name: value for part in parts for name, value in part.get("Parameters", {}).items()}


def format_of(table: Table) -> str:
    serde = table["StorageDescriptor"].get("SerdeInfo", {}).get("SerializationLibrary")
    described = f"{serde} {settings_of(table).get('classification')}".lower()
    return next((known for known in ("parquet", "orc", "avro", "json") if known in described), "csv")


def csv_options(table: Table) -> dict[str, Any]:
    settings = settings_of(table)
    return {
        "sep": settings.get("separatorChar") or settings.get("field.delim", ","),
        "header": settings.get("skip.header.line.count") == "1",
        "escape": '"',
    }


def typed_in_text(table: Table) -> dict[str, str]:
    """Returns the type of each column of a CSV or JSON table whose values may be of another type."""
    if is_iceberg(table) or format_of(table) not in ("csv", "json"):
        return {}
    columns = table["StorageDescriptor"]["Columns"]
    return {column["Name"]: column["Type"] for column in columns if _PARSED_TYPE.fullmatch(column["Type"])}


def read_table(
    spark: SparkSession,
    database: str,
    name: str,
    predicate: str | None = None,
    catalog_id: str | None = None,
    as_text: Collection[str] = (),
) -> DataFrame:
    """Reads the columns with their types in the catalog, except those of `as_text`."""
    table = get_table(database, name, catalog_id)
    for column in table.get("StorageDescriptor", {}).get("Columns", ()):
        if column["Name"] in as_text:
            column["Type"] = "string"
    if is_iceberg(table):
        # The vectorized reader of Iceberg 1.7.1 can crash Spark 3.5.4 and later.
        rows = spark.read.option("vectorization-enabled", "false").table(iceberg_name(database, name))
    elif keys := table.get("PartitionKeys"):
        # As on AWS, a folder that is not registered as a partition is not read.
        paginator = boto3.client("glue").get_paginator("get_partitions")
        parts = [
            _files(spark, table, partition["StorageDescriptor"]["Location"]).withColumns(
                {
                    key["Name"]: F.lit(None if value == NULL_PARTITION else value).cast(key["Type"])
                    for key, value in zip(keys, partition["Values"], strict=True)
                }
            )
            for partition in paginator.paginate(TableName=name, **_which(database, catalog_id)).search(
                "Partitions[]"
            )
        ]
        columns = [*table["StorageDescriptor"]["Columns"], *keys]
        rows = reduce(DataFrame.union, parts) if parts else _empty(spark, columns)
    else:
        rows = _files(spark, table, location_of(table))
    return rows.where(predicate) if predicate else rows


def as_dicts(frame: DataFrame) -> list[dict[str, Any]]:
    instants = [name for name, kind in frame.dtypes if kind == "timestamp"]
    rows = [row.asDict(recursive=True) for row in frame.collect()]
    for row in rows:
        row.update(
            {name: row[name].replace(tzinfo=UTC) for name in instants if isinstance(row[name], datetime)}
        )
    return rows


def _files(spark: SparkSession, table: Table, location: str) -> DataFrame:
    columns, file_format = table["StorageDescriptor"]["Columns"], format_of(table)
    options = csv_options(table) if file_format == "csv" else {}
    files = data_files(location)
    if not files:
        return _empty(spark, columns)
    return spark.read.load(files, file_format, _schema(columns), recursiveFileLookup=True, **options)


def bucket_and_key(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


def data_files(folder: str) -> list[str]:
    """Lists a folder as Hive does. Given the folder, Spark would ask whether it is a file, which needs a grant."""
    bucket, prefix = bucket_and_key(f"{folder.rstrip('/')}/")
    pages = boto3.client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    keys = filter(None, pages.search("Contents[?Size > `0`].Key"))
    return [f"s3://{bucket}/{key}" for key in keys if not re.search(r"(^|/)[_.]", key.removeprefix(prefix))]


def _empty(spark: SparkSession, columns: list[dict[str, str]]) -> DataFrame:
    return spark.range(0).select(
        [F.lit(None).cast(column["Type"]).alias(column["Name"]) for column in columns]
    )


def _schema(columns: list[dict[str, str]]) -> str:
    return ", ".join(f"{_quoted(column['Name'])} {column['Type']}" for column in columns)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
