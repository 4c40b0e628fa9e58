"""`dqgate rollback`, with a stand-in for the job. tests/job has what the real one does."""

import pytest

from dqgate_runtime.gate import rollbacks
from tests.support import gates


@pytest.fixture
def job(deployed):
    def carry_out(run):
        gate = deployed.orders.gate
        command, started = (
            gate.record().pending_command(run["Arguments"]["--order"]),
            gates.begin(gate, run["Id"]),
        )
        refusal = (
            rollbacks.as_refusal(gate.state().verdict, command, started, 10) if command.batches else None
        )
        gate.complete_rollback(
            started, command, batch_ids=command.batches, refusal=refusal, note="Rolled back."
        )
        run["JobRunState"] = "SUCCEEDED"

    deployed.glue.on_poll = carry_out
    return deployed.glue


def test_it_takes_the_landed_breaches_after_a_preview_and_the_history_says_who_did(deployed, job):
    first, second = (
        deployed.judge("landed", files=(f"s3://lake/in/{day}.csv",), file_count=1) for day in "12"
    )
    before = deployed.run("status orders").words

    declined = deployed.run("rollback orders --reason celsius", answer="n")
    assert (declined.code, job.sent("StartJobRun")) == (3, [])
    result = deployed.run("rollback orders --reason celsius", answer="y")

    assert "from s3://lake/in/2.csv from s3://lake/in/1.csv" in before
    assert f"dqgate rollback {deployed.orders.id} --reason" in before
    assert f"This takes batch {first.batch_id}, {second.batch_id} (20 rows) out of" in result.words
    assert "The gate will stay closed. The batch was rolled back by" in result.words
    assert (result.code, deployed.orders.gate.state().landed_breaches) == (0, ())
    decided = [(entry.change, entry.note) for entry in deployed.history() if entry.by]
    assert decided == [("order_rollback", "celsius"), ("rollback", "Rolled back.")]


def test_a_batch_that_passed_has_to_be_named_and_closes_the_gate(deployed, job):
    verdict = deployed.judge("pass")

    unnamed = deployed.run("rollback orders --reason x --yes")
    mistyped = deployed.run("rollback orders --batch nope --reason x --yes")
    named = deployed.run(f"rollback orders --batch {verdict.run_id} --reason x", answer="y")

    assert (unnamed.code, mistyped.code) == (2, 2)
    assert "name it with --batch" in unnamed.words and "has judged no batch nope" in mistyped.words
    assert "The gate will close" in named.words
    assert deployed.orders.gate.record().decisions.command.batches == (verdict.batch_id,)


def test_a_gate_that_loaded_since_a_rollback_above_is_closed_until_its_own(deployed, job):
    since, gate = deployed.judge("pass").at, deployed.orders.gate
    gate.note_rollback_above("bronze", since, by="ana", reason="celsius")
    deployed.judge("pass")

    shown = deployed.run("status orders")
    deployed.run("rollback orders --reason celsius --yes")

    assert (shown.code, "gate bronze has rolled back" in shown.words) == (1, True)
    assert (gate.record().decisions.command.since, gate.status().open) == (since, True)


def test_only_a_gatekeeper_may_and_only_where_dqgate_writes_the_target(deployed, job):
    deployed.judge("landed")

    denied = deployed.run("rollback orders --reason x --yes", role="RunnerOfOrders", may_be_denied=True)
    of_table = deployed.run("rollback customers --reason x --yes", role="GatekeeperOfAll")

    assert (of_table.code, job.sent("StartJobRun")) == (2, [])
    assert denied.code != 0 and "grant_override()" in denied.words
    assert "has no batch to roll back" in of_table.words
