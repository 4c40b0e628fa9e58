import pytest

from dqgate import Contract, ContractError, dqdl

HEAD = "name: orders\nowners: {gatekeeper: platform}\non_failure: quarantine\n"


@pytest.fixture
def read(here):
    def read(body, **variables):
        (here / "orders.yaml").write_text(HEAD + body)
        return Contract.from_file("orders.yaml", variables=variables)

    return read


def rules(contract):
    return [dqdl.emit(rule.tree) for rule in contract.rules]


def test_a_variable_gives_a_setting_a_bound_a_threshold_and_text_in_a_rule(read):
    contract = read(
        """\
max_quarantined: ${BAD:-0.05}
min_score: ${SCORE:-0.5}
columns: {description: {type: long, min: "${LOW}"}}
rules:
  - RowCount > ${ROWS}
  - ColumnValues "city" = "${CITY}"
  - CustomSql "select count(*) from primary where city = '${CITY}' and n > ${LOW}" > 0
""",
        SCORE=0,
        LOW=-3,
        ROWS="10",
        CITY="New York",
    )
    assert (contract.max_quarantined, contract.min_score, contract.columns["description"].min) == (
        0.05,
        0,
        -3,
    )
    assert rules(contract)[-3:] == [
        "RowCount > 10",
        'ColumnValues "city" = "New York"',
        """CustomSql "select count(*) from primary where city = 'New York' and n > -3" > 0""",
    ]


@pytest.mark.parametrize("variables", [{}, {"LAKE": "lake"}])
def test_text_that_only_looks_like_a_variable_stays_as_it_was(read, variables):
    contract = read(
        """\
description: Costs ${price}.
columns: {a: {pattern: '[${x}]+'}, b: {values: ["${y:-z}"]}}
rules:
  - CustomSql "select count(*) from primary where body like '%${name}%'" = 0
  - |
    RowCount > 0 # not ${this}
""",
        **variables,
    )
    assert contract.description == "Costs ${price}."
    assert (contract.columns["a"].pattern, contract.columns["b"].values) == ("[${x}]+", ("${y:-z}",))
    assert "'%${name}%'" in rules(contract)[-2]


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("rules: [RowCount > 0]\nmin_score: ${X}", "0.1\nenforce: false"),
        ("rules:\n- RowCount > ${X}", '0, IsComplete "a"'),
        ("rules:\n- (RowCount > ${X}) and (RowCount < 9)", "0) or (RowCount >= 0"),
        ("rules:\n- ${X}", "RowCount > 0"),
        ("rules:\n- ${X}", "other.dqdl"),
        ("rules:\n- file: ${X}", "other.dqdl"),
        ('rules:\n- ColumnValues "a" in ["${X}"]', 'x", "y'),
        ("""rules:\n- IsComplete "a" where "b = '${X}'" """, "x' or 'a' = 'a"),
        ('rules:\n- IsComplete "a" where "b > ${X}"', "0 and false"),
        ("rules: |\n  Rules = [RowCount > ${X}]", "0, RowCount < 5"),
    ],
)
def test_a_value_adds_no_key_and_no_rule(read, here, body, value):
    (here / "other.dqdl").write_text("Rules = [RowCount > 0]")
    with pytest.raises(ContractError) as caught:
        read(body, X=value)
    assert {(finding.code, finding.location.line) for finding in caught.value.findings} <= {
        ("bad-variable", 5),
        ("bad-value", 5),
    }


def test_a_value_is_not_searched_for_more_variables(read):
    assert read("version: ${A}\nrules: [RowCount > 0]", A="${B}", B="2").version == "${B}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("min_score: ${SCOR}", r"orders.yaml:4:12.*Did you mean `SCORE`"),
        ("columns: {a: {min: ${SCORE}}}", r"orders.yaml:4:.*needs quotes"),
    ],
)
def test_a_mistake_has_its_place_and_its_fix(read, body, words):
    with pytest.raises(ContractError, match=words):
        read(body, SCORE=1)


def test_replace_gives_a_checked_copy(read, here):
    (here / "more.dqdl").write_text("Rules = [RowCount > 5]")
    contract = read("min_score: ${S}\nmetadata: {tier: 1, code: 007, pii: [true]}\nrules: more.dqdl", S=0.5)
    changed = contract.replace(on_failure="continue", min_score=None)
    assert (changed.on_failure, changed.min_score, rules(changed)) == ("continue", None, ["RowCount > 5"])
    assert (contract.on_failure, contract.min_score) == ("quarantine", 0.5)
    assert changed.metadata == {"tier": 1, "code": "007", "pii": [True]}
    assert contract.replace(metadata={"tier": 2}).plan() == contract.plan()
    with pytest.raises(ContractError, match=r"test_variables.py:\d+.*Did you mean `min_score`"):
        contract.replace(min_scor=1)
