"""A source of files under an S3 prefix."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from aws_cdk import Duration

from dqgate import Contract
from dqgate_cdk.core.locations import S3Folder
from dqgate_cdk.core.props import require_choice
from dqgate_cdk.datasets.kinds import BatchLimits, SourceKind
from dqgate_cdk.iam.data_access import allow_folders
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import S3SourceSettings
from dqgate_runtime.data.csv_options import CsvOptions, check_csv_options
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.errors import InputError

_SORTS_BY_TIME = re.compile(r"(?!/)[^%]*%Y[^%]*(%m[^%]*(%d[^%]*(%H[^%]*)?)?)?")


@dataclass(frozen=True, kw_only=True)
class S3SourceKind(SourceKind):
    """See `Source.s3`."""

    folder: S3Folder
    format: FileFormat | None
    csv: CsvOptions | None
    pattern: str | None
    limits: BatchLimits
    date_prefix: str | None
    lookback: Duration | None

    def __post_init__(self) -> None:
        if self.format is not None:
            require_choice("format", self.format, FileFormat)
        if self.csv and self.format not in ("csv", None):
            raise InputError(
                f"csv= has no meaning for format={self.format!r}. Pass format='csv', or leave it out."
            )
        if self.csv:
            check_csv_options(self.csv)
        if self.pattern and "/" in self.pattern:
            raise InputError(
                f"pattern={self.pattern!r} matches a file's name alone. Put the folder in prefix=."
            )
        if self.date_prefix is not None and not _SORTS_BY_TIME.fullmatch(self.date_prefix):
            raise InputError(
                f"date_prefix={self.date_prefix!r} must sort by time: %Y, and then any of %m, %d and %H in that "
                "order with none left out, such as '%Y/%m/%d/' or 'day=%Y-%m-%d/'. It does not begin with a slash."
            )
        if self.lookback and not (self.date_prefix and self.lookback.to_seconds()):
            raise InputError("lookback= needs date_prefix=, and must be longer than zero.")

    def bind(self, permissions: Permissions, contract: Contract | None = None) -> S3SourceSettings:
        allow_folders(permissions, [self.folder], write=False)
        declared = contract.format if contract else None
        format = self.format or ("csv" if self.csv else declared.type if declared else "parquet")
        csv = self.csv or (declared.csv if declared and format == "csv" else None)
        max_files, max_bytes = self.limits.for_batches_of(contract)
        if self.date_prefix and contract is None:
            raise InputError("A reference is read whole, so date_prefix has no meaning for it. Leave it out.")
        return S3SourceSettings(
            uri=self.folder.uri,
            format=format,
            csv=csv,
            pattern=self.pattern,
            max_files=max_files,
            max_bytes=max_bytes,
            date_prefix=self.date_prefix,
            lookback_hours=math.ceil(self.lookback.to_seconds() / 3600)
            if self.lookback
            else S3SourceSettings.lookback_hours,
        )
