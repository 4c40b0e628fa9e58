"""Internal. Judges past batches in order, each with the history of those before it, in one database session."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from dqgate.contract import Contract
from dqgate.local.database import Database, open_database
from dqgate.local.dataset import Dataset
from dqgate.local.evaluation import ContractEvaluation
from dqgate.local.history import History, SavedRun
from dqgate.local.patterns import Patterns
from dqgate.local.progress import CheckProgress
from dqgate.local.reading import open_datasets
from dqgate.local.reading.options import ReadOptions
from dqgate.local.result import Rows
from dqgate.local.rules.base import Context
from dqgate.local.run import Request, read_options, validate, version_columns
from dqgate.local.scan import Scanner
from dqgate.local.spark_sql import PRIMARY, SparkSql
from dqgate.local.storage import Storage, StoredFile
from dqgate_runtime.data.files import data_files
from dqgate_runtime.errors import InputError
from dqgate_runtime.verdict import Disposition, Status, Verdict

Grouping = Literal["file", "folder"]

# 2026-03-01, 20260301, 2026/03/01/14, 2026-03-01T14 or year=2026/month=3/day=1/hour=14.
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-_/.](?:month=)?(\d\d?)[-_/.](?:day=)?(\d\d?)|(\d\d)(\d\d))(?!\d)"
    r"(?:(?:T|/hour=|/(?=\d\d(?:/|$)))(\d\d?))?"
)


@dataclass(frozen=True)
class Batch:
    name: str
    """Its path under the folder that was given."""
    location: str
    at: datetime
    """The present for its rules: the end of the day or hour in its name, or else when it was written."""
    files: Sequence[StoredFile]


@dataclass(frozen=True)
class Outcome:
    """What one contract would have done with one batch."""

    verdict: Status | Literal["failed"]
    """`failed` if the batch cannot be read, which fails a run."""
    gate: Literal["open", "closed"]
    disposition: Disposition
    score: float | None = None
    rows: Rows | None = None
    failed_rules: tuple[str, ...] = ()
    closing_rules: tuple[str, ...] = ()
    """Those of the failed rules that closed the gate."""
    causes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    """What one contract would have done with each batch."""

    outcomes: Sequence[Outcome]

    @property
    def closed(self) -> int:
        return sum(outcome.gate == "closed" for outcome in self.outcomes)

    @property
    def blame(self) -> Counter[str]:
        """By rule, the number of batches on which it closed the gate."""
        return Counter(rule for outcome in self.outcomes for rule in outcome.closing_rules)


@dataclass(frozen=True)
class Backtest:
    contract: str
    data: str
    batches: Sequence[Batch]
    now: Trial
    before: Trial | None
    """The same for the contract that it is compared with."""
    notes: Sequence[str]


def backtest(
    contract: Contract,
    request: Request,
    *,
    by: Grouping | None = None,
    against: tuple[Contract, Request] | None = None,
) -> Backtest:
    """Judges the batches at `request.data`. Without `by`, a batch is a folder if there are several, or else a file."""
    validate(request)
    storage = Storage(request.paths, request.session)
    batches = find_batches(storage, request.data, by)
    replays = [_Replay(*side, storage) for side in ((contract, request), against) if side]
    progress = request.progress or CheckProgress()

    with open_database(request.memory_limit) as db:
        db.expect(file.local for batch in batches for file in batch.files if file.local)
        as_reference = ReadOptions(infer_types=replays[0].options.infer_types)
        references = open_datasets(
            db, storage, {alias: (path, as_reference) for alias, path in request.references.items()}
        )
        for done, batch in enumerate(batches):
            progress.begin(f"Judging {batch.name}", done, len(batches))
            data = _read(db, storage, batch, replays[0].options)
            for replay in replays:
                if replay.options != replays[0].options:
                    data = _read(db, storage, batch, replay.options)
                replay.judge(db, batch, data, references)

    now, *before = (Trial(replay.outcomes) for replay in replays)
    if all(outcome.verdict == "failed" for outcome in now.outcomes):
        raise InputError(f"No batch can be read. {now.outcomes[0].causes[0]}")
    return Backtest(contract.name, request.data, batches, now, next(iter(before), None), replays[0].notes())


def find_batches(storage: Storage, location: str, by: Grouping | None) -> list[Batch]:
    """Groups the data files at a location, in the order of their dates if all have one, and of their names."""
    listed = storage.list(location)
    if any(file.is_iceberg_metadata or "_delta_log/" in file.relative for file in listed):
        raise InputError(
            f"{location} holds an Iceberg or Delta table, whose files are not batches. "
            "Name the folder in which the batches arrived."
        )
    wanted = set(data_files(file.relative for file in listed))
    files = [file for file in listed if file.relative in wanted]
    if not files:
        raise InputError(f"There is no data file at {location}.")
    by = by or ("folder" if len({file.relative.rpartition("/")[0] for file in files}) > 1 else "file")

    groups: dict[str, list[StoredFile]] = {}
    for file in files:
        name = file.relative if by == "file" else file.relative.rpartition("/")[0] or "."
        groups.setdefault(name, []).append(file)
    dates = {name: date for name in groups if (date := _date_in(name))}
    names = sorted(groups, key=_natural_order)
    if len(dates) == len(names):
        names.sort(key=dates.__getitem__)

    batches: list[Batch] = []
    for name in names:
        members = groups[name]
        at = dates.get(name) or max(file.modified for file in members)
        place = members[0].uri if by == "file" else members[0].uri.removesuffix(members[0].name) or "."
        batches.append(Batch(name, place, at, members))
    return batches


def _natural_order(name: str) -> list[str]:
    """Sorts `day2` before `day10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _date_in(name: str) -> datetime | None:
    """Returns the last second of the day or the hour that a name states."""
    for match in _DATE.finditer(name):
        year, month, day, *hour = map(int, filter(None, match.groups()))
        with suppress(ValueError):  # digits that only look like a date
            start = datetime(year, month, day, hour[0] if hour else 0, tzinfo=UTC)
            return start + timedelta(hours=1 if hour else 24, seconds=-1)
    return None


def _read(db: Database, storage: Storage, batch: Batch, options: ReadOptions) -> Dataset | InputError:
    # The files keep their paths under the whole folder, and so the columns of its `key=value` folders.
    narrowed = storage.with_listing(batch.location, batch.files)
    try:
        return open_datasets(db, narrowed, {PRIMARY: (batch.location, options)})[PRIMARY]
    except InputError as error:
        return error


class _Replay:
    """Takes one contract through the batches, and keeps its history."""

    def __init__(self, contract: Contract, request: Request, storage: Storage) -> None:
        self._contract, self._request, self._storage = contract, request, storage
        self._plan = contract.plan()
        self._runs: list[SavedRun] = []
        self._errors: dict[str, str] = {}
        self.options = read_options(contract, self._plan, request.csv)
        self.outcomes: list[Outcome] = []

    def judge(
        self, db: Database, batch: Batch, data: Dataset | InputError, references: Mapping[str, Dataset]
    ) -> None:
        if isinstance(data, InputError):
            self.outcomes.append(_failed(data))
            return
        datasets = {PRIMARY: data, **references}
        sql = SparkSql(db, datasets, Patterns(db), batch.at)
        versions = version_columns(self._request, self._plan, data)
        context = Context(
            self._plan, db, Scanner(db), datasets, sql, self._storage, History(self._runs), batch.at, versions
        )
        try:
            evaluation = ContractEvaluation(self._contract, context)
        except InputError as error:  # damage that shows only when the rows are read
            self.outcomes.append(_failed(error))
            return
        verdict, metrics = evaluation.verdict, evaluation.statistics()
        self._runs.append(
            SavedRun(batch.at, batch.name, verdict.status, verdict.score, metrics, evaluation.distributions())
        )
        self.outcomes.append(_outcome(verdict))
        for result in verdict.results:
            if result.outcome == "Error":
                reason = f"{result.rule.text} could not be evaluated on {batch.name}: {result.reason}"
                self._errors.setdefault(result.rule.text, reason)

    def notes(self) -> list[str]:
        notes = list(self._errors.values())
        if any(rule.scope == "table" for rule in self._contract.rules):
            notes.append(
                "Each batch was judged alone. The job also judges keys and `scope: table` on the target."
            )
        return notes


def _failed(error: InputError) -> Outcome:
    return Outcome("failed", "closed", "refuse", causes=(str(error),))


def _outcome(verdict: Verdict) -> Outcome:
    failed = [result.rule for result in verdict.results if result.failed]
    # When the score is too low, every rule that counts against it shares the blame.
    closing = (
        rule
        for rule in failed
        if rule.id in verdict.closing_rules or (verdict.score_shortfall and rule.kind == "dqdl")
    )
    return Outcome(
        verdict.status,
        verdict.gate,
        verdict.disposition,
        verdict.score,
        Rows(verdict.rows_total or 0, verdict.rows_loaded or 0, verdict.rows_quarantined or 0),
        tuple(rule.text for rule in failed),
        tuple(rule.text for rule in closing),
        verdict.causes,
    )
