"""Redrives the executions that a gate stopped, once every gate that halts their state machine is open."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError

from dqgate_lambda.halting.stopping import Halt
from dqgate_lambda.services import HubContract, errors_of, raise_any
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.executions import Executions, StoppedExecution
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.redrive import is_halting, redrive
from dqgate_runtime.gate.registry import HaltRegistration
from dqgate_runtime.gate.sharing import account_of, shared_halts
from dqgate_runtime.gate.table import ANNOUNCED_KEY, GateTable, Item, hub_partition, item_key

# A resumed execution is forgotten, so its stop must be announced first. A notice that keeps failing
# must not hold it back for good, though.
_WAIT_FOR_NOTICE = timedelta(minutes=15)


def resume(contract: HubContract, blocked_machines: set[str], *, notices_fail: bool) -> None:
    """Redrives what is due, and notes for the sweep whether anything still waits.

    `blocked_machines` collects the machines that a closed gate halts, so that a sweep looks at each once.
    """
    table, key = contract.gate.table, item_key(hub_partition(contract.gate.id), ANNOUNCED_KEY)
    stops = Executions(contract.gate).stops()
    resumed: set[str] = set()
    machines = {halt.state_machine_arn: halt for halt in (contract.halts() if stops else ()) if halt.resume}
    waiting = [stop for stop in stops if stop.state_machine_arn in machines]
    now = contract.gate.clock()
    due = [stop for stop in waiting if stop.announced or (notices_fail and now - stop.at > _WAIT_FOR_NOTICE)]

    def resume_machine(halt: HaltRegistration) -> None:
        resumed.update(_resume_machine(contract, halt, due, blocked_machines))

    errors = errors_of(partial(resume_machine, halt) for halt in machines.values())
    some_remain = len(resumed) < len(waiting)
    if some_remain != is_waiting(table.get(key)):
        table.write(table.update(key, {"waiting": {"BOOL": some_remain}}))
    raise_any(errors)


def is_waiting(announced_item: Item | None) -> bool:
    """Tells whether the last resume had to leave some executions stopped."""
    return bool((announced_item or {}).get("waiting", {}).get("BOOL"))


def _resume_machine(
    contract: HubContract,
    halt: HaltRegistration,
    stops: Sequence[StoppedExecution],
    blocked_machines: set[str],
) -> list[str]:
    """Returns the executions that it has dealt with."""
    services, machine_arn = contract.services, halt.state_machine_arn
    due = [stop for stop in stops if stop.state_machine_arn == machine_arn]
    if not due or machine_arn in blocked_machines:
        return []
    try:
        others = _other_gates(contract, machine_arn)
    except InputError:  # a newer dqgate has deployed one of them, and it may be closed
        return []
    states = services.as_role(halt.role_arn).stepfunctions

    outcomes, errors = {}, list[Exception]()
    for stop in due:
        services.require_time("resuming executions")
        try:
            outcomes[stop.execution_arn] = outcome = redrive(contract.gate, states, stop, others)
        except (BotoCoreError, ClientError) as error:
            errors.append(error)
            continue
        if outcome == "gate_closed":
            blocked_machines.add(machine_arn)
            break
    # A gate that closed during the last redrive may have listed the running executions just before it.
    if "redriven" in outcomes.values():
        # Another hub learns of the redrive from its event.
        own = filter(None, (services.contract(gate.id) for gate in (contract.gate, *others)))
        for closed in (each for each in own if is_halting(each.gate)):
            again = Halt(closed)
            again.run()
            errors += again.failures.values()
    raise_any(errors)
    return [arn for arn, outcome in outcomes.items() if outcome in ("redriven", "gone")]


def _other_gates(contract: HubContract, machine_arn: str) -> list[Gate]:
    """Returns the other gates of the account that halt a state machine, whichever hub keeps them."""
    services, dynamodb = contract.services, contract.services.aws.dynamodb
    if not contract.registration.is_named or account_of(machine_arn) == services.account:
        ids = services.gates_that_halt(machine_arn)
    else:
        tables = (GateTable(dynamodb, hub.gate_table) for hub in services.registry.hubs())
        ids = [
            halt.gate_id for table in tables for halt in shared_halts(table, machine_arn, services.clock())
        ]
    found = (services.registry.gate(gate_id) for gate_id in ids if gate_id != contract.gate.id)
    return [services.gate_of(other) for other in found if other]
