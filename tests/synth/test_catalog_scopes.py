"""A run on some partitions cannot vouch for a rule that compares or adds up the rows of all."""

import pytest

from dqgate_cdk.contracts.catalog_checks import with_table_scopes
from tests.support.apps import contract


@pytest.mark.parametrize(
    ("rule", "scope"),
    [
        ('Completeness "id" = 1.0', "batch"),
        ('ColumnValues "id" > 0', "batch"),
        ('ColumnValues "id" > 0 with threshold >= 1', "batch"),
        ({"rule": 'Completeness "id" > 0.9', "scope": "batch"}, "batch"),
        ("RowCount > 5", "batch"),
        ('(IsComplete "id") and (RowCount > 5)', "batch"),
        ('CustomSql "select count(*) from primary where id < 0" = 0', "batch"),
        ('CustomSql "select id from primary where id > 0"', "batch"),
        ({"rule": 'Sum "id" < 30', "scope": "batch"}, "batch"),
        ("RowCount between 5 and 50", "table"),
        ('Sum "id" < 30', "table"),
        ('Completeness "id" > 0.9', "table"),
        ('Mean "id" > 5', "table"),
        ('ColumnValues "id" > 0 with threshold > 0.9', "table"),
        ('CustomSql "select id from primary where id > 0" with threshold > 0.9', "table"),
        ('Uniqueness "id" > 0.99', "table"),
        ('(IsUnique "id") and (IsComplete "id")', "table"),
        ('(Mean "id" > 5) or (Mean "id" < 1)', "table"),
        ('CustomSql "select count(*) from primary where id < 0" < 5', "table"),
        ('CustomSql "select count(*) - count(distinct id) from primary" = 0', "table"),
    ],
)
def test_a_rule_is_about_the_whole_table_unless_it_holds_part_by_part(rule, scope):
    promises = contract(on_failure="halt_downstream", rules=[rule])
    assert [planned.scope for planned in with_table_scopes(promises.plan(), promises).rules] == [scope]
