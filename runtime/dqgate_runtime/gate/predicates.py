"""Tells what a partition predicate, which is Spark SQL, can select. In doubt, it says that it does not know."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing

from dqgate_runtime.data.files import HIVE_NULL
from dqgate_runtime.errors import InputError

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?P<name>`[^`]*`|[^\W\d]\w*)|--|/\*|\d+|[<>!]=|<>|\S""",
    re.DOTALL,
)
_CLOCK = re.compile(r"current_(date|timestamp|time)|curdate|getdate|localtimestamp|now|unix_timestamp|today")
_CLOCK_AS_TEXT = ("now", "today", "yesterday", "tomorrow")
_COMPARISONS = {"=", "!=", "<>", "<", "<=", ">", ">=", "and", "or", "not", "in", "between", "(", ")", ","}
# Spark takes `2026-3-1` for a date, and a time may be written in several ways. Neither compares as text.
_PLAIN_TEXT = re.compile(r"'(?!\d{4}-(\d\b|\d\d-\d\b))[^\\:]*'")


def narrowed(own: str | None, predicate: str) -> str:
    """Returns the condition for those of a table's own partitions that meet a run's predicate.

    Raises an InputError for a predicate that could reach beyond the parentheses that it is put in.
    """
    depth = 0
    for token in _TOKEN.finditer(predicate):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        # In a raw string a backslash escapes nothing, so it could end earlier for Spark than it does here.
        is_raw_text = bool(token["text"]) and "\\" in token[0] and predicate[token.start() - 1] in "rR"
        if depth < 0 or is_raw_text or token[0] in ("--", "/*", ";", "'", '"', "`"):
            break
    else:
        if depth == 0:
            return f"({own}) AND ({predicate})" if own else predicate
    raise InputError(
        "A predicate must be one condition on the partition columns, with no comment, and with each quote and "
        "parenthesis closed, such as day = '2026-03-01'."
    )


def moves_with_time(predicate: str | None) -> bool:
    """Tells whether the predicate reads the clock, and so selects other partitions tomorrow."""
    tokens = list(_TOKEN.finditer(predicate or ""))
    return any(
        _CLOCK.fullmatch(token[0].lower()) if token["name"] else token[0][1:-1].lower() in _CLOCK_AS_TEXT
        for token in tokens
    )


def selects(predicate: str, partition: Mapping[str, str]) -> bool | None:
    """Tells whether a partition meets the predicate. Returns None unless that only compares columns with values."""
    values = {name.lower(): value for name, value in partition.items()}
    columns = {name: f"column{number}" for number, name in enumerate(values)}
    condition = []
    for token in _TOKEN.finditer(predicate):
        word = token[0].lower()
        if token["name"] and word.strip("`") in columns:
            condition.append(columns[word.strip("`")])
        elif word in _COMPARISONS or word.isdigit() or _PLAIN_TEXT.fullmatch(token[0]):
            condition.append(token[0])
        else:
            return None
    if not values or HIVE_NULL in values.values():
        return None

    # Whether `01` is text or a number depends on the column's type, so an answer counts only if both agree.
    answers = set()
    for column_type in ("TEXT", "NUMERIC"):
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(
                f"CREATE TABLE part ({', '.join(f'{name} {column_type}' for name in columns.values())})"
            )
            database.execute(
                f"INSERT INTO part VALUES ({', '.join('?' * len(values))})", list(values.values())
            )
            try:
                answers.add(
                    bool(database.execute(f"SELECT 1 FROM part WHERE {' '.join(condition)}").fetchall())
                )
            except sqlite3.Error:
                return None
    return answers.pop() if len(answers) == 1 else None
