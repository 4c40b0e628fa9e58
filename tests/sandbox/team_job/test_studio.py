"""Scripts in the forms that Glue Studio generates, and the stand-in for Glue's library that runs them."""

from decimal import Decimal
from pathlib import Path

import pytest
from aws_cdk import aws_stepfunctions as sfn

from dqgate_sandbox import Sandbox
from tests.sandbox.team_job.jobs import BOOKMARKS, TeamStack

pytestmark = pytest.mark.xdist_group("sandbox")

STUDIO_SCRIPT = Path(__file__).with_name("studio_script.py.txt").read_text()
RULES = ["RowCount > 0", 'IsComplete "parcel"', 'ColumnValues "kilos" > 0']


def create_scans(aws):
    glue = aws.session.client("glue")
    glue.create_database(DatabaseInput={"Name": "depot"})
    columns = {"parcel no": "bigint", "depot": "string", "kilos": "double"}
    storage = {
        "Location": "s3://team-lake/scans/",
        "Columns": [{"Name": name, "Type": kind} for name, kind in columns.items()],
    }
    table = {"Name": "scans", "Parameters": {"classification": "csv"}, "StorageDescriptor": storage}
    glue.create_table(DatabaseName="depot", TableInput=table)


def put(aws, key, body):
    aws.session.client("s3").put_object(Bucket="team-lake", Key=key, Body=body)


def test_a_visual_job_runs_unchanged_and_gates_a_workflow(tmp_path):
    stack = TeamStack(tmp_path, STUDIO_SCRIPT, preamble="", default_arguments=BOOKMARKS).allowing_glue()
    terms = {"on_failure": "quarantine", "max_quarantined": 0.4, "rules": RULES}
    scans = stack.add("scans", terms, evaluation_context="Quality_node3")
    stack.machine("Report", scans.require_open(stack, "Gate").next(sfn.Pass(stack, "Work")))
    with Sandbox(stack.node.root) as aws:
        create_scans(aws)
        scans = aws.contract("scans")

        def after(lines):
            put(aws, "scans/today.csv", lines)
            run = scans.run()
            assert run.succeeded, run.log
            aws.settle()
            return scans.status()

        assert after("1,north,2.5\n2,south east,1\nlost,north,3\n").reason == "tolerated"
        assert aws.start("Team/Report").status == "SUCCEEDED"
        landed = sorted(tuple(row.values()) for row in aws.table_rows("depot", "parcels"))
        assert landed == [(1, Decimal("2.50"), "north"), (2, Decimal("1.00"), "south east")]
        (rejected,) = aws.sink_rows("audit.rejects")
        assert (rejected["parcel"], rejected["DataQualityRulesFail"]) == (None, ['IsComplete "parcel"'])
        assert any(
            'redshift sink is not emulated, and sink_rows("audit.rejects")' in gap for gap in aws.passed_over
        )

        assert after("").reason == "tolerated", "under bookmarks, a run with nothing new closes nothing"

        mostly_bad = after("3,north,-1\n4,north,0\n5,north,1\n")
        assert (mostly_bad.open, mostly_bad.verdict.causes) == (
            False,
            ("Up to 66.7% of the rows failed, above max_quarantined 0.4.",),
        )
        assert aws.start("Team/Report").error == "GateClosed"
        assert aws.denials == []


LIBRARY_SCRIPT = """
    import argparse, concurrent.futures, datetime
    from awsglue import gluetypes
    from awsglue.dynamicframe import DynamicFrameCollection
    from awsglue.transforms import *
    from awsgluedq.transforms import EvaluateDataQuality

    def read(folder):
        return context.create_dynamic_frame.from_options("s3", {"paths": [f"s3://team-lake/{folder}"]}, "json")
    def rows(frame):
        return [row.asDict(True) for row in frame.toDF().collect()]

    given = getResolvedOptions(sys.argv, ["TempDir"])
    assert (given["JOB_RUN_ID"][:3], given["job_bookmark_option"]) == ("jr_", "job-bookmark-disable")
    try:
        argument("JOB_RUN_ID")
        raise AssertionError("Glue's parser refuses this")
    except argparse.ArgumentError:
        pass

    mixed = read("json")
    assert isinstance(mixed.schema().getField("n").dataType, gluetypes.ChoiceType)
    assert dict(mixed.toDF().dtypes)["n"] == "struct<int:int,string:string>"
    plain = DynamicFrame.fromDF(mixed.toDF(), context)
    assert isinstance(plain.schema().getField("n").dataType, gluetypes.StructType)
    only_n = mixed.select_fields(["n", "absent"])
    assert rows(only_n.resolveChoice([("n", "cast:long")])) == [{"n": 1}, {"n": 2}]
    assert rows(ResolveChoice.apply(only_n, choice="project:int")) == [{"n": 1}, {"n": None}]
    assert only_n.resolveChoice(choice="make_cols").toDF().columns == ["n_int", "n_string"]
    assert rows(Filter.apply(only_n, lambda row: row.n > 0)) == [{"n": {"int": 1, "string": None}}]
    assert rows(Map.apply(only_n, lambda row: {"n": int(row["n"]) * 2})) == [{"n": 2}, {"n": 4}]

    mappings = [
        ("tags", "array", "tags", "array"),
        ("to.city", "string", "place.name", "varchar(9)"),
        ("at", "long", "at", "timestamp"),
        ("n", "choice", "n", "smallint"),
    ]
    first = {"tags": ["a"], "place": {"name": "Ulm"}, "at": datetime.datetime(2026, 1, 1), "n": 1}
    assert rows(ApplyMapping.apply(frame=mixed, mappings=mappings))[0] == first
    assert rows(mixed.select_fields("to.city").rename_field("to", "from"))[0] == {"from": {"city": "Ulm"}}
    left = DynamicFrame.fromDF(spark.range(2), context)
    assert rows(Join.apply(left, left.filter(lambda row: row.id), "id", "id")) == [{"id": 1, ".id": 1}]

    assert read("nothing").toDF().columns == mixed.filter(lambda row: False).toDF().columns == []
    assert DynamicFrameCollection({}, context).select("absent").count() == 0
    outcome = rows(EvaluateDataQuality.apply(frame=read("nothing"), ruleset="Rules = [ColumnCount > 0]"))[0]
    assert (outcome["EvaluatedRule"], outcome["Outcome"]) == ("ColumnCount > 0", "Failed")

    scans = context.create_dynamic_frame.from_catalog("depot", "scans", "", "context", "depot = 'north'")
    assert scans.toDF().dtypes[0] == ("parcel no", "struct<long:bigint,string:string>")
    whole = scans.resolveChoice(choice="match_catalog", database="depot", table_name="scans")
    context.purge_s3_path("s3://team-lake/json/")
    assert read("json").count() == 2, "by default, a week's files are spared"
    context.purge_s3_path("s3://team-lake/json/", {"retentionPeriod": 0})
    assert read("json").count() == 0
    context.write_dynamic_frame.from_catalog(whole.filter(lambda row: row["parcel no"]), "depot", "scans")
    context.write_dynamic_frame.from_options(left, "dynamodb", {"dynamodb.output.tableName": "ids"})
    left.write("jdbc", {"url": "jdbc:h2:mem:studio;DB_CLOSE_DELAY=-1", "dbtable": "ids"})

    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(Unbox.apply, frame=mixed)
"""


def test_the_library_is_no_kinder_than_glues_and_names_what_it_lacks(tmp_path):
    stack = TeamStack(tmp_path, LIBRARY_SCRIPT).allowing_glue()
    with Sandbox(stack.node.root) as aws:
        create_scans(aws)
        put(aws, "scans/a.csv", "1,north,2\nlost,north,3\n3,south,4\n")
        put(
            aws, "json/a", '{"n": 1, "tags": ["a"], "to": {"city": "Ulm"}, "at": 1767225600000}\n{"n": "2"}\n'
        )
        run = aws.run_job("Team/Job")
        assert "AssertionError" not in run.log
        assert run.error == "MissingFromLibrary: The sandbox's stand-in for Glue's library has no Unbox.", (
            run.log
        )
        assert [row["parcel no"] for row in aws.table_rows("depot", "scans")].count(1) == 2
        assert aws.sink_rows("ids") == aws.jdbc_rows("jdbc:h2:mem:studio", "ids") == [{"id": 0}, {"id": 1}]
