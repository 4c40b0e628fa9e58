"""`enforce` in a team's script, on Spark."""

import pytest
from aws_cdk import aws_iam as iam

from dqgate import Column
from dqgate_cdk import ContractHub
from dqgate_sandbox import Sandbox
from tests.sandbox.team_job.jobs import BOOKMARKS, TeamStack

pytestmark = pytest.mark.xdist_group("sandbox")

IDS = {"columns": {"id": Column(type="long", min=1)}, "rules": []}


def test_the_session_is_left_as_it_was_found_and_the_frame_is_computed_once(tmp_path):
    script = """
        from dqgate_glue import enforce
        from pyspark.sql import SparkSession, functions as F

        spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        spark.conf.set("spark.sql.ansi.enabled", "true")
        def surroundings():
            cached = set(spark.sparkContext._jsc.getPersistentRDDs())
            views = [row.viewName for row in spark.sql("SHOW VIEWS").collect()]
            return spark.sql("SET").collect(), spark.sql("SHOW CATALOGS").collect(), views, cached

        before, calls = surroundings(), spark.sparkContext.accumulator(0)
        counted = F.udf(lambda text: (calls.add(1), text)[1])
        rows = spark.sql("SELECT explode(array('1', '2', '0', 'x')) AS id").select(counted("id").alias("id"))
        rows = rows.withColumn("at", F.lit("2026-01-01 09:00:00").cast("timestamp"))
        with enforce("orders", rows) as frame:
            assert spark.sql("SET").collect() == before[0]
            assert SparkSession.getActiveSession().conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
            assert frame.dtypes == [("id", "bigint"), ("at", "timestamp")]
            found = frame.select("id", F.col("at").cast("string")).collect()
            assert sorted(map(tuple, found)) == [(1, "2026-01-01 09:00:00"), (2, "2026-01-01 09:00:00")]
        assert calls.value == 4, calls.value
        *after, cached = surroundings()
        assert after == list(before[:3])
        # Spark may free what earlier runs stored at any moment.
        assert len(cached - before[3]) == 1, "only the good rows are still stored"
        assert frame.count() == 2
    """
    stack = TeamStack(tmp_path, script)
    stack.add("orders", IDS | {"on_failure": "quarantine"})
    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")
        run = orders.run()
        assert run.error is None, run.log
        assert (orders.status().reason, orders.status().verdict.rows_loaded) == ("tolerated", 2)
        assert len(orders.rows("quarantine")) == 2


def test_real_dynamic_frames_are_judged_by_their_values(tmp_path):
    script = """
        from dqgate_glue import enforce
        from pyspark.sql import functions as F

        paths = {"paths": [f"s3://team-lake/{argument('folder')}/"]}
        frame = context.create_dynamic_frame.from_options("s3", paths, "json")
        with enforce("orders", frame) as good:
            context.write_dynamic_frame.from_options(good, "s3", {"path": "s3://team-lake/out/"}, "parquet")
        if frame.count():
            spark.conf.set("spark.sql.session.timeZone", "America/New_York")
            own = frame.toDF().select("id", F.lit("Passed").alias("DataQualityEvaluationResult"))
            with enforce("days", own.withColumn("at", F.lit("2026-01-31").cast("date"))) as good:
                seen = {tuple(row) for row in good.withColumn("at", F.dayofmonth("at")).collect()}
                assert seen == {(id, "Passed", 31) for id in ("1", "2", "x")}, seen
    """
    stack = TeamStack(tmp_path, script)
    stack.add("orders", IDS | {"on_failure": "quarantine", "rules": ["RowCount > 0"]})
    stack.add("days", {"columns": {"id": Column(type="string"), "at": Column(type="timestamp")}, "rules": []})
    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")
        records = [
            '{"id": 1, "size": 7, "price": 2, "to": [{"zip": 89073}]}',
            '{"id": "2", "size": 5000000000, "price": 2.5, "to": [{"zip": "N1"}]}',
            '{"id": "x"}',
        ]
        aws.session.client("s3").put_object(Bucket="team-lake", Key="in/a.json", Body="\n".join(records))
        run = orders.run(folder="in")
        assert run.error is None, run.log
        assert sorted(tuple(row.values()) for row in aws.file_rows("s3://team-lake/out/")) == [
            (1, 7, 2.0, [{"zip": "89073"}]),
            (2, 5000000000, 2.5, [{"zip": "N1"}]),
        ]
        assert [row["dqgate_unconverted"] for row in orders.rows("quarantine")] == [{"id": "x"}]

        assert aws.run_job("Team/Job", {"--folder": "empty", **BOOKMARKS}).succeeded
        assert orders.status().reason == "tolerated"
        assert "RowCount > 0" in orders.run(folder="empty").error
        assert orders.status().reason == "breached"


@pytest.mark.slow
def test_writing_what_the_frame_reads_changes_no_row_and_a_retry_quarantines_none_again(tmp_path):
    script = """
        from dqgate_glue import enforce

        is_retry = "attempt" in getResolvedOptions(sys.argv, [])["JOB_RUN_ID"]
        stock = "s3://team-lake/stock/"
        spark.sql("SELECT explode(array(10, 3, 3, 11, 12, 13)) AS id").write.parquet(stock, "overwrite")
        if is_retry:
            spark.sql("SELECT 3 AS id").write.parquet(stock, "append")
        with enforce("orders", spark.read.parquet(stock).selectExpr("id - 8 AS id")) as good:
            good.write.parquet(stock, "overwrite")
            good.write.parquet("s3://team-lake/feed/", "overwrite")
        assert is_retry, "a later step fails"
    """
    stack = TeamStack(tmp_path, script, max_retries=1)
    stack.add("orders", IDS | {"on_failure": "quarantine"})
    with Sandbox(stack.node.root) as aws:
        orders = aws.contract("orders")
        run = orders.run()
        assert run.error is None, run.log
        assert sorted(row["id"] for row in aws.file_rows("s3://team-lake/feed/")) == [2, 3, 4, 5]
        assert [row["id"] for row in orders.rows("quarantine")] == [-5] * 3


def test_a_job_that_chooses_among_contracts_closes_only_the_gates_that_a_run_may_be_meant_for(tmp_path):
    script = """
        from dqgate_glue import enforce

        rows = spark.sql(f"SELECT {int(argument('id'))} AS id")
        with enforce(argument("table"), rows) as good:
            good.write.mode("append").parquet(f"s3://team-lake/{argument('table')}/")
    """
    stack = TeamStack(tmp_path, script)
    orders = stack.add("orders", IDS | {"on_failure": "halt_downstream"}, run_arguments={"--table": "orders"})
    stack.add("refunds", IDS | {"on_failure": "fail_after_loading"}, run_arguments={"--table": "refunds"})
    stack.machine("Load", orders.run_task(stack, "Orders run", arguments={"--id": "1"}))
    with Sandbox(stack.node.root) as aws:
        orders, refunds = aws.contract("orders"), aws.contract("refunds")

        def reasons():
            aws.settle()
            return orders.status().reason, refunds.status().reason

        load = aws.start("Team/Load")
        assert reasons() == ("passed", "no_verdict")
        assert load.output["verdict"] == "passed"

        assert "ValueError" in refunds.run(id="not a number").error
        assert reasons() == ("passed", "run_failed")
        assert not aws.run_job("Team/Job").succeeded
        assert reasons() == ("run_failed", "run_failed")

        assert "ContractBreached" in refunds.run(id="0").error
        assert [row["id"] for row in refunds.rows("holding")] == [0]

        gate_at_first_write = []

        def watch(call):
            if call.params.get("Bucket") == "team-lake" and not gate_at_first_write:
                gate_at_first_write.append((orders.status().reason, orders.status().verdict.rows_loaded))
            return False

        assert orders.run(id="0", kill_at=watch).succeeded
        assert gate_at_first_write == [("breach_landed", None)], "no row counts as loaded before it is"
        assert reasons() == ("breach_landed", "breached")
        assert aws.cli("rows orders --landed").out.startswith("id=0\n  broke")
        assert "cannot roll back a batch" in " ".join(aws.cli("rollback orders --reason x --yes").out.split())
        assert aws.cli("release orders --reason accepted --yes").code == 0


def test_a_retry_of_a_killed_run_quarantines_each_bad_row_once(tmp_path):
    script = """
        from dqgate_glue import enforce

        with enforce("orders", spark.range(3)) as good:
            good.write.mode("overwrite").parquet("s3://team-lake/orders/")
    """
    stack = TeamStack(tmp_path, script, max_retries=1)
    stack.add("orders", IDS | {"on_failure": "quarantine"})
    with Sandbox(stack.node.root) as aws:
        orders, kills = aws.contract("orders"), []

        def first_write(call):
            if call.params.get("Bucket") == "team-lake" and not kills:
                kills.append(call)
                return True
            return False

        run = orders.run(kill_at=first_write)
        aws.settle()
        assert (len(kills), run.error, orders.status().reason) == (1, None, "tolerated")
        assert [(row["id"], row["dqgate_run_id"]) for row in orders.rows("quarantine")] == [(0, run.id)]


def test_a_script_that_goes_on_or_exits_neither_opens_the_gate_nor_loses_a_bad_row(tmp_path):
    script = """
        from contextlib import suppress
        from dqgate_glue import ContractBreached, enforce

        for ids in (spark.range(0, 1), spark.range(1, 2)):
            with suppress(ContractBreached), enforce("refunds", ids) as good:
                assert good.count() == 1
        with enforce("orders", spark.range(3)):
            sys.exit(0)
    """
    stack = TeamStack(tmp_path, script)
    stack.add("refunds", IDS | {"on_failure": "fail_without_loading"})
    stack.add("orders", IDS | {"on_failure": "quarantine"})
    with Sandbox(stack.node.root) as aws:
        orders, refunds = aws.contract("orders"), aws.contract("refunds")
        assert orders.run().error == "SystemExit: 0"
        aws.settle()
        assert (refunds.status().verdict.refused, orders.status().reason) == (True, "run_failed")
        assert [row["id"] for row in orders.rows("quarantine")] == [0]


def test_a_renamed_contract_writes_nothing_until_the_old_gate_is_migrated(tmp_path):
    script = """
        from dqgate_glue import enforce

        with enforce("orders", spark.sql("SELECT 0 AS id")) as good:
            good.write.mode("append").parquet("s3://team-lake/orders/")
    """

    def named(gate_name):
        stack = TeamStack(tmp_path, script)
        stack.add("orders", IDS | {"on_failure": "halt_downstream"}, gate_name=gate_name)
        return stack.node.root

    with Sandbox(named("old")) as aws:
        assert aws.contract("old").run().error is None
        aws.settle()  # the hub marks the job as that gate's
        aws.deploy(named("new"))
        assert "dqgate migrate old new" in aws.contract("new").run().error
        assert aws.cli("migrate old new").code == 0
        assert aws.contract("new").run().error is None
        assert "1 earlier batch" in aws.contract("new").status().explanation

        aws.deploy(named("old"))
        assert "migrated to gate new" in aws.contract("old").run().error
        assert (len(aws.file_rows("s3://team-lake/orders/")), aws.denials) == (2, [])


@pytest.mark.parametrize(("runs_unguarded", "reason"), [(False, "passed"), (True, "unjudged")])
def test_a_migration_carries_no_pass_over_a_run_that_no_gate_saw(tmp_path, runs_unguarded, reason):
    script = """
        from dqgate_glue import enforce

        with enforce("orders", spark.sql("SELECT 1 AS id")) as good:
            good.write.mode("append").parquet("s3://team-lake/orders/")
    """

    def named(gate_name):
        stack = TeamStack(tmp_path, script)
        hub = ContractHub(stack, "Hub")
        orders = stack.add("orders", IDS | {"on_failure": "halt_downstream"}, gate_name=gate_name, hub=hub)
        migrator = iam.Role(stack, "Migrator", assumed_by=iam.AccountRootPrincipal())
        orders.grant_migrate(migrator, from_gate_id="old")
        return stack.node.root

    with Sandbox(named("old")) as aws:
        assert aws.contract("old").run().error is None
        aws.settle()
        if runs_unguarded:
            unguarded = 'spark.sql("SELECT 0 AS id").write.mode("append").parquet("s3://team-lake/orders/")'
            aws.deploy(ContractHub(TeamStack(tmp_path, unguarded), "Hub").node.root)
            assert aws.run_job("Team/Job").succeeded
            aws.advance(hours=2)
        aws.deploy(named("new"))
        aws.settle()
        migrated = aws.cli("migrate old new", role="Team/Migrator")
        aws.settle()
        assert (migrated.code, aws.contract("new").status().reason, aws.denials) == (0, reason, [])
        assert aws.contract("new").run().error is None
        assert aws.contract("new").status().reason == "passed"
