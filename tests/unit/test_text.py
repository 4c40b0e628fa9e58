"""What a user wrote stays text in a spreadsheet, and exact in the formats that programs read."""

import csv
import json

import pyarrow as pa
import pytest
from click.testing import CliRunner

from dqgate.cli.main import cli
from dqgate.local import check
from dqgate.operate import row_export
from tests.support.apps import contract

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1,1)", " =1+1", "\t=1", "\r=1", "\uff1d1+1", "-"]
HARMLESS = ["-12.5", "+49", "-1e3", "a=b", "'=1"]
ROWS = [{"id": -1, "=note": text} for text in FORMULAS + HARMLESS]


def by_rows(folder, path):
    row_export.write(pa.Table.from_pylist(ROWS).to_reader(), path)


def by_check(folder, path):
    data = folder / "data.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    check(contract(), data, rows_out=path)


@pytest.mark.parametrize("write", [by_rows, by_check])
def test_a_csv_holds_no_formula_and_json_keeps_the_values(tmp_path, write):
    write(tmp_path, tmp_path / "out.csv")
    write(tmp_path, tmp_path / "out.jsonl")

    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        cells = [(row["id"], row["'=note"]) for row in csv.DictReader(file)]
    assert cells == [("-1", text) for text in [f"'{formula}" for formula in FORMULAS] + HARMLESS]
    lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["=note"] for line in lines] == FORMULAS + HARMLESS


def test_an_error_that_quotes_a_file_sends_no_escape_code_to_the_terminal(tmp_path):
    (tmp_path / "orders.yaml").write_text('"clear\\e[2J": 1\n')
    result = CliRunner().invoke(cli, ["export", str(tmp_path / "orders.yaml")], color=True)
    assert "clear\\x1b[2J" in result.stderr
    assert "\x1b" not in result.stderr
