"""Builds the files that are uploaded: the code archives and the plans. No Docker, no network."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import cast

from aws_cdk import Fn, Stack, Token
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct


def package_folder(package: str) -> Path:
    """Finds a package without importing it: the job's needs Spark."""
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin, f"{package} is part of the dqgate distribution"
    return Path(spec.origin).parent


@cache
def runtime_archive(package: str) -> Path:
    """Zips a package that runs in AWS, together with what it imports that AWS does not provide."""
    libraries = ("webencodings",) if package == "dqgate_glue" else ()
    return archive(
        {
            f"{shipped}/{name}": path
            for shipped in ("dqgate_runtime", package, *libraries)
            for name, path in files_under(package_folder(shipped))
            if path.suffix == ".py"
        }
    )


def files_under(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in folder.rglob("*"):
        relative = path.relative_to(folder)
        if path.is_file() and not any(
            part.startswith(".") or part == "__pycache__" for part in relative.parts
        ):
            yield relative.as_posix(), path


def archive(files: Mapping[str, Path]) -> Path:
    """Zips files. The bytes do not depend on the files' times, their order or a zlib version."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        # Without its own entry, a folder that has no __init__.py cannot be imported from a zip.
        folders = {f"{folder}/" for name in files for folder in PurePosixPath(name).parents[:-1]}
        for name in sorted({*files, *folders}):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, (0o40755 if name in folders else 0o100644) << 16
            zipped.writestr(entry, b"" if name in folders else files[name].read_bytes())
    return staged(content.getvalue(), ".zip")


def staged(content: bytes, suffix: str) -> Path:
    """Writes content to a temporary file, from which CDK copies it into the cloud assembly."""
    path = Path(_staging_folder().name) / (hashlib.sha256(content).hexdigest() + suffix)
    path.write_bytes(content)
    return path


def stack_asset(scope: Construct, construct_id: str, path: Path) -> s3_assets.Asset:
    """Finds or makes an asset that all the contracts of a stack share."""
    stack = Stack.of(scope)
    existing = stack.node.try_find_child(construct_id)
    return (
        cast(s3_assets.Asset, existing) if existing else s3_assets.Asset(stack, construct_id, path=str(path))
    )


def function_code(scope: Construct) -> s3_assets.Asset:
    """Returns the zip of the hub's code, for a stack that may have no hub of its own."""
    return stack_asset(scope, "DqgateFunctionCode", runtime_archive("dqgate_lambda"))


def object_arn(asset: s3_assets.Asset) -> str:
    return arn_in_bucket_of(asset, asset.s3_object_key)


def arn_in_bucket_of(asset: s3_assets.Asset, key: str) -> str:
    """Returns an object's ARN as one `Fn::Sub` where it can, since every contract's policy has several."""
    bucket = Stack.of(asset).resolve(asset.s3_bucket_name)
    if not (isinstance(bucket, dict) and isinstance(bucket.get("Fn::Sub"), str)):
        return asset.bucket.arn_for_objects(key)
    prefix = f"arn:${{AWS::Partition}}:s3:::{bucket['Fn::Sub']}/"
    return Fn.sub(prefix + "${Key}", {"Key": key}) if Token.is_unresolved(key) else Fn.sub(prefix + key)


@cache
def _staging_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dqgate-")
