"""Reads JSON: an object to a line, objects back to back, objects over several lines, or an array of them.

Spark's own reader takes numbers through a double, matches keys in one letter case only, and reads one object of a
line. So the columns are found by the rules in `dqgate_runtime.data`, in Python: from a sample, and from the lines
that are not like it. Spark then parses every scalar as a string, and casts those. Odd records are rewritten first.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import files, json_pattern, nested, text_files
from dqgate_glue.formats.conversion import without_exponent
from dqgate_glue.formats.files import RECORD
from dqgate_glue.formats.text_files import Packing
from dqgate_glue.frames import MALFORMED, SOURCE_FILE, quoted
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.column_names import require_usable_names
from dqgate_runtime.data.column_types import INTEGER_TYPES, Steps, canonical_type
from dqgate_runtime.data.files import UnreadableFileError
from dqgate_runtime.data.json_records import BrokenArrayError, is_document, json_records
from dqgate_runtime.data.json_types import JsonSchema, JsonShape, JsonType, OtherShapeError, conformed
from dqgate_runtime.plan import NestedField

_IS_DOCUMENT = "dqgate_is_document"
_IS_USUAL = "dqgate_is_usual"
_SAMPLE_LINES = 500
# In valid JSON: everything up to the next number, and that number.
_NEXT_NUMBER = r'\G((?:"(?:[^"\\]++|\\.)*+"|[^"\dNI-]++)*+)([\w.+-]++)'
# A field that has only been NULL must not settle the type of the target's column.
_UNTYPED = "void"
_SCALARS: dict[str, T.DataType] = {
    _UNTYPED: T.NullType(),
    "string": T.StringType(),
    "boolean": T.BooleanType(),
    "long": T.LongType(),
    "double": T.DoubleType(),
    "decimal(38,0)": T.DecimalType(38, 0),
}


@dataclass
class _KeysAndTypes:
    """What the first pass found."""

    shape: JsonShape = field(default_factory=JsonShape)
    has_odd_lines: bool = False
    """Whether some text is not exactly one sound record."""
    unreadable: UnreadableFileError | None = None
    texts: int = 0

    def merge(self, other: _KeysAndTypes) -> _KeysAndTypes:
        return _KeysAndTypes(
            self.shape.merge(other.shape),
            self.has_odd_lines or other.has_odd_lines,
            self.unreadable or other.unreadable,
            self.texts + other.texts,
        )


def read(
    spark: SparkSession,
    store: ObjectStore,
    objects: Sequence[SourceObject],
    types: Mapping[str, str],
    *,
    table: T.StructType | None,
    may_cache: bool,
) -> DataFrame:
    """Reads the columns and nested fields of `types` as text. Any other gets the type that its values have."""
    texts, sample = _texts(spark, store, objects)
    texts = texts.withColumn(_IS_USUAL, ~F.col(_IS_DOCUMENT) & json_pattern.is_like(F.col(RECORD), sample))
    if may_cache:
        texts = texts.persist()
    texts = texts.where(F.col(_IS_USUAL) | F.col(RECORD).rlike(r"\S"))
    unusual = texts.where(~F.col(_IS_USUAL))
    survey = _KeysAndTypes() if unusual.isEmpty() else _surveyed(unusual)
    for record in sample:
        survey.shape.add(record)

    declared = {
        steps: kind
        for name, kind in types.items()
        for steps in ((name.lower(),), NestedField(name.lower()).steps)
    }
    expected = _json_type(table or T.StructType())
    assert isinstance(expected, dict)
    schema = JsonSchema(survey.shape, declared, expected, _UNTYPED)
    if not schema.is_regular:  # the commonest shape and spelling prevail, so every record must be counted
        schema = JsonSchema(_surveyed(texts).shape, declared, expected, _UNTYPED)
    require_usable_names(list(schema.columns), "The batch")

    # Spark's parser keeps the text of an integer, and the value of a short fraction.
    needs_quotes = survey.texts or any(declared.get(steps) != "double" for steps in schema.fractions_as_text)
    sound = F.regexp_replace(RECORD, _NEXT_NUMBER, '$1"$2"') if needs_quotes else F.col(RECORD)
    as_it_is = F.struct(sound.alias(RECORD), F.lit(None).cast("string").alias(MALFORMED))
    if schema.is_regular and not survey.has_odd_lines:
        records = texts.select(as_it_is.alias(RECORD), SOURCE_FILE).select(f"{RECORD}.*", SOURCE_FILE)
    else:
        rewritten = F.udf(
            lambda text, document: text and _rewritten(schema.columns, text, document),
            f"array<struct<{RECORD}:string,{MALFORMED}:string>>",
        )
        is_fit = F.col(_IS_USUAL) & F.lit(schema.is_regular)
        each = F.when(is_fit, F.array(as_it_is)).otherwise(
            rewritten(F.when(~is_fit, F.col(RECORD)), _IS_DOCUMENT)
        )
        # For a plain `inline`, Spark would call the function a second time to see whether its list is empty.
        records = texts.select(each.alias(RECORD), SOURCE_FILE).select(F.inline_outer(RECORD), SOURCE_FILE)
        records = records.where(F.col(RECORD).isNotNull())
    if not schema.columns:
        return records.select(SOURCE_FILE, MALFORMED)

    as_text = _spark_type(schema.columns, as_text=True)
    assert isinstance(as_text, T.StructType)
    fields = F.from_json(RECORD, as_text, {"mode": "FAILFAST"})
    # Through `inline`, a record is parsed once, however many expressions use its columns.
    parsed = records.select(F.inline(F.array(fields)), SOURCE_FILE, MALFORMED)
    whole_numbers = [steps for steps, kind in declared.items() if kind in (*INTEGER_TYPES, "timestamp")]
    values = (_typed(name, found, whole_numbers) for name, found in schema.columns.items())
    return parsed.select(*values, SOURCE_FILE, MALFORMED)


def _texts(
    spark: SparkSession, store: ObjectStore, objects: Sequence[SourceObject]
) -> tuple[DataFrame, list[dict[str, Any]]]:
    """Loads a row for each line, or for each file that must be read whole. Also returns the first few records."""
    sample: list[dict[str, Any]] = []

    def describe(file: SourceObject) -> tuple[bool, Packing]:
        head = text_files.read_head(store, file, "utf-8")
        if not (document := is_document(head.text)) and file in (objects[0], objects[-1]):
            lines = re.split("[\r\n]+", head.text)[: None if head.is_whole_file else -1]
            records = (record for line in lines for record in json_records(line))
            sample.extend(record.fields for record in islice(records, _SAMPLE_LINES) if record.fields)
        return document, head.packing

    frames = []
    for (document, packing), alike in files.grouped(objects, describe).items():
        if document:
            frame = text_files.whole_texts(spark, alike, packing)
        elif not packing.has_lines:
            lines = F.explode(F.split(RECORD, r"\r\n?|\n"))
            frame = text_files.whole_texts(spark, alike, packing).select(lines.alias(RECORD), SOURCE_FILE)
        else:
            line = F.decode(F.col("value").cast("binary"), "utf-8")
            frame = files.load(spark.read.format("text"), alike).select(line.alias(RECORD), SOURCE_FILE)
        frames.append(frame.withColumn(_IS_DOCUMENT, F.lit(document)))
    return reduce(DataFrame.unionByName, frames), sample


def _surveyed(texts: DataFrame) -> _KeysAndTypes:
    rows = texts.select(RECORD, SOURCE_FILE, _IS_DOCUMENT).rdd
    survey = rows.mapPartitions(_survey).fold(_KeysAndTypes(), _KeysAndTypes.merge)
    if survey.unreadable:
        raise survey.unreadable
    return survey


def _survey(rows: Iterable[Row]) -> Iterator[_KeysAndTypes]:
    survey = _KeysAndTypes()
    for text, path, document in rows:
        try:
            for record in json_records(text, document=document):
                if record.fields is not None:
                    survey.shape.add(record.fields)
                if record.fields is None or record.text != text.strip(" \t"):
                    survey.has_odd_lines = True
        except BrokenArrayError as error:
            survey.unreadable = UnreadableFileError(unquote(path), str(error))
        survey.texts += 1
        survey.has_odd_lines |= document or text.isspace()
    yield survey


def _rewritten(columns: dict[str, JsonType], text: str, document: bool) -> list[tuple[str, str | None]]:
    """Gives each record of the text as JSON that has these columns, and as it was sent if it cannot have them."""
    rows: list[tuple[str, str | None]] = []
    for record in json_records(text, document=document):
        try:
            if record.fields is None:
                raise OtherShapeError
            rows.append((json.dumps(conformed(record.fields, columns)), None))
        except OtherShapeError:
            rows.append(("{}", record.text))
    return rows


def _typed(name: str, found: JsonType, whole_numbers: Sequence[Steps]) -> Column:
    """Casts a column's strings. Java writes the double 12345678 as 1.2345678E7, which must pass as an integer."""
    plain: dict[Steps, nested.Expression] = {
        steps[1:]: lambda text, _: without_exponent(text)
        for steps in whole_numbers
        if steps[0] == name.lower()
    }
    texts = nested.replaced(quoted(name), _spark_type(found, as_text=True), plain)
    return nested.sql_column(texts).cast(_spark_type(found)).alias(name)


def _spark_type(found: JsonType, *, as_text: bool = False) -> T.DataType:
    if isinstance(found, dict):
        return T.StructType(
            [T.StructField(key, _spark_type(child, as_text=as_text)) for key, child in found.items()]
        )
    if isinstance(found, list):
        return T.ArrayType(_spark_type(found[0], as_text=as_text))
    return T.StringType() if as_text and found != _UNTYPED else _SCALARS[found]


def _json_type(data_type: T.DataType) -> JsonType:
    """Gives the nearest type that JSON has. A number of another type, such as a decimal, is read as text."""
    if isinstance(data_type, T.StructType):
        fields = (part for part in data_type.fields if not isinstance(part.dataType, T.MapType))
        return {part.name: _json_type(part.dataType) for part in fields}
    if isinstance(data_type, T.ArrayType):
        return [_json_type(data_type.elementType)]
    name = canonical_type(data_type.simpleString())
    name = {"int": "long", "float": "double"}.get(name, name)
    return name if name in _SCALARS else "string"
