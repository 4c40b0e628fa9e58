"""Lists, reads and writes objects in S3, by their URIs."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from dqgate_runtime.aws import S3Uri, error_code
from dqgate_runtime.errors import UnfinishedError

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

_MAX_PER_DELETE = 1000
_CHUNK_BYTES = 4 * 1024 * 1024

AROUND_URI = "^[^_]*_| #[0-9]{3}$"
"""Matches all of an `arrival` but its file's URI."""


@dataclass(frozen=True)
class SourceObject:
    """One version of a file: the unit that lands exactly once. Its ETag says when to look at its content."""

    uri: str
    etag: str
    size: int = 0
    partition: Mapping[str, str | None] = field(default_factory=dict)
    modified_at: datetime | None = None
    """When this content first came."""
    content: str | None = None
    """A hash of its bytes and its partition's values. Only a file that a batch has taken has one."""

    @property
    def arrival(self) -> str:
        """`arrival_order` as text, for the rows of the file."""
        came_at, mends = self._place
        time = f"{came_at.astimezone(UTC):%Y%m%dt%H%M%S%f}" if came_at else "0"
        return f"{time}_{self.uri}" + (f" #{mends:03}" if mends else "")

    @property
    def _place(self) -> tuple[datetime | None, int]:
        """Parts the time from the microsecond that each mending adds, which orders only the versions of one name."""
        if self.is_table or not self.modified_at:
            return self.modified_at, 0
        mends = self.modified_at.microsecond % 1000
        return self.modified_at - timedelta(microseconds=mends), mends

    @property
    def is_table(self) -> bool:
        """Whether it is a snapshot of an Iceberg table, which has an id for its ETag, and no content."""
        return not self.uri.startswith("s3://")

    def is_version(self, other: SourceObject) -> bool:
        """Tells whether both are the same content under the same name."""
        has_same_bytes = self.content is not None and self.content == other.content
        return self.uri == other.uri and (self.etag == other.etag or has_same_bytes)

    @property
    def arrival_order(self) -> tuple[float, str]:
        """Sorts files oldest first. S3 keeps whole seconds, so the key breaks a tie."""
        came_at, _ = self._place
        return came_at.timestamp() if came_at else 0, self.uri


class ObjectStore:
    def __init__(self, s3: S3Client) -> None:
        self.s3 = s3

    def under(self, uri: str, *, start_after: str | None = None) -> Iterator[SourceObject]:
        """Lists the objects whose URIs start with `uri`, in order."""
        for page in self._pages(uri, start_after):
            yield from page

    def current_etags(self, uris: Iterable[str]) -> dict[str, str]:
        """Returns the ETag of each of these objects that still exists.

        Each listing starts at the next object wanted, so its cost does not grow with what lies between them.
        """
        by_bucket: dict[str, deque[str]] = defaultdict(deque)
        for uri in sorted(uris):
            by_bucket[S3Uri.parse(uri).bucket].append(uri)
        etags = {}
        for wanted in by_bucket.values():
            prefix, position = os.path.commonprefix(list(wanted)), ""  # noqa: RUF071 (S3's prefixes are characters)
            while wanted:
                position = max(position, wanted[0][:-1])
                page = next(filter(None, self._pages(prefix, position)), None)
                if page is None:
                    break
                listed, position = {file.uri: file.etag for file in page}, page[-1].uri
                while wanted and wanted[0] <= position:
                    if (uri := wanted.popleft()) in listed:
                        etags[uri] = listed[uri]
        return etags

    def get(self, uri: str, *, first_bytes: int | None = None) -> bytes | None:
        """Returns the object's content, or None if there is no such object."""
        bucket, key = S3Uri.parse(uri)
        part: dict[str, Any] = {"Range": f"bytes=0-{first_bytes - 1}"} if first_bytes else {}
        try:
            return self.s3.get_object(Bucket=bucket, Key=key, **part)["Body"].read()
        except Exception as error:
            if error_code(error) == "NoSuchKey":
                return None
            raise

    def content_hash(self, file: SourceObject) -> str | None:
        """Returns a value for `SourceObject.content`, or None if the file has gone or is archived.

        An ETag will not do: it is new for every upload under SSE-KMS, and depends on the sizes of the parts.
        """
        bucket, key = S3Uri.parse(file.uri)
        found = hashlib.sha256(json.dumps(sorted(file.partition.items())).encode())
        try:
            body = self.s3.get_object(Bucket=bucket, Key=key)["Body"]
        except Exception as error:
            if error_code(error) in ("NoSuchKey", "InvalidObjectState"):
                return None
            raise
        while chunk := body.read(_CHUNK_BYTES):
            found.update(chunk)
        return found.hexdigest()[:32]

    def put(self, uri: str, body: bytes) -> None:
        bucket, key = S3Uri.parse(uri)
        self.s3.put_object(Bucket=bucket, Key=key, Body=body)

    def delete(self, uri: str) -> None:
        bucket, key = S3Uri.parse(uri)
        self.s3.delete_object(Bucket=bucket, Key=key)

    def delete_under(self, uri: str) -> None:
        keys = [S3Uri.parse(file.uri).key for file in self.under(uri)]
        for start in range(0, len(keys), _MAX_PER_DELETE):
            reply = self.s3.delete_objects(
                Bucket=S3Uri.parse(uri).bucket,
                Delete={
                    "Objects": [{"Key": key} for key in keys[start : start + _MAX_PER_DELETE]],
                    "Quiet": True,
                },
            )
            # The call succeeds even when no object could be deleted.
            if errors := reply.get("Errors"):
                raise UnfinishedError(f"Could not delete {errors[0]['Key']}: {errors[0]['Code']}.")

    def _pages(self, uri: str, start_after: str | None) -> Iterator[list[SourceObject]]:
        bucket, prefix = S3Uri.parse(uri)
        start_key = S3Uri.parse(start_after).key if start_after else ""
        start: dict[str, Any] = {"StartAfter": start_key} if start_key else {}
        for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **start):
            yield [
                SourceObject(
                    f"s3://{bucket}/{item['Key']}",
                    item["ETag"].strip('"'),
                    item["Size"],
                    modified_at=item.get("LastModified"),
                )
                for item in page.get("Contents", ())
            ]
