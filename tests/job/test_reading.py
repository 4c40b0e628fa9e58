"""Files as people really save them, and values that do not convert."""

import bz2
import gzip
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dqgate_glue.formats.conversion import with_types
from dqgate_glue.formats.json_pattern import is_like
from dqgate_glue.frames import MALFORMED, UNCONVERTED, data_columns, small_frame
from dqgate_runtime.data import csv_records
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.files import UnreadableFileError
from dqgate_runtime.data.json_records import json_records
from dqgate_runtime.data.json_types import JsonSchema, JsonShape
from dqgate_runtime.data.text_values import ValueForms
from tests.job.readers import Upload, saved

CLEAN = 'id,name\n1,"Zoë, ""Z"""\n2,\n'
ROWS = [("1", 'Zoë, "Z"'), ("2", None)]


@pytest.fixture(scope="module")
def read(spark, server):
    """Gives the column names, the sound rows and the malformed records."""

    def read(files, format="csv", types=None, table=None, **options):
        upload = Upload(spark, server.s3, files, format, CsvOptions(**options))
        frame = upload.read(types or {}, table and small_frame(spark, [], table).schema)
        frame = with_types(frame, types, ValueForms(CsvOptions(**options))) if types else frame
        names, rows = data_columns(frame), upload.collect(frame)
        sound = [tuple(row[name] for name in names) for row in rows if not row.get(MALFORMED)]
        if format in ("csv", "json"):
            assert all(row[name] is None for row in rows if row.get(MALFORMED) for name in names)
        return names, sorted(sound, key=str), sorted(row[MALFORMED] for row in rows if row.get(MALFORMED))

    return read


@pytest.fixture(params=["whole", "lines", "streamed"])
def way(request, monkeypatch):
    """The options for each of the three ways of cutting CSV into records."""
    if request.param == "streamed":
        monkeypatch.setattr(csv_records, "MAX_WHOLE_BYTES", 0)
    return {"multiline": request.param != "lines"}


def test_csv_reads_the_same_however_it_was_saved(read, way):
    files = {
        "clean.csv": CLEAN,
        "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "mac.csv": CLEAN.replace("\n", "\r"),
        "blank rows.csv": "\n" + CLEAN.replace("2,", "\n,\n2,") + ",,,\n\n",
        "blank row first.csv": ",\n" + CLEAN,
        "no last break.csv": CLEAN.rstrip(),
        "spaced header.csv": CLEAN.replace("id,name", "id , name"),
        "other order.csv": 'NAME,id\n"Zoë, ""Z""",1\n"",2\n',
        "unicode.txt": CLEAN.encode("utf-16"),
        "small.csv.gz": gzip.compress(CLEAN.encode()),
        "no suffix": gzip.compress(CLEAN.encode()),
        "unpacked.gz": CLEAN,
        "small.csv.bz2": bz2.compress(CLEAN.encode()),
        "appended.csv.gz": gzip.compress(b"") + gzip.compress(CLEAN.encode()),
        "appended.csv.bz2": b"".join(bz2.compress(line.encode()) for line in ["", *CLEAN.splitlines(True)]),
        "big endian.txt": f"\ufeff{CLEAN}".encode("utf-16-be"),
    }
    without_rows = {"empty.csv": "", "header.csv": "id,name\n"}

    assert read(files | without_rows, **way) == (["id", "name"], sorted(ROWS * len(files), key=str), [])


def test_a_malformed_csv_record_is_a_row_and_takes_no_other_with_it(read, way):
    files = {
        "a.csv": b'id,name\n1,5" disk\n2\n3,a,b\n4,caf\xe9\n6,sound\n',
        "b.csv": 'id,name\n7,"open\n8,last\n',
    }

    _, sound, malformed = read(files, **way)

    assert {("1", '5" disk'), ("6", "sound")} <= set(sound)
    assert [record[0] for record in malformed] == ["2", "3", "4", "7"]
    assert ("8", "last") in sound or "8,last" in malformed[-1]


def test_an_escaped_field_is_read_rightly_or_is_malformed(read, way):
    files = {"a.csv": 'id,name\n1,"a\\"b"\n2,c\\,d\n3,e\\\\f\n4,"g""h"\n5,C:\\dir\n'}
    right = [("1", 'a"b'), ("2", "c,d"), ("3", "e\\f"), ("4", 'g"h'), ("5", "C:\\dir")]

    _, sound, malformed = read(files, escape="\\", **way)

    is_streamed = not csv_records.MAX_WHOLE_BYTES
    assert (sound, len(malformed)) == (([right[0], right[4]], 3) if is_streamed else (right, 0))
    if is_streamed:
        with pytest.raises(UnreadableFileError, match="too large to search for escaped line breaks"):
            read(files, escape="\\", quote="")


def test_a_wide_record_under_a_single_column_is_malformed_and_no_sign_of_a_title(read):
    assert read({"a.csv": "id\n1,5\n2\n"}) == (["id"], [("2",)], ["1,5"])


def test_a_quoted_field_can_span_lines(read):
    assert read({"a.csv": 'id,name\n1,"a\n\n2,b"\n3,c\n'})[1:] == ([("1", "a\n\n2,b"), ("3", "c")], [])


def test_every_csv_option_is_honoured(read):
    text = "Prices \"2026\n\n'O\\'Neil €';1.234,5;31.01.2026;31.01.2026 08:30;-\n".encode("cp1252")
    options = {
        "delimiter": ";",
        "quote": "'",
        "escape": "\\",
        "header": False,
        "encoding": "cp1252",
        "skip_lines": 2,
    }
    formats = {"date_format": "dd.MM.yyyy", "timestamp_format": "dd.MM.yyyy HH:mm", "decimal_comma": True}
    types = {"_c1": "decimal(6,2)", "_c2": "date", "_c3": "timestamp", "_c4": "int"}

    _, (row,), _ = read({"a.csv": text}, types=types, null_value="-", **options, **formats)

    assert (*row[:3], row[3].timestamp(), row[4]) == (
        "O'Neil €",
        Decimal("1234.5"),
        date(2026, 1, 31),
        1769848200,
        None,
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("id;name\n1;a\n", "its header has no ',', and has ';'"),
        ("größe,id\n1,1\n".encode("cp1252"), "is not in utf-8"),
        ("Orders of May\n\nid,name\n1,a\n", "skip_lines"),
        ("Orders of May,\r\nDraft,\r\nid,name\r\n1,a\r\n2,b\r\n", "skip_lines"),
        ("id,ID\n1,2\n", "for columns 1 and 2"),
        (b"PK\x03\x04", "is not text"),
        pytest.param("\n" * 300_000 + CLEAN, "no whole record in its first 256 kB", id="blank start"),
    ],
)
def test_a_csv_file_that_cannot_be_read_is_named_with_the_cause(read, body, cause):
    with pytest.raises(UnreadableFileError, match=f"a.csv.*{cause}"):
        read({"a.csv": body})


def test_json_is_read_in_each_usual_form_and_keeps_its_digits(read):
    record = '{"ID": 9007199254740993, "price": 12345678901234567.89, "tags": ["a"]}'
    files = {
        "lines.json": f"\ufeff{record}\r\n\r\n",
        "array.json": f"[\n  {record}\n]\n",
        "object.json": record.replace("{", "{\n"),
        "hand written.json": record.replace(", ", ",\n "),
        "unicode.json": record.encode("utf-16"),
        "lines.json.gz": gzip.compress(record.encode()),
    }

    found = read(files, "json", types={"id": "long", "price": "decimal(20,2)"})

    assert found == (
        ["id", "price", "tags"],
        [(9007199254740993, Decimal("12345678901234567.89"), ["a"])] * 6,
        [],
    )


def test_a_declared_encoding_gives_way_to_a_byte_order_mark_and_to_nothing_else(read):
    files = {"plain.csv": "name\nÃ©\n".encode("cp1252"), "marked.csv": "name\nü\n".encode("utf-8-sig")}

    assert read(files, encoding="cp1252")[1] == [("Ã©",), ("ü",)]


@pytest.mark.parametrize("odd_line", ["", "oops"], ids=["regular", "rewritten"])
def test_json_values_arrive_as_they_were_sent(read, odd_line):
    lines = [
        r'{"id": 1.2345678E7, "code": 12345678.50, "ref": 9007199254740993, "x": -1e-3, "in": {"a": ["\"5 N"]}}',
        '{"id": 12345678.0, "code": true, "ref": 0.5, "x": -Infinity, "in": {"a": [1.10, null], "b": false}}',
        odd_line,
    ]

    assert read({"a.json": "\n".join(lines)}, "json", types={"id": "long", "code": "string"}) == (
        ["code", "id", "in", "ref", "x"],
        [
            ("12345678.50", 12345678, {"a": ['"5 N'], "b": None}, "9007199254740993", -0.001),
            ("true", 12345678, {"a": ["1.10", None], "b": False}, "0.5", float("-inf")),
        ],
        [odd_line] if odd_line else [],
    )


def test_a_json_number_keeps_its_text_in_a_column_that_the_target_has_as_text(read):
    files = {"a.json": '{"code": 1.10, "to": {"zip": 12345678.90}, "x": 1.10}'}

    found = read(files, "json", table="code:string,to:struct<zip:string>")

    assert found[1] == [("1.10", {"zip": "12345678.90"}, 1.1)]


def test_a_json_line_that_passes_as_usual_is_sound_and_changes_no_column(spark):
    def fields_of(line):
        records = list(json_records(line))
        return records[0].fields if len(records) == 1 else None

    def columns(*records):
        shape = JsonShape()
        for fields in records:
            shape.add(fields)
        schema = JsonSchema(shape)
        return schema.columns, schema.is_regular

    usual = r'{"n": 10, "b": 1234567890123456789, "x": -0.5, "a.b": "é\n\ud83d\ude00", "l":[{"t":true},{}], "z": null}'
    chance, lines = random.Random(1), {usual}
    for _ in range(5000):
        start = chance.randrange(len(usual))
        filler = chance.choice([*'{}[]",:\\ .-09eN\t\ufffd', "", "null", "0" * 14, '"n": 1,', '"N": 1,'])
        lines.add(usual[:start] + filler + usual[start + chance.choice([0, 1, 2, 6]) :])
    frame = small_frame(spark, [{"line": line} for line in lines], "line:string")

    passing = [line for (line,) in frame.where(is_like(frame.line, [fields_of(usual)])).collect()]

    assert usual in passing
    assert len(passing) > 100
    for line in passing:
        assert fields_of(line) is not None, line
        assert columns(fields_of(usual), fields_of(line)) == columns(fields_of(usual)), line


def test_json_lines_beyond_the_sample_still_change_the_columns(read):
    usual = '{"n": 1, "x": 0.10}\n' * 600

    assert read({"a": usual}, "json", types={"x": "string"})[1] == [(1, "0.10")] * 600
    names, rows, malformed = read({"a": usual + '{"x": "late", "more": true}\noops'}, "json")
    assert (names, set(rows), malformed) == (
        ["more", "n", "x"],
        {(None, 1, "0.10"), (True, None, "late")},
        ["oops"],
    )


def test_json_records_are_rows_however_they_are_cut_and_spelt(read):
    malformed = ['"text"', '[{"id": 5}]', '{"id": 6', '{"id": 7, "ID": 8}', '{"id": 9, "to": "n/a"}']
    files = {
        "lines": "\n".join(['{"id": 1, "to": {"city": "Oslo"}}', *malformed]),
        "firehose": '{"ID": 2, "to": {"City": "}{"}}{"id": 3, "to": {"city": "Rome"}}',
    }

    assert read(files, "json") == (
        ["id", "to"],
        [(1, {"city": "Oslo"}), (2, {"city": "}{"}), (3, {"city": "Rome"})],
        sorted(malformed),
    )


def test_the_target_says_which_json_record_has_another_shape(read):
    malformed = ['{"n": "many"}', '{"to": "n/a"}']
    files = {"a.json": "\n".join(['{"n": 1}', *malformed])}

    assert read(files, "json", table="n:int,to:struct<city:string>")[1:] == ([(1, None)], malformed)


@pytest.mark.parametrize("format", ["parquet", "orc", "avro"])
def test_typed_files_keep_the_columns_of_every_file_and_name_one_that_is_broken(read, format):
    files = {"a": saved(format, id=pa.array([1], pa.int32())), "b": saved(format, id=[2**40], more=["x"])}

    assert read(files, format) == (["id", "more"], [(1, None), (2**40, "x")], [])
    with pytest.raises(UnreadableFileError, match=f"/c is not a whole {format} file"):
        read(files | {"c": files["b"][:-19]}, format)
    with pytest.raises(
        UnreadableFileError, match=r"/c and .*/b give one column different types: 'id' is string"
    ):
        read(files | {"c": saved(format, id=["x"])}, format)


def test_parquet_times_in_nanoseconds_are_timestamps(read):
    noon = datetime(2026, 3, 1, 12, 0, 0, 5, tzinfo=UTC)
    files = {
        unit: saved(
            "parquet",
            stops=pa.array(
                [[{"n": 7, "at": noon}]],
                pa.list_(pa.struct({"n": pa.int64(), "at": pa.timestamp(unit, "UTC")})),
            ),
            at=pa.array([noon], pa.timestamp(unit, "UTC")),
            id=[1],
        )
        for unit in ("ns", "us")
    }
    local = noon.astimezone().replace(tzinfo=None)

    assert read(files, "parquet")[1] == [([{"n": 7, "at": local}], local, 1)] * 2


def test_a_folder_gives_its_value_where_the_file_has_none(read):
    texts = {"day=mon/a.csv": "id\n1\n", "Day=tue/b.csv": "id,day\n2,wed\n3,\n"}
    assert read(texts)[1] == [("1", "mon"), ("2", "wed"), ("3", "tue")]
    assert read({"n=1/a": '{"${x}": 2}'}, "json", types={"n": "int"})[:2] == (["${x}", "n"], [(2, 1)])

    typed = {f"day={day}/a": saved("parquet", id=[1]) for day in (1, "x")} | {
        "b": saved("parquet", id=[2], day=[2])
    }
    assert read(typed, "parquet")[1:] == ([(1, 1), (2, 2)], ['{"id":1}'])


# So long that the damage lies beyond the start, which is all that the driver reads.
LONG = b"id\n" + random.Random(1).randbytes(600_000).hex("\n", 500).encode()


@pytest.mark.parametrize(
    ("name", "body", "format"),
    [
        ("b.gz", lambda: gzip.compress(CLEAN.encode())[:-12], "csv"),
        ("b.gz", lambda: gzip.compress(LONG, 1)[:-500], "csv"),
        ("b.gz", lambda: gzip.compress(LONG, 1)[:-500], "json"),
        ("b", lambda: gzip.compress(LONG, 1)[:-500], "json"),
        ("b.bz2", lambda: bz2.compress(LONG, 1)[:-200], "csv"),
        ("b", lambda: '[{"id": 6}, {"id', "json"),
    ],
)
def test_a_file_that_is_cut_short_is_named(read, name, body, format):
    with pytest.raises(UnreadableFileError, match="cut short") as raised:
        read({"a": "id\n1\n", name: body(), "c": "id\n2\n"}, format)

    assert raised.value.uri.endswith(f"/{name}")


FAILS = object()


@pytest.mark.parametrize(
    ("source", "wanted", "options", "cases"),
    [
        (
            "string",
            "int",
            {},
            {" 7 ": "7", "+1.00": "1", " ": None, "1.5": FAILS, "1e3": FAILS, "3000000000": FAILS},
        ),
        ("string", "double", {}, {"1e3": "1000.0", "NaN": "NaN", "2d": FAILS, "1,5": FAILS, "1e999": FAILS}),
        ("string", "double", {"decimal_comma": True}, {"1.234": "1234.0", "-0,5": "-0.5", "1.5": FAILS}),
        (
            "string",
            "decimal(4,2)",
            {},
            {"1.5000": "1.50", "15e-1": "1.50", "1.005": FAILS, "1e-3": FAILS, "100": FAILS},
        ),
        ("string", "boolean", {}, {"Y": "true", "0": "false", "maybe": FAILS}),
        (
            "string",
            "date",
            {},
            {"2026-1-2 00:00": "2026-01-02", "2026": FAILS, "2026-02-30": FAILS, "2026-01-02 x": FAILS},
        ),
        ("string", "date", {"date_format": "dd/MM/yyyy"}, {"02/01/2026": "2026-01-02", "2026-01-02": FAILS}),
        ("string", "timestamp", {}, {"2026-01-02T03:00+02:00": "2026-01-02 01:00:00", "12:00": FAILS}),
        (
            "string",
            "timestamp",
            {},
            {"2026-07-01 12:00 Europe/London": "2026-07-01 11:00:00", "2026-07-01 12:00:00 BST": FAILS},
        ),
        (
            "string",
            "timestamp",
            {"timestamp_format": "d.M.yy 'zu' H z"},
            {"1.7.26 zu 9 UTC": "2026-07-01 09:00:00", "1.7.26 zu 9 BST": FAILS},
        ),
        ("string", "timestamp", {}, {"1767225600": FAILS, "2026-03-29 02:30 Europe/Oslo": FAILS}),
        (
            "string",
            "timestamp",
            {"epoch": "millis"},
            {
                "2678400000": "1970-02-01 00:00:00",
                "-0.5": "1969-12-31 23:59:59.9995",
                "1767225600123456": FAILS,
            },
        ),
        ("bigint", "timestamp", {"epoch": "nanos"}, {1767225600000001999: "2026-01-01 00:00:00.000001"}),
        (
            "bigint",
            "timestamp",
            {"epoch": "nanos", "exact": ["V"]},
            {1000: "1970-01-01 00:00:00.000001", 1001: FAILS},
        ),
        (
            "string",
            "timestamp",
            {"exact": ["v"]},
            {
                "2026-01-01 00:00:00.0000010": "2026-01-01 00:00:00.000001",
                "2026-01-01 00:00:00.0000011": FAILS,
            },
        ),
        ("double", "timestamp", {"epoch": "seconds"}, {1767225600.25: "2026-01-01 00:00:00.25"}),
        ("double", "decimal(10,2)", {}, {12345678.5: "12345678.50", 0.125: FAILS}),
        ("double", "float", {}, {0.1: "0.1", 1e300: FAILS}),
        ("double", "long", {}, {1e10: "10000000000", 1.5: FAILS, 1e30: FAILS}),
        ("bigint", "int", {}, {7: "7", 2**32 + 7: FAILS}),
    ],
)
def test_a_value_converts_or_its_text_is_kept(spark, source, wanted, options, cases):
    frame = small_frame(spark, [{"v": value} for value in cases], f"v:{source}")

    csv = {name: value for name, value in options.items() if name not in ("epoch", "exact")}
    forms = ValueForms(CsvOptions(**csv), {"v": options.get("epoch")}, options.get("exact", ()))

    rows = with_types(frame, {"v": wanted}, forms).selectExpr("string(v)", UNCONVERTED).collect()

    assert [FAILS if kept and value is None else value for value, kept in rows] == list(cases.values())


def test_a_time_without_a_zone_fails_its_type_if_the_sessions_zone_skips_it(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "America/New_York")
    texts = "'2026-03-08 02:30', '2026-11-01 01:30', NULL"
    frame = session.sql(f"SELECT cast(text AS timestamp_ntz) AS v FROM explode(array({texts})) AS t(text)")

    rows = with_types(frame, {"v": "timestamp"}, ValueForms()).selectExpr("string(v)", UNCONVERTED).collect()

    assert rows == [(None, {"v": "2026-03-08 02:30:00"}), ("2026-11-01 01:30:00", None), (None, None)]
