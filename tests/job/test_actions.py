"""Every action against every sort of batch. What is expected is the table of actions in the README."""

from itertools import takewhile

import pytest

from dqgate_runtime.aws import S3Uri
from tests.job.orders import DECLARED, HAS_ID, HAS_NOTE, NOT_NEGATIVE, SMALL_MEAN, csv, good, orders

IN_ERROR = 'CustomSql "SELECT max(nowhere) FROM primary" > 0'
# The third row of each batch, and the rule that fails.
CASES = {
    "clean": ("3,10,ok", None),
    "row breach": ("3,-4711.5,private", NOT_NEGATIVE),
    "dataset breach": ("3,94711,private", SMALL_MEAN),
    "warning": ("3,10,", HAS_NOTE),
    "critical": (",4711e-3,private", HAS_ID),
    "rule in error": ("3,10,private", IN_ERROR),
}
LOADS, CLOSES, SPLITS, HOLDS, REFUSES, BRANCHES = "loads", "closes", "splits", "holds", "refuses", "branches"
EXPECTED = {
    # clean, row breach, dataset breach, warning, critical, rule in error
    "continue": (LOADS, LOADS, LOADS, LOADS, HOLDS, LOADS),
    "halt_downstream": (LOADS, CLOSES, CLOSES, LOADS, HOLDS, CLOSES),
    "fail_without_loading": (LOADS, REFUSES, REFUSES, LOADS, REFUSES, REFUSES),
    "fail_after_loading": (LOADS, HOLDS, HOLDS, LOADS, HOLDS, HOLDS),
    "quarantine": (LOADS, SPLITS, HOLDS, LOADS, HOLDS, HOLDS),
    "write_audit_publish": (LOADS, BRANCHES, BRANCHES, LOADS, BRANCHES, BRANCHES),
}
MATRIX = [
    pytest.param(action, case, fate, "Iceberg", id=f"{action}-{case}")
    for action, fates in EXPECTED.items()
    for case, fate in zip(CASES, fates, strict=True)
]
INTO_FILES = [
    pytest.param(action, "row breach", fates[1], "Files", id=f"{action}-into files")
    for action, fates in EXPECTED.items()
    if action in ("halt_downstream", "fail_after_loading", "quarantine")
]


@pytest.mark.parametrize(("action", "case", "fate", "into"), MATRIX + INTO_FILES)
def test_an_action_keeps_its_promise(deploy, action, case, fate, into):
    third_row, failed_rule = CASES[case]
    pipeline = deploy(
        orders(action, *([IN_ERROR] if failed_rule == IN_ERROR else []), columns=DECLARED), into=into
    )
    pipeline.put("a.csv", csv(*good(1, 2), third_row))
    everything = [1, 2, None if case == "critical" else 3]

    run = pipeline.run()

    landed = {LOADS: everything, CLOSES: everything, SPLITS: [1, 2]}.get(fate, [])
    assert pipeline.ids() == landed, pipeline.own(f"errors/{run.id}.txt")
    assert pipeline.ids("quarantine") == ([3] if fate == SPLITS else [])
    assert pipeline.ids("holding") == (everything if fate in (HOLDS, BRANCHES) else [])
    if into == "Iceberg":
        on_branches = [len(pipeline.rows(branch=name)) for name in pipeline.branches()]
        assert on_branches == ([3] if fate == BRANCHES else [])
    if fate == REFUSES:
        assert not pipeline.table().exists()

    if fate == CLOSES:  # between taking the lease and writing the first row
        folder = S3Uri.parse(pipeline.deployment.target.uri).key
        writing = (call for call in run.calls if not call[1].startswith(("Get", "Head", "List")))
        before_rows = takewhile(lambda call: not str(call[2].get("Key")).startswith(folder), writing)
        assert [call[1] for call in before_rows].count("TransactWriteItems") == 2

    status = pipeline.gate.status()
    expected = {"clean": "passed", "warning": "warned"}.get(case, "breached")
    assert (status.open, status.verdict.status) == (fate in (LOADS, SPLITS), expected)
    assert pipeline.gate.record().state.lease is None
    if landed:
        assert run.failure is None
    else:
        assert run.failure.startswith("ContractBreached: Contract orders is breached")
        assert failed_rule in run.failure

    (verdict,) = pipeline.rows("verdicts")
    assert (verdict["status"], verdict["rows_total"], verdict["rows_loaded"]) == (expected, 3, len(landed))
    failed = {
        row["rule"]: row["outcome"] for row in pipeline.rows("rule_results") if row["outcome"] != "Passed"
    }
    assert failed == ({failed_rule: "Error" if failed_rule == IN_ERROR else "Failed"} if failed_rule else {})
    told = (
        run.log
        + str(run.failure)
        + str([call for call in run.calls if call[0] in ("dynamodb", "monitoring")])
    )
    assert "private" not in told
    assert "4711." not in told
