"""`dqgate rollback`, with a stand-in for the job. tests/job has what the real one does."""

import json
from dataclasses import replace

import pytest

from dqgate.operate import rollback
from dqgate_runtime import codec, names
from dqgate_runtime.gate import chain, rollbacks
from dqgate_runtime.gate.record import Rollback, Upstream
from dqgate_runtime.gate.registry import TeamJobSettings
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


@pytest.fixture
def below(deployed, monkeypatch):
    """Two contracts below orders, each of which has passed."""
    contracts = []
    for name in ("silver", "idle"):
        settings = replace(deployed.orders.gate.settings, subject=f"sales.{name}")
        registration = replace(deployed.orders.registration, gate_id=name, contract=name, terms=settings)
        contracts.append(contract := follow_orders(deployed, registration, monkeypatch))
        deployed.judge("pass", contract)
    return contracts


def follow_orders(deployed, registration, monkeypatch, through=None):
    """Registers a contract below orders. The gates above are read as the hub would read them."""
    ssm, gate_id = deployed.account.clients.ssm, registration.gate_id
    above = (through or deployed.orders).id
    registration = replace(registration, depends_on=(above,), chain_function="hub")
    edge = f"{names.below_path(above)}/{gate_id}"
    ssm.put_parameter(Name=names.gate_parameter(gate_id), Value=codec.dumps(registration), Type="String")
    ssm.put_parameter(Name=edge, Value=json.dumps({"gate_id": gate_id}), Type="String")
    monkeypatch.setattr(
        chain, "ask_hub", lambda *_: chain.Chain(deployed.account.clients).above(registration)
    )
    contract = deployed.account.find(gate_id)
    contract.gate.clock = deployed.clock
    return contract


def reasons(contracts):
    return [contract.gate.status().reason for contract in contracts]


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
    gate.hear_of_rollbacks(Upstream(rollbacks=(Rollback("bronze", since, deployed.clock()),)))
    deployed.judge("pass")

    shown = deployed.run("status orders")
    deployed.run("rollback orders --reason celsius --yes")

    assert (shown.code, "gate bronze has rolled back" in shown.words) == (1, True)
    assert (gate.record().decisions.command.since, gate.status().open) == (since, True)


def test_an_interrupted_rollback_below_one_above_goes_on_where_it_stopped(deployed, job, below, monkeypatch):
    since, gate, silver = deployed.judge("pass").at, deployed.orders.gate, below[0]
    deployed.judge("pass", silver)
    gate.hear_of_rollbacks(Upstream(rollbacks=(Rollback("bronze", since, deployed.clock()),)))
    deployed.run("rollback orders --reason x --yes", role="GatekeeperOfAll")
    asked = []
    monkeypatch.setattr(rollback, "roll_back_below", lambda jobs, *_: asked.extend(jobs) or ())

    result = deployed.run("rollback orders --downstream --reason x --yes", role="GatekeeperOfAll")

    assert (result.code, [contract.id for contract in asked]) == (0, ["silver"])
    assert "rolled back already" in result.words and len(job.sent("StartJobRun")) == 1


def test_a_repeated_rollback_reaches_past_a_contract_that_it_has_rolled_back(deployed, below, monkeypatch):
    silver, settings = below[0], replace(below[0].gate.settings, subject="sales.gold")
    registration = replace(silver.registration, gate_id="gold", contract="gold", terms=settings)
    gold = follow_orders(deployed, registration, monkeypatch, through=silver)
    since = deployed.judge("pass").at
    deployed.judge("pass", gold)
    command = silver.gate.give_command("rollback", by="ana", reason="x", since=since)
    silver.gate.complete_rollback(gates.begin(silver.gate, "jr_silver"), command, batch_ids=["taken"])

    reached = rollback.contracts_reached(deployed.orders, since, downstream=True)

    assert [contract.id for contract in reached] == ["gold"]


def test_a_teams_job_below_is_told_to_build_its_table_again(deployed, job, monkeypatch):
    registration = replace(
        deployed.orders.registration, gate_id="mart", kind="job", team_job=TeamJobSettings("nightly", 60)
    )
    terms = replace(deployed.orders.gate.settings, subject=f"{names.JOB_SUBJECT}nightly")
    mart = follow_orders(deployed, replace(registration, terms=terms), monkeypatch)
    deployed.judge("landed")
    deployed.judge("pass", mart)

    result = deployed.run("rollback orders --downstream --reason x --yes", role="GatekeeperOfAll")

    assert (result.code, reasons([mart])) == (0, ["breach_landed"])
    assert "Build its table again once those above are open, then: dqgate release mart" in result.words


@pytest.mark.parametrize("role", ["GatekeeperOfOrders", "GatekeeperOfAll"])
def test_a_gate_below_that_has_loaded_the_rows_closes_whatever_the_caller_may_do(deployed, job, below, role):
    batch = deployed.judge("pass").batch_id
    deployed.judge("pass", below[0])

    line = f"rollback orders --batch {batch} --reason celsius"
    result = deployed.run(line, role=role, answer="y", may_be_denied=role == "GatekeeperOfOrders")

    assert (result.code, reasons(below)) == (0, ["breach_landed", "upstream_closed"])
    if role == "GatekeeperOfAll":
        assert "It also closes silver," in result.words and "dqgate rollback silver" in result.words


def test_a_batch_that_was_released_and_is_rolled_back_again_closes_the_gates_below_again(
    deployed, job, below
):
    gate, batch = deployed.orders.gate, deployed.judge("pass").batch_id
    line = f"rollback orders --batch {batch} --reason celsius --yes"
    deployed.run(line, role="GatekeeperOfAll")
    below[0].gate.note_time_passing()
    gate.complete_command(
        gates.begin(gate, "jr_release"), gate.give_command("release", by="ana", reason="fine")
    )
    deployed.judge("pass", below[0])
    assert reasons(below) == ["passed"] * 2

    deployed.run(line, role="GatekeeperOfAll")
    deployed.judge("pass")

    assert reasons(below) == ["breach_landed", "passed"]


def test_a_command_that_finds_its_batches_gone_closes_no_gate_a_second_time(deployed, job, below):
    gate, verdict = deployed.orders.gate, deployed.judge("pass")
    deployed.run(f"rollback orders --batch {verdict.batch_id} --reason x --yes", role="GatekeeperOfAll")
    below[0].gate.note_time_passing()
    deployed.judge("pass")
    deployed.judge("pass", below[0])

    again = gate.give_command(
        "rollback", by="ana", reason="x", batches=[verdict.batch_id], landed_at=verdict.at
    )
    gate.complete_rollback(gates.begin(gate, "jr_again"), again, batch_ids=again.batches, were_gone=True)

    assert reasons(below) == ["passed"] * 2


def test_a_gate_below_is_released_only_once_it_has_loaded_what_lands_again_above(deployed, job, below):
    batch, silver = deployed.judge("pass").batch_id, below[0]
    deployed.judge("pass", silver)
    deployed.run(f"rollback orders --batch {batch} --reason x --yes", role="GatekeeperOfAll")
    release = "release silver --reason mended --yes"

    shown = deployed.run("status silver", role="GatekeeperOfAll")
    while_closed = deployed.run(release, role="GatekeeperOfAll")
    deployed.judge("pass")
    before_its_run = deployed.run(release, role="GatekeeperOfAll")
    deployed.judge("pass", silver)
    after_its_run = deployed.run(release, role="GatekeeperOfAll")

    assert "dqgate rollback silver --downstream" in shown.words and "--landed" not in shown.words
    assert [result.code for result in (while_closed, before_its_run, after_its_run)] == [2, 2, 0]
    assert "dqgate run silver" in before_its_run.words and silver.gate.status().open


def test_a_table_that_was_built_again_before_the_rows_above_were_deleted_closes_again(
    deployed, job, below, monkeypatch
):
    silver, registration = below[0], replace(deployed.customers.registration, gate_id="mart")
    mart = follow_orders(deployed, registration, monkeypatch, through=silver)
    gates_by_id, clients = {one.id: one.registration for one in (*below, mart)}, deployed.account.clients
    monkeypatch.setattr(chain, "ask_hub", lambda *asked: chain.Chain(clients).above(gates_by_id[asked[2]]))
    batch = deployed.judge("pass").batch_id
    deployed.judge("pass", silver)
    deployed.judge("pass", mart)
    deployed.run(f"rollback orders --batch {batch} --reason x --yes", role="GatekeeperOfAll")
    deployed.judge("pass")

    assert deployed.run("release mart --reason rebuilt --yes", role="GatekeeperOfAll").code == 0
    deployed.judge("pass", silver)
    assert deployed.run("release silver --reason deleted --yes", role="GatekeeperOfAll").code == 0

    assert reasons([silver, mart]) == ["passed", "breach_landed"]


def test_a_table_that_was_built_behind_the_closed_gate_stays_closed_until_a_release(
    deployed, job, monkeypatch
):
    table = follow_orders(deployed, replace(deployed.customers.registration, gate_id="mart"), monkeypatch)
    deployed.judge("landed")
    deployed.judge("pass", table)

    result = deployed.run("rollback orders --downstream --reason x --yes", role="GatekeeperOfAll")
    deployed.judge("pass")
    deployed.judge("pass", table)

    assert (result.code, reasons([table])) == (0, ["breach_landed"])
    assert "dqgate release mart" in result.words
    deployed.run("release mart --reason rebuilt --yes", role="GatekeeperOfAll")
    assert table.gate.status().open


@pytest.mark.parametrize("has_reopened", [False, True])
def test_a_build_that_ends_after_the_rollback_closes_its_table_unless_the_gate_above_had_reopened(
    deployed, job, monkeypatch, has_reopened
):
    table = follow_orders(deployed, replace(deployed.customers.registration, gate_id="mart"), monkeypatch)
    deployed.judge("pass", table)
    batch = deployed.judge("pass").batch_id
    deployed.run(f"rollback orders --batch {batch} --reason x --yes", role="GatekeeperOfAll")
    table.gate.note_time_passing()
    if has_reopened:
        deployed.judge("pass")
        table.gate.note_time_passing()

    deployed.clock.advance(minutes=5)
    table.gate.note_change(deployed.clock(), "The table changed")
    deployed.judge("pass")
    deployed.judge("pass", table)

    status = table.gate.status()
    assert (status.open, bool(status.rollbacks)) == (has_reopened, not has_reopened)


def test_a_release_names_the_gates_below_that_may_have_the_rows(deployed, below):
    deployed.judge("landed")
    deployed.judge("pass", below[0])

    result = deployed.run("release orders --reason deleted", answer="n", role="GatekeeperOfAll")

    assert ". silver may have those rows too" in result.words and "idle" not in result.words


def test_a_gate_below_learns_when_rows_that_had_passed_were_rolled_back(deployed, job, below):
    batch = deployed.judge("pass").batch_id
    assert below[0].gate.read_upstream(None).mended_at is None
    deployed.run(f"rollback orders --batch {batch} --reason x --yes", role="GatekeeperOfAll")
    assert below[0].gate.read_upstream(None).mended_at == deployed.orders.gate.state().rollbacks[0].at


def test_a_rollback_that_the_job_refuses_leaves_the_gates_below_open(deployed, job, below):
    batch, gate = deployed.judge("pass").batch_id, deployed.orders.gate
    deployed.judge("pass", below[0])

    def refuse(run):
        gate.end_run(gates.begin(gate, run["Id"]), recovered=False, note="It was compacted.")
        run["JobRunState"] = "FAILED"

    job.on_poll = refuse
    result = deployed.run(f"rollback orders --batch {batch} --reason x --yes", role="GatekeeperOfAll")

    assert (result.code, reasons(below)) == (3, ["passed"] * 2)
    assert "silver may have those rows too" in result.words


def test_only_a_gatekeeper_may_and_only_where_dqgate_writes_the_target(deployed, job):
    deployed.judge("landed")

    denied = deployed.run("rollback orders --reason x --yes", role="RunnerOfOrders", may_be_denied=True)
    of_table = deployed.run("rollback customers --reason x --yes", role="GatekeeperOfAll")

    assert (of_table.code, job.sent("StartJobRun")) == (2, [])
    assert denied.code != 0 and "grant_override()" in denied.words
    assert "has no batch to roll back" in of_table.words


def test_lost_rows_keep_the_gate_closed_until_a_release_and_cannot_be_rolled_back(deployed, job):
    gate = deployed.orders.gate
    batch, run = deployed.judge("pass").batch_id, gates.begin(gate, "jr_noticing")
    gate.note_undone(run, batch, [])
    assert gate.status().reason == "unjudged"
    gate.note_undone(run, batch, ["s3://lake/in/gone.csv"])
    gate.end_idle_run(run)
    deployed.judge("pass")

    shown, rollback = deployed.run("status orders"), deployed.run("rollback orders --reason x --yes")
    released = deployed.run("release orders --reason x --yes")

    assert "The target has lost rows" in shown.words and "from s3://lake/in/gone.csv" in shown.words
    assert (shown.code, "dqgate rollback" in shown.words, rollback.code) == (1, False, 2)
    assert (released.code, gate.status().open) == (0, True)
