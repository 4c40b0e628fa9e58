"""Iceberg and Delta tables, ORC, Avro and old Parquet."""

import shutil
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import boto3
import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake
from moto import mock_aws
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.sql import SqlCatalog

from dqgate.local import check
from dqgate_runtime.errors import InputError
from tests.unit.local.support import read_parquet

KEY = "columns: {id: {type: long, primary_key: true}}"


def rows_of(bench, data, **options):
    check(bench.contract(KEY), data, rows_out=bench.folder / "rows.parquet", **options)
    rows = pyarrow.parquet.read_table(bench.folder / "rows.parquet").to_pylist()
    return sorted((tuple(row.values())[:-4] for row in rows), key=repr)


def upload(folder, prefix):
    s3 = boto3.client("s3", region_name="us-east-1")
    s3.create_bucket(Bucket="lake")
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        s3.put_object(Bucket="lake", Key=f"{prefix}/{path.relative_to(folder)}", Body=path.read_bytes())


@mock_aws
def test_a_delta_table_is_read_without_its_removed_files(bench):
    folder = bench.folder / "lake/orders"
    write_deltalake(folder, pa.table({"id": [1, 2, 3], "day": ["a b", "a b", None]}), partition_by="day")
    DeltaTable(folder).delete("id = 2")
    upload(folder, "orders")
    for location in (folder, "s3://lake/orders/"):
        assert rows_of(bench, location) == [(1, "a b"), (3, None)]
    assert rows_of(bench, "s3://other/orders", paths={"s3://other/": folder.parent}) == [
        (1, "a b"),
        (3, None),
    ]
    with pytest.raises(InputError, match=r"has the Delta table .*orders inside it"):
        rows_of(bench, folder.parent)
    with pytest.raises(InputError, match="cannot be read as loose files"):
        check(bench.contract(f"format: parquet\n{KEY}"), folder)
    (folder / "_delta_log/00000000000000000001.json").write_text("{")
    with pytest.raises(InputError, match=r"The Delta table .* cannot be read"):
        rows_of(bench, folder)


@mock_aws
def test_an_iceberg_table_by_folder_metadata_file_or_catalog_name(bench):
    session = boto3.Session(region_name="us-east-1")
    catalog = GlueCatalog("glue", client=session.client("glue"), warehouse=f"file://{bench.folder}/lake")
    catalog.create_namespace("shop")
    rows = pa.table({"id": [1, 2, 2], "old": ["a", "b", "c"]})
    table = catalog.create_table("shop.orders", rows.schema)
    empty = table.metadata_location.removeprefix("file://")
    table.append(rows)
    earlier = table.metadata_location.removeprefix("file://")
    table.delete("old = 'c'")
    table.update_schema().rename_column("old", "new").commit()

    assert rows_of(bench, "shop.orders", session=session) == [(1, "a"), (2, "b")]
    assert "new" in read_parquet(bench.folder / "rows.parquet")[0]
    assert rows_of(bench, empty) == []
    assert [sample.row for sample in check(bench.contract(KEY), earlier).rules[0].samples] == [2, 3]

    folder = bench.folder / "moved"
    shutil.move(bench.folder / "lake/shop.db/orders", folder)
    upload(folder, "copy")
    newest = max(folder.glob("metadata/*.metadata.json"))
    for name in (f"{newest.name[:5]}-mended", "by-hand"):
        newest = newest.rename(newest.with_name(f"{name}.metadata.json"))
        assert rows_of(bench, folder) == [(1, "a"), (2, "b")]
    for location in (folder, "s3://lake/copy"):
        assert rows_of(bench, location, session=session) == [(1, "a"), (2, "b")]
    with pytest.raises(
        InputError, match=r"no data file at shop\.other, and the Data Catalog has no such table"
    ):
        rows_of(bench, "shop.other", session=session)


def test_an_iceberg_table_in_a_laptops_own_warehouse(bench):
    catalog = SqlCatalog("laptop", uri="sqlite://", warehouse=bench.folder.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.orders", pa.schema({"id": pa.int64()}))
    table.append(pa.table({"id": [1, 1]}))
    table.overwrite(pa.table({"id": [2]}))
    assert rows_of(bench, table.location().removeprefix("file://")) == [(2,)]


def test_orc_and_avro_keep_their_types(bench):
    at, trace = datetime(2026, 3, 1, 10, tzinfo=UTC), str(uuid.UUID(int=1))
    row = {
        "id": 1,
        "sum": Decimal("1.50"),
        "day": date(2026, 3, 1),
        "at": at,
        "trace": trace,
        "to": {"zips": [7]},
        "cc": None,
    }
    place = {
        "type": "record",
        "name": "Place",
        "fields": [{"name": "zips", "type": {"type": "array", "items": "int"}}],
    }
    types = {
        "id": ["null", "int"],
        "sum": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
        "day": {"type": "int", "logicalType": "date"},
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "trace": {"type": "string", "logicalType": "uuid"},
        "to": place,
        "cc": ["null", "Place"],
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    with (bench.folder / "avro").open("wb") as file:
        fastavro.writer(
            file, {"type": "record", "name": "shop.Order", "fields": fields}, [row], codec="snappy"
        )
    assert rows_of(bench, bench.folder / "avro") == [tuple(row.values())]
    row["at"] = at.replace(tzinfo=None)  # Spark has no type for ORC's instants
    table = pa.Table.from_pylist([row | {"cc": "x"}]).drop_columns("cc")
    for compression in ("uncompressed", "zlib", "snappy"):
        pyarrow.orc.write_table(table, bench.folder / "orc", compression=compression)
        assert rows_of(bench, bench.folder / "orc") == [tuple(row.values())[:-1]]


def write_avro(bench, kind, values, **options):
    schema = {"type": "record", "name": "row", "fields": [{"name": "x", "type": kind}]}
    with (bench.folder / "a.avro").open("wb") as file:
        fastavro.writer(file, schema, [{"x": value} for value in values], **options)
    return bench.folder / "a.avro"


def avro_values(bench, data):
    check(bench.rules("RowCount >= 0"), data, rows_out=bench.folder / "rows.parquet")
    return pyarrow.parquet.read_table(bench.folder / "rows.parquet")["x"].to_pylist()


COLOUR = {"type": "enum", "name": "colour", "symbols": ["red", "blue"]}
POINT = {"type": "record", "name": "point", "fields": [{"name": "n", "type": ["int", "long"]}]}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (["long", "null", "int"], [1, None, 2**40, ("int", 3)]),
        (["float", "double"], [("float", 0.5), 0.1]),
        (["string"], ["a"]),
        (["null"], [None]),
        ("null", [None, None]),
        (
            ["null", {"type": "record", "name": "r", "fields": [{"name": "n", "type": "null"}]}],
            [None, {"n": None}],
        ),
        ({"type": "null", "doc": "unused"}, [None]),
        ([COLOUR], ["red"]),
        ({"type": "record", "name": "maß", "fields": [{"name": "größe-1", "type": "int"}]}, [{"größe-1": 1}]),
        ("int", []),
        (["null", COLOUR], ["blue", None]),
        (["null", POINT], [None, {"n": 1}, None, {"n": 2**40}]),
        ({"type": "array", "items": ["null", POINT]}, [[], [None, {"n": 7}]]),
        ({"type": "array", "items": "null"}, [[None]]),
        ({"type": "fixed", "name": "span", "size": 12, "logicalType": "duration"}, [b"twelve bytes"]),
        ({"type": "string", "logicalType": "uuid"}, ["0" * 31 + "A"]),
        ({"type": "int", "logicalType": "time-millis"}, [5]),
        ({"type": "long", "logicalType": "timestamp-nanos"}, [5]),
        ("string", [f"{number:0999}" for number in range(5000)]),
    ],
)
def test_avro_values_are_read_as_spark_reads_them(bench, kind, values):
    data = write_avro(bench, kind, values, codec="zstandard")
    expected = [value[1] if isinstance(value, tuple) else value for value in values]
    assert avro_values(bench, data) == expected


def test_an_avro_default_of_the_wrong_type_is_forgiven(bench):
    field = {"name": "n", "type": "string", "default": "no"}
    whole = write_avro(bench, {"type": "record", "name": "r", "fields": [field]}, [{"n": "a"}]).read_bytes()
    assert b'"no"' in whole
    assert avro_values(bench, bench.file("b.avro", whole.replace(b'"no"', b"null"))) == [{"n": "a"}]


def test_an_avro_map(bench):
    data = write_avro(bench, ["null", {"type": "map", "values": COLOUR}], [None, {"a": "red"}, {}])
    assert [None if value is None else dict(value) for value in avro_values(bench, data)] == [
        None,
        {"a": "red"},
        {},
    ]


def test_avro_that_cannot_be_read_whole_is_refused(bench):
    for kind, value, message in (
        (["int", COLOUR], 1, "union of several"),
        (["null", "row"], None, "contains itself"),
    ):
        with pytest.raises(InputError, match=message):
            rows_of(bench, write_avro(bench, kind, [value]))
    whole = write_avro(bench, "long", range(20_000)).read_bytes()
    for cut in (1, 16, 17, 3000):
        with pytest.raises(InputError, match="cannot be read as avro"):
            rows_of(bench, bench.file("cut.avro", whole[:-cut]))
    whole = write_avro(bench, "string", ["abc", "d"]).read_bytes()
    with pytest.raises(InputError, match="cannot be read as avro"):
        rows_of(bench, bench.file("damaged.avro", whole.replace(b"\x06abc", b"\x00\x00\x00\x00")))


def test_the_statistics_of_an_old_parquet_writer_are_not_trusted(bench):
    path = bench.folder / "old.parquet"
    values = pa.array(map(Decimal, ("1.00", "2.00", "3.00")), pa.decimal128(4, 2))
    pyarrow.parquet.write_table(pa.table({"n": values}), path, store_schema=False, write_page_index=False)
    # In the footer: max, min and null_count, and then max_value and min_value, which old writers lack.
    sound = b"\x18\x02\x01\x2c\x18\x02\x00\x64\x16\x00\x28\x02\x01\x2c\x18\x02\x00\x64"
    # Signed bytes put 2.00 (00 c8) first. The later fields move to ids that no reader knows.
    old = b"\x18\x02\x01\x2c\x18\x02\x00\xc8\x16\x00\xc8\x02\x01\x2c\x18\x02\x00\x64"
    assert sound in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(sound, old))
    assert check(bench.rules('ColumnValues "n" >= 2'), path).rules[0].reason == "1 of 3 rows fail."
