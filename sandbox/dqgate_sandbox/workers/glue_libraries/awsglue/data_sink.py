"""Writes a DynamicFrame to S3, the catalog or JDBC. The rows for any other sink are kept for the test."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import boto3
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_sandbox.workers import catalog, scripts

from .dynamicframe import DynamicFrame
from .missing import MissingFromLibrary, Partial
from .records import quoted

_SERDES = {
    "parquet": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    "orc": "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    "avro": "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    "json": "org.openx.data.jsonserde.JsonSerDe",
    "csv": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
}
_NAMING_OPTIONS = ("dbtable", "dynamodb.output.tableName", "collection", "table", "connectionName")


class DataSink(Partial):
    def __init__(self, connection_type: str, options: Mapping[str, Any]) -> None:
        self._kind, self._options = connection_type.lower(), options
        self._format: str | None = self._kind if self._kind in ("parquet", "orc") else None
        self._format_options: Mapping[str, Any] = {}
        self._table: tuple[str, str] | None = None

    def setFormat(self, format: str, **options: Any) -> None:
        self._format, self._format_options = format.lower().removeprefix("glue"), options

    def setCatalogInfo(self, catalogDatabase: str, catalogTableName: str, catalogId: str = "") -> None:
        self._table = catalogDatabase.lower(), catalogTableName.lower()

    def writeFrame(self, dynamic_frame: DynamicFrame, info: str = "") -> DynamicFrame:
        """Returns the records that could not be written, of which there are none."""
        rows = dynamic_frame.toDF()
        if self._kind not in ("s3", "parquet", "orc") and not self._has_driver(rows):
            name = next((self._options[key] for key in _NAMING_OPTIONS if key in self._options), self._kind)
            scripts.run_notes.kept_rows.setdefault((self._kind, name), []).extend(catalog.as_dicts(rows))
        elif rows.columns and "url" in self._options:
            rows.write.save(format="jdbc", mode="append", **self._options)
        elif rows.columns:
            self._write_files(rows)
        return dynamic_frame._with(rows.limit(0))

    write = writeFrame

    def _has_driver(self, rows: DataFrame) -> bool:
        jvm: Any = rows.sparkSession._jvm
        drivers = jvm.java.util.Collections.list(jvm.java.sql.DriverManager.getDrivers())
        return "url" in self._options and any(driver.acceptsURL(self._options["url"]) for driver in drivers)

    def _write_files(self, rows: DataFrame) -> None:
        if self._format not in _SERDES:
            raise MissingFromLibrary(f"sink of format {self._format}")
        keys = self._options.get("partitionKeys") or []
        options: dict[str, Any] = {}
        if self._format == "csv":
            texts = {name: F.to_json(quoted(name)) for name, kind in rows.dtypes if "<" in kind}
            rows = rows.withColumns(texts)
            options = {"header": self._has_header, "sep": self._separator, "escape": '"'}
        rows.write.save(self._options["path"], self._format, "append", keys or None, **options)
        if self._table and self._options.get("enableUpdateCatalog"):
            self._update_catalog(rows, keys, *self._table)

    @property
    def _has_header(self) -> bool:
        return bool(self._format_options.get("writeHeader", True))

    @property
    def _separator(self) -> str:
        return str(self._format_options.get("separator", ","))

    def _update_catalog(self, rows: DataFrame, keys: list[str], database: str, name: str) -> None:
        """Creates the table or gives it the frame's columns, and registers the partitions that were written."""
        glue: Any = boto3.client("glue")
        path, types = self._options["path"].rstrip("/"), dict(rows.dtypes)
        is_csv = self._format == "csv"
        storage = {
            "Columns": [{"Name": column, "Type": kind} for column, kind in rows.dtypes if column not in keys],
            "Location": f"{path}/",
            "SerdeInfo": {
                "SerializationLibrary": _SERDES[str(self._format)],
                "Parameters": {"field.delim": self._separator} if is_csv else {},
            },
        }
        header = {"skip.header.line.count": "1"} if is_csv and self._has_header else {}
        table = {
            "Name": name,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": {"classification": self._format, **header},
            "PartitionKeys": [{"Name": key, "Type": types[key]} for key in keys],
            "StorageDescriptor": storage,
        }
        try:
            glue.get_table(DatabaseName=database, Name=name)
        except glue.exceptions.EntityNotFoundException:
            glue.create_table(DatabaseName=database, TableInput=table)
        else:
            if self._options.get("updateBehavior", "UPDATE_IN_DATABASE") == "UPDATE_IN_DATABASE":
                glue.update_table(DatabaseName=database, TableInput=table)
        texts = (F.coalesce(F.col(quoted(key)).cast("string"), F.lit(catalog.NULL_PARTITION)) for key in keys)
        jvm: Any = rows.sparkSession._jvm
        for values in rows.select(*texts).distinct().collect() if keys else ():
            folder_of = jvm.org.apache.spark.sql.catalyst.catalog.ExternalCatalogUtils.getPartitionPathString
            location = "/".join((path, *map(folder_of, keys, values), ""))
            partition = {"Values": list(values), "StorageDescriptor": storage | {"Location": location}}
            # One that exists is only listed among the reply's errors.
            glue.batch_create_partition(DatabaseName=database, TableName=name, PartitionInputList=[partition])
