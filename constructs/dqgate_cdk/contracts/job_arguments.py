"""Merges a user's Glue job arguments with dqgate's, and grants what they need."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct

from dqgate.deployable.settings import local_file
from dqgate_cdk.core import assets
from dqgate_cdk.core.naming import short_hash
from dqgate_cdk.iam import glue_runs
from dqgate_cdk.iam.permissions import Permissions
from dqgate_runtime.aws import S3Uri

JobFile = str | PathLike[str] | s3_assets.Asset

FILE_LISTS = ("--extra-py-files", "--extra-jars", "--extra-files", "--additional-python-modules")
_LISTS = (*FILE_LISTS, "--datalake-formats")


def merge_arguments(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    """Joins the arguments that hold several values. Of any other, and of one Spark setting, theirs wins."""
    merged = {**ours, **theirs}
    for name in ours.keys() & theirs.keys():
        if name in _LISTS:
            entries = (entry.strip() for entry in f"{ours[name]},{theirs[name]}".split(","))
            merged[name] = ",".join(dict.fromkeys(filter(None, entries)))
        elif name == "--conf":
            # Glue takes one --conf argument, whose value chains the further ones.
            settings = (
                part.strip() for part in re.split(r"(?:^|\s)--conf\s", f"{ours[name]} --conf {theirs[name]}")
            )
            by_key = {setting.partition("=")[0]: setting for setting in settings if setting}
            merged[name] = " --conf ".join(by_key.values())
    return merged


def file_list(scope: Construct, permissions: Permissions, files: Sequence[JobFile]) -> str:
    """Joins jars or Python modules into one argument. A local file is uploaded first."""
    entries = []
    for file in files:
        if isinstance(file, s3_assets.Asset):
            asset = file
        elif path := local_file(file if isinstance(file, str) else Path(file)):
            asset = assets.stack_asset(scope, f"DqgateFile{short_hash(str(path))}", path)
        else:
            entries.append(str(file))
            continue
        permissions.allow(["s3:GetObject"], [assets.object_arn(asset)])
        entries.append(asset.s3_object_url)
    return ",".join(entries)


def allow_arguments(permissions: Permissions, arguments: Mapping[str, str]) -> None:
    """Allows reading the S3 files that the arguments name, and using the Glue features that they turn on."""
    entries = (entry.strip() for name in FILE_LISTS for entry in arguments.get(name, "").split(","))
    for bucket, key in (S3Uri.parse(entry) for entry in entries if entry.startswith("s3://")):
        permissions.allow(["s3:GetObject"], [f"{permissions.arns.bucket(bucket)}/{key}"])
    if arguments.keys() & {"--enable-metrics", "--enable-observability-metrics"}:
        permissions.allow_metrics("Glue")
    if "--enable-glue-datacatalog" in arguments:
        glue_runs.allow_hive_client(permissions)
