"""Nested fields, and columns that are absent or extra, through a whole run."""

import json

from dqgate import Column, Rule
from tests.job.orders import csv, typed
from tests.job.readers import saved
from tests.support.apps import contract


def broken_rules(pipeline):
    return {row["id"]: row["dqgate_failed_rules"] for row in pipeline.rows("quarantine")}


def test_rows_are_quarantined_for_their_nested_fields_and_the_rest_land_typed(deploy):
    columns = {
        "id": Column(type="long", required=True),
        "to.city": Column(required=True),
        "to.since": Column(type="date"),
        "items[].n": Column(type="int", min=1),
    }
    terms = contract(on_failure="quarantine", columns=columns, rules=[], max_quarantined=1)
    pipeline = deploy(terms, source={"format": "json"}).without_results()
    good = {"id": 1, "items": [{"n": 1}, {"n": 2}], "to": {"city": "Oslo", "since": "2026-01-31"}}
    bad = [
        good | {"id": 2, "items": [{"n": 1}, {"n": 0}]},
        good | {"id": 3, "items": [{"n": 1}, {"n": "many"}]},
        good | {"id": 4, "to": None},
    ]
    pipeline.put("a.json", "".join(map(json.dumps, [good, *bad])))

    pipeline.succeeds()

    assert pipeline.rows() == [good]
    assert pipeline.table().schema()["to"].dataType.simpleString() == "struct<city:string,since:date>"
    assert broken_rules(pipeline) == {
        2: ['ColumnValues "items[].n" >= 1 where "`items[].n` IS NOT NULL"'],
        3: ['ColumnType "items[].n" = "int"'],
        4: ['IsComplete "to.city"'],
    }
    assert {"items[].n": '["many"]'} in [row["dqgate_unconverted"] for row in pipeline.rows("quarantine")]

    # The NULL that stands for "many" breaks no rule, and still must not land.
    pipeline.redeploy(
        contract(on_failure="quarantine", columns=columns | {"items[].n": Column(type="int")}, rules=[])
    )
    pipeline.succeeds(order=pipeline.command("replay"))
    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([1, 2], [3, 4])


def test_a_json_field_gets_its_type_from_its_first_value_and_not_from_null(deploy):
    columns = {"id": Column(type="long", min=1), "note": Column(max_length=5)}
    terms = contract(on_failure="quarantine", columns=columns, rules=['ColumnExists "off"'])
    pipeline = deploy(terms, source={"format": "json"}).without_results()
    empty = {"off": None, "note": None, "items": [], "to": {"zip": None}}
    filled = {"id": 3, "off": 10, "note": "ok", "items": [{"sku": 7}], "to": {"zip": 150}}

    pipeline.put("a.json", "\n".join(json.dumps({"id": number, **empty}) for number in (0, 1, 2)))
    pipeline.succeeds()
    pipeline.put("b.json", json.dumps(filled))
    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([1, 2, 3], [0])
    assert filled in pipeline.rows()


def test_nor_does_a_parquet_column_of_the_null_type_fix_its_type(deploy):
    terms = contract(on_failure="quarantine", columns={"id": Column(type="long")}, rules=[])
    pipeline = deploy(terms, source={"format": "parquet"}).without_results()
    filled = {"id": 2, "note": "ok", "tags": ["new"], "to": {"city": "Oslo", "zip": "0150"}}

    pipeline.put("a", saved("parquet", id=[1], note=[None], tags=[[]], to=[{"city": "Rome", "zip": None}]))
    pipeline.succeeds()
    pipeline.put("b", saved("parquet", **{name: [value] for name, value in filled.items()}))
    pipeline.succeeds()

    assert pipeline.ids() == [1, 2]
    assert filled in pipeline.rows()


def test_a_path_that_does_not_fit_the_data_is_an_error(deploy):
    pipeline = deploy(typed("quarantine", columns={"note.text": Column(max_length=9)})).without_results()
    pipeline.put("a.csv", csv("1,10,ok"))

    assert 'ColumnLength "note.text"' in pipeline.run().failure
    assert [rule.outcome for rule in pipeline.gate.status().verdict.failed_rules] == ["Error"]


def test_an_optional_column_may_be_absent_and_no_rule_takes_it_for_present(deploy):
    columns = {
        "id": Column(type="long"),
        "amount": Column(type="double", min=0),
        "paid": Column(type="date"),
        "code": Column(values=["A"]),
    }
    warnings = ['ColumnExists "paid"', 'Completeness "paid" > 0.5']
    rules = ["ColumnCount = 4", *(Rule(text, severity="warn") for text in warnings)]
    terms = contract(on_failure="quarantine", columns=columns, rules=rules, extra_columns="warn")
    pipeline = deploy(terms).without_results()
    pipeline.put("day=1/a.csv", csv("1,10,ok", "2,NaN,ok"))

    pipeline.succeeds()

    failed = {rule.rule: rule.outcome for rule in pipeline.gate.status().verdict.failed_rules}
    assert failed == dict.fromkeys([*warnings, "NoExtraColumns", 'NotNaN "amount"'], "Failed")
    assert pipeline.rows() == [{"id": 1, "amount": 10, "note": "ok", "day": "1", "paid": None}]
    assert 'NotNaN "amount"' in broken_rules(pipeline)[2]
