import inspect
import subprocess
import sys
from datetime import timedelta

import pytest

from dqgate import Column, Contract, ContractError, Owners, Rule, RuleFile
from dqgate.contract.keys import COLUMN_KEYS, CONTRACT_KEYS
from dqgate_runtime.plan import Plan, PlanRule
from tests.unit.contract.support import EVERY_KEY, HEAD, from_text

BASICS = {"name": "orders", "owners": Owners(gatekeeper="platform"), "on_failure": "quarantine"}


def test_python_says_the_same_as_the_file():
    contract = Contract(
        name="orders",
        version="1.10",
        description="One row for each order.",
        owners=Owners(producer="checkout", consumers=["finance", "growth"], gatekeeper="platform"),
        on_failure="write_audit_publish",
        max_quarantined=0.05,
        min_score=0.6,
        verdict_max_age=timedelta(hours=26),
        composite="row",
        filtered_rows="skipped",
        anomalies="fixed",
        exclude_breached_runs=True,
        notify_on_anomaly=True,
        allow_rule_types=["Brand"],
        columns={
            "id": Column(type="long", primary_key=True, scope="table", description="The order's number."),
            "country": {"type": "string", "required": True, "values": {"SE", "NO"}},
            "amount": Column(type="decimal(10,2)", min=0, max=99.5, severity="critical"),
            "email": Column(unique=True, min_length=3, max_length=80, pattern="[^@]+@[^@]+", severity="warn"),
        },
        rules=["RowCount > 0", Rule('Brand "country" > 1', severity="warn")],
        analyzers=['DistinctValuesCount "country"'],
    )
    assert contract.plan().to_json() == from_text(EVERY_KEY).plan().to_json()


def test_python_has_every_key_of_the_file():
    assert set(inspect.signature(Contract).parameters) == set(CONTRACT_KEYS) - {"deploy"}
    assert set(inspect.signature(Column).parameters) == set(COLUMN_KEYS)


def test_a_mistake_in_python_points_at_the_call():
    with pytest.raises(ContractError, match=r"test_plan\.py:\d+:.*Did you mean `long`"):
        Contract(**BASICS, columns={"a": Column(type="lng")})


def test_the_plan_holds_no_path_of_this_machine(tmp_path):
    (tmp_path / "a.dqdl").write_text("Rules = [RowCount > 0]")
    plan = Contract(**BASICS, rules=[RuleFile(tmp_path / "a.dqdl")]).plan()
    assert plan == Contract(**BASICS, rules=tmp_path / "a.dqdl").plan() == Plan.from_json(plan.to_json())
    assert tmp_path.name not in plan.to_json()


def test_the_plan_splits_rules_by_scope_and_keeps_types_from_glue():
    plan = from_text(EVERY_KEY).plan(enforce=False)

    assert plan.table_ruleset == 'Rules = [\n  IsPrimaryKey "id"\n]\n'
    assert "IsPrimaryKey" not in plan.batch_ruleset
    assert "Analyzers" in plan.batch_ruleset
    assert "ColumnType" not in plan.ruleset
    assert plan.rules[-1] == PlanRule(
        'ColumnType "amount" = "decimal(10,2)"', "critical", row_level=True, kind="type", column="amount"
    )
    assert (plan.primary_key, plan.verdict_max_age_seconds, plan.enforce) == (("id",), 26 * 3600, False)


def test_only_the_users_own_labels_reach_glue_and_none_reach_a_catalog_run():
    ours = Contract(**BASICS, rules=['RowCount > 0 labels=["severity"="warn"]']).plan()
    theirs = Contract(**BASICS, rules=['RowCount > 0 labels=["severity"="warn", "team"="a"]'])

    assert (ours.rules[0].text, ours.has_labels) == ("RowCount > 0", False)
    assert (theirs.plan().rules[0].text, theirs.plan().has_labels) == (
        'RowCount > 0 labels=["team"="a"]',
        True,
    )
    assert "labels" not in theirs.plan(lands_rows=False).ruleset


def test_paths_are_rewritten_wherever_they_stand():
    rules = [
        '(FileSize "s3://drop/a/" > 1 KB) or (FileMatch "s3://drop/a/" "s3://drop/b/")',
        "FileSize > 1 B",
    ]
    token = "${Token[TOKEN.12]}"

    plan = Contract(**BASICS, rules=rules).plan(rewrite_path=lambda path: path.replace("drop", token))

    assert plan.ruleset.count(f'"s3://{token}/') == plan.rules[0].text.count(token) == 3
    assert plan.infers_files


def test_shorthand_names_rows_so_that_quarantine_works():
    shorthand = "{required: true, unique: true, values: [a], min_length: 1, pattern: a, type: string}"
    plan = from_text(HEAD + f"columns: {{a: {shorthand}, b: {{min: 0, max: 1, primary_key: true}}}}").plan()
    assert [rule.row_level for rule in plan.rules] == [True] * 9


def test_light_uses_import_little(tmp_path):
    (tmp_path / "a.dqdl").write_text("Rules = [RowCount > 0]")
    script = """
import sys, dqgate
assert "dqgate.contract" not in sys.modules
from dqgate.contract.contract import load
load("a.dqdl").plan()
print([name for name in ("ruamel", "pydantic", "sqlglot", "boto3") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


@pytest.mark.parametrize(
    ("rule", "columns", "about_schema"),
    [
        ('ColumnValues "a" in ["b"]', ("a",), False),
        ('IsComplete "other" where "B > 0 and `c d` > 0"', ("other", "b", "c d"), False),
        ('CustomSql "select sum(a) from primary" > 0', ("a",), False),
        ('ReferentialIntegrity "a" "primary.b" = 1', ("a", "b"), False),
        ('DatasetMatch "source" "a" = 1', ("a", "b", "c d"), False),
        ('DetectAnomalies "Completeness" "b"', ("b",), False),
        ('Brand "b" > 1', ("b",), False),
        ('(RowCount > 0) and (ColumnExists "a")', ("a",), True),
        ("ColumnCount = 3", (), True),
    ],
)
def test_the_plan_says_which_columns_a_rule_reads(rule, columns, about_schema):
    listed = {name: Column(type="long") for name in ("a", "b", "c d")}
    plan = Contract(
        **BASICS, columns=listed, rules=[rule], analyzers=['Mean "b"'], allow_rule_types=["Brand"]
    ).plan()
    (planned,) = (found for found in plan.rules if found.kind == "dqdl")
    assert (planned.columns, planned.about_schema, plan.analyzed_columns) == (columns, about_schema, ("b",))
