"""Internal. Evaluates dqgate's own rules: on types, malformed records, nested fields and extra columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dqgate.dqdl import Parameter, Rule
from dqgate.local.database import EvaluationError
from dqgate.local.reading.conversion import as_text
from dqgate.local.rules import keys
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, PreparedRule, RowTest, error_rule
from dqgate_runtime import own_rules
from dqgate_runtime.plan import PlanRule
from dqgate_runtime.verdict import RuleOutcome

_ALL_PASS = PreparedRule(lambda: PASSED, rows=RowTest(lambda: "true"))


def prepare(rule: PlanRule, context: Context) -> PreparedRule:
    if misfit := context.data.misfit_paths.get(rule.column or ""):
        return error_rule(misfit)
    kinds = {
        "type": _type,
        "well_formed": _well_formed,
        "condition": _condition,
        "unique": _unique,
        "extra_columns": _extra_columns,
    }
    try:
        return kinds[rule.kind](rule, context)
    except EvaluationError as error:
        return error_rule(str(error))


def unique_across_versions(rule: PlanRule, context: Context) -> PreparedRule:
    """Prepares a uniqueness rule as the job evaluates it for a merge, where a key comes once for each version."""
    data = context.data
    try:
        values = [data.require(column).sql for column in rule.unique_columns]
        key = [data.require(column).sql for column in context.plan.primary_key]
        judged = f"({context.sql.filter(rule.where)}) IS TRUE" if rule.where else "true"
    except EvaluationError as error:
        return error_rule(str(error))

    def is_among(columns: Sequence[str], having: str) -> str:
        groups = f"FROM {data.relation} WHERE {judged} GROUP BY {', '.join(columns)} HAVING {having}"
        return f"{keys.packed(columns)} IN (SELECT {keys.packed(columns)} {groups})"

    repeats = is_among([*values, *key, *context.version_columns], "count(*) > 1")
    repeats += " OR " + is_among(values, f"count(DISTINCT {keys.packed(key)}) > 1")
    if rule.is_primary_key:
        fails = " OR ".join((repeats, *(f"{value} IS NULL" for value in values)))
    else:
        fails = f"({repeats}) AND {judged} AND ({' OR '.join(f'{value} IS NOT NULL' for value in values)})"
    return _no_row(rule, fails, (rule.unique_columns[0], values[0]), context)


def _type(rule: PlanRule, context: Context) -> PreparedRule:
    data, plan, path = context.data, context.plan, rule.column or ""
    # A JSON record leaves out what is NULL, so there a column that never occurs is no fault.
    if (
        path in data.absent
        and path not in plan.optional_columns
        and data.format != "json"
        and data.counts["*"]
    ):
        others = (column.name for column in data.fields if column.name not in plan.column_types)
        return _settled(own_rules.missing_from_data(rule, data.hint(path, others)))
    is_listed = path in plan.column_types and data.format != "json"
    if is_listed and path not in (*plan.optional_columns, *data.absent):
        # The batch has every column that any file has, so a good file would hide what another lacks.
        for uri, header in data.headers.items():
            if path.lower() not in map(str.lower, (*header, *data.from_folders)):
                return _settled(own_rules.missing_from_file(rule, uri))
    if path not in data.unconverted:
        return _ALL_PASS
    original = data.unconverted[path]
    return _no_row(rule, f"{original} IS NOT NULL", (path, original), context)


def _well_formed(rule: PlanRule, context: Context) -> PreparedRule:
    data, plan, record = context.data, context.plan, context.data.malformed
    prepared = _no_row(rule, f"{record} IS NOT NULL", ("record", record), context) if record else _ALL_PASS
    listed = {name.lower() for name in (*plan.column_types, *plan.optional_columns)}
    if listed - set(map(str.lower, data.from_folders)) and data.counts["*"]:
        for uri, header in (data.headers or {data.location: data.present_names}).items():
            own = [name for name in header if name not in data.from_folders]
            if own and not any(map(plan.names_column, own)):
                return _settled(own_rules.foreign_file(uri), prepared.rows)
    return prepared


def _condition(rule: PlanRule, context: Context) -> PreparedRule:
    path = rule.column or ""
    if rule in context.plan.implied_rules:
        # The only one is NotNaN, and this spares importing the SQL translator.
        column = context.data.find(path)
        if column is None or column.type not in ("FLOAT", "DOUBLE", "VARCHAR"):
            return _ALL_PASS
        if column.is_numeric:
            return _no_row(rule, f"isnan({column.sql})", (path, column.sql), context)
    else:
        column = context.data.require(_derived_column(path, context))
    fails = context.sql.filter(rule.fails_when or "false")
    return _no_row(rule, fails, (path, as_text(column.sql, column.type)), context)


def _unique(rule: PlanRule, context: Context) -> PreparedRule:
    column = context.data.require(_derived_column(rule.column or "", context))
    is_unique = keys.prepare(
        Rule("IsUnique", (Parameter(column.name),), where=f"{column.name} IS NOT NULL"), context
    )
    test = is_unique.rows
    assert test
    rows = RowTest(lambda: test.outcome("passed"), shown=((rule.column or "", column.sql),))
    return replace(is_unique, metrics=(), rows=rows)


def _extra_columns(rule: PlanRule, context: Context) -> PreparedRule:
    data = context.data
    extra = context.plan.extra_columns(name for name in data.present_names if name not in data.from_folders)
    return _settled(own_rules.extra_columns(rule, extra))


def _derived_column(path: str, context: Context) -> str:
    return next((field.derived_column for field in context.plan.nested_fields if field.path == path), path)


def _no_row(rule: PlanRule, fails: str, shown: tuple[str, str], context: Context) -> PreparedRule:
    """Prepares a rule that passes if `fails` is true of no row. A sample row shows `shown`: a title and its SQL."""
    total, bad = context.scanner.count(context.data), context.scanner.count(context.data, fails)
    return PreparedRule(
        lambda: _local(own_rules.counted(rule, context.plan, bad(), total())),
        rows=RowTest(lambda: f"({fails}) IS NOT TRUE", shown=(shown,)),
    )


def _settled(outcome: RuleOutcome, rows: RowTest | None = None) -> PreparedRule:
    """Prepares a rule whose outcome is known before the scan."""
    return PreparedRule(lambda: _local(outcome), rows=rows)


def _local(outcome: RuleOutcome) -> LocalOutcome:
    return LocalOutcome(outcome.known, outcome.reason)
