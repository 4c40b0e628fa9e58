"""Translates a query or a `where` clause. The result can read the given datasets and nothing else."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.parsers.spark import SparkParser

from dqgate.dqdl import sql
from dqgate.dqdl.source import shorten
from dqgate.local.database import EvaluationError, name
from dqgate.local.dataset import Dataset, Field
from dqgate.local.transpile.expressions import ExpressionTranslator, refusal
from dqgate.local.transpile.scope import Scope, SqlSession, SqlTable
from dqgate.local.transpile.values import Value, common_type, stored
from dqgate_runtime.errors import did_you_mean

_CLAUSES = {
    "with_",
    "expressions",
    "distinct",
    "from_",
    "joins",
    "laterals",
    "where",
    "group",
    "having",
    "order",
    "limit",
    "offset",
}
_SET_CLAUSES = {"with_", "this", "expression", "distinct", "order", "limit", "offset"}

_MAX_DEPTH = 100
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|([01][0-7]{2})|(.))", re.DOTALL)


def query(text: str, session: SqlSession) -> str:
    session.db.use_utc()
    return _QueryTranslator(session, {}).translate(parse_query(text), None).sql


def predicate(text: str, session: SqlSession, data: Dataset) -> str:
    session.db.use_utc()
    scope = Scope(session, data.relation, (_table("", (*data.fields, *data.derived)),))
    return _QueryTranslator(session, {}).expressions(scope).condition(parse_predicate(text)).sql


@dataclass(frozen=True)
class _TranslatedQuery:
    sql: str
    columns: Sequence[Field]


@dataclass(frozen=True)
class _QueryTranslator:
    session: SqlSession
    defined: Mapping[str, _TranslatedQuery]
    """What the WITH clauses around the query define."""

    def translate(self, node: exp.Expr, outer: Scope | None) -> _TranslatedQuery:
        if isinstance(node, exp.Subquery):
            _allow_only(node, {"this", "alias"})
            return self.translate(node.this, outer)
        if not isinstance(node, exp.Select | exp.SetOperation):
            raise refusal(node)
        inner = self
        for definition in node.ctes:
            result = _renamed(inner.translate(definition.this, outer), definition)
            inner = replace(inner, defined={**inner.defined, definition.alias.lower(): result})
        return inner._select(node, outer) if isinstance(node, exp.Select) else inner._combined(node, outer)

    def expressions(self, scope: Scope) -> ExpressionTranslator:
        def subquery(node: exp.Expr, outer: Scope) -> tuple[str, list[str]]:
            result = self.translate(node, outer)
            return result.sql, [column.type for column in result.columns]

        return ExpressionTranslator(scope, subquery)

    def _select(self, node: exp.Select, outer: Scope | None) -> _TranslatedQuery:
        _allow_only(node, _CLAUSES)
        scope = self._from(node, outer)
        selected: list[tuple[str, Value]] = []
        for item in node.expressions:
            selected += self._selected(item, scope)
            if isinstance(item, exp.Alias):
                scope = replace(scope, aliases={**scope.aliases, item.alias.lower(): selected[-1][1]})
        rows = self.expressions(scope)
        # After grouping, a result column hides the table's column of that name.
        results = self.expressions(replace(scope, variables={**scope.variables, **scope.aliases}))
        sql = f"SELECT {'DISTINCT ' if node.args.get('distinct') else ''}"
        sql += (
            ", ".join(f"{value.sql} AS {name(label)}" for label, value in selected)
            + f" FROM {scope.relation}"
        )
        if where := node.args.get("where"):
            sql += f" WHERE {rows.condition(where.this)}"
        if group := node.args.get("group"):
            _allow_only(group, {"expressions", "all"})
            keys = (key.name if key.is_int else rows.value(key).sql for key in group.expressions)
            sql += f" GROUP BY {', '.join(keys) or 'ALL'}"
        if having := node.args.get("having"):
            sql += f" HAVING {rows.condition(having.this)}"
        columns = [Field(label, value.type) for label, value in selected]
        return _TranslatedQuery(
            sql + _order_and_limit(node, results if _orders_by_names(node) else rows), columns
        )

    def _selected(self, item: exp.Expr, scope: Scope) -> list[tuple[str, Value]]:
        if not (isinstance(item, exp.Star | exp.Column) and item.is_star):
            label = item.alias or (
                item.name if isinstance(item, exp.Column | exp.Dot) else shorten(item.sql("spark"))
            )
            return [(label, self.expressions(scope).value(item.unalias()))]
        _allow_only(item.this if isinstance(item, exp.Column) else item, set())
        tables = [table for table in scope.tables if item.text("table").lower() in ("", table.alias.lower())]
        if not tables:
            raise refusal(item)
        # A column that USING joins on is selected once, first.
        joins = item.parent.args.get("joins") or () if item.parent and isinstance(item, exp.Star) else ()
        shared = list(
            dict.fromkeys(key.name.lower() for join in joins for key in join.args.get("using") or ())
        )
        return [(key, scope.resolve([key])) for key in shared] + [
            (column.name, stored(f"{name(table.alias)}.{column.sql}", column.type))
            for table in tables
            for key, column in table.columns.items()
            if key not in shared
        ]

    def _from(self, node: exp.Select, outer: Scope | None) -> Scope:
        if not node.args.get("from_"):
            return Scope(self.session, "(SELECT 1)", outer=outer)
        relation, table = self._source(node.args["from_"].this, outer, position=0)
        scope = Scope(self.session, relation, (table,), outer=outer)
        for position, join in enumerate(node.args.get("joins") or (), start=1):
            scope = self._joined(scope, join, position)
        for lateral in node.args.get("laterals") or ():
            scope = self._exploded(scope, lateral)
        return scope

    def _source(self, node: exp.Expr, outer: Scope | None, position: int) -> tuple[str, SqlTable]:
        if isinstance(node, exp.Table):
            result, alias = self._named(node), node.alias_or_name
        else:
            result, alias = self.translate(node, outer), node.alias or f"dqgate:{position}"
        result = _renamed(result, node)
        return f"({result.sql}) AS {name(alias)}", _table(alias, result.columns)

    def _named(self, table: exp.Table) -> _TranslatedQuery:
        if not isinstance(table.this, exp.Identifier):
            raise EvaluationError("SQL can read only the datasets given, not files or table functions.")
        _allow_only(table, {"this", "db", "catalog", "alias"})
        wanted = ".".join(part.name for part in table.parts)
        if wanted.lower() in self.defined:
            return self.defined[wanted.lower()]
        for alias, dataset in self.session.datasets.items():
            if alias.lower() == wanted.lower():
                return _TranslatedQuery(dataset.visible, dataset.fields)
        hint = did_you_mean(wanted, self.session.datasets) or f" Pass it: --reference {wanted}=PATH"
        raise EvaluationError(f"SQL can read only the datasets given, and `{wanted}` is not one.{hint}")

    def _joined(self, scope: Scope, join: exp.Join, position: int) -> Scope:
        _allow_only(join, {"this", "on", "using", "side", "kind"})
        relation, table = self._source(join.this, scope.outer, position)
        both = replace(scope, relation=f"{scope.relation}, {relation}", tables=(*scope.tables, table))
        if keys := join.args.get("using"):
            condition = f"USING ({', '.join(name(key.name) for key in keys)})"
        else:
            condition = f"ON {self.expressions(both).condition(join.args.get('on') or exp.true())}"
        only_filters = join.kind in ("SEMI", "ANTI")
        relation = f"{scope.relation} {join.kind if only_filters else join.side} JOIN {relation} {condition}"
        return replace(scope if only_filters else both, relation=relation)

    def _exploded(self, scope: Scope, lateral: exp.Lateral) -> Scope:
        call, names = lateral.this, lateral.alias_column_names or ["col"]
        function = call.name.lower() if isinstance(call, exp.Anonymous) else ""
        if function not in ("explode", "explode_outer") or len(call.expressions) != 1 or len(names) != 1:
            raise refusal(call)
        array, alias = self.expressions(scope).value(call.expressions[0]), lateral.alias or "dqgate:exploded"
        side = "LEFT" if lateral.args.get("outer") or function == "explode_outer" else ""
        return replace(
            scope,
            relation=f"{scope.relation} {side} JOIN unnest({array}) AS {name(alias)}({name(names[0])}) ON true",
            tables=(*scope.tables, _table(alias, [Field(names[0], array.element_type)])),
        )

    def _combined(self, node: exp.SetOperation, outer: Scope | None) -> _TranslatedQuery:
        _allow_only(node, _SET_CLAUSES)
        left, right = self.translate(node.this, outer), self.translate(node.expression, outer)
        if len(left.columns) != len(right.columns):
            raise EvaluationError(f"Both sides of {node.key.upper()} need the same number of columns.")
        columns = [
            Field(ours.name, common_type(Value("", column.type) for column in (ours, theirs)))
            for ours, theirs in zip(left.columns, right.columns, strict=True)
        ]
        operator = node.key.upper() + ("" if node.args.get("distinct") else " ALL")
        sql = f"({_as_columns(left, columns)}) {operator} ({_as_columns(right, columns)})"
        scope = Scope(self.session, f"({sql})", (_table("", columns),))
        return _TranslatedQuery(f"FROM ({sql})" + _order_and_limit(node, self.expressions(scope)), columns)


def _orders_by_names(node: exp.Select) -> bool:
    """Tells whether ORDER BY calls no function, inside which a name could mean the table's column."""
    order = node.args.get("order")
    return order is not None and not order.find(exp.Anonymous)


def _order_and_limit(node: exp.Expr, translator: ExpressionTranslator) -> str:
    sql = ""
    if order := node.args.get("order"):
        sql += f" {translator.ordering(order, by_position=True)}"
    for clause in ("limit", "offset"):
        if count := node.args.get(clause):
            sql += f" {clause.upper()} {translator.value(count.expression)}"
    return sql


def _renamed(result: _TranslatedQuery, aliased: exp.Expr) -> _TranslatedQuery:
    """Applies the column names of an alias such as `t(a, b)`."""
    names = aliased.alias_column_names
    if not names:
        return result
    if len(names) != len(result.columns):
        raise EvaluationError(
            f"`{aliased.alias}` names {len(names)} columns, and its query has {len(result.columns)}."
        )
    columns = [Field(label, column.type) for label, column in zip(names, result.columns, strict=True)]
    return _TranslatedQuery(_as_columns(result, columns), columns)


def _as_columns(result: _TranslatedQuery, columns: Sequence[Field]) -> str:
    """Returns the query with these names and types for its columns."""
    positions = [f"c{position}" for position in range(len(columns))]
    selected = (
        f"{stored(position, old.type).to(new.type).sql} AS {new.sql}"
        for position, old, new in zip(positions, result.columns, columns, strict=True)
    )
    return f"SELECT {', '.join(selected)} FROM ({result.sql}) AS given({', '.join(positions)})"


def _table(alias: str, columns: Iterable[Field]) -> SqlTable:
    return SqlTable(alias, {column.name.lower(): column for column in columns})


def _allow_only(node: exp.Expr, known: set[str]) -> None:
    for key, clause in node.args.items():
        if clause and key not in known:
            part = clause[0] if isinstance(clause, list) else clause
            raise refusal(part if isinstance(part, exp.Expr) else node)


class _LiteralParser(SparkParser):
    """Reads every call as `exp.Anonymous`, except those that have keywords between their arguments."""

    FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
    EXTRACT_FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Callable[..., Any]]] = {
        name: SparkParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Callable[..., Any]]] = {
        "CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]
    }


def parse_query(text: str) -> exp.Expr:
    if not isinstance(_checked(sql.parse, text), exp.Query):
        raise EvaluationError("Only a SELECT can be run.")
    return _parse(text)


def parse_predicate(text: str) -> exp.Expr:
    if _checked(sql.parse_predicate, text).find(exp.Select, exp.Table):
        # Glue evaluates the clause inside an aggregate, on a frame that has no name.
        raise EvaluationError("It must be a condition on the row's own columns, with no subquery.")
    predicate: exp.Expr = _parse(f"SELECT 1 WHERE {text}").args["where"].this
    return predicate


def _checked(parse: Callable[[str], exp.Expr], text: str) -> exp.Expr:
    try:
        return parse(text)
    except sql.SqlError as error:
        raise EvaluationError(f"The SQL is not valid: {error}.") from None


def _parse(text: str) -> exp.Expr:
    dialect = sqlglot.Dialect.get_or_raise("spark")
    tokens = dialect.tokenize(text)
    for token in tokens:
        if token.token_type == TokenType.STRING:
            token.text = _unescaped(text[token.start + 1 : token.end])
    try:
        root = next(tree for tree in _LiteralParser(dialect=dialect).parse(tokens, text) if tree)
    except sqlglot.ParseError as error:
        raise EvaluationError(
            f"The SQL near `{error.errors[0]['highlight']}` cannot be run locally."
        ) from None
    # A chain of AND or OR is translated in a loop, and all else by recursion.
    for node in root.find_all(exp.Binary, exp.Anonymous):
        depth, parent = 0, node.parent
        while parent and not isinstance(parent, exp.Connector):
            depth, parent = depth + 1, parent.parent
        if depth > _MAX_DEPTH:
            raise EvaluationError(f"SQL that is nested more than {_MAX_DEPTH} deep cannot be run locally.")
    return root


def _unescaped(written: str) -> str:
    """Reads a string literal as Spark does, which drops a backslash that starts no escape."""

    def character(escape: re.Match[str]) -> str:
        if escape[4]:
            return _ESCAPES.get(escape[4], escape[4])
        return chr(int(escape[3], 8) if escape[3] else min(int(escape[1] or escape[2], 16), 0x10FFFF))

    # Two `\u` escapes can be the halves of one character.
    return _ESCAPE.sub(character, written).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
