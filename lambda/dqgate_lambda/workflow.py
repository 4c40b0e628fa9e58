"""The entry point for the steps that `require_open()` and `run_task()` put in state machines.

Step Functions names an error after the class of the exception, so those names are public.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.chains import Consumer
from dqgate_lambda.runners import hub_runner, starting
from dqgate_lambda.runners.base import RunFailed, StillRunning
from dqgate_lambda.services import HubContract, LambdaContext, Services, services_for
from dqgate_runtime import codec, names
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate import reports
from dqgate_runtime.gate.client import GateClosed
from dqgate_runtime.gate.executions import Executions, StepVisit
from dqgate_runtime.gate.record import Upstream
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.runners import runner_for
from dqgate_runtime.runners.base import Narrowing


def handle(event: Mapping[str, Any], context: LambdaContext | None) -> dict[str, Any]:
    _require_permitted(event, context.invoked_function_arn if context else "")
    try:
        return dispatch(services_for(context), event)
    except (BotoCoreError, ClientError) as error:
        # botocore has a class for each error, and the steps retry on one name.
        raise UnfinishedError(str(error)) from error


def _require_permitted(event: Mapping[str, Any], invoked_arn: str) -> None:
    """Refuses what the caller's alias does not stand for. IAM cannot see a payload, but it can see an alias."""
    gate_id, alias = event["gate"], "".join(invoked_arn.split(":")[7:])
    permitted = [names.run_alias(gate_id), names.EVALUATOR_ALIAS]
    if event["action"] == "require_open":
        # The state that `dqgate state` prints names the bare function.
        permitted += [names.ask_alias(gate_id), "", "$LATEST"]
    if event["action"] in ("read_upstream", "ask_for_verdict"):
        permitted.append(names.read_alias(gate_id))
    if alias not in permitted:
        raise InputError(
            f"This caller may not {event['action']} on gate {gate_id}. If an older dqgate made its state "
            "machine, deploy that machine's stack again."
        )


def dispatch(services: Services, event: Mapping[str, Any]) -> dict[str, Any]:
    # A script may ask the moment that a deployment ends, and must not be answered by the contract before it.
    contract = services.contract(event["gate"], fresh=event["action"] == "ask_for_verdict")
    execution = event.get("execution", "")
    if contract is None:
        raise GateClosed(
            event["gate"], GateStatus(False, "no_verdict", "No such contract is deployed on this hub.")
        )
    executions, runner = Executions(contract.gate), hub_runner(contract)
    match event["action"], visit_of(event):
        case "require_open", visit:
            return _require_open(contract, execution, visit.entered_at if visit else None)
        case "ask_for_verdict", _:
            asked_at = datetime.fromisoformat(event["asked_at"])
            consumer = Consumer(contract, asked_at)
            consumer.catch_up()
            consumer.seek_verdicts()
            return dict(codec.encode(contract.gate.status(asked_at=asked_at)))
        case "read_upstream", _:
            upstream = (
                _upstream_of_job(contract) if event.get("catch_up") else contract.gate.read_upstream(None)
            )
            return dict(codec.encode(upstream))
        case "start", _:
            narrowing = Narrowing(event.get("predicate"), event.get("backfill"))
            return {"run_id": runner_for(contract.registration).start(services.impatient, None, narrowing)}
        case "enter_run", StepVisit() as visit:
            has_job = runner_for(contract.registration).job_name
            if has_job and Consumer(contract, visit.entered_at).seek_verdicts_above():
                raise StillRunning(
                    "A table above has changed, and the job would load nothing before its verdict."
                )
            executions.enter_run(execution, visit)
            return {}
        case "leave_run", StepVisit() as visit:
            return _leave_run(contract, event, visit)
        case "start_evaluation", StepVisit() as visit:
            attempt_key = f"{execution} {visit.entered_at}"
            predicate = event.get("input", event).get("predicate")  # the evaluator passes on its own input
            return {"run_id": runner.start_evaluation(attempt_key, visit, predicate)}
        case "finish_evaluation", _:
            verdict = runner.finish_evaluation(event["run_id"])
            end = contract.gate.state().end_of(event["run_id"])
            return {
                "run_id": event["run_id"],
                "started_at": end and end.run.started_at.isoformat(),
                "verdict": reports.verdict_report(verdict),
            }
    raise InputError(f"Unknown action {event['action']!r}.")


def _require_open(contract: HubContract, execution_arn: str, asked_at: datetime | None) -> dict[str, Any]:
    consumer = Consumer(contract, asked_at)
    consumer.catch_up()
    status = Executions(contract.gate).admit(execution_arn, asked_at)
    if status.awaits_verdict:
        return let_through(contract, execution_arn, asked_at, is_coming=consumer.seek_verdicts())
    return _report(contract, status, fail_if_closed=True)


def _upstream_of_job(contract: HubContract) -> Upstream:
    """Reads the gates above for a job that is about to load."""
    consumer = Consumer(contract, contract.gate.clock())
    consumer.catch_up_above()
    upstream = contract.gate.read_upstream(starting.waiting_since(contract))
    contract.gate.hear_of_rollbacks(upstream)
    if upstream.roots:  # so that the job's next try finds a verdict
        consumer.seek_verdicts_above()
    return upstream


def let_through(
    contract: HubContract, execution_arn: str, asked_at: datetime | None, *, is_coming: bool
) -> dict[str, Any]:
    """Lets an execution past the gate, or has it wait for the verdict that `is_coming`, or refuses it."""
    status = Executions(contract.gate).admit(execution_arn, asked_at)
    if is_coming and not status.open:
        raise StillRunning(status.explanation)
    return _report(contract, status, fail_if_closed=True)


def _leave_run(contract: HubContract, event: Mapping[str, Any], visit: StepVisit) -> dict[str, Any]:
    gate, runner, run = contract.gate, hub_runner(contract), event["run"]
    executions, fail_if_closed = Executions(gate), event["fail_if_closed"]
    runner.catch_up()
    if failure := _without_verdict(contract, run):
        executions.abandon_run(event["execution"], visit)
        raise failure
    record = gate.record()
    asked_at = datetime.fromisoformat(run["started_at"]) if run.get("started_at") else visit.entered_at
    if record.state.backlog and not (record.pause(gate.clock()) or gate.read_upstream(asked_at).roots):
        raise StillRunning("More data waits, for which the hub starts further runs.")
    # Its own run may have judged only some partitions. A step that goes on only if all is good waits for the rest.
    if fail_if_closed and Consumer(contract, asked_at).seek_verdicts():
        raise StillRunning("Other changes of the table are being judged.")
    status = executions.leave_run(event["execution"], visit, asked_at, goes_on=not fail_if_closed)
    report = _report(contract, status, fail_if_closed=fail_if_closed)
    # The gate's own verdict is about the whole table, and so may not be this run's.
    is_plain = status.reason in ("passed", "warned", "tolerated", "unjudged")
    return {**report, **run.get("verdict", {})} if is_plain else report


def visit_of(event: Mapping[str, Any]) -> StepVisit | None:
    """Reads the context object's `State`. A caller that sends none cannot be made to wait."""
    if not (state := event.get("state")):
        return None
    visit_id = hashlib.sha256(f"{state['Name']} {state['EnteredTime']}".encode()).hexdigest()[:12]
    return StepVisit(visit_id, state.get("RetryCount", 0), datetime.fromisoformat(state["EnteredTime"]))


def _report(contract: HubContract, status: GateStatus, *, fail_if_closed: bool) -> dict[str, Any]:
    if fail_if_closed and not status.open:
        raise GateClosed(contract.registration.contract, status)
    return reports.status_report(status)


def _without_verdict(contract: HubContract, run: Mapping[str, Any]) -> RunFailed | None:
    """Returns the error for a run that gave no verdict, although the gate may still show the one before.

    A job that refuses its batch also fails, but has given a verdict.
    """
    if "Error" not in run:
        return None
    cause: Any = None
    with suppress(ValueError):
        cause = json.loads(run.get("Cause") or "")
    details = cause if isinstance(cause, dict) else {}
    ended = contract.gate.state().end_of(details.get("Id", ""))
    # A run that a gate above turned away fails the step as a closed gate. If that has opened since, it still failed.
    was_turned_away = ended and ended.result == "nothing_judged" and not contract.gate.status().halts
    if ended and ended.result != "failure" and not was_turned_away:
        return None
    # Not the job's ErrorMessage, which can quote rows.
    what = details.get("errorMessage") or f"{details.get('Id', 'The run')} ended with {run['Error']}."
    return RunFailed(
        f"Contract {contract.registration.contract} has no verdict. {what} "
        "To run it again, start a new execution: a redrive does not."
    )
