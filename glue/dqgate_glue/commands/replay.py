"""Judges the quarantined rows by the contract as it is now. Those that pass land, and the rest stay."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pyspark.sql import functions as F

from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.commit.keys import Keys
from dqgate_glue.commit.loader import Loader, SortedRows, write_attempts
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.engine import judgement
from dqgate_glue.engine.judgement import RulesInForce
from dqgate_glue.engine.row_outcomes import RowOutcomes
from dqgate_glue.errors import OrderRefused
from dqgate_glue.frames import ARRIVAL, column, data_columns, note
from dqgate_glue.journal.records import Batch
from dqgate_glue.tables.holding import filled_columns
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.tables.row_tables import BATCH_ID, RECORDED_AT
from dqgate_runtime.gate.record import Command
from dqgate_runtime.plan import Plan, PlanRule
from dqgate_runtime.verdict import decide


def replay(
    command: Command,
    committer: Committer,
    quarantine: Quarantine,
    reader: BatchReader,
    rules: RulesInForce,
    keys: Keys,
    loader: Loader,
) -> None:
    if rules.plan.table_ruleset:
        raise OrderRefused("A replay cannot uphold rules with `scope: table`, which this contract now has.")
    batch = Batch(
        Batch.new_id(committer.run), committer.run, "replay", command=command, rows_total=0, rows_loaded=0
    )
    committer.progress.begin("reading the quarantine")
    stored = quarantine.waiting()
    if stored and command.batch_id:
        stored = stored.where(F.col(BATCH_ID) == command.batch_id)
    if stored is None or stored.isEmpty():
        committer.commit(batch)
        return

    # A row that has no file's time is ordered by its batch.
    stored = stored.withColumn(
        ARRIVAL, F.coalesce(note(stored, ARRIVAL), F.date_format(RECORDED_AT, "yyyyMMdd't'HHmmssSSSSSS"))
    )
    plan = _row_rules_of(rules.plan)
    rows = reader.read_stored(stored, plan)
    committer.progress.begin("evaluating the rules")
    # A replay has no history, and with none a dynamic threshold is zero and lets every row through.
    dynamic = [
        rule
        for rule in plan.rules
        if rule.dynamic and rule.severity != "warn" and rule.id not in rules.waived
    ]
    evaluated = judgement.evaluate(
        rows,
        rules.references,
        evaluator=rules.evaluator,
        version_columns=rules.version_columns(rows.frame),
        purpose="replay",
        also_marking=dynamic,
    )
    batch = replace(batch, rows_total=evaluated.total)
    committer.begin(batch)
    for _ in write_attempts():
        frame, of_target = keys.against_target(batch, rows.frame, evaluated.outcomes)
        outcomes = evaluated.extended(frame, of_target)
        broken = [*_breached(plan, outcomes, rules.waived), *dynamic]
        staying = outcomes.count_failing_any(broken)
        passing = outcomes.passing(broken)
        # The table has the columns of every batch that it has seen, and the target must not gain those of others.
        unused = set(data_columns(passing)) - {*filled_columns(passing)[1], *reader.needed_columns}
        passing = passing.select(*(column(name) for name in passing.columns if name not in unused))
        if loader.land(
            batch, SortedRows(frame, passing, evaluated.total - staying, None, staying, from_source=False)
        ):
            return


def _breached(plan: Plan, outcomes: RowOutcomes, waived: Collection[str]) -> Sequence[PlanRule]:
    breaches = [
        result for result in decide(plan, outcomes.outcomes, waived=waived).results if result.breaches
    ]
    for result in breaches:
        if not result.names_rows or not outcomes.rows_failed().get(result.rule.id):
            raise OrderRefused(f"No row was replayed, as this rule failed and named none: {result.rule.text}")
    return [result.rule for result in breaches]


def _row_rules_of(plan: Plan) -> Plan:
    # What is promised of a whole batch (its size, its mean, its files, its score) says nothing of its rejects.
    rules = tuple(rule for rule in plan.rules if rule.row_level)
    return replace(plan, rules=rules, min_score=None, infers_files=False)
