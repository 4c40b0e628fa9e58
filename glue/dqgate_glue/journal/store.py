"""Reads and writes a contract's batch records."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any, TypeVar

from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import (
    JOURNAL_FORMAT,
    Batch,
    BatchDetails,
    FailedFiles,
    HeldBatch,
    HeldBatches,
    LastUpkeep,
    Migrations,
)
from dqgate_glue.objects import ObjectStore
from dqgate_runtime import codec

T = TypeVar("T")

_CLOCK_SKEW = timedelta(minutes=15)


class Journal:
    """The records under one prefix. Only the run that holds the gate's lease writes, so plain writes are enough."""

    def __init__(self, store: ObjectStore, uri: str, gate_table: str | None = None) -> None:
        self._store = store
        self.uri = uri
        self.ledger = Ledger(store, uri, gate_table)
        self._known: dict[str, Any] = {}

    def pending(self) -> Batch | None:
        return self._load(Batch, "pending.json")

    def save_pending(self, batch: Batch) -> None:
        self._save("pending.json", batch)

    def clear_pending(self) -> None:
        self._save("pending.json", None)
        self._save("report.json", None)

    def report(self) -> BatchDetails | None:
        return self._load(BatchDetails, "report.json")

    def save_report(self, report: BatchDetails) -> None:
        self._save("report.json", report)

    def finished(self, batch_id: str) -> Batch | None:
        return self._load(Batch, f"batches/{batch_id}.json")

    def save_finished(self, batch: Batch) -> None:
        self._save(f"batches/{batch.id}.json", batch)

    def landed_from(self, moment: datetime) -> list[Batch]:
        """Returns the batches that have landed since a time, and at least one verdict's before it. Oldest first."""
        folder, found = f"{self.uri}batches/", []
        has_earlier = False
        for record in sorted(self._store.under(folder), key=lambda file: file.arrival_order, reverse=True):
            if has_earlier and record.modified_at and record.modified_at < moment - _CLOCK_SKEW:
                break
            batch = self._load(Batch, record.uri.removeprefix(self.uri))
            if batch and batch.state == "landed" and batch.kind != "rollback":
                found.append(batch)
                has_earlier = has_earlier or (batch.landed_at < moment and not batch.is_late)
        return sorted(found, key=lambda batch: batch.landed_at)

    def copy_finished_from(self, other: Journal) -> None:
        def copy(uri: str) -> None:
            self._store.put(self.uri + uri.removeprefix(other.uri), self._store.get(uri) or b"")

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(copy, (record.uri for record in self._store.under(f"{other.uri}batches/"))))
        self._known.clear()

    def refused(self) -> Batch | None:
        return self._load(Batch, "refused.json")

    def set_refused(self, batch: Batch | None) -> None:
        self._save("refused.json", batch)

    def failed(self) -> FailedFiles:
        return self._load(FailedFiles, "failed.json") or FailedFiles()

    def set_failed(self, files: FailedFiles) -> None:
        self._save("failed.json", files if files.objects or files.unreadable else None)

    def held(self) -> tuple[HeldBatch, ...]:
        """Returns what is left of earlier refused batches, oldest first."""
        return (self._load(HeldBatches, "held.json") or HeldBatches()).batches

    def set_held(self, batches: Sequence[HeldBatch]) -> None:
        self._save("held.json", HeldBatches(tuple(batches)) if batches else None)

    def migrations(self) -> Migrations:
        return self._load(Migrations, "migrations.json") or Migrations()

    def save_migrations(self, migrations: Migrations) -> None:
        self._save("migrations.json", migrations)

    def last_upkeep(self) -> datetime | None:
        upkeep = self._load(LastUpkeep, "upkeep.json")
        return upkeep.at if upkeep else None

    def save_upkeep(self, at: datetime) -> None:
        self._save("upkeep.json", LastUpkeep(at))

    def save_error(self, run_id: str, error: Exception) -> str:
        """Saves an error's full text, which can quote rows, and returns its URI."""
        uri = f"{self.uri}errors/{run_id}.txt"
        self._store.put(uri, "".join(traceback.format_exception(error)).encode(errors="replace"))
        return uri

    def _load(self, kind: type[T], key: str) -> T | None:
        if key not in self._known:
            body = self._store.get(uri := self.uri + key)
            self._known[key] = (
                None
                if body is None
                else codec.decode_stored(kind, codec.parse(body, uri), JOURNAL_FORMAT, uri)
            )
        record: T | None = self._known[key]
        return record

    def _save(self, key: str, record: object | None) -> None:
        if record is None:
            self._store.delete(self.uri + key)
        else:
            self._store.put(self.uri + key, codec.dumps(record).encode())
        self._known[key] = record
