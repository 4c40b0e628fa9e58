"""Internal. Adds what is deployed, and what the hub knows, to the site's entries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from botocore.exceptions import ClientError

from dqgate.operate.account import Account, DeployedContract, in_parallel
from dqgate.site.entries import Entry, Reading
from dqgate_runtime.errors import DqgateError
from dqgate_runtime.plan import Plan

_MAX_HISTORY = 100


def with_gates(account: Account, written: Sequence[Entry], *, whole_hubs: bool) -> list[Entry]:
    """Returns an entry for each deployment of the written contracts and each gate above those, then the undeployed.

    With `whole_hubs`, the other gates of their hubs are there too. With nothing written, every gate is.
    """
    deployed = {contract.id: contract for contract in account.contracts()}
    by_id = {entry.id: entry for entry in written}
    # An entry that is known only by its name stands for every deployment of that name.
    sources = {
        gate: entry
        for gate, contract in deployed.items()
        if (entry := by_id.get(gate) or by_id.get(contract.name)) and entry.name == contract.name
    }
    hubs = {deployed[gate].registration.hub_id for gate in sources} if whole_hubs else set()
    wanted = [
        gate
        for gate, contract in deployed.items()
        if not written or gate in sources or contract.registration.hub_id in hubs
    ]
    for gate in wanted:  # grows as it goes
        wanted += [
            above
            for above in deployed[gate].registration.depends_on
            if above in deployed and above not in wanted
        ]
    read = in_parallel(lambda gate: _read(deployed[gate], sources.get(gate)), wanted)
    matched = set(sources.values())
    return [*read, *(entry for entry in written if entry not in matched)]


def _read(deployed: DeployedContract, written: Entry | None) -> Entry:
    """Reads one gate. What cannot be read is named on its page, and an unread gate is never shown as open."""
    notes = []

    @contextmanager
    def if_readable(what: str) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            notes.append(f"Could not read {what}. {deployed.account.explain(error)}")
        except DqgateError as error:
            notes.append(f"Could not read {what}. {error}")

    status, plan, history = None, None, []
    with if_readable("the gate"):
        status = deployed.gate.status()
    with if_readable("the gate's history"):
        history = list(islice(deployed.gate.news(), _MAX_HISTORY))
    with if_readable("the deployed rules"):
        plan = deployed.plan
    if plan and written and written.plan and _terms(plan) != _terms(written.plan):
        notes.append("The contract's file differs from what is deployed. This page shows what is deployed.")

    registration = deployed.registration
    entry = written or Entry(id=deployed.id, name=deployed.name, owners=registration.owners, plan=None)
    return replace(
        entry,
        id=deployed.id,
        owners=registration.owners,
        plan=plan or entry.plan,
        table=registration.settings.subject or entry.table,
        above=registration.depends_on,
        reading=Reading(status, history),
        notes=tuple(notes),
    )


def _terms(plan: Plan) -> object:
    """Returns the parts of a plan that the site shows. Paths are left out, as they differ by environment."""
    rules = {(rule.id, rule.severity) for rule in plan.rules if '"s3://' not in rule.text}
    return rules, plan.on_failure, plan.max_quarantined, plan.min_score
