"""What the job asks of every kind of source."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue.formats.layout import Layout
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError


@dataclass(frozen=True)
class SourceContext:
    """What a source is opened with, besides its own settings."""

    clients: Clients
    store: ObjectStore
    catalog: IcebergCatalog
    ledger: Ledger
    write_mode: WriteMode


@dataclass(frozen=True)
class BatchRequest:
    """What a run asks for. By default, the data that is new."""

    predicate: str | None = None
    backfill: Sequence[str] = ()
    refused: Sequence[SourceObject] = ()
    """The objects of the refused batch, whose place this one will take."""
    failed: Sequence[SourceObject] = ()
    """In a merge, the other files that a batch has taken and that have not landed. They too keep their order."""

    @property
    def tried(self) -> Sequence[SourceObject]:
        return (*self.failed, *self.refused)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.predicate or self.backfill)


@dataclass(frozen=True)
class Selection:
    """A source's answer. `Batch` explains the fields that it shares."""

    objects: tuple[SourceObject, ...] = ()
    rereads: tuple[str, ...] = ()
    resent: tuple[str, ...] = ()
    includes: Mapping[str, str] = field(default_factory=dict)
    previous_etags: Mapping[str, str] = field(default_factory=dict)
    backlog: bool = False
    skipped: Iterable[SourceObject] | None = None
    """Objects to count as landed, though nothing is loaded."""
    copies: tuple[SourceObject, ...] = ()
    """Files whose content has landed. Record them, and select again."""
    barred: tuple[SourceObject, ...] = ()
    """Files whose content was rolled back. Record them as discarded, and select again."""
    departed: tuple[str, ...] = ()
    """The contents that have left the source, and so are news if they come again."""
    is_full_listing: bool = False
    """Whether a source that usually lists only its recent prefixes has listed all of them."""


class BatchSource(Protocol):
    layout: Layout
    """The format of its data, and the types that the catalog gives its columns."""
    is_read_whole: bool = False
    """Whether every batch holds all its rows."""
    is_filtered: bool = False
    """Whether a predicate of its own leaves out rows of a table that is read whole."""

    def select(self, request: BatchRequest) -> Selection:
        """Chooses the objects of the next batch."""

    def waiting(self) -> Iterable[SourceObject]:
        """Returns all that has not been loaded or discarded, with no cap."""

    def read(
        self,
        objects: Sequence[SourceObject],
        types: Mapping[str, str],
        *,
        may_cache: bool,
        table: StructType | None = None,
        exact: Collection[str] = (),
    ) -> DataFrame:
        """Reads a batch. `formats.reader.read_objects` explains the arguments, which only files need."""

    def naming_unreadable(self, objects: Sequence[SourceObject]) -> AbstractContextManager[None]:
        """Wraps the first action on a batch, so that a failure names the file at fault."""
        return nullcontext()

    def read_all(self) -> DataFrame:
        """Reads everything, as a reference dataset."""

    def changed(self, objects: Sequence[SourceObject]) -> list[str]:
        """Returns the URIs of the objects that cannot be read again as they were."""

    def can_read_again(self, objects: Sequence[SourceObject]) -> bool:
        """Tells whether reading the objects of a landed batch would give its rows again."""

    def lost(self, objects: Sequence[SourceObject], previous_etags: Mapping[str, str]) -> list[str]:
        """Returns the URIs of the landed objects whose rows would not all come again if they waited anew."""
        return self.changed(objects)

    def is_mended(self, objects: Sequence[SourceObject], selected: Sequence[SourceObject]) -> bool:
        """Tells whether one of the objects of a rolled-back batch has been rewritten, or all have gone."""

    def still_has(self, objects: Sequence[SourceObject], selected: Sequence[SourceObject]) -> bool:
        """Tells whether the selection may bring any of these rolled-back objects again as it was."""

    def is_ahead(self, objects: Sequence[SourceObject]) -> bool:
        """Tells whether a run may yet take the rows of these held objects, even once they have been released."""
        return False

    def require_unchanged(self, objects: Sequence[SourceObject]) -> None:
        """Raises if the rows that were read may belong to a newer version of an object."""
        return

    def passes_on_deletes(self, objects: Sequence[SourceObject]) -> bool:
        """Tells whether a key that these objects lack has been deleted, and not merely left out."""
        return False

    def copies(self) -> Sequence[SourceObject]:
        """Returns the files of the next batch that are only a landed one uploaded again, or renamed."""
        return ()

    def unhashed(self) -> Iterable[Sequence[SourceObject]]:
        """Hashes the landed files whose content the ledger lacks, and yields them some at a time."""
        return ()

    def find(self, uri: str) -> SourceObject | None:
        """Returns the present version of one of the source's files."""
        return None


def both(standing: str | None, of_run: str | None) -> str | None:
    """Combines the source's own predicate with the run's."""
    return f"({standing}) AND ({of_run})" if standing and of_run else standing or of_run


def filtered(frame: DataFrame, predicate: str | None, subject: str) -> DataFrame:
    try:
        return frame.where(F.expr(predicate)) if predicate else frame
    except AnalysisException as error:
        raise InputError(f"The predicate {predicate!r} is not a Spark SQL condition on {subject}.") from error
