"""The job is killed at each of its steps in turn, while new files keep arriving.

Each run first has to deal with what the one before it left, and is then killed one step later.
"""

import json
from datetime import timedelta
from itertools import count

import pytest

from dqgate_glue.journal.ledger import Ledger
from dqgate_runtime.gate.gate import Gate
from tests.job.orders import a_new_step, after, csv, good, mended, mistyped, typed, writing
from tests.job.rig.data_quality import passing_everything

pytestmark = pytest.mark.slow


def arrive(pipeline, number, second_row):
    """File n has the good row 10n, and a second row, 10n + 1."""
    pipeline.put(f"{number}.csv", csv(*good(10 * number), *second_row(10 * number + 1)))


def ids_of(files):
    return [10 * number + row for number in range(files) for row in (0, 1)]


def assert_nothing_doubled(pipeline):
    for kind in ("target", "quarantine", "holding"):
        assert len(set(ids := pipeline.ids(kind))) == len(ids), f"doubled in {kind}"


def assert_nothing_left_over(pipeline):
    assert pipeline.own("pending.json") is pipeline.own("refused.json") is None
    assert pipeline.ids("holding") == []
    assert pipeline.deployment.target.kind == "s3" or pipeline.branches() == []


def is_open_tomorrow(pipeline):
    """A killed run looks like a slow one until its lease has expired."""
    gate = pipeline.gate
    return Gate(gate.table, gate.id, gate.settings, lambda: gate.clock() + timedelta(days=1)).status().open


def kill_at_every_step(pipeline, second_row=mistyped, after_each=lambda: None, until=lambda: False):
    """Returns the number of files. The last run is left to end by itself."""
    for files in count(1):
        arrive(pipeline, files, second_row)
        if until() or not pipeline.dies_at(after(writing("pending.json"), skipping=files - 1)):
            break
        assert_nothing_doubled(pipeline)
        after_each()
    pipeline.run()
    return files + 1


def started(pipeline, second_row=good):
    """With its tables made, every run has the same steps."""
    arrive(pipeline, 0, second_row)
    pipeline.succeeds()
    return pipeline


def assert_each_row_once(pipeline, files):
    assert (pipeline.ids(), pipeline.ids("quarantine")) == (ids_of(files)[::2], ids_of(files)[1::2])
    assert pipeline.gate.status().open
    assert_nothing_left_over(pipeline)


def test_quarantine_into_iceberg(deploy):
    pipeline = started(deploy(typed("quarantine")), mistyped)

    files = kill_at_every_step(pipeline)

    assert files > 15
    assert_each_row_once(pipeline, files)
    verdicts = pipeline.rows("verdicts")
    assert (
        sum(row["rows_loaded"] for row in verdicts)
        == sum(row["rows_quarantined"] for row in verdicts)
        == files
    )
    assert len(pipeline.rows("rule_results")) == len(pipeline.plan.rules) * len(verdicts)
    assert len(pipeline.rows("statistics")) == len(pipeline.plan.column_types) * len(verdicts)
    gate = pipeline.gate
    told = [entry.recorded.batch_id for entry in gate.table.history(gate.id) if entry.recorded]
    assert told == [row["batch_id"] for row in sorted(verdicts, key=lambda row: row["run_id"])]


def test_quarantine_into_files(deploy):
    pipeline = started(deploy(typed("quarantine"), into="Files").without_results(), mistyped)

    def markers():
        return [
            file.uri
            for file in pipeline.store.under(pipeline.deployment.target.uri)
            if file.uri.endswith("/_LANDED")
        ]

    files = kill_at_every_step(pipeline, until=lambda: len(markers()) > 1)  # the later steps are as above

    assert files > 6
    assert_each_row_once(pipeline, files)
    assert sum(json.loads(pipeline.store.get(uri))["rows"] for uri in markers()) == files


@pytest.mark.parametrize(
    ("action", "mode", "second_row"),
    [
        ("continue", "merge", mistyped),
        ("halt_downstream", "append", mistyped),
        ("write_audit_publish", "overwrite_partitions", good),
    ],
    ids=["continue", "halt_downstream", "write_audit_publish"],
)
def test_an_action_that_lands_every_row(deploy, action, mode, second_row):
    rules = ['IsPrimaryKey "id"'] if mode == "merge" else []
    target = {"mode": mode, "partition_by": ("truncate(10, id)",) if mode == "overwrite_partitions" else ()}
    pipeline = deploy(typed(action, rules=rules), target=target).without_results()
    pipeline.engine = passing_everything
    started(pipeline)

    def the_gate_is_not_open_over_bad_rows():
        if action == "halt_downstream" and pipeline.ids() != ids_of(1):
            assert not pipeline.gate.status().open

    files = kill_at_every_step(pipeline, second_row, the_gate_is_not_open_over_bad_rows)

    assert files > 10
    assert pipeline.ids() == ids_of(files)
    assert pipeline.gate.status().open == (action != "halt_downstream")
    assert_nothing_left_over(pipeline)


@pytest.mark.parametrize("action", ["fail_without_loading", "fail_after_loading", "write_audit_publish"])
def test_an_action_that_refuses_the_batch(deploy, action):
    pipeline = started(deploy(typed(action)).without_results())

    def nothing_has_landed():
        assert (pipeline.ids(), is_open_tomorrow(pipeline)) == (ids_of(1), False)

    files = kill_at_every_step(pipeline, mistyped, nothing_has_landed)

    assert files > 8
    nothing_has_landed()
    assert pipeline.ids("holding") == (ids_of(files)[2:] if action != "fail_without_loading" else [])
    on_branches = [len(pipeline.rows(branch=name)) for name in pipeline.branches()]
    assert on_branches == ([2 * files] if action == "write_audit_publish" else [])

    for number in range(1, files):
        arrive(pipeline, number, mended)
    pipeline.succeeds()

    assert (pipeline.ids(), pipeline.gate.status().open) == (ids_of(files), True)
    assert_nothing_left_over(pipeline)


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        ("fail_after_loading", "release"),
        ("fail_without_loading", "release"),
        ("write_audit_publish", "release"),
        ("write_audit_publish", "discard"),
        ("quarantine", "replay"),
    ],
)
def test_a_command(deploy, action, kind):
    pipeline = started(deploy(typed(action)).without_results())
    arrive(pipeline, 1, mistyped)
    pipeline.run()
    if kind == "replay":
        pipeline.glue.spark.sql(f"UPDATE {pipeline.table('quarantine').sql_name} SET amount = 1")
    order, killed_at = pipeline.command(kind), set()
    arrive(pipeline, 2, good)

    while pipeline.dies_at(a_new_step(killed_at), order=order):
        assert_nothing_doubled(pipeline)
    assert pipeline.gate.record().pending_command(order) is None
    pipeline.succeeds()

    assert len(killed_at) > 7
    of_command = {"discard": ([], []), "release": ([10], [11]), "replay": ([10, 11], [])}[kind]
    assert (pipeline.ids(), pipeline.ids("quarantine")) == ([0, 1, *of_command[0], 20, 21], of_command[1])
    assert pipeline.gate.status().open
    assert_nothing_left_over(pipeline)


def test_a_recovery_that_is_killed_and_a_stamp_that_outlasts_its_snapshot(deploy):
    pipeline = deploy(typed("write_audit_publish")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    assert pipeline.dies_at(after(writing("report.json"), skipping=1))  # audited, and not published
    assert pipeline.dies_at(writing("pending.json"))  # while undoing that
    assert pipeline.dies_at(writing("ledger.json.gz"))  # published, and nothing else knows
    table = pipeline.table()
    pipeline.glue.spark.sql(f"INSERT INTO {table.sql_name} VALUES (2, 1, 'of another writer')")
    table.expire_snapshots(pipeline.gate.clock())
    assert pipeline.dies_at(after(writing("ledger.json.gz")))  # while finishing that
    assert not pipeline.gate.status().open

    pipeline.succeeds()

    assert pipeline.ids() == [1, 2]
    assert pipeline.gate.status().open


def test_an_object_that_is_overwritten_while_it_is_read_lands_in_its_new_form_only(deploy, server):
    pipeline = deploy(typed("continue")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    is_start = writing("pending.json")
    source = pipeline.source_uri.replace("s3://", "arn:aws:s3:::")
    pipeline.statements.append(
        {"Effect": "Allow", "Action": "s3:PutObject", "Resource": source + "a.csv"}
    )  # the producer's
    server.intercept = lambda call: is_start(call) and pipeline.put("a.csv", csv(*good(1, 2)))

    assert "a.csv was written anew while it was read" in pipeline.run().failure
    assert pipeline.gate.status().reason == "run_failed"
    pipeline.succeeds()

    assert pipeline.ids() == [1, 2]


@pytest.mark.parametrize("into", ["Iceberg", "Files"])
def test_a_job_whose_ledger_is_missing_or_behind_does_not_load_anything_again(deploy, into):
    pipeline = deploy(typed("continue"), into=into).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    old, gate_id = pipeline.deployment.own_uri, pipeline.gate.id
    pipeline.redeploy(own_uri=old + "moved/")

    assert f"Carry them over with: dqgate migrate {gate_id} {gate_id}" in pipeline.run().failure
    Ledger(pipeline.store, old + "moved/").take_over(Ledger(pipeline.store, old))
    pipeline.put("b.csv", csv(*good(2)))
    pipeline.succeeds()

    assert f"dqgate migrate moved {gate_id}" in pipeline.redeploy(own_uri=old).run().failure
    pipeline.succeeds(order=pipeline.command("discard", waiting=True))
    pipeline.put("c.csv", csv(*good(3)))
    pipeline.succeeds()

    assert pipeline.ids() == [1, 2, 3]


def test_a_target_that_replaces_rows_needs_its_ledger_too(deploy):
    """All files in one batch would bring every version of each row."""
    target = {"mode": "overwrite_partitions", "partition_by": ("id",)}
    pipeline = deploy(typed("continue"), target=target).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    pipeline.succeeds()
    pipeline.store.delete(pipeline.deployment.own_uri + "ledger.json.gz")

    assert f"Restore {pipeline.deployment.own_uri}ledger.json.gz" in pipeline.run().failure
