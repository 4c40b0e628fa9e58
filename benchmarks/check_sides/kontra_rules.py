"""The checks in kontra, with exact counts. Those that it has no rule for share one SQL query."""

import sys

import kontra
from kontra import rules

STATISTICS = """
WITH checked AS (
    SELECT count(email) / count(*) > 0.9 AND avg(amount) > 100 AND avg(amount) < 900 AND stddev_pop(amount) < 500
        AND sum(quantity) > 0 AND count(DISTINCT country) <= 20 AND min(created_at) >= '2024-01-01'
        AND bool_and(regexp_matches(email, '^[^@]+@[^@]+[.][a-z]+$')) AS passed
    FROM {table}
)
SELECT * FROM checked WHERE NOT passed
"""
checks = [
    rules.min_rows(1),
    *map(rules.not_null, ("order_id", "customer_id", "status", "created_at")),
    rules.unique("order_id"),
    rules.allowed_values("status", ["NEW", "PAID", "SHIPPED", "RETURNED"]),
    rules.allowed_values("country", ["DE", "FR", "GB", "IT", "JP", "NL", "PL", "US"]),
    rules.range("amount", min=0, max=10000),
    rules.range("quantity", min=1, max=100),
    rules.conditional_range("discount", when="status == 'PAID'", max=0.5),
    rules.length("sku", min=10, max=10),
    rules.custom_sql_check(STATISTICS),
]
sys.exit(0 if kontra.validate(sys.argv[1], rules=checks, tally=True, save=False).passed else 1)
