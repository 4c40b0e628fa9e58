"""Makes sure that the ledger and the target agree before the ledger decides what is new."""

from __future__ import annotations

import logging
from pathlib import PurePosixPath

from dqgate_glue.deployment import Deployment
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import Batch
from dqgate_glue.journal.store import Journal
from dqgate_glue.sources.base import BatchSource
from dqgate_glue.tables.quarantine import Quarantine
from dqgate_glue.targets.base import BatchTarget
from dqgate_runtime.errors import InputError

log = logging.getLogger(__name__)


def require_same_hub(ledger: Ledger, deployment: Deployment) -> None:
    """Refuses a ledger whose verdicts are in another gate table, as when a new hub takes over the old one's bucket."""
    if ledger.head.gate_table not in (None, deployment.gate_table):
        raise _must_migrate(
            f"another hub (gate table {ledger.head.gate_table})", deployment.gate_id, deployment
        )


def require_current_ledger(
    ledger: Ledger, target: BatchTarget, deployment: Deployment, *, is_read_whole: bool
) -> None:
    """Refuses to go on if the target has had a load from this source that the ledger does not know of."""
    last_load, known_until = target.last_load(), ledger.head.known_until
    if last_load is None or (known_until and known_until >= last_load.at):
        return
    if last_load.journal != deployment.own_uri:
        old_gate_id = PurePosixPath(last_load.journal).name
        other = "another hub" if old_gate_id == deployment.gate_id else "another gate"
        raise _must_migrate(other, old_gate_id, deployment)
    if not is_read_whole:
        raise InputError(
            "The target has rows from this source that this job's ledger does not know of, so it would load them "
            f"again. Restore {ledger.uri}, or skip all that is now in the source with "
            f'dqgate discard {deployment.gate_id} --waiting --reason "..."'
        )


def reopen_rolled_back(
    journal: Journal, source: BatchSource, target: BatchTarget, quarantine: Quarantine
) -> None:
    """Lets the rows of each batch that was rolled back out of the target wait to be loaded again."""
    commits = journal.ledger.head.commits
    undone = target.rolled_back(commits)
    if not undone:
        return
    loaded_since: set[str] = set()
    for commit in reversed(commits[commits.index(undone[0]) :]):
        batch = journal.finished(commit.id)
        if batch is None:
            continue
        if commit not in undone:
            loaded_since |= batch.uris
            continue
        log.warning("Batch %s was rolled back out of the target. Its rows wait to be loaded again.", batch.id)
        target.undo(batch)
        _reopen(batch, source, quarantine)
        previous = {uri: batch.previous_etags.get(uri) for uri in batch.uris - loaded_since}
        journal.ledger.record_rollback(batch.id, previous)


def _reopen(batch: Batch, source: BatchSource, quarantine: Quarantine) -> None:
    if batch.kind == "replay" and not quarantine.restore_replayed(batch):
        log.warning(
            "Only the latest replay's rows are kept, so those of batch %s cannot be put back.", batch.id
        )
    gone = source.changed(batch.objects)
    if gone:
        log.warning("%d of its files have changed or gone, such as %s.", len(gone), gone[0])
    # Files that are judged again will bring their bad rows again.
    quarantine.undo(batch, only_files=batch.uris.difference(gone) if gone else None)


def _must_migrate(other: str, old_gate_id: str, deployment: Deployment) -> InputError:
    return InputError(
        f"This source was last loaded into the target under {other}, which has its verdicts and its ledger. "
        f"Carry them over with: dqgate migrate {old_gate_id} {deployment.gate_id}"
    )
