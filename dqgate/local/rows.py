"""Internal. Finds sample rows for failed rules, and writes rows with their outcomes to a file."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dqgate.local.database import Database, EvaluationError, name, text
from dqgate.local.dataset import FILE, ROW, Dataset
from dqgate.local.result import Sample
from dqgate.local.rules.base import Context, RowTest
from dqgate_runtime.data.reserved_columns import OUTCOME_COLUMNS
from dqgate_runtime.errors import InputError
from dqgate_runtime.text import FORMULA_START, PLAIN_NUMBER, inert_cell

SAMPLES = 5
_LEADING_COLUMNS = 3
_MAX_VALUE_LENGTH = 200
_ROW_BITS = 40
_HEAD_ROWS = 100_000
_FORMATS = {
    ".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".json": "FORMAT json", ".jsonl": "FORMAT json",
    ".ndjson": "FORMAT json", ".parquet": "FORMAT parquet",
}  # fmt: skip
_NOT_WRITTEN = (".avro", ".bz2", ".gz", ".html", ".orc", ".txt", ".xls", ".xlsx", ".xml", ".zip", ".zst")


def output_format(path: Path) -> str:
    """Returns the options of COPY that write what a file's name says. A name that says nothing gets Parquet."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.suffix.lower() == ".gz" and suffix in _FORMATS:
        return f"{_FORMATS[suffix]}, COMPRESSION gzip"
    if path.suffix.lower() in _NOT_WRITTEN:
        raise InputError(f"Rows cannot be written as {path.suffix}. End the name in {', '.join(_FORMATS)}.")
    return _FORMATS.get(suffix, _FORMATS[".parquet"])


def fails(test: RowTest) -> str:
    return f"NOT {test.outcome('passed')}"


def fails_any(tests: Sequence[RowTest]) -> str:
    return " OR ".join(dict.fromkeys(map(fails, tests))) or "false"


def samples(tests: Sequence[RowTest], context: Context) -> list[tuple[Sample, ...]]:
    """Finds for each test the first few rows that fail it."""
    data, db = context.data, context.db
    # Most faults show near the start of a file, which spares a second pass over all of it.
    places = _first_failures(
        tests,
        replace(data, relation=f"(FROM {data.relation} WHERE {ROW} < {_HEAD_ROWS})", counts={}),
        context,
    )
    places |= _first_failures([test for test in tests if not places[test]], data, context)
    wanted = {row for found in places.values() for _, row in found}
    if not wanted:
        return [() for _ in tests]

    # A row is known by its key, or else by its first columns.
    key = [data.require(column) for column in context.plan.primary_key if data.find(column)]
    leading = [(column.name, column.sql) for column in key or data.fields[:_LEADING_COLUMNS]]
    shown = {test: dict([*leading, *test.shown]) for test in tests}
    values = list(dict.fromkeys(sql for columns in shown.values() for sql in columns.values()))
    if any(column.type.endswith("TIME ZONE") for column in data.fields):
        db.use_utc()
    selected = ", ".join(f"left(({sql})::VARCHAR, {_MAX_VALUE_LENGTH})" for sql in values)
    query = f"SELECT {FILE}, {ROW}, {selected} FROM {data.relation} WHERE {ROW} IN ({', '.join(map(str, wanted))})"
    rows = {(file, row): dict(zip(values, rest, strict=True)) for file, row, *rest in db.rows(query)}

    def sample(test: RowTest, file: int, row: int) -> Sample:
        cells = {title: rows[file, row][sql] for title, sql in shown[test].items()}
        return Sample(data.location if data.format == "table" else data.files[file].uri, row + 1, cells)

    return [tuple(sample(test, *place) for place in places[test]) for test in tests]


def _first_failures(
    tests: Sequence[RowTest], data: Dataset, context: Context
) -> dict[RowTest, list[tuple[int, int]]]:
    """Finds the file and the row of each test's first failures."""
    place = f"({FILE} << {_ROW_BITS}) + {ROW}"
    handles = {
        test: context.scanner.aggregate(data, f"min(CASE WHEN {fails(test)} THEN {place} END, {SAMPLES})")
        for test in tests
    }
    context.scanner.run()
    places: dict[RowTest, list[tuple[int, int]]] = {test: [] for test in tests}
    for test, handle in handles.items():
        with suppress(EvaluationError):  # the rule has its outcome, and only goes without samples
            places[test] = [divmod(failure, 1 << _ROW_BITS) for failure in handle() or ()]
    return places


def write_outcomes(
    path: Path,
    tests: Mapping[str, RowTest | None],
    context: Context,
    only: str = "true",
    *,
    with_texts: bool = False,
) -> None:
    """Writes the rows in order, with Glue's four columns. A rule with no test is listed as skipped on every row.

    `with_texts` adds what did not convert or could not be split into fields, as the job's quarantine keeps it.
    """
    data, db = context.data, context.db
    db.progress.begin(f"Writing {path}")
    outcomes = ", ".join(
        test.outcome(context.plan.filtered_rows) if test else "NULL" for test in tests.values()
    )
    names = f"[{', '.join(map(text, tests))}]::VARCHAR[]"
    landing = [
        column
        for column in data.fields
        if column.name not in data.absent or column.name in context.plan.column_types
    ]
    own = ", ".join(column.sql for column in landing)
    marks, mark = name("dqgate:outcomes"), name("dqgate:outcome")
    texts = _unread_texts(data) if with_texts else {}
    kept = "".join(f", {sql} AS {column}" for column, sql in texts.items())
    judged = f"SELECT {own}{kept}, [{outcomes}]::BOOLEAN[] AS {marks} FROM {data.relation} WHERE {only}"
    added = [
        f"list_where({names}, list_transform({marks}, lambda {mark}: {mark} IS {state}))"
        for state in ("TRUE", "FALSE", "NULL")
    ]
    added.append(f"CASE WHEN list_contains({marks}, false) THEN 'Failed' ELSE 'Passed' END")
    selected = ", ".join(f"{value} AS {column}" for value, column in zip(added, OUTCOME_COLUMNS, strict=True))
    # The lists are long, so they are made after the sort.
    query = f"SELECT {', '.join((own, selected, *texts))} FROM ({judged} ORDER BY {FILE}, {ROW})"
    options, written = output_format(path), db.scratch()
    if "parquet" not in options:
        db.use_utc()
    if "csv" in options:  # a cell holds a nested value as JSON
        nested = [*(column.sql for column in data.fields if column.kind == "nested"), *OUTCOME_COLUMNS[:3]]
        query = f"SELECT * REPLACE ({', '.join(f'to_json({column}) AS {column}' for column in nested)}) FROM ({query})"
        query = _without_formulas(db, query)
    try:
        db.rows(f"COPY ({query}) TO {text(str(written))} ({options})")
    except EvaluationError as error:
        raise InputError(f"The rows cannot be written to {path}: {error}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(written, path)


def _without_formulas(db: Database, query: str) -> str:
    """Does in SQL what `inert_cell` does, to every text and every column's name."""
    cells = []
    for column, kind, *_ in db.rows(f"DESCRIBE {query}"):
        cell = name(column)
        if kind == "VARCHAR" or kind.startswith(("BLOB", "ENUM")):
            cell += "::VARCHAR"
            is_formula = f"regexp_matches({cell}, {text(f'^(?:{FORMULA_START})')})"
            is_number = f"regexp_full_match({cell}, {text(PLAIN_NUMBER)})"
            cell = f"CASE WHEN {is_formula} AND NOT {is_number} THEN chr(39) || {cell} ELSE {cell} END"
        cells.append(f"{cell} AS {name(inert_cell(column))}")
    return f"SELECT {', '.join(cells)} FROM ({query})"


def _unread_texts(data: Dataset) -> dict[str, str]:
    """Returns the SQL of `dqgate_unconverted`, a JSON object by column, and of `dqgate_malformed`, if needed."""
    texts = {}
    if data.unconverted:
        pairs = ", ".join(f"{text(column)}, {sql}" for column, sql in data.unconverted.items())
        # Merging into an empty object drops the keys whose value is NULL.
        texts["dqgate_unconverted"] = (
            f"nullif(json_merge_patch('{{}}', json_object({pairs}))::VARCHAR, '{{}}')"
        )
    if data.malformed:
        texts["dqgate_malformed"] = data.malformed
    return texts
