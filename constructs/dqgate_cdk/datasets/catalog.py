"""Reads names, places and schemas from Glue's constructs: the stable ones, the alpha ones and the Cfn ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from aws_cdk import Fn, Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_s3 as s3
from constructs import Construct

from dqgate_cdk.core.locations import S3_TABLES_CATALOG, CatalogTable, S3Folder
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.errors import InputError


class _L2Database(Protocol):
    @property
    def database_name(self) -> str: ...


class _L2Table(Protocol):
    @property
    def table_name(self) -> str: ...

    @property
    def table_arn(self) -> str: ...


class _L2Connection(Protocol):
    @property
    def connection_name(self) -> str: ...


GlueDatabase = _L2Database | glue.CfnDatabase
GlueTable = _L2Table | glue.CfnTable
GlueConnection = _L2Connection | glue.CfnConnection


def connection_name(connection: GlueConnection | str) -> str:
    if isinstance(connection, glue.CfnConnection):
        return connection.ref
    return connection if isinstance(connection, str) else connection.connection_name


def table_in(database: GlueDatabase | str, name: str) -> CatalogTable:
    """Returns the table of this name in a database, in the account and region that the database is in."""
    table = _table_in(database, name)
    return replace(table, known_as=f"{_plain_name(database, table.database)}.{name}")


def catalog_table(table: GlueTable | str, database: GlueDatabase | str | None) -> CatalogTable:
    """Returns the table that a construct or a name stands for."""
    found = _catalog_table(table, database)
    database_name = _plain_name(database or getattr(table, "database", None), found.database)
    return replace(found, known_as=f"{database_name}.{_plain_name(table, found.name)}")


def _plain_name(given: object, otherwise: str) -> str:
    """Returns the name that a database's or a table's construct was given, which its own attribute hides in a token."""
    resource = (given.node.default_child or given) if isinstance(given, Construct) else None
    if isinstance(resource, glue.CfnDatabase | glue.CfnTable):
        definition = (
            resource.database_input if isinstance(resource, glue.CfnDatabase) else resource.table_input
        )
        name = (Stack.of(resource).resolve(definition) or {}).get("name")
        return name if isinstance(name, str) else resource.node.path
    return otherwise


def _table_in(database: GlueDatabase | str, name: str) -> CatalogTable:
    if isinstance(database, str):
        return CatalogTable.of(database, name)
    if isinstance(database, glue.CfnDatabase):
        return CatalogTable.of(database.ref, name, database.catalog_id)
    return CatalogTable.of(
        database.database_name, name, *_account_and_region(getattr(database, "database_arn", ""))
    )


def _catalog_table(table: GlueTable | str, database: GlueDatabase | str | None) -> CatalogTable:
    if isinstance(table, str):
        if database is None:
            raise InputError(f"Table {table}: pass database= too.")
        return _table_in(database, table)
    if isinstance(table, glue.CfnTable):
        return CatalogTable.of(_name_of(database or table.database_name), table.ref, table.catalog_id)
    place = _account_and_region(table.table_arn)
    # An imported table knows only its ARN, which ends in table/DATABASE/TABLE. CDK misreads a longer path.
    if f":table/{S3_TABLES_CATALOG}/" in table.table_arn:
        path, _, name = table.table_arn.partition(":table/")[2].rpartition("/")
        return CatalogTable.of(path, name, *place)
    database = database or getattr(table, "database", None) or Fn.select(1, Fn.split("/", table.table_arn))
    return CatalogTable.of(_name_of(database), table.table_name, *place)


def _name_of(database: GlueDatabase | str) -> str:
    if isinstance(database, glue.CfnDatabase):
        return database.ref
    return database if isinstance(database, str) else database.database_name


def folder_of(table: GlueTable | str) -> S3Folder | None:
    """Returns where a table's files lie, if its construct says so."""
    if not isinstance(table, glue.CfnTable):
        bucket = getattr(table, "bucket", None)
        return S3Folder(bucket, getattr(table, "s3_prefix", None) or "") if bucket else None
    location = _field(_field(table.table_input, "storage_descriptor"), "location")
    if not isinstance(location, str) or not location.startswith("s3"):
        return None
    bucket_name, prefix = S3Uri.parse(location)
    known: Any = table.node.try_find_child("DqgateBucket")
    return S3Folder(known or s3.Bucket.from_bucket_name(table, "DqgateBucket", bucket_name), prefix)


def schema_of(table: GlueTable | str) -> dict[str, str] | None:
    """Returns the type of each column and partition key, if the table's construct lists its columns."""
    if isinstance(table, glue.CfnTable):
        definition = Stack.of(table).resolve(table.table_input) or {}
        listed = definition.get("storageDescriptor", {}).get("columns")
        if not listed or not isinstance(listed, list):
            return None
        return {
            column["name"]: column.get("type", "")
            for column in (*listed, *definition.get("partitionKeys", ()))
        }
    columns = getattr(table, "columns", None)
    if columns is None:
        return None
    partition_keys = getattr(table, "partition_keys", None) or ()
    return {column.name: column.type.input_string for column in (*columns, *partition_keys)}


def _field(properties: Any, name: str) -> Any:
    """Reads a Cfn property, which comes back as an object or as a mapping with camel-case keys."""
    if not isinstance(properties, Mapping):
        return getattr(properties, name, None)
    first, *rest = name.split("_")
    return properties.get(first + "".join(map(str.title, rest)))


def _account_and_region(arn: str) -> tuple[str | None, str | None]:
    parts = arn.split(":")
    return (parts[4], parts[3]) if len(parts) > 5 else (None, None)
