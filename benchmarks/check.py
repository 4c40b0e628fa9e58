"""`dqgate check` beside tuned SQL and other tools, and how it scales.

    python -m benchmarks.check [agreement] [peers] [slow_peers] [shapes] [rows] [rules] [csv] [json] [layouts]
        [large_layouts] [nested] [s3] [widths]

With no argument it runs them all. Data and the peers' environments are made once, under .cache/.
"""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import venv
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from benchmarks.timing import Timing, in_turns, print_table
from tests.support.environment import ROOT

CACHE = (ROOT / ".cache" / "check").resolve()
SIDES = Path(__file__).with_name("check_sides")
RULES = SIDES / "rules.dqdl"
CONTRACT = SIDES / "contract.yaml"
ROWS = 5_000_000
PEERS = {
    "polars": ["polars==2.2.0"],
    "dataframely": ["dataframely==3.1.2", "polars==2.2.0"],
    "kontra": ["kontra==0.14.2"],
    "soda": ["soda-duckdb==4.28.0"],
    "datacontract": ["datacontract-cli[duckdb]==1.2.8"],
    "gx": ["great_expectations==1.25.0", "pyarrow"],
}
NO_TELEMETRY = {
    "SODA_CORE_TELEMETRY_ENABLED": "false",
    "GX_ANALYTICS_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}

# The ids are a permutation, so that no side gains from finding them sorted.
ORDERS = """
SELECT {key} AS order_id, (hash(i, 1) % 500000)::BIGINT AS customer_id,
    ['NEW', 'PAID', 'SHIPPED', 'RETURNED'][1 + (hash(i, 2) % 4)::INT] AS status,
    ['DE', 'FR', 'GB', 'IT', 'JP', 'NL', 'PL', 'US'][1 + (hash(i, 3) % 8)::INT] AS country,
    CASE WHEN {spoilt} THEN -1 ELSE hash(i, 4) % 100000 / 100 END AS amount,
    1 + (hash(i, 5) % 100)::INT AS quantity, hash(i, 6) % 50 / 100 AS discount,
    CASE WHEN {spoilt} THEN 'nobody'
        WHEN hash(i, 7) % 50 > 0 THEN 'user' || hash(i, 8) % 2000000 || '@example.com' END AS email,
    'SKU-' || 100000 + hash(i, 9) % 50000 AS sku,
    TIMESTAMP '2024-01-01' + to_seconds((hash(i, 10) % 31536000)::BIGINT) AS created_at
FROM range({rows}) AS numbers(i)
"""
SHAPES = {
    "clean": {"key": "i * 1000003 % {rows}", "spoilt": "false"},
    "text keys": {"key": "md5(i::VARCHAR)", "spoilt": "false"},
    "bad rows": {
        "key": "CASE WHEN i % 1000 = 7 THEN 0 ELSE i * 1000003 % {rows} END",
        "spoilt": "i % 10000 = 3",
    },
}
# By column: SQL for values that break one rule. `i` numbers the rows.
DEFECTS = [
    *(
        (column, f"if(i = 1, NULL, {column})")
        for column in ("order_id", "customer_id", "status", "created_at")
    ),
    ("order_id", "if(i < 3, -1, order_id)"),
    ("email", "if(i % 5 = 0, NULL, email)"),
    ("email", "if(i = 1, 'nobody', email)"),
    ("status", "if(i = 1, 'LOST', status)"),
    ("country", "if(i = 1, 'XX', country)"),
    ("amount", "if(i = 1, -1, amount)"),
    ("amount", "if(i = 1, 10001, amount)"),
    ("amount", "amount / 10"),
    ("amount", "if(i % 10 = 0, 4000, amount)"),
    ("quantity", "if(i = 1, 101, quantity)"),
    ("discount", "if(status = 'PAID', 0.6, discount)"),
    ("created_at", "if(i = 1, TIMESTAMP '2023-12-31', created_at)"),
    ("sku", "if(i = 1, 'SKU', sku)"),
]
# One order in ten thousand has a coupon, so that key is first seen late.
NESTED_ORDERS = """
SELECT CASE WHEN order_id % 10000 = 9999 THEN json_merge_patch(sent, {{coupon: {{code: sku}}}}) ELSE sent END AS sent
FROM (
    SELECT order_id, sku, to_json({{
        order_id: order_id, created_at: created_at, tags: [status, country],
        customer: {{id: customer_id, email: email, address: {{country: country}}}},
        items: [{{sku: sku, quantity: quantity, price: amount + line}} FOR line IN range(1 + customer_id % 3)]
    }}) AS sent FROM '{orders}'
)
"""


def orders(rows: int = ROWS, shape: str = "clean") -> Path:
    path = CACHE / f"{shape.replace(' ', '-')}-{rows}" / "orders.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        query = ORDERS.format(**SHAPES[shape], rows=rows).format(rows=rows)
        write(query, path, "parquet")
    return path


def write(query: str, path: Path, file_format: str) -> None:
    """Writes in a process of its own, since a child's peak memory starts at its parent's."""
    program = "import duckdb, sys; duckdb.execute(f'SET enable_progress_bar = false; {sys.argv[1]}')"
    subprocess.run(
        [sys.executable, "-c", program, f"COPY ({query}) TO '{path}.tmp' (FORMAT {file_format})"], check=True
    )
    Path(f"{path}.tmp").rename(path)


def environment(peer: str) -> Path:
    folder = CACHE / "peers" / peer
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text().split() != PEERS[peer]:
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run(
            [folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *PEERS[peer]],
            check=True,
        )
        stamp.write_text(" ".join(PEERS[peer]))
    return folder / "bin"


def dqgate(rules: Path, data: Path | str) -> list[str]:
    return [str(Path(sys.executable).with_name("dqgate")), "check", str(rules), str(data)]


def tuned_sql(data: Path) -> list[str]:
    return [sys.executable, str(SIDES / "tuned_sql.py"), str(data)]


def report(title: str, timings: Mapping[str, Timing], base: str) -> None:
    print(f"\n{title}\n")
    print_table(
        ["", "Seconds", "CPU seconds", "Peak MB", f"Time / {base}", f"Memory / {base}"],
        [
            [
                name, f"{timing.seconds:.2f}", f"{timing.cpu_seconds:.2f}", f"{timing.peak_megabytes:.0f}",
                f"{timing.seconds / timings[base].seconds:.2f}",
                f"{timing.peak_megabytes / timings[base].peak_megabytes:.2f}",
            ]
            for name, timing in timings.items()
        ],
    )  # fmt: skip


def fast_sides(data: Path) -> dict[str, list[str]]:
    def script(peer: str, name: str) -> list[str]:
        return [str(environment(peer) / "python"), str(SIDES / name), str(data)]

    return {
        "dqgate": dqgate(RULES, data),
        "tuned SQL": tuned_sql(data),
        "tuned Polars": script("polars", "tuned_polars.py"),
        "dataframely": script("dataframely", "dataframely_schema.py"),
        "kontra": script("kontra", "kontra_rules.py"),
    }


def agreement() -> None:
    """Shows that no side wins by checking less: each passes clean rows, and fails on each defect alone."""
    clean, spoilt = orders(1000), CACHE / "defect.parquet"
    for column, value in [("status", "status"), *DEFECTS]:
        rows = f"SELECT *, row_number() OVER () AS i FROM '{clean}'"
        write(f"SELECT * EXCLUDE (i) REPLACE ({value} AS {column}) FROM ({rows})", spoilt, "parquet")
        for side, argv in fast_sides(spoilt).items():
            run = subprocess.run(argv, capture_output=True, text=True, check=False)
            if run.returncode != (value != column) or "Traceback" in run.stderr:
                sys.exit(f"{side} exits with {run.returncode} when {column} is {value}\n{run.stderr}")
    print(f"\nEvery side passes the clean rows, and fails on each of {len(DEFECTS)} defects.")


def peers() -> None:
    """Every side must exit with 0, so none can win by failing early."""
    report(f"{ROWS:,} rows of Parquet, 20 rules", in_turns(fast_sides(orders()), rounds=3), "tuned SQL")


def slow_peers() -> None:
    data = orders()
    source, contract = CACHE / "soda-source.yaml", CACHE / "datacontract.yaml"
    source.write_text(f"type: duckdb\nname: local\nconnection:\n  database: '{data}'\n")
    contract.write_text((SIDES / "datacontract.yaml").read_text().replace("DATA", f"'{data}'"))
    soda = [environment("soda") / "soda", "contract", "verify", "-ds", source, "-c", SIDES / "soda.yaml"]
    sides: dict[str, Sequence[object]] = {
        "tuned SQL": tuned_sql(data),
        "soda-core": soda,
        "datacontract-cli": [environment("datacontract") / "datacontract", "test", contract],
        "Great Expectations": [environment("gx") / "python", SIDES / "gx_suite.py", data],
    }
    timings = in_turns({name: list(map(str, argv)) for name, argv in sides.items()}, rounds=1)
    report(f"{ROWS:,} rows of Parquet, 20 rules", timings, "tuned SQL")


def shapes() -> None:
    for shape in SHAPES:
        data = orders(shape=shape)
        sides = {"dqgate": dqgate(RULES, data), "tuned SQL": tuned_sql(data)}
        exit_codes = [1 if shape == "bad rows" else 0]
        report(f"{ROWS:,} rows, 20 rules: {shape}", in_turns(sides, exit_codes=exit_codes), "tuned SQL")


def rows() -> None:
    for shape in ("clean", "text keys"):
        sides = {
            f"{count // 10**6}M rows": dqgate(RULES, orders(count, shape)) for count in (ROWS, 10 * ROWS)
        }
        report(f"20 rules: {shape}", in_turns(sides, rounds=2), "5M rows")


def rules() -> None:
    """As many as Glue allows. They differ from each other, so none can reuse another's answer."""
    forms = [
        'Sum "amount">{}',
        'ColumnValues "amount">-{}',
        'RowCount>0 where "amount>{}"',
        'ColumnLength "sku"<1{}0',
    ]
    many = [forms[number % 4].format(number // 4 + 1) for number in range(2000)]
    sides = {}
    for count in (20, 200, 2000):
        path = CACHE / f"{count}-rules.dqdl"
        path.write_text(f"Rules = [{','.join(many[:count])}]\n")
        sides[f"{count:,} rules"] = dqgate(path, orders())
    report(f"{ROWS:,} rows", in_turns(sides, rounds=2), "20 rules")


def text_file(file_format: str, malformed_record: str) -> None:
    """Times a text format. The SQL reads the clean file, and the other has its malformed record in the middle."""
    clean, spoilt = (orders().with_name(f"{name}.{file_format}") for name in ("orders", "malformed"))
    if not spoilt.exists():
        write(f"FROM '{orders()}'", clean, file_format)
        with clean.open() as lines, spoilt.open("w") as file:
            file.writelines(chain(islice(lines, ROWS // 2), [f"{malformed_record}\n"], lines))
    sides = {
        "one SQL query": tuned_sql(clean),
        "declared types": dqgate(CONTRACT, clean),
        "one malformed record": dqgate(CONTRACT, spoilt),
        "guessed types": dqgate(RULES, clean),
    }
    report(
        f"{ROWS:,} rows of {file_format}, 20 rules",
        in_turns(sides, rounds=2, exit_codes=(0, 1)),
        "one SQL query",
    )


def csv() -> None:
    text_file("csv", '1,2,"NEW')


def json() -> None:
    text_file("json", '{"order_id": 1, "customer')


def small_files(rows: int) -> Path:
    """Returns a folder of CSV files of 500 rows each. The same rows lie beside it as `one.csv`."""
    folder, plain = (orders(rows).with_name(name) for name in ("small", "one.csv"))
    if not folder.exists():
        write(f"FROM '{orders(rows)}'", plain, "csv")
        folder.mkdir()
        with plain.open() as lines:
            header = next(lines)
            for number in range(rows // 500):
                (folder / f"{number}.csv").write_text(header + "".join(islice(lines, 500)))
    return folder


def layouts(rows: int = 1_000_000, rounds: int = 2) -> None:
    """The same rows as one CSV file, as small ones, as a JSON array and as Avro."""
    parquet, small = orders(rows), small_files(rows)
    plain, array, avro = (parquet.with_name(name) for name in ("one.csv", "array.json", "one.avro"))
    if not array.exists():
        subprocess.run([sys.executable, SIDES / "write_avro.py", parquet, avro], check=True)
        write(f"FROM '{parquet}'", array, "json, ARRAY true")
    files = {
        "one CSV file": plain,
        f"{rows // 500:,} small files": small,
        "a JSON array": array,
        "Avro": avro,
    }
    sides = {name: dqgate(CONTRACT, path) for name, path in files.items()}
    report(f"{rows:,} rows, 20 rules", in_turns(sides, rounds=rounds), "one CSV file")


def large_layouts() -> None:
    """Five times the rows, to show whether memory grows with them."""
    layouts(ROWS, rounds=1)


def nested_orders(rows: int) -> Path:
    path = orders(rows).with_name("nested.jsonl")
    if not path.exists():
        write(NESTED_ORDERS.format(orders=orders(rows)), path, "csv, HEADER false, QUOTE ''")
    return path


def nested() -> None:
    sides = {
        f"{rows:,} orders": dqgate(SIDES / "nested.yaml", nested_orders(rows))
        for rows in (1000, 10**5, 10**6)
    }
    report("Nested JSON Lines", in_turns(sides, rounds=2), "100,000 orders")


def s3() -> None:
    """The same files on disk, and behind a server on loopback."""
    data = {
        "2 CSV files": small_files(1000),
        "200 CSV files": small_files(10**5),
        "2,000 CSV files": small_files(10**6),
        "1 Parquet file of 36 MB": orders(10**6),
    }
    with subprocess.Popen(
        [sys.executable, SIDES / "s3_server.py", CACHE], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            endpoint = f"AWS_ENDPOINT_URL={server.stdout.readline().strip()}"
            for title, path in data.items():
                address = f"s3://data/{path.relative_to(CACHE).as_posix()}"
                sides = {"disk": dqgate(CONTRACT, path), "S3": ["env", endpoint, *dqgate(CONTRACT, address)]}
                report(title, in_turns(sides, rounds=1), "disk")
        finally:
            server.terminate()


def widths() -> None:
    """Typed CSV of 100 rows, with a value in each column that does not convert, and drafts from the clean rows."""
    checks, drafts = {}, {}
    for width in (375, 750, 1500):
        names = [f"c{position}" for position in range(width)]
        lines = [
            names,
            *([str((row * 37 + position) % 101) for position in range(width)] for row in range(100)),
        ]
        contract, clean, spoilt = (CACHE / f"{width}{ending}" for ending in (".yaml", ".csv", "-spoilt.csv"))
        columns = "".join(f"  {name}: long\n" for name in names)
        contract.write_text(
            f"name: wide\nowners: {{gatekeeper: g}}\non_failure: quarantine\ncolumns:\n{columns}"
        )
        clean.write_text("".join(",".join(line) + "\n" for line in lines))
        spoilt.write_text(clean.read_text() + ",".join("x" * width) + "\n")
        checks |= {
            f"{width} columns": dqgate(contract, clean),
            f"{width}, each with a bad value": dqgate(contract, spoilt),
        }
        drafts[f"{width} columns"] = [dqgate(contract, clean)[0], "init", str(clean)]
    report("check", in_turns(checks, rounds=1, exit_codes=(0, 1)), "375 columns")
    report("init", in_turns(drafts, rounds=1), "375 columns")


def main() -> None:
    every = (agreement, peers, slow_peers, shapes, rows, rules, csv, json, layouts, large_layouts)
    parts = {part.__name__: part for part in (*every, nested, s3, widths)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    os.environ.update(NO_TELEMETRY)
    CACHE.mkdir(parents=True, exist_ok=True)
    for package in ("dqgate", "runtime"):
        compileall.compile_dir(ROOT / package, quiet=1)  # as pip does for every side that it installs
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
