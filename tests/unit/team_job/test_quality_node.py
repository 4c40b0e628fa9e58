"""How the hub reads the result and the ending of a job that is left unchanged."""

from datetime import UTC, datetime

import pytest

from dqgate import Contract, Owners
from dqgate_lambda.runners import quality_node
from dqgate_lambda.runners.script_order import stops_only_before_writing
from dqgate_runtime.glue_results import rule_outcomes
from dqgate_runtime.runners import RunInfo

ID, PRICE, COUNT = 'IsComplete "id"', 'ColumnValues "price" > 0', "RowCount > 2"


def verdict_on(failed, *, limit=0.3, counts=None):
    """`failed` has the metrics of each rule that failed."""
    terms = Contract(
        name="parts",
        owners=Owners(gatekeeper="data"),
        on_failure="quarantine",
        max_quarantined=limit,
        rules=[ID, PRICE, COUNT],
    )
    rules = [
        {
            "Description": rule,
            "Result": "FAIL" if rule in failed else "PASS",
            "EvaluatedMetrics": failed.get(rule, {}),
        }
        for rule in (ID, PRICE, COUNT)
    ]
    result = {"RuleResults": rules}
    if counts:
        result["AggregatedMetrics"] = {"TotalRowsFailed": counts[0], "TotalRowsProcessed": counts[1]}
    return quality_node.node_verdict(
        terms.plan(lands_rows=False), rule_outcomes(result), [result], frozenset()
    )


def ids(share):
    return {ID: {"Column.id.Completeness": share}}


PRICES = {PRICE: {"Column.price.ColumnValues.Compliance": 0.8}}
UNMEASURED = {PRICE: {"Column.price.Minimum": -1.0}}


@pytest.mark.parametrize(
    ("failed", "options", "cause"),
    [
        (ids(0.7), {}, None),
        (ids(0.6), {}, "Up to 40.0% of the rows failed"),
        (ids(0.8) | PRICES, {}, "Up to 40.0% of the rows failed"),
        (ids(0.8) | PRICES, {"counts": (2.0, 10.0)}, None),
        (ids(0.8), {"counts": (4.0, 10.0)}, "4 of 10 rows failed"),
        (UNMEASURED, {}, "did not say how many"),
        (UNMEASURED, {"limit": 1}, None),
        (ids(0.0), {"limit": 1}, "No good row"),
        ({COUNT: {}}, {}, "names no rows"),
    ],
)
def test_under_quarantine_the_gate_is_open_only_for_few_enough_bad_rows(failed, options, cause):
    verdict = verdict_on(failed, **options)
    if cause is None:
        assert (verdict.gate, verdict.disposition, verdict.causes) == ("open", "split", ())
    else:
        assert (verdict.gate, verdict.disposition) == ("closed", "load")
        assert cause in verdict.causes[0]
        assert len(verdict.closing_rules) == len(failed)


@pytest.mark.parametrize(
    ("error", "on_purpose"),
    [
        ("AssertionError: The job failed due to failing DQ rules for node: Source", True),
        ("Error Category: UNCLASSIFIED_ERROR; Failed Line Number: 9; SystemExit: 1", True),
        ("Exception: Data quality checks failed", True),
        ("SystemExit: 0", False),
        ("RuntimeError: the mail server is down", False),
        ("An error occurred while calling o9.pyWriteDynamicFrame. s3://lake/quality/: Access Denied", False),
    ],
)
def test_only_a_deliberate_stop_says_that_no_row_landed(error, on_purpose):
    run = RunInfo("jr_1", "FAILED", datetime.now(UTC), error=error)
    assert quality_node._stopped_itself(run) == on_purpose


@pytest.mark.parametrize(
    ("script", "is_proven"),
    [
        ("assert ok\nframe.write.parquet(path)", True),
        ("import sys\nspark.sql(f'SELECT {n}')\nsys.exit('bad')", True),
        ("def load():\n  sink.writeFrame(rows)\nif bad:\n  raise Exception('quality')\nload()", True),
        ("try:\n  assert ok\n  sink.writeFrame(rows)\nexcept Exception:\n  raise", True),
        ("def sparkSqlQuery(query):\n  spark.sql(query)\nsparkSqlQuery('select 1')\nassert ok", True),
        ("def run(query):\n  spark.sql(query)\nq = 'select 1'\nrun(query=q)\nassert ok", True),
        ("def run(query):\n  spark.sql(query)\nrun('select 1')\nrun(given)\nassert ok", False),
        ("try:\n  assert ok\nfinally:\n  sink.writeFrame(rows)", False),
        ("frame.write.parquet(path)\nassert ok", False),
        ("assert found\nglue.write_dynamic_frame.from_options(rows)\nassert ok", False),
        ("def check():\n  assert ok\nsink.writeFrame(rows)\ncheck()", False),
        ("for day in days:\n  assert ok\n  sink.writeFrame(rows)", False),
        ("spark.sql('INSERT INTO t SELECT 1')\nassert ok", False),
        ("spark.sql(query)\nassert ok", False),
        ("import ours\nours.go(rows)\nassert ok", False),
        ("sink.writeFrame(rows)", False),
        ("object GlueApp { def main() {} }", False),
    ],
)
def test_a_script_must_show_that_it_stops_before_it_writes(script, is_proven):
    assert stops_only_before_writing(script.encode()) == is_proven
