"""Builds the files that are uploaded: the code archives and the plans. No Docker, no network."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import cast

import jsii
from aws_cdk import AspectPriority, Aspects, Fn, IAspect, IResolveContext, IStringProducer, Lazy, Stack, Token
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct, IConstruct

from dqgate_runtime.plan import Plan

_ID = "DqgatePlans"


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


@jsii.implements(IAspect)
class StackPlans(Construct):
    """The plans of one stack's contracts. The file is written at synth, when they are all known.

    They share one file because a CDK Pipeline makes a build project for each asset.
    With several plans it maps each plan's hash to the plan, and a plan's URI ends in `#` and that hash.
    """

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack, _ID)
        self._plans: dict[str, Plan] = {}
        self._key = ""
        self._is_bundle = False
        # All assets of a stack lie in one bucket, and a hub has this one anyway.
        self.bucket_name = function_code(self).s3_bucket_name
        self.object_arn = arn_in_bucket_of(function_code(self), _at_synth(lambda: self._key))
        Aspects.of(self).add(self, priority=AspectPriority.MUTATING)

    @classmethod
    def of(cls, scope: Construct) -> StackPlans:
        stack = Stack.of(scope)
        return cast("StackPlans | None", stack.node.try_find_child(_ID)) or cls(stack)

    def add(self, gate_id: str, plan: Plan) -> str:
        """Returns the URI that the plan will have."""
        self._plans[gate_id] = plan
        key = _at_synth(lambda: f"{self._key}#{_hash(plan)}" if self._is_bundle else self._key)
        return f"s3://{self.bucket_name}/{key}"

    def plan(self, gate_id: str) -> Plan:
        return self._plans[gate_id]

    def visit(self, node: IConstruct) -> None:
        if node is not self:
            return
        texts = {_hash(plan): plan.to_json() for plan in self._plans.values()}
        self._is_bundle = len(texts) > 1
        if self._is_bundle:
            content = json.dumps({name: json.loads(texts[name]) for name in sorted(texts)})
        else:
            (content,) = texts.values()
        file = staged(content.encode(), ".json")
        asset = self.node.try_find_child(file.stem) or s3_assets.Asset(self, file.stem, path=str(file))
        self._key = cast(s3_assets.Asset, asset).s3_object_key


def _hash(plan: Plan) -> str:
    return hashlib.sha256(plan.to_json().encode()).hexdigest()[:16]


def _at_synth(produce: Callable[[], str]) -> str:
    return Lazy.uncached_string(_Producer(produce))


@jsii.implements(IStringProducer)
class _Producer:
    def __init__(self, produce: Callable[[], str]) -> None:
        self._produce = produce

    def produce(self, context: IResolveContext) -> str:
        return self._produce()
