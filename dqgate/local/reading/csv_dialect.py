"""Internal. Works out the `CsvOptions` that say how a file's records are split.

DuckDB's sniffer will not do: one ragged row makes it give up on the delimiter, or skip the header as a title.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from dqgate.local import casts
from dqgate.local.database import EvaluationError
from dqgate.local.reading.data_files import DataFile
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.csv_records import CsvGrammar, CsvRecord
from dqgate_runtime.errors import InputError

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 18
_MAX_TITLE_LINES = 20


def detect(files: Sequence[DataFile], given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Adds to the given options those that the files show.

    The job is told one dialect, so all files must share it. `names`, in lower case, help to find the header.
    """
    _require_usable_formats(given)
    layouts, header = {}, None
    for file in files:
        with file.text() as stream:
            first = stream.readline()
            if first == header:  # most files of a batch start alike
                continue
            lines = [first.removeprefix("\ufeff"), *stream.readlines(_SAMPLE_CHARACTERS)]
            lines += islice(stream, given.get("skip_lines", 0) + 2)
        layouts[file], width = _layout(lines, given, names)
        if width == 1 and "delimiter" in given:
            _refuse_other_dialect(file, lines, layouts[file], names)
        header = first if width > 1 and first.strip() and not layouts[file]["skip_lines"] else None
    _shared(layouts, "delimiter")
    _shared(layouts, "skip_lines")
    return next((found for found in layouts.values() if found["escape"] != '"'), layouts[files[0]])


def _require_usable_formats(options: Mapping[str, Any]) -> None:
    for key in ("date_format", "timestamp_format"):
        try:
            casts.parse_time("", options.get(key) or "")
        except EvaluationError as error:
            raise InputError(f"The CSV option {key} cannot be used: {error}") from None


def _shared(by_file: Mapping[DataFile, Mapping[str, object]], key: str) -> None:
    examples = {options[key]: file.uri for file, options in by_file.items()}
    if len(examples) > 1:
        which = " and ".join(f"{uri} has {key}={value!r}" for value, uri in examples.items())
        raise InputError(f"{which}. The job reads all files one way, so save them alike.")


def _refuse_other_dialect(
    file: DataFile, lines: Sequence[str], told: Mapping[str, Any], names: Collection[str]
) -> None:
    """Raises, as the job does, if a header of one field is due to another delimiter or to a title."""
    found, width = _layout(lines, {"header": told["header"]}, names)
    differing = [key for key in ("delimiter", "skip_lines") if found[key] != told[key]]
    if width > 1 and differing:
        has, not_has = (", ".join(f"{key}={side[key]!r}" for key in differing) for side in (found, told))
        raise InputError(
            f"{file.uri} is written with {has}, and not with {not_has}. The job would refuse it."
        )


def _layout(
    lines: Sequence[str], given: Mapping[str, Any], names: Collection[str]
) -> tuple[dict[str, Any], int]:
    """Returns the options that split these lines best, and how many fields the header then fills."""
    sample = "".join(lines[given.get("skip_lines", 0) :][:_SAMPLE_LINES])
    single_quotes = re.search(r"(?m)^'[^'\n]*'[,;\t|]'", sample) and '"' not in sample
    quote = given.get("quote", "'" if single_quotes else '"')
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in sample or delimiter == ","]
    scored = []
    for delimiter in [given["delimiter"]] if "delimiter" in given else delimiters:
        for escape in ('"', "\\")[
            : 1 + any(f"\\{mark}" in sample for mark in (quote or delimiter, delimiter))
        ]:
            options = {
                "encoding": "utf-8",
                "header": True,
                "multiline": True,
                "delimiter": delimiter,
                "quote": quote,
                "escape": escape,
                **given,
            }
            records = list(CsvGrammar(CsvOptions(**options)).records(sample))
            scored.append((*_score(records, names), records, options))
    _, position, records, options = max(scored, key=lambda entry: entry[0])
    if "skip_lines" in given or not options["header"]:
        position = 0
    title_lines = len(re.findall(r"\r\n?|\n", sample[: records[position].start])) if position else 0
    return {"skip_lines": title_lines, **options}, records[position].filled if records else 0


def _score(sample: Sequence[CsvRecord], names: Collection[str]) -> tuple[tuple[int, ...], int]:
    """Rates a way of splitting, and says which record is then the header."""
    if not sample:
        return (0,), 0
    width, regular = Counter(len(record.fields or ()) for record in reversed(sample)).most_common(1)[0]
    top = sample[:_MAX_TITLE_LINES]
    named = [sum((field or "").strip().lower() in names for field in record.fields or ()) for record in top]
    filled = (index for index, record in enumerate(top) if record.filled * 2 > width)
    position = named.index(max(named)) if max(named) else next(filled, 0)
    splits_header = len(top[position].fields or ()) == width > 1
    return (max(named), splits_header, regular * splits_header, width * splits_header), position
