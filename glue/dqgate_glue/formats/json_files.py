"""Reads JSON: an object to a line, objects back to back, objects over several lines, or an array of them.

Spark's own reader takes numbers through a double, matches keys in one letter case only, and reads one object of a
line. So a first pass, in Python, finds the columns by the rules in `dqgate_runtime.data`. Spark then parses
records whose every scalar is a string, and casts those. Only a batch with odd records is rewritten in Python.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats import files, nested, text_files
from dqgate_glue.formats.column_names import require_usable_names
from dqgate_glue.formats.conversion import without_exponent
from dqgate_glue.formats.files import RECORD
from dqgate_glue.formats.text_files import Packing
from dqgate_glue.frames import MALFORMED, SOURCE_FILE, quoted
from dqgate_glue.objects import ObjectStore, SourceObject
from dqgate_runtime.data.column_types import INTEGER_TYPES, Steps, canonical_type
from dqgate_runtime.data.files import UnreadableFileError
from dqgate_runtime.data.json_records import BrokenArrayError, is_document, json_records
from dqgate_runtime.data.json_types import JsonSchema, JsonShape, JsonType, OtherShapeError, conformed
from dqgate_runtime.plan import NestedField

_IS_DOCUMENT = "dqgate_is_document"
# In valid JSON: everything up to the next number, and that number.
_NEXT_NUMBER = r'\G((?:"(?:[^"\\]++|\\.)*+"|[^"\dNI-]++)*+)([\w.+-]++)'
_SCALARS: dict[str, T.DataType] = {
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

    def merge(self, other: _KeysAndTypes) -> _KeysAndTypes:
        return _KeysAndTypes(
            self.shape.merge(other.shape),
            self.has_odd_lines or other.has_odd_lines,
            self.unreadable or other.unreadable,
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
    texts = _texts(spark, store, objects)
    if may_cache:
        texts = texts.persist()
    survey = texts.rdd.mapPartitions(_survey).fold(_KeysAndTypes(), _KeysAndTypes.merge)
    if survey.unreadable:
        raise survey.unreadable

    declared = {
        steps: kind
        for name, kind in types.items()
        for steps in ((name.lower(),), NestedField(name.lower()).steps)
    }
    expected = _json_type(table or T.StructType())
    assert isinstance(expected, dict)
    schema = JsonSchema(survey.shape, declared, expected)
    require_usable_names(list(schema.columns), "The batch")

    if schema.is_regular and not survey.has_odd_lines:
        records = texts.select(F.regexp_replace(RECORD, _NEXT_NUMBER, '$1"$2"').alias(RECORD), SOURCE_FILE)
        records = records.withColumn(MALFORMED, F.lit(None).cast("string"))
    else:
        rewritten = F.udf(
            lambda text, document: _rewritten(schema.columns, text, document),
            f"array<struct<{RECORD}:string,{MALFORMED}:string>>",
        )
        lists = texts.select(rewritten(RECORD, _IS_DOCUMENT).alias(RECORD), SOURCE_FILE)
        # For a plain `inline`, Spark would call the function a second time to see whether its list is empty.
        records = lists.select(F.inline_outer(RECORD), SOURCE_FILE).where(F.col(RECORD).isNotNull())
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


def _texts(spark: SparkSession, store: ObjectStore, objects: Sequence[SourceObject]) -> DataFrame:
    """Loads a row for each line, or for each file that must be read whole."""

    def describe(file: SourceObject) -> tuple[bool, Packing]:
        head = text_files.read_head(store, file, "utf-8")
        return is_document(head.text), head.packing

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
    return reduce(DataFrame.unionByName, frames).where(F.col(RECORD).rlike(r"\S"))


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
    return T.StringType() if as_text else _SCALARS[found]


def _json_type(data_type: T.DataType) -> JsonType:
    """Gives the nearest type that JSON has. What has none, such as a date, is written in JSON as text."""
    if isinstance(data_type, T.StructType):
        fields = (part for part in data_type.fields if not isinstance(part.dataType, T.MapType))
        return {part.name: _json_type(part.dataType) for part in fields}
    if isinstance(data_type, T.ArrayType):
        return [_json_type(data_type.elementType)]
    name = canonical_type(data_type.simpleString())
    name = {"int": "long", "float": "double"}.get(name, name)
    return name if name in _SCALARS else "string"
