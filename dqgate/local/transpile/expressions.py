"""Translates one expression, from its leaves up."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

from sqlglot import exp

from dqgate.dqdl.source import shorten
from dqgate.local.database import EvaluationError
from dqgate.local.transpile import functions
from dqgate.local.transpile.functions.aggregates import AGGREGATES, aggregate
from dqgate.local.transpile.functions.arrays import WITH_LAMBDA, element
from dqgate.local.transpile.scope import Scope
from dqgate.local.transpile.values import (
    BOOLEAN,
    DATE,
    DAYS,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    MONTHS,
    NULL,
    STRING,
    TIME_SPAN,
    TIMESTAMP,
    Value,
    arithmetic,
    compare,
    stored,
    string,
    typed,
    unified,
)

_COMPARISONS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM",
}  # fmt: skip
_ARITHMETIC: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.IntDiv: "div",
}
_BITWISE: dict[type, str] = {exp.BitwiseAnd: "&", exp.BitwiseOr: "|"}
# Syntax that is another way to write a function, with the keys of its arguments.
_AS_FUNCTIONS: dict[type, tuple[str, ...]] = {
    exp.DPipe: ("concat", "this", "expression"),
    exp.Like: ("like", "this", "expression"),
    exp.ILike: ("ilike", "this", "expression"),
    exp.RegexpLike: ("rlike", "this", "expression"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.StrPosition: ("locate", "substr", "this", "position"),
    exp.Neg: ("negative", "this"),
    exp.CurrentDate: ("current_date",),
    exp.CurrentTimestamp: ("current_timestamp",),
}
_WITH_UNIT_FIRST = ("timestampadd", "timestampdiff", "dateadd", "datediff", "date_diff")

_TYPES = {
    "BOOLEAN": BOOLEAN, "TINYINT": "TINYINT", "SMALLINT": "SMALLINT", "INT": INT, "BIGINT": LONG, "FLOAT": FLOAT,
    "DOUBLE": DOUBLE, "DATE": DATE, "TEXT": STRING, "VARCHAR": STRING, "CHAR": STRING,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ"), TIMESTAMP),
}  # fmt: skip
_INTERVALS = {
    "YEAR": MONTHS, "MONTH": MONTHS, "WEEK": DAYS, "DAY": DAYS,
    **dict.fromkeys(("HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND"), TIME_SPAN),
}  # fmt: skip


def refusal(node: exp.Expr) -> EvaluationError:
    return EvaluationError(f"`{shorten(node.sql('spark'))}` cannot be run locally.")


@dataclass(frozen=True)
class ExpressionTranslator:
    """Translates the expressions of one scope."""

    scope: Scope
    subquery: Callable[[exp.Expr, Scope], tuple[str, list[str]]]
    """Gives the SQL of a query inside an expression, and the types of its columns."""

    def value(self, node: exp.Expr) -> Value:
        value = self._leaf(node) or self._operator(node) or self._construct(node)
        return Value(f"NOT {value}", BOOLEAN) if node.args.get("negate") else value

    def condition(self, node: exp.Expr) -> Value:
        value = self.value(node)
        if value.type not in (BOOLEAN, NULL):
            raise EvaluationError(
                f"`{shorten(node.sql('spark'))}` is not a condition: it must be true or false for a row."
            )
        return value.to(BOOLEAN)

    def ordering(self, order: exp.Expr, *, by_position: bool = False) -> str:
        keys = []
        for key in order.expressions:
            sql = key.this.name if by_position and key.this.is_int else self.value(key.this).sql
            nulls = "FIRST" if key.args.get("nulls_first") else "LAST"
            keys.append(f"{sql} {'DESC' if key.args.get('desc') else 'ASC'} NULLS {nulls}")
        return f"ORDER BY {', '.join(keys)}"

    def _leaf(self, node: exp.Expr) -> Value | None:
        if isinstance(node, exp.Column) and not node.is_star:
            return self.scope.resolve([part.name for part in node.parts])
        return self.scope.resolve([node.name]) if isinstance(node, exp.Identifier) else literal(node)

    def _operator(self, node: exp.Expr) -> Value | None:
        kind = type(node)
        if kind in _COMPARISONS:
            return compare(_COMPARISONS[kind], self.value(node.this), self.value(node.expression))
        if kind in _ARITHMETIC:
            return arithmetic(_ARITHMETIC[kind], self.value(node.this), self.value(node.expression))
        if kind in _BITWISE:
            left, right = unified([self.value(node.this), self.value(node.expression)])
            return Value(f"{left} {_BITWISE[kind]} {right}", left.type)
        match node:
            case exp.And() | exp.Or():
                parts = (f"{self.condition(part)}" for part in node.flatten())
                return Value(f" {node.key} ".join(parts), BOOLEAN)
            case exp.Not():
                return Value(f"NOT {self.condition(node.this)}", BOOLEAN)
            case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
                return Value(f"{self.value(node.this)} IS {node.expression.sql()}", BOOLEAN)
            case exp.Between():
                value, low, high = (self.value(node.args[key]) for key in ("this", "low", "high"))
                return Value(
                    f"{compare('>=', value, low)} AND {compare('<=', value, high)}",
                    BOOLEAN,
                )
            case exp.In():
                return self._membership(node)
        return None

    def _construct(self, node: exp.Expr) -> Value:
        if type(node) in _AS_FUNCTIONS:
            function, *keys = _AS_FUNCTIONS[type(node)]
            return self._apply(function, [node.args[key] for key in keys if node.args.get(key)])
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Anonymous() | exp.Window() | exp.Filter() | exp.IgnoreNulls():
                return self._call(node)
            case exp.Cast():
                # sqlglot reads Spark's CAST as a TRY_CAST too, since neither raises.
                return self.value(node.this).to(type_name(node.to), strict=bool(node.args.get("safe")))
            case exp.Case():
                return self._case(node)
            case exp.Dot():
                return self.scope.follow(self.value(node.this), [node.expression.name])
            case exp.Bracket() if len(node.expressions) == 1:
                return element(self.scope, self.value(node.this), self.value(node.expressions[0]))
            case exp.Escape() if isinstance(node.this, exp.Like | exp.ILike):
                like = self._apply(node.this.key, [node.this.this, node.this.expression, node.expression])
                return Value(f"NOT {like}", BOOLEAN) if node.this.args.get("negate") else like
            case exp.Extract():
                return self._apply("date_part", [exp.Literal.string(node.name), node.expression])
            case exp.Trim():
                side = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "trim")
                return self._apply(side, [part for part in (node.expression, node.this) if part])
            case exp.Subquery():
                query, types = self.subquery(node, self.scope)
                return stored(f"({query})", types[0])
            case exp.Exists():
                return Value(f"EXISTS ({self.subquery(node.this, self.scope)[0]})", BOOLEAN)
        raise refusal(node)

    def _apply(self, function: str, arguments: list[exp.Expr]) -> Value:
        return functions.call(function, self.scope, map(self.value, arguments))

    def _membership(self, node: exp.In) -> Value:
        if node.args.get("query"):
            query, types = self.subquery(node.args["query"], self.scope)
            keys = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
            if len(keys) != len(types):
                raise refusal(node)
            names = [f"c{position}" for position in range(len(keys))]
            pairs = [
                unified([self.value(key), stored(*column)])
                for key, column in zip(keys, zip(names, types, strict=True), strict=True)
            ]
            ours, theirs = (", ".join(value.sql for value in side) for side in zip(*pairs, strict=True))
            return Value(
                f"({ours}) IN (SELECT {theirs} FROM ({query}) AS listed({', '.join(names)}))", BOOLEAN
            )
        if not node.expressions:
            raise refusal(node)
        value, *listed = unified([self.value(part) for part in (node.this, *node.expressions)])
        return Value(f"{value} IN ({', '.join(item.sql for item in listed)})", BOOLEAN)

    def _case(self, node: exp.Case) -> Value:
        branches = node.args["ifs"]
        tests = [
            compare("=", self.value(node.this), self.value(branch.this))
            if node.this
            else self.condition(branch.this)
            for branch in branches
        ]
        written = [*(branch.args["true"] for branch in branches), node.args.get("default") or exp.Null()]
        *results, default = unified([self.value(result) for result in written])
        whens = " ".join(f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
        return Value(f"CASE {whens} ELSE {default} END", default.type)

    def _call(self, node: exp.Expr) -> Value:
        call, clauses, ignores_nulls = node, "", False
        if isinstance(call, exp.Window):
            clauses, call = f" OVER ({self._window(call)})", call.this
        if isinstance(call, exp.IgnoreNulls):
            ignores_nulls, call = True, call.this
        if isinstance(call, exp.Filter):
            clauses, call = f" FILTER (WHERE {self.condition(call.expression.this)}){clauses}", call.this
        if not isinstance(call, exp.Anonymous):
            raise refusal(node)
        function, arguments = call.name.lower(), list(call.expressions)
        if function in AGGREGATES:
            is_distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
            arguments = arguments[0].expressions if is_distinct else arguments
            if is_distinct and any(part.is_star for part in arguments):
                raise refusal(node)
            values = [
                self.value(exp.Literal.number(1) if isinstance(part, exp.Star) else part)
                for part in arguments
            ]
            return aggregate(function, values, clauses, distinct=is_distinct, ignores_nulls=ignores_nulls)
        if function in WITH_LAMBDA and len(arguments) == 2 and isinstance(arguments[1], exp.Lambda):
            array = self.value(arguments[0])
            return WITH_LAMBDA[function](array, self._mapped(array, arguments[1]))
        if function in _WITH_UNIT_FIRST and len(arguments) == 3:
            function = "timestampadd" if function.endswith("add") else "timestampdiff"
            arguments[0] = exp.Literal.string(arguments[0].name)
        value = self._apply(function, arguments)
        if call is not node:
            raise refusal(node)
        return value

    def _window(self, window: exp.Window) -> str:
        if window.args.get("alias"):
            raise refusal(window)
        keys = ", ".join(self.value(key).sql for key in window.args.get("partition_by") or ())
        order, frame = window.args.get("order"), window.args.get("spec")
        if frame and frame.find(exp.Column, exp.Func):
            raise refusal(window)
        parts = (
            keys and f"PARTITION BY {keys}",
            order and self.ordering(order),
            frame and frame.sql("duckdb"),
        )
        return " ".join(filter(None, parts))

    def _mapped(self, array: Value, function: exp.Lambda) -> Value:
        """Returns the array of what a lambda gives for each element."""
        if len(function.expressions) != 1:
            raise refusal(function)
        variable = f"element{len(self.scope.relation)}"  # differs from those of the lambdas around it
        elements = f"unnest({array}) WITH ORDINALITY AS {variable}s({variable}, {variable}_position)"
        inside = replace(
            self.scope,
            relation=f"{self.scope.relation}, {elements}",
            variables={
                **self.scope.variables,
                function.expressions[0].name.lower(): stored(variable, array.element_type),
            },
        )
        body = replace(self, scope=inside).value(function.this)
        if "(FROM " not in body.sql:
            return Value(f"list_transform({array}, lambda {variable}: {body})", f"{body.type}[]")
        # A pattern that Python matched is looked up in a table, which DuckDB's lambdas cannot do.
        listed = f"SELECT coalesce(list({body} ORDER BY {variable}_position), []) FROM {elements}"
        return Value(f"CASE WHEN {array} IS NOT NULL THEN ({listed}) END", f"{body.type}[]")


def literal(node: exp.Expr) -> Value | None:
    """Returns None for a node that is no literal."""
    match node:
        case exp.Literal() | exp.RawString():
            return _number(node.name) if node.is_number else string(node.name)
        case exp.Concat():  # string literals side by side
            return string("".join(part.name for part in node.expressions))
        case exp.Null():
            return Value("NULL", NULL)
        case exp.Boolean():
            return Value(str(node.this), BOOLEAN)
        case exp.Interval() if (unit := node.text("unit").upper().removesuffix("S")) in _INTERVALS:
            if re.fullmatch(r"-?[0-9]+", amount := node.this.sql().strip("'")):
                return Value(f"INTERVAL ({amount}) {unit}", _INTERVALS[unit])
    return None


def _number(written: str) -> Value:
    if "e" in written.lower():
        return typed(f"'{written}'", DOUBLE)
    if written.isdecimal() and (whole := int(written)) < 2**63:
        return replace(typed(written, INT if whole < 2**31 else LONG), constant=whole)
    scale = len(written.partition(".")[2])
    return typed(f"'{written}'", f"DECIMAL({max(len(Decimal(written).as_tuple().digits), scale)},{scale})")


def type_name(data_type: exp.DataType) -> str:
    name = data_type.this.name
    if name == "DECIMAL":
        digits = [part.name for part in data_type.expressions] or ["10"]
        return f"DECIMAL({int(digits[0])},{int(digits[1]) if digits[1:] else 0})"
    if name == "ARRAY" and data_type.expressions:
        return type_name(data_type.expressions[0]) + "[]"
    if name not in _TYPES:
        raise EvaluationError(f"A cast to `{shorten(data_type.sql('spark'))}` cannot be run locally.")
    return _TYPES[name]
