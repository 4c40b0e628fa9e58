"""Holds a key, and each unique column, against the target and across the files of a batch.

A row that is identical to one that has landed is left out. Any other row with a value that is taken breaks the rule.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from dqgate_glue import identity
from dqgate_glue.engine.own_rules import FailingRows, OwnOutcomes
from dqgate_glue.frames import (
    ARRIVAL,
    FILE_HASH,
    REPEATS,
    SOURCE_FILE,
    any_of,
    column,
    data_columns,
    data_of,
    is_repeat,
    note,
)
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import (
    as_one,
    comparable,
    digest,
    flag_recurring,
    has_columns,
    has_unread_text,
    is_complete,
    texts,
    unread_texts,
    within_range,
)
from dqgate_glue.objects import AROUND_URI, SourceObject
from dqgate_glue.tables import schema_alignment
from dqgate_glue.targets.base import BatchTarget
from dqgate_glue.targets.iceberg_merge import DELETES
from dqgate_glue.targets.partitions import Partitioning
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.verdict import RuleOutcome

_VALUE, _LANDED, _FLAG = "dqgate_value", "dqgate_landed", "dqgate_flag"
_KEY, _SEQUENCE = "dqgate_key", "dqgate_sequence"


@dataclass(frozen=True)
class Keys:
    plan: Plan
    target: BatchTarget

    def without_copies(self, batch: Batch, rows: DataFrame) -> DataFrame | None:
        """Leaves out each row that another of the batch's files has too. Returns None if no two files share a key."""
        rule = next(
            (rule for rule in self._rules(batch, rows) if not rule.batch_only and not rule.where), None
        )
        if rule is None or len(batch.objects) < 2 or self.target.write_mode.replaces_rows:
            return None
        key, file = [column(name) for name in rule.unique_columns], F.col(SOURCE_FILE)
        by_key = rows.where(is_complete(key)).groupBy(*key).agg((F.min(file) != F.max(file)).alias(_FLAG))
        if by_key.where(_FLAG).isEmpty():
            return None
        identical = Window.partitionBy(digest([*map(column, data_columns(rows)), *unread_texts(rows)]))
        is_first = ~is_complete([*key, file]) | (file == F.min(file).over(identical))
        return rows.withColumn(_FLAG, is_first).where(_FLAG).drop(_FLAG)

    def against_target(
        self, batch: Batch, rows: DataFrame, outcomes: Iterable[RuleOutcome] = ()
    ) -> tuple[DataFrame, OwnOutcomes]:
        """Returns the rows, with `REPEATS` if some have landed, and the outcomes of the rules that others break.

        In a merge, a row gives up its old values only if it lands. So another may take them only if no row stays
        behind, as one that failed among the batch's own `outcomes` would.
        """
        mode = self.target.write_mode
        if batch.is_late or (batch.backfill and not mode.sequence_by):  # any of its rows may be outdated
            return self._against_target(batch, rows, all_land=False)
        may_stay = batch.kind == "batch" and self.plan.on_failure == "quarantine" and mode.kind == "merge"
        if not may_stay or all(outcome.outcome == "Passed" for outcome in outcomes):
            flagged, broken = self._against_target(batch, rows, all_land=True)
            if not (may_stay and broken.outcomes):
                return flagged, broken
        return self._against_target(batch, rows, all_land=False)

    def _against_target(
        self, batch: Batch, rows: DataFrame, *, all_land: bool
    ) -> tuple[DataFrame, OwnOutcomes]:
        taken = []
        for rule in self._rules(batch, rows):
            landed = self.target.read_near(rows, rule.unique_columns[0])
            if landed and (matched := self._with_landed_rows(rule, batch, rows, landed, all_land)):
                is_same = F.coalesce(
                    F.array_contains(_LANDED, self._as_stored(rows, landed.schema)), F.lit(False)
                )
                flags = {
                    f"dqgate_taken_{rule.id}": F.col(_LANDED).isNotNull(),
                    REPEATS: is_repeat(rows) | is_same,
                }
                # Every later step would join them again.
                rows = matched.withColumns(flags).drop(_VALUE, _LANDED).persist()
                taken.append(rule)
        conditions = {rule: F.col(f"dqgate_taken_{rule.id}") & ~F.col(REPEATS) for rule in taken}
        counts = rows.agg(*map(F.count_if, conditions.values())).collect()[0] if taken else ()
        failures = {
            rule: FailingRows(conditions[rule], count)
            for rule, count in zip(taken, counts, strict=True)
            if count
        }
        outcomes = [
            RuleOutcome(
                rule.text,
                "Failed",
                reason=f"{failing.rows} rows have a value that another row of the target has.",
            )
            for rule, failing in failures.items()
        ]
        return rows, OwnOutcomes(0, outcomes, failures)

    def quarantined_again(self, batch: Batch, stored: DataFrame, new: DataFrame) -> DataFrame:
        """Returns the quarantined rows that come again, as they were or, in a new version of their file, mended."""
        key, names = self.plan.primary_key, data_columns(new)
        if not (has_columns(stored, key) and has_columns(new, key)):
            return stored.limit(0)
        is_resent = F.col(SOURCE_FILE).isin(list(batch.resent))
        same_type = stored.select(column(key[0])).dtypes[0][1] == new.select(column(key[0])).dtypes[0][1]
        stored = stored.where(is_resent | F.expr(within_range(new, key[0]))) if same_type else stored
        new = new.withColumn(SOURCE_FILE, identity.file_of(new))
        holds_across_files = not any(rule.batch_only for rule in self.plan.rules if rule.is_primary_key)
        values = schema_alignment.texts_alike(stored, new, names)

        def identical(rows: DataFrame) -> Column:
            # Without a key, equal rows of two files are two rows.
            has_key = is_complete(texts(rows, key)) & F.lit(holds_across_files)
            return digest([F.when(~has_key, F.col(SOURCE_FILE)), *values(rows), *unread_texts(rows)])

        def same_key(rows: DataFrame) -> Column:
            # A table that is read whole has one version of a key, whichever predicate found the earlier one.
            origin = [] if batch.restates else [F.col(SOURCE_FILE)]
            return F.when(is_complete(texts(rows, key)), digest([*origin, *texts(rows, key)]))

        again = flag_recurring(stored, new, _FLAG, identical).where(_FLAG)
        if not batch.restates and (not batch.resent or self.target.write_mode.replaces_rows):
            return again
        keys = new.select(same_key(new).alias(_VALUE))
        mended = stored.withColumn(_VALUE, same_key(stored)).join(keys, _VALUE, "left_semi")
        return again.unionByName(mended, allowMissingColumns=True)

    def require_none_undone(
        self, batch: Batch, earlier: Mapping[str, SourceObject], stored: DataFrame, good: DataFrame
    ) -> None:
        """Raises if a file that mends its quarantined rows would also undo the changes of the files after it.

        Nothing tells such a file from the next `latest.csv`, which rightly does. With a sequence, it can undo only a
        delete that has the sequence of its row.

        :param earlier: By name, the landed version of each file that is sent again.
        """
        sequence = list(filter(None, [self.target.write_mode.sequence_by]))

        def keys(rows: DataFrame, *more: Column) -> DataFrame:
            return rows.select(digest(texts(rows, [*self.plan.primary_key, *sequence])).alias(_KEY), *more)

        contents = [file.content for file in earlier.values() if file.content]
        waiting = keys(stored.where(note(stored, FILE_HASH).isin(contents)), F.col(SOURCE_FILE))
        sent = keys(good, identity.file_of(good).alias(SOURCE_FILE), F.col(ARRIVAL))
        mending = sent.join(waiting, [_KEY, SOURCE_FILE], "left_semi").select(SOURCE_FILE, ARRIVAL).distinct()
        for uri, arrival in sorted(row for row in mending.collect() if row[0] in earlier):
            changes = sent.select(_KEY, ARRIVAL).where(F.lit(not sequence))
            if merged := self.target.merged_versions(good):
                changes = changes.union(keys(merged.where(DELETES) if sequence else merged, F.col(ARRIVAL)))
            # Files that are sent again together are one delivery, among which a key may move.
            of_others = ~F.regexp_replace(ARRIVAL, AROUND_URI, "").isin(list(earlier))
            between = changes.where(of_others & F.col(ARRIVAL).between(earlier[uri].arrival, arrival))
            if count := sent.where(F.col(SOURCE_FILE) == uri).join(between, _KEY, "left_semi").count():
                raise InputError(
                    f"{uri} mends rows in quarantine, but would also undo what later files did to {count} of its "
                    "keys. Have it sent without those. Or drop it with `dqgate discard --file`, correct the "
                    "quarantined rows and replay them. If it is the latest state, name it in a --backfill."
                )

    def quarantined_missing_from(self, table: str, stored: DataFrame, *frames: DataFrame) -> DataFrame | None:
        """Returns the rows that were quarantined from a table, under any predicate, whose key no frame has."""
        key, origin = self.plan.primary_key, F.col(SOURCE_FILE)
        is_own = (origin == table) | origin.startswith(f"{table} WHERE ")
        missing = stored.where(is_own & is_complete(texts(stored, key)))
        for rows in frames:
            keys = rows.select(digest(texts(rows, key)).alias(_KEY))
            missing = missing.join(keys, digest(texts(missing, key)) == F.col(_KEY), "left_anti")
        return None if missing.isEmpty() else missing

    def _rules(self, batch: Batch, rows: DataFrame) -> list[PlanRule]:
        """Returns the rules of uniqueness that the target can break, the primary key first."""
        mode, key = self.target.write_mode, {name.lower() for name in self.plan.primary_key}
        if batch.restates or (mode.kind == "overwrite_partitions" and not batch.is_late):
            return []  # the batch has all of its partitions' rows
        rules = (
            rule
            for rule in self.plan.rules
            if rule.unique_columns
            and has_columns(rows, rule.unique_columns)
            # Even a key that holds within a batch must not be doubled by a file that is sent again.
            and (not rule.batch_only or (rule.is_primary_key and batch.resent))
            and not (mode.kind == "merge" and key <= {name.lower() for name in rule.unique_columns})
        )
        return sorted(rules, key=lambda rule: not rule.is_primary_key)

    def _with_landed_rows(
        self, rule: PlanRule, batch: Batch, rows: DataFrame, landed: DataFrame, all_land: bool
    ) -> DataFrame | None:
        """Gives each row the target's rows with its value. Returns None if no row has any."""
        mode, names = self.target.write_mode, rule.unique_columns
        if not has_columns(landed, names):
            return None
        aligned = {
            name.lower(): part for name, part in schema_alignment.align(rows.schema, landed.schema).items()
        }
        own = [aligned[name.lower()].value for name in names]
        misfits = (misfit for name in names if (misfit := aligned[name.lower()].misfit) is not None)
        applies = is_complete(own) & ~any_of(misfits)
        if rule.batch_only:
            applies &= identity.is_from(rows, batch.resent) | F.col(SOURCE_FILE).isNull()
        if rule.where:
            try:
                landed, _ = landed.where(rule.where), rows.where(rule.where)
            except AnalysisException:  # Glue reports a filter that the batch cannot take
                return None
            applies &= F.expr(rule.where)

        landed = landed.where(within_range(rows.where(applies).select(own[0].alias(names[0])), names[0]))
        if landed.isEmpty():
            return None
        theirs = [column(name) for name in names]
        if mode.kind == "overwrite_partitions":
            partitioning = Partitioning(mode.partition_by)
            own, theirs = [*own, partitioning.values(rows)], [*theirs, partitioning.values(landed)]
        if mode.kind == "merge":
            landed = self._not_replaced(landed, rows, names, all_land)
        keyed = rows.withColumn(_VALUE, F.when(applies, as_one(own)))
        matches = landed.withColumn(_VALUE, as_one(theirs)).join(keyed.select(_VALUE), _VALUE, "left_semi")
        # Scattered values can be in any file. So only they are read at first, and whole rows only near a match.
        found = matches.select(column(names[0])).localCheckpoint()
        if found.isEmpty():
            return None
        versions = (
            matches.where(within_range(found, names[0]))
            .groupBy(_VALUE)
            .agg(
                F.collect_set(comparable(map(column, data_columns(landed)), data_of(landed).schema)).alias(
                    _LANDED
                )
            )
            .localCheckpoint()
        )
        return keyed.join(versions, _VALUE, "left")

    def _not_replaced(
        self, landed: DataFrame, rows: DataFrame, unique: Sequence[str], all_land: bool
    ) -> DataFrame:
        """Leaves out the landed rows whose unique values a merge's rows keep as their own, or surely give up."""
        key, sequence_by = self.plan.primary_key, self.target.write_mode.sequence_by
        is_ordered = sequence_by and has_columns(landed, [sequence_by]) and has_columns(rows, [sequence_by])
        sequence = column(str(sequence_by)) if is_ordered else F.lit(0)
        changes = rows.select(
            digest(texts(rows, key)).alias(_KEY),
            digest(texts(rows, unique)).alias(_VALUE),
            sequence.alias(_SEQUENCE),
        )
        keeps = digest(texts(landed, unique)) == F.col(_VALUE)
        gives_up = F.lit(all_land) & (sequence.isNull() | (sequence <= F.col(_SEQUENCE)))
        return landed.join(
            changes, (digest(texts(landed, key)) == F.col(_KEY)) & (keeps | gives_up), "left_anti"
        )

    def _as_stored(self, rows: DataFrame, table: StructType) -> Column:
        """Returns a row as the target would store it, or NULL if it has more to say than that."""
        table = StructType([field for field in table if not field.name.startswith("dqgate_")])
        aligned = schema_alignment.align(rows.schema, table).values()
        more = [part.misfit for part in aligned if part.misfit is not None]
        if not self.target.write_mode.ignores_new_columns:
            known = {name.lower() for name in table.names}
            typed = schema_alignment.typed_fields(data_of(rows).schema).names
            more += (column(name).isNotNull() for name in typed if name.lower() not in known)
        if self.plan.enforce and self.plan.on_failure not in ("continue", "halt_downstream"):
            more.append(has_unread_text(rows))  # the other actions load such a row as NULL
        return F.when(~any_of(more), comparable((part.value for part in aligned), table))
