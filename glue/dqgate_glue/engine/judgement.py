"""Judges rows by a plan, and divides them into those that may land and those that may not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue import identity
from dqgate_glue.engine import own_rules
from dqgate_glue.engine.evaluator import GlueEvaluator, GlueOutcomes, Purpose
from dqgate_glue.engine.own_rules import OwnOutcomes
from dqgate_glue.engine.row_outcomes import RowOutcomes
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.frames import ARRIVAL, data_of
from dqgate_glue.matching import has_columns
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.verdict import RowCounts, RuleOutcome, Verdict, decide, quarantining_rules


@dataclass(frozen=True)
class RulesInForce:
    """What the steps of one of the job's runs share in order to judge rows."""

    plan: Plan
    references: Mapping[str, DataFrame]
    waived: Collection[str]
    evaluator: GlueEvaluator
    review_result: Callable[[Verdict, str], Mapping[str, Any]]
    """Takes a verdict and its batch's id, and returns what only Glue's stored result has."""
    write_mode: WriteMode

    def version_columns(self, rows: DataFrame) -> Sequence[str]:
        """Returns the columns that tell the versions of a key apart, which only a merge can take."""
        names = (ARRIVAL, self.write_mode.sequence_by) if self.write_mode.kind == "merge" else ()
        return [name for name in names if name and has_columns(rows, [name])]


@dataclass(frozen=True)
class Judgement:
    """A verdict, and the rows that it is about.

    The frames keep the `dqgate_` columns that the rows came with or gained. `frames.data_of` leaves those out.
    """

    verdict: Verdict
    rows: TypedRows
    row_outcomes: RowOutcomes
    quarantining: Sequence[PlanRule]
    """The rules whose failing rows are set aside, if the verdict splits the batch."""

    @property
    def good_rows(self) -> DataFrame:
        """The rows that may land."""
        if self.verdict.disposition == "split":
            return self.row_outcomes.passing(self.quarantining)
        return self.rows.frame if self.verdict.lands else self.rows.frame.limit(0)

    @property
    def bad_rows(self) -> DataFrame:
        """The rows that may not land, each with the rules that it broke: all of a batch that is refused."""
        if self.verdict.disposition == "split":
            return self.row_outcomes.failing(self.quarantining)
        everything = self.row_outcomes.everything()
        return everything.limit(0) if self.verdict.lands else everything

    @property
    def rows_failed(self) -> dict[str, int]:
        """How many rows broke each rule, by its id. That costs a pass, so it is empty unless there is a breach."""
        return self.row_outcomes.rows_failed() if self.verdict.status == "breached" else {}

    def files_at_fault(self, files: Sequence[str]) -> Sequence[str]:
        """Returns those of the batch's files that have breaching rows, or all if the breach cannot be narrowed down."""
        if self.verdict.status != "breached":
            return ()
        breaches = [result for result in self.verdict.results if result.breaches]
        if len(files) < 2 or not breaches or not all(result.names_rows for result in breaches):
            return files
        bad = self.row_outcomes.failing([result.rule for result in breaches])
        found = {uri for (uri,) in bad.select(identity.file_of(bad)).distinct().collect()}
        return [file for file in files if file in found] or files

    def unpersist(self) -> None:
        """Frees what judging has cached."""
        self.row_outcomes.unpersist()
        self.rows.frame.unpersist()


def judge(
    rows: DataFrame | TypedRows,
    plan: Plan,
    references: Mapping[str, DataFrame],
    waived: Collection[str],
    *,
    evaluator: GlueEvaluator,
    version_columns: Sequence[str] = (),
) -> Judgement:
    """Gives the rows their declared types, evaluates every rule, and decides.

    :param references: The datasets that rules name, by alias.
    :param waived: The ids of the rules whose failure does not count.
    :param version_columns: For change data, the columns that tell the versions of one primary key apart.
    """
    typed = rows if isinstance(rows, TypedRows) else TypedRows.of(rows, plan)
    evaluated = evaluate(typed, references, evaluator=evaluator, version_columns=version_columns)
    return conclude(typed, evaluated, waived)


def conclude(typed: TypedRows, evaluated: RowOutcomes, waived: Collection[str]) -> Judgement:
    """Decides on rows whose rules have been evaluated."""
    plan = typed.plan
    quarantining = quarantining_rules(plan, evaluated.outcomes, waived=waived)
    counts = RowCounts(evaluated.total, evaluated.count_failing(quarantining))
    return Judgement(decide(plan, evaluated.outcomes, counts, waived=waived), typed, evaluated, quarantining)


def evaluate(
    rows: TypedRows,
    references: Mapping[str, DataFrame],
    *,
    evaluator: GlueEvaluator,
    version_columns: Sequence[str] = (),
    purpose: Purpose = "batch",
    also_marking: Collection[PlanRule] = (),
) -> RowOutcomes:
    """Evaluates the rules whose scope is the batch, without deciding.

    :param also_marking: Rules that mark the rows which break them even if they pass.
    """
    plan, frame = rows.plan, rows.frame
    # Glue finds the files of a rule without a path by reading them, so then it must come before the cache.
    if not plan.infers_files:
        _ = rows.own_outcomes
    rules = [rule for rule in plan.rules if rule.kind == "dqdl" and rule.scope == "batch"]
    needed = _absent_and_needed(rules, rows)
    without_rows = own_rules.rules_with_no_rows(_shown_to_glue(frame, rows, needed), rules)
    versioned = own_rules.uniqueness_rules(frame, rules, plan.primary_key) if version_columns else []
    sent = [rule for rule in rules if rule not in without_rows and rule not in versioned]

    def ask_glue(asked: Sequence[PlanRule], added: Sequence[str], why: Purpose) -> GlueOutcomes:
        data = _shown_to_glue(frame, rows, added)
        return evaluator.evaluate(data, plan, asked, references, why)

    added = _absent_and_needed(sent, rows)
    apart = [rule for rule in sent if added and rule.about_schema]
    of_glue = ask_glue([rule for rule in sent if rule not in apart], added, purpose)
    if apart:
        of_glue = replace(of_glue, outcomes=[*of_glue.outcomes, *ask_glue(apart, (), "schema").outcomes])

    own = rows.own_outcomes | OwnOutcomes(0, [RuleOutcome(rule.text, "Passed") for rule in without_rows])
    if versioned:
        own |= own_rules.uniqueness_across_versions(frame, versioned, plan, version_columns)
    return RowOutcomes(plan, frame, of_glue, own, also=also_marking)


def evaluate_table(
    table: DataFrame, plan: Plan, references: Mapping[str, DataFrame], *, evaluator: GlueEvaluator
) -> list[RuleOutcome]:
    """Evaluates the rules with `scope: table`."""
    rules = [rule for rule in plan.rules if rule.scope == "table"]
    without_rows = own_rules.rules_with_no_rows(table, rules)
    sent = [rule for rule in rules if rule not in without_rows]
    of_glue = evaluator.evaluate(data_of(table), plan, sent, references, "table")
    return [*of_glue.outcomes, *(RuleOutcome(rule.text, "Passed") for rule in without_rows)]


def _absent_and_needed(rules: Sequence[PlanRule], rows: TypedRows) -> list[str]:
    """Returns the absent columns that these rules or the analyzers read. A rule about the schema needs none."""
    read = (name for rule in rules if not rule.about_schema for name in rule.columns)
    needed = {name.lower() for name in (*read, *rows.plan.analyzed_columns)}
    return [name for name in rows.absent if name.lower() in needed]


def _shown_to_glue(frame: DataFrame, rows: TypedRows, added: Sequence[str]) -> DataFrame:
    """Returns the data's own columns, and of the absent ones only `added`, as NULLs."""
    data = data_of(frame)
    own = data.drop(*rows.absent)
    if not own.columns:  # Glue needs some column, even of a batch that has none
        return data
    types = rows.plan.column_types
    return own.select("*", *(F.lit(None).cast(types.get(name, "string")).alias(name) for name in added))
