"""The deployed view's SQL, translated from Athena's and run on the file that the sweep wrote."""

import base64
import json
from datetime import timedelta

import duckdb
import sqlglot
from sqlglot import exp

from dqgate_runtime.aws import S3Uri
from tests.support.gates import run_to_verdict


def gates(hub, folder, *, later=timedelta(0)):
    """Returns the view's rows by contract."""
    view, table = (
        hub.assembly.one("AWS::Glue::Table", f"DqgateHub{name}").properties["TableInput"]
        for name in ("GatesView", "GateReadings")
    )
    s3, (bucket, prefix) = hub.session.client("s3"), S3Uri.parse(table["StorageDescriptor"]["Location"])
    (file,) = s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
    s3.download_file(bucket, file["Key"], folder / "readings.json")
    types = {column["Name"]: column["Type"] for column in table["StorageDescriptor"]["Columns"]}
    lines = (folder / "readings.json").read_text().splitlines()
    assert {frozenset(json.loads(line)) for line in lines} == {frozenset(types)}

    encoded = view["ViewOriginalText"].removeprefix("/* Presto View: ").removesuffix(" */")
    definition = json.loads(base64.b64decode(encoded))
    query = sqlglot.parse_one(definition["originalSql"], read="athena")
    for now in list(query.find_all(exp.CurrentTimestamp)):
        now.replace(exp.cast(exp.Literal.string((hub.clock() + later).isoformat()), "timestamptz"))
    with duckdb.connect() as db:
        db.execute("SET TimeZone = 'UTC'")
        db.execute(
            f"CREATE TABLE {table['Name']} AS FROM read_json('{folder}/readings.json', columns={types})"
        )
        rows = db.sql(query.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE))
        # Athena refuses a view whose query does not give the columns that it declares.
        found = [
            {"name": name, "type": str(kind).lower()}
            for name, kind in zip(rows.columns, rows.types, strict=True)
        ]
        assert found == definition["columns"]
        assert rows.columns == [column["Name"] for column in view["StorageDescriptor"]["Columns"]]
        return {row[1]: dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()}


def test_each_gate_has_a_row_that_a_sweep_refreshes_and_that_is_not_open_once_it_is_old(hub, tmp_path):
    run_to_verdict(hub.gate("orders"), "pass")
    run_to_verdict(hub.gate("refunds"), "quarantined")
    hub.sweep()
    # A closing by hand is in no verdict.
    hub.gate("orders").override("close", by="someone", reason="An incident", expires_at=None)
    hub.sweep()

    rows = gates(hub, tmp_path, later=timedelta(minutes=14))
    assert {name: (row["state"], row["reason"]) for name, row in rows.items()} == {
        "orders": ("closed", "closed_by_hand"),
        "refunds": ("open", "tolerated"),
        "trial": ("open", "no_verdict"),
        "customers": ("closed", "no_verdict"),
    }
    assert (rows["orders"]["root_cause"], rows["refunds"]["root_cause"]) == (hub.gate("orders").id, None)
    assert (rows["customers"]["table_name"], rows["customers"]["producer"]) == ("sales.customers", "checkout")
    assert rows["orders"]["read_at"] == hub.clock().replace(tzinfo=None)

    old = gates(hub, tmp_path, later=timedelta(minutes=16))
    assert {(row["state"], row["reason"]) for row in old.values()} == {("unknown", "not_refreshed")}
