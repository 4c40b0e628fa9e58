"""The entry points of a named gate's own functions, through which other apps and accounts reach it.

Each function serves one gate and one account, both set in its environment. Its callers may send anything,
so nothing in an event chooses the gate, and every ARN in it must be of that account.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda import workflow
from dqgate_lambda.services import HubContract, LambdaContext, services_for
from dqgate_runtime import codec
from dqgate_runtime.aws import FunctionError
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate.registry import HaltRegistration
from dqgate_runtime.gate.sharing import ANSWER_FORMAT, SharedHalts
from dqgate_runtime.gate.status import GateStatus

_NAME = r"[^:\s]{1,170}"


def answer(event: Mapping[str, Any], context: LambdaContext | None) -> dict[str, Any]:
    """Tells how the gate reads, lets an execution past it, or has the hub look at one that has started."""
    try:
        match event:
            case {"gate": asked} if asked != os.environ["GATE_ID"]:
                raise InputError(
                    f"This function answers for gate {os.environ['GATE_ID']} alone. To ask another gate, "
                    "print its own state with `dqgate state`."
                )
            case {"action": "require_open"}:
                return _require_open(_contract(context), event)
            case {"action": "status"}:
                return {"format": ANSWER_FORMAT, "status": codec.encode(_status(_contract(context), event))}
            case {"action": "execution_started"}:
                _report_start(_contract(context), _execution(event))
                return {}
    except (BotoCoreError, ClientError) as error:
        raise UnfinishedError(str(error)) from error
    raise _unknown_request()


def _require_open(contract: HubContract, event: Mapping[str, Any]) -> dict[str, Any]:
    execution_arn, visit = _execution(event), workflow.visit_of(event)
    asked_at = visit.entered_at if visit else None
    return workflow.let_through(contract, execution_arn, asked_at, is_coming=_ask_handler(contract, asked_at))


def _status(contract: HubContract, event: Mapping[str, Any]) -> GateStatus:
    """Reads the gate. For a caller who says since when it has been waiting, the hub first looks at the data."""
    asked_at = codec.decode(datetime, event["asked_at"], "`asked_at`") if event.get("asked_at") else None
    status = contract.gate.status(asked_at=asked_at)
    if not (asked_at and (status.open or status.awaits_verdict)):
        return status
    is_coming = _ask_handler(contract, asked_at)
    return replace(contract.gate.status(asked_at=asked_at), is_being_judged=is_coming)


def _ask_handler(contract: HubContract, asked_at: datetime | None) -> bool:
    """Has the hub bring the gate up to date, as this role cannot write one. Returns whether a verdict is coming."""
    request = {"action": "consumer_asks", "gate": contract.gate.id, "asked_at": codec.encode(asked_at)}
    try:
        return contract.services.aws.invoke(os.environ["HANDLER_ARN"], **request) is True
    except FunctionError:  # whose text is not for another account
        raise UnfinishedError(
            f"The hub could not bring gate {contract.gate.id} up to date. See its handler's log."
        ) from None


def register_halt(event: Mapping[str, Any], context: LambdaContext | None) -> None:
    """Notes or renews that the gate halts one of the account's state machines."""
    if not isinstance(event, Mapping) or event.get("action") != "register_halt":
        raise _unknown_request()
    contract = _contract(context)
    halt = HaltRegistration(
        gate_id=contract.gate.id,
        state_machine_arn=_own_arn(event, "machine", "states", f"stateMachine:{_NAME}"),
        role_arn=_own_arn(event, "role", "iam", r"role/dqgate/[\w+=,.@-]{1,64}"),
        guarded=event.get("guarded") is True,
        resume=event.get("resume") is True,
    )
    SharedHalts(contract.gate).renew(halt)
    if "execution" in event:
        _report_start(contract, _execution(event))


def _report_start(contract: HubContract, execution_arn: str) -> None:
    """Hands a new execution to the hub's handler, which alone can stop it."""
    if contract.gate.status().halts:
        started = {"action": "execution_started", "gate": contract.gate.id, "execution": execution_arn}
        contract.services.aws.lambda_.invoke(
            FunctionName=os.environ["HANDLER_ARN"], InvocationType="Event", Payload=json.dumps(started)
        )


def _contract(context: LambdaContext | None) -> HubContract:
    gate_id = os.environ["GATE_ID"]
    if contract := services_for(context).contract(gate_id):
        return contract
    raise UnfinishedError(f"Gate {gate_id} is not registered with its hub. Its stack may be deploying.")


def _execution(event: Mapping[str, Any]) -> str:
    return _own_arn(event, "execution", "states", f"(execution|express)(:{_NAME}){{2,3}}")


def _own_arn(event: Mapping[str, Any], key: str, service: str, resource: str) -> str:
    """Returns an ARN from the event, or refuses one outside the account and region that this function serves."""
    arn, account = event.get(key), os.environ["ACCOUNT"]
    region = "" if service == "iam" else os.environ["AWS_REGION"]
    if not isinstance(arn, str) or not re.fullmatch(
        f"arn:aws[a-z-]*:{service}:{region}:{account}:{resource}", arn
    ):
        raise InputError(f"`{key}` must be the ARN of one of account {account}'s own, in the gate's region.")
    return arn


def _unknown_request() -> InputError:
    return InputError(
        f"Gate {os.environ['GATE_ID']} does not know this request. If a newer dqgate sent it, "
        "upgrade the app that holds the gate's contract."
    )
