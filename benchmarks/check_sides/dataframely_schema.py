"""The checks as a dataframely schema. `is_valid` is its fastest way to a verdict, as it keeps no rows."""

import sys
from datetime import datetime

import dataframely as dy
import polars as pl
from polars import col


class Orders(dy.Schema):
    order_id = dy.Int64(primary_key=True)
    customer_id = dy.Int64()
    status = dy.String(check=lambda status: status.is_in(["NEW", "PAID", "SHIPPED", "RETURNED"]))
    country = dy.String(check=lambda country: country.is_in(["DE", "FR", "GB", "IT", "JP", "NL", "PL", "US"]))
    amount = dy.Float64(min=0, max=10000)
    quantity = dy.Int32(min=1, max=100)
    discount = dy.Float64(nullable=True, allow_inf=True, allow_nan=True)
    email = dy.String(nullable=True, regex="^[^@]+@[^@]+[.][a-z]+$")
    sku = dy.String(check=lambda sku: sku.str.len_chars() == 10)
    created_at = dy.Datetime(min=datetime.fromisoformat("2024-01-01"))

    @dy.rule()
    def discount_when_paid(cls):
        return (col("discount") <= 0.5) | (col("status") != "PAID")

    @dy.rule()
    def statistics(cls):
        return pl.all_horizontal(
            pl.len() > 0,
            col("email").count() / pl.len() > 0.9,
            col("amount").mean().is_between(100, 900, closed="none"),
            col("amount").std(ddof=0) < 500,
            col("quantity").cast(pl.Int64).sum() > 0,
            col("country").n_unique() <= 20,
        )


sys.exit(0 if Orders.is_valid(pl.scan_parquet(sys.argv[1]), engine="streaming") else 1)
