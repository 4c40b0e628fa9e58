"""A target of plain files under an S3 prefix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from dqgate_cdk.core.props import require_choice
from dqgate_cdk.datasets.kinds import TargetKind
from dqgate_cdk.iam.data_access import allow_folders
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import S3TargetSettings
from dqgate_runtime.data.column_names import partition_field
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan

TargetFormat = Literal["parquet", "json", "csv"]


@dataclass(frozen=True, kw_only=True)
class S3TargetKind(TargetKind):
    """See `Target.s3`."""

    format: TargetFormat

    def __post_init__(self) -> None:
        require_choice("format", self.format, TargetFormat)
        for name in self.partition_by:
            if partition_field(name)[0] != "identity":
                raise InputError(
                    f"partition_by has {name!r}, and plain files take only names. Use Target.iceberg."
                )

    def bind(self, permissions: Permissions) -> S3TargetSettings:
        allow_folders(permissions, [self.folder], write=True)
        self._allow_folder_markers(permissions)
        # S3A's committer looks for uploads that an earlier attempt left open.
        permissions.allow(["s3:ListBucketMultipartUploads"], [self.folder.bucket.bucket_arn])
        return S3TargetSettings(uri=self.folder.uri, format=self.format, partition_by=self.partition_by)

    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        if plan.on_failure == "write_audit_publish":
            yield "write_audit_publish needs a branch, which plain files do not have. Use Target.iceberg."

    def _allow_folder_markers(self, permissions: Permissions) -> None:
        """Lets Hadoop ask whether the folder or any above it is a file, and lets EMRFS mark them as folders."""
        paths = list(accumulate(self.folder.prefix.split("/")[:-1], lambda above, name: f"{above}/{name}"))
        if paths:
            object_arn = self.folder.bucket.arn_for_objects
            markers = [object_arn(f"{path}_$folder$") for path in paths]
            permissions.allow(["s3:GetObject"], [*map(object_arn, paths), *markers])
            permissions.allow(["s3:PutObject"], markers)
