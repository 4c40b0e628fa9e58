"""Captures what the first release stores, and puts it back into a sandbox.

`python -m tests.upgrade.stored_state` wrote release_1/state.zip. The archive stands for what users have in their
accounts, so it is never written again: a later release gets a folder of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from dqgate_sandbox import Sandbox
from tests.support.environment import ROOT, isolate_from_aws

COMMIT = "03cdaf8"
RELEASE = Path(__file__).parent / "release_1"
ARCHIVE = RELEASE / "state.zip"
_TABLE_KEYS = ("Name", "TableType", "Parameters", "StorageDescriptor")


def csv(*rows):
    return "id,amount\n" + "".join(f"{key},{amount}\n" for key, amount in rows)


def synthesize_with_release(folder, commit=COMMIT):
    """Returns the cdk.out that the released code makes of the app."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    packages = os.pathsep.join(str(folder / part) for part in ("", "constructs", "glue", "lambda", "runtime"))
    command = [sys.executable, RELEASE / "app.py", folder / "cdk.out"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": packages}, check=True)
    return folder / "cdk.out"


def restore(aws):
    """Writes the captured objects, tables, gate records and registrations over those of the sandbox."""
    s3, glue, dynamodb = map(aws.session.client, ("s3", "glue", "dynamodb"))
    with zipfile.ZipFile(ARCHIVE) as archive:
        for name in archive.namelist():
            if name.startswith("s3/"):
                _, bucket, key = name.split("/", 2)
                s3.put_object(Bucket=bucket, Key=key, Body=archive.read(name))
    for database, tables in _records()["tables"].items():
        for table in tables:
            glue.create_table(DatabaseName=database, TableInput=table)
    for item in _records()["items"]:
        dynamodb.put_item(TableName=aws.name_of("Platform/Hub/Gates"), Item=item)
    for name, value in _records()["parameters"].items():
        aws.session.client("ssm").put_parameter(Name=name, Value=value, Type="String", Overwrite=True)


def _records():
    return json.loads(zipfile.Path(ARCHIVE, "records.json").read_text())


def live_through_a_week(aws):
    orders, refunds, clicks = map(aws.contract, ("orders", "refunds", "clicks"))
    orders.put("1.csv", csv((1, 10), (2, 20), (3, -1)))
    assert orders.run().succeeded

    # Killed between the commit and the ledger, so that only the pending batch knows of these rows.
    orders.put("2.csv", csv((4, 40), (5, -1)))
    killed = orders.run(
        kill_at=lambda call: call.operation == "PutObject" and call.params["Key"].endswith("ledger.json.gz")
    )
    assert not killed.succeeded

    refunds.put("1.csv", csv((1, 10), (2, -1)))
    assert "ContractBreached" in refunds.run().error

    clicks.put("1.csv", csv((1, -1)))
    assert clicks.run().succeeded
    aws.settle()


def _capture(aws):
    s3, glue, dynamodb, ssm = map(aws.session.client, ("s3", "glue", "dynamodb", "ssm"))
    parameters = ssm.get_paginator("get_parameters_by_path").paginate(Path="/dqgate", Recursive=True)
    records = {
        "tables": {
            database: [
                {key: table[key] for key in _TABLE_KEYS}
                for table in glue.get_tables(DatabaseName=database)["TableList"]
            ]
            for database in ("quality", "sales")
        },
        "items": dynamodb.scan(TableName=aws.name_of("Platform/Hub/Gates"))["Items"],
        "parameters": {found["Name"]: found["Value"] for found in parameters.search("Parameters")},
    }
    with zipfile.ZipFile(ARCHIVE, "x", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("records.json", json.dumps(records, indent=1))
        for bucket in ("lake", aws.name_of("Platform/Hub/Results")):
            for key in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket).search("Contents[].Key"):
                archive.writestr(f"s3/{bucket}/{key}", s3.get_object(Bucket=bucket, Key=key)["Body"].read())


if __name__ == "__main__":
    isolate_from_aws()
    with tempfile.TemporaryDirectory() as scratch, Sandbox(synthesize_with_release(Path(scratch))) as sandbox:
        live_through_a_week(sandbox)
        _capture(sandbox)
