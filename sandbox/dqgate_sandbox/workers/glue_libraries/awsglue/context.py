"""The GlueContext, with its readers and writers. Their arguments have the names and the order of Glue's."""

from __future__ import annotations

import gzip
import json
import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

import boto3
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dqgate_sandbox.workers import catalog

from . import records
from .data_sink import DataSink
from .dynamicframe import DynamicFrame
from .missing import MissingFromLibrary, Partial

_Options = Mapping[str, Any]
_NONE: _Options = {}
_RETENTION_HOURS = 168


class GlueContext(Partial):
    def __init__(self, sparkContext: Any = None) -> None:
        self.spark_session = self.sparkSession = spark = SparkSession.builder.getOrCreate()
        self.sql, self.createDataFrame = spark.sql, spark.createDataFrame
        self.create_dynamic_frame = DynamicFrameReader(self)
        self.create_dynamic_frame_from_catalog = self.create_dynamic_frame.from_catalog
        self.create_dynamic_frame_from_options = self.create_dynamic_frame.from_options
        self.create_data_frame = DataFrameReader(spark)
        self.create_data_frame_from_catalog = self.create_data_frame.from_catalog
        self.write_dynamic_frame = DynamicFrameWriter()
        self.write_dynamic_frame_from_catalog = self.write_dynamic_frame.from_catalog
        self.write_dynamic_frame_from_jdbc_conf = self.write_dynamic_frame.from_jdbc_conf
        self.write_dynamic_frame_from_options = self.write_dynamic_frame.from_options
        self.write_data_frame = DataFrameWriter()
        self.write_data_frame_from_catalog = self.write_data_frame.from_catalog

    @property
    def read(self) -> Any:
        return self.spark_session.read

    def get_logger(self) -> logging.Logger:
        return logging.getLogger("glue")

    def getSink(
        self, connection_type: str, format: str | None = None, transformation_ctx: str = "", **options: Any
    ) -> DataSink:
        return DataSink(format if format in ("parquet", "orc") else connection_type, options)

    def purge_s3_path(self, s3_path: str, options: _Options = _NONE, transformation_ctx: str = "") -> None:
        """Deletes the objects that are older than the retention period, which is a week unless it is given."""
        s3, (bucket, prefix) = boto3.client("s3"), catalog.bucket_and_key(s3_path)
        cutoff = time.time() - float(options.get("retentionPeriod", _RETENTION_HOURS)) * 3600
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            for stored in page.get("Contents", ()):
                if stored["LastModified"].timestamp() <= cutoff:
                    s3.delete_object(Bucket=bucket, Key=stored["Key"])

    def _catalog_types(self, database: str, name: str, catalog_id: str | None) -> dict[str, str]:
        columns = catalog.get_table(database, name, catalog_id)["StorageDescriptor"]["Columns"]
        return {column["Name"].lower(): column["Type"] for column in columns}


class DataFrameReader(Partial):
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    def from_catalog(
        self,
        database: str,
        table_name: str,
        redshift_tmp_dir: str = "",
        transformation_ctx: str = "",
        push_down_predicate: str = "",
        additional_options: _Options = _NONE,
        catalog_id: str | None = None,
        **ignored: Any,
    ) -> DataFrame:
        return catalog.read_table(self._spark, database, table_name, push_down_predicate, catalog_id)


class DynamicFrameReader(Partial):
    def __init__(self, context: GlueContext) -> None:
        self._context, self._spark = context, context.spark_session

    def from_catalog(
        self,
        database: str,
        table_name: str,
        redshift_tmp_dir: str = "",
        transformation_ctx: str = "",
        push_down_predicate: str = "",
        additional_options: _Options = _NONE,
        catalog_id: str | None = None,
        **ignored: Any,
    ) -> DynamicFrame:
        table = catalog.get_table(database, table_name, catalog_id)
        if not catalog.location_of(table).startswith("s3"):
            raise MissingFromLibrary(f"source for {database}.{table_name}, which is not in S3")
        as_text = catalog.typed_in_text(table)
        rows = catalog.read_table(self._spark, database, table_name, push_down_predicate, catalog_id, as_text)
        if predicate := additional_options.get("catalogPartitionPredicate"):
            rows = rows.where(predicate)
        return DynamicFrame(_with_choices(rows, as_text), self._context, table_name)

    def from_options(
        self,
        connection_type: str,
        connection_options: _Options = _NONE,
        format: str | None = None,
        format_options: _Options = _NONE,
        transformation_ctx: str = "",
        push_down_predicate: str = "",
        **ignored: Any,
    ) -> DynamicFrame:
        kind = connection_type.lower()
        if "url" in connection_options:
            rows = self._spark.read.load(format="jdbc", **connection_options)
        elif kind in ("s3", "parquet", "orc"):
            recurse = str(connection_options.get("recurse")).lower() == "true"
            files = [file for path in connection_options["paths"] for file in _files_at(path, recurse)]
            rows = self._read(files, (format or kind).lower().removeprefix("glue"), format_options)
        else:
            raise MissingFromLibrary(f"source of connection type {connection_type!r}")
        return DynamicFrame(rows, self._context)

    def _read(self, files: list[str], file_format: str, options: _Options) -> DataFrame:
        if not files:
            return self._spark.range(0).select()
        if file_format == "json":
            return records.frame_of(
                self._spark, [row for file in files for row in _json_records(file, options)]
            )
        if file_format in ("parquet", "orc", "avro"):
            return self._spark.read.load(files, file_format, mergeSchema=True)
        if file_format != "csv":
            raise MissingFromLibrary(f"source of format {file_format}")
        has_header = str(options.get("withHeader")).lower() == "true"
        quote = str(options.get("quoteChar", '"')).replace("-1", "")
        rows = self._spark.read.csv(
            files,
            header=has_header,
            sep=options.get("separator", ","),
            quote=quote,
            escape=options.get("escaper") or quote,
        )
        return rows if has_header else rows.toDF(*(f"col{number}" for number in range(len(rows.columns))))


def _files_at(path: str, recurse: bool) -> list[str]:
    """Lists the files under a path, or else the path itself if it is a file."""
    folder = f"{path.rstrip('/')}/"
    if files := catalog.data_files(folder):
        return [file for file in files if recurse or "/" not in file.removeprefix(folder)]
    bucket, key = catalog.bucket_and_key(path)
    listed = boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1).get("Contents", ())
    return [path for stored in listed if stored["Key"] == key and stored["Size"]]


def _json_records(file: str, options: _Options) -> list[Any]:
    if options.get("jsonPath") not in (None, "", "$", "$[*]"):
        raise MissingFromLibrary(f"jsonPath {options['jsonPath']}")
    bucket, key = catalog.bucket_and_key(file)
    body = boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
    body = gzip.decompress(body) if key.endswith(".gz") else body
    is_one_value = str(options.get("multiline")).lower() == "true" and body.lstrip().startswith(
        (b"[", b"{\n")
    )
    values = [json.loads(text) for text in ([body] if is_one_value else body.splitlines()) if text.strip()]
    return [record for value in values for record in (value if isinstance(value, list) else [value])]


def _with_choices(texts: DataFrame, types: Mapping[str, str]) -> DataFrame:
    """Gives text its type in the catalog. One value that is not of that type makes its column a choice."""
    if not types:
        return texts
    typed = {name: F.expr(f"try_cast({records.quoted(name)} AS {kind})") for name, kind in types.items()}
    strays = {name: F.when(typed[name].isNull(), F.col(records.quoted(name))) for name in types}
    counts: Sequence[int] = texts.agg(*map(F.count, strays.values())).collect()[0]
    schema = texts.withColumns(typed).schema
    for name, count in zip(types, counts, strict=True):
        if count:
            members = {records.type_name(schema[name].dataType): typed[name], "string": strays[name]}
            typed[name] = records.choice_of(members)
    return texts.withColumns(typed)


class DynamicFrameWriter(Partial):
    def from_options(
        self,
        frame: DynamicFrame,
        connection_type: str,
        connection_options: _Options = _NONE,
        format: str | None = None,
        format_options: _Options = _NONE,
        transformation_ctx: str = "",
    ) -> DynamicFrame:
        sink = DataSink(connection_type, connection_options)
        if format:
            sink.setFormat(format, **format_options)
        return sink.writeFrame(frame)

    def from_catalog(
        self,
        frame: DynamicFrame,
        database: str,
        table_name: str,
        redshift_tmp_dir: str = "",
        transformation_ctx: str = "",
        additional_options: _Options = _NONE,
        catalog_id: str | None = None,
    ) -> DynamicFrame:
        table = catalog.get_table(database, table_name, catalog_id)
        if catalog.is_iceberg(table):
            raise MissingFromLibrary("way to write a DynamicFrame to an Iceberg table. Use write_data_frame")
        path, settings = catalog.location_of(table), catalog.settings_of(table)
        if not path.startswith("s3"):
            kind = settings.get("classification", "jdbc")
            return DataSink(kind, {"dbtable": f"{database}.{table_name}"}).writeFrame(frame)
        sink = DataSink("s3", {"path": path, "updateBehavior": "LOG", **additional_options})
        sink.setCatalogInfo(database, table_name)
        csv = catalog.csv_options(table)
        sink.setFormat(catalog.format_of(table), separator=csv["sep"], writeHeader=csv["header"])
        return sink.writeFrame(frame)

    def from_jdbc_conf(
        self,
        frame: DynamicFrame,
        catalog_connection: str,
        connection_options: _Options = _NONE,
        redshift_tmp_dir: str = "",
        transformation_ctx: str = "",
    ) -> DynamicFrame:
        return DataSink("jdbc", {"connectionName": catalog_connection, **connection_options}).writeFrame(
            frame
        )


class DataFrameWriter(Partial):
    def from_catalog(
        self,
        frame: DataFrame,
        database: str,
        table_name: str,
        redshift_tmp_dir: str = "",
        transformation_ctx: str = "",
        additional_options: _Options = _NONE,
        catalog_id: str | None = None,
    ) -> None:
        if not catalog.is_iceberg(catalog.get_table(database, table_name, catalog_id)):
            raise MissingFromLibrary("write_data_frame for a table that is not Iceberg")
        frame.writeTo(catalog.iceberg_name(database, table_name)).append()
