"""Writes the Spark SQL that reaches into a column along a path, such as `items[].quantity`.

A path's steps match the fields of a struct in any letter case, and the keys of a map exactly.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.frames import quoted
from dqgate_runtime.data.column_types import Steps
from dqgate_runtime.plan import EVERY_ELEMENT

Expression: TypeAlias = Callable[[str, T.DataType], str]
"""Makes SQL from the SQL and the type of the value at the end of a path."""


def values_at(source: str, source_type: T.DataType, steps: Steps, expression: Expression) -> str:
    """Applies `expression` at the end of the path, to NULL where a row lacks it. Arrays give one flat list."""
    if not steps:
        return expression(source, source_type)
    if steps[0] != EVERY_ELEMENT:
        return values_at(
            *(_field(source, source_type, steps[0]) or ("NULL", T.NullType())), steps[1:], expression
        )
    if not isinstance(source_type, T.ArrayType):
        source, source_type = "array()", T.ArrayType(T.NullType())
    element = f"element{len(steps)}"
    inner = values_at(element, source_type.elementType, steps[1:], expression)
    each = f"transform(coalesce({source}, array()), {element} -> {inner})"
    return f"flatten({each})" if EVERY_ELEMENT in steps[1:] else each


def blocks_path(source: str, source_type: T.DataType, steps: Steps) -> str:
    """Is true of a row that has a value of another shape on the path, such as text in place of a struct."""
    if not steps:
        return "false"
    if steps[0] == EVERY_ELEMENT and isinstance(source_type, T.ArrayType):
        element = f"element{len(steps)}"
        return f"exists({source}, {element} -> {blocks_path(element, source_type.elementType, steps[1:])})"
    if steps[0] != EVERY_ELEMENT and isinstance(source_type, T.StructType | T.MapType):
        field = _field(source, source_type, steps[0])
        return blocks_path(*field, steps[1:]) if field else "false"
    return f"{source} IS NOT NULL"


def replaced(source: str, source_type: T.DataType, expressions: Mapping[Steps, Expression]) -> str:
    """Rebuilds a value with each expression's result at its path. A map, whose values share a type, is kept."""

    def below(step: str) -> dict[Steps, Expression]:
        return {steps[1:]: make for steps, make in expressions.items() if steps[0].lower() == step.lower()}

    if () in expressions:
        return expressions[()](source, source_type)
    if expressions and isinstance(source_type, T.StructType):
        parts = (
            f"{sql_text(field.name)}, {replaced(f'{source}.{quoted(field.name)}', field.dataType, below(field.name))}"
            for field in source_type.fields
        )
        return f"if({source} IS NULL, NULL, named_struct({', '.join(parts)}))"
    if isinstance(source_type, T.ArrayType) and (inner := below(EVERY_ELEMENT)):
        element = f"element{max(map(len, inner))}"
        return f"transform({source}, {element} -> {replaced(element, source_type.elementType, inner)})"
    return source


def sql_text(text: str) -> str:
    """Quotes any text as a Spark SQL literal."""
    # Spark would substitute ${name}, even inside a literal.
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\{") + "'"


def sql_column(sql: str) -> Column:
    """Makes a Column of SQL. A bare name skips the parser, which would substitute a ${name} in it."""
    return F.col(sql) if re.fullmatch("`(?:[^`]|``)*`", sql) else F.expr(sql)


def _field(source: str, source_type: T.DataType, name: str) -> tuple[str, T.DataType] | None:
    if isinstance(source_type, T.MapType) and isinstance(source_type.keyType, T.StringType):
        return f"try_element_at({source}, {sql_text(name)})", source_type.valueType
    for field in source_type.fields if isinstance(source_type, T.StructType) else ():
        if field.name.lower() == name.lower():
            return f"{source}.{quoted(field.name)}", field.dataType
    return None
