"""Tells which partition an S3 object changes, and lists a table's objects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from botocore.exceptions import ClientError

from dqgate_runtime import codec
from dqgate_runtime.aws import S3Uri, error_code
from dqgate_runtime.gate.record import UNLISTED, Listing, TableVersion

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client
    from types_boto3_s3.type_defs import ObjectTypeDef

Partitions = list[dict[str, str]]
"""Each has a partition's values by column. An empty one stands for the whole table."""

MAX_LISTED = 10_000
"""More objects than this would keep a consumer, and the sweep, waiting too long."""

# These folders are hidden from Hive, but a commit in them changes which rows the table has.
_TABLE_LOGS = ("_delta_log", ".hoodie")
_OUT_OF_REACH = ("AccessDenied", "NoSuchBucket")


def partition_of_object(table: TableVersion, bucket: str, key: str) -> Partitions:
    """Returns the partition that an object is in: none if it is not data, and an empty one if that is not known."""
    if not table.location.startswith("s3"):
        return []
    own_bucket, folder = S3Uri.parse(table.location.rstrip("/") + "/")
    # It is not documented whether EventBridge encodes a key, so both readings are tried.
    readings = (unquote_plus(key), key)
    if bucket == own_bucket and folder[:-1] in readings:  # a crawler makes tables of single files
        return [{}]
    path = next((one[len(folder) :] for one in readings if one.startswith(folder)), None)
    if bucket != own_bucket or path is None or key.endswith(("/", "_$folder$", "_%24folder%24")):
        return []
    *folders, _ = parts = path.split("/")
    if any(part.startswith(("_", ".")) and "=" not in part and part not in _TABLE_LOGS for part in parts):
        return []
    values = {name.lower(): value for name, _, value in (folder.partition("=") for folder in folders)}
    partition = {name: values.get(name, "") for name in table.partition_keys}
    is_plain = "+" not in key and all(value and "%" not in value for value in partition.values())
    return [partition if is_plain else {}]


def listed(
    s3: S3Client, table: TableVersion, seen: Listing | None, *, try_again: bool
) -> tuple[Listing | None, Partitions]:
    """Returns a table's listing, or None if events tell of each write, and what has changed since `seen`.

    Files that could not be listed are tried again only with `try_again`.
    """
    if not table.location.startswith("s3"):
        return None, []
    bucket = S3Uri.parse(table.location).bucket
    listing, objects = None, None
    if not _sends_events(s3, bucket):
        objects = objects_of(s3, table) if try_again or seen != UNLISTED else None
        listing = UNLISTED if objects is None else _listing_of(objects)
    if listing == seen:
        return listing, []
    if not (objects and seen and seen.newest):
        return listing, [{}]
    # Unless files were only added, the digest does not tell which partition has changed.
    if _listing_of([one for one in objects if one["LastModified"] <= seen.newest]) != seen:
        return listing, [{}]
    added = (one["Key"] for one in objects if one["LastModified"] > seen.newest)
    return listing, _distinct(found for key in added for found in partition_of_object(table, bucket, key))


def objects_of(s3: S3Client, table: TableVersion) -> list[ObjectTypeDef] | None:
    """Returns the objects that hold the table's data, or None if they cannot all be listed."""
    bucket, folder = S3Uri.parse(table.location.rstrip("/") + "/")
    objects: list[ObjectTypeDef] = []
    try:
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder):
            objects += page.get("Contents", ())
            if len(objects) > MAX_LISTED:
                return None
        if not objects:  # the table may be one file
            objects += s3.list_objects_v2(Bucket=bucket, Prefix=folder[:-1], MaxKeys=1).get("Contents", ())
    except ClientError as error:
        if error_code(error) not in _OUT_OF_REACH:
            raise
        return None
    return [one for one in objects if partition_of_object(table, bucket, one["Key"])]


def _sends_events(s3: S3Client, bucket: str) -> bool:
    """Tells whether a bucket sends events to EventBridge. The hub may ask that only of its own account's."""
    try:
        return "EventBridgeConfiguration" in s3.get_bucket_notification_configuration(Bucket=bucket)
    except ClientError as error:
        if error_code(error) not in _OUT_OF_REACH:
            raise
        return False


def _listing_of(objects: Sequence[ObjectTypeDef]) -> Listing:
    newest = max((one["LastModified"] for one in objects), default=None)
    return Listing(codec.digest([(one["Key"], one["ETag"]) for one in objects]), newest)


def _distinct(partitions: Iterable[dict[str, str]]) -> Partitions:
    return list({tuple(one.items()): one for one in partitions}.values())
