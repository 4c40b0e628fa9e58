"""The checks as Polars expressions: one streaming scan, and the keys on the in-memory engine, which is faster there."""

import sys
from datetime import datetime

import polars as pl
from polars import col

checks = [
    pl.len() > 0,
    *(col(name).null_count() == 0 for name in ("order_id", "customer_id", "status", "created_at")),
    col("email").count() / pl.len() > 0.9,
    col("status").is_in(["NEW", "PAID", "SHIPPED", "RETURNED"]).all(),
    col("country").is_in(["DE", "FR", "GB", "IT", "JP", "NL", "PL", "US"]).all(),
    col("amount").min() >= 0,
    col("amount").max() <= 10000,
    (col("quantity").min() > 0) & (col("quantity").max() < 101),
    ((col("discount") <= 0.5) | (col("status") != "PAID")).all(),
    col("email").str.contains("^[^@]+@[^@]+[.][a-z]+$").all(),
    col("created_at").min() >= datetime.fromisoformat("2024-01-01"),
    (col("sku").str.len_chars() == 10).all(),
    col("amount").mean().is_between(100, 900, closed="none"),
    col("amount").std(ddof=0) < 500,
    col("quantity").cast(pl.Int64).sum() > 0,
    col("country").n_unique() <= 20,
]
orders = pl.scan_parquet(sys.argv[1])
scan = orders.select(check.alias(str(number)) for number, check in enumerate(checks)).collect(
    engine="streaming"
)
keys = orders.select(col("order_id").n_unique() == pl.len()).collect(engine="in-memory")
sys.exit(0 if all(scan.row(0)) and keys.item() else 1)
