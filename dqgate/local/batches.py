"""Internal. Finds the past batches in a folder, and their dates, from the paths of its files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Literal

from dqgate.local.reading import require_outside_tables
from dqgate.local.reading.data_files import no_data_file
from dqgate.local.storage import Storage, StoredFile
from dqgate_runtime.data.files import data_files, table_of
from dqgate_runtime.errors import InputError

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


@dataclass(frozen=True)
class Batch:
    name: str
    """Its path under the folder that was given."""
    location: str
    at: datetime
    """The present for its rules: the end of the day or hour in its name, or else when it was written."""
    files: Sequence[StoredFile]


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


def batch_notes(batches: Sequence[Batch]) -> Iterator[str]:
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
    # A folder may be named for the first day of its week or month.
    doubtful = (batch for batch in batches if batch.name not in dates or _names_several_days(batch))
    if folder := next((batch for batch in doubtful if len(batch.files) > 1), None):
        yield f"The {len(folder.files):,} files of {folder.name} were one batch. To judge each alone, pass --by file."
    if pair := next(((a, b) for a, b in pairwise(dates) if dates[a] == dates[b]), None):
        yield (
            f"{pair[0]} and {pair[1]} have one date, and were judged apart. A run takes all new files as one batch, "
            "so if they come together, put them in one folder."
        )


def _names_several_days(batch: Batch) -> bool:
    dates = _dates({file.relative.rpartition("/")[2]: "" for file in batch.files})
    return len({date.date() for date in dates.values()}) > 1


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
