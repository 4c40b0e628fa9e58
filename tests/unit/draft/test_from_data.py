"""`dqgate init DATA`."""

import csv
import io
import json
import random
import uuid
from datetime import date, timedelta

import pytest
from click.testing import CliRunner

from dqgate import Contract, ContractError
from dqgate.cli.main import cli
from dqgate.contract.keys import ACTIONS
from dqgate.lint import lint_contract
from dqgate.local import check
from tests.unit.local.support import write_parquet


def table(seed, size):
    """Columns of the kinds that trip a naive draft: they grow, drift, are skewed, or have rare values."""
    rng = random.Random(seed)
    return [
        {
            "order_id": n + 1,
            "customer_id": rng.randrange(10**6),
            "status": rng.choices(["NEW", "PAID", "it's", "rare"], [400, 400, 200, 2])[0],
            "month": f"m{n * 6 // size}",
            "amount": round(rng.lognormvariate(3, 1.2), 2),
            "change": round(rng.gauss(0, 5), 2),
            "stock": size // 2 - n,
            "total": n * n,
            "email": None if rng.random() < 0.1 else f"u{rng.randrange(999)}@example.com",
            "trace": str(uuid.UUID(int=rng.getrandbits(128))) if rng.random() > 0.002 else None,
            "zip": f"{rng.randrange(20000):05}",
            "day": date(2026, 1, 1) + timedelta(days=n // 10),
        }
        for n in range(size)
    ]


def as_csv(path, rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    path.write_text(text.getvalue(), newline="")
    return path


def init(*arguments):
    return CliRunner().invoke(cli, ["init", *map(str, arguments)])


def chosen(folder, draft, action="quarantine"):
    path = folder / "chosen.yaml"
    path.write_text(draft.replace("on_failure:\n", f"on_failure: {action}\n"), encoding="utf-8")
    return Contract.from_file(path)


@pytest.mark.parametrize(("seed", "size"), [(0, 40), (1, 200), (2, 1000), (3, 4000)])
def test_a_draft_from_one_half_passes_on_the_other(tmp_path, seed, size):
    rows = table(seed, size)
    first, second = (
        as_csv(tmp_path / "first.csv", rows[: size // 2]),
        as_csv(tmp_path / "second.csv", rows[size // 2 :]),
    )
    contract = chosen(tmp_path, init(first).stdout)
    assert lint_contract(contract) == []
    assert check(contract, second).failed_rules == ()


def test_a_draft_catches_a_spoilt_batch_and_leaves_the_action_open(tmp_path):
    output = tmp_path / "orders.yaml"
    assert "fill in `on_failure`" in init(as_csv(tmp_path / "orders.csv", table(4, 300)), "-o", output).stdout
    with pytest.raises(ContractError, match="on_failure"):
        Contract.from_file(output)
    for action in ACTIONS:
        contract = chosen(tmp_path, output.read_text(), action)
        assert lint_contract(contract) == []
    assert (contract.name, contract.columns["zip"].type, contract.columns["day"].type) == (
        "orders",
        "string",
        "date",
    )

    spoilt = {"order_id": 1, "status": "paid", "amount": -1, "email": "nobody", "zip": None}
    result = check(contract, as_csv(tmp_path / "bad.csv", [row | spoilt for row in table(5, 300)]))
    assert {rule.rule.split('"')[1] for rule in result.failed_rules} == set(spoilt)

    def failed(rows):
        return [
            rule.rule.split()[0] for rule in check(contract, as_csv(tmp_path / "bad.csv", rows)).failed_rules
        ]

    good = table(6, 300)
    assert failed(good[:150]) == ["RowCount"]
    assert failed(good * 2) == ["IsPrimaryKey", "RowCount"]
    assert failed([row | {"amount": row["amount"] / 100} for row in good]) == ["Mean"]
    assert "StandardDeviation" in failed([row | {"change": row["change"] * 100} for row in good])
    assert failed([row | {"surprise": 1} for row in good]) == ["NoExtraColumns"]


def test_the_dialect_goes_into_the_format_with_the_text_that_stands_for_null(tmp_path):
    data = tmp_path / "a.csv"
    data.write_text("mass;day\n" + "".join(f"{n},5;2{n}.03.2026\n" for n in range(5)) + "NA;NA\n")
    ran = init(data)
    assert (
        'format: {type: csv, delimiter: ";", null_value: NA, date_format: "d.M.yyyy", decimal_comma: true}'
        in ran.stdout
    )
    assert "`NA` was read as NULL" in ran.stderr
    contract = chosen(tmp_path, ran.stdout)
    assert [column.type for column in contract.columns.values()] == ["double", "date"]
    assert check(contract, data).failed_rules == ()

    data.write_text("country,mass\nNA,1\nZA,NA\n")  # Namibia
    ran = init(data)
    assert "format: {type: csv}\n" in ran.stdout
    assert "text only because of NA" in ran.stdout


@pytest.mark.parametrize(
    ("content", "has_header"),
    [
        ("7,alpha,2026-01-05\n8,beta,2026-01-06\n", False),
        ("red,x\nred,y\nred,z\n", False),
        ("country,2019,2020\nNO,1,2\n", True),
        ("id,2019\n1,2\n", True),
    ],
)
def test_a_first_row_that_looks_like_data_is_not_a_header(tmp_path, content, has_header):
    (tmp_path / "a.csv").write_text(content)
    ran = init(tmp_path / "a.csv")
    assert ("header: false" not in ran.stdout, "header=true" not in ran.stderr) == (has_header, has_header)


@pytest.mark.parametrize(
    ("row", "key"),
    [
        (lambda n: {"code": f"N{n}X", "seats": n % 3}, "code"),
        (lambda n: {"customer_id": n % 7, "order_id": n + 1000}, "order_id"),
        (lambda n: {"price": n * 977, "customer_id": n * 991}, None),
    ],
)
def test_only_an_evident_key_is_drafted(tmp_path, row, key):
    contract = chosen(tmp_path, init(as_csv(tmp_path / "a.csv", list(map(row, range(40))))).stdout)
    assert contract.plan().primary_key == ((key,) if key else ())


def test_nested_fields_are_drafted(tmp_path):
    data = tmp_path / "a.jsonl"
    orders = [
        {"to": {"city": "Oslo", "floor": n % 2 or None}, "items": [{"n": n}] * (n % 3)} for n in range(120)
    ]
    data.write_text("".join(json.dumps(order) + "\n" for order in orders))
    contract = chosen(tmp_path, init(data).stdout)
    drafted = {
        name: (column.type, bool(column.required)) for name, column in contract.columns.items() if column.type
    }
    assert drafted == {"to.city": ("string", True), "to.floor": ("long", False), "items[].n": ("long", True)}
    assert (lint_contract(contract), check(contract, data).failed_rules) == ([], ())


def test_a_draft_of_a_wide_file_fits_in_a_ruleset(tmp_path):
    rows = [{f"{'long_name_' * 12}{n}": (row * 37 + n) % 23 for n in range(130)} for row in range(40)]
    draft = init(as_csv(tmp_path / "a.csv", rows)).stdout
    assert "more rules were left out" in draft
    assert draft.count("- Completeness") == 130
    assert lint_contract(chosen(tmp_path, draft)) == []


def test_a_file_that_breaks_while_it_is_profiled_is_named(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", "n INTEGER", [(1,), (2,)])
    path.write_bytes(b"PAR1\x15" + b"\xff" * 12 + path.read_bytes()[17:])
    ran = init(path)
    assert (ran.exit_code, "a.parquet cannot be read" in ran.stderr) == (2, True)


def test_a_column_that_cannot_be_declared_gets_no_rule_that_needs_its_type(tmp_path):
    data = tmp_path / "wrapped.csv"
    data.write_text('id,"net\nprice"\n' + "".join(f"{n},{n % 7 + 10}\n" for n in range(90)))
    contract = chosen(tmp_path, init(data).stdout)
    assert (lint_contract(contract), check(contract, data).failed_rules) == ([], ())


def test_awkward_names_and_values_stay_text(tmp_path):
    names = ["NO", "a\\b", "x: y", 'q"`', "line\nbreak", "order"]
    rows = [
        {name: ["#1\n", "2026-01-01", "dqgate: ignore x"][n % 3] for name in names}
        | {"in": {"n": n}, "odd": {"": 1}}
        for n in range(90)
    ]
    data = tmp_path / "odd.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    draft = init(data, "--name", "1.10", "--gatekeeper", "null").stdout
    contract = chosen(tmp_path, draft)
    assert (contract.name, contract.owners.gatekeeper) == ("1.10", "null")
    assert list(contract.columns) == ["NO", "x: y", 'q"`', "order", "in", "odd", "in.n"]
    assert "# Left out: Glue cannot check a column named `a\\b`" in draft
    assert lint_contract(contract) == []
    assert check(contract, data).failed_rules == ()


def test_only_labels_are_quoted(tmp_path):
    rows = [
        {"email": f"user{n % 3}@example.com", "name": f"Name{min(n, 5)}", "status": "AB"[n % 2]}
        for n in range(90)
    ]
    draft = init(as_csv(tmp_path / "people.csv", rows)).stdout
    assert "the values A, B." in draft
    assert "user0" not in draft
    assert "Name5" not in draft


def test_a_count_since_1970_is_drafted_with_its_unit_and_a_manifest_is_named(tmp_path):
    (tmp_path / "a.json").write_text(
        '{"createdAt": 1767225600000, "account": 1767225600000, "wait_time": 90}'
    )
    drafted = init(tmp_path).stdout
    assert "createdAt: {type: timestamp, epoch: millis}" in drafted
    assert drafted.count("epoch:") == 1

    (tmp_path / "manifest").write_text('{"entries": []}')
    assert "pattern='*.json'" in init(tmp_path).stderr


def test_refusals(tmp_path):
    data = tmp_path / "a.csv"
    data.write_text("id\n")
    for arguments, message in (
        ([], "either DATA or --table"),
        ([data], "no rows"),
        ([data, "--role", "r"], "go with --table"),
        ([data, "-o", data], "--force replaces it"),
    ):
        ran = init(*arguments)
        assert ran.exit_code == 2
        assert message in ran.stderr
