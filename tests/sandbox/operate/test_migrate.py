"""Renaming and moving contracts, as docs/operating.md tells it."""

import json

import pytest
from aws_cdk import Stack
from aws_cdk import aws_glue as glue

from dqgate_cdk import CatalogContract, ContractHub, Source
from dqgate_runtime.runners.control import RunControl
from tests.sandbox.operate.shop import csv, etl_contract, ids, lake, long_workflow, role
from tests.support.apps import contract, new_app


def shop(on_failure, *, construct_id="Orders", hub_id=None, shared_bucket=False, old_id=None, **props):
    """With `hub_id`, a hub of that id replaces the stack's own."""
    app = new_app()
    stack = Stack(app, "Shop")
    other_hub = hub_id and ContractHub(stack, hub_id, results_bucket=lake(stack) if shared_bucket else None)
    orders = etl_contract(stack, construct_id, "orders", on_failure, hub=other_hub, **props)
    orders.halts(long_workflow(stack), resume=True)
    if old_id:
        orders.grant_migrate(role(stack, "Migrator"), from_gate_id=old_id)
    return app


def succeeds(aws, line, role=None):
    result = aws.cli(line, role=role)
    assert (result.code, aws.denials) == (0, []), result.out
    return " ".join(result.out.split())


def migrate(aws, old_id):
    return succeeds(aws, f"migrate {old_id} orders", "Shop/Migrator")


def test_a_renamed_contract_keeps_its_landed_breach_its_hold_and_its_halted_execution(sandbox):
    aws = sandbox(shop("halt_downstream"))
    old, reports = aws.contract("orders"), aws.start("Shop/Reports")
    old.put("bad.csv", csv(r1=5, r2=-1))
    old.run()
    succeeds(aws, "override orders --close --reason 'wrong currency' --yes")
    aws.settle()
    assert reports.status == "ABORTED"

    aws.deploy(shop("halt_downstream", construct_id="Renamed", old_id=old.gate_id))
    new = aws.contract("orders")
    new.put("good.csv", csv(r3=5))
    assert f"dqgate migrate {old.gate_id} {new.gate_id}" in new.run().error
    assert (ids(new), new.status().open) == ([1, 2], False)

    migrate(aws, old.gate_id)
    assert new.status().reason == "closed_by_hand"
    succeeds(aws, "override orders --clear --reason mended --yes")
    assert new.run().succeeded
    aws.settle()
    assert (ids(new), new.status().reason, reports.status) == ([1, 2, 3], "breach_landed", "ABORTED")

    succeeds(aws, "release orders --reason accepted --yes")
    assert "migrated already" in migrate(aws, old.gate_id)
    aws.settle()
    assert (new.status().open, reports.status) == (True, "RUNNING")


def test_a_rename_that_is_reverted_after_its_migration_revives_nothing(sandbox):
    aws = sandbox(shop("quarantine"))
    old = aws.contract("orders")
    old.put("mixed.csv", csv(r1=5, r2=-1))
    old.run()
    aws.deploy(shop("quarantine", construct_id="Renamed", old_id=old.gate_id))
    new_id = aws.contract("orders").gate_id
    migrate(aws, old.gate_id)
    succeeds(aws, "override orders --close --reason 'wrong currency' --yes")

    aws.deploy(shop("quarantine"))
    assert (old.status().open, old.status().reason) == (False, "migrated")
    for refused in (old.run().error, aws.cli(f"migrate {new_id} orders").out):
        assert f"migrated to gate {new_id}" in " ".join(refused.split())

    aws.deploy(shop("quarantine", construct_id="Third"))
    assert f"dqgate migrate {new_id}" in " ".join(aws.cli(f"migrate {old.gate_id} orders").out.split())

    aws.deploy(shop("quarantine", gate_name=new_id))
    kept = aws.contract("orders")
    assert (kept.status().reason, ids(kept, "quarantine")) == ("closed_by_hand", [2])


def test_a_contract_on_a_new_hub_keeps_its_quarantined_held_and_deleted_rows(sandbox):
    aws = sandbox(shop("quarantine", merge=True))
    orders = aws.contract("orders")
    orders.put("mixed.csv", csv(r1=5, r2=-1, r3="text", r5=99))
    orders.run()
    orders.put("refused.csv", csv(r4=-1))
    orders.run()
    orders.remove("refused.csv")
    before = json.loads(aws.cli("status orders --format json").stdout)
    quarantined, old_bucket = orders.rows("quarantine"), aws.name_of("Shop/DqgateHub/Results")
    old_files = aws.session.client("s3").list_objects_v2(Bucket=old_bucket)["Contents"]

    aws.settle(sweep=False)
    aws.deploy(shop("quarantine", merge=True, hub_id="OtherHub", old_id=orders.gate_id))
    assert orders.status().reason == "no_verdict"
    migrate(aws, orders.gate_id)

    after = json.loads(aws.cli("status orders --format json").stdout)
    assert [after[key] for key in ("reason", "batch_id")] == [before[key] for key in ("reason", "batch_id")]
    assert sorted(orders.rows("quarantine"), key=str) == sorted(quarantined, key=str)
    succeeds(aws, "release orders --reason wanted --yes")
    succeeds(aws, f"override orders --waive {before['failed_rules'][0]['id']} --for 1h --reason x --yes")
    succeeds(aws, "replay orders --reason x --yes")
    assert "migrated already" in migrate(aws, orders.gate_id)
    orders.put("older_than_its_delete.csv", csv(r5=50))
    assert orders.run().succeeded
    assert (ids(orders), ids(orders, "quarantine"), ids(orders, "holding")) == ([1, 2, 4], [3], [])
    assert aws.session.client("s3").list_objects_v2(Bucket=old_bucket)["Contents"] == old_files


@pytest.mark.slow
def test_a_file_that_failed_the_run_keeps_its_place_in_a_merge_through_a_rename(sandbox):
    aws = sandbox(shop("quarantine", merge=True))
    old = aws.contract("orders")
    old.put("0.csv", "id,amount,note\n1,5,first\n")
    old.run()
    old.put("1.csv", '"id,amount,note\n1,5,earlier\n')
    old.put("2.csv", "id,amount,note\n1,5,later\n")
    assert not old.run().succeeded
    aws.settle(sweep=False)
    aws.deploy(shop("quarantine", merge=True, construct_id="Renamed", old_id=old.gate_id))
    migrate(aws, old.gate_id)

    new = aws.contract("orders")
    new.put("1.csv", "id,amount,note\n1,5,earlier\n")
    assert new.run().succeeded
    assert [row["note"] for row in new.rows("target")] == ["later"]


@pytest.mark.parametrize("shared_bucket", [False, True])
def test_a_batch_that_was_cut_short_before_a_teardown_lands_once(sandbox, shared_bucket):
    aws = sandbox(shop("quarantine", hub_id="Hub", shared_bucket=shared_bucket))
    orders = aws.contract("orders")
    orders.put("first.csv", csv(r1=5, r2=-1))
    keys = []

    def after_the_commit(call):
        keys.append(call.params.get("Key", "") if call.operation == "PutObject" else "")
        return any(key.endswith("_LANDED") for key in keys[:-1])

    assert not orders.run(kill_at=after_the_commit).succeeded
    aws.settle(sweep=False)
    aws.destroy()
    aws.deploy(shop("quarantine", hub_id="Hub", shared_bucket=shared_bucket, old_id=orders.gate_id))

    migrate(aws, orders.gate_id)
    assert orders.status().reason == "tolerated"  # the migration has finished the batch
    assert orders.run().succeeded
    assert (ids(orders), ids(orders, "quarantine")) == ([1], [2])


def test_a_migration_carries_no_pass_for_a_target_that_went_with_its_stack(sandbox):
    def with_database(old_id=None):
        app = shop("quarantine", iceberg=True, old_id=old_id)
        stack = app.node.find_child("Shop")
        glue.CfnDatabase(stack, "Sales", catalog_id=stack.account, database_input={"name": "sales"})
        return app

    aws = sandbox(with_database())
    orders = aws.contract("orders")
    orders.put("good.csv", csv(r1=5))
    orders.run()
    aws.settle()
    aws.destroy()
    aws.deploy(with_database(orders.gate_id))

    migrate(aws, orders.gate_id)
    assert orders.status().reason == "unjudged"
    succeeds(aws, "run orders --backfill /")
    assert (orders.status().reason, ids(orders)) == ("passed", [1])


def test_a_migration_that_is_killed_after_the_new_gate_has_run_loses_no_held_row(sandbox, monkeypatch):
    aws = sandbox(shop("fail_after_loading"))
    old = aws.contract("orders")
    old.put("gone.csv", csv(r1=-1))
    old.put("taken_again.csv", csv(r2=-1))
    old.run()
    old.remove("gone.csv")
    aws.deploy(shop("fail_after_loading", construct_id="Renamed", old_id=old.gate_id))
    new = aws.contract("orders")
    assert "ContractBreached" in new.run().error  # nothing has landed, so nothing tells it to migrate

    def writes_held_record(call):
        return call.operation == "PutObject" and call.params["Key"].endswith("/held.json")

    def start_and_kill(_, command):
        return new.run(order=command.id, kill_at=writes_held_record).id

    with monkeypatch.context() as patch:
        patch.setattr(RunControl, "start", start_and_kill)
        assert aws.cli(f"migrate {old.gate_id} orders").code == 3
    assert f"Finish it with: dqgate migrate {old.gate_id}" in new.run().error
    migrate(aws, old.gate_id)

    (held,) = json.loads(aws.cli("status orders --format json").stdout)["earlier_held_batches"]
    assert (held["objects"], ids(new, "holding")) == (["s3://lake/in/orders/gone.csv"], [1, 2])
    succeeds(aws, f"release orders --batch {held['batch_id']} --reason x --yes")
    assert (ids(new), ids(new, "holding"), new.status().reason) == ([1], [2], "breached")


def test_a_batch_that_waits_on_a_branch_can_be_released_after_a_rename(sandbox):
    aws = sandbox(shop("write_audit_publish", iceberg=True))
    old = aws.contract("orders")
    old.put("bad.csv", csv(r1=5, r2=-1))
    assert not old.run().succeeded
    old.remove("bad.csv")
    aws.deploy(shop("write_audit_publish", iceberg=True, construct_id="Renamed", old_id=old.gate_id))

    migrate(aws, old.gate_id)
    new = aws.contract("orders")
    assert (new.status().reason, ids(new)) == ("breached", [])
    succeeds(aws, "release orders --reason wanted --yes")
    assert (new.status().reason, ids(new)) == ("released", [1, 2])


def test_another_contracts_gate_opens_nothing(sandbox):
    def with_prices(**options):
        app = shop("halt_downstream", **options)
        etl_contract(app.node.find_child("Shop"), "Prices", "prices", "continue")
        return app

    aws = sandbox(with_prices())
    old, prices = aws.contract("orders"), aws.contract("prices")
    for deployed, amount in ((old, -1), (prices, 5)):
        deployed.put("a.csv", csv(r1=amount))
        deployed.run()
    assert "is still deployed" in aws.cli(f"migrate {prices.gate_id} orders").out

    aws.deploy(shop("halt_downstream", construct_id="Renamed"))
    wrong, unknown = aws.cli(f"migrate {prices.gate_id} orders"), aws.cli("migrate orders-00000000 orders")

    assert (wrong.code, unknown.code, aws.contract("orders").status().open) == (3, 2, False)
    assert f"dqgate migrate {old.gate_id}" in wrong.out

    # Without its record, nobody can say that no breach has landed.
    dynamodb, table = aws.session.client("dynamodb"), aws.name_of("Shop/DqgateHub/Gates")
    dynamodb.delete_item(TableName=table, Key={"pk": {"S": old.gate_id}, "sk": {"S": "gate"}})
    succeeds(aws, f"migrate {old.gate_id} orders")
    assert aws.contract("orders").status().reason == "closed_by_hand"


def test_a_gate_that_has_been_on_several_hubs_waits_for_each(sandbox):
    def on_hub(hub_id):
        app = new_app()
        stack = Stack(app, "Shop")
        table = Source.table("customers", database="sales", bucket=lake(stack))
        terms = contract(name="customers", on_failure="halt_downstream")
        CatalogContract(stack, "Customers", contract=terms, table=table, hub=ContractHub(stack, hub_id))
        return app

    aws = sandbox(on_hub("First"))
    for hub_id, successor in (("First", "Second"), ("Second", "Third")):
        succeeds(aws, f"override customers --close --reason {hub_id} --yes")
        table = aws.name_of(f"Shop/{hub_id}/Gates")
        aws.settle(sweep=False)
        aws.deploy(on_hub(successor))
    customers = aws.contract("customers")

    succeeds(aws, f"migrate {customers.gate_id} customers --from-table {table}")
    assert customers.status().override.reason == "Second"
    succeeds(aws, "override customers --clear --reason over --yes")
    assert customers.status().reason == "unmigrated"
    succeeds(aws, f"migrate {customers.gate_id} customers")
    assert customers.status().override.reason == "First"


@pytest.mark.parametrize("is_held", [False, True])
def test_a_renamed_catalog_contract_does_not_open_over_the_old_gates_closing(sandbox, is_held):
    def named(construct_id):
        app = new_app()
        stack = Stack(app, "Shop")
        table = glue.S3Table(
            stack,
            "Table",
            database=glue.Database(stack, "Sales", database_name="sales"),
            data_format=glue.DataFormat.JSON,
            columns=[glue.Column(name="id", type=glue.Schema.BIG_INT)],
        )
        terms = contract(name="customers", on_failure="halt_downstream")
        CatalogContract(stack, construct_id, contract=terms, table=table)
        return app

    aws = sandbox(named("Customers"))
    old = aws.contract("customers")
    old.put("a.json", '{"id": 1}\n')
    old.run()
    if is_held:
        succeeds(aws, "override customers --close --reason audit --yes")
    aws.deploy(named("Renamed"))
    new = aws.contract("customers")
    new.run()

    assert new.status().open != is_held
    assert (f"dqgate migrate {old.gate_id} {new.gate_id}" in new.status().explanation) == is_held
    succeeds(aws, f"migrate {old.gate_id} customers")
    new.run()
    assert new.status().reason == ("closed_by_hand" if is_held else "passed")
