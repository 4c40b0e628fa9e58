from datetime import timedelta

import pytest

from dqgate_runtime import GateClosed
from dqgate_runtime.gate.executions import Executions
from tests.support import iam
from tests.support.gates import run_to_verdict


def interrupt_next_write(gate, interruption):
    """Lets another writer in between the gate's next read and its write."""
    original = gate.table.transact

    def transact(*items):
        gate.table.transact = original
        interruption()
        return original(*items)

    gate.table.transact = transact


def test_a_write_that_loses_a_race_is_made_anew_and_the_history_has_no_gap(hub):
    gate = hub.gate("orders")
    interrupt_next_write(gate, lambda: gate.override("close", by="on-call", reason="audit", expires_at=None))
    run_to_verdict(gate, "pass")
    history = [(entry.revision, entry.change) for entry in gate.table.history(gate.id)]
    assert history == [(1, "override_close"), (2, "begin_run"), (3, "record_verdict")]
    assert gate.status().reason == "closed_by_hand"


def test_an_execution_is_not_let_past_a_gate_that_closes_as_it_asks(hub):
    gate = hub.gate("orders")
    run_to_verdict(gate, "pass")
    interrupt_next_write(gate, lambda: run_to_verdict(gate, "refused"))
    assert not Executions(gate).admit("an-execution").open
    assert not Executions(gate).progress("an-execution").passed


def test_those_who_wait_at_a_closed_gate_do_not_contend_with_the_run_that_will_open_it(hub):
    with pytest.raises(GateClosed):
        hub.ask("require_open", "orders")
    (transaction,) = hub.made("TransactWriteItems")
    touched = [
        request["Key"]["pk"]["S"] for item in transaction["TransactItems"] for request in item.values()
    ]
    assert touched == [f"{hub.gate('orders').id}#places"]


@pytest.mark.parametrize("role", ["OrdersRole", "DqgateHubHandlerRole", "DqgateHubWorkflowHandlerRole"])
def test_neither_the_job_nor_the_hub_can_override(hub, role):
    gate, calls = hub.gate("orders"), []
    statements = hub.assembly.statements(hub.assembly.one("AWS::IAM::Role", role).arn)
    iam.record_calls(gate.table.dynamodb.meta.events, calls)
    run_to_verdict(gate, "refused")
    assert iam.denied(statements, calls) == []
    gate.override("open", by="me", reason="because", expires_at=hub.clock() + timedelta(hours=1))
    assert [request.action for request in iam.denied(statements, calls)] == ["dynamodb:UpdateItem"]
