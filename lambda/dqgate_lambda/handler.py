"""The entry point for everything that happens to a hub: events, gate changes and its schedule."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

from dqgate_lambda import chains, glue_events, succession, sweep
from dqgate_lambda.halting import halt_newcomer
from dqgate_lambda.reconcile import reconcile
from dqgate_lambda.runners import hub_runner, starting
from dqgate_lambda.services import HubContract, LambdaContext, Services, do_all, services_for
from dqgate_runtime.errors import InputError


def handle(event: Mapping[str, Any], context: LambdaContext | None) -> bool | None:
    return dispatch(services_for(context), event)


def dispatch(services: Services, event: Mapping[str, Any]) -> bool | None:
    match event:
        case {"Records": records}:
            changed = dict.fromkeys(record["dynamodb"]["Keys"]["pk"]["S"] for record in records)
            # Read fresh, or two functions on either side of a deployment would keep undoing each other's entry.
            contracts = filter(None, (services.contract(gate_id, fresh=True) for gate_id in changed))
            do_all(partial(step, contract) for contract in contracts for step in (chains.wake, reconcile))
        case {"detail-type": "Data Quality Evaluation Results Available"}:
            glue_events.on_evaluation(services, event)
        case {"detail-type": "Glue Job State Change"}:
            glue_events.on_job_ended(services, event)
        case {"detail-type": "Glue Data Catalog Database State Change"}:
            glue_events.on_tables_dropped(services, event)
        case {"detail-type": "Parameter Store Change"}:
            do_all(
                partial(reconcile, contract)
                for contract in succession.on_registration_changed(services, event)
            )
        case {"action": "sweep"}:
            sweep.sweep(services)
        case {"action": _, "gate": gate_id}:
            contract = services.contract(gate_id)
            return _act_on(contract, event) if contract else None
        case _:
            raise _unknown(event)
    return None


def _act_on(contract: HubContract, event: Mapping[str, Any]) -> bool | None:
    """Carries out an action on one gate. Those of a consumer return whether a verdict is on its way."""
    runner = hub_runner(contract)
    asked_at = datetime.fromisoformat(event["asked_at"]) if event.get("asked_at") else None
    match event["action"]:
        case "data_changed":
            runner.note_data_event(event["event"])
        case "consumer_asks":
            consumer = chains.Consumer(contract, asked_at)
            consumer.catch_up()
            return consumer.seek_verdicts()
        case "catch_up":
            runner.catch_up()
        case "seek_verdict":
            return runner.seek_verdict(asked_at)
        case "start":
            starting.request_run(contract)
        case "upstream_changed":
            chains.follow_upstream(contract)
        case "poll":
            do_all([runner.catch_up, partial(reconcile, contract)])
        case "execution_started":
            halt_newcomer(contract, event["execution"])
        case _:
            raise _unknown(event)
    return None


def _unknown(event: Mapping[str, Any]) -> InputError:
    return InputError(f"The hub does not know an event with the keys {sorted(event)}.")
