"""One corpus of messy files through `dqgate check` and through the job's readers: the same rows and values."""

import bz2
import gzip
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from dqgate import Column
from dqgate.local import check
from dqgate_glue.engine.typed_rows import TypedRows
from dqgate_glue.formats.conversion import converted
from dqgate_glue.frames import data_columns
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.reserved_columns import OUTCOME_COLUMNS
from dqgate_runtime.data.text_values import ValueForm
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import DataFormat
from tests.job.readers import Upload, as_bytes, saved
from tests.support.apps import contract

TEXTS = [
    "7", " +7 ", "7.0", "1.5", "1.005", "1.500", "15e-1", "1e3", "1e999", "2d", "0x10", "1_000", "NaN", "-inf",
    "3000000000", "9223372036854775808", "Y", "off", "2026", "2026-1-2", "2026-02-30", "2026-01-02 00:00",
    "2026-07-01T12:00:00Z", "2026-07-01 12:00+05:30", "2026-07-01 12:00:00 UTC", "2026-07-01 12:00 Europe/Oslo",
    "2026-07-01 12:00:00 BST", "2026-07-01 12:00:00 PST", "2026-07-01 12:00:00.1234567", "2026-07-01 24:00:00",
    "1767225600", "1767225600.25", "1767225600123", "1767225600123456789", "20260101120000", " ",
    "2678400000", "-1.5", "2026-03-29 02:30 Europe/Oslo", "2026-10-25T02:30:00 Europe/Oslo", "2026-07-01 Mars/Base",
    "2026-07-01 12:00 Mars/Base", "2026-07-01 12:00 Etc/GMT+1", "2026-07-01 12:00 America/Port-au-Prince",
    "2026-07-01 12:00:00.123456000",
]  # fmt: skip
TYPES = ["int", "long", "decimal(6,2)", "double", "boolean", "date", "timestamp"]
IN_SECONDS = Column(type="timestamp", epoch="seconds")
ESCAPED = [
    r"a\|b", r"a\\", "two\\\nlines", r"\N", r"\\N", r"C:\dir", r'"a\"b\|c"', '"a""b" ', '"open', r'\"', '""', "",
]  # fmt: skip
NANOSECONDS = pa.array([1_767_225_600_000_001_000, 1_767_225_600_000_001_001], pa.timestamp("ns", "UTC"))
ZONELESS = NANOSECONDS.cast(pa.timestamp("ns"))
INT96 = {"use_deprecated_int96_timestamps": True}
UNTYPED_KEY = {"key": Column(primary_key=True)}
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
LAST_YEAR = NOON.replace(9999, microsecond=7)


def lines(*records):
    return "\n".join(records) + "\n"


def every_text(names):
    rows = (",".join([str(n), *[text] * len(names.split(","))]) for n, text in enumerate(TEXTS))
    return {"a.csv": lines(f"id,{names}", *rows)}


def case(format, files, columns=None, **options):
    return DataFormat(format, CsvOptions(**options) if format == "csv" else None), files, columns or {}


CORPUS = {
    "every text as every type": case(
        "csv",
        every_text("text,a,b,c,d,e,f,g"),
        dict(zip("abcdefg", TYPES, strict=True)),
    ),
    "every text as a time, in every unit and in a key": case(
        "csv",
        every_text("key,seconds,millis,micros,nanos"),
        {
            "key": Column(type="timestamp", epoch="nanos", primary_key=True),
            **{unit: Column(type="timestamp", epoch=unit) for unit in ("seconds", "millis", "micros", "nanos")},
        },
    ),
    "ragged rows and quotes": case(
        "csv",
        {"a.csv": b'\xef\xbb\xbfid,note\r\n1,ok\r\n2,"open\r\n3,a,b\r\n4\r\n5,5" nail\r\n,\r\n6,""\r\n7, x \r\n8,\xe9'},
    ),
    "however it was saved": case(
        "csv",
        {
            "a.csv.gz": gzip.compress(b"") + gzip.compress(b'id,note\n1,"two\nlines"\n'),
            "b.csv.bz2": bz2.compress(b"NOTE , id\rb,2\r"),
            "c.txt": "id,note\n3,Zoë\n".encode("utf-16"),
            "d.csv": "id,more\n",
            "e.csv._COPYING_": "id\n4\n",
            "dqgate_batch=1/f.csv": "id\n5\n",
        },
        {"absent": "date"},
    ),
    **{
        f"backslashes, with {options}": case(
            "csv",
            {"a": lines("id|note", *(f"{n}|{text}" for n, text in enumerate(ESCAPED)), "99|last\\").rstrip()},
            delimiter="|", escape="\\", null_value="\\N", **options,
        )
        for options in ({}, {"quote": ""}, {"multiline": False}, {"quote": "", "multiline": False})
    },
    "no quotes": case("csv", {"a": lines("id,note", '1,"open', "2,", '3,12"', "4")}, quote=""),
    "only quotes in a row": case("csv", {"a": lines("id,note", ',""""', "1,a"), "b": lines("id,note", '"", ""')}),
    "no header, and a wide first record": case("csv", {"a": "1,a,b\n2,c\n3,d\n"}, header=False),
    "gzip with no suffix": case("json", {"a": gzip.compress(b'{"id": 1}') + gzip.compress(b'{"id": 2}')}),
    "a German export": case(
        "csv",
        {"a.csv": "Preise\nid||preis||tag\n1||1.234,5||31.01.2026\n2||1.5||2026-01-31\n3||-||€\n".encode("cp1252")},
        {"preis": "decimal(6,2)", "tag": "date"},
        delimiter="||", encoding="cp1252", skip_lines=1, decimal_comma=True, date_format="dd.MM.yyyy", null_value="-",
    ),
    "a folder and a column": case(
        "csv", {"day=mon/a.csv": "id\n1\n", "day=tue/b.csv": "id,day\n2,wed\n3,\n"}, {"day": "string"}
    ),
    "NaN under a minimum": case("csv", {"a.csv": "id,x\n1,NaN\n2,1\n"}, {"x": Column(type="double", min=0)}),
    "JSON numbers": case(
        "json",
        {
            "a.json": lines(
                '{"id": 1234567890123456789, "code": 12345678.50, "ref": 9007199254740993, "x": 1, "at": 1767225600}',
                '{"id": 1.2345678E7, "code": 100, "ref": 0.5, "x": 0.25, "price": 12345678901234567.89}',
                '{"id": 1.5, "code": true, "big": 9223372036854775808, "price": 0.125, "at": "soon"}',
            )
        },
        {"code": "string", "price": "decimal(20,2)", "at": IN_SECONDS},
    ),
    "late JSON numbers that no double keeps": case(
        "json", {"a": lines('{"id": 1, "x": 0.5}'), "b": lines('{"id": 2, "x": 0.1234567890123456789}')}
    ),
    "JSON texts with an exponent": case(
        "json",
        {"a": '{"id": "1e3", "at": "1.7E9"}', "b": '{"id": "5", "items": [{"N": "1e3"}]}'},
        {"at": IN_SECONDS, "items[].n": "int"},
    ),
    "a negative zero": case("json", {"a": '{"id": -0, "code": -0}', "b": '[{"code":-0}]'}, {"code": "string"}),
    "a character at which Spark stops": case("csv", {"a": lines("id,note", "1,a\uffffb", "2,c")}),
    "JSON cut and spelt anyhow": case(
        "json",
        {
            "firehose": '{"id": 1, "to": {"City": "}{"}}{"ID": 2}{"id": }{"id": 3}',
            "array.json": '[{"id": 4, "to": {"city": "Oslo"}}, 5]',
            "pretty.json": '{\n "id": 6\n}\n{\n "id": 7,\n "to": {"city": "Rome"}\n}\n',
            "lines.json": lines('{"id": 8, "to": "n/a"}', '{"id": 9, "Id": 10}', "null", '{"id": 11,}'),
            "log.json": lines('{"id": 12, "to": {"city": "\\ud83d"}}', '{"id": 13, "to": {"city": "\\ud83d\\ude00"}}'),
        },
    ),
    "nested fields": case(
        "json",
        {
            "a.json": lines(
                '{"id": 1, "to": {"city": "Oslo"}, "items": [{"n": 1}, {"n": 2}]}',
                '{"id": 2, "to": {"city": "Oslo"}, "items": [{"n": 1}, {"n": 0}]}',
                '{"id": 3, "to": {}, "items": [{}]}',
                '{"id": 4, "to": {"city": "Rome"}, "items": []}',
            )
        },
        {"to.city": Column(required=True, unique=True), "items[].n": Column(type="int", required=True, min=1)},
    ),
    "Parquet in nanoseconds and two widths": case(
        "parquet",
        {
            "a": saved("parquet", id=pa.array([1], pa.int32()), at=pa.array([NOON], pa.timestamp("ns")), x=[0.125]),
            "b": saved("parquet", id=[2], at=pa.array([NOON], pa.timestamp("us")), x=[0.5]),
        },
        {"at": "timestamp", "x": "decimal(4,2)"},
    ),
    "Parquet with columns that are all NULL in one file": case(
        "parquet",
        {
            "a": saved("parquet", id=[1], n=pa.array([None], pa.float64()), day=[None], to=[{"x": None}], tags=[[]]),
            "b": saved("parquet", id=[2], n=[2**60 + 1], day=[date(2026, 1, 2)], to=[{"x": "y"}], tags=[[{"a": 1}]]),
        },
    ),
    "nanoseconds in a key": case(
        "parquet",
        {"a": saved("parquet", id=[1, 2], key=NANOSECONDS, at=NANOSECONDS)},
        {"key": Column(type="timestamp", primary_key=True), "at": "timestamp"},
    ),
    **{
        f"whole microseconds in an undeclared key, in {format}": case(
            format, {"a": saved(format, id=[1], key=ZONELESS[:1], at=ZONELESS[1:])}, UNTYPED_KEY
        )
        for format in ("parquet", "orc")
    },
    "as Impala writes Parquet": case(
        "parquet",
        {"a": saved("parquet", INT96, id=[1, 2], key=[NOON, LAST_YEAR], name=[b"Zo\xc3\xab", None])},
        {**UNTYPED_KEY, "name": "string"},
    ),
    "an offset in hours, by a pattern": case(
        "csv", {"a": "id,at\n1,01.07.2026 12:00+02\n2,01.07.2026 12:00Z\n"}, {"at": "timestamp"},
        timestamp_format="dd.MM.yyyy HH:mmX",
    ),
    "old dates in ORC": case("orc", {"a": saved("orc", id=[1, 2], day=[date(1, 1, 1), date(1582, 10, 4)])}),
    **{
        format: case(
            format,
            {"a": saved(format, id=[1], at=[1767225600]), "b": saved(format, id=[2], größe=["x"])},
            {"at": IN_SECONDS},
        )
        for format in ("orc", "avro")
    },
}  # fmt: skip
UNREADABLE = {
    "cut gzip": case("csv", {"bad.gz": gzip.compress(b"id\n1\n")[:-9]}),
    "cut bzip2": case("csv", {"bad.bz2": bz2.compress(b"id\n1\n")[:-3]}),
    "cut array": case("json", {"bad": '[{"id": 1}, {"id'}),
    "cut Avro": case("avro", {"bad": saved("avro", id=[1, 2])[:-17]}),
    "two types inside": case(
        "parquet", {"a": saved("parquet", to=[{"x": 1}]), "bad": saved("parquet", to=[{"x": "y"}])}
    ),
    **{
        f"nanoseconds in an undeclared key, in {format}, {zone}": case(
            format,
            {
                "a": saved(format, id=[0], key=NANOSECONDS[:1].cast(pa.timestamp("ns", zone))),
                "bad": saved(format, id=[1, 2], key=NANOSECONDS.cast(pa.timestamp("ns", zone))),
            },
            UNTYPED_KEY,
        )
        for format, zone in (("parquet", "UTC"), ("parquet", None), ("orc", None))
    },
    "nanoseconds in a key of INT96": case(
        "parquet", {"bad": saved("parquet", INT96, key=NANOSECONDS)}, UNTYPED_KEY
    ),
    "Brotli": case("parquet", {"bad": saved("parquet", {"compression": "brotli"}, id=[1])}),
    "an instant in ORC": case("orc", {"bad": saved("orc", at=NANOSECONDS)}),
    "a UUID": case("parquet", {"bad": saved("parquet", key=pa.array([bytes(16)], pa.uuid()))}),
    "a float16": case("parquet", {"bad": saved("parquet", x=pa.array([1.0]).cast(pa.float16()))}),
    "a manifest": case("json", {"part-0": '{"id": 1}', "bad.manifest": '{"entries": []}'}),
    "two types": case("parquet", {"a": saved("parquet", id=[1]), "bad": saved("parquet", id=[0.5])}),
}


def contract_for(data_format, columns):
    typed = {name: Column(type=kind) if isinstance(kind, str) else kind for name, kind in columns.items()}
    return contract(
        on_failure="quarantine", format=data_format, columns={"id": Column(type="long"), **typed}, rules=[]
    )


def by_check(folder, data_format, files, columns):
    for name, body in files.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_bytes(as_bytes(body))
    terms = contract_for(data_format, columns)
    check(terms, folder / "data", rows_out=folder / "rows.parquet")
    own = {rule.text for rule in terms.plan().all_rules if rule.kind != "dqdl"}
    return Counter(
        comparable(
            {name: row[name] for name in row.keys() - OUTCOME_COLUMNS}, own & set(row["DataQualityRulesFail"])
        )
        for row in pa.parquet.read_table(folder / "rows.parquet").to_pylist()
    )


def by_job(spark, server, data_format, files, columns):
    plan, options = contract_for(data_format, columns).plan(), data_format.csv or CsvOptions()
    upload = Upload(spark, server.s3, files, data_format.type, options)
    typed = TypedRows.of(upload.read(plan.declared_types, exact=plan.primary_key), plan, text_format=options)
    with upload.naming_unreadable():
        failures = typed.own_outcomes.failures
    broken = F.array(*(F.when(failing.condition, rule.text) for rule, failing in failures.items()))
    rows = upload.collect(typed.frame.withColumn("dqgate_broken", broken))
    typed.frame.unpersist()
    return Counter(
        comparable(
            {name: row[name] for name in data_columns(typed.frame)},
            set(row["dqgate_broken"]) - {None},
            local_times=True,
        )
        for row in rows
    )


def comparable(values, broken_rules, local_times=False):
    def plain(value):
        if isinstance(value, dict):
            return {key.lower(): plain(value[key]) for key in sorted(value, key=str.lower)}
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, datetime):  # PySpark gives a time in the machine's zone
            return (value if local_times or value.tzinfo else value.replace(tzinfo=UTC)).astimezone(UTC)
        return value.normalize() if isinstance(value, Decimal) else value

    return f"{plain(values)} breaks {sorted(broken_rules)}"


@pytest.mark.parametrize("name", CORPUS)
def test_check_and_the_job_give_the_same_rows_and_values(spark, server, tmp_path, name):
    predicted, read = by_check(tmp_path, *CORPUS[name]), by_job(spark, server, *CORPUS[name])

    assert read
    assert sorted(predicted - read) == sorted(read - predicted) == []


def test_the_job_says_how_to_declare_an_encoding(spark, server):
    plan = contract_for(None, {}).plan()
    upload = Upload(spark, server.s3, {"a": b"id,name\n1,caf\xe9\n2\n"}, "csv", CsvOptions())

    rows = TypedRows.of(upload.read({}), plan)
    reason = rows.own_outcomes.outcomes[-1].reason
    rows.frame.unpersist()

    assert "2 of 2 records are malformed. 1 have bytes that are not of the encoding" in reason


@pytest.mark.parametrize("name", UNREADABLE)
def test_check_and_the_job_refuse_the_same_files(spark, server, tmp_path, name):
    with pytest.raises(InputError, match="/bad"):
        by_check(tmp_path, *UNREADABLE[name])
    with pytest.raises(InputError, match="/bad"):
        by_job(spark, server, *UNREADABLE[name])


@pytest.mark.parametrize("zone", ["VV", "z"])
def test_a_time_that_its_region_skips_fails_under_a_timestamp_format(spark, zone):
    texts = ["29/Mar/2026 02:30 Europe/Oslo", "29/Mar/2026 03:30 Europe/Oslo", "29/Mar/2026 02:30 +01:00"]
    form = ValueForm(timestamp_format=f"dd/MMM/yyyy HH:mm {zone}")
    value = converted("at", StringType(), "timestamp", form).value
    rows = spark.sql(f"SELECT explode(array{(*texts, '29/Mar/2026 02:30 Mars/Base')}) AS at")

    assert [row[0] for row in rows.selectExpr(f"string({value})").collect()] == [
        None, "2026-03-29 01:30:00", "2026-03-29 01:30:00", None,
    ]  # fmt: skip
