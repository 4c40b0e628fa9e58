"""Functions that choose among their arguments, or test for NULL."""

from __future__ import annotations

from dqgate.local.transpile.functions.table import FunctionTable
from dqgate.local.transpile.scope import Scope
from dqgate.local.transpile.values import BOOLEAN, Value, compare, unified

FUNCTIONS = FunctionTable()


def _over_one_type(names: str, function: str) -> None:
    @FUNCTIONS.define(names)
    def translate(_: Scope, first: Value, *others: Value) -> Value:
        values = unified([first, *others])
        return Value(f"{function}({', '.join(value.sql for value in values)})", values[0].type)


_over_one_type("coalesce nvl ifnull", "coalesce")
_over_one_type("greatest", "greatest")
_over_one_type("least", "least")


@FUNCTIONS.define("if")
def _if(_: Scope, test: Value, then: Value, otherwise: Value) -> Value:
    then, otherwise = unified([then, otherwise])
    return Value(f"CASE WHEN {test} THEN {then} ELSE {otherwise} END", then.type)


@FUNCTIONS.define("nvl2")
def _nvl2(scope: Scope, value: Value, then: Value, otherwise: Value) -> Value:
    return _if(scope, _is_not_null(scope, value), then, otherwise)


@FUNCTIONS.define("nullif")
def _nullif(_: Scope, value: Value, other: Value) -> Value:
    return Value(f"CASE WHEN {compare('=', value, other)} THEN NULL ELSE {value} END", value.type)


@FUNCTIONS.define("isnull")
def _is_null(_: Scope, value: Value) -> Value:
    return Value(f"{value} IS NULL", BOOLEAN)


@FUNCTIONS.define("isnotnull")
def _is_not_null(_: Scope, value: Value) -> Value:
    return Value(f"{value} IS NOT NULL", BOOLEAN)


@FUNCTIONS.define("equal_null")
def _equal_null(_: Scope, left: Value, right: Value) -> Value:
    return compare("IS NOT DISTINCT FROM", left, right)
