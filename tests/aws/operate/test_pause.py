from dataclasses import replace
from datetime import timedelta

from dqgate.operate.account import Account
from dqgate_runtime.gate.record import utc_now


def test_a_pause_is_shown_until_it_is_cleared_and_leaves_the_gate_alone(deployed):
    deployed.judge("pass")

    paused = deployed.run("pause orders --for 2h --reason 'month end' --format json")
    assert (paused.code, paused.json["gate"], paused.json["paused"]["reason"]) == (0, "open", "month end")
    assert deployed.orders.gate.record().pause(utc_now() + timedelta(minutes=119))
    assert not deployed.orders.gate.record().pause(utc_now() + timedelta(minutes=121))
    assert "passed, paused" in deployed.run("status").out
    assert f"dqgate pause {deployed.orders.id} --clear" in deployed.run("status orders").out

    assert deployed.run("pause orders --clear --format json").json["paused"] is None
    assert deployed.run("pause orders --clear").out.startswith("There was no pause to end.")


def test_nothing_is_paused_without_a_time_consent_or_the_grant(deployed):
    assert deployed.run("pause orders").code == 2
    assert deployed.run("pause orders --for 1h --clear").code == 2
    assert deployed.run("pause orders --for 1h", answer="n").code == 3
    assert deployed.run("pause orders --for 1h", role="OnCall", may_be_denied=True).code == 2
    assert deployed.history() == []


def test_a_hub_that_would_ignore_the_pause_is_named(deployed, monkeypatch):
    released = replace(deployed.hub, format=1)
    monkeypatch.setattr(Account, "hub", lambda *_: released)

    result = deployed.run("pause orders --for 1h")

    assert (result.code, "Stack Shared was deployed by an older dqgate" in result.err) == (2, True)
