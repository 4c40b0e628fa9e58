"""Holds the rules about columns for each of a batch's files.

A batch has every column that any of its files has, so a good file would hide what another lacks. A file can lack
only a column in which all its rows are NULL, so only such files are looked at again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyspark.sql import functions as F

from dqgate_glue import identity
from dqgate_glue.commands.batch_reader import BatchReader
from dqgate_glue.engine.judgement import RulesInForce
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.frames import SOURCE_FILE, any_of, column, data_columns
from dqgate_glue.journal.records import Batch
from dqgate_glue.objects import SourceObject
from dqgate_runtime import own_rules
from dqgate_runtime.plan import PlanRule
from dqgate_runtime.verdict import RuleOutcome


def outcomes_of_files(
    batch: Batch, rows: TypedRows, reader: BatchReader, rules: RulesInForce
) -> Iterator[RuleOutcome]:
    """Yields the outcome of each rule that one of the files would fail by itself."""
    plan = rows.plan
    of_folders = {key.lower() for file in batch.objects for key in file.partition}
    present = [name for name in data_columns(rows.frame) if name not in rows.absent]
    own = [name for name in present if name.lower() not in of_folders]
    lists_columns = any(
        name.lower() not in of_folders for name in (*plan.column_types, *plan.optional_columns)
    )
    named = [name for name in own if plan.names_column(name)] if lists_columns else own
    if own and not named:
        yield own_rules.foreign_file(batch.objects[0].uri)
        return
    if len(batch.objects) < 2 or not own:
        return

    about_schema = [rule for rule in plan.rules if rule.about_schema and rule.scope == "batch"]
    has_header = reader.source.layout.format != "json"
    required = [
        rule
        for rule in plan.rules
        if has_header
        and rule.kind == "type"
        and rule.column in own
        and rule.column not in plan.optional_columns
    ]
    watched = [name for name in own if any(_depends_on(rule, name) for rule in (*about_schema, *required))]
    # One at a time, or a file that has a column with no value would hide another that lacks it.
    alike: dict[frozenset[str], list[SourceObject]] = {}
    for file in _files_with_empty_columns(batch, rows, named, watched):
        alike.setdefault(frozenset(map(str.lower, reader.columns_of([file]))) - of_folders, []).append(file)
    for theirs, files in alike.items():
        lacking = [name for name in own if name.lower() not in theirs]
        if not theirs or not lacking:
            continue
        if lists_columns and set(named) <= set(lacking):
            yield own_rules.foreign_file(files[0].uri)
        for rule in required:
            if rule.column in lacking:
                yield own_rules.missing_from_file(rule, files[0].uri)
        their_rows = rows.frame.where(identity.is_from(rows.frame, [file.uri for file in files]))
        shown = their_rows.select(*(column(name) for name in present if name not in lacking))
        for outcome in rules.evaluator.evaluate(
            shown, plan, about_schema, rules.references, "schema"
        ).outcomes:
            if outcome.outcome != "Passed":
                yield RuleOutcome(outcome.rule, outcome.outcome, reason=f"{files[0].uri}: {outcome.reason}")


def _files_with_empty_columns(
    batch: Batch, rows: TypedRows, named: Sequence[str], watched: Sequence[str]
) -> list[SourceObject]:
    """Finds the files in which a watched column is NULL throughout, or all the named ones are."""
    has_values = [
        any_of(column(name).isNotNull() for name in named),
        *(column(name).isNotNull() for name in watched),
    ]
    # Where a transform has dropped the file's name, any NULL may be from a file that lacks the column.
    filled = (F.when(F.col(SOURCE_FILE).isNull(), F.min(one)).otherwise(F.max(one)) for one in has_values)
    by_file = rows.frame.groupBy(SOURCE_FILE).agg(F.array(*filled).alias("filled"))
    suspects = by_file.where(F.array_contains("filled", False)).select(identity.file_of(by_file))
    uris = {uri for (uri,) in suspects.collect()}
    return [file for file in batch.objects if file.uri in uris or None in uris]


def _depends_on(rule: PlanRule, name: str) -> bool:
    names_its_column = rule.kind == "type" or rule.text.startswith("ColumnExists")
    return not names_its_column or rule.reads(name)
