"""Internal. Collects the aggregates that the rules need, and computes them in as few scans as possible.

A rule asks for aggregates and gets handles. After `Scanner.run`, each handle gives its value, or raises
`EvaluationError` if that aggregate alone could not be worked out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from dqgate.local.database import Database, EvaluationError
from dqgate.local.dataset import Dataset, Field
from dqgate_runtime.errors import InputError

Handle = Callable[[], Any]
Count = Callable[[], int]

_MAX_FILTER_QUERIES = 16
_MAX_FILES_FOR_SPLITTING = 64
_PRESENT = re.compile(r'\(?("[^"]+") IS NOT NULL\)?')


def only_where(where: str | None, value: str) -> str:
    # DuckDB's planning time grows with the square of the number of FILTER clauses, so CASE it is.
    return f"CASE WHEN {where} THEN {value} END" if where else value


def both(first: str | None, second: str) -> str:
    return f"({first}) AND ({second})" if first else second


def _splits(dataset: Dataset) -> bool:
    """Tells whether an extra query is cheap. It reads only its own columns, but opens every file again."""
    return dataset.format == "table" or len(dataset.files) <= _MAX_FILES_FOR_SPLITTING


class _AggregateQuery:
    """Aggregates over one source."""

    def __init__(self, dataset: Dataset, step: str | None = None) -> None:
        self.dataset, self.step = dataset, step or f"Scanning {dataset.label}"
        self.results: dict[str, Any] = {}

    def ask(self, aggregate: str) -> Handle:
        self.results.setdefault(aggregate, None)

        def result() -> Any:
            if isinstance(self.results[aggregate], EvaluationError):
                raise self.results[aggregate]
            return self.results[aggregate]

        return result

    def sql(self, aggregates: Sequence[str]) -> str:
        return f"SELECT {', '.join(aggregates)} FROM {self.dataset.relation}"


class _FailuresQuery(_AggregateQuery):
    """Counts failures with WHERE, so that DuckDB skips each row group whose statistics show none."""

    def __init__(self, dataset: Dataset, test: str) -> None:
        super().__init__(dataset)
        self._test = test

    def sql(self, aggregates: Sequence[str]) -> str:
        return f"{super().sql(aggregates)} WHERE NOT ({self._test})"


class _GroupQuery(_AggregateQuery):
    """Aggregates over how often each key occurs. Rules with different filters share the grouping."""

    def __init__(self, dataset: Dataset, keys: Sequence[Field]) -> None:
        super().__init__(dataset, f"Counting the values of {', '.join(key.name for key in keys)}")
        self._keys = ", ".join(key.sql for key in keys)
        self._filters: dict[str | None, str] = {}
        self._filter_of: dict[str, str | None] = {}

    def ask_of_counts(self, template: str, where: str | None) -> Handle:
        aggregate = template.replace(
            "{n}", self._filters.setdefault(where, f'"dqgate:n{len(self._filters)}"')
        )
        self._filter_of[aggregate] = where
        return self.ask(aggregate)

    def sql(self, aggregates: Sequence[str]) -> str:
        counts = ", ".join(
            f"count({only_where(where, '1') if where else '*'}) AS {self._filters[where]}"
            for where in dict.fromkeys(self._filter_of[aggregate] for aggregate in aggregates)
        )
        groups = f"SELECT {counts} FROM {self.dataset.relation} GROUP BY {self._keys}"
        return f"SELECT {', '.join(aggregates)} FROM ({groups})"


class Scanner:
    """Runs the rules' aggregates in one scan of each dataset, but for a few that Parquet answers faster alone."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._scans: dict[tuple[str, bool], _AggregateQuery] = {}
        self._filters: dict[tuple[str, str], _FailuresQuery] = {}
        self._groupings: dict[tuple[str, frozenset[Field]], _GroupQuery] = {}
        self._readable: set[str] = set()

    def aggregate(self, dataset: Dataset, aggregate: str) -> Handle:
        key = (dataset.relation, _splits(dataset) and aggregate in dataset.integer_extremes)
        if key not in self._scans:
            self._scans[key] = _AggregateQuery(dataset)
        return self._scans[key].ask(aggregate)

    def count(self, dataset: Dataset, condition: str | None = None) -> Count:
        present = _PRESENT.fullmatch(condition or "")
        if condition is None or present:
            counted_in_footers = dataset.counts.get(present[1] if present else "*")
            if counted_in_footers is not None:
                return lambda: counted_in_footers
        counted = self.aggregate(dataset, f"count_if({condition})" if condition else "count(*)")
        return lambda: int(counted() or 0)

    def count_passing(self, dataset: Dataset, column: Field, test: str) -> Count:
        """Counts the rows that pass `test`, which compares the column with constants and is NULL only if it is."""
        if (
            not _splits(dataset)
            or column.sql not in dataset.counts
            or len(self._filters) >= _MAX_FILTER_QUERIES
        ):
            return self.count(dataset, test)
        failing = self._filters.setdefault((dataset.relation, test), _FailuresQuery(dataset, test)).ask(
            "count(*)"
        )
        return lambda: dataset.counts[column.sql] - int(failing())

    def of_counts(self, dataset: Dataset, keys: Sequence[Field], template: str, where: str | None) -> Handle:
        """Asks for an aggregate over the distinct keys. In it, `{n}` is how many rows have the key and pass `where`."""
        grouping = (dataset.relation, frozenset(keys))
        if grouping not in self._groupings:
            self._groupings[grouping] = _GroupQuery(dataset, keys)
        return self._groupings[grouping].ask_of_counts(template, where)

    def run(self) -> None:
        """Answers everything that was asked since the last run."""
        queries = (*self._scans.values(), *self._filters.values(), *self._groupings.values())
        self._scans, self._filters, self._groupings = {}, {}, {}
        for query in queries:
            self._db.progress.begin(query.step)
            self._answer(query, list(query.results))

    def _answer(self, query: _AggregateQuery, aggregates: Sequence[str]) -> None:
        try:
            query.results.update(zip(aggregates, self._db.rows(query.sql(aggregates))[0], strict=True))
        except EvaluationError as error:
            self._require_readable(query.dataset)
            if len(aggregates) == 1:
                query.results[aggregates[0]] = error
                return
            # One broken rule must not take the others with it.
            middle = len(aggregates) // 2
            self._answer(query, aggregates[:middle])
            self._answer(query, aggregates[middle:])

    def _require_readable(self, dataset: Dataset) -> None:
        """Raises if the files are damaged, so that the fault is not blamed on a rule."""
        if dataset.relation not in self._readable:
            try:
                self._db.rows(f"SELECT max(hash(COLUMNS(*))) FROM ({dataset.visible})")
            except EvaluationError as error:
                raise InputError(f"{dataset.location} cannot be read: {error}") from None
            self._readable.add(dataset.relation)
