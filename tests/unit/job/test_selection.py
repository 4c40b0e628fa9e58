"""Which files make a batch, and what the catalog says of them."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dqgate_glue.commands.load import select_new_data
from dqgate_glue.deployment import S3SourceSettings, TableSourceSettings
from dqgate_glue.journal import ledger as ledger_module
from dqgate_glue.journal.ledger import Ledger
from dqgate_glue.journal.records import Batch, Removal
from dqgate_glue.objects import ObjectStore
from dqgate_glue.sources import open_source
from dqgate_glue.sources.base import BatchRequest, SourceContext
from dqgate_glue.sources.catalog import layout_of
from dqgate_glue.sources.table import FileTableSource
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime.data.files import refuse_part_of_table
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import Run, utc_now
from tests.unit.job.memory_s3 import MemoryS3

ROOT = "s3://lake/_in/"
BY_DAY = WriteMode("overwrite_partitions", ("day",))


class Landing:
    """A source over files in memory, which arrive in the order that they are put."""

    def __init__(self, *keys, mode=None, **settings):
        self.store = ObjectStore(MemoryS3(page_size=3))
        self.ledger = Ledger(self.store, "s3://hub/")
        context = SourceContext(None, self.store, None, self.ledger, mode or WriteMode())
        self.source = open_source(S3SourceSettings(uri=ROOT, **settings), context)
        self.put(*keys)

    def put(self, *keys, body=b"x"):
        for key in keys:
            self.store.put(ROOT + key, body)

    def select(self, **request):
        run = Run.starting("jr", utc_now(), timedelta(hours=1))
        self.selection = select_new_data(self.source, BatchRequest(**request), self.ledger, run)
        return [file.uri.removeprefix(ROOT) for file in self.selection.objects]

    def land(self, **request):
        keys, run = self.select(**request), Run.starting("jr", utc_now(), timedelta(hours=1))
        self.batch = Batch(
            "b", run, objects=self.selection.objects, previous_etags=self.selection.previous_etags
        )
        self.ledger.record_landed(self.batch, "lake.orders")
        if self.selection.is_full_listing:
            self.ledger.record_full_listing(run)
        return keys


def test_markers_and_work_in_progress_are_not_data():
    skipped = ["", "a/", "a_$folder$", "_SUCCESS", ".a.crc", "_temporary/0/a", ".staging/a", "a._COPYING_"]

    assert Landing(*skipped, "a", "_day=1/b", "c_/d").select() == ["a", "_day=1/b", "c_/d"]


def test_another_contracts_batch_counts_once_its_marker_is_there():
    keys = ["dqgate_batch=1/Day=1/a", "dqgate_batch=1/day=1/a"]
    landing = Landing(*keys, "dqgate_batch=1/_LANDED", "dqgate_batch=2/day=1/a")

    assert landing.select() == keys
    assert landing.selection.objects[1].partition == {"day": "1"}


def with_history(mode=None):
    landing = Landing("may/landed", mode=mode)
    landing.land()
    landing.put("may/dropped", "may/new", "june/new")
    landing.ledger.record_discarded([landing.source.find(ROOT + "may/dropped")])
    return landing


def test_a_file_is_new_until_it_is_settled_and_again_when_it_is_rewritten():
    landing = with_history()
    assert landing.land() == ["may/new", "june/new"]

    landing.put("may/landed", "may/dropped", body=b"y")

    assert (landing.select(), landing.selection.resent) == (
        ["may/landed", "may/dropped"],
        (ROOT + "may/landed",),
    )


@pytest.mark.parametrize(("mode", "first"), [("append", []), ("merge", ["may/landed"])])
def test_a_backfill_takes_what_has_landed_only_where_that_doubles_nothing(mode, first):
    assert with_history(WriteMode(mode)).select(backfill=["may/"]) == [*first, "may/dropped", "may/new"]


@pytest.mark.parametrize("prefix", ["mai/", "s3://other/may/"])
def test_a_backfill_of_nothing_is_a_mistake(prefix):
    with pytest.raises(InputError, match="has no data there"):
        with_history().select(backfill=["june", prefix])


def test_caps_take_the_oldest_files_and_tell_of_the_backlog():
    landing = Landing("z", "y", "x", max_files=2, max_bytes=5)
    landing.put("huge", body=b"x" * 9)
    landing.put("a")

    batches = [(landing.land(), landing.selection.backlog) for _ in range(4)]

    assert batches == [(["z", "y"], True), (["x"], True), (["huge"], True), (["a"], False)]


def test_a_backlog_is_split_evenly():
    landing = Landing(*"abcdefg", max_files=3)
    assert [len(landing.land()) for _ in range(3)] == [3, 2, 2]


def test_a_renamed_file_is_not_new_but_an_equal_one_beside_it_is():
    landing = Landing("a")
    landing.land()
    landing.store.delete(ROOT + "a")
    landing.put("done/a")
    assert landing.land() == []

    landing.put("b")
    assert landing.land() == ["b"]


def delivered(mode, *bodies):
    landing = Landing(mode=WriteMode(mode))
    for body in bodies:
        landing.put("latest", body=body)
        assert landing.land() == ["latest"]
    return landing


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_an_archived_copy_of_an_overwritten_file_is_not_new_and_keeps_its_time(mode):
    landing = delivered(mode, b"monday", b"tuesday", b"wednesday")
    landing.put("archive/monday", body=b"monday")
    landing.put("archive/sunday", body=b"sunday")

    assert landing.land() == ["archive/sunday"]
    landing.ledger.record_rollback(Batch("", None), {ROOT + "archive/monday": None})
    assert landing.select(backfill=["archive/monday"]) == ["archive/monday"]
    assert landing.selection.objects[0].modified_at.second == 1


@pytest.mark.parametrize(("mode", "taken"), [("append", []), ("merge", ["latest"])])
def test_a_file_that_returns_to_an_earlier_version_is_news_only_where_it_replaces_rows(mode, taken):
    landing = delivered(mode, b"on", b"off")
    landing.put("latest", body=b"on")
    assert landing.select() == taken


def test_the_copy_of_an_overwritten_file_lands_if_that_was_rolled_back():
    landing = delivered("append", b"monday")
    monday = landing.batch
    landing.put("latest", body=b"tuesday")
    landing.land()
    landing.ledger.record_rollback(landing.batch, landing.batch.previous_etags)
    landing.ledger.record_rollback(monday, {ROOT + "latest": None})
    landing.put("archive/monday", body=b"monday")

    assert landing.select() == ["latest", "archive/monday"]


def test_a_renamed_file_is_known_however_many_have_landed_since_for_a_few_reads(monkeypatch):
    monkeypatch.setattr(ledger_module, "_RECENT_CONTENTS", 2)
    monkeypatch.setattr(ledger_module, "SEGMENT_ENTRIES", 4)
    landing = Landing()
    for number in range(80):
        landing.put(f"{number:02}", body=b"%d" % number)
        landing.land()
    ledger = Ledger(landing.store, "s3://hub/")
    contents = [file.content for file in ledger.landed([ROOT + "00", ROOT + "79"]).values()]
    ledger.landed_as(["8" * 32, *contents])
    landing.store.s3.reads = 0
    assert Ledger(landing.store, "s3://hub/").landed_as(["8" * 32]) == {}
    assert landing.store.s3.reads == 2  # the head and the index

    landing.store.delete(ROOT + "00")
    landing.put("done/00", body=b"0")
    assert landing.land() == []


def test_a_file_that_was_rolled_back_though_it_passed_lands_again_only_when_it_is_asked_for():
    landing = delivered("append", b"wrong prices")
    (file,) = landing.batch.objects
    landing.ledger.record_removal(
        replace(landing.batch, kind="rollback", removal=Removal(("b",), barred=(file.content,)))
    )
    landing.store.delete(file.uri)
    landing.put("again", body=b"wrong prices")
    landing.put("mended", body=b"right prices")

    assert landing.land() == ["mended"]
    assert landing.land(backfill=["again"]) == ["again"]
    assert landing.ledger.look_up("barred", [file.content]) == {}


def test_equal_files_that_move_together_are_not_new():
    landing = Landing("a", "b")
    landing.land()
    for name in "ab":
        landing.store.delete(ROOT + name)
        landing.put(f"done/{name}")
    assert landing.land() == []


def test_a_content_that_an_idle_run_saw_gone_is_news_to_a_merge():
    landing = delivered("merge", b"on")
    landing.store.delete(ROOT + "latest")
    landing.land()
    landing.put("friday", body=b"on")
    assert landing.land() == ["friday"]


def test_starting_over_keeps_the_time_at_which_a_file_first_came():
    landing = Landing("old", mode=WriteMode("merge"))
    landing.put("new", body=b"y")
    landing.land()
    landing.put("old")
    landing.ledger.start_over(landing.batch.run)
    assert landing.select() == ["old", "new"]


def test_a_merge_takes_a_state_that_its_producer_has_gone_back_to():
    landing = Landing(mode=WriteMode("merge"))
    for name, body in (("1", b"on"), ("2", b"off"), ("3", b"on")):
        landing.put(name, body=body)
        landing.store.delete(ROOT + str(int(name) - 1))
        assert landing.land() == [name]


@pytest.mark.parametrize("mode", ["merge", "overwrite_partitions"])
@pytest.mark.parametrize(
    ("name", "is_new"), [("3/3/a.csv", True), ("03/01/a.csv", False), ("done/3/1/a.csv", False)]
)
def test_the_next_of_a_series_is_no_rename_of_the_file_that_expires_as_it_comes(mode, name, is_new):
    landing = Landing(mode=WriteMode(mode))
    for earlier, body in (("3/1/a.csv", b"on"), ("3/2/a.csv", b"off")):
        landing.put(earlier, body=body)
        landing.land()
    landing.store.delete(ROOT + "3/1/a.csv")
    landing.put(name, body=b"on")

    assert landing.land() == [name] * is_new


def test_a_rotated_file_is_not_the_next_of_a_series():
    landing = Landing("log.1", mode=WriteMode("merge"))
    landing.land()
    landing.put("log.2")
    landing.put("log.1", body=b"y")

    assert landing.land() == ["log.1"]


def test_a_refused_file_is_taken_again_however_many_are_older():
    landing = Landing("bad", "b", "c", max_files=1)
    landing.select()
    landing.put("bad", body=b"mended")

    assert landing.select(refused=landing.selection.objects) == ["bad"]


def test_a_cap_never_splits_a_partition_that_will_be_overwritten():
    landing = Landing("day=1/h=1/a", "day=2/h=1/a", "day=1/h=2/a", mode=BY_DAY, max_files=1)
    assert (landing.land(), landing.selection.backlog) == (["day=1/h=1/a", "day=1/h=2/a"], True)
    assert (landing.land(), landing.selection.backlog) == (["day=2/h=1/a"], False)

    flat = Landing("a", "b", mode=BY_DAY, max_files=1)
    assert (flat.land(), flat.selection.backlog) == (["a", "b"], False)


@pytest.mark.parametrize(("earlier_files", "earlier"), [("keep", ["day=1/a"]), ("replace", [])])
def test_a_late_file_brings_the_rest_of_its_partition(earlier_files, earlier):
    landing = Landing("day=1/a", "day=2/a", mode=replace(BY_DAY, earlier_files=earlier_files))
    landing.land()
    landing.put("day=1/late")

    assert landing.select() == [*earlier, "day=1/late"]
    assert landing.selection.rereads == tuple(ROOT + key for key in earlier)


def test_a_date_ordered_source_lists_its_old_prefixes_once_a_day():
    landing, today = Landing("2001/01/01/a", date_prefix="%Y/%m/%d/"), f"{utc_now():%Y/%m/%d}/a"
    assert landing.land() == ["2001/01/01/a"]
    landing.put("2001/01/01/late", today)
    assert landing.land() == [today]

    landing.ledger.save(replace(landing.ledger.head, listed_at=utc_now() - timedelta(hours=25)))

    assert landing.land() == ["2001/01/01/late"]


def test_checking_a_few_files_does_not_list_all_between_them():
    landing = Landing(*(f"{number:03}/file" for number in range(300)))
    files = [landing.source.find(f"{ROOT}{number:03}/file") for number in (0, 150, 151, 299)]
    landing.put("150/file", body=b"other")
    landing.store.delete(ROOT + "299/file")
    landing.store.s3.pages = 0

    assert landing.source.changed(files) == [ROOT + "150/file", ROOT + "299/file"]
    assert landing.store.s3.pages <= 3


def table(serde, parameters=None, **storage):
    columns = [{"Name": "id", "Type": "BIGINT"}, {"Name": "note", "Type": "varchar(9)"}]
    storage |= {"Location": "s3a://lake/t", "Columns": columns, "SerdeInfo": {"SerializationLibrary": serde}}
    return {"Name": "t", "StorageDescriptor": storage, "Parameters": parameters or {}}


def test_a_csv_table_gives_its_names_types_and_dialect():
    layout = layout_of(table("org.apache.hadoop.hive.serde2.OpenCSVSerde", {"skip.header.line.count": "2"}))

    assert (layout.root, layout.names, layout.types) == ("s3://lake/t/", ("id", "note"), {"id": "long"})
    assert (layout.csv.delimiter, layout.csv.header, layout.csv.skip_lines) == (",", True, 1)


def test_hive_text_has_no_quotes_and_names_its_characters_by_number():
    options = layout_of(table("LazySimpleSerDe", {"serialization.format": "9", "escape.delim": "\\"})).csv

    assert (options.delimiter, options.quote, options.escape, options.null_value) == ("\t", "", "\\", "\\N")


@pytest.mark.parametrize(
    ("serde", "name", "value"),
    [
        ("LazySimpleSerDe", "skip.footer.line.count", "1"),
        ("LazySimpleSerDe", "serialization.last.column.takes.rest", "TRUE"),
        ("LazySimpleSerDe", "quoteChar", '"'),
        ("OpenCSVSerde", "projection.enabled", "true"),
        ("JsonSerDe", "mapping.id", "order-id"),
        ("JsonSerDe", "timestamp.formats", "yyyy-MM-dd,millis"),
        ("ParquetHiveSerDe", "parquet.column.index.access", "true"),
        ("AvroSerDe", "avro.schema.literal", '{"fields": [{"name": "id", "aliases": ["key"]}]}'),
    ],
)
def test_a_property_that_the_job_would_not_follow_is_refused_by_name(serde, name, value):
    with pytest.raises(InputError, match=name):
        layout_of(table(serde, {name: value}))


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/00000.json", "Delta"),
        ("t/.hoodie/hoodie.properties", "Hudi"),
        ("t/metadata/00003-mended.metadata.json", "Iceberg"),
    ],
)
def test_a_tables_folder_is_not_read_as_loose_files(marker, kind):
    assert Landing("a", f"_trash/{marker}").select() == ["a"]
    with pytest.raises(InputError, match=kind):
        Landing("t/part-0.parquet", marker).select()


@pytest.mark.parametrize(
    "definition",
    [
        table("RegexSerDe"),
        table("ParquetHiveSerDe", InputFormat="org.apache.hudi.hadoop.HoodieParquetInputFormat"),
        table("LazySimpleSerDe", {"spark.sql.sources.provider": "delta"}),
        {"Name": "t", "TableType": "VIRTUAL_VIEW"},
    ],
)
def test_a_table_whose_files_are_not_simply_its_rows_is_refused(definition):
    with pytest.raises(InputError, match="Table t is not one that the job can read"):
        layout_of(definition)


@pytest.mark.parametrize(
    ("marker", "source", "kind"),
    [
        ("t/_delta_log/00000.json", "t/year=1/day=2/", "Delta"),
        ("t/.hoodie/hoodie.properties", "t/day=2/", "Hudi"),
        ("t/metadata/v1.metadata.json", "t/data/", "Iceberg"),
        ("t/metadata/v1.metadata.json", "t/data/day=2/", "Iceberg"),
        ("t/metadata/v1.metadata.json", "t/landing/", None),
        ("t/metadata/notes.json", "t/data/", None),
    ],
)
def test_nor_is_a_part_of_a_tables_folder(marker, source, kind):
    landing = Landing(marker, source + "a")
    context = SourceContext(None, landing.store, None, landing.ledger, WriteMode())
    landing.source = open_source(S3SourceSettings(uri=ROOT + source), context)

    if kind:
        with pytest.raises(InputError, match=f"{ROOT}t/ is a table .{kind}"):
            landing.select()
    else:
        assert landing.select() == [source + "a"]


def test_only_the_sources_own_bucket_is_searched_for_a_table():
    asked = []

    refuse_part_of_table("s3://data/data/", lambda folder: asked.append(folder) or [])

    assert asked == ["s3://data/metadata/"]


def test_a_delta_table_that_was_crawled_as_plain_partitions_is_refused():
    landing = Landing("_delta_log/00000.json", "day=1/a")
    definition = table("ParquetHiveSerDe") | {"PartitionKeys": [{"Name": "day"}]}
    definition["StorageDescriptor"]["Location"] = ROOT
    context = SourceContext(None, landing.store, None, landing.ledger, WriteMode())
    source = FileTableSource(TableSourceSettings(database="d", table="t"), definition, context)

    with pytest.raises(InputError, match="Delta"):
        list(source.list_files())


@pytest.mark.parametrize(("has_landed", "order"), [(False, ["1", "2"]), (True, ["2", "1"])])
def test_a_mended_file_keeps_its_place_in_a_merge_unless_its_name_is_used_again(has_landed, order):
    landing = Landing(*["1"] * has_landed, mode=WriteMode("merge"))
    landing.land()
    landing.put("1", body=b"bad")
    landing.select()
    refused = landing.selection.objects
    landing.put("2", body=b"next")
    landing.put("1", body=b"mended")
    assert landing.select(refused=refused) == order


def test_a_discard_spares_the_landed_files_that_its_batch_read_again():
    landing = Landing("day=1/a", mode=BY_DAY)
    landing.land()
    landing.put("day=1/late", body=b"bad")
    assert landing.select() == ["day=1/a", "day=1/late"]
    landing.ledger.record_discarded(landing.selection.objects)

    landing.ledger.record_rollback(landing.batch, {ROOT + "day=1/a": None})

    assert landing.select() == ["day=1/a"]
