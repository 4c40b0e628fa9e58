"""Keeps the rows that `enforce` does not pass on: bad rows in quarantine, and refused batches in holding."""

from __future__ import annotations

import re
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dqgate_glue.frames import UNCONVERTED, column, data_columns, note
from dqgate_glue.journal.records import Batch
from dqgate_glue.matching import SAME_COPY, numbered_copies
from dqgate_glue.objects import ObjectStore
from dqgate_glue.tables.quarantine import RUN_ID, Quarantine
from dqgate_glue.tables.row_tables import RowTables
from dqgate_runtime.gate.record import Run

# Glue gives its automatic retries the first run's id with this ending.
_RETRY = re.compile(r"_attempt_\d+$")


class SetAsideRows:
    """A contract's row tables, as overlapping and retried runs write them.

    Bad rows are quarantined before the team's write, so that none is lost, and taken back if that write does not
    end well, since the next run will bring them again. A marker in S3 names each batch whose write is not over.
    """

    def __init__(
        self, tables: RowTables, store: ObjectStore, job_run_id: str, contract_version: str | None
    ) -> None:
        self._tables = tables
        self._store = store
        self._job_run_id = job_run_id
        self._first_attempt = _RETRY.sub("", job_run_id)
        self._markers = f"{tables.uri}unfinished/"
        self._quarantine = Quarantine(tables, contract_version)
        # A refused batch is appended, as dqgate cannot tell whether the next one has the same rows.
        self._holding = Quarantine(tables, contract_version, kind="holding")

    def quarantine(self, batch: Batch, rows: DataFrame) -> None:
        self._store.put(self._marker(batch), b"")
        self._quarantine.add(batch, self._not_yet_quarantined(batch, rows))

    def _not_yet_quarantined(self, batch: Batch, rows: DataFrame) -> DataFrame:
        """Leaves out the rows that an earlier attempt has kept, as when a step after the block failed.

        A team's row has no file, so it is known by its values, and by which copy of those values it is. Nothing
        is removed, since a retry need not read what the first attempt did.
        """
        table = self._tables.table("quarantine")
        if self._job_run_id == self._first_attempt or not table.exists():
            return rows
        stored, names = table.read(), data_columns(rows)
        if not {name.lower() for name in names} <= {name.lower() for name in stored.columns}:
            return rows
        this_use = batch.run.id.replace(self._job_run_id, self._first_attempt)
        earlier = stored.where(
            F.col(RUN_ID).startswith(self._first_attempt)
            & (F.regexp_replace(RUN_ID, "_attempt_[0-9]+", "") == this_use)
        )
        kept = _identified(earlier, names).select(*SAME_COPY)
        return _identified(rows, names).join(kept, SAME_COPY, "left_anti").drop(*SAME_COPY)

    def keep(self, batch: Batch) -> None:
        """Notes that the batch's good rows have been written, so its bad ones stay."""
        self._store.delete(self._marker(batch))

    def take_back(self, batch: Batch) -> None:
        self._quarantine.undo(batch)
        self._store.delete(self._marker(batch))

    def take_back_abandoned(self, run: Run) -> None:
        """Removes the rows that a killed run quarantined: an earlier attempt of this one, or one past its timeout."""
        timed_out = run.started_at - (run.expires_at - run.started_at)
        for marker in self._store.under(self._markers):
            job_run_id, batch_id = marker.uri.removeprefix(self._markers).split("/")
            is_earlier_attempt = (
                job_run_id != self._job_run_id and _RETRY.sub("", job_run_id) == self._first_attempt
            )
            if is_earlier_attempt or (marker.modified_at and marker.modified_at < timed_out):
                self._quarantine.undo(Batch(batch_id, run))
                self._store.delete(marker.uri)

    def hold(self, batch: Batch, rows: DataFrame) -> None:
        """Adds a refused batch, in place of what earlier attempts of this run were refused."""
        self._holding.add(batch, rows)
        if self._job_run_id != self._first_attempt:
            self._tables.table("holding").delete(
                f"startswith({RUN_ID}, regexp_replace(:value, '_attempt_[0-9]+$', '')) "
                f"AND NOT startswith({RUN_ID}, :value)",
                self._job_run_id,
            )

    def forget_before(self, moment: datetime) -> None:
        self._quarantine.forget_before(moment)
        self._holding.forget_before(moment)

    def _marker(self, batch: Batch) -> str:
        return f"{self._markers}{self._job_run_id}/{batch.id}"


def _identified(rows: DataFrame, names: list[str]) -> DataFrame:
    values = F.struct(
        *(column(name).alias(name) for name in names), note(rows, UNCONVERTED).alias(UNCONVERTED)
    )
    text = F.to_json(values, {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXX"})
    return numbered_copies(rows, text)
