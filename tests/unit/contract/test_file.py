from datetime import timedelta

import jsonschema
import pytest
from ruamel.yaml import YAML

from dqgate import Contract, ContractError, DqgateError
from dqgate.contract.contract import load
from dqgate.contract.keys import CONTRACT_KEYS
from dqgate.project.schema import contract_schema
from tests.unit.contract.support import EVERY_KEY, HEAD, findings, from_text, rule_texts

RULE = "rules: [RowCount > 0]\n"


def test_every_key_is_read():
    contract = from_text(EVERY_KEY)

    assert set(YAML(typ="safe").load(EVERY_KEY)) == set(CONTRACT_KEYS)
    assert contract.version == "1.10"
    assert contract.verdict_max_age == timedelta(hours=26)
    assert contract.owners.consumers == ("finance", "growth")
    assert contract.columns["country"].values == ("NO", "SE")
    assert contract.lint_ignore == {"duplicate-rule": "Kept while two teams merge."}
    assert str(contract.location_of("min_score")) == "orders.yaml:11:1"
    assert [(rule.shorthand, rule.location.line) for rule in contract.rules[-3:]] == [
        ("pattern", 24),
        (None, 26),
        (None, 27),
    ]


def test_the_published_schema_agrees_with_the_reader():
    published = contract_schema()
    jsonschema.Draft7Validator.check_schema(published)
    validator, document = jsonschema.Draft7Validator(published), YAML(typ="safe").load(EVERY_KEY)
    assert validator.is_valid(document)
    for wrong in ({"on_failure": "stop"}, {"colums": {}}, {"columns": {"a": {"requried": True}}}):
        assert not validator.is_valid(document | wrong)


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + EVERY_KEY.encode(),
        EVERY_KEY.replace("\n", "\r\n").encode(),
        EVERY_KEY.replace("\n", "\r").encode(),
        EVERY_KEY.encode("utf-16"),
        f"%YAML 1.1\n---\n{EVERY_KEY}...\n".encode(),
        f"---\n{EVERY_KEY}---\n".encode(),
        EVERY_KEY.replace("\n", " \t\n").encode(),
        EVERY_KEY.replace("true", "Yes").encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "yaml-1.1", "markers", "trailing-tabs", "yes"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, data):
    (tmp_path / "orders.yaml").write_bytes(data)
    assert Contract.from_file(tmp_path / "orders.yaml").plan() == from_text(EVERY_KEY).plan()


@pytest.mark.parametrize(
    ("body", "place", "words"),
    [
        ("columns:\n\ta: {}", "5:1", "does not allow a tab"),
        ("columns:\n\u00a0\u00a0a: {}", "5:1", "no-break space"),
        ("version:\u00a01\n" + RULE, "5:1", "no-break space"),
        ("rules:\n- RowCount > 0\n  severity: warn", "6:11", "`- rule:`"),
        ('rules:\n- ColumnValues "a" = "No #1"', "5:3", "for a comment"),
        ("```", "4:1", "code fence"),
        ("columns:\n  a:\n    min:", "6:5", "is blank"),
        ("on_failure: continue", "4:1", "already set on line 3"),
        ("columns:\n  a: {min: 0, min: 1}", "5:15", "already set"),
        ("columns:\n  a:\n  A:", "6:3", "ignores letter case"),
        ("colums: {}", "4:1", "Did you mean `columns`?"),
        ("columns:\n  a: {requried: true}", "5:7", "Did you mean `required`?"),
        ("columns:\n  a: {type: decimal(10,2)}", "5:13", "the comma needs quotes"),
        ('columns:\n  a: {pattern: "\\d+"}', "5:18", "Use single quotes"),
        ("columns: [a, b]", "4:10", "a mapping from names"),
        (RULE + "max_quarantined: 5%", "5:18", "write 0.05"),
        (RULE + "min_score: .nan", "5:12", "from 0 to 1"),
        (RULE + "verdict_max_age: 26", "5:18", "such as `90m`"),
        (RULE + "format: 2\nnewer_key: 1", "5:9", "upgrade"),
        (RULE + "lint_ignore: {duplicate-rule: ''}", "5:32", "the reason"),
        (RULE + "---\nname: other", "6:1", "second YAML document"),
        (RULE + "description: !include other.md", "5:14", "YAML tag"),
        (RULE + "description: \x07", "5:14", "U+0007"),
        ('rules:\n  - ColumnValues "a" = "x: y"', "5:5", "single quotes"),
        ("rules:\n  - RowCont > 0", "5:5", "RowCount"),
        ("rules:\n  - 'RowCont > 0'", "5:6", "RowCount"),
        ("rules:\n  - >\n    RowCont > 0", "6:5", "RowCount"),
        ("rules:\n  - file: none.dqdl\n    rule: RowCount > 0", "6:5", "`rule` is not a key"),
        ("rules:\n  - {rule: RowCount > 0, scope: table}", "5:12", "write_audit_publish"),
        ('rules:\n  - RowCount > 0 labels=["severity"="wran"]', "5:5", "Did you mean `warn`?"),
        ('rules:\n  - rule: RowCount > 0 labels=["severity"="warn"]\n    severity: error', "6:5", "Keep one"),
        ("rules: &loop [*loop]", "4:15", "No anchor"),
        ("rules: " + "[" * 100 + "]" * 100, "4:72", "nested"),
        ("", "1:1", "promises nothing"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_its_fix(body, place, words):
    found = [str(finding) for finding in findings(HEAD + body)]
    assert any(finding.startswith(f"orders.yaml:{place}:") and words in finding for finding in found), found


def test_all_errors_come_at_once_in_the_order_of_the_file():
    found = findings("name: a\nowners: {}\ncolumns:\n  a: {min: x}\n  b: {type: lng}\nrules: [Nope]\n")
    assert [finding.location.line for finding in found] == [1, 2, 4, 5, 6]
    assert "`on_failure` is required" in found[0].message


def test_anchors_and_merges_work():
    contract = from_text(HEAD + "columns:\n  a: &id {required: true, min: 1}\n  b: {<<: *id, min: 2}")
    assert rule_texts(contract)[2:] == ['IsComplete "b"', 'ColumnValues "b" >= 2']


def test_size_is_limited_with_aliases_expanded():
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert findings(HEAD + "a0: &a0 x\n" + levels)[0].code == "too-large"
    assert findings(HEAD + "#" * 2**20)[0].code == "too-large"


def test_glues_limits_count_shorthand_too():
    columns = "".join(f"  {'c' * 200}{n}: {{min: 0}}\n" for n in range(160))
    assert "65,536" in findings(HEAD + "columns:\n" + columns)[0].message


def test_rule_files_are_found_beside_the_contract_and_bring_their_labels(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/audit.dqdl").write_text(
        'DefaultLabels = ["team"="a"]\n'
        'Rules = [IsComplete "at", IsUnique "id" labels=["severity"="critical", "scope"="table"]]\n'
        "Analyzers = [RowCount]"
    )
    head = HEAD.replace("quarantine", "write_audit_publish")
    (tmp_path / "a.yaml").write_text(head + "rules:\n  - {file: shared\\audit.dqdl, severity: warn}")
    (tmp_path / "b.yaml").write_text(head + "rules: shared/audit.dqdl")

    contract = Contract.from_file(tmp_path / "a.yaml")

    assert [(rule.text, rule.severity, rule.scope) for rule in contract.plan().rules] == [
        ('IsComplete "at" labels=["team"="a"]', "warn", "batch"),
        ('IsUnique "id" labels=["team"="a"]', "critical", "table"),
    ]
    assert contract.rule_files == (tmp_path / "shared/audit.dqdl",)
    assert len(contract.analyzers) == 1
    assert Contract.from_file(tmp_path / "b.yaml").rules[0].severity == "error"


def test_a_missing_rule_file_is_an_error_at_its_line(tmp_path):
    (tmp_path / "a.yaml").write_text(HEAD + "rules: gone.dqdl")
    with pytest.raises(ContractError, match=r"a\.yaml:4:8: .*gone\.dqdl"):
        Contract.from_file(tmp_path / "a.yaml")


def test_a_whole_ruleset_can_stand_in_the_file():
    body = 'rules: |\n  Rules = [\n    RowCount > 0,\n    IsComplete "a"\n  ]\n'
    assert [rule.location.line for rule in from_text(HEAD + body).rules] == [6, 7]


def test_bare_rules_can_be_checked_but_are_no_contract(tmp_path):
    path = tmp_path / "a.dqdl"
    path.write_text('Rules = [RowCount > 0 labels=["severity"="warn", "scope"="table"]]')

    plan = load(path, composite="row").plan()

    assert (plan.on_failure, plan.composite, plan.table_ruleset) == ("fail_without_loading", "row", None)
    assert plan.rules[0].severity == "warn"
    with pytest.raises(ContractError, match="on_failure"):
        Contract.from_file(path)


def test_odcs_arguments_cannot_override_a_contract_file():
    with pytest.raises(DqgateError, match="only to ODCS"):
        from_text(HEAD + RULE, on_failure="continue")
