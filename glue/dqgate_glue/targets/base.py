"""What the job asks of every kind of target."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, runtime_checkable

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from dqgate_glue.deployment import SourceSettings
from dqgate_glue.journal.records import Batch, LandedBatch, LastLoad, StagedBranch
from dqgate_glue.objects import ObjectStore
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime import codec
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.plan import Plan

_WRITE_ATTEMPTS = 3


@dataclass(frozen=True)
class TargetContext:
    """What a target is opened with, besides its own settings."""

    clients: Clients
    store: ObjectStore
    row_tables: RowTables
    """The contract's own tables. They also know its gate id, its prefix and the Iceberg catalog."""
    source: SourceSettings
    primary_key: Sequence[str] = ()
    row_retention_days: int | None = None
    plan: Plan | None = None
    """Set to keep the target's table described as this plan says."""
    old_gate_id: str | None = None
    """Set to deal with a batch that a predecessor of this gate has staged or committed."""

    @property
    def source_id(self) -> str:
        """A name for the source that stays the same if the contract is renamed or moved."""
        parts = [
            getattr(self.source, name, None) for name in ("uri", "pattern", "database", "table", "predicate")
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def load_note(self, batch: Batch) -> str:
        """Returns the text that `commit` stores and `last_load` reads."""
        return codec.dumps(LastLoad(self.row_tables.uri, batch.run.started_at))


class BatchTarget(Protocol):
    """Stages a batch out of sight, commits it in one step, and can tell afterwards whether it did."""

    write_mode: WriteMode = WriteMode()

    def prepare(self, batch: Batch, rows: DataFrame) -> DataFrame:
        """Returns the rows as the target will store them, or raises if it cannot. `dqgate_` columns pass through."""

    def stage(self, batch: Batch, rows: DataFrame) -> StagedBranch | None:
        """Writes prepared rows where readers do not look yet. Staging a batch again starts afresh."""

    def commit(self, batch: Batch, *, only_onto_base: bool = False) -> bool:
        """Makes the staged rows count. Returns False if another writer's commit means staging them again."""

    def has_landed(self, batch: Batch) -> bool:
        """Tells whether the last batch that the job tried to commit is in the target."""

    def undo(self, batch: Batch) -> None:
        """Removes what was staged for a batch that has not landed."""

    def last_load(self) -> LastLoad | None:
        """Returns which job last loaded this source into the target, and when."""

    def read(self, schema: StructType) -> DataFrame | None:
        """Returns the rows that have landed, with at least the columns of these prepared rows."""

    def schema(self) -> StructType | None:
        """Returns the schema that rows must fit, if the target has one yet."""
        return None

    def rolled_back(self, commits: Sequence[LandedBatch]) -> list[LandedBatch]:
        """Returns those of the job's commits that someone has since undone."""
        return []

    def drop_staged(self, *, keep: Collection[StagedBranch]) -> None:
        """Removes the refused batches that the target itself was keeping."""
        return

    def maintain(self, now: datetime) -> None:
        """Does the target's daily upkeep."""
        return


@runtime_checkable
class BranchingTarget(BatchTarget, Protocol):
    """A target whose staged rows can be read, as `write_audit_publish` needs."""

    def can_publish(self, branch: StagedBranch) -> bool:
        """Tells whether the branch is still as it was staged."""

    def read_staged(self, branch: StagedBranch) -> DataFrame | None:
        """Returns the rows that the branch adds, or None if they cannot be told from the others."""

    def read_with(self, branch: StagedBranch | None) -> DataFrame | None:
        """Returns the whole table as it would be once the branch is published."""


def write_attempts() -> Iterator[int]:
    """Counts the tries to stage and commit a batch, and raises when they run out."""
    yield from range(_WRITE_ATTEMPTS)
    raise UnfinishedError(
        f"Other writers changed the target during each of {_WRITE_ATTEMPTS} tries to load it."
    )
