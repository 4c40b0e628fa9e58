"""The manual's DAG, and the ways in which its tasks can fail, on real Airflow against the sandbox."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from aws_cdk import Stack

from tests.sandbox.operate.shop import csv, etl_contract, ids, role
from tests.support.apps import new_app
from tests.support.environment import ROOT

(MANUALS_DAG,) = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/gate.md").read_text(), re.S | re.M)
MORE_TASKS = """
with dag:
    breach = RunContractOperator(task_id="breach", gate="prices", retries=3, retry_delay=timedelta(0))
    anyway = RunContractOperator(task_id="anyway", gate="prices", fail_if_closed=False, trigger_rule="all_done")
    closed = GateSensor(task_id="closed", gate="prices", timeout=1, poke_interval=1)
    breach >> anyway >> closed
    RunContractOperator(task_id="crash", gate="broken", fail_if_closed=False, retries=1, retry_delay=timedelta(0))
    GateSensor(task_id="by_connection", gate="{{ 'stock' }}", aws_conn_id="stock_reader", account="123456789012")
    GateSensor(task_id="no_such_connection", gate="customers", aws_conn_id="misspelt")
"""


@pytest.fixture(params=["3.3.2", "2.11.0"])
def airflow(request):
    """The `airflow` program of an environment that has no dqgate. It is kept for the next test run."""
    folder = ROOT / ".cache" / f"airflow-{request.param}"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        packages = [f"apache-airflow=={request.param}", "apache-airflow-providers-amazon"]
        subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-compile", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin/airflow"


def shop():
    app = new_app()
    stack = Stack(app, "Shop")
    worker = role(stack, "Airflow")
    for name in ("orders", "prices", "broken"):
        etl_contract(stack, name.title(), name, "halt_downstream").grant_run(worker)
    etl_contract(stack, "Customers", "customers", "halt_downstream").grant_read(worker)
    etl_contract(stack, "Stock", "stock", "halt_downstream").grant_read(role(stack, "StockReader"))
    return app


def test_the_sensor_and_the_operator(airflow, sandbox, tmp_path):
    aws = sandbox(shop())
    aws.contract("orders").put("a.csv", csv(r1=5))
    aws.contract("prices").put("a.csv", csv(r1=-1))
    aws.contract("broken").put("a.csv.gz", b"\x1f\x8b cut short")
    for name in ("customers", "stock"):
        assert aws.cli(f"override {name} --open --for 1h --reason x --yes").code == 0
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/reports.py").write_text(MANUALS_DAG + MORE_TASKS)
    reader = aws.environment(role="Shop/StockReader")
    connection = {
        "conn_type": "aws",
        "login": reader["AWS_ACCESS_KEY_ID"],
        "password": reader["AWS_SECRET_ACCESS_KEY"],
    }
    variables = {
        **aws.environment(role="Shop/Airflow"),
        "PATH": f"{airflow.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "runtime"),
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW_CONN_STOCK_READER": json.dumps(connection),
        "AIRFLOW__CORE__FERNET_KEY": "",  # Airflow 2 cannot encrypt with the newest cryptography
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
    }

    subprocess.run([airflow, "db", "migrate"], env=variables, check=True, timeout=600)
    subprocess.run([airflow, "dags", "test", "reports"], env=variables, timeout=900)

    with closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        tasks = database.execute("SELECT task_id, state, try_number FROM task_instance").fetchall()
        pushed = dict(database.execute("SELECT task_id, value FROM xcom WHERE key = 'return_value'"))
    assert {name: state for name, state, _ in tasks} == {
        **dict.fromkeys(
            ("load_orders", "customers_are_good", "build_reports", "anyway", "by_connection"), "success"
        ),
        **dict.fromkeys(("breach", "closed", "crash", "no_such_connection"), "failed"),
    }
    assert {name: tries for name, _, tries in tasks if name in ("breach", "crash")} == {
        "breach": 1,
        "crash": 2,
    }
    assert [json.loads(pushed[name])["reason"] for name in ("load_orders", "anyway", "by_connection")] == [
        "passed",
        "breach_landed",
        "overridden",
    ]
    assert (ids(aws.contract("orders")), aws.denials) == ([1], [])
