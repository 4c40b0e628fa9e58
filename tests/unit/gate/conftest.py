import pytest

from tests.unit.gate.world import World


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setenv("TOPIC_ARN", "notices")
    monkeypatch.setattr("dqgate_lambda.halting._THREADS", 1)  # so that a seed gives one history
    return World()
