"""The options of sources, targets and transforms. Each is checked when it is made."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal

from dqgate.contract import Contract
from dqgate.deployable.settings import require_choice
from dqgate_runtime.data.column_names import partition_field
from dqgate_runtime.data.csv_options import CsvOptions, check_csv_options
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.errors import InputError, did_you_mean
from dqgate_runtime.plan import Plan

LoadMode = Literal["append", "overwrite_partitions", "merge"]
NewColumns = Literal["fail", "add", "ignore"]
EarlierFiles = Literal["keep", "require", "replace"]
TargetFormat = Literal["parquet", "json", "csv"]

_SORTS_BY_TIME = re.compile(r"(?!/)[^%]*%Y[^%]*(%m[^%]*(%d[^%]*(%H[^%]*)?)?)?")
_TYPES_FOR_PARTITION = {
    "hour": ("timestamp",),
    **dict.fromkeys(("year", "month", "day"), ("date", "timestamp")),
}


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """What every kind of source takes."""

    max_files: int | None
    max_bytes: int | None

    def __post_init__(self) -> None:
        for name, limit in (("max_files", self.max_files), ("max_bytes", self.max_bytes)):
            if limit is not None and (not isinstance(limit, int) or limit < 1):
                raise InputError(f"{name} must be a whole number, 1 or more, and not {limit!r}.")

    def check_read_whole(self) -> None:
        """Refuses the options of batches on a reference, or on a catalog contract's table."""
        if self.max_files or self.max_bytes:
            raise InputError(
                "max_files and max_bytes limit the batches of an EtlContract's source. A reference and a "
                "catalog contract's table are read whole, so leave them out."
            )


@dataclass(frozen=True, kw_only=True)
class FileSourceOptions(SourceOptions):
    """See `Source.s3`."""

    format: FileFormat | None
    csv: CsvOptions | None
    pattern: str | None
    date_prefix: str | None
    lookback: timedelta | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format is not None:
            require_choice("format", self.format, FileFormat)
        if self.csv and self.format not in ("csv", None):
            raise InputError(f"`csv` has no meaning for the format {self.format}. Leave one of them out.")
        if self.csv:
            check_csv_options(self.csv)
        if self.pattern and "/" in self.pattern:
            raise InputError(
                f"The pattern {self.pattern!r} matches a file's name alone. Make its folder part of the source's."
            )
        if self.date_prefix is not None and not _SORTS_BY_TIME.fullmatch(self.date_prefix):
            raise InputError(
                f"date_prefix {self.date_prefix!r} must sort by time: %Y, and then any of %m, %d and %H in that "
                "order with none left out, such as '%Y/%m/%d/' or 'day=%Y-%m-%d/'. It does not begin with a slash."
            )
        if self.lookback is not None and not (self.date_prefix and self.lookback):
            raise InputError("lookback needs date_prefix, and must be longer than zero.")

    def check_read_whole(self) -> None:
        super().check_read_whole()
        if self.date_prefix:
            raise InputError("A reference is read whole, so date_prefix has no meaning for it. Leave it out.")

    def format_for(self, contract: Contract | None) -> FileFormat:
        """Returns the files' format. Only the source of a contract's batches takes that contract's."""
        declared = contract.format if contract else None
        return self.format or ("csv" if self.csv else declared.type if declared else "parquet")


@dataclass(frozen=True, kw_only=True)
class FileTargetOptions:
    """See `Target.s3`."""

    format: TargetFormat
    partition_by: tuple[str, ...]

    def __post_init__(self) -> None:
        require_choice("format", self.format, TargetFormat)
        for name in self.partition_by:
            if partition_field(name)[0] != "identity":
                raise InputError(
                    f"partition_by has {name!r}, and plain files take only names. Use an Iceberg table."
                )

    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        if plan.on_failure == "write_audit_publish":
            yield "write_audit_publish needs a branch, which plain files do not have. Use an Iceberg table."


@dataclass(frozen=True, kw_only=True)
class IcebergOptions:
    """See `Target.iceberg`."""

    mode: LoadMode
    partition_by: tuple[str, ...]
    new_columns: NewColumns
    sequence_by: str | None
    delete_when: str | None
    earlier_files: EarlierFiles
    upkeep: bool

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, LoadMode)
        require_choice("new_columns", self.new_columns, NewColumns)
        require_choice("earlier_files", self.earlier_files, EarlierFiles)
        for prop, text in (("sequence_by", self.sequence_by), ("delete_when", self.delete_when)):
            if text is not None and (self.mode != "merge" or not text.strip()):
                raise InputError(f"{prop} needs the mode `merge`, and must not be empty.")
        if self.earlier_files == "replace" and self.mode != "overwrite_partitions":
            raise InputError("earlier_files needs the mode `overwrite_partitions`.")
        for partition in self.partition_by:
            partition_field(partition)

    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        if self.mode == "merge" and not plan.primary_key:
            yield "The mode `merge` needs a key. Mark the contract's key columns with `primary_key: true`."
        if self.mode == "overwrite_partitions" and not self.partition_by:
            yield "The mode `overwrite_partitions` needs partition_by, or each batch would replace the whole table."
        transforms = {partition_field(partition)[0] for partition in self.partition_by}
        if self.mode == "overwrite_partitions" and transforms == {"bucket"}:
            yield "`overwrite_partitions` by buckets alone would delete unrelated rows. Use the mode `merge`."
        types = {name.lower(): declared for name, declared in plan.column_types.items()}
        sequence = (self.sequence_by or "").lower()
        if sequence and reads_text and sequence not in types:
            yield f"sequence_by {self.sequence_by!r} needs a declared `type`, as in text '9' comes after '10'."
        if sequence in map(str.lower, plan.primary_key):
            yield f"sequence_by {self.sequence_by!r} is part of the primary key, so no two versions share a key."
        for partition in self.partition_by:
            transform, column, _ = partition_field(partition)
            needed = _TYPES_FOR_PARTITION.get(transform)
            actual = types.get(column.lower(), "string" if reads_text else None)
            if needed and actual and actual not in needed:
                yield (
                    f"partition_by has {partition}, and that column is {actual}. "
                    f"Declare its type as {' or '.join(needed)}."
                )


def require_iceberg_name(name: str) -> None:
    """Refuses the name of a database or a table that Iceberg's Glue catalog would refuse."""
    if not re.fullmatch(r"[a-z0-9_]{1,252}", name):
        raise InputError(f"Iceberg takes only a-z, 0-9 and _ in Glue names, and {name!r} has more.")


def require_entry(folder: Path, entry: str) -> None:
    """Checks that a folder of Python files has the transform `module:function`."""
    module, colon, function = entry.partition(":")
    if not colon:
        raise InputError(f"The transform {entry!r} must be written as module:function.")
    stem = Path(folder, *module.split("."))
    require_function(stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py"), function)


def require_function(file: Path, function: str) -> None:
    """Checks that the file defines the function. It is not imported, as synth may have no Spark."""
    if not file.is_file() or file.suffix != ".py" or not file.stem.isidentifier():
        raise InputError(f"The transform {file} must be a Python file whose name can be imported.")
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes(), str(file))))
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}:{error.offset}: {error.msg}") from None
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    defined |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if function not in defined:
        raise InputError(f"{file} defines no function {function}.{did_you_mean(function, defined)}")
