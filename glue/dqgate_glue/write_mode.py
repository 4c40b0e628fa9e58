"""Describes how a target takes rows, for the steps that must behave differently because of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class WriteMode:
    kind: Literal["append", "overwrite_partitions", "merge"] = "append"
    partition_by: tuple[str, ...] = ()
    earlier_files: Literal["keep", "require", "replace"] = "require"
    """Whose rows overwriting a partition must not lose: files that are still in the source, any file, or none."""
    sequence_by: str | None = None
    """The column by which a merge orders the versions of a row. Without one, the later file wins."""
    ignores_new_columns: bool = False

    @property
    def replaces_rows(self) -> bool:
        """Whether loading the same rows again does no harm."""
        return self.kind != "append"
