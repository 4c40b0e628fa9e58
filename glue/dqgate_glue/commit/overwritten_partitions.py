"""Decides what a batch does to the partitions that it has rows for, under `overwrite_partitions`.

The files of a `key=value` folder are read and judged together. If the batch only adds files and has no transform,
their rows are appended, and all that the partition has stays.
Otherwise the batch restates its partitions, and the run fails
if that would drop rows which nobody has taken back. The ledger lists the files that each partition has rows from.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue import identity
from dqgate_glue.frames import SOURCE_FILE, data_columns, literal, small_frame
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import digest, flag_recurring, has_columns, is_complete, texts, unread_texts
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.tables import schema_alignment
from dqgate_glue.targets import schemas
from dqgate_glue.targets.base import BatchTarget
from dqgate_glue.targets.partitions import Partitioning, partition_name
from dqgate_runtime.data.column_names import partition_field
from dqgate_runtime.errors import InputError

_LISTED_FILES = 3
_AGAIN = "dqgate_again"
_LATE = "+"
"""Ends the name of the ledger's entry for the files whose rows a replay or a late release added to a partition."""
_NO_FILE = ""
"""Stands there for rows that reading a file again would not bring."""


@dataclass(frozen=True)
class Restatement:
    batch: Batch
    """With its partitions, and with whether it `restates` them."""
    emptied: DataFrame | None = None
    """A row for each partition that it restates as empty."""
    dropped_files: Collection[str] = ()
    """The files whose earlier rows it replaces, in the partitions that it restates."""


@dataclass(frozen=True)
class OverwrittenPartitions:
    ledger: Ledger
    source: BatchSource
    target: BatchTarget
    key: Sequence[str]
    is_transformed: bool
    """A transform can give other rows for a file once another is beside it, so nothing is merely added."""

    def plan(self, batch: Batch, good: DataFrame, bad: DataFrame | None) -> Restatement:
        """Raises if the batch would replace rows that the target is to keep."""
        schema = self.target.schema() or good.schema
        schemas.require_partition_columns("The target", good.schema, self.target.write_mode.partition_by)
        rows = self._partition_columns(good, schema)
        landing = self._files_by_partition(rows)
        if batch.is_late:
            return Restatement(self._with_late_rows(batch, landing))

        rejected = self._files_by_partition(self._partition_columns(bad, schema)) if bad else {}
        empty_files = self._empty_folders(batch, landing, schema)
        empty = self._files_by_partition(empty_files) if empty_files else {}
        before = self.ledger.partitions([key for name in (*landing, *empty) for key in (name, name + _LATE)])
        emptied = [name for name in empty if name not in landing and name in before]
        files = {
            name: {*landing.get(name, ()), *rejected.get(name, ()), *empty.get(name, ())}
            for name in (*landing, *emptied)
        }
        # A transform can drop the file's name.
        files = {name: uris if _NO_FILE not in uris else batch.uris for name, uris in files.items()}
        missing = {uri for name in files for uri in before.get(name, ())} - batch.uris
        late = {uri for name in files for uri in before.get(name + _LATE, ())}

        policy, unchanged = self.target.write_mode.earlier_files, batch.unchanged
        gone, discarded = self._explain(batch, missing) if policy != "replace" else (missing, set())
        unknown = [name for name in landing if name not in before and name + _LATE not in before]
        others = (
            self._rows_of_others(batch, rows, unknown, landing) if policy == "require" or unchanged else None
        )
        restates = (
            policy == "replace"
            or batch.backfill
            or bool(batch.resent or gone or others)
            or self.is_transformed
            or not (unchanged or late or discarded)
        )
        if restates and policy != "replace":
            self._require_none_lost(
                batch, discarded, late, {uri for uris in rejected.values() for uri in uris}
            )
            if others and policy == "require":
                self._require_repeated(others, good)

        entries = {
            name: tuple(sorted(uris if restates else {*uris, *before.get(name, ())}))
            for name, uris in files.items()
        }
        if restates:
            entries |= {name + _LATE: () for name in files if name + _LATE in before}
        rereads = tuple(uri for uri in batch.rereads if restates or uri not in unchanged)
        batch = replace(
            batch, restates=restates, rereads=rereads, partitions=entries, previous_partitions=before
        )
        if not restates:
            return Restatement(batch)
        dropped = missing.union(batch.resent)
        if empty_files and emptied:
            uris = [uri for name in emptied for uri in empty[name]]
            return Restatement(batch, empty_files.where(identity.is_from(empty_files, uris)), dropped)
        return Restatement(batch, None, dropped)

    def plan_whole(self, batch: Batch, good: DataFrame, bad: DataFrame | None) -> Restatement:
        """The same for a source that is read whole, which restates every partition that it has rows for."""
        if not batch.previous_etags:
            return Restatement(batch)
        if not self.ledger.keys("partitions"):  # which lists only those with late rows
            return Restatement(batch, None, batch.uris)
        schema = self.target.schema() or good.schema
        rows = self._partition_columns(good, schema)
        landing = self._files_by_partition(rows)
        late = self.ledger.partitions([name + _LATE for name in landing])
        rejected = self._files_by_partition(self._partition_columns(bad, schema)) if bad and late else {}
        at_risk = {
            name
            for name in landing
            if name + _LATE in late and (name in rejected or _NO_FILE in late[name + _LATE])
        }
        landed = self._landed_in(rows, at_risk) if self.target.write_mode.earlier_files != "replace" else None
        if landed and _count_lacking(landed, good):
            raise InputError(
                "The batch would overwrite partitions that hold replayed or released rows, which it does not bring "
                "again. Put them into the source, or give them up by deleting those partitions from the target."
            )
        batch = replace(batch, partitions=dict.fromkeys(late, ()), previous_partitions=late)
        return Restatement(batch, None, batch.uris)

    def rows_replaced(
        self, plan: Restatement, stored: DataFrame, good: DataFrame, bad: DataFrame | None
    ) -> DataFrame:
        """Returns the quarantined rows that a restatement drops or brings again, so that no replay doubles them.

        A bad row restates nothing, as its partition's value may be what is wrong with it.
        """
        is_dropped = F.col(SOURCE_FILE).isin(list(plan.dropped_files))
        rows, partitioning = stored.where(is_dropped), self._partitioning
        if has_columns(rows, partitioning.columns):
            restated = good.select(partitioning.values(good).alias("dqgate_partition")).distinct()
            rows = rows.join(restated, partitioning.values(rows) == restated["dqgate_partition"], "left_semi")
        else:
            rows = rows.limit(0)
        if bad is None:
            return rows
        values = schema_alignment.texts_alike(stored, bad, data_columns(bad))

        def sameness(some: DataFrame) -> Column:
            key = texts(some, self.key)
            by_key = digest([*key, *texts(some, partitioning.columns)])
            by_values = digest([*values(some), *unread_texts(some)])
            return F.when(is_complete(key), by_key).otherwise(by_values) if key else by_values

        # A transform can drop the file's name.
        again = flag_recurring(stored.where(is_dropped | F.col(SOURCE_FILE).isNull()), bad, _AGAIN, sameness)
        return rows.unionByName(again.where(_AGAIN).drop(_AGAIN))

    def require_none_moved(self, batch: Batch, good: DataFrame) -> None:
        """Raises if a new version of a table or a file has moved a key out of a partition that it leaves as it is.

        If that row went to quarantine, it moves when it is replayed.
        Where each partition is a snapshot, a key is rightly in several. That shows in the batch or in the target,
        unless the batch is the second snapshot.
        """
        partitioning, key = self._partitioning, self.key

        def settles_partition(names: Collection[str]) -> bool:
            return {name.lower() for name in partitioning.columns} <= {name.lower() for name in names}

        is_restated = batch.restates and batch.resent
        is_in_folders = all(settles_partition(file.partition) for file in batch.objects)
        may_move = batch.kind == "replay" or (is_restated and not is_in_folders)
        if not (may_move and key and has_columns(good, key)) or settles_partition(key):
            return
        landed = self.target.read(good.schema)
        if landed is None or not has_columns(landed, key):
            return
        typed = self._partition_columns(good, landed.schema, key)
        old, new = (
            rows.where(is_complete(texts(rows, key))).select(
                digest(texts(rows, key)).alias("key"), partitioning.values(rows).alias("partition")
            )
            for rows in (landed, typed)
        )
        moved = old.join(new, "partition", "left_anti").join(new, "key", "left_semi").count()
        if not moved or _may_be_second_snapshot(old, new):
            return
        if all(rows.distinct().groupBy("key").count().where("count > 1").isEmpty() for rows in (old, new)):
            raise InputError(
                f"{moved} rows have moved out of partitions for which the batch has no rows, so {self.target.id} "
                "would have their keys twice. Delete the outdated rows, and use mode='merge' if rows often move. "
                "If a key may be in several partitions, add the partition's column to the primary key."
            )

    @property
    def _partitioning(self) -> Partitioning:
        return Partitioning(self.target.write_mode.partition_by)

    def _partition_columns(self, rows: DataFrame, schema: StructType, more: Sequence[str] = ()) -> DataFrame:
        """Returns each row's file, and the columns that decide its partition in the target's types."""
        names = {name.lower() for name in (*self._partitioning.columns, *more)}
        wanted = StructType([field for field in schema if field.name.lower() in names])
        aligned = schema_alignment.align(rows.schema, wanted)
        return rows.select(*(part.value.alias(name) for name, part in aligned.items()), SOURCE_FILE)

    def _files_by_partition(self, rows: DataFrame) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        pairs = rows.select(self._partitioning.values(rows).alias("values"), SOURCE_FILE).distinct()
        for values, uri in pairs.select("values", identity.file_of(pairs)).collect():
            found.setdefault(partition_name(values), set()).add(uri or _NO_FILE)
        return found

    def _empty_folders(
        self, batch: Batch, landing: Mapping[str, set[str]], schema: StructType
    ) -> DataFrame | None:
        """Returns a row for each file that loads nothing, if its folder tells its partition."""
        filled, names = {uri for uris in landing.values() for uri in uris}, self._partitioning.columns
        transforms = {partition_field(field)[0] for field in self.target.write_mode.partition_by}
        folders = [
            {
                SOURCE_FILE: file.uri.replace("%", "%25"),
                **{f"_{index}": values[name.lower()] for index, name in enumerate(names)},
            }
            for file in batch.objects
            if file.uri not in filled
            and (values := {key.lower(): value for key, value in file.partition.items()}).keys()
            >= set(map(str.lower, names))
        ]
        if not folders or _NO_FILE in filled or not transforms <= {"identity", "bucket"}:
            return None
        fields = ",".join([*(f"_{index}:string" for index in range(len(names))), f"{SOURCE_FILE}:string"])
        frame = small_frame(SparkSession.active(), folders, fields).toDF(*names, SOURCE_FILE)
        return self._partition_columns(frame, schema)

    def _with_late_rows(self, batch: Batch, landing: Mapping[str, set[str]]) -> Batch:
        """Notes that a few rows are added, which must not take the place of their whole partitions."""
        before = self.ledger.partitions([name + _LATE for name in landing])
        entries = {
            name + _LATE: tuple(
                sorted({*before.get(name + _LATE, ()), *(uris if batch.kind == "replay" else [_NO_FILE])})
            )
            for name, uris in landing.items()
        }
        return replace(batch, restates=False, rereads=(), partitions=entries, previous_partitions=before)

    def _explain(self, batch: Batch, missing: set[str]) -> tuple[set[str], set[str]]:
        """Finds which of the partitions' other files have gone or were discarded, and raises for any that is lost."""
        landed = self.ledger.landed(missing)
        renamed = self.ledger.landed_as(file.content for file in landed.values())
        files = [renamed.get(str(file.content), file) for file in landed.values()]
        # A renamed file keeps its content and its time, which an equal file of another delivery does not.
        in_batch = {(file.content, file.modified_at) for file in batch.objects if file.content}
        files = [
            file
            for file in files
            if file.uri not in batch.uris and (file.content, file.modified_at) not in in_batch
        ]
        discarded = set(self.ledger.look_up("discarded", [file.uri for file in files]))
        gone = set(self.source.changed(files)) - discarded
        if still_there := {file.uri for file in files} - gone - discarded:
            raise InputError(
                f"The batch would overwrite partitions that hold rows from {_listed(still_there)}. If it adds to "
                "those rows, name all the files in one --backfill. If it restates them, give the target "
                "earlier_files='replace', or 'keep' if the producer removes the old files."
            )
        if gone and self.target.write_mode.earlier_files == "require":
            raise InputError(
                f"The batch would overwrite partitions that hold rows from {_listed(gone)}, which the source has lost. "
                "Put those files back, or drop the late one with `dqgate discard --file`. If the producer removes the "
                "files that it replaces, give the target earlier_files='keep'."
            )
        return gone, discarded

    def _rows_of_others(
        self, batch: Batch, rows: DataFrame, unknown: Collection[str], landing: Mapping[str, set[str]]
    ) -> DataFrame | None:
        """Returns the target's rows in the partitions that this job has never written, if there are any."""
        # A file that is sent again may have loaded its partition before the ledger listed partitions.
        names = {name for name in unknown if not landing[name].intersection(batch.resent)}
        return self._landed_in(rows, names)

    def _landed_in(self, rows: DataFrame, names: Collection[str]) -> DataFrame | None:
        """Returns the target's rows in these partitions of a batch's rows, if there are any."""
        landed = self.target.read(rows.schema) if names else None
        if landed is None:
            return None
        partitioning = self._partitioning
        distinct = rows.select(partitioning.values(rows)).distinct().collect()
        wanted = [values for (values,) in distinct if partition_name(values) in names]
        probe = rows.where(
            F.array_contains(literal(wanted, "array<array<string>>"), partitioning.values(rows))
        )
        others = partitioning.rows_in(landed, probe)
        return None if others.isEmpty() else others

    def _require_none_lost(
        self, batch: Batch, discarded: set[str], late: set[str], rejected: set[str]
    ) -> None:
        if discarded:
            raise InputError(
                f"The batch would overwrite partitions that hold rows from {_listed(discarded)}, whose present version "
                "was discarded. Have that file sent again, or take it as it is with --backfill."
            )
        lost = late & {
            _NO_FILE,
            *(rejected & batch.unchanged),
            *(late - batch.uris if _NO_FILE in rejected else ()),
        }
        if lost and not batch.backfill:
            origin = f" from {_listed(lost - {_NO_FILE})}" if lost - {_NO_FILE} else ""
            raise InputError(
                f"The batch would overwrite partitions that hold replayed or released rows{origin}, which it does not "
                "bring again. Have the producer send them too, or give them up with a --backfill of those partitions."
            )

    def _require_repeated(self, others: DataFrame, good: DataFrame) -> None:
        if lost := _count_lacking(others, good):
            raise InputError(
                f"The batch would overwrite partitions that hold {lost} rows which this job did not load, "
                "and which the batch lacks. Put their files into the source and name all in one --backfill, "
                "delete those rows from the target, or give the target earlier_files='replace'."
            )


def _may_be_second_snapshot(old: DataFrame, new: DataFrame) -> bool:
    """Tells whether the new rows restate no partition, and differ in a field of which the target has one value."""
    if not old.join(new, "partition", "left_semi").isEmpty():
        return False
    known, coming = (
        [
            set(field)
            for field in zip(*(row[0] for row in rows.select("partition").distinct().collect()), strict=True)
        ]
        for rows in (old, new)
    )
    return any(len(values) == 1 and values != others for values, others in zip(known, coming, strict=True))


def _count_lacking(landed: DataFrame, good: DataFrame) -> int:
    """Counts the landed rows that the batch does not bring again."""
    names, aligned = data_columns(landed), schema_alignment.align(good.schema, landed.schema)
    again = good.select(*(part.value.alias(name) for name, part in aligned.items()))
    return landed.select(*texts(landed, names)).exceptAll(again.select(*texts(again, names))).count()


def _listed(uris: Collection[str]) -> str:
    return ", ".join(sorted(uris)[:_LISTED_FILES]) + (" and more" if len(uris) > _LISTED_FILES else "")
