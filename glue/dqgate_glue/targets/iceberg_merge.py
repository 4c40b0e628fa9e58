"""Merges change data into an Iceberg table, so that the latest version of each key is the one that stays."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import NullType, StringType, StructType

from dqgate_glue.errors import OrderRefused
from dqgate_glue.frames import ARRIVAL, POSITION, column, data_columns, data_of, note, quoted, same_key
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import has_columns, within_range
from dqgate_glue.objects import SourceObject
from dqgate_glue.tables import schema_alignment
from dqgate_glue.tables.iceberg import READ_EVERY_RUN, IcebergTable
from dqgate_glue.tables.row_tables import BATCH_ID
from dqgate_runtime.errors import InputError

DELETES = "dqgate_deletes"
"""True in a row that deletes its key."""


@dataclass(frozen=True)
class IcebergMerge:
    table: IcebergTable
    key: Sequence[str]
    sequence_by: str | None
    delete_when: str | None
    versions: IcebergTable
    """The key, sequence and file's time of each change that has landed, so that an older one cannot undo it.

    A batch adds its rows before its commit. They go again if it is undone or rolled back.
    """

    def with_deletes(self, rows: DataFrame, table: StructType | None, optional: Sequence[str]) -> DataFrame:
        """Sets `DELETES`. A column that the batch lacks is NULL, if the contract or the table knows it."""
        # The upgrade marks the deletes of a held batch of which only the keys are left.
        is_marked = F.col(DELETES).eqNullSafe(True) if DELETES in rows.columns else F.lit(False)
        if not self.delete_when:
            return rows.withColumn(DELETES, is_marked)
        words = {(name or word).lower() for name, word in re.findall(r"`([^`]+)`|(\w+)", self.delete_when)}
        types = {field.name.lower(): field.dataType for field in table or ()}
        # A table that has no rows yet has none to delete.
        known = words if table is None else words & {*types, *map(str.lower, optional)}
        absent = sorted(name for name in known if not has_columns(rows, [name]))
        for added in ((), absent):
            nulls = {name: F.lit(None).cast(types[name]) if name in types else F.lit(None) for name in added}
            try:
                deletes = is_marked | F.expr(self.delete_when).eqNullSafe(True)
                return rows.withColumns(nulls).withColumn(DELETES, deletes).drop(*added)
            except AnalysisException as error:
                cause = error
        raise InputError(
            f"delete_when={self.delete_when!r} is not a Spark SQL condition on the batch's columns. If it names "
            "one that only some files have, declare that column in the contract. A transform must keep it."
        ) from cause

    def require_columns(self, rows: DataFrame, subject: str) -> None:
        for name in self._identifying_columns:
            if not has_columns(rows, [name]):
                role = "its sequence_by" if name == self.sequence_by else "part of its key"
                raise InputError(
                    f"{subject} has no column {name!r}, which the merge needs as {role}. A transform must keep it."
                )

    def require_ordered(self, rows: DataFrame, table: StructType) -> None:
        """Refuses a table that keeps the sequence as text, in which 10 would come before 9."""
        name = str(self.sequence_by).lower()
        given, kept = (
            {one.name.lower(): one.dataType for one in schema}.get(name) for schema in (rows.schema, table)
        )
        if self.sequence_by and given and kept == StringType() and given not in (StringType(), NullType()):
            raise InputError(
                f"{self.table.name} keeps the sequence {self.sequence_by!r} as text, which sorts otherwise than the "
                f"batch's {given.simpleString()}. Replace that column with one of this type."
            )

    def changes(self, batch: Batch, rows: DataFrame, landed: DataFrame | None) -> DataFrame:
        """Returns the latest version of each key in the rows, unless a later one has landed."""
        # A batch whose files are the newest can be outdated only by a sequence, and the table has that of each row.
        changes, is_behind = self._latest_versions(rows), batch.is_late or batch.is_behind
        if not (is_behind or self.sequence_by):
            return changes.localCheckpoint()
        self._require_deletes_in_sequence(rows)
        near = within_range(rows, self.key[0])
        same = F.expr(same_key("kept", "changes", self.key))
        known = self.known(rows) if is_behind or self.delete_when else None
        if landed and self.sequence_by:
            kept, incoming = (F.col(f"{side}.{quoted(self.sequence_by)}") for side in ("kept", "changes"))
            is_newer = (kept > incoming) | (kept.isNotNull() & incoming.isNull())
            changes = _without(changes, landed.where(near), same & is_newer)
            if batch.is_late:  # the later file wins a tie, and a row of unknown origin may be the later
                is_tie, unknown = same & (kept == incoming), landed.where(near)
                unknown = _without(unknown, known.where(near), is_tie) if known else unknown
                changes = _without(changes, unknown, is_tie)
        if known:
            order = [*filter(None, [self.sequence_by]), ARRIVAL]
            kept, incoming = (
                F.struct(*(F.col(f"{side}.{quoted(name)}").alias(name) for name in order))
                for side in ("kept", "changes")
            )
            known = known.where(near) if is_behind else known.where(near).where(F.col(DELETES) == F.lit(True))
            changes = _without(changes, known, same & (kept > incoming))
        if landed and batch.is_late and not self.sequence_by:
            self._require_known_order(batch, rows, landed.where(near))
        return changes.localCheckpoint()

    def known(self, like: DataFrame) -> DataFrame | None:
        """Returns the versions that have landed, in the types that these rows have."""
        if not self.versions.exists():
            return None
        versions, wanted = self.versions.read(), like.select(*map(column, self._identifying_columns)).schema
        aligned = schema_alignment.align(versions.schema, wanted)
        return versions.select(*(part.value.alias(name) for name, part in aligned.items()), ARRIVAL, DELETES)

    def keys_missing_from(self, frames: Sequence[DataFrame], landed: DataFrame) -> DataFrame | None:
        """Returns the keys that this contract has loaded, that are still in the table, and that no frame has."""
        if (known := self.known(landed)) is None:
            return None
        keys = known.select(*map(column, self.key))
        for rows in frames:
            keys = self._keyed(keys, rows, "left_anti")
        missing = self._keyed(keys, landed, "left_semi").distinct().localCheckpoint()
        return None if missing.isEmpty() else missing

    def applied(self, landed: DataFrame, changes: DataFrame, removed: DataFrame | None) -> DataFrame:
        """Returns the table as `write` would leave it."""
        kept = self._keyed(landed, self._leaving_keys(changes, removed), "left_anti")
        return kept.unionByName(data_of(changes.where(~F.col(DELETES))), allowMissingColumns=True)

    def write(self, changes: DataFrame, removed: DataFrame | None, branch: str) -> None:
        """Applies the changes to the branch, and deletes the `removed` keys."""
        # Deleting and inserting, unlike an update, also mends a key that the table has twice.
        names = [quoted(name) for name in data_columns(changes)]
        inserts = changes.where(~F.col(DELETES)).select(*names, F.lit(True).alias("dqgate_inserts"))
        removals = self._leaving_keys(changes, removed).withColumn("dqgate_inserts", F.lit(False))
        self.table.merge(
            inserts.unionByName(removals, allowMissingColumns=True),
            f"ON {same_key('kept', 'changes', self.key)} AND NOT changes.dqgate_inserts "
            f"AND {within_range(removals, self.key[0], alias='kept')} "
            "WHEN MATCHED THEN DELETE "
            f"WHEN NOT MATCHED AND changes.dqgate_inserts THEN INSERT ({', '.join(names)}) "
            f"VALUES ({', '.join('changes.' + name for name in names)})",
            branch=branch,
            is_materialized=True,
        )

    def record(self, batch: Batch, changes: DataFrame) -> None:
        if batch.restates and (known := self.known(changes)):
            # A source that is read whole would otherwise add all its keys in every run.
            unknown = self._keyed(changes.where(~F.col(DELETES)), known, "left_anti")
            changes = unknown.unionByName(changes.where(F.col(DELETES)))
        names = (*self._identifying_columns, ARRIVAL, DELETES)
        add_versions(self.versions, changes.select(*map(column, names), F.lit(batch.id).alias(BATCH_ID)))

    def has_deleted(self, batch: Batch) -> bool:
        if batch.removes_rows or not self.versions.exists():
            return batch.removes_rows
        return not self.versions.read().where((F.col(BATCH_ID) == batch.id) & F.col(DELETES)).isEmpty()

    def prune(self, undoable: Collection[str]) -> None:
        """Keeps each key's latest version, and the versions that undoing these batches would leave as the latest."""
        names = [*self._identifying_columns, ARRIVAL, BATCH_ID]
        if not (self.versions.exists() and has_columns(versions := self.versions.read(), names)):
            return
        order = (column(name).desc_nulls_last() for name in names[len(self.key) :])
        rank = F.rank().over(Window.partitionBy(*map(column, self.key)).orderBy(*order))
        settled = versions.where(~F.col(BATCH_ID).isin(list(undoable)))
        ranked = settled.select(*map(column, names), rank.alias("dqgate_rank"))
        outdated = ranked.where("dqgate_rank > 1").distinct().localCheckpoint()
        if not outdated.isEmpty():
            clauses = f"ON {same_key('kept', 'changes', names)} WHEN MATCHED THEN DELETE"
            self.versions.merge(outdated, clauses, is_materialized=True)

    def forget(self, batch: Batch) -> None:
        self.versions.delete(f"{BATCH_ID} = :value", batch.id)

    @property
    def _identifying_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.key, *filter(None, [self.sequence_by])]))

    def _require_deletes_in_sequence(self, rows: DataFrame) -> None:
        """Refuses a delete with no sequence, which would lose to the row that it is to delete."""
        name = self.sequence_by
        if (
            name
            and self.delete_when
            and (count := rows.where(F.col(DELETES) & column(name).isNull()).count())
        ):
            raise InputError(
                f"{count} rows delete a key and have no {name!r}, so they cannot be put in order. Have them sent with "
                "one, or declare that column required, so that the failure action applies to them."
            )

    def _keyed(self, rows: DataFrame, others: DataFrame, how: str) -> DataFrame:
        keys = others.select(*(column(name).alias(name) for name in self.key))
        return rows.alias("changes").join(
            keys.alias("kept"), F.expr(same_key("kept", "changes", self.key)), how
        )

    def _leaving_keys(self, changes: DataFrame, removed: DataFrame | None) -> DataFrame:
        keys = changes.select(*map(column, self.key))
        return keys if removed is None else keys.union(removed)

    def _latest_versions(self, rows: DataFrame) -> DataFrame:
        """Keeps one row for each key: the highest sequence, then the later file, then the later record."""
        order = [*map(column, filter(None, [self.sequence_by])), F.col(ARRIVAL), note(rows, POSITION)]
        latest_first = Window.partitionBy(*map(column, self.key)).orderBy(
            *(part.desc_nulls_last() for part in order)
        )
        ranked = rows.withColumn("dqgate_rank", F.row_number().over(latest_first))
        return ranked.where("dqgate_rank = 1").drop("dqgate_rank")

    def _require_known_order(self, batch: Batch, rows: DataFrame, landed: DataFrame) -> None:
        if batch.kind == "replay":  # its rows are newer than any that was there before the contract
            if batch.unordered_until is None:
                return
            rows = rows.where(
                F.col(ARRIVAL) < SourceObject("", "", modified_at=batch.unordered_until).arrival
            )
        known, kept_in = self.known(rows), "quarantine" if batch.kind == "replay" else "holding"
        of_others = landed if known is None else self._keyed(landed, known, "left_anti")
        if not self._keyed(rows, of_others, "left_semi").isEmpty():
            raise OrderRefused(
                f"Some of the rows have keys that are in {self.table.name}, whose rows may be newer. "
                f"Delete those from the {kept_in} table, or give the target a sequence_by."
            )


def _without(changes: DataFrame, kept: DataFrame, condition: Column) -> DataFrame:
    return changes.alias("changes").join(kept.alias("kept"), condition, "left_anti")


def add_versions(table: IcebergTable, rows: DataFrame) -> None:
    """Appends to a contract's table of versions, whose key or sequence may have been another."""
    if not table.exists():
        table.create(schema_alignment.storable(rows.schema), [DELETES], READ_EVERY_RUN)
    schema = table.schema()
    if any(schema_alignment.new_fields(schema, rows.schema)):
        table.add_columns(schema := schema_alignment.widened(schema, rows.schema))
    # A key that has grown from int to long must not be cut.
    wider = [
        field
        for field in rows.schema
        if field.name in schema.names
        and (schema[field.name].dataType.typeName(), field.dataType.typeName()) == ("integer", "long")
    ]
    if wider:
        table.add_columns(StructType(wider))
        schema = table.schema()
    aligned = schema_alignment.align(rows.schema, schema)
    table.append(rows.select(*(part.value.alias(name) for name, part in aligned.items())))
