import pytest

from dqgate import Contract
from dqgate.dqdl import RULE_TYPES
from dqgate.site import promises


def contract(**keys):
    return Contract(**{"name": "c", "owners": {"gatekeeper": "g"}, "on_failure": "quarantine"} | keys)


def words(made, *, from_plan_alone=False):
    found = promises.sections(made.plan(), None if from_plan_alone else made)
    return {section.column: [promise.words for promise in section.promises] for section in found}


@pytest.mark.parametrize(
    ("rule", "column", "expected"),
    [
        ('Completeness "a" >= 0.955', "a", "has a value in at least 95.5% of rows"),
        ('ColumnValues "a" between 1 and 5', "a", "is strictly between 1 and 5"),
        ('ColumnValues "a" not in ["x", NULL]', "a", "is not “x” or missing"),
        ('ColumnValues "a" > (now() - 1 days)', "a", "is after 1 day ago"),
        ('ColumnValues "a" < 3 with threshold > 0.9', "a", "is less than 3, for more than 90% of rows"),
        ('IsComplete "a" where "b = 1"', "a", "always has a value, in rows where b = 1"),
        ('ReferentialIntegrity "a" "ref.id" = 1', "a", "is found in ref.id for exactly 100% of rows"),
        ('IsUnique "a" "b"', None, "the combination of a and b never repeats"),
        (
            '(IsComplete "a") or (Sum "b" > 0)',
            None,
            "either a always has a value, or b adds up to more than 0",
        ),
        ("RowCount > last() + 1 * 2", None, "the number of rows is more than (the last run's + 1) × 2"),
    ],
)
def test_a_rule_in_words(rule, column, expected):
    assert words(contract(rules=[rule])) == {column: [expected]}


def test_every_type_of_rule_has_words_of_its_own():
    made = contract(rules=[kind.example for kind in RULE_TYPES.values() if kind.rule])
    said = [sentence for sentences in words(made).values() for sentence in sentences]
    assert len(set(said)) == len(made.rules)
    assert not [sentence for sentence in said if "beside this" in sentence or "{" in sentence]


def test_a_deployed_plan_reads_as_its_contract_does():
    columns = {
        "code": {"type": "string", "pattern": "a|b", "max_length": 3},
        "items[].count": {"type": "int", "required": True},
    }
    made = contract(
        columns=columns, rules=['Novel "code" > 1'], allow_rule_types=["Novel"], extra_columns="fail"
    )
    assert words(made) == words(made, from_plan_alone=True)
    assert words(made)["code"] == [
        "is text",
        "is at most 3 characters long, if it has a value",
        "matches the pattern a|b, if it has a value",
    ]
    assert words(made)["items[].count"] == ["is a whole number", "always has a value"]


def test_what_a_breach_leads_to():
    made = contract(rules=["RowCount > 0"], max_quarantined=0.02, verdict_max_age="90m")
    said = " ".join(promises.on_breach(made.plan(enforce=False)))
    assert all(
        part in said for part in ("on trial", "set aside", "more than 2% of a batch", "after 90 minutes")
    )
