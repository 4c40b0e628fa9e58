"""dqgate-cli, as a producer installs it."""

import subprocess
import sys
import tomllib

import pytest

from tests.support.environment import ROOT
from tests.support.installing import copy_of_checkout, install, run
from tests.support.projects import ORDERS, dqgate, write_project


def test_it_has_the_version_and_the_dependencies_of_dqgate_without_cdk():
    whole, cli = (
        tomllib.loads((ROOT / path / "pyproject.toml").read_text())["project"] for path in (".", "cli")
    )
    needed = [*whole["dependencies"], *whole["optional-dependencies"]["local"]]
    extras = [name for extra in cli["optional-dependencies"].values() for name in extra]
    assert {*cli["dependencies"], *extras} == {
        name for name in needed if not name.startswith(("aws-cdk", "constructs"))
    }
    assert cli["version"] == whole["version"]


def test_it_checks_a_file_and_says_what_it_leaves_out(here):
    program = install(copy_of_checkout(here / "checkout") / "cli", here / "env") / "dqgate"
    (packages,) = here.glob("env/lib/*/site-packages")
    assert sorted(path.name for path in packages.glob("dqgate*") if "-" not in path.name) == [
        "dqgate",
        "dqgate_runtime",
    ]
    write_project(here, {"orders": ORDERS})
    (here / "monday.csv").write_text("id\n1\n")

    run(program, "check", "contracts/orders.yaml", "monday.csv", "--env", "prod")
    run(program, "lint")
    assert "backtest" in run(program, "--help")
    assert "0.1" in run(program, "--version")
    for command in (("synth", "--env", "prod"), ("sandbox", "up")):
        refused = subprocess.run([program, *command], capture_output=True, text=True)
        assert (refused.returncode, "dqgate-cli" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "file", "extra"),
    [
        ("check", "a.avro", "avro"),
        ("backtest", "a.avro", "avro"),
        ("check", "_delta_log/00000000000000000000.json", "delta"),
    ],
)
def test_a_rare_input_names_the_extra_that_reads_it(here, monkeypatch, command, file, extra):
    for module in ("datafusion", "fastavro", "deltalake"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "dqgate.local.reading.avro_reader", raising=False)
    (here / "rules.dqdl").write_text("Rules = [RowCount > 0]")
    (here / "data" / file).parent.mkdir(parents=True)
    (here / "data" / file).write_bytes(b"Obj\x01")
    result = dqgate(command, "rules.dqdl", "data")
    assert (result.exit_code, f"`dqgate-cli[{extra}]`" in result.stderr) == (3, True)
