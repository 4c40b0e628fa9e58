"""Traps in the other languages that a rule can hold: Spark SQL and regular expressions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dqgate.dqdl import Parameter, Rule, Tag, Text, sql, strings
from dqgate.dqdl.analysis.java_regex import PatternError, has_bare_alternatives
from dqgate.dqdl.analysis.patterns import grouped, literal_pattern, non_word_edge
from dqgate.dqdl.analysis.queries import parameters_by_role
from dqgate.dqdl.source import Edit, shorten
from dqgate.errors import Location
from dqgate.lint.context import LintContext, Problems, Statement, error, warning

if TYPE_CHECKING:
    from sqlglot import exp


# Two backslashes before a class letter or punctuation. `\\data` is left alone: it may be a Windows path.
_DOUBLED = re.compile(r"(?<!\\)\\\\(?=[dDwWsSbB](?![a-z])|[pP]\{|[-.+*?(){}\[\]|^$/])")


def sql_text(statement: Statement, context: LintContext) -> Problems:
    for what, text, location in _fragments(statement):
        try:
            tree = _parse(what, text)
        except sql.SqlError as problem:
            message = (
                f"The {what} is not Spark SQL: {shorten(str(problem), 100)}. "
                "Mend it; a column named like a keyword needs backticks."
            )
            yield error("invalid-sql", location, message)
            continue
        if what == "query" and (wrong := _query_problem(tree, statement)):
            yield error("invalid-sql", location, wrong)
        elif suspect := _suspicion(tree, text):
            yield warning("suspect-sql", location, suspect)


def idle_threshold(rule: Rule, context: LintContext) -> Problems:
    if rule.type == "CustomSql" and rule.condition and rule.threshold:
        message = (
            "With a condition the query gives one number, so the threshold has no rows to count. "
            "Remove it, or drop the condition and select the rows that pass."
        )
        yield warning("idle-threshold", rule.location, message)


def columns_in_sql(statement: Statement) -> Iterator[tuple[str, Location]]:
    """Yields the columns of the primary dataset in a filter or a simple query. Where in doubt, none."""
    for what, text, location in _fragments(statement):
        try:
            tree = _parse(what, text)
        except sql.SqlError:
            continue
        from sqlglot import exp

        tables = [table.name.lower() for table in tree.find_all(exp.Table)]
        if tables not in ([], ["primary"]) or tree.find(exp.Lateral, exp.TableAlias, exp.Lambda, exp.Pivot):
            continue
        aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
        for column in tree.find_all(exp.Column):
            name = column.name.lower()
            if not column.table and name not in aliases and not name.startswith("current_"):
                yield column.name, location


def _fragments(statement: Statement) -> Iterator[tuple[str, str, Location]]:
    for role, parameter in parameters_by_role(statement):
        if role == "sql":
            yield "query", parameter.value, parameter.location
    if isinstance(statement, Rule) and statement.where is not None:
        yield "`where` clause", statement.where, statement.location


def _parse(what: str, text: str) -> exp.Expr:
    return sql.parse(text) if what == "query" else sql.parse_predicate(text)


def _query_problem(tree: exp.Expr, statement: Statement) -> str | None:
    from sqlglot import exp

    if not isinstance(tree, exp.Query) or not tree.selects:
        return "CustomSql takes one query, such as `select count(*) from primary`."
    if not isinstance(statement, Rule) or statement.type != "CustomSql":
        return None
    if statement.condition and len(tree.selects) > 1:
        return "With a condition, the query must return one number. Select a single expression."
    if not statement.condition and all(
        isinstance(selected.unalias(), exp.Count) for selected in tree.selects
    ):
        return "With no condition, the query must return the rows that pass. Add a condition, such as `= 0`."
    return None


def _suspicion(tree: exp.Expr, text: str) -> str | None:
    from sqlglot import exp

    if any(isinstance(comparison.expression, exp.Null) for comparison in tree.find_all(exp.EQ, exp.NEQ)):
        return "In SQL nothing is equal or unequal to NULL. Write `IS NULL` or `IS NOT NULL`."
    if '"' in text and "'" not in text:
        return (
            "Glue may hand `\\\"` to Spark with its backslash. Put strings in '...' and names in backticks."
        )
    return None


def broken_pattern(rule: Rule, context: LintContext) -> Problems:
    for node in _patterns(rule):
        try:
            has_bare_alternatives(node.value)
        except PatternError as problem:
            message = f"This is not a Java regular expression: {shorten(str(problem), 100)}."
            yield error("invalid-pattern", node.location, message)


def doubled_backslash(rule: Rule, context: LintContext) -> Problems:
    for node in _patterns(rule):
        # `[^\\]`, `\\+` and the like can be meant as they are. A doubled class letter or dot hardly is.
        if not any(
            node.value[match.end()].isalpha() or node.value[match.end()] == "."
            for match in _DOUBLED.finditer(node.value)
        ):
            continue
        single = _DOUBLED.sub(r"\\", node.value)
        message = (
            f"DQDL keeps both backslashes, so this looks for a real backslash. Write `{shorten(single)}`."
        )
        # Only where all are doubled, as when copied out of Python or Java, is the intent certain.
        certain = single.count("\\") * 2 == node.value.count("\\") and not isinstance(node, Tag)
        written_here = not (isinstance(node, Parameter) and node.constant)
        repair = [Edit(node.span, strings.quote(single))] if certain and written_here else []
        yield warning("doubled-backslash", node.location, message, *repair)


def ungrouped_alternatives(rule: Rule, context: LintContext) -> Problems:
    for node in _patterns(rule):
        try:
            suspect = isinstance(node, Text) and has_bare_alternatives(node.value) and "$|^" not in node.value
        except PatternError:
            continue
        if suspect:
            message = (
                "Glue adds `^` and `$` without grouping, so `cat|dog` also matches `catfish`. "
                f"Write `(?:{shorten(node.value)})`."
            )
            yield warning("ungrouped-alternatives", node.location, message)


def word_boundary(rule: Rule, context: LintContext) -> Problems:
    """Finds a pattern that `not matches` misses, because Deequ puts a word boundary on each side of it."""
    pattern = (
        rule.condition.operands[0] if rule.condition and rule.condition.operator == "not matches" else None
    )
    if isinstance(pattern, Text) and (edge := non_word_edge(pattern.value)):
        message = (
            f"Glue's engine looks for this pattern only as a whole word, so a value that {edge} with a sign or a "
            f'space passes. Write `matches "(?!{shorten(grouped(pattern.value))}$).*"`.'
        )
        yield warning("word-boundary", pattern.location, message)


def lost_character(rule: Rule, context: LintContext) -> Problems:
    """Finds an apostrophe or a backslash in a listed value, which Deequ loses when it pastes that into SQL."""
    condition = rule.condition
    if rule.type != "ColumnValues" or condition is None or condition.operator.endswith("matches"):
        return
    for operand in condition.operands:
        if isinstance(operand, Text) and (lost := re.search(r"['\\]", operand.value)):
            character = "apostrophe" if lost[0] == "'" else "backslash"
            message = (
                f"Glue's engine loses the {character} in "
                f"`{shorten(operand.value)}`, so it compares with another text. List it under `values` in `columns`, "
                f"or match the pattern `{shorten(literal_pattern(operand.value))}`."
            )
            yield warning("lost-character", operand.location, message)


def _patterns(rule: Rule) -> list[Text | Parameter | Tag]:
    nodes: list[Text | Parameter | Tag] = [
        parameter for role, parameter in parameters_by_role(rule) if role == "pattern"
    ]
    if rule.condition and rule.condition.operator.endswith("matches"):
        nodes += (operand for operand in rule.condition.operands if isinstance(operand, Text))
    return nodes + [tag for tag in rule.tags if tag.name == "uriRegex"]
