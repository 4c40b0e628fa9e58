import pytest

from dqgate import Contract
from dqgate.review import compare
from tests.unit.contract.support import HEAD, from_text


def version(text):
    """Contract keys, or else DQDL rules."""
    if ": " not in text:
        return from_text(f"Rules = [{text}]", "orders.dqdl")
    head = HEAD.replace("on_failure: quarantine\n", "") if "on_failure" in text else HEAD
    return from_text(head + text + ("" if "rules:" in text else "\nrules: [ColumnCount > 0]"))


def changes(old, new):
    return compare(version(old), version(new)).changes


def kinds(old, new):
    return {change.kind for change in changes(old, new)}


STRICTER_THEN_LOOSER = [
    *(
        (f"columns: {{a: {narrow}}}", f"columns: {{a: {wide}}}")
        for narrow, wide in [
            ("int", "double"),
            ("long", "string"),
            ("date", "timestamp"),
            ("int", "'decimal(12,2)'"),
        ]
    ),
    ('Completeness "a" > 0.95', 'Completeness "a" > 0.9'),
    ('Completeness "a" > 0.9', 'Completeness "a" >= 0.9'),
    ("columns: {a: {primary_key: true}}", "columns: {a: {primary_key: true, scope: batch}}"),
    ('IsComplete "a"', 'Completeness "a" > 0.9'),
    ('IsUnique "a"', 'Uniqueness "a" > 0.9'),
    ('Mean "a" between 2 and 5', 'Mean "a" between 1 and 5'),
    ('Mean "a" between 2 and 5', 'Mean "a" > 2'),
    ('Mean "a" = 3', 'Mean "a" between 1 and 5'),
    ('Mean "a" not between 1 and 9', 'Mean "a" not between 2 and 9'),
    ('ColumnValues "a" in ["x"]', 'ColumnValues "a" in ["x", "y"]'),
    ('ColumnValues "a" in ["x"]', 'ColumnValues "a" in ["x", NULL]'),
    ('ColumnValues "a" not in ["x", "y"]', 'ColumnValues "a" != "x"'),
    ('ColumnValues "a" in [1, 2]', 'ColumnValues "a" > 0'),
    ('ColumnValues "a" > "2024-02-01"', 'ColumnValues "a" > "2024-01-31"'),
    ('ColumnValues "a" > (now() - 47 hours)', 'ColumnValues "a" > (now() - 2 days)'),
    ('ColumnValues "a" > 0', 'ColumnValues "a" > 0 with threshold > 0.9'),
    ('ColumnValues "a" matches "x+"', 'ColumnValues "a" matches "x+" with threshold > 0.9'),
    ('ColumnValues "a" > 1 with threshold > 0.9', 'ColumnValues "a" > 0 with threshold > 0.8'),
    ('ColumnValues "a" in ["?", "-"] with threshold < 0.1', 'ColumnValues "a" = "?" with threshold < 0.1'),
    ('ColumnValues "a" > 0', 'ColumnValues "a" > 0 where "b = 1"'),
    ('ColumnValues "a" > 0', 'ColumnValues "a" > 0 where "a is not null"'),
    ('IsComplete "a" where "b = 1"', 'IsComplete "a" where "c = 2 and b = 1"'),
    ('DataFreshness "a" <= 23 hours', 'DataFreshness "a" <= 1 days'),
    ('FileSize "s3://b/" < 1000 KB', 'FileSize "s3://b/" < 1 MB'),
    ('FileMatch "s3://b/f" in ["aa"]', 'FileMatch "s3://b/f" in ["aa", "bb"]'),
    ('IsPrimaryKey "a"', 'IsUnique "a"'),
    ('IsPrimaryKey "a", IsComplete "b"', 'IsPrimaryKey "a" "b"'),
    ("RowCount > avg(last(5)) * 0.8", "RowCount > 0.5 * avg(last(5))"),
    ('Mean "a" < last() + 1', 'Mean "a" < last() + 2'),
    ('CustomSql "select count(*) from primary" < 3', 'CustomSql "SELECT COUNT(*) FROM primary" < 4'),
    ('ReferentialIntegrity "a" "r.a" = 1', 'ReferentialIntegrity "a" "r.a" > 0.9'),
    ('RowCount > 0, IsComplete "a"', "RowCount > 0"),
    ('IsComplete "a"', 'ColumnExists "a"'),
    ('IsComplete "a"', '(IsComplete "a") or (IsComplete "b")'),
    ('(IsComplete "a") and (IsComplete "b")', '(IsComplete "a") or (IsComplete "b")'),
    ('(Mean "a" > 2) or (Sum "b" > 0)', '(Sum "b" > 0) or (Mean "a" > 1)'),
    ("RowCount > 0", 'RowCount > 0 labels=["severity"="warn"]'),
    ('RowCount > 0 labels=["severity"="critical"]', "RowCount > 0"),
    ("columns: {a: {required: true, min: 0}}", "columns: {a: {min: 0}}"),
    ("columns: {a: {values: [O'Hara]}}", "columns: {a: {values: [O'Hara, Li]}}"),
    ("columns: {a: int}", "columns: {a: long}"),
    ("columns: {a: 'decimal(5,2)'}", "columns: {a: 'decimal(7,3)'}"),
    ("columns: {a: {type: long, required: true}}", "columns: {a: {required: true}}"),
    ("on_failure: quarantine", "on_failure: continue"),
    ("on_failure: fail_without_loading", "on_failure: halt_downstream"),
    ("max_quarantined: 0.05", "max_quarantined: 0.1"),
    ("max_quarantined: 0.05", "version: 1"),
    ("version: 1", "max_quarantined: 1"),
    ("version: 1", "exclude_breached_runs: false"),
    ("min_score: 0.9", "min_score: 0.8"),
    ("verdict_max_age: 1d", "verdict_max_age: 25h"),
    (
        "on_failure: write_audit_publish\ncolumns: {a: {primary_key: true, scope: table}}",
        "on_failure: write_audit_publish\ncolumns: {a: {primary_key: true}}",
    ),
    (
        'rules: [(IsComplete "a") or (IsComplete "b")]',
        'composite: row\nrules: [(IsComplete "a") or (IsComplete "b")]',
    ),
]


@pytest.mark.parametrize(("stricter", "looser"), STRICTER_THEN_LOOSER)
def test_the_direction_is_told_both_ways(stricter, looser):
    assert kinds(stricter, looser) == {"loosened"}
    assert kinds(looser, stricter) == {"tightened"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('RowCount > 0, IsComplete "a"', 'IsComplete   "a", RowCount > 0.0'),
        ("RowCount > 0", "RowCount >= 1"),
        ("RowCount > 5", "RowCount > 5, RowCount > 1"),
        ("RowCount > 0", 'RowCount > 0 labels=["team"="a"]'),
        ('IsComplete "a"', 'Completeness "a" = 1.0'),
        ('IsPrimaryKey "a" "b"', 'IsUnique "b" "a", IsComplete "a", IsComplete "b"'),
        ('Mean "a" between 1 and 5', '(Mean "a" < 5) and (Mean "a" > 1)'),
        ('ColumnValues "a" in ["x", "y"]', 'ColumnValues "a" in ["y", "x", "x"]'),
        ('ColumnValues "a" = "x"', 'ColumnValues "a" in ["x"] with threshold = 1'),
        ('ColumnValues "a" matches "^x+$"', 'ColumnValues "a" matches "(?:x+)"'),
        ('ColumnDataType "a" = "Long"', 'ColumnDataType "a" = "LONG"'),
        ('FileMatch in ["AB"]', 'FileMatch in ["ab"]'),
        ('DataFreshness "a" <= 48 hours', 'DataFreshness "a" <= 2 days'),
        ('IsComplete "a" where "b=1 and c<>2"', 'IsComplete "a" where "(C != 2) AND `b` = 1"'),
        ('(IsComplete "a") or (IsUnique "b")', '(IsUnique "b") or (IsComplete "a")'),
        ("columns: {a: {max: 5}}", 'rules: [ColumnCount > 0, ColumnValues "a" <= 5 where "a is not null"]'),
        ("verdict_max_age: 1d", "verdict_max_age: 24 hours\nversion: 2\ndescription: New words."),
    ],
)
def test_respelling_is_no_change(one, other):
    assert changes(one, other) == changes(other, one) == ()


@pytest.mark.parametrize(
    ("firm", "hedged"),
    [
        ('ColumnValues "a" in ["x"]', 'ColumnValues "a" in ["x"] with threshold > 0.9'),
        ("RowCount > 5", '(RowCount > 5) OR (IsComplete "a")'),
    ],
)
def test_a_rule_that_gains_or_loses_a_way_out_is_one_edit(firm, hedged):
    for old, new in ((firm, hedged), (hedged, firm)):
        assert [change.message.lower() for change in changes(old, new)] == [
            f"`{old}` became `{new}`.".lower()
        ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('ColumnValues "a" matches "x+"', 'ColumnValues "a" matches "y+"', "changed"),
        ('ColumnValues "a" matches "x|y+"', 'ColumnValues "a" matches "(?:x|y+)"', "changed"),
        ('CustomSql "select 1 from primary" = 1', 'CustomSql "select 2 from primary" = 1', "changed"),
        ('IsComplete "a" where "b = \'x\'"', 'IsComplete "a" where "b = \'X\'"', "changed"),
        ('Mean "a" > 1', 'Mean "a" > 1 where "b = 1"', "changed"),
        ('Mean "a" > last() * 0.5', 'Mean "a" > last() * 0.8', "changed"),
        ('Completeness "a" > 0.9 where "b = 1"', 'Completeness "a" > 0.9', "changed"),
        ('Completeness "a" > 0.9', 'Completeness "a" > 0.9 where "b = 1"', "changed"),
        ('ColumnValues "a" in ["x", "y"]', 'ColumnValues "a" in ["y", "z"]', "loosened tightened"),
        ('Mean "a" between 0 and 5', 'Mean "a" between 1 and 6', "loosened tightened"),
        ("RowCount > 1", 'RowCount > 5 labels=["severity"="warn"]', "loosened tightened"),
        ('IsUnique "a"', 'IsUnique "b"', "loosened tightened"),
        ('IsUnique "a"', 'IsUnique "a" "b"', "loosened"),
        ("columns: {a: long}", "columns: {a: date}", "changed"),
        ("on_failure: fail_after_loading", "on_failure: write_audit_publish", "changed"),
        ("anomalies: off", "anomalies: trend", "changed"),
        ("analyzers: [RowCount]", "version: 1", "changed"),
    ],
)
def test_changes_that_go_both_ways_or_cannot_be_told(old, new, expected):
    assert kinds(old, new) == set(expected.split())


def test_an_added_rule_loosens_a_score_that_warnings_could_sink():
    old = 'min_score: 0.6\nrules:\n- {rule: IsComplete "a", severity: warn}\n- RowCount > 0\n'
    assert kinds(old, old + '- IsComplete "b"') == {"loosened", "tightened"}
    lenient = old.replace("0.6", "0.5")
    assert kinds(lenient, lenient + '- IsComplete "b"\n- IsComplete "c"') == {"tightened"}


@pytest.mark.parametrize(
    ("old", "new", "messages"),
    [
        (
            "columns: {a: {required: true, min: 0, max: 9}}",
            "columns: {a: {required: true, min: 1, max: 10}}",
            [
                '`ColumnValues "a" <= 9` became `ColumnValues "a" <= 10`.',
                '`ColumnValues "a" >= 0` became `ColumnValues "a" >= 1`.',
            ],
        ),
        (
            "columns: {a: {required: true, min: 0}}",
            "columns: {a: {min: 0}}",
            ['`IsComplete "a"` was removed.'],
        ),
        ('IsPrimaryKey "a"', 'IsUnique "a"', ['`a` may now be NULL, which `IsPrimaryKey "a"` ruled out.']),
        ('IsPrimaryKey "a", ColumnCount > 0', "ColumnCount > 0", ['`IsPrimaryKey "a"` was removed.']),
        (
            "RowCount > 0",
            'RowCount > 0 labels=["severity"="warn"]',
            ["`RowCount > 0` went from error to warn."],
        ),
        ("verdict_max_age: 26h", "version: 1", ["`verdict_max_age` went from `26h` to `unset`."]),
    ],
)
def test_each_edit_is_told_once(old, new, messages):
    assert [change.message for change in changes(old, new)] == messages


@pytest.mark.parametrize("rule", ['Completeness "a" > 0.9{}', 'ColumnValues "a" > 0{} with threshold > 0.9'])
def test_a_filter_on_a_ratio_can_go_either_way(rule):
    assert kinds(rule.format(""), rule.format(' where "b = 1"')) == {"changed"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"extra_columns": "fail"}, {"extra_columns": "warn"}, {"loosened"}),
        ({}, {"extra_columns": "warn", "format": "csv"}, {"tightened"}),
        ({"format": "csv"}, {}, {"loosened"}),
        ({"format": "csv"}, {"format": {"type": "csv", "delimiter": ";"}}, {"changed"}),
        (
            {"extra_columns": "fail"},
            {"extra_columns": "fail", "columns": {"b": "int"}},
            {"changed", "tightened"},
        ),
        ({"columns": {"a[].b": {"min": 1}}}, {"columns": {"a[].b": {"min": 0}}}, {"loosened"}),
        ({"columns": {"a": None}}, {"columns": {"a": {"max_length": 3}}}, {"loosened", "tightened"}),
    ],
)
def test_format_extra_columns_and_nested_fields(old, new, expected):
    head = {
        "name": "c",
        "owners": {"gatekeeper": "g"},
        "on_failure": "quarantine",
        "rules": ["ColumnCount > 0"],
    }
    assert {
        change.kind for change in compare(Contract(**head, **old), Contract(**head, **new)).changes
    } == expected


@pytest.mark.parametrize(
    ("was", "now", "warns"), [("int", "long", True), ("date", "string", True), ("long", "int", False)]
)
def test_a_type_that_the_target_cannot_hold_is_a_warning(was, now, warns):
    review = compare(version(f"columns: {{a: {was}}}"), version(f"columns: {{a: {now}}}"))
    assert [warning.quotes for warning in review.warnings] == [("a", was, now)] * warns


def test_another_pattern_that_also_allows_empty_text_is_not_only_looser():
    assert kinds("columns: {a: {pattern: 'x+'}}", "columns: {a: {pattern: 'y*'}}") == {"loosened", "changed"}
