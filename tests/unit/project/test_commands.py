"""`lint`, `diff`, `check` and `init` on a project."""

import json
import shutil
import subprocess

import pytest

from dqgate import Column, Contract, DqgateError
from dqgate.local import check
from dqgate.project import open_member
from tests.support.projects import ORDERS, PROJECT, contract_text, dqgate, in_place, loaded, write_project


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def project(here):
    file = write_project(
        here, {"sales/orders": ORDERS, "daily": in_place("daily", "a.b", "depends_on: [orders]")}
    )
    subprocess.run(["git", "init", "--quiet"], check=True)
    commit()
    return file


@pytest.mark.parametrize(
    "paths", [(), (".",), ("contracts",), ("dqgate.yaml",), ("contracts/sales/orders.yaml",)]
)
def test_lint_judges_every_environment_unless_one_is_named(project, paths):
    (project.parent / "compose.yaml").write_text("services: {}")
    assert dqgate("lint", *paths).exit_code == 0
    edit(project, "MAX_BAD: 0.02", "MAX_BAD: 2")
    result = dqgate("lint", *paths)
    assert (result.exit_code, result.output.splitlines()[0][:62]) == (
        1,
        "contracts/sales/orders.yaml:5:18: error: In `prod`: `max_quara",
    )
    assert dqgate("lint", *paths, "--env", "dev").exit_code == 0
    assert "Did you mean `prod`" in dqgate("lint", *paths, "--env", "prd").output


def test_lint_of_one_file_sees_the_others_and_says_each_thing_once(project, here):
    shutil.copy(here / "contracts/daily.yaml", here / "contracts/copy.yaml")
    for paths in (["contracts/copy.yaml"], ["."]):
        assert dqgate("lint", *paths).output.count("[duplicate-contract]") == 1
    edit(project, "name: lake", "nam: lake")
    result = dqgate("lint")
    assert (result.exit_code, result.output.count("Did you mean `name`")) == (1, 1)


def test_lint_warns_of_what_would_silently_do_nothing(project, here):
    typo = """rules: ['ColumnValues "tag" != "${LAKES}"', 'ColumnValues "tag" != "${user}"']\n"""
    (here / "contracts/x.yaml").write_text(loaded("x", extra=typo).partition("deploy:")[0])
    result = dqgate("lint", "--format", "json")
    codes = [finding["code"] for report in json.loads(result.output) for finding in report["findings"]]
    assert (result.exit_code, codes[-2:]) == (0, ["not-deployed", "literal-variable"])


def test_a_deployed_contract_may_not_leave_a_variable_in_a_filter(
    project, here, tmp_path_factory, monkeypatch
):
    rule = """IsComplete "id" where "lake = '${%s}'" """
    (here / "contracts/more.dqdl").write_text(f"Rules = [{rule % 'LAKE'}]")
    file = here / "contracts/x.yaml"
    for rules, words in (
        (rule % "LAKES", "Did you mean `LAKE`"),
        (rule % "region", "has no value"),
        ("more.dqdl", "not in a .dqdl file"),
    ):
        file.write_text(loaded("x", extra=f"rules:\n- {rules}\n"))
        for result in (dqgate("lint"), dqgate("synth", "--env", "prod")):
            assert (bool(result.exit_code), words in result.output) == (True, True), result.output
    file.write_text(
        loaded("x", extra=f"rules:\n- {rule % 'HOME'}\nlint_ignore: {{literal-variable: a path}}\n")
    )
    assert dqgate("lint").exit_code == 0

    monkeypatch.chdir(producer := tmp_path_factory.mktemp("producer"))
    (producer / "x.yaml").write_text(loaded("x", extra=f"rules:\n- {rule % 'LAKE'}\n"))
    assert "--var LAKE=" in dqgate("check", "x.yaml", "x.csv").output


def test_a_deployed_contract_takes_every_default_and_no_variable_as_a_key(project, here):
    rules = """rules: ['ColumnValues "id" < 5 where "state = \'\'${state:-SENT}\'\'"']\n"""
    extra = rules + 'format: {type: csv, null_value: "${NULL_TEXT:-NA}"}\n'
    (file := here / "contracts/x.yaml").write_text(loaded("x", extra=extra))
    for row, code in (("1,SENT", 0), ("9,SENT", 1), ("9,NA", 0)):
        (here / "x.csv").write_text(f"id,state\n{row}\n")
        assert dqgate("check", file, "x.csv").exit_code == code
    assert open_member(file).contract.format.csv.null_value == "NA"

    edit(file, "${state:-SENT}", "%${state}%")
    assert dqgate("lint").output.endswith("[literal-variable]\n1 warning in 4 files.\n")
    edit(file, "{id:", '{"${LAKE}":')
    assert "A variable cannot be a key" in dqgate("lint").output
    edit(project, "hub:", 'bucket_keys: {"${LAKE}": "arn:aws:kms:eu-west-1:111111111111:key/k"}\nhub:')
    assert "with no variable" in dqgate("lint").output


def test_a_contract_belongs_to_the_nearest_project_above_it(project, here):
    (here / "contracts/sales/dqgate.yaml").write_text(PROJECT + "contracts: .")
    assert "would be taken for the project" in dqgate("synth", "--env", "prod").output
    (here / "contracts/sales/dqgate.yaml").rename(here / "contracts/dqgate.yaml")
    edit(project, "name: lake", "name: lake\ncontracts: contracts/sales")
    assert "would be taken for the project" in dqgate("lint").output
    (here / "infra").mkdir()
    (here / "infra/dqgate.yaml").write_text(PROJECT + "contracts: ../contracts")
    for command in (("lint", "infra"), ("diff", "HEAD", "infra")):
        result = dqgate(*command)
        assert (bool(result.exit_code), "Move it to a folder above them" in result.output) == (True, True)


def test_two_environments_of_one_account_cannot_have_one_stack(here):
    environments = PROJECT.replace("111111111111", "222222222222").replace("  dev:", "  prod-eu:")
    write_project(here, {"sales/a": loaded("a"), "eu-sales/b": loaded("eu_a")}, environments)
    output = dqgate("lint").output
    assert "the stack `lake-prod-eu-sales`" in output and "the gate `prod-eu-a`" in output


def test_python_checks_a_path_on_the_projects_terms(project, here):
    (here / "x.csv").write_text("id\n1\n2\nx\n")
    with pytest.raises(DqgateError, match="not the same in `dev` and `prod`"):
        check("contracts/sales/orders.yaml", "x.csv")
    dev, prod = (check("contracts/sales/orders.yaml", "x.csv", env=env) for env in ("dev", "prod"))
    assert (dev.gate, prod.gate, prod.notes) == ("open", "closed", ())
    assert "`enforce: false` in `dev`" in dev.notes[0]


def test_check_reads_the_files_that_the_job_would(project, here):
    source = '{location: "s3://${LAKE}/in/", pattern: "orders_*"}'
    (file := here / "contracts/x.yaml").write_text(loaded("x", source, extra="format: csv\n"))
    (here / "data").mkdir()
    for name, rows in (("orders_1", "1,a\n2,b"), ("orders_2", "2,b\n3,c"), ("returns_1", "1,z")):
        (here / f"data/{name}.csv").write_text(f"id,note\n{rows}\n")
    result = check(file, "data", rows_out="rows.csv")
    assert (result.verdict, result.rows.total) == ("passed", 3)
    assert [line[:3] for line in (here / "rows.csv").read_text().splitlines()[1:]] == ["1,a", "2,b", "3,c"]
    assert "on 0 of 1 batch" in dqgate("backtest", file, "data", "--by", "folder").output
    assert [("pass over" in str(check(file, data).notes)) for data in ("data", "data/returns_1.csv")] == [
        False,
        True,
    ]
    for rows in ("2,other", "3,c\n3,c"):  # another row with the key, and a copy within one file
        (here / "data/orders_2.csv").write_text(f"id,note\n{rows}\n")
        assert check(file, "data").gate == "closed"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    "data", ["x=1/in", "x=1/in/day=sun", "x=1/in/day=sun/a.csv", "x=1/in/day=sun/*.csv", "a.csv"]
)
def test_check_takes_the_value_of_a_folder_however_little_of_the_source_it_is_given(here, monkeypatch, data):
    write_files(here, {"x=1/in/day=sun/a.csv": "id\n1\n"})
    monkeypatch.chdir("x=1/in/day=sun" if data == "a.csv" else ".")
    promises = Contract(
        name="x",
        owners={"gatekeeper": "a", "producer": "b", "consumers": ["c"]},
        on_failure="fail_without_loading",
        columns={"day": Column(type="date")},
        rules=["ColumnCount = 2"],
    )
    outcomes = {rule.rule: rule.outcome for rule in check(promises, data).rules}
    assert (outcomes["ColumnCount = 2"], outcomes['ColumnType "day" = "date"']) == ("Passed", "Failed")


def test_check_takes_the_folders_under_the_source_and_none_of_its_own(here):
    write_files(here, {"note=a/day=1/a.csv": "id\n1\n", "x.yaml": loaded("x", "s3://lake/note=a/")})
    for data, columns in (("s3://lake/note=a/day=1/a.csv", {"id", "day"}), ("note=a/day=1/a.csv", {"id"})):
        check("x.yaml", data, paths={"s3://lake/": here}, rows_out="rows.jsonl")
        row = json.loads((here / "rows.jsonl").read_text())
        assert {name for name in ("id", "day", "note") if row.get(name)} == columns


def test_a_pattern_settles_that_a_file_named_like_a_manifest_is_data(here):
    source = "{location: s3://lake/in/, format: json, pattern: '*.json'}"
    write_files(here, {"in/manifest.json": '{"id": 1}', "x.yaml": loaded("x", source)})
    assert check("x.yaml", "in").rows.total == 1


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ("csv: {delimiter: ';'}", "passed"),
        ("csv: {delimiter: ';'}, pattern: 'new*'", "breached"),
    ],
)
def test_check_and_backtest_read_a_reference_as_the_job_would(here, options, verdict):
    text = f"""
        name: x
        owners: {{gatekeeper: a, producer: b, consumers: [c]}}
        on_failure: fail_without_loading
        rules: ['ReferentialIntegrity "id" "c.id" = 1.0']
        deploy:
          source: s3://lake/in/
          target: s3://lake/out/
          references: {{c: {{location: s3://lake/c/, {options}}}}}
    """
    write_files(
        here, {"x.yaml": text, "a.csv": "id\n1\n", "c/old.csv": "id;n\n1;a\n", "c/new.csv": "id;n\n2;b\n"}
    )
    assert check("x.yaml", "a.csv", references={"c": "c"}).verdict == verdict
    report = dqgate("backtest", "x.yaml", "a.csv", "--reference", "c=c").output
    assert f"on {int(verdict == 'breached')} of 1 batch" in report

    edit(here / "x.yaml", "csv: {delimiter: ';'}", "format: csv")
    with pytest.raises(DqgateError, match="The job would refuse it"):
        check("x.yaml", "a.csv", references={"c": "c"})


@pytest.mark.parametrize(
    ("reference", "fails"),
    [
        ("s3://lake/c/", True),
        ("{location: s3://lake/c/, format: json}", False),
        ("{table: shop.c, location: s3://lake/c/}", False),
    ],
)
def test_check_says_when_the_job_would_read_a_reference_in_another_format(here, reference, fails):
    rule = "format: json\nrules: ['RowCountMatch \"c\" = 1.0']\n"
    text = loaded("x", "s3://lake/in/", f"references: {{c: {reference}}}", extra=rule)
    write_files(here, {"x.yaml": text, "a.json": '{"id": 1}'})
    assert (
        "reads `c` as parquet" in str(check("x.yaml", "a.json", references={"c": "a.json"}).notes)
    ) == fails


def test_what_looks_deployed_and_would_be_passed_over_is_refused(project, here, tmp_path_factory):
    (link := here / "contracts/shared").symlink_to(tmp_path_factory.mktemp("shared"))
    assert "is a link to a folder" in dqgate("lint").output
    link.rename(here / "contracts/_shared")
    (here / "contracts/package.json").write_text('{"scripts": {"deploy": "cdk deploy"}}')
    (here / "contracts/Makefile").write_text("deploy:\n\tcdk deploy\n")
    (bare := here / "contracts/x").write_text(loaded("x"))
    assert "x has `deploy`" in dqgate("lint").output
    bare.unlink()
    assert dqgate("lint").exit_code == 0
    (here / "contracts/x.json").write_text('{"name": "x", "deploy": {"job": "x"}}')
    assert "x.json has `deploy`" in dqgate("synth", "--env", "prod").output


def test_a_source_that_names_a_contract_is_also_below_those_that_judge_its_table(project, here):
    (here / "contracts/clean.yaml").write_text(loaded("clean", "{contract: orders}"))
    (here / "contracts/audit.yaml").write_text(in_place("audit", "shop.orders", "depends_on: [clean]"))
    assert "[circle]" in dqgate("lint").output


def test_two_environments_of_one_account_cannot_have_one_gate(project, here):
    edit(here / "contracts/daily.yaml", "depends_on: [orders]", "gate_name: daily")
    assert dqgate("lint").exit_code == 0
    edit(project, "111111111111", "222222222222")
    assert dqgate("lint").output.count("would both have the gate `daily`") == 1


def test_site_takes_the_projects_file_for_its_contracts(project):
    assert "pages of 2 contracts" in dqgate("site", project, "--env", "prod", "--out", "site").output


def test_lint_takes_a_folder_that_is_no_project(here):
    (here / "draft.yaml").write_text("name: draft\nowners: {gatekeeper: g}\nrules: [RowCount > 0]\n")
    (here / "more.dqdl").write_text("Rules = [RowCount > 0]")
    (here / "alerts.yaml").write_text("name: alerts\nrules: []\n")
    result = dqgate("lint", ".")
    assert "`on_failure` is required" in result.output
    assert result.output.endswith("1 error in 2 files.\n")


def test_fix_leaves_variables_alone(project, here):
    file = here / "contracts/x.yaml"
    file.write_text(text := loaded("x", extra="rules:\n  - RowCount > ${ROWS:-5}\n"))
    assert dqgate("lint", "--fix").exit_code == 0
    assert file.read_text() == text


@pytest.mark.parametrize(
    "arguments",
    [
        ("--against", "HEAD"),
        ("HEAD", "dqgate.yaml"),
        ("HEAD", "contracts"),
        ("HEAD:dqgate.yaml", "dqgate.yaml"),
    ],
)
def test_a_threshold_that_is_loosened_only_in_the_project_fails_review(project, arguments):
    assert dqgate("diff", *arguments).output == "No change in meaning.\n"
    edit(project, "MAX_BAD: 0.02", "MAX_BAD: 0.5")
    result = dqgate("diff", *arguments)
    assert result.exit_code == 1
    assert "- In `prod`: `max_quarantined` went from `0.02` to `0.5`." in result.output
    assert dqgate("diff", *arguments, "--env", "dev").exit_code == 0
    assert dqgate("diff", *arguments, "--env", "nowhere").exit_code == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "kind", "words"),
    [
        ("dqgate.yaml", "{glue_version: 5.1}", "{enforce: false}", "loosened", "In `prod`: `deploy.enforce`"),
        ("dqgate.yaml", "  prod:", "  live:", "loosened", "In `prod`: The contract was removed"),
        (
            "dqgate.yaml",
            "name: lake",
            "name: lake\ncontracts: contracts/sales",
            "loosened",
            "no longer deploys",
        ),
        ("contracts/daily.yaml", "  depends_on: [orders]\n", "", "loosened", "no longer depends on `orders`"),
        ("contracts/daily.yaml", "a.b", "a.c", "changed", "`deploy.table` went from `a.b"),
        ("dqgate.yaml", "{enforce: false}", "{}", "tightened", "In `dev`: `deploy.enforce`"),
    ],
)
def test_review_sees_how_a_contract_is_deployed(project, here, file, old, new, kind, words):
    edit(here / file, old, new)
    result = dqgate("diff", "--against", "HEAD", "--format", "json")
    changes = json.loads(result.output)["changes"]
    assert [change for change in changes if change["kind"] == kind and words in change["message"]], changes
    assert result.exit_code == (kind == "loosened")


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            "dqgate.yaml",
            '"222222222222"',
            '"333333333333"',
            "In `prod`: `account` went from `222222222222` to",
        ),
        (
            "dqgate.yaml",
            "eu-west-1",
            "us-east-1",
            "- `region` went from `eu-west-1` to `us-east-1`. Every gate",
        ),
        ("dqgate.yaml", "[data@example.com]", "[]", "`hub.notify` went from `[data@example.com]` to `[]`"),
        ("dqgate.yaml", "hub: {", "hub: {results_database: other, ", "would not follow"),
        (
            "dqgate.yaml",
            "{enforce: false}",
            "{enforce: false, row_retention: 1d}",
            "`deploy.row_retention` went",
        ),
        (
            "contracts/daily.yaml",
            "  depends",
            '  share_with: ["333333333333"]\n  depends',
            "`deploy.share_with`",
        ),
        ("contracts/x.yaml", "1h", "1h\n  python_modules: [pandas]", "`deploy.python_modules` went"),
        ("contracts/x.yaml", "1h", "1d", "`deploy.schedule` went from `1h` to `1d`"),
        ("contracts/x.yaml", "  schedule: 1h\n", "", "Nothing starts its runs"),
        ("contracts/tidy.py", "return rows", "return rows.limit(0)", "code of the transform"),
    ],
)
def test_review_tells_of_what_can_cost_rows_state_or_notices(project, here, file, old, new, words):
    (here / "contracts/x.yaml").write_text(loaded("x", more="schedule: 1h\ntransform: tidy.py"))
    (here / "contracts/tidy.py").write_text("def transform(rows):\n    return rows\n")
    commit()
    edit(here / file, old, new)
    for form in ("text", "markdown"):
        result = dqgate("diff", "--against", "HEAD", "--format", form)
        assert (result.exit_code, words in result.output) == (0, True), result.output
    assert result.output.count("`region`") <= 1


def commit(folder="."):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("add", "."), (*author, "commit", "--quiet", "--message", "Next")):
        subprocess.run(["git", *command], check=True, cwd=folder)


@pytest.mark.parametrize(
    ("source", "file", "old", "new"),
    [
        ("{contract: orders}", "clean", "{contract: orders}", "s3://elsewhere/orders/"),
        ("{table: shop.orders, location: s3://lake/o/}", "sales/orders", "shop.orders", "shop.orders_v2"),
    ],
)
def test_a_link_that_is_lost_in_any_way_fails_review(project, here, source, file, old, new):
    (here / "contracts/clean.yaml").write_text(loaded("clean", source))
    commit()
    edit(here / f"contracts/{file}.yaml", old, new)
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, "no longer depends on `orders`" in result.output) == (1, True)


def test_a_link_survives_a_new_name(project, here):
    edit(here / "contracts/sales/orders.yaml", "name: orders", "name: sales")
    edit(here / "contracts/daily.yaml", "[orders]", "[sales]")
    assert dqgate("diff", "--against", "HEAD").exit_code == 0


@pytest.mark.parametrize("folder", ["infra", "contracts/sales"])
def test_review_covers_the_project_from_any_of_its_folders(project, here, monkeypatch, folder):
    edit(here / "contracts/daily.yaml", "  depends_on: [orders]\n", "")
    (here / folder).mkdir(exist_ok=True)
    monkeypatch.chdir(here / folder)
    result = dqgate("diff", "--against", "HEAD", "--format", "json")
    assert (result.exit_code, len(json.loads(result.output)["contracts"])) == (1, 2)


def test_a_backtest_does_not_pick_an_environment_of_the_revision_by_itself(project, here):
    edit(project, "MAX_BAD: 0.02", "MAX_BAD: 0.9")
    result = dqgate("backtest", "contracts/sales/orders.yaml", "data", "--against", "HEAD")
    assert (result.exit_code, "Choose one with --env" in result.output) == (2, True)


def test_review_says_what_a_move_or_a_new_name_takes(project, here):
    edit(project, "glue_version: 5.1", "number_of_workers: 9")
    (here / "contracts/sales/orders.yaml").rename(here / "contracts/orders.yaml")
    edit(here / "contracts/daily.yaml", "name: daily", "name: nightly")
    result = dqgate("diff", "--against", "HEAD", "--env", "prod", "--format", "json")
    renamed, moved = (warning["message"] for warning in json.loads(result.output)["warnings"])
    assert "set `gate_name: prod-daily`" in renamed
    assert "from the stack `lake-prod-sales` to `lake-prod-contracts`, and keeps its gate" in moved
    assert result.exit_code == 0


def test_check_takes_the_variables_and_the_merge_from_the_project(
    project, here, tmp_path_factory, monkeypatch
):
    (here / "data").mkdir()
    for day in (1, 2):
        (here / f"data/{day}.csv").write_text(f"id,day\n1,{day}\n2,{day}\n")
    orders = here / "contracts/sales/orders.yaml"
    assert "Choose one with --env" in dqgate("check", orders, "data").output
    assert dqgate("check", orders, "data", "--env", "prod").exit_code == 1
    edit(orders, "{table:", "{mode: merge, table:")
    assert dqgate("check", orders, "data", "--env", "prod").exit_code == 0

    # A producer has the contract but not the project, and needs no variable that only `deploy` uses.
    monkeypatch.chdir(tmp_path_factory.mktemp("producer"))
    copy = shutil.copy(orders, "orders.yaml")
    assert dqgate("check", copy, here / "data", "--var", "MAX_BAD=0").exit_code == 0


def test_init_starts_a_project_that_lints_and_then_adds_to_it(here):
    (here / "web visits.csv").write_text("id,page\n1,a\n2,b\n")
    assert dqgate("init", "--project").exit_code == 0
    assert dqgate("init", "web visits.csv", "--project", "--on-failure", "quarantine").exit_code == 0
    assert dqgate("lint").output == "No problems in 3 files.\n"
    assert dqgate("check", "contracts/web-visits.yaml", "web visits.csv").exit_code == 0

    (here / "dqgate.yaml").write_text(PROJECT)
    assert dqgate("init", "--project").exit_code == 2
    assert dqgate("init", "web visits.csv", "--project").exit_code == 2
    assert (here / "dqgate.yaml").read_text() == PROJECT


@pytest.mark.parametrize(
    ("settings", "contract", "place"),
    [
        (PROJECT, ORDERS.replace("${LAKE}/tables", "lake/tables"), "s3://lake/tables/orders/"),
        (PROJECT.replace("111111111111", "222222222222"), ORDERS, "shop.orders"),
    ],
)
def test_two_environments_cannot_load_one_target(here, settings, contract, place):
    write_project(here, {"orders": contract}, settings)
    for options in ((), ("--env", "dev")):
        output = dqgate("lint", *options).output
        assert output.count(f"orders.yaml:9:3: error: Two environments would both write to `{place}`") == 1


@pytest.mark.parametrize(
    ("copied", "words"),
    [
        (loaded("b").replace("shop.b", "shop.a"), "`a` also writes to `shop.a`, with another folder"),
        (loaded("b").replace("tables/b", "tables/a"), "/tables/a/`, with another table"),
        (loaded("a", "s3://${LAKE}/b/").replace("name: a", "name: b"), "No problems"),
    ],
)
def test_two_targets_share_their_table_and_their_folder_or_neither(here, copied, words):
    write_project(here, {"a": loaded("a"), "b": copied})
    assert words in dqgate("lint").output


@pytest.mark.parametrize("path", ["infra", "infra/contracts/sales", "infra/contracts/sales/orders.yaml"])
def test_a_contract_that_moves_into_the_reviewed_path_is_not_new(project, here, path):
    edit(project, "MAX_BAD: 0.02", "MAX_BAD: 0.5")
    move(here, "infra")
    result = dqgate("diff", "--against", "HEAD", path)
    assert (result.exit_code, "went from `0.02` to `0.5`" in result.output) == (1, True)
    assert "removed" not in result.output


def test_lint_warns_of_a_typo_that_a_default_hides(project, here):
    edit(here / "contracts/sales/orders.yaml", "${MAX_BAD}", "${MAX_BAD:-0.5}")
    assert "No problems" in dqgate("lint").output
    edit(project, "MAX_BAD: 0.02", "MAX_AGE: 1d")
    assert "No problems" in dqgate("lint").output
    edit(project, "MAX_AGE: 1d", "MAXBAD: 0.02")
    warning = "orders.yaml:5:18: warning: In `prod`: `${MAX_BAD:-0.5}` takes its default, while `MAXBAD` has"
    assert warning in dqgate("lint").output


def test_null_unsets_a_default(here):
    settings = PROJECT.replace("glue_version: 5.1", "schedule: 1h, row_retention: 7d")
    settings = settings.replace("enforce: false", "schedule: null")
    write_project(here, {"x": loaded("x", more="row_retention: null")}, settings)
    dev, prod = (open_member("contracts/x.yaml", env).props.keys() for env in ("dev", "prod"))
    assert (dev, prod) == ({"source", "target"}, {"source", "target", "schedule"})


@pytest.mark.parametrize(
    ("sound", "broken"),
    [("MAX_BAD: 0.9", "MAX: 0.9"), ("enforce: false", "enforce: flase"), ('"111111111111"', "dev-account")],
)
def test_an_old_error_in_one_environment_hides_no_loosening_in_another(project, here, sound, broken):
    edit(project, sound, broken)
    commit()
    edit(project, broken, sound)
    mended = dqgate("diff", "--against", "HEAD")
    assert (mended.exit_code, "In `dev`: The version at `HEAD` has errors" in mended.output) == (0, True)
    edit(project, "0.02", "0.5")
    loosened = dqgate("diff", "--against", "HEAD")
    assert (loosened.exit_code, "In `prod`: `max_quarantined` went" in loosened.output) == (1, True)
    (here / "contracts/daily.yaml").unlink()
    assert "The contract was removed." in dqgate("diff", "--against", "HEAD").output


def test_review_tells_of_a_removed_contract_that_had_errors(project, here):
    edit(here / "contracts/daily.yaml", "columns", "colums")
    commit()
    (here / "contracts/daily.yaml").unlink()
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, "The file was removed." in result.output) == (0, True)


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        (loaded("a", more="shedule: 1h"), "Did you mean `schedule`?"),
        (loaded("a", more="timeout: soon"), "`timeout` must be"),
        (loaded("a").replace("shop.a", "shop"), "`table` must be"),
        (loaded("a", '{location: "s3://${LAKE}/a/", pattern: "${DAY}.csv"}'), "`${DAY}` has no value"),
        (loaded("a", "${IN}", 'role: ${ROLE}\nenforce: ${ON}\nshare_with: ["${THEM}"]'), "No problems"),
        (in_place("a", "${DATABASE}.a", "gate_name: ${ENV}-a"), "No problems"),
    ],
)
def test_outside_a_project_lint_checks_all_of_deploy_that_needs_no_variable(here, contract, words):
    (here / "a.yaml").write_text(contract)
    assert words in dqgate("lint", "a.yaml").output


def test_outside_a_project_the_other_commands_see_deploy_too(here):
    (here / "old.yaml").write_text(loaded("a"))
    (here / "new.yaml").write_text(loaded("a", "{contract: b}", "enforce: false"))
    (here / "a.csv").write_text("id\n1\n")
    review = dqgate("diff", "old.yaml", "new.yaml")
    assert (review.exit_code, "from `s3://${LAKE}/landing/a/` to `b`" in review.output) == (1, True)
    assert "Judged as if enforced" in dqgate("check", "new.yaml", "a.csv").output
    assert dqgate("site", "old.yaml", "--out", "site").exit_code == 0


def to_files(name, folder):
    return contract_text(name, f"source: s3://${{LAKE}}/in/{name}/\ntarget: s3://{folder}")


@pytest.mark.parametrize("options", [(), ("--env", "dev"), ("--env", "prod")])
def test_one_environments_target_cannot_lie_inside_the_files_of_another(here, options):
    write_project(here, {"a": to_files("a", "shared/a/${SUB:-}")}, PROJECT.replace("0.9", "0.9, SUB: dev"))
    words = "`s3://shared/a/dev/` lies inside `s3://shared/a/`, the target of `a` in `prod`"
    assert dqgate("lint", *options).output.count(words) == 1


@pytest.mark.parametrize(("folder", "words"), [("a/b", "lies inside"), ("ab", "No problems")])
def test_a_target_cannot_lie_inside_the_files_of_another_contract(here, folder, words):
    write_project(here, {"a": to_files("a", "${LAKE}/a"), "b": to_files("b", "${LAKE}/" + folder)})
    assert words in dqgate("lint").output


@pytest.mark.parametrize(("lake", "code"), [("mine", 0), ("lake-prod", 1)])
def test_a_variable_that_is_given_for_one_environment_is_not_the_others(project, lake, code):
    assert dqgate("lint", "--env", "dev", "--var", f"LAKE={lake}").exit_code == code


@pytest.mark.parametrize(
    "written",
    ["$LAKE", "$(LAKE)", "{LAKE}", "{{ LAKE }}", "${ LAKE }", "${LAKE:x}", "${var.LAKE}", "${OUTER}"],
)
def test_a_variable_in_a_form_that_is_not_filled_in_is_refused(here, written):
    rule = loaded("x", extra=f"""rules:\n- IsComplete "id" where "lake = '{written}'"\n""")
    predicate = in_place("x", "a.b", f"""predicate: "lake = '{written}'" """)
    for text in (rule, predicate):
        write_project(here, {"x": text}, PROJECT + "variables: {OUTER: '${LAKE}'}")
        result = dqgate("lint")
        assert (result.exit_code, result.output.count("[literal-variable]")) == (1, 1), result.output
        write_project(
            here,
            {"x": text + "lint_ignore: {literal-variable: it is text}"},
            PROJECT + "variables: {OUTER: x}",
        )
        assert dqgate("lint").exit_code == 0


@pytest.mark.parametrize("text", ["$.LAKE", "LAKE", "$LAKES_OF", "US$", "{3}"])
def test_text_that_names_no_variable_is_left_alone(here, text):
    write_project(here, {"x": loaded("x", extra=f"""rules:\n- IsComplete "id" where "path = '{text}'"\n""")})
    assert "No problems" in dqgate("lint").output


def test_var_is_not_offered_for_the_projects_own_file(project):
    edit(project, "data@example.com", "'${MAIL}'")
    output = dqgate("lint").output
    assert "`${MAIL}` has no value" in output and "--var" not in output


@pytest.mark.parametrize(
    ("source", "more", "words"),
    [
        ("s3://shared/a/", "", "as well as this environment's"),
        (
            "s3://shared/a/lake-dev/",
            "",
            "warning: In `prod`: The source takes in the rows that `a` lands in `dev`",
        ),
        ("s3://shared/a/${LAKE}/", "", "No problems"),
        ("s3://shared/a/", "\nlint_ignore: {other-environment: it compares them}", "No problems"),
    ],
)
def test_a_source_that_takes_in_another_environments_target_is_reported(here, source, more, words):
    write_project(here, {"a": to_files("a", "shared/a/${LAKE}"), "b": loaded("b", source) + more})
    assert words in dqgate("lint").output


@pytest.mark.parametrize("folder", ["contracts", "contracts/sales"])
def test_contracts_in_a_repository_of_their_own_are_refused(project, here, folder):
    subprocess.run(["git", "init", "--quiet", here / folder], check=True)
    for command in (("lint",), ("diff", "--against", "HEAD"), ("diff", "HEAD", "contracts")):
        result = dqgate(*command)
        assert (bool(result.exit_code), "such as a submodule" in result.output) == (True, True)


def test_review_sees_every_text_that_a_transform_ships(project, here):
    (here / "contracts/x.yaml").write_text(loaded("x", more="transform: {folder: _steps, entry: 'tidy:run'}"))
    (steps := here / "contracts/_steps").mkdir()
    (steps / "tidy.py").write_text("def run(rows):\n    return rows\n")
    (steps / "model.bin").write_bytes(b"\xff\x00\xfe\x80")
    (steps / "query.sql").write_text("SELECT 1")
    commit()
    (steps / ".notes").write_text("not shipped")
    assert "No change" in dqgate("diff", "--against", "HEAD").output
    edit(steps / "query.sql", "1", "2")
    assert "transform was edited" in dqgate("diff", "--against", "HEAD").output


def test_a_backtest_says_what_is_in_doubt_about_the_earlier_contract(project, here):
    file, source = here / "contracts/x.yaml", "{location: s3://lake/in/, format: csv}"
    file.write_text(loaded("x", source, more="enforce: false"))
    edit(file, "deploy:", 'rules:\n  - ReferentialIntegrity "id" "gone.id" = 1\ndeploy:')
    commit()
    file.write_text(loaded("x", source))
    (here / "a.csv").write_text("id\n1\n")
    output = dqgate("backtest", file, "a.csv", "--against", "HEAD", "--env", "prod").output
    assert "Before: Judged as if enforced" in output
    assert 'Before: ReferentialIntegrity "id" "gone.id" = 1 could not be evaluated' in output


def test_a_backtest_says_that_it_does_not_compare_two_patterns(project, here):
    file = here / "contracts/x.yaml"
    file.write_text(loaded("x", "{location: s3://lake/in/, format: csv, pattern: '*.csv'}"))
    commit()
    edit(file, "*.csv", "a*.csv")
    (here / "a.csv").write_text("id\n1\n")
    assert "`pattern` has changed" in dqgate("backtest", file, "a.csv", "--against", "HEAD").output


@pytest.mark.parametrize(("bucket", "code"), [("records", 1), ("${LAKE}", 0)])
def test_two_accounts_cannot_keep_one_gates_records_in_one_bucket(here, bucket, code):
    settings = PROJECT.replace("hub: {", f"hub: {{results_bucket: '{bucket}', ")
    write_project(here, {"a": loaded("a", more="gate_name: orders")}, settings)
    assert dqgate("lint").exit_code == code


def move(here, folder):
    (here / folder).mkdir()
    for name in ("dqgate.yaml", "contracts"):
        (here / name).rename(here / folder / name)


@pytest.mark.parametrize("is_left_behind", [False, True])
def test_review_misses_no_contract_that_a_moved_project_lost(project, here, is_left_behind):
    move(here, "infra")
    assert dqgate("diff", "HEAD", "infra").output == "No change in meaning.\n"
    daily = here / "infra/contracts/daily.yaml"
    if is_left_behind:
        (here / "contracts").mkdir()
        shutil.copy(daily, here / "contracts")
    daily.unlink()
    result = dqgate("diff", "HEAD", "infra")
    words = "no longer deploys" if is_left_behind else "was removed"
    assert (result.exit_code, words in result.output) == (1, True)


def test_review_misses_no_contract_that_a_renamed_folder_lost(project, here):
    (here / "contracts").rename(here / "tables")
    project.write_text(PROJECT + "contracts: tables\n")
    assert dqgate("diff", "HEAD", "tables").exit_code == 0
    (here / "tables/daily.yaml").unlink()
    assert "was removed" in dqgate("diff", "HEAD", "tables").output


def test_a_backtest_finds_the_variables_of_a_project_that_has_moved(project, here):
    file = "contracts/sales/orders.yaml"
    edit(here / file, "${MAX_BAD}", "${MAX_BAD:-0.9}")
    commit()
    move(here, "infra")
    edit(here / "infra/dqgate.yaml", "MAX_BAD: 0.02", "MAX_BAD: 0.9")
    (here / "a.csv").write_text("id\n1\n2\n3\nx\n")
    result = dqgate("backtest", f"infra/{file}", "a.csv", "--env", "prod", "--against", f"HEAD:{file}")
    assert "on 0 of 1 batch; before, on 1." in result.output


@pytest.fixture
def library(project, here):
    """A folder with a file of rules that `orders` includes."""
    (folder := here / "library").mkdir()
    (folder / "rules.dqdl").write_text("Rules = [RowCount > 100]")
    edit(
        here / "contracts/sales/orders.yaml", "deploy:", "rules: [{file: ../../library/rules.dqdl}]\ndeploy:"
    )
    return folder


def test_review_reads_rules_and_linked_contracts_in_a_submodule(library, here):
    (library / "x.yaml").write_text(loaded("x"))
    (here / "contracts/x.yaml").symlink_to("../library/x.yaml")
    subprocess.run(["git", "init", "--quiet", library], check=True)
    commit(library)
    commit()
    assert dqgate("diff", "--against", "HEAD").output == "No change in meaning.\n"
    edit(library / "rules.dqdl", "100", "1")
    edit(library / "x.yaml", "halt_downstream", "continue")
    commit(library)
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, result.output.count("is looser")) == (1, 2)

    shutil.rmtree(library / ".git")  # as in a shallow clone
    subprocess.run(["git", "init", "--quiet", library], check=True)
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, "git fetch origin" in result.output) == (3, True)


def test_rules_that_git_ignores_hide_no_loosening_of_their_contract(project, library, here):
    (here / ".gitignore").write_text("library/\n")
    commit()
    edit(project, "MAX_BAD: 0.02", "MAX_BAD: 0.5")
    assert "went from `0.02` to `0.5`" in dqgate("diff", "--against", "HEAD").output
    assert "does not exist at HEAD" in dqgate("diff", "HEAD:library/rules.dqdl", "library/rules.dqdl").output


@pytest.mark.parametrize(("trial", "enforced"), ["ab", "ba"])
def test_a_contract_on_trial_cannot_load_the_target_of_an_enforced_one(here, trial, enforced):
    contracts = {
        name: loaded("x", f"s3://${{LAKE}}/{name}/", more).replace("name: x", f"name: {name}")
        for name, more in ((trial, "enforce: false"), (enforced, ""))
    }
    write_project(here, contracts)
    assert dqgate("lint", "--env", "dev").exit_code == 0
    result = dqgate("lint", "--env", "prod")
    assert (result.exit_code, f"`{trial}` is on trial" in result.output) == (1, True)


def second_feed(**keys):
    return loaded("x", "s3://${LAKE}/second/", **keys).replace("name: x", "name: second")


def test_a_contract_that_continues_cannot_load_the_target_of_one_that_stops(here):
    write_project(here, {"x": loaded("x"), "second": second_feed(on_failure="continue")})
    result = dqgate("lint", "--env", "prod")
    assert (result.exit_code, "`second` has `on_failure: continue`" in result.output) == (1, True)


@pytest.mark.parametrize("paths", [[], ["contracts/second.yaml"]])
def test_a_looser_contract_that_joins_a_target_is_a_loosening(project, here, paths):
    rule = 'rules: [IsComplete "note"]\n'
    write_project(
        here, {"x": loaded("x", extra=rule).replace("platform}", "platform, consumers: [billing]}")}
    )
    commit()
    write_project(here, {"second": second_feed()})
    result = dqgate("diff", "--against", "HEAD", *paths)
    assert result.exit_code == 1
    assert all(part in result.output for part in ("billing must agree", "the target of `x`", "IsComplete"))

    write_project(here, {"second": second_feed(extra=rule)})
    assert dqgate("diff", "--against", "HEAD", *paths).exit_code == 0
    # A copied file may have any version, and that tells the table's consumers nothing.
    write_project(here, {"second": second_feed(extra="version: 3.0.0\n")})
    assert dqgate("diff", "--against", "HEAD", *paths).exit_code == 1
    edit(here / "contracts/x.yaml", rule, rule + "version: 2.0.0\n")
    assert dqgate("diff", "--against", "HEAD", *paths).exit_code == 0
    commit()
    assert dqgate("diff", "--against", "HEAD", *paths).output == "No change in meaning.\n"


def test_a_looser_contract_that_takes_over_a_gate_is_a_loosening(project, here):
    rule = 'rules: [IsComplete "note"]\n'
    write_project(here, {"x": loaded("x", extra=rule)})
    commit()
    write_project(
        here,
        {"x": loaded("x", extra=rule, more="gate_name: old"), "y": loaded("y", more="gate_name: prod-x")},
    )
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, "`y` now uses the gate of `x`" in result.output) == (1, True)


def test_a_contract_that_is_renamed_with_its_file_is_known_by_its_gate(project, here):
    write_project(here, {"x": loaded("x", extra='rules: [IsComplete "note"]\n', more="gate_name: kept")})
    commit()
    file = (here / "contracts/x.yaml").rename(here / "contracts/y.yaml")
    edit(file, "name: x", "name: y")
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, "`name` went from `x` to `y`" in result.output) == (0, True)
    edit(file, 'IsComplete "note"', "RowCount > 0")
    assert dqgate("diff", "--against", "HEAD").exit_code == 1


@pytest.mark.parametrize("moved", ["gate", "target", "table"])
def test_a_trial_that_takes_over_from_an_enforced_contract_is_a_loosening(project, here, moved):
    write_project(here, {"x": loaded("x", more="gate_name: kept")})
    commit()
    old, new = loaded("x", more="gate_name: kept"), loaded("y", more="enforce: false")
    if moved == "gate":
        old, new = old.replace("kept", "old"), new.replace("enforce:", "gate_name: kept\n  enforce:")
    else:
        old, new = old.replace(".x", ".old"), new.replace(".y", ".x")
    if moved == "target":
        old, new = old.replace("/x/", "/old/"), new.replace("/y/", "/x/")
    write_project(here, {"x": old, "y": new})
    result = dqgate("diff", "--against", "HEAD")
    assert (result.exit_code, "`deploy.enforce` went from `true` to `false`" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("first", "second", "is_doubled"),
    [
        ("s3://feed/in/", "s3://feed/in", True),
        ("s3://feed/in/", "s3://feed/in/eu/", True),
        ("s3://feed/in/eu/", "s3://feed/in/", True),
        ("s3://feed/in/", '{location: "s3://feed/in/", pattern: "eu_*"}', True),
        ("{contract: above}", "{contract: above}", True),
        ("{contract: above}", '{table: shop.above, location: "s3://${LAKE}/tables/above/"}', True),
        ("{location: s3://feed/in/, pattern: '*.pq'}", "{location: s3://feed/in/eu/, pattern: '*.pq'}", True),
        ("{location: s3://feed/in/, pattern: '*.pq'}", "{location: s3://feed/in/, pattern: 'eu_*.pq'}", True),
        ("{location: s3://feed/in/, pattern: '*u*'}", "{location: s3://feed/in/, pattern: '[!u]'}", False),
        ("s3://feed/in/", "s3://feed/in_eu/", False),
        ("s3://feed/in/", "s3://feed/in/_backfill/", False),
        (
            '{location: "s3://feed/in/", pattern: "us_*"}',
            '{location: "s3://feed/in/", pattern: "eu_*"}',
            False,
        ),
        ('{location: "s3://feed/in/", pattern: "us_*"}', "s3://feed/in/eu/", False),
    ],
)
def test_two_contracts_cannot_append_the_same_rows_to_one_target(here, first, second, is_doubled):
    copy = loaded("x", second).replace("name: x", "name: second")
    write_project(here, {"above": loaded("above"), "x": loaded("x", first), "second": copy})
    result = dqgate("lint", "--env", "prod")
    assert (result.exit_code, "loaded twice" in result.output) == (int(is_doubled), is_doubled)


@pytest.mark.parametrize(
    ("second", "is_doubled"),
    [
        ("{contract: us}", False),
        ("{table: shop.raw, location: s3://feed/raw/, predicate: region = 'us'}", False),
        ("{table: shop.raw, location: s3://feed/raw/, predicate: region = 'eu'}", True),
        ("{table: shop.raw, location: s3://feed/raw/}", True),
    ],
)
def test_a_catalog_contract_as_a_source_gives_only_its_own_partitions(here, second, is_doubled):
    def judged(region):
        deploy = f"deploy: {{table: shop.raw, location: s3://feed/raw/, predicate: region = '{region}'}}\n"
        return loaded(region).partition("deploy:")[0].replace("quarantine", "halt_downstream") + deploy

    copy = loaded("x", second).replace("name: x", "name: second")
    write_project(
        here, {"eu": judged("eu"), "us": judged("us"), "x": loaded("x", "{contract: eu}"), "second": copy}
    )
    result = dqgate("lint", "--env", "prod")
    assert (result.exit_code, "loaded twice" in result.output) == (int(is_doubled), is_doubled)
