"""What a release stored must open whole in every later one. Add a file for a new format; never edit these."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from dqgate_runtime import codec
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import format_1
from dqgate_runtime.gate.record import Decisions, GateRecord, GateSettings, HistoryEntry
from dqgate_runtime.gate.registry import GateRegistration, HaltRegistration, HubRegistration
from dqgate_runtime.gate.status import read
from dqgate_runtime.plan import Plan, PlanRule
from tests.unit.gate.world import WHO

STORED = json.loads((Path(__file__).parent / "stored" / "format-1.json").read_text(encoding="utf-8"))
# One gate of each shape that the releases wrote in random histories, with how the release itself read it.
GATES = list(
    map(json.loads, (Path(__file__).parent / "stored" / "format-1-gates.jsonl").read_text().splitlines())
)
KINDS = {
    "Plan": Plan,
    "Entry": HistoryEntry,
    "GateRegistration": GateRegistration,
    "HaltRegistration": HaltRegistration,
    "HubRegistration": HubRegistration,
}


def keeps(new, old):
    """Whether all that `old` holds is in `new`, which may hold more."""
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(keeps(*pair) for pair in zip(new, old, strict=True))
    return new == old


@pytest.mark.parametrize("name", KINDS)
def test_format_1_opens_whole(name):
    kind, stored = KINDS[name], STORED[name]
    assert keeps(codec.encode(codec.decode(kind, stored | {"a_later_key": 1})), stored)


def test_a_stored_gate_reads_as_it_did():
    stored, now = STORED["Record"], datetime(2026, 3, 2, 3, 30, tzinfo=UTC)
    record = GateRecord(
        format_1.upgraded(stored["state"], 7, (), "it"), codec.decode(Decisions, stored["decisions"])
    )
    assert read(record, GateSettings(), now).reason == "breach_landed"
    assert record.waived(now) == {PlanRule('IsComplete "id"').id}
    assert keeps(codec.encode(record.decisions), stored["decisions"])


@pytest.mark.parametrize("stored", GATES, ids=lambda stored: stored["reads"][1])
def test_the_upgrade_changes_no_gates_reading(world, stored):
    world.clock.now = datetime.fromisoformat(stored["now"])
    gate = world.deploy("halt_downstream", table=stored["table"] or None, enforce=stored["enforce"]).gate
    items = world.cloud.partitions["gates", "orders"]
    items |= {item["sk"]["S"]: item | {"pk": {"S": "orders"}} for item in stored["items"]}
    for expected_format in ("1", "2"):
        status = gate.status()
        assert [status.open, status.reason, status.explanation] == stored["reads"]
        assert set(stored["landed"]) <= {breach.run_id for breach in gate.state().landed_breaches}
        assert items["gate"]["format"]["N"] == expected_format
        gate.pause(world.clock().replace(year=2030), **WHO)


def test_a_migrated_table_is_held_to_the_terms_of_the_upgrade_and_judged_again_once(world):
    stored = next(gate for gate in GATES if gate["table"] and gate["reads"][1] == "passed")
    world.clock.now = datetime.fromisoformat(stored["now"]) + timedelta(hours=1)
    table = world.deploy("halt_downstream", table=stored["table"])
    world.cloud.partitions["gates", "orders"]["gate"] = stored["items"][0] | {"pk": {"S": "orders"}}
    world.sweep()
    assert (table.reads[1], world.cloud.asked_of_evaluator) == ("passed", ["orders"])
    assert world.deploy("halt_downstream", table=stored["table"], strict=True).reads[1] == "unjudged"


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([], "`state` must be an object"),
        ({"closings": True}, "`state.closings` must be a whole number"),
        ({"inherited": "false"}, "`state.inherited` must be true or false"),
        ({"holds": [{"cause": "change", "origin": ""}]}, "`state.holds[0].at` is missing"),
        ({"holds": [{"cause": "change", "origin": "", "at": "noon"}]}, "`state.holds[0].at` must be a time"),
        (
            {"verdict": STORED["Record"]["state"]["verdict"] | {"status": "fine"}},
            "must be one of passed, warned",
        ),
    ],
)
def test_a_damaged_record_is_refused_with_the_key_at_fault(state, message):
    with pytest.raises(InputError, match=re.escape(message)):
        codec.decode(GateRecord, {"state": state})


def test_a_newer_format_is_refused_and_not_misread():
    with pytest.raises(InputError, match=r"format 2.*Upgrade dqgate"):
        Plan.from_json(json.dumps(STORED["Plan"] | {"format": 2}))
