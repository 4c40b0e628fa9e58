"""Every command of the runbook, as it is printed there, with no more than the grant that the page names."""

import json
import re
from pathlib import Path

from aws_cdk import Stack

from dqgate_cdk import CatalogContract, ContractHub, Source
from tests.sandbox.operate.shop import NOT_NEGATIVE, csv, etl_contract, ids, lake, long_workflow, role
from tests.support.apps import contract, new_app
from tests.support.environment import ROOT

PAGE = (ROOT / "docs" / "runbook.md").read_text(encoding="utf-8")
COMMANDS = re.findall(r"^dqgate .*$", PAGE, re.MULTILINE)
GRANTS = {
    command: grant
    for commands, grant in re.findall(r"^\| (.*) \| `(\w+\.grant_\w+)\(role\)` \|$", PAGE, re.MULTILINE)
    for command in re.findall(r"`(\w+)`", commands)
}


def shop(on_failure):
    app = new_app()
    stack = Stack(app, "Shop")
    orders = etl_contract(stack, "Orders", "orders", on_failure, keys={"anomalies": "trend"})
    orders.halts(long_workflow(stack))
    CatalogContract(
        stack,
        "Customers",
        contract=contract(name="customers", on_failure="halt_downstream"),
        table=Source.table("customers", database="sales", bucket=lake(stack), prefix="customers/"),
    )
    constructs = {"hub": ContractHub.of(stack), "contract": orders}
    for grant in sorted(set(GRANTS.values())):
        owner, method = grant.split(".")
        getattr(constructs[owner], method)(role(stack, grant))
    return app


class OnCall:
    def __init__(self, aws):
        self.aws, self.walked = aws, set()

    def paste(self, start, *, exits=0, **placeholders):
        """Runs the shortest of the page's commands that start this way, and answers its question with yes."""
        command = min((line for line in COMMANDS if line.startswith(f"dqgate {start}")), key=len)
        self.walked.add(command)
        line = re.sub(r"\b[A-Z0-9]+_[A-Z]+\b", lambda word: placeholders[word[0]], command)
        result = self.aws.cli(line + " --yes" * ("--reason" in line), role=f"Shop/{GRANTS[line.split()[1]]}")
        assert (result.code, self.aws.denials) == (exits, []), result.out
        return " ".join(result.out.split())

    def status(self):
        return json.loads(self.aws.cli("status orders --format json", role=f"Shop/{GRANTS['status']}").stdout)


def add_customers(aws):
    storage = {
        "Columns": [{"Name": "id", "Type": "bigint"}],
        "Location": "s3://lake/customers/",
        "InputFormat": "org.apache.hadoop.mapred.TextInputFormat",
        "SerdeInfo": {"SerializationLibrary": "org.openx.data.jsonserde.JsonSerDe"},
    }
    table = {"Name": "customers", "StorageDescriptor": storage, "Parameters": {"classification": "json"}}
    aws.session.client("glue").create_table(DatabaseName="sales", TableInput=table)
    aws.contract("customers").put("all.json", '{"id": 1}\n')


def test_a_night_on_call(sandbox, tmp_path, monkeypatch):
    aws = sandbox(shop("quarantine"))
    monkeypatch.chdir(tmp_path)
    orders, on_call = aws.contract("orders"), OnCall(aws)
    paste = on_call.paste

    # No recent verdict
    assert "2 closed" in paste("status", exits=1)
    add_customers(aws)
    paste("run customers")
    orders.put("first.csv", csv(r1=5, r2=-1))
    paste("run orders")
    reports = aws.start("Shop/Reports")

    # Rows are in quarantine
    assert "Quarantine 1 row waiting in" in paste("status orders")
    assert f"id=2, amount=-1 broke {NOT_NEGATIVE} from s3://lake/in/orders/first.csv" in paste("rows orders")
    paste("rows orders --out")
    assert Path("quarantined.csv").read_text().splitlines()[1].startswith("2,-1,")
    paste("override orders --waive", RULE_ID=on_call.status()["failed_rules"][0]["id"])
    paste("replay")
    paste("override orders --clear")
    assert (ids(orders), on_call.status()["quarantine"]["rows"]) == ([1, 2], 0)

    # A batch was refused, as it has no good row
    orders.put("test.csv", csv(r3=-1))
    orders.put("wanted.csv", csv(r4=-1))
    paste("run orders", exits=1)
    aws.settle()
    assert reports.status == "ABORTED"
    assert "These are 2 of 2 held rows" in paste("rows orders --held")
    assert aws.cli("resume orders").code == 2
    paste("discard orders --file", S3_URI="s3://lake/in/orders/test.csv")
    paste("release orders --reason")
    assert ids(orders) == [1, 2, 4]

    # After the gate has opened
    aws.settle()
    assert reports.status == "ABORTED"
    assert "Resumed 1 of 1" in paste("resume")
    assert (reports.status, on_call.status()["halted_executions"]) == ("RUNNING", [])

    # Consumers cannot wait
    orders.put("junk.csv", csv(r5=-1))
    paste("run orders", exits=1)
    paste("override orders --open")
    paste("pause orders --for")
    assert (orders.status().reason, bool(on_call.status()["paused"])) == ("overridden", True)
    paste("pause orders --clear")
    paste("override orders --clear")
    paste("discard orders --reason")
    assert (orders.status().open, ids(orders), ids(orders, "holding")) == (True, [1, 2, 4], [])

    # Bad rows have landed
    aws.deploy(shop("halt_downstream"))
    orders.put("landed.csv", csv(r6=-1))
    paste("run orders", exits=1)
    assert f"id=6, amount=-1 broke {NOT_NEGATIVE} from" in paste("rows orders --landed")
    assert "1 row is held" in paste("rollback orders --reason")
    assert (ids(orders), ids(orders, "holding")) == ([1, 2, 4], [6])
    orders.put("landed.csv", csv(r6=600))
    paste("run orders")
    paste("rollback orders --batch", BATCH_ID=on_call.status()["batch_id"])
    orders.put("landed.csv", csv(r6=-6))
    paste("run orders", exits=1)
    (breach,) = on_call.status()["landed_breaches"]
    paste("release orders --batch", BATCH_ID=breach["batch_id"])
    assert orders.status().reason == "released"

    # Anomalies, and the hub
    paste("anomalies orders")
    assert "Excluded" in paste("anomalies orders --exclude", RUN_ID=breach["run_id"])
    aws.settle()
    paste("doctor", exits=1)  # nobody has subscribed to the notices

    assert on_call.walked == set(COMMANDS)
