"""What the job asks of every kind of target."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from dqgate_glue.deployment import SourceSettings
from dqgate_glue.journal.records import Batch, LandedBatch, LastLoad, StagedBranch
from dqgate_glue.objects import ObjectStore
from dqgate_glue.tables.row_tables import RowTables
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime import codec
from dqgate_runtime.aws import Clients
from dqgate_runtime.plan import Plan


@dataclass(frozen=True)
class TargetContext:
    """What a target is opened with, besides its own settings."""

    clients: Clients
    store: ObjectStore
    row_tables: RowTables
    """The contract's own tables. They also know its gate id, its prefix and the Iceberg catalog."""
    source: SourceSettings
    primary_key: Sequence[str] = ()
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


@dataclass(frozen=True)
class Write:
    """What a batch changes in the target."""

    rows: DataFrame
    """In the target's schema. For a merge, only the versions that count."""
    count: int
    schema: StructType
    """What the target's schema must be to take them."""
    new_columns: Sequence[str] = ()
    removed: DataFrame | None = None
    """The keys of a merge, or the partitions of an overwrite, whose rows go though none take their place."""


@dataclass(frozen=True)
class TargetHistory:
    """What has become of the job's commits."""

    snapshot_id: int | None = None
    undone: Sequence[LandedBatch] = ()
    """Those that someone has rolled back, oldest first."""
    is_traced: bool = True
    """False if the history does not tell, as when the table was replaced."""


class BatchTarget(Protocol):
    """Stages a batch out of sight, commits it in one step, and can tell afterwards whether it did."""

    id: str
    """The table's name, or the prefix."""
    write_mode: WriteMode = WriteMode()

    def schema(self) -> StructType | None:
        """Returns the schema that rows must fit, if the target has one yet."""

    def read(self, like: StructType) -> DataFrame | None:
        """Returns the rows that have landed. Where files do not tell a type, it is that of the schema `like`."""

    def prepare(self, batch: Batch, rows: DataFrame, count: int) -> Write:
        """Works out what these `count` rows change, or raises if the target cannot take them. It writes nothing."""

    def stage(self, batch: Batch, write: Write) -> tuple[StagedBranch | None, int]:
        """Writes the rows where readers do not look yet, and returns how many it has written."""

    def commit(self, batch: Batch) -> bool:
        """Makes the staged rows count. Returns False if another writer has changed what they depend on."""

    def has_landed(self, batch: Batch) -> bool:
        """Tells whether the last batch that the job tried to commit is in the target."""

    def undo(self, batch: Batch) -> None:
        """Removes what was staged for a batch that has not landed."""

    def last_load(self) -> LastLoad | None:
        """Returns which job last loaded this source into the target, and when."""

    def history(self, commits: Sequence[LandedBatch], checked: int | None) -> TargetHistory | None:
        """Returns None if the target is gone. `checked` is a snapshot that is known to descend from the commits."""

    def rows_of(self, batch: Batch) -> DataFrame | None:
        """Returns the rows that a landed batch has appended, if any."""

    def require_removable(self, batches: Sequence[Batch]) -> None:
        """Raises unless these landed batches, oldest first, can be taken out exactly."""

    def stage_removal(self, rollback: Batch, batches: Sequence[Batch]) -> StagedBranch | None:
        """Prepares the commit that takes them out. Returns None if `undo` of each batch is all that it takes."""

    def read_near(self, rows: DataFrame, name: str) -> DataFrame | None:
        """Returns at least the landed rows that share a value of this column with the rows."""
        return self.read(rows.schema)

    def preview(self, batch: Batch, write: Write) -> DataFrame:
        """Returns the whole target as the write would leave it."""
        raise AssertionError("Synth allows `scope: table` only into a table.")

    def keys_missing_from(self, rows: DataFrame, *more: DataFrame) -> DataFrame | None:
        """Returns the keys that the job has merged into the target, and that all these rows lack."""
        return None

    def merged_versions(self, like: DataFrame) -> DataFrame | None:
        """Returns the key and the `ARRIVAL` of the changes that the job has merged, in the types of these rows."""
        return None

    def drop_branches(self, branches: Collection[StagedBranch]) -> None:
        """Removes the branches that showed refused batches."""
        return

    def maintain(self, commits: Sequence[LandedBatch]) -> None:
        """Does the target's daily upkeep. No commit of the job but these can be rolled back."""
        return
