"""What an analyst sees of a contract on its target's table."""

from dqgate import Contract
from tests.job.orders import csv, good


def contract(description, **comments):
    columns = {name: {"type": "string", "description": text} for name, text in comments.items()}
    owners = {"producer": "checkout", "gatekeeper": "data-platform"}
    return Contract(
        name="orders", description=description, owners=owners, on_failure="continue", columns=columns
    )


def test_the_table_follows_the_contract_and_keeps_what_a_person_wrote(deploy, server):
    pipeline = deploy(contract("Orders.", id="The key.", amount="In euros."))
    target = pipeline.deployment.target

    def in_catalog():
        return server.glue.get_table(DatabaseName=target.database, Name=target.table)["Table"]

    def after_a_batch(number):
        pipeline.put(f"{number}.csv", csv(*good(number)))
        pipeline.succeeds()
        table = in_catalog()
        columns = {column["Name"]: column.get("Comment") for column in table["StorageDescriptor"]["Columns"]}
        return table["Description"], columns["id"], columns["amount"]

    rest = (
        "Producer: checkout. Gatekeeper: data-platform. "
        f"Use this table only while its dqgate gate is open: {pipeline.deployment.gate_id}"
    )
    assert after_a_batch(1) == (f"Orders. {rest}", "The key.", "In euros.")

    edited = {
        key: in_catalog()[key]
        for key in ("Name", "Description", "TableType", "Parameters", "StorageDescriptor")
    }
    next(column for column in edited["StorageDescriptor"]["Columns"] if column["Name"] == "amount")[
        "Comment"
    ] = "Net."
    server.glue.update_table(DatabaseName=target.database, TableInput=edited)
    pipeline.redeploy(contract("Paid orders.", id="Given by the shop.", amount="In dollars."))

    for number in (2, 3):
        assert after_a_batch(number) == (f"Paid orders. {rest}", "Given by the shop.", "Net.")
