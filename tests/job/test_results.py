"""The hub's tables: many writers at once, Glue's findings, and upkeep."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

from dqgate_glue.journal.records import Batch, LastUpkeep
from dqgate_glue.tables.results import ResultTables
from dqgate_runtime import codec
from dqgate_runtime.gate.record import Run, utc_now
from tests.job.orders import csv, good, mistyped, typed

FINDINGS = {
    "AnalyzerResults": [
        {"EvaluatedMetrics": {"Column.amount.Mean": 10.0}},
        {"EvaluatedDistributions": {"Column.amount.Distribution": {"BinEdges": ["0", "20"], "Count": [1]}}},
    ],
    "Observations": [
        {
            "Description": "RowCount of 1 is below the bounds.",
            "MetricBasedObservation": {
                "MetricName": "Dataset.*.RowCount",
                "MetricValues": {"ActualValue": 1.0},
            },
        }
    ],
}


def test_contracts_that_write_at_once_lose_nothing(deploy, spark, server):
    server.glue.create_database(DatabaseInput={"Name": "busy_hub"})
    pipeline = deploy(typed("continue"), results_database="busy_hub")
    deployment = pipeline.deployment
    first_call = len(server.calls)

    def job(number):
        # A session of its own has a catalog of its own, as another job would.
        catalog, plan = (
            pipeline.row_tables(spark.newSession()).catalog,
            replace(pipeline.plan, name=f"contract {number}"),
        )
        tables = ResultTables(catalog, "busy_hub", deployment.own_uri, deployment.gate_id, plan)
        for turn in range(3):
            run = Run.starting(f"jr_{number}_{turn}", utc_now(), timedelta(hours=1))
            tables.write(Batch(run.id, run, "discard", decided_at=utc_now()), None, again=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))

    written = sorted(row["run_id"] for row in pipeline.table("verdicts").read().collect())
    assert written == [f"jr_{number}_{turn}" for number in range(4) for turn in range(3)]
    tries = sum(operation in ("CreateTable", "UpdateTable") for _, operation, _ in server.calls[first_call:])
    print(f"16 commits took {tries} tries")


def test_upkeep_deletes_the_files_of_its_own_contract_and_no_bound_quotes_a_result(deploy, spark, server):
    server.glue.create_database(DatabaseInput={"Name": "tidy_hub"})
    pipeline = deploy(typed("continue"), results_database="tidy_hub")
    catalog, uri = pipeline.row_tables(spark).catalog, pipeline.deployment.own_uri
    for name in ("mine & ours", "theirs"):
        tables = ResultTables(catalog, "tidy_hub", uri, "gate", replace(pipeline.plan, name=name))
        for turn in range(2):
            run = Run.starting(f"jr_{turn}", utc_now(), timedelta(hours=1))
            tables.write(Batch(run.id, run, "discard", decided_at=utc_now()), None)
        verdicts = catalog.table("tidy_hub", "verdicts", f"{uri}verdicts")
        verdicts.compact({"contract": name})

    verdicts.expire_snapshots(utc_now(), only_of={"contract": "mine & ours"})

    folders = [file.uri.split("/")[-3] for file in pipeline.store.under(f"{uri}verdicts/data/")]
    assert sorted(folders) == ["contract=mine+%26+ours", *["contract=theirs"] * 3]
    assert verdicts.read().count() == 4
    bounded = {len(file.lower_bounds) for file in spark.table(f"{verdicts.sql_name}.files").collect()}
    assert bounded == {2}  # the gate and the time


def test_glues_statistics_and_observations_are_kept_and_a_breach_is_not_learnt(deploy, glue):
    settings = {"anomalies": "fixed", "notify_on_anomaly": True, "exclude_breached_runs": True}
    pipeline = deploy(typed("continue", rules=['RowCount > 5 labels=["team"="shop"]'], **settings))
    outcome = {
        "Rule": "RowCount > 5",
        "Outcome": "Failed",
        "EvaluatedMetrics": {"Dataset.*.RowCount": float("nan")},
    }
    pipeline.engine = lambda frame, *_: ([outcome], frame, FINDINGS)
    pipeline.put("a.csv", csv(*good(1)))

    run = pipeline.succeeds()

    analyzed = [row for row in pipeline.rows("statistics") if row["source"] == "analyzer"]
    assert [(row["column_name"], row["value"], row["bin_counts"]) for row in analyzed] == [
        ("amount", 10.0, None),
        ("amount", None, [1]),
    ]
    (observation,) = pipeline.rows("observations")
    assert (observation["statistic"], observation["actual"]) == ("Dataset.*.RowCount", 1.0)
    assert pipeline.rows("rule_results")[0]["labels"] == {"team": "shop"}
    assert pipeline.gate.status().verdict.anomalies == ("Dataset.*.RowCount",)
    assert glue.data_quality.excluded[-1] == observation["profile_id"]
    (metrics,) = (request for service, _, request in run.calls if service == "monitoring")
    assert "RowsLoaded" in str(metrics)


def test_upkeep_compacts_expires_and_applies_the_retention(deploy, spark):
    pipeline = deploy(typed("quarantine", name="kept-up"), row_retention_days=7)
    pipeline.put("a.csv", csv(*good(1), *mistyped(2)))
    pipeline.succeeds()
    long_ago = utc_now() - timedelta(days=8)
    quarantine = pipeline.table("quarantine").sql_name
    spark.sql(f"UPDATE {quarantine} SET dqgate_recorded_at = timestamp '{long_ago.isoformat()}'")
    pipeline.store.put(
        pipeline.deployment.own_uri + "upkeep.json", codec.dumps(LastUpkeep(long_ago)).encode()
    )
    pipeline.patches["dqgate_glue.commands.upkeep.SNAPSHOTS_KEPT"] = timedelta(0)
    # The quarantine has the same columns as before, with another type.
    pipeline.redeploy(
        typed("quarantine", name="kept-up", columns={"id": {"type": "long"}}), target={"upkeep": True}
    )
    pipeline.put("b.csv", csv("3,10.0,ok", "x,much,ok"))

    run = pipeline.succeeds()

    assert "Could not" not in run.log
    assert [row["dqgate_unconverted"] for row in pipeline.rows("quarantine")] == [
        {"id": "x", "amount": "much"}
    ]
    days = {row["recorded_at"][:10] for row in pipeline.rows("verdicts")}
    assert (len(pipeline.rows("verdicts")), len(pipeline.files("verdicts"))) == (2, len(days))
    assert (pipeline.ids(), len(pipeline.files())) == ([1, 3], 1)
    assert len(pipeline.table("verdicts")._fresh().history()) <= 2
