"""The data rules that check, the job and the Lambda share."""

import gzip
import io
import pickle
import re

import pytest

from dqgate_runtime.data import files, text_values
from dqgate_runtime.data.column_types import common_type, contract_type, holds
from dqgate_runtime.data.csv_options import parse_csv_option
from dqgate_runtime.errors import InputError


def test_markers_work_in_progress_and_incomplete_batches_are_not_data():
    data = ["a.csv", "_day=1/a.csv", "dqgate_batch=1/day=2/a.csv"]
    others = ["_SUCCESS", ".a.crc", "a.csv._COPYING_", "_temporary/a.csv", "x/", "x_$folder$"]
    batches = ["dqgate_batch=1/_LANDED", "dqgate_batch=2/a.csv"]

    assert files.data_files([*data, *others, *batches]) == data
    assert files.data_files(["a.csv", "x/b.csv", "a.txt"], "*.csv") == ["a.csv", "x/b.csv"]


def test_folders_give_values():
    path = f"dqgate_batch=1/city=S%C3%A3o+Paulo/plain/day={files.HIVE_NULL}/a=b.csv"

    assert files.partition_values(path) == {"city": "São+Paulo", "day": None}


def test_compression_goes_by_the_content():
    two_members = gzip.compress(b"") + gzip.compress(b"id")
    assert files.decompressed(io.BytesIO(two_members), files.compression_of("a", two_members)).read() == b"id"
    assert files.compression_of("a.gz", b"id") == ""

    with pytest.raises(files.UnreadableFileError, match=r"a\.zst is compressed in a way") as raised:
        files.compression_of("a.zst", b"")
    assert pickle.loads(pickle.dumps(raised.value)).uri == "a.zst"


@pytest.mark.parametrize(
    ("stray", "others", "advice"),
    [
        ("manifest", ["0000_part_00", "0001_part_00"], "pattern='*part*'"),
        ("manifest-summary.json", ["a.json.gz", "b.json.gz"], "pattern='*.json.gz'"),
        ("2026.01.csv.metadata", ["2026.01.csv"], "pattern='*.csv'"),
        ("README", [], "Move it away"),
    ],
)
def test_a_file_that_is_not_data_is_named_with_a_pattern_that_leaves_it_out(stray, others, advice):
    files.refuse_non_data([f"in/{name}" for name in (*others, "manifest.csv")])
    with pytest.raises(files.UnreadableFileError, match=f"in/{stray} is not data") as raised:
        files.refuse_non_data([f"in/{name}" for name in (*others, stray)])
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("wide", "held", "not_held"),
    [
        ("long", ["tinyint", "INTEGER", "bigint"], ["double", "decimal(5,0)", "string"]),
        ("double", ["int", "float"], ["bigint", "decimal(10,2)"]),
        (
            "decimal(12, 2)",
            ["decimal(10,2)", "decimal(11,1)", "int"],
            ["decimal(12,1)", "decimal(5,3)", "long"],
        ),
        ("string", ["varchar(10)", "char(2)"], ["int", "array<string>"]),
        ("timestamp", ["date", "timestamp_ntz"], ["string"]),
    ],
)
def test_a_type_holds_the_narrower_ones(wide, held, not_held):
    assert [name for name in (*held, *not_held) if holds(wide, name)] == held


def test_catalog_types_have_a_contracts_names():
    names = ["BIGINT", "smallint", "decimal(10, 2)", "varchar(3)", "array<int>"]

    assert list(map(contract_type, names)) == ["long", "int", "decimal(10,2)", "string", None]
    assert (common_type("int", "bigint"), common_type("bigint", "double")) == ("bigint", None)


def test_a_time_has_no_zone_that_could_mean_two():
    zones = ["", "Z", " UTC", "+05:30", " GMT-2", " Europe/Oslo", " BST", " PST", " CEST"]

    accepted = [zone for zone in zones if re.fullmatch(text_values.TIMESTAMP, f"2026-07-01 12:00:00{zone}")]

    assert accepted == zones[:6]


def test_csv_options_are_typed_from_text():
    given = {"header": "False", "skip_lines": "2", "delimiter": r"\t", "null_value": None}
    assert [parse_csv_option(*option) for option in given.items()] == [False, 2, "\t", None]

    with pytest.raises(InputError, match="Did you mean `delimiter`"):
        parse_csv_option("delimeter", ";")
