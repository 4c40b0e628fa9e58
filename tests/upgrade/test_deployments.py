"""What a release stored opens whole after an upgrade.

In the captured state, `orders` has quarantined a row and was killed just after a second batch's commit, `refunds`
holds a refused batch, and a breach of `clicks` has landed.
"""

import json

import pytest

from dqgate_sandbox import Sandbox
from tests.upgrade.release_1.app import synthesize
from tests.upgrade.stored_state import csv, live_through_a_week, restore, synthesize_with_release

pytestmark = pytest.mark.xdist_group("sandbox")


@pytest.fixture(scope="module")
def old_app(tmp_path_factory):
    return synthesize_with_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def new_app(tmp_path_factory):
    return synthesize(tmp_path_factory.mktemp("cdk.out"))


@pytest.fixture
def aws(old_app):
    with Sandbox(old_app) as sandbox:
        restore(sandbox)
        sandbox.advance(days=2)  # so that the daily upkeep is due, whenever the test runs
        yield sandbox
        assert sandbox.denials == []


def ids(contract, table="target"):
    return sorted(row["id"] for row in contract.rows(table))


def reasons(aws):
    statuses = json.loads(aws.cli("status --format json").stdout)
    return {status["contract"]: status["reason"] for status in statuses}


def test_an_upgrade_finishes_the_pending_batch_and_keeps_every_row_and_verdict(aws, new_app):
    stored = {"orders": "run_failed", "refunds": "breached", "clicks": "breach_landed"}
    assert reasons(aws) == stored
    aws.deploy(new_app)
    aws.settle()
    assert reasons(aws) == stored

    orders, refunds = aws.contract("orders"), aws.contract("refunds")
    orders.put("3.csv", csv((6, 60), (7, -1)))
    assert orders.run().error is None
    assert (ids(orders), ids(orders, "quarantine")) == ([1, 2, 4, 6], [3, 5, 7])

    refunds.remove("1.csv")  # so that only the holding table has the rows
    for gate in ("refunds", "clicks"):
        released = aws.cli(f"release {gate} --reason accepted --yes")
        assert released.code == 0, released.out
    assert (ids(refunds), ids(refunds, "holding")) == ([1, 2], [])
    assert reasons(aws) == {"orders": "tolerated", "refunds": "released", "clicks": "released"}

    verdicts = [row for row in aws.table_rows("quality", "verdicts") if row["contract"] == "orders"]
    assert sorted(row["rows_loaded"] for row in verdicts) == [1, 1, 2]


def test_contracts_that_are_renamed_in_the_upgrade_migrate_all_that_the_release_stored(aws, tmp_path):
    stored = reasons(aws)
    old_ids = {name: aws.contract(name).gate_id for name in stored}
    aws.deploy(synthesize(tmp_path, id_suffix="Renamed"))
    for name, old_id in old_ids.items():
        migrated = aws.cli(f"migrate {old_id} {name}")
        assert migrated.code == 0, migrated.out

    orders, refunds = aws.contract("orders"), aws.contract("refunds")
    assert reasons(aws) == stored | {"orders": "tolerated"}  # the migration has finished its pending batch
    assert orders.run().error is None
    assert (ids(orders), ids(orders, "quarantine")) == ([1, 2, 4], [3, 5])
    refunds.remove("1.csv")
    assert aws.cli("release refunds --reason accepted --yes").code == 0
    assert ids(refunds) == [1, 2]


@pytest.mark.slow
def test_half_way_through_an_upgrade_an_old_job_refuses_and_nothing_is_lost(new_app, tmp_path):
    with Sandbox(synthesize_with_release(tmp_path, "147d1ed")) as aws:
        live_through_a_week(aws)
        stored = {"orders": "run_failed", "refunds": "breached", "clicks": "breach_landed"}
        assert reasons(aws) == stored

        aws.deploy(new_app, stacks=["Platform"])
        aws.settle()
        orders, refunds, clicks = map(aws.contract, stored)
        clicks.put("2.csv", csv((2, 20)))
        assert not clicks.run().succeeded
        assert "Stack Shop was deployed by an older dqgate" in aws.cli("release clicks --reason x --yes").out

        aws.deploy(new_app)
        aws.settle()
        orders.put("3.csv", csv((6, 60)))
        assert (orders.run().error, clicks.run().error) == (None, None)
        assert (ids(orders), ids(orders, "quarantine"), ids(clicks)) == ([1, 2, 4, 6], [3, 5], [1, 2])
        assert reasons(aws) == stored | {"orders": "passed"}

        refunds.remove("1.csv")
        assert aws.cli("release refunds --reason accepted --yes").code == 0
        assert ids(refunds) == [1, 2]
