"""The public way to name a source: one method for each kind."""

from __future__ import annotations

from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk.aws_s3 import IBucket

from dqgate_cdk.core.locations import S3Folder
from dqgate_cdk.datasets.catalog import GlueDatabase, GlueTable
from dqgate_cdk.datasets.kinds import BatchLimits, SourceKind
from dqgate_cdk.datasets.s3_source import S3SourceKind
from dqgate_cdk.datasets.table_source import TableSourceKind
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.files import FileFormat


@dataclass(frozen=True)
class Source:
    """A dataset that a contract reads. Make one with `Source.s3` or `Source.table`."""

    kind: SourceKind
    """What a contract binds, for its grants and settings. :meta private:"""

    @staticmethod
    def s3(
        bucket: IBucket,
        prefix: str = "",
        *,
        format: FileFormat | None = None,
        csv: CsvOptions | None = None,
        pattern: str | None = None,
        max_files: int | None = None,
        max_bytes: int | None = None,
        date_prefix: str | None = None,
        lookback: Duration | None = None,
    ) -> Source:
        """Reads the objects under a prefix, except those whose name or folder starts with `_` or `.`.

        :param bucket: The bucket that holds the files.
        :param prefix: The folder that holds them. Default: the whole bucket.
        :param format: `parquet`, `orc`, `avro`, `json` or `csv`. Default: the contract's `format`, or else
            `parquet`. A reference does not take the contract's.
        :param csv: How CSV files are written. Default: as the contract's `format` says, or else
            comma-separated UTF-8 with a header.
        :param pattern: Which file names are data, such as `*.csv`. Default: all.
        :param max_files: The most files in one batch, the oldest first. A run that leaves files behind leads
            to another. Default: 10,000.
        :param max_bytes: The most bytes in one batch, as they lie in S3. Default: 20 GiB.
        :param date_prefix: How the keys under `prefix` begin, if they sort by date in UTC, such as `%Y/%m/%d/`.
            A run then lists only recent dates, and one run a day lists them all. Default: each run lists all.
        :param lookback: With `date_prefix`, how far back a run lists. Default: 2 days.
        """
        return Source(
            S3SourceKind(
                folder=S3Folder.of(bucket, prefix),
                format=format,
                csv=csv,
                pattern=pattern,
                limits=BatchLimits(max_files, max_bytes),
                date_prefix=date_prefix,
                lookback=lookback,
            )
        )

    @staticmethod
    def table(
        table: GlueTable | str,
        *,
        database: GlueDatabase | str | None = None,
        bucket: IBucket | None = None,
        prefix: str | None = None,
        predicate: str | None = None,
        max_files: int | None = None,
        max_bytes: int | None = None,
    ) -> Source:
        """Reads a table of the Data Catalog.

        :param table: A Glue table, or a table's name.
        :param database: A Glue database, or its name. Needed when `table` is a name. A namespace of S3 Tables,
            which only a `CatalogContract` reads, is `s3tablescatalog/BUCKET/NAMESPACE`, and needs no `bucket`.
        :param bucket: Where the table's files lie, for the read grant. A Glue `S3Table` knows its own.
        :param prefix: The table's folder in that bucket. Default: the `S3Table`'s, or else the whole bucket.
        :param predicate: A Spark SQL condition on partition columns. Default: every partition.
        :param max_files: The most files in one batch, the oldest first. A run that leaves files behind leads
            to another. Default: 10,000.
        :param max_bytes: The most bytes in one batch, as they lie in S3. Default: 20 GiB.
        """
        return Source(
            TableSourceKind.of(table, database, bucket, prefix, predicate, BatchLimits(max_files, max_bytes))
        )


def source_kind(dataset: Source | GlueTable) -> SourceKind:
    """Accepts a Glue table wherever a `Source` is expected."""
    return (dataset if isinstance(dataset, Source) else Source.table(dataset)).kind
