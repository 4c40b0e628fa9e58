"""Halts, resumes and announces whatever a gate calls for. It goes by how things stand, so it is safe to repeat."""

from __future__ import annotations

from functools import partial

from dqgate_lambda.halting import Halt, resume
from dqgate_lambda.notices.announcing import announce
from dqgate_lambda.services import HubContract, errors_of, raise_any

# The notice waits this long for the halt, so that it can name the executions that were stopped.
_HALT_BEFORE_NOTICE_SECONDS = 20


def reconcile(contract: HubContract, blocked_machines: set[str] | None = None) -> None:
    """Brings a gate's halts and notices up to date with how it reads.

    Neither the notices nor the halts depend on the other's success. `blocked_machines` goes to `resume`.
    """
    record = contract.gate.note_time_passing()
    status = contract.gate.status(record)
    if status.halts:
        _halt_and_announce(contract)
    elif status.reason == "no_verdict" and not status.open:
        announce(contract)
    else:
        blocked = set() if blocked_machines is None else blocked_machines
        errors = errors_of([partial(announce, contract)])
        raise_any(errors + errors_of([partial(resume, contract, blocked, notices_fail=bool(errors))]))


def _halt_and_announce(contract: HubContract) -> None:
    halt = Halt(contract)
    errors = []
    for seconds in (_HALT_BEFORE_NOTICE_SECONDS, float("inf")):
        errors += errors_of(
            [partial(halt.run, seconds), lambda: announce(contract, not_stopped=halt.failures)]
        )
        if halt.finished:
            break
    raise_any([*errors, *list(halt.failures.values())[:1]])
