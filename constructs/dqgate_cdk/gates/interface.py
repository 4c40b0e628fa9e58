"""The interface that a contract and an imported gate share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import jsii
from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from dqgate_cdk.core.environment import known_to_differ
from dqgate_cdk.workflows.steps import GateSteps
from dqgate_runtime import names
from dqgate_runtime.errors import InputError

GateMetric = cloudwatch.Metric | cloudwatch.MathExpression


class IGate(Construct, metaclass=jsii.JSIIAbstractClass):
    """The interface of a gate, whether this app defines its contract or imports it.

    :ivar gate_id: The id that commands, events and metrics know the gate by.
    """

    gate_id: str

    def require_open(self, scope: Construct, id: str, *, wait: Duration | None = None) -> tasks.LambdaInvoke:
        """Returns a state that passes its input on if the gate is open, and else fails with `GateClosed`.

        :param wait: How long to wait for the gate to open before failing. Default: not at all.
        """
        return self._steps(scope, runs=False).require_open(scope, id, wait)

    @abstractmethod
    def halts(
        self, state_machine: sfn.IStateMachine, *, resume: bool = False, guarded: bool | None = None
    ) -> iam.Role:
        """Stops a state machine's executions while the gate is closed, and returns the role that does it.

        :param state_machine: A Standard state machine.
        :param resume: Whether to redrive the stopped executions when the gate opens again.
        :param guarded: Whether the machine holds this gate's `require_open()` or `run_task()`. If so, only
            executions that have got past it are stopped. Default: read from the machine's definition, and
            no for an imported machine.
        """

    def on_event(
        self,
        id: str,
        *,
        target: events.IRuleTarget | None = None,
        detail_type: str | None = None,
        detail: Mapping[str, Any] | None = None,
        description: str | None = None,
    ) -> events.Rule:
        """Makes an EventBridge rule on this gate's events.

        :param target: What the rule invokes. Default: nothing yet.
        :param detail_type: `Contract Verdict` or `Gate State Change`. Default: both.
        :param detail: An EventBridge pattern that the event's `detail` must match.
        :param description: The rule's description.
        """
        self._accept_events()
        pattern = events.EventPattern(
            source=[names.EVENT_SOURCE],
            # A gate of the same name in another account may send its events here too.
            account=[self._account],
            detail_type=[detail_type] if detail_type else None,
            detail={"gate_id": [self.gate_id], **(detail or {})},
        )
        return events.Rule(
            self, id, event_pattern=pattern, targets=[target] if target else None, description=description
        )

    def on_breach(self, id: str, *, target: events.IRuleTarget | None = None) -> events.Rule:
        """Makes a rule on each verdict of `breached`, whether or not it closes the gate.

        :param target: What the rule invokes.
        """
        return self.on_event(
            id, target=target, detail_type=names.VERDICT_EVENT, detail={"verdict": ["breached"]}
        )

    def on_recovery(self, id: str, *, target: events.IRuleTarget | None = None) -> events.Rule:
        """Makes a rule on a closed gate that opens, and on data that stops breaching while the gate is open.

        :param target: What the rule invokes.
        """
        return self.on_event(id, target=target, detail_type=names.GATE_EVENT, detail={"recovered": [True]})

    def on_score_below(
        self, id: str, score: float, *, target: events.IRuleTarget | None = None
    ) -> events.Rule:
        """Makes a rule on each verdict whose score is below a bound.

        :param score: The bound, between 0 and 1.
        :param target: What the rule invokes.
        """
        if not 0 < score <= 1:
            raise InputError(f"{self.node.path}: a score lies between 0 and 1, and {score} does not.")
        below = {"score": [{"numeric": ["<", score]}]}
        return self.on_event(id, target=target, detail_type=names.VERDICT_EVENT, detail=below)

    @abstractmethod
    def metric(self, metric_name: str, **props: Any) -> GateMetric:
        """Returns one of this gate's metrics.

        :param metric_name: Such as `Score`.
        :param props: Those of `cloudwatch.Metric`.
        """

    def metric_score(self, **props: Any) -> GateMetric:
        """Returns the metric of each verdict's score, from 0 to 1.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("Score", **({"statistic": "Minimum"} | props))

    def metric_breached(self, **props: Any) -> GateMetric:
        """Returns the metric of how many verdicts were breaches.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("Breached", **({"statistic": "Sum"} | props))

    def metric_gate_open(self, **props: Any) -> GateMetric:
        """Returns the metric that is 1 or 0 at each sweep, as the gate is open or closed.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("GateOpen", **({"statistic": "Minimum"} | props))

    @abstractmethod
    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allows asking whether the gate is open and why, with `gate_status()` or `dqgate status`.

        :param grantee: A role, user or group.
        """

    def _as_upstream_of(self, contract: Construct) -> str:
        """Returns the address by which a contract below knows this gate, or refuses one that could not read it."""
        here, there = Stack.of(self), Stack.of(contract)
        if known_to_differ(here.account, there.account) or known_to_differ(here.region, there.region):
            raise InputError(
                f"{contract.node.path}: {self.node.path} is in another account or region. For a gate of another "
                "account in this region, use share_with() there and Gate.from_gate_name() here."
            )
        return self.gate_id

    def _accept_events(self) -> None:
        """Lets the gate's events reach this stack's bus. Those of a gate in the same account already do."""

    @property
    def _account(self) -> str:
        """The account that the gate is in."""
        return Stack.of(self).account

    @abstractmethod
    def _steps(self, scope: Construct, *, runs: bool = True) -> GateSteps:
        """Returns the builder of this gate's states, or refuses a scope whose states could not reach it.

        Without `runs`, the states and their role can do no more than ask.
        """
