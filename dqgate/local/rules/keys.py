"""Internal. Rules on how often the values of one or more columns repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from dqgate.dqdl import Rule
from dqgate.local.dataset import Field
from dqgate.local.rules import values
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, Metric, PreparedRule, RowTest, detail_of
from dqgate.local.scan import both

# Integer keys that lie close together are ticked off in a bitmap, of which each thread holds one.
_BITS_PER_ROW = 64
_MAX_BITS = 400_000_000


@dataclass(frozen=True)
class _Repeats:
    rows: int
    """Those with at least one value in the key. The others are left out, as in Deequ."""
    distinct: int
    unique: int


def prepare(rule: Rule, context: Context) -> PreparedRule:
    """Prepares `IsUnique`, `Uniqueness`, `UniqueValueRatio` and `DuplicateRowCount`."""
    columns = [context.data.require(name) for name in rule.arguments] or list(context.data.fields)
    where = context.where(rule)
    repeats, occurs_once = _measure(rule, columns, where, context)

    def value() -> float | None:
        found = repeats()
        if rule.type == "DuplicateRowCount":
            return found.rows - found.unique
        whole = found.distinct if rule.type == "UniqueValueRatio" else found.rows
        return found.unique / whole if whole else None

    metric = Metric(_metric_name(rule), value, detail_of(rule))

    def judge() -> LocalOutcome:
        outcome, found = context.judge(metric, rule.condition, filtered=where is not None), repeats()
        if outcome.passed or found.unique == found.rows:
            return outcome
        shared = f"{found.rows - found.unique:,} of {found.rows:,} rows share their key with another."
        return LocalOutcome("Failed", f"{outcome.reason} {shared}" if rule.condition else shared)

    rows = RowTest(occurs_once, where, tuple((column.name, column.sql) for column in columns))
    return PreparedRule(judge, [metric], rows)


def primary_key(rule: Rule, context: Context) -> PreparedRule:
    unique = prepare(rule, context)
    complete = [
        values.completeness(replace(rule, parameters=(parameter,)), context) for parameter in rule.parameters
    ]
    tests = [prepared.rows for prepared in (unique, *complete) if prepared.rows]

    def judge() -> LocalOutcome:
        reasons = [unique.judge().reason] + [
            f"`{column}` is NULL: {reason}"
            for column, prepared in zip(rule.arguments, complete, strict=True)
            if (reason := prepared.judge().reason)
        ]
        return LocalOutcome("Failed", " ".join(filter(None, reasons))) if any(reasons) else PASSED

    rows = replace(tests[0], passes=lambda: " AND ".join(test.passes() for test in tests))
    return PreparedRule(
        judge, [metric for prepared in (unique, *complete) for metric in prepared.metrics], rows
    )


def against_target(prepared: PreparedRule, taken: str, context: Context) -> PreparedRule:
    """Makes a rule of uniqueness fail also on the rows of which `taken` is true."""
    if (rows := prepared.rows) is None:
        return prepared
    count = context.scanner.count(context.data, taken)

    def judge() -> LocalOutcome:
        outcome = prepared.judge()
        failure = LocalOutcome("Failed", f"{count():,} rows have a value that another row of the target has.")
        return failure if outcome.passed and count() else outcome

    return replace(
        prepared, judge=judge, rows=replace(rows, passes=lambda: f"({rows.passes()}) AND NOT ({taken})")
    )


def packed(parts: Sequence[str]) -> str:
    """Packs values into one struct for a lookup with IN, so that NULL equals NULL."""
    return f"struct_pack({', '.join(f'k{position} := {part}' for position, part in enumerate(parts))})"


def _measure(
    rule: Rule, columns: Sequence[Field], where: str | None, context: Context
) -> tuple[Callable[[], _Repeats], Callable[[], str]]:
    """Returns two functions for after the scan: one counts repeats, one gives SQL for "this key occurs once"."""
    data, scanner, keys = context.data, context.scanner, [column.sql for column in columns]
    filled = " OR ".join(f"{key} IS NOT NULL" for key in keys)

    def repeated() -> str:
        context.db.progress.begin("Finding repeated keys")
        return context.db.store(
            f"SELECT {packed(keys)} AS key, count(*) AS times, {filled} AS filled FROM {data.relation}"
            f" WHERE {where or 'true'} GROUP BY {', '.join(keys)} HAVING count(*) > 1"
        )

    def occurs_once() -> str:
        return f"{packed(keys)} NOT IN (SELECT key FROM {repeated()})"

    if rule.condition or rule.type not in ("IsUnique", "IsPrimaryKey") or where not in (None, f"({filled})"):
        templates = ("sum({n})", "count(nullif({n}, 0))", "count_if({n} = 1)")
        handles = [scanner.of_counts(data, columns, template, both(where, filled)) for template in templates]
        return lambda: _Repeats(*(int(handle() or 0) for handle in handles)), occurs_once

    # This key is expected to be unique, and showing that takes half the work of counting its repeats.
    count = scanner.count(data, filled)
    is_integer = len(columns) == 1 and columns[0].kind == "integer"
    ends = [scanner.aggregate(data, f"{end}({keys[0]})") for end in ("min", "max") if is_integer]

    @cache
    def repeats() -> _Repeats:
        rows, bounds = count(), [end() for end in ends]
        if rows and bounds and bounds[1] - bounds[0] < min(_BITS_PER_ROW * rows, _MAX_BITS):
            low, high = (f"'{bound}'::{columns[0].type}" for bound in bounds)
            distinct = f"SELECT bit_count(bitstring_agg({keys[0]}, {low}, {high})) FROM {data.relation}"
        else:  # keys whose hashes all differ do so themselves
            hashes = f"SELECT DISTINCT hash({', '.join(keys)}) FROM {data.relation} WHERE {filled}"
            distinct = f"SELECT count(*) FROM ({hashes})"
        context.db.progress.begin("Checking that keys are unique")
        if context.db.rows(distinct)[0][0] == rows:
            return _Repeats(rows, rows, rows)
        ((shared_keys, shared_rows),) = context.db.rows(
            f"SELECT count(*), coalesce(sum(times), 0) FROM {repeated()} WHERE filled"
        )
        return _Repeats(rows, rows - shared_rows + shared_keys, rows - shared_rows)

    return repeats, occurs_once


def _metric_name(rule: Rule) -> str:
    statistic = rule.type if rule.type in ("UniqueValueRatio", "DuplicateRowCount") else "Uniqueness"
    if not rule.arguments:
        return f"Dataset.*.{statistic}"
    several = len(rule.arguments) > 1 or statistic == "DuplicateRowCount"
    return f"{'Multicolumn' if several else 'Column'}.{','.join(rule.arguments)}.{statistic}"
