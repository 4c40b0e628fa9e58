"""Gathers how gates stand, as the JSON of `dqgate status`. docs/formats.md lists its keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from botocore.exceptions import ClientError

from dqgate.operate import held_batches, row_tables
from dqgate.operate.account import DeployedContract, Json, in_parallel
from dqgate_runtime import codec
from dqgate_runtime.advice import next_steps
from dqgate_runtime.gate import reports
from dqgate_runtime.gate.chain import Chain
from dqgate_runtime.gate.executions import Executions
from dqgate_runtime.gate.holds import WHOLE_TABLE
from dqgate_runtime.gate.record import GateRecord, GateState, HistoryEntry
from dqgate_runtime.gate.sharing import SharedHalts, account_of
from dqgate_runtime.gate.status import GateStatus, is_overtaken

_CLOSED_FIRST = ("closed", "unknown", "open")
_SCORES_IN_TREND = 10
_INTERNAL = ("closings", "incidents_above", "subject")


def overview(contracts: Sequence[DeployedContract]) -> list[Json]:
    """Returns a summary of each gate, the closed ones first."""
    account, records = contracts[0].account, _records(contracts)
    deployed = {contract.id: contract.registration for contract in contracts}
    chain = Chain(
        account.clients,
        lookup=lambda ids: {one: deployed[one] for one in ids if one in deployed},
        records=records,
    )
    below = defaultdict(list)
    for contract in contracts:
        for above in contract.registration.depends_on:
            below[above].append(contract.id)

    def summarized(contract: DeployedContract) -> Json:
        follows = (
            gate.follows for gate in (contract.registration, *chain.gates_above(contract.registration))
        )
        # Only the hub may ask another account, or read a gate that this caller could not.
        is_at_hand = contract.id in records and all(above in records for ids in follows for above in ids)
        if not is_at_hand:
            return _summary_if_readable(contract)
        record = records[contract.id]
        return summary(
            contract, record, contract.gate.status(record, upstream=chain.above(contract.registration))
        )

    summaries = [summarized(contract) | {"downstream": below[contract.id]} for contract in contracts]
    return sorted(summaries, key=lambda gate: (_CLOSED_FIRST.index(gate["gate"]), gate["gate_id"]))


def summary(contract: DeployedContract, record: GateRecord, status: GateStatus) -> Json:
    """Returns what the gate's record and its reading can tell."""
    now = contract.gate.clock()
    age = status.verdict and round((now - status.verdict.at).total_seconds())
    facts = {
        "closed_by": list(status.closed_by),
        "age_seconds": age,
        "paused": codec.encode(record.pause(now)),
    }
    return _identity(contract) | reports.status_report(status) | facts


def details(contract: DeployedContract, history: int) -> Json:
    """Returns all about one gate. Whatever cannot be read, apart from its record, is named in `notes`."""
    record = contract.gate.record()
    upstream = contract.gate.read_upstream(None)
    status = contract.gate.status(record, upstream=upstream)
    state = contract.gate.state(record, upstream)
    report: Json = {
        **summary(contract, record, status),
        "downstream": [],
        "anomalies": list(status.verdict.anomalies if status.verdict else ()),
        "overrides": list(_overrides(contract, record, state)),
        "running": state.lease and {"run_id": state.lease.id, "since": state.lease.started_at.isoformat()},
        "failed_run": state.failure
        and {"run_id": state.failure.run_id, "at": state.failure.at.isoformat(), "error": None},
        "landed_breaches": list(_landed_breaches(state)),
        "held_batch": state.refusal and held_batches.refused(state.refusal),
        "earlier_held_batches": [],
        "quarantine": None,
        "holding": None,
        "halted_executions": [],
        "score_trend": [],
        "history": [],
        "notes": [],
    }

    @contextmanager
    def if_readable(what: str) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            report["notes"].append(f"Could not read {what}. {contract.account.explain(error)}")

    if state.failure:
        # Glue does not know an evaluation that could not start.
        with (
            if_readable("the failed run"),
            suppress(contract.clients.glue.exceptions.EntityNotFoundException),
        ):
            report["failed_run"]["error"] = contract.runner.describe(
                contract.clients, state.failure.run_id
            ).error
    if "release" in contract.runner.commands:
        # Glue's event can close the gate before the job has recorded the batch.
        if report["held_batch"] and report["held_batch"]["batch_id"]:
            with if_readable("the held batch's record"):
                report["held_batch"] = held_batches.located(contract, report["held_batch"])
        with if_readable("the list of earlier held batches"):
            report["earlier_held_batches"] = held_batches.earlier(contract)
    if contract.runner.has_row_tables:
        with if_readable("how many rows are waiting"):
            report |= {
                "quarantine": _waiting(contract, "quarantine"),
                "holding": _waiting(contract, "holding"),
            }
    with if_readable("the gates below"):
        report["downstream"] = contract.account.registry.below(contract.id)
    with if_readable("the halted executions"):
        report["halted_executions"] = _halted(contract)
    with if_readable("the history"):
        report["history"] = [_entry(entry) for entry in islice(contract.gate.news(), history)]
        scores = contract.gate.scores(_SCORES_IN_TREND)
        report["score_trend"] = [{"at": at.isoformat(), "score": score} for at, score in scores]
    return report | {"next_steps": list(dict.fromkeys(_next_steps(contract, status, state, report)))}


def _identity(contract: DeployedContract) -> Json:
    registration = contract.registration
    return {
        "format": reports.REPORT_FORMAT,
        "contract": contract.name,
        "gate_id": contract.id,
        "kind": registration.kind,
        "subject": registration.settings.subject,
        "stack": registration.stack,
        "on_failure": registration.on_failure,
        "enforced": registration.settings.enforce,
        "owners": codec.encode(registration.owners),
        "upstream": list(registration.depends_on),
        "follows_upstream": bool(registration.follows),
    }


def _records(contracts: Sequence[DeployedContract]) -> dict[str, GateRecord]:
    """Reads the records hub by hub, where the caller is allowed to read them in batches."""
    by_table = defaultdict(list)
    for contract in contracts:
        by_table[contract.registration.gate_table].append(contract)

    def of_hub(group: list[DeployedContract]) -> dict[str, GateRecord]:
        with suppress(ClientError):
            return group[0].gate.table.load_many([contract.id for contract in group])
        return {}

    return {
        gate_id: record
        for found in in_parallel(of_hub, by_table.values())
        for gate_id, record in found.items()
    }


def _summary_if_readable(contract: DeployedContract) -> Json:
    try:
        record = contract.gate.record()
        return summary(contract, record, contract.gate.status(record))
    except ClientError as error:
        unknown = {"gate": "unknown", "reason": "unreadable", "explanation": contract.account.explain(error)}
        return (
            _identity(contract)
            | unknown
            | reports.verdict_report(None)
            | {"closed_by": [], "age_seconds": None, "paused": None}
        )


def _overrides(contract: DeployedContract, record: GateRecord, state: GateState) -> Iterator[Json]:
    for override in record.decisions.overrides:
        if override.active(contract.gate.clock()):
            fields = {key: value for key, value in codec.encode(override).items() if key not in _INTERNAL}
            has_ended = override.kind == "open" and is_overtaken(override, state, contract.gate.settings)
            yield fields | {"overtaken": has_ended}


def _landed_breaches(state: GateState) -> Iterator[Json]:
    for breach in state.landed_breaches:
        yield {
            "batch_id": breach.batch_id,
            "run_id": breach.run_id,
            "at": breach.at.isoformat(),
            "rows": breach.rows_loaded,
            "predicate": WHOLE_TABLE if breach.terms and not breach.predicate else breach.predicate,
            "rules": [failed.rule for failed in breach.failed_rules if failed.closes],
            "files": list(breach.files),
            "file_count": breach.file_count,
            "loading": state.is_running(breach.run_id),
            "earlier_batches": breach.earlier_batches,
        }


def _waiting(contract: DeployedContract, kind: row_tables.RowTableKind) -> Json | None:
    table = row_tables.of(contract, kind)
    return {"table": table.name, "rows": table.count()} if table else None


def _halted(contract: DeployedContract) -> list[Json]:
    stops = sorted(Executions(contract.gate).stops(), key=lambda stop: stop.at, reverse=True)
    halts = contract.account.registry.halts(contract.id) if stops else []
    if any(_is_another_accounts(contract, stop.execution_arn) for stop in stops):
        halts += SharedHalts(contract.gate).all()
    resumed = {halt.state_machine_arn for halt in halts if halt.resume}
    return [
        {
            "execution_arn": stop.execution_arn,
            "state_machine_arn": stop.state_machine_arn,
            "stopped_at": stop.at.isoformat(),
            "resumes": stop.state_machine_arn in resumed,
        }
        for stop in stops
    ]


def _is_another_accounts(contract: DeployedContract, arn: str) -> bool:
    return account_of(arn) != account_of(contract.account.caller)


def _entry(entry: HistoryEntry) -> Json:
    return {
        "revision": entry.revision,
        "at": entry.at.isoformat(),
        "change": entry.change,
        **reports.gate_report(entry.open, entry.reason, entry.explanation),
        "by": entry.by,
        "note": entry.note,
        "recorded": entry.recorded and reports.verdict_report(entry.recorded),
    }


def _next_steps(
    contract: DeployedContract, status: GateStatus, state: GateState, report: Json
) -> Iterator[str]:
    """Yields the advice that a notice gives, and more on what only `status` has looked up."""
    gate_id = contract.id
    steps = next_steps(contract.registration, status.reason, status.verdict, state.landed_breaches)
    yield from (
        f"To see why it is closed: dqgate status {root}" for root in status.closed_by if "/" not in root
    )
    yield from (step for step in steps if "dqgate status" not in step)
    breaches = [rule for rule in status.failed_rules if rule.severity != "warn" and not rule.waived]
    is_rolled_back = status.verdict and status.verdict.rolled_back_by
    if breaches and status.reason in ("breached", "tolerated") and not is_rolled_back:
        rule = max(breaches, key=lambda rule: rule.closes)
        yield f'If a rule is wrong: dqgate override {gate_id} --waive {rule.id} --for 1d --reason "..."'
    if report["holding"] and report["holding"]["rows"]:
        yield f"To see the held rows: dqgate rows {gate_id} --held"
    for batch in report["earlier_held_batches"][:1]:
        yield f'To load the oldest held batch: dqgate release {gate_id} --batch {batch["batch_id"]} --reason "..."'
        yield f'To drop it: dqgate discard {gate_id} --batch {batch["batch_id"]} --reason "..."'
    if report["quarantine"] and report["quarantine"]["rows"]:
        yield f"To see the quarantined rows: dqgate rows {gate_id}"
        if "replay" in contract.runner.commands:
            yield f'Once the rules or their references are mended: dqgate replay {gate_id} --reason "..."'
    for arn in (stop["execution_arn"] for stop in report["halted_executions"] if not stop["resumes"]):
        if _is_another_accounts(contract, arn):
            yield f"Once the gate is open, ask account {account_of(arn)} to redrive its halted executions."
        else:
            yield f"Once the gate is open, to redrive the halted executions: dqgate resume {gate_id}"
    if report["paused"]:
        yield f"To restart scheduled runs: dqgate pause {gate_id} --clear"
