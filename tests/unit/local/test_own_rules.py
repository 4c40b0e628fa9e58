"""The rules that dqgate adds to Glue's, and the rules on which columns there are."""

import json

import pytest

from dqgate.local import check
from tests.unit.local.support import marks, read_parquet

ORDERS = [
    {"id": 1, "address": {"City": "Oslo", "zip": "1"}, "items": [{"n": 1, "tags": ["a"]}, {"n": 2}]},
    {"id": 2, "address": {"zip": "x"}, "items": [{"n": 1}, {"n": 0, "tags": ["a", "long"]}]},
    {"id": 3, "items": [{"n": 1.5}, {}]},
    {"id": 4, "address": {"City": "Oslo"}, "items": []},
    {"id": 5, "address": {"City": "Rome"}, "always_null": None, "always_empty": []},
]


def judged(bench, data, columns, **keys):
    """Gives each rule's outcome and its marks on the rows."""
    out = bench.folder / "rows.parquet"
    result = check(bench.python_contract(columns=columns, **keys), data, rows_out=out)
    return result, [
        (rule.outcome, marks(read_parquet(out), rule.rule))
        for rule in result.rules
        if rule.rule != "ColumnCount > 0"
    ]


@pytest.fixture
def orders(bench):
    return bench.file("orders.jsonl", "".join(json.dumps(order) + "\n" for order in ORDERS))


def test_nested_fields_and_array_elements_mark_their_rows(bench, orders):
    columns = {
        "address.city": {"required": True, "unique": True},
        "items[].n": {"type": "int", "required": True, "min": 1},
        "items[].tags[]": {"max_length": 3},
        "address.zip": "int",
        "address.never": {"required": True, "severity": "warn"},
        "always_null.x": {"min": 0},
        "always_empty[].x": {"required": True},
    }
    result, outcomes = judged(bench, orders, columns)
    assert [row_marks for _, row_marks in outcomes] == [
        "PFFPP", "FPPFP", "PPFPP", "PFPPP", "PFPPP", "FFFFF", "PPPPP", "PPPPP", "PPFPP", "PFPPP",
    ]  # fmt: skip
    assert result.causes == ("4 of 5 rows would be quarantined, above max_quarantined 0.5.",)
    assert result.rules[3].samples[0].values["items[].n"] == "[1,0]"
    assert list(read_parquet(bench.folder / "rows.parquet")[0])[:-4] == [
        *ORDERS[0],
        "always_null",
        "always_empty",
    ]


def test_a_typed_field_lands_in_its_type_and_text_keeps_its_spelling(bench):
    data = bench.file(
        "a.jsonl", '{"o": {"code": 100, "n": ["1", "x"]}}\n{"o": {"code": 2.50}}\n{"o": null}\n'
    )
    judged(bench, data, {"o.code": "string", "o.n[]": "int"})
    rows = [row["o"] for row in read_parquet(bench.folder / "rows.parquet")]
    assert rows == [{"code": "100", "n": [1, None]}, {"code": "2.50", "n": None}, None]


def test_a_path_that_does_not_fit_the_data_is_an_error(bench, orders):
    result, _ = judged(
        bench, orders, {"items.n": {"min": 0}, "id.x": {"min": 0}, "address[].zip": {"min": 0}}
    )
    assert [rule.reason for rule in result.failed_rules] == [
        "`items.n` needs `items` to be an object, and it is an array.",
        "`id.x` needs `id` to be an object, and it is a single value.",
        "`address[].zip` needs `address` to be an array, and it is an object.",
    ]


def test_a_flattened_column_and_a_map_hold_nested_fields_too(bench):
    columns = {"a.b": {"type": "int", "min": 2}}
    assert judged(bench, bench.file("a.csv", "a.b\n1\n2\nx\n"), columns)[1] == [
        ("Failed", "FPP"),
        ("Failed", "PPF"),
    ]
    in_map = bench.table("a MAP(VARCHAR, VARCHAR)", [("{b=1}",), ("{c=1}",), ("{b=x}",)])
    assert judged(bench, in_map, columns)[1] == [("Failed", "FPP"), ("Failed", "PPF")]


@pytest.mark.parametrize(("name", "content"), [("a.csv", "id,amt\n1,2\n"), ("a.json", '{"id": 1, "amt": 2}')])
def test_an_absent_column_is_null_to_most_rules_and_absent_to_those_on_columns(bench, name, content):
    columns = {
        "id": "long",
        "amount": {"type": "double", "min": 0},
        "fee": {"min": 0},
        "note": {"min_length": 1},
    }
    data = bench.file(f"day=1/{name}", content).parent
    assert judged(bench, data, columns)[0].verdict == "passed"
    result, _ = judged(
        bench,
        bench.folder / f"*/{name}",
        columns,
        rules=['ColumnExists "amount"', "ColumnCount = 3"],
        extra_columns="warn",
    )
    assert [rule.reason for rule in result.failed_rules] == [
        "There is no column `amount` in the data. Did you mean `amt`?",
        "The contract does not name these columns: amt.",
    ]


def test_a_required_column_must_be_in_a_csv_header(bench):
    result, _ = judged(
        bench, bench.file("a.csv", "id\n1\n"), {"id": {}, "amount": {"type": "double", "required": True}}
    )
    assert [rule.outcome for rule in result.rules if rule.outcome != "Passed"] == ["Failed", "Error"]


def test_nan_breaks_a_lower_bound(bench):
    result, outcomes = judged(bench, bench.file("a.csv", "w\n1\nNaN\n"), {"w": {"type": "double", "min": 0}})
    assert (result.rules[-1].rule, outcomes[-1], result.rows.loaded) == ('NotNaN "w"', ("Failed", "PF"), 1)


def test_a_float_is_compared_as_a_double_and_the_shorthand_allows_for_that(bench):
    columns, rules = {"rate": {"type": "float", "max": 0.1}}, ['ColumnValues "rate" <= 0.1']
    result, _ = judged(bench, bench.file("a.csv", "rate\n0.1\n"), columns, rules=rules)
    assert [rule.rule for rule in result.failed_rules] == rules


def test_a_value_that_does_not_convert_is_quarantined_with_its_text(bench):
    body = "format: {type: csv, delimiter: ';', decimal_comma: true}\ncolumns: {id: long, price: double, fee: int}"
    data = bench.file("a.csv", "id;price\n1;1.250\n2;0.125\n3;1;1\n4;2,5\n")
    result = check(bench.contract(body), data, quarantined_out=bench.folder / "bad.parquet")
    assert [
        (row["id"], row["price"], row["dqgate_unconverted"], row["dqgate_malformed"])
        for row in read_parquet(bench.folder / "bad.parquet")
    ] == [(2, None, '{"price":"0.125"}', None), (None, None, None, "line 4: 3;1;1")]
    assert result.notes[-1].endswith("and so NULL to the rules: fee.")


@pytest.mark.parametrize(
    ("options", "quarantined"),
    [({}, "abcdefghi"), ({"merge": True}, "abcdefg"), ({"sequence_by": "seq"}, "cdefg")],
)
def test_versions_of_a_row_are_no_breach_of_a_merge(bench, options, quarantined):
    header = "row,id,seq,email\n"
    bench.file(
        "in/1.csv", header + "a,1,1,x\nb,1,2,x\nc,2,1,\nd,2,1,\ne,,1,\nf,3,1,y\ng,4,1,y\nh,5,1,z\nj,6,1,\n"
    )
    bench.file("in/2.csv", header + "i,5,1,z\n")
    terms = bench.contract(
        "max_quarantined: 1\ncolumns: {id: {type: long, primary_key: true}, seq: long, email: {unique: true}}"
    )
    check(terms, bench.folder / "in", quarantined_out=bench.folder / "bad.parquet", **options)
    assert "".join(row["row"] for row in read_parquet(bench.folder / "bad.parquet")) == quarantined
