"""`dqgate state`."""

from __future__ import annotations

from datetime import timedelta

import click

from dqgate.cli.aws import aws_options
from dqgate.cli.deployed.operating import READER, account_option, connect, duration, print_json


@click.command("state")
@click.argument("gate")
@click.option(
    "--wait", callback=duration, metavar="TIME", help="How long the state waits for the gate to open."
)
@click.option(
    "--next", "next_state", metavar="NAME", help="The state that follows. Default: it ends the machine."
)
@click.option("--jsonata", is_flag=True, help="Write the state in JSONata. Default: JSONPath.")
@account_option
@aws_options
def command(
    gate: str,
    wait: timedelta | None,
    next_state: str | None,
    jsonata: bool,
    owner: str | None,
    profile: str | None,
    region: str | None,
) -> None:
    """Print a Step Functions state that asks a gate, and the IAM policy that it needs.

    For state machines written in TypeScript, Terraform or CloudFormation. GATE is a contract's name or a
    gate id. Run it in the state machine's account and region.

    The state fails with GateClosed. For a gate that has no gate_name, or a project's that is not shared,
    print it again if the hub is replaced.
    """
    from dqgate.operate import states
    from dqgate_runtime.errors import InputError
    from dqgate_runtime.gate import sharing
    from dqgate_runtime.gate.client import gate_status

    with connect(profile, region, grant=READER) as account:
        _, partition, _, _, caller, _ = account.caller.split(":", 5)
        name: str | None
        if owner and owner != caller:
            gate_status(gate, session=account.clients.session, account=owner)  # fails unless it is shared
            name = sharing.function_name(gate, caller)
        else:
            registration = account.find(gate).registration
            gate = registration.gate_id
            name = (
                sharing.function_name(gate, caller)
                if registration.is_named and registration.has_function
                else account.registry.hub(registration.hub_id).workflow_handler_name
            )
        if not name:
            raise InputError(f"The hub of gate {gate} was deployed by an older dqgate. Deploy it again.")
        function = sharing.function_arn(partition, account.region, owner or caller, name)

    state = states.require_open_state(function, gate, wait.total_seconds() if wait else 0)
    if jsonata:
        state = {"QueryLanguage": "JSONata", **states.to_jsonata(state)}
    statement = {"Effect": "Allow", "Action": "lambda:InvokeFunction", "Resource": function}
    print_json(
        {
            "state": state | ({"Next": next_state} if next_state else {"End": True}),
            "policy": {"Version": "2012-10-17", "Statement": [statement]},
        }
    )
