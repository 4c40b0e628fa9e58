"""Reads CSV as text columns.

Spark's own reader gives every file the first file's header, cannot skip title lines, knows no escape outside
quotes, and lets an unclosed quote swallow the records after it. So each file's header is read here, and records
are cut and checked by the patterns of `CsvGrammar`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from dqgate_glue.formats import files, text_files
from dqgate_glue.formats.files import RECORD
from dqgate_glue.formats.text_files import Head, Packing
from dqgate_glue.frames import MALFORMED, SOURCE_FILE
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.column_names import fault_in_names
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.csv_records import CsvGrammar, CsvRecord, numbered_columns
from dqgate_runtime.data.files import UnreadableFileError

_LOOKAHEAD = 20
# Java decodes bytes that are not of the encoding to the first. Spark's CSV parser stops at the second.
_DAMAGED = "[\ufffd\uffff]"
_USUAL_DELIMITERS = ",;\t|"
_LINE = r"[^\r\n]*+(?:\r\n|\r|\n|$)"


class _Kind(NamedTuple):
    """What the files that are read together have in common."""

    names: tuple[str, ...]
    packing: Packing
    is_held_whole: bool
    uses_escape: bool


def read(
    spark: SparkSession,
    store: ObjectStore,
    objects: Sequence[SourceObject],
    options: CsvOptions,
    names: Sequence[str],
    declared: Collection[str],
) -> list[DataFrame]:
    """Returns a frame for each set of files that are alike. `names`, if any, take the place of the header's."""
    grammar, frames = CsvGrammar(options), []
    for kind, alike in group_files(store, objects, grammar, names, declared).items():
        if not (width := len(kind.names)):
            continue
        if kind.is_held_whole:
            parsed = _parsed(_cut_records(spark, alike, kind.packing, grammar), width, grammar)
        elif grammar.can_span_lines:
            parsed = _streamed(spark, alike, kind, grammar)
        else:
            parsed = _parsed(_lines(spark, alike, kind.packing.encoding, grammar), width, grammar)
        is_sound = F.col(MALFORMED).isNull()
        values = [F.when(is_sound, F.col(f"_{index}")).alias(name) for index, name in enumerate(kind.names)]
        frames.append(parsed.select(*values, SOURCE_FILE, MALFORMED))
    return frames


def group_files(
    store: ObjectStore,
    objects: Sequence[SourceObject],
    grammar: CsvGrammar,
    names: Sequence[str] = (),
    declared: Collection[str] = (),
) -> dict[_Kind, list[SourceObject]]:
    """Reads the start of each file, and groups those that can be read together."""
    options = grammar.options

    def describe(file: SourceObject) -> _Kind:
        head = text_files.read_head(store, file, options.encoding)
        is_held_whole = (
            grammar.is_held_whole(file.uri, file.size, is_compressed=head.is_compressed)
            or not head.packing.has_lines
            or options.skip_lines > 0
            or _starts_with_blank_row(head, grammar)
        )
        uses_escape = bool(grammar.escape) and not is_held_whole and grammar.escape in head.text
        return _Kind(_column_names(head, grammar, names, declared), head.packing, is_held_whole, uses_escape)

    return files.grouped(objects, describe)


def _column_names(
    head: Head, grammar: CsvGrammar, names: Sequence[str], declared: Collection[str]
) -> tuple[str, ...]:
    """Reads the header. A file that has no record at all has no names."""
    uri, options = head.file.uri, grammar.options
    text = re.sub(rf"\A(?:{_LINE}){{{options.skip_lines}}}", "", head.text)
    records = (
        record
        for record in grammar.records(text)
        if head.is_whole_file or record.start + len(record.text) < len(text)
    )
    first = next(records, None)
    if first is None and not head.is_whole_file:
        raise UnreadableFileError(
            uri, f"has no whole record in its first {text_files.HEAD_BYTES // 1024} kB."
        )
    if first is None or names:
        return tuple(names) if first else ()
    if not options.header:
        return numbered_columns(uri, chain([first], records), declared)
    if first.fields is None:
        raise UnreadableFileError(uri, "has a quote in its first record that is never closed.")

    written = (str(options.null_value) if name is None else name for name in first.fields)
    found = tuple(name.strip() or f"_c{index}" for index, name in enumerate(written))
    if re.search("[\ufffd\x00]", "".join(found)):
        raise UnreadableFileError(
            uri, f"is not in {options.encoding}. Set CsvOptions(encoding=...) to what it is in."
        )
    if len(found) == 1 and (other := next((usual for usual in _USUAL_DELIMITERS if usual in found[0]), None)):
        raise UnreadableFileError(
            uri,
            f"cannot be read: its header has no {options.delimiter!r}, and has {other!r}. "
            "Set CsvOptions(delimiter=...), or skip_lines=... if a title comes first.",
        )
    if _is_title(first, records):
        raise UnreadableFileError(
            uri,
            "has one field in its first line and several in the next ones, as when a title comes "
            "first. Set CsvOptions(skip_lines=...) to the number of lines above the header.",
        )
    if fault := fault_in_names(found):
        raise UnreadableFileError(uri, fault)
    return found


def _is_title(first: CsvRecord, rest: Iterator[CsvRecord]) -> bool:
    """Tells a title, which a spreadsheet pads with empty fields, from a header with one malformed record below."""

    def is_wide(record: CsvRecord) -> bool:
        return any(field is None or field.strip() for field in (record.fields or [])[1:])

    if is_wide(first):
        return False
    are_wide = list(map(is_wide, islice(rest, _LOOKAHEAD)))
    return sum(are_wide) > max(1, len(are_wide) / 2)


def _starts_with_blank_row(head: Head, grammar: CsvGrammar) -> bool:
    """Finds a first row of empty fields, which Spark would take for the header."""
    first = re.split("[\r\n]", head.text.lstrip("\r\n"), maxsplit=1)[0]
    return bool(re.match(grammar.blank, first))


def _cut_records(
    spark: SparkSession, objects: Sequence[SourceObject], packing: Packing, grammar: CsvGrammar
) -> DataFrame:
    options, text = grammar.options, F.col(RECORD)
    if options.skip_lines:
        text = F.regexp_replace(text, rf"\A(?:{_LINE}){{{options.skip_lines}}}", "")
    records = F.filter(
        F.regexp_extract_all(text, F.lit(grammar.record), 0), lambda found: ~found.rlike(grammar.blank)
    )
    frame = text_files.whole_texts(spark, objects, packing).select(
        F.posexplode(records).alias("position", RECORD), SOURCE_FILE
    )
    return frame.where(F.col("position") >= int(options.header)).drop("position")


def _lines(
    spark: SparkSession, objects: Sequence[SourceObject], encoding: str, grammar: CsvGrammar
) -> DataFrame:
    """Loads a row for each line. Spark's CSV reader, with nothing to split at, decodes them and drops the header."""
    reader = spark.read.format("csv").schema(f"{RECORD} string, {MALFORMED} string")
    reader = reader.options(
        sep="\uffff",
        quote="",
        header=grammar.options.header,
        encoding=encoding,
        columnNameOfCorruptRecord=MALFORMED,
    )
    frame = files.load(reader, objects).select(F.coalesce(MALFORMED, RECORD).alias(RECORD), SOURCE_FILE)
    return frame.where(~F.col(RECORD).rlike(grammar.blank))


def _parsed(records: DataFrame, width: int, grammar: CsvGrammar) -> DataFrame:
    """Splits each record into the columns `_0`, `_1` and so on."""
    options, record, fields = grammar.options, F.col(RECORD), F.col("fields")
    marks = [record.contains(mark) for mark in (options.quote, grammar.escape) if mark]
    has_marks = F.greatest(F.lit(False), F.lit(False), *marks)
    if options.quote and not grammar.escape:
        # The parser would keep what follows this character, and take it for the next record.
        parsable = F.when(~record.contains("\uffff"), record)
        split = F.from_csv(parsable, _schema(width), _spark_options(options, options.quote))
        misfits = fields[MALFORMED].isNotNull()
        values = [_unless_null(fields[f"_{index}"], options) for index in range(width)]
    else:
        written = F.regexp_extract_all(F.concat(F.lit(options.delimiter), record), F.lit(grammar.field))
        split = F.when(has_marks, F.transform(written, lambda field: _unescaped(field, grammar))).otherwise(
            F.transform(
                F.split(record, re.escape(options.delimiter)), lambda field: _unless_null(field, options)
            )
        )
        misfits = F.size(fields) != width
        values = [F.get(fields, index) for index in range(width)]
    broken = misfits | (has_marks & ~record.rlike(grammar.sound)) | record.rlike(_DAMAGED)
    return records.withColumn("fields", split).select(
        *(value.alias(f"_{index}") for index, value in enumerate(values)),
        SOURCE_FILE,
        F.when(broken, record).alias(MALFORMED),
    )


def _unescaped(written: Column, grammar: CsvGrammar) -> Column:
    options = grammar.options
    plain = F.regexp_replace(_unless_null(written, options), grammar.escaped, "$1")
    if not options.quote:
        return plain
    inside = _unless_null(F.regexp_extract(written, r"(?s)\A.(.*)[^ ] *\z", 1), options)
    quoted = F.regexp_replace(inside, grammar.escaped_in_quotes, "$1")
    return F.when(written.startswith(options.quote), quoted).otherwise(plain)


def _streamed(
    spark: SparkSession, objects: Sequence[SourceObject], kind: _Kind, grammar: CsvGrammar
) -> DataFrame:
    """Uses Spark's own reader, for files too large to hold. A record that it may have misread is malformed."""
    options, width = grammar.options, len(kind.names)
    reader = spark.read.format("csv").schema(_schema(width))
    reader = reader.options(
        **_spark_options(options, grammar.escape if kind.uses_escape else options.quote),
        header=options.header,
        encoding=kind.packing.encoding,
        multiLine=True,
    )
    record = F.concat_ws(options.delimiter, *(F.coalesce(f"_{index}", F.lit("")) for index in range(width)))
    frame = files.load(reader, objects).where(~F.coalesce(MALFORMED, record).rlike(grammar.blank))
    delimiter = re.escape(options.delimiter)
    further_record = rf"[\r\n](?:(?:(?!{delimiter})[^\r\n])*+{delimiter}){{{max(width - 1, 1)}}}"
    is_doubtful = F.col(f"_{width - 1}").rlike(further_record) | record.rlike(_DAMAGED)
    if grammar.escape:  # Spark leaves an escape outside quotes, and takes either escaped or doubled quotes
        left_over = grammar.escaped_in_quotes if kind.uses_escape else grammar.escaped
        is_doubtful |= F.concat(record, F.lit("\n")).rlike(left_over)
    return frame.select(
        *(_unless_null(F.col(f"_{index}"), options).alias(f"_{index}") for index in range(width)),
        SOURCE_FILE,
        F.coalesce(MALFORMED, F.when(is_doubtful, record)).alias(MALFORMED),
    )


def _unless_null(field: Column, options: CsvOptions) -> Column:
    return F.when(~field.isin("", options.null_value or ""), field)


def _schema(width: int) -> str:
    return ", ".join([*(f"_{index} string" for index in range(width)), f"{MALFORMED} string"])


def _spark_options(options: CsvOptions, escape: str) -> dict[str, str]:
    return {
        "sep": options.delimiter.replace("\\", "\\\\"),
        "quote": options.quote,
        "escape": escape,
        "columnNameOfCorruptRecord": MALFORMED,
    }
