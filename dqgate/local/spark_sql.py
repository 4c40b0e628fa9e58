"""Turns the Spark SQL in a rule into DuckDB SQL that can read the given datasets and nothing else.

`transpile` does the translating. It is imported on first use, as sqlglot is slow to import.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime

from dqgate.local.database import Database, EvaluationError, text
from dqgate.local.dataset import Dataset
from dqgate.local.patterns import Patterns
from dqgate.local.transpile.scope import SqlSession

PRIMARY = "primary"

# The filter that column shorthand puts on an optional column, and so the only SQL of most contracts.
_IS_PRESENT = re.compile(r"(?:(\w+)|`([^`]+)`) IS NOT NULL")
_AGGREGATE = re.compile(
    r"\s*select\s+(?:count\(\s*[*1]\s*\)|(?P<function>count|sum|avg|min|max)\(\s*(?P<column>[A-Za-z_]\w*)\s*\))"
    r"(?:\s+as\s+\w+)?\s+from\s+primary(?:\s+where\b(?P<where>.+?))?\s*",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)


class SparkSql:
    """Translates the SQL of one check's rules."""

    def __init__(
        self, db: Database, datasets: Mapping[str, Dataset], patterns: Patterns, now: datetime
    ) -> None:
        self.db, self.datasets, self.patterns = db, datasets, patterns
        self._session = SqlSession(db, datasets, patterns, timestamp(now))
        self._filters: dict[str, str] = {}

    def filter(self, where: str) -> str:
        """Translates a `where` clause to a predicate over the primary dataset's relation."""
        if where not in self._filters:
            self._filters[where] = f"({self._translated_filter(where)})"
        return self._filters[where]

    def query(self, query: str) -> str:
        """Translates a CustomSql query."""
        from dqgate.local.transpile import queries

        return queries.query(query, self._session)

    def plain_aggregate(self, query: str) -> str | None:
        """Translates the commonest queries to one aggregate, which can share the scan of the other rules."""
        match = _AGGREGATE.fullmatch(query)
        if match is None:
            return None
        function, value, cast = match["function"] or "count", "1", ""
        if match["column"]:
            column = self.datasets[PRIMARY].find(match["column"])
            is_plain = column and (column.kind == "integer" or column.type == "DOUBLE")
            if column is None or not (is_plain or function.lower() == "count"):
                return None
            value = column.sql
            if function.lower() == "sum" and column.kind == "integer":
                cast = "::BIGINT"  # DuckDB's sum has 128 bits, and would pass where Spark's overflows
        try:
            where = self.filter(match["where"]) if match["where"] else "true"
        except EvaluationError:  # what follows `where` is more than a filter
            return None
        return f"{function}(CASE WHEN {where} THEN {value} END){cast}"

    def _translated_filter(self, where: str) -> str:
        data = self.datasets[PRIMARY]
        if (present := _IS_PRESENT.fullmatch(where)) and (column := data.find(present[1] or present[2])):
            return f"{column.sql} IS NOT NULL"

        from dqgate.local.transpile import queries

        try:
            predicate = queries.predicate(where, self._session, data)
            self.db.describe(f"SELECT 1 FROM {data.relation} WHERE {predicate}")
        except EvaluationError as error:
            raise EvaluationError(f"The `where` clause cannot be run. {error}") from None
        return predicate


def timestamp(moment: datetime) -> str:
    """Returns a moment in UTC, as SQL."""
    return f"TIMESTAMP {text(moment.replace(tzinfo=None).isoformat(' '))}"
