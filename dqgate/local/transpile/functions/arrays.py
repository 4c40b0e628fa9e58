"""Functions on arrays, maps and structs, and on text that holds them as JSON."""

from __future__ import annotations

import re
from collections.abc import Callable

from dqgate.local.database import EvaluationError
from dqgate.local.transpile.functions.table import FunctionTable, constant
from dqgate.local.transpile.scope import Scope
from dqgate.local.transpile.values import (
    BOOLEAN,
    DOUBLE,
    INT,
    STRING,
    Value,
    common_type,
    stored,
    string,
    typed,
    unified,
)

FUNCTIONS = FunctionTable()

_TRUE = Value("true", BOOLEAN)


_JSON_STEP = re.compile(r"""\.(?P<bare>[^.\[*"\\]+)|\['(?P<quoted>[^'?*"\\]+)'\]|\[(?P<index>[0-9]+)\]""")


def element(scope: Scope, container: Value, key: Value) -> Value:
    """Translates `container[key]`. Spark counts from 0, and DuckDB from 1."""
    if container.type.endswith("[]"):
        return stored(f"CASE WHEN {key} >= 0 THEN {container}[{key} + 1] END", container.element_type)
    if container.type.startswith("STRUCT"):
        return scope.follow(container, [constant(key, str, "A field's name")])
    return scope.inferred("map_extract_value({0}, {1})", container, key)


def _any_is(outcome: str, results: Value) -> str:
    """Spark's three-valued search: NULL if no result is `outcome` and one is NULL."""
    is_known = f"list_count({results}) = len({results})"
    return f"CASE WHEN list_contains({results}, {outcome}) THEN true WHEN {is_known} THEN false END"


WITH_LAMBDA: dict[str, Callable[[Value, Value], Value]] = {
    "transform": lambda _, results: results,
    "exists": lambda _, results: Value(_any_is("true", results), BOOLEAN),
    "forall": lambda _, results: Value(f"NOT ({_any_is('false', results)})", BOOLEAN),
    "filter": lambda array, results: Value(
        f"list_where({array}, list_transform({results}, lambda kept: coalesce(kept, false)))", array.type
    ),
}
"""From an array, and the array of what the lambda gives for its elements."""


@FUNCTIONS.define("array")
def _array(_: Scope, first: Value, *others: Value) -> Value:
    items = unified([first, *others])
    return Value(f"[{', '.join(item.sql for item in items)}]", f"{items[0].type}[]")


@FUNCTIONS.define("size cardinality")
def _size(_: Scope, value: Value) -> Value:
    return typed(f"coalesce({'len' if value.type.endswith('[]') else 'cardinality'}({value}), -1)", INT)


@FUNCTIONS.define("array_size")
def _array_size(_: Scope, array: Value) -> Value:
    return typed(f"array_length({array})", INT)


@FUNCTIONS.define("element_at try_element_at")
def _element_at(scope: Scope, container: Value, key: Value) -> Value:
    if container.type.endswith("[]"):
        return stored(f"{container}[{key}]", container.element_type)
    return element(scope, container, key)


FUNCTIONS.define("get")(element)


@FUNCTIONS.define("array_contains")
def _array_contains(_: Scope, array: Value, wanted: Value) -> Value:
    both = common_type([Value("", array.element_type), wanted])
    found = f"list_contains({array.to(both + '[]')}, {wanted.to(both)})"
    is_known = f"{wanted} IS NOT NULL AND ({found} OR list_count({array}) = len({array}))"
    return Value(f"CASE WHEN {is_known} THEN {found} END", BOOLEAN)


@FUNCTIONS.define("array_min")
def _array_min(_: Scope, array: Value) -> Value:
    return stored(f"list_min({array})", array.element_type)


@FUNCTIONS.define("array_max")
def _array_max(_: Scope, array: Value) -> Value:
    return stored(f"list_max({array})", array.element_type)


@FUNCTIONS.define("array_distinct")
def _array_distinct(_: Scope, array: Value) -> Value:
    is_first = "list_position(whole, item) = place"
    return Value(
        f"list_transform([{array}], lambda whole: list_filter(whole, lambda item, place: {is_first}))[1]",
        array.type,
    )


@FUNCTIONS.define("array_compact")
def _array_compact(_: Scope, array: Value) -> Value:
    return Value(f"list_filter({array}, lambda item: item IS NOT NULL)", array.type)


@FUNCTIONS.define("array_join")
def _array_join(scope: Scope, array: Value, separator: Value) -> Value:
    return Value(f"array_to_string({_array_compact(scope, array.to(f'{STRING}[]'))}, {separator})", STRING)


@FUNCTIONS.define("sort_array")
def _sort_array(_: Scope, array: Value, ascending: Value = _TRUE) -> Value:
    ordered = f"list_sort({array}, 'ASC', 'NULLS FIRST')", f"list_sort({array}, 'DESC', 'NULLS LAST')"
    return Value(f"CASE WHEN {ascending} THEN {ordered[0]} ELSE {ordered[1]} END", array.type)


@FUNCTIONS.define("flatten")
def _flatten(_: Scope, array: Value) -> Value:
    return Value(
        f"CASE WHEN list_count({array}) = len({array}) THEN flatten({array}) END", array.element_type
    )


@FUNCTIONS.define("explode")
def _explode(_: Scope, array: Value) -> Value:
    return stored(f"unnest({array})", array.element_type)


@FUNCTIONS.define("map_keys")
def _map_keys(scope: Scope, value: Value) -> Value:
    return scope.inferred("map_keys({0})", value)


@FUNCTIONS.define("map_values")
def _map_values(scope: Scope, value: Value) -> Value:
    return scope.inferred("map_values({0})", value)


@FUNCTIONS.define("map_contains_key")
def _map_contains_key(_: Scope, value: Value, key: Value) -> Value:
    return Value(f"map_contains({value}, {key})", BOOLEAN)


@FUNCTIONS.define("get_json_object")
def _get_json_object(_: Scope, value: Value, path: Value) -> Value:
    written = constant(path, str, "The path")
    steps = list(_JSON_STEP.finditer(written))
    if "$" + "".join(step[0] for step in steps) != written:
        raise EvaluationError(
            "Only a path of names and positions, such as `$.items[0].sku`, can be run locally."
        )
    place = string(
        "$" + "".join(step[0] if step["index"] else f'."{step["bare"] or step["quoted"]}"' for step in steps)
    )
    document = _document(value)
    found = f"json_extract_string({document}, {place})"
    # Spark reads a fraction as a double, and prints it again.
    is_fraction = f"json_type({document}, {place}) = 'DOUBLE' AND regexp_matches({found}, '[.eE]')"
    return Value(f"CASE WHEN {is_fraction} THEN {typed(found, DOUBLE).to(STRING)} ELSE {found} END", STRING)


@FUNCTIONS.define("json_array_length")
def _json_array_length(_: Scope, value: Value) -> Value:
    document = _document(value)
    return typed(f"CASE WHEN json_type({document}) = 'ARRAY' THEN json_array_length({document}) END", INT)


@FUNCTIONS.define("json_object_keys")
def _json_object_keys(_: Scope, value: Value) -> Value:
    document = _document(value)
    return Value(f"CASE WHEN json_type({document}) = 'OBJECT' THEN json_keys({document}) END", f"{STRING}[]")


def _document(value: Value) -> str:
    """Returns the text where it is JSON, and else NULL."""
    text = value.to(STRING)
    single_quoted = f"regexp_matches({text}, '^[\\s\\[]*[{{\\[]\\s*''')"
    refusal = "error('JSON in single quotes, which Spark reads, cannot be read locally.')"
    return f"CASE WHEN json_valid({text}) THEN {text} WHEN {single_quoted} THEN {refusal} END"
