"""A rollback leaves all as if the batch had been refused, or says why it cannot and changes nothing."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dqgate import Column
from dqgate_runtime.gate.record import Rollback, Upstream
from tests.job.orders import a_new_step, csv, good, mended, mistyped, typed
from tests.job.rig.data_quality import passing_everything

KEYED = {"id": Column(type="long", primary_key=True), "amount": Column(type="double")}


def lands(pipeline, name, *rows):
    """Returns the id of the batch."""
    pipeline.put(name, csv(*rows))
    pipeline.succeeds()
    return pipeline.gate.state().verdict.batch_id


def roll_back(pipeline, *batch_ids, **keys):
    return pipeline.run(order=pipeline.command("rollback", batches=batch_ids, **keys)).failure


def lands_nothing(pipeline):
    pipeline.succeeds()
    assert (pipeline.ids(), pipeline.gate.status().open) == ([], False)


def amounts(pipeline):
    return {row["id"]: row["amount"] for row in pipeline.rows()}


def below(deploy, above, contract, **settings):
    """Returns a pipeline that reads another's target."""
    target = above.deployment.target
    pipeline = deploy(contract, **settings).without_results()
    pipeline.statements += above.statements
    return pipeline.redeploy(
        source=replace(pipeline.other_table, database=target.database, table=target.table)
    )


@pytest.mark.parametrize("into", ["Iceberg", "Files"])
def test_a_landed_breach_is_held_and_later_batches_stay_and_the_mended_file_lands(deploy, into):
    pipeline = deploy(typed("halt_downstream"), into=into)
    breach = lands(pipeline, "1.csv", *good(1), *mistyped(2))
    lands(pipeline.without_results(), "2.csv", *good(3))
    assert [row["id"] for row in pipeline.rows("landed") if row["dqgate_failed_rules"]] == [2]
    pipeline.put("1.csv", csv(*good(1), *mended(2)))

    assert roll_back(pipeline, breach) is None

    state = pipeline.gate.state()
    assert pipeline.everywhere() == ([3], [], [1, 2])
    assert (state.landed_breaches, state.refusal.batch_id, state.refusal.rows_total) == ((), breach, 2)
    assert "rolled back by ana" in pipeline.gate.status().explanation
    pipeline.succeeds()
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([1, 2, 3], [], []), True)


def test_a_batch_that_passed_is_not_loaded_again_until_someone_decides(deploy):
    pipeline = deploy(typed("quarantine"))
    first = lands(pipeline.without_results(), "1.csv", *good(1))
    second = lands(pipeline, "2.csv", *good(2), *mistyped(3))
    pipeline.patches.clear()
    assert roll_back(pipeline, second) is None
    assert [(row["kind"], row["rows_held"]) for row in pipeline.rows("verdicts")] == [("rollback", 2)]

    pipeline.put("3.csv", csv(*good(4)))
    pipeline.without_results().succeeds()
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([1], [], [2, 3]), False)
    assert "is refused, so nothing was rolled back" in roll_back(pipeline, first)

    pipeline.succeeds(order=pipeline.command("release", batch_id=second))
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([1, 2], [3], []), True)

    pipeline.remove("2.csv")
    assert roll_back(pipeline, second) is None
    assert pipeline.everywhere() == ([1], [], [2, 3])
    pipeline.succeeds(order=pipeline.command("discard"))
    assert (pipeline.gate.status().verdict.batch_id, pipeline.gate.status().open) == (first, True)
    pipeline.succeeds()
    assert pipeline.everywhere() == ([1, 4], [], [])


def test_a_file_that_passed_does_not_land_again_because_another_has_expired_or_changed(deploy):
    pipeline = deploy(typed("halt_downstream")).without_results()
    pipeline.put("1.csv", csv(*good(1)))
    pipeline.put("2.csv", csv(*good(2)))
    assert roll_back(pipeline, lands(pipeline, "3.csv", *good(3))) is None

    pipeline.remove("1.csv")
    lands_nothing(pipeline)
    pipeline.put("2.csv", csv(*good(20)))
    lands_nothing(pipeline)

    pipeline.succeeds(order=pipeline.command("discard"))
    pipeline.succeeds(backfill="3.csv")
    pipeline.succeeds()
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([3, 20], [], []), True)


def test_a_file_that_passed_leaves_the_baseline_and_does_not_land_when_it_is_sent_again(deploy):
    pipeline = deploy(typed("halt_downstream", rules=["RowCount > 0"])).without_results()
    pipeline.engine = passing_everything
    assert roll_back(pipeline, lands(pipeline, "1.csv", *good(1))) is None
    assert pipeline.evaluations[0].result["ProfileId"] in pipeline.glue.data_quality.excluded

    pipeline.remove("1.csv")
    lands(pipeline, "2.csv", *good(2))
    lands(pipeline, "1.csv", *good(1))

    assert pipeline.everywhere() == ([2], [], [1])


def test_a_breach_is_freed_by_one_mended_file_and_not_by_an_expired_one(deploy):
    pipeline = deploy(typed("halt_downstream")).without_results()
    pipeline.put("1.csv", csv(*good(1)))
    pipeline.put("2.csv", csv(*good(2)))
    assert roll_back(pipeline, lands(pipeline, "3.csv", *mistyped(3))) is None

    pipeline.remove("1.csv")
    lands_nothing(pipeline)
    lands(pipeline, "3.csv", *mended(3))
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([2, 3], [], [1]), True)


def test_a_batch_that_passed_is_not_discarded_while_the_next_run_would_read_its_rows_again(deploy):
    contract = typed("halt_downstream", columns=KEYED)
    bronze = deploy(contract).without_results()
    silver = below(deploy, bronze, contract, target={"mode": "merge"})
    wrong = lands(bronze, "1.csv", *good(1))
    silver.succeeds()
    assert roll_back(silver, silver.gate.state().verdict.batch_id) is None
    lands(bronze, "2.csv", *good(2))

    assert "would land again" in silver.run(order=silver.command("discard")).failure
    assert silver.gate.status().reason == "breached"

    assert roll_back(bronze, wrong) is None
    silver.succeeds()
    assert (silver.ids(), silver.gate.status().open) == ([2], True)


def flows(above, pipeline, number):
    """Returns the ids of the batches that bring one row to each of the two."""
    batch = lands(above, f"{number}.csv", *good(number))
    pipeline.succeeds()
    return batch, pipeline.gate.state().verdict.batch_id


@pytest.mark.parametrize("change", ["merged", "expired"])
def test_a_table_that_is_read_whole_lands_again_only_when_someone_asks_for_it(deploy, change):
    contract, target = typed("halt_downstream", columns=KEYED), {"mode": "merge"}
    bronze = deploy(contract, target=target).without_results()
    silver = below(deploy, bronze, contract, target=target)
    assert roll_back(silver, flows(bronze, silver, 1)[1]) is None
    lands(bronze, "2.csv", "1,5,a" if change == "merged" else "3,5,a", "2,20,a")
    if change == "expired":
        bronze.table().expire_snapshots(bronze.gate.clock())

    for files in ((), (bronze.table().name,)):
        assert "would land again" in str(silver.run(order=silver.command("discard", files=files)).failure)
    lands_nothing(silver)

    bronze.sql("DELETE FROM {target} WHERE id <> 2")
    silver.succeeds(backfill="/")
    assert (silver.ids(), silver.gate.status().open) == ([2], True)


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_the_rollback_of_other_rows_above_does_not_free_a_batch_that_passed(deploy, mode):
    contract = typed("halt_downstream", columns=KEYED)
    bronze = deploy(contract).without_results()
    silver = below(deploy, bronze, contract, target={"mode": mode})
    wrong, taken = flows(bronze, silver, 1)
    assert roll_back(silver, taken) is None

    assert roll_back(bronze, lands(bronze, "2.csv", *good(2))) is None
    lands(bronze, "2.csv", *good(20))
    lands_nothing(silver)

    assert roll_back(bronze, wrong) is None
    silver.succeeds()
    assert (silver.ids(), silver.gate.status().open) == ([20], True)


def test_a_batch_stays_in_a_merge_that_has_read_its_rows_again(deploy):
    contract = typed("halt_downstream", columns=KEYED)
    bronze = deploy(contract).without_results()
    silver = below(deploy, bronze, contract, target={"mode": "merge"})
    (_, first), _ = flows(bronze, silver, 1), flows(bronze, silver, 2)

    assert "cannot be taken out" in str(roll_back(silver, first))


@pytest.mark.parametrize("action", ["fail_without_loading", "quarantine"])
def test_a_release_below_does_not_load_the_rows_that_were_rolled_back_above(deploy, action):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed(action, rules=["RowCount > 5"]))
    lands(bronze, "1.csv", *good(1))
    since, wrong = bronze.gate.clock(), lands(bronze, "2.csv", *good(2))
    silver.run()
    assert roll_back(bronze, wrong) is None
    silver.gate.hear_of_rollbacks(Upstream(rollbacks=(Rollback("bronze", since, bronze.gate.clock()),)))

    assert "rolled back above" in str(silver.run(order=silver.command("release")).failure)
    silver.run()
    silver.succeeds(order=silver.command("release"))
    if action == "quarantine":  # which keeps a copy of the row that did not come again
        assert "rolled back above" in str(silver.run(order=silver.command("release")).failure)
        silver.succeeds(order=silver.command("discard"))

    silver.succeeds()
    assert (silver.everywhere(), silver.gate.status().open) == (([1], [], []), True)


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_reload_leaves_out_what_was_taken_out_below(deploy, is_compacted):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed("halt_downstream"))
    since = bronze.gate.clock()
    (wrong, _), (_, unwanted), _ = (flows(bronze, silver, number) for number in (1, 2, 3))
    assert roll_back(silver, unwanted) is None
    silver.succeeds(order=silver.command("discard"))

    assert roll_back(bronze, wrong) is None
    assert roll_back(silver, since=since) is None
    lands(bronze, "1.csv", *good(10))
    if is_compacted:
        bronze.table().compact({})
        assert "discarded" in str(silver.run().failure)
        assert (silver.ids(), silver.gate.status().open) == ([], False)
    else:
        silver.succeeds()
        assert (silver.ids(), silver.gate.status().open) == ([3, 10], True)


def test_the_rows_of_a_file_that_was_overwritten_stay_held_and_a_batch_that_repeated_them_comes_too(deploy):
    pipeline = deploy(typed("halt_downstream", columns=KEYED)).without_results()
    monday = lands(pipeline, "latest.csv", *good(1), *mistyped(2))
    tuesday = lands(pipeline, "latest.csv", *good(1), *mistyped(3))

    assert f"add: --batch {tuesday}" in roll_back(pipeline, monday)
    assert pipeline.everywhere() == ([1, 2, 3], [], [])
    assert roll_back(pipeline, monday, tuesday) is None
    assert pipeline.everywhere() == ([], [], [1, 1, 2, 3])

    lands(pipeline, "latest.csv", *good(1, 3))
    assert pipeline.everywhere() == ([1, 3], [], [2])
    assert json.loads(pipeline.own("held.json"))["batches"][0]["id"] == monday


def test_a_merge_gets_back_what_it_replaced_and_deleted_unless_a_later_one_built_on_it(deploy):
    target = {"mode": "merge", "delete_when": "note = 'D'"}
    pipeline = deploy(typed("halt_downstream", columns=KEYED), target=target).without_results()
    follower = below(deploy, pipeline, typed("halt_downstream", columns=KEYED), target={"mode": "merge"})
    first = lands(pipeline, "1.csv", "1,10,a", "2,10,a")
    follower.succeeds()
    second = lands(pipeline, "2.csv", "1,20,a", "2,0,D", "3,20,a")
    follower.succeeds()
    assert amounts(follower) == {1: 20, 3: 20}

    assert "a later merge" in roll_back(pipeline, first)
    assert (amounts(pipeline), pipeline.gate.status().open) == ({1: 20, 3: 20}, True)
    assert roll_back(pipeline, second) is None
    follower.succeeds()
    assert amounts(pipeline) == amounts(follower) == {1: 10, 2: 10}

    pipeline.succeeds(order=pipeline.command("release"))
    assert amounts(pipeline) == {1: 20, 3: 20}


def test_an_overwritten_partition_gets_back_its_rows(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("halt_downstream"), target=target).without_results()
    lands(pipeline, "day=1/a.csv", *good(1))
    breach = lands(pipeline, "day=1/a.csv", *mistyped(2))
    lands(pipeline, "day=2/a.csv", *good(3))

    assert roll_back(pipeline, breach) is None
    assert pipeline.everywhere() == ([1, 3], [], [2])
    lands(pipeline, "day=1/a.csv", *mended(2))
    assert pipeline.everywhere() == ([2, 3], [], [])


def test_the_quarantine_gets_back_the_rows_that_a_restated_partition_had(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("quarantine"), target=target).without_results()
    pipeline.put("day=1/a.csv", csv(*good(1), *mistyped(2)))
    lands(pipeline, "day=1/b.csv", *good(3), *mistyped(4))
    wrong = lands(pipeline, "day=1/b.csv", *good(5))
    assert pipeline.everywhere() == ([1, 5], [2], [])

    assert roll_back(pipeline, wrong) is None
    assert pipeline.everywhere() == ([1, 3], [2, 4], [1, 2, 5])
    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.everywhere() == ([1, 5], [2], [])


def test_a_contract_below_never_loads_what_was_rolled_back_and_gives_back_what_it_has(deploy):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed("fail_without_loading", rules=["RowCount > 0"]))
    first = lands(bronze, "1.csv", *good(1))
    silver.succeeds()
    wrong = lands(bronze, "2.csv", *good(2))
    since = bronze.gate.state().verdict.at
    lands(bronze, "3.csv", *good(3))
    silver.succeeds()

    assert roll_back(bronze, wrong) is None
    silver.gate.hear_of_rollbacks(Upstream(rollbacks=(Rollback(bronze.gate.id, since, bronze.gate.clock()),)))
    assert silver.gate.status().reason == "breach_landed"
    assert roll_back(silver, since=since) is None
    assert (silver.everywhere(), silver.gate.status().reason) == (([1], [], []), "unjudged")

    lands(bronze, "2.csv", *good(20))
    bronze.table().compact({})
    assert "compacted" in roll_back(bronze, first)
    silver.succeeds()
    assert silver.ids() == bronze.ids() == [1, 3, 20]

    assert roll_back(bronze, lands(bronze, "4.csv", *mistyped(4))) is None
    silver.succeeds()
    assert (silver.ids(), silver.gate.status().open) == ([1, 3, 20], True)


def test_files_that_a_rollback_above_took_out_are_held_until_they_load_again(deploy):
    pipeline = deploy(typed("halt_downstream")).without_results()
    lands(pipeline, "1.csv", *good(1))
    since = pipeline.gate.state().verdict.at
    lands(pipeline, "2.csv", *good(2))

    assert roll_back(pipeline, since=since) is None
    pipeline.remove("1.csv")
    pipeline.succeeds()

    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([2], [], [1]), True)
    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.everywhere() == ([1, 2], [], [])


def test_a_file_that_two_batches_read_is_held_once(deploy):
    target = {"mode": "overwrite_partitions", "partition_by": ("day",)}
    pipeline = deploy(typed("halt_downstream"), target=target).without_results()
    batches = lands(pipeline, "day=1/a.csv", *good(1)), lands(pipeline, "day=1/late.csv", *good(2))

    assert roll_back(pipeline, *batches) is None
    assert pipeline.everywhere() == ([], [], [1, 2])


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_rows_that_are_mended_with_sql_before_they_flow_do_not_stop_the_contract_below(deploy, mode):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed("halt_downstream"))
    lands(bronze, "1.csv", *good(1, 2))
    silver.succeeds()
    modes = f"'write.delete.mode' = '{mode}', 'write.update.mode' = '{mode}'"
    bronze.sql(f"ALTER TABLE {{target}} SET TBLPROPERTIES ({modes})")
    lands(bronze, "2.csv", *good(3, 4, 99))
    bronze.sql("DELETE FROM {target} WHERE id = 99")
    bronze.sql("UPDATE {target} SET id = 5 WHERE id = 4")

    silver.succeeds()
    assert silver.ids() == [1, 2, 3, 5]
    bronze.sql("UPDATE {target} SET amount = 0 WHERE id = 1")
    assert "earlier rows rewritten" in silver.run().failure


def test_an_earlier_batch_from_a_table_stays_held_and_its_release_moves_no_position(deploy):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed("halt_downstream"))

    def flows(number):
        lands(bronze, f"{number}.csv", *good(number))
        silver.succeeds()
        return silver.gate.state().verdict.batch_id

    first, _ = flows(1), flows(2)
    assert roll_back(silver, first) is None
    flows(3)
    assert silver.everywhere() == ([2, 3], [], [1])
    silver.succeeds(order=silver.command("release", batch_id=first))
    silver.succeeds()
    assert silver.everywhere() == ([1, 2, 3], [], [])


def test_the_version_before_a_rollback_lands_once_and_the_rolled_back_rows_cannot_return_unseen(deploy):
    pipeline = deploy(typed("halt_downstream")).without_results()
    lands(pipeline, "a.csv", *good(1))
    first = pipeline.table().snapshot_id()
    breach = lands(pipeline, "a.csv", *mistyped(2))
    with_breach = pipeline.table().snapshot_id()
    assert roll_back(pipeline, breach) is None

    pipeline.put_in_parts("a.csv", csv(*good(1)).encode())
    lands(pipeline, "b.csv", *good(3))
    restored = pipeline.ids()
    pipeline.roll_back(with_breach)
    failure = pipeline.run().failure
    assert (restored, breach in str(failure), pipeline.gate.status().open) == ([1, 3], True, False)

    pipeline.roll_back(first)
    pipeline.succeeds()
    assert (pipeline.ids(), pipeline.gate.status().open) == ([1, 3], True)


def test_a_dropped_table_gets_its_rows_again_but_for_the_discarded(deploy):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed("halt_downstream"))
    for number in (1, 2):
        lands(bronze, f"{number}.csv", *good(number))
        silver.succeeds()
    assert roll_back(silver, silver.gate.state().verdict.batch_id) is None
    silver.succeeds(order=silver.command("discard"))

    silver.sql("DROP TABLE {target}")
    silver.succeeds(backfill="/")

    assert silver.ids() == [1]


@pytest.mark.slow
@pytest.mark.parametrize("into", ["Iceberg", "Files"])
@pytest.mark.parametrize("change", ["removed", "renamed"])
def test_the_other_files_of_a_batch_that_passed_can_be_released(deploy, into, change):
    pipeline = deploy(typed("fail_after_loading"), into=into).without_results()
    pipeline.put("a.csv", csv(*good(1, 2)))
    batch, wrong = lands(pipeline, "b.csv", *good(2, 3)), "b.csv"
    pipeline.remove("b.csv")
    if change == "renamed":
        lands(pipeline, wrong := "archive/b.csv", *good(2, 3))

    assert roll_back(pipeline, batch) is None
    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + wrong]))
    pipeline.succeeds(order=pipeline.command("release"))

    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([1, 2], [], []), True)


@pytest.mark.slow
@pytest.mark.parametrize("is_mended_first", [False, True])
def test_a_mended_file_takes_the_place_of_its_held_rows_though_another_has_expired(deploy, is_mended_first):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    batch = lands(pipeline, "b.csv", *good(2))
    pipeline.remove("a.csv")
    if is_mended_first:
        pipeline.put("b.csv", csv(*good(2, 3)))
    assert roll_back(pipeline, batch) is None

    lands(pipeline, "b.csv", *good(2, 3))
    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.everywhere() == ([1, 2, 3], [], [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["discard", "release"])
def test_rows_that_may_be_from_an_overwritten_file_stay_held_when_the_rest_is_settled(deploy, kind):
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("latest.csv", csv(*good(1)))
    batch = lands(pipeline, "x.csv", *good(2))
    lands(pipeline, "latest.csv", *good(3))
    pipeline.remove("x.csv")
    assert roll_back(pipeline, batch) is None

    pipeline.succeeds(
        order=pipeline.command(kind, files=[pipeline.source_uri + "x.csv"] * (kind == "discard"))
    )
    assert (pipeline.everywhere(), pipeline.gate.status().open) == (([3], [], [1, 2]), True)


@pytest.mark.slow
def test_a_row_that_the_transform_now_changes_is_not_taken_for_one_of_a_file_that_has_gone(
    deploy, monkeypatch
):
    monkeypatch.setitem(
        sys.modules, "users_own", SimpleNamespace(tidy=lambda rows: rows.replace("ok", "fine"))
    )
    pipeline = deploy(typed("fail_after_loading")).without_results()
    pipeline.put("a.csv", csv(*good(1)))
    batch = lands(pipeline, "b.csv", *good(2))
    pipeline.redeploy(transform="users_own:tidy").remove("b.csv")
    assert roll_back(pipeline, batch) is None

    pipeline.succeeds(order=pipeline.command("discard", files=[pipeline.source_uri + "b.csv"]))
    pipeline.succeeds(order=pipeline.command("release"))
    assert pipeline.everywhere() == ([1], [], [])


@pytest.mark.slow
def test_a_row_that_was_rolled_back_out_of_quarantine_leaves_holding_when_it_is_mended(deploy):
    pipeline = deploy(typed("quarantine")).without_results()
    assert roll_back(pipeline, lands(pipeline, "a.csv", *good(1), *mistyped(2))) is None

    lands(pipeline, "a.csv", *good(1), *mended(2))
    assert pipeline.everywhere() == ([1, 2], [], [])


@pytest.mark.slow
def test_a_released_merge_can_be_rolled_back_again(deploy):
    pipeline = deploy(typed("quarantine", columns=KEYED), target={"mode": "merge"}).without_results()
    batch = lands(pipeline, "a.csv", *good(1))
    assert roll_back(pipeline, batch) is None
    pipeline.succeeds(order=pipeline.command("release"))

    assert (roll_back(pipeline, batch), pipeline.everywhere()) == (None, ([], [], [1]))


@pytest.mark.slow
def test_a_batch_is_rolled_back_though_the_transform_now_drops_its_bad_rows(deploy, monkeypatch):
    monkeypatch.setitem(sys.modules, "users_own", SimpleNamespace(tidy=lambda rows: rows.where("id <> 2")))
    pipeline = deploy(typed("quarantine")).without_results()
    batch = lands(pipeline, "a.csv", *good(1, 2))

    pipeline.redeploy(transform="users_own:tidy")
    assert (roll_back(pipeline, batch), pipeline.everywhere()) == (None, ([], [], [1, 2]))


@pytest.mark.slow
def test_a_dropped_table_gets_again_the_rows_that_were_rolled_back_and_released(deploy):
    bronze = deploy(typed("halt_downstream")).without_results()
    silver = below(deploy, bronze, typed("halt_downstream"))
    _, (_, middle), _ = (flows(bronze, silver, number) for number in (1, 2, 3))
    assert roll_back(silver, middle) is None
    silver.succeeds(order=silver.command("release", batch_id=middle))

    silver.sql("DROP TABLE {target}")
    silver.succeeds(backfill="/")

    assert silver.ids() == [1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("into", ["Iceberg", "Files"])
def test_killed_at_each_step_it_loses_no_row_and_leaves_the_gate_closed(deploy, into):
    pipeline = deploy(typed("halt_downstream"), into=into).without_results()
    lands(pipeline, "0.csv", *good(0))
    breach = lands(pipeline, "1.csv", *good(1), *mistyped(2))

    steps = set()
    while pipeline.dies_at(a_new_step(steps), order=pipeline.command("rollback", batches=[breach])):
        assert {*pipeline.ids(), *pipeline.ids("holding")} == {0, 1, 2}
        assert not pipeline.gate.status().open

    assert {"ledger.json.gz", "refused.json"} < {subject.rpartition("/")[2] for (_, subject), _ in steps}
    assert (pipeline.everywhere(), pipeline.gate.state().refusal.batch_id) == (([0], [], [1, 2]), breach)
    lands(pipeline, "1.csv", *good(1), *mended(2))
    assert (pipeline.everywhere(), pipeline.own("pending.json")) == (([0, 1, 2], [], []), None)
