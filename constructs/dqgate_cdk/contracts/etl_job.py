"""The Glue job of an ETL contract, and the code that it is sent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from aws_cdk import Stack, Token
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct

from dqgate.deployable.settings import require_choice, require_flex_worker, require_workers
from dqgate_cdk.contracts.job_arguments import FILE_LISTS, merge_arguments
from dqgate_cdk.core import assets
from dqgate_cdk.core.nag import acknowledge
from dqgate_cdk.core.props import refusing_at
from dqgate_cdk.hub.interface import HubBinding
from dqgate_glue.deployment import Deployment
from dqgate_runtime import names

GlueVersion = Literal["5.0", "5.1", "6.0"]
WorkerType = Literal["G.1X", "G.2X", "G.4X", "G.8X", "G.12X", "G.16X", "R.1X", "R.2X", "R.4X", "R.8X"]


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """The props of `EtlContract` that only Glue acts on."""

    glue_version: GlueVersion | Enum
    worker_type: WorkerType | Enum
    number_of_workers: int
    connection_names: Sequence[str]
    flex: bool
    arguments: Mapping[str, str]
    """The user's, with those that `auto_scaling`, `python_modules` and `jars` stand for."""


@dataclass(frozen=True)
class JobCode:
    """The job's script, and the archives on its Python path."""

    script: s3_assets.Asset
    archives: Sequence[s3_assets.Asset]

    @classmethod
    def of(cls, scope: Construct, transform: s3_assets.Asset | None) -> JobCode:
        script = assets.stack_asset(
            scope, "DqgateJobScript", assets.package_folder("dqgate_glue") / "script.py"
        )
        return cls(script, [library(scope), *([transform] if transform else [])])

    @property
    def files(self) -> list[s3_assets.Asset]:
        return [self.script, *self.archives]


def library(scope: Construct) -> s3_assets.Asset:
    """Returns the zip of `dqgate_glue` and `dqgate_runtime`, which the jobs of a stack share."""
    return assets.stack_asset(scope, "DqgateJobCode", assets.runtime_archive("dqgate_glue"))


def create(
    scope: Construct,
    deployment: Deployment,
    code: JobCode,
    options: JobOptions,
    *,
    role: iam.IRole,
    plan_uri: str,
    binding: HubBinding,
) -> glue.CfnJob:
    version, worker = _as_glue_writes_it(options.glue_version), _as_glue_writes_it(options.worker_type)
    with refusing_at(scope.node.path):
        require_choice("glue_version", version, GlueVersion)
        require_choice("worker_type", worker, WorkerType)
        require_workers(options.number_of_workers)
        if options.flex:
            require_flex_worker(worker)
    security_configuration = binding.security_configuration(scope)
    own_arguments = {
        "--datalake-formats": "iceberg",
        # From 5.1 on, Glue reads S3 through S3A, which otherwise assumes us-east-2.
        "--conf": f"spark.hadoop.fs.s3a.endpoint.region={Stack.of(scope).region}",
        "--job-bookmark-option": "job-bookmark-disable",
        "--extra-py-files": ",".join(archive.s3_object_url for archive in code.archives),
        "--scriptLocation": code.script.s3_object_url,
        "--plan": plan_uri,
        **deployment.to_arguments(Token.is_unresolved),
    }
    arguments = merge_arguments(own_arguments, options.arguments)
    fixed = {name: arguments.pop(name) for name in list(arguments) if name in (*own_arguments, *FILE_LISTS)}
    job = glue.CfnJob(
        scope,
        "Job",
        name=names.job_name(deployment.gate_id),
        role=role.role_arn,
        command={"name": "glueetl", "pythonVersion": "3", "scriptLocation": code.script.s3_object_url},
        glue_version=version,
        worker_type=worker,
        number_of_workers=options.number_of_workers,
        timeout=deployment.timeout_minutes,
        # The next run finishes or undoes an interrupted batch, and the gate relies on there being one run at a time.
        max_retries=0,
        execution_property={"maxConcurrentRuns": 1},
        connections={"connections": options.connection_names} if options.connection_names else None,
        security_configuration=security_configuration,
        tags=binding.job_tags,
        execution_class="FLEX" if options.flex else None,
        # Whoever may start a run may pass arguments, and must not choose its rules, its target or its code.
        non_overridable_arguments=fixed,
        default_arguments=arguments or None,
    )
    acknowledge(job, "GL3", "Job bookmarks are off, so there are none to encrypt.")
    acknowledge(
        job,
        "GL1",
        "The hub's security configuration encrypts the logs, and cdk-nag does not follow it into another stack."
        if security_configuration
        else "CloudWatch Logs encrypts at rest. For a key of your own, set the hub's encryption_key.",
    )
    return job


def _as_glue_writes_it(value: str | Enum) -> str:
    """Spells `GlueVersion.V5_0` as 5.0, and `WorkerType.G_1X` as G.1X."""
    return value.name.removeprefix("V").replace("_", ".") if isinstance(value, Enum) else value
