"""Maps the paths in file rules to this environment's buckets, and grants reading them."""

from __future__ import annotations

from collections.abc import Mapping

from aws_cdk import aws_s3 as s3
from constructs import Construct

from dqgate.deployable.contracts import as_prefix, mapped_prefix
from dqgate_cdk.core.locations import S3Folder
from dqgate_cdk.datasets.source import Source
from dqgate_cdk.iam.data_access import allow_folders
from dqgate_cdk.iam.permissions import Permissions
from dqgate_runtime.errors import InputError


class FileLocations:
    """Rewrites the paths in a contract's file rules.

    A plan is a file, which cannot hold a bucket name that is known only at deploy time. So a mapped
    path gets a placeholder in the plan, which its readers replace.
    """

    def __init__(self, mapping: Mapping[str, s3.IBucket | Source]) -> None:
        self._mapped = {as_prefix(written): _folder(place) for written, place in mapping.items()}
        self._read: dict[tuple[str, str], S3Folder | None] = {}
        self.placeholders: dict[str, str] = {}

    def rewrite(self, path: str) -> str:
        written = mapped_prefix(path, self._mapped)
        if written is None:
            bucket, _, key = path.partition("://")[2].partition("/")
            self._read[bucket, key] = None
            return path
        location, rest = self._mapped[written], path[len(written) :]
        placeholder = f"s3://dqgate..location..{list(self._mapped).index(written)}/"
        self.placeholders[placeholder] = location.uri
        self._read[written, rest] = S3Folder(location.bucket, location.prefix + rest)
        return placeholder + rest

    def allow_reading(self, scope: Construct, permissions: Permissions) -> None:
        locations = [
            location or S3Folder(s3.Bucket.from_bucket_name(scope, f"FileRuleBucket{number}", bucket), key)
            for number, ((bucket, key), location) in enumerate(self._read.items())
        ]
        if locations:
            allow_folders(permissions, locations, write=False)


def _folder(place: s3.IBucket | Source) -> S3Folder:
    folder = place.kind.folder if isinstance(place, Source) else S3Folder(place, "")
    if folder is None:
        raise InputError(
            "A table in S3 Tables has no files for a rule to read. Take it out of file_locations."
        )
    return folder
