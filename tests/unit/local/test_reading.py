"""Files as people save them read like clean ones, and nothing in them is lost in silence."""

import bz2
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dqgate.local import check
from dqgate.local.reading import csv_reader, json_reader, staging, text_types
from dqgate.local.reading.csv_reader import CsvReader
from dqgate.local.reading.data_files import DataFile, ReadOptions
from dqgate.local.storage import Storage
from dqgate_runtime.data.csv_options import CSV_DEFAULTS
from dqgate_runtime.data.reserved_columns import HIDDEN_COLUMNS, OUTCOME_COLUMNS, OWN_PREFIX
from dqgate_runtime.errors import InputError
from tests.unit.local.support import Bench, read_parquet, write_parquet

COLUMNS = "columns: {id: long, zip: string, name: string, price: double, day: date}"
CLEAN = 'id,zip,name,price,day\n1,01234,"Zoë, M",1234.5,2026-03-01\n2,99999,,0.25,2026-03-31\n'
GERMAN = "id;zip;name;price;day\r\n1;01234;Zoë, M;1.234,50;01.03.2026\r\n2;99999;;0,25;31.03.2026\r\n"
RECORDS = [
    {"id": 1, "zip": "01234", "name": "Zoë, M", "price": 1234.5, "day": "2026-03-01"},
    {"id": 2, "zip": "99999", "price": 0.25, "day": "2026-03-31"},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
EXPECTED = [(1, "01234", "Zoë, M", 1234.5, date(2026, 3, 1)), (2, "99999", None, 0.25, date(2026, 3, 31))]


def read(bench, data, columns=COLUMNS, **options):
    result = check(bench.contract(columns), data, rows_out=bench.folder / "rows.parquet", **options)
    return result, [tuple(row.values())[:-4] for row in read_parquet(bench.folder / "rows.parquet")]


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes each line a block of its own."""
    monkeypatch.setattr(csv_reader, "BLOCK_SIZE", 4)
    monkeypatch.setattr(json_reader, "BLOCK_SIZE", 4)


SAVED = {
    "clean.csv": (CLEAN, ""),
    "bom-crlf.csv": ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
    "blank-rows.csv": ("\n" + CLEAN.replace("\n2", "\n\n,,,,\n2") + " \n", ""),
    "title.csv": ("Prices,,,,\nAs of March 3, 2026\n\n" + CLEAN, "skip_lines=3"),
    "tabs.txt": (
        CLEAN.replace(",", "\t").replace("\t M", ", M").encode("utf-16"),
        r'delimiter="\t"',
    ),
    "german.csv": (
        GERMAN,
        'delimiter=";", date_format="d.M.yyyy", decimal_comma=True',
    ),
    "escaped.txt": (CLEAN.replace('"Zoë, M"', "Zoë\\, M"), r'escape="\\"'),
    "old-mac.csv.bz2": (bz2.compress(CLEAN.replace("\n", "\r").encode()), ""),
    "no-extension": (gzip.compress(CLEAN.encode()), ""),
    "lines.jsonl.gz": (gzip.compress(LINES.encode()), None),
    "bom.jsonl": ("\ufeff" + LINES.replace("\n", "\r\n\r\n"), None),
    "wide.json": (LINES.encode("utf-16"), None),
    "firehose": ("\ufeff" + LINES.replace("\n", ""), None),
    "array.json": (json.dumps(RECORDS, indent=2), None),
}


@pytest.mark.parametrize("name", SAVED)
def test_reads_like_a_clean_file_and_says_how(bench, name):
    content, arguments = SAVED[name]
    result, rows = read(bench, bench.file(name, content))
    assert (rows, result.verdict) == (EXPECTED, "passed")
    if arguments is not None:
        told = f'format="csv", csv=CsvOptions({arguments}))' if arguments else 'format="csv")'
        assert result.notes[0].endswith(told)


def test_an_encoding_is_never_guessed_and_a_message_says_how_to_declare_it(bench):
    data = bench.file("a.csv", CLEAN.encode("cp1252"))
    result, rows = read(bench, data)
    assert (result.verdict, rows[1:]) == ("breached", EXPECTED[1:])
    assert "not utf-8, first in line 2" in result.notes[-1]
    assert "--csv encoding=cp1252" in result.notes[-1]
    assert read(bench, data, csv={"encoding": "cp1252"})[1] == EXPECTED
    with pytest.raises(InputError, match=r"is not utf-8 text.*utf-16-le"):
        read(bench, bench.file("b.csv", CLEAN.encode("utf-16-le")))


def test_the_first_record_does_not_decide_how_wide_a_headerless_file_is(bench):
    def widths(content, columns):
        _, rows = read(bench, bench.file("a.csv", content), columns, csv={"header": False})
        return len(rows[0]), rows.count((None, None))

    assert widths("1,a,b\n2,c\n3,d\n", "columns: {_c0: int}") == (2, 1)
    assert widths("1,a,b\n2,c,d\n3,e\n", "columns: {_c1: string}") == (2, 2)
    with pytest.raises(InputError, match="as many records of 3 fields as of 2"):
        widths("1,a,b\n2,c\n", "columns: {_c0: int}")


def test_backslashes_are_read_as_redshift_writes_them(bench):
    data = bench.file("part", '1|a\\|b\\\\\n2|two\\\nlines\n3|"open\n4|\\N\n5|\\\\N\n6|C:\\dir\n')
    options = {"delimiter": "|", "quote": "", "escape": "\\", "header": False, "null_value": "\\N"}
    _, rows = read(bench, data, "columns: {_c0: int}", csv=options)
    assert [text for _, text in rows] == ["a|b\\", "two\nlines", '"open', None, "\\N", "C:\\dir"]


def test_options_that_are_given_are_not_guessed(bench):
    data = bench.file("a.csv", "1|NA|02/03/2026|'a\\'b'\n")
    options = {"header": False, "null_value": "NA", "date_format": "MM/dd/yyyy", "quote": "'", "escape": "\\"}
    _, rows = read(bench, data, "columns: {_c2: date}", csv=options)
    assert rows == [("1", None, date(2026, 2, 3), "a'b")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id;price\n1;1,234\n", "decimal comma or a thousands separator"),
        ("a.csv", "id,day\n1,01/02/2026\n", "--csv 'date_format=d/M/yyyy' or --csv 'date_format=M/d/yyyy'"),
        ("a.csv", "id,ID\n1,2\n", "a.csv:1: the header has the column `ID` more than once"),
        ("a.csv", "\n", "is empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        ("a.xlsx", b"PK\x03\x04rest", "a spreadsheet"),
        ("a.parquet", CLEAN, "not a whole parquet file"),
        ("a.parquet", b"PAR1 and no more", "cannot be read"),
        ("a.json", '[\n{"id": 1,\n"zip": }\n]', "cut short or broken, at or after line 1"),
        ("a.avro", b"Obj\x01 and no more", "cannot be read as avro"),
        ("a.csv.zst", CLEAN, "compressed in a way that the job cannot read"),
        ("a.csv", ",".join(f"c{n}" for n in range(5001)), "at most 5,000"),
        ("a.jsonl", json.dumps({"map": {f"k{n}": 1 for n in range(5001)}}), "at most 5,000"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_broken_is_named(bench, name, content, message):
    with pytest.raises(InputError) as raised:
        read(bench, bench.file(name, content))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.csv", 'id,name\n1,a\n2\n3,c,d\n4,"open\n5,"é\nf"\n'.encode() + b"6,\xff\n", [3, 4, 5, 8]),
        (
            "a.jsonl",
            '{"id": 1, "name": "a"}\n{"id": 2\n[3]\n{"id": 4, "ID": 0}\n{"id": 5, "name": "é\\nf"}\n{"id": 6,}',
            [2, 3, 4, 6],
        ),
    ],
)
@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_malformed_record_is_a_row_that_fails(bench, request, name, content, lines, in_blocks):
    if in_blocks:
        request.getfixturevalue("small_blocks")
    result, rows = read(bench, bench.file(name, content), "columns: {id: long}\nmax_quarantined: 1")
    assert rows == [(1, "a"), *[(None, None)] * 3, (5, "é\nf"), (None, None)]
    assert (result.rows.loaded, result.rows.quarantined) == (2, 4)
    (report,) = result.failed_rules
    assert report.rule == "RecordsWellFormed"
    assert [sample.values["record"].partition(":")[0] for sample in report.samples] == [
        f"line {line}" for line in lines
    ]


def test_a_value_that_will_not_convert_fails_its_row(bench):
    texts_by_type = {
        "int": [(" 7.0 ", 7), ("1.5", None), ("3000000000", None), ("1e3", None)],
        "double": [("-1e3", -1000), ("2d", None), ("1e999", None), ("0x10", None)],
        "decimal(4,2)": [("101.00e-2", Decimal("1.01")), ("100", None), ("1.005", None), ("NaN", None)],
        "boolean": [("Yes", True), ("2", None), ("on", None), ("ja", None)],
        "date": [
            ("2026-3-1 00:00:00", date(2026, 3, 1)),
            ("2026", None),
            ("2026-02-30", None),
            ("2026-03-01 10:00", None),
        ],
        "timestamp": [
            ("2026-03-01T01:30:00+02:00", datetime.fromisoformat("2026-02-28 23:30")),
            ("2026-03-01 10:00 BST", None),
            ("2026-03", None),
            ("2026-03-01 25:00", None),
        ],
    }
    names = [f"c{position}" for position in range(len(texts_by_type))]
    cells = list(zip(*texts_by_type.values(), strict=True))
    lines = [names, *([text for text, _ in row] for row in cells)]
    data = bench.file("a.csv", "".join(",".join(line) + ",x\n" for line in [*lines, [" "] * len(names)]))
    result, rows = read(bench, data, f"columns: {json.dumps(dict(zip(names, texts_by_type, strict=True)))}")
    assert [row[:-1] for row in rows] == [*(tuple(value for _, value in row) for row in cells), (None,) * 6]
    assert [[sample.row for sample in rule.samples] for rule in result.failed_rules] == [[2, 3, 4]] * 6


def test_parquet_is_converted_too(bench):
    data = bench.table("id DOUBLE, ZIP INTEGER", [(1.0, 7), (1.5, None), (None, 8)])
    result, rows = read(bench, data, "columns: {id: {type: long, required: true}, zip: string, gone: date}")
    assert rows == [(1, "7", None), (None, None, None), (None, "8", None)]
    assert [rule.outcome for rule in result.rules] == ["Failed", "Failed", "Passed", "Passed"]
    assert result.rules[0].metrics == {"Column.id.Completeness": 1 / 3}


def test_undeclared_columns_are_typed_as_the_job_types_them(bench):
    rules = "rules: ['Sum \"n\" > 0']"
    result, rows = read(bench, bench.file("a.csv", "n\n1\n"), rules)
    assert rows == [("1",)]
    assert "Declare its type" in result.rules[0].reason
    lines = (
        '{"n": 1, "x": 1, "mixed": 1, "day": "2026-03-01", "in": {"a": [true]}}\n{"x": 2.5, "mixed": "b"}\n'
    )
    _, rows = read(bench, bench.file("a.jsonl", lines), rules)
    assert rows == [(1, 1.0, "1", "2026-03-01", {"a": [True]}), (None, 2.5, "b", None, None)]


def test_the_shapes_of_json_records_are_merged(bench):
    lines = '{"a": null, "b": [], "c": {"x": 1}, "d": 1.50}\n{"A": -1, "b": [{"y": 1.5}], "c": {"z": true}, "d": "x"}\n'
    _, rows = read(bench, bench.file("a.jsonl", lines), "rules: [RowCount > 0]")
    assert rows == [(None, [], {"x": 1, "z": None}, "1.50"), (-1, [{"y": 1.5}], {"x": None, "z": True}, "x")]


@pytest.mark.parametrize(
    ("late", "row"),
    [
        ("{}", (None, None, None)),
        ('{"o": {}, "l": []}', (None, {"x": None}, [])),
        ('{"n": 1.5}', (1.5, None, None)),
        ('{"n": "1"}', ("1", None, None)),
        ('{"n": 10000000000000000000000}', (1e22, None, None)),
        ('{"o": {"y": true}}', (None, {"x": None, "y": True}, None)),
        ('{"l": [1, 2.5]}', (None, None, [1, 2.5])),
        ('{"N.": "whole \\ud83d\\ude00", "n": 2}', (2, None, None, "whole 😀")),
    ],
)
def test_a_late_json_record_can_still_change_the_columns(bench, small_blocks, late, row):
    data = bench.file("a.jsonl", "{}\n" + '{"n": 1, "o": {"x": 1}, "l": [1]}\n' * 3 + late)
    assert read(bench, data, "rules: [RowCount > 0]")[1][-1] == row


@pytest.mark.parametrize("half", ["\\ud83d", "\\uDE00"])
def test_half_of_a_character_makes_a_record_malformed(bench, half):
    data = bench.file("a.jsonl", f'{{"note": "whole"}}\n{{"note": "cut {half}"}}\n')
    result = check(bench.contract("columns: {note: string}"), data)
    assert ([rule.rule for rule in result.failed_rules], result.rows.quarantined) == (
        ["RecordsWellFormed"],
        1,
    )


@pytest.mark.parametrize(
    ("column", "value", "called"),
    [("TIME", "09:00", "a time of day"), ("UUID", "0" * 32, "a UUID"), ("INTERVAL", "1 day", "an interval")],
)
def test_a_parquet_type_that_spark_lacks_is_refused(bench, column, value, called):
    with pytest.raises(InputError, match=f"`odd` .* is {called}"):
        read(bench, bench.table(f"id INTEGER, odd {column}", [(1, value)]))


def test_the_column_names_that_the_job_refuses_are_refused(bench):
    for name in (*OUTCOME_COLUMNS, *HIDDEN_COLUMNS, f"{OWN_PREFIX}x"):
        with pytest.raises(InputError, match=f"column `{name.upper()}`"):
            read(bench, bench.file("a.csv", f"id,{name.upper()}\n1,2\n"))
    twice = bench.table("one INTEGER, two INTEGER", [(1, 2)])
    twice.write_bytes(twice.read_bytes().replace(b"two", b"ONE"))  # DuckDB writes no such file
    with pytest.raises(InputError, match="`ONE` more than once"):
        read(bench, twice)
    assert read(bench, bench.table("a INTEGER, a_1 INTEGER", [(1, 2)]), "columns: {a: int}")[1] == [(1, 2)]


def test_bare_rules_guess_types_and_say_so(bench):
    rules = bench.rules(
        'Sum "price" = 1234.75', 'ColumnLength "id" = 1', 'ColumnValues "day" >= "2026-03-01"'
    )
    result = check(rules, bench.file("a.csv", GERMAN))
    assert result.failed_rules == ()
    assert "(price: double, day: date)" in result.notes[1]


def test_folders_globs_and_partitions(bench):
    root = bench.folder / "lake"
    write_parquet(root / "day=2026-03-01/shop=a%2Fb/part-0", "id INTEGER", [(1,)])
    write_parquet(root / "day=__HIVE_DEFAULT_PARTITION__/x.parquet", "id INTEGER, late VARCHAR", [(2, "y")])
    bench.file("lake/_SUCCESS", "done")
    bench.file("lake/_temporary/x.csv", "id\n3\n")
    bench.file("lake/a-marker", "")
    bench.file("lake/a.csv._COPYING_", "id\n4\n")
    result, rows = read(bench, root, "columns: {day: date, late: {required: true}}")
    assert rows == [(1, None, date(2026, 3, 1), "a/b"), (2, "y", None, None)]
    assert [(sample.file[-6:], sample.row) for sample in result.failed_rules[0].samples] == [("part-0", 1)]
    assert read(bench, root / "**/*.parquet", "columns: {id: int}")[1] == [(2, "y", None)]


def test_csv_files_are_joined_by_their_own_headers(bench):
    bench.file("in/a.csv", "id,name\n1,a\n")
    bench.file("in/b.csv", "NAME,id\nb,2\nc,x\n")
    result, rows = read(bench, bench.folder / "in", "columns: {id: long}")
    assert rows == [(1, "a"), (2, "b"), (None, "c")]
    assert [(sample.file[-5:], sample.row) for sample in result.failed_rules[0].samples] == [("b.csv", 2)]


def test_a_good_file_does_not_hide_what_another_lacks(bench):
    def errors():
        result = check(
            bench.contract("columns: {id: {type: long, required: true}, name: string}"), bench.folder / "in"
        )
        return [rule.reason.rpartition("/")[2] for rule in result.rules if rule.outcome == "Error"]

    bench.file("in/a.csv", "id,name\n1,a\n")
    bench.file("in/b.csv", "id,more\n2,b\n")
    assert errors() == []
    bench.file("in/c.csv", "3,c\n4,d\n")
    assert errors() == ["c.csv has no column id.", "c.csv has none of the contract's columns."]


def test_a_count_fails_as_a_timestamp_until_its_unit_is_declared(bench):
    data = bench.file("a.jsonl", '{"at": 2678400000}')
    result, rows = read(bench, data, "columns: {at: timestamp}")
    assert rows == [(None,)]
    assert "declare their unit with `epoch`" in result.notes[-1]
    assert read(bench, data, "columns: {at: {type: timestamp, epoch: millis}}")[1] == [
        (datetime.fromisoformat("1970-02-01"),)
    ]


def test_files_that_the_job_could_not_read_together(bench):
    bench.file("mixed/a.csv", CLEAN)
    bench.file("mixed/b.jsonl", LINES)
    bench.file("dialects/a.csv", CLEAN)
    bench.file("dialects/b.csv", GERMAN)
    write_parquet(bench.folder / "types/a.parquet", "id INTEGER", [(1,)])
    write_parquet(bench.folder / "types/b.parquet", "id VARCHAR", [("1",)])
    messages = {
        "mixed": "mixes formats",
        "dialects": "has delimiter=','",
        "types": "`id` is int in",
        "none": "no data file",
    }
    for folder, message in messages.items():
        with pytest.raises(InputError, match=message):
            read(bench, bench.folder / folder)


def test_a_delimiter_of_several_characters(bench):
    data = bench.file("a.csv", 'id||name\n1||"a||b"\n2||c|d\n')
    assert read(bench, data, "columns: {id: int}", csv={"delimiter": "||"})[1] == [(1, "a||b"), (2, "c|d")]


def test_an_s3_target_is_read_without_its_unfinished_batches(bench):
    for batch, number in (("done", 1), ("unfinished", 2)):
        write_parquet(bench.folder / f"out/dqgate_batch={batch}/day=x/a.parquet", "id INTEGER", [(number,)])
    bench.file("out/dqgate_batch=done/_LANDED", "")
    assert read(bench, bench.folder / "out", "columns: {id: int}")[1] == [(1, "x")]


def test_integers_of_two_widths_are_widened_and_a_folder_fills_in_nulls(bench):
    write_parquet(bench.folder / "in/day=7/a.parquet", "id INTEGER, day INTEGER", [(1, None)])
    write_parquet(bench.folder / "in/day=7/b.parquet", "id BIGINT, day INTEGER", [(2**40, 8)])
    result, rows = read(bench, bench.folder / "in", "columns: {day: {required: true}}")
    assert (result.verdict, rows) == ("passed", [(1, 7), (2**40, 8)])
    write_parquet(bench.folder / "in/day=x/c.parquet", "id INTEGER, day INTEGER", [(3, None), (4, 9)])
    (report,) = read(bench, bench.folder / "in", "columns: {id: long}")[0].failed_rules
    assert [sample.values["record"] for sample in report.samples] == ["day=x"]


@pytest.mark.parametrize("in_blocks", [False, True])
def test_declared_json_numbers_keep_every_digit(bench, request, in_blocks):
    if in_blocks:
        request.getfixturevalue("small_blocks")
    lines = (
        '{"id": 9007199254740993, "sum": 98765432109876543.21, "code": 7, "at": 1767225600000}\n'
        '{"id": 1.2345678E7, "sum": 0.10, "code": 2.50, "at": 1767225600500}\n'
        '{"id": 0.5, "sum": 0.105, "code": true, "at": 1e18}\n'
    )
    columns = "columns: {id: long, sum: 'decimal(20,2)', code: string, at: {type: timestamp, epoch: millis}}"
    result, rows = read(bench, bench.file("a.jsonl", lines), columns)
    assert rows == [
        (9007199254740993, Decimal("98765432109876543.21"), "7", datetime.fromisoformat("2026-01-01")),
        (12345678, Decimal("0.1"), "2.50", datetime.fromisoformat("2026-01-01 00:00:00.5")),
        (None, None, "true", None),
    ]
    assert [rule.samples[0].row for rule in result.failed_rules] == [3, 3, 3]


def test_json_that_is_nested_too_deeply_is_malformed(bench):
    lines = "".join('{"k":' * depth + "1" + "}" * depth + "\n" for depth in (64, 64, 65, 3000))
    assert check(bench.contract("rules: [RowCount > 0]"), bench.file("a.jsonl", lines)).rows.quarantined == 2


def test_a_guessed_type_gives_way_to_a_late_value(bench, monkeypatch, small_blocks):
    monkeypatch.setattr("dqgate.local.reading.text_types._SAMPLE_ROWS", 1)
    data = bench.file("a.csv", "zip,price,late,never,n\n12345,1,,,1\n01234,1.5,2026-03-01,,2\n")
    result = check(bench.rules("RowCount > 0"), data, rows_out=bench.folder / "rows.parquet")
    assert "(price: double, late: date, never: string, n: long)" in result.notes[1]
    assert [row["zip"] for row in read_parquet(bench.folder / "rows.parquet")] == ["12345", "01234"]


def test_the_contracts_format_is_obeyed_and_nothing_is_guessed(bench):
    def checked(content, name="a.csv", **options):
        promised = {"type": "csv", "delimiter": ";", "null_value": "NA"}
        return check(
            bench.python_contract(format=promised, columns={"n": "double"}),
            bench.file(name, content),
            **options,
        )

    result = checked("id;n\n1;NA\n2;1.5\n3;2,5\n4;3,5\n")
    assert (result.rows.quarantined, result.notes) == (2, ())
    assert checked("id;n\n1;é\n2;1\n".encode("cp1252")).failed_rules[0].rule == "RecordsWellFormed"
    assert checked("id;n\n1;1\n".encode("utf-16"))
    assert checked("id,n\n1,1\n", csv={"delimiter": ","})
    for content, message in (
        ("id,n\n1,1\n", "written with delimiter=',', and not with delimiter=';'"),
        ("Title\nid;n\n1;1\n", "written with skip_lines=1"),
        (bench.table("n DOUBLE", [(1,)]).read_bytes(), "is parquet, and the contract's `format` says csv"),
    ):
        with pytest.raises(InputError, match=message):
            checked(content)


def read_both_ways(bench, data, columns, *slow_path):
    """Reads with one of Arrow's fast paths, and then with a stand-in that turns it off."""
    fast = read(bench, data, columns, csv=CSV_DEFAULTS)
    with patch.object(*slow_path):
        slow = read(bench, data, columns, csv=CSV_DEFAULTS)
    return [([repr(cell) for row in rows for cell in row], result.rules) for result, rows in (fast, slow)]


@settings(max_examples=150)
@given(
    st.lists(st.text('a1, "\\\r\n', max_size=7), max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(
        [{}, {"escape": "\\"}, {"escape": "\\", "quote": ""}, {"quote": ""}, {"multiline": False}]
    ),
)
def test_arrow_splits_small_blocks_as_the_grammar_splits_the_whole(
    tmp_path_factory, lines, line_end, options
):
    content = line_end.join(["x,y", *(f"{line[:3]},{line[3:]}" for line in lines), ""])
    (stored,) = Storage().list(str(Bench(tmp_path_factory.getbasetemp()).file("split.csv", content)))
    file = DataFile(stored, stored.local)

    def rows():
        tables = CsvReader([file], ReadOptions(csv={**CSV_DEFAULTS, **options})).tables([file])
        return [
            (x, y, fault and fault.partition(":")[2])
            for _, table in tables
            for x, y, fault in map(dict.values, table.to_pylist())
        ]

    with patch.object(csv_reader, "BLOCK_SIZE", 4):
        in_blocks = rows()
    with patch.object(CsvReader, "_is_simple", return_value=False):
        assert in_blocks == rows()


def test_arrow_refuses_the_json_that_the_job_finds_malformed(bench, small_blocks):
    lines = [
        '{"a": 1, "b": "x"}', '{"a": 1,}', '{"a": 01}', '{"a": 1 "b": "x"}', '{"a": 1}}', '{"a": 1} x', '{"a": 1},',
        '{"a": nul}', '{"a": 1, "a": 2}', '{"b": "\\x"}', '{"a": 1}null', '{"a":\n1}', '{"a": 1}[]', '{"a": -}',
        '{"c": [1.5]}', '{"c": [1,]}', '{"c": [1.]}', '{"c": [.5]}', '{"c": [+1]}', '{"c": [NaN]}', '{"c": [Inf]}',
        '{"a": 1}{"a": 2', '{"b": "x"', '{"c": [9007199254740993]}',
    ]  # fmt: skip
    data = bench.file("a.jsonl", "\n".join(lines))
    never = (json_reader.JsonReader, "_by_arrow", lambda *_: None)
    fast, slow = read_both_ways(bench, data, "columns: {a: long}", *never)
    assert fast == slow


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_a_record_on_two_lines_is_malformed_beside_two_records_on_one(bench, line_end):
    data = bench.file("a.jsonl", f'{{"a": 1}}\n{{"a":{line_end}2}}\n{{"a": 3}}{{"a": 4}}\n')
    assert read(bench, data, "columns: {a: long}")[1] == [(1,), (None,), (None,), (3,), (4,)]


def test_a_row_with_only_a_quote_for_a_value_is_not_blank(bench):
    data = bench.file("a.csv", 'id,mark\n,""""\n"",""\n1,a\n')
    assert read(bench, data, "columns: {id: long}")[1] == [(None, '"'), (1, "a")]


@pytest.mark.parametrize(
    ("rows", "expected"), [('"", ""\n1,a', [("1", "a")]), ("\ufeff1,a", [("\ufeff1", "a")])]
)
def test_arrow_neither_keeps_a_blank_row_nor_drops_a_mark(bench, rows, expected):
    data = bench.file("a.csv", f"id,mark\n{rows}")
    assert read(bench, data, "columns: {id: string}", csv=CSV_DEFAULTS)[1] == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (["0.5", "0.1234567890123456789"], None),
        (["0.5", "12345678901234.567"], None),
        (["0.5", "1E-400"], None),
        (["1", "9007199254740993", "0.5"], None),
        (["18446744073709551615", '"+1"'], ["18446744073709551615", "+1"]),
        (["18446744073709551615", "1"], [Decimal(2**64 - 1), Decimal(1)]),
        (["0.5", "0.30000000000000004", "1.50000000000000000"], [0.5, 0.1 + 0.2, 1.5]),
    ],
)
def test_a_late_json_number_loses_no_digit(bench, monkeypatch, small_blocks, sent, expected):
    monkeypatch.setattr(json_reader, "_FIRST_RECORDS", 1)
    data = bench.file("a.jsonl", "".join(f'{{"n": [{number}]}}\n' for number in sent))
    assert [n for ((n,),) in read(bench, data, "rules: [RowCount > 0]")[1]] == (expected or sent)


def test_a_json_record_has_one_vote_however_often_it_is_read(bench, small_blocks):
    data = bench.file("a.jsonl", '{"id": 1, "to": {"zip": 1}}\n' * 2 + '{"id": 2, "to": "home"}\n' * 3)
    assert read(bench, data, "columns: {id: long}")[1] == [(1, '{"zip":1}')] * 2 + [(2, "home")] * 3


def test_a_late_fault_keeps_its_row_number(bench, monkeypatch, small_blocks):
    monkeypatch.setattr(staging, "_ROW_GROUP_BYTES", 1)
    result, rows = read(bench, bench.file("a.csv", "id,to\n1,a\n2,b\n3,c\nx,d\n5,e\n"), "columns: {id: long}")
    assert rows == [(1, "a"), (2, "b"), (3, "c"), (None, "d"), (5, "e")]
    assert [sample.row for sample in result.failed_rules[0].samples] == [4]


def test_late_json_records_change_the_columns_of_all_rows(bench, small_blocks):
    lines = ['{"id": 1, "to": {"b": 1}}', '{"id": 2, "to": {}}', '{"id": 3, "to": {"a": 0.5, "b": 0.5}}']
    lines += ['{"id": 4, "to": {"b": 2}}', '{"id": 5, "late": true}', '{"id": 6, "to": {"b": 3}}']
    with patch.object(json_reader, "_FIRST_RECORDS", 1):
        _, rows = read(bench, bench.file("a.jsonl", "\n".join(lines)), "columns: {id: long}")
    assert [(number, to and list(to.values()), late) for number, to, late in rows] == [
        (1, [None, 1.0], None), (2, [None, None], None), (3, [0.5, 0.5], None),
        (4, [None, 2.0], None), (5, None, True), (6, [None, 3.0], None),
    ]  # fmt: skip


def test_a_run_of_odd_json_values_does_not_outvote_the_rest(bench, small_blocks):
    data = bench.file("a.jsonl", '{"id": 1, "to": {"zip": 1}}\n' * 9 + '{"id": 2, "to": "home"}\n' * 4)
    assert read(bench, data, "columns: {id: long}")[1] == [(1, {"zip": 1})] * 9 + [(None, None)] * 4


@pytest.mark.parametrize(
    ("name", "header", "good", "odd"),
    [
        ("a.csv", "id,to\n", '{},"two\nlines"\n', ["1,2,3\n", '1,"open"x\n', "x,y\n", ",\n"]),
        (
            "a.jsonl",
            "",
            '{{"id": {}, "to": [1]}}\n',
            ['{"id\n', '{"to": 1}\n', '{"new": 1}\n', '{"to": [0.5]}\n'],
        ),
    ],
)
def test_a_block_with_odd_records_is_read_in_pieces(bench, monkeypatch, name, header, good, odd):
    lines = [odd[number // 500] if number % 500 == 400 else good.format(number) for number in range(2000)]
    data = bench.file(name, header + "".join(lines))
    monkeypatch.setattr(staging, "_PIECE_SIZE", 256)
    monkeypatch.setattr(json_reader, "_FIRST_RECORDS", 1)
    reader = CsvReader if header else json_reader.JsonReader
    with patch.object(reader, "_by_record", autospec=True, side_effect=reader._by_record) as by_record:
        read(bench, data, "columns: {id: long}", csv=CSV_DEFAULTS)
    assert 0 < sum(len(str(call.args[1:])) for call in by_record.mock_calls) < data.stat().st_size
    fast, slow = read_both_ways(bench, data, "columns: {id: long}", reader, "_by_arrow", lambda *_: None)
    assert fast == slow


TRICKY = st.text('a"\\,{}[]é', max_size=6)


@settings(max_examples=100)
@given(
    st.lists(
        st.fixed_dictionaries({"a": TRICKY, "b": st.lists(st.fixed_dictionaries({"c": TRICKY}), max_size=2)}),
        min_size=1,
    ),
    st.sampled_from([None, 1]),
    st.integers(16, 200),
)
def test_an_array_is_cut_only_between_its_records(records, indent, size):
    stream = io.StringIO(json.dumps(records, indent=indent))
    with patch.object(json_reader, "BLOCK_SIZE", size):
        parts = list(json_reader._array_parts(stream.read(size), stream))
    assert [record for part in parts for record in json.loads(part)] == records


def test_an_array_in_parts_keeps_its_odd_records_and_the_line_of_its_fault(bench, monkeypatch):
    monkeypatch.setattr(json_reader, "BLOCK_SIZE", 64)
    items = [*['{"id": 1}'] * 40, "null", *['{"id": 2, "late": true}'] * 40]
    result, rows = read(bench, bench.file("a.json", "[" + ",\n".join(items) + "]"), "columns: {id: long}")
    assert rows == [*[(1, None)] * 40, (None, None), *[(2, True)] * 40]
    assert result.failed_rules[0].samples[0].values["record"] == "item 41: null"
    with pytest.raises(InputError, match="at or after line 81"):
        read(bench, bench.file("a.json", "[" + ",\n".join(items)), "columns: {id: long}")


def test_arrow_converts_text_as_the_sql_does(bench):
    numbers = "7 -0 +1 007 0x1F 1.0 1.50 1.005 .5 5. -.5 1e3 1E-2 1e999 1e39 3000000000 nan nan(1) -inf 1_0 t TRUE 0"
    times = "2026-03-01 2026-02-30 2026-03-01T10 2026-03-01T10:20 2026-03-01T10:20Z 2026-03-01T24:00:00 1767225600"
    times += " 2026-03-01T10:20:30.1234567 2026-03-01T10:20:30.5+0530 2026-03-01T10:20:30-01 2026-03-01T10Z"
    cells = [
        (kind, text)
        for kind in ("int", "float", "double", "decimal(4,2)", "boolean")
        for text in numbers.split()
    ]
    cells += [(kind, text) for kind in ("date", "timestamp") for text in times.split()]
    types = {f"c{position}": kind for position, (kind, _) in enumerate(cells)}
    data = bench.file("a.csv", f"{','.join(types)}\n{','.join(text for _, text in cells)}\n")
    never = (text_types, "_plain_cast", lambda *_: None)
    fast, slow = read_both_ways(bench, data, f"columns: {json.dumps(types)}", *never)
    assert fast == slow
