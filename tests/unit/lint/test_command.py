"""`dqgate lint` on files: its output, silences and repairs."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from dqgate import Contract
from dqgate.cli.main import cli
from dqgate.lint import lint_contract
from dqgate.lint.engine import rule_errors
from tests.support.environment import ROOT

HEAD = "name: t\nowners: {gatekeeper: g}\non_failure: fail_without_loading\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lint(name, text, *options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return CliRunner().invoke(cli, ["lint", name, *options])


def found(name, text, *options):
    (report,) = json.loads(lint(name, text, "--format", "json", *options).stdout)
    return [(finding["line"], finding["code"]) for finding in report["findings"]]


def fixed(name, text):
    lint(name, text, "--fix")
    return Path(name).read_bytes().decode()


def test_json_holds_the_canonical_rules_and_the_findings():
    result = lint(
        "a.dqdl", 'Rules = [\n  completeness "a" > 95 labels=["severity"="critical"]]', "--format", "json"
    )
    (report,) = json.loads(result.stdout)
    _, finding = report.pop("findings")
    assert result.exit_code == 1
    assert report == {
        "file": "a.dqdl",
        "parsed": True,
        "rules": ['Completeness "a" > 95 labels=["severity"="critical"]'],
    }
    assert ">= 0.95" in finding.pop("message")
    assert finding == {"code": "never-passes", "level": "error", "file": "a.dqdl", "line": 2, "column": 20}


@pytest.mark.parametrize(
    ("name", "text"), [("a.dqdl", "Rules = [ Nope ]"), ("a.dqdl", b"\xff\x00"), ("a.yaml", "a: [")]
)
def test_a_file_that_does_not_parse_is_a_lint_error(name, text):
    result = lint(name, text, "--format", "json", "--fix")
    assert (result.exit_code, json.loads(result.stdout)[0]["parsed"]) == (1, False)


def test_warnings_exit_with_0_and_a_missing_file_with_2():
    result = lint("a.dqdl", "Rules = [ RowCount >= 0 ]")
    assert result.exit_code == 0
    assert result.stdout.startswith("a.dqdl:1:20: warning: ")
    assert result.stdout.endswith("[always-passes]\n1 warning in 1 file.\n")
    assert CliRunner().invoke(cli, ["lint", "none.dqdl"]).exit_code == 2


def test_github_annotations_escape_the_users_text():
    first = lint("a,b.dqdl", 'Rules = [ Completeness "a" > 95% ]', "--format", "github").stdout.splitlines()[
        0
    ]
    assert first.startswith("::error file=a%2Cb.dqdl,line=1,col=30,title=syntax::")


def test_control_characters_do_not_reach_the_terminal():
    assert "\\x1b[2J" in lint("a.dqdl", "Rules = [ IsUnique '\x1b[2J' ]").stdout


def test_options_stand_in_for_what_bare_rules_cannot_say():
    text = 'Rules = [ (IsComplete "a") or (IsComplete "b"), Median "a" > 1 ]'
    assert found("a.dqdl", text) == [(1, "unknown-rule-type")]
    assert found("a.dqdl", text, "--allow-rule-type", "Median", "--composite", "row") == []


def test_synth_gets_the_same_findings_with_their_files():
    Path("more.dqdl").write_text("Rules = [\n  RowCount == 5\n]")
    (report,) = json.loads(
        lint("a.yaml", HEAD + "rules:\n- more.dqdl\n- ColumnCount >= 0\n", "--format", "json").stdout
    )
    expected = [("a.yaml", 6, "always-passes"), ("more.dqdl", 2, "not-dqdl")]
    assert [(finding["file"], finding["line"], finding["code"]) for finding in report["findings"]] == expected
    findings = lint_contract(Contract.from_file("a.yaml"))
    assert [(finding.location.file, finding.location.line, finding.code) for finding in findings] == expected


def test_the_reference_contracts_lint_clean():
    files = [str(path) for kind in ("yaml", "dqdl") for path in (ROOT / "rulesets").rglob(f"*.{kind}")]
    assert CliRunner().invoke(cli, ["lint", *files]).stdout == f"No problems in {len(files)} files.\n"


def test_an_odcs_file_is_linted_and_an_unenforced_clause_is_reported():
    text = """apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
- name: orders
  properties:
  - {name: id, logicalType: integer, required: true}
  quality:
  - {type: custom, engine: soda, implementation: x, severity: warning}
"""
    assert found("a.yaml", text, "--on-failure", "continue", "--gatekeeper", "g") == [
        (11, "unsupported-clause")
    ]


def test_a_comment_silences_its_own_line_or_the_next():
    text = """Rules = [
        RowCount >= 0,  # dqgate: ignore always-passes records the metric
        ColumnCount >= 0,
        // dqgate: ignore always-passes, undocumented-rule-type on trial

        Variance "a"
            >= 0,
        Entropy "a" >= 0  # dqgate: ignore never-passes another code
    ]"""
    assert found("a.dqdl", text) == [(3, "always-passes"), (4, "needs-rewrite"), (8, "always-passes")]


def test_a_comment_in_yaml_covers_what_is_indented_under_it():
    rules = """min_score: 0  # dqgate: ignore min-score-unreachable off for now
# dqgate: ignore not-dqdl pasted from elsewhere
rules:
# dqgate: ignore always-passes records the metric
- severity: warn
  rule: >-
    RowCount => 0
- ColumnCount => 0
"""
    assert found("a.yaml", HEAD + rules) == [(11, "always-passes")]


@pytest.mark.parametrize("comment", ["always-passes", "always-pases a typo", "syntax it is fine", ""])
def test_a_comment_needs_a_known_code_and_a_reason(comment):
    text = f"Rules = [ RowCount >= 0 ] # dqgate: ignore {comment}"
    assert found("a.dqdl", text) == [(1, "always-passes"), (1, "bad-ignore")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('IsPositive "a" where "b"', 'ColumnValues "a" > 0 where "b"'),
        ('AnomalyDetection "Mean" "a"', 'DetectAnomalies "Mean" "a"'),
        ("rowcount BETWEEN 1 AND 5, // why\n", "RowCount between 1 AND 5 # why\n"),
        ("IsUnique “a” # one\n IsComplete 'b'", 'IsUnique "a", # one\n IsComplete "b"'),
        ('FileSize "my-bucket/drop/" > 1.5kb', 'FileSize "s3://my-bucket/drop/" > 1536 B'),
        (
            'FileMatch "S3://one/" "s3a://two/" with RecentFiles = 1',
            'FileMatch "s3://one/" "s3://two/" with recentFiles = 1',
        ),
        (r'ColumnValues "a" matches "\\d+\\.\\d"', r'ColumnValues "a" matches "\d+\.\d"'),
        (
            'ColumnValues "a" > 1 with threshold > .5 where "b"',
            'ColumnValues "a" > 1 where "b" with threshold > 0.5',
        ),
        ("RowCount > average(last(3)) && RowCount != 7", "(RowCount > avg(last(3))) and (RowCount != 7)"),
        ('/* two\n lines */ ColumnValues "a" = true', '# two\n# lines\n ColumnValues "a" = "true"'),
    ],
)
def test_fix_repairs_a_rule(before, after):
    assert fixed("a.dqdl", f"Rules = [ {before} ]") == f"Rules = [ {after} ]"
    assert found("a.dqdl", f"Rules = [ {after} ]") == []


@pytest.mark.parametrize(
    "text",
    [
        'Rules = [ Completeness "a" between 0.9 and 1, FileSize "/tmp/x" > 1 B ]',
        'Rules = [ Completness "a" > 0.5, IsPositive "a" "b" ]',
        'Rules = [ CustomSql "select "x where a = \'b\' -- c"" ]',
        r'Rules = [ ColumnValues "a" matches "\\d" ] # dqgate: ignore doubled-backslash a real one',
    ],
)
def test_fix_leaves_alone_what_needs_a_decision(text):
    assert fixed("a.dqdl", text) == text


def test_fix_moves_anomaly_rules_with_their_comments():
    before = """Analyzers = [ RowCount ],
Rules = [
    IsComplete "a"  # the key
]
AnomalyRules = [
    # volume
    AnomalyDetection "RowCount",
    Mean "b",
]
"""
    assert (
        fixed("a.dqdl", before)
        == """Rules = [
    IsComplete "a",  # the key
    # volume
    DetectAnomalies "RowCount",
    DetectAnomalies "Mean" "b"
]
Analyzers = [ RowCount ]
"""
    )


def test_fix_keeps_the_encoding_the_line_ends_and_a_link():
    Path("real.dqdl").touch(mode=0o640)
    Path("a.dqdl").symlink_to("real.dqdl")
    result = lint("a.dqdl", 'Rules = [\r\nIsPositive "ö"\r\n]'.encode("utf-16"), "--fix")
    assert result.stdout == "Fixed a.dqdl\nNo problems in 1 file.\n"
    assert Path("real.dqdl").read_bytes() == 'Rules = [\r\nColumnValues "ö" > 0\r\n]'.encode("utf-16")
    assert (Path("a.dqdl").is_symlink(), Path("real.dqdl").stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_fix_repairs_rules_in_every_yaml_style_and_in_included_files(mark, newline):
    before = r"""description: IsPositive "x"   # stays
rules:
  - IsPositive "a"   # plain
  - &named 'IsPositive "it''s"'
  - "IsPositive \"c\""
  - rule: |  # block
      IsPositive "d"
        // inside
  # between
  - >-
    IsPositive
    "e"
  - {rule: ColumnValues "f" in (1), severity: warn}
  - file: more.dqdl
analyzers: [rowcount]
"""
    after = r"""description: IsPositive "x"   # stays
rules:
  - ColumnValues "a" > 0   # plain
  - &named 'ColumnValues "it''s" > 0'
  - "ColumnValues \"c\" > 0"
  - rule: |  # block
      ColumnValues "d" > 0
        # inside
  # between
  - >-
    ColumnValues
    "e" > 0
  - {rule: 'ColumnValues "f" in [1]', severity: warn}
  - file: more.dqdl
analyzers: [RowCount]
"""
    Path("more.dqdl").write_text('Rules = [ IsPositive "g" ]')
    before, after = (mark + (HEAD + text).replace("\n", newline) for text in (before, after))
    assert fixed("a.yaml", before) == after
    assert Path("more.dqdl").read_text() == 'Rules = [ ColumnValues "g" > 0 ]'
    assert found("a.yaml", after) == []


@pytest.mark.parametrize(
    "rules",
    [
        "RowCount > 1 and RowCount < 9",
        'Completeness "a" where "b > 0" > 0.9',
        "rowcount > .5",
        "RowCount > 1,",
    ],
)
def test_text_that_glue_would_refuse_as_written(rules):
    bare, contract = f"Rules = [{rules}]", HEAD + f"rules: ['{rules}']"
    assert set(found("a.dqdl", bare)) == {(1, "needs-rewrite")}
    assert found("a.yaml", contract) == []
    exits = [
        lint(*file, *strict).exit_code
        for strict in ((), ("--strict",))
        for file in (("a.dqdl", bare), ("a.yaml", contract))
    ]
    assert exits == [0, 0, 1, 1]
    assert lint("a.dqdl", bare, "--fix", "--strict").exit_code == 0


def test_errors_by_rule_leave_out_what_glue_can_evaluate():
    rules = [
        "RowCount < 0",
        "RowCount > last(5)",
        "RowCount > last(3)  # dqgate: ignore function-arguments we know",
    ]
    contract = Contract(name="c", owners={"gatekeeper": "g"}, on_failure="continue", rules=rules)
    assert {position: finding.code for position, finding in rule_errors(contract).items()} == {
        1: "function-arguments"
    }
