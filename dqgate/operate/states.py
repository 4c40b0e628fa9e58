"""The Step Functions state that asks a gate, as plain JSON. The constructs and `dqgate state` share this."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from dqgate_runtime import names
from dqgate_runtime.errors import InputError

State = dict[str, Any]

TRANSIENT_ERRORS = ("Lambda.TooManyRequestsException", "Sandbox.Timedout", "UnfinishedError")
# It lasts about a week, which is the longest that Glue lets a run take.
WAIT_FOR_VERDICT: State = {
    "ErrorEquals": ["StillRunning"],
    "IntervalSeconds": 15,
    "BackoffRate": 1.1,
    "MaxDelaySeconds": 600,
    "MaxAttempts": 1008,
}
_LAMBDA_ERRORS = tuple(
    f"Lambda.{name}Exception" for name in ("ClientExecutionTimeout", "Service", "AWSLambda", "SdkClient")
)
_POLL_SECONDS = 30
# Each try adds events to the execution's history, which ends at 25,000.
_MAX_POLLS = 500
_PLAIN_PATH = re.compile(r"\$\$?(\.[A-Za-z_]\w*|\[\d+\])*")


def polling(seconds: float) -> tuple[int, int] | None:
    """Returns the seconds between the tries of a step that waits this long, and how many there are."""
    tries = min(math.ceil(seconds / _POLL_SECONDS), _MAX_POLLS)
    return (math.ceil(seconds / tries), tries) if tries else None


def require_open_state(function_arn: str, gate_id: str, wait_seconds: float) -> State:
    """Builds a JSONPath state, without its `Next`, that fails with `GateClosed` unless the gate is open."""
    retries: list[State] = [
        {"ErrorEquals": list(_LAMBDA_ERRORS), "IntervalSeconds": 2, "MaxAttempts": 6, "BackoffRate": 2},
        {
            "ErrorEquals": list(TRANSIENT_ERRORS),
            "IntervalSeconds": 2,
            "MaxAttempts": 5,
            "JitterStrategy": "FULL",
        },
        WAIT_FOR_VERDICT,
    ]
    if polls := polling(wait_seconds):
        interval, tries = polls
        retries.append(
            {
                "ErrorEquals": [names.GATE_CLOSED_ERROR],
                "IntervalSeconds": interval,
                "MaxAttempts": tries,
                "BackoffRate": 1,
            }
        )
    return {
        "Type": "Task",
        "Resource": f"arn:{function_arn.split(':')[1]}:states:::lambda:invoke",
        "Parameters": {
            "FunctionName": function_arn,
            "Payload": {
                "action": "require_open",
                "gate": gate_id,
                "execution.$": "$$.Execution.Id",
                "state.$": "$$.State",
            },
        },
        "ResultPath": None,
        "Retry": retries,
    }


def to_jsonata(state: Mapping[str, Any]) -> State:
    """Rewrites one of dqgate's JSONPath states, but not the states inside it, in JSONata."""
    if any("ResultPath" in catcher for catcher in state.get("Catch", ())):
        raise InputError("A catcher in a JSONata state machine takes outputs=, not result_path=.")
    result = dict(state)
    # CDK renames Parameters, and no more, in the top-level states of a JSONata machine.
    if arguments := result.pop("Parameters", None) or result.get("Arguments"):
        result["Arguments"] = _template(arguments)
    selector, path = result.pop("ResultSelector", None), result.pop("ResultPath", "$")
    output = "$states.result"
    if selector:
        fields = (f"{json.dumps(key[:-2])}: {_expression(value, output)}" for key, value in selector.items())
        output = "{" + ", ".join(fields) + "}"
    output = "$states.input" if path is None else _placed(output, path)
    return result if output == "$states.result" else result | {"Output": f"{{% {output} %}}"}


def _template(fields: Mapping[str, Any]) -> State:
    return {
        key.removesuffix(".$"): f"{{% {_expression(value, '$states.input')} %}}"
        if key.endswith(".$")
        else _template(value)
        if isinstance(value, dict)
        else value
        for key, value in fields.items()
    }


def _expression(path: str, root: str) -> str:
    if not _PLAIN_PATH.fullmatch(path):
        raise InputError(f"{path} cannot be used in a JSONata state machine. Write it as '{{% ... %}}'.")
    return "$states.context" + path[2:] if path.startswith("$$") else root + path[1:]


def _placed(value: str, path: str) -> str:
    """Returns the expression for the state's input with `value` put at a result path."""
    if not re.fullmatch(r"\$(\.[A-Za-z_]\w*)*", path):
        raise InputError(
            f"In a JSONata state machine, result_path must be plain names such as $.quality, not {path}."
        )
    while path != "$":
        path, _, key = path.rpartition(".")
        value = f'$merge([{_expression(path, "$states.input")}, {{"{key}": {value}}}])'
    return value
