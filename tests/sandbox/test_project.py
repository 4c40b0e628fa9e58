"""What `dqgate synth --for terraform` writes, deployed into the sandbox with a breach run through it."""

from dqgate_sandbox import Sandbox
from tests.support.projects import ORDERS, dqgate, loaded, write_project

PROJECT = "name: lake\nenvironments:\n  prod: {variables: {LAKE: lake-prod, MAX_BAD: 0.02}}\n"


def test_plain_templates_stop_a_breach_and_a_file_that_moves_keeps_its_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clean = loaded("clean", "{contract: orders}")
    write_project(tmp_path, {"sales/orders": ORDERS, "sales/clean": clean}, PROJECT)

    def synthesized(name):
        assert dqgate("synth", "--for", "terraform", "--out", name).exit_code == 0
        return tmp_path / name

    with Sandbox(synthesized("first")) as aws:
        orders = aws.contract("orders")
        orders.put("monday.csv", "id\n1\n2\n")
        assert orders.run().succeeded
        assert aws.contract("clean").run().succeeded
        assert sorted(row["id"] for row in aws.contract("clean").rows()) == [1, 2]

        orders.put("tuesday.csv", "id\n3\nfour\n")
        assert not orders.run().succeeded
        aws.settle()
        assert any("prod-orders: breached" in notice.subject for notice in aws.notices)

        # The old stack lets go of the contract, and then the new one takes it.
        (tmp_path / "contracts/sales/clean.yaml").write_text(loaded("clean"))
        (tmp_path / "contracts/sales/orders.yaml").unlink()
        aws.deploy(synthesized("second"))
        aws.settle()
        write_project(tmp_path, {"shop/orders": ORDERS}, PROJECT)
        aws.deploy(synthesized("third"))

        orders = aws.contract("orders")
        assert not orders.status().open
        orders.put("tuesday.csv", "id\n3\n4\n")
        assert orders.run().succeeded
        assert orders.status().open
        assert sorted(row["id"] for row in orders.rows()) == [1, 2, 3, 4]
        assert aws.denials == []
