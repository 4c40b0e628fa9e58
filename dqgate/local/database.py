"""Internal. Runs the DuckDB session of one check, and quotes users' names and text for its SQL."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dqgate.local.progress import CheckProgress
from dqgate_runtime.errors import InputError, UnfinishedError

try:
    import duckdb
except ImportError:
    raise UnfinishedError(
        "Reading data needs dqgate's `local` extra. In a clone of dqgate, run: pip install '.[local]'"
    ) from None

if TYPE_CHECKING:
    import pyarrow

_T = TypeVar("_T")
_MEGABYTES_PER_THREAD = 256
_MIN_MEGABYTES = 1024


class EvaluationError(Exception):
    """A rule cannot be evaluated. The text is the reason given with its `Error` outcome."""


def name(identifier: str) -> str:
    """Quotes an identifier for SQL."""
    return '"' + identifier.replace('"', '""') + '"'


def text(value: str) -> str:
    """Quotes a string literal for SQL."""
    return "'" + value.replace("'", "''") + "'"


def texts(values: Iterable[str]) -> str:
    return ", ".join(map(text, values))


@cache
def time_zones() -> str:
    """Returns the names of the time zones that DuckDB knows, with a space on both sides of each."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        ((names,),) = connection.execute("SELECT string_agg(name, ' ') FROM pg_timezone_names()").fetchall()
    return f" {names} "


class Database:
    """A DuckDB connection and its scratch folder. A query that fails raises `EvaluationError`."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, worker: Executor, folder: Path, progress: CheckProgress
    ) -> None:
        self._connection = connection
        self._worker = worker
        self._folder = folder
        self._numbers = count()
        self._tables: dict[str, str] = {}
        self._in_utc = False
        self._sealed = False
        self._to_come: list[Path] = []
        self.progress = progress

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._interruptibly(lambda: self._connection.execute(query).fetchall())

    def describe(self, query: str) -> list[tuple[str, str]]:
        """Returns the names and types of a query's columns. The query is checked but not run."""
        with _own_errors():
            relation = self._connection.sql(query)
            return list(zip(relation.columns, map(str, relation.types), strict=True))

    def parts_of(self, duckdb_type: str) -> tuple[str, dict[str, str]]:
        """Returns a type's kind, such as `struct`, `list` or `map`, and the types inside it by name."""
        try:
            parsed = self._connection.sqltype(duckdb_type)
        except duckdb.Error:  # DuckDB cannot read back a struct that has a field with no name
            return "", {}
        children = parsed.children if parsed.id in ("struct", "list", "map") else ()
        return parsed.id, {key: str(child) for key, child in children}

    def each(self, query: str) -> Iterator[Any]:
        """Yields the values of a one-column query, fetching them in batches. Run nothing else meanwhile."""
        self._interruptibly(lambda: self._connection.execute(query))
        while batch := self._interruptibly(lambda: self._connection.fetchmany(50_000)):
            yield from (value for (value,) in batch)

    def query_arrow(self, table: pyarrow.Table, query: str) -> pyarrow.Table:
        """Runs a query over an Arrow table, which it calls `input`. Any thread may call this."""
        with _own_errors(), self._connection.cursor() as cursor:
            return cursor.register("input", table).sql(query).to_arrow_table()

    def _interruptibly(self, work: Callable[[], _T]) -> _T:
        """Runs a query in another thread, because on Ctrl-C DuckDB waits for its workers, possibly for hours."""
        future = self._worker.submit(work)
        try:
            with _own_errors():
                return future.result()
        finally:
            while not future.done():
                self._connection.interrupt()
                wait([future], timeout=0.05)

    def new_name(self) -> str:
        return name(f"dqgate:{next(self._numbers)}")

    def view(self, query: str) -> str:
        view = self.new_name()
        self.rows(f"CREATE VIEW {view} AS {query}")
        return view

    def store(self, query: str) -> str:
        """Runs a query once, and gives the name of a table that holds its rows."""
        if query not in self._tables:
            table = self.new_name()
            self.rows(f"CREATE TABLE {table} AS {query}")
            self._tables[query] = table
        return self._tables[query]

    def store_strings(self, values: Iterable[str]) -> str:
        """Stores strings in a table with the one column `value`, and returns its name."""
        path = self.scratch(".json")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f'{{"value":{json.dumps(value)}}}\n' for value in values)
        columns = "columns={'value': 'VARCHAR'}, format='newline_delimited'"
        return self.store(f"FROM read_json({text(str(path))}, {columns})")

    def scratch(self, suffix: str = "") -> Path:
        """Returns a new path that DuckDB may use, and that is removed when the run ends."""
        return self._folder / f"{next(self._numbers)}{suffix}"

    def use_utc(self) -> None:
        """Sets the time zone to Glue's, UTC. That takes a while, so only the queries that need it ask."""
        if not self._in_utc:
            self.rows("SET TimeZone = 'UTC'")
            self._in_utc = True

    def expect(self, files: Iterable[Path]) -> None:
        """Names files that will be opened after `seal`."""
        self._to_come += files

    def seal(self, readable: Iterable[Path]) -> None:
        """Locks DuckDB to these files, the expected ones and the scratch folder. A second call adds nothing."""
        if self._sealed:
            return
        self._sealed = True
        self.rows(
            f"SET allowed_directories = [{text(str(self._folder))}];"
            f"SET allowed_paths = [{texts(map(str, [*readable, *self._to_come]))}];"
            "SET enable_external_access = false;"
            "SET allowed_configs = ['TimeZone'];"
            "SET lock_configuration = true"
        )


@contextmanager
def open_database(
    memory_limit: str | None = None, progress: CheckProgress | None = None
) -> Iterator[Database]:
    if memory_limit is not None and not re.fullmatch(r"(?i)\d+(\.\d+)? ?[MGT]i?B", memory_limit):
        raise InputError(f"The memory limit `{memory_limit}` is not a size. Write it like 500MB or 4GB.")
    with tempfile.TemporaryDirectory(prefix="dqgate-") as scratch:
        folder = Path(scratch).resolve()
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": str(folder / "spill"),
        }
        with duckdb.connect(config=settings) as connection, ThreadPoolExecutor(1) as worker:
            connection.execute(
                # As in Spark, a division by zero is NULL.
                "SET error_on_division_by_zero = false; SET ieee_floating_point_ops = false;"
                "SET parquet_metadata_cache = true;"
                f"SET memory_limit = {text(memory_limit or _default_memory_limit(connection))};"
                f"SET enable_progress_bar = {progress is not None}; SET enable_progress_bar_print = false"
            )
            progress = progress or CheckProgress()
            with progress.watching(connection.query_progress):
                yield Database(connection, worker, folder, progress)


def _default_memory_limit(connection: duckdb.DuckDBPyConnection) -> str:
    """Picks a limit from the cores, within DuckDB's own default, which heeds a container's limits."""
    ((threads, available),) = connection.execute(
        "SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
    ).fetchall()
    return f"{min(max(_MIN_MEGABYTES, _MEGABYTES_PER_THREAD * threads), available // 10**6)}MB"


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise UnfinishedError("The check ran out of memory or scratch space. Raise --memory-limit.") from None
    except duckdb.Error as error:
        # The later lines quote the generated SQL, which the user never wrote.
        raise EvaluationError(re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0])) from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
