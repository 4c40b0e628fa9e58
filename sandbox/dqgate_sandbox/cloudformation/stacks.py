"""Creates, updates, deletes and describes stacks. A failed deployment is rolled back."""

from __future__ import annotations

import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_sandbox.arns import Env, Json, listed
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloud.sessions import SandboxClients
from dqgate_sandbox.cloudformation.assembly import StackArtifact
from dqgate_sandbox.cloudformation.intrinsics import Resolver
from dqgate_sandbox.cloudformation.providers import PROVIDERS, OutsideResources, Provider
from dqgate_sandbox.errors import AwsError, SandboxError
from dqgate_sandbox.resources import Resource


@dataclass
class DeployedStack:
    name: str
    env: Env
    guid: str
    parent: str | None = None
    resources: dict[str, Resource] = field(default_factory=dict)
    """By logical id, each after those that it depends on."""
    outputs: Json = field(default_factory=dict)
    exports: Json = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)


class Stacks:
    """Every stack in the sandbox. `clients` gives an administrator's clients in an account and region."""

    def __init__(self, clients: Callable[[Env], SandboxClients]) -> None:
        self.clients = clients
        self.outside = OutsideResources(clients)
        self.deployed: dict[tuple[Env, str], DeployedStack] = {}
        self.retained: list[Resource] = []
        self.undeletable: list[str] = []
        """Why each resource that an update should have deleted is still there."""
        self._generations: Counter[tuple[Env, str, str]] = Counter()

    def resources(self, kind: str | None = None) -> list[Resource]:
        """Returns the resources, or those of one type, that belong to a stack."""
        owned = (resource for stack in list(self.deployed.values()) for resource in stack.resources.values())
        return [resource for resource in owned if kind in (None, resource.type)]

    def deploy(self, artifact: StackArtifact, env: Env, parameters: Mapping[str, Any]) -> None:
        """Uploads a stack's assets, and creates or updates the stack."""
        for asset in artifact.assets:
            bucket = asset.bucket_in(env)
            self.outside.ensure("AWS::S3::Bucket", env, bucket, for_assets=True)
            s3 = self.clients(env).s3
            if not s3.list_objects_v2(Bucket=bucket, Prefix=asset.key)[
                "KeyCount"
            ]:  # as CDK uploads each once
                s3.put_object(Bucket=bucket, Key=asset.key, Body=asset.content())
        with ExitStack() as rollback:
            leftovers = _Deployment(self, artifact, env, parameters, rollback).apply()
            rollback.pop_all()
        for resource, is_retained in leftovers:
            try:
                self._remove(resource, is_retained)
            except SandboxError as error:  # CloudFormation, too, finishes the update
                self.undeletable.append(str(error))

    def destroy(self, stack: DeployedStack) -> None:
        """Deletes a stack, and those of its resources that are not retained."""
        self.require_unused(stack, stack.exports)
        for resource in reversed(list(stack.resources.values())):
            self._remove(resource, resource.is_retained("DeletionPolicy"))
            del stack.resources[resource.logical_id]
        del self.deployed[stack.env, stack.name]

    def require_unused(self, stack: DeployedStack, exports: Iterable[str]) -> None:
        for other in self.deployed.values():
            if other.env == stack.env and (used := other.imports.intersection(exports)):
                raise SandboxError(
                    f"The export {min(used)} of stack {stack.name} cannot be changed or deleted, "
                    f"as stack {other.name} imports it."
                )

    def next_generation(self, env: Env, stack: str, logical_id: str = "") -> int:
        self._generations[env, stack, logical_id] += 1
        return self._generations[env, stack, logical_id] - 1

    def _remove(self, resource: Resource, is_retained: bool) -> None:
        if is_retained:
            self.retained.append(resource)
        elif resource.type == "AWS::CloudFormation::Stack":
            self.destroy(self.deployed[resource.env, resource.name])
        else:
            with _failing_as(f"{resource} could not be deleted"):
                _provider(resource).delete(self.clients(resource.env), resource)


class _Deployment:
    """One attempt to bring a stack to a template. Each step that it takes leaves its undoing in `rollback`."""

    def __init__(
        self,
        stacks: Stacks,
        artifact: StackArtifact,
        env: Env,
        parameters: Mapping[str, Any],
        rollback: ExitStack,
        parent: str | None = None,
    ) -> None:
        self._stacks, self._artifact, self._rollback = stacks, artifact, rollback
        self._aws = stacks.clients(env)
        self._old = stacks.deployed.get((env, artifact.name))
        if self._old:
            guid = self._old.guid
        else:
            generation = stacks.next_generation(env, artifact.name)
            guid = str(
                uuid.uuid5(uuid.NAMESPACE_OID, f"{env.account} {env.region} {artifact.name} {generation}")
            )
        self._new = DeployedStack(artifact.name, env, guid, parent)
        self._resolver = Resolver(
            artifact.template, artifact.name, env, self._resource, self, parameters, guid
        )
        # A nested stack can reuse a logical id of its parent. The shortest path is then the parent's.
        paths = sorted(
            (path for path in artifact.logical_ids if path.startswith(f"{artifact.path}/")), key=len
        )
        self._paths = {artifact.logical_ids[path]: path for path in reversed(paths)}
        self._leftovers: list[tuple[Resource, bool]] = []
        self._under_way: set[str] = set()

    def apply(self) -> list[tuple[Resource, bool]]:
        """Returns the resources that the stack has no more use for, and whether each is retained."""
        template, resolver, old, new = self._artifact.template, self._resolver, self._old, self._new
        for logical_id, definition in template.get("Resources", {}).items():
            if resolver.is_included(definition):
                self._resource(logical_id)
        for name, output in template.get("Outputs", {}).items():
            if resolver.is_included(output):
                new.outputs[name] = resolver.resolve(output["Value"])
                if "Export" in output:
                    new.exports[resolver.resolve(output["Export"]["Name"])] = new.outputs[name]
        deployed, key = self._stacks.deployed, (new.env, new.name)
        if old:
            changed = [name for name, value in old.exports.items() if new.exports.get(name) != value]
            self._stacks.require_unused(old, changed)
            for logical_id, resource in reversed(old.resources.items()):
                successor = new.resources.get(logical_id)
                if successor is None or successor.generation != resource.generation:
                    policy = resource.is_retained("UpdateReplacePolicy" if successor else "DeletionPolicy")
                    self._leftovers.append((resource, policy))
            self._rollback.callback(deployed.update, {key: old})
        else:
            self._rollback.callback(deployed.pop, key)
        deployed[key] = new
        return self._leftovers

    # What the template reads outside its stack

    def export(self, env: Env, name: str) -> Any:
        for stack in self._stacks.deployed.values():
            if stack.env == env and name in stack.exports:
                self._new.imports.add(name)
                return stack.exports[name]
        raise SandboxError(f"Stack {self._new.name} imports {name}, which no deployed stack exports.")

    def output(self, env: Env, stack: str, name: str) -> Any:
        with suppress(KeyError):
            return self._stacks.deployed[env, stack].outputs[name]
        raise SandboxError(
            f"Stack {self._new.name} reads the output {name} of stack {stack}, which is not deployed."
        )

    def ssm_parameter(self, env: Env, name: str) -> str:
        with _failing_as(f"Stack {self._new.name} cannot read the SSM parameter {name}"):
            return self._aws.ssm.get_parameter(Name=name)["Parameter"]["Value"]

    # Resources

    def _resource(self, logical_id: str) -> Resource:
        """Deploys a resource when it is first needed, which puts it after those that it refers to."""
        new = self._new
        if logical_id not in new.resources:
            if logical_id in self._under_way:
                raise SandboxError(f"Stack {new.name} has a circular dependency through {logical_id}.")
            self._under_way.add(logical_id)
            definitions = self._artifact.template["Resources"]
            definition = definitions[logical_id]
            for dependency in listed(definition.get("DependsOn", [])):
                if self._resolver.is_included(definitions[dependency]):
                    self._resource(dependency)
            properties = self._resolver.resolve(definition.get("Properties", {}))
            resource = Resource(
                new.name, new.env, logical_id, definition, properties, self._paths.get(logical_id, "")
            )
            with _failing_as(f"Stack {new.name} was rolled back, as {resource} failed"):
                self._deploy(resource, self._old.resources.get(logical_id) if self._old else None)
            new.resources[logical_id] = resource
        return new.resources[logical_id]

    def _deploy(self, resource: Resource, old: Resource | None) -> None:
        provider = _provider(resource)
        if old and old.type != resource.type:
            raise SandboxError(
                f"{resource} is deployed as {old.type}, and CloudFormation cannot change a type."
            )
        if old and not old.needs_replacing_by(resource):
            resource.generation = old.generation
            if resource.properties != old.properties:
                provider.update(self._aws, resource)
                self._rollback.callback(provider.update, self._aws, old)
        else:
            resource.generation = self._stacks.next_generation(
                resource.env, resource.stack, resource.logical_id
            )
            self._require_free_name(resource)
            self._stacks.outside.ensure_container_of(resource)
            if self._stacks.outside.hand_over(resource):
                provider.update(self._aws, resource)
            else:
                provider.create(self._aws, resource)
                # As the CDK command line asks, a rollback also deletes a new resource that is to be retained.
                self._rollback.callback(provider.delete, self._aws, resource)
        if resource.type == "AWS::CloudFormation::Stack":
            self._deploy_nested(resource)

    def _require_free_name(self, resource: Resource) -> None:
        """Refuses a resource whose name is taken.

        A retained resource that has a service behind it is not looked for here: its service refuses it.
        """
        if resource.given_name is None:
            return
        only_recorded = (kept for kept in self._stacks.retained if _provider(kept) == Provider())
        for other in (*self._stacks.resources(resource.type), *self._new.resources.values(), *only_recorded):
            if other.type == resource.type and other.arn == resource.arn:
                raise SandboxError(
                    f"Stack {resource.stack} was rolled back, as {resource} is named {resource.name}, "
                    f"which already exists: it is {other}."
                )

    def _deploy_nested(self, resource: Resource) -> None:
        url = resource.properties["TemplateURL"]
        template = next(asset for asset in self._artifact.assets if url.endswith(asset.key))
        parent_path, _, name = resource.path.rpartition("/")[0].rpartition("/")
        artifact = replace(
            self._artifact,
            name=resource.name,
            path=f"{parent_path}/{name.removesuffix('.NestedStack')}",
            template=json.loads(template.content()),
        )
        parameters = resource.properties.get("Parameters", {})
        nested = _Deployment(self._stacks, artifact, resource.env, parameters, self._rollback, resource.stack)
        self._leftovers += nested.apply()


def _provider(resource: Resource) -> Provider:
    return PROVIDERS.get(resource.type, Provider())


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise SandboxError(f"{what}: {error}") from error


class CloudFormationApi:
    """Answers CloudFormation's calls that describe stacks."""

    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks

    def describe_stacks(self, call: AwsCall) -> Json:
        return {"Stacks": [_described(stack) for stack in self._wanted(call)]}

    def describe_stack_resources(self, call: AwsCall) -> Json:
        return {"StackResources": self._resources(call, "Timestamp")}

    def list_stack_resources(self, call: AwsCall) -> Json:
        return {"StackResourceSummaries": self._resources(call, "LastUpdatedTimestamp")}

    def _resources(self, call: AwsCall, time_key: str) -> list[Json]:
        return [
            {
                "LogicalResourceId": resource.logical_id,
                "PhysicalResourceId": resource.ref,
                "ResourceType": resource.type,
                "ResourceStatus": "CREATE_COMPLETE",
                time_key: iso_time(),
            }
            for stack in self._wanted(call)
            for resource in stack.resources.values()
            if call.params.get("LogicalResourceId") in (None, resource.logical_id)
        ]

    def _wanted(self, call: AwsCall) -> list[DeployedStack]:
        name = call.params.get("StackName")
        stacks = [stack for stack in self._stacks.deployed.values() if stack.env == call.env]
        named = [stack for stack in stacks if stack.name == name]
        if name and not named:
            raise AwsError("ValidationError", f"Stack with id {name} does not exist")
        return named or stacks


def _described(stack: DeployedStack) -> Json:
    return {
        "StackName": stack.name,
        "StackId": stack.env.arn("cloudformation", f"stack/{stack.name}/{stack.guid}"),
        "StackStatus": "CREATE_COMPLETE",
        "CreationTime": iso_time(),
        "Outputs": [{"OutputKey": key, "OutputValue": value} for key, value in stack.outputs.items()],
    }
