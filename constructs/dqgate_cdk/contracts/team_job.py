"""A Glue job that a team owns: how `JobContract` finds it, checks it and adds its arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, get_args

import jsii
from aws_cdk import Annotations, AspectPriority, Aspects, Fn, IAspect, Stack, Token
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from dqgate_cdk.contracts.etl_job import GlueVersion
from dqgate_cdk.contracts.job_arguments import merge_arguments
from dqgate_runtime.errors import InputError


class GlueJob(Protocol):
    """A job of `aws_cdk.aws_glue` or of its alpha module, defined here or imported."""

    @property
    def job_name(self) -> str: ...


@dataclass(frozen=True)
class TeamJob:
    """What synth knows of the job."""

    name: str
    role: iam.IRole | None
    resource: glue.CfnJob | None
    """None if this app does not define the job."""

    @classmethod
    def of(
        cls, where: str, job: GlueJob | glue.CfnJob | None, job_name: str | None, role: iam.IRole | None
    ) -> TeamJob:
        if (job is None) == (job_name is None):
            raise InputError(
                f"{where}: pass either job=, or job_name= for a job that this app does not define."
            )
        if job is None:
            return cls(str(job_name), role, None)
        if isinstance(job, glue.CfnJob):
            return cls(job.name or job.ref, role, job)
        if not isinstance(job, Construct) or not hasattr(job, "job_name"):
            raise InputError(f"{where}: job= takes a Glue job, not {job!r}. For a name, use job_name=.")
        role = role or getattr(job, "role", None)
        resource = job.node.default_child
        if isinstance(resource, glue.CfnJob):
            return cls.of(where, resource, None, role)
        return cls(job.job_name, role, None)

    @property
    def timeout_minutes(self) -> int | None:
        timeout = self.resource and self.resource.timeout
        return int(timeout) if timeout and not Token.is_unresolved(timeout) else None

    @property
    def arguments(self) -> dict[str, str]:
        """Those that the job has so far. Of a value with a token, this has the text around the token."""
        if self.resource is None:
            return {}
        resolve = Stack.of(self.resource).resolve
        given = (resolve(self.resource.default_arguments), resolve(self.resource.non_overridable_arguments))
        return {name: str(value) for part in given for name, value in (part or {}).items()}

    def script_path(self, scope: Construct) -> str | None:
        """Returns the script's bucket and key, unless naming them in `scope` would tie it to another stack."""
        if self.resource is None:
            return None
        stack = Stack.of(self.resource)
        location = stack.resolve(self.resource.command).get("scriptLocation")
        if not location or (stack is not Stack.of(scope) and re.search(r"'Ref'|Fn::GetAtt", str(location))):
            return None
        if isinstance(location, str):
            return location.removeprefix("s3://")
        return Fn.select(1, Fn.split("s3://", Token.as_string(location)))

    def needed_of(self, ours: Mapping[str, str]) -> dict[str, str]:
        """Leaves out Glue's Iceberg for a job that brings its own, as the two would clash."""
        given = self.arguments
        jars = given.get("--extra-jars", "")
        # The name of a jar that CDK uploads is a hash.
        is_set_up = _is_on(given, "--user-jars-first") and "iceberg" in given.get("--conf", "")
        has_iceberg = "iceberg" in jars.lower() or (jars and is_set_up)
        return {
            name: value for name, value in ours.items() if not (has_iceberg and name == "--datalake-formats")
        }

    def problems(self) -> Iterator[str]:
        """Yields each reason why the job could not run `enforce`."""
        if self.resource is None:
            return
        resolve = Stack.of(self.resource).resolve
        command, version = resolve(self.resource.command), resolve(self.resource.glue_version)
        arguments = self.arguments
        if command.get("name") != "glueetl" or arguments.get("--job-language", "python") != "python":
            yield "enforce() runs only in a PySpark batch job (glueetl, in Python)."
        if _is_on(arguments, "--enable-lakeformation-fine-grained-access"):
            yield (
                "enforce() cannot run under --enable-lakeformation-fine-grained-access, which allows neither a "
                "second Spark session nor DynamicFrames. Turn it off, or put a CatalogContract on the job's target."
            )
        supported = get_args(GlueVersion)
        if isinstance(version, str | None) and version not in supported:
            found = f"is on Glue {version}" if version else "names no Glue version"
            yield (
                f"The job {found}, and enforce() runs on {', '.join(supported)}. Set the job's glue_version, "
                "or leave the script as it is and pass evaluation_context=."
            )


def _is_on(arguments: Mapping[str, str], flag: str) -> bool:
    return arguments.get(flag, "false").lower() != "false"


@jsii.implements(IAspect)
class AddedArguments:
    """Merges arguments into a job's at synth, by when the team has set all of its own."""

    def __init__(self, contract: Construct, job: TeamJob, arguments: Mapping[str, str]) -> None:
        assert job.resource
        self._contract, self._job, self._arguments = contract, job, arguments
        self._resource = job.resource
        # After the team's own aspects, which may set arguments too.
        Aspects.of(self._resource).add(self, priority=AspectPriority.DEFAULT + 1)

    def visit(self, node: IConstruct) -> None:
        if node.node.path != self._resource.node.path:
            return
        for problem in self._job.problems():
            Annotations.of(self._contract).add_error(problem)
        if "--python-virtual-env" in self._job.arguments:
            Annotations.of(self._contract).add_warning_v2(
                "dqgate:virtual-environment",
                "The job's virtual environment replaces Glue's Python packages, so it must hold what enforce() "
                "imports: boto3, awsglue and awsgluedq.",
            )
        job, ours = self._resource, self._job.needed_of(self._arguments)
        job.default_arguments = merge_arguments(ours, self._as_dict(job.default_arguments))
        # These win over the default ones, so a list that is set there must hold ours too.
        if fixed := self._as_dict(job.non_overridable_arguments):
            shared = {name: value for name, value in ours.items() if name in fixed}
            job.non_overridable_arguments = merge_arguments(shared, fixed)

    def _as_dict(self, arguments: Any) -> dict[str, str]:
        if Token.is_unresolved(arguments):
            arguments = Stack.of(self._resource).resolve(arguments)
        return {name: Token.as_string(value) for name, value in (arguments or {}).items()}
