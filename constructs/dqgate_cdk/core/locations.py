"""Addresses of data: a folder in S3, and a table in the Data Catalog."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from aws_cdk.aws_s3 import IBucket

from dqgate_cdk.core.environment import known_to_differ
from dqgate_runtime.errors import InputError

S3_TABLES_CATALOG = "s3tablescatalog"
_S3_TABLES_PATH = re.compile(rf"(?:(.+):)?{S3_TABLES_CATALOG}/([^/]+)/([^/]+)")


@dataclass(frozen=True)
class S3Folder:
    """A prefix in a bucket."""

    bucket: IBucket
    prefix: str

    @classmethod
    def of(cls, bucket: IBucket, prefix: str) -> S3Folder:
        """Checks a user's prefix, and ends it with a slash."""
        if prefix.startswith("s3://") or "*" in prefix:
            raise InputError(
                f"The prefix {prefix!r} must be a plain folder inside the bucket, such as 'orders/'."
            )
        # Without the slash, the grant on `orders` would cover `orders-private` too.
        folder = prefix.strip("/")
        return cls(bucket, f"{folder}/" if folder else "")

    def subfolder(self, name: str) -> S3Folder:
        return S3Folder(self.bucket, f"{self.prefix}{name.strip('/')}/")

    @property
    def uri(self) -> str:
        return f"s3://{self.bucket.bucket_name}/{self.prefix}"


@dataclass(frozen=True)
class CatalogTable:
    """A table of the Data Catalog."""

    database: str
    name: str
    account: str | None = None
    """That of its catalog. None, like `region`, means wherever the stack is."""
    region: str | None = None
    table_bucket: str | None = None
    """The bucket of a table in S3 Tables, whose `database` is a namespace."""
    known_as: str | None = field(default=None, compare=False)
    """`DATABASE.TABLE` in plain text, where a construct has given either name as a token."""

    @property
    def identity(self) -> str:
        """Equal for two mentions of one table, whether by its construct or by its name."""
        return (self.known_as or f"{self.database}.{self.name}").lower() + (self.table_bucket or "")

    @classmethod
    def of(
        cls, database: str, name: str, catalog_id: str | None = None, region: str | None = None
    ) -> CatalogTable:
        """Reads Glue's path to a namespace of S3 Tables too, be it in the database's name or the catalog's id."""
        in_catalog_id = S3_TABLES_CATALOG in (catalog_id or "")
        path = f"{catalog_id}/{database}" if in_catalog_id else database
        if parts := _S3_TABLES_PATH.fullmatch(path):
            account, bucket, namespace = parts.groups()
            return cls(namespace, name, account or (None if in_catalog_id else catalog_id), region, bucket)
        if in_catalog_id or f"{S3_TABLES_CATALOG}/" in path:
            raise InputError(
                f"Table {name}: {path!r} is no namespace of S3 Tables. "
                f"Pass database='{S3_TABLES_CATALOG}/BUCKET/NAMESPACE'."
            )
        return cls(database, name, catalog_id, region)

    def catalog_id(self, own_account: str) -> str | None:
        """Returns the `CatalogId` of a call on the table, or None if the caller's default catalog has it."""
        other = self.other_account(own_account)
        if self.table_bucket:
            return f"{other or own_account}:{S3_TABLES_CATALOG}/{self.table_bucket}"
        return other

    def other_account(self, own_account: str) -> str | None:
        """Returns the table's account if synth can tell that it is not `own_account`."""
        return self.account if self.account and known_to_differ(self.account, own_account) else None
