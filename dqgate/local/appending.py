"""Internal. Treats keys as the job does for an append target: across a batch's files, and against earlier batches.

A row that is identical to one that has come before is left out. Any other row with a value that is taken breaks
the rule.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dqgate.local.database import Database, EvaluationError, text
from dqgate.local.dataset import FILE, ROW, Dataset, Field
from dqgate.local.rules.base import Context
from dqgate_runtime.plan import Plan, PlanRule


def keys_across_files(plan: Plan) -> list[PlanRule]:
    """Returns the rules of uniqueness that hold beyond one batch, the primary key first."""
    rules = (rule for rule in plan.rules if rule.unique_columns and not rule.batch_only)
    return sorted(rules, key=lambda rule: not rule.is_primary_key)


def without_copies(db: Database, data: Dataset, plan: Plan) -> Dataset:
    """Leaves out each row with a key that an earlier file of the batch has too, with all the same values."""
    usable = (rule for rule in keys_across_files(plan) if all(map(data.find, rule.unique_columns)))
    rule = next((rule for rule in usable if not rule.where), None)
    if rule is None or len(data.files) < 2 or data.format == "table":
        return data
    key, place = _key_hash(rule, data, plan), f"({FILE} << 40) + {ROW}"
    values = [*(column.sql for column in data.fields), *data.unconverted.values(), data.malformed or "NULL"]
    try:
        shared = db.store(
            f"SELECT {key} AS key FROM {data.relation} GROUP BY 1 HAVING min({FILE}) < max({FILE})"
        )
        copies = db.store(
            f"SELECT {place} AS place FROM {data.relation} WHERE {key} IN (FROM {shared}) "
            f"QUALIFY {FILE} > min({FILE}) OVER (PARTITION BY {', '.join(values)})"
        )
    except EvaluationError:  # damage, which the scan reports
        return data
    ((count,),) = db.rows(f"SELECT count(*) FROM {copies}")
    if not count:
        return data
    return replace(
        data,
        relation=db.view(f"FROM {data.relation} WHERE {place} NOT IN (FROM {copies})"),
        counts={"*": data.counts["*"] - count},
        notes=(
            *data.notes,
            f"Left out {count:,} of the rows, as the job does: an earlier file has the very same.",
        ),
    )


class LandedKeys:
    """Follows which values have landed under one rule of uniqueness, as a backtest goes through its batches.

    Most values occur in one batch only. So the others are found first, and only their rows are hashed and kept.
    A batch that lacks the columns, or on which the rule's filter cannot run, fails that rule by itself.
    """

    def __init__(self, db: Database, plan: Plan, rule: PlanRule, batches: Sequence[Dataset]) -> None:
        self.rule = rule
        self._recurring, self._landed, seen = db.new_name(), db.new_name(), db.new_name()
        db.rows(f"CREATE TABLE {seen} (key UBIGINT, batch INTEGER)")
        for number, data in enumerate(batches):
            with suppress(EvaluationError):
                db.rows(
                    f"INSERT INTO {seen} SELECT {_key_hash(rule, data, plan)}, {number} FROM {data.relation}"
                )
        db.rows(
            f"CREATE TABLE {self._recurring} AS SELECT key FROM {seen} GROUP BY key HAVING min(batch) < max(batch);"
            f"CREATE TABLE {self._landed} (key UBIGINT, whole HUGEINT)"
        )
        involved = db.rows(f"SELECT DISTINCT batch FROM {seen} WHERE key IN (FROM {self._recurring})")
        self._involved = {batches[number].relation for (number,) in involved}
        db.rows(f"DROP TABLE {seen}")

    def taken(self, context: Context) -> str | None:
        """Returns SQL that is true of the batch's rows whose value a different row has, or None if none has."""
        if context.data.relation not in self._involved:
            return None
        with suppress(EvaluationError):
            key, row = self._hashes(context)
            shared = context.db.store(
                f"FROM {self._landed} WHERE key IN (SELECT {key} FROM {context.data.relation})"
            )
            is_new = f"{row} NOT IN (SELECT whole FROM {shared})"
            return f"coalesce({key} IN (SELECT key FROM {shared}) AND {is_new}, false)"
        return None

    def add(self, context: Context, left_out: str) -> None:
        """Notes that the batch has landed, but for the rows of which `left_out` is true."""
        if context.data.relation not in self._involved:
            return
        with suppress(EvaluationError):
            key, row = self._hashes(context)
            context.db.rows(
                f"INSERT INTO {self._landed} SELECT {key}, {row} FROM {context.data.relation} "
                f"WHERE {key} IN (FROM {self._recurring}) AND NOT ({left_out}) EXCEPT FROM {self._landed}"
            )

    def _hashes(self, context: Context) -> tuple[str, str]:
        """Returns SQL for the hash of a row's key, NULL where the rule does not apply, and of the whole row."""
        key = _key_hash(self.rule, context.data, context.plan)
        if self.rule.where:
            key = f"(CASE WHEN {context.sql.filter(self.rule.where)} THEN {key} END)"
        declared = set(map(str.lower, context.plan.column_types))
        # A sum that skips NULLs, since a column that a batch lacks is NULL in the target.
        cells = ", ".join(_cell_hash(column, declared) for column in context.data.fields)
        return key, f"list_sum([{cells}])"


def _key_hash(rule: PlanRule, data: Dataset, plan: Plan) -> str:
    """Returns SQL for the hash of a row's key, or for NULL if a part of it is NULL."""
    parts = [data.require(name).sql for name in rule.unique_columns]
    # Without a declared type, one batch's integers can be another's text.
    is_typed = all(map(plan.type_of, rule.unique_columns))
    hashed = ", ".join(part if is_typed else f"{part}::VARCHAR" for part in parts)
    return f"(CASE WHEN {' AND '.join(f'{part} IS NOT NULL' for part in parts)} THEN hash({hashed}) END)"


def _cell_hash(column: Field, declared: set[str]) -> str:
    """Returns SQL for the hash of a value with its column's name, or for NULL where there is no value."""
    value = column.sql
    if column.is_numeric and column.name.lower() not in declared:  # one batch's 1 can be another's 1.0
        value = rf"regexp_replace({value}::VARCHAR, '\.0+$', '')"
    # Hashed twice, so that the sum changes when two columns swap their values.
    return f"CASE WHEN {column.sql} IS NOT NULL THEN hash(hash({text(column.name.lower())}, {value})) END"
