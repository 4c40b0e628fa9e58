"""The manual names every JSON key of the operating commands, and every check of `doctor`."""

import re
from datetime import timedelta

from dqgate.operate.doctor import gate_checks, hub_checks
from dqgate_runtime.gate.executions import Executions
from dqgate_runtime.gate.record import RunFailure
from tests.support import gates
from tests.support.environment import ROOT


def names_in(page, heading):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return set(re.findall(r"`(\w+)`", text.partition(heading)[2]))


def keys(value):
    if isinstance(value, dict):
        return {*value, *keys(list(value.values()))}
    return {key for item in value for key in keys(item)} if isinstance(value, list) else set()


def test_every_check():
    checks = {check.__name__ for check in (*hub_checks.CHECKS, *gate_checks.CHECKS)}

    assert checks - names_in("operating.md", "## Check a deployment") == set()


def test_every_json_key(deployed):
    gate = deployed.orders.gate
    deployed.judge("landed")
    deployed.glue.add_result(deployed.orders, deployed.judge("refused").run_id, observed=["rows"])
    Executions(gate).note_stop("arn:aws:states:us-east-1:123456789012:execution:reports:night", "reports")
    gate.record_failure(RunFailure("jr_9", deployed.clock() + timedelta(seconds=1), "failed"))
    gates.begin(gate)
    deployed.clock.advance(minutes=1)

    lines = (
        "override orders --close --reason x -y",
        "pause orders --for 1h",
        "status orders",
        "anomalies",
        "anomalies orders --exclude jr_",
    )
    printed = [deployed.run(f"{line} --format json").json for line in lines]

    assert keys(printed) - names_in("formats.md", "# Formats") == set()
