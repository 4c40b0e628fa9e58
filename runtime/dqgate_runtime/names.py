"""The names by which the constructs, the Lambda, the job and the command line find each other.

Deployed resources and stored data carry them, so they never change.
"""

from __future__ import annotations

import re

EVENT_SOURCE = "dqgate"
VERDICT_EVENT = "Contract Verdict"
GATE_EVENT = "Gate State Change"
METRIC_NAMESPACE = "dqgate"
GLUE_METRIC_NAMESPACE = "Glue Data Quality"
GATE_CLOSED_ERROR = "GateClosed"

EVALUATOR_ALIAS = "evaluator"
"""The alias of the hub's workflow handler that serves every gate. Only the hub's own evaluator may invoke it."""

JOB_PREFIX = "dqgate-"
CONTRACT_ARGUMENT_PREFIX = "--dqgate-"
HUBS_PATH = "/dqgate/hubs"
GATES_PATH = "/dqgate/gates"
NAMED_GATES_PATH = "/dqgate/named-gates"
HALTS_PATH = "/dqgate/halts"
BELOW_PATH = "/dqgate/below"
SUBJECTS_PATH = "/dqgate/subjects"
JOB_SUBJECT = "job "
"""Begins the subject of a gate on a team's job. The job's name follows."""

SHARED_TABLES_PREFIX = "tables/"
"""The folder of the hub's bucket in which its result tables lie."""
HUB_TABLES = ("verdicts", "rule_results", "statistics", "observations")
ROW_TABLES = ("quarantine", "holding", "landed", "replayed", "versions", "deleted")
CATALOG_TABLES = {
    "rules": "catalog_rule_results",
    "profiling": "catalog_profiling",
    "distributions": "catalog_distributions",
    "observations": "catalog_observations",
}


# An EventBridge rule's name holds 64 characters, of which the hub's prefix and a suffix take the rest.
MAX_GATE_ID = 37
GATE_ID_RULE = f"at most {MAX_GATE_ID} lower-case letters and digits, with single hyphens between them"


def slug(contract_name: str) -> str:
    """Returns a contract's name in a form that any AWS resource name can hold."""
    return re.sub(r"[^a-z0-9]+", "-", contract_name.lower()).strip("-")[:28].rstrip("-") or "contract"


def is_gate_id(text: str) -> bool:
    """Tells whether the text can be a gate id, be it chosen by a user or made from a slug and a hash."""
    return len(text) <= MAX_GATE_ID and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", text) is not None


def hub_parameter(hub_id: str) -> str:
    return f"{HUBS_PATH}/{hub_id}"


def gate_folder(gate_id: str) -> str:
    """Returns the SSM folder of a gate's registration, which is named after its id less the hash at the end."""
    return f"{GATES_PATH}/{re.sub(r'-[0-9a-f]{8}$', '', gate_id)}"


def gate_parameter(gate_id: str) -> str:
    return f"{gate_folder(gate_id)}/{gate_id}"


def contract_folders(contract_name: str) -> tuple[str, str]:
    """Returns the SSM paths under which a contract's gates are found by the contract's name."""
    return f"{GATES_PATH}/{slug(contract_name)}", f"{NAMED_GATES_PATH}/{slug(contract_name)}"


def gate_parameters(gate_id: str, contract_name: str) -> tuple[str, ...]:
    """Returns the parameters that hold a gate's registration.

    A gate whose id says nothing of its contract has a second copy, filed under the contract's name.
    """
    own_folder, named_folder = contract_folders(contract_name)
    copies = () if gate_folder(gate_id) == own_folder else (f"{named_folder}/{gate_id}",)
    return gate_parameter(gate_id), *copies


def lookup_paths(gate_id: str, contract_name: str) -> tuple[str, ...]:
    """Returns the SSM names that a caller must be able to read to find this gate by id or by contract."""
    return tuple(
        dict.fromkeys((gate_parameter(gate_id), gate_folder(gate_id), *contract_folders(contract_name)))
    )


def halts_path(gate_id: str) -> str:
    return f"{HALTS_PATH}/{gate_id}"


def below_path(gate_id: str) -> str:
    """Returns the SSM path under which each gate directly below this one has a parameter."""
    return f"{BELOW_PATH}/{gate_id}"


def own_prefix(gate_id: str) -> str:
    """Returns the folder of the hub's bucket that only this contract can touch."""
    return f"contracts/{gate_id}/"


def rule_name(hub_id: str, name: str) -> str:
    """Returns a name for an EventBridge rule. Any rule named this way may invoke the hub's function."""
    return f"dqgate-{hub_id}-{name}"


def contract_argument(gate_id: str) -> str:
    """Returns the job argument that tells `enforce` of a gate. Its value is the slug of the contract's name."""
    return CONTRACT_ARGUMENT_PREFIX + gate_id


def ask_alias(gate_id: str) -> str:
    """Names the alias of the hub's workflow handler through which one gate can be asked whether it is open."""
    return f"ask_{gate_id}"


def read_alias(gate_id: str) -> str:
    """Names the alias through which a gate's readers and its job ask the hub what they cannot see."""
    return f"read_{gate_id}"


def run_alias(gate_id: str) -> str:
    """Names the alias through which one contract can also be run."""
    return f"run_{gate_id}"


def job_name(gate_id: str) -> str:
    return JOB_PREFIX + gate_id


def row_table(gate_id: str, kind: str) -> str:
    """Names a contract's own table in the hub's database. `kind` is one of ROW_TABLES."""
    return f"{gate_id.replace('-', '_')}_{kind}"
