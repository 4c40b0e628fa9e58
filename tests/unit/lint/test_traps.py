"""Each trap, beside the nearest rule that is sound."""

import re

import pytest

from dqgate import Contract
from dqgate.dqdl.source import NEEDS_REWRITE
from dqgate.lint import lint_contract, silences
from tests.support.environment import ROOT

SCHEMA = {"id": "bigint", "Name": "varchar(9)", "day": "date", "ok": "boolean", "tags": "array<string>"}
SHA256 = "ab" * 32

# A rule or several, the finding, and the sound neighbour. A third field holds the contract's other keys.
CASES = [
    ('IsUnique "a, b"', "warning comma-in-name", 'IsUnique "a" "b"'),
    ('IsComplete "a,b"', "warning comma-in-name", 'ReferentialIntegrity "a,b" "r.{a,b}" = 1'),
    (
        """ColumnValues "a" in ["L'Aquila"]""",
        "warning lost-character",
        """ColumnValues "a" matches "L'Aquila" """,
    ),
    (r'ColumnValues "a" != "x\\y"', "warning lost-character", r'ColumnValues "a" != "x\"y"'),
    (
        r'ColumnValues "a" not matches "-?\d+"',
        "warning word-boundary",
        r'ColumnValues "a" not matches "\d+-\d"',
    ),
    (
        'ColumnValues "a" not matches "(?:a|[+#]b)"',
        "warning word-boundary",
        'ColumnValues "a" not matches "a(?:b|-c)"',
    ),
    (r'ColumnValues "a" not matches "\d+%"', "warning word-boundary", 'ColumnValues "a" not matches "x[^%]"'),
    ('Mean "a" > 1', "warning untyped-column", 'Mean "b" > 1', {"format": "csv", "columns": {"b": "int"}}),
    (
        'Completeness "a" between 0.9 and 1',
        "warning exclusive-between",
        'Completeness "a" between 0.9 and 0.99',
    ),
    ('CustomSql "select 1" between 0 and 100', "warning exclusive-between", 'CustomSql "select 1" <= 100'),
    ('ColumnValues "a" between 0 and 9', "warning exclusive-between", 'ColumnValues "a" between -1 and 9'),
    ('ColumnValues "a" > 0 with threshold between 0.5 and 1', "warning exclusive-between", None),
    (
        'ColumnValues "a" > 0',
        "warning null-fails",
        'ColumnValues "a" > 0 where "a IS NOT NULL"',
        {"columns": {"a": "int"}},
    ),
    (
        'ColumnValues "a" in [1]',
        "warning null-fails",
        'ColumnValues "a" in [1, NULL]',
        {"columns": {"a": "int"}},
    ),
    ('ColumnLength "a" = 5', "warning null-fails", 'ColumnLength "a" <= 5', {"columns": {"a": "string"}}),
    (
        'Completeness "a" > 0.9; ColumnValues "a" > 0',
        "warning null-fails",
        'Completeness "a" = 1; ColumnValues "a" > 0',
    ),
    (
        'DataFreshness "a" <= 1 days',
        "warning freshness-over-history",
        'DataFreshness "a" <= 1 days where "fresh"',
    ),
    (
        '(IsComplete "a") or (IsComplete "b")',
        "warning or-in-column-mode",
        '(RowCount = 0) or (IsComplete "b")',
    ),
    ("RowCount < max(last(3)) * 2", "warning dynamic-first-run", "RowCount > index(last(3), 2) * 0.5"),
    (
        "RowCount between min(last(3)) and max(last(3))",
        "warning dynamic-first-run",
        'RowCount < last() labels=["severity"="warn"]; RowCount between last() and 99',
    ),
    ("RowCount > 1 + last() * 2", "warning operator-precedence", "RowCount > last() * 2 + 1"),
    (
        'ColumnValues "a" > 0 with threshold > 95',
        "error threshold-range",
        'ColumnValues "a" > 0 with threshold >= 1',
    ),
    ('ColumnValues "a" > 0 with threshold < 95', "warning threshold-range", None),
    ('Uniqueness "a" > 1', "error never-passes", 'Uniqueness "a" >= 1'),
    ("RowCount between 4 and 5", "error never-passes", 'Mean "a" between 4 and 5'),
    ('ColumnValues "a" between "2025-01-01" and "2024-01-01"', "error never-passes", None),
    ("FileSize between 1 GB and 1000 MB", "error never-passes", "FileSize between 1000 MB and 1 GB"),
    (
        "FileFreshness between now() and (now() - 1 days)",
        "error never-passes",
        'FileFreshness between "21:00" and now()',
    ),
    ('(Uniqueness "a" > 1) or (RowCount > 0)', "warning never-passes", None),
    ('ColumnDataType "a" in ["DATE", "LONG"]', "warning unknown-data-type", 'ColumnDataType "a" != "DATE"'),
    (
        'ColumnDataType "a" = "DATE" with format = "yyyyMMdd"',
        "warning tag-value",
        'ColumnDataType "a" = "DATE" with format = "dd/MM/yyyy"',
    ),
    (
        'CustomSql "select count(*) from primary" = 0 with threshold > 0.9',
        "warning idle-threshold",
        'CustomSql "select a from primary" with threshold > 0.9',
    ),
    ("RowCount >= 0", "warning always-passes", 'ColumnValues "a" >= 0'),
    ('ColumnValues "a" > "2023-02-29"', "error impossible-date", 'ColumnValues "a" > "2024-02-29"'),
    ('ColumnValues "a" matches "[a-"', "error invalid-pattern", r'ColumnValues "a" matches "[\p{L}\w-.]+"'),
    (
        'FileSize > 1 with uriRegex = "*.csv"',
        "error invalid-pattern",
        r'FileSize > 1 with uriRegex = "\.csv$"',
    ),
    (
        r'ColumnValues "a" matches "\\d+"',
        "warning doubled-backslash",
        r'ColumnValues "a" matches "C:\\data[^\\]"',
    ),
    (
        'ColumnValues "a" matches "cat|dog"',
        "warning ungrouped-alternatives",
        'ColumnValues "a" matches "(cat|dog)[|]"',
    ),
    (
        'IsComplete "a" where "b = \'x"',
        "error invalid-sql",
        'IsComplete "a" where "`b c` rlike \'x\' and not d"',
    ),
    ('IsComplete "a" where "b active"', "error invalid-sql", 'IsComplete "a" where "(b > 1)"'),
    (
        'CustomSql "selct 1 from primary" = 1',
        "error invalid-sql",
        'CustomSql "with t as (select 1) select * from t" = 1',
    ),
    ('IsComplete "a" where "b limit 1"', "error invalid-sql", 'IsComplete "a" where "comment is not null"'),
    ('CustomSql "drop table primary"', "error invalid-sql", 'CustomSql "select id, a from primary;"'),
    ('CustomSql "select count(*) as n from primary"', "error invalid-sql", None),
    ('CustomSql "select a, b from primary" = 1', "error invalid-sql", None),
    ('IsComplete "a" where "b != NULL"', "warning suspect-sql", 'IsComplete "a" where "b is not null"'),
    (r'IsComplete "a" where "b = \"x\""', "warning suspect-sql", None),
    ('ColumnLength "id" = 5', "error column-type", 'ColumnLength "name" = 5', {"schema": SCHEMA}),
    ('Mean "a" > 5', "error column-type", 'Mean "undeclared" > 5', {"columns": {"a": "string"}}),
    ('ColumnValues "day" > 5', "error column-type", 'ColumnValues "day" > "2024-01-01"', {"schema": SCHEMA}),
    ('ColumnValues "ok" = "yes"', "warning column-type", 'ColumnValues "ok" = "true"', {"schema": SCHEMA}),
    ('IsComplete "tags"', "warning nested-column", 'ColumnExists "tags"', {"schema": SCHEMA}),
    ('IsUnique "id" "nam"', "error unknown-column", 'IsUnique "ID" "name"', {"schema": SCHEMA}),
    (
        'IsUnique "id" where "dy > current_date"',
        "error unknown-column",
        'IsUnique "id" where "day > current_date"',
        {"schema": SCHEMA},
    ),
    (
        'CustomSql "select max(i) from primary" > 0',
        "error unknown-column",
        'CustomSql "select max(i) from ref" > 0',
        {"schema": SCHEMA},
    ),
    (
        'ColumnValues "a" = 1 with treshold = 1',
        "error unknown-tag",
        'ColumnValues "a" = "x" with ignoreCase = "true"',
    ),
    ("FileSize > 1 with recentFiles = 0", "error tag-value", "FileSize > 1 with recentFiles = 3"),
    ('FileSize > 1 with filterOrder = ["uriRegex"]', "error tag-value", None),
    ("RowCount > percentile(last(3))", "error unknown-function", "RowCount > abs(median(last(3)))"),
    ("RowCount > last(3) * 2", "error function-arguments", "RowCount > last(1) * 2"),
    ("RowCount > index(last(3), 3)", "error function-arguments", None),
    ('ColumnValues "a" > last()', "error not-dynamic", 'Mean "a" > last()'),
    (
        'ColumnDataType "a" = "String"',
        "error unknown-data-type",
        'ColumnDataType "a" = "Long"; ColumnDataType "b" = "DECIMAL(4,2)"',
    ),
    ('DetectAnomalies "amount"', "error unknown-metric", 'DetectAnomalies "ColumnValues" "amount"'),
    ('DetectAnomalies "Mean"', "error unknown-metric", 'DetectAnomalies "RowCount"'),
    ('Variance "a" < 1', "warning undocumented-rule-type", 'StandardDeviation "a" < 1'),
    (
        '(Completeness "a" > 0.5) or (IsComplete "b")',
        "error row-mode",
        '(IsComplete "a") or (IsComplete "b")',
        {"composite": "row"},
    ),
    (f'FileMatch in ["{SHA256[:32]}"]', "error checksum-length", f'FileMatch in ["{SHA256}"]'),
    (f'FileMatch in ["{SHA256}"] with hashAlgorithm = "MD5"', "error checksum-length", None),
    ('FileSize "bucket/drop/" > 1', "error file-path", 'FileSize "s3://bucket/drop/" > 1'),
    (
        'ReferentialIntegrity "a,b" "ref.x" = 1',
        "error invalid-reference",
        'ReferentialIntegrity "a,b" "ref.{x,y}" = 1',
    ),
    (
        'AggregateMatch "max(a)" "sum(b)" = 1',
        "error invalid-reference",
        'AggregateMatch "AVG(a)" "sum(b)" = 1',
    ),
    ("RowCount == 1", "warning not-dqdl", "rowcount = 1"),
    ('ColumnValues "a" in [1, 2]; ColumnValues a in [2.0, 1]', "warning duplicate-rule", None),
    ('IsComplete "a"', "warning duplicate-rule", 'IsComplete "b"', {"columns": {"a": {"required": True}}}),
    ("RowCount > 10; RowCount < 11", "error contradiction", 'RowCount > 10; RowCount < 11 where "a"'),
    (
        'ColumnValues "a" = "x"; ColumnValues "a" not in ["x"]',
        "error contradiction",
        'ColumnValues "a" != "x"; ColumnValues "a" != "y"',
    ),
    (
        'IsComplete "a"; Completeness "a" < 0.5',
        "error contradiction",
        'IsComplete "a"; Completeness "a" > 0.5',
    ),
    (
        'ColumnValues "a" > 9',
        "error contradiction",
        'ColumnValues "a" >= 9',
        {"columns": {"a": {"max": 9, "required": True}}},
    ),
    (
        """CustomSql "select f('a')" = 1; CustomSql "select f('a')" = 2""",
        "error contradiction",
        """CustomSql "select f('a')" = 1; CustomSql "select f('A')" = 2""",
    ),
    ('RowCount > 10; RowCount < 5 labels=["severity"="warn"]', "warning contradiction", None),
    ('RowCount > 0 labels=["severity"="warn"]', "warning cannot-stop", "RowCount > 0"),
    ("", "warning cannot-stop", None, {"analyzers": ["RowCount"]}),
    ("RowCount > 0", "warning nothing-to-quarantine", 'IsComplete "a"', {"on_failure": "quarantine"}),
    ("RowCount > 0", "warning min-score-unreachable", None, {"min_score": 0}),
    (
        'RowCount > 0; IsUnique "a" labels=["severity"="warn"]',
        "warning min-score-too-high",
        'RowCount > 0; IsUnique "a"',
        {"min_score": 0.6},
    ),
    (
        'IsComplete "a"',
        "warning min-score-too-high",
        'IsComplete "a"; RowCount > 0',
        {"min_score": 0.5, "on_failure": "quarantine"},
    ),
]


def lint(rules, schema=None, **keys):
    keys = {"on_failure": "fail_without_loading", **keys}
    listed = [rule for rule in rules.split("; ") if rule]
    return lint_contract(Contract(name="t", owners={"gatekeeper": "g"}, rules=listed, **keys), schema=schema)


def summary(rules, **keys):
    return [f"{finding.level} {finding.code}" for finding in lint(rules, **keys)]


@pytest.mark.parametrize("case", CASES, ids=[f"{case[1]} {number}" for number, case in enumerate(CASES)])
def test_the_trap_is_found_and_its_sound_neighbour_is_not(case):
    trapped, finding, sound, keys = (*case, {})[:4]
    assert summary(trapped, **keys) == [finding]
    if sound:
        assert summary(sound, **keys) == []
    assert summary(trapped, lint_ignore={finding.split()[1]: "It is meant."}, **keys) == []


def test_column_shorthand_trips_no_trap():
    columns = {
        "id": {"type": "long", "primary_key": True, "min": 0},
        "name": {"type": "string", "min_length": 0, "max_length": 9, "pattern": r"a|b\\d", "unique": True},
        "day": {"type": "date", "min": "2024-01-01", "max": "2024-01-01"},
        "ok": None,
    }
    assert summary("", columns=columns, schema=SCHEMA, on_failure="quarantine") == []


def test_what_the_user_put_into_shorthand_is_checked():
    columns = {"nam": {"required": True, "pattern": "[a"}}
    findings = lint("", columns=columns, schema=SCHEMA)
    assert sorted(finding.code for finding in findings) == ["invalid-pattern", "unknown-column"]
    assert any("Did you mean `name`?" in finding.message for finding in findings)


def test_an_allowed_type_is_not_reported():
    assert (
        summary('Variance "a" < 1; Median "a" > 1 with x = 1', allow_rule_types=["Variance", "Median"]) == []
    )


def test_a_comment_silences_one_rule_of_a_contract_built_in_python():
    rules = "RowCount >= 0  # dqgate: ignore always-passes only records the metric; ColumnCount >= 0"
    (finding,) = lint(rules)
    assert finding.message.startswith("In `ColumnCount >= 0`: ")
    assert summary("RowCount >= 0  # dqgate: ignore always-passes") == [
        "warning bad-ignore",
        "warning always-passes",
    ]


def test_codes_docs_and_source_are_in_step():
    known = {*silences.READING, *silences.TRAPS, silences.BAD_IGNORE}
    section = (ROOT / "docs" / "rules.md").read_text().partition("## Lint codes")[2].partition("\n## ")[0]
    documented = re.findall(r"[a-z-]+", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
    source = "".join(
        path.read_text() for part in ("dqdl", "lint") for path in (ROOT / "dqgate" / part).glob("*.py")
    )
    checks = ("project.py", "graph.py", "clashes.py", "unfilled.py")
    source += "".join((ROOT / "dqgate/project" / name).read_text() for name in checks)
    raised = re.findall(r'(?:error|warning|refuse|report|Finding)\)?\(\s*"([a-z-]+)"', source)
    assert sorted(documented) == sorted(known)
    assert {*raised, NEEDS_REWRITE, silences.BAD_IGNORE} - {"cannot-deploy", "duplicate-contract"} == known
