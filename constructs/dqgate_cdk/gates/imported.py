"""A gate whose contract another app deploys, in this account or in another."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from aws_cdk import Duration, Stack, Stage, Token
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct, IConstruct

from dqgate.deployable.settings import require_name
from dqgate_cdk.core.environment import known_to_differ
from dqgate_cdk.core.naming import path_hash, short_hash
from dqgate_cdk.core.props import refusing_at
from dqgate_cdk.gates.functions import rule_role
from dqgate_cdk.gates.interface import IGate
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.functions import HANDLER_TAG
from dqgate_cdk.iam.permissions import GranteePermissions
from dqgate_cdk.workflows.halts import Halter, gatekeeper_id, send_started_execution
from dqgate_cdk.workflows.steps import GateSteps
from dqgate_runtime import names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import sharing
from dqgate_runtime.gate.registry import HaltRegistration

_STATISTICS = {"Minimum": "MIN", "Maximum": "MAX", "Sum": "SUM", "Average": "AVG", "SampleCount": "COUNT"}
# For each stage: how many state machines each gate of another account halts.
_HALTED: WeakKeyDictionary[IConstruct, Counter[str]] = WeakKeyDictionary()


class Gate(IGate):
    """The gate of a contract in another app. Get one with `Gate.from_gate_name`.

    :param gate_name: As for `from_gate_name`.
    :param account: As for `from_gate_name`.
    :ivar halt_alarms: For each `halts()`, an alarm that goes off while no gate of this name is deployed, or
        shared with this account. It notifies nobody until you add an action.
    """

    def __init__(self, scope: Construct, id: str, gate_name: str, *, account: str | None = None) -> None:
        super().__init__(scope, id)
        with refusing_at(self.node.path):
            require_name("gate_name", gate_name)
        stack = Stack.of(self)
        self.gate_id = gate_name
        self._other_account = None if account in (None, stack.account) else account
        if self._other_account and not Token.is_unresolved(self._other_account):
            sharing.require_account(self._other_account)
        self._owner = self._other_account or stack.account
        self._function_arn = self._arn(sharing.function_name(gate_name, stack.account))
        self._function = lambda_.Function.from_function_attributes(
            self, "Function", function_arn=self._function_arn, skip_permissions=True
        )
        self.halt_alarms: list[cloudwatch.Alarm] = []

    @staticmethod
    def from_gate_name(scope: Construct, id: str, gate_name: str, *, account: str | None = None) -> Gate:
        """Refers to a gate of the stack's region. Nothing is looked up, so the two apps deploy in either order.

        :param gate_name: The `gate_name` that the contract was given.
        :param account: The contract's account, which must call `share_with` on this one. Default: the stack's.
        """
        return Gate(scope, id, gate_name, account=account)

    def halts(
        self, state_machine: sfn.IStateMachine, *, resume: bool = False, guarded: bool | None = None
    ) -> iam.Role:
        self._require_beside(state_machine, state_machine.env.account, state_machine.env.region)
        # Which hub keeps the gate is not known here, so the role trusts any hub's handler in that account.
        handlers = iam.AccountPrincipal(self._owner).with_conditions(
            {"StringEquals": {f"aws:PrincipalTag/{HANDLER_TAG[0]}": HANDLER_TAG[1]}}
        )
        owner_key = json.dumps(Stack.of(self).resolve(self._other_account or "own account"))
        halter = Halter.of(state_machine, owner_key, handlers)
        halt = halter.add(self.gate_id, resume=resume, guarded=guarded, other_account=self._other_account)
        rules = Construct(halter, f"{self.gate_id}Rules")
        if self._other_account:
            self._register_there(rules, halter, halt)
            return halter.role
        halter.trust_gatekeeper(gatekeeper_id("*", self.gate_id))
        halter.register(halt)
        starts = halter.starts(only_redriven=halt.guarded)
        started = self._rule(rules, "Started", self._function_arn, event_pattern=starts)
        send_started_execution(started, {"action": "execution_started"})
        self._keep_calling(rules, self._function_arn, {"action": "status"})
        return halter.role

    def metric(self, metric_name: str, **props: Any) -> cloudwatch.MathExpression:
        """Returns one of this gate's metrics as a Metrics Insights query, since its hub is not known at synth.

        Another account's metrics cannot be read.

        :param metric_name: Such as `Score`.
        :param props: `statistic`, and those of `cloudwatch.MathExpression`.
        """
        if self._other_account:
            raise InputError(
                f"{self.node.path}: the gate's metrics stay in account {self._other_account}. "
                "Use on_breach() or on_score_below(), whose events come here."
            )
        statistic = props.pop("statistic", "Maximum")
        if statistic not in _STATISTICS:
            raise InputError(f"{self.node.path}: statistic must be one of {', '.join(_STATISTICS)}.")
        query = (
            f'SELECT {_STATISTICS[statistic]}("{metric_name}") FROM SCHEMA("{names.METRIC_NAMESPACE}", Gate, Hub) '
            f"WHERE Gate = '{self.gate_id}'"
        )
        return cloudwatch.MathExpression(expression=query, **{"label": metric_name, **props})

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        permissions = GranteePermissions(grantee, self)
        if self._other_account:
            permissions.allow(["lambda:InvokeFunction"], [self._function_arn])
        else:
            grants.allow_reading_gate_of_any_hub(permissions, self.gate_id)
            grants.allow_asking_any_hub(permissions, self.gate_id)
        return permissions.grant

    @property
    def _account(self) -> str:
        return self._owner

    def _as_upstream_of(self, contract: Construct) -> str:
        gate_id = super()._as_upstream_of(contract)
        self._accept_events()
        return f"{self._other_account}/{gate_id}" if self._other_account else gate_id

    def _steps(self, scope: Construct, *, runs: bool = True) -> GateSteps:
        self._require_beside(scope, Stack.of(scope).account, Stack.of(scope).region)
        return GateSteps(self._function, self.gate_id, other_account=self._other_account)

    def _register_there(self, rules: Construct, halter: Halter, halt: HaltRegistration) -> None:
        """Tells the gate's account of the halt whenever an execution starts, and every few minutes.

        That needs no custom resource and no order of deployment, and a halt that is removed lapses by itself.
        """
        self._count_machine()
        function = self._arn(sharing.halts_function_name(self.gate_id, Stack.of(self).account))
        message = {
            "action": "register_halt",
            "machine": halt.state_machine_arn,
            "role": halt.role_arn,
            "guarded": halt.guarded,
            "resume": halt.resume,
        }
        send_started_execution(self._rule(rules, "Started", function, event_pattern=halter.starts()), message)
        self._keep_calling(rules, function, message)

    def _count_machine(self) -> None:
        """Refuses a halt that the gate's account would refuse, however the app spreads them over its stacks."""
        stack = Stack.of(self)
        which = json.dumps(stack.resolve([stack.account, stack.region, self._owner, self.gate_id]))
        halted = _HALTED.setdefault(Stage.of(self) or stack, Counter())
        halted[which] += 1
        if halted[which] > sharing.MOST_MACHINES:
            raise InputError(
                f"{self.node.path}: a gate halts at most {sharing.MOST_MACHINES} state machines of another account. "
                "Begin the others with require_open(), and leave them out of halts()."
            )

    def _keep_calling(self, rules: Construct, function: str, message: Mapping[str, Any]) -> None:
        """Calls one of the gate's functions every few minutes, with an alarm for when there is no such function."""
        every = events.Schedule.rate(Duration.minutes(sharing.RENEW_MINUTES)).expression_string
        renew = self._rule(rules, "Renew", function, payload=json.dumps(message), schedule_expression=every)
        refused = cloudwatch.Metric(
            namespace="AWS/Events",
            metric_name="FailedInvocations",
            dimensions_map={"RuleName": renew.ref},
            statistic="Sum",
        )
        self.halt_alarms.append(
            refused.create_alarm(
                rules,
                "NotAccepted",
                alarm_description=f"Gate {self.gate_id} halts nothing here. Is it deployed, and shared with us?",
                threshold=1,
                evaluation_periods=2,
                treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
            )
        )

    def _rule(
        self, scope: Construct, construct_id: str, function_arn: str, payload: str | None = None, **props: Any
    ) -> events.CfnRule:
        role: Any = scope.node.try_find_child("RuleRole") or rule_role(
            scope, "lambda:InvokeFunction", function_arn
        )
        target = events.CfnRule.TargetProperty(
            id="Gate", arn=function_arn, role_arn=role.role_arn, input=payload
        )
        return events.CfnRule(scope, construct_id, targets=[target], **props)

    def _accept_events(self) -> None:
        """Lets another account put its gate's events on this account's default bus, once for the stack."""
        if not self._other_account:
            return
        stack = Stack.of(self)
        construct_id = "DqgateEventsFrom" + short_hash(json.dumps(stack.resolve(self._owner)))
        if not stack.node.try_find_child(construct_id):
            events.CfnEventBusPolicy(
                stack,
                construct_id,
                statement_id=f"dqgate-{short_hash(path_hash(stack) + construct_id)}",
                statement={
                    "Effect": "Allow",
                    "Principal": {"AWS": f"arn:{stack.partition}:iam::{self._owner}:root"},
                    "Action": "events:PutEvents",
                    "Resource": f"arn:{stack.partition}:events:{stack.region}:{stack.account}:event-bus/default",
                    "Condition": {"StringEqualsIfExists": {"events:source": names.EVENT_SOURCE}},
                },
            )

    def _arn(self, function_name: str) -> str:
        stack = Stack.of(self)
        return sharing.function_arn(stack.partition, stack.region, self._owner, function_name)

    def _require_beside(self, user: IConstruct, account: str, region: str) -> None:
        stack = Stack.of(self)
        if known_to_differ(account, stack.account) or known_to_differ(region, stack.region):
            raise InputError(
                f"{user.node.path} is in another account or region than {self.node.path}. "
                "Call Gate.from_gate_name in its own stack."
            )
