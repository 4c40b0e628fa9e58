"""The IAM statements for reading and writing datasets, shared by jobs and catalog runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dqgate_cdk.core.locations import S3_TABLES_CATALOG, CatalogTable, S3Folder
from dqgate_cdk.iam.permissions import Permissions


def allow_folders(permissions: Permissions, folders: Sequence[S3Folder], *, write: bool) -> None:
    """Allows reading, or also writing, the objects in these folders, and listing their buckets."""
    writes = ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"] if write else []
    permissions.allow(
        ["s3:GetObject", *writes],
        [f"{folder.bucket.bucket_arn}/{folder.prefix}*" for folder in folders],
        wildcard="Object keys are not known at synth. The grant is limited to the dataset's prefix.",
    )
    # With no prefix condition: without a plain ListBucket, S3 answers 403 for a missing key, not 404,
    # and Hadoop's and Iceberg's checks for existence fail.
    permissions.allow(["s3:ListBucket"], [folder.bucket.bucket_arn for folder in folders])
    for folder in folders:
        permissions.allow_key(folder.bucket.encryption_key, write=write)


def table_arns(permissions: Permissions, tables: Iterable[CatalogTable]) -> list[str]:
    """Lists the catalogs, the databases and the tables, as Glue authorises a call on a table against them all."""
    arns = (permissions.arns.glue(resource, table.account) for table in tables for resource in _path(table))
    return list(dict.fromkeys(arns))


def _path(table: CatalogTable) -> list[str]:
    catalogs, database = ["catalog"], table.database
    if table.table_bucket:
        bucket = f"{S3_TABLES_CATALOG}/{table.table_bucket}"
        catalogs += [f"catalog/{S3_TABLES_CATALOG}", f"catalog/{bucket}"]
        database = f"{bucket}/{database}"
    return [*catalogs, f"database/{database}", f"table/{database}/{table.name}"]


def allow_describing_tables(permissions: Permissions, tables: Sequence[CatalogTable]) -> None:
    permissions.allow(["glue:GetDatabase", "glue:GetTable"], table_arns(permissions, tables))
    for table in tables:
        _allow_table_bucket(permissions, table)


def allow_reading_table(permissions: Permissions, table: CatalogTable) -> None:
    actions = ["glue:GetDatabase", "glue:GetTable", "glue:GetPartition", "glue:GetPartitions"]
    permissions.allow([*actions, "glue:BatchGetPartition"], table_arns(permissions, [table]))
    _allow_table_bucket(permissions, table)


def _allow_table_bucket(permissions: Permissions, table: CatalogTable) -> None:
    """Allows reading a table in S3 Tables. Glue asks this even of a caller that only describes the table."""
    if not table.table_bucket:
        return
    arns = permissions.arns
    bucket = f"arn:{arns.partition}:s3tables:{arns.region}:{table.account or arns.account}:bucket/{table.table_bucket}"
    permissions.allow(["glue:GetCatalog"], table_arns(permissions, [table]))
    permissions.allow(["s3tables:GetTableBucket", "s3tables:GetNamespace"], [bucket])
    permissions.allow(
        ["s3tables:GetTable", "s3tables:GetTableMetadataLocation", "s3tables:GetTableData"],
        [f"{bucket}/table/*"],
        conditions={"StringEquals": {"s3tables:namespace": table.database, "s3tables:tableName": table.name}},
        wildcard="A table's ARN ends in an id that is not known at synth. A condition names the table.",
    )


def allow_iceberg_tables(permissions: Permissions, tables: Iterable[CatalogTable]) -> None:
    """Allows creating these Iceberg tables and committing to them."""
    actions = ["glue:GetDatabase", "glue:GetTable", "glue:CreateTable", "glue:UpdateTable"]
    permissions.allow(actions, table_arns(permissions, tables))
