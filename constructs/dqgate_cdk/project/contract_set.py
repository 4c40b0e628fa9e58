"""`ContractSet`: the stacks of one environment of a project."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from aws_cdk import Annotations, CfnResource, Duration, Environment, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from constructs import Construct

from dqgate.contract.document import refuse
from dqgate.deployable.contracts import CatalogResults
from dqgate.deployable.places import Dataset
from dqgate.errors import ContractError, Finding
from dqgate.project import Member, Project, members
from dqgate.project.clashes import clashes
from dqgate.project.keys import ContractName, Spec
from dqgate.project.project import FILE_NAME
from dqgate.project.refusals import hub_refusals, refusals, table_of
from dqgate_cdk.contracts import job_permissions
from dqgate_cdk.contracts.base import ContractBase
from dqgate_cdk.contracts.catalog import CatalogContract
from dqgate_cdk.contracts.etl import EtlContract
from dqgate_cdk.contracts.job import JobContract
from dqgate_cdk.core.naming import short_hash
from dqgate_cdk.datasets.source import Source
from dqgate_cdk.datasets.target import Target
from dqgate_cdk.datasets.transform import Transform
from dqgate_cdk.gates.identity import SHARED_GATES
from dqgate_cdk.gates.imported import Gate
from dqgate_cdk.hub.hub import ContractHub
from dqgate_cdk.hub.interface import IContractHub
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.errors import InputError, did_you_mean

MAX_RESOURCES = 500
"""CloudFormation's limit for one stack."""

_CONSTRUCTS: dict[str, Any] = {kind.__name__: kind for kind in (EtlContract, CatalogContract, JobContract)}


class ContractSet(Construct):
    """Deploys a project's folder of contracts: a stack for the hub, and one for each sub-folder.

    `contracts["orders"]` gives the construct of a contract, to call `halts` or a grant on.

    :param project: The path of its `dqgate.yaml`.
    :param environment: One of that file's environments. Default: the only one.
    :param variables: Values that override the environment's. A bucket's name may be a token.
    :param hub: A hub of your own app, in place of the one that `dqgate.yaml` describes.
    :ivar hub: The hub that keeps the gates.
    :ivar contracts: Each contract's construct by the contract's name, after those above it.
    :ivar stacks: The stack of each sub-folder. That of the files in the folder itself is `stacks[""]`.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        project: str | PathLike[str] = "dqgate.yaml",
        environment: str | None = None,
        variables: Mapping[str, object] | None = None,
        hub: IContractHub | None = None,
    ) -> None:
        super().__init__(scope, id)
        if Path(project).name != FILE_NAME:
            raise InputError(
                f"{self.node.path}: {project} must be a file named {FILE_NAME}. `lint` and `diff` find no other, "
                "and would miss what it changes."
            )
        self._project = Project.from_file(project, variables=variables)
        self._environment = self._project.environment(environment)
        self._members = members(self._project, self._environment)
        # `variables` are this environment's alone, so the others are taken as the file has them.
        written = Project.from_file(project, forgiving=True)
        _raise_errors(clashes(written, self._environment, self._members.values(), written.member))
        self._shared = [member.gate_id for member in self._members.values() if member.props.get("shared")]
        if hub and self._environment.hub:
            raise InputError(f"{self.node.path}: pass hub=, or set `hub` in {project}, but not both.")
        self.hub = hub or self._new_hub()
        self.stacks: dict[str, Stack] = {}
        self.contracts: dict[str, ContractBase] = {}
        for name, member in self._members.items():
            if member.construct:
                self.contracts[name] = self._new_contract(member)
            else:
                Annotations.of(self.hub).add_warning_v2(
                    "dqgate:not-deployed", f"{member.contract.path} has no `deploy`, so nothing enforces it."
                )
        for folder, stack in self.stacks.items():
            self._require_room(folder, stack)

    def __getitem__(self, name: str) -> ContractBase:
        if name not in self.contracts:
            raise InputError(
                f"{self.node.path} deploys no contract `{name}`.{did_you_mean(name, self.contracts)}"
            )
        return self.contracts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.contracts)

    def _stack_scope(self) -> Construct:
        return self

    def _new_stack(self, name: str) -> Stack:
        # The name is set, since the hub's id is made from it, and must not depend on the app or the stage.
        return Stack(
            self._stack_scope(),
            name,
            stack_name=name,
            env=Environment(account=self._environment.account, region=self._environment.region),
            suppress_template_indentation=True,
        )

    def _new_hub(self) -> ContractHub:
        stack = self._new_stack(self._project.hub_stack_name(self._environment))
        props = dict(self._environment.hub)
        addresses = props.pop("notify", ())
        _raise_errors(hub_refusals(self._environment))
        hub = ContractHub.configure(stack, **self._value(stack, props))
        for address in dict.fromkeys(addresses):
            sns.Subscription(
                stack,
                f"Notify{short_hash(address)}",
                topic=hub.topic,
                protocol=sns.SubscriptionProtocol.EMAIL,
                endpoint=address,
            )
        _keep_exports(hub)
        return hub

    def _new_contract(self, member: Member) -> ContractBase:
        assert member.construct and member.gate_id and member.stack
        if member.folder not in self.stacks:
            self.stacks[member.folder] = self._new_stack(member.stack)
            self.stacks[member.folder].node.set_context(SHARED_GATES, self._shared)
        stack, kind, props = self.stacks[member.folder], _CONSTRUCTS[member.construct], dict(member.props)
        props.pop("shared", None)
        accounts = props.pop("share_with", ())
        if "job" in props:
            props["job_name"] = props.pop("job")
        try:
            above = [self._gate(stack, named) for named in props.pop("depends_on", ())]
            values = self._value(stack, {key: value for key, value in props.items() if key != "source"})
            if source := props.get("source"):
                is_contract = isinstance(source, ContractName)
                values["source"] = self.contracts[source.name] if is_contract else self._value(stack, source)
            contract: ContractBase = kind(
                stack,
                member.gate_id,
                contract=member.contract,
                hub=self.hub,
                gate_name=member.gate_id,
                depends_on=above,
                **values,
            )
            for account in accounts:
                contract.share_with(account)
        except InputError as error:
            # Lint's checks know the line of each key, and all the other mistakes.
            _raise_errors(refusals(member, self._environment, self._members))
            if isinstance(error, ContractError):
                raise
            message = str(error).replace(f"{stack.node.path}/{member.gate_id}: ", "")
            refuse(member.contract.location_of("deploy"), "cannot-deploy", message)
        return contract

    def _gate(self, stack: Stack, named: ContractName | Spec) -> Any:
        return self.contracts[named.name] if isinstance(named, ContractName) else self._value(stack, named)

    def _value(self, stack: Stack, value: Any) -> Any:
        """Turns a plain value of `dqgate.project.keys` into what the constructs take."""
        match value:
            case dict():
                return {key: self._value(stack, item) for key, item in value.items()}
            case tuple():
                return [self._value(stack, item) for item in value]
            case timedelta():
                return Duration.seconds(value.total_seconds())
            case Dataset():
                return self._dataset(stack, value)
            case ContractName():
                return self._dataset(stack, table_of(value, self._members))
            case Spec("schedule", expression):
                return events.Schedule.expression(expression)
            case Spec("removal_policy", name):
                return RemovalPolicy[name.upper()]
            case Spec("transform", props) if "file" in props:
                return Transform.from_file(props["file"], props.get("function", "transform"))
            case Spec("transform", props):
                return Transform.from_folder(props["folder"], props["entry"])
            case Spec("CatalogResults", props):
                return CatalogResults(**props)
            case Spec("CsvOptions", props):
                return CsvOptions(**props)
            case Spec(kind, name):
                return self._imported(stack, kind, name)
        return value

    def _dataset(self, stack: Stack, dataset: Dataset) -> Source | Target:
        bucket, prefix = S3Uri.parse(str(dataset.location))
        props = {"bucket": self._imported(stack, "bucket", bucket), "prefix": prefix}
        props |= self._value(stack, dataset.options)
        if dataset.table is None:
            return Target.s3(**props) if dataset.is_target else Source.s3(**props)
        props["database"], props["table"] = dataset.table.split(".")
        return Target.iceberg(**props) if dataset.is_target else Source.table(**props)

    def _imported(self, stack: Stack, kind: str, name: str) -> Any:
        """Refers to something that exists outside the project, once for each stack."""
        # A token's text differs from one synth to the next, so only its resolved form can be in an id.
        id = f"{kind.title()}{short_hash(str(stack.resolve(name)))}"
        if known := stack.node.try_find_child(id):
            return known
        if kind == "bucket":
            key = self._environment.bucket_keys.get(name)
            return s3.Bucket.from_bucket_attributes(
                stack, id, bucket_name=name, encryption_key=self._value(stack, key)
            )
        importers: dict[str, Callable[[Construct, str, str], Any]] = {
            "role": iam.Role.from_role_arn,
            "key": kms.Key.from_key_arn,
            "topic": sns.Topic.from_topic_arn,
            "gate": Gate.from_gate_name,
        }
        return importers[kind](stack, id, name)

    def _require_room(self, folder: str, stack: Stack) -> None:
        # The CDK command line adds one resource of its own.
        resources = 1 + sum(isinstance(part, CfnResource) for part in stack.node.find_all())
        if resources > MAX_RESOURCES:
            count = sum(member.folder == folder for member in self._members.values())
            raise InputError(
                f"{self._project.folder / folder}: its {count} contracts need {resources} resources, and a stack "
                f"holds {MAX_RESOURCES}. Split it: each folder directly in {self._project.folder} is a stack, and "
                f"about {count * MAX_RESOURCES // resources} such contracts fit one. Put the new ones in another."
            )


def _raise_errors(findings: Iterable[Finding]) -> None:
    if errors := [finding for finding in findings if finding.level == "error"]:
        raise ContractError(errors) from None


def _keep_exports(hub: ContractHub) -> None:
    """Exports all that any contract may need of the hub, whether or not one does now.

    The hub is deployed first, and CloudFormation refuses to drop an export that a stack still imports. So
    without this, removing the last contract of a kind would fail the deployment.
    """
    stack, binding = Stack.of(hub), hub.bind(hub)
    assert hub.handler.role and hub.workflow_handler.role
    values = (
        *(hub.results_bucket.bucket_arn, hub.results_bucket.bucket_name, hub.database_name),
        *(
            hub.gate_table.table_arn,
            hub.gate_table.table_name,
            hub.topic.topic_arn,
            hub.dead_letter_queue.queue_arn,
        ),
        *(hub.handler.function_arn, hub.handler.role.role_arn, hub.workflow_handler.role.role_arn),
        *(hub.workflow_handler.function_arn, hub.workflow_handler.function_name),
        *(binding.gate_function_home.role_arn, binding.gate_function_home.log_group_name),
        *(binding.evaluator.state_machine_arn, job_permissions.hub_policy(binding).managed_policy_arn),
    )
    for value in values:
        resolved = stack.resolve(value)
        if isinstance(resolved, dict) and resolved.keys() & {"Ref", "Fn::GetAtt"}:  # and so the hub's own
            stack.export_value(value)
