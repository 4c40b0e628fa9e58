"""Lets a hub stop one state machine's executions.

All of it lies in the state machine's own stack. So neither the hub's policy nor its stack grows, and no
dependency points from the hub to the machine.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import jsii
from aws_cdk import ArnFormat, IListProducer, IResolveContext, Lazy, Stack, Token
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate_cdk.core.naming import path_hash, short_hash
from dqgate_cdk.core.registration import register
from dqgate_cdk.iam.permissions import ROLE_PATH, GranteePermissions
from dqgate_cdk.workflows.definitions import Definition, Step
from dqgate_runtime import names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.registry import HaltRegistration

# A trust policy holds 2,048 characters.
_MOST_GATES_TO_NAME = 25


def gatekeeper_id(hub_id: str, gate_id: str) -> str:
    """Returns the external id with which `dqgate resume` assumes the role of one of this gate's halts."""
    return f"{hub_id}/{gate_id}"


class Halter(Construct):
    """The role that stops a state machine. There is one for each machine and hub, however many gates halt it."""

    def __init__(self, machine: sfn.IStateMachine, id: str, trusted: iam.IPrincipal) -> None:
        super().__init__(Stack.of(machine), id)
        self._machine = machine
        self._gate_ids: list[str] = []
        self.role = iam.Role(self, "Role", path=ROLE_PATH, assumed_by=trusted)
        self._permissions = GranteePermissions(self.role, self)
        self._permissions.allow(["states:ListExecutions"], [machine.state_machine_arn])
        self._allow_on_executions(
            "states:StopExecution", "states:DescribeExecution", "states:RedriveExecution"
        )
        self._allow_decrypting()
        self._gatekeeper_ids: list[str] = []

    @classmethod
    def of(cls, machine: sfn.IStateMachine, hub_key: str, trusted: iam.IPrincipal) -> Halter:
        """Finds or makes the halter of this machine for the hub that `hub_key` stands for."""
        if getattr(machine, "state_machine_type", None) == sfn.StateMachineType.EXPRESS:
            raise InputError(
                f"{machine.node.path} is an Express state machine, whose executions cannot be stopped. "
                "Make it Standard, or begin it with require_open() and leave it out of halts()."
            )
        arn = machine.state_machine_arn
        if not Token.is_unresolved(arn) and arn.count(":") > 6:
            raise InputError(
                f"{machine.node.path} names a version or an alias, and executions go by the state machine's name. "
                f"Import {':'.join(arn.split(':')[:7])} instead."
            )
        construct_id = f"{machine.node.id}Halt{short_hash(path_hash(machine) + hub_key)}"
        existing = Stack.of(machine).node.try_find_child(construct_id)
        return existing if isinstance(existing, Halter) else cls(machine, construct_id, trusted)

    def add(
        self, gate_id: str, *, resume: bool, guarded: bool | None, other_account: str | None = None
    ) -> HaltRegistration:
        """Lets one more gate halt the machine, and returns what its hub must be told."""
        if gate_id in self._gate_ids:
            raise InputError(
                f"halts() has already been called for {self._machine.node.path} on gate {gate_id}."
            )
        self._gate_ids.append(gate_id)
        steps = self._steps_of(gate_id, other_account)
        if steps and guarded is not False and all(step.in_distributed_map for step in steps):
            raise InputError(
                f"{self._machine.node.path} asks gate {gate_id} only inside a Distributed Map, in {steps[0].name}. "
                "The Map's children are executions of their own, so the parent would never count as past the gate "
                "and never be stopped. Add require_open() before the Map, or pass guarded=False to stop them all."
            )
        guarded = bool(steps) if guarded is None else guarded
        return HaltRegistration(gate_id, self._machine.state_machine_arn, self.role.role_arn, guarded, resume)

    def trust_gatekeeper(self, external_id: str) -> None:
        """Lets a gate's gatekeeper assume the role, to resume what the gate stopped.

        Naming the gatekeeper here, or the machine in the gatekeeper's policy, could make the two stacks
        depend on each other.
        """
        if not self._gatekeeper_ids and self.role.assume_role_policy:
            external_ids = Lazy.uncached_list(_ExternalIds(self._gatekeeper_ids))
            self.role.assume_role_policy.add_statements(
                iam.PolicyStatement(
                    actions=["sts:AssumeRole"],
                    principals=[iam.AccountRootPrincipal()],
                    conditions={"StringLike": {"sts:ExternalId": external_ids}},
                )
            )
        self._gatekeeper_ids.append(external_id)

    def register(self, halt: HaltRegistration) -> None:
        """Publishes the halt where the hubs of this account look."""
        parameter = register(self, halt.gate_id, f"{names.halts_path(halt.gate_id)}/{path_hash(self)}", halt)
        parameter.node.add_dependency(self.role)

    def starts(self, *, only_redriven: bool = False) -> dict[str, Any]:
        """Returns the event pattern for an execution of the machine that starts or is redriven.

        A new execution of a guarded machine will ask the gate. A redriven one may go on from past it.
        """
        detail = {"stateMachineArn": [self._machine.state_machine_arn], "status": ["RUNNING"]}
        return {
            "source": ["aws.states"],
            "detail-type": ["Step Functions Execution Status Change"],
            "detail": {**detail, **({"redriveCount": [{"numeric": [">", 0]}]} if only_redriven else {})},
        }

    def _allow_decrypting(self) -> None:
        """Allows reading why an execution was stopped, which Step Functions encrypts with the machine's key."""
        resource, any_key = self._machine.node.default_child, self._permissions.arns.of("kms", "key/*")
        key = any_key
        if isinstance(resource, sfn.CfnStateMachine):
            given = getattr(resource.encryption_configuration, "kms_key_id", None)
            if "kmsKeyId" not in (Stack.of(resource).resolve(resource.encryption_configuration) or {}):
                return
            if given and "Arn" in json.dumps(Stack.of(resource).resolve(given)):
                key = given
        self._permissions.allow(
            ["kms:Decrypt"],
            [key],
            conditions={
                "StringEquals": {
                    "kms:EncryptionContext:aws:states:stateMachineArn": self._machine.state_machine_arn
                }
            },
            wildcard="The machine's key is not known at synth. A condition limits this to the machine's own data."
            if key == any_key
            else None,
        )

    def _allow_on_executions(self, *actions: str) -> None:
        arn = Stack.of(self).split_arn(self._machine.state_machine_arn, ArnFormat.COLON_RESOURCE_NAME)
        self._permissions.allow(
            actions,
            [self._permissions.arns.of("states", f"execution:{arn.resource_name}:*")],
            wildcard="Executions are named at run time. The grant covers this one state machine's.",
        )

    def _steps_of(self, gate_id: str, other_account: str | None) -> list[Step]:
        resource = self._machine.node.default_child
        if not isinstance(resource, sfn.CfnStateMachine):
            return []
        return [
            step
            for step in Definition.of(resource).steps
            if step.payload["gate"] == gate_id and ("account" in step.payload) == bool(other_account)
        ]


@jsii.implements(IListProducer)
class _ExternalIds:
    """Lists the gatekeepers that a halter trusts: those of its gates, or with very many gates, of their hub."""

    def __init__(self, ids: list[str]) -> None:
        self._ids = ids

    def produce(self, context: IResolveContext) -> list[str]:
        if len(self._ids) <= _MOST_GATES_TO_NAME:
            return self._ids
        return [gatekeeper_id(self._ids[0].partition("/")[0], "*")]


def send_started_execution(rule: events.CfnRule, message: Mapping[str, Any]) -> None:
    """Has a rule on `Halter.starts` send its target the message, with the ARN of the execution that started."""
    payload = json.dumps({**message, "execution": "<execution>"})
    transformer = {"InputPathsMap": {"execution": "$.detail.executionArn"}, "InputTemplate": payload}
    rule.add_property_override("Targets.0.InputTransformer", transformer)
