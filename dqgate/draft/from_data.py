"""Internal. Drafts a contract from a sample of the data: its format, columns, key and rules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from dqgate.contract.columns import rule_on
from dqgate.draft.document import NOT_EMPTY, ContractDraft, DraftColumn, DraftRule
from dqgate.draft.profile import Profile, profile
from dqgate.draft.value_rules import IDENTIFIER, MIN_ROWS, between, quotable_labels, value_rules
from dqgate.local.database import Database, EvaluationError, open_database
from dqgate.local.dataset import Dataset
from dqgate.local.progress import CheckProgress
from dqgate.local.reading import open_datasets
from dqgate.local.reading.data_files import HOW_TO_DECLARE_AN_ENCODING, ReadOptions, changed_options
from dqgate.local.storage import Storage
from dqgate_runtime.data.text_values import MICROSECONDS_IN
from dqgate_runtime.errors import InputError

if TYPE_CHECKING:
    import boto3

_MIN_ROWS_FOR_A_KEY = 10
_MIN_ROWS_TO_REQUIRE = 100
# Wide enough for a busy or a quiet day, and narrow enough for half a batch, or a batch sent twice.
_BATCH_SIZE_RANGE = (0.6, 1.6)
_SURE_MARKERS = ("NA", "N/A", "#N/A", "NULL", r"\N")
_LOOKS_LIKE_A_VALUE = re.compile(r"(?i)[-+.]?\d[-+\d.,:/ TZe]*|true|false")
_NAMES_A_TIME = re.compile(
    r"(?i)(?<![a-z])(?:at|ts|time|timestamp|date|datetime|epoch|created|updated|modified|born)"
    r"(?:[_ ](?:s|ms|us|ns|utc|epoch|seconds|millis|micros|nanos))?$|^(?:ts|timestamp|epoch)_"
)
_RECENT = (631_152_000, 4_102_444_800)  # 1990 to 2100, in seconds


class _Survey(NamedTuple):
    data: Dataset
    profiles: list[Profile]
    malformed: int
    key: Profile | None


def draft_from_data(
    location: str,
    csv: Mapping[str, object],
    session: boto3.Session | None = None,
    progress: CheckProgress | None = None,
) -> ContractDraft:
    """Reads the data again whenever it shows that a CSV option was missing."""
    storage, options, warnings = Storage(session=session), dict(csv), []
    survey = _survey(location, options, storage, progress)
    if survey.data.format == "csv":
        if "null_value" not in options and (marker := _null_marker(survey.profiles)):
            options["null_value"] = marker
            warnings.append(
                f"`{marker}` was read as NULL (null_value). If it is a value, pass --csv null_value="
            )
            survey = _survey(location, options, storage, progress)
        if "header" not in options and _header_is_data(survey.profiles):
            options["header"] = False
            warnings.append(
                "The first row looks like data, so the files were read with no header, and the columns are "
                "_c0, _c1 and so on. If it is a header, pass --csv header=true"
            )
            survey = _survey(location, options, storage, progress)
    rows = survey.data.counts["*"] - survey.malformed
    # A file in another encoding would give a draft from only those rows that have no accent.
    causes = [note for note in survey.data.notes if HOW_TO_DECLARE_AN_ENCODING in note]
    if not rows:
        raise InputError(" ".join([f"{location} has no rows to draft a contract from.", *causes]))
    if survey.malformed:
        warnings.append(
            f"{survey.malformed:,} malformed records were passed over. They will fail the contract."
        )
    return _draft(survey, rows, [*warnings, *causes])


def _survey(
    location: str, csv: Mapping[str, object], storage: Storage, progress: CheckProgress | None
) -> _Survey:
    with open_database(progress=progress) as db:
        data = open_datasets(db, storage, {"primary": (location, ReadOptions(csv=csv, infer_types=True))})[
            "primary"
        ]
        try:
            profiles = profile(db, data)
            ((malformed,),) = db.rows(f"SELECT count({data.malformed or 'NULL'}) FROM {data.relation}")
            return _Survey(data, profiles, malformed, _key(db, data, profiles))
        except EvaluationError as error:
            raise InputError(f"{location} cannot be read: {error}") from None


def _draft(survey: _Survey, rows: int, warnings: list[str]) -> ContractDraft:
    data = survey.data
    draft = ContractDraft(
        _name_of(data.location),
        [
            f"Drafted from {rows:,} rows of {data.location}. Tighten what you know to be certain: for example, "
            "a column that can never be NULL takes `required: true` in place of its Completeness rule."
        ],
        warnings=warnings,
        rules=[NOT_EMPTY, *_batch_size(data, rows)],
    )
    if data.format != "table":
        csv = {
            key: value
            for key, value in changed_options(data.csv_options).items()
            if value != "" or key == "quote"
        }
        draft.format = {"type": data.format, **csv}
    draft.warns_of_extra_columns = data.format != "json"
    if rows < MIN_ROWS:
        draft.notes.append(
            "So few rows support little beyond types. Draft from more to get rules on the values."
        )
    elif survey.profiles[0].rows < rows:
        draft.notes.append(
            f"What was seen of each column comes from a sample of {survey.profiles[0].rows:,} rows."
        )
    for found in survey.profiles:
        is_required = found.is_nested and found.present == found.rows >= _MIN_ROWS_TO_REQUIRE
        if found.column.kind == "nested" and data.format == "json" and found.present < found.rows:
            continue  # with no type to declare, listing it would demand that every batch has it
        if found is not survey.key and (unit := _epoch_unit(found)):
            comment = f"{_summary(found)} To judge by its name and size, these are {unit} since 1970."
            draft.columns[found.column.name] = DraftColumn("timestamp", comment, epoch=unit)
            continue
        draft.columns[found.column.name] = DraftColumn(
            found.column.spark_type, _summary(found), found is survey.key, is_required
        )
        if found is not survey.key and not found.is_nested and found.column.kind != "nested":
            draft.rules += value_rules(found, may_be_absent=data.format == "json" or rows < MIN_ROWS)
    return draft


def _epoch_unit(found: Profile) -> str | None:
    """Guesses the unit of a numeric column that is named like a time: the one that makes its highest value recent."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", found.column.name)
    if not (found.column.is_numeric and found.present and _NAMES_A_TIME.search(words)):
        return None
    units = {unit: float(found.high) * float(size) / 1e6 for unit, size in MICROSECONDS_IN.items()}
    return next((unit for unit, seconds in units.items() if _RECENT[0] <= seconds <= _RECENT[1]), None)


def _name_of(location: str) -> str:
    parts = PurePosixPath(location.replace("\\", "/")).parts
    named = [part for part in parts if not re.search(r"[*?=]|^\.*$", part)]
    return (named[-1].partition(".")[0] if named else "") or "data"


def _batch_size(data: Dataset, rows: int) -> list[DraftRule]:
    """Bounds the number of rows, unless the sample is a table or several folders, and so many batches."""
    if (
        rows < MIN_ROWS
        or data.format == "table"
        or len({file.relative.rpartition("/")[0] for file in data.files}) > 1
    ):
        return []
    low, high = _BATCH_SIZE_RANGE
    comment = (
        "Catches a batch that is cut short or doubled, if the sample is one usual batch. If it is not, or if "
        f"batches will grow, compare with earlier runs instead: RowCount > avg(last(5)) * {low}"
    )
    return [DraftRule(between(rule_on("RowCount"), rows * low, rows * high), comment)]


def _null_marker(profiles: Sequence[Profile]) -> str | None:
    """Finds the text that stands for NULL. In a numeric column that is any marker, but in text `NA` may be Namibia."""
    counts: Counter[str] = Counter()
    for found in profiles:
        is_typed = "a number or a time" in found.shapes
        counts.update(
            {marker: count for marker, count in found.markers.items() if is_typed or marker in _SURE_MARKERS}
        )
    if any("NA" in found.markers and "two capitals" in found.shapes for found in profiles):
        del counts["NA"]
    return max(counts, key=counts.__getitem__, default=None)


def _header_is_data(profiles: Sequence[Profile]) -> bool:
    """Tells whether the names look like their columns' values. Rising whole numbers, such as years, are names."""
    typed = [
        found.column.name
        for found in profiles
        if found.column.kind != "string" and found.column.name[:2] != "_c"
    ]
    if not typed:
        return any(found.column.name in found.labels for found in profiles) and all(
            found.column.name in found.labels for found in profiles if quotable_labels(found)
        )
    steps = {int(later) - int(earlier) for earlier, later in pairwise(typed) if (earlier + later).isdecimal()}
    is_series = all(map(str.isdecimal, typed)) and len(steps) == 1 and 0 < min(steps) <= 10
    return all(map(_LOOKS_LIKE_A_VALUE.fullmatch, typed)) and not is_series


def _key(db: Database, data: Dataset, profiles: Sequence[Profile]) -> Profile | None:
    """Finds the evident key. A column can be unique by chance, so it must also look like a key."""
    named = [found for found in profiles if not found.is_nested and IDENTIFIER.search(found.column.name)]
    for found in (*named, profiles[0]):
        if not found.distinct == found.rows >= (_MIN_ROWS_FOR_A_KEY if found in named else MIN_ROWS):
            continue
        kind = found.column.kind
        is_counter = kind == "integer" and found.high - found.low < 2 * data.counts["*"]
        if found in named:
            is_evident = (
                found is profiles[0]
                or found.column.name.lower() == "id"
                or is_counter
                or "a UUID" in found.shapes
            )
        else:
            is_evident = is_counter or kind == "date" or "one word" in found.shapes
        is_unique = f"SELECT count(DISTINCT {found.column.sql}) = count(*) FROM {data.well_formed}"
        if is_evident and kind != "nested" and db.rows(is_unique)[0][0]:
            return found
    return None


def _summary(found: Profile) -> str:
    nulls = f"{found.rows - found.present:,} NULL" if found.present < found.rows else "no NULL"
    if labels := quotable_labels(found):
        return f"Seen: {nulls}, and the values {', '.join(labels)}."
    ends = [
        f"{end:.10g}" if isinstance(end, float) else end for end in (found.low, found.high) if end is not None
    ]
    summary = f"Seen: {nulls}, {found.distinct:,} distinct" + (
        f", from {ends[0]} to {ends[1]}." if ends else "."
    )
    if found.markers and "a number or a time" in found.shapes:
        summary += (
            f" It is text only because of {', '.join(found.markers)}, which may stand for NULL (null_value)."
        )
    return summary
