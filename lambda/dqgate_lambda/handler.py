"""The entry point for everything that happens to a hub: events, gate changes and its schedule."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

from dqgate_lambda import downstream, glue_events, succession, sweep
from dqgate_lambda.halting.stopping import halt_newcomer
from dqgate_lambda.reconcile import reconcile
from dqgate_lambda.runners import hub_runner, starting
from dqgate_lambda.services import LambdaContext, Services, do_all, services_for
from dqgate_lambda.workflow import prepare_for_consumer
from dqgate_runtime.errors import InputError


def handle(event: Mapping[str, Any], context: LambdaContext | None) -> bool | None:
    return dispatch(services_for(context), event)


def dispatch(services: Services, event: Mapping[str, Any]) -> bool | None:
    match event:
        case {"Records": records}:
            changed = dict.fromkeys(record["dynamodb"]["Keys"]["pk"]["S"] for record in records)
            # Read fresh, or two functions on either side of a deployment would keep undoing each other's entry.
            contracts = filter(None, (services.contract(gate_id, fresh=True) for gate_id in changed))
            do_all(partial(step, contract) for contract in contracts for step in (downstream.wake, reconcile))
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
        case {"action": "data_changed", "gate": gate_id, "event": data_event}:
            if contract := services.contract(gate_id):
                hub_runner(contract).note_data_event(data_event)
        case {"action": "consumer_asks", "gate": gate_id, "asked_at": asked_at}:
            if contract := services.contract(gate_id):
                return prepare_for_consumer(contract, asked_at and datetime.fromisoformat(asked_at))
        case {"action": "catch_up", "gate": gate_id}:
            if contract := services.contract(gate_id):
                hub_runner(contract).catch_up()
        case {"action": "seek_verdict", "gate": gate_id, "asked_at": asked_at}:
            if contract := services.contract(gate_id):
                return hub_runner(contract).seek_verdict(asked_at and datetime.fromisoformat(asked_at))
        case {"action": "sweep"}:
            sweep.sweep(services)
        case {"action": "start", "gate": gate_id}:
            if contract := services.contract(gate_id):
                starting.request_run(contract)
        case {"action": "upstream_changed", "gate": gate_id}:
            if contract := services.contract(gate_id):
                downstream.follow_upstream(contract)
        case {"action": "poll", "gate": gate_id}:
            if contract := services.contract(gate_id):
                do_all([hub_runner(contract).catch_up, partial(reconcile, contract)])
        case {"action": "execution_started", "gate": gate_id, "execution": execution_arn}:
            if contract := services.contract(gate_id):
                halt_newcomer(contract, execution_arn)
        case _:
            raise InputError(f"The hub does not know an event with the keys {sorted(event)}.")
    return None
