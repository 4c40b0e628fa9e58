"""Contracts for tests, from as little text as possible."""

from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from dqgate import ContractError
from dqgate.cli.main import cli
from dqgate.contract.contract import load

HEAD = "name: orders\nowners: {gatekeeper: platform}\non_failure: quarantine\n"

EVERY_KEY = """\
format: 1
name: orders
version: 1.10
description: One row for each order.
owners:
  producer: checkout
  consumers: [finance, growth]
  gatekeeper: platform
on_failure: write_audit_publish
max_quarantined: 0.05
min_score: 0.6
verdict_max_age: 26h
composite: row
filtered_rows: skipped
anomalies: fixed
exclude_breached_runs: true
notify_on_anomaly: true
allow_rule_types: [Brand]
lint_ignore: {duplicate-rule: Kept while two teams merge.}
columns:
  id: {type: long, primary_key: true, scope: table, description: The order's number.}
  country: {type: string, required: true, values: [NO, SE]}
  amount: {type: 'decimal(10,2)', min: 0, max: 99.5, severity: critical}
  email: {unique: true, min_length: 3, max_length: 80, pattern: '[^@]+@[^@]+', severity: warn}
rules:
  - RowCount > 0
  - rule: Brand "country" > 1
    severity: warn
    description: Newer than dqgate.
analyzers:
  - DistinctValuesCount "country"
extra_columns: allow
metadata: {tier: 1, tags: [pii]}
deploy: {table: shop.orders, location: "s3://shop/orders/"}
"""


def from_text(text, name="orders.yaml", **odcs_options):
    return load(Path(name), read=lambda _: text, odcs_options=odcs_options)


def findings(text, **options):
    with pytest.raises(ContractError) as caught:
        from_text(text, **options)
    return caught.value.findings


def rule_texts(contract):
    return [rule.text for rule in contract.plan().rules if rule.kind == "dqdl"]


def run(*arguments):
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def write_table(path, columns, rows):
    """A Parquet file. `columns` is as in CREATE TABLE."""
    with duckdb.connect() as database:
        database.execute(f"create table t ({columns})")
        for row in rows:
            database.execute(f"insert into t values ({', '.join('?' * len(row))})", row)
        database.table("t").write_parquet(str(path))
    return path
