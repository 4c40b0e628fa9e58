"""A run saves calls and passes, and none of that changes what lands."""

import json

import pytest

from dqgate import Column
from tests.job.orders import csv, good, typed, writing

pytestmark = pytest.mark.slow


def test_a_small_clean_batch_keeps_to_its_calls(deploy):
    pipeline = deploy(typed("quarantine"))
    for number in (1, 2):
        pipeline.put(f"{number}.csv", csv(*good(number)))
        calls = [call for _, call, _ in pipeline.succeeds().calls]

    assert calls.count("UpdateTable") == 6
    assert calls.count("GetTable") <= 32


def test_a_column_that_another_writer_adds_during_the_run_is_seen(deploy, server):
    pipeline = deploy(typed("continue")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.put("b.csv", csv(*good(2)))
    table, is_start = pipeline.table(), writing("pending.json")
    unshared = table._fresh()  # the run loads the table anew

    def add_column(call):
        if is_start(call):
            server.intercept = None
            unshared.updateSchema().addColumn("added", table._java("types.Types$LongType").get()).commit()

    server.intercept = add_column
    pipeline.succeeds()

    assert sorted((row["id"], row["added"]) for row in pipeline.rows()) == [(1, None), (2, None)]


def test_a_row_repeats_a_landed_one_only_if_every_value_is_the_same(deploy):
    columns = {"id": Column(type="long", primary_key=True), "amount": Column(type="double")}
    pipeline = deploy(typed("quarantine", columns=columns), source={"format": "json"}).without_results()
    row = {"amount": 0.0, "note": None, "to": {"city": "Oslo"}, "tags": ["a", None]}
    changes = [{}, {"amount": 0.5}, {"note": ""}, {"to": {"city": None}}, {"tags": [None, "a"]}]

    for name, rows in {"a": [{"note": "x"}, *[{}] * 5], "b": [{"note": "x"}, *changes]}.items():
        lines = (json.dumps({"id": number, **row, **change}) for number, change in enumerate(rows))
        pipeline.put(f"{name}.json", "\n".join(lines))
        pipeline.succeeds()

    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([0, 1, 2, 3, 4, 5], [2, 3, 4, 5])


def test_a_branch_that_was_left_behind_starts_anew(deploy):
    pipeline = deploy(typed("continue")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    table = pipeline.table()
    table.start_branch("left")
    table.read().writeTo(table.sql_name_of("left")).append()

    assert table.start_branch("left") == table.snapshot_id("left") == table.snapshot_id()
