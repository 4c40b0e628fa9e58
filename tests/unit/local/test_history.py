"""Dynamic rules and anomalies, over runs replayed in order."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dqgate import dqdl
from dqgate.local import check, conditions, history
from dqgate_runtime.errors import InputError

START = datetime(2026, 3, 1, tzinfo=UTC)


def replay(bench, contract, sizes):
    results = []
    for day, size in enumerate(sizes):
        data = bench.file("batch.csv", "n\n" + "".join(f"{n}\n" for n in range(size)))
        results.append(
            check(contract, data, history=bench.folder / "history", now=START + timedelta(days=day))
        )
    return results


@pytest.mark.parametrize(
    ("expression", "with_history", "without"),
    [
        ("last()", 6, 0), ("avg(last(2))", 4, 0), ("median(last(9))", 2, 0), ("sum(last(3)) - 1 * 2", 16, -2),
        ("min(last(3))", 1, 0), ("max(last(3))", 6, 0), ("std(last(2))", 2, 0), ("abs(index(last(3), 0) - 7)", 1, 7),
    ],
)  # fmt: skip
def test_dynamic_expressions(expression, with_history, without):
    (operand,) = dqdl.parse_rule(f"RowCount > {expression}").condition.operands
    assert (conditions.number(operand, [6, 2, 1]), conditions.number(operand)) == (with_history, without)


@pytest.mark.parametrize(("exclude", "last"), [("false", "passed"), ("true", "breached")])
def test_breached_runs_count_for_dynamic_rules_unless_excluded(bench, exclude, last):
    contract = bench.contract(f"exclude_breached_runs: {exclude}\nrules: [RowCount >= last()]")
    results = replay(bench, contract, [10, 4, 5])
    assert [result.verdict for result in results] == ["passed", "breached", last]
    assert results[1].rules[0].reason == "RowCount is 4, and must be >= last(), which comes to 10."


def test_filters_have_their_own_history_and_a_replay_sees_no_later_run(bench):
    rules = bench.rules("RowCount > last()", 'RowCount > last() where "n >= 2"')
    for _ in range(2):
        assert [result.verdict for result in replay(bench, rules, [3, 4])] == ["passed", "passed"]
    assert len(list(bench.folder.glob("history/rules/*"))) == 2


def test_different_batches_at_one_time_follow_each_other(bench):
    rules, batches = (
        bench.contract("exclude_breached_runs: false\nrules: [RowCount < last()]"),
        [bench.file("a.csv", "n\n1\n2\n"), bench.file("b.csv", "n\n1\n")],
    )
    verdicts = [
        check(rules, batch, history=bench.folder / "history", now=START).verdict for batch in batches * 2
    ]
    assert verdicts == ["breached", "passed"] * 2


def test_an_anomaly_stays_out_of_the_baseline(bench):
    contract = bench.contract("anomalies: fixed\nrules: ['DetectAnomalies \"RowCount\"']")
    results = replay(bench, contract, [100, 101, 99, 10, 10, 100])
    assert [result.verdict for result in results] == ["passed"] * 3 + ["breached"] * 2 + ["passed"]
    assert "needs 3 earlier runs" in results[2].rules[0].reason
    assert "approximates" in results[3].rules[0].reason
    assert [(anomaly.metric, anomaly.value, anomaly.expected) for anomaly in results[4].anomalies] == [
        ("Dataset.*.RowCount", 10, 100)
    ]


@pytest.mark.parametrize(
    ("mode", "value", "anomalous"), [("trend", 200, False), ("trend", 145, True), ("fixed", 145, False)]
)
def test_only_the_trend_mode_expects_growth(mode, value, anomalous):
    points = [(START + timedelta(days=day), 100 + 10 * day + day % 2) for day in range(10)]
    assert history.observe("m", value, START + timedelta(days=10), points, mode).anomalous == anomalous


def test_three_points_in_a_line_are_not_yet_a_trend():
    points = [(START + timedelta(days=day), 497 + 3 * day) for day in range(3)]
    assert not history.observe("m", 498, START + timedelta(days=3), points, "trend").anomalous


def test_bins_can_be_frozen(bench):
    _, second = replay(
        bench, bench.rules(analyzers=['Distribution "n" with bins = 2, rebin = false']), [5, 7]
    )
    distribution = second.distributions["n"]
    assert (distribution.edges, distribution.counts, distribution.others) == ((0, 2, 4), (2, 3), 2)


def test_a_history_that_cannot_be_read_is_refused(bench):
    rules = bench.rules("RowCount > 0")
    replay(bench, rules, [1])
    (saved,) = bench.folder.glob("history/rules/*")
    run = json.loads(saved.read_text())
    assert (run["format"], run["statistics"]) == (1, {"Dataset.*.RowCount": 1})
    for content, message in (
        (json.dumps(run | {"format": 2}), "Upgrade dqgate"),
        ("{", "not a run that dqgate saved"),
    ):
        saved.write_text(content)
        with pytest.raises(InputError, match=message):
            replay(bench, rules, [1])
