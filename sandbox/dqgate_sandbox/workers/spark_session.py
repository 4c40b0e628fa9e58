"""Starts a local Spark whose AWS clients all reach one endpoint, and gives each job run a session of its own."""

from __future__ import annotations

import os
import sys
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyspark
from py4j.java_gateway import JavaClass, JavaPackage, JVMView
from pyspark import SparkContext
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

FOR_SMALL_DATA = {
    "spark.master": "local[1]",
    "spark.driver.memory": "2g",
    # For a few rows, compiling code costs more than running it.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC "
    "-Xms1g -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.parquet.enableVectorizedReader": "false",  # it refuses some small files that DuckDB writes
    "spark.broadcast.compress": "false",
    "spark.broadcast.checksum": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "1",
    "spark.ui.retainedJobs": "1",
    "spark.ui.retainedStages": "1",
}


def start_spark(
    endpoint: str, jars: Iterable[Path], folder: Path, settings: Mapping[str, str]
) -> SparkSession:
    """Starts the JVM. It takes its credentials and its region from this process's environment."""
    # Iceberg's clients read the endpoint from the JVM's environment, whatever a job calls its catalogs.
    os.environ.update(AWS_ENDPOINT_URL=endpoint, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    sdk = "com.amazonaws" if pyspark.__version__ < "4" else "software.amazon.awssdk"
    package = f"{sdk}.auth" if pyspark.__version__ < "4" else f"{sdk}.auth.credentials"
    s3a = {
        "endpoint": endpoint,
        "endpoint.region": os.environ["AWS_REGION"],
        "path.style.access": "true",
        "connection.ssl.enabled": "false",
        "aws.credentials.provider": f"{package}.EnvironmentVariableCredentialsProvider",
        "directory.marker.retention": "keep",
        "change.detection.mode": "none",
        "attempts.maximum": "1",
        "retry.limit": "1",
        "buffer.dir": str(folder / "s3a"),
    }
    return SparkSession.builder.config(
        map={
            "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
            "spark.driver.defaultJavaOptions": f'"-Djava.io.tmpdir={folder}" -XX:-UsePerfData',
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.local.dir": str(folder / "scratch"),
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
            "spark.sql.session.timeZone": "UTC",
            "spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
            **{f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()},
            **settings,
        }
    ).getOrCreate()


def remember_class_lookups() -> None:
    """Caches py4j's class lookups.

    py4j searches the whole class path again at every mention of a class, which takes a sixth of a run.
    """
    for kind in (JVMView, JavaPackage, JavaClass):
        kind.__getattr__ = cache(kind.__getattr__)


def share_context(context: SparkContext) -> None:
    """Lets a script call `SparkContext()` and `stop()`, as it may on Glue, though the context outlives it."""

    def configure(self: SparkContext, *_: object, conf: Any = None, **__: object) -> None:
        apply_settings(SparkSession.builder.getOrCreate(), dict(conf.getAll()) if conf else {})

    setattr(SparkContext, "__new__", lambda *_, **__: context)  # noqa: B010
    setattr(SparkContext, "__init__", configure)  # noqa: B010
    for kind in (SparkContext, SparkSession):
        setattr(kind, "stop", lambda self: None)  # noqa: B010


def fresh_session(spark: SparkSession, settings: Mapping[str, str]) -> SparkSession:
    """Returns a session with no view, catalog or cache of an earlier run, and makes it the default one."""
    SparkSession._instantiatedSession = None
    session = spark.newSession()
    session.catalog.clearCache()
    apply_settings(session, settings)
    return session


def apply_settings(session: SparkSession, settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        with suppress(AnalysisException):  # one that is fixed when the JVM starts, such as its memory
            session.conf.set(name, value)


def add_jar(session: SparkSession, jar: str) -> None:
    """Adds a jar to the running JVM, with the JDBC drivers that it declares."""
    session._jsparkSession.sessionState().resourceLoader().addJar(jar)
    drivers = zipfile.Path(jar, "META-INF/services/java.sql.Driver")
    for line in drivers.read_text().splitlines() if drivers.exists() else ():
        if driver := line.partition("#")[0].strip():
            getattr(session._jvm, "org.apache.spark.sql.execution.datasources.jdbc.DriverRegistry").register(
                driver
            )
