"""The Glue job of an ETL contract: its settings, its role, and the pairings that synth refuses."""

import json
import subprocess
import sys
import zipfile

import pytest
from aws_cdk import Duration
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_s3_notifications as s3_notifications
from aws_cdk import aws_sqs as sqs

from dqgate_cdk import CsvOptions, Source, Target, Transform
from dqgate_glue.arguments import Arguments
from dqgate_runtime import names
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.errors import InputError
from tests.support import iam
from tests.support.apps import contract
from tests.synth.shop import Shop

CSV = CsvOptions(delimiter="\t", quote="'", null_value='{{resolve:"x"}}', decimal_comma=True, skip_lines=2)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transform")
    (folder / "cleaning").mkdir()
    (folder / "cleaning" / "__init__.py").write_text("from cleaning.steps import tidy\n")
    (folder / "cleaning" / "steps.py").write_text("def tidy(rows):\n    return rows\n")
    shop = Shop()
    shop.orders = shop.etl(
        source=Source.s3(shop.bucket, "landing/orders", format="csv", csv=CSV, pattern="*.tsv"),
        transform=Transform.from_folder(folder, "cleaning:tidy"),
        row_retention=Duration.days(90),
    )
    shop.returns = shop.etl(
        "Returns", contract=contract(name="returns"), target=Target.s3(shop.bucket, "out/returns")
    )
    shop.deployed = shop.assembly()
    return shop


def job_of(shop, construct_id):
    job = shop.deployed.one("AWS::Glue::Job", construct_id).properties
    argv = [word for pair in job["NonOverridableArguments"].items() for word in pair]
    return job, Arguments.parse([*argv, "--JOB_NAME", job["Name"], "--JOB_RUN_ID", "jr_1"]).deployment


def test_the_job_runs_alone_and_once_and_reads_back_its_settings(shop):
    job, deployment = job_of(shop, "Orders")

    assert (job["GlueVersion"], job["NumberOfWorkers"], job["Timeout"], job["MaxRetries"]) == (
        "5.0",
        2,
        60,
        0,
    )
    assert job["ExecutionProperty"] == {"MaxConcurrentRuns": 1}
    assert job["NonOverridableArguments"]["--datalake-formats"] == "iceberg"
    assert job["NonOverridableArguments"]["--conf"] == "spark.hadoop.fs.s3a.endpoint.region=us-east-1"
    source = deployment.source
    assert (source.uri, source.csv, source.pattern) == ("s3://shop-lake/landing/orders/", CSV, "*.tsv")
    assert (deployment.transform, deployment.row_retention_days) == ("cleaning:tidy", 90)


def test_a_transform_is_shipped_with_its_files_beside_the_jobs_own_code(shop):
    job, _ = job_of(shop, "Orders")

    uris = job["NonOverridableArguments"]["--extra-py-files"].split(",")
    own, transform = (zipfile.ZipFile(shop.deployed.asset_path(uri)).namelist() for uri in uris)

    assert {"dqgate_glue/formats/csv_files.py", "dqgate_runtime/verdict.py", "webencodings/labels.py"} <= set(
        own
    )
    assert transform == ["cleaning/", "cleaning/__init__.py", "cleaning/steps.py"]


def test_a_role_reaches_its_own_things_and_none_of_another_contract(shop):
    def calls_of(deployment):
        def s3(operation, uri):
            bucket, _, key = uri.removeprefix("s3://").partition("/")
            return "s3", operation, {"Bucket": bucket, "Key": key + "x"}

        table = {
            "DatabaseName": deployment.results_database,
            "Name": names.row_table(deployment.gate_id, "quarantine"),
        }
        key = {"pk": {"S": deployment.gate_id}}
        return [
            s3("GetObject", deployment.source.uri),
            s3("PutObject", deployment.target.uri),
            s3("GetObject", deployment.own_uri),
            ("glue", "UpdateTable", table),
            ("dynamodb", "GetItem", {"TableName": deployment.gate_table, "Key": key}),
        ]

    (job, own), (_, other) = job_of(shop, "Orders"), job_of(shop, "Returns")
    statements = shop.deployed.statements(job["Role"])

    assert iam.denied(statements, calls_of(own)) == []
    assert all(iam.denied(statements, [call]) for call in calls_of(other))
    assert iam.denied(
        statements, [("s3", "DeleteObject", {"Bucket": "shop-lake", "Key": "landing/orders/a"})]
    )


def test_emrfs_may_mark_the_folders_above_a_target_and_write_nothing_else_there(shop):
    statements = shop.deployed.statements(job_of(shop, "Returns")[0]["Role"])

    def may_write(key):
        return not iam.denied(statements, [("s3", "PutObject", {"Bucket": "shop-lake", "Key": key})])

    keys = ["out_$folder$", "out/returns_$folder$", "out", "out/other", "out/returns-private/a"]
    assert list(map(may_write, keys)) == [True, True, False, False, False]


def test_a_transform_is_imported_from_a_sub_folder_that_has_no_init(tmp_path):
    (tmp_path / "steps").mkdir()
    (tmp_path / "steps" / "clean.py").write_text("def tidy(rows):\n    return rows\n")
    _, code = Transform.from_folder(tmp_path, "steps.clean:tidy").bind(shop := Shop())
    program = f"import sys; sys.path.insert(0, {f'{shop.node.root.outdir}/{code.asset_path}'!r}); import steps.clean"
    subprocess.run([sys.executable, "-I", "-c", program], check=True)


def test_a_users_arguments_merge_with_ours_and_the_role_may_read_their_files(tmp_path):
    (tmp_path / "local.jar").write_bytes(b"jar")
    shop = Shop()
    shop.etl(
        flex=True,
        auto_scaling=True,
        save_ruleset=False,
        jars=["s3://tools/driver.jar", tmp_path / "local.jar"],
        python_modules=["pandas==2.2.3", "s3://tools/tidy-1.0-py3-none-any.whl"],
        arguments={
            "--conf": "spark.sql.shuffle.partitions=8 --conf spark.driver.extraJavaOptions=-Da=1 -Db=2",
            "--extra-py-files": "s3://tools/helpers.zip",
            "--datalake-formats": "delta",
            "--enable-metrics": "",
        },
    )
    assembly = shop.assembly()
    job = assembly.one("AWS::Glue::Job").properties
    arguments = job["DefaultArguments"] | job["NonOverridableArguments"]

    assert arguments["--conf"].split(" --conf ") == [
        "spark.hadoop.fs.s3a.endpoint.region=us-east-1",
        "spark.sql.shuffle.partitions=8",
        "spark.driver.extraJavaOptions=-Da=1 -Db=2",
    ]
    assert (job["ExecutionClass"], arguments["--enable-auto-scaling"]) == ("FLEX", "true")
    assert arguments["--datalake-formats"] == "iceberg,delta"
    lists = ("--extra-py-files", "--extra-jars", "--additional-python-modules")
    entries = [entry for name in lists for entry in arguments[name].split(",")]
    files = [S3Uri.parse(entry) for entry in entries if entry != "pandas==2.2.3"]
    calls = [("s3", "GetObject", {"Bucket": bucket, "Key": key}) for bucket, key in files]
    calls.append(("monitoring", "PutMetricData", {"Namespace": "Glue"}))
    assert (len(files), iam.denied(assembly.statements(job["Role"]), calls)) == (5, [])
    assert assembly.resources("AWS::Glue::DataQualityRuleset") == []
    assert "Fn::Base64" not in json.dumps(assembly.one("AWS::Glue::Job").definition)


def test_a_source_takes_its_format_from_the_contract_and_a_reference_does_not():
    shop = Shop()
    declared = contract(format={"type": "csv", "delimiter": ";"})
    shop.etl(contract=declared, references={"rates": Source.s3(shop.bucket, "rates")})
    shop.etl("Json", contract=declared, source=Source.s3(shop.bucket, "in", format="json"))
    shop.deployed = shop.assembly()
    (_, taken), (_, overruled) = job_of(shop, "Orders"), job_of(shop, "Json")

    assert (taken.source.format, taken.source.csv.delimiter) == ("csv", ";")
    assert (taken.references["rates"].format, overruled.source.format) == ("parquet", "json")


def test_the_job_reads_back_the_settings_for_backlogs_and_change_data():
    shop = Shop()
    limits = {"max_files": 7, "max_bytes": 8, "date_prefix": "day=%Y-%m-%d/"}
    changes = {"mode": "merge", "sequence_by": "version", "delete_when": "op = 'D'", "upkeep": True}
    shop.etl(
        contract=contract(columns={"id": {"primary_key": True}}),
        source=Source.s3(shop.bucket, "in", format="avro", lookback=Duration.minutes(90), **limits),
        target=iceberg(shop, **changes),
    )
    shop.deployed = shop.assembly()
    _, deployment = job_of(shop, "Orders")

    assert (limits | {"lookback_hours": 2, "format": "avro"}).items() <= vars(deployment.source).items()
    assert changes.items() <= vars(deployment.target).items()


def iceberg(shop, **props):
    return Target.iceberg(**({"database": "sales", "table": "orders", "bucket": shop.bucket} | props))


def csv_source(shop, **options):
    return Source.s3(shop.bucket, "in", format="csv", csv=CsvOptions(**options))


AUDITS = {"on_failure": "write_audit_publish"}
FILE_RULE = {"rules": ["FileSize > 1 B"]}
REFUSED = {
    "needs a branch": lambda s: s.etl(contract=contract(**AUDITS), target=Target.s3(s.bucket, "out")),
    "`merge` needs a key": lambda s: s.etl(target=iceberg(s, mode="merge")),
    "cannot share their deletes": lambda s: [
        s.etl(
            name,
            contract=contract(name=name, columns={"id": {"primary_key": True}}),
            target=iceberg(s, mode="merge", **more),
        )
        for name, more in (("changes", {"delete_when": "op = 'D'"}), ("export", {}))
    ],
    "Give both the same sequence_by": lambda s: [
        s.etl(
            name,
            contract=contract(name=name, columns={"id": {"primary_key": True}}),
            target=iceberg(s, mode="merge"),
        )
        for name in ("changes", "export")
    ],
    "by buckets alone": lambda s: s.etl(
        target=iceberg(s, mode="overwrite_partitions", partition_by=["bucket(4, id)"])
    ),
    "needs partition_by": lambda s: s.etl(target=iceberg(s, mode="overwrite_partitions")),
    "needs a source of files, or a contract above": lambda s: s.etl(
        source=s.table("raw"), run_on_arrival=True
    ),
    "no path needs a source of files": lambda s: s.etl(contract=contract(**FILE_RULE), source=s.table("raw")),
    "no path the table's files": lambda s: s.etl(contract=contract(**FILE_RULE, **AUDITS)),
    "lies inside the source": lambda s: s.etl(target=Target.s3(s.bucket, "landing/orders/clean")),
    "that column is string": lambda s: s.etl(
        source=csv_source(s), target=iceberg(s, partition_by=["day(at)"])
    ),
    "a column named 'dqgate_id'": lambda s: s.etl(contract=contract(columns={"dqgate_id": {"type": "int"}})),
    "must be whole days": lambda s: s.etl(row_retention=Duration.hours(36)),
    "number_of_workers of 2 or more": lambda s: s.etl(number_of_workers=1),
    "glue_version='4.0' is not one of": lambda s: s.etl(glue_version="4.0"),
    "Did you mean `merge`": lambda s: iceberg(s, mode="merged"),
    "Write a column's name, or year": lambda s: iceberg(s, partition_by=["week(at)"]),
    "takes only a-z, 0-9 and _": lambda s: iceberg(s, table="Orders-2"),
    "plain files take only names": lambda s: Target.s3(s.bucket, "out", partition_by=["day(at)"]),
    "must be a plain folder": lambda s: Source.s3(s.bucket, "s3://shop-lake/in"),
    "Make its folder part": lambda s: Source.s3(s.bucket, "in", pattern="2026/*.csv"),
    "`csv` has no meaning": lambda s: Source.s3(s.bucket, "in", format="json", csv=CSV),
    "max_files must be": lambda s: Source.s3(s.bucket, "in", max_files=0),
    "A reference and a": lambda s: s.etl(references={"r": Source.s3(s.bucket, "r", max_bytes=5)}),
    "must sort by time": lambda s: Source.s3(s.bucket, "in", date_prefix="%d-%m-%Y/"),
    "lookback needs date_prefix": lambda s: Source.s3(s.bucket, "in", lookback=Duration.days(1)),
    "delete_when needs the mode": lambda s: iceberg(s, delete_when="op = 'D'"),
    "earlier_files needs the mode": lambda s: iceberg(s, earlier_files="replace"),
    "'9' comes after '10'": lambda s: s.etl(
        source=csv_source(s), target=iceberg(s, mode="merge", sequence_by="n")
    ),
    "dqgate sets --plan itself": lambda s: s.etl(arguments={"--plan": "s3://mine/plan.json"}),
    "a dict from text to text": lambda s: s.etl(arguments={"retries": 3}),
    "flex needs worker_type G.1X or G.2X": lambda s: s.etl(flex=True, worker_type="G.4X"),
    "would split 'pandas>=2,<3'": lambda s: s.etl(python_modules=["pandas>=2,<3"]),
    "Put tidy-1.0-py3-none-any.whl in S3": lambda s: s.etl(python_modules=["tidy-1.0-py3-none-any.whl"]),
    "There is no file driver.jar": lambda s: s.etl(jars=["driver.jar"]),
    "encoding='ansi-ish' is not known": lambda s: csv_source(s, encoding="ansi-ish"),
    "must be one character": lambda s: csv_source(s, quote="ab"),
    "must not be empty": lambda s: csv_source(s, delimiter=""),
    "must be a Spark pattern": lambda s: csv_source(s, date_format="%d.%m.%Y"),
    "pass database= too": lambda s: Source.table("raw", bucket=s.bucket),
    "pass bucket=": lambda s: Source.table("raw", database="sales"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    with pytest.raises(InputError) as raised:
        REFUSED[message](Shop())

    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def transfrom(rows): ...", "no function transform. Did you mean `transfrom`"),
        ("def (", r"clean\.py:1:5"),
    ],
)
def test_a_transform_that_could_not_run_is_refused(tmp_path, text, message):
    (tmp_path / "clean.py").write_text(text)

    with pytest.raises(InputError, match=message):
        Transform.from_file(tmp_path / "clean.py")


def test_glue_6_can_be_chosen_and_is_not_the_default():
    shop = Shop()
    versions = [shop.etl("New", glue_version="6.0").job.glue_version, shop.etl("Old").job.glue_version]
    assert versions == ["6.0", "5.0"]


@pytest.mark.parametrize("has_notifications", [False, True])
def test_run_on_arrival_turns_on_the_events_of_a_bucket_of_the_app(has_notifications):
    shop = Shop()
    landing = s3.Bucket(shop, "Landing")
    shop.etl(source=Source.s3(landing, "orders/"), run_on_arrival=True)
    if has_notifications:
        landing.add_object_removed_notification(s3_notifications.SqsDestination(sqs.Queue(shop, "Removed")))

    kind = "Custom::S3BucketNotifications" if has_notifications else "AWS::S3::Bucket"
    settings = shop.assembly().one(kind, "Landing").properties["NotificationConfiguration"]
    assert "EventBridgeConfiguration" in settings
    assert ("QueueConfigurations" in settings) == has_notifications
