"""The Spark catalog through which dqgate reaches Iceberg tables in the Data Catalog."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import SparkSession

from dqgate_glue.tables.iceberg import DEFAULT_CATALOG, IcebergTable, lenient_catalog


@dataclass(frozen=True)
class IcebergCatalog:
    """Opens tables through the Spark catalog of this name, which `catalog_settings` must have defined."""

    spark: Callable[[], SparkSession]
    """Called only when a table is opened, so that a run with nothing to do never starts Spark."""
    name: str = DEFAULT_CATALOG

    def table(self, database: str, name: str, location: str | None = None) -> IcebergTable:
        return IcebergTable(self.spark(), database, name, location, catalog=self.name)


def catalog_settings(name: str = DEFAULT_CATALOG) -> dict[str, str]:
    """Returns the Spark settings that define the catalog, and its twin for names that Iceberg would refuse."""
    properties = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".catalog-impl": "org.apache.iceberg.aws.glue.GlueCatalog",
        ".io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        # A manifest never changes, and a merge would read each one four times.
        ".io.manifest.cache-enabled": "true",
        # Amazon's build would otherwise call an endpoint that needs glue:GetCatalog, and log the denial.
        ".glue.extensions-enabled": "false",
    }
    settings = {
        f"spark.sql.catalog.{catalog}{suffix}": value
        for catalog in (name, lenient_catalog(name))
        for suffix, value in properties.items()
    }
    return settings | {f"spark.sql.catalog.{lenient_catalog(name)}.glue.skip-name-validation": "true"}


CATALOGS = (DEFAULT_CATALOG, lenient_catalog(DEFAULT_CATALOG))
CATALOG_SETTINGS = {
    **catalog_settings(),
    # From Spark 3.5.4 on, Iceberg 1.7.1's vectorized reader uses freed memory, which gives wrong rows or
    # a crash (apache/iceberg issue 12178). Those are the versions of Glue 5.0.
    "spark.sql.iceberg.vectorization.enabled": "false",
}
"""What dqgate's own job sets."""
