"""The entry point for the steps that `require_open()` and `run_task()` put in state machines.

Step Functions names an error after the class of the exception, so those names are public.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.runners import hub_runner
from dqgate_lambda.runners.base import RunFailed
from dqgate_lambda.services import HubContract, LambdaContext, Services, services_for
from dqgate_runtime import names
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate import reports
from dqgate_runtime.gate.client import GateClosed
from dqgate_runtime.gate.executions import Executions, StepVisit
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.runners import runner_for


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
    if alias not in permitted:
        raise InputError(
            f"This caller may not {event['action']} on gate {gate_id}. If an older dqgate made its state "
            "machine, deploy that machine's stack again."
        )


def dispatch(services: Services, event: Mapping[str, Any]) -> dict[str, Any]:
    contract, execution = services.contract(event["gate"]), event.get("execution", "")
    if contract is None:
        raise GateClosed(
            event["gate"], GateStatus(False, "no_verdict", "No such contract is deployed on this hub.")
        )
    executions, visit = Executions(contract.gate), _visit(event)
    match event["action"]:
        case "require_open":
            return _report(contract, executions.admit(execution), fail_if_closed=True)
        case "start":
            return {"run_id": runner_for(contract.registration).start(services.impatient)}
        case "enter_run":
            executions.enter_run(execution, visit)
            return {}
        case "leave_run":
            hub_runner(contract).catch_up()
            if failure := _without_verdict(contract, event["run"]):
                executions.abandon_run(execution, visit)
                raise failure
            status = executions.leave_run(execution, visit)
            return _report(contract, status, fail_if_closed=event["fail_if_closed"])
        case "start_evaluation":
            attempt_key = f"{execution} {event['entered']}"
            return {
                "run_id": hub_runner(contract).start_evaluation(attempt_key, visit, event.get("predicate"))
            }
        case "finish_evaluation":
            hub_runner(contract).finish_evaluation(event["run_id"])
            return {"run_id": event["run_id"]}
    raise InputError(f"Unknown action {event['action']!r}.")


def _visit(event: Mapping[str, Any]) -> StepVisit | None:
    """Reads the context object's `State`, which only the steps of a run send."""
    if not (state := event.get("state")):
        return None
    visit_id = hashlib.sha256(f"{state['Name']} {state['EnteredTime']}".encode()).hexdigest()[:12]
    return StepVisit(visit_id, state.get("RetryCount", 0))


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
    ended = contract.gate.record().state.ended
    if ended and ended.run_id == details.get("Id"):
        return None
    # Not the job's ErrorMessage, which can quote rows.
    what = details.get("errorMessage") or f"{details.get('Id', 'The run')} ended with {run['Error']}."
    return RunFailed(f"Contract {contract.registration.contract} has no verdict. {what}")
