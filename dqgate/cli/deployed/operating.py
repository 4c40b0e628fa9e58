"""The options, the connection, the prompt and the closing report that the operating commands share."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

import click

from dqgate.cli.aws import F, aws_options, aws_session, explained
from dqgate.cli.deployed.page import Page
from dqgate.errors import ContractError, Location
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    from dqgate.operate.account import Account, DeployedContract
    from dqgate_runtime.gate.status import GateStatus

GATEKEEPER = "the contract's or the hub's grant_override()"
ON_CALL = "the hub's grant_read()"
READER = "the contract's grant_read()"

_WHY = "Why. It goes into the gate's history with your identity."
_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
wait_option = click.option(
    "--wait/--no-wait", default=True, help="Whether to wait for the run's end. Default: wait."
)

_POLL_SECONDS = 15


def common_options(command: F) -> F:
    """Adds --format, --profile and --region, which reach the command as `output`, `profile` and `region`."""
    output = click.option(
        "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
    )
    return output(aws_options(command))


def decision_options(command: F) -> F:
    """Adds the common options, and those that reach the command as `gate`, `reason` and `yes`."""
    reason = click.option("--reason", required=True, callback=_reason, help=_WHY)
    return click.argument("gate")(reason(_yes_option(common_options(command))))


def routine_options(command: F) -> F:
    """Adds the common options, `reason` and `yes`, for a command that lets no bad row through."""
    reason = click.option("--reason", default="No reason was given", callback=_reason, help=_WHY)
    return reason(_yes_option(common_options(command)))


def _reason(_context: click.Context, _option: click.Parameter, value: str) -> str:
    if not value.strip(" .…"):  # a suggested command, pasted as it is
        raise click.BadParameter("Give a reason in words: it goes into the gate's history and to the owners.")
    return value


def duration(_context: click.Context, _option: click.Parameter, value: str | None) -> timedelta | None:
    """Parses a length of time, written as in a contract's `verdict_max_age`."""
    from dqgate.contract.document import Node
    from dqgate.contract.kinds import SECONDS

    try:
        return None if value is None else timedelta(seconds=SECONDS.read("", Node(value, Location(""))))
    except ContractError:
        raise click.BadParameter(
            f"`{value}` is not a length of time up to ten years. Write 90m, 2h or 7d."
        ) from None


@contextmanager
def connect(profile: str | None, region: str | None, *, grant: str) -> Iterator[Account]:
    from dqgate.operate.account import Account

    with aws_session(profile, region, grant=grant) as session:
        yield Account(Clients(session), lambda error: str(explained(error, session, grant=grant)))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(
    page: Page, contract: DeployedContract, action: str, after: GateStatus | None, *, yes: bool
) -> None:
    """Says what is about to happen, and where, and returns only if the user agrees."""
    if yes:
        return
    now = contract.gate.status()
    where = f"stack {contract.registration.stack}, {contract.account.region}"
    page.say(f"The gate of {contract.name} ({where}) is {_state(now)}. {now.explanation}")
    page.say(action)
    if after is not None:
        page.say(_effect(contract, now, after))
    if not is_interactive():
        raise InputError("Nothing was changed, as there is no terminal to ask on. To go ahead, add --yes.")
    if not click.confirm("Go ahead?", err=True):
        raise UnfinishedError("Nothing was changed.")


def ask_at_a_terminal(page: Page, contract: DeployedContract, action: str, *, yes: bool) -> None:
    """Asks a person to confirm, but lets a script go ahead."""
    confirm(page, contract, action, None, yes=yes or not is_interactive())


def report_outcome(
    page: Page,
    contract: DeployedContract,
    output: str,
    done: str,
    run_id: str | None = None,
    status: GateStatus | None = None,
) -> bool:
    """Prints what was done and how the gate reads afterwards, unless `status` has that. Returns whether it is open."""
    from dqgate.operate.status import summary

    record = contract.gate.record()
    status = status or contract.gate.status(record)
    if output == "json":
        print_json(summary(contract, record, status) | {"done": done, "order_run_id": run_id})
        return status.open
    page.say(done)
    page.say(f"The gate of {contract.name} is {_state(status)}. {status.explanation}")
    if not status.open:
        page.advise(f"To see what is left to do: dqgate status {contract.id}")
    return status.open


def _state(status: GateStatus) -> str:
    return ("open" if status.open else "closed") + ("" if status.enforced else ", as it is not enforced")


def _effect(contract: DeployedContract, now: GateStatus, after: GateStatus) -> str:
    if after.open == now.open:
        return f"The gate will stay {_state(after)}." + ("" if after.open else f" {after.explanation}")
    halts = contract.account.registry.halts(contract.id)
    machines = ", ".join(
        sorted({halt.state_machine_arn.split(":")[6] for halt in halts if halt.resume or not after.open})
    )
    if after.open:
        return "The gate will open" + (
            f", and halted executions of {machines} will resume." if machines else "."
        )
    return "The gate will close" + (
        f", and running executions of {machines} will be stopped." if machines else "."
    )


def _account_id(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None:
        from dqgate_runtime.gate.sharing import require_account

        require_account(value)
    return value


account_option = click.option(
    "--account",
    "owner",
    callback=_account_id,
    metavar="ID",
    help="The account that shares the gate with yours. GATE is then its gate_name.",
)


def report_shared_gate(
    gate: str, owner: str, output: str, profile: str | None, region: str | None, wait: timedelta = timedelta()
) -> NoReturn:
    """Prints how the gate reads, once it is open or `wait` is over, and exits with 0 if it is open."""
    from dqgate_runtime.gate.client import read_gate
    from dqgate_runtime.gate.record import utc_now
    from dqgate_runtime.gate.reports import status_report

    seconds_left, asked_at = wait.total_seconds(), utc_now() if wait else None
    with aws_session(profile, region, grant=READER) as session:
        while not (status := read_gate(gate, session, owner, asked_at)).open and seconds_left > 0:
            time.sleep(min(_POLL_SECONDS, seconds_left))
            seconds_left -= _POLL_SECONDS
    if output == "json":
        print_json({"gate_id": gate, "account": owner, "enforced": status.enforced, **status_report(status)})
    else:
        page = Page(profile, region)
        page.say(
            f"The gate {gate} of account {owner} is {'open' if status.open else 'closed'}. {status.explanation}"
        )
        for failed in status.failed_rules:
            page.say(f"Failed: {failed.rule}")
    raise click.exceptions.Exit(0 if status.open else 1)
