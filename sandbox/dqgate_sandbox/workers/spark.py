"""The process that holds Spark. It runs job scripts, and reads tables for evaluations and for tests."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pyspark.sql import SparkSession

from dqgate_sandbox import clock
from dqgate_sandbox.workers import catalog, quality, scripts, spark_session
from dqgate_sandbox.workers.models import models_shared
from dqgate_sandbox.workers.process import Parent, importing_from

# A job can ask for these only when its JVM starts, and here all jobs share one.
_EXTENSIONS = {"spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"}


class _Driver:
    """The tasks that the sandbox can ask of Spark."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent

    def start(self, jars: Sequence[Path]) -> None:
        spark_session.remember_class_lookups()
        settings = spark_session.FOR_SMALL_DATA | _EXTENSIONS | catalog.CATALOG_SETTINGS
        self._spark = spark_session.start_spark(os.environ["AWS_ENDPOINT_URL"], jars, Path.cwd(), settings)
        spark_session.share_context(self._spark.sparkContext)
        gateway: Any = self._spark.sparkContext._gateway
        self._parent.before_exit = lambda: (gateway.proc.kill(), gateway.proc.wait())
        # For the sandbox's own reading, which no job's settings should reach.
        self._reader = self._spark.newSession()
        for kind in ("datetime", "int96"):
            self._reader.conf.set(f"spark.sql.parquet.{kind}RebaseModeInRead", "CORRECTED")

    def perform(self, task: str, region: str, seconds_ahead: float, details: Mapping[str, Any]) -> Any:
        regions = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region)
        with (
            patch.dict(os.environ, regions),
            patch("boto3.DEFAULT_SESSION", None),
            clock.moved_by(seconds_ahead),
        ):
            return getattr(self, task)(**details)

    def run_job(
        self,
        argv: Sequence[str],
        python_paths: Sequence[str],
        jars: Sequence[str],
        settings: Mapping[str, str],
        variables: Mapping[str, str],
        folder: Path,
        may_exit: bool,
    ) -> tuple[str | None, scripts.KeptRows]:
        """Returns the error message with which Glue would end the run if it failed, and the rows that it kept."""
        session = spark_session.fresh_session(self._spark, settings)
        for jar in jars:
            spark_session.add_jar(session, jar)
        import_path = [*python_paths, scripts.GLUE_LIBRARIES]
        # For Spark's own Python workers, which are reused only by runs with the same path.
        session.sparkContext.environment["PYTHONPATH"] = os.pathsep.join(import_path)
        os.environ.update(variables)
        with chdir(folder), importing_from(import_path):
            error = scripts.run_script(argv, quality.QualityClient(folder, self._parent.ask))
            if error is None or (may_exit and isinstance(error, SystemExit) and not error.code):
                return None, scripts.run_notes.kept_rows
            traceback.print_exception(error)
            return f"{type(error).__name__}: {error}", scripts.run_notes.kept_rows

    def save_tables(self, tables: Mapping[str, Mapping[str, Any]], folder: Path) -> dict[str, Path]:
        """Writes catalog tables to Parquet. Each is described as in a request for an evaluation run."""
        saved = {}
        with self._reading() as spark:
            for number, (alias, table) in enumerate(tables.items()):
                database, name = table["DatabaseName"], table["TableName"]
                predicate = table.get("AdditionalOptions", {}).get("pushDownPredicate")
                rows = catalog.read_table(spark, database, name, predicate, table.get("CatalogId"))
                if query := table.get("PreProcessingQuery"):
                    rows.createOrReplaceTempView(f"`{name}`")
                    rows = spark.sql(
                        query.replace(f"`{database}.{name}`", name).replace(f"{database}.{name}", name)
                    )
                saved[alias] = quality.save(rows, folder / str(number))
        return saved

    def append(self, table: Mapping[str, str], rows: Sequence[Mapping[str, Any]], fields: str) -> None:
        """Adds rows to an Iceberg table, which it creates if need be."""
        name = catalog.iceberg_name(table["DatabaseName"], table["TableName"])
        with self._reading() as spark:
            writer = quality.constant_frame(spark, rows, fields).writeTo(name)
            if spark.catalog.tableExists(name):
                writer.append()
            else:
                writer.tableProperty("location", table["S3Location"].rstrip("/")).create()

    def table_rows(self, database: str, name: str) -> list[dict[str, Any]]:
        with self._reading() as spark:
            return catalog.as_dicts(catalog.read_table(spark, database, name))

    def file_rows(self, folder: str, file_format: str) -> list[dict[str, Any]]:
        files = catalog.data_files(folder)
        options = (
            {"header": True, "multiLine": True, "escape": '"'}
            if file_format == "csv"
            else {"mergeSchema": True}
        )
        with self._reading() as spark:
            return (
                catalog.as_dicts(spark.read.load(files, file_format, basePath=folder, **options))
                if files
                else []
            )

    def jdbc_rows(self, options: Mapping[str, str]) -> list[dict[str, Any]]:
        with self._reading() as spark:
            return catalog.as_dicts(spark.read.format("jdbc").options(**options).load())

    @contextmanager
    def _reading(self) -> Iterator[SparkSession]:
        # Spark looks for a catalog's settings in the thread's active session.
        getattr(self._reader._jvm, "org.apache.spark.sql.SparkSession").setActiveSession(
            self._reader._jsparkSession
        )
        yield self._reader


if __name__ == "__main__":
    parent = Parent()
    with models_shared():
        parent.serve(_Driver(parent))
