"""Answers questions about a rule: what it names and reads, and what it says about data."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import TypeVar, cast

from dqgate.dqdl import sql
from dqgate.dqdl.analysis.ranges import Domain, as_fixed
from dqgate.dqdl.nodes import (
    Analyzer,
    AnyRule,
    Arithmetic,
    Call,
    Composite,
    Condition,
    Keyword,
    Number,
    Operand,
    Parameter,
    Rule,
)
from dqgate.dqdl.rule_types import ALL_COLUMNS, RULE_TYPES, Role

StatementT = TypeVar("StatementT", bound=AnyRule | Analyzer)

PRIMARY = "primary"
_ONE = (Number(Decimal(1)),)
_AGGREGATE = re.compile(r"\s*(\w+)\s*\((.+)\)\s*", re.DOTALL)

ON_EACH_VALUE = ("ColumnValues", "ColumnLength", "DataFreshness")
"""The rule types whose condition each value of a column must meet."""
RATIO_FORMS = {"IsComplete": "Completeness", "IsUnique": "Uniqueness"}
"""Rule types that say that another type's ratio is 1."""


def leaves(rule: AnyRule) -> tuple[Rule, ...]:
    """Returns the plain rules inside a composite, from left to right, or the rule itself."""
    if isinstance(rule, Rule):
        return (rule,)
    return tuple(leaf for operand in rule.operands for leaf in leaves(operand))


def parameters_by_role(rule: AnyRule | Analyzer) -> Iterator[tuple[Role, Parameter]]:
    """Yields each parameter with what it is. A type outside the table yields nothing."""
    for leaf in _statements(rule):
        if leaf.type == "DetectAnomalies" and leaf.arguments[:1] == ("CustomSql",):
            yield from zip(("metric", "sql"), leaf.parameters, strict=False)
        elif leaf.type in RULE_TYPES:
            yield from zip(RULE_TYPES[leaf.type].roles(len(leaf.parameters)), leaf.parameters, strict=False)


def map_parameters(rule: StatementT, changes: Mapping[str, Callable[[str], str]]) -> StatementT:
    """Changes each parameter of a rule by the function for its role. A `where` has the role `sql`."""
    if isinstance(rule, Composite):
        return replace(rule, operands=tuple(map_parameters(part, changes) for part in rule.operands))
    changed = {
        id(parameter): replace(parameter, value=changes[role](parameter.value), quoted=True, constant=None)
        for role, parameter in parameters_by_role(rule)
        if role in changes
    }
    statement = cast(Rule, rule)
    statement = replace(
        statement, parameters=tuple(changed.get(id(old), old) for old in statement.parameters)
    )
    if isinstance(rule, Rule) and rule.where and "sql" in changes:
        statement = replace(statement, where=changes["sql"](rule.where))
    return cast(StatementT, statement)


def sql_texts(rule: AnyRule | Analyzer) -> list[str]:
    """Returns the rule's queries and `where` clauses."""
    queries = [parameter.value for role, parameter in parameters_by_role(rule) if role == "sql"]
    return queries + [leaf.where for leaf in _statements(rule) if isinstance(leaf, Rule) and leaf.where]


def unique_columns(rule: AnyRule) -> tuple[str, ...]:
    """Returns the columns whose values the rule allows only once among the rows that it judges, if any."""
    if not isinstance(rule, Rule) or (rule.where and rule.type == "IsPrimaryKey"):
        return ()
    all_unique = rule.type == "Uniqueness" and rule.condition in (Condition("=", _ONE), Condition(">=", _ONE))
    return rule.arguments if all_unique or rule.type in ("IsPrimaryKey", "IsUnique") else ()


def split_columns(text: str) -> tuple[str, ...]:
    """Splits `a, b` into its names."""
    return tuple(name.strip() for name in text.split(","))


def split_reference(text: str) -> tuple[str, tuple[str, ...]]:
    """Splits `alias.a` or `alias.{a,b}` into the alias, which is empty without a dot, and its columns."""
    alias, dot, names = text.partition(".")
    if not dot:
        alias, names = "", text
    return alias.strip(), split_columns(names.strip().removeprefix("{").removesuffix("}"))


def split_mapping(text: str) -> tuple[tuple[str, str], ...]:
    """Splits `a->x,b` into pairs of a primary column and its name in the reference: (a, x), (b, b)."""
    pairs = (entry.partition("->") for entry in text.split(","))
    return tuple((left.strip(), (right if arrow else left).strip()) for left, arrow, right in pairs)


def split_aggregate(text: str) -> tuple[str, str, str] | None:
    """Splits `SUM(alias.a)` into (sum, alias, a), and `sum(a)` into (sum, primary, a). Else returns None."""
    match = _AGGREGATE.fullmatch(text)
    if match is None:
        return None
    alias, dot, column = (part.strip().strip('"') for part in match[2].partition("."))
    return (match[1].lower(), alias, column) if dot else (match[1].lower(), PRIMARY, alias)


def columns_in(role: Role, text: str) -> tuple[str, ...]:
    """Returns the columns of the primary dataset that one parameter names."""
    if role == "column":
        return (text,)
    if role == "columns":
        return split_columns(text)
    if role == "column_mapping":
        return tuple(primary for primary, _ in split_mapping(text))
    if role == "aggregate" and (parts := split_aggregate(text)) and parts[1] == PRIMARY:
        return (parts[2],)
    return ()


def columns(rule: AnyRule | Analyzer) -> tuple[str, ...]:
    """Returns the columns of the primary dataset that the rule's parameters name. SQL is not searched."""
    names = (
        name for role, parameter in parameters_by_role(rule) for name in columns_in(role, parameter.value)
    )
    return tuple(dict.fromkeys(n for n in names if not (isinstance(rule, Analyzer) and n == ALL_COLUMNS)))


def columns_read(rule: AnyRule | Analyzer, known: Mapping[str, str]) -> tuple[str, ...]:
    """Returns `columns`, and the `known` columns that the rule may read in other ways, such as in its SQL.

    `known` holds each name under its lower case.
    """
    others: list[str] = []
    for text in sql_texts(rule):
        others += [*re.findall(r"\w+", text), *sql.quoted_names(text)]
    for role, parameter in parameters_by_role(rule):
        if role == "reference_columns":
            alias, names = split_reference(parameter.value)
            others += names if alias.lower() in (PRIMARY, "") else ()
    for statement in _statements(rule):
        if statement.type == "DatasetMatch":  # It can compare every column without naming any.
            others += known
        elif statement.type not in RULE_TYPES:
            others += statement.arguments
    found = (known[name.lower()] for name in others if name.lower() in known)
    return tuple(dict.fromkeys((*columns(rule), *found)))


def is_about_schema(rule: AnyRule) -> bool:
    """Tells whether the rule, or a part of it, judges which columns there are."""
    types = ("ColumnExists", "ColumnCount", "ColumnNamesMatchPattern", "SchemaMatch")
    return any(statement.type in types for statement in _statements(rule))


def reference_aliases(rule: AnyRule | Analyzer) -> tuple[str, ...]:
    """Returns the reference datasets that the rule reads, with the tables in its SQL."""
    aliases: list[str] = []
    for role, parameter in parameters_by_role(rule):
        if role == "alias":
            aliases.append(parameter.value)
        elif role == "reference_columns":
            aliases.append(split_reference(parameter.value)[0])
        elif role == "aggregate" and (parts := split_aggregate(parameter.value)):
            aliases.append(parts[1])
        elif role == "sql":
            aliases += sql.tables(parameter.value)
    return tuple(dict.fromkeys(alias for alias in aliases if alias and alias.lower() != PRIMARY))


def paths(rule: AnyRule | Analyzer) -> tuple[str, ...]:
    """Returns the S3 paths of file rules, as written."""
    return tuple(
        dict.fromkeys(parameter.value for role, parameter in parameters_by_role(rule) if role == "path")
    )


def infers_files(rule: AnyRule | Analyzer) -> bool:
    """Tells whether it holds a file rule with no path, which judges the files that were just read."""
    return any(
        leaf.type in RULE_TYPES and RULE_TYPES[leaf.type].file and not leaf.parameters
        for leaf in _statements(rule)
    )


def walk(operand: Operand | Condition | None) -> Iterator[Operand]:
    """Yields every operand in a condition or an expression, outermost first."""
    if operand is None:
        return
    if not isinstance(operand, Condition):
        yield operand
    if isinstance(operand, Call | Arithmetic | Condition):
        for inner in operand.arguments if isinstance(operand, Call) else operand.operands:
            yield from walk(inner)


def uses_history(operand: Operand | Condition | None) -> bool:
    return any(isinstance(inner, Call) and inner.name == "last" for inner in walk(operand))


def is_dynamic(rule: AnyRule) -> bool:
    """Tells whether a condition or a threshold calls `last()`. `DetectAnomalies` does not count."""
    return any(uses_history(leaf.condition) or uses_history(leaf.threshold) for leaf in leaves(rule))


def names_rows(rule: AnyRule, *, composite: str = "column") -> bool:
    """Tells whether Glue can mark the rows that break the rule. `composite` is `column` or `row`.

    In column mode a composite is judged on the dataset as a whole, so it marks no rows.
    """
    if isinstance(rule, Composite):
        return composite == "row" and all(names_rows(leaf) and fits_row_mode(leaf) for leaf in leaves(rule))
    if rule.type == "CustomSql":
        return rule.condition is None
    return rule.type in RULE_TYPES and RULE_TYPES[rule.type].row_level


def fits_row_mode(rule: Rule) -> bool:
    """Tells whether Glue allows the rule inside a composite that is evaluated row by row."""
    return rule.threshold is None and (rule.type not in RULE_TYPES or RULE_TYPES[rule.type].row_mode)


def without_labels(rule: AnyRule) -> AnyRule:
    """Returns the same rule with no labels at any level. Catalog runs do not support them."""
    if isinstance(rule, Rule):
        return replace(rule, labels=())
    return replace(rule, operands=tuple(map(without_labels, rule.operands)), labels=())


def _statements(rule: AnyRule | Analyzer) -> tuple[Rule | Analyzer, ...]:
    return (rule,) if isinstance(rule, Analyzer) else leaves(rule)


def required_parts(rule: AnyRule) -> Iterator[Rule]:
    """Yields the plain rules that must all pass: those that are not under an `or`."""
    if isinstance(rule, Rule):
        yield rule
    elif rule.operator == "and":
        for operand in rule.operands:
            yield from required_parts(operand)


def as_ratio(rule: Rule) -> Rule:
    """Turns `IsComplete` into `Completeness = 1`, and `IsUnique` into `Uniqueness = 1`."""
    if rule.type not in RATIO_FORMS:
        return rule
    return replace(rule, type=RATIO_FORMS[rule.type], condition=Condition("=", (Number(Decimal(1)),)))


def metric_domain(rule: Rule) -> Domain:
    """Returns the values that the rule's metric can have."""
    known = RULE_TYPES.get(rule.type)
    return Domain(*known.bounds, whole=known.whole) if known else Domain()


def passes_null(rule: Rule) -> bool:
    """Tells whether NULL meets the condition of a rule in `ON_EACH_VALUE`. Its length counts as 0."""
    if rule.condition is None:
        return False
    if rule.type == "ColumnLength":
        test = as_fixed(rule.condition)
        return test is not None and test.passes(Fraction(0))
    return (Keyword("NULL") in rule.condition.operands) != (rule.condition.operator in ("!=", "not in"))
