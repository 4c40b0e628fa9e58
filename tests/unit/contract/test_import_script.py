"""`dqgate import` on a Glue script."""

from pathlib import Path

import pytest

from dqgate import Contract
from tests.unit.contract.support import rule_texts, run

STUDIO = '''\
from awsgluedq.transforms import EvaluateDataQuality
open("ran", "w")

DEFAULT_DATA_QUALITY_RULESET = """
    Rules = [ ColumnCount > 0 ]
"""
Check_node1_ruleset = """
    # Parcels must be traceable.
    Rules = [
        ColumnValues "code" matches "\\d+"
    ]
"""
Check_node1 = EvaluateDataQuality().process_rows(
    frame=parcels, ruleset=Check_node1_ruleset,
    publishing_options={"dataQualityEvaluationContext": "Check_node1", "resultsS3Prefix": args["prefix"]},
    additional_options={"compositeRuleEvaluation.method": "ROW"})
EvaluateDataQuality().process_rows(frame=Check_node1, ruleset=DEFAULT_DATA_QUALITY_RULESET)
'''
EVALUATE = "\nEvaluateDataQuality.apply(frame, rules)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_rules_file_gets_a_contract_beside_it_and_terraform_is_told_what_would_do():
    Path("parcels.dqdl").write_text("Rules = [ RowCount > 0 ]")
    Path("main.tf").write_text('resource "aws_glue_data_quality_ruleset" "parcels" {}')

    assert (
        run("import", "parcels.dqdl", "--on-failure", "continue", "--gatekeeper", "platform").exit_code == 0
    )
    assert rule_texts(Contract.from_file("parcels.yaml")) == ["RowCount > 0"]
    assert "`import` takes a .dqdl file" in run("import", "main.tf").output


def imported(script, encoding="utf-8"):
    Path("load.py").write_text(script, encoding)
    return run("import", "load.py", "--on-failure", "continue", "--gatekeeper", "platform")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_studio_script_gives_its_own_ruleset_and_is_not_run(encoding):
    assert imported(STUDIO, encoding).exit_code == 0
    contract = Contract.from_file("load.yaml")
    assert (rule_texts(contract), contract.composite) == ([r'ColumnValues "code" matches "\d+"'], "row")
    assert "evaluation_context='Check_node1'" in Path("load.yaml").read_text()
    assert Path("load.dqdl").read_text().startswith("# Parcels must be traceable.\nRules")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "script",
    [
        "LEAST = 5\nrules = f'Rules = [RowCount > {LEAST}]'",
        "rules = 'Rules = [RowCount > 1]'\nrules = 'Rules = ['\nrules += 'RowCount > %d]' % 5",
        "parts = []\nparts.append('RowCount > {n}'.format(n=5))\nrules = 'Rules = [' + ','.join(parts) + ']'",
        "ALL = {'a': '  Rules = [RowCount > 5]'}\nrules: str = textwrap.dedent(ALL['a']).strip()",
    ],
)
def test_text_that_a_script_puts_together(script):
    assert imported(script + EVALUATE).exit_code == 0
    assert rule_texts(Contract.from_file("load.yaml")) == ["RowCount > 5"]


def test_each_call_of_a_helper_is_a_contract_and_one_that_cannot_be_read_is_named():
    result = imported("""
def judge(frame, rules, name):
    dq.process_rows(frame=frame, ruleset=rules, publishing_options={"dataQualityEvaluationContext": name})

def main():
    judge(a, "Rules = [RowCount > 1]", "parcels")
    judge(b, name="depots", rules=DEPOTS)
    judge(c, fetch(), "routes")

DEPOTS = "Rules = [RowCount > 2]"
""")
    assert sorted(path.name for path in Path().glob("*.yaml")) == ["load_depots.yaml", "load_parcels.yaml"]
    assert rule_texts(Contract.from_file("load_depots.yaml")) == ["RowCount > 2"]
    assert "load.py:8:14: warning: The ruleset depends on `fetch()`" in result.stderr


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("rules = f'Rules = [RowCount > {args[0]}]'" + EVALUATE, "depends on `args`"),
        ("rules = 'a'\nif strict:\n    rules = 'b'" + EVALUATE, "depends on `rules`"),
        (
            "parts = []\nfor name in names:\n    parts.append(name)\nrules = ''.join(parts)" + EVALUATE,
            "on `parts`",
        ),
        ("rules = 'ab'\n" + "rules = rules + rules\n" * 60 + EVALUATE, "depends on"),
        ("print('nothing')", "passes no `ruleset`"),
        ("object GlueApp { def main() }", "load.py:1:8: error: Only a Glue script in Python"),
    ],
    ids=["argument", "branch", "loop", "huge", "none", "scala"],
)
def test_what_cannot_be_known_is_refused(script, said):
    result = imported(script)
    assert (result.exit_code, said in result.stderr, list(Path().glob("*.yaml"))) == (2, True, [])


@pytest.mark.parametrize(("mode", "composite"), [("'ROW'", "row"), ("args['mode']", "column")])
def test_options_that_are_set_one_by_one_are_read_or_named(mode, composite):
    result = imported(
        f"options = {{}}\noptions['compositeRuleEvaluation.method'] = {mode}\n"
        "dq.process_rows(frame, 'Rules = [RowCount > 0]', additional_options=options)"
    )
    assert Contract.from_file("load.yaml").composite == composite
    assert ("additional_options" in result.stderr) == (composite == "column")
