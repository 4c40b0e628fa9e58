"""The Step Functions states behind `require_open()` and `run_task()`.

Waiting is done with a task's own Retry, so that each public step is a single state, to which a
catcher can be added.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from dqgate.operate.states import TRANSIENT_ERRORS, WAIT_FOR_VERDICT, polling
from dqgate_cdk.core.nag import acknowledge
from dqgate_cdk.workflows.definitions import StackWorkflows
from dqgate_runtime import names
from dqgate_runtime.gate.reports import RUN_TASK_KEYS

# Tells the hub which try of which state is asking, so that it counts a retried step once.
_STATE = {"state.$": "$$.State"}


class GateSteps:
    """Builds the states that ask `function` about one gate."""

    def __init__(
        self,
        function: lambda_.IFunction,
        gate_id: str,
        *,
        alias: str | None = None,
        other_account: str | None = None,
    ) -> None:
        """`function` is the hub's workflow handler, with an `alias`, or else a named gate's own function."""
        self._function = function
        self._alias = alias
        self._other_account = other_account
        self._gate_id = gate_id

    def require_open(self, scope: Construct, id: str, wait: Duration | None) -> tasks.LambdaInvoke:
        StackWorkflows.watch(scope)
        task = self._ask(scope, id, "require_open", _STATE, result_path=sfn.JsonPath.DISCARD)
        _wait_for_verdict(task)
        if wait is not None:
            _poll(task, names.GATE_CLOSED_ERROR, wait)
        return task

    def run_job(
        self,
        parts: Construct,
        job_name: str,
        timeout: Duration,
        arguments: Mapping[str, str],
        *,
        fail_if_closed: bool,
        result_path: str | None,
    ) -> sfn.Parallel:
        """Builds one state, under `parts`, that runs a Glue job and yields the verdict."""
        enter = self._enter_run(parts)
        _wait_for_verdict(enter)  # of a table above
        job = tasks.GlueStartJobRun(
            parts,
            _state_name(parts, "job"),
            glue_job_name=job_name,
            integration_pattern=sfn.IntegrationPattern.RUN_JOB,
            arguments=sfn.TaskInput.from_object(arguments) if arguments else None,
            result_selector={"run_id": sfn.JsonPath.string_at("$.Id")},
        )
        _poll(job, "Glue.ConcurrentRunsExceededException", timeout)
        leave = self._leave_run(parts, fail_if_closed)
        # A refused batch fails the job run, and still has a verdict to yield.
        job.add_catch(leave)
        return _as_one_state(parts, enter.next(job).next(leave), result_path)

    def run_evaluation(
        self, parts: Construct, *, predicate: str | None, fail_if_closed: bool, result_path: str | None
    ) -> sfn.Parallel:
        """Builds one state, under `parts`, that evaluates a catalog table and yields the verdict."""
        enter = self._enter_run(parts)
        start, finish = self.start_and_poll(parts, {"predicate": predicate} if predicate else {})
        leave = self._leave_run(parts, fail_if_closed)
        for task in (start, finish):
            task.add_catch(leave)
        return _as_one_state(parts, enter.next(start).next(finish).next(leave), result_path)

    def start_and_poll(
        self, parts: Construct, fields: Mapping[str, str]
    ) -> tuple[tasks.LambdaInvoke, tasks.LambdaInvoke]:
        """Builds the state that starts a catalog run, and the one that waits for its end."""
        # The time at which the state was entered stays the same over its retries, so they start no second run.
        start = self._ask(parts, _state_name(parts, "start"), "start_evaluation", {**_STATE, **fields})
        finish = self._ask(parts, _state_name(parts, "poll"), "finish_evaluation", {"run_id.$": "$.run_id"})
        _wait_for_verdict(finish)
        return start, finish

    def _enter_run(self, parts: Construct) -> tasks.LambdaInvoke:
        return self._ask(
            parts, _state_name(parts, "enter"), "enter_run", _STATE, result_path=sfn.JsonPath.DISCARD
        )

    def _leave_run(self, parts: Construct, fail_if_closed: bool) -> tasks.LambdaInvoke:
        fields = {"run.$": "$", "fail_if_closed": fail_if_closed, **_STATE}
        task = self._ask(parts, _state_name(parts, "verdict"), "leave_run", fields)
        _wait_for_verdict(task)
        return task

    def _ask(
        self, scope: Construct, id: str, action: str, fields: Mapping[str, Any] | None = None, **props: Any
    ) -> tasks.LambdaInvoke:
        payload = {
            "action": action,
            "gate": self._gate_id,
            "execution.$": "$$.Execution.Id",
            **(fields or {}),
        }
        if self._other_account:  # for `halts()`, to tell this gate from a local one of the same name
            payload["account"] = self._other_account
        props["payload"] = sfn.TaskInput.from_object(payload)
        task = _Invoke(scope, id, self._function, self._alias, **props)
        task.add_retry(
            errors=list(TRANSIENT_ERRORS),
            interval=Duration.seconds(2),
            max_attempts=5,
            jitter_strategy=sfn.JitterType.FULL,
        )
        return task


class _Invoke(tasks.LambdaInvoke):
    """Invokes one alias of a function, or its bare ARN, and is granted no other.

    A bare ARN goes through the `lambda:invoke` integration, as one in `Resource` must be of the same account.
    """

    def __init__(
        self, scope: Construct, id: str, function: lambda_.IFunction, alias: str | None, **props: Any
    ) -> None:
        arn = f"{function.function_arn}:{alias}" if alias else function.function_arn
        if alias:
            function = lambda_.Function.from_function_attributes(
                scope, f"{id} alias", function_arn=arn, skip_permissions=True
            )
        super().__init__(scope, id, lambda_function=function, payload_response_only=bool(alias), **props)
        self._function_arn = arn

    @property
    def _task_policies(self) -> list[iam.PolicyStatement]:
        """Leaves out the wildcard over versions that CDK would add."""
        return [iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[self._function_arn])]


def new_alias(scope: Construct, id: str, function: lambda_.IFunction, name: str) -> lambda_.CfnAlias:
    """Makes an alias that follows the function's newest code. It exists so that a policy can name it."""
    return lambda_.CfnAlias(
        scope, id, function_name=function.function_name, function_version="$LATEST", name=name
    )


def evaluator(hub: Construct, function: lambda_.IFunction, log_group: logs.ILogGroup) -> sfn.StateMachine:
    """Makes the state machine that takes `{"gate": GATE_ID}` and evaluates that contract's table."""
    gate_id = sfn.JsonPath.string_at("$$.Execution.Input.gate")
    steps = GateSteps(function, gate_id, alias=names.EVALUATOR_ALIAS)
    start, finish = steps.start_and_poll(Construct(hub, "Evaluate"), {"input.$": "$$.Execution.Input"})
    machine = sfn.StateMachine(
        hub,
        "Evaluator",
        definition_body=sfn.DefinitionBody.from_chainable(start.next(finish)),
        logs=sfn.LogOptions(destination=log_group, level=sfn.LogLevel.ALL),
        tracing_enabled=True,
    )
    machine.node.add_dependency(new_alias(hub, "EvaluatorAlias", function, names.EVALUATOR_ALIAS))
    acknowledge(machine, "IAM5", "Log delivery and X-Ray actions have no resource type.", "Resource::*")
    return machine


def _as_one_state(parts: Construct, chain: sfn.Chain, result_path: str | None) -> sfn.Parallel:
    StackWorkflows.watch(parts)
    state = sfn.Parallel(
        parts,
        "State",
        state_name=parts.node.id,
        # A Parallel state's result is a list, from which only a selector can take the verdict in place.
        result_selector={key: sfn.JsonPath.string_at(f"$[0].{key}") for key in RUN_TASK_KEYS},
        result_path=result_path,
    )
    return state.branch(chain)


def _state_name(parts: Construct, step: str) -> str:
    """Prefixes a step with the user's id, as a state's name must be unique in its whole machine."""
    return f"{parts.node.id} {step}"


def _wait_for_verdict(task: sfn.TaskStateBase) -> None:
    """Has a step ask again, ever less often, for as long as the hub says that a run is going for it."""
    retry = WAIT_FOR_VERDICT
    task.add_retry(
        errors=retry["ErrorEquals"],
        interval=Duration.seconds(retry["IntervalSeconds"]),
        backoff_rate=retry["BackoffRate"],
        max_delay=Duration.seconds(retry["MaxDelaySeconds"]),
        max_attempts=retry["MaxAttempts"],
    )


def _poll(task: sfn.TaskStateBase, error: str, limit: Duration) -> None:
    if polls := polling(limit.to_seconds()):
        interval, tries = polls
        task.add_retry(
            errors=[error], interval=Duration.seconds(interval), backoff_rate=1, max_attempts=tries
        )
