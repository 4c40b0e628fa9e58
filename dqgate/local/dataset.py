"""Internal. Describes an opened dataset to the rules: its relation, columns and files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal

from dqgate.local.database import EvaluationError, name
from dqgate.local.storage import StoredFile
from dqgate_runtime.data.reserved_columns import is_reserved
from dqgate_runtime.errors import InputError, did_you_mean

Kind = Literal["integer", "number", "string", "boolean", "date", "timestamp", "nested", "other"]

MAX_COLUMNS = 5000
MAX_NESTING = 64
_MAX_HINTS = 50

# Beside its own columns, a dataset's relation has each row's index into `files`, and its index within that file.
FILE_COLUMN, ROW_COLUMN = "dqgate:file", "dqgate:row"
FILE, ROW = name(FILE_COLUMN), name(ROW_COLUMN)
# What is read from text also has the text of malformed records, and of values that did not convert.
MALFORMED_COLUMN = "dqgate:malformed"
UNCONVERTED_PREFIX = "dqgate:unconverted:"

_KINDS: Mapping[str, Kind] = {
    "VARCHAR": "string",
    "BOOLEAN": "boolean",
    "DATE": "date",
    "FLOAT": "number",
    "DOUBLE": "number",
}


@dataclass(frozen=True)
class Field:
    """A column of a dataset."""

    name: str
    type: str
    """DuckDB's name for it."""

    @property
    def sql(self) -> str:
        return name(self.name)

    @cached_property
    def kind(self) -> Kind:
        if self.type.endswith("]") or self.type.startswith(("STRUCT", "MAP", "UNION")):
            return "nested"
        if self.type.endswith(("INT", "INTEGER")):
            return "integer"
        if self.type.startswith("DECIMAL"):
            return "number"
        return "timestamp" if self.type.startswith("TIMESTAMP") else _KINDS.get(self.type, "other")

    @property
    def depth(self) -> int:
        """How many structs and maps lie inside each other, at most."""
        brackets = re.findall("[()]", re.sub(r'"[^"]*"', "", self.type))
        return max(accumulate(1 if bracket == "(" else -1 for bracket in brackets), default=0)

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "number")

    @property
    def spark_type(self) -> str:
        """The type as a contract names it."""
        renamed = {"INTEGER": "int", "BIGINT": "long", "VARCHAR": "string", "BLOB": "binary"}
        return "timestamp" if self.kind == "timestamp" else renamed.get(self.type, self.type.lower())


@dataclass(frozen=True)
class Dataset:
    label: str
    """What messages call it."""
    location: str
    """Where it is, as the user wrote that."""
    format: str = ""
    """The format of its files, or `table` for Iceberg and Delta."""
    files: tuple[StoredFile, ...] = ()
    relation: str = ""
    fields: tuple[Field, ...] = ()
    hidden: tuple[str, ...] = ()
    """The relation's other columns, as SQL."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """What Parquet's footers say of `count(...)`, for `*` and for each column that is read as it is stored."""
    unconverted: Mapping[str, str] = field(default_factory=dict)
    """By converted column: SQL for the original text where it would not convert, and else NULL."""
    malformed: str | None = None
    """SQL for the text of a record that could not be split into fields, and else NULL."""
    absent: tuple[str, ...] = ()
    """Declared columns that the files lack. They are all NULL."""
    headers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns that files list, by one file for each such list. Of JSON, only those that may lack one."""
    derived: tuple[Field, ...] = ()
    """The columns that stand for nested fields. Only dqgate's own rules use them."""
    misfit_paths: Mapping[str, str] = field(default_factory=dict)
    """By nested field: why its path does not fit the data."""
    from_folders: tuple[str, ...] = ()
    """The columns that only `key=value` folders give."""
    inferred: Mapping[str, str] = field(default_factory=dict)
    """The types that were guessed."""
    csv_options: Mapping[str, object] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {column.name.lower(): column for column in (*self.fields, *self.derived)}

    @cached_property
    def _hints(self) -> dict[str, str]:
        return {}

    @cached_property
    def integer_extremes(self) -> frozenset[str]:
        """The aggregates that DuckDB reads off a Parquet file's statistics, if a query has no others."""
        stored = [column for column in self.fields if column.kind == "integer" and column.sql in self.counts]
        return frozenset(f"{end}({column.sql})" for column in stored for end in ("min", "max"))

    @cached_property
    def present_names(self) -> list[str]:
        """The names of the columns that the data really has."""
        return [column.name for column in self.fields if column.name not in self.absent]

    def find(self, column: str) -> Field | None:
        """Looks a column up by its name, in any letter case, as Spark does."""
        return self._by_name.get(column.lower())

    def hint(self, missing: str, among: Iterable[str]) -> str:
        """Suggests a name for the first few missing columns. For all of a wide file's, it would take minutes."""
        if missing not in self._hints and len(self._hints) < _MAX_HINTS:
            self._hints[missing] = did_you_mean(missing, among)
        return self._hints.get(missing, "")

    def require(self, column: str) -> Field:
        found = self.find(column)
        if found is None:
            hint = self.hint(column, (column.name for column in self.fields))
            raise EvaluationError(f"There is no column `{column}` in {self.label}.{hint}")
        return found

    def require_numeric(self, column: str) -> Field:
        found = self.require(column)
        if not found.is_numeric:
            raise self._wrong_type(found, "a number")
        return found

    def require_string(self, column: str) -> Field:
        found = self.require(column)
        if found.kind != "string":
            raise self._wrong_type(found, "a string")
        return found

    def _wrong_type(self, found: Field, wanted: str) -> EvaluationError:
        fix = " Declare its type under `columns` in the contract." * (self.format in ("csv", "json"))
        return EvaluationError(
            f"The rule needs {wanted}, and `{found.name}` is of type {found.spark_type}.{fix}"
        )

    @property
    def well_formed(self) -> str:
        """The relation without its malformed records."""
        return f"(FROM {self.relation} WHERE {self.malformed} IS NULL)" if self.malformed else self.relation

    @property
    def visible(self) -> str:
        """A query for the dataset's own columns alone."""
        return f"SELECT {', '.join(column.sql for column in self.fields)} FROM {self.relation}"


def require_usable_names(names: Sequence[str], where: str, fix: str = "", *, places: int = 0) -> None:
    """Refuses the column names that the job refuses, and more columns than `MAX_COLUMNS`.

    `places` is how many columns there are if nested fields count too.
    """
    if (width := max(places, len(names))) > MAX_COLUMNS:
        raise InputError(
            f"{where} has {width:,} columns or nested fields, and at most {MAX_COLUMNS:,} can be checked."
        )
    seen = set()
    for column in names:
        if is_reserved(column) or column.lower().startswith("dqgate:"):
            raise InputError(
                f"{where} has a column `{column}`. Glue, Iceberg or dqgate uses that name for a column of its own, "
                "so the job refuses such a batch. Rename the column, or leave it out."
            )
        if not column or column.lower() in seen:
            problem = (
                f"the column `{column}` more than once, letter case aside"
                if column
                else "a column with no name"
            )
            raise InputError(f"{where} has {problem}. Rename it.{fix}")
        seen.add(column.lower())
