"""Shorthand means what it says: exactly the bad rows are set aside."""

import duckdb
import pytest

from dqgate.local import check
from tests.unit.contract.support import HEAD, from_text, write_table


@pytest.mark.parametrize(
    ("shorthand", "sql_type", "good", "bad"),
    [
        ("min: 0, max: 10", "double", [0, 10, None], [-0.1, 10.1]),
        ("required: true, min: 0", "int", [0], [None, -1]),
        ("unique: true", "int", [1, None, None], [2, 2]),
        ("primary_key: true", "int", [1], [None, 2, 2]),
        ("min_length: 1, max_length: 2", "text", ["a", "ab", None], ["", "abc"]),
        ("pattern: 'a|b'", "text", ["a", "b", None], ["ax", "xb", ""]),
        (r"pattern: '\d*\"?'", "text", ["", '1"'], ["d"]),
        (
            r"values: [O'Hara, 'a\b', 'x\"y', é, '']",
            "text",
            ["O'Hara", "a\\b", 'x\\"y', "é", ""],
            ["OHara", "ab"],
        ),
        ("""values: ['x"y', '2024-01-31', '12:30']""", "text", ['x"y', "2024-01-31", "12:30"], ["2024-1-31"]),
        ("type: timestamp, max: 2024-01-31", "timestamp", ["2024-01-31 23:59:59", None], ["2024-02-01"]),
        ("unique: true, values: [a], min_length: 1, pattern: a", "text", [None, None], []),
        ("min: 0, max: 1", "int", [None], []),
    ],
)
def test_rows(tmp_path, shorthand, sql_type, good, bad):
    rows = [(value, index >= len(good)) for index, value in enumerate(good + bad)]
    table = write_table(tmp_path / "t.parquet", f'"order by" {sql_type}, is_bad boolean', rows)
    contract = from_text(HEAD + f"max_quarantined: 1\ncolumns: {{order by: {{{shorthand}}}}}")

    result = check(contract, table, rows_out=tmp_path / "rows.parquet")

    marks = duckdb.read_parquet(str(tmp_path / "rows.parquet")).select("is_bad, DataQualityEvaluationResult")
    assert marks.fetchall() == [(is_bad, "Failed" if is_bad else "Passed") for _, is_bad in rows]
    assert (result.verdict, result.rows.quarantined) == ("breached" if bad else "passed", len(bad))
