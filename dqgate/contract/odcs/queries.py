"""Builds the rules that measure a clause: Spark SQL that counts the values at fault, and the limit on that count."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import cast

from dqgate import dqdl
from dqgate.contract.columns import rule_on
from dqgate.contract.document import Node, refuse
from dqgate.contract.kinds import as_number, items, spell_choices, wrong
from dqgate.contract.odcs.draft import TableDraft, UnsupportedError
from dqgate.contract.odcs.vocabulary import OPERATORS, listed, physical_name, text_of
from dqgate.dqdl.nodes import Operator
from dqgate.dqdl.sql import identifier, string_literal
from dqgate_runtime.plan import EVERY_ELEMENT

_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_TRUTH = {"true": Decimal(1), "false": Decimal(0)}


@dataclass(frozen=True)
class FieldAddress:
    """How the shorthand, and how SQL, name the values of one property."""

    path: str | None
    """Its name under `columns`. None if the shorthand cannot name it, as inside a map."""
    sql: str
    """One value, in Spark SQL."""
    arrays: tuple[str, ...] = ()
    """The arrays that it is inside, outermost first. The element of the nth is called `en`."""
    owner: FieldAddress | None = None
    """The object of which it is a field."""

    @classmethod
    def of_column(cls, name: str) -> FieldAddress:
        return cls(name, identifier(name))

    @property
    def is_nested(self) -> bool:
        return bool(self.owner or self.arrays)

    @property
    def is_missing(self) -> str:
        """SQL for a NULL that counts. ODCS requires a field only of an object that is there."""
        return f"{self.sql} is null" + (f" and {self.owner.sql} is not null" if self.owner else "")

    def field(self, name: str) -> FieldAddress:
        path = f"{self.path}.{name}" if self.path and not re.search(r"[.\[\]]", name) else None
        return FieldAddress(path, f"{self.sql}.{identifier(name)}", self.arrays, self)

    def elements(self) -> FieldAddress:
        return FieldAddress(
            self.path and self.path + EVERY_ELEMENT, f"e{len(self.arrays) + 1}", (*self.arrays, self.sql)
        )

    def map_part(self, part: str) -> FieldAddress:
        """Returns the address of each `key`, or of each `value`, of a map."""
        return replace(self, path=None, sql=f"map_{part}s({self.sql})").elements()

    def anywhere(self, predicate: str) -> str:
        """Turns a predicate on one value into one on the row."""
        for depth, array in reversed(list(enumerate(self.arrays, start=1))):
            predicate = f"exists({array}, e{depth} -> {predicate})"
        return predicate


_TABLE_WORDS = ("object", "table", "model")
_COLUMN_WORDS = ("property", "column", "field")
_SCHEMA_WORDS = ("schema", "database", "dataset", "catalog", "project")
PLACEHOLDERS = (*_TABLE_WORDS, *_COLUMN_WORDS, *_SCHEMA_WORDS)
_PLACEHOLDER = re.compile(r"""(["`]?)\$?\{(""" + "|".join(PLACEHOLDERS) + r")\}\1")

#: The SQL dialect of each type of server. datacontract-cli queries files with DuckDB.
_DIALECTS = {
    **{name: name for name in ("athena", "bigquery", "clickhouse", "duckdb", "mysql", "oracle", "postgres")},
    **{name: name for name in ("presto", "redshift", "snowflake", "trino")},
    **dict.fromkeys(("local", "s3", "azure"), "duckdb"),
    "postgresql": "postgres",
    "sqlserver": "tsql",
}


def custom_sql(query: str) -> dqdl.Rule:
    return rule_on("CustomSql", query)


def counting(predicate: str, *, percent: bool = False) -> dqdl.Rule:
    """Returns a rule on the number, or the percentage, of rows for which the predicate holds."""
    if not percent:
        return custom_sql(f"select count(*) from primary where {predicate}")
    bad = f"count(case when {predicate} then 1 end)"
    return custom_sql(f"select cast(100 * {bad} as double) / greatest(count(*), 1) from primary")


def literal(value: object) -> str:
    if isinstance(value, date):
        return f"date '{value}'"
    if not isinstance(value, str):
        return format(value, "f")
    return string_literal(value).replace("\n", "\\n").replace("\r", "\\r")


def to_spark(query: str, draft: TableDraft, column: str | None) -> str:
    """Rewrites a query as Spark SQL on `primary`. The contract's other tables become reference datasets."""
    import sqlglot
    from sqlglot import exp

    servers = {text_of(server, "type") or "" for server in listed(draft.root.entries, "servers")}
    dialects = {_DIALECTS.get(server, "spark") for server in servers}
    dialect = dialects.pop() if len(dialects) == 1 else "spark"

    def fill(found: re.Match[str]) -> str:
        if found[2] in _COLUMN_WORDS and column is None:
            raise UnsupportedError(f"`{found[0]}` has no meaning in a rule on a whole table.")
        name = column if found[2] in _COLUMN_WORDS else physical_name(draft.table)
        return exp.to_identifier(str(name), quoted=identifier(str(name)) != name).sql(dialect)

    try:
        tree = sqlglot.parse_one(_PLACEHOLDER.sub(fill, query).strip().removesuffix(";"), dialect=dialect)
        if not isinstance(tree, exp.Query):
            raise UnsupportedError("The query is not one SELECT.")
        own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
        qualifiers = {reference.table.lower() for reference in tree.find_all(exp.Column)}
        names = {draft.name.lower(), physical_name(draft.table).lower()} - own
        for table in [source for source in tree.find_all(exp.Table) if source.name.lower() in names]:
            alias = table.args.get("alias") or (
                table.name.lower() in qualifiers and exp.TableAlias(this=table.this)
            )
            table.replace(exp.Table(this=exp.to_identifier("primary"), alias=alias or None))
        for selected in tree.selects[:1]:
            if isinstance(selected.unalias().unnest(), exp.Predicate | exp.Connector | exp.Not):
                selected.replace(exp.cast(selected.unalias().copy(), "int"))
        return tree.sql("spark", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise UnsupportedError(
            f"The query cannot be read as {dialect} SQL and rewritten for Spark."
        ) from None


@dataclass(frozen=True)
class Limit:
    """An operator with its number, or with the two ends of its range."""

    operator: str
    numbers: tuple[Decimal, ...]

    def forbids_any(self, *, percent: bool) -> bool:
        """Tells whether the limit allows no bad row at all."""
        if self.operator == "<" and not percent:
            return 0 < self.numbers[0] <= 1
        return self.operator in ("=", "<=", "within") and not any(self.numbers)

    def on_the_rest(self) -> Limit:
        """Turns a percentage of bad rows into the share of good ones."""
        shares = tuple((1 - number / 100).normalize() for number in reversed(self.numbers))
        return Limit(_MIRRORED.get(self.operator, self.operator), shares)

    def condition(self) -> dqdl.Condition:
        return _condition(self.operator, self.numbers[0])

    def applied_to(self, rule: dqdl.Rule) -> list[dqdl.AnyRule]:
        """Gives a rule this limit. A range includes its ends, which DQDL's `between` would leave out."""
        low, high = self.numbers[0], self.numbers[-1]
        if self.operator == "within":
            return [
                replace(rule, condition=_condition(">=", low)),
                replace(rule, condition=_condition("<=", high)),
            ]
        if self.operator == "outside" and low <= 0 and rule.type != "CustomSql":
            return [replace(rule, condition=_condition(">", high))]  # No count is below 0.
        if self.operator == "outside":
            sides = (
                replace(rule, condition=_condition("<", low)),
                replace(rule, condition=_condition(">", high)),
            )
            return [dqdl.Composite("or", sides)]
        return [replace(rule, condition=self.condition())]


def _condition(operator: str, number: Decimal) -> dqdl.Condition:
    return dqdl.Condition(cast(Operator, operator), (dqdl.Number(number),))


def read_limit(rule: Node) -> Limit:
    keys = [key for key in rule.entries if key in OPERATORS]
    if not keys:
        refuse(rule.location, "missing-key", f"This quality rule needs one of {spell_choices(OPERATORS)}.")
    if len(keys) > 1:
        message = "A quality rule takes one operator. Use `mustBeBetween`, or write two rules."
        refuse(rule.entries[keys[1]].place, "bad-value", message)
    key, node = keys[0], rule.entries[keys[0]]
    found = [_TRUTH.get(str(item.value).lower(), as_number(item)) for item in items(node)]
    numbers = tuple(number for number in found if number is not None)
    if key.endswith("Between") and (len(found) != 2 or len(numbers) != 2 or numbers[0] > numbers[1]):
        wrong(key, node, "two numbers, the lower first")
    if not key.endswith("Between") and (len(found) != 1 or not numbers):
        raise UnsupportedError(f"DQDL compares only with a number, and `{key}` is {node.describe()}.")
    return Limit(OPERATORS[key], numbers)


NONE_AT_ALL = Limit("=", (Decimal(0),))
