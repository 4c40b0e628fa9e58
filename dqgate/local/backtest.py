"""Internal. Judges past batches in order, each with the history of those before it, in one database session."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Literal

from dqgate.contract import Contract
from dqgate.local.appending import LandedKeys, keys_across_files, without_copies
from dqgate.local.database import Database, open_database
from dqgate.local.dataset import Dataset
from dqgate.local.evaluation import ContractEvaluation
from dqgate.local.history import History, SavedRun
from dqgate.local.patterns import Patterns
from dqgate.local.progress import CheckProgress
from dqgate.local.reading import open_datasets, require_outside_tables
from dqgate.local.reading.data_files import ReadOptions, no_data_file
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
from dqgate.local.storage import Storage, StoredFile
from dqgate_runtime.data.files import data_files, table_of
from dqgate_runtime.errors import InputError
from dqgate_runtime.verdict import Disposition, Status, Verdict

Grouping = Literal["file", "folder"]

# 2026-03-01, 20260301, 2026/03/01/14, 2026-03-01T14 or year=2026/month=3/day=1/hour=14.
# A time of day may follow too, as in 20260301143000 or 2026-03-01_14-30. But `_01` or `_0001` may number a part.
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)"
    r"(?:[-_/.](?:\w*month=|mm?=)?(\d\d?)[-_/.](?:\w*day=|date=|dd?=)?(\d\d?)(?!\d)|(\d\d)/?(\d\d))"
    r"(?:(?:T|/(?:hour|hr|hh?)=|/(?=\d\d(?:/|$)))(\d\d?)"
    r"|(?<=\d{8})([01]\d|2[0-3])(?:[0-5]\d){0,2}(?!\d)"
    r"|[-_ ](?!000)([01]\d|2[0-3])(?:[-:.][0-5]\d|[0-5]\d[0-5]\d(?:\d{3})?)(?!\d)"
    r"|(?!\d))",
    re.IGNORECASE,
)
# 28-02-2026, 02.28.2026 or 28022026.
_YEAR_LAST = re.compile(r"(?<!\d)(?=\d{8}|\d\d?[-_.])(\d\d?)([-_.]?)(\d\d?)\2((?:19|20)\d\d)(?!\d)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _DAY = r"(?<!\d)(?P<year>(?:19|20)\d\d)(?!\d)", r"(?<!\d)(?P<day>\d\d?)(?!\d)"
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})(?:r?uary|ch|il|e|y|ust|t|(?:tem|o|em)ber)?"
# 2026/Jan/30, 30Jan2026 or January-30-2026.
_NAMED_MONTH = [
    re.compile("[-_/. ]?".join(parts), re.IGNORECASE)
    for parts in ((_YEAR, _MONTH, _DAY), (_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR))
]
# `/region=eu`, which is a part of the day above it. A value such as `minute=30` or `run=2` may be a batch.
_PARTITIONS = re.compile(r"(?:/\w+=[^/\d]+)+$")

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
class Batch:
    name: str
    """Its path under the folder that was given."""
    location: str
    at: datetime
    """The present for its rules: the end of the day or hour in its name, or else when it was written."""
    files: Sequence[StoredFile]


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
    if against and against.request.pattern != request.pattern:
        notes.append(
            "The source's `pattern` has changed. Both contracts were judged on the files that the new one takes."
        )
    notes += _batch_notes(batches)
    return Backtest(contract.name, request.data, batches, now, next(iter(before), None), notes)


def _batch_notes(batches: Sequence[Batch]) -> Iterator[str]:
    """Says where the paths left the batches, their order or their times in doubt."""
    dates = _dates({batch.name: batch.location for batch in batches})
    undated = [batch for batch in batches if batch.name not in dates]
    if len(_year_last_readings(batch.name for batch in batches)) > 1:
        yield (
            f"In names such as {batches[0].name}, the day or the month may come first. So the batches were taken in "
            "the order of their names, each at the time of its last file. Add one from after the 12th of a month."
        )
    elif any(later.at < earlier.at - timedelta(hours=1) for earlier, later in pairwise(batches)):
        yield (
            "Not every batch has a date in its name, so they were taken in the order of their names, which is not "
            "that of their times. Each was judged with the history of those above it."
        )
    elif undated:
        yield (
            f"No date was found in {undated[0].name}. So the batches were taken in the order of their names, and "
            "each without a date was judged at the time of its last file."
        )
    if folder := next((batch for batch in undated if len(batch.files) > 1), None):
        yield f"The {len(folder.files):,} files of {folder.name} were one batch. To judge each alone, pass --by file."
    if pair := next(((a, b) for a, b in pairwise(dates) if dates[a] == dates[b]), None):
        yield (
            f"{pair[0]} and {pair[1]} have one date, and were judged apart. A run takes all new files as one batch, "
            "so if they come together, put them in one folder."
        )


def find_batches(
    storage: Storage, location: str, by: Grouping | None, pattern: str | None = None
) -> list[Batch]:
    """Groups the data files at a location, in the order of their dates if all have one, and of their names."""
    listed = storage.list(location)
    if any(file.is_iceberg_metadata or table_of(file.relative) for file in listed):
        raise InputError(
            f"{location} holds an Iceberg, Delta or Hudi table, whose files are not batches. "
            "Name the folder in which the batches arrived."
        )
    require_outside_tables(storage, location, listed)
    wanted = set(data_files((file.relative for file in listed), pattern))
    files = [file for file in listed if file.relative in wanted]
    if not files:
        raise no_data_file(location, pattern)
    by_file = (by or _grouping(files)) == "file"

    groups: dict[str, list[StoredFile]] = {}
    places: dict[str, str] = {}
    for file in files:
        name = file.relative if by_file else file.relative.rpartition("/")[0]
        if not (by or by_file) and _date_of(day := _PARTITIONS.sub("", name), ""):
            name = day
        below = file.relative.removeprefix(name).lstrip("/")
        groups.setdefault(name or ".", []).append(file)
        places.setdefault(name or ".", file.uri[: len(file.uri) - len(below)] or ".")
    dates = _dates(places)
    names = sorted(groups, key=_natural_order)
    if len(dates) == len(names):
        names.sort(key=dates.__getitem__)

    batches: list[Batch] = []
    for name in names:
        members = groups[name]
        at = dates.get(name) or max(file.modified for file in members)
        batches.append(Batch(name, places[name], at, members))
    return batches


def _grouping(files: Sequence[StoredFile]) -> Grouping:
    """Takes folders for batches if there are several, unless one with no date holds several days."""
    days: dict[str, set[object]] = {}
    dates = _dates({file.relative: file.uri for file in files})
    for file in files:
        date = dates.get(file.relative)
        days.setdefault(file.relative.rpartition("/")[0], set()).update([date.date()] if date else [])
    is_archive = any(len(held) > 1 and not _date_of(folder, "") for folder, held in days.items())
    return "folder" if len(days) > 1 and not is_archive else "file"


def _dates(places: Mapping[str, str]) -> dict[str, datetime]:
    """Returns the date of each name that states one. `places` has each name's whole path."""
    dates = {name: date for name, place in places.items() if (date := _date_of(name, place))}
    if len(dates) < len(places) and len(readings := _year_last_readings(places)) == 1:
        return readings[0]
    return dates


def _natural_order(name: str) -> list[str]:
    """Sorts `day2` before `day10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _date_of(name: str, place: str) -> datetime | None:
    """Returns the last second of the day or the hour that a batch's name states.

    The date may begin above the folder that was given, as when that is `2026/03/` and the name is `01`.
    """
    name, path = _with_month_numbers(name), _with_month_numbers(place.replace("\\", "/").rstrip("/"))
    reaching = (match for match in _DATE.finditer(path) if match.end() > len(path) - len(name))
    for match in (*_DATE.finditer(name), *reaching):
        year, month, day, *hour = map(int, filter(None, match.groups()))
        with suppress(ValueError):  # digits that only look like a date
            start = datetime(year, month, day, hour[0] if hour else 0, tzinfo=UTC)
            return start + timedelta(hours=1 if hour else 24, seconds=-1)
    return None


def _with_month_numbers(name: str) -> str:
    """Rewrites each date that names its month, such as `30-Jan-2026`, as `2026-01-30`."""

    def numbered(found: re.Match[str]) -> str:
        return f"{found['year']}-{_MONTHS.index(found['month'].lower()) + 1:02}-{found['day']:0>2}"

    for form in _NAMED_MONTH:
        name = form.sub(numbered, name)
    return name


def _year_last_readings(names: Iterable[str]) -> list[dict[str, datetime]]:
    """Returns the names' dates with the day first and with the month first, if every name can be read so."""
    found = {name: _YEAR_LAST.search(name) for name in names}
    readings = []
    for order in (r"\4-\3-\1", r"\4-\1-\3"):
        dates = {
            name: date
            for name, match in found.items()
            if match and (date := _date_of(match.expand(order), ""))
        }
        if len(dates) == len(found) and dates not in readings:
            readings.append(dates)
    return readings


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
        if alone - {keys.rule for keys in self._landed}:
            notes.append(
                "Keys and `scope: table` were judged on each batch alone. The job adds the target's rows."
            )
        if timed := next((rule for rule in self._plan.rules if _READS_CLOCK.search(rule.text)), None):
            first = self._batches[0]
            notes.append(
                f"{timed.text} depends on when the job runs, which the files do not say. {first.name} was judged at "
                f"{first.at:%Y-%m-%d %H:%M} UTC, and the others likewise. A run at another time may judge otherwise."
            )
        deployed = self._request.deployed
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
