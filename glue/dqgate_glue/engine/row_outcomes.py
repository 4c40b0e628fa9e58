"""Finds which rows broke which rules.

Glue returns its own copy of the rows, by way of a DynamicFrame, with its outcomes attached. That copy
never lands. A row's outcomes depend on its values alone, so they are joined back to the job's rows by
a fingerprint of those values. Thus Glue sees no column of ours (`ColumnCount` and `SchemaMatch` would),
and what lands has not been through any conversion of Glue's.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dqgate_glue.engine.evaluator import GlueOutcomes, as_glue_has_it
from dqgate_glue.engine.own_rules import OwnOutcomes
from dqgate_glue.formats.conversion import is_nested
from dqgate_glue.frames import FAILED_RULES, column, data_of, literal
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.plan import Plan, PlanRule

_FINGERPRINT = "dqgate_fingerprint"
_PRINTED = "dqgate_printed"
_OF_GLUE = "dqgate_of_glue"
_ANY_RULE = ""
# Marks up to this size are sent to every executor, which spares a shuffle of the batch.
_MAX_BROADCAST_BYTES = 64 * 1024 * 1024
_BYTES_PER_MARK = 64


@dataclass(frozen=True)
class _Marks:
    frame: DataFrame
    """Each fingerprint of failing rows, with the rules as Glue printed them."""
    rows: int
    rows_by_rule: dict[str, int]
    """By printed text."""

    @property
    def size(self) -> int:
        return self.rows * _BYTES_PER_MARK + sum(len(text) * rows for text, rows in self.rows_by_rule.items())


class RowOutcomes:
    """The outcome of each rule on a batch, and the rows that broke it.

    Only a failed rule, or one in `also`, marks rows: the NULLs under a threshold that passes are no fault.
    """

    def __init__(
        self,
        plan: Plan,
        rows: DataFrame,
        of_glue: GlueOutcomes,
        own: OwnOutcomes,
        also: Collection[PlanRule] = (),
    ) -> None:
        self._plan = plan
        self._rows = rows
        self._of_glue = of_glue
        self._own = own
        self.total = own.total
        self.outcomes = [*of_glue.outcomes, *own.outcomes]
        self.glue_was_asked = of_glue.row_outcomes is not None
        self._cached: list[DataFrame] = []
        failed = [outcome.rule for outcome in of_glue.outcomes if outcome.outcome == "Failed"]
        self._marking = {*also, *(rule for text in failed for rule in plan.rules_for(text) if rule.row_level)}
        # Two rows that share a fingerprint by chance fail this run, and not the next.
        self._salt = secrets.token_hex(4)

    def extended(self, rows: DataFrame, more: OwnOutcomes) -> RowOutcomes:
        """Adds outcomes that were found later. `rows` are the same rows, with any columns that those need."""
        return RowOutcomes(self._plan, rows, self._of_glue, self._own | more, self._marking)

    def everything(self) -> DataFrame:
        """Returns every row, with the rules that it broke in `FAILED_RULES`."""
        return self._labelled.drop(_OF_GLUE)

    def passing(self, rules: Collection[PlanRule]) -> DataFrame:
        return self.everything().where(~_breaks(rules)).drop(FAILED_RULES) if rules else self._rows

    def failing(self, rules: Collection[PlanRule]) -> DataFrame:
        return self._flagged.where(_breaks(rules)).drop(_OF_GLUE)

    def rows_failed(self) -> dict[str, int]:
        """Returns how many rows broke each rule, by the rule's id."""
        marked = self._marks.rows_by_rule if self._marks else {}
        of_glue = {rule.id: rows for text, rows in marked.items() for rule in self._marked_by(text)}
        own = self._own.failures.items()
        return of_glue | {rule.id: max(failing.rows, of_glue.get(rule.id, 0)) for rule, failing in own}

    def count_failing_any(self, rules: Collection[PlanRule]) -> int:
        """Counts the rows that broke any of the rules, and checks that they are the ones that Glue marked."""
        if not rules or (self._marks is None and not self._own.failures):
            return 0
        found, failing = self._flagged.agg(F.count(_OF_GLUE), F.count_if(_breaks(rules))).collect()[0]
        expected = self._marks.rows if self._marks else 0
        if found != expected:
            raise UnfinishedError(
                f"Glue marked {expected} rows as failed, and {found} rows of the batch match them. "
                "A transform or a rule that gives other results each time it runs can cause this."
            )
        return int(failing)

    def count_failing(self, rules: Collection[PlanRule]) -> int:
        """Counts the rows to set aside: none if one of the rules marks no row, since then that mends nothing."""
        named = self.rows_failed() if rules else {}
        return self.count_failing_any(rules) if all(rule.id in named for rule in rules) else 0

    def unpersist(self) -> None:
        for frame in self._cached:
            frame.unpersist()

    def _persisted(self, frame: DataFrame) -> DataFrame:
        self._cached.append(frame.persist())
        return frame

    @cached_property
    def _flagged(self) -> DataFrame:
        return self._persisted(self._labelled.where(F.col(_OF_GLUE).isNotNull() | (F.size(FAILED_RULES) > 0)))

    @cached_property
    def _labelled(self) -> DataFrame:
        none = F.array().cast("array<string>")
        broken = [F.when(failing.condition, F.lit(rule.text)) for rule, failing in self._own.failures.items()]
        own = F.array_compact(F.array(*broken)) if broken else none
        if self._marks is None:
            return self._rows.withColumns({_OF_GLUE: F.lit(None).cast("array<string>"), FAILED_RULES: own})
        rules = {text: [rule.text for rule in self._marked_by(text)] for text in self._marks.rows_by_rule}
        known = literal(rules, "map<string,array<string>>")
        texts = F.array_distinct(F.flatten(F.transform(_PRINTED, lambda printed: known[printed])))
        marks = self._marks.frame.select(_FINGERPRINT, texts.alias(_OF_GLUE))
        marks = F.broadcast(marks) if self._marks.size <= _MAX_BROADCAST_BYTES else marks
        joined = self._rows.select("*", self._fingerprint(self._rows)).join(marks, _FINGERPRINT, "left")
        of_glue = F.coalesce(_OF_GLUE, none)
        return joined.drop(_FINGERPRINT).withColumn(
            FAILED_RULES, F.array_union(of_glue, own) if broken else of_glue
        )

    @cached_property
    def _marks(self) -> _Marks | None:
        if not self._marking or self._of_glue.row_outcomes is None:
            return None
        outcomes = self._of_glue.row_outcomes()
        if "DataQualityRulesFail" not in outcomes.columns:  # a DynamicFrame of no rows has no columns
            return None
        others = [outcome.rule for outcome in self._of_glue.outcomes if not self._marked_by(outcome.rule)]
        # Spark would copy the rules' expressions into each filter below, but cannot push one through explode.
        once = F.explode(F.array(F.col("DataQualityRulesFail").cast("array<string>"))).alias(_PRINTED)
        failing = outcomes.select("*", once).where(F.size(_PRINTED) > 0)
        printed = F.array_except(_PRINTED, literal(others, "array<string>")).alias(_PRINTED)
        frame = self._persisted(
            failing.select(self._fingerprint(outcomes), printed)
            .where(F.size(_PRINTED) > 0)
            .groupBy(_FINGERPRINT, _PRINTED)
            .count()
        )
        each = frame.select(F.explode(F.array_append(_PRINTED, _ANY_RULE)).alias(_PRINTED), "count")
        counts = {row[0]: row[1] for row in each.groupBy(_PRINTED).sum("count").collect()}
        return _Marks(frame, counts.pop(_ANY_RULE), counts) if counts else None

    def _marked_by(self, printed: str) -> list[PlanRule]:
        return [rule for rule in self._plan.rules_for(printed) if rule in self._marking]

    def _fingerprint(self, frame: DataFrame) -> Column:
        """Hashes the columns that DQDL can see. `count_failing_any` would notice a collision."""
        parts = [F.lit(self._salt)]
        for field in data_of(self._rows).schema.fields:
            if not is_nested(field.dataType):
                value = column(field.name) if field.name in frame.columns else F.lit(None)
                value = value.cast(as_glue_has_it(field.dataType))
                parts += [value, value.isNull()]  # the hash skips a NULL, which would let values shift
        return F.xxhash64(*parts).alias(_FINGERPRINT)


def _breaks(rules: Collection[PlanRule]) -> Column:
    return F.arrays_overlap(FAILED_RULES, literal([rule.text for rule in rules], "array<string>"))
