"""Decides which objects make a run's batch."""

from __future__ import annotations

import logging

from dqgate_glue.arguments import Arguments
from dqgate_glue.commit import ledger_checks
from dqgate_glue.journal.records import Batch
from dqgate_glue.journal.store import Journal
from dqgate_glue.sources.base import BatchRequest, BatchSource, Selection
from dqgate_glue.targets.base import BatchTarget
from dqgate_runtime.gate.record import Run

log = logging.getLogger(__name__)


def select(
    arguments: Arguments, run: Run, journal: Journal, source: BatchSource, target: BatchTarget
) -> Selection:
    """Asks the source for what the run's arguments call for, and checks that the ledger can be trusted with it."""
    ledger, refused = journal.ledger, journal.refused()
    ledger_checks.require_same_hub(ledger, arguments.deployment)
    selection = source.select(
        BatchRequest(arguments.predicate, arguments.backfill, refused.objects if refused else ())
    )
    if selection.skipped is not None:
        log.info("Moving past what is in the source without loading it.")
        ledger.record_skipped(selection.skipped, run)
    if selection.objects:
        ledger_checks.require_current_ledger(
            ledger, target, arguments.deployment, is_read_whole=source.is_read_whole
        )
    return selection


def new_batch(selection: Selection, run: Run) -> Batch:
    return Batch(
        Batch.new_id(run),
        run,
        objects=selection.objects,
        rereads=selection.rereads,
        resent=selection.resent,
        previous_etags=selection.previous_etags,
        backlog=selection.backlog,
    )
