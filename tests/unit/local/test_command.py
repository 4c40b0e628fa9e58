"""`dqgate check`: verdicts, exit codes and reports."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
import time
from datetime import date
from html.parser import HTMLParser
from xml.etree import ElementTree

import duckdb
import pytest
from click.testing import CliRunner

from dqgate import Contract, DqgateError
from dqgate.cli.authoring import output
from dqgate.cli.main import cli
from dqgate.local import check
from dqgate.local.database import Database
from tests.unit.local.support import read_parquet

BODY = """
columns:
  id: {type: long, primary_key: true}
  amount: {type: double, min: 0}
  note: {pattern: '[a-z]+', severity: warn}
rules:
  - Completeness "note" > 0.5
"""
GOOD = "id,amount,note\n1,5,a\n2,6,b\n3,7,\n4,8,d\n"
BAD = "id,amount,note\n1,-5,a\n2,x,b\n3,7,\n4,8,<script>\x1b[2J[/b]\n"


def run(*arguments):
    return CliRunner().invoke(cli, ["check", *map(str, arguments)])


@pytest.mark.parametrize(
    ("action", "gate", "loaded", "quarantined"),
    [
        ("continue", "open", 4, 0),
        ("halt_downstream", "closed", 4, 0),
        ("quarantine", "open", 2, 2),
        ("fail_after_loading", "closed", 0, 0),
    ],
)
def test_json_says_what_would_happen(bench, action, gate, loaded, quarantined):
    out = bench.folder / "quarantined.parquet"
    ran = run(
        bench.contract(BODY, action), bench.file("a.csv", BAD), "--format", "json", "--quarantined-out", out
    )
    report = json.loads(ran.stdout)
    assert (ran.exit_code, report["verdict"], report["gate"], report["score"]) == (1, "breached", gate, 0.5)
    assert report["rows"] == {"total": 4, "loaded": loaded, "quarantined": quarantined}
    assert {"rule", "severity", "outcome", "metrics", "reason"} <= set(report["rules"][0])
    # The NULL in row 3 lands, since its rule passed, and so does row 4, which breaks only a warning.
    assert [row["id"] for row in read_parquet(out)] == [1, 2][:quarantined]
    assert any("use --rows-out" in note for note in report["notes"]) == (not quarantined)


@pytest.mark.parametrize("name", ["bad.csv", "bad.TSV", "bad.jsonl.gz"])
def test_rows_are_written_in_the_format_of_their_name(bench, name):
    data = bench.file("a.jsonl", '{"id": 1, "tags": ["a,b"]}\n{"id": 2}\n')
    check(bench.contract("columns: {id: {min: 2}}"), data, quarantined_out=bench.folder / name)
    written = (bench.folder / name).read_bytes()
    if name.endswith(".gz"):
        row = json.loads(gzip.decompress(written))
    else:
        (cells,) = csv.DictReader(io.StringIO(written.decode()), delimiter="," if "csv" in name else "\t")
        row = {key: json.loads(cell) for key, cell in cells.items() if cell != "Failed"}
    assert (row["id"], row["tags"], len(row["DataQualityRulesFail"])) == (1, ["a,b"], 1)


def test_a_rule_with_no_history_is_shown_as_not_judged(bench):
    rules = bench.rules(
        "RowCount > avg(last(5)) * 0.5",
        '(RowCount > 0) and (Mean "id" >= last())',
        'DetectAnomalies "RowCount"',
    )
    text, junit = (run(rules, bench.file("a.csv", GOOD), "--format", form) for form in ("text", "junit"))
    assert (text.exit_code, text.stdout.count("\nNot judged  "), junit.stdout.count("<skipped")) == (0, 3, 3)
    assert "\nPassed" not in text.stdout


def test_a_rule_that_lint_calls_an_error_does_not_pass(bench):
    contract = bench.python_contract(rules=["RowCount > last(5) * 0.9", "RowCount > 0"])
    result = check(contract, bench.table("n INTEGER", [(1,)]))
    assert ([rule.outcome for rule in result.rules], result.gate) == (["Error", "Passed"], "closed")
    assert result.rules[0].reason.startswith("Lint calls this rule an error")


def test_now_can_be_text_or_a_day(bench):
    arguments = bench.rules("RowCount > 0"), bench.table("n INTEGER", [(1,)])
    assert {check(*arguments, now=now).at.isoformat() for now in ("2026-03-01", date(2026, 3, 1))} == {
        "2026-03-01T00:00:00+00:00"
    }
    with pytest.raises(DqgateError, match="is not a time"):
        check(*arguments, now="soon")


def test_text(bench):
    contract = bench.contract(BODY)
    good, bad = (run(contract, bench.file("a.csv", content)) for content in (GOOD, BAD))
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert good.stdout.endswith("4 rows would land. The gate would be open.\n")
    assert "    row  id  amount\n    1    1   -5.0\n" in bad.stdout
    assert r"<script>\x1b[2J[/b]" in bad.stdout
    assert "2 of 4 rules (score 0.5) and 1 of 2 type checks passed on 4 rows" in bad.stdout
    assert "2 rows would land and 2 would be quarantined." in bad.stdout


def test_junit_fails_exactly_when_the_command_does(bench):
    def counts(content):
        ran = run(bench.contract(BODY), bench.file("a.csv", content), "--format", "junit")
        suite = ElementTree.fromstring(ran.stdout).find("testsuite")
        return ran.exit_code, *(int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped"))

    assert counts(GOOD.replace("a\n", "É\n")) == (0, 7, 0, 0, 1)
    assert counts(BAD) == (1, 7, 3, 0, 1)


def test_html_is_one_page_with_charts_in_which_data_stays_text(bench):
    for day, content in enumerate((GOOD, BAD), 1):
        options = ("--history", bench.folder / "history", "--now", f"2026-03-0{day}", "--format", "html")
        ran = run(bench.contract(BODY), bench.file("a.csv", content), *options)
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(ran.stdout)
    assert {"polyline", "rect"} <= set(tags)
    assert not {"script", "link", "src", "href"} & set(tags)
    assert "&lt;script&gt;" in ran.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--now", "yesterday"], "is not a time"),
        (["--reference", "other"], "must be ALIAS=PATH"),
        (["--reference", "primary=x"], "another alias"),
        (["--reference", "other=nowhere"], "no data file at nowhere"),
        (["--csv", "delimeter=;"], "Did you mean `delimiter`?"),
        (["--csv", "encoding=klingon"], "is not known"),
        (["--map-path", "bucket=."], "s3:// prefix"),
        (["--memory-limit", "lots"], "not a size"),
        (["--rows-out", "a.csv"], "one of the files being checked"),
        (["--quarantined-out", "bad.xlsx"], "cannot be written as .xlsx"),
        (["--history", "a.csv"], "needs a folder"),
    ],
)
def test_unusable_input_exits_with_2(bench, monkeypatch, arguments, message):
    monkeypatch.chdir(bench.folder)
    ran = run(bench.contract(BODY), bench.file("a.csv", GOOD), *arguments)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr


def test_swapped_arguments_get_one_line(bench):
    ran = run(bench.file("a.csv", GOOD), bench.contract(BODY))
    assert (ran.exit_code, ran.stderr.count("\n")) == (2, 1)
    assert "is data, not a contract" in ran.stderr


def test_from_python_a_result_is_true_unless_breached(bench):
    contract = Contract(name="c", owners={"gatekeeper": "g"}, on_failure="continue", rules=["RowCount > 3"])
    assert check(contract, bench.file("a.csv", GOOD))
    result = check(contract, bench.file("a.csv", "id\n1\n"))
    assert not result
    assert repr(result) == "<c breached; RowCount > 3: RowCount is 1, and must be > 3.>"


def test_rows_keep_their_order_and_a_late_fault_is_sampled(bench):
    data, out = bench.folder / "large.parquet", bench.folder / "rows.parquet"
    duckdb.sql(
        f"COPY (SELECT least(range, 119998) AS n FROM range(120000)) TO '{data}' (ROW_GROUP_SIZE 20000)"
    )
    result = check(bench.rules('IsUnique "n"'), data, rows_out=out)
    assert [sample.row for sample in result.rules[0].samples] == [119999, 120000]
    misplaced = f"SELECT count(*) FROM '{out}' WHERE n <> least(file_row_number, 119998)"
    assert duckdb.sql(misplaced).fetchall() == [(0,)]


def test_more_rules_do_not_mean_more_queries(bench, monkeypatch):
    queries, rows = [], Database.rows
    monkeypatch.setattr(Database, "rows", lambda self, query: queries.append(query) or rows(self, query))
    forms = [
        'ColumnValues "n" > -{}',
        'Uniqueness "n" > 0 where "n < {}"',
        'CustomSql "select sum(n) from primary where n < {}" >= 0',
    ]
    data, counts = bench.table("n INTEGER", [(0,), (1,)]), []
    for many in (20, 100):
        queries.clear()
        assert check(bench.rules(*(form.format(n + 1) for n in range(many) for form in forms)), data)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_plain_check_imports_nothing_heavy(bench):
    program = (
        "import sys; from dqgate.cli.main import cli; cli(sys.argv[1:], standalone_mode=False);"
        "print({'aws_cdk', 'boto3', 'jinja2', 'rich', 'sqlglot'} & set(sys.modules))"
    )
    arguments = ["check", bench.contract(BODY), bench.file("a.csv", GOOD)]
    ran = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    )
    assert ran.stdout.endswith("open.\nset()\n")


def test_a_time_limit_from_outside_ends_a_long_query_and_leaves_no_files(bench):
    scratch, data = bench.folder / "scratch", bench.folder / "a.parquet"
    scratch.mkdir()
    # With several row groups, DuckDB's own threads take part.
    duckdb.sql(f"COPY (SELECT range AS n FROM range(500000)) TO '{data}'")
    endless = "select count(*) from primary a, primary b where a.n * b.n > a.n + b.n"
    program = """
import os, signal, threading
from dqgate.cli.main import main
from dqgate.local.progress import CheckProgress
limit = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGTERM))
CheckProgress.begin = lambda self, step, *counts: "CustomSql" in step and limit.start()
main()
"""
    ran = subprocess.run(
        [sys.executable, "-c", program, "check", bench.rules(f'CustomSql "{endless}" > 0'), data],
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert (ran.returncode, ran.stderr) == (3, "dqgate: interrupted\n")
    assert list(scratch.iterdir()) == []


def test_a_long_run_shows_its_progress(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(output, "_PATIENCE_SECONDS", 0)
    with output.progress_bar() as progress:
        progress.begin("Hashing [files]", 1, 4)
        deadline = time.monotonic() + 20
        while "Hashing [files]" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert "25%" in terminal.getvalue()
