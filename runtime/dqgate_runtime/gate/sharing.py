"""How another app or account reaches a named gate.

A named gate has a Lambda function for each account that may use it, under a name that follows from the
gate's name and that account. So a consumer needs no lookup, and Lambda's own policy says who gets in.
"""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from dqgate_runtime import codec
from dqgate_runtime.aws import Clients, FunctionError, error_code
from dqgate_runtime.errors import InputError, UnfinishedError
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.registry import HaltRegistration
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.gate.table import GateTable, item_key
from dqgate_runtime.names import GATE_ID_RULE, is_gate_id

ANSWER_FORMAT = 1
RENEW_MINUTES = 5
"""How often another account says again which state machines a gate halts."""
MOST_MACHINES = 50
"""How many state machines of one other account a gate halts."""

_KEEP_HALT = timedelta(hours=1)


def function_name(gate_id: str, account: str) -> str:
    """Returns the name of the function that answers this account's questions about a gate."""
    return f"dqgate-{gate_id}-{account}"


def halts_function_name(gate_id: str, account: str) -> str:
    """Returns the name of the function that takes another account's halts. A mere reader cannot invoke it."""
    return f"{function_name(gate_id, account)}-halts"


def require_account(account: str) -> None:
    if not isinstance(account, str) or not re.fullmatch(r"[0-9]{12}", account):
        raise InputError(f"{account!r} is not an AWS account id. Write its 12 digits as text.")


def function_arn(partition: str, region: str, owner: str, name: str) -> str:
    return f"arn:{partition}:lambda:{region}:{owner}:function:{name}"


def ask_other_account(
    clients: Clients, gate_id: str, owner: str, caller_arn: str, asked_at: datetime | None = None
) -> GateStatus:
    """Reads a gate that the account `owner` has shared with the caller's. `asked_at` has a changed table judged."""
    if not is_gate_id(gate_id):
        raise InputError(f"Another account's gate goes by its gate_name, which has {GATE_ID_RULE}.")
    _, partition, _, _, caller, _ = caller_arn.split(":", 5)
    functions = clients.lambda_
    region = functions.meta.region_name
    arn = function_arn(partition, region, owner, function_name(gate_id, caller))
    try:
        answer = clients.invoke(arn, action="status", asked_at=codec.encode(asked_at))
    except FunctionError as error:
        raise UnfinishedError(f"Gate {gate_id} could not be read: {error}") from error
    except functions.exceptions.ClientError as error:
        # Lambda does not tell another account whether a function is missing or merely not shared.
        if error_code(error) not in ("AccessDeniedException", "ResourceNotFoundException"):
            raise
        raise InputError(
            f"Account {caller} is not allowed to read a gate {gate_id} of account {owner} in {region}. Its "
            f'contract needs gate_name="{gate_id}" and share_with("{caller}"), and your role needs '
            f"Gate.from_gate_name(...).grant_read().\nAWS said: {error}"
        ) from error
    what = f"The answer of gate {gate_id}"
    codec.require_format(answer["format"], ANSWER_FORMAT, what)
    return codec.decode(GateStatus, answer["status"], what)


class SharedHalts:
    """The halts that other accounts have registered with a gate. One lasts an hour unless it is renewed.

    Each is stored twice: under the gate, to halt, and under the state machine, to tell when to resume it.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def all(self) -> list[HaltRegistration]:
        return shared_halts(self._gate.table, self._gate.id, self._gate.clock())

    def renew(self, halt: HaltRegistration) -> None:
        table, machine = self._gate.table, halt.state_machine_arn
        others = {known.state_machine_arn for known in self.all()} - {machine}
        if sum(account_of(other) == account_of(machine) for other in others) >= MOST_MACHINES:
            raise InputError(
                f"Gate {self._gate.id} halts at most {MOST_MACHINES} state machines of one account."
            )
        expiry = int((self._gate.clock() + _KEEP_HALT).timestamp())
        attributes = {"halt": {"S": codec.dumps(halt)}, "expires": {"N": str(expiry)}}
        for subject, sort_key in ((machine, self._gate.id), (self._gate.id, machine)):
            table.write(table.update(item_key(halts_partition(subject), sort_key), attributes))


def shared_halts(table: GateTable, subject: str, now: datetime) -> list[HaltRegistration]:
    """Returns the halts that one hub keeps for a gate, or for another account's state machine."""
    return [
        codec.decode(HaltRegistration, codec.parse(item["halt"]["S"], "A shared halt"))
        for item in table.partition(halts_partition(subject))
        # DynamoDB takes up to a few days to remove what has expired.
        if int(item["expires"]["N"]) > now.timestamp()
    ]


def halts_partition(subject: str) -> str:
    """Returns the partition of the shared halts of a gate, or of a state machine."""
    return f"{subject}#halts"


def account_of(arn: str) -> str:
    return arn.split(":")[4]
