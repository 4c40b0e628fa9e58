import json
import subprocess
from datetime import date
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from dqgate.cli.main import cli
from dqgate.local import check
from dqgate.local.batches import find_batches
from dqgate.local.storage import Storage

BODY = "columns: {id: {type: long, primary_key: true}, amount: {type: double, min: 0}}\nmax_quarantined: "


def run(*arguments):
    return CliRunner().invoke(cli, ["backtest", *map(str, arguments)])


def report(*arguments):
    ran = run(*arguments, "--format", "json")
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def column(result, key):
    return [batch[key] for batch in result["batches"]]


def rows(count, bad=0, first=0):
    return "id,amount\n" + "".join(f"{first + row},{-1 if row < bad else 5}\n" for row in range(count))


@pytest.fixture
def days(bench):
    for day, bad in ((1, 0), (2, 1), (10, 3), (11, 8)):
        bench.file(f"in/day{day}.csv", rows(10, bad, first=100 * day))
    bench.file("in/_SUCCESS", "")
    return bench.folder / "in"


def test_two_contracts_are_judged_side_by_side(bench, days):
    old = bench.contract(BODY + "0.5").rename(bench.folder / "old.yaml")
    arguments = bench.contract(BODY + "0.2"), days, "--against", old
    result = report(*arguments)
    assert column(result, "name") == ["day1.csv", "day2.csv", "day10.csv", "day11.csv"]
    assert column(result, "verdict") == ["passed", "breached", "breached", "breached"]
    assert column(result, "gate") == ["open", "open", "closed", "closed"]
    assert [before["gate"] for before in column(result, "before")] == ["open", "open", "open", "closed"]
    assert column(result, "rows")[1] == {"total": 10, "loaded": 9, "quarantined": 1}
    rule = 'ColumnValues "amount" >= 0 where "amount IS NOT NULL"'
    assert result["rules"] == [{"rule": rule, "closed": 2, "closed_before": 1}]
    assert (result["closed"], result["closed_before"]) == (2, 1)
    assert run(*arguments).stdout.endswith("c would have closed the gate on 2 of 4 batches; before, on 1.\n")
    assert "closed_before" not in report(*arguments[:2])


@pytest.mark.parametrize("excluded", ["true", "false"])
def test_each_batch_gets_what_check_gives_it_after_the_earlier_ones(bench, excluded):
    body = f"rules: ['RowCount > avg(last(2)) * 0.8']\nexclude_breached_runs: {excluded}"
    contract = bench.contract(body, "fail_without_loading")
    files = [
        bench.file(f"in/2026-03-0{day}.csv", rows(size)) for day, size in enumerate((20, 20, 5, 12, 20), 1)
    ]
    checked = [check(contract, file, history=bench.folder / "h", now=file.stem).gate for file in files]
    assert column(report(contract, bench.folder / "in"), "gate") == checked
    assert checked == ["open", "open", "closed", "closed" if excluded == "true" else "open", "open"]


def test_a_folder_is_a_batch_with_its_partition_column_and_its_own_day_for_the_present(bench):
    for day, files in (("01", 2), ("02", 1)):
        for number in range(files):
            bench.file(f"in/dt=2026-03-{day}/{number}.csv", "at\n2026-03-01 08:00:00\n")
    body = """columns: {dt: {required: true}, at: timestamp}\nrules: ['DataFreshness "at" <= 24 hours']"""
    contract = bench.contract(body, "halt_downstream")
    result = report(contract, bench.folder / "in")
    assert column(result, "name") == ["dt=2026-03-01", "dt=2026-03-02"]
    assert column(result, "gate") == ["open", "closed"]
    assert column(report(contract, bench.folder / "in", "--by", "file"), "gate") == ["open", "open", "closed"]


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("orders_20260301.csv", "2026-03-01 23:59"),
        ("2026/03/01/14/a.csv", "2026-03-01 14:59"),
        ("year=2026/month=3/day=1/hour=7/a.csv", "2026-03-01 07:59"),
        ("20269999-2026-03-01T06.csv", "2026-03-01 06:59"),
        ("dt=2026-03-01/hr=07/a.csv", "2026-03-01 07:59"),
        ("export-20260301143000.csv", "2026-03-01 14:59"),
        ("2026030114.csv", "2026-03-01 14:59"),
        ("orders_20260301_143000.csv", "2026-03-01 14:59"),
        ("20260301-143000123.csv", "2026-03-01 14:59"),  # as DMS names its changes
        ("stream-1-2026-03-01-00-30-05-ab12.csv", "2026-03-01 00:59"),
        ("orders_2026-03-01_01.csv", "2026-03-01 23:59"),
        ("orders_20260301_000001.csv", "2026-03-01 23:59"),
    ],
)
def test_a_batchs_time_is_read_from_its_name(bench, name, at):
    bench.file(f"in/{name}", "a\n1\n")
    (batch,) = find_batches(Storage(), str(bench.folder / "in"), "file")
    assert f"{batch.at:%Y-%m-%d %H:%M}" == at


@pytest.mark.parametrize(
    ("file", "given", "at"),
    [
        ("2026/03/02/a.csv", "2026/03", "2026-03-02 23:59"),
        ("dt=2026-03-02/hour=5/a.csv", "dt=2026-03-02", "2026-03-02 05:59"),
        ("copy-2026-05-09/2026-03-02/a.csv", "copy-2026-05-09", "2026-03-02 23:59"),
    ],
)
def test_a_date_may_begin_above_the_folder_that_is_given(bench, file, given, at):
    bench.file(file, "a\n1\n")
    (batch,) = find_batches(Storage(), str(bench.folder / given), "folder")
    assert f"{batch.at:%Y-%m-%d %H:%M}" == at


def test_batches_are_read_as_deploy_says(bench):
    bench.file("in/1.csv", "id;amount\n1;1,5\n2;NULL\n")
    bench.file("in/notes.txt", "Sent on Monday.\n")
    source = '{location: s3://lake/in/, pattern: "*.csv", csv: {delimiter: ";", decimal_comma: true, null_value: NULL}}'
    deploy = f"\ndeploy: {{source: {source}, target: s3://lake/out/, transform: tidy.py}}"
    result = report(bench.contract(BODY + "0" + deploy), bench.folder / "in")
    assert (column(result, "name"), column(result, "verdict")) == (["1.csv"], ["passed"])
    assert "`transform`, which was not applied" in " ".join(result["notes"])


def test_dates_go_before_names(bench):
    for name in ("b-2026-03-01.csv", "a-2026-03-02.csv"):
        bench.file(f"in/{name}", "a\n1\n")
    assert [batch.name[0] for batch in find_batches(Storage(), str(bench.folder / "in"), None)] == ["b", "a"]


@pytest.mark.parametrize("names", [("28-02-2026", "01-03-2026"), ("12.31.2025", "03.01.2026")])
def test_the_year_may_come_last_if_the_names_show_which_is_the_day(bench, names):
    for name in names:
        bench.file(f"in/orders_{name}.csv", "a\n1\n")
    first, last = find_batches(Storage(), str(bench.folder / "in"), None)
    assert (first.name, f"{last.at:%F}") == (f"orders_{names[0]}.csv", "2026-03-01")


def test_it_says_when_the_day_cannot_be_told_from_the_month(bench):
    for name in ("01-03-2026", "02-03-2026"):
        bench.file(f"in/{name}.csv", rows(1))
    assert "the day or the month" in report(bench.contract(BODY + "0.5"), bench.folder / "in")["notes"][-1]


def test_an_unreadable_batch_closes_the_gate_and_the_others_are_still_judged(bench, days):
    bench.file("in/day3.csv", b"PK\x03\x04" + bytes(50))
    result = report(bench.contract(BODY + "0.9"), days)
    assert column(result, "gate") == ["open", "open", "closed", "open", "open"]
    assert result["batches"][2]["verdict"] == "failed"
    assert "spreadsheet" in result["batches"][2]["causes"][0]


def test_references_are_read_and_a_missing_one_is_named(bench, days):
    contract = bench.contract("""rules: ['ReferentialIntegrity "id" "known.id" = 1']""", "halt_downstream")
    known = bench.file("known.csv", rows(200))
    assert (
        column(report(contract, days, "--reference", f"known={known}"), "gate") == ["open"] + ["closed"] * 3
    )
    assert "could not be evaluated on day1.csv" in report(contract, days)["notes"][0]


def test_a_revision_is_judged_with_its_own_variables_and_deploy_says_that_the_target_merges(bench, days):
    def git(*arguments):
        subprocess.run(["git", "-C", bench.folder, *arguments], check=True, capture_output=True)

    project = "name: lake\nenvironments: {prod: {variables: {BAD: %s}}}\n"
    deploy = "\ndeploy: {source: s3://lake/in/, target: {table: a.b, location: s3://lake/b/, mode: merge}}"
    contract = bench.contract(BODY + "${BAD}" + deploy)
    bench.file("dqgate.yaml", project % 0.9)
    git("init")
    git("add", ".")
    git("-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "First")
    bench.file("dqgate.yaml", project % 0.05)
    result = report(contract, days, "--against", "HEAD", "--env", "prod")
    assert (result["closed"], result["closed_before"]) == (3, 0)

    for name in "ab":
        bench.file(f"changes/1/{name}.csv", rows(3))
    assert column(report(contract, bench.folder / "changes", "--by", "folder"), "verdict") == ["passed"]
    assert "neither a file nor a git revision" in run(contract, days, "--against", "nowhere").stderr


def test_a_key_holds_against_what_has_landed_in_a_target_that_is_appended_to(bench):
    batches = (
        "1,5\n2,5\n3,-1\n",  # 3 is quarantined, so its key stays free
        "3,5\n1,5\n",  # 1 comes again unchanged
        "2,6\n4,5\n5,5\n",
        "1,7\n2,7\n6,5\n",  # refused, so 6 stays free
        "6,9\n",
    )
    for number, lines in enumerate(batches):
        bench.file(f"in/2026-03-0{number + 1}.csv", "id,amount\n" + lines)
    deploy = "\ndeploy: {source: s3://lake/in/, target: {table: a.b, location: s3://lake/b/}}"
    result = report(bench.contract(BODY + "0.5" + deploy), bench.folder / "in")
    assert column(result, "disposition") == ["split", "load", "split", "hold", "load"]
    assert result["batches"][2]["rows"]["quarantined"] == 1
    assert result["rules"] == [{"rule": 'IsPrimaryKey "id"', "closed": 1}]
    assert [note[:51] for note in result["notes"]] == ["Neither the contract nor its source has a `format`,"]

    alone = report(bench.contract(BODY + "0.5"), bench.folder / "in")
    assert (alone["closed"], len(alone["notes"])) == (0, 1)


@pytest.mark.parametrize(
    ("first", "later", "gate"),
    [
        ('"v": 1', '"v": 1}{"id": 2, "new": "x"', "open"),
        ('"v": 1, "gone": null', '"v": 1', "open"),
        ('"v": 1', '"v": 1}{"id": 2, "v": 1.5', "open"),
        ('"v": 1', '"v": 1, "new": "x"', "closed"),
        ('"a": "x"', '"b": "x"', "closed"),
        ('"a": "x", "b": "y"', '"a": "y", "b": "x"', "closed"),
    ],
)
def test_a_row_that_comes_again_is_known_by_its_values_though_the_columns_change(bench, first, later, gate):
    for number, fields in enumerate((first, later)):
        bench.file(f"in/{number}.json", f'{{"id": 1, {fields}}}')
    body = "columns: {id: {type: long, primary_key: true}}\ndeploy: {source: s3://lake/in/, target: s3://lake/b/}"
    contract = bench.contract(body, "fail_without_loading")
    assert column(report(contract, bench.folder / "in"), "gate") == ["open", gate]


def test_names_stay_text_in_markdown_and_html(bench):
    bench.file("in/<img src=x>|`@all.csv", rows(4, bad=4))
    arguments = bench.contract(BODY + "0.1"), bench.folder / "in", "--format"
    assert r"| `` <img src=x>\|`@all.csv `` | breached | closed |" in run(*arguments, "markdown").stdout
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(run(*arguments, "html").stdout)
    assert {"polyline", "rect"} <= tags
    assert not {"img", "script"} & tags


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("elsewhere/a.csv", "id\n1\n", "There is no data file"),
        ("in/_delta_log/0.json", "{}", "whose files are not batches"),
        ("in/2026/.hoodie_partition_metadata", "", "whose files are not batches"),
        ("in/a.parquet", "id\n1\n", "No batch can be read"),
    ],
)
def test_unusable_data_exits_with_2(bench, name, content, message):
    bench.file(name, content)
    ran = run(bench.contract(BODY + "0.1"), bench.folder / "in")
    assert ran.exit_code == 2
    assert message in ran.stderr


def test_the_files_of_a_tables_partition_are_not_batches(bench):
    bench.file("t/_delta_log/0.json", "{}")
    bench.file("t/day=1/a.csv", rows(2))
    ran = run(bench.contract(BODY + "0.1"), bench.folder / "t/day=1")
    assert ran.exit_code == 2
    assert "is a table (Delta)" in ran.stderr


def written(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("id\n1\n")
    return find_batches(Storage({}, None), str(folder), None)


@pytest.mark.parametrize("form", ["o_%d-%b-%Y.csv", "%d%b%Y.csv", "%B_%d_%Y.csv", "%Y/%b/%d/a.csv"])
def test_a_month_can_be_named(tmp_path, form):
    days = [date(2025, 12, 31), date(2026, 1, 30), date(2026, 2, 1), date(2026, 9, 2)]
    assert [batch.at.date() for batch in written(tmp_path, (day.strftime(form) for day in days))] == days


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["2026/02/o_2026-02-27.csv", "2026/02/o_2026-02-28.csv", "2026/03/o_2026-03-01.csv"], 3),
        (["run1/a_2026-02-27.csv", "run1/b_2026-02-27.csv", "run2/a_2026-02-28.csv"], 2),
        (["2026-02-28/2026-02-27.csv", "2026-02-28/2026-02-28.csv", "2026-03-01/2026-03-01.csv"], 2),
    ],
)
def test_a_folder_that_holds_several_days_is_no_batch_unless_it_has_a_date(tmp_path, names, count):
    assert len(written(tmp_path, names)) == count


def test_it_says_when_the_order_of_the_names_is_not_that_of_the_times(tmp_path):
    written(tmp_path / "data", ["current.csv", "o_2020-01-01.csv"])
    (rules := tmp_path / "rules.dqdl").write_text("Rules = [RowCount > 0]")
    assert (
        "not that of their times"
        in CliRunner().invoke(cli, ["backtest", str(rules), str(tmp_path / "data")]).output
    )


@pytest.mark.parametrize(
    "forms",
    [
        *(
            "%Y/%m/%d.csv",
            "%Y-%m/%d.csv",
            "%Y%m/%d.csv",
            "%Y/%b/%d.csv",
            "%Y-%m/o_%d-%m-%Y.csv",
            "o_%d%m%Y.csv",
        ),
        *("y=%Y/m=%m/d=%d/a.csv", "Year=%Y/Month=%m/Day=%d/a.csv", "p_year=%Y/p_month=%m/p_day=%d/a.csv"),
        "dt=%Y-%m-%d/region=eu/a.csv dt=%Y-%m-%d/region=us/kind=web/a.csv",
    ],
)
def test_each_day_is_one_batch(tmp_path, forms):
    days = [date(2025, 12, 31), date(2026, 1, 20), date(2026, 1, 30), date(2026, 2, 1)]
    batches = written(tmp_path, (day.strftime(form) for day in days for form in forms.split()))
    assert [batch.at.date() for batch in batches] == days


@pytest.mark.parametrize(
    ("names", "note"),
    [
        (["o_260130.csv", "o_260131.csv"], "No date was found in o_260130.csv"),
        (["jan/o_30.csv", "jan/o_31.csv", "feb/o_1.csv"], "The 2 files of jan were one batch"),
        (
            ["2026-01-01/o_2026-01-30.csv", "2026-01-01/o_2026-01-31.csv", "2026-02-01/a.csv"],
            "The 2 files of",
        ),
        (["2026-01-01/30-01-2026.csv", "2026-01-01/31-01-2026.csv", "2026-02-01/a.csv"], "The 2 files of"),
        (["eu_2026-01-30.csv", "us_2026-01-30.csv"], "have one date, and were judged apart"),
    ],
)
def test_it_says_when_the_paths_leave_the_batches_in_doubt(tmp_path, names, note):
    written(tmp_path / "data", names)
    (rules := tmp_path / "rules.dqdl").write_text("Rules = [RowCount > 0]")
    assert note in " ".join(report(rules, tmp_path / "data")["notes"])


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ('DataFreshness "at" <= 6 hours', True),
        ('ColumnValues "at" > (now() - 1 days)', True),
        ('CustomSql "select count(*) from primary where `at` > current_date" = 0', True),
        ('IsComplete "at"', False),
    ],
)
def test_it_says_what_time_it_took_for_a_rule_that_reads_the_clock(bench, rule, says):
    bench.file("in/2026-03-01.csv", "at\n2026-03-01 01:00:00\n")
    contract = bench.contract(f"columns: {{at: timestamp}}\nrules: ['{rule}']", "halt_downstream")
    notes = " ".join(report(contract, bench.folder / "in")["notes"])
    assert ("was judged at 2026-03-01 23:59 UTC" in notes) == says


@pytest.mark.parametrize(
    ("deploy", "says"),
    [
        ("{table: shop.x, location: 's3://lake/x/'}", True),
        ("{source: 's3://lake/in/', target: 's3://lake/x/'}", False),
    ],
)
def test_it_says_that_a_catalog_run_judges_the_partitions_together(bench, days, deploy, says):
    contract = bench.contract(f"rules: [RowCount <= 25]\ndeploy: {deploy}", "halt_downstream")
    assert ("as if it were the whole table" in " ".join(report(contract, days)["notes"])) == says


def test_it_says_that_a_new_column_would_fail_the_job(bench, days):
    target = "{table: shop.x, location: 's3://lake/x/', new_columns: fail}"
    contract = bench.contract(
        f"{BODY}0.5\nformat: csv\ndeploy: {{source: 's3://lake/in/', target: {target}}}"
    )
    assert "`new_columns: fail` was not applied" in " ".join(report(contract, days)["notes"])
