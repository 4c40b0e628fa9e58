"""Tells the hub what a run has seen, so that it starts no other until something changes."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from dqgate_glue.deployment import Deployment, IcebergTargetSettings, TableSourceSettings
from dqgate_glue.failures import tolerated
from dqgate_glue.sources.prefix import FULL_LISTING_INTERVAL
from dqgate_glue.targets.s3 import SCHEMA_FILE
from dqgate_runtime.aws import Clients
from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import Run
from dqgate_runtime.idle import IdleNote, Place, Sighting
from dqgate_runtime.plan import Plan

LONGEST_REST = timedelta(days=7)
DAILY_REST = timedelta(hours=23)
"""For a job with daily work: row retention, or a refusal to try again."""

_READS_MORE_THAN_ROWS = re.compile(r"\b(File[A-Z]\w+|DataFreshness)\b")


class SourceSighting:
    """The source as it was before the run selected its batch. Whatever came later counts as a change."""

    def __init__(self, clients: Clients, gate: Gate, run: Run, deployment: Deployment, plan: Plan) -> None:
        self._clients, self._gate, self._run = clients, gate, run
        self._deployment, self._plan = deployment, plan
        self._source, self._version = self._place(), None
        self._waived = tuple(sorted(gate.record().waived(gate.clock())))
        with tolerated("note the source's version"):
            self._version = self._source.version(clients) if self._source else None

    def leave_note(self, *, is_refused: bool, listed_at: datetime | None) -> None:
        """Stores the note, once the run has done all its work. `listed_at` is the last full listing."""
        deployment = self._deployment
        if not (self._source and self._version):
            return
        # A refused file can be mended under a date that the hub would not list.
        if is_refused and (self._source.start_after or self._may_pass_later()):
            return
        has_daily_work = is_refused or deployment.row_retention_days
        until = self._run.started_at + (DAILY_REST if has_daily_work else LONGEST_REST)
        if self._source.start_after and listed_at:
            until = min(until, listed_at + FULL_LISTING_INTERVAL)
        with tolerated("tell the hub that there is nothing left to do"):
            source = Sighting(self._source, self._version)
            IdleNote(self._run.id, until, source, self._sight_target(), self._waived).save(self._gate)

    def _sight_target(self) -> tuple[Sighting, ...]:
        """Looks at the file by which the job knows that its target is there, and at a table's catalog entry."""
        target, clients = self._deployment.target, self._clients
        if not isinstance(target, IcebergTargetSettings):
            return (Sighting.of(Place(target.uri + SCHEMA_FILE), clients),)
        table = Sighting.of(Place(self._deployment.subject), clients)
        if not (table.version and table.version.startswith("s3://")):
            return (table,)
        return table, Sighting.of(Place(table.version), clients)  # the version is its metadata file

    def _place(self) -> Place | None:
        source = self._deployment.source
        if isinstance(source, TableSourceSettings):
            selects_by_the_clock = predicates.moves_with_time(source.predicate)
            return None if selects_by_the_clock else Place(f"{source.database}.{source.table}")
        since = self._run.started_at - timedelta(hours=source.lookback_hours)
        return Place(source.uri, since.strftime(source.date_prefix) if source.date_prefix else "")

    def _may_pass_later(self) -> bool:
        """Tells whether the verdict on the same files depends on more than them, the target and the contract."""
        rules = [text for rule in self._plan.all_rules for text in (rule.text, rule.fails_when) if text]
        return bool(
            self._deployment.references
            or self._deployment.transform
            or any(map(_READS_MORE_THAN_ROWS.search, rules))
            or any(map(predicates.moves_with_time, rules))
            # DQDL has its SQL in double quotes, where a predicate has only text.
            or any(predicates.moves_with_time(part) for text in rules for part in text.split('"'))
        )
