"""The records that the job stores about its batches. Their fields are the stored keys."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from dqgate_glue.objects import SourceObject
from dqgate_runtime import codec
from dqgate_runtime.gate.record import Command, Run, VerdictSummary
from dqgate_runtime.verdict import Verdict

JOURNAL_FORMAT = 1
FATES = ("rows_loaded", "rows_quarantined", "rows_held", "rows_repeated", "rows_outdated", "rows_filtered")


@dataclass(frozen=True)
class StagedBranch:
    """A branch of an Iceberg table that holds a batch's rows until they are published."""

    name: str
    base: int | None
    """The snapshot that `main` had when the branch was made."""
    head: int


@dataclass(frozen=True)
class Removal:
    """What a rollback takes out of the target, and where the rows go."""

    batch_ids: tuple[str, ...]
    refused: HeldBatch | None = None
    held: tuple[HeldBatch, ...] = ()
    """The rows of files that have a later version. They close no gate."""
    verdict: VerdictSummary | None = None
    """The verdict on the newest batch that stays."""
    commits: tuple[LandedBatch, ...] = ()
    """Those that it reverses."""
    barred: tuple[str, ...] = ()
    """The contents of the files that had landed as no breach."""
    passed_over: Mapping[str, str] = field(default_factory=dict)
    """The ledger's entries for the increments of a table that are held, so that no reload takes them."""

    @property
    def kept(self) -> tuple[HeldBatch, ...]:
        return (*self.held, self.refused) if self.refused else self.held


@dataclass(frozen=True)
class Batch:
    """The rows that one run deals with, and how far it has got with them."""

    id: str
    run: Run
    kind: Literal["batch", "release", "discard", "replay", "rollback"] = "batch"
    state: Literal["open", "decided", "landed", "refused", "discarded", "abandoned", "rolled_back"] = "open"
    objects: tuple[SourceObject, ...] = ()
    rereads: tuple[str, ...] = ()
    """The objects whose rows take the place of those that an earlier batch loaded or quarantined."""
    resent: tuple[str, ...] = ()
    """The objects that may repeat rows which an earlier version of them has loaded."""
    includes: Mapping[str, str] = field(default_factory=dict)
    """The ETag of a table's refused version, if rows were only added since, so that this batch has all of its."""
    passed: tuple[str, ...] = ()
    """The objects that were rolled back though they had landed as no breach, so that no rule would stop them."""
    judged_in: tuple[str, ...] = ()
    """The runs that judged its rows, if it was rolled back. Its verdict then names the rollback's run."""
    previous_etags: Mapping[str, str] = field(default_factory=dict)
    """What had landed under the objects' URIs before. A rollback of the target restores it."""
    partitions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Under `overwrite_partitions`, the ledger's new entries for the partitions that the batch writes."""
    previous_partitions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    restates: bool = False
    """Whether its rows take the place of all that the source has loaded, or has loaded into their partitions."""
    is_behind: bool = False
    """Whether a file that came later than one of its own has landed."""
    unordered_until: datetime | None = None
    """As the ledger had it."""
    removes_rows: bool = False
    """Whether it takes rows out of the target that have left the source, even if it loads none."""
    supersedes: bool = False
    """Whether it has marked rows of earlier batches in the quarantine, which go once it stands."""
    backfill: bool = False
    """Whether someone has named its files."""
    backlog: bool = False
    """Whether the source's caps left files waiting."""
    settles_refusal: bool = True
    """False for a command that leaves the refused batch, if there is one, refused."""
    summary: VerdictSummary | None = None
    command: Command | None = field(default=None, metadata={"key": "order"})
    branch: StagedBranch | None = None
    removal: Removal | None = None
    rows_total: int | None = None
    rows_loaded: int | None = None
    rows_quarantined: int | None = None
    rows_held: int | None = None
    rows_repeated: int | None = None
    rows_outdated: int | None = None
    rows_filtered: int | None = None
    decided_at: datetime | None = None
    format: int = JOURNAL_FORMAT

    @staticmethod
    def new_id(run: Run) -> str:
        """Returns an id that sorts by time, and can stand in the name of a branch."""
        return f"{run.started_at:%Y%m%dt%H%M%S}_{secrets.token_hex(4)}"

    def has_all(self, files: Iterable[SourceObject]) -> bool:
        """Tells whether it has each of these files, in that very version."""
        own = {file.uri: file for file in self.objects}
        return all(file.uri in own and file.is_version(own[file.uri]) for file in files)

    @property
    def refused(self) -> bool:
        return self.kind == "batch" and self.summary is not None and self.summary.refused

    @property
    def has_copy(self) -> bool:
        """Whether its verdict has its rows kept in the holding table."""
        return self.summary is not None and self.summary.disposition in ("hold", "keep_branch")

    @property
    def is_taken_back(self) -> bool:
        """Whether a rollback has made it a refused batch."""
        return bool(self.summary and self.summary.rolled_back_by)

    @property
    def is_late(self) -> bool:
        """Whether its rows were set aside while later batches landed, so that the target's rows may be newer."""
        return self.kind == "replay" or (self.kind == "release" and not self.settles_refusal)

    @property
    def landed_at(self) -> datetime:
        return self.decided_at or self.run.started_at

    @property
    def has_passed(self) -> bool:
        """Whether it landed as no breach, or was released, so that no rule would stop its files."""
        return not (self.kind == "batch" and self.summary and self.summary.landed)

    @property
    def uris(self) -> set[str]:
        return {file.uri for file in self.objects}

    @property
    def unchanged(self) -> set[str]:
        """The objects that have landed as they are, and are being read again."""
        return {file.uri for file in self.objects if self.previous_etags.get(file.uri) == file.etag}

    @property
    def commits(self) -> bool:
        """Whether it changes the target."""
        return bool(self.rows_loaded) or self.removes_rows

    @property
    def fates(self) -> dict[str, int]:
        """How many of its rows went each way. Together they must be `rows_total`."""
        return {name: getattr(self, name) or 0 for name in FATES}

    @property
    def rows_uncounted(self) -> int:
        """How many of its rows went a way that its record does not tell. Earlier releases counted fewer ways."""
        return (self.rows_total or 0) - sum(self.fates.values())

    @property
    def fates_in_words(self) -> str:
        counted = (f"{count} {name.removeprefix('rows_')}" for name, count in self.fates.items() if count)
        return ", ".join(counted) or "none loaded"


@dataclass(frozen=True)
class BatchDetails:
    """What goes into the hub's result tables besides the batch's record. It can quote rows."""

    verdict: Verdict
    rows_failed: Mapping[str, int] = field(default_factory=dict)
    """By rule id."""
    findings: Mapping[str, Any] = field(default_factory=dict)
    """Glue's ProfileId, AnalyzerResults and Observations."""
    format: int = JOURNAL_FORMAT


@dataclass(frozen=True)
class HeldBatch:
    """What is left of an earlier refused batch: rows whose files had gone or changed by the next batch."""

    id: str
    rows: int
    held_at: datetime
    objects: tuple[SourceObject, ...]
    branch: StagedBranch | None = None
    """Under `write_audit_publish`, the branch that shows the batch in the target."""


@dataclass(frozen=True)
class HeldBatches:
    batches: tuple[HeldBatch, ...] = ()
    format: int = JOURNAL_FORMAT


@dataclass(frozen=True)
class FailedFiles:
    """The files that a batch took and that have no verdict: its run failed, or they were dropped from a refusal.

    In a merge, such a file keeps its place when it is mended, so that it cannot undo the files that came meanwhile.
    """

    objects: tuple[SourceObject, ...] = ()
    unreadable: tuple[SourceObject, ...] = ()
    """The one that the run's message advised to discard. By then its name may have another version."""
    format: int = JOURNAL_FORMAT


@dataclass(frozen=True)
class LandedBatch:
    """A recent commit to the target, remembered so that a rollback past it is noticed."""

    id: str
    snapshot_id: int
    at: datetime


@dataclass(frozen=True)
class LastLoad:
    """A note kept with the target for each source, from which a job can tell that its ledger is behind."""

    journal: str
    at: datetime
    format: int = JOURNAL_FORMAT

    @classmethod
    def from_json(cls, text: str | bytes) -> LastLoad:
        what = "The target's note of its last load"
        return codec.decode_stored(cls, codec.parse(text, what), JOURNAL_FORMAT, what)


@dataclass(frozen=True)
class Migrations:
    """The gates that this one has taken over from, and those that they had."""

    sources: tuple[str, ...] = ()
    """The prefix and database of each one whose rows have been merged."""
    folders: tuple[str, ...] = ()
    """Their prefixes alone, by which the target's note of its last load names them."""
    unfinished: str | None = None
    """The id of the gate whose migration has begun and not ended."""
    format: int = JOURNAL_FORMAT


@dataclass(frozen=True)
class LastUpkeep:
    at: datetime
    format: int = JOURNAL_FORMAT
