"""Internal. Judges past batches in order, each with the history of those before it, in one database session."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dqgate.contract import Contract
from dqgate.local.appending import LandedKeys, keys_across_files, without_copies
from dqgate.local.batches import Batch, Grouping, batch_notes, find_batches
from dqgate.local.database import Database, open_database
from dqgate.local.dataset import Dataset
from dqgate.local.evaluation import ContractEvaluation
from dqgate.local.history import History, SavedRun
from dqgate.local.patterns import Patterns
from dqgate.local.progress import CheckProgress
from dqgate.local.reading import open_datasets
from dqgate.local.reading.data_files import ReadOptions
from dqgate.local.result import Rows
from dqgate.local.rules.base import Context
from dqgate.local.run import (
    Request,
    deployment_notes,
    read_options,
    references_to_open,
    validate,
    version_columns,
)
from dqgate.local.scan import Scanner
from dqgate.local.spark_sql import PRIMARY, SparkSql
from dqgate.local.storage import Storage
from dqgate_runtime.errors import InputError
from dqgate_runtime.verdict import Disposition, Status, Verdict

# The rules, and the functions of DQDL and SQL, that ask what time it is.
_READS_CLOCK = re.compile(
    r"\b(?:(?:Data|File)Freshness\b|current_(?:date|timestamp)\b|(?:now|curdate)\s*\(|unix_timestamp\s*\(\s*\))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Side:
    """A contract, and how its batches are read and loaded."""

    contract: Contract
    request: Request


@dataclass(frozen=True)
class BatchEffect:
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

    outcomes: Sequence[BatchEffect]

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


def backtest(side: Side, *, by: Grouping | None = None, against: Side | None = None) -> Backtest:
    """Judges the batches in order. Without `by`, the files' paths say what a batch is."""
    contract, request = side.contract, side.request
    validate(request)
    storage = Storage(request.paths, request.session)
    batches = find_batches(storage, request.data, by, request.pattern)
    replays = [_Replay(each, storage, batches) for each in (side, against) if each]
    progress = request.progress or CheckProgress()

    with open_database(request.memory_limit) as db:
        db.expect(file.local for batch in batches for file in batch.files if file.local)
        references = open_datasets(db, storage, references_to_open(request, replays[0].options))
        opened: list[Dataset | InputError] = []
        for replay in replays:
            if not opened or replay.options != replays[0].options:
                steps = _counted(batches, "Reading", progress)
                opened = [_read(db, storage, batch, replay.options) for batch in steps]
            replay.start(db, opened)
        for number, _ in enumerate(_counted(batches, "Judging", progress)):
            for replay in replays:
                replay.judge(db, number, references)

    now, *before = (Trial(replay.outcomes) for replay in replays)
    if all(outcome.verdict == "failed" for outcome in now.outcomes):
        raise InputError(f"No batch can be read. {now.outcomes[0].causes[0]}")
    notes = replays[0].notes()
    notes += [f"Before: {note}" for replay in replays[1:] for note in replay.notes() if note not in notes]
    if against and against.request.pattern != request.pattern:
        notes.append(
            "The source's `pattern` has changed. Both contracts were judged on the files that the new one takes."
        )
    notes += batch_notes(batches)
    return Backtest(contract.name, request.data, batches, now, next(iter(before), None), notes)


def _counted(batches: Sequence[Batch], step: str, progress: CheckProgress) -> Iterator[Batch]:
    for done, batch in enumerate(batches):
        progress.begin(f"{step} {batch.name}", done, len(batches))
        yield batch


def _read(db: Database, storage: Storage, batch: Batch, options: ReadOptions) -> Dataset | InputError:
    # The files keep their paths under the whole folder, and so the columns of its `key=value` folders.
    narrowed = storage.with_listing(batch.location, batch.files)
    try:
        return open_datasets(db, narrowed, {PRIMARY: (batch.location, options)})[PRIMARY]
    except InputError as error:
        return error


class _Replay:
    """Takes one contract through the batches, and keeps its history."""

    def __init__(self, side: Side, storage: Storage, batches: Sequence[Batch]) -> None:
        self._contract, self._request, self._storage = side.contract, side.request, storage
        self._plan = side.contract.plan()
        self._batches = batches
        self._opened: Sequence[Dataset | InputError] = ()
        self._keys = keys_across_files(self._plan)
        self._landed: list[LandedKeys] = []
        self._runs: list[SavedRun] = []
        self._errors: dict[str, str] = {}
        self.options = read_options(side.contract, self._plan, side.request)
        self.outcomes: list[BatchEffect] = []

    def start(self, db: Database, opened: Sequence[Dataset | InputError]) -> None:
        """Takes the rows of each batch, or why they cannot be read."""
        if self._request.appends:
            opened = [
                without_copies(db, data, self._plan) if isinstance(data, Dataset) else data for data in opened
            ]
            readable = [data for data in opened if isinstance(data, Dataset)]
            self._landed = [LandedKeys(db, self._plan, rule, readable) for rule in self._keys]
        self._opened = opened

    def judge(self, db: Database, number: int, references: Mapping[str, Dataset]) -> None:
        batch, data = self._batches[number], self._opened[number]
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
            taken = {keys.rule: found for keys in self._landed if (found := keys.taken(context))}
            evaluation = ContractEvaluation(self._contract, replace(context, taken=taken))
        except InputError as error:  # damage that shows only when the rows are read
            self.outcomes.append(_failed(error))
            return
        verdict, metrics = evaluation.verdict, evaluation.statistics()
        measured = (metrics, evaluation.distributions(), context.history.would_keep(verdict))
        self._runs.append(SavedRun(batch.at, batch.name, verdict.status, verdict.score, *measured))
        self.outcomes.append(_outcome(verdict))
        for keys in self._landed if verdict.lands else ():
            keys.add(context, evaluation.quarantined())
        for result in verdict.results:
            if result.outcome == "Error":
                reason = f"{result.rule.text} could not be evaluated on {batch.name}: {result.reason}"
                self._errors.setdefault(result.rule.text, reason)

    def notes(self) -> list[str]:
        formats = {data.format for data in self._opened if isinstance(data, Dataset)}
        notes = [*self._errors.values(), *deployment_notes(self._request, formats)]
        alone = {*self._keys, *(rule for rule in self._plan.rules if rule.scope == "table")}
        deployed = self._request.deployed
        if deployed and deployed.construct == "CatalogContract":
            notes.append(
                "Each batch was judged as if it were the whole table. A catalog run judges all its partitions "
                "together, so if these are partitions, counts, shares and keys will differ. For the verdict on all "
                "of them, run `dqgate check` on the same data."
            )
        elif alone - {keys.rule for keys in self._landed}:
            notes.append(
                "Keys and `scope: table` were judged on each batch alone. The job adds the target's rows."
            )
        if timed := next((rule for rule in self._plan.rules if _READS_CLOCK.search(rule.text)), None):
            first = self._batches[0]
            notes.append(
                f"{timed.text} depends on when the job runs, which the files do not say. {first.name} was judged at "
                f"{first.at:%Y-%m-%d %H:%M} UTC, and the others likewise. A run at another time may judge otherwise."
            )
        if deployed and deployed.target_options.get("new_columns") == "fail":
            notes.append(
                "`new_columns: fail` was not applied. The job fails on a column that the target lacks."
            )
        return notes


def _failed(error: InputError) -> BatchEffect:
    return BatchEffect("failed", "closed", "refuse", causes=(str(error),))


def _outcome(verdict: Verdict) -> BatchEffect:
    failed = [result.rule for result in verdict.results if result.failed]
    # When the score is too low, every rule that counts against it shares the blame.
    closing = (
        rule
        for rule in failed
        if rule.id in verdict.closing_rules or (verdict.score_shortfall and rule.kind == "dqdl")
    )
    return BatchEffect(
        verdict.status,
        verdict.gate,
        verdict.disposition,
        verdict.score,
        Rows(verdict.rows_total or 0, verdict.rows_loaded or 0, verdict.rows_quarantined or 0),
        tuple(rule.text for rule in failed),
        tuple(rule.text for rule in closing),
        verdict.causes,
    )
