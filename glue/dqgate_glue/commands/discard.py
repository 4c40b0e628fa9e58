"""Drops a refused batch, single files or all that waits, so that no run takes them. The source keeps them."""

from __future__ import annotations

from dataclasses import replace

from dqgate_glue.commands.refused_batch import RefusedRows
from dqgate_glue.commit.protocol import Committer
from dqgate_glue.errors import OrderRefused
from dqgate_glue.journal.records import Batch
from dqgate_glue.journal.store import Journal
from dqgate_glue.objects import SourceObject
from dqgate_glue.sources.base import BatchSource
from dqgate_runtime.gate.record import Command


def discard_batch(refused: RefusedRows, committer: Committer) -> None:
    committer.finish(committer.decide(replace(refused.batch, branch=None)))


def discard_files(command: Command, source: BatchSource, committer: Committer) -> None:
    """Drops files without reading them. The rest of a refused batch stays refused."""
    files = _versions(command.files, source, committer.journal)
    batch = Batch(
        Batch.new_id(committer.run), committer.run, "discard", objects=files, command=command, rows_loaded=0
    )
    refused = committer.journal.refused()
    if refused and refused.uris <= batch.uris:
        batch = replace(batch, id=refused.id, summary=refused.summary, backlog=refused.backlog)
    else:
        batch = replace(batch, settles_refusal=False)
    committer.finish(committer.decide(batch))


def discard_waiting(command: Command, source: BatchSource, committer: Committer) -> None:
    """Counts all that is now in the source as landed, which also mends a ledger that was lost."""
    if refused := committer.journal.refused():
        raise OrderRefused(
            f"Batch {refused.id} is refused, and would be skipped. Release or discard it first."
        )
    waiting = list(source.waiting())
    committer.gate.require_lease(committer.run)
    committer.journal.ledger.record_skipped(waiting, committer.run)
    note = "Dropped all that waited in the source." if waiting else "Nothing waited in the source."
    committer.gate.complete_command(committer.run, command, note=note)


def _versions(uris: tuple[str, ...], source: BatchSource, journal: Journal) -> tuple[SourceObject, ...]:
    """Returns each file as it is in the source, or if it has gone, as it was when its rows were refused."""
    refused = journal.refused()
    held = {file.uri: file for batch in (*journal.held(), refused) if batch for file in batch.objects}
    landed = journal.ledger.look_up("landed", uris)
    files = []
    for uri in dict.fromkeys(uris):
        file = source.find(uri) or held.get(uri)
        if file is None:
            raise OrderRefused(
                f"{uri} is not a file of the source, {source.layout.root}. Nothing was discarded."
            )
        if landed.get(uri) == file.etag:
            raise OrderRefused(
                f"{uri} has landed already, and a discard does not change the target. Nothing was discarded."
            )
        files.append(file)
    return tuple(files)
