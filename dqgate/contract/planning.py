"""Turns a contract into the plan that the job, the Lambda and `dqgate check` run."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from dqgate import dqdl
from dqgate.contract import nested
from dqgate.contract.document import refuse
from dqgate.contract.parts import Column, CompiledRule, ContractData
from dqgate.dqdl import sql
from dqgate.dqdl.analysis.queries import (
    StatementT,
    columns_read,
    is_about_schema,
    map_parameters,
    split_columns,
    sql_texts,
    unique_columns,
)
from dqgate.dqdl.sql import identifier
from dqgate.dqdl.strings import quote
from dqgate_runtime.plan import NestedField, Plan, PlanRule

EXTRA_COLUMNS_RULE = "NoExtraColumns"


def make_plan(
    contract: ContractData, *, enforce: bool, lands_rows: bool, rewrite_path: Callable[[str], str] | None
) -> Plan:
    """Compiles a contract. `Contract.plan` describes the options."""
    fields = nested.nested_fields(contract.columns)
    if not lands_rows:
        contract, fields = _without_nested_fields(contract, fields), {}
    rules, analyzers = _as_sent(contract, keep_labels=lands_rows, rewrite_path=rewrite_path)
    columns = {name: column for name, column in contract.columns.items() if name not in fields}
    known = {name.lower(): name for name in (*(field.steps[0] for field in fields.values()), *columns)}
    aliases = _column_aliases(
        [*(rule.tree for rule in rules if not nested.field_of(rule, fields)), *analyzers]
    )
    planned = [
        _field_rule(rule, field, contract)
        if (field := nested.field_of(rule, fields))
        else _glue_rule(rule, contract, aliases, known)
        for rule in rules
    ]
    for_glue = [
        (rule.tree, plan_rule.scope)
        for rule, plan_rule in zip(rules, planned, strict=True)
        if plan_rule.kind == "dqdl"
    ]
    return Plan(
        **_settings(contract),
        **_rulesets(for_glue, analyzers),
        **_column_facts(contract, columns, fields),
        rules=(*planned, *_schema_rules(contract)),
        implied_rules=tuple(_nan_rules(columns)) if lands_rows else (),
        primary_key=next((rule.unique_columns for rule in planned if rule.is_primary_key), ()),
        analyzers=tuple(dqdl.emit(_with_aliases(analyzer, aliases)) for analyzer in analyzers),
        analyzed_columns=tuple(name for analyzer in analyzers for name in columns_read(analyzer, known)),
        column_aliases=aliases,
        enforce=enforce,
        lands_rows=lands_rows,
    )


def _as_sent(
    contract: ContractData, *, keep_labels: bool, rewrite_path: Callable[[str], str] | None
) -> tuple[Sequence[CompiledRule], Sequence[dqdl.Analyzer]]:
    """Returns the rules and analyzers as Glue is sent them. Catalog runs take no labels."""
    rules, analyzers = contract.rules, contract.analyzers
    if not keep_labels:
        rules = tuple(replace(rule, tree=dqdl.without_labels(rule.tree)) for rule in rules)
    if rewrite_path:
        rewrite = {"path": rewrite_path}
        rules = tuple(replace(rule, tree=map_parameters(rule.tree, rewrite)) for rule in rules)
        analyzers = tuple(map_parameters(analyzer, rewrite) for analyzer in analyzers)
    return rules, analyzers


def _settings(contract: ContractData) -> dict[str, Any]:
    """Returns the plan's fields that come straight from the contract."""
    age = contract.verdict_max_age
    return {
        "name": contract.name,
        "owners": contract.owners,
        "on_failure": contract.on_failure,
        "version": contract.version,
        "description": contract.description,
        "max_quarantined": contract.max_quarantined,
        "min_score": contract.min_score,
        "verdict_max_age_seconds": int(age.total_seconds()) if age else None,
        "composite": contract.composite,
        "filtered_rows": contract.filtered_rows,
        "anomalies": contract.anomalies,
        "exclude_breached_runs": contract.exclude_breached_runs,
        "notify_on_anomaly": contract.notify_on_anomaly,
        "data_format": contract.format,
    }


def _rulesets(
    rules: Sequence[tuple[dqdl.AnyRule, str]], analyzers: Sequence[dqdl.Analyzer]
) -> dict[str, Any]:
    """Returns the plan's fields about the DQDL for Glue. Each rule comes with its scope."""
    trees = [tree for tree, _ in rules]
    return {
        "ruleset": _ruleset(trees, analyzers) or "",
        "batch_ruleset": _ruleset([tree for tree, scope in rules if scope == "batch"], analyzers),
        "table_ruleset": _ruleset([tree for tree, scope in rules if scope == "table"], ()),
        "has_labels": any(tree != dqdl.without_labels(tree) for tree in trees),
        "infers_files": any(map(dqdl.infers_files, (*trees, *analyzers))),
    }


def _column_facts(
    contract: ContractData, top_level: Mapping[str, Column], fields: Mapping[str, NestedField]
) -> dict[str, Any]:
    """Returns the plan's fields about columns and nested fields."""
    every = contract.columns
    return {
        "column_types": {name: column.type for name, column in top_level.items() if column.type},
        "optional_columns": tuple(
            name for name, column in top_level.items() if not (column.required or column.primary_key)
        ),
        "known_columns": _known_columns(contract, fields) if contract.extra_columns != "allow" else (),
        "nested_fields": tuple(fields.values()),
        "epochs": {name: column.epoch for name, column in every.items() if column.epoch},
        "column_descriptions": {
            name: column.description for name, column in every.items() if column.description
        },
    }


def type_rule_text(column: str, column_type: str) -> str:
    return f'ColumnType {quote(column)} = "{column_type}"'


def _ruleset(trees: Sequence[dqdl.AnyRule], analyzers: Sequence[dqdl.Analyzer]) -> str | None:
    return dqdl.emit(dqdl.Ruleset(tuple(trees), tuple(analyzers))) if trees or analyzers else None


def _without_nested_fields(contract: ContractData, fields: Mapping[str, NestedField]) -> ContractData:
    """Prepares a contract for a catalog run, which cannot name nested fields.

    Of an ODCS file, the nested types and warnings are left out. Any other nested field is refused.
    """
    is_odcs = bool(contract.clauses)
    fields = {path: field for path, field in fields.items() if is_odcs or "." in path}
    blocking = [
        field.path
        for rule in contract.rules
        if rule.severity != "warn" and (field := nested.field_of(rule, fields))
    ]
    for path in blocking if is_odcs else fields:
        advice = "Name its clauses in `allow_unsupported`." if is_odcs else "Write a CustomSql rule instead."
        message = (
            f"Only a job can check the nested field `{path}`: Glue judges this table by itself, and cannot "
            f"name nested fields. {advice}"
        )
        refuse(contract.location_of(f"columns.{path}"), "bad-column-name", message)
    flat = copy(contract)
    vars(flat).update(
        columns={name: column for name, column in contract.columns.items() if name not in fields},
        rules=tuple(rule for rule in contract.rules if not nested.field_of(rule, fields)),
    )
    return flat


def _glue_rule(
    rule: CompiledRule, contract: ContractData, aliases: Mapping[str, str], known: Mapping[str, str]
) -> PlanRule:
    tree, aliased = rule.tree, _with_aliases(rule.tree, aliases)
    plain = tree if isinstance(tree, dqdl.Rule) else None
    row_level = dqdl.names_rows(tree, composite=contract.composite)
    return PlanRule(
        dqdl.emit(tree),
        rule.severity,
        row_level=row_level,
        scope=rule.scope if contract.on_failure == "write_audit_publish" else "batch",
        dynamic=dqdl.is_dynamic(tree),
        where=plain.where if plain else None,
        unique_columns=unique_columns(tree),
        batch_only=rule.batch_only,
        is_primary_key=bool(plain and plain.type == "IsPrimaryKey" and not plain.where),
        aliased_text=dqdl.emit(aliased) if aliased != tree else None,
        columns=columns_read(tree, known),
        about_schema=not row_level and is_about_schema(tree),
    )


def _field_rule(rule: CompiledRule, field: NestedField, contract: ContractData) -> PlanRule:
    planned = PlanRule(dqdl.emit(rule.tree), rule.severity, row_level=True, kind="unique", column=field.path)
    if rule.shorthand == "unique":
        return planned
    return replace(planned, kind="condition", fails_when=nested.fails_when(rule, field, contract.columns))


def _schema_rules(contract: ContractData) -> Iterator[PlanRule]:
    for name, column in contract.columns.items():
        if column.type:
            yield PlanRule(type_rule_text(name, column.type), column.severity, True, kind="type", column=name)
    if contract.extra_columns != "allow":
        yield PlanRule(
            EXTRA_COLUMNS_RULE, "warn" if contract.extra_columns == "warn" else "error", kind="extra_columns"
        )


def _nan_rules(columns: Mapping[str, Column]) -> Iterator[PlanRule]:
    """Yields a rule against NaN for each `min` without a `max`: Spark takes NaN for the largest number."""
    for name, column in columns.items():
        if isinstance(column.min, Decimal) and column.max is None and column.type in nested.MAY_BE_NAN:
            fails_when = nested.is_nan(identifier(name))
            yield PlanRule(
                f"NotNaN {quote(name)}",
                column.severity,
                True,
                kind="condition",
                column=name,
                fails_when=fails_when,
            )


def _known_columns(contract: ContractData, fields: Mapping[str, NestedField]) -> tuple[str, ...]:
    statements = (*(rule.tree for rule in contract.rules), *contract.analyzers)
    named = (name for statement in statements for name in dqdl.columns(statement))
    return tuple(dict.fromkeys((*contract.columns, *(field.steps[0] for field in fields.values()), *named)))


def _column_aliases(statements: Iterable[dqdl.AnyRule | dqdl.Analyzer]) -> dict[str, str]:
    """Returns an alias for each column with a dot in its name that the rules read. Glue cannot check such a name."""
    aliases: dict[str, str] = {}
    for statement in statements:
        in_sql = (name for text in sql_texts(statement) for name in sql.quoted_names(text))
        for name in (*dqdl.columns(statement), *in_sql):
            if "." in name and name.lower() not in map(str.lower, aliases):
                digest = hashlib.sha256(name.lower().encode()).hexdigest()[:6]
                aliases[name] = f"{name.replace('.', '_')}_{digest}"
    return aliases


def _with_aliases(statement: StatementT, aliases: Mapping[str, str]) -> StatementT:
    if not aliases:
        return statement
    by_lower_case = {name.lower(): alias for name, alias in aliases.items()}

    def alias(name: str) -> str:
        return by_lower_case.get(name.lower(), name)

    def alias_each(text: str) -> str:
        return ",".join(map(alias, split_columns(text))) if "." in text else text

    return map_parameters(
        statement, {"column": alias, "columns": alias_each, "sql": partial(sql.rename, new_name=alias)}
    )
